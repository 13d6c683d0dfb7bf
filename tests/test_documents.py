"""Indexing folders of documents, and keeping up with them."""

import shutil
from pathlib import Path

import docx
import pytest
from test_authorship_readers import write_pdf
from toys import corpus

import firth

PAGE = """<!doctype html><html><head><meta charset="iso-8859-1"><title>Site</title>
<style>.kite { border: 0 }</style><script>var kite;</script></head><body>
<header><a href="/">Kite home</a></header><nav><ul><li><a href="a">Kite</a></li></ul></nav>
<div class="sidebar">Kite news</div>
<h1>Boats</h1><p>A caf\xe9 on a <b>bar</b>ge &amp; a<br>raft.</p>
<h2>Sails</h2><table><tr><td>jib</td><td>small</td></tr></table><pre>x  = 1</pre>
<footer>Kite Ltd</footer></body></html>"""
NOTES = """---
title: Notes
---
Before.

# Bread
Let the **dough** [rise](http://kite.example) for `two` hours. <!-- kite -->

```
# not a heading
```
"""


@pytest.fixture
def docs(run):
    Path("docs/deep").mkdir(parents=True)
    Path("docs/boats.html").write_bytes(PAGE.encode("latin-1"))
    Path("docs/site.css").write_text(".kite { color: red }")
    Path("docs/deep/notes.md").write_text(NOTES)
    Path("docs/plain.txt").write_text("The ﬁnal of\xadfer.\n")
    write_pdf("docs/tides.pdf", ["The moon pulls."], ["Spring tides are won-", "derful."])
    word = docx.Document()
    word.add_heading("Leave", 1)
    word.add_paragraph("Staff get thirty days.")
    word.add_table(1, 1).cell(0, 0).text = "Unpaid sabbatical"
    word.save("docs/deep/leave.docx")
    return Path("docs")


@pytest.fixture
def encoded(monkeypatch):
    """Word vectors, and the texts that they are given to encode."""
    seen, encode = [], firth.Vectors.encode
    monkeypatch.setattr(
        firth.Vectors,
        "encode",
        lambda self, texts, weighted: seen.extend(texts) or encode(self, texts, weighted=weighted),
    )
    return firth.SkipGram(dim=8, threads=1).fit(corpus()).vectors, seen


@pytest.mark.parametrize(
    ("query", "id", "heading", "page", "text"),
    [
        ("barge", "boats.html", "Boats", None, "Boats\n\nA café on a barge & a\nraft."),
        ("jib", "boats.html", "Sails", None, "Sails\n\njib small\n\nx  = 1"),
        ("before", "deep/notes.md", "Notes", None, "Before."),
        ("dough", "deep/notes.md", "Bread", None, "Let the dough rise for two hours."),
        ("final offer", "plain.txt", None, None, "The final offer."),
        ("wonderful", "tides.pdf", None, 2, "Spring tides are wonderful."),
        ("sabbatical", "deep/leave.docx", "Leave", None, "thirty days.\n\nUnpaid sabbatical"),
    ],
)
def test_each_kind_of_file_gives_its_text_page_and_heading(docs, query, id, heading, page, text):
    index = firth.Index().fit(docs)
    [hit] = index.similar(query)
    assert (hit.id, hit.heading, hit.page) == (id, heading, page) and text in hit.text
    assert index.text(id)[hit.start :].startswith(hit.text)
    assert firth.Index().fit(docs / id).similar(query)[0].text == hit.text or id == "plain.txt"
    assert not index.similar("kite")


def test_a_pdf_gives_its_outline_and_loses_its_running_heads(run):
    from pypdf import PdfWriter

    bodies = ["Plums", "Plums are ripe.", "More"], ["They keep.", "2 Pears", "Pears are hard."]
    pages = [*bodies, *[["Pears keep", "well."]] * 2]
    write_pdf("a.pdf", *([f"Fruit manual {n}", *lines] for n, lines in enumerate(pages, 7)))
    writer = PdfWriter(clone_from="a.pdf")
    for number, title in enumerate(["Plums", "Pears"]):
        writer.add_outline_item(title=title, page_number=number)
    writer.write("a.pdf")
    index = firth.Index().fit("a.pdf")
    found = [index.similar(word)[0] for word in ("ripe", "they", "hard", "well")]
    assert [(x.heading, x.page) for x in found[:3]] == [("Plums", 1), ("Plums", 2), ("Pears", 2)]
    assert found[3].heading == "Pears" and not index.similar("manual")


def test_files_that_cannot_be_read_are_named_and_the_rest_go_on(docs, run, monkeypatch):
    monkeypatch.setattr("firth.core.limits.MARKUP_BYTES", 100_000)
    write_pdf("docs/scan.pdf", [])
    bad = {
        "cut.pdf": b"%PDF-1.4 and",
        "cut.docx": b"PK",
        "old.doc": b"x",
        "long.md": b"a" * 100_001,
    }
    bad |= {"deep.html": b"<div>" * 6000, "photo.png": bytes(range(256)) * 4 + bytes(99)}
    for name, content in bad.items():
        (docs / name).write_bytes(content)
    said = run("train", "index", "docs", "-o", "m").stderr
    assert all(name in said for name in [*bad, "scan.pdf"]) and len(firth.load("m").ids) == 5
    assert "may be a scan" in run("train", "index", "docs/scan.pdf", "-o", "m", status=2).stderr


