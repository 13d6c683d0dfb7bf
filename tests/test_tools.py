"""Tables from trackers, surveys, annotation tools and hubs, with their own conventions."""

import json
from collections import Counter
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest
from test_exports import json_lines, rows_of

import firth
from firth.data.dataset import read_dataset
from firth.data.readers.descriptions import read_descriptions
from firth.search.judgements import read_judgements

pytestmark = pytest.mark.filterwarnings("ignore::firth.FirthWarning")


@pytest.fixture
def read(tmp_path):
    def rows(content, name="t.csv", **layout):
        if not isinstance(content, str):
            content, name = json_lines(content), "t.jsonl"
        (tmp_path / name).write_text(content)
        return rows_of(tmp_path / name, **layout)

    return rows


def test_jira_repeats_a_column_for_each_label(read, run):
    table = (
        "Summary,Labels,Labels,Description,Comment,Comment\n"
        "late van,delivery,urgent,the van is late,a,b\nno login,login,,I cannot log in,,\n"
    )
    expected = [("late van", ["delivery", "urgent"]), ("no login", ["login"])]
    assert read(table, text="Summary", label="Labels") == expected
    Path("jira.csv").write_text(table)
    assert "the van is late" in run("inspect", "jira.csv").stdout
    run("duplicates", "jira.csv", "--label", "Labels", "-o", "kept.csv")
    assert Path("kept.csv").read_text() == table


@pytest.mark.parametrize("ids", ['"{""ImportId"":""startDate""}",x,y\n', ""])
def test_a_survey_has_several_rows_of_headers(read, ids):
    top = "StartDate,Q1,Q2\nStart Date,Which area?,What went wrong?\n"
    assert read(f"{top}{ids}2024-03-01,billing,a wrong tax\n", text="Q2", label="Q1") == [
        ("a wrong tax", "billing")
    ]


@pytest.mark.parametrize(
    "end", ["Total,,", "Total,,7", "Grand Total:,,7\nExported on Monday,,", "Total: 2 rows,,"]
)
def test_totals_are_no_example(read, end):
    rows = read(f"text,label,n\nlate,a,3\nlost,b,4\n{end}\n")
    assert rows == [("late", "a"), ("lost", "b")]


def test_a_text_can_be_the_word_total(read):
    assert read("text,label\nsum,1\ngood,0\ntotal,1\n")[::2] == [("sum", "1"), ("total", "1")]


def test_the_last_exchange_of_a_chat_is_the_example(read):
    turns = [("system", "Sort."), ("user", "q"), ("assistant", "a"), ("user", "late")]
    messages = [{"role": role, "content": content} for role, content in turns]
    answer = {"role": "assistant", "content": [{"type": "text", "text": "delivery"}]}
    shared = [{"from": "human", "value": "tax"}, {"from": "gpt", "value": "billing"}]
    chats = [{"messages": [*messages, answer]}, {"messages": messages}, {"conversations": shared}]
    assert read(chats) == [("late", "delivery"), ("late", None), ("tax", "billing")]


def test_a_row_that_nobody_labelled_in_doccano_has_no_label(read):
    rows = [{"id": 1, "text": "x", "label": own, "Comments": []} for own in ([], ["a"], ["b"])]
    assert [label for _, label in read(rows)] == [None, "a", "b"]


def test_prodigy_rejects_and_empty_choices_are_answers(read):
    answers = ("accept", "reject", "ignore")
    binary = [{"text": "x", "label": "SPAM", "answer": answer} for answer in answers]
    assert [label for _, label in read(binary)] == ["SPAM", "not SPAM", None]
    other = {"text": "y", "label": "HAM", "answer": "accept"}
    assert [label for _, label in read([*binary, other])] == ["SPAM", None, None, "HAM"]
    choices = [{"text": "x", "accept": own, "answer": "accept"} for own in ([], ["a"], ["a", "b"])]
    assert [label for _, label in read(choices)] == [[], ["a"], ["a", "b"]]


