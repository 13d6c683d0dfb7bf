"""One step of row SGD: some hidden rows learn to predict one target, under any loss.

The hidden rows share the target and its negatives, so a step is three small matrix products:
scores = H O', then H += G O and O += G' H for the loss's gradient G. Output rows are taken six
at a time, a *tile*, so that their sums and gradients stay in sixteen vector registers.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from firth.kernels.jit import inline
from firth.kernels.simd import (
    WIDTH,
    exp,
    fma,
    fold,
    fold_halves,
    load,
    prefetch_row,
    row_of,
    splat,
    store,
    total,
)

NEGATIVE, NCE, HIERARCHICAL, SOFTMAX = range(4)
TILE = 6
BLOCK = 10  # the most hidden rows in a step; more would make one update of an output too large


class Outputs(NamedTuple):
    """The output layer, and what its loss needs."""

    weights: np.ndarray
    loss: int
    learning: bool  # False while inferring a document
    fresh: int  # how many of a step's negatives, the first, have not been used lately
    log_noise: np.ndarray  # NCE: log(k * Pn(word))
    path_starts: np.ndarray  # hierarchical: each word's stretch of `paths`
    paths: np.ndarray  # 2 * node + branch taken


class Scratch(NamedTuple):
    """One thread's working arrays."""

    hidden: np.ndarray  # the rows in this step
    into: np.ndarray  # the rows that their updates are added to, often the same ones
    own: np.ndarray  # this thread's copy of the busiest output rows, which come first
    spare: np.ndarray  # rows of zeros to fill a tile, then two to hold updates
    tiles: np.ndarray  # the output row in each lane of each tile
    terms: np.ndarray  # each lane's label, weight, and shift of its score
    scores: np.ndarray  # (BLOCK, 8 * tiles); then the gradients, in place
    loss: np.ndarray  # the sum of the losses measured, and their number


_LABEL, _WEIGHT, _SHIFT = range(3)


@inline
def prefetch_step(outputs: Outputs, target: int, noise: np.ndarray, at: int, own: int) -> None:
    """Start fetching the output rows of a step to come; they are rarely in the cache."""
    weights, width = outputs.weights, outputs.weights.shape[1]
    if outputs.loss == HIERARCHICAL:
        for i in range(outputs.path_starts[target], outputs.path_starts[target + 1]):
            if outputs.paths[i] >> 1 >= own:
                prefetch_row(row_of(weights, outputs.paths[i] >> 1), width)
    elif outputs.loss != SOFTMAX:
        prefetch_row(row_of(weights, target), width)
        for k in range(outputs.fresh):
            prefetch_row(row_of(weights, noise[at, k]), width)


@inline
def learn(
    count: int,
    outputs: Outputs,
    target: int,
    noise: np.ndarray,
    at: int,
    rate: float,
    measure: bool,
    scratch: Scratch,
) -> None:
    """Descend on the loss of `target` given each of the first `count` hidden rows.

    The negatives are `noise[at]`.
    """
    if outputs.loss == SOFTMAX:
        learn_softmax(count, outputs, target, rate, measure, scratch)
        return
    first, size = 0, 1 + noise.shape[1]
    if outputs.loss == HIERARCHICAL:
        first = outputs.path_starts[target]
        size = outputs.path_starts[target + 1] - first
    if measure:
        scratch.loss[1] += count
    terms = scratch.terms
    # The other three losses are sums of logistic terms, so each tile is a whole step by itself.
    for start in range(0, size, TILE):
        for lane in range(TILE):
            i = start + lane
            if i >= size:
                scratch.tiles[0, lane], terms[_WEIGHT, lane] = row_of(scratch.spare, lane), 0
                continue
            if outputs.loss == HIERARCHICAL:
                row, label = outputs.paths[first + i] >> 1, outputs.paths[first + i] & 1
            else:
                row, label = (noise[at, i - 1], 0) if i else (target, 1)
            if outputs.loss == NCE:
                terms[_SHIFT, lane] = outputs.log_noise[row]
            terms[_LABEL, lane] = label
            terms[_WEIGHT, lane] = not (outputs.loss == NEGATIVE and i and row == target)
            mine, shared = row_of(scratch.own, row), row_of(outputs.weights, row)
            scratch.tiles[0, lane] = mine if row < len(scratch.own) else shared
        _score_tile(count, 0, scratch)
        if measure:
            _measure_logistic(count, scratch)
        labels, shifts = load(row_of(terms, _LABEL), 0), load(row_of(terms, _SHIFT), 0)
        rates = load(row_of(terms, _WEIGHT), 0) * rate
        for i in range(count):
            scores = row_of(scratch.scores, i)
            store(scores, 0, (labels - 1.0 / (1.0 + exp(shifts - load(scores, 0)))) * rates)
        _update_tile(count, 0, outputs.learning, scratch)


