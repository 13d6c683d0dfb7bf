"""Roles: a model remembers which columns it read, and every later verb reads the same."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from jobs import JOBS, output

import firth
from firth import catalog

# The jobs that have no such columns to remember.
EXEMPT = {
    catalog.ANSWERING: "A story's parts have fixed names.",
    catalog.VERIFICATION: "It learns from authors' texts, and is then given pairs.",
    catalog.TUNED: "It learns from pairs, and is then given single texts.",
    catalog.ZERO_SHOT: "It is trained on the names of labels.",
}


def table(path, texts, labels=None):
    """The columns with the usual names are decoys."""
    count = len(texts)
    columns = {"text": [f"decoy number {i} here" for i in range(count)], "note": texts}
    columns |= {"label": ["x", "y", "z"] * (count // 3) + ["x"] * (count % 3)}
    pd.DataFrame(columns | ({"kind": labels} if labels else {})).to_json(
        path, orient="records", lines=True
    )
    return path


@pytest.mark.parametrize("name", [n for n, e in catalog.MODELS.items() if e.job not in EXEMPT])
def test_later_verbs_read_the_columns_of_training(name, run, ask):
    entry = catalog.MODELS[name]
    job, cls, verbs = JOBS[entry.job], entry.load(), entry.job.load()
    texts, *labels = job.training()
    known = cls().get_params()
    options = {key: value for key, value in job.options(name).items() if key in known}
    options |= {"epochs": 1} if "epochs" in options else {}
    roles = {"text": "note"} | ({"label": "kind"} if labels else {})
    cls(**options).fit(firth.read_dataset(table("t.jsonl", texts, *labels), **roles)).save("m")
    new = table("new.jsonl", texts[:6], *(x[:6] for x in labels))
    if verbs.predict:
        assert ask("predict", "m", new) == ask("predict", "m", new, "--text", "note")
        assert ask("predict", "m", new) != ask("predict", "m", new, "--text", "text")
    if verbs.evaluate and labels:
        assert ask("evaluate", "m", new) == ask("evaluate", "m", new, "--text=note", "--label=kind")
    if verbs.encode:
        run("encode", "m", new, "-o", "usual.jsonl")
        run("encode", "m", new, "-o", "named.jsonl", "--text", "note")
        assert Path("usual.jsonl").read_text() == Path("named.jsonl").read_text()
        if not verbs.predict:
            model = firth.load("m")
            np.testing.assert_array_equal(output(model, new), output(model, texts[:6]))
    if "start" in verbs.train.__dataclass_fields__:
        run("train", name, new, "--from", "m", "-o", "usual", "--threads", 1)
        run("train", name, new, "--from", "m", "-o", "named", "--threads", 1, "--text", "note")
        assert Path("usual").read_bytes() == Path("named").read_bytes()


@pytest.mark.parametrize(
    ("header", "flags"),
    [
        ("sku;text;title;about\n", "--id sku --text title --text about"),
        ("sku;text;title;about\n", "--id 1 --text 3 --text 4"),
        ("", "--id 1 --text 3 --text 4 --no-header --separator ;"),
    ],
)
def test_an_update_keeps_the_ids_and_texts_of_an_index(run, header, flags):
    Path("old.csv").write_text(f"{header}2;x;Red;a kite\n1;y;Blue;a boat\n")
    Path("new.csv").write_text(f"{header}9;z;Green;a van\n1;w;Pink;a ship\n")
    run("train", "index", "old.csv", "-o", "m", *flags.split())
    run("train", "index", "new.csv", "--from", "m", "--replace", "-o", "m")
    index = firth.load("m")
    texts = {id: index.text(id) for id in index.ids}
    assert texts == {"2": "Red\na kite", "9": "Green\na van", "1": "Pink\na ship"}


def test_an_update_without_the_column_of_ids_is_refused(run):
    Path("old.csv").write_text("sku,text\n3,a kite\n1,a boat\n")
    Path("new.csv").write_text("text,colour\na van,green\n")
    run("train", "index", "old.csv", "-o", "m", "--id", "sku")
    said = run("train", "index", "new.csv", "--from", "m", "--replace", "-o", "m", status=2).stderr
    assert "'sku'" in said
    assert list(firth.load("m").add(["a van"], replace=True).ids) == ["3", "1", "4"]


@pytest.mark.parametrize("given", ["docs/deep/b.txt", "docs/deep", "docs"])
def test_a_file_of_a_folder_stays_one_document(run, given):
    Path("docs/deep").mkdir(parents=True)
    Path("docs/a.txt").write_text("a kite\nand a boat\n")
    Path("docs/deep/b.txt").write_text("a van\nand a bus\n")
    run("train", "index", "docs", "-o", "m")
    run("train", "doc2vec", "docs", "-o", "d")
    Path("docs/deep/b.txt").write_text("a tram\nand a train\n")
    run("train", "index", given, "--from", "m", "--replace", "-o", "m")
    index = firth.load("m")
    assert sorted(index.ids) == ["a.txt", "deep/b.txt"] and "train" in index.text("deep/b.txt")
    Path("docs/c.txt").write_text("a kite\nand a van\n")
    run("train", "doc2vec", "docs/c.txt", "--from", "d", "-o", "d")
    assert list(firth.load("d").vectors.keys) == ["a.txt", "deep/b.txt", "c.txt"]


def test_the_separator_and_encoding_are_remembered_where_they_fit(run, ask):
    rows = "note~kind\n" + "кот и пёс~a\nслива~b\n" * 5
    Path("t.csv").write_bytes(rows.encode("koi8-r"))
    run("train", "linear", "t.csv", "-o", "m", "--separator=~", "--encoding=koi8-r", "--text=note")
    Path("utf.csv").write_text("note,kind\nкот и пёс,a\n", encoding="utf-8")
    Path("new.csv").write_bytes("note~kind\nкот и пёс~a\n".encode("koi8-r"))
    assert ask("predict", "m", "new.csv") == ask("predict", "m", "utf.csv")
