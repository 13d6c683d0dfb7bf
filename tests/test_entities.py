"""Entities' probabilities, thresholds, and the verbs that use them."""

import csv
import json
import random
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from jobs import SAVED
from test_imported import tagger as imported
from test_tagger import BILSTM, paths, random_chain
from toys import corpus, tagged

import firth
from firth.core.aligned import padded_copy
from firth.metrics.paired import paired_t, ratio_parts
from firth.metrics.spans import spans_of
from firth.tag.decoding import Lattice


def noisy(rows, seed=0):
    """Each word is a name with its own chance, so that no model can be sure."""
    rng, sentences, tags = random.Random(seed), [], []
    for _ in range(rows):
        chosen = [rng.randrange(10) for _ in range(2)]
        marks = ["B-X" if rng.random() < 0.09 + 0.1 * n else "O" for n in chosen]
        sentences.append([f"w{chosen[0]}", f"and{rng.randrange(50)}", f"w{chosen[1]}"])
        tags.append([marks[0], "O", marks[1]])
    return sentences, tags


def write(name, sentences, tags):
    rows = zip(sentences, tags, strict=True)
    Path(name).write_text("\n".join("".join(map("{} {}\n".format, *row)) for row in rows))


@pytest.fixture(scope="module")
def tagger():
    return firth.Tagger().fit(*tagged())


@pytest.mark.parametrize("seed", range(5))
def test_a_span_s_odds_are_those_of_all_the_sequences_that_have_it(seed):
    tagset, scores, transitions = random_chain(seed)
    valid = np.where(tagset.allowed[:, : len(transitions)] > 0, transitions, -np.inf)
    offsets, expected, inside = np.array([0, 1, 1, 4]), Counter(), np.zeros(4)
    for first, last in ((0, 1), (1, 4)):
        every = dict(paths(scores[first:last], valid))
        for path, score in every.items():
            share = np.exp(score - np.logaddexp.reduce(list(every.values())))
            for kind, a, b in spans_of([tagset.states[i] for i in path]):
                expected[first + a, first + b, tagset.kinds.index(kind)] += share
                inside[first + a : first + b] += share
    lattice = Lattice(padded_copy(scores), offsets, padded_copy(transitions), tagset)
    decoded = lattice.decoded(runners_up=True)
    found = dict(zip(decoded.spans.keys(), 1 / (1 + np.exp(-decoded.spans.odds)), strict=True))
    assert found == pytest.approx({k: p for k, p in expected.items() if p >= 1e-4}, abs=1e-5)
    np.testing.assert_allclose(1 / (1 + np.exp(-decoded.odds)), inside, atol=1e-5)


@pytest.mark.parametrize("options", [{}, BILSTM | {"epochs": 2, "batch_size": 64}])
def test_probabilities_say_how_often_entities_are_right(options, tmp_path):
    firth.Tagger(**options).fit(*noisy(3000)).save(tmp_path / "m")
    model, (sentences, tags) = firth.load(tmp_path / "m"), noisy(3000, seed=1)
    pairs = [
        (entity.probability, row[2 * (entity.start > 0)] == "B-X")
        for found, row in zip(model.tag(sentences), tags, strict=True)
        for entity in found.entities
    ]
    sure, right = np.transpose(pairs)
    for half in (sure < np.median(sure), sure >= np.median(sure)):
        assert abs(sure[half].mean() - right[half].mean()) < 0.07
    assert model.evaluate(sentences, tags)["calibration_error"] < 0.06


def test_thresholds_give_the_precision_or_recall_that_was_asked(tmp_path):
    test = noisy(2000, seed=1)
    usual = firth.Tagger(epochs=4).fit(*noisy(2000))
    for name, aim in (("precision", 0.85), ("recall", 0.9)):
        firth.Tagger(epochs=4, **{name: aim}).fit(*noisy(2000)).save(tmp_path / "m")
        model = firth.load(tmp_path / "m")
        assert model.held_out_["answered"][name] >= aim
        assert usual.evaluate(*test)[name] + 0.05 < model.evaluate(*test)[name]
        assert model.evaluate(*test)[name] == pytest.approx(aim + 0.02, abs=0.05)
        assert model.predict(test[0]) == [found.tags for found in model.tag(test[0])]
    assert usual.evaluate(*test, min_probability=0.8)["precision"] > 0.8
    found = usual.tag(test[0], min_probability=0.8)
    assert min(entity.probability for x in found for entity in x.entities) >= 0.8
    assert all(len(x.entities) == x.tags.count("B-X") for x in found)


@pytest.mark.parametrize(
    ("options", "data", "message"),
    [
        ({"recall": 0.999}, noisy(100), r"recall=0.999 cannot be reached.*recall=0\.\d"),
        ({"precision": 0.999}, noisy(100), "precision=0.999 cannot be reached"),
        ({"recall": 0.5}, noisy(10), "too few"),
        ({"recall": 0.5}, ([["a", "b"]], [["X", "Y"]]), "tags that mark entities"),
    ],
)
def test_an_aim_that_cannot_be_met_is_refused(options, data, message):
    with pytest.raises(firth.FirthError, match=message):
        firth.Tagger(**options).fit(*data)