def test_label_studio_says_which_text_and_which_label(read):
    result = {"from_name": "mood", "to_name": "complaint", "value": {"choices": ["sad"]}}
    data = {"complaint": "late", "description": "imported from the CRM"}
    task = {"id": 1, "data": data, "annotations": [{"result": [result]}]}
    assert read([task, task], label="mood")[0] == ("late", "sad")
    flat = {"text": "late", "label": "old", "id": 1, "mood": "sad", "annotator": 1}
    assert read([flat | {"annotation_id": 1}] * 2)[0] == ("late", "sad")


def test_classes_take_their_names_from_hugging_face(tmp_path):
    features = {"label": {"names": ["neg", "pos"], "_type": "ClassLabel"}}
    table = pyarrow.table({"text": ["a", "b", "c"], "label": [1, -1, 0]})
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    pyarrow.parquet.write_table(table.replace_schema_metadata(metadata), tmp_path / "t.parquet")
    assert rows_of(tmp_path / "t.parquet") == [("a", "pos"), ("b", None), ("c", "neg")]
    assert rows_of(tmp_path / "t.parquet", numeric=True) == [("a", 1), ("b", -1), ("c", 0)]


@pytest.mark.parametrize(
    ("labels", "first"), [([-1, 0, 1, 2], None), ([-1, 0, 1], -1), ([-1, -2, 0, 1, 2], -1)]
)
def test_minus_one_is_no_label_only_beside_classes_numbered_from_zero(read, labels, first):
    assert read([{"text": "x", "label": label} for label in labels])[0][1] == first


def test_a_name_with_its_own_number_is_a_class(read):
    rows = [{"text": "x", "cats": {name: number}} for number, name in enumerate("abc")]
    assert [label for _, label in read(rows)] == ["a", "b", "c"]
    with pytest.raises(firth.FirthError, match="not from 0 to 1"):
        read([{"text": "x", "cats": {"a": 2, "b": 0}}])


def test_rasa_lists_and_arff_comments(read):
    nlu = (
        "nlu:\n- intent: greet\n  examples:\n  - text: |\n      hi [Ann](name)\n    metadata:\n"
        "      mood: glad\n  -\n  - text: |\n      - hello\n- intent: idle\n"
    )
    assert read(nlu, "nlu.yml") == [("hi Ann", "greet"), ("hello", "greet")]
    arff = "@relation r\n@attribute text string\n@attribute class {a,b}\n@data\n"
    rows = "'5% off',a % a note, too\n'fine',b%note\n'more',a, {2}\n"
    assert read(arff + rows, "t.arff") == [("5% off", "a"), ("fine", "b"), ("more", "a")]


@pytest.mark.parametrize("top", ["Team,Description", "Our teams,\nQueue name,Short description"])
def test_the_header_of_a_list_of_labels_is_no_label(tmp_path, top):
    (path := tmp_path / "teams.csv").write_text(f"{top}\nbilling,invoices\nlogin,passwords\n")
    assert [own.name for own in read_descriptions(read_dataset(path))] == ["billing", "login"]


@pytest.mark.parametrize("top", ["Judgements of 2024\n", "Round 2,,\n\nquery,doc,score\n"])
def test_a_title_is_no_judgement(tmp_path, top):
    (path := tmp_path / "qrels.csv").write_text(top + "late van,d1,2\nwrong tax,d2,1\n")
    gains = read_judgements(read_dataset(path), {"d1", "d2"})
    assert gains == {"late van": {"d1": 2}, "wrong tax": {"d2": 1}}


def test_an_accent_far_down_a_file_settles_its_encoding(tmp_path):
    lines = ["text,label", *["the parcel is late,a"] * 60_000, "it’s a café,b"]
    (path := tmp_path / "t.csv").write_bytes("\n".join(lines).encode("cp1252"))
    assert Counter(rows_of(path))["it’s a café", "b"] == 1
