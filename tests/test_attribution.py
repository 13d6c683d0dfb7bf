import json
import subprocess
import sys
import tarfile
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from invented import library, names, write_folders, written
from scipy.spatial.distance import cdist

import firth
from firth.authorship.common.calibrator import Calibrator, Trials
from firth.authorship.common.folds import Folds
from firth.authorship.common.methods import CosineDelta, Delta
from firth.authorship.common.overlap import Overlap
from firth.authorship.common.segments import Words
from firth.authorship.common.views import CASED, Mask, Views
from firth.text.vocabulary import Vocabulary


@pytest.fixture(scope="module")
def model():
    return firth.Attribution().fit(*library("abcd", each=6))


@pytest.fixture
def known(run):
    Path("q.txt").write_text(written("author-b", 50))
    return write_folders("known")


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.text("ab é語,.\n\ud800", max_size=200), st.integers(1, 20))
def test_segments_are_equal_and_lose_nothing(text, size):
    segments = Words(text).cut(size)
    counts = [len(Words(segment.text)) for segment in segments]
    assert counts == [segment.words for segment in segments]
    if counts:
        assert "".join(segment.text for segment in segments) == text
        assert max(counts) - min(counts) <= 1
        assert max(counts) <= 1.5 * size + 1


def test_typography_is_not_style(model):
    typed = written("author-a", 50) + 'It\'s "fine" -- café...'
    typeset = written("author-a", 50).replace("\n", "\r\n\t") + "It’s “ﬁne” — _cafe\u0301_…"
    np.testing.assert_array_equal(*model.predict_proba([typed, typeset]))


def test_masking_keeps_grammar_and_hides_topic():
    masked = Mask(Vocabulary.of_hashes(["the", "of"]))(
        ["The Mayor spoke quickly of 12 red owls!", ""]
    )
    assert masked == ["The A_ _ke _ly of 0 _ _ ! ", ""]


@pytest.mark.parametrize(("method", "metric"), [(Delta, "cityblock"), (CosineDelta, "cosine")])
def test_delta_agrees_with_scipy(method, metric):
    texts, authors = list(map(Words, library(each=3)[0])), np.repeat(range(3), 3)
    plan = Folds.of(texts, authors, np.arange(9), 500, 100)
    views, sample = Views.fit(["frequent"], plan.rows, plan.sources, 0)
    delta = method("frequent", 3)
    delta.fit(sample, plan.task(5, 0, 1), plan.works)
    words, counts = (
        views.names("frequent", [t.text for t in texts]),
        [Counter(CASED(t.text)) for t in texts],
    )
    rates = np.array([[c[w] / len(t) for w in words] for c, t in zip(counts, texts, strict=True)])
    z = (rates - rates.mean(0)) / np.maximum(rates.std(0), 0.3 * np.median(rates.std(0)))
    distances = cdist(z, z.reshape(3, 3, -1).mean(axis=1), metric)
    wanted = -distances / len(words) if method is Delta else 1 - distances
    np.testing.assert_allclose(delta.scores(sample)[:9], wanted, atol=1e-4)


def test_no_document_is_on_both_sides_of_a_split():
    texts = list(map(Words, library(each=3, words=400)[0]))
    works = np.array([0, 1, 2, 3, 3, 4, 5, 6, 7])
    plan = Folds.of(texts, np.repeat(range(3), 3), works, 100, 100)
    task = plan.task(5, 0, 1)
    sources = [
        next(w for w, t in zip(works, texts, strict=True) if row.text in t.text)
        for row in plan.rows
    ]
    assert len(set(zip(sources, task.folds, strict=True))) == 8
    np.testing.assert_allclose(task.weights @ task.target.matrix, task.weights.sum() / 3)
    assert not task.weights[plan.trained :].any()


def test_validation_is_not_fooled_by_topic():
    """One author wrote them all, so only each document's own topic could give the labels away."""
    texts = [written("author-a", n, 600, things=6) for n in range(24)]
    with pytest.warns(firth.FirthWarning, match="do not show that these authors can be told apart"):
        model = firth.Attribution(segment=100).fit(texts, [n % 3 for n in range(24)])
    assert model.held_out_["accuracy"] < 0.55
    assert (
        model.predict_proba([written("author-a", n, things=6) for n in range(30, 60)]).max(1).mean()
        < 0.5
    )


