"""What the base class gives every classifier."""

import itertools
import random

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.base import clone, is_classifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from toys import TOPICS, corpus, labelled, multilabelled

import firth
from firth import catalog
from firth.classify.calibration import _fit_noise, fit_mixture, tune_thresholds
from firth.classify.learners import auto
from firth.classify.target import Classes
from firth.classify.task import assign_folds
from firth.data.examples import Layout, read_examples

# Networks take minutes on these tasks, and have tests of their own.
CLASSES = [e.load() for e in catalog.MODELS.values() if e.job == catalog.CLASSIFIER and not e.extra]
every_classifier = pytest.mark.parametrize("cls", CLASSES)
Linear = firth.LinearClassifier


def noisy(rows, seed):
    """A fifth of the labels are drawn at random."""
    rng, (texts, labels) = random.Random(seed), labelled(rows, seed)
    return texts, [rng.choice(list(TOPICS)) if rng.random() < 0.2 else label for label in labels]


@every_classifier
def test_probabilities_are_calibrated(cls):
    figures = cls().fit(*noisy(1200, 0)).evaluate(*noisy(3000, 1))
    assert figures["calibration_error"] < 0.05
    assert figures["accuracy"] > 0.7


def test_a_few_rows_that_are_all_right_do_not_give_certainty():
    rng = np.random.default_rng(0)
    targets = np.eye(3, dtype=bool)[np.arange(36) % 3]
    margins = rng.uniform(0.5, 3, (36, 1))
    sharper, noise = _fit_noise(margins * targets, Classes(targets), np.ones(36))
    assert sharper == 1 or noise >= 1 / 38  # Laplace's rule of succession


def test_calibration_recovers_a_known_temperature_and_biases():
    rng = np.random.default_rng(0)
    scores, useless, biases = *rng.normal(size=(2, 20_000, 3)), np.array([0.5, 0, -0.5])
    winners = (2.5 * scores + biases + rng.gumbel(size=scores.shape)).argmax(axis=1)
    mixture = fit_mixture([scores, useless], Classes.of(winners, 3), np.ones(20_000))
    np.testing.assert_allclose([*mixture.shares, *mixture.biases], [2.5, 0, *biases], atol=0.06)


def test_a_threshold_gives_nearly_the_best_f1():
    rng = np.random.default_rng(1)
    chances = rng.beta([0.3, 2], [3, 1], (20_000, 2))
    targets = rng.random(chances.shape) < chances
    for chance, target, tuned in zip(
        chances.T, targets.T, tune_thresholds(chances, targets), strict=True
    ):
        best = max(metrics.f1_score(target, chance > t) for t in np.linspace(0.05, 0.9, 18))
        assert metrics.f1_score(target, chance > tuned) > best - 0.005


@every_classifier
def test_no_evidence_keeps_its_place_and_is_flagged(cls):
    texts, labels = labelled()
    model = cls().fit([f"{text}." for text in texts + texts[:30:3]], labels + labels[:30:3])
    new = ["", "cat dog horse goat", "ξένος λόγος", "qzxv wkkj.", None]
    assert model.has_evidence(new).tolist() == [False, True, False, False, False]
    np.testing.assert_allclose(model.predict_proba(new)[0], [0.4, 0.3, 0.3], atol=1e-3)
    assert model.predict(new, min_probability=0.01).tolist() == [None, "animals", None, None, None]


def test_top_k_and_abstaining_agree_with_the_probabilities():
    model, (texts, labels) = Linear().fit(*noisy(300, 0)), noisy(200, 1)
    chances = model.predict_proba(texts)
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    for row, top in zip(chances, model.predict_top(texts, 2), strict=True):
        assert top == sorted(zip(model.classes_, row, strict=True), key=lambda pair: -pair[1])[:2]
    answers, sure = model.predict(texts, min_probability=0.8), chances.max(axis=1) >= 0.8
    assert [answer is not None for answer in answers] == sure.tolist()
    answered = model.evaluate(texts, labels, min_probability=0.8)["answered"]
    assert 0 < answered["coverage"] == sure.mean() < 1
    assert answered["accuracy"] == (answers == labels)[sure].mean()


