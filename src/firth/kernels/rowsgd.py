"""The training loops. Each chooses which input rows make a hidden row, and calls the one step.

Threads share the matrices without locks: an update is rarely lost, and it does no harm. As in
word2vec and fastText, each row of a mean gets the whole of the mean's update.
"""

from typing import NamedTuple

import numpy as np

from firth.kernels.jit import inline, kernel
from firth.kernels.linear import Sparse
from firth.kernels.sampling import Plan
from firth.kernels.simd import add_scaled, clear, prefetch_row, row_of
from firth.kernels.step import (
    BLOCK,
    Outputs,
    Scratch,
    learn,
    learn_each,
    learn_softmax,
    prefetch_step,
)


class Stretch(NamedTuple):
    """Which tokens of a plan to train on, and how fast."""

    first: int
    last: int
    rate: float  # at the first token
    decay: float  # per token
    measure_mask: int  # the loss is measured where token & mask is 0: a logarithm is dear


@inline
def _learn_token(
    count: int,
    at: int,
    plan: Plan,
    noise: np.ndarray,
    outputs: Outputs,
    stretch: Stretch,
    scratch: Scratch,
) -> None:
    ahead = min(at + 1, stretch.last - 1)
    prefetch_step(outputs, plan.words[ahead], noise, ahead, len(scratch.own))
    rate = np.float32(stretch.rate - stretch.decay * (at - stretch.first))
    learn(count, outputs, plan.words[at], noise, at, rate, at & stretch.measure_mask == 0, scratch)


@inline
def _learn_window(
    inputs: np.ndarray,
    ring: int,
    at: int,
    plan: Plan,
    noise: np.ndarray,
    outputs: Outputs,
    stretch: Stretch,
    scratch: Scratch,
) -> None:
    """Predict a word from each neighbour, whose row is its word's or else its place in a ring."""
    size = plan.highs[at] - plan.lows[at] - 1
    for done in range(0, size, BLOCK):
        count = min(BLOCK, size - done)
        for i in range(count):
            place = plan.lows[at] + done + i
            place += place >= at
            row = row_of(inputs, place & (ring - 1) if ring else plan.words[place])
            scratch.hidden[i] = scratch.into[i] = row
        _learn_token(count, at, plan, noise, outputs, stretch, scratch)


@inline
def _prefetch_word(inputs: np.ndarray, plan: Plan, at: int) -> None:
    prefetch_row(row_of(inputs, plan.words[min(at, len(plan.words) - 1)]), inputs.shape[1])


@kernel
def skipgram(
    inputs: np.ndarray,
    window: int,
    plan: Plan,
    noise: np.ndarray,
    outputs: Outputs,
    stretch: Stretch,
    scratch: Scratch,
) -> None:
    for at in range(stretch.first, stretch.last):
        _prefetch_word(inputs, plan, at + window + 1)
        _learn_window(inputs, 0, at, plan, noise, outputs, stretch, scratch)


