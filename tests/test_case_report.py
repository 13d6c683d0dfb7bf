"""The case report, in Chromium, with markup in the texts and the names."""

import hashlib
import re
from pathlib import Path

import pytest
from invented import library, problems, write_folders, written

import firth

MARKUP = "<img src=x onerror=alert(2)> &amp; {{7*7}}"


def cells(page, table):
    return [
        row.locator("td").all_inner_texts() for row in page.locator(f"{table} tr:has(td)").all()
    ]


def test_the_report_of_an_attribution(run, open_page):
    write_folders("known", each=5, words=600)
    Path("known/author-a").rename(f"known/{MARKUP}")
    quoted = " ".join(written("author-c", 1).split()[:30])
    first, second = written("author-a", 50, 1500), written("author-b", 50, 700)
    text = f"{first} </script>{MARKUP} {quoted} zebra {second}"
    Path("q.txt").write_text(text)
    run("attribute", "known", "q.txt", "--report", "r.html", "--segment", "300")
    page = open_page("r.html")
    assert MARKUP in page.inner_text(".verdict")
    assert page.locator("img, script").count() == 0
    assert re.search(
        r"of about 6\d\d words, from 15 known documents.* 0\.0% ", page.inner_text(".measured")
    )
    choices = [row[1] for row in cells(page, ".methods")]
    assert (len(choices), page.inner_text(".agreement")) == (6, "All 6 methods agree.")
    assert set(choices) == {MARKUP}

    first, second = cells(page, ".hands")
    assert (first[1], second[1]) == (MARKUP, "author-b")
    assert int(second[0].split()[0].replace(",", "")) == pytest.approx(1550, abs=200)
    assert page.locator(".rolling").bounding_box()["width"] > 900

    words = re.findall(r"\w+", text)
    name, _, rate, *others = next(row for row in cells(page, ".features") if row[0] in words)
    assert float(rate) == pytest.approx(1000 * words.count(name) / len(words), abs=0.02)
    assert len(others) == 3
    assert name in page.locator(".features mark").all_inner_texts()

    assert page.locator(".tree > div > div").count() == 16
    assert page.text_content(".tree .questioned") == "questioned text · q.txt"
    assert cells(page, ".passages")[0][::3] == ["30", f"{Path('known/author-c/2.txt')} (author-c)"]
    assert cells(page, "#files")[0][2] == hashlib.sha256(text.encode()).hexdigest()
    assert "segment = 300" in page.inner_text("#settings")


def test_several_texts_with_their_warnings(run, open_page):
    write_folders("known", each=2)
    Path("known/author-c/2.txt").rename("short.txt")
    Path("short.txt").write_text(written("author-c", 9, 30))
    Path("copy.txt").write_text(written("author-a", 0))
    Path("empty.txt").touch()
    run("attribute", "known", "short.txt", "copy.txt", "empty.txt", "--open", "--report", "r.html")
    page = open_page("r.html")
    assert len(cells(page, "#cases")) == 3
    for number, warning in enumerate(["too short", "also among the known", "has no words"], 1):
        said = " ".join(page.locator(f"#case-{number} .warning").all_inner_texts())
        assert warning in said
        assert "Only one document by 'author-c'" in said
        assert "probably" not in page.inner_text(f"#case-{number} .verdict")
    page.set_viewport_size({"width": 400, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 400


def test_the_reports_of_a_verification(run, open_page):
    model = firth.Verification().fit(*library("abcdefgh", each=3))
    known = [written("author-m", n, 600) for n in range(2)]
    case = model.explain(known, written("author-m", 50, 600) + MARKUP)
    case.report("r.html")
    page = open_page("r.html")
    assert "support for the same author" in page.inner_text(".verdict")
    assert f"likelihood ratio is {case.likelihood_ratio:.3g}" in page.inner_text("article")
    assert "from 24 documents by 8 authors" in page.inner_text(".measured")
    assert page.locator(".features th").all_inner_texts()[2:] == [
        "questioned text",
        "known author",
        "other authors",
    ]
    assert page.locator(".rolling g").count() == len(case.rolling) > 3
    assert page.locator("img, script").count() == 0


def test_a_report_with_no_calibration_shows_no_probability(run, open_page):
    write_folders("known", "a")
    Path("q.txt").write_text(written("author-b"))
    run("verify", "known", "q.txt", "--report", "r.html")
    page = open_page("r.html")
    assert page.inner_text(".verdict").startswith("Cannot tell, with nothing to calibrate on")
    assert "%" not in page.inner_text("article")
    assert page.locator(".tree > div > div").count() == 5


def test_the_evaluation_of_a_verifier(run, open_page):
    pairs, answers = problems("mnop")
    answers[0] = False
    figures = firth.Verification().fit(*problems()).evaluate(pairs, answers, report="r.html")
    page = open_page("r.html")
    assert cells(page, "#measures")[0] == [f"{figures['auc']:.3f}"]
    assert ["0", "same"] in [row[:2] for row in cells(page, "#wrong")]
