"""Sparse linear models, eight at a time.

Each lane is a separate two-class problem over the same rows: another class, or another fold of
cross-validation. Reading a sparse row costs more than the arithmetic, so seven come nearly free.
"""

from typing import Any, NamedTuple

import numpy as np

from firth.kernels.jit import inline, kernel
from firth.kernels.simd import (
    WIDTH,
    exp,
    fma,
    if_less,
    load,
    prefetch_row,
    row_of,
    splat,
    store,
    total,
)

HINGE, SQUARED_HINGE, LOGISTIC, HUBER = range(4)
HUBER_ERROR = 4.0  # past which that loss grows only linearly
# What `Problems.rows` holds for each row, eight lanes each. For `HUBER`, the sign is the number.
SIGN, COST, SQUARED_LENGTH, DUAL = range(0, 4 * WIDTH, WIDTH)
# What a step did to a row: it is well clear of the margin in every lane; it did not move; its
# margin moved by less than the tolerance; or by more.
CLEAR, STILL, NUDGED, UNSETTLED = range(4)
TOLERANCE = 0.05


class Sparse(NamedTuple):
    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray


class Problems(NamedTuple):
    # A feature's eight weights, then perhaps eight more numbers that share their cache line:
    # the squares of the feature's scales, or the perceptron's running sums.
    weights: np.ndarray
    rows: np.ndarray


@inline
def _dot(x: Sparse, row: int, weights: np.ndarray, column: int) -> Any:
    even = odd = splat(0.0)  # two sums, so that each addition need not wait for the last
    at, end = x.starts[row], x.starts[row + 1]
    while at + 1 < end:
        i, j = np.uint64(at), np.uint64(at + 1)
        even = fma(load(row_of(weights, x.columns[i]), column), x.values[i], even)
        odd = fma(load(row_of(weights, x.columns[j]), column), x.values[j], odd)
        at += 2
    if at < end:
        even = fma(load(row_of(weights, x.columns[at]), column), x.values[at], even)
    return even + odd


@inline
def _prefetch_entries(x: Sparse, row: int) -> None:
    start, size = x.starts[row], min(x.starts[row + 1] - x.starts[row], 512)
    prefetch_row(row_of(x.columns, start), size)
    prefetch_row(row_of(x.values, start), size)


@inline
def _add(x: Sparse, row: int, weights: np.ndarray, column: int, step: Any, scaled: bool) -> None:
    for i in range(np.uint64(x.starts[row]), np.uint64(x.starts[row + 1])):
        feature = row_of(weights, x.columns[i])
        value = load(feature, WIDTH) * x.values[i] if scaled else splat(x.values[i])
        store(feature, column, fma(step, value, load(feature, column)))


@kernel
def multiply(x: Sparse, weights: np.ndarray, out: np.ndarray) -> None:
    """out = x @ weights, for as many columns as `out` has."""
    wide = out.shape[1] // (3 * WIDTH) * (3 * WIDTH)
    for row in range(len(out)):
        for column in range(0, wide, 3 * WIDTH):
            a = b = c = splat(0.0)
            for i in range(np.uint64(x.starts[row]), np.uint64(x.starts[row + 1])):
                feature, value = row_of(weights, x.columns[i]), x.values[i]
                a = fma(load(feature, column), value, a)
                b = fma(load(feature, column + WIDTH), value, b)
                c = fma(load(feature, column + 2 * WIDTH), value, c)
            for i, sums in enumerate((a, b, c)):
                store(row_of(out, row), column + i * WIDTH, sums)
        for column in range(wide, out.shape[1], WIDTH):
            store(row_of(out, row), column, _dot(x, row, weights, column))


@kernel
def count_by_sign(x: Sparse, rows: np.ndarray, counts: np.ndarray) -> None:
    """Sum the costs of the positive rows that have each feature, and then of the negative ones."""
    for row in range(len(rows)):
        cost = load(row_of(rows, row), COST)
        positive = if_less(0.0, load(row_of(rows, row), SIGN), cost, 0.0)
        for i in range(np.uint64(x.starts[row]), np.uint64(x.starts[row + 1])):
            feature = row_of(counts, x.columns[i])
            store(feature, 0, load(feature, 0) + positive)
            store(feature, WIDTH, load(feature, WIDTH) + (cost - positive))


@kernel
def divide_halves(pairs: np.ndarray, factors: np.ndarray, out: np.ndarray) -> None:
    """out = pairs[:, :8] / pairs[:, 8:] * factors. NumPy is slow on rows this short."""
    for i in range(len(pairs)):
        ratio = load(row_of(pairs, i), 0) / load(row_of(pairs, i), WIDTH)
        store(row_of(out, i), 0, ratio * load(row_of(factors, 0), 0))


@kernel
def set_scales(scales: np.ndarray, factors: np.ndarray, weights: np.ndarray) -> None:
    """Make each row of `weights` eight zeros and then its scales times the factors."""
    for i in range(len(weights)):
        store(row_of(weights, i), 0, splat(0.0))
        store(row_of(weights, i), WIDTH, load(row_of(scales, i), 0) * load(row_of(factors, 0), 0))