@kernel
def subword(
    inputs: np.ndarray,
    starts: np.ndarray,
    rows: np.ndarray,
    ring: np.ndarray,
    window: int,
    plan: Plan,
    noise: np.ndarray,
    outputs: Outputs,
    stretch: Stretch,
    scratch: Scratch,
) -> None:
    """Skip-gram where a word is the mean of `rows[starts[word] : starts[word + 1]]`.

    That mean is taken once, when the word comes within a window of the centre, and trained in
    the first half of `ring`. The second half remembers where it began, and the difference goes
    back to its rows when it leaves. So its twenty or so rows are visited twice, not ten times.
    """
    size, width = len(ring) // 2, ring.shape[1]
    begin, end = max(0, stretch.first - window), min(stretch.last + window, len(plan.words))
    for newest in range(begin, end + 2 * window):
        if newest < end:
            word, slot = plan.words[newest], newest & (size - 1)
            mean, origin = row_of(ring, slot), row_of(ring, size + slot)
            share = np.float32(1 / (starts[word + 1] - starts[word]))
            clear(mean, width)
            for i in range(starts[word], starts[word + 1]):
                add_scaled(mean, row_of(inputs, rows[i]), share, width)
            clear(origin, width)
            add_scaled(origin, mean, np.float32(1), width)
        if newest + 1 < end:
            word = plan.words[newest + 1]
            for i in range(starts[word], starts[word + 1]):
                prefetch_row(row_of(inputs, rows[i]), width)
        if stretch.first <= newest - window < stretch.last:
            _learn_window(ring, size, newest - window, plan, noise, outputs, stretch, scratch)
        oldest = newest - 2 * window
        if oldest >= begin:
            word, slot = plan.words[oldest], oldest & (size - 1)
            add_scaled(row_of(ring, slot), row_of(ring, size + slot), np.float32(-1), width)
            for i in range(starts[word], starts[word + 1]):
                add_scaled(row_of(inputs, rows[i]), row_of(ring, slot), np.float32(1), width)


@kernel
def context(
    inputs: np.ndarray,
    documents: np.ndarray,
    work: np.ndarray,
    window: int,
    plan: Plan,
    noise: np.ndarray,
    outputs: Outputs,
    stretch: Stretch,
    scratch: Scratch,
) -> None:
    """Predict a word from its neighbours and, if there are documents, its document in its place.

    They are averaged, or laid end to end if the two rows of `work` are wide enough. That gives
    CBOW; both kinds of distributed memory; and with no window, the distributed bag of words.
    """
    width, own = inputs.shape[1], min(len(documents), 1)
    place_bytes = 4 * width if work.shape[1] > width else 0
    hidden = scratch.hidden[0] = row_of(work, 0)
    change = scratch.into[0] = row_of(work, 1)
    for at in range(stretch.first, stretch.last):
        if window:
            _prefetch_word(inputs, plan, at + window + 1)
        low, size = plan.lows[at], plan.highs[at] - plan.lows[at] - 1 + own
        if size == 0:
            continue
        share = np.float32(1 if place_bytes else 1 / size)
        clear(hidden, 2 * work.shape[1])
        for i in range(low, low + size):
            i += i >= at and not own
            row = row_of(documents, plan.records[i]) if i == at else row_of(inputs, plan.words[i])
            add_scaled(hidden + (i - at + window) * place_bytes, row, share, width)
        _learn_token(1, at, plan, noise, outputs, stretch, scratch)
        for i in range(low, low + size):
            i += i >= at and not own
            row = row_of(documents, plan.records[i]) if i == at else row_of(inputs, plan.words[i])
            if i == at or outputs.learning:
                add_scaled(row, change + (i - at + window) * place_bytes, np.float32(1), width)


@kernel
def labelled(
    inputs: np.ndarray,
    work: np.ndarray,
    x: Sparse,
    targets: np.ndarray,
    exclusive: bool,
    order: np.ndarray,
    rates: np.ndarray,
    outputs: Outputs,
    scratch: Scratch,
) -> None:
    """Predict each row's labels from the weighted sum of its features' input rows.

    Unlike the loops above, this follows the true gradient, as fastText's classifier does.
    """
    width = inputs.shape[1]
    hidden = scratch.hidden[0] = row_of(work, 0)
    change = scratch.into[0] = row_of(work, 1)
    for turn, row in enumerate(order):
        clear(hidden, 2 * width)
        features = range(np.uint64(x.starts[row]), np.uint64(x.starts[row + 1]))
        for i in features:
            add_scaled(hidden, row_of(inputs, x.columns[i]), x.values[i], width)
        if exclusive:
            target = 0
            while not targets[row, target]:
                target += 1
            learn_softmax(1, outputs, target, rates[turn], False, scratch)
        else:
            learn_each(outputs, targets[row], rates[turn], scratch)
        for i in features:
            add_scaled(row_of(inputs, x.columns[i]), change, x.values[i], width)
