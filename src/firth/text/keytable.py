"""Numbering strings without making a Python object of each.

A string is known by its 64-bit hash alone. Among ten million distinct strings, the chance that
any two share one is about 3 in a million.
"""

import numpy as np

from firth import kernels
from firth.core.strings import Strings


def salted(salt: int) -> np.uint64:
    """The hash of nothing. Strings hashed under different salts are told apart."""
    return kernels.keys.START ^ np.uint64(salt << 32)


def hash_spans(data: np.ndarray, starts: np.ndarray, ends: np.ndarray, salt: int = 0) -> np.ndarray:
    keys = np.empty(len(starts), np.uint64)
    kernels.keys.hash_spans(data, starts, ends, salted(salt), keys)
    return keys


def hash_strings(strings: Strings, salt: int = 0) -> np.ndarray:
    return hash_spans(strings.data, strings.offsets[:-1], strings.offsets[1:], salt)


def gathered(data: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> Strings:
    """Spans of bytes, as strings."""
    out = np.empty((ends - starts).sum(), np.uint8)
    kernels.tokens.gather(data, starts, ends, out)
    return Strings(out, ends - starts)


def taken(strings: Strings, indices: np.ndarray) -> Strings:
    return gathered(strings.data, strings.offsets[indices], strings.offsets[indices + 1])


def positions_in(known: Strings, strings: Strings) -> np.ndarray:
    """The index of each string among some distinct ones, or -1."""
    table = KeyTable(len(known))
    table.add(hash_strings(known))
    return table.find(hash_strings(strings))


class KeyTable:
    """Numbers keys 0, 1, 2, ... in the order in which they first come."""

    def __init__(self, expected: int = 0) -> None:
        self._slots = np.zeros((1 << max(10, (2 * expected).bit_length()), 2), np.uint64)
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def add(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each key's number, and the positions of the keys that are new."""
        ids, first = np.empty(len(keys), np.int32), np.empty(len(keys), np.bool_)
        done = 0
        while True:
            self._count, done = kernels.keys.add(self._slots, self._count, keys, done, ids, first)
            if done == len(keys):
                return ids, np.flatnonzero(first)
            larger = np.zeros((2 * len(self._slots), 2), np.uint64)
            kernels.keys.rehash(self._slots, larger)
            self._slots = larger

    def find(self, keys: np.ndarray) -> np.ndarray:
        """Each key's number, or -1."""
        ids = np.empty(len(keys), np.int32)
        kernels.keys.find(self._slots, keys, ids)
        return ids
