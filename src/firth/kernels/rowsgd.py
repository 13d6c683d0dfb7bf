"""The training loops. Each chooses which input rows make a hidden row, and calls the one step.

Threads share the matrices without locks: an update is rarely lost, and it does no harm. As in
word2vec and fastText, each row of a mean gets the whole of the mean's update.
"""

from typing import Any, NamedTuple

import numpy as np

from firth.kernels.jit import inline, kernel
from firth.kernels.linear import Sparse
from firth.kernels.sampling import Windows
from firth.kernels.simd import WIDTH, add_scaled, clear, fma, load, prefetch_row, row_of, store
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
    """Which of the sampled tokens to train on, and how fast."""

    first: int
    last: int
    rate: float  # at the first token
    decay: float  # per token
    measure_mask: int  # the loss is measured where token & mask is 0: a logarithm is dear


@inline
def _learn_token(
    count: int,
    at: int,
    windows: Windows,
    noise: np.ndarray,
    outputs: Outputs,
    stretch: Stretch,
    scratch: Scratch,
) -> None:
    ahead = min(at + 2, stretch.last - 1)
    prefetch_step(outputs, windows.words[ahead], noise, ahead, len(scratch.own))
    rate = np.float32(stretch.rate - stretch.decay * (at - stretch.first))
    learn(
        count, outputs, windows.words[at], noise, at, rate, at & stretch.measure_mask == 0, scratch
    )


@inline
def _learn_window(
    inputs: np.ndarray,
    ring: int,
    at: int,
    windows: Windows,
    noise: np.ndarray,
    outputs: Outputs,
    stretch: Stretch,
    scratch: Scratch,
) -> None:
    """Predict a word from each neighbour, whose row is its word's or else its place in a ring."""
    size = windows.highs[at] - windows.lows[at] - 1
    for done in range(0, size, BLOCK):
        count = min(BLOCK, size - done)
        for i in range(count):
            place = windows.lows[at] + done + i
            place += place >= at
            row = row_of(inputs, place & (ring - 1) if ring else windows.words[place])
            scratch.hidden[i] = scratch.into[i] = row
        _learn_token(count, at, windows, noise, outputs, stretch, scratch)


@inline
def _prefetch_word(inputs: np.ndarray, windows: Windows, at: int) -> None:
    prefetch_row(row_of(inputs, windows.words[min(at, len(windows.words) - 1)]), inputs.shape[1])


@inline
def _four(inputs: np.ndarray, rows: np.ndarray, at: int, end: int, filler: int) -> Any:
    return (
        row_of(inputs, rows[at]),
        row_of(inputs, rows[at + 1]) if at + 1 < end else filler,
        row_of(inputs, rows[at + 2]) if at + 2 < end else filler,
        row_of(inputs, rows[at + 3]) if at + 3 < end else filler,
    )


@inline
def _add_four(
    out: int,
    inputs: np.ndarray,
    rows: np.ndarray,
    at: int,
    end: int,
    share: float,
    scratch: Scratch,
) -> None:
    """Add a share of up to four rows. One at a time, the stores and the loop would cost most."""
    a, b, c, d = _four(inputs, rows, at, end, row_of(scratch.spare, 0))
    for column in range(0, inputs.shape[1], WIDTH):
        sums = (load(a, column) + load(b, column)) + (load(c, column) + load(d, column))
        store(out, column, fma(sums, share, load(out, column)))


@inline
def _spread(change: int, inputs: np.ndarray, rows: np.ndarray, start: int, end: int) -> None:
    width = inputs.shape[1]
    for i in range(start, end - 1, 2):
        a, b = row_of(inputs, rows[i]), row_of(inputs, rows[i + 1])
        for column in range(0, width, WIDTH):
            step = load(change, column)
            store(a, column, load(a, column) + step)
            store(b, column, load(b, column) + step)
    if (end - start) % 2:
        add_scaled(row_of(inputs, rows[end - 1]), change, np.float32(1), width)


