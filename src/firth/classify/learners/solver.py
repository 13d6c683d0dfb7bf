"""The sparse linear engine: every class in every fold, solved eight problems at a time."""

from collections.abc import Callable
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from firth import kernels
from firth.classify.target import HUBER, Number
from firth.classify.task import NEVER, Task
from firth.core import progress
from firth.core.aligned import padded, padded_width
from firth.core.errors import flag, warn
from firth.core.parallel import in_threads
from firth.encode.rows import Rows

Loss = Literal["squared-hinge", "hinge", "logistic"]
# Solves a block of problems, given the state of its rows. Returns weights and held-out scores.
Solve = Callable[[np.ndarray, np.random.Generator], tuple[np.ndarray, np.ndarray]]

LANES = 8
BIAS = 0.5  # the value of a constant feature, whose weight stands in for a bias
_MOST_PASSES = 1000
_SMOOTHING = 0.25  # added to each count in a naive-Bayes ratio


class Fitted(NamedTuple):
    weights: np.ndarray  # features and then a bias, by outputs
    held_out: np.ndarray  # each row's scores from a training that did not see it


def fit_margins(rows: Rows, task: Task, loss: Loss, c: float, counted: int = 0) -> Fitted:
    """Minimize |w|^2 / 2 + c * the sum of the losses, for each class against the rest.

    A number has Huber's loss, whatever the `loss` for classes.
    The first `counted` features are scaled by the roots of their naive-Bayes log-count ratios,
    which does better across tasks than the ratios themselves.
    """
    rows = rows.with_constant(BIAS)
    held = rows.take(task.held)
    unscaled = np.concatenate(
        [run.sums(run.values**2 * (run.columns >= counted)) for run in rows.runs()]
    )[:, None]

    def solve(state: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        codes = kernels.linear
        problems = codes.Problems(padded(rows.width, LANES * (1 + bool(counted))), state)
        scaled = _scale_by_ratios(rows, problems, counted) if counted else 0
        _part(state, codes.SQUARED_LENGTH)[:] = unscaled + scaled
        _converge(partial(codes.descend, rows.arrays), problems, _code(loss, task), c, random)
        return problems.weights, held.times(problems.weights, LANES)

    return _with_bias(_one_against_rest(task, rows.width, solve))


def fit_perceptron(rows: Rows, task: Task, epochs: int, *, averaged: bool) -> Fitted:
    rows = rows.with_constant(BIAS)
    held = rows.take(task.held)

    def solve(state: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        weights = padded(rows.width, 2 * LANES)
        problems = kernels.linear.Problems(weights, state)
        for epoch in range(epochs):
            order = random.permutation(len(rows))
            kernels.linear.perceptron_pass(rows.arrays, problems, order, epoch * len(rows))
        if averaged:
            weights[:, :LANES] -= weights[:, LANES:] / (epochs * len(rows))
        return weights, held.times(weights, LANES)

    return _with_bias(_one_against_rest(task, rows.width, solve))


def fit_kernel(gram: np.ndarray, task: Task, loss: Loss, c: float) -> Fitted:
    """Solve the same problem as `fit_margins`, from a padded kernel matrix, which it changes."""
    gram += BIAS**2
    size = len(gram)

    def solve(state: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        codes = kernels.linear
        weights = padded(padded_width(size) + 1, LANES)
        _part(state, codes.SQUARED_LENGTH)[:] = gram.diagonal()[:, None]
        _converge(
            partial(codes.descend_gram, gram),
            codes.Problems(weights, state),
            _code(loss, task),
            c,
            random,
        )
        scores = (gram @ weights[:-1])[task.held]
        weights[size] = BIAS * weights.sum(axis=0)
        return weights[: size + 1], scores

    return _with_bias(_one_against_rest(task, size + 1, solve))


def _code(loss: Loss, task: Task) -> int:
    name = "huber" if isinstance(task.target, Number) else loss
    return getattr(kernels.linear, name.upper().replace("-", "_"))


def _part(state: np.ndarray, start: int) -> np.ndarray:
    return state[:, start : start + LANES]


def _with_bias(fitted: Fitted) -> Fitted:
    fitted.weights[-1] *= BIAS
    return fitted


def _one_against_rest(task: Task, width: int, solve: Solve) -> Fitted:
    outputs, splits = task.target.outputs, task.splits
    # A number is stretched to the kernel's units, in which its tolerance is small.
    stretch = kernels.linear.HUBER_ERROR / HUBER if isinstance(task.target, Number) else 0
    # A class's folds share a block, since they have the same hard rows.
    problems = [(output, split) for output in range(outputs.shape[1]) for split in splits]
    blocks = [problems[at : at + LANES] for at in range(0, len(problems), LANES)]
    costs = {split: task.trains(split) * task.weights for split in splits}
    # A block has 24 floats for each feature and 64 for each row.
    each, shared = (
        4 * (24 * width + 64 * len(outputs)),
        outputs.shape[1] * (10 * width + 8 * len(outputs)),
    )
    threads = task.threads_for(
        each, shared, f"Give fewer rows or classes, or lower {flag('max_features')}."
    )
    weights = np.zeros((width, outputs.shape[1]), np.float32, order="F")
    held_out = np.zeros(outputs.shape)

    def work(block: list[tuple[int, int]]) -> None:
        state = padded(len(outputs), 4 * LANES)
        for lane, (output, split) in enumerate(block):
            goals = outputs[:, output]
            state[:, kernels.linear.SIGN + lane] = stretch * goals if stretch else 2 * goals - 1
            state[:, kernels.linear.COST + lane] = costs[split]
        solved, scores = solve(state, np.random.default_rng([task.seed, block[0][0]]))
        for lane, (output, split) in enumerate(block):
            if split == NEVER:
                weights[:, output] = solved[:, lane]
            else:
                held_out[task.folds == split, output] = scores[task.folds[task.held] == split, lane]

    with progress.task("training", len(problems), "models") as advance:
        for block, _ in zip(blocks, in_threads(work, blocks, threads), strict=True):
            advance(len(block))
    if stretch:
        return Fitted(weights / np.float32(stretch), held_out / stretch)
    return Fitted(weights, held_out)


def _converge(
    descend: Callable[..., None],
    problems: "kernels.linear.Problems",
    loss: int,
    c: float,
    random: np.random.Generator,
) -> None:
    codes = kernels.linear
    _part(problems.rows, codes.COST)[:] *= c
    status = np.full(len(problems.rows), codes.STILL, np.uint8)
    for _ in range(_MOST_PASSES):
        # Rows well clear of the margin sit out, but come back before the end is believed.
        order = random.permutation(np.flatnonzero(status != codes.CLEAR))
        descend(problems, loss, order, status)
        if status.max() < codes.UNSETTLED:
            if len(order) == len(status):
                return
            status[:] = codes.STILL
    warn(f"The model had not converged after {_MOST_PASSES} passes. Lower {flag('c')}.")


def _scale_by_ratios(rows: Rows, problems: "kernels.linear.Problems", counted: int) -> np.ndarray:
    """Set each feature's squared scale from how unevenly it falls between the two sides.

    Scaling a feature by r is the same as scaling its weight's updates by r^2. So the rows stay
    as they are, and each lane has ratios of its own, from its own training rows alone.
    Returns the squared length of the scaled part of each row.
    """
    codes, weights = kernels.linear, problems.weights
    codes.count_by_sign(rows.arrays, problems.rows, weights)
    weights[:counted] += _SMOOTHING
    totals = np.ones(counted, np.float32) @ weights[:counted]
    ratios = padded(rows.width, LANES)
    codes.divide_halves(weights, totals[LANES:] / totals[:LANES], ratios)
    np.abs(np.log(ratios[:counted], out=ratios[:counted]), out=ratios[:counted])
    ratios[counted:] = 0
    # A typical row keeps its length, so that c means the same with and without the ratios.
    lengths = np.concatenate([run.squared().times(ratios) for run in rows.runs()])
    typical = np.maximum(lengths.mean(axis=0), 1e-12)
    codes.set_scales(ratios, 1 / typical, weights)
    weights[counted:, LANES:] = 1
    return lengths / typical