def test_the_scale_finds_the_good_method_and_true_probabilities():
    rng = np.random.default_rng(0)
    truth, bins = np.arange(6000) % 3, []
    for words, gap in [(100, 0.5), (400, 2)]:
        good = gap * np.eye(3)[truth] + rng.normal(size=(6000, 3))
        scores = np.array([7 * good + [9, 0, -4], rng.normal(size=(6000, 3))])
        bins.append(Trials(scores, truth, np.ones(6000), truth >= 0, words, 6000))
    scale = Calibrator.fit(bins, 1)
    assert scale.shares[0] > 0.95
    for trials, gap in zip(bins, (0.5, 2), strict=True):
        bayes = gap * (trials.scores[0] - [9, 0, -4]) / 7  # the exact logits of unit Gaussians
        odds = [np.diff(logits) for logits in (scale.logits(*trials.scored), bayes)]
        assert np.abs(odds[0] - odds[1]).mean() < 0.1 * np.abs(odds[1]).mean()


def test_more_text_gives_an_author_no_advantage():
    few, many = library("b", each=2), library("a", each=30)
    model = firth.Attribution(method="linear").fit(few[0] + many[0], few[1] + many[1])
    assert model.score(*library("ab", each=10, words=100, first=50)) >= 0.9


def test_shorter_texts_get_less_confidence_and_a_higher_error_rate(model):
    sure = [model.predict_proba(library("abcd", 5, n, 50)[0]).max(1).mean() for n in (10, 300)]
    assert sure[0] < sure[1] - 0.1 < 0.9
    rates = model.describe()["error_rates"]
    assert rates[0]["error_rate"] > rates[-1]["error_rate"]
    assert model.explain(written("author-a", 50, 70)).measured["words"] == pytest.approx(75, abs=10)


def test_an_open_set_turns_strangers_away(model):
    (own, authors), (others, _) = library("abcd", 10, first=50), library("efghijkl", 5)
    chances = model.predict_proba(own + others, open=True)
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    assert chances.shape == (80, 5)
    assert (model.predict(own, open=True) == authors).mean() >= 0.9
    assert list(model.predict(others, open=True)).count(None) >= 33
    assert None not in model.predict(others)
    assert model.evaluate(own + others, authors + ["?"] * 40, open=True)["accuracy"] > 0.85


def test_an_open_set_of_two_authors():
    model = firth.Attribution(open=True).fit(*library("ab", each=6))
    assert list(model.classes_) == [*names("ab"), None]
    assert model.score(*library("abef", 3, first=50)) >= 0.75


@pytest.mark.parametrize("view", ["frequent", "words", "word-ngrams", "char-ngrams", "masked"])
@pytest.mark.parametrize("method", ["delta", "cosine-delta", "linear"])
def test_every_method_through_every_view(method, view):
    model = firth.Attribution(method=method, view=view).fit(*library())
    assert model.describe()["methods"] == {f"{method} on {view}": 1}
    assert model.score(*library(first=50)) >= 0.9


@pytest.mark.parametrize(("method", "view"), [("mlp", "char-ngrams"), ("cnn", "words")])
def test_the_networks_attribute_reload_and_explain(method, view, tmp_path):
    model = firth.Attribution(method=method, view=view, epochs=20, threads=1).fit(*library(each=2))
    model.save(tmp_path / "m")
    (texts, authors), loaded = library(first=50), firth.load(tmp_path / "m")
    assert loaded.score(texts, authors) >= 0.9
    np.testing.assert_allclose(loaded.predict_proba(texts), model.predict_proba(texts), atol=1e-5)
    assert loaded.explain(texts[0]).features


def test_the_default_never_imports_pytorch(known):
    code = (
        "import firth, sys; model = firth.Attribution().fit('known'); model.explain('a "
        "b');firth.Verification().fit('known').explain('a b', 'b a'); import "
        "firth.authorship.attribution.job;print({'torch', 'sklearn'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-Wignore", "-c", code]) == b"set()\n"


def test_warnings(model):
    def said(work):
        with warnings.catch_warnings(record=True) as found:
            warnings.simplefilter("always")
            work()
        return " ".join(str(warning.message) for warning in found)

    assert said(lambda: model.predict([written("author-a", 50)])) == ""
    assert "too short" in said(lambda: model.predict([written("author-a", 50, 40)]))
    assert "another language" in said(lambda: model.predict(["Der Fluss war sehr kalt. " * 60]))
    retyped = written("author-b", 2)[200:].upper().replace("\n", "\r\n  ")
    assert "also among the known texts, wholly or mostly, as text 8" in said(
        lambda: model.predict([retyped])
    )
    texts, authors = library(each=2)
    assert "Only one document by 'author-a'" in said(
        lambda: firth.Attribution().fit(texts[1:], authors[1:])
    )
    twice = [texts[1], *texts[1:]]
    assert "Only one document by 'author-a'" in said(
        lambda: firth.Attribution().fit(twice, authors)
    )


def test_the_default_verdict_names_few_outsiders_and_most_known_authors(model):
    inside, outside = (
        [model.explain(text).firm for text in library(letters, 2, first=50)[0]]
        for letters in ("abc", "defghijklmnopqrstuvwxyz")
    )
    assert np.mean(inside) >= 0.5 and np.mean(outside) <= 0.15


