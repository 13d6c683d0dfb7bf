"""Tagged words and annotated spans as other tools export them."""

import json
import re
from itertools import accumulate
from pathlib import Path

import pandas
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from seqeval.metrics.sequence_labeling import get_entities
from test_exports import delimited, json_lines, resaved
from test_properties import seeded

import firth
from firth.data.dataset import read_dataset
from firth.tag.reading import read_tagged

SENTENCES = [
    ("Hoy José Pérez viajó a Málaga .", "O B-PER I-PER O O B-LOC O"),
    ('" Él está en San José , sí "', "O O O O B-LOC I-LOC O O O"),
    ("Ana María envió 1/2 e-mail a Perú .", "B-PER B-PER O O O O B-LOC O"),
] * 3
SENTENCES = [(words.split(), tags.split()) for words, tags in SENTENCES]


def read(path, **options):
    return [(s.words, s.tags) for s in read_tagged(read_dataset(path, **options))]


def columns(line, top="", comment=""):
    def write(sentences):
        return top + "".join(
            comment
            + "".join(
                line.format(n=n, w=w, t=t) + "\n"
                for n, (w, t) in enumerate(zip(*pair, strict=True), 1)
            )
            + "\n"
            for pair in sentences
        )

    return write


def word_rows(header, separator, sparse=False):
    def write(sentences):
        rows = [
            ("" if sparse and at else f"Sentence: {n}", word, "NN", tag)
            for n, pair in enumerate(sentences, 1)
            for at, (word, tag) in enumerate(zip(*pair, strict=True))
        ]
        return delimited([header, *rows], separator)

    return write


def ontonotes(sentences):
    lines = ["#begin document (bc/x/00/x_0001); part 000"]
    for count, (words, tags) in enumerate(sentences):
        marks = ["*"] * len(words)
        for kind, first, last in get_entities(tags):
            marks[first] = f"({kind}" + ("*" if last > first else "")
            marks[last] += ")"
        predicates = "  *" * (count % 3)
        lines += [
            f"bc/x  0  {n}  {w}  NN  *  -  -  -  Jo  {m}{predicates}  -"
            for n, (w, m) in enumerate(zip(words, marks, strict=True))
        ]
        lines.append("")
    return "\n".join([*lines, "#end document", ""])


def with_offsets(sentences):
    for words, tags in sentences:
        starts = [0, *accumulate(len(word) + 1 for word in words)]
        yield (
            " ".join(words),
            [[starts[a], starts[b + 1] - 1, kind] for kind, a, b in get_entities(tags)],
        )


def spans_as(record):
    return lambda sentences: json_lines(record(*pair) for pair in with_offsets(sentences))


def studio_spans(text, spans):
    return [{"start": a, "end": b, "text": text[a:b], "labels": [kind]} for a, b, kind in spans]


WORD_FORMATS = {
    "tag first": columns("{t}\t{w}"),
    "space after": columns("{w} {t} +"),
    "conll-2003": columns("{w} NN B-NP {t}", "-DOCSTART- -X- -X- O\n\n"),
    "universal ner": columns("{n}\t{w}\t{t}\t-\tjo", comment="# sent_id = 1\n# text = x\n"),
    "germeval": columns("{n}\t{w}\t{t}\tO", comment="#\thttp://x\t[2009-10-17]\n"),
    "conll-u plus": columns("{t}\tNOUN\t{w}\t_", "# global.columns = NE UPOS FORM MISC\n"),
    "conll-2012": ontonotes,
    "kaggle": word_rows(["Sentence #", "Word", "POS", "Tag"], ",", sparse=True),
    "semicolons": word_rows(["SENTENCE_ID", "TOKEN", "POS", "NER"], ";"),
    "tabs": word_rows(["sent_id", "words", "pos", "labels"], "\t"),
    "list cells": lambda sentences: delimited([("tokens", "ner_tags"), *sentences]),
    **{
        f"word{mark}TAG": lambda sentences, mark=mark: "".join(
            " ".join(map(mark.join, zip(*pair, strict=True))) + "\n" for pair in sentences
        )
        for mark in "/_|"
    },
    "word|POS|TAG": lambda sentences: "".join(
        " ".join(map("{}|NN|{}".format, *pair)) + "\n" for pair in sentences
    ),
    "text and tags": lambda sentences: json_lines(
        {"text": " ".join(words), "labels": tags} for words, tags in sentences
    ),
}
SPAN_FORMATS = {
    "doccano": spans_as(lambda text, spans: {"id": 1, "data": text, "label": spans}),
    "doccano with relations": spans_as(
        lambda text, spans: {
            "text": text,
            "entities": [{"start_offset": a, "end_offset": b, "label": k} for a, b, k in spans],
        }
    ),
    "prodigy": spans_as(
        lambda text, spans: {
            "text": text,
            "tokens": [{"text": "x", "start": 0, "end": 1}],
            "spans": [{"start": a, "end": b, "label": k} for a, b, k in spans],
            "answer": "accept",
        }
    ),
    "spacy doc": spans_as(
        lambda text, spans: {
            "text": text,
            "tokens": [{"start": 0, "end": 1, "tag": "NN"}],
            "ents": [{"Start": a, "End": str(b), "Label": k} for a, b, k in spans],
        }
    ),
    "spacy lines": spans_as(lambda text, spans: [text, {"entities": spans}]),
    "spacy annotator": lambda sentences: json.dumps(
        {
            "classes": ["PER"],
            "annotations": [[x, {"entities": y}] for x, y in with_offsets(sentences)],
        }
    ),
    "label studio": spans_as(
        lambda text, spans: {
            "data": {"text": text},
            "annotations": [{"result": [{"value": value} for value in studio_spans(text, spans)]}],
        }
    ),
    "label studio csv": lambda sentences: delimited(
        [
            ("annotation_id", "label", "text"),
            *(
                (1, json.dumps(studio_spans(x, y)) if y else "", x)
                for x, y in with_offsets(sentences)
            ),
        ]
    ),
}
FORMATS = WORD_FORMATS | SPAN_FORMATS


