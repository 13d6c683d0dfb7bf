"""Looking at a corpus, and the evidence that attribution gives."""

import re
import tarfile
import xml.etree.ElementTree as ET
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from invented import library, written
from servers import threaded
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge
from test_pages import MARKUP, fits

import firth
from firth.authorship.survey import stylometry
from firth.classify.learners.ridge import fit_ridge
from firth.classify.target import Classes
from firth.classify.task import Task
from firth.encode.rows import Rows

TEXTS, AUTHORS = library("abcd", 3)
LONG_NAME = "Wollstonecraft"


def rates_of(texts, words, culling=0):
    counts = [Counter(re.findall(r"[^\W_]+(?:'[^\W_]+)*", text.lower())) for text in texts]
    total = sum(counts, Counter())
    kept = [w for w in total if sum(w in own for own in counts) >= culling * len(texts)]
    kept = sorted(kept, key=lambda word: (-total[word], word))[:words]
    return np.array([[own[word] / own.total() for word in kept] for own in counts]), kept


@pytest.mark.parametrize("distance", ["cosine", "delta", "eder", "euclidean", "manhattan"])
def test_distances_equal_a_plain_reference(distance):
    rates, words = rates_of(TEXTS, 60, 0.5)
    z = (rates - rates.mean(0)) / rates.std(0, ddof=1)
    gaps, lengths = np.abs(z[:, None] - z), np.linalg.norm(z, axis=1)
    expected = {
        "cosine": 1 - z @ z.T / np.outer(lengths, lengths),
        "delta": gaps.mean(2),
        "eder": gaps @ [(len(words) - rank + 2) / len(words) for rank in range(1, len(words) + 1)],
        "euclidean": np.linalg.norm(rates[:, None] - rates, axis=2),
        "manhattan": np.abs(rates[:, None] - rates).sum(2),
    }
    survey = firth.survey(TEXTS, AUTHORS, words=60, culling=0.5, distance=distance)
    assert survey.words == words
    np.testing.assert_allclose(survey.distances, expected[distance], atol=1e-9)


def test_the_components_are_scikit_learns_and_loadings_are_correlations():
    rates, _ = rates_of(TEXTS, 40)
    found, peer = firth.survey(TEXTS, words=40).components, PCA(2)
    places = peer.fit_transform((rates - rates.mean(0)) / rates.std(0, ddof=1))
    np.testing.assert_allclose(np.abs(found["places"]), np.abs(places), atol=1e-8)
    np.testing.assert_allclose(found["variance"], peer.explained_variance_ratio_)
    np.testing.assert_allclose(
        found["loadings"], np.corrcoef(rates.T, np.transpose(found["places"]))[:40, 40:]
    )


def test_the_consensus_keeps_what_most_trees_have():
    pairs = [([0, 1], 1), ([2, 3], 1), ([4, 5], 2)]
    ladder = [([0, 1], 1), ([4, 2], 2), ([5, 3], 3)]
    other = [([0, 2], 1), ([1, 3], 1), ([4, 5], 2)]
    assert stylometry.consensus([pairs, ladder, other], 4) == (
        [([0, 1], 1), ([2, 3, 4], 2)],
        [2 / 3, 1],
    )


def test_zeta_finds_a_word_that_one_author_always_uses():
    texts = [
        t.replace("\n", " Forsooth\n") if a == AUTHORS[0] else t
        for t, a in zip(TEXTS, AUTHORS, strict=True)
    ]
    [line] = firth.survey(texts, AUTHORS, contrast=(AUTHORS[-1], AUTHORS[0].upper())).zeta
    assert {"word": "forsooth", "zeta": -1} in line["avoided"]


