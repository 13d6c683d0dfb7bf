"""What `predict` writes."""

import csv
import json
import os
import pty
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

ROWS = [
    ["007", "cat dog", "old", "=1+1"],
    ["8", "", "old", "-5"],
    ["9", 'plum,\n"pear"', "old", "\x1b[2J[red]"],
    ["10", "@saw drill", "old", " +SUM(A1)"],
]


@pytest.fixture(autouse=True)
def files(tmp_path, classifier):
    classifier.save(tmp_path / "m")
    with (tmp_path / "t.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["id", "text", "label", "memo"], *ROWS])


def read_csv(path, delimiter=","):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file, delimiter=delimiter))


@pytest.mark.parametrize(("name", "delimiter"), [("out.csv", ","), ("out.TSV", "\t")])
def test_a_spreadsheet_gets_every_column_and_no_formula(run, classifier, name, delimiter):
    assert run("predict", "m", "t.csv", "-o", name).stdout == f"Saved {name}: 4 rows.\n"
    header, *rows = read_csv(name, delimiter)
    assert header == ["id", "text", "input_label", "memo", "label", "probability", "note"]
    assert [row[:4] for row in rows] == [
        ["007", "cat dog", "old", "'=1+1"],
        ROWS[1],
        ROWS[2],
        ["10", "'@saw drill", "old", "' +SUM(A1)"],
    ]
    texts = [row[1] for row in ROWS]
    assert [row[4] for row in rows] == list(classifier.predict(texts))
    expected = classifier.predict_proba(texts).max(axis=1)
    assert [float(row[5]) for row in rows] == pytest.approx(expected, abs=1e-6)
    assert [row[6] for row in rows] == ["unfamiliar", "no evidence", "unfamiliar", "unfamiliar"]


def test_json_lines_hold_the_cells_exactly_from_a_file_or_a_pipe(run):
    run("predict", "m", "t.csv", "-o", "out.jsonl")
    lines = Path("out.jsonl").read_text()
    assert run("predict", "m", "--json", stdin=Path("t.csv").read_bytes()).stdout == lines
    records = list(map(json.loads, lines.splitlines()))
    assert [[r["id"], r["text"], r["input_label"], r["memo"]] for r in records] == ROWS


def test_a_pipe_gets_the_other_columns_after_the_answer(run):
    first = run("predict", "m", "t.csv").stdout.splitlines()[0].split("\t")
    assert first[:1] + first[2:] == ["animals", "007", "'=1+1"]


def test_a_column_that_turns_up_late_is_kept(run):
    Path("more.jsonl").write_text('{"text": "plum", "meta": {"a": [1]}}')
    run("predict", "m", "t.csv", "more.jsonl", "-o", "out.csv", "-k", 2)
    header, *rows = read_csv("out.csv")
    assert header[-4:] == ["label_2", "probability_2", "note", "meta"]
    assert [row[-1] for row in rows] == ["", "", "", "", '{"a": [1]}']
    assert rows[2][:4] == ROWS[2]


def test_a_terminal_gets_a_table_that_fits_and_obeys_nothing(tmp_path):
    (screen, terminal), seen = pty.openpty(), b""
    command = [sys.executable, "-m", "firth", "predict", "m", "t.csv"]
    subprocess.run(command, stdout=terminal, cwd=tmp_path, env=os.environ | {"COLUMNS": "90"})
    os.close(terminal)
    with suppress(OSError):  # which is how Linux says that there is no more
        while block := os.read(screen, 4096):
            seen += block
    header, *lines = seen.decode().splitlines()
    assert header.split() == ["label", "probability", "note", "id", "text", "input_label", "memo"]
    assert len(lines) == 4
    assert lines[2][header.index("memo") :] == "\\x1b[2J[red]"
    assert max(map(len, lines)) <= 90


def test_an_output_never_replaces_an_input(run, tmp_path):
    Path("docs").mkdir()
    Path("docs/a.csv").write_text("cat")
    Path("link.csv").symlink_to("t.csv")
    for source, output in [("t.csv", "./t.csv"), ("t.csv", "link.csv"), ("docs", "docs/a.csv")]:
        assert "also an input" in run("predict", "m", source, "-o", output, status=2).stderr
    with Path("t.csv").open() as redirected:
        command = [sys.executable, "-m", "firth", "predict", "m", "-o", "t.csv"]
        assert subprocess.run(command, stdin=redirected).returncode == 2
    assert read_csv("t.csv")[1:] == ROWS


def test_a_fault_in_the_input_leaves_the_earlier_output(run):
    Path("out.csv").write_text("earlier")
    Path("bad.csv").write_text("text,label\ncat,a\ndog,b,c\n")
    run("predict", "m", "t.csv", "bad.csv", "-o", "out.csv", status=2)
    assert Path("out.csv").read_text() == "earlier"
