"""Each learner against scikit-learn, NumPy or TiMBL."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize, special
from sklearn.feature_selection import mutual_info_classif
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel
from sklearn.svm import SVC, LinearSVC

import firth
from firth import kernels
from firth.classify.learners import solver
from firth.classify.scorers.matrices import KernelScorer
from firth.classify.target import HUBER, Classes, Number
from firth.classify.task import Task, assign_folds
from firth.core.aligned import padded, padded_copy
from firth.embed.engine import OutputLayer
from firth.encode.rows import Rows

RNG = np.random.default_rng(0)
X = (RNG.random((240, 30)) * (RNG.random((240, 30)) < 0.25)).astype(np.float32)
Y = (X @ RNG.normal(size=(30, 3)) + RNG.normal(0, 0.3, (240, 3))).argmax(axis=1)
ROWS, TARGETS, WEIGHTS = Rows.of(X), np.eye(3, dtype=bool)[Y], RNG.choice([0.5, 1, 2], 240)
TASK = Task(Classes(TARGETS), WEIGHTS, assign_folds(TARGETS, np.arange(240), 0), 0, 2)
WITH_BIAS, HELD = np.column_stack([X, np.full(240, solver.BIAS)]), TASK.folds == 3


def scores(fitted, matrix=X):
    return matrix @ fitted.weights[:-1] + fitted.weights[-1]


def peer_scores(loss, matrix, side, rows):
    exact = {"C": 0.7, "fit_intercept": False, "tol": 1e-8, "max_iter": 100_000}
    peer = (
        LogisticRegression(**exact)
        if loss == "logistic"
        else LinearSVC(loss=loss.replace("-", "_"), **exact)
    )
    return peer.fit(matrix[rows], TARGETS[rows, side], WEIGHTS[rows]).decision_function(matrix)


@pytest.mark.parametrize("loss", ["squared-hinge", "hinge", "logistic"])
def test_the_solver_converges_to_scikit_learns_solution_in_every_fold(loss):
    fitted = solver.fit_margins(ROWS, TASK, loss, 0.7)
    for side in range(3):
        assert (
            np.abs(scores(fitted)[:, side] - peer_scores(loss, WITH_BIAS, side, slice(None))).mean()
            < 0.03
        )
        assert (
            np.abs(fitted.held_out[:, side] - peer_scores(loss, WITH_BIAS, side, ~HELD))[
                HELD
            ].mean()
            < 0.03
        )


def test_naive_bayes_weighting_is_scaling_by_ratios_from_the_training_rows_alone():
    fitted = solver.fit_margins(ROWS, TASK, "squared-hinge", 0.7, counted=30)
    yes, no = (
        (WEIGHTS * ~HELD * side) @ (X > 0) + 0.25 for side in (TARGETS[:, 1], ~TARGETS[:, 1])
    )
    scaled = X * np.sqrt(np.abs(np.log(yes / yes.sum() / no * no.sum())))
    scaled = np.column_stack([scaled / np.sqrt((scaled**2).sum(axis=1).mean()), WITH_BIAS[:, -1]])
    assert (
        np.abs(fitted.held_out[:, 1] - peer_scores("squared-hinge", scaled, 1, ~HELD))[HELD].mean()
        < 0.02
    )


@pytest.mark.parametrize("averaged", [False, True])
def test_the_perceptron_equals_a_numpy_reference(averaged):
    fitted = solver.fit_perceptron(
        ROWS, replace(TASK, folds=np.full(240, -1)), 3, averaged=averaged
    )
    order, history = np.random.default_rng([0, 0]), [np.zeros((31, 3))]
    for row in np.concatenate([order.permutation(240) for _ in range(3)]):
        signs = 2 * TARGETS[row] - 1
        wrong = signs * (WITH_BIAS[row] @ history[-1]) <= 0
        history.append(history[-1] + np.outer(WITH_BIAS[row], signs * wrong * WEIGHTS[row]))
    expected = np.mean(history[1:], axis=0) if averaged else history[-1]
    np.testing.assert_allclose(scores(fitted), WITH_BIAS @ expected, atol=1e-3)


@pytest.mark.parametrize("kernel", ["polynomial", "rbf"])
def test_kernel_machines_agree_with_libsvm(kernel):
    gram = KernelScorer(kernel, 3, 0.4, ROWS, None).gram(ROWS)
    expected = rbf_kernel(X, gamma=0.4) if kernel == "rbf" else polynomial_kernel(X, gamma=0.4)
    np.testing.assert_allclose(gram, expected, rtol=1e-4)
    found = scores(solver.fit_kernel(gram, TASK, "hinge", 2), expected)[:, 0]
    peer = SVC(C=2, kernel="precomputed").fit(expected, TARGETS[:, 0], WEIGHTS)
    assert np.abs(found - peer.decision_function(expected)).mean() < 0.05


@pytest.mark.parametrize("kernel", ["polynomial", "rbf"])
def test_a_kernel_learns_what_no_line_can(kernel):
    texts, labels = ["hot wet", "hot dry", "cold wet", "cold dry"] * 10, [0, 1, 1, 0] * 10
    model = firth.SVM(kernel=kernel, word_ngrams=1, char_ngrams=0).fit(
        texts, labels, groups=range(40)
    )
    assert model.score(texts, labels) == 1


@pytest.mark.parametrize("exclusive", [True, False])
def test_the_fasttext_step_equals_a_numpy_reference(exclusive):
    rng = np.random.default_rng(1)
    inputs, outputs = (padded_copy(rng.normal(0, 0.3, (rows, 10))) for rows in (30, 8))
    embed, score = inputs.astype(float), outputs.astype(float)
    targets = (
        np.eye(8, dtype=bool)[rng.integers(0, 8, 40)] if exclusive else rng.random((40, 8)) < 0.3
    )
    layer, steps = (
        OutputLayer(outputs, "softmax", np.ones(8)),
        (np.arange(40), np.full(40, 0.1, np.float32)),
    )
    with layer.scratch() as scratch:
        kernels.rowsgd.labelled(
            inputs, padded(2, 10), ROWS.arrays, targets, exclusive, *steps, layer.outputs, scratch
        )
    for x, target in zip(X, targets, strict=False):
        odds = np.exp(score @ (x @ embed))
        step = 0.1 * (target - odds / (odds.sum() if exclusive else 1 + odds))
        embed, score = embed + np.outer(x, step @ score), score + np.outer(step, x @ embed)
    np.testing.assert_allclose(np.vstack([inputs, outputs]), np.vstack([embed, score]), atol=1e-4)


def test_memory_based_distances_are_sums_of_gain_ratios():
    symbols = np.random.default_rng(2).integers(0, [2, 3, 7], (240, 3))
    labels = (symbols[:, 0] + (symbols[:, 2] > 3) + (Y == 0)) % 3
    splits = [-(p * np.log(p)).sum() for p in (np.bincount(column) / 240 for column in symbols.T)]
    ratios = mutual_info_classif(symbols, labels, discrete_features=True) / splits
    query = ["1", "2", "unseen"]
    neighbours = (
        firth.MemoryBasedClassifier(k=2, keep_texts=True)
        .fit(symbols, labels)
        .explain(query)
        .neighbours
    )
    expected = [ratios @ (np.array(n.text.split(", ")) != query) for n in neighbours]
    assert [neighbour.distance for neighbour in neighbours] == pytest.approx(expected, abs=1e-6)
    assert expected[0] == pytest.approx(ratios[2])


def test_memory_based_ties_follow_timbl():
    def label(*rows):
        model = firth.MemoryBasedClassifier().fit(
            [list(row[:2]) for row in rows], [row[2] for row in rows]
        )
        return model.predict([["a", "b"]])[0]

    assert label("abX", "abY", "acY", "deX", "deX") == "Y"  # the next distance settles it
    assert label("abX", "abY", "acZ", "deY", "deY", "deX") == "Y"  # or else the commoner class
    assert label("abY", "abX", "deZ") == "Y"  # or else the one seen first


def test_timbls_own_results(shared, run):
    folder = shared / "data" / "tagging"
    run("train", "memory-based", folder / "dimin" / "dimin.train", "-o", "m")
    figures = json.loads(run("evaluate", "m", folder / "dimin" / "dimin.test", "--json").stdout)
    assert (round(figures["accuracy"] * figures["rows"]), figures["rows"]) == (919, 950)
    run("train", "memory-based", folder / "ppattach" / "training", "--features", "2-5", "-o", "m")
    figures = json.loads(run("evaluate", "m", folder / "ppattach" / "test", "--json").stdout)
    assert round(100 * figures["accuracy"], 1) >= 81.4


def test_a_number_is_fitted_by_hubers_loss():
    dense = np.column_stack([ROWS.to_dense(), np.full(len(ROWS), solver.BIAS)]).astype(float)
    numbers = dense[:, :5].sum(axis=1) + np.random.default_rng(0).standard_t(2, len(dense))
    task = replace(TASK, target=Number(numbers[:, None]), folds=np.full(len(dense), -1))

    def cost(w):
        return w @ w / 2 + 2 * 0.5 * task.weights @ special.huber(HUBER, dense @ w - numbers)

    expected = optimize.minimize(cost, np.zeros(dense.shape[1])).x
    weights = solver.fit_margins(ROWS, task, "squared-hinge", 0.5).weights[:, 0]
    np.testing.assert_allclose(weights[:-1], expected[:-1], atol=0.03)