def test_evaluation_equals_scikit_learns():
    model, (texts, labels) = Linear().fit(*noisy(300, 0)), noisy(200, 1)
    labels[0], predicted = "brand new", model.predict(texts)
    with pytest.warns(firth.FirthWarning, match="never seen 'brand new'"):
        figures = model.evaluate(texts, labels)
    report = metrics.classification_report(labels, predicted, output_dict=True, zero_division=0)
    assert figures["accuracy"] == report["accuracy"]
    assert figures["macro_f1"] == pytest.approx(report["macro avg"]["f1-score"])
    for row in figures["classes"]:
        found = [row[name] for name in ("precision", "recall", "f1", "rows")]
        assert found == pytest.approx(list(report[row["label"]].values()))
    interval = stats.binomtest(int((predicted == labels).sum()), 200).proportion_ci(method="wilson")
    assert figures["interval"] == pytest.approx(list(interval), abs=1e-6)
    matrix = metrics.confusion_matrix(labels, predicted)
    assert figures["confusions"][0]["rows"] == (matrix - np.diag(matrix.diagonal())).max()


@every_classifier
def test_multi_label(cls, tmp_path):
    cls().fit(*multilabelled()).save(tmp_path / "m")
    model, (texts, labels) = firth.load(tmp_path / "m"), multilabelled(80, seed=1)
    matrices = (
        [[name in row for name in TOPICS] for row in rows]
        for rows in (labels, model.predict(texts))
    )
    micro = metrics.f1_score(*matrices, average="micro")
    assert model.evaluate(texts, labels)["micro_f1"] == pytest.approx(micro)
    assert micro > 0.9


def test_an_indicator_matrix_comes_back_as_one():
    texts, labels = multilabelled()
    matrix = np.array([[name in row for name in TOPICS] for row in labels], int)
    np.testing.assert_array_equal(Linear().fit(texts, matrix).predict(texts), matrix)


@pytest.mark.parametrize(
    "values", [("a", "b", "007"), (3, -1, 10), (0.5, 1.0, 2.5), (True, False, False), ("a", 1, 2.5)]
)
def test_labels_come_back_with_their_type(values, tmp_path):
    texts, _ = labelled()
    Linear().fit(texts, list(values) * 30).save(tmp_path / "m")
    assert repr(firth.load(tmp_path / "m").predict(texts[:3]).tolist()) == repr(list(values))


@pytest.mark.parametrize("frames", [pd, pl])
def test_dataframe_columns(frames):
    texts, labels = labelled()
    frame = frames.DataFrame({"text": [None, *texts[1:]], "label": [*labels[:-1], None]})
    with pytest.warns(firth.FirthWarning, match="1 row with no label"):
        model = Linear().fit(frame["text"], frame["label"])
    for column in (frame["text"], frame[["text"]]):
        assert model.predict(column).tolist()[1:] == labels[1:]
        assert len(firth.SkipGram(dim=4).fit(column).vectors) == 29
    symbols = frames.DataFrame({"a": list("xxyy"), "b": [1, 2, 1, 2]})
    assert (
        firth.MemoryBasedClassifier().fit(symbols, list("ppqq")).score(symbols, list("ppqq")) == 1
    )


@every_classifier
def test_works_in_scikit_learn(cls):
    assert is_classifier(cls())
    assert cross_val_score(cls(), *labelled(), cv=2, scoring="neg_log_loss").min() > -0.5
    pipeline = make_pipeline(FunctionTransformer(np.char.lower), cls())
    search = GridSearchCV(pipeline, {f"{pipeline.steps[1][0]}__seed": np.arange(2)}, cv=2).fit(
        *labelled()
    )
    assert search.best_score_ > 0.9
    assert search.predict(["CAT DOG GOAT SHEEP"]).tolist() == ["animals"]


@pytest.mark.parametrize("encoder", [firth.Bag(), firth.SkipGram(dim=8, sample=0)], ids=repr)
def test_an_encoder_is_a_step_of_a_pipeline(encoder):
    assert (
        cross_val_score(make_pipeline(encoder, LogisticRegression()), *labelled(), cv=2).min() > 0.9
    )


@every_classifier
@pytest.mark.parametrize("name", ["fruit", "tools"])
def test_weights_settle_a_disputed_text(cls, name):
    texts, labels = labelled(60)
    texts, labels = texts + ["odd thing"] * 20, labels + ["fruit", "tools"] * 10
    weights = [1] * 60 + [5 if label == name else 0.2 for label in labels[60:]]
    assert cls().fit(texts, labels, sample_weight=weights).predict(["odd thing"])[0] == name
    assert cls(class_weight={name: 8}).fit(texts, labels).predict(["odd thing"])[0] == name


