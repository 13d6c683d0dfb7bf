"""The training loops. Each chooses which input rows make a hidden row, and calls the one step.

Threads share the matrices without locks: an update is rarely lost, and it does no harm. As in
word2vec and fastText, each row of a mean gets the whole of the mean's update.
"""

from typing import NamedTuple

import numpy as np

from firth.kernels.jit import inline, kernel
from firth.kernels.linear import Sparse
from firth.kernels.sampling import Windows
from firth.kernels.simd import add_scaled, clear, copy, prefetch, prefetch_row, row_of
from firth.kernels.step import (
    BLOCK,
    HIERARCHICAL,
    Outputs,
    Scratch,
    learn,
    learn_apart,
    learn_each,
    learn_softmax,
    own_or_shared,
    prefetch_step,
)
from firth.kernels.tiles import add_up, spread


class Stretch(NamedTuple):
    """The run of sampled tokens to train on, and how fast to learn."""

    first: int
    last: int
    rate: float  # at the first token
    decay: float  # per token
    measure_mask: int  # the loss is measured where token & mask is 0: a logarithm is dear


@inline
def _learn_token(
    count: int,
    at_once: int,
    at: int,
    windows: Windows,
    noise: np.ndarray,
    outputs: Outputs,
    stretch: Stretch,
    scratch: Scratch,
) -> None:
    ahead = at + 2 if at + 2 < stretch.last else at
    prefetch_step(outputs, windows.targets[ahead], noise, ahead, scratch.own)
    rate = np.float32(stretch.rate - stretch.decay * (at - stretch.first))
    measure = at & stretch.measure_mask == 0
    learn(count, at_once, outputs, windows.targets[at], noise, at, rate, measure, scratch)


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
    low, high = windows.lows[at], windows.highs[at] - 1
    for first in range(low, high, BLOCK):
        count = BLOCK if high - first > BLOCK else high - first
        for i in range(count):
            place = first + i + (first + i >= at)
            row = (
                row_of(inputs, place & (ring - 1))
                if ring
                else _row(inputs, windows, place, scratch)
            )
            scratch.hidden[i] = scratch.into[i] = row
        # Moving a tree's nodes sooner gains 0.03 on analogies. A mean of n-grams loses by it.
        at_once = 1 if outputs.loss == HIERARCHICAL and not ring else count
        _learn_token(count, at_once, at, windows, noise, outputs, stretch, scratch)


@inline
def _row(inputs: np.ndarray, windows: Windows, at: int, scratch: Scratch) -> int:
    return own_or_shared(scratch.own_inputs, inputs, windows.words[np.uint64(at)])


@inline
def _prefetch_word(inputs: np.ndarray, windows: Windows, at: int, scratch: Scratch) -> None:
    if at < len(windows.words):
        prefetch_row(_row(inputs, windows, at, scratch), inputs.shape[1])


@inline
def _prefetch_third(inputs: np.ndarray, rows: np.ndarray, start: int, end: int) -> None:
    """Asked for all at once, they would wait in a queue, and the arithmetic behind them."""
    for i in range(start, end, 3):
        prefetch_row(row_of(inputs, rows[i]), inputs.shape[1])


@inline
def _list_rows(inputs: np.ndarray, rows: np.ndarray, start: int, end: int, out: np.ndarray) -> int:
    for i in range(end - start):
        out[i] = row_of(inputs, rows[start + i])
    return end - start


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
        _prefetch_word(inputs, windows, at + window + 2, scratch)
        _learn_window(inputs, 0, at, windows, noise, outputs, stretch, scratch)


