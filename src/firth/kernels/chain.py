"""A linear chain of tags: training it as a conditional random field, and Viterbi decoding.

Rows of scores are padded to a multiple of eight. A matrix of transitions has a row for each tag
and one more for the start of a sentence; its column after the last tag is the sentence's end.
"""

from typing import NamedTuple

import numpy as np

from firth.kernels.jit import inline, kernel
from firth.kernels.linear import Sparse
from firth.kernels.simd import (
    WIDTH,
    add_scaled,
    clear,
    exp,
    fma,
    if_less,
    load,
    prefetch_row,
    row_of,
    splat,
    sqrt,
    store,
    total,
)

_NEGLIGIBLE = 1e-9  # a tag less likely than this passes nothing on
_LEAST_EMISSION = -12.0  # below a word's best, so that the valid sequences never all die out
_SETTLED = 1e-5  # a squared gradient below this is not worth applying


class Chain(NamedTuple):
    weights: np.ndarray  # features by tags
    squares: np.ndarray  # for each feature and block of eight tags, its summed squared gradients
    transitions: np.ndarray
    transition_squares: np.ndarray
    allowed: np.ndarray  # 1 for a transition that may be made, or else 0


class Work(NamedTuple):
    """Room for the longest sentence, and for the transitions."""

    emissions: np.ndarray
    forward: np.ndarray
    backward: np.ndarray  # two rows
    factors: np.ndarray
    counts: np.ndarray
    kept: np.ndarray  # for each entry of the sentence's features, its value after dropout


@inline
def _dot(a: int, b: int, width: int) -> float:
    sums = splat(0.0)
    for column in range(0, width, WIDTH):
        sums = fma(load(a, column), load(b, column), sums)
    return total(sums)


@inline
def _normalize(row: int, width: int) -> None:
    sums = splat(0.0)
    for column in range(0, width, WIDTH):
        sums = sums + load(row, column)
    scale = splat(1.0) / splat(total(sums) + 1e-30)
    for column in range(0, width, WIDTH):
        store(row, column, load(row, column) * scale)


@inline
def _multiply(out: int, a: int, b: int, width: int) -> None:
    for column in range(0, width, WIDTH):
        store(out, column, load(a, column) * load(b, column))


@inline
def _emit(
    x: Sparse, token: int, kept: np.ndarray, first: int, weights: np.ndarray, out: int
) -> None:
    width = weights.shape[1]
    for i in range(x.starts[token + 1], x.starts[min(token + 2, len(x.starts) - 1)]):
        prefetch_row(row_of(weights, x.columns[i]), width)
    for column in range(0, width, WIDTH):
        sums = splat(0.0)
        for i in range(x.starts[token], x.starts[token + 1]):
            row = row_of(weights, x.columns[np.uint64(i)])
            sums = fma(load(row, column), kept[np.uint64(i - first)], sums)
        store(out, column, sums)


@inline
def _pass_on(work: Work, t: int, tags: int, out: int) -> None:
    for tag in range(tags):
        if work.forward[t, tag] > _NEGLIGIBLE:
            add_scaled(out, row_of(work.factors, tag), work.forward[t, tag], work.factors.shape[1])


@inline
def _forward(work: Work, length: int, tags: int) -> None:
    """Each row of `forward` becomes the tags' probabilities, given the words so far."""
    width = work.factors.shape[1]
    for t in range(length):
        row = row_of(work.forward, t)
        clear(row, width)
        if t == 0:
            add_scaled(row, row_of(work.factors, tags), 1.0, width)
        else:
            _pass_on(work, t - 1, tags, row)
        _multiply(row, row, row_of(work.emissions, t), width)
        work.forward[t, tags] = 0  # the end is no tag
        _normalize(row, width)


@inline
def _backward(work: Work, length: int, tags: int) -> None:
    """Turn `forward` into each tag's probability given all the words, and count the transitions.

    Each row follows from the next alone, so there are no backward messages to keep.
    """
    width, ratios, sums = work.factors.shape[1], row_of(work.backward, 0), row_of(work.backward, 1)
    for tag in range(tags):
        work.forward[length - 1, tag] *= work.factors[tag, tags]
    _normalize(row_of(work.forward, length - 1), width)
    for tag in range(tags):
        work.counts[tag, tags] += work.forward[length - 1, tag]
    for t in range(length - 2, -1, -1):
        clear(sums, width)
        _pass_on(work, t, tags, sums)
        for column in range(0, width, WIDTH):
            after = load(row_of(work.forward, t + 1), column)
            store(ratios, column, after / (load(sums, column) + 1e-30))
        for tag in range(tags):
            share, factors, counts = (
                work.forward[t, tag],
                row_of(work.factors, tag),
                row_of(work.counts, tag),
            )
            work.forward[t, tag] = 0
            if share > _NEGLIGIBLE:
                for column in range(0, width, WIDTH):
                    pairs = load(factors, column) * load(ratios, column)
                    store(counts, column, fma(pairs, share, load(counts, column)))
                work.forward[t, tag] = share * _dot(factors, ratios, width)
    add_scaled(row_of(work.counts, tags), row_of(work.forward, 0), 1.0, width)


