"""Knowing when not to answer: a precision, familiarity, and drift."""

import random
from pathlib import Path

import numpy as np
import pytest
from jobs import SAVED
from prometheus_client.parser import text_string_to_metric_families
from scipy.stats import binomtest, norm
from servers import threaded
from toys import TOPICS, labelled, write_table

import firth
from firth.classify.abstention import threshold_for

STRANGE = [f"what is the population of country{letter}" for letter in "abcdefghijklmnopqrst"]


def noisy(rows, seed):
    """The more of a text's words are of other topics, the likelier its label is too."""
    rng, texts, labels = random.Random(seed), [], []
    for _ in range(rows):
        topics = [rng.choice(list(TOPICS))] * rng.randint(0, 12) + rng.choices(list(TOPICS), k=1)
        rare = "".join(rng.choices("xyzw", k=rng.randint(2, 7)))
        texts.append(" ".join([*(rng.choice(TOPICS[t]) for t in topics), rare]))
        labels.append(rng.choice(topics))
    return texts, labels


@pytest.fixture(scope="module")
def model():
    return firth.LinearClassifier().fit(*noisy(1500, 0))


def test_the_threshold_is_the_lowest_whose_wilson_bound_is_enough():
    rng = np.random.default_rng(0)
    sure = np.sort(rng.uniform(0.5, 1, 400))[::-1]
    right = rng.random(400) < sure
    bounds = [
        binomtest(int(right[:n].sum()), n, alternative="greater")
        .proportion_ci(norm.cdf(3), method="wilson")
        .low
        for n in range(1, 401)
    ]
    assert threshold_for(0.85, sure, right) == sure[np.flatnonzero(np.array(bounds) >= 0.85)[-1]]


def test_a_stored_precision_holds_on_new_rows(run, ask):
    write_table(Path("train.csv"), *noisy(3000, 0))
    write_table(Path("test.csv"), *(test := noisy(3000, 1)))
    assert "answered" in run("train", "linear", "train.csv", "--precision", 0.9, "-o", "m").stdout
    given = np.array([said["label"] for said in ask("predict", "m", "test.csv")])
    answered = np.not_equal(given, None)
    assert 0.2 < answered.mean() < 0.95
    assert (given == test[1])[answered].mean() >= 0.91 > firth.load("m").score(*test)
    assert firth.load("m").predict(test[0]).tolist() == given.tolist()
    figures = ask("evaluate", "m", "test.csv")[0]["answered"]
    assert figures["coverage"] == answered.mean()
    assert figures["classes"][0]["coverage"] == answered[np.array(test[1]) == "animals"].mean()
    said = run("train", "linear", "train.csv", "--precision", 0.9999, "-o", "n", status=2).stderr
    assert "--precision 0.9999 cannot be reached" in said and not Path("n").exists()
    reachable = said.split("--precision ")[-1].split(". ")[0]
    run("train", "linear", "train.csv", "--precision", reachable, "-o", "n")


def test_familiarity_is_a_rank_among_texts_like_the_training_rows(model):
    shares = model.familiarity(noisy(2000, 1)[0])
    assert [np.mean(shares < x) for x in (0.05, 0.2)] == pytest.approx([0.05, 0.2], abs=0.03)
    assert model.familiarity([*STRANGE, ""]).max() < 0.01


@pytest.mark.parametrize("multilabel", [False, True])
def test_with_an_encoder_a_new_word_is_familiar_by_its_meaning(multilabel, tmp_path):
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list("abcdefghijklmnop"), 9)) for _ in range(900)]
    topics = np.arange(900) % 3  # the last is out of scope
    matrix = (np.eye(16)[topics] + rng.normal(0, 0.15, (900, 16))).astype(np.float32)
    texts, inside = np.array(words, object), topics < 2
    labels = [[f"t{t}", "any"] if multilabel else f"t{t}" for t in topics[:450][inside[:450]]]
    learner = firth.LinearClassifier(encoder=firth.Vectors(words, matrix), char_ngrams=0)
    learner.fit(texts[:450][inside[:450]], labels).save(tmp_path / "m")
    shares = firth.load(tmp_path / "m").familiarity(texts[450:])
    assert shares[inside[450:]].mean() == pytest.approx(0.5, abs=0.1)
    assert np.mean(shares[~inside[450:]] < 0.05) > 0.95