@pytest.mark.parametrize("format", FORMATS)
def test_a_format_reads_the_same_however_it_was_saved(format, tmp_path):
    for path in resaved(FORMATS[format](SENTENCES), tmp_path / "data"):
        assert read(path) == SENTENCES


words = st.text(
    st.characters(categories=["L", "N"]) | st.sampled_from(",;'\"\\/#"), min_size=1, max_size=6
)
chunks = st.tuples(st.lists(words, min_size=1, max_size=3), st.sampled_from(["PER", "LOC", None]))


@st.composite
def sentences(draw):
    parts = [(["Then"], None), *draw(st.lists(chunks, max_size=4)), (["."], None)]
    tags = [
        f"{'I' if i else 'B'}-{kind}" if kind else "O"
        for run, kind in parts
        for i in range(len(run))
    ]
    return [word for run, _ in parts for word in run], tags


@pytest.mark.parametrize("format", FORMATS)
@settings(seeded, max_examples=10)
@given(drawn=st.lists(sentences(), max_size=4))
def test_a_format_reads_as_it_was_written(format, drawn, tmp_path):
    (tmp_path / "data").write_bytes(FORMATS[format](SENTENCES + drawn).encode())
    assert read(tmp_path / "data") == SENTENCES + drawn


@pytest.mark.parametrize(
    ("header", "row"),
    [
        (("utt", "tok", "slot"), lambda n, word, tag: (n, word, tag)),
        (("sentence_id", "text", "label"), lambda n, word, tag: (n, word, tag)),
        (("token", "bio", "id"), lambda n, word, tag: (word, tag, n)),
    ],
)
def test_sentence_numbers_are_never_the_words(header, row, tmp_path):
    rows = (row(n, *pair) for n, s in enumerate(SENTENCES) for pair in zip(*s, strict=True))
    (tmp_path / "t.csv").write_text(delimited([header, *rows]), encoding="utf-8")
    assert read(tmp_path / "t.csv") == SENTENCES


def test_offsets_of_another_kind_are_pointed_out(tmp_path):
    (path := tmp_path / "t").write_text('{"text": "Ask Anna now", "label": [[4, 7, "PER"]]}')
    with pytest.warns(firth.FirthWarning, match="1 of 1 span.* inside a word.*'Ann'"):
        read(path)
    path.write_text('{"tokens": ["Ask", "Anna"], "entities": [[1, 2, "PER"]]}')
    with pytest.raises(firth.FirthError, match="may count words"):
        read(path)


def test_words_are_cut_so_that_no_span_is_lost(tmp_path):
    records = [
        {
            "text": "Ask Dr. Jo. Smith, in Oslo-based labs. 我在北京。",
            "label": [[3, 17, "PER"], [22, 26, "LOC"], [41, 43, "LOC"]],
        },
        {"text": "Two Osloers.", "label": [[4, 8, "LOC"], [4, 6, "X"], [9, 99, "X"]]},
        {"text": "😀 Jo left.", "label": [{"start": 5, "end": 7, "label": "PER", "text": "Jo"}]},
        {"text": "Not yet."},
    ]
    (tmp_path / "t").write_bytes(json_lines(records).encode())
    with pytest.warns(firth.FirthWarning) as said:
        found = read(tmp_path / "t")
    spans = [" ".join(words[a : b + 1]) for words, tags in found for _, a, b in get_entities(tags)]
    assert spans == ["Dr . Jo . Smith", "Oslo", "北 京", "Oslo"]
    for loss in ("1 row not annotated", "1 span overlapping", "1 span outside", "1 span whose"):
        assert any(loss in str(warning.message) for warning in said)