def test_balanced_weights_find_more_of_a_small_class():
    rng, rare = random.Random(0), [i % 10 == 0 for i in range(3000)]
    texts = [" ".join(rng.choices("abcdefgh", [1 + y] + [1] * 7, k=12)) for y in rare]
    plain, balanced = (
        Linear(class_weight=w).fit(texts, rare).predict(texts).sum() for w in (None, "balanced")
    )
    assert balanced > 3 * plain


@every_classifier
def test_a_class_of_one_example_trains_and_is_warned_of(cls):
    texts, labels = labelled()
    with pytest.warns(firth.FirthWarning, match="1 rare class.*'weather'"):
        model = cls().fit([*texts, "rain snow hail sleet"], [*labels, "weather"])
    chances = model.predict_proba(["rain snow hail sleet", "cat dog"])[:, -1]
    assert chances[0] > 3 * chances[1]
    assert cls().fit(["good", "awful"], [1, 0]).predict(["awful", "good"]).tolist() == [0, 1]


def test_groups_stay_on_one_side_so_the_score_is_honest():
    rng, authors = random.Random(0), [i // 6 for i in range(600)]
    opinions = rng.choices("xy", k=100)
    texts, labels = (
        [f"signed user{a} {rng.random()}" for a in authors],
        [opinions[a] for a in authors],
    )
    assert Linear().fit(texts, labels).held_out_["accuracy"] > 0.9
    with pytest.warns(firth.FirthWarning, match="no better than guessing"):
        assert Linear().fit(texts, labels, groups=authors).held_out_["accuracy"] < 0.65


def test_folds_share_out_each_class():
    targets = np.eye(3, dtype=bool)[[0] * 50 + [1] * 10 + [2] * 5]
    folds = assign_folds(targets, np.arange(65), 0)
    assert [targets[folds == fold].sum(axis=0).tolist() for fold in range(5)] == [[10, 2, 1]] * 5


def test_the_audit():
    texts, labels = labelled()
    with pytest.warns(firth.FirthWarning) as caught:
        model = Linear().fit([*texts, texts[0].upper(), texts[1]], [*labels, labels[0], "tools"])
    said = " ".join(str(warning.message) for warning in caught)
    assert "Duplicates: 2 rows" in said
    assert f"Conflicting labels on 1 repeated text: {texts[1]!r}" in said
    with pytest.warns(firth.FirthWarning, match="Also trained on: 2 of these 3 rows"):
        assert (
            model.evaluate([texts[5], f" {texts[6]}", "cat"], [*labels[5:7], "animals"])[
                "trained_on"
            ]
            == 2
        )


@every_classifier
def test_explanations_mark_the_words_in_the_original_text(cls):
    model, text = cls().fit(*labelled(300)), "The İ Hammer,  near\ta SAW drill and a plum"
    explanation = model.explain(text)
    assert explanation.label == "tools"
    assert "".join(piece for piece, _ in explanation.pieces()) == text
    assert all(text[word.start : word.end] == word.text for word in explanation.words)
    if cls is firth.MemoryBasedClassifier:
        assert {neighbour.label for neighbour in explanation.neighbours} == {"tools"}
    else:
        assert max(explanation.words, key=lambda word: word.weight).text.lower() in TOPICS["tools"]
    for label, found in model.top_features(3).items():
        assert all(set(feature.split()) & set(TOPICS[label]) for feature, _ in found)


def test_a_words_weight_is_the_fall_in_log_odds_without_it(classifier):
    whole, without = classifier.predict_proba(["plum cat dog plum", "cat dog"])[:, 1]
    weight = classifier.explain("plum cat dog plum", "fruit").words[0].weight
    assert weight == pytest.approx(np.log(whole / (1 - whole) / without * (1 - without)), abs=1e-4)


@pytest.mark.parametrize("cls", [cls for cls in CLASSES if "encoder" in cls().get_params()])
def test_an_encoder_teaches_words_that_the_labels_never_had(cls):
    encoder = firth.SkipGram(dim=12, sample=0, epochs=20, threads=1).fit(corpus())
    rows = [
        (" ".join(pair), name)
        for name, words in TOPICS.items()
        for pair in itertools.permutations(words[:4], 2)
    ]
    # These rows are so alike that the third nearest distance already takes in another class.
    options = {"k": 1} if cls is firth.MemoryBasedClassifier else {"char_ngrams": 0}
    model = clone(cls(encoder=encoder, **options)).fit(*zip(*rows, strict=True))
    assert model.predict([" ".join(words[4:]) for words in TOPICS.values()]).tolist() == list(
        TOPICS
    )


@pytest.mark.parametrize(
    "encoder", [firth.Bag(buckets=64), firth.Doc2Vec(dim=8), firth.Subword(dim=8)], ids=repr
)
def test_any_encoder_travels_in_the_file(encoder, tmp_path):
    model = Linear(encoder=encoder.fit(corpus(60))).fit(*labelled())
    expected = model.predict_proba(["cat"])
    encoder.fit(["quite other text", "of other words"])  # which must not change the classifier
    model.save(tmp_path / "m")
    np.testing.assert_array_equal(firth.load(tmp_path / "m").predict_proba(["cat"]), expected)


def test_the_search_tries_every_family_and_reports_its_choice():
    search = firth.AutoClassifier().fit(*noisy(300, 0)).search_
    families = {line["name"].split(",")[0] for line in search["tried"]}
    assert families >= {"linear", "perceptron", "svm", "fasttext", "memory-based"}
    assert sum(line["share"] for line in search["tried"]) == pytest.approx(1)
    assert not search["skipped"] + search["cut_short"]


def test_the_search_takes_a_slow_model_where_no_linear_one_works(tmp_path):
    rng = random.Random(0)
    pairs = [(rng.choice(["hot", "cold"]), rng.choice(["wet", "dry"])) for _ in range(300)]
    texts = [f"{a} n{i} {b}" for i, (a, b) in enumerate(pairs)]
    firth.AutoClassifier(char_ngrams=0).fit(
        texts, [(a == "hot") == (b == "wet") for a, b in pairs]
    ).save(tmp_path / "m")
    assert firth.load(tmp_path / "m").predict(
        ["hot x wet", "hot x dry", "cold x dry"]
    ).tolist() == [True, False, True]


def test_a_small_budget_skips_and_a_slow_clock_says_so(monkeypatch):
    assert len(firth.AutoClassifier(budget=1e-6).fit(*labelled()).search_["tried"]) == 1
    monkeypatch.setattr(auto, "monotonic", itertools.count(step=25).__next__)
    with pytest.warns(firth.FirthWarning, match="clock cut the search short"):
        assert firth.AutoClassifier().fit(*labelled()).search_["cut_short"]


@pytest.mark.parametrize(
    ("texts", "labels", "message"),
    [
        (["a", "b"], ["x"], "2 texts and 1 label"),
        (["a", "b"], ["x", "x"], "Every row has the label 'x'"),
        ([], [], "no labels"),
        ("a text", ["x"], "Expected a list"),
        (["a", 7], ["x", "y"], "Text 1 is 7"),
        (["a", "b"], ["x", {}], "Label 1"),
        (["", ""], ["x", "y"], "no words"),
        (["a"] * 200, range(200), "looks like ids"),
    ],
)
def test_bad_input_is_one_clear_error(texts, labels, message):
    with pytest.raises(firth.FirthError, match=message):
        Linear().fit(texts, labels)


@pytest.mark.parametrize(
    ("name", "least"), [("subj", 0.92), ("trec", 0.895), ("banking77", 0.905), ("waimai_zh", 0.88)]
)
def test_linear_on_real_data(shared, name, least):
    paths = ((shared / "data" / "classify" / name).glob(f"{split}*") for split in ("train", "test"))
    train, test = (read_examples(list(found), Layout(), labels=True) for found in paths)
    figures = Linear().fit(train.texts, train.labels).evaluate(test.texts, test.labels)
    assert figures["accuracy"] >= least
    assert figures["calibration_error"] <= 0.05


def test_linear_learns_conjunctions_of_symbols_and_their_coarse_forms(tmp_path):
    rows = [[a, b, "="] for a in ("+", "-") for b in ("17", "3.5", "Oslo", "Lima")] * 5
    labels = [(a == "+") == b[0].isdigit() for a, b, _ in rows]  # which no single symbol tells
    firth.LinearClassifier().fit(rows, labels).save(tmp_path / "m")
    model, new = (
        firth.load(tmp_path / "m"),
        [["+", "99", "="], ["+", "Bern", "="], ["-", "99", "="]],
    )
    assert model.predict(new).tolist() == [True, False, False]
    assert model.explain(new[0]).strongest(1)[0][0].startswith("1__2b__2_0")
    with pytest.raises(firth.FirthError, match="rows of 3 symbols"):
        model.predict(["a text"])
