"""Counting features in little more room than the counts take, however many or long the texts.

Counts are `Rows` with two rows for each text: its word n-grams, then its character n-grams.
"""

import re
from collections.abc import Iterable, Iterator

import numpy as np

from firth import kernels
from firth.core.strings import offsets_of
from firth.encode.rows import Rows

PIECE_CHARACTERS = 1 << 20
UNSIGNED = np.zeros(0, np.float32)

_OVERLAP = re.compile(r"(?<=\S)\s++(?:\S++\s++){16}")  # more words than any n-gram has


class Tally:
    """Merges the repeats among ids. Its scratch space is as wide as a vocabulary, so it is kept."""

    def __init__(self) -> None:
        self._places = np.zeros(0, np.int32)

    def __call__(
        self, ids: np.ndarray, signs: np.ndarray, segments: np.ndarray, width: int
    ) -> Rows:
        if width > len(self._places):
            self._places = np.full(max(width, 2 * len(self._places)), -1, np.int32)
        columns, counts = np.empty(len(ids), np.int32), np.empty(len(ids), np.float32)
        starts = np.empty_like(segments)
        kernels.ngrams.tally(ids, signs, segments, self._places, columns, counts, starts)
        self._places[columns[: starts[-1]]] = -1
        return Rows(starts, columns[: starts[-1]], counts[: starts[-1]], width)

    def total(self, pieces: Iterable[tuple[int, Rows]]) -> Rows:
        """The counts of a text, from those of its `signed_pieces`."""
        total = Rows(np.zeros(3, np.int64), np.zeros(0, np.int32), UNSIGNED, 0)
        for sign, piece in pieces:
            at = np.repeat(total.starts[1:], piece.sizes)
            ids = np.insert(total.columns, at, piece.columns)
            counts = np.insert(total.values, at, sign * piece.values)
            total = self(ids, counts, total.starts + piece.starts, piece.width)
        return total.filtered(total.values != 0)


def renumbered(counts: Rows, new_ids: np.ndarray, width: int) -> Rows:
    """Give counts new ids, dropping those that are -1. The old counts are written over."""
    sizes, used = [], 0
    for run in counts.runs():
        ids = new_ids[run.columns]
        kept = Rows(run.starts, ids, run.values, width).filtered(ids >= 0)
        place = slice(used, used := used + len(kept.columns))
        counts.columns[place], counts.values[place] = kept.columns, kept.values
        sizes.append(kept.sizes)
    starts = offsets_of(np.concatenate(sizes))
    return Rows(starts, counts.columns[:used], counts.values[:used], width)


def signed_pieces(text: str) -> Iterator[tuple[int, str]]:
    """Overlapping pieces of a long text, each with 1; and the overlaps, each with -1.

    Their counts add up to the text's own: an n-gram in an overlap is counted twice and taken away
    once, and the false start and end that a cut makes are in the overlap too.
    """
    start = 0
    while overlap := _OVERLAP.search(text, start + PIECE_CHARACTERS):
        yield 1, text[start : overlap.end()]
        yield -1, overlap[0]
        start = overlap.start()
    yield 1, text[start:]