def test_sync_follows_a_folder_and_encodes_only_what_changed(docs, run, encoded):
    words, seen = encoded
    firth.Index(encoder=words).fit(docs).save("m")
    (docs / "deep/notes.md").write_text(f"{NOTES}\n# Plums\nA plum.")
    (docs / "boats.html").rename(docs / "ships.html")
    (docs / "new.txt").write_text("a cat")
    (docs / "plain.txt").unlink()
    (docs / "tides.pdf").write_text("%PDF- half copied")
    seen.clear()
    said = run("train", "index", "docs", "--from", "m", "--sync", "-o", "m").stderr
    assert sorted(seen) == ["Plums\n\nA plum.", "a cat"]
    assert "2 added, 1 replaced, 2 removed" in said and "tides.pdf" in said
    index = firth.load("m")
    wanted = {"deep/leave.docx", "deep/notes.md", "new.txt", "ships.html", "tides.pdf"}
    assert set(index.ids) == wanted and index.similar("moon")[0].id == "tides.pdf"
    before = Path("m").read_bytes()
    run("train", "index", docs.absolute(), "--from", "m", "--sync", "-o", "m")
    assert Path("m").read_bytes() == before


def test_sync_removes_only_what_its_source_held(docs):
    index = firth.Index().fit(docs).add({"note": "a row"})
    Path("other").mkdir()
    Path("other/x.txt").write_text("elsewhere")
    (docs / "deep/leave.docx").unlink()
    (docs / "plain.txt").unlink()
    assert len(index.sync(docs / "boats.html").ids) == 6
    assert len(index.sync("other").ids) == 7
    assert {"plain.txt", "note"} <= set(index.sync(docs / "deep").ids) and len(index.ids) == 6
    assert {"x.txt", "note"} <= set(index.sync(docs).ids) and len(index.ids) == 5


def test_sync_follows_a_folder_that_was_renamed(docs):
    index = firth.Index().fit(docs)
    (docs / "plain.txt").unlink()
    assert len(index.sync(shutil.move(docs, "moved")).ids) == 4


def test_sync_follows_rows_by_id_or_else_by_text(encoded):
    words, seen = encoded
    index = firth.Index(encoder=words).fit({"a": "a cat", "b": "a dog", "c": "a plum"})
    lines = firth.Index(encoder=words).fit(["a cat", "a dog", "a plum"])
    seen.clear()
    index.sync({"a": "a cat", "b": "a goat", "d": "a saw"})
    assert {id: index.text(id) for id in index.ids} == {"a": "a cat", "b": "a goat", "d": "a saw"}
    assert list(lines.sync(["a pear", "a plum", "a cat"]).ids) == ["1", "3", "4"]
    assert seen == ["a goat", "a saw", "a pear"]


@pytest.mark.parametrize("fused", [False, True])
def test_where_filters_before_the_best_are_chosen(run, ask, encoded, fused):
    rows = [f"{i},cat cat,web,2020" for i in range(300)] + [
        "a,a cat too,Sales,2021",
        "b,cat,hr,2021",
    ]
    Path("d.csv").write_text("\n".join(["id,text,team,year", *rows]))
    firth.Index(encoder=encoded[0] if fused else None).fit("d.csv").save("m")

    def found(*pairs):
        [line] = ask("similar", "m", "cat", *(f"--where={pair}" for pair in pairs))
        return sorted(hit["id"] for hit in line["neighbours"])

    assert found("team=sales") == found("year=2021", "id=a") == ["a"]
    assert found("team=sales", "team=hr") == ["a", "b"] and found("team=hr", "year=2020") == []
    assert "'team'" in run("similar", "m", "cat", "--where", "group=x", status=2).stderr
    assert firth.similar(firth.load("m"), "cat", where={"team": "hr"})[0].id == "b"


def test_an_index_can_be_kept_in_its_own_folder(docs, run):
    run("train", "index", docs, "-o", "docs/m")
    said = run("train", "index", docs, "--from", "docs/m", "--sync", "-o", "docs/m").stderr
    assert "0 added" in said and "Warning" not in said


def test_options_for_tables_are_followed_or_refused(docs, run):
    run("train", "index", "docs/deep/notes.md", "--separator", "none", "-o", "m")
    assert len(firth.load("m").ids) == len(NOTES.splitlines())
    assert "no columns" in run("train", "index", docs, "--text", "body", "-o", "m", status=2).stderr


def test_a_pdf_with_an_empty_password_opens_and_a_locked_one_is_named(tmp_path):
    from pypdf import PdfWriter

    for name, password in (("open.pdf", ""), ("locked.pdf", "secret")):
        write_pdf(tmp_path / name, ["Plums are ripe."])
        writer = PdfWriter(clone_from=tmp_path / name)
        writer.encrypt(password, "owner", algorithm="RC4-128")
        writer.write(tmp_path / name)
    with pytest.warns(firth.FirthWarning, match=r"locked\.pdf"):
        assert firth.Index().fit(tmp_path).similar("plums")[0].id == "open.pdf"
