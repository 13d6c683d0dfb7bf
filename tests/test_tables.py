import csv
import gzip
import json
import random
from collections import Counter
from pathlib import Path

import openpyxl
import pytest

import firth
from firth.data.examples import Layout, read_examples
from firth.data.readers.texts import Dataset, read_inputs

EXAMPLES = Path(__file__).parent.parent / "examples"


def rows_of(path, **layout):
    data = read_examples([path], Layout(**layout), labels=True)
    return list(zip(data.texts, data.labels, strict=True))


def inputs_of(path):
    return [text for part in read_inputs(Dataset([path])) for text in part.texts]


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, **layout):
        (tmp_path / "t.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return rows_of(tmp_path / "t.csv", **layout)

    return write_and_read


def test_every_awkward_table(shared, run):
    cases = json.loads((shared / "inputs" / "expected.json").read_text())
    cases = {
        shared / "inputs" / name: case for name, case in cases.items() if name.startswith("tables/")
    }
    # That file's expectation is from before labels that differ in case were one class.
    merged = {"labels": {"positive": 9, "negative": 8, "neutral": 7}}
    cases[shared / "inputs" / "tables" / "label_case_spaces.csv"] |= merged
    for path, case in cases.items():
        result, check, rows = run("inspect", path, "--json"), case["check"], rows_of(path)
        facts, said = json.loads(result.stdout), result.stderr.replace(str(path), "").lower()
        assert all(facts[name] == case.get(name, 0) for name in ("rows", "labels", "unlabelled")), (
            path
        )
        assert all(part in said for part in case.get("warning", ())), path
        assert rows[check["index"]] == (check["text"], check["label"]), path
        assert inputs_of(path) == [text for text, _ in rows], path


def test_the_real_sets_are_read_line_for_line(shared):
    for path in (shared / "data" / "classify").glob("*/test.tsv*"):
        raw = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        rows = [tuple(line.split("\t")) for line in raw.decode().split("\n")[1:-1]]
        assert rows_of(path, label_separator="") == rows, path


@pytest.mark.parametrize("suffix", ["tsv", "jsonl", "xlsx", "fasttext.txt"])
def test_the_examples_hold_the_same_rows(suffix):
    assert rows_of(EXAMPLES / f"tickets.{suffix}") == rows_of(EXAMPLES / "tickets.csv")


@pytest.mark.parametrize("delimiter", [",", ";", "\t", "|"])
@pytest.mark.parametrize("seed", range(10))
def test_whatever_the_csv_module_writes(tmp_path, delimiter, seed):
    rng, pieces = random.Random(seed), ["word ", "other ", '"', ",", ";", "\t", "\n", "é", "'", "|"]
    rows = [("a " + "".join(rng.choices(pieces, k=6)), rng.choice("xyz")) for _ in range(30)]
    with (tmp_path / "t").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=delimiter).writerows([("text", "label"), *rows])
    assert rows_of(tmp_path / "t") == rows


def test_columns_are_found_by_content_or_given(read):
    rows = [(f"a kettle, number {i}", ["yes", "no"][i % 2]) for i in range(20)]
    body = "".join(f'{label},{i},"{text}"\n' for i, (text, label) in enumerate(rows))
    assert read(body) == read("Urteil,Nr,Meinung\n" + body) == rows
    assert read("a,b,c\n" + body, text="c", label="1") == rows


def test_a_label_that_looks_like_a_column_name_is_not_a_header(read):
    assert len(read("how so\tquestion\nnice one\tcomment\nwhy not\tquestion\nfine\tcomment\n")) == 4


def test_stray_quotes_in_a_tsv_swallow_no_rows(read):
    assert read('text\tlabel\n"one\ta\ntwo\tb\nthree"\ta\n') == [
        ('"one', "a"),
        ("two", "b"),
        ('three"', "a"),
    ]


def test_several_labels(read):
    expected = [("one", ["a", "b"]), ("two", ["b"])]
    with pytest.warns(firth.FirthWarning, match="several"):
        assert read("text,label\none,a|b\ntwo,b\n") == expected
    assert read("text,label\none,a; b\ntwo,b\n", label_separator=";") == expected
    assert read("__label__a __label__b one\ntwo __label__b\n") == expected
    assert (
        read('{"text": "one", "labels": ["a", "b"]}\n{"text": "two", "labels": ["b"]}') == expected
    )
    assert read("text,label\none,a|b\ntwo,b\n", label_separator="")[0] == ("one", "a|b")


def test_numbers_as_labels(read, tmp_path):
    assert read('[{"text": "a", "label": 0}, {"text": "b", "label": 1}]') == [("a", 0), ("b", 1)]
    book = openpyxl.Workbook()
    for row in [("text", "label"), ("one", 7), ("two", 1.5)]:
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    assert rows_of(tmp_path / "t.xlsx") == [("one", "7"), ("two", "1.5")]


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1252", "Très bon café – à refaire"),
        ("cp1251", "Очень хороший чайник, быстро кипятит воду и красиво выглядит"),
        ("utf-16-le", "no byte-order mark"),
        ("utf-8-sig", "naïve"),
    ],
)
def test_encodings(read, encoding, text):
    assert read(f'text,label\n"{text}",a\n"{text}!",b\n'.encode(encoding))[0] == (text, "a")


def test_a_folder_is_labelled_by_its_subfolders():
    assert Counter(label for _, label in rows_of(EXAMPLES / "folders")) == {
        "billing": 2,
        "delivery": 2,
    }


@pytest.mark.parametrize(
    ("content", "layout", "message"),
    [
        ("", {}, "is empty"),
        ("text,label\n", {}, "no rows"),
        ("text,label\nfine,a\nbad, sad,b\n", {}, r"row 3 has 3 cells.*'b'.*quotes"),
        ('text,label\nfine,a\n"open,b\nmore,a\n', {}, r"line 3.*'\"open,b'"),
        ('{"text": "a", "label": "x"}\n{"text": oops}\n', {}, r"line 2.*oops"),
        ("text,label\na,b\n", {"text": "body"}, "no column 'body'.*'text', 'label'"),
        ("text,a,b\nx x,1,u\ny y,2,v\nz z,1,u\nw w,2,v\n", {}, "label= one of 'a', 'b'"),
        ("just some text\nand some more\n", {}, "no labels"),
        ("text,label,w\na,b,heavy\n", {"weight": "w"}, "row 2.*'heavy'"),
        ("text,label\ncafé é,a\n".encode() + b"caf\xe9,b\n", {}, "line 3.*0xE9"),
        (gzip.compress(b"text,label\na,b\n" * 99, mtime=0)[:-12], {}, "cut short"),
        (bytes(range(256)) * 2 + bytes(9), {}, "not a text file"),
    ],
)
def test_a_fault_is_named_with_its_place(read, content, layout, message):
    with pytest.raises(firth.FirthError, match=rf"t\.csv.*{message}"):
        read(content, **layout)


def test_plain_lines_keep_their_commas_and_their_places(tmp_path):
    lines = ["Question, how do I pay?", "", "yes, please", "a\u2028b"]
    (tmp_path / "new.txt").write_text("\n".join(lines), encoding="utf-8")
    assert inputs_of(tmp_path / "new.txt") == lines