@inline
def _set_factors(chain: Chain, work: Work) -> None:
    for tag in range(len(chain.transitions)):
        for column in range(0, chain.transitions.shape[1], WIDTH):
            factors = exp(load(row_of(chain.transitions, tag), column))
            store(
                row_of(work.factors, tag),
                column,
                factors * load(row_of(chain.allowed, tag), column),
            )


@inline
def _learn_transitions(chain: Chain, work: Work, rate: float) -> None:
    for tag in range(len(chain.transitions)):
        counts, weights = row_of(work.counts, tag), row_of(chain.transitions, tag)
        squares = row_of(chain.transition_squares, tag)
        for column in range(0, chain.transitions.shape[1], WIDTH):
            gradient = load(counts, column)
            square = fma(gradient, gradient, load(squares, column))
            store(squares, column, square)
            store(weights, column, load(weights, column) - gradient * rate / sqrt(square))
            store(counts, column, splat(0.0))
    _set_factors(chain, work)


@inline
def _learn_token(
    x: Sparse, token: int, first: int, chain: Chain, work: Work, errors: int, rate: float
) -> None:
    """AdaGrad, on only those blocks of eight tags in which there is something to learn."""
    for block in range(chain.squares.shape[1]):
        gradient = load(errors, block * WIDTH)
        size = total(gradient * gradient)
        if size < _SETTLED:
            continue
        for i in range(x.starts[token], x.starts[token + 1]):
            feature, value = x.columns[np.uint64(i)], work.kept[np.uint64(i - first)]
            chain.squares[np.uint64(feature), block] += size * value * value
            step = -rate * value / np.sqrt(chain.squares[np.uint64(feature), block])
            row = row_of(chain.weights, feature)
            store(row, block * WIDTH, fma(gradient, step, load(row, block * WIDTH)))


@kernel
def train(
    x: Sparse, offsets: np.ndarray, gold: np.ndarray, order: np.ndarray, chain: Chain, work: Work,
    masks: np.ndarray, draws: np.ndarray, rate: float, margin: float,
) -> float:  # fmt: skip
    """One step for each sentence in `order`. Returns the summed surprise of the right tags.

    Sentence i's features are multiplied by `masks` from `draws[i]` on, which is their dropout.
    Every wrong tag is given `margin` to start with, so the right one has to win clearly.
    """
    tags, width, loss = len(chain.transitions) - 1, chain.weights.shape[1], 0.0
    _set_factors(chain, work)
    for turn, sentence in enumerate(order):
        start, length = offsets[sentence], offsets[sentence + 1] - offsets[sentence]
        first = x.starts[start]
        for i in range(x.starts[start + length] - first):
            work.kept[i] = x.values[np.uint64(first + i)] * masks[np.uint64(draws[turn] + i)]
        for t in range(length):
            row = row_of(work.emissions, t)
            _emit(x, start + t, work.kept, first, chain.weights, row)
            work.emissions[t, gold[start + t]] -= margin
            highest = work.emissions[t, 0]
            for tag in range(1, tags):
                highest = max(highest, work.emissions[t, tag])
            for column in range(0, width, WIDTH):
                score = load(row, column) - highest
                store(row, column, exp(if_less(score, _LEAST_EMISSION, _LEAST_EMISSION, score)))
        _forward(work, length, tags)
        _backward(work, length, tags)
        before = tags
        for t in range(length):
            tag = gold[start + t]
            loss -= np.log(work.forward[t, tag] + 1e-9)
            work.forward[t, tag] -= 1
            work.counts[before, tag] -= 1
            before = tag
            _learn_token(x, start + t, first, chain, work, row_of(work.forward, t), rate)
        work.counts[before, tags] -= 1
        _learn_transitions(chain, work, rate)
    return loss


@kernel
def viterbi(
    scores: np.ndarray, offsets: np.ndarray, transitions: np.ndarray, back: np.ndarray,
    best: np.ndarray,
) -> None:  # fmt: skip
    """Each sentence's best tags, given its rows of scores, which are used up.

    A transition that may not be made has a score of minus infinity.
    """
    tags, width = len(transitions) - 1, scores.shape[1]
    for sentence in range(len(offsets) - 1):
        start, end = offsets[sentence], offsets[sentence + 1]
        if start == end:
            continue
        add_scaled(row_of(scores, start), row_of(transitions, tags), 1.0, width)
        for t in range(start + 1, end):
            for column in range(0, width, WIDTH):
                highest, source = splat(-np.inf), splat(0.0)
                for tag in range(tags):
                    score = load(row_of(transitions, tag), column) + scores[t - 1, tag]
                    source = if_less(highest, score, tag, source)
                    highest = if_less(highest, score, score, highest)
                store(row_of(back, t - start), column, source)
                store(row_of(scores, t), column, load(row_of(scores, t), column) + highest)
        last = 0
        for tag in range(tags):
            scores[end - 1, tag] += transitions[tag, tags]
            last = tag if scores[end - 1, tag] > scores[end - 1, last] else last
        for t in range(end - 1, start - 1, -1):
            best[t] = last
            last = int(back[t - start, last]) if t > start else 0
