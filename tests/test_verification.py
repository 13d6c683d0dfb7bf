import json
from pathlib import Path

import numpy as np
import pytest
from invented import library, problems, write_folders, written
from jobs import SAVED
from sklearn.metrics import brier_score_loss, f1_score, roc_auc_score

import firth
from firth.authorship.common.documents import with_authors
from firth.authorship.verification.pairs import TrialSet
from firth.authorship.verification.siamese import _split
from firth.metrics.verification import pan_scores

STRANGERS = problems("mnopqrstuv")


@pytest.fixture(scope="module")
def model():
    return firth.Verification().fit(*library("abcdefghij", each=3))


@pytest.fixture
def ask(run):
    write_folders("known", "m", each=3)
    write_folders("others", "abcdefg", each=2)
    Path("same.txt").write_text(written("author-m", 50))
    Path("other.txt").write_text(written("author-n", 50))
    return lambda *given: list(map(json.loads, run("verify", *given, "--json").stdout.splitlines()))


def write_pan20(folder, pairs, answers):
    Path(folder).mkdir()
    for name, field, values in [("pairs", "pair", pairs), ("truth", "same", answers)]:
        lines = (json.dumps({"id": f"p{i}", field: value}) for i, value in enumerate(values))
        Path(folder, f"{name}.jsonl").write_text("\n".join(lines))


def test_pan_scores_on_a_worked_example():
    same = np.array([1, 1, 1, 1, 0, 0, 0, 0], bool)
    values = np.array([0.9, 0.7, 0.5, 0.2, 0.7, 0.5, 0.1, 0.3])
    found, answered = pan_scores(same, values), values != 0.5
    wanted = {
        "auc": roc_auc_score(same, values),
        "c_at_1": (4 + 2 * 4 / 8) / 8,
        "f05u": 1.25 * 2 / (1.25 * 2 + 0.25 * (1 + 2) + 1),
        "f1": f1_score(same[answered], values[answered] > 0.5),
        "brier": 1 - brier_score_loss(same, values),
    }
    sums = {"overall": np.mean(list(wanted.values())), "auc_c_at_1": wanted["auc"] * 0.625}
    assert found == pytest.approx(wanted | sums)
    assert pan_scores(same[:4], values[:4])["auc"] is None


@pytest.mark.parametrize("method", ["auto", "distance", "impostors"])
def test_each_method_verifies_authors_that_it_never_saw(method):
    model = firth.Verification(method=method).fit(*problems("abcdefghijkl"))
    assert model.evaluate(*STRANGERS)["auc"] >= 0.95
    assert model.score(*STRANGERS) >= 0.8


def test_the_frame_agrees_with_numpy(model):
    reference = model._reference
    kept = ~np.isin(np.arange(30), [0, 1, 2, 4])
    frame, authors = reference.frame(kept), reference.manifest.authors[kept]
    profiles = reference.profiles[kept, : frame.cuts[0]].astype(float)
    deviations = np.maximum(profiles.std(0), np.median(profiles.std(0)) / 2)
    z, spare = (profiles - profiles.mean(0)) / deviations, 26 - 9
    products = sum(
        z[i] * z[j] / (authors == authors[i]).sum()
        for i, j in np.argwhere((authors[:, None] == authors) & ~np.eye(26, dtype=bool))
    )
    weights = np.maximum(products / spare, 0) + 0.5 / np.sqrt(spare + 1)
    np.testing.assert_allclose(frame.scale[: frame.cuts[0]], weights**0.5 / deviations, rtol=1e-4)


def test_an_author_is_not_their_own_impostor(model):
    """The model has other documents by these authors, and nothing says whose they are."""
    assert model.score(*problems("abcdefghij", first=50)) >= 0.9


def test_nothing_is_claimed_where_nothing_can_be_learned():
    texts = [written("author-a", n, 100) for n in range(100)]
    model = firth.Verification().fit(texts[:60], [n % 15 for n in range(60)])
    assert model.held_out_["auc"] < 0.65
    assert (
        model.predict(list(zip(texts[60:80], texts[80:], strict=True))) == "cannot tell"
    ).mean() > 0.7


def test_the_ratio_is_bounded_by_the_evidence_and_shrinks_with_the_text(model):
    ratios = []
    for words in (10, 1000):
        chances = model.predict_proba(problems("mnopqr", words=words)[0])
        ratios.append(np.abs(np.log(chances[:, 1] / chances[:, 0])))
    assert ratios[0].mean() < ratios[1].mean() / 2
    assert ratios[1].max() < np.log(30 + 1)


def test_two_texts_in_another_language_are_not_taken_for_one_hand(model):
    pair = "Der Fluss war sehr kalt, a. " * 60, "Il mulino gira piano; a! " * 60
    with pytest.warns(firth.FirthWarning, match="another language"):
        assert model.predict_proba([pair]).tolist() == [[0.5, 0.5]]


def test_each_pair_is_judged_by_itself(model):
    pairs = [
        *STRANGERS[0][:4],
        ([written("author-a", 0), written("author-a", 1)], written("author-a", 9)),
    ]
    singly = np.vstack([model.predict_proba([pair]) for pair in pairs])
    np.testing.assert_allclose(model.predict_proba(pairs), singly)


