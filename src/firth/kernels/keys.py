"""64-bit keys of byte strings, and an open-addressing table that numbers them.

The hash is part of the file format: saved features are found again by it.
"""

import numpy as np

from firth.kernels.jit import inline, kernel
from firth.kernels.simd import prefetch, row_of

START = np.uint64(0x243F6A8885A308D3)
_ODD = np.uint64(0x9E3779B97F4A7C15)
_AHEAD = 12  # keys between a slot's prefetch and its use


@inline
def extend(key: np.uint64, byte: int) -> np.uint64:
    key = (key ^ np.uint64(byte)) * _ODD
    return key ^ (key >> np.uint64(29))


@inline
def slot_of(key: np.uint64, size: int) -> np.int64:
    """A place in `range(size)` from the key's best-mixed bits."""
    return np.int64(((key * _ODD) >> np.uint64(32)) * np.uint64(size) >> np.uint64(32))


@kernel
def hash_spans(
    data: np.ndarray, starts: np.ndarray, ends: np.ndarray, seed: np.uint64, keys: np.ndarray
) -> None:
    for i in range(len(starts)):
        key = seed
        for at in range(starts[i], ends[i]):
            key = extend(key, data[np.uint64(at)])
        keys[i] = key


@inline
def _probe(slots: np.ndarray, keys: np.ndarray, i: int) -> int:
    """The slot that holds key i, or else the free one where it belongs."""
    size = len(slots)
    prefetch(row_of(slots, slot_of(keys[min(i + _AHEAD, len(keys) - 1)], size)), 0)
    at = slot_of(keys[i], size)
    while slots[at, 0] != keys[i] and slots[at, 1]:
        at = (at + 1) & (size - 1)
    return at


@kernel
def find(slots: np.ndarray, keys: np.ndarray, ids: np.ndarray) -> None:
    """Each key's number, or -1. A slot holds a key and its number plus one."""
    for i in range(len(keys)):
        ids[i] = np.int64(slots[_probe(slots, keys, i), 1]) - 1


@kernel
def add(
    slots: np.ndarray, count: int, keys: np.ndarray, begin: int, ids: np.ndarray, first: np.ndarray
) -> tuple[int, int]:
    """Number keys from `begin` until the table is half full; `first` marks the new ones.

    Returns the table's new count and where it stopped.
    """
    for i in range(begin, len(keys)):
        at = _probe(slots, keys, i)
        first[i] = slots[at, 1] == 0
        if first[i]:
            if 2 * count >= len(slots):
                return count, i
            count += 1
            slots[at, 0], slots[at, 1] = keys[i], count
        ids[i] = np.int64(slots[at, 1]) - 1
    return count, len(keys)


@kernel
def rehash(old: np.ndarray, new: np.ndarray) -> None:
    for i in range(len(old)):
        if old[i, 1]:
            at = slot_of(old[i, 0], len(new))
            while new[at, 1]:
                at = (at + 1) & (len(new) - 1)
            new[at, 0], new[at, 1] = old[i, 0], old[i, 1]