@kernel
def skipgram(
    inputs: np.ndarray,
    window: int,
    windows: Windows,
    noise: np.ndarray,
    outputs: Outputs,
    stretch: Stretch,
    scratch: Scratch,
) -> None:
    for at in range(stretch.first, stretch.last):
        _prefetch_word(inputs, windows, at + window + 2)
        _learn_window(inputs, 0, at, windows, noise, outputs, stretch, scratch)


@kernel
def subword(
    inputs: np.ndarray,
    starts: np.ndarray,
    rows: np.ndarray,
    ring: np.ndarray,
    window: int,
    windows: Windows,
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
    begin, end = max(0, stretch.first - window), min(stretch.last + window, len(windows.words))
    for newest in range(begin, end + 2 * window):
        if newest < end:
            word, coming = windows.words[newest], windows.words[min(newest + 1, end - 1)]
            mean, origin = (
                row_of(ring, newest & (size - 1)),
                row_of(ring, size + (newest & (size - 1))),
            )
            first, last, ahead = starts[word], starts[word + 1], starts[coming]
            clear(mean, width)
            for i in range(first, last, 4):
                # The next word's rows are asked for a few at a time, or the requests would queue.
                for j in range(ahead, min(ahead + 3, starts[coming + 1])):
                    prefetch_row(row_of(inputs, rows[j]), width)
                ahead += 3
                _add_four(mean, inputs, rows, i, last, np.float32(1 / (last - first)), scratch)
            for j in range(ahead, starts[coming + 1]):
                prefetch_row(row_of(inputs, rows[j]), width)
            for column in range(0, width, WIDTH):
                store(origin, column, load(mean, column))
        if stretch.first <= newest - window < stretch.last:
            _learn_window(ring, size, newest - window, windows, noise, outputs, stretch, scratch)
        oldest = newest - 2 * window
        if oldest >= begin:
            word, slot = windows.words[oldest], oldest & (size - 1)
            add_scaled(row_of(ring, slot), row_of(ring, size + slot), np.float32(-1), width)
            _spread(row_of(ring, slot), inputs, rows, starts[word], starts[word + 1])


@kernel
def context(
    inputs: np.ndarray,
    documents: np.ndarray,
    work: np.ndarray,
    near: np.ndarray,
    windows: Windows,
    noise: np.ndarray,
    outputs: Outputs,
    stretch: Stretch,
    scratch: Scratch,
) -> None:
    """Predict a word from its neighbours and, if there are documents, its document in its place.

    They are averaged, or laid end to end if the two rows of `work` are wide enough. That gives
    CBOW; both kinds of distributed memory; and with no window, the distributed bag of words.
    `near` has room for the words of a whole window.
    """
    width, own, window = inputs.shape[1], min(len(documents), 1), len(near) // 2
    ordered = work.shape[1] > width
    middle = 4 * width * window * ordered  # the document's place, in bytes
    hidden = scratch.hidden[0] = row_of(work, 0)
    change = scratch.into[0] = row_of(work, 1)
    for at in range(stretch.first, stretch.last):
        if window:
            _prefetch_word(inputs, windows, at + window + 2)
        low, high, document = (
            windows.lows[at],
            windows.highs[at],
            row_of(documents, windows.records[at]),
        )
        size = high - low - 1
        if size + own == 0:
            continue
        for i in range(size):
            near[i] = windows.words[low + i + (low + i >= at)]
        share = np.float32(1 if ordered else 1 / (size + own))
        clear(hidden, 2 * work.shape[1])
        if own:
            add_scaled(hidden + middle, document, share, width)
        if ordered:
            for i in range(size):
                place = middle + 4 * width * (low + i + (low + i >= at) - at)
                add_scaled(hidden + place, row_of(inputs, near[i]), share, width)
        else:
            for i in range(0, size, 4):
                _add_four(hidden, inputs, near, i, size, share, scratch)
        _learn_token(1, at, windows, noise, outputs, stretch, scratch)
        if own:
            add_scaled(document, change + middle, np.float32(1), width)
        if outputs.learning and ordered:
            for i in range(size):
                place = middle + 4 * width * (low + i + (low + i >= at) - at)
                add_scaled(row_of(inputs, near[i]), change + place, share, width)
        elif outputs.learning:
            _spread(change, inputs, near, 0, size)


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