def test_a_saved_model_quotes_only_the_texts_that_it_is_given_or_told_to_keep(tmp_path):
    (texts, authors), path = library(), tmp_path / "m"
    text = written("author-b", 50) + " ".join(texts[5].split()[:30])
    fresh = firth.Attribution().fit(texts, authors)
    expected = fresh.explain(text)
    fresh.save(path)
    bare = firth.load(path).explain(text)
    assert expected.passages and bare.passages is None
    assert (bare.verdict, bare.tree) == (expected.verdict, expected.tree)
    assert {line["source"] for f in bare.features for line in f["lines"]} == {"questioned text"}
    assert dict(bare.features[0]["rates"]) == pytest.approx(dict(expected.features[0]["rates"]))
    assert firth.load(path).explain(text, known=texts[::-1]) == expected
    with pytest.raises(firth.FirthError, match="known= lacks 'text 0'"):
        firth.load(path).explain(text, known=texts[1:])
    with pytest.warns(firth.FirthWarning, match="also among the known texts.*text 5"):
        firth.load(path).predict([texts[5][100:].upper()])
    firth.Attribution(keep_texts=True).fit(texts, authors).save(path)
    assert firth.load(path).explain(text).passages == expected.passages


def test_one_document_each_gives_no_error_rate_and_no_firm_answer():
    case = firth.Attribution().fit(*library(each=1)).explain(written("author-c", 50))
    assert (case.label, case.measured) == ("author-c", None)
    assert case.verdict.startswith("No firm answer")
    assert case.probability < 0.7


def test_shared_passages_are_found_whatever_their_case_and_marks():
    words = [f"w{i}" for i in range(60)]
    overlap = Overlap([" ".join(words[:30]), "", " ".join(words[20:])])
    text = " ".join(["x", *words[5:12], "y", *words[18:33], "z"]).upper().replace("5", "5,")
    assert overlap.matches(text) == [(2, 11, 13), (0, 9, 12)]


@pytest.mark.parametrize(
    ("options", "data", "message"),
    [
        ({"method": "svm"}, library(), "method= takes one or more of .*got 'svm'"),
        ({"view": "words,tags"}, library(), "got 'tags'"),
        ({"epochs": 3}, library(), "for method='mlp' or 'cnn'"),
        ({}, library("a"), "two authors or more.*firth verify"),
        ({}, (["", "..."], ["x", "y"]), "No text has words"),
        ({}, (["a b", "c d"],), "the author of each"),
    ],
)
def test_what_cannot_be_trained_is_refused(options, data, message):
    with pytest.raises(firth.FirthError, match=message):
        firth.Attribution(**options).fit(*data)


def test_one_step_is_train_and_predict(known, run):
    Path("empty.txt").touch()
    run("train", "attribution", known, "-o", "m")
    direct = run("attribute", known, "q.txt", "empty.txt", "--json", "--open").stdout
    assert direct == run("predict", "m", "q.txt", "empty.txt", "--json", "--open").stdout
    first, second = map(json.loads, direct.splitlines())
    assert (first["path"], first["label"], second["label"]) == ("q.txt", "author-b", None)
    assert sum(first["probabilities"].values()) == pytest.approx(1)
    assert run("predict", "m", stdin=written("author-c", 50)).stdout.startswith("author-c\t0.")
    assert "probably by author-b" in run("attribute", known, "q.txt").stdout
    assert "author-b" in run("explain", "m", written("author-b", 51)).stdout
    assert "author-a, author-b" in run("inspect", "m").stdout
    figures = json.loads(run("evaluate", "m", known, "--json", "--report", "r.html").stdout)
    assert (figures["accuracy"], figures["trained_on"]) == (1, 12)


def test_a_questioned_file_inside_the_known_folder_is_left_out_of_it(known, run):
    said = run("attribute", known, "known/author-a/1.txt").stderr
    assert "also among the known" in said
    assert "11 known documents" in said


def test_outputs_keep_text_as_text_and_spare_the_inputs(known, run):
    Path("known/author-b").rename("known/=1+1\x1b[2J")
    assert "\x1b" not in run("attribute", known, "q.txt").stdout
    run("attribute", known, "q.txt", "-o", "out.csv")
    assert Path("out.csv").read_text().splitlines()[1].startswith("q.txt,'=1+1")
    assert "also an input" in run("attribute", known, "q.txt", "--report", "q.txt", status=2).stderr


def test_the_disputed_federalist_papers_are_madisons(shared, tmp_path):
    with tarfile.open(shared / "data" / "authorship" / "federalist.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    folder = tmp_path / "federalist"
    model = firth.Attribution().fit([folder / name for name in ("hamilton", "jay", "madison")])
    assert list(model.predict(folder / "disputed")) == ["madison"] * 12