@kernel
def subword(
    inputs: np.ndarray,
    starts: np.ndarray,
    rows: np.ndarray,
    ring: np.ndarray,
    parts: np.ndarray,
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
    `parts` has room for the rows of any word.
    """
    size, width, words = len(ring) // 2, ring.shape[1], windows.words
    begin, end = max(0, stretch.first - window), min(stretch.last + window, len(words))
    for newest in range(begin, end + 2 * window):
        ahead = last = 0
        if newest + 4 < end:  # each table is needed to look in the next
            prefetch(row_of(starts, words[newest + 4]), 0)
            prefetch_row(row_of(rows, starts[words[newest + 2]]), 32)
            ahead, last = starts[words[newest + 1]], starts[words[newest + 1] + 1]
        _prefetch_third(inputs, rows, ahead, last)
        if newest < end:
            word, slot = words[newest], newest & (size - 1)
            count = _list_rows(inputs, rows, starts[word], starts[word + 1], parts)
            mean, before = row_of(ring, slot), row_of(ring, size + slot)
            add_up(mean, row_of(parts, 0), count, np.float32(1 / count), width, before)
            copy(before, mean, width)
        _prefetch_third(inputs, rows, ahead + 1, last)
        if stretch.first <= newest - window < stretch.last:
            _learn_window(ring, size, newest - window, windows, noise, outputs, stretch, scratch)
        _prefetch_third(inputs, rows, ahead + 2, last)
        oldest = newest - 2 * window
        if oldest >= begin:
            word, slot = words[oldest], oldest & (size - 1)
            change = row_of(ring, slot)
            add_scaled(change, row_of(ring, size + slot), np.float32(-1), width)
            count = _list_rows(inputs, rows, starts[word], starts[word + 1], parts)
            spread(change, row_of(parts, 0), count, width, change)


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

    They are averaged, or laid end to end if the rows of `work` are wide enough. That gives CBOW;
    both kinds of distributed memory; and with no window, the distributed bag of words.

    One word is too little work to keep a core busy. So the stretch is cut into `len(near)` parts,
    and the next word of each is taken at once, against the same negatives. A part has two rows of
    `work`, and in `near`, room for the rows of a whole window and for its place in the stretch.
    """
    width, own, window = inputs.shape[1], int(len(documents) > 0), near.shape[1] // 2 - 1
    ordered, parts, end = work.shape[1] > width, len(near), stretch.last - 1
    length = (end - stretch.first) // parts + 1
    if own and _spans(windows.records[stretch.first : stretch.last], length):
        parts, length = 1, stretch.last - stretch.first  # or one row would take the same step twice
    in_place = parts > 1 and not window  # a document's row is then the hidden row itself
    for turn in range(length):
        count = 0
        for at in range(stretch.first + turn, stretch.last, length):
            low, rows = windows.lows[at], near[count]
            size = windows.highs[at] - low - 1 + own
            if size == 0:
                continue
            rows[0], rows[-1] = row_of(documents, windows.records[at]), at
            for i in range(size - own):
                rows[own + i] = _row(inputs, windows, low + i + (low + i >= at), scratch)
            hidden, change = row_of(work, 2 * count), row_of(work, 2 * count + 1)
            ahead = _row(inputs, windows, min(at + window + 1, end), scratch)
            if in_place:
                hidden = change = rows[0]
                prefetch_row(_target(outputs, windows, min(at + 1, end), scratch), width)
            elif ordered:
                prefetch_row(ahead, width)
                clear(hidden, 2 * work.shape[1])
                for i in range(size):
                    copy(hidden + 4 * width * _place(i, low - at, window), rows[i], width)
            else:
                clear(change, width)
                share = np.float32(1) / np.float32(size)
                add_up(hidden, row_of(rows, 0), size, share, width, ahead if window else hidden)
            scratch.hidden[count], scratch.into[count] = hidden, change
            scratch.targets[count] = _target(outputs, windows, at, scratch)
            count += 1
        at = stretch.first + turn * parts
        if count and parts == 1:
            _learn_token(1, 1, at, windows, noise, outputs, stretch, scratch)
        elif count:
            rate = np.float32(stretch.rate - stretch.decay * turn * parts)
            measure = turn & stretch.measure_mask == 0
            learn_apart(count, outputs, noise, at, min(at + parts, end), rate, measure, scratch)
        for part in range(0 if in_place else count):
            rows, change, at = near[part], scratch.into[part], near[part, -1]
            low = windows.lows[at]
            moving = windows.highs[at] - low - 1 + own if outputs.learning else own
            ahead = _target(outputs, windows, min(at + 1, end), scratch) if parts > 1 else change
            if ordered:
                for i in range(moving):
                    place = 4 * width * _place(i, low - at, window)
                    spread(change + place, row_of(rows, i), 1, width, ahead + place)
            else:
                spread(change, row_of(rows, 0), moving, width, ahead)


@inline
def _spans(records: np.ndarray, length: int) -> bool:
    """Whether any record has more than so many words."""
    count = 0
    for at in range(len(records) - length):
        count += records[np.uint64(at)] == records[np.uint64(at + length)]
    return count > 0


@inline
def _target(outputs: Outputs, windows: Windows, at: int, scratch: Scratch) -> int:
    return own_or_shared(scratch.own, outputs.weights, windows.targets[np.uint64(at)])


@inline
def _place(i: int, low: int, window: int) -> int:
    """Find a row's place in a window. The document is listed first, and lies in the middle."""
    return window + (low + i - (low + i <= 0) if i else 0)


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