@inline
def _measure_logistic(count: int, scratch: Scratch) -> None:
    terms = scratch.terms
    for i in range(count):
        for lane in range(TILE):
            wrong = (scratch.scores[i, lane] - terms[_SHIFT, lane]) * (1 - 2 * terms[_LABEL, lane])
            softplus = (wrong + abs(wrong)) / 2 + math.log1p(math.exp(-abs(wrong)))
            scratch.loss[0] += terms[_WEIGHT, lane] * softplus


@inline
def learn_softmax(
    count: int, outputs: Outputs, target: int, rate: float, measure: bool, scratch: Scratch
) -> None:
    """The exact loss. Every output row takes part, and `scratch.tiles` already lists them."""
    size, tiles = len(outputs.weights), len(scratch.tiles)
    for tile in range(tiles):
        _score_tile(count, tile, scratch)
    place = target // TILE * WIDTH + target % TILE
    for i in range(count):
        scores, row = scratch.scores[i], row_of(scratch.scores, i)
        top = scores[0]
        for tile in range(tiles):
            for lane in range(min(TILE, size - tile * TILE)):
                top = max(top, scores[tile * WIDTH + lane])
        lead = scores[place] - top
        for tile in range(tiles):
            store(row, tile * WIDTH, exp(load(row, tile * WIDTH) - top))
            for lane in range(min(TILE, size - tile * TILE), WIDTH):
                scores[tile * WIDTH + lane] = 0
        sums = splat(0.0)
        for tile in range(tiles):
            sums = sums + load(row, tile * WIDTH)
        partition = total(sums)
        for tile in range(tiles):
            store(row, tile * WIDTH, load(row, tile * WIDTH) * (-rate / partition))
        scores[place] += rate
        if measure:
            scratch.loss[0] += math.log(partition) - lead
            scratch.loss[1] += 1
    for tile in range(tiles):
        _update_tile(count, tile, outputs.learning, scratch)


@inline
def learn_each(outputs: Outputs, labels: np.ndarray, rate: float, scratch: Scratch) -> None:
    """A logistic loss for every output, given one hidden row. `scratch.tiles` lists them."""
    scores = row_of(scratch.scores, 0)
    for tile in range(len(scratch.tiles)):
        _score_tile(1, tile, scratch)
        store(scores, tile * WIDTH, -rate / (1.0 + exp(0.0 - load(scores, tile * WIDTH))))
        for lane in range(TILE):
            if tile * TILE + lane >= len(labels):
                scratch.scores[0, tile * WIDTH + lane] = 0
            elif labels[tile * TILE + lane]:
                scratch.scores[0, tile * WIDTH + lane] += rate
        _update_tile(1, tile, outputs.learning, scratch)


@inline
def _six(matrix: np.ndarray, i: int, at: int) -> Any:
    row = matrix[i]
    return row[at], row[at + 1], row[at + 2], row[at + 3], row[at + 4], row[at + 5]


