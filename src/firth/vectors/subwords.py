"""Character n-grams as fastText has them, which give a vector to any word."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from firth import kernels
from firth.core.modelfile import State, checked, require
from firth.core.strings import Strings, offsets_of
from firth.vectors.quantized import Matrix, matrix_state, restore_matrix

END_OF_LINE = "</s>"
LONGEST = 100
_CHUNK_WORDS = 50_000
_MOST_GATHERED = 1 << 16  # rows at once, however long a text is


def ngram_hashes(
    words: Sequence[str], shortest: int, longest: int
) -> tuple[np.ndarray, np.ndarray]:
    """Where each word's n-grams start, and their hashes end to end."""
    wrapped = Strings.of("" if word == END_OF_LINE else f"<{word}>" for word in words)
    starts = np.empty(len(words) + 1, np.int64)
    hashes = np.empty(len(wrapped.data) * max(0, longest - shortest + 1), np.uint32)
    kernels.subwords.hash_ngrams(wrapped.data, wrapped.offsets, shortest, longest, starts, hashes)
    return starts, hashes[: starts[-1]]


def row_sums(matrix: Matrix, starts: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The sum of `matrix[rows[starts[i] : starts[i + 1]]]` for each i."""
    sums = np.zeros((len(starts) - 1, matrix.shape[1]), np.float32)
    for first in range(0, len(sums), 256):  # in pieces that stay in the cache
        cuts = starts[first : first + 257]
        filled = np.flatnonzero(np.diff(cuts))
        if cuts[-1] - cuts[0] > _MOST_GATHERED:
            for i, (start, end) in enumerate(pairwise(cuts.tolist()), first):
                for at in range(start, end, _MOST_GATHERED):
                    sums[i] += matrix[rows[at : min(at + _MOST_GATHERED, end)]].sum(axis=0)
        elif len(filled):
            gathered = matrix[rows[cuts[0] : cuts[-1]]]
            sums[first + filled] = np.add.reduceat(gathered, cuts[filled] - cuts[0])
    return sums


@dataclass(frozen=True)
class Subwords:
    matrix: Matrix
    rows: np.ndarray  # each bucket's row, or -1 if it has none, which counts as zeros
    shortest: int
    longest: int
    pruned: bool = False  # then an n-gram with no row does not count at all, as in fastText

    def compose(self, words: Sequence[str], own: np.ndarray | None = None) -> np.ndarray:
        """Give each word the mean of its n-grams' rows and, if given, its own vector."""
        means = np.empty((len(words), self.matrix.shape[1]), np.float32)
        for at in range(0, len(words), _CHUNK_WORDS):
            part = slice(at, at + _CHUNK_WORDS)
            starts, hashes = ngram_hashes(words[part], self.shortest, self.longest)
            rows = self.rows[hashes % len(self.rows)]
            kept = offsets_of(rows >= 0)[starts]
            sums = row_sums(self.matrix, kept, rows[rows >= 0])
            sizes = np.diff(kept if self.pruned else starts)
            if own is not None:
                sums, sizes = sums + own[part], sizes + 1
            means[part] = sums / np.maximum(sizes, 1)[:, None]
        return means

    def state(self) -> State:
        return {**vars(self), "matrix": matrix_state(self.matrix)}

    @classmethod
    def restore(cls, state: State, dim: int) -> Self:
        matrix, rows = (
            restore_matrix(state["matrix"], None, dim),
            checked(state["rows"], np.int32, None),
        )
        shortest, longest = int(state["shortest"]), int(state["longest"])
        sound = len(rows) and rows.max() < len(matrix) and shortest >= 0 and longest <= LONGEST
        require(sound, "the subword settings are impossible")
        return cls(matrix, rows, shortest, longest, bool(state.get("pruned")))
