import re
from pathlib import Path

import numpy as np
import pytest
from gensim.models import KeyedVectors
from scipy import sparse
from toys import TOPICS, base, corpus, labelled, multilabelled, write_table

import firth
from firth import catalog
from firth.cli.main import COMMANDS

ROOT = Path(__file__).resolve().parent.parent


@pytest.fixture
def files(tmp_path, classifier):
    write_table(tmp_path / "data.csv", *labelled())
    (tmp_path / "corpus.txt").write_text("\n".join(corpus()))
    classifier.save(tmp_path / "c.firth")
    firth.SkipGram(dim=12, sample=0, epochs=10).fit(corpus()).save(tmp_path / "v.firth")


@pytest.mark.parametrize("name", catalog.MODELS)
def test_every_model_trains_and_lists_its_options(run, ask, files, name):
    assert name in run("models").stdout
    text = run("train", name, "--help").stdout
    keys = catalog.MODELS[name].load()().get_params().keys() - {"learner"}
    assert all(f"--{key.replace('_', '-')}" in text for key in keys)
    entry, examples = catalog.MODELS[name], ROOT / "examples"
    own = {
        catalog.ANSWERING: examples / "stories.txt",
        catalog.CONTEXT: examples / "corpus.txt",
        catalog.REGRESSION: examples / "ratings.csv",
        catalog.TOPICS: examples / "tickets.csv",
        catalog.ZERO_SHOT: examples / "labels.txt",
        catalog.TAGGING: examples / "entities.conll",
        catalog.TUNED: examples / "questions.tsv",
        catalog.TRANSLATION: examples / "translations.tsv",
    }
    quick = {"epochs": 2, "threads": 1, "base": base(), "made_up": 100} if entry.extra else {}
    quick = [f"--{key.replace('_', '-')}={value}" for key, value in quick.items() if key in keys]
    (trained,) = ask("train", name, own.get(entry.job, "data.csv"), "-o", "m", "--seed", 3, *quick)
    assert trained["options"] == ask("inspect", "m")[0]["options"]
    assert trained["options"]["seed"] == 3
    assert re.search(rf"model +{name}", run("inspect", "m").stdout)
    assert not Path("m.checkpoint").exists()


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(run, command):
    assert f"{command} [OPTIONS]" in run(command, "--help").stdout


@pytest.mark.parametrize("command", COMMANDS)
def test_help_opens_with_a_sentence_for_any_model(run, command):
    """A partial and a dataclass have docstrings of their own, which open with a signature."""
    for file in ["none", *sorted(ROOT.glob("tests/fixtures/format-2/*.firth"))]:
        given = [] if command == "train" else [file]
        about = run(command, *given, "--help").stdout.split("\n\n")[1]
        assert re.match(r" +[A-Z][a-z]* ", about), (file, about)


def test_training_reports_as_it_goes_and_ends_with_an_honest_score(run, files):
    result = run("train", "classifier", "data.csv", "-o", "m")
    assert re.search(
        r"perceptron.*Held-out accuracy [\d.]+%.*baseline 33.3%\.\n$", result.stdout, re.S
    )
    assert "90 rows read" in result.stderr
    assert not run("train", "linear", "data.csv", "-o", "m", "--quiet").stderr
    said = run("train", "cbow", "corpus.txt", "-o", "m", "--epochs", 3).stderr
    assert re.findall(r"epoch (\d)/3  loss \d", said) == ["1", "2", "3"]


def test_predict_gives_one_line_for_each_input(run, ask, files, classifier):
    said = run("predict", "c.firth", stdin="cat dog\n\nplum, pear\r\nξξ").stdout
    assert re.fullmatch(r"animals\t[\d.]+\n.*\tno evidence\nfruit\t[\d.]+\n.*\tno evidence\n", said)
    records, (texts, labels) = ask("predict", "c.firth", "data.csv", "--top-k", 2), labelled()
    assert [record["label"] for record in records] == labels
    expected = classifier.predict_proba(texts).max(axis=1)
    assert [record["probability"] for record in records] == pytest.approx(expected, abs=1e-6)
    assert all(len(record["top"]) == 2 for record in records)
    assert ask("predict", "c.firth", "-k", 2, stdin=Path("data.csv").read_text()) == records
    assert (
        ask("predict", "c.firth", "--min-probability", 0.99, stdin="cat plum saw")[0]["label"]
        is None
    )


def test_predict_names_each_file_of_a_folder(ask, files):
    Path("docs").mkdir()
    Path("docs/a.txt").write_text("saw\ndrill")
    (record,) = ask("predict", "c.firth", "docs")
    assert (record["path"], record["label"]) == (str(Path("docs/a.txt")), "tools")


def test_a_model_remembers_its_columns(run, ask):
    rows = map("{0},{1},decoy {2},decoy {2},{2},1".format, *labelled(), range(90))
    Path("t.csv").write_text("\n".join(["note,kind,label,text,user,w", *rows]))
    run(
        "train",
        "linear",
        "t.csv",
        "--text",
        "note",
        "--label",
        "kind",
        "--group",
        "user",
        "--weight",
        "w",
        "-o",
        "m",
    )
    assert ask("evaluate", "m", "t.csv")[0]["accuracy"] == 1


def test_multi_label_end_to_end(run, ask):
    texts, labels = multilabelled()
    write_table(Path("t.csv"), texts, map("|".join, labels))
    assert "micro-F1" in run("train", "linear", "t.csv", "-o", "m").stdout
    assert [record["labels"] for record in ask("predict", "m", "t.csv")] == labels
    assert run("predict", "m", stdin="cat dog plum pear").stdout.startswith("animals|fruit\t")
    assert re.search(
        r"micro-F1 +100.0%", run("evaluate", "m", "t.csv", "--report", "r.html").stdout
    )


