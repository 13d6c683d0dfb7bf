"""Counting pairs of nearby words, in bounded memory."""

from collections.abc import Iterator, Sequence

import numpy as np

from firth import kernels
from firth.core import progress
from firth.core.spool import Spool
from firth.text.corpus import Corpus

_ONE = 1 << 24  # weights are summed as integers, so the result is the same under any budget
_SLOT_BYTES = 16


def count_pairs(
    corpus: Corpus, weights: Sequence[float], *, ordered: bool, budget: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield every distinct pair of ids once, with its summed weight, in shuffled batches.

    Words at distance d weigh `weights[d - 1]`. Unless `ordered`, the lower id comes first. When
    the table outgrows `budget` bytes it goes to disk as a sorted run, and the runs are merged.
    """
    runs = list(_runs(corpus, weights, ordered, budget))
    slices = 1 + sum(keys.nbytes for keys, _ in runs) * 16 // min(budget, 256 << 20)
    bounds = np.arange(slices, dtype=np.uint64) * np.uint64((2**64 - 1) // slices)
    cuts = [np.append(np.searchsorted(keys, bounds), len(keys)) for keys, _ in runs]
    unmix = np.uint64(pow(int(kernels.pairs.MIX), -1, 2**64))
    for i in range(slices):
        parts = [
            [array[c[i] : c[i + 1]] for array in run] for run, c in zip(runs, cuts, strict=True)
        ]
        keys, sums = map(np.concatenate, zip(*parts, strict=True))
        if len(keys):
            order = np.argsort(keys, kind="stable")
            keys = keys[order]
            firsts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
            both = keys[firsts] * unmix
            pairs = np.stack([both >> np.uint64(32), both], axis=1).astype(np.int32)
            yield pairs, np.add.reduceat(sums[order], firsts) / _ONE


def _runs(
    corpus: Corpus, weights: Sequence[float], ordered: bool, budget: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    window = len(weights)
    whole_weights = np.round(np.array(weights) * _ONE).astype(np.uint64)
    # Sorting a run takes twice the table's memory again.
    most = min(len(corpus.ids) * window, len(corpus.words) ** 2)
    size = max(min(budget // (3 * _SLOT_BYTES), 2 * most), 64 * window)
    slots = np.zeros((size, 2), np.uint64)
    step = min(size // 8, 1 << 20) // window
    buffer, used = np.empty((step * window, 2), np.uint64), 0
    keys, sums, ends = Spool(np.uint64), Spool(np.uint64), [0]
    with progress.task("counting pairs", len(corpus.ids), "words") as advance:
        for start, end in corpus.chunks(step):
            record = int(np.searchsorted(corpus.offsets, start, "right")) - 1
            count = kernels.pairs.list_pairs(
                corpus.ids, corpus.offsets, record, start, end, whole_weights, ordered, buffer
            )
            used += kernels.pairs.accumulate(slots, buffer[:count])
            if used > 0.6 * size or end == len(corpus.ids):
                filled = np.flatnonzero(slots[:, 1])
                # Slots are nearly in key order already, which a stable sort is quick to see.
                filled = filled[np.argsort(slots[filled, 0], kind="stable")]
                keys.append(slots[filled, 0])
                sums.append(slots[filled, 1])
                ends.append(len(keys))
                slots[:], used = 0, 0
            advance(end - start)
    cuts = ends[1:-1]
    return zip(np.split(keys.finish(), cuts), np.split(sums.finish(), cuts), strict=True)