@inline
def _score_tile(count: int, tile: int, scratch: Scratch) -> None:
    """Each hidden row's dot product with the six output rows of a tile.

    Here and in the update, hidden rows go in pairs. That halves the loads and stores of output
    rows, which would otherwise take longer than the arithmetic.
    """
    rows, width, zero = _six(scratch.tiles, tile, 0), scratch.spare.shape[1], splat(0.0)
    for i in range(0, count - 1, 2):
        one, two = scratch.hidden[i], scratch.hidden[i + 1]
        a0 = a1 = a2 = a3 = a4 = a5 = b0 = b1 = b2 = b3 = b4 = b5 = zero
        for column in range(0, width, WIDTH):
            a, b = load(one, column), load(two, column)
            a0, b0 = _add_both(load(rows[0], column), a, a0, b, b0)
            a1, b1 = _add_both(load(rows[1], column), a, a1, b, b1)
            a2, b2 = _add_both(load(rows[2], column), a, a2, b, b2)
            a3, b3 = _add_both(load(rows[3], column), a, a3, b, b3)
            a4, b4 = _add_both(load(rows[4], column), a, a4, b, b4)
            a5, b5 = _add_both(load(rows[5], column), a, a5, b, b5)
        store(row_of(scratch.scores, i), tile * WIDTH, _totals(a0, a1, a2, a3, a4, a5))
        store(row_of(scratch.scores, i + 1), tile * WIDTH, _totals(b0, b1, b2, b3, b4, b5))
    if count % 2:
        one = scratch.hidden[count - 1]
        a0 = a1 = a2 = a3 = a4 = a5 = zero
        for column in range(0, width, WIDTH):
            a = load(one, column)
            a0, a1 = _add_both(a, load(rows[0], column), a0, load(rows[1], column), a1)
            a2, a3 = _add_both(a, load(rows[2], column), a2, load(rows[3], column), a3)
            a4, a5 = _add_both(a, load(rows[4], column), a4, load(rows[5], column), a5)
        store(row_of(scratch.scores, count - 1), tile * WIDTH, _totals(a0, a1, a2, a3, a4, a5))


@inline
def _add_both(shared: Any, a: Any, sum_a: Any, b: Any, sum_b: Any) -> Any:
    return fma(shared, a, sum_a), fma(shared, b, sum_b)


@inline
def _totals(s0: Any, s1: Any, s2: Any, s3: Any, s4: Any, s5: Any) -> Any:
    """Six sums across lanes at once, each ending in its own lane."""
    last = fold(s4, s5)
    return fold_halves(fold(fold(s0, s1), fold(s2, s3)), fold(last, last))


@inline
def _update_tile(count: int, tile: int, learning: bool, scratch: Scratch) -> None:
    """Move the output rows along the hidden rows, and the hidden rows along the output rows."""
    rows, width, zero = _six(scratch.tiles, tile, 0), scratch.spare.shape[1], splat(0.0)
    held_one, held_two = row_of(scratch.spare, TILE), row_of(scratch.spare, TILE + 1)
    pairs = count // 2 if learning else 0
    for i in range(0, 2 * pairs, 2):
        one, two = scratch.hidden[i], scratch.hidden[i + 1]
        into_one, into_two = scratch.into[i], scratch.into[i + 1]
        f, g = _six(scratch.scores, i, tile * WIDTH), _six(scratch.scores, i + 1, tile * WIDTH)
        # Two passes, since twelve gradients leave too few registers for both updates at once.
        # Each must see the other side's old values, or rows feed on themselves and blow up.
        for column in range(0, width, WIDTH):
            a = b = zero
            for lane in range(TILE):
                a, b = _add_both(load(rows[lane], column), f[lane], a, g[lane], b)
            store(held_one, column, a)
            store(held_two, column, b)
        for column in range(0, width, WIDTH):
            a, b = load(one, column), load(two, column)
            for lane in range(TILE):
                store(
                    rows[lane], column, fma(g[lane], b, fma(f[lane], a, load(rows[lane], column)))
                )
            store(into_one, column, load(into_one, column) + load(held_one, column))
            store(into_two, column, load(into_two, column) + load(held_two, column))
    for i in range(2 * pairs, count):
        one, into_one, f = scratch.hidden[i], scratch.into[i], _six(scratch.scores, i, tile * WIDTH)
        for column in range(0, width, WIDTH):
            a, moved_a = load(one, column), load(into_one, column)
            for lane in range(TILE):
                output = load(rows[lane], column)
                moved_a = fma(f[lane], output, moved_a)
                if learning:
                    store(rows[lane], column, fma(f[lane], a, output))
            store(into_one, column, moved_a)