def test_a_hub_model_is_calibrated_as_it_is_converted(run):
    model = imported(Path("ner"), ["O", "B-PER", "I-PER"])
    sentences, rng = [text.split() for text in corpus(300)], random.Random(0)
    tags = [row if rng.random() < 0.8 else ["O"] * len(row) for row in model.predict(sentences)]
    write("t.conll", sentences[:200], tags[:200])
    assert (
        "span F1" in run("convert", "ner", "m.firth", "--bits", 32, "--labelled", "t.conll").stdout
    )
    before, after = (
        x.evaluate(sentences[200:], tags[200:]) for x in (model, firth.load("m.firth"))
    )
    assert after["calibration_error"] < 0.1 < before["calibration_error"]


def test_a_file_of_an_earlier_release_has_probabilities():
    [found] = firth.load(SAVED["tagger"]).tag(["Rain fell on Port Mib."])
    assert 0.5 < found.entities[0].probability < 1


def test_explain_marks_each_entity(tagger, run, ask, open_page):
    tagger.save("m")
    text = "Rain fell on Port Mib. <b>"
    assert "on [Port Mib PLACE]." in run("explain", "m", text, "--report", "r.html").stdout
    assert ask("explain", "m", text)[0]["entities"] == [
        entity._asdict() for entity in tagger.tag([text])[0].entities
    ]
    page = open_page("r.html")
    assert page.inner_text("mark").startswith("Port Mib PLACE 9") and "<b>" in page.inner_text("p")
    words = firth.Tagger().fit([["a", "b"]] * 3, [["X", "Y"]] * 3).explain("a b").entities
    assert [(x.text, x.label) for x in words] == [("a", "X"), ("b", "Y")]


def test_wrong_annotations_are_the_first_suspects(run, ask, open_page):
    sentences, tags = tagged(150)
    tags[3][-3:-1] = "O", "O"
    tags[50][-3:-1] = "B-PERSON", "I-PERSON"
    tags[90][-3:-1] = "O", "B-PLACE"
    tags[120][0] = "B-PERSON"
    write("t.conll", sentences, tags)
    run("train", "tagger", "t.conll", "-o", "m", "--suspects", "s.csv")
    firth.Tagger().fit(*tagged(seed=1)).save("other")
    flags = "--suspects", "e.csv", "--report", "r.html"
    [figures] = ask("evaluate", "other", "t.conll", *flags)
    assert set(figures["mistakes"].values()) == {1}
    faults = {3: "spurious", 50: "wrong kind", 90: "wrong bounds", 120: "missed"}
    for name in ("s.csv", "e.csv"):
        rows = list(csv.DictReader(Path(name).read_text().splitlines()))[:4]
        assert {row["text"]: row["fault"] for row in rows} == {
            " ".join(sentences[i]): fault for i, fault in faults.items()
        }
    page = open_page("r.html")
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.inner_text("#wrong_bounds .true") == sentences[90][-2]
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert "input" in run("evaluate", "m", "t.conll", "--suspects", "t.conll", status=2).stderr


def test_the_interval_of_a_difference_in_f1_is_the_bootstrap_s():
    rng = np.random.default_rng(0)
    spans = rng.poisson(2, 800)
    hits, below = rng.binomial(spans, [[0.7], [0.75]]), spans + rng.binomial(spans, 0.9, (2, 800))
    first, second = (ratio_parts(2 * hits[i], below[i]) for i in (0, 1))
    draws = rng.integers(800, size=(2000, 800))
    f1 = 2 * hits[:, draws].sum(axis=2) / below[:, draws].sum(axis=2)
    expected = np.percentile(f1[1] - f1[0], [2.5, 97.5])
    np.testing.assert_allclose(paired_t(second - first)[:2], expected, atol=0.004)


def test_suggest_picks_doubtful_sentences_that_the_tools_import(tagger, run):
    tagger.save("m")
    easy = [" ".join(words) for words in tagged(5)[0] + tagged(60, seed=2)[0]]
    odd = "😀 Then Zed met Quo Vadis near Port Mib and Xa."
    Path("t.txt").write_text("\n".join([*easy, f"{easy[0]} {odd}", odd, ""]))
    run("suggest", "m", "t.txt", "-k", 5, "-o", "next.jsonl")
    rows = list(map(json.loads, Path("next.jsonl").read_text().splitlines()))
    texts = [row["text"] for row in rows]
    assert odd in texts and len({*texts} - {*easy[:5]}) == 5
    wanted = [(x.text, x.label) for x in tagger.tag([odd])[0].entities]
    units, spans = odd.encode("utf-16-le"), rows[texts.index(odd)]["label"]
    assert [(units[2 * a : 2 * b].decode("utf-16-le"), kind) for a, b, kind in spans] == wanted
    assert tagger.evaluate("next.jsonl")["f1"] > 0.9
    run("suggest", "m", "t.txt", "-k", 5, "-o", "next.json")
    task = json.loads(Path("next.json").read_text())[texts.index(odd)]
    values = [result["value"] for result in task["predictions"][0]["result"]]
    assert [(task["data"]["text"][x["start"] : x["end"]], *x["labels"]) for x in values] == wanted
    assert [x.text for x in firth.suggest(tagger, Path("t.txt"), 5)] == texts