def test_it_abstains_on_what_is_unfamiliar_and_keeps_no_text(run, ask):
    texts, labels = noisy(300, 0)
    write_table(Path("train.csv"), texts, labels)
    lines = "cat dog goat\nis the population of a cat country large"
    run("train", "linear", "train.csv", "--word-ngrams", 1, "-o", "plain")
    run("train", "linear", "train.csv", "--min-familiarity", 0.03, "-o", "wary")
    assert None not in [said["label"] for said in ask("predict", "plain", stdin=lines)]
    for command in (["plain", "--min-familiarity", 0.03], ["wary"]):
        assert [said["label"] for said in ask("predict", *command, stdin=lines)] == [
            "animals",
            None,
        ]
    assert not [
        text
        for text in texts
        if text.count(" ") > 2 and text.encode() in Path("plain").read_bytes()
    ]


def test_a_model_from_before_says_that_it_cannot_tell(run):
    old = SAVED["linear"]
    assert (
        "Train it again"
        in run("predict", old, "--min-familiarity", 0.1, stdin="cat", status=2).stderr
    )


@pytest.mark.parametrize(
    ("name", "header", "line"),
    [
        ("new.txt", "", "{text}"),
        ("new.txt", "", "{text}, ok"),
        ("new.csv", "id,text", "{i},{text}"),
        ("new.csv", "text,label", "{text},"),
    ],
)
def test_evaluating_texts_with_no_labels_reports_drift(name, header, line, model, ask):
    model.save("m")

    def drift(texts):
        lines = [line.format(i=i, text=text) for i, text in enumerate(texts)]
        Path(name).write_text("\n".join(filter(None, [header, *lines])))
        return ask("evaluate", "m", name)[0]

    usual, strange = drift(noisy(300, 1)[0]), drift(noisy(60, 1)[0] + STRANGE)
    assert (usual["rows"], strange["drift"]) == (300, True)
    assert "ok" in line or not usual["drift"]
    assert strange["unfamiliar"]["share"] >= 0.25
    assert {"word": "population", "count": 20} in strange["new_words"]["commonest"]


def test_a_change_in_the_labels_shares_is_drift(model, open_page, tmp_path):
    figures = model.evaluate(labelled(300)[0][1::3], report=tmp_path / "r.html")
    *vanished, risen = figures["labels"]
    assert [line["vanished"] for line in vanished] == [True, True]
    assert risen == {
        "vanished": False,
        "label": "fruit",
        "share": 1,
        "expected": pytest.approx(1 / 3, abs=0.05),
        "changed": True,
    }
    assert "fruit\t100.0%" in open_page(tmp_path / "r.html").inner_text("#labels")


def test_the_servers_metrics_show_the_same(model):
    texts = noisy(60, 1)[0] + STRANGE
    with threaded(model) as client:
        client.post("/predict", json={"texts": texts})
        families = text_string_to_metric_families(client.get("/metrics").text)
    found = {
        (s.name.removeprefix("firth_"), *s.labels.values()): s.value
        for f in families
        for s in f.samples
    }
    figures = model.evaluate(texts)
    assert found["unfamiliar_total",] / 80 == figures["unfamiliar"]["share"]
    assert found["new_words_total",] / found["words_total",] == figures["new_words"]["share"]
    assert found["expected_new_word_share",] == figures["new_words"]["expected"]
    for line in figures["labels"]:
        assert found["labels_total", line["label"]] / 80 == line["share"]
        assert found["expected_label_share", line["label"]] == line["expected"]
