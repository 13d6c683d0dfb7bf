"""`firth duplicates` loses no row that says something else."""

import json
from pathlib import Path

import pandas as pd
import pytest

import firth

FOOTER = (
    "This message is meant only for the person named above, and may hold private information. If "
    "it reached you by mistake, tell the sender at once and delete every copy of it. Opinions here "
    "belong to the writer and need not be those of the company. We scan all outgoing mail for "
    "viruses, but accept no blame for any damage that it may cause to you or to anyone else."
)


def kept(run, texts, labels, *flags, column="label"):
    table = {"id": range(len(texts)), "text": texts, column: list(labels)}
    pd.DataFrame(table).to_csv("d.csv", index=False)
    run("duplicates", "d.csv", "-o", "out.csv", *flags)
    return pd.read_csv("out.csv")["id"].tolist()


def test_the_list_has_near_duplicates(run, ask):
    texts = ["My card 12 is lost", "12", "", "my CARD 9 is lost!", "13", ""]
    assert kept(run, texts, "abcdef") == list(range(6))
    assert ask("duplicates", "d.csv") == [{"rows": [1, 4], "text": texts[0], "labels": ["a", "d"]}]


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("It's  late, again", "its late again!", True),
        ("café", "CAFE\u0301.", True),
        ("I give it 5 out of 5", "I give it 2 out of 5", False),
        (f"{FOOTER} It is good", f"{FOOTER} It is not good", False),
        ("It is -5 today", "It is 5 today", False),
        ("It cost 1.50", "It cost 150", False),
        ("I know C++", "I know C#", False),
        ("Thanks :)", "Thanks :(", False),
        ("Thanks 😀", "Thanks 😡", False),
        ("???", "!!!", False),
    ],
)
def test_only_case_spacing_and_punctuation_do_not_count(run, first, second, same):
    assert kept(run, [first, second], "aa") == [0, 1][: 2 - same]


@pytest.mark.parametrize("column", ["label", "team"])
def test_each_label_is_kept_and_conflicts_are_listed(run, ask, column):
    texts, labels = ["late", "Late", "late.", "LATE", "lost", "lost"], ["", "a", "b", "a", "", "c"]
    assert kept(run, texts, labels, column=column) == [1, 2, 5]
    [summary] = ask("duplicates", "d.csv", "-o", "out.csv")
    assert summary["conflicting"] == [{"rows": [1, 2, 3, 4], "text": "late", "labels": ["a", "b"]}]
    assert "a|b" in run("duplicates", "d.csv", "-o", "out.csv").stdout


def test_near_drops_only_what_is_near_a_kept_row(run):
    words = [a + b for a in "abcdefgh" for b in "abcdefgh"]
    chain = [" ".join(words[at : at + 30]) for at in range(0, 20, 2)]
    assert kept(run, chain, "a" * 10) == list(range(10))
    assert kept(run, chain, "a" * 10, "--near") == [0, 2, 4, 6, 8]


def test_a_shared_footer_makes_no_texts_alike():
    bodies = ["My card is lost", "The van is late", "Please close it", "Who took my box"] * 2
    texts = [f"{body}.\n\n{FOOTER}" for body in bodies]
    assert [group.rows for group in firth.duplicates(texts)] == [[1, 5], [2, 6], [3, 7], [4, 8]]


@pytest.mark.parametrize(
    ("name", "encoding", "lines"),
    [
        ("d.csv", "utf-8-sig", ["id;text\r\n", '007;"@a\nb"\r\n', '8;"@A b"\r\n', "9;- é =1\r\n"]),
        ("d.tsv", "utf-16", ["id\ttext\n", "1\t+1 ok\n", "2\t+1 OK\n", "3\t=é"]),
        ("d.jsonl", "utf-8", ["", '{"id": 1.0,"text":"é"}\n', '{"text":"É"}\n', '{"text":"b"}\n']),
        ("d.txt", "utf-8", ["\n", "a b\r\n", "A, b\r\n", "\n=c"]),
    ],
)
def test_kept_rows_keep_their_bytes(run, name, encoding, lines):
    Path(name).write_bytes("".join(lines).encode(encoding))
    run("duplicates", name, "-o", f"out-{name}")
    assert Path(f"out-{name}").read_bytes() == "".join(lines[:2] + lines[3:]).encode(encoding)


def test_another_format_keeps_the_cells_and_their_types(run):
    rows = [{"id": 7, "text": "@a", "tags": ["x"]}, {"id": 8, "text": "=b", "tags": []}]
    Path("d.json").write_text(json.dumps([*rows, rows[0]]))
    run("duplicates", "d.json", "-o", "out.jsonl")
    assert list(map(json.loads, Path("out.jsonl").read_text().splitlines())) == rows
    run("duplicates", "d.json", "-o", "out.csv")
    assert pd.read_csv("out.csv")["text"].tolist() == ["@a", "=b"]


@pytest.mark.parametrize("name", ["footers.csv", "mentions.csv", "jira.csv"])
def test_reported_files_lose_nothing(run, shared, name):
    given = shared / "inputs" / "reports" / name
    run("duplicates", given, "-o", "out.csv", *(["--text", "Summary"] * (name == "jira.csv")))
    lines = Path("out.csv").read_bytes().splitlines()
    assert set(lines) <= set(given.read_bytes().splitlines())
    if name == "footers.csv":
        assert Path("out.csv").read_bytes() == given.read_bytes()
        assert firth.LinearClassifier().fit(given).describe()["held_out"]


def test_a_guessed_column_of_labels_is_named_and_can_be_ignored(run):
    Path("t.csv").write_text("customer,message\nann,it is late\nbo,it is late\nann,wrong tax\n")
    assert "'customer'" in run("duplicates", "t.csv", "-o", "all.csv").stderr
    assert "2 of 3 rows" in run("duplicates", "t.csv", "--ignore-labels", "-o", "some.csv").stdout