def test_each_british_novelist_is_one_branch(shared, tmp_path):
    with tarfile.open(shared / "data/authorship/british_fiction.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    survey = firth.survey(tmp_path / "british_fiction/corpus")
    authors = np.array([text["author"] for text in survey.texts])
    books = [np.flatnonzero(authors == name).tolist() for name in set(authors)]
    branches = [branch["texts"] for branch in survey.consensus]
    assert len(books) == 11 and all(own in branches for own in books if len(own) > 1)


@pytest.mark.parametrize("width", [1100, 360])
def test_the_command_writes_the_page_the_table_and_the_figures(width, run, open_page):
    pd.DataFrame({"text": TEXTS, "author": [MARKUP] * 3 + list(AUTHORS[3:])}).to_csv(
        "c.csv", index=False
    )
    assert "survey.html" in run("survey", "c.csv", "--sample", 300).stdout
    run("survey", "c.csv", "-o", "d.csv", "--figures", "out", "--words", 50)
    np.testing.assert_allclose(
        pd.read_csv("d.csv", index_col=0), firth.survey("c.csv", words=50).distances
    )
    figures = {path.stem: ET.parse(path) for path in Path("out").iterdir()}
    assert figures.keys() >= {"tree", "consensus", "components", "loadings", "zeta-4"}
    page = open_page("survey.html")
    page.set_viewport_size({"width": width, "height": 800})
    samples = sum(len(text.split()) // 300 for text in TEXTS)
    assert page.locator("#components circle").count() == pytest.approx(samples, abs=3)
    assert (
        fits(page)
        and MARKUP in page.text_content("#tree")
        and not page.locator("script, img").count()
    )
    assert "from 3 to" in run("survey", "c.csv", "--sample", 10**6, status=2).stderr


@pytest.fixture(scope="module")
def model():
    texts, authors = library("abcdef", 4)
    return firth.Attribution(open=True).fit(
        texts, [LONG_NAME if a == authors[0] else a for a in authors]
    )


def test_any_two_authors_can_be_contrasted(model, ask, run):
    model.save("m")
    Path("t.txt").write_text(written("author-b", 50))
    one, other = (
        ask("explain", "m", "t.txt", "--contrast", *pair)[0]
        for pair in (("author-c", "author-b"), ("AUTHOR-B", "author-c"))
    )
    assert one["label"] == "author-b" and one["contrast"] == ["author-c", "author-b"]
    assert [f["weight"] for f in one["features"]] == pytest.approx(
        [-f["weight"] for f in other["features"]]
    )
    assert sum(f["weight"] for f in other["features"]) > 0
    assert "takes two of" in run("explain", "m", "t.txt", "--contrast", "x", "y", status=2).stderr


def test_none_of_these_has_its_own_error_rate_and_evidence(model, open_page, tmp_path):
    text = written("author-z", 50).replace(" the ", " upon upon ")
    case = model.explain(text)
    assert case.none_of_these and case.features[0]["feature"] == "upon"
    assert firth.predict(model, [text])[0].error_rate == case.measured["open_error_rate"]
    case.report(tmp_path / "c.html")
    page = open_page(tmp_path / "c.html")
    page.set_viewport_size({"width": 360, "height": 800})
    assert page.inner_text(".measured b") == f"{case.measured['open_error_rate']:.1%}"
    assert "unlike every known author" in page.inner_text("main") and fits(page)
    assert page.evaluate(LINES_OF_NAME) == 1


LINES_OF_NAME = """() => Math.max(...[...document.querySelectorAll("td")]
    .filter((cell) => cell.textContent === "Wollstonecraft" && cell.offsetHeight)
    .map((cell) => {
        const range = new Range();
        range.selectNodeContents(cell);
        return range.getClientRects().length;
    }))"""


def test_the_served_page_puts_warnings_first_and_says_whom_a_feature_favours(model, open_page):
    text = " ".join(written("author-a", 50).split()[:200])
    case = model.explain(text)
    with threaded(model) as client:
        page = open_page(str(client.base_url))
        page.set_viewport_size({"width": 360, "height": 800})
        page.fill("#text", text)
        page.click("button")
        assert "too short" in page.inner_text("#result > :first-child")
        assert page.locator(".warning").count() == len(case.warnings)
        assert f"{case.measured['error_rate']:.1%} of answers were wrong" in page.inner_text(
            "#result"
        )
        rows = [row.split("\t") for row in page.locator("#features tr + tr").all_inner_texts()]
        assert [row[1] for row in rows] == [case.contrast[f["weight"] < 0] for f in case.features]
        absent = [row[0].startswith("absence of") for row in rows]
        assert any(absent) and absent == [not f["rates"][0][1] for f in case.features]
        assert page.evaluate(LINES_OF_NAME) == 1 and fits(page)
        page.fill("#text", "未知")
        page.click("button")
        assert (
            "no evidence" in page.inner_text("#result > :last-child")
            and not page.locator("#answer").count()
        )


def test_ridge_is_scikit_learns():
    rng = np.random.default_rng(0)
    matrix, folds = rng.random((40, 30)) * (rng.random((40, 30)) < 0.3), np.arange(40) % 3
    target, weights = Classes.of(np.arange(40) % 5, 5), rng.random(40) * (np.arange(40) < 32)
    fitted = fit_ridge(Rows.of(matrix), Task(target, weights, folds, 0, 1))
    peer, goals = Ridge(0.5, fit_intercept=False), 2 * (target.matrix - 0.2)
    np.testing.assert_allclose(
        fitted.weights[:-1], peer.fit(matrix, goals, weights).coef_.T, atol=1e-4
    )
    peer.fit(matrix, goals, weights * (folds != 1))
    np.testing.assert_allclose(
        fitted.held_out[folds == 1], peer.predict(matrix[folds == 1]), atol=1e-4
    )


def test_the_shortcuts_for_many_authors_attribute_as_well(monkeypatch):
    for module in ("common.methods", "attribution.open_set"):
        monkeypatch.setattr(f"firth.authorship.{module}._MANY_AUTHORS", 3)
    model = firth.Attribution().fit(*library("abcdefg", 3))
    assert model.score(*library("abcdefg", first=50)) > 0.85
    strangers, known = (
        model.predict_proba(library(x, first=50)[0], open=True)[:, -1] for x in ("wxyz", "abcd")
    )
    assert strangers.mean() > known.mean() + 0.2
