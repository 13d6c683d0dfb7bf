"""Counting pairs of nearby words in a hash table."""

import numpy as np

from firth.kernels.jit import kernel
from firth.kernels.simd import prefetch, row_of

# A pair's key is its two ids times this, which can be undone and whose order looks random.
MIX = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)


@kernel
def list_pairs(
    ids: np.ndarray,
    offsets: np.ndarray,
    record: int,
    start: int,
    end: int,
    weights: np.ndarray,
    ordered: bool,
    pairs: np.ndarray,
) -> int:
    """A key and a weight for each token with each earlier one in its window and its record."""
    count = 0
    for at in range(start, end):
        while at >= offsets[record + 1]:
            record += 1
        for back in range(1, min(len(weights), at - offsets[record]) + 1):
            left, right = ids[at - back], ids[at]
            if not ordered:
                left, right = min(left, right), max(left, right)
            pairs[count, 0] = (np.uint64(left) << _HALF | np.uint64(right)) * MIX
            pairs[count, 1] = weights[back - 1]
            count += 1
    return count


@kernel
def accumulate(slots: np.ndarray, pairs: np.ndarray) -> int:
    """Add weights to a table with room for them all. Returns the number of new keys."""
    size, new = np.uint64(len(slots)), 0
    for i in range(len(pairs)):
        ahead = pairs[min(i + 16, len(pairs) - 1), 0]
        prefetch(row_of(slots, np.int64((ahead >> _HALF) * size >> _HALF)), 0)
        at = np.int64((pairs[i, 0] >> _HALF) * size >> _HALF)
        while slots[at, 0] != pairs[i, 0] and slots[at, 1]:
            at = (at + 1) * (at + 1 < len(slots))
        new += slots[at, 1] == 0
        slots[at, 0] = pairs[i, 0]
        slots[at, 1] += pairs[i, 1]
    return new
