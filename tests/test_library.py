"""Python can do whatever the command can, and gets the same results."""

import csv
import json
import shutil
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
from jobs import SAVED
from toys import labelled

import firth

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"
KNOWN, QUESTIONED = Path("authorship/known"), Path("authorship/questioned.txt")


@pytest.fixture(autouse=True)
def files(run):
    shutil.copytree(EXAMPLES, ".", dirs_exist_ok=True)
    rows = map("{0},{1},decoy {2},{2}".format, *labelled(), range(90))
    Path("t.csv").write_text("\n".join(["note,kind,text,id", *rows]))


def fixture(name):
    return firth.load(SAVED[name])


@pytest.mark.parametrize(
    ("name", "model", "path", "layout"),
    [
        ("linear", firth.LinearClassifier, "tickets.csv", {}),
        ("linear", firth.LinearClassifier, "t.csv", {"text": "note", "label": 2, "group": "id"}),
        ("memory-based", firth.MemoryBasedClassifier, "plurals.data", {}),
        ("skipgram", firth.SkipGram, "t.csv", {"text": "note"}),
        ("bag", firth.Bag, "t.csv", {"text": 1}),
        ("tagger", firth.Tagger, "entities.conll", {}),
        ("attribution", firth.Attribution, KNOWN, {}),
    ],
)
def test_fit_on_a_file_saves_what_the_command_does(run, name, model, path, layout):
    flags = [f"--{key}={value}" for key, value in layout.items()]
    run("train", name, path, "-o", "command", "--threads", 1, *flags)
    model(threads=1).fit(firth.read_dataset(path, **layout) if layout else path).save("python")
    assert Path("python").read_bytes() == Path("command").read_bytes()


def test_a_classifier_reads_files_by_the_columns_that_it_was_trained_on():
    texts, labels = labelled()
    model = firth.LinearClassifier().fit(firth.read_dataset("t.csv", text="note", label="kind"))
    for source in ("t.csv", Path("t.csv"), firth.read_dataset("t.csv")):
        assert list(model.predict(source)) == labels
        assert model.score(source) == model.evaluate(source)["accuracy"] == 1
    np.testing.assert_array_equal(model.predict_proba("t.csv"), model.predict_proba(texts))
    assert model.score(firth.read_dataset("t.csv", text="text")) < 0.5
    with pytest.raises(firth.FirthError, match=r"For one, write \[it\]"):
        model.predict("a cat")
    with pytest.raises(firth.FirthError, match="labels too"):
        model.fit(texts)


@pytest.mark.parametrize(
    ("name", "path", "options", "key"),
    [
        ("classifier", "test.csv", {"top_k": 2, "min_probability": 0.5}, "probability"),
        ("linear-multilabel-encoder", "new.txt", {}, "labels"),
        ("tagger", "new.txt", {}, "tags"),
        ("language-model", "new.txt", {"seed": 3}, "completed"),
        ("cove", "new.txt", {"beam": 2}, "translation"),
        ("memory-network", "stories.jsonl", {}, "answer"),
        ("attribution", QUESTIONED, {"open": True}, "verdict"),
        ("verification", "authorship/problems", {}, "likelihood_ratio"),
    ],
)
def test_results_are_those_of_the_command(run, ask, name, path, options, key):
    flags = [
        f"--{k.replace('_', '-')}" + ("" if v is True else f"={v}") for k, v in options.items()
    ]
    command = "predict", SAVED[name], path, *flags
    expected, model = [record[key] for record in ask(*command)], fixture(name)
    assert [getattr(result, key) for result in firth.predict(model, path, **options)] == expected
    run(*command, "-o", "command.csv")
    assert firth.predict_to_file(model, path, "python.csv", **options) == len(expected) > 0
    assert Path("python.csv").read_text() == Path("command.csv").read_text()
    if name != "attribution":
        assert len(model.predict(firth.read_dataset(path))) == len(expected)


