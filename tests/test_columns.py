"""Rows that are more than one text: several columns, fields, and pairs."""

import csv
import random
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from servers import threaded
from toys import FILLER, TOPICS, base, corpus
from transformers import AutoModel, AutoTokenizer

import firth
from firth.pretrained.hub import Source
from firth.pretrained.transformer import Transformer

FLAGS = "--text", "subject", "--text", "body", "--field", "plan", "--field", "amount"


def tickets(rows=600, seed=0):
    """The label needs the subject, whose words the body has too; and the plan; and the amount."""
    rng, table = random.Random(seed), []
    for body in corpus(rows, seed + 50):
        topic, plan, amount = (
            rng.choice(["animals", "fruit"]),
            rng.choice(["free", "paid", ""]),
            rng.random() * 1000,
        )
        label = "large" if amount > 750 else "paid" if plan == "paid" else topic
        subject = " ".join(rng.choices(TOPICS[topic], k=2) + rng.choices(FILLER, k=2))
        table.append([subject, body * (rng.random() > 0.1), plan, int(amount) + 0.5, label])
    return pd.DataFrame(table, columns=["subject", "body", "plan", "amount", "label"])


def pairs(rows=400, seed=0):
    """Of words that differ in every row, so that only comparing the two can tell."""
    rng = random.Random(seed)

    def words(count):
        return ["".join(rng.choices("abcdefgh", k=5)) for _ in range(count)]

    lefts, labels = [words(6) for _ in range(rows)], [rng.random() < 0.5 for _ in range(rows)]
    rights = [
        left[:4] + words(2) if same else words(6) for left, same in zip(lefts, labels, strict=True)
    ]
    return [(" ".join(a), " ".join(b)) for a, b in zip(lefts, rights, strict=True)], labels


@pytest.fixture
def model(run):
    tickets().to_csv("train.csv", index=False)
    tickets(200, 1).to_csv("test.csv", index=False)
    run("train", "linear", "train.csv", *FLAGS, "-o", "m")
    return firth.load("m")


def test_every_column_counts_and_the_model_remembers_them(model, ask):
    assert ask("evaluate", "m", "test.csv")[0]["accuracy"] > 0.9
    expected = model.predict_proba("test.csv")
    frame = pd.read_csv("test.csv")
    frame[frame.columns[::-1]].to_json("other.jsonl", orient="records", lines=True)
    given = [
        "other.jsonl",
        frame[frame.columns[::-1]],
        pl.read_csv("test.csv"),
        frame.to_dict("records"),
    ]
    for rows in [*given, frame.values[:, :4].tolist()]:
        np.testing.assert_allclose(model.predict_proba(rows), expected, atol=1e-6)


def test_a_frame_trains_the_same_model_as_its_file(model):
    frame = tickets()
    for fields in (None, ["plan", "amount"]):
        framed = firth.LinearClassifier().fit(
            frame.drop(columns="label"), frame.label, fields=fields
        )
        np.testing.assert_allclose(
            framed.predict_proba("test.csv"), model.predict_proba("test.csv")
        )


def test_a_missing_or_extra_column_is_named(model, run):
    tickets(5).rename(columns={"body": "message"}).to_csv("new.csv", index=False)
    assert "has no 'body'" in run("predict", "m", "new.csv", status=2).stderr
    run("predict", "m", "new.csv", "--text", "subject", "--text", "message")
    assert "has no 'subject'" in run("predict", "m", stdin="a cat", status=2).stderr
    said = run("train", "linear", "train.csv", "--text", "body", "-o", "one").stderr
    assert "Not used: the text in 'subject'" in said
    assert "reads only 'body'" in run("predict", "one", "test.csv", *FLAGS[:4], status=2).stderr
    assert (
        "named twice"
        in run(
            "train", "linear", "train.csv", *FLAGS, "--field", "body", "-o", "x", status=2
        ).stderr
    )


def test_an_explanation_says_which_column_a_word_is_in(model, ask):
    row = ["plum and pear", "a plum, a cat", "free", "12.5"]
    [why] = ask("explain", "m", *row)
    weights = {(word["text"], word["column"]): word["weight"] for word in why["words"]}
    assert why["label"] == "fruit"
    assert weights["plum", "subject"] > abs(weights["plum", "body"])
    assert ("12.5", "amount") in weights
    assert all(why["text"][w["start"] : w["end"]] == w["text"] for w in why["words"])
    assert model.explain([*row[:3], 990]).strongest(1)[0][0] == "990 (amount)"


def test_the_server_takes_a_list_or_an_object_and_its_page_has_a_box_for_each(model, open_page):
    row = {"subject": "a cat", "body": None, "plan": "paid", "amount": 3}
    with threaded(model) as client:
        replies = client.post("/predict", json={"texts": [row, list(row.values())]}).json()
        assert [(r["label"], r["text"]) for r in replies["predictions"]] == [
            ("paid", row),
            ("paid", list(row.values())),
        ]
        assert client.post("/predict", json={"texts": [["a cat"]]}).status_code == 422
        page = open_page(str(client.base_url))
        page.get_by_label("subject").fill("a plum")
        page.get_by_label("amount").fill("990")
        page.click("button")
        assert page.inner_text("#result td") == "large"
        assert "990 (amount)" in page.inner_text("#result")


@pytest.mark.parametrize("kind", [firth.TransformerClassifier, firth.StudentClassifier])
def test_transformers_and_students_read_columns(kind, tmp_path):
    options = {"made_up": 500} if kind is firth.StudentClassifier else {}
    frame, test = tickets(400), tickets(200, 1)
    kind(base=base(), threads=1, **options).fit(frame.iloc[:, :4], frame.label).save(tmp_path / "m")
    assert firth.load(tmp_path / "m").score(test, test.label) > 0.85


def test_a_pair_is_learned_from_what_the_two_share(run, ask):
    for name, seed in (("train.csv", 0), ("test.csv", 1)):
        with Path(name).open("w", newline="") as file:
            rows = ((*pair, label) for pair, label in zip(*pairs(seed=seed), strict=True))
            csv.writer(file).writerows([("q1", "q2", "same"), *rows])
    run("train", "linear", "train.csv", "--pair", "q1", "q2", "-o", "m")
    assert ask("evaluate", "m", "test.csv")[0]["accuracy"] > 0.98
    assert firth.LinearClassifier().fit(*pairs(), pair=True).score(*pairs(seed=1)) > 0.98
    assert (
        "cannot compare"
        in run("train", "cnn", "train.csv", "--pair", "q1", "q2", "-o", "x", status=2).stderr
    )


@pytest.mark.parametrize("by_torch", [False, True])
def test_a_transformer_reads_a_pair_as_its_makers_do(by_torch, monkeypatch):
    if by_torch:
        real = Transformer._by_torch
        monkeypatch.setattr(Transformer, "_by_onnx", lambda *given: real(*given[:3]))
    given = [("the cat", "a plum and a pear"), ("cat " * 30, "plum " * 5), ("", "dog")]
    encoder = Transformer.open(Source.find(base())).for_pairs()
    windows = encoder.pieces.pairs(given)
    found = encoder.pooled(windows.tokens)
    network, tokenizer = AutoModel.from_pretrained(base()), AutoTokenizer.from_pretrained(base())
    for i, pair in enumerate(given):
        with torch.no_grad():
            inputs = tokenizer(
                *pair, truncation=True, return_token_type_ids=True, return_tensors="pt"
            )
            np.testing.assert_allclose(
                found[i], network(**inputs).last_hidden_state[0].mean(0), atol=1e-4
            )
    assert windows.cut.tolist() == [False, True, False]