def test_a_tagger_reads_parquet_and_workbooks_and_names_its_numbers(tmp_path):
    names = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]
    table = pyarrow.table(
        {
            "tokens": [words for words, _ in SENTENCES],
            "pos_tags": [[7] * len(words) for words, _ in SENTENCES],
            "ner_tags": [list(map(names.index, tags)) for _, tags in SENTENCES],
        }
    )
    info = {"info": {"features": {"ner_tags": {"feature": {"names": names}, "_type": "Sequence"}}}}
    named = table.replace_schema_metadata({"huggingface": json.dumps(info)})
    pyarrow.parquet.write_table(named, tmp_path / "named.parquet")
    (bare := tmp_path / "bare.jsonl").write_text(json_lines(table.to_pylist()), encoding="utf-8")
    assert read(tmp_path / "named.parquet") == read(bare, tag_names=names) == SENTENCES
    with pytest.warns(firth.FirthWarning, match="numbers.*tag_names="):
        assert read(bare)[0][1] == list("0120030")
    with pytest.raises(firth.FirthError, match="line 1 has the tag '3'"):
        read(bare, tag_names=names[:3])
    assert firth.Tagger().fit(tmp_path / "named.parquet").evaluate(bare)["f1"] == 1
    rows = [
        (n, *pair) for n, sentence in enumerate(SENTENCES) for pair in zip(*sentence, strict=True)
    ]
    pandas.DataFrame(rows, columns=["sentence", "word", "tag"]).to_excel(
        tmp_path / "t.xlsx", index=False
    )
    assert read(tmp_path / "t.xlsx") == SENTENCES


@pytest.mark.parametrize(
    ("scheme", "tags"),
    [
        ("BMES", "B-X E-X S-X O S-Y B-X M-X E-X"),
        ("BMES", "B E S S S B M E"),
        ("IOB2", "B_X I_X B_X O B_Y B_X I_X I_X"),
        ("IOB2", "X-B X-I X-B O Y-B X-B X-I X-I"),
        ("IOB2", "b-x i-x b-x o b-y b-x i-x i-x"),
        ("IOB2", "B:X I:X B:X O B:Y B:X I:X I:X"),
        ("IOE1", "I-X E-X I-X O I-Y I-X I-X I-X"),
        ("IOE", "I-X E-X E-X O E-Y I-X I-X E-X"),
    ],
)
def test_any_spelling_marks_spans_and_comes_back(scheme, tags, tmp_path):
    letters, tags = [list("abcdefgh")], [tags.split()]
    firth.Tagger().fit(letters * 3, tags * 3).save(tmp_path / "m")
    model = firth.load(tmp_path / "m")
    assert (model.describe()["scheme"], model.predict(letters)) == (scheme, tags)
    assert {"a b", "c", "e", "f g h"} <= {entity.text for entity in model.tag(letters)[0].entities}


def test_a_stray_tag_is_named_and_spans_stay_on():
    words, tags = map(list, zip(*SENTENCES, strict=True))
    with pytest.warns(firth.FirthWarning, match="stray tag 'o', on 1 word"):
        model = firth.Tagger().fit(words, [["o", *tags[0][1:]], *tags[1:]])
    underscored = [[tag.replace("-", "_") for tag in row] for row in tags]
    assert [model.evaluate(words, underscored)[name] for name in ("f1", "accuracy")] == [1, 1]


@pytest.mark.parametrize("format", ["tag first", "germeval", "conll-u plus", "word/TAG"])
def test_predict_writes_a_format_back(format, run):
    Path("data").write_text(text := FORMATS[format](SENTENCES), encoding="utf-8")
    Path("other").write_text(columns("{w}\t{t}")(SENTENCES), encoding="utf-8")
    run("train", "tagger", "data", "-o", "m")
    Path("blank").write_text(re.sub(r"[BI]-(PER|LOC)", "O", text), encoding="utf-8")
    assert run("predict", "m", "blank").stdout == text
    assert firth.load("m").evaluate("other")["f1"] == 1


def test_the_shared_exports(shared, run):
    folder = shared / "inputs" / "exports"
    expected = [get_entities(tags) for _, tags in read(folder / "slash.txt")]
    assert (len(expected), sum(map(len, expected))) == (60, 120)
    patterns = "*.conll", "*.bio", "*.tsv", "spans.jsonl", "word_rows.csv"
    for path in (path for pattern in patterns for path in folder.glob(pattern)):
        model, sentences = firth.Tagger(epochs=3).fit(path), [words for words, _ in read(path)]
        counts = [len(tagged.entities) for tagged in model.tag(sentences)]
        assert counts == list(map(len, expected)), path.name
        assert (len(model.evaluate(path)["entities"]), sentences[0][1].lower()) == (2, "new")
    assert (
        "no offsets"
        in run("train", "tagger", folder / "entity_cells.csv", "-o", "m", status=2).stderr
    )


def test_wnut_is_the_same_from_offsets_as_from_conll(shared, tmp_path):
    sentences = read(shared / "data" / "tagging" / "wnut17" / "dev.conll.gz")
    (tmp_path / "t").write_bytes(SPAN_FORMATS["doccano"](sentences).encode())
    assert read(tmp_path / "t") == sentences
