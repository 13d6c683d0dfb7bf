"""Taggers and readers that were trained elsewhere."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from servers import threaded
from test_serve import post
from toys import corpus, tagged, transformer
from transformers import pipeline

import firth
from firth.data.readers.questions import Question
from firth.metrics.spans import spans_of
from firth.pretrained.heads import HeadedModel, TokenLogits
from firth.qa.reader import match

SIZES = {"width": 32, "initializer_range": 0.3}
ROWS = [(" ".join(text.split()[:3]), text) for text in corpus(12)]


def tagger(folder, labels):
    transformer(folder, head="ForTokenClassification", id2label=dict(enumerate(labels)), **SIZES)
    return firth.Tagger._imported(HeadedModel.open(str(folder), quantize=False))


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    folder = transformer(tmp_path_factory.mktemp("reader"), head="ForQuestionAnswering", **SIZES)
    return firth.Reader._imported(HeadedModel.open(str(folder)))


def test_a_word_has_the_tag_of_its_first_piece(tmp_path):
    model, text = tagger(tmp_path, ["NOUN", "VERB", "DET"]), "the cats saw a plums with goat"
    peer = pipeline("token-classification", str(tmp_path), device="cpu")(text)
    expected = [piece["entity"] for piece in peer if not piece["word"].startswith("##")]
    model.save(tmp_path / "m")
    assert firth.load(tmp_path / "m").predict([text, ""]) == [expected, []]
    assert len(set(expected)) > 1 and len(model.predict([["cat"] * 100])[0]) == 100


@pytest.mark.parametrize(
    ("labels", "said"),
    [
        ("O B-X I-X B-Y I-Y", "B-X I-X B-X O B-Y"),
        ("O B-X I-X B-Y I-Y", "I-X I-X B-X O I-Y"),  # it was trained on IOB1
        ("O B-X I-X E-X S-X S-Y", "B-X E-X S-X O S-Y"),
        ("O I-X I-Y", "I-X I-X I-Y O I-Y"),
        ("O X Y", "X X Y O Y"),
    ],
)
def test_sure_labels_of_any_scheme_give_their_spans(labels, said, tmp_path, monkeypatch):
    labels, said = labels.split(), said.split()
    values = 8 * np.equal.outer(said, labels).astype(np.float32)
    tokens = TokenLogits(values, np.zeros(5, int), np.arange(10).reshape(5, 2))
    monkeypatch.setattr(HeadedModel, "token_logits", lambda *_: tokens)
    [tags] = tagger(tmp_path, labels).predict([list("abcde")])
    assert spans_of(tags) == spans_of([x if "-" in x or x == "O" else f"I-{x}" for x in said])


def test_evaluating_a_tagger_matches_tags_or_names_them(run):
    tagger(Path("ner"), ["O", "B-PER", "I-PER"]).save("m")
    Path("t.conll").write_text("cat B-ANIMAL\nsaw O\n\ndog B-person\n")
    done = run("evaluate", "m", "t.conll", "--report", "r.html")
    assert "'B-person' as 'B-PER'" in done.stderr
    assert "never seen 'B-ANIMAL';" in done.stderr and "'B-PER', 'I-PER', 'O'" in done.stderr
    assert "span F1" in done.stdout and "unknown" not in done.stdout
    assert "trained elsewhere" in run("inspect", "m").stdout


def test_an_imported_tagger_is_compared_with_ones_own(run, ask):
    sentences, tags = tagged(30)
    lines = ("".join(map("{} {}\n".format, *row)) for row in zip(sentences, tags, strict=True))
    Path("t.conll").write_text("\n".join(lines))
    firth.Tagger().fit(*tagged(seed=1)).save("own")
    tagger(Path("ner"), ["O", "B-PERSON", "I-PERSON", "B-PLACE", "I-PLACE"]).save("theirs")
    [figures] = ask("compare", "theirs", "own", "t.conll")
    f1 = firth.load("own").evaluate(sentences, tags)["f1"]
    assert figures["models"][1]["score"] == pytest.approx(f1)
    assert figures["differences"][0]["significant"]
    assert "span F1" in run("compare", "theirs", "own", "t.conll").stdout


@pytest.mark.parametrize(
    ("given", "answers", "expected"),
    [
        ("The Cat!", ("a dog", "cat"), (1, 1)),
        ("big cat", ("the cat sat down",), (0, 0.4)),
        (None, (), (1, 1)),
        (None, ("cat",), (0, 0)),
        ("cat", (), (0, 0)),
    ],
)
def test_answers_are_scored_as_squad_scores_them(given, answers, expected):
    assert match(given, Question("", "", answers)) == pytest.approx(expected)


def test_a_table_squad_and_python_give_the_same_answers(reader, run, ask):
    reader.save("m")
    found = reader.extract(ROWS)
    assert sum(one.answer is not None for one in found) > 3
    assert all(
        c[x.start : x.end] == x.answer for (_, c), x in zip(ROWS, found, strict=True) if x.answer
    )
    rows = [(q, c, one.answer or "") for (q, c), one in zip(ROWS, found, strict=True)]
    Path("t.csv").write_text("asked,about,answer\n" + "\n".join(map(",".join, rows)))
    paragraphs = [
        {"context": c, "qas": [{"id": q, "question": q, "answers": [{"text": a}] * bool(a)}]}
        for q, c, a in rows
    ]
    Path("s.json").write_text(json.dumps({"data": [{"title": "T", "paragraphs": paragraphs}]}))
    for data in (["t.csv", "--pair", "asked", "about"], ["s.json"]):
        assert [row["answer"] for row in ask("predict", "m", *data)] == reader.predict(ROWS)
        assert ask("evaluate", "m", *data)[0]["exact_match"] == 1
        run("predict", "m", *data, "-o", "out.csv")
        assert ask("compare", "m", shutil.copy("m", "n"), *data)[0]["models"][1]["score"] == 1
    assert "--pair" in run("predict", "m", "t.csv", status=2).stderr
    with pytest.raises(firth.FirthError, match="no answers to score"):
        reader.evaluate(ROWS)


def test_a_reader_explains_and_serves(reader, run, ask):
    reader.save("m")
    row = next(row for row in ROWS if reader.predict([row])[0])
    [why] = ask("explain", "m", *row, "--report", "r.html")
    assert why["answer"] == why["candidates"][0]["answer"] == reader.predict([row])[0]
    assert f"<mark>{why['answer']}</mark>" in Path("r.html").read_text()
    assert why["answer"] in run("explain", "m", *row).stdout
    with threaded(reader) as client:
        assert post(client, "/explain", row) == [why]
        assert post(client, "/predict", ["cat", ""])[0]["answer"] is None