@inline
def _magnitude(x: Any) -> Any:
    return if_less(x, 0.0, 0.0 - x, x)


@inline
def _logistic_dual(margin: Any, length: Any, cost: Any, old: Any) -> Any:
    """Solve dual = cost * sigmoid(t), t = -(margin + length * (dual - old)), by guarded Newton."""
    low, high = length * (old - cost) - margin, length * old - margin
    t, share = 0.0 - margin, splat(0.0)
    for _ in range(10):
        share = 1.0 / (1.0 + exp(0.0 - t))
        excess = t + margin + length * (cost * share - old)
        low, high = if_less(excess, 0.0, t, low), if_less(excess, 0.0, high, t)
        t = t - excess / (1.0 + length * cost * share * (1.0 - share))
        middle = (low + high) * 0.5
        t = if_less(t, low - 1e-4, middle, if_less(high + 1e-4, t, middle, t))
    return cost * share


@inline
def _dual_step(state: int, score: Any, loss: int) -> tuple[Any, int]:
    """Optimize one row's dual variables. Returns their signed change, and the row's status."""
    sign, cost, old = load(state, SIGN), load(state, COST), load(state, DUAL)
    length, margin = load(state, SQUARED_LENGTH), sign * score
    if loss == HUBER:
        softness, ceiling = 0.5 / (cost + 1e-20), cost * (2 * HUBER_ERROR)
        new = old + (sign - fma(softness, old, score)) / (length + softness)
        new = if_less(new, 0.0 - ceiling, 0.0 - ceiling, if_less(ceiling, new, ceiling, new))
        sign = splat(1.0)
    elif loss == LOGISTIC:
        new = _logistic_dual(margin, length, cost, old)
    else:
        softness = 0.5 / (cost + 1e-20) if loss == SQUARED_HINGE else splat(0.0)
        new = old - (fma(softness, old, margin) - 1.0) / (length + softness)
        ceiling = cost * 1e20 if loss == SQUARED_HINGE else cost
        new = if_less(new, 0.0, 0.0, if_less(ceiling, new, ceiling, new))
        if total(if_less(0.0, cost, if_less(margin, 1.05, 1.0, old), 0.0)) == 0:
            return splat(0.0), CLEAR
    moved = _magnitude(new - old) * length  # how far the row's own margin shifts
    if not total(moved) > TOLERANCE / 20:
        return splat(0.0), STILL
    store(state, DUAL, new)
    far = total(if_less(TOLERANCE, moved, 1.0, 0.0)) > 0
    return (new - old) * sign, UNSETTLED if far else NUDGED


@kernel
def descend(
    x: Sparse, problems: Problems, loss: int, order: np.ndarray, status: np.ndarray
) -> None:
    """One pass of dual coordinate descent, as in LIBLINEAR."""
    weights, scaled = problems.weights, problems.weights.shape[1] > WIDTH
    for turn, row in enumerate(order):
        # Rows come in a random order, so nothing about the next ones is in the cache.
        later = order[min(turn + 2, len(order) - 1)]
        _prefetch_entries(x, later)
        prefetch_row(row_of(problems.rows, later), 4 * WIDTH)
        score = _dot(x, row, weights, 0)
        change, status[row] = _dual_step(row_of(problems.rows, row), score, loss)
        if status[row] >= NUDGED:
            _add(x, row, weights, 0, change, scaled)


@kernel
def descend_gram(
    gram: np.ndarray, problems: Problems, loss: int, order: np.ndarray, status: np.ndarray
) -> None:
    """The same with a kernel matrix, where there is a weight for each row, not each feature."""
    weights = problems.weights
    for row in order:
        similarities = gram[row]
        a = b = c = d = splat(0.0)
        for i in range(0, gram.shape[1], 4):
            a = fma(load(row_of(weights, i), 0), similarities[np.uint64(i)], a)
            b = fma(load(row_of(weights, i + 1), 0), similarities[np.uint64(i + 1)], b)
            c = fma(load(row_of(weights, i + 2), 0), similarities[np.uint64(i + 2)], c)
            d = fma(load(row_of(weights, i + 3), 0), similarities[np.uint64(i + 3)], d)
        change, status[row] = _dual_step(row_of(problems.rows, row), a + b + c + d, loss)
        store(row_of(weights, row), 0, load(row_of(weights, row), 0) + change)


@kernel
def perceptron_pass(x: Sparse, problems: Problems, order: np.ndarray, steps: int) -> int:
    """One pass of the perceptron, after `steps` rows already seen. Returns the rows it got wrong.

    Updates are also summed times their step number, from which the average weights follow.
    """
    mistakes = 0
    for row in order:
        state = row_of(problems.rows, row)
        sign = load(state, SIGN)
        push = if_less(0.0, sign * _dot(x, row, problems.weights, 0), 0.0, load(state, COST))
        if total(push) > 0:
            mistakes += 1
            _add(x, row, problems.weights, 0, push * sign, False)
            _add(x, row, problems.weights, WIDTH, push * sign * steps, False)
        steps += 1
    return mistakes