def test_text_stays_text_in_a_terminal_and_a_spreadsheet(run):
    write_table(Path("t.csv"), labelled()[0], ["=1+1", "\x1b[2J[red]", "-1"] * 30)
    run("train", "linear", "t.csv", "-o", "m")
    assert run("predict", "m", "t.csv").stdout.split()[:6:2] == ["'=1+1", "\\x1b[2J[red]", "-1"]
    for command in ("inspect t.csv", "evaluate m t.csv", "explain m", "explain m plum\x1b[2J"):
        result = run(*command.split())
        assert "\x1b" not in result.output
        assert "[red]" in result.stdout


def test_explain(run, ask, files):
    assert "The [+Saw] and [+drill]" in run("explain", "c.firth", "The Saw and drill").stdout
    assert ask("explain", "c.firth", "-", stdin="a plum")[0]["words"][1]["start"] == 2
    run("train", "memory-based", ROOT / "examples" / "plurals.data", "-o", "m", "--keep-texts")
    assert re.search(r"^es .*0.0000 +es +b, o, x", run("explain", "m", "b,o,x").stdout, re.S)
    assert run("predict", "m", stdin="f,o,x\nc,a,t\n").stdout.split()[::2] == ["es", "s"]


def test_similar(run, ask, files):
    (found,) = ask("similar", "v.firth", "cat", "plum", "--minus", "dog", "-k", 3)
    assert {row["key"] for row in found["neighbours"]} <= set(TOPICS["fruit"])
    assert len(run("similar", "v.firth", "cat", "saw", "--each", "-k", 2).stdout.splitlines()) == 4
    run("train", "doc2vec", "corpus.txt", "-o", "d", "--sample", 0, "--dim", 12)
    number, _, text = run("similar", "d", "the plum was a pear", "-k", 1).stdout.split(None, 2)
    assert text.strip() == corpus()[int(number) - 1]
    assert int(number) % 3 == 2


def test_convert_align_and_continue(run, ask, files):
    run("convert", "v.firth", "out", "--to", "word2vec")
    np.testing.assert_array_equal(
        KeyedVectors.load_word2vec_format("out").vectors, firth.read_vectors("v.firth").matrix
    )
    assert "neighbours are unchanged" in run("convert", "out", "small.firth", "--bits", 8).stdout
    assert ask("inspect", "small.firth")[0].items() >= {"count": 29, "dim": 12, "bits": 8}.items()
    Path("new.txt").write_text(
        re.sub("cat|saw", lambda m: "saw" if m[0] == "cat" else "cat", "\n".join(corpus()))
    )
    run("train", "skipgram", "new.txt", "-o", "w.firth", "--from", "v.firth")
    moved = ask("align", "v.firth", "w.firth", "-k", 2, "-o", "a.firth")[0]["moved"]
    assert {row["key"] for row in moved} == {"cat", "saw"}


def test_encode(run, files):
    run("encode", "v.firth", "data.csv", "-o", "x.npy", "--weighted")
    np.testing.assert_array_equal(
        np.load("x.npy"), firth.load("v.firth").encode(labelled()[0], weighted=True)
    )
    run("train", "bag", "corpus.txt", "-o", "bag")
    for arguments in (["x.npy"], ["x.npz"], ["hot.npy", "--one-hot"]):
        run("encode", "bag", "data.csv", "-o", *arguments)
    np.testing.assert_array_equal(np.load("x.npy"), sparse.load_npz("x.npz").toarray())
    np.testing.assert_array_equal(np.load("hot.npy").any(axis=1), np.load("x.npy") > 0)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train skipgrams corpus.txt -o m", "Did you mean skipgram"),
        ("train skipgram missing.txt -o m", "no file 'missing.txt'"),
        ("train skipgram missing.txt -o nowhere/m", "Cannot write nowhere/m"),
        ("train skipgram corpus.txt -o .", "is a folder"),
        ("train skipgram corpus.txt -o corpus.txt", "also an input"),
        ("train skipgram corpus.txt -o m --dim 0", r"--dim.*at least 1.*got 0"),
        ("train skipgram corpus.txt -o m --rate 1e4", "diverged"),
        ("train skipgram corpus.txt -o m --resume", "no checkpoint"),
        ("train cbow corpus.txt -o m --from v.firth", "needs a cbow model"),
        ("train skipgram v.firth -o m", "is a firth model"),
        ("train linear corpus.txt -o m", "no labels"),
        ("train linear data.csv -o m --encoder c.firth", "needs vectors or an encoder"),
        ("train linear data.csv -o m --class-weight cats=2", "names 'cats'"),
        ("train linear data.csv -o m --device cuda", "CPU only"),
        ("train bag data.csv -o m --text text --text label", "--text takes one value"),
        ("predict c.firth data.csv --min-probability nan", "--min-probability must be a number"),
        ("predict v.firth data.csv", "needs a classifier"),
        ("predict data.csv c.firth", "not a model"),
        ("similar v.firth hamer", "Near spellings: 'hammer'"),
        ("similar c.firth cat", "has no vectors"),
        ("evaluate v.firth data.csv", "two words or sentences and then a score"),
        ("convert v.firth out.xyz", "Give --to"),
        ("plot v.firth -o map.png", r"\.html or \.svg"),
    ],
)
def test_a_mistake_exits_2_with_one_message(run, files, command, message):
    result = run(*command.split(), "--quiet", status=2)
    assert re.fullmatch(rf"Error: .*{message}.*\n", result.stderr)
    assert not result.stdout
    assert not Path("m").exists()
