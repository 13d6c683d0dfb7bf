"""One step of row SGD: some hidden rows learn to predict one target, under any loss.

The hidden rows share the target and its negatives, so a step is three small matrix products:
scores = H O', then H += G O and O += G' H for the loss's gradient G. Output rows are taken six
at a time, a *tile*, so that their sums and gradients stay in registers.
"""

import math
from typing import NamedTuple

import numpy as np

from firth.kernels.jit import inline
from firth.kernels.simd import WIDTH, exp, load, prefetch_row, row_of, splat, store, total
from firth.kernels.tiles import TILE, score, score_apart, update, update_apart

NEGATIVE, NCE, HIERARCHICAL, SOFTMAX = range(4)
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
    targets: np.ndarray  # their output rows, where they do not share one
    ahead: np.ndarray  # and then the negatives of the next step
    own: np.ndarray  # this thread's copy of the busiest output rows, which come first
    own_inputs: np.ndarray  # and of the busiest input rows
    spare: np.ndarray  # rows of zeros to fill a tile
    tiles: np.ndarray  # the output row in each lane of each tile
    terms: np.ndarray  # each lane's label, weight, and shift of its score
    scores: np.ndarray  # (BLOCK, 8 * tiles); then the gradients, in place
    loss: np.ndarray  # the sum of the losses measured, and their number


_LABEL, _WEIGHT, _SHIFT = range(3)


@inline
def own_or_shared(own: np.ndarray, shared: np.ndarray, row: int) -> int:
    mine, theirs = row_of(own, row), row_of(shared, row)
    return theirs + (mine - theirs) * (row < len(own))  # no branch to mispredict


@inline
def prefetch_step(
    outputs: Outputs, target: int, noise: np.ndarray, at: int, own: np.ndarray
) -> None:
    """Start fetching the output rows of a step to come; they are rarely in the cache."""
    weights, width = outputs.weights, outputs.weights.shape[1]
    if outputs.loss == HIERARCHICAL:
        for i in range(outputs.path_starts[target], outputs.path_starts[target + 1]):
            if outputs.paths[i] >> 1 >= len(own):
                prefetch_row(row_of(weights, outputs.paths[i] >> 1), width)
    elif outputs.loss != SOFTMAX:
        prefetch_row(own_or_shared(own, weights, target), width)
        for k in range(outputs.fresh):
            prefetch_row(own_or_shared(own, weights, noise[at, k]), width)


@inline
def learn(
    count: int,
    at_once: int,
    outputs: Outputs,
    target: int,
    noise: np.ndarray,
    at: int,
    rate: float,
    measure: bool,
    scratch: Scratch,
) -> None:
    """Descend on the loss of `target` given each of the first `count` hidden rows.

    The negatives are `noise[at]`. Outputs move after every `at_once` rows: one, or all.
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
            scratch.tiles[0, lane] = own_or_shared(scratch.own, outputs.weights, row)
        _score_tile(count, 0, scratch)
        _logistic_gradients(count, rate, measure, scratch)
        for i in range(0, count, at_once):
            _update_tile(i, at_once, 0, outputs.learning, scratch)


@inline
def learn_apart(
    count: int,
    outputs: Outputs,
    noise: np.ndarray,
    at: int,
    ahead: int,
    rate: float,
    measure: bool,
    scratch: Scratch,
) -> None:
    """Take a step of negative sampling in which each hidden row has its own target.

    They share `noise[at]`, which must fit one tile. `noise[ahead]` is fetched meanwhile.
    """
    terms, scores, width = scratch.terms, scratch.scores, scratch.spare.shape[1]
    terms[_LABEL, 0] = terms[_WEIGHT, 0] = 1
    for k in range(TILE - 1):
        scratch.tiles[0, k + 1] = row_of(scratch.spare, k)
    for k in range(noise.shape[1]):
        scratch.tiles[0, k + 1] = own_or_shared(scratch.own, outputs.weights, noise[at, k])
        scratch.ahead[k] = own_or_shared(scratch.own, outputs.weights, noise[ahead, k])
        terms[_WEIGHT, k + 1] = 1
    targets, hidden, into = (
        row_of(scratch.targets, 0),
        row_of(scratch.hidden, 0),
        row_of(scratch.into, 0),
    )
    tile, out, step = row_of(scratch.tiles, 0), row_of(scores, 0), scores.strides[0]
    score_apart(targets, hidden, count, tile, out, step, width)
    for i in range(count):
        for lane in range(1, TILE):
            if scratch.tiles[0, lane] == scratch.targets[i]:
                scores[i, lane] = -30  # a target is not its own negative: no loss, and no gradient
    _logistic_gradients(count, rate, measure, scratch)
    update_apart(targets, hidden, into, count, tile, out, step, width, row_of(scratch.ahead, 0))
    scratch.loss[1] += count * measure


@inline
def _logistic_gradients(count: int, rate: float, measure: bool, scratch: Scratch) -> None:
    """Replace the scores by the logistic loss's gradients."""
    if measure:
        _measure_logistic(count, scratch)
    terms = scratch.terms
    labels, shifts = load(row_of(terms, _LABEL), 0), load(row_of(terms, _SHIFT), 0)
    rates = load(row_of(terms, _WEIGHT), 0) * rate
    for i in range(count):
        scores = row_of(scratch.scores, i)
        store(scores, 0, (labels - 1.0 / (1.0 + exp(shifts - load(scores, 0)))) * rates)


@inline
def _measure_logistic(count: int, scratch: Scratch) -> None:
    terms = scratch.terms
    for i in range(count):
        product = 1.0  # to take one logarithm for the tile
        for lane in range(TILE):
            wrong = (scratch.scores[i, lane] - terms[_SHIFT, lane]) * (1 - 2 * terms[_LABEL, lane])
            scratch.loss[0] += terms[_WEIGHT, lane] * (wrong + abs(wrong)) / 2
            product *= 1 + terms[_WEIGHT, lane] * math.exp(np.float32(-abs(wrong)))
        scratch.loss[0] += math.log(product)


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
        _update_tile(0, count, tile, outputs.learning, scratch)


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
        _update_tile(0, 1, tile, outputs.learning, scratch)


@inline
def _score_tile(count: int, tile: int, scratch: Scratch) -> None:
    hidden, rows, scores = row_of(scratch.hidden, 0), row_of(scratch.tiles, tile), scratch.scores
    out = row_of(scores, 0) + 4 * WIDTH * tile
    score(hidden, count, rows, out, scores.strides[0], scratch.spare.shape[1])


@inline
def _update_tile(first: int, count: int, tile: int, learning: bool, scratch: Scratch) -> None:
    hidden, into = row_of(scratch.hidden, first), row_of(scratch.into, first)
    rows, width = row_of(scratch.tiles, tile), scratch.spare.shape[1]
    gradients, step = row_of(scratch.scores, first) + 4 * WIDTH * tile, scratch.scores.strides[0]
    update(hidden, into, count, rows, gradients, step, width, learning)