def test_results_are_typed():
    model = firth.load(SAVED["classifier"], firth.Classifier, threads=1)
    (result,) = firth.predict(model, ["a plum"], top_k=2)
    assert (type(result), result.top[0].label, model.threads) == (firth.Prediction, "fruit", 1)
    assert type(model.explain("a plum")) is firth.Explanation
    assert type(fixture("tagger").tag(["Rain fell."])[0]) is firth.Tagged
    assert type(fixture("attribution").explain("the cat")) is firth.Case
    assert type(fixture("memory-network").explain(([], "Where?"))) is firth.Answer
    with pytest.raises(firth.FirthError, match="holds a bag model, and this needs a classifier"):
        firth.load(SAVED["bag"], firth.Classifier)


def test_vectors_are_searched_drawn_converted_and_written(ask):
    path = SAVED["doc2vec"]
    (expected,) = ask("similar", path, "1", "--id", "-k", 2)
    matches = firth.similar(model := firth.load(path), "1", 2, id=True)
    assert [(m.key, m.text) for m in matches] == [
        (n["key"], n["text"]) for n in expected["neighbours"]
    ]
    assert (
        firth.similar(fixture("skipgram"), "cat", 1, among=["plum", "the cat"])[0].key == "the cat"
    )
    assert firth.plot_vectors(model, "map.svg", 5)["drawn"] == 5
    assert (
        firth.convert(path, "small.firth", bits=8)
        == ask("convert", path, "small.firth", "--bits", 8)[0]
    )
    assert firth.inspect_file("small.firth") == ask("inspect", "small.firth")[0]
    assert firth.convert("plurals.data", "stories", to="babi", fact=["{1}", "{2}"])["rows"] == 26
    firth.encode_to_file(words := fixture("skipgram"), firth.read_dataset("t.csv", text=1), "x.npy")
    np.testing.assert_array_equal(np.load("x.npy"), words.encode(labelled()[0]))


def test_a_questioned_file_is_kept_out_of_the_known_ones(ask):
    inside = KNOWN / "author-a" / "1.txt"
    with pytest.warns(firth.FirthWarning, match="also among the known.*Left out"):
        (result,) = firth.attribute(KNOWN, inside)
    assert not any("proves nothing" in warning for warning in result.warnings)
    assert result.probabilities == ask("attribute", KNOWN, inside)[0]["probabilities"]


def test_impostors_by_the_known_author_are_left_out(ask):
    with Path("authorship/impostors.csv").open("a", newline="") as file:
        header = Path("authorship/impostors.csv").read_text().partition("\n")[0].split(",")
        for text in ((KNOWN / "author-a" / "1.txt").read_text(), "Another of theirs. " * 80):
            csv.DictWriter(file, header).writerow({"text": text, "author": "alias"})
    with pytest.warns(firth.FirthWarning, match="Left out 2 impostors"):
        (result,) = firth.verify(
            KNOWN / "author-a", QUESTIONED, impostors="authorship/impostors.csv"
        )
    (record,) = ask(
        "verify", KNOWN / "author-a", QUESTIONED, "--impostors", "authorship/impostors.csv"
    )
    assert json.loads(json.dumps(asdict(result))).items() <= record.items()


def test_min_ratio_widens_cannot_tell(ask):
    command = "verify", KNOWN / "author-a", QUESTIONED, "--impostors", "authorship/impostors.csv"
    (usual,) = ask(*command)
    ratio = max(usual["likelihood_ratio"], 1 / usual["likelihood_ratio"])
    assert ask(*command, "--min-ratio", ratio * 0.99)[0]["label"] == "different"
    assert ask(*command, "--min-ratio", ratio * 1.01)[0]["label"] == "cannot tell"


def test_a_message_names_an_option_as_its_caller_writes_it(run):
    with pytest.raises(firth.FirthError, match="Lower min_count=") as raised:
        firth.SkipGram(min_count=999).fit("corpus.txt")
    said = run("train", "skipgram", "corpus.txt", "-o", "m", "--min-count", 999, status=2).stderr
    assert said == f"Error: {raised.value}\n".replace("min_count=", "--min-count")
