"""Texts as runs of ids, and how they are dealt into padded batches."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from firth.core.strings import offsets_of

_BATCHES_SORTED_TOGETHER = 16  # enough to leave little padding, few enough to keep batches random
_SCORING_TOKENS = 8192


class Batch(NamedTuple):
    """NumPy arrays, or tensors once on a device. Padding is zero."""

    ids: Any  # rows by positions by n-gram orders
    lengths: Any
    values: Any = None  # rows by positions
    context: Any = None  # rows by positions by layers by width


class Padded(Protocol):
    """Inputs that can be dealt into batches."""

    @property
    def lengths(self) -> np.ndarray: ...

    def padded(self, rows: np.ndarray) -> Batch: ...


@dataclass(frozen=True)
class Sequences:
    ids: np.ndarray  # positions by n-gram orders; 0 is unknown
    offsets: np.ndarray  # sequence i is ids[offsets[i] : offsets[i + 1]]
    values: np.ndarray | None = None  # a number for each position
    context: np.ndarray | None = None  # an encoder's layers for each position

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    @property
    def places(self) -> np.ndarray:
        """Each position's index within its own sequence."""
        return np.arange(len(self.ids)) - np.repeat(self.offsets[:-1], self.lengths)

    def any(self, marks: np.ndarray) -> np.ndarray:
        """Whether each sequence has a marked position."""
        return np.diff(offsets_of(marks)[self.offsets]) > 0

    def cut(self, most: int) -> "Sequences":
        kept = self.places < most
        extras = (None if part is None else part[kept] for part in (self.values, self.context))
        return Sequences(self.ids[kept], offsets_of(np.minimum(self.lengths, most)), *extras)

    def positions(self, rows: np.ndarray) -> np.ndarray:
        """Find the positions of these sequences' units, in their order."""
        lengths = self.offsets[rows + 1] - self.offsets[rows]
        return np.arange(lengths.sum()) + np.repeat(
            self.offsets[rows] - offsets_of(lengths)[:-1], lengths
        )

    def take(self, rows: np.ndarray) -> "Sequences":
        """Keep these sequences, with their ids alone."""
        return Sequences(self.ids[self.positions(rows)], offsets_of(self.lengths[rows]))

    def padded(self, rows: np.ndarray) -> Batch:
        """An empty sequence counts as one unknown unit, so that there is something to pool."""
        starts, lengths = self.offsets[rows], self.offsets[rows + 1] - self.offsets[rows]
        steps = np.arange(lengths.max(initial=1))
        real = steps < lengths[:, None]
        sources = (starts[:, None] + steps)[real]

        def spread(flat: np.ndarray, dtype: type) -> np.ndarray:
            full: np.ndarray = np.zeros(real.shape + flat.shape[1:], dtype)
            full[real] = flat[sources]
            return full

        extras = (None if x is None else spread(x, np.float32) for x in (self.values, self.context))
        return Batch(spread(self.ids, np.int64), np.maximum(lengths, 1), *extras)


def rows_of_tokens(offsets: np.ndarray) -> np.ndarray:
    """Number each position by the sequence that it is in."""
    return np.repeat(np.arange(len(offsets) - 1, dtype=np.int32), np.diff(offsets))


def shuffled_batches(
    lengths: np.ndarray, rows: np.ndarray, size: int, random: np.random.Generator
) -> list[np.ndarray]:
    """The rows in random batches of about one length, so that little work goes on padding."""
    rows, pool = random.permutation(rows), size * _BATCHES_SORTED_TOGETHER
    rows = rows[np.lexsort((lengths[rows], np.arange(len(rows)) // pool))]
    return [rows[at : at + size] for at in random.permutation(range(0, len(rows), size))]


def sorted_batches(
    lengths: np.ndarray,
    rows: np.ndarray,
    most: int = _SCORING_TOKENS,
    tokens: int | None = None,
) -> list[np.ndarray]:
    """The rows from the longest down, in batches of up to `most` rows and `tokens` positions."""
    rows, batches = rows[np.argsort(-lengths[rows], kind="stable")], []
    tokens = tokens or _SCORING_TOKENS
    while len(rows):
        size = max(1, min(most, tokens // max(int(lengths[rows[0]]), 8)))
        batches.append(rows[:size])
        rows = rows[size:]
    return batches