def test_with_nothing_to_calibrate_on_there_is_no_probability(ask, run):
    near, far = ask("known/author-m", "same.txt", "other.txt")
    assert near["distance"] < far["distance"]
    for answer in (near, far):
        assert (answer["label"], answer["value"]) == ("cannot tell", 0.5)
        assert answer["probability"] is answer["likelihood_ratio"] is None
    said = run("verify", "known/author-m/1.txt", "same.txt")
    assert "nothing to calibrate on" in said.stderr
    assert "%" not in said.stdout


def test_impostors_give_an_answer_and_say_what_it_rests_on(ask, run):
    same, other = ask("known/author-m", "same.txt", "other.txt", "--impostors", "others")
    assert (same["label"], other["label"]) == ("same", "different")
    assert same["likelihood_ratio"] == pytest.approx(same["value"] / (1 - same["value"]))
    assert "17 documents by 8 authors" in same["calibration"]
    Path("known/author-m").rename("others/author-m")
    assert ask("others/author-m", "same.txt", "--impostors", "others")[0]["label"] == "same"
    arguments = "verify", "same.txt", "other.txt", "--impostors"
    assert "at least 3 documents" in run(*arguments, "others/author-a", status=2).stderr
    saved = SAVED["verification"]
    assert "not both" in run(*arguments, "others", "--model", saved, status=2).stderr


def test_halves_serve_only_with_a_warning_and_no_error_rate(ask):
    Path("flat").mkdir()
    for i, text in enumerate(library("abcdefghijklopqrstuv", each=1)[0]):
        Path(f"flat/essay_{i}.txt").write_text(text)
    (answer,) = ask("known/author-m/1.txt", "same.txt", "--impostors", "flat")
    assert (answer["label"], answer["measured"]) == ("same", None)
    assert answer["likelihood_ratio"] < 10
    assert "parts of one document" in answer["calibration"]


def test_pan_problems_in_and_answers_out(run):
    write_pan20("train", *problems("abcdefghijkl"))
    write_pan20("test", STRANGERS[0] + [("", "text")], STRANGERS[1] + [True])
    run("train", "verification", "train", "-o", "m")
    Path("out").mkdir()
    run("verify", "-i", "test", "--model", "m", "-o", "out")
    run("predict", "m", "test/pairs.jsonl", "-o", "answers.jsonl")
    lines = Path("answers.jsonl").read_text()
    assert lines == Path("out/answers.jsonl").read_text()
    answers = list(map(json.loads, lines.splitlines()))
    assert answers[-1] == {"id": "p20", "value": 0.5}
    figures = json.loads(run("evaluate", "m", "test", "--json").stdout)
    values = [answer["value"] for answer in answers]
    assert figures["auc"] == pytest.approx(roc_auc_score([*STRANGERS[1], True], values))
    assert "F0.5u" in run("evaluate", "m", "test/pairs.jsonl", "test/truth.jsonl").stdout
    assert "both sides of 24 of these 24" in run("evaluate", "m", "train").stderr
    assert "12 same-author pairs" in run("inspect", "m").stdout


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ((problems()[0], [True] * 16), "pairs by one author and pairs by two"),
        ((problems()[0], ["x"] * 16), "the label 'x'"),
        (library("a"), "by 'author-a' alone"),
    ],
)
def test_what_cannot_be_trained_is_refused(data, message):
    with pytest.raises(firth.FirthError, match=message):
        firth.Verification().fit(*data)


@pytest.mark.parametrize(("network", "view"), [("lstm", "words"), ("cnn", "masked,frequent")])
def test_a_siamese_network_verifies_authors_that_it_never_saw(network, view):
    options = {"network": network, "view": view, "segment": 50, "dim": 8, "hidden": 16}
    model = firth.Siamese(epochs=12, rate=0.02, threads=1, **options).fit(
        *library("abcdefghijkl", 2)
    )
    assert model.evaluate(*STRANGERS)["auc"] >= 0.85


def test_the_siamese_loss_is_balanced_over_pairs_from_different_documents():
    import torch

    from firth.authorship.verification.pairing import Segments, _loss

    rows, points = np.arange(4), np.array([[0.0, 0], [0, 9], [1, 1], [3, 0]])
    kinds = Segments([], np.array([0, 0, 0, 1]), np.array([0, 0, 1, 2])).kinds(rows, rows)
    same, different = np.exp(-np.array([2, 9])), np.exp(-np.array([3, 12, 3]))
    wanted = -(np.log(same).mean() + np.log(1 - different).mean()) / 2
    assert _loss(*[torch.tensor(points)] * 2, kinds).item() == pytest.approx(wanted, abs=1e-4)


@pytest.mark.parametrize(
    ("letters", "each", "apart"), [("abcdefg", 2, "author"), ("ab", 5, "name")]
)
def test_a_siamese_network_is_calibrated_on_what_it_did_not_learn(letters, each, apart):
    training, tested = _split(TrialSet.of_authors(with_authors(*library(letters, each)), 0), 0)
    seen, held = ({getattr(d, apart) for d in corpus.documents} for corpus in (training, tested))
    assert tested.whole
    assert held
    assert not seen & held
    assert {trial.same for trial in tested.trials} == {True, False}
