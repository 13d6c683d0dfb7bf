"""Character n-grams as fastText has them, which give a vector to any word."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from firth import kernels
from firth.core.strings import Strings, offsets_of

END_OF_LINE = "</s>"
LONGEST = 100


def ngram_hashes(
    words: Sequence[str], shortest: int, longest: int
) -> tuple[np.ndarray, np.ndarray]:
    """Where each word's n-grams start, and their hashes end to end."""
    wrapped = Strings.of("" if word == END_OF_LINE else f"<{word}>" for word in words)
    starts = np.empty(len(words) + 1, np.int64)
    hashes = np.empty(len(wrapped.data) * max(0, longest - shortest + 1), np.uint32)
    kernels.subwords.hash_ngrams(wrapped.data, wrapped.offsets, shortest, longest, starts, hashes)
    return starts, hashes[: starts[-1]]


def row_sums(matrix: np.ndarray, starts: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The sum of `matrix[rows[starts[i] : starts[i + 1]]]` for each i."""
    sums = np.zeros((len(starts) - 1, matrix.shape[1]), np.float32)
    for first in range(0, len(sums), 256):  # in pieces that stay in the cache
        cuts = starts[first : first + 257]
        filled = np.flatnonzero(np.diff(cuts))
        if len(filled):
            gathered = matrix[rows[cuts[0] : cuts[-1]]]
            sums[first + filled] = np.add.reduceat(gathered, cuts[filled] - cuts[0])
    return sums


def with_own_rows(
    starts: np.ndarray, rows: np.ndarray, own: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The same lists of rows, each with one more in front."""
    return offsets_of(np.diff(starts) + 1), np.insert(rows, starts[:-1], own).astype(np.int32)


@dataclass(frozen=True)
class Subwords:
    buckets: Any  # an array, or a `Quantized` one
    shortest: int
    longest: int

    def compose(self, words: Sequence[str], own: np.ndarray | None = None) -> np.ndarray:
        """For each word, the mean of its n-grams' rows and, if given, its own row."""
        means = np.empty((len(words), self.buckets.shape[1]), np.float32)
        for at in range(0, len(words), 50_000):
            part = slice(at, at + 50_000)
            starts, hashes = ngram_hashes(words[part], self.shortest, self.longest)
            sums, sizes = (
                row_sums(self.buckets, starts, hashes % len(self.buckets)),
                np.diff(starts),
            )
            if own is not None:
                sums, sizes = sums + own[part], sizes + 1
            means[part] = sums / np.maximum(sizes, 1)[:, None]
        return means
