"""Labelled texts as other tools export them."""

import csv
import io
import json
from pathlib import Path

import numpy as np
import openpyxl
import pandas
import pyarrow
import pyarrow.parquet
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from test_properties import seeded

import firth
from firth.data.dataset import read_dataset
from firth.data.examples import read_examples
from firth.data.layout import Layout
from firth.data.readers.authors import read_documents
from firth.data.readers.stories import as_stories
from firth.data.readers.texts import as_texts

NAMES = ["billing", "delivery", "login"]
TEXTS = [f"Sí, the café's order number {i} está aquí" for i in range(24)]
SEVERAL = [[NAMES[i] for i in range(3) if (n % 7 + 1) >> i & 1] for n in range(24)]
SINGLE = [NAMES[n // 8] for n in range(24)]
SAVINGS = [("\n", "utf-8"), ("\r\n", "utf-8-sig"), ("\r", "utf-16"), ("\r\n", "cp1252")]


def rows_of(path, **layout):
    data = read_examples([path], Layout(**layout), labels=True)
    return list(zip(data.texts, data.labels, strict=True))


def delimited(rows, separator=","):
    csv.writer(text := io.StringIO(), delimiter=separator, lineterminator="\n").writerows(rows)
    return text.getvalue()


def json_lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def resaved(text, path):
    """The file with each line ending and encoding."""
    for newline, encoding in SAVINGS:
        path.write_bytes(text.replace("\n", newline).encode(encoding))
        yield path


def indicators(labels):
    return [int(name in labels) for name in NAMES]


LIST_CELLS = {
    "pandas": str,
    "json": json.dumps,
    "numpy": lambda labels: str(np.array(labels)),
    "numpy scalars": lambda labels: str(list(np.array(labels))),
    "tuple": lambda labels: str(tuple(labels)),
    "spark": lambda labels: f"[{', '.join(labels)}]",
    "postgres": lambda labels: f"{{{','.join(labels)}}}",
    "label studio": lambda labels: json.dumps({"choices": labels}) if labels[1:] else labels[0],
    "spacy": lambda labels: str({name: float(name in labels) for name in NAMES}),
    **{f"joined by {mark!r}": mark.join for mark in ("#", ";", ", ", " / ", "+", " ", "::")},
    "ended": lambda labels: "".join(f"{label};" for label in labels),
    "stack exchange": lambda labels: "".join(f"<{label}>" for label in labels),
}
INDICATOR_CELLS = [str, lambda row: str(np.array(row, float)), lambda row: " ".join(map(str, row))]


@pytest.mark.parametrize("separator", ",;\t")
def test_several_labels_in_a_cell(separator, tmp_path):
    header = ("text", "labels") if separator == "," else ("TEXT", "Labels")
    places = [[NAMES.index(name) for name in labels] for labels in SEVERAL]
    cases = [(map(write, SEVERAL), SEVERAL) for write in LIST_CELLS.values()]
    cases += [(map(write, map(indicators, SEVERAL)), places) for write in INDICATOR_CELLS]
    for cells, expected in cases:
        text = delimited([header, *zip(TEXTS, cells, strict=True)], separator)
        for path in resaved(text, tmp_path / "t.csv"):
            assert rows_of(path) == list(zip(TEXTS, expected, strict=True)), text


@pytest.mark.parametrize(
    "labels",
    [
        ["C#", "F#", "C"],
        ["food/price", "food/taste", "staff/price"],
        ["1", "1,5", "2,5", "2", "5"],
        ["good", "very good", "bad", "very bad"],
        ["[URGENT]", "[LATER]", "(1)"],
        ["007", "7", "1E2", "100"],
    ],
)
def test_a_label_with_a_mark_in_it_is_still_one(labels, tmp_path):
    (tmp_path / "t.csv").write_text(delimited([("text", "label"), *(("a b", y) for y in labels)]))
    assert [label for _, label in rows_of(tmp_path / "t.csv")] == labels


def test_a_doubtful_separator_is_pointed_out(tmp_path):
    (tmp_path / "t.csv").write_text("text,label\none,a\ntwo,b\nthree,a;b\n")
    with pytest.warns(firth.FirthWarning, match="'a;b' as one label.*label_separator=';'"):
        assert rows_of(tmp_path / "t.csv")[2] == ("three", "a;b")


@pytest.mark.parametrize("spelling", [("0", "1"), ("FALSE", "TRUE"), ("0.0", "1.0"), ("", "x")])
def test_a_column_for_each_label(spelling, run, ask):
    rows = [
        [x, *(spelling[on] for on in indicators(y))] for x, y in zip(TEXTS, SEVERAL, strict=True)
    ]
    for path in resaved(delimited([["text", *NAMES], *rows], ";"), Path("t.csv")):
        assert rows_of(path) == list(zip(TEXTS, SEVERAL, strict=True))
    rows = [["text", *NAMES, "desk"], *([*row, "ab"[i % 2]] for i, row in enumerate(rows))]
    Path("more.csv").write_text(delimited(rows))
    with pytest.raises(firth.FirthError, match="label='billing,delivery,login'"):
        rows_of("more.csv")
    assert rows_of("more.csv", label="2-4") == rows_of("t.csv")
    run("train", "linear", "t.csv", "-o", "m")
    (figures,) = ask("evaluate", "m", "more.csv")
    assert {row["label"]: row["rows"] for row in figures["classes"]} == {
        name: sum(name in labels for labels in SEVERAL) for name in NAMES
    }


def test_a_column_of_0_and_1_with_a_label_s_name_is_pointed_out(tmp_path):
    (tmp_path / "t.csv").write_text("text,spam,topic\na b,0,1\nc d,1,0\n")
    with pytest.warns(firth.FirthWarning, match="only column 'topic'.*label='spam,topic'"):
        assert rows_of(tmp_path / "t.csv") == [("a b", "1"), ("c d", "0")]


def test_lists_of_0_and_1_in_python_are_a_matrix():
    matrix = list(map(indicators, SEVERAL))
    texts = [" ".join(labels) for labels in SEVERAL]
    assert firth.LinearClassifier().fit(texts, matrix).predict(texts).tolist() == matrix
    with pytest.raises(firth.FirthError, match="from 2 to 3 long"):
        firth.LinearClassifier().fit(texts[:2], [[0, 1, 1], [1, 0]])


def test_a_number_is_one_class_however_it_is_spelled(tmp_path):
    labels = ["1", "1.0", "1.000000e+00", "2.50", "2.5", "007", "7"]
    (tmp_path / "t.csv").write_text("text,label\n" + "".join(f"a b,{y}\n" for y in labels))
    assert [y for _, y in rows_of(tmp_path / "t.csv")] == ["1", "1", "1", "2.5", "2.5", "007", "7"]
    model = firth.LinearClassifier().fit(["cat", "dog"] * 6, ["1.0", "2.0", "1.00", "2.0"] * 3)
    assert list(model.classes_) == ["1.0", "2.0"]
    assert model.score(["cat", "dog"], ["1", "2"]) == model.score(["cat", "dog"], [1, 2]) == 1


def by_intent(rows):
    return {label: [x for x, y in rows if y == label] for _, label in rows}


def studio_task(text, *annotations):
    results = [[{"from_name": "kind", "value": {"choices": [y]}}] for y in annotations]
    done = [{"result": result, "was_cancelled": False} for result in results]
    return {
        "id": 1,
        "annotations": done,
        "data": {"url": "x", "note": text, "label": "old"},
        "project": 3,
    }


def rasa(rows):
    entries = [
        {"intent": y, "examples": "".join(f"- {x}\n" for x in texts)}
        for y, texts in by_intent(rows).items()
    ]
    other = {"synonym": "pay", "examples": "- settle\n"}
    return yaml.safe_dump({"nlu": [*entries, other], "version": "3.1"}, allow_unicode=True)


def arff(rows):
    def quoted(text):
        return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"

    header = "% notes\n@RELATION notes\n@ATTRIBUTE 'Text' STRING\n@attribute class {a,b}\n\n@DATA\n"
    return header + "".join(f"{quoted(x)}, {y}\n" for x, y in rows)


EXPORTS = {
    "label studio": lambda rows: json.dumps([studio_task(x, y) for x, y in rows], indent=1),
    "prodigy": lambda rows: json_lines(
        {"text": x, "accept": [y], "options": [{"id": y}], "answer": "accept"} for x, y in rows
    ),
    "spacy": lambda rows: json.dumps(
        [[x, {"cats": {n: float(n == y) for n in NAMES}}] for x, y in rows]
    ),
    "nested": lambda rows: json_lines({"data": {"Text": x}, "meta": {"label": y}} for x, y in rows),
    "intents": lambda rows: json.dumps(
        {
            "intents": [
                {"Tag": y, "Patterns": xs, "responses": ["ok"]} for y, xs in by_intent(rows).items()
            ]
        }
    ),
    "watson": lambda rows: json.dumps(
        {
            "intents": [
                {"intent": y, "examples": [{"text": x} for x in xs]}
                for y, xs in by_intent(rows).items()
            ],
            "entities": [{"entity": "place"}],
        }
    ),
    "rasa json": lambda rows: json.dumps(
        {
            "rasa_nlu_data": {
                "common_examples": [{"text": x, "intent": y, "entities": []} for x, y in rows]
            }
        }
    ),
    "luis": lambda rows: json.dumps(
        {"intents": [{"name": "a"}], "utterances": [{"text": x, "intent": y} for x, y in rows]}
    ),
    "rasa": rasa,
    "yaml": lambda rows: yaml.safe_dump(
        {"intents": [{"name": y, "examples": xs} for y, xs in by_intent(rows).items()]}
    ),
    "arff": arff,
}


BY_NAME = [
    lambda rows: json.dumps(by_intent(rows)),
    lambda rows: json.dumps({y: {"patterns": xs} for y, xs in by_intent(rows).items()}),
]


@pytest.mark.parametrize("export", [*EXPORTS.values(), *BY_NAME])
def test_an_export_reads_the_same_however_it_was_saved(export, tmp_path):
    rows = list(zip(TEXTS, SINGLE, strict=True))
    for path in resaved(export(rows), tmp_path / "export"):
        assert rows_of(path) == rows
        assert as_texts(path) == TEXTS


words = st.text(
    st.characters(categories=["L", "N"]) | st.sampled_from(",;'\"\\%{#:-"), min_size=1, max_size=8
)
texts = st.lists(words, min_size=2, max_size=4).map(" ".join)


@pytest.mark.parametrize("export", EXPORTS)
@settings(seeded, max_examples=15)
@given(rows=st.lists(st.tuples(texts, st.sampled_from(NAMES)), min_size=1, max_size=6))
def test_an_export_reads_as_it_was_written(export, rows, tmp_path):
    rows = sorted(rows, key=lambda row: row[1])
    (tmp_path / "export").write_bytes(EXPORTS[export](rows).encode())
    assert rows_of(tmp_path / "export") == rows


@settings(seeded, max_examples=30)
@given(
    st.lists(st.lists(texts, max_size=3), min_size=1).filter(any),
    st.sampled_from(["pandas", "json", "numpy"]),
)
def test_a_list_in_a_cell_reads_as_it_was_written(tmp_path, labels, writer):
    labels = [
        ["_".join(label.encode("ascii", "ignore").decode().lower().split()) + "x" for label in row]
        for row in labels
    ]
    rows = [("text", "label"), *(("a b", LIST_CELLS[writer](row)) for row in labels)]
    (tmp_path / "t.csv").write_bytes(delimited(rows).encode())
    assert [row for _, row in rows_of(tmp_path / "t.csv")] == labels


def test_what_annotators_skipped_has_no_label(tmp_path):
    tasks = [studio_task("a b", "x", "y"), studio_task("c d"), studio_task("e f", "x", "y")]
    tasks[2]["annotations"][0]["was_cancelled"] = True
    (path := tmp_path / "t.json").write_text(json.dumps(tasks))
    with pytest.warns(firth.FirthWarning, match="disagree on 1 task"):
        assert rows_of(path) == [("a b", "x"), ("c d", None), ("e f", "y")]
    assert rows_of(path, text="data.url", label="kind")[0] == ("x", "x")


@pytest.mark.parametrize(
    ("content", "layout", "message"),
    [
        ("__label__a,one two\n__label__b,three\n", {}, "comma after each __label__"),
        ("__label__a one\n__label__a__label__b two\n", {}, "line 2: labels are joined"),
        ('__label__a one\n"__label__b two, three"\n', {}, "line 2 is in quotes"),
        ("text,label\na,b\n", {"text": "text", "label": "1"}, "'text' cannot be both"),
        ("text,a,b\nx,0,-1\n", {"label": "a,b"}, "row 2: column 'b' has '-1'"),
        ('{"text": "Jo", "label": [[0, 2, "PER"]]}', {}, "row 1.*train a tagger"),
        ("@relation r\n@attribute a string\n@data\n{0 x}\n", {}, "line 4.*ARFF"),
        ("text,a,b\n" + "x y,0,1\nx z,1,0\n" * 20 + "x,?,1\n", {}, r"row 42: column 'a' has '\?'"),
        ('text,label\nx,"[0, 0, 1]"\ny,"[0, -1, 0]"\n', {}, "each label, and one has -1"),
        ('text,label\nx,"[0.2, 0.8]"\ny,"[1, 0]"\n', {}, "each label, and one has 0.2"),
        ("nlu:\n- intent: a\n  examples: [\n", {}, "as YAML"),
        ('{"train": [["a b", "x"]], "test": [["c d", "y"]]}', {}, "splits.*its own file"),
    ],
)
def test_what_cannot_be_read_has_its_cause_named(content, layout, message, tmp_path):
    (tmp_path / "t").write_text(content)
    with pytest.raises(firth.FirthError, match=message):
        rows_of(tmp_path / "t", **layout)


def test_a_lone_carriage_return_adds_no_row(tmp_path):
    (tmp_path / "t.txt").write_bytes(b"one\rtwo\nthree\r\r\nfour\rfive\n")
    assert as_texts(tmp_path / "t.txt") == ["one\rtwo", "three", "four\rfive"]
    (tmp_path / "t.csv").write_bytes(b'text,label\none\rtwo,a\n"three\r, four",b\n')
    assert rows_of(tmp_path / "t.csv") == [("one\rtwo", "a"), ("three\r, four", "b")]


@pytest.mark.parametrize("first", ["Hi, message", "Thanks; comment", "Good, review"])
def test_lines_that_each_hold_a_comma_are_no_table(first, tmp_path):
    lines = [first, *(f"Hello{first[first.index(' ') - 1]} item {i}" for i in range(12))]
    (tmp_path / "t.txt").write_text("\n".join(lines))
    assert as_texts(tmp_path / "t.txt") == lines


def test_a_header_that_may_be_a_text_is_pointed_out(tmp_path):
    (tmp_path / "t.txt").write_text("name,message\nJo,hello\n")
    with pytest.warns(firth.FirthWarning, match="as a table.*separator='none'"):
        assert as_texts(tmp_path / "t.txt") == ["hello"]


def test_no_header_keeps_the_first_row(run, ask):
    Path("t.csv").write_text("message,class\n" + "good one,a\nbad one,b\n" * 3)
    assert ask("inspect", "t.csv")[0]["rows"] == 6
    assert ask("inspect", "t.csv", "--no-header")[0]["labels"] == {"a": 3, "b": 3, "class": 1}


def test_a_hidden_sheet_is_read_only_if_it_is_named(tmp_path):
    book = openpyxl.Workbook()
    old = book.create_sheet("old")
    old.sheet_state = "hidden"
    for sheet, count in ((book.active, 2), (old, 9)):
        for row in [("text", "label"), *[(sheet.title, "a")] * count]:
            sheet.append(row)
    book.save(path := tmp_path / "t.xlsx")
    assert rows_of(path) == [("Sheet", "a")] * 2
    assert rows_of(path, sheet="old") == [("old", "a")] * 9


def test_nanoseconds_do_not_block_a_parquet_file(tmp_path):
    moment = pyarrow.timestamp("ns")
    columns = {
        "text": ["a b"],
        "label": ["x"],
        "at": pyarrow.array([1_001], moment),
        "took": pyarrow.array([1], pyarrow.time64("ns")),
        "log": pyarrow.array([[{"at": 1}]], pyarrow.list_(pyarrow.struct({"at": moment}))),
    }
    pyarrow.parquet.write_table(pyarrow.table(columns), path := tmp_path / "t.parquet")
    assert rows_of(path) == [("a b", "x")]
    assert rows_of(path, label="at") == [("a b", "1970-01-01T00:00:00.000001")]


def test_a_folder_of_parts_is_one_table(tmp_path):
    frame = pandas.DataFrame({"text": TEXTS, "label": SINGLE})
    frame.to_parquet(tmp_path / "by", partition_cols=["label"])
    (parts := tmp_path / "parts").mkdir()
    (parts / "_SUCCESS").touch()
    frame[:10].to_parquet(parts / "train-0.parquet")
    frame[10:][["label", "text"]].to_parquet(parts / "train-1.parquet")
    assert rows_of(parts) == rows_of(tmp_path / "by") == list(zip(TEXTS, SINGLE, strict=True))
    frame.to_parquet(parts / "test-0.parquet")
    with pytest.raises(firth.FirthError, match="'test', 'train'"):
        rows_of(parts)


def test_stories_come_from_any_table(tmp_path):
    frame = pandas.DataFrame(
        {
            "Story": [["Ann ran.", "Bo sat."]],
            "Question": ["Who sat?"],
            "answer": ["Bo"],
            "support": [2],
        }
    )
    frame.to_parquet(tmp_path / "s.parquet")
    frame.to_csv(tmp_path / "s.csv", index=False)
    for story in as_stories([tmp_path / "s.parquet", tmp_path / "s.csv"]):
        assert (story.facts, story.answer, story.support) == (("Ann ran.", "Bo sat."), "Bo", (1,))


@pytest.mark.parametrize(
    ("start", "end"),
    [
        (
            "*** START OF THE PROJECT GUTENBERG EBOOK X ***",
            "*** END OF THE PROJECT GUTENBERG EBOOK",
        ),
        (
            "***START OF THIS PROJECT GUTENBERG EBOOK A LONG\r\nTITLE***\r\n\r\nProduced by Jo\r\n",
            "End of Project Gutenberg's X, by Y\n\n***END OF THIS PROJECT GUTENBERG EBOOK X***",
        ),
        (
            "*END*THE SMALL PRINT! FOR PUBLIC DOMAIN ETEXTS*END*",
            "End of the Project Gutenberg Etext",
        ),
    ],
)
def test_gutenberg_s_header_and_licence_are_left_out(start, end, tmp_path):
    (tmp_path / "b.txt").write_text(f"An eBook\n{start}\r\nIt was dark.\n\n{end}\nA licence.")
    with pytest.warns(firth.FirthWarning, match=r"Gutenberg.*b\.txt"):
        assert read_documents(read_dataset(tmp_path / "b.txt"))[0].text.strip() == "It was dark."


def test_a_dataset_checks_at_once_and_reads_when_asked(tmp_path):
    (path := tmp_path / "t.csv").write_text("a,b\none,x\ntwo,y\n")
    dataset = read_dataset(path, text="a", label=2)
    assert (len(dataset), dataset.texts, dataset.labels) == (2, ["one", "two"], ["x", "y"])
    with pytest.raises(firth.FirthError, match=r"no column 'c'\. Give text= one of"):
        read_dataset(path, text="c")
    with pytest.raises(firth.FirthError, match="no file"):
        read_dataset([path, tmp_path / "other.csv"])


SHARED_LABELS = {
    **dict.fromkeys(
        ["multihot_lists.jsonl", "multihot_cells.csv"], (75, {"0": 33, "1": 30, "2": 30})
    ),
    **dict.fromkeys(
        ["list_cells.csv", "hash_labels.csv", "label_columns.csv"],
        (75, {"billing": 33, "delivery": 30, "login": 30}),
    ),
    **dict.fromkeys(["intents.json", "weka.arff", "nlu.yml"], (60, dict.fromkeys(NAMES, 20))),
    "float_labels.csv": (60, dict.fromkeys("012", 20)),
    "studio_choices.json": (45, {"billing": 16, "delivery": 17, "login": 12}),
}


def test_the_shared_exports(shared, run, ask):
    folder = shared / "inputs" / "exports"
    for name, expected in SHARED_LABELS.items():
        (facts,) = ask("inspect", folder / name)
        assert (facts["rows"], facts["labels"]) == expected, name
    for name, cause in {"comma": "comma", "glued": "joined", "quoted": "quote"}.items():
        said = run("train", "linear", folder / f"fasttext_{name}.txt", "-o", "m", status=2).stderr
        assert cause in said.partition(".txt")[2]
    run("train", "linear", folder / "float_train.csv", "-o", "m")
    assert ask("evaluate", "m", folder / "int_test.csv")[0]["accuracy"] > 0.9
    assert len(ask("predict", "m", folder / "lone_cr.txt")) == 3
    known, questioned = (folder / f"gutenberg_{name}" for name in ("known.csv", "questioned.txt"))
    assert list(firth.Attribution().fit(known).predict(questioned)) == ["a"]
