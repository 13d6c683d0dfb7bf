"""A hub's classifiers and regressors through the verbs, against transformers' own answers."""

from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from servers import threaded
from toys import corpus, transformer, write_table

import firth

TEXTS = corpus(60)


def headed(folder, *labels, **settings):
    names = {"id2label": dict(enumerate(labels)), "initializer_range": 0.5}
    return str(transformer(folder, head="ForSequenceClassification", **names | settings))


def logits_of(folder, *texts):
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    batch = transformers.AutoTokenizer.from_pretrained(folder)(
        *texts, padding=True, return_tensors="pt"
    )
    with torch.no_grad():
        return model(**batch).logits


@pytest.fixture(scope="module")
def sentiment(tmp_path_factory):
    folder = headed(tmp_path_factory.mktemp("sentiment"), "POSITIVE", "NEGATIVE")
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    model.classifier.bias.data -= logits_of(folder, TEXTS).median(dim=0).values  # so both occur
    model.save_pretrained(folder)
    return folder


def test_in_floats_its_probabilities_are_those_of_transformers(sentiment, run):
    run("convert", sentiment, "m.firth", "--bits", 32)
    model = firth.load("m.firth", firth.Classifier)
    assert model.classes_.tolist() == ["POSITIVE", "NEGATIVE"]
    expected = logits_of(sentiment, TEXTS).softmax(dim=1)
    np.testing.assert_allclose(model.predict_proba(TEXTS), expected, atol=1e-4)


@pytest.mark.parametrize("names", [("positive", "Negative"), ("pos", "neg"), (0, 1)])
def test_a_files_labels_are_matched_to_the_models(names, sentiment, ask):
    given = firth.load(sentiment).predict(TEXTS)
    write_table(Path("test.csv"), TEXTS, [names[label == "NEGATIVE"] for label in given])
    assert ask("evaluate", sentiment, "test.csv")[0]["accuracy"] == 1


def test_labels_that_do_not_match_are_named(sentiment, run):
    write_table(Path("test.csv"), TEXTS, ["good", "bad"] * 30)
    said = run("evaluate", sentiment, "test.csv", status=2).stderr
    assert "'good', 'bad'" in said and "'POSITIVE', 'NEGATIVE'" in said


def test_convert_calibrates_it_and_stores_a_precision(sentiment, run, ask):
    texts, rng = corpus(1500), np.random.default_rng(0)
    logits = logits_of(sentiment, texts).numpy()
    odds = (logits[:, 0] - logits[:, 1]) / np.std(logits[:, 0] - logits[:, 1]) * 3
    labels = np.where(rng.random(1500) < 1 / (1 + np.exp(-odds)), "positive", "negative")
    write_table(Path("a.csv"), texts[:1000], labels[:1000])
    write_table(Path("b.csv"), texts[1000:], labels[1000:])
    done = run("convert", sentiment, "m.firth", "--labelled", "a.csv", "--precision", 0.9)
    assert "Held-out accuracy" in done.stdout
    [figures] = ask("evaluate", "m.firth", "b.csv")
    assert figures["calibration_error"] < 0.06
    assert figures["answered"]["accuracy"] > 0.9 > figures["answered"]["coverage"]
    assert "real" not in run("compare", sentiment, "m.firth", "b.csv").stdout


def test_it_explains_serves_and_teaches(sentiment, run, ask):
    [why] = ask("explain", sentiment, "the cat and a plum")
    assert [word["text"] for word in why["words"] if word["weight"]] == [
        "the",
        "cat",
        "and",
        "a",
        "plum",
    ]
    with threaded(firth.load(sentiment)) as client:
        [said] = client.post("/predict", json={"texts": ["the cat and a plum"]}).json()[
            "predictions"
        ]
    assert said["label"] == why["label"]
    Path("texts.txt").write_text("\n".join(TEXTS))
    [facts] = ask(
        "train", "student", "texts.txt", "--teacher", sentiment, "--made-up", 200, "-o", "s"
    )
    assert facts["classes"] == ["NEGATIVE", "POSITIVE"] and "agreement" in facts["held_out"]


def test_a_teacher_that_has_answered_still_gives_its_bodys_vectors(sentiment):
    used, fresh = (firth.load(sentiment) for _ in range(2))
    used.predict(TEXTS)
    bodies = [model._scorer.find_transformer() for model in (used, fresh)]
    np.testing.assert_array_equal(*(body.vectors(body.pieces.windows(TEXTS)) for body in bodies))


def test_several_labels(tmp_path):
    folder = headed(tmp_path, "a", "b", "c", problem_type="multi_label_classification")
    firth.convert(folder, tmp_path / "m.firth", bits=32)
    expected = [
        [x for x, logit in zip("abc", row, strict=True) if logit > 0]
        for row in logits_of(folder, TEXTS)
    ]
    assert firth.load(tmp_path / "m.firth").predict(TEXTS) == expected


def test_a_cross_encoder_finds_its_two_columns_and_gives_a_number(run, ask):
    folder = headed(Path("cross-encoder"), "LABEL_0")
    lefts, rights = ([" ".join(text.split()[:5]) for text in corpus(80, seed)] for seed in (0, 1))
    scores = logits_of(folder, lefts, rights)[:, 0].numpy()
    rows = (
        f"{i},{a},{b},{2 * x + 5}\n"
        for i, (a, b, x) in enumerate(zip(lefts, rights, scores, strict=True))
    )
    Path("pairs.csv").write_text("id,query,passage,score\n" + "".join(rows))
    run("convert", folder, "raw.firth", "--bits", 32)
    said = ask("predict", "raw.firth", "pairs.csv")
    assert [row["value"] for row in said] == pytest.approx(scores, abs=1e-3)
    assert said[0]["low"] is None
    assert (
        "0.9"
        in run("evaluate", folder, "pairs.csv", "--label", "score", "--report", "r.html").stdout
    )
    run("explain", folder, lefts[0], rights[0], "--report", "e.html")
    run("convert", folder, "m.firth", "--bits", 32, "--labelled", "pairs.csv", "--label", "score")
    values = firth.load("m.firth").predict(list(zip(lefts, rights, strict=True)))
    assert np.abs(values - (2 * scores + 5)).mean() < 0.1 * scores.std()
