"""Rows of symbols in place of text, such as ["join", "board", "as", "director"]."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cache
from itertools import combinations, islice
from typing import Any, Self
from unicodedata import normalize

import numpy as np

from firth.classify.features.ngrams import Features
from firth.core.model import Facts
from firth.core.modelfile import State
from firth.core.strings import offsets_of
from firth.encode.rows import Rows
from firth.text.vocabulary import LEAST_ROWS, Vocabulary

_MOST_CONJUNCTIONS = 300


@dataclass(frozen=True)
class Symbols:
    """A feature for each value that a column has had."""

    known: Vocabulary

    @classmethod
    def fit(cls, rows: list[tuple[str, ...]]) -> tuple[Self, np.ndarray]:
        """Return the features, and the column of each."""
        counts = Counter(symbol for row in rows for symbol in _numbered(row))
        rare = np.array([count < LEAST_ROWS for count in counts.values()])
        column_of = np.array([int(symbol.partition("=")[0]) - 1 for symbol in counts])
        return cls(Vocabulary.of(counts, rare)), column_of

    @property
    def width(self) -> int:
        return len(self.known)

    def rows(self, rows: list[tuple[str, ...]], threads: int | None = None) -> Rows:
        ids = self.known.find([symbol for row in rows for symbol in _numbered(row)])
        starts, ids = offsets_of(ids >= 0)[offsets_of(list(map(len, rows)))], ids[ids >= 0]
        return Rows(starts, ids.astype(np.int32), np.ones(len(ids), np.float32), self.width)

    def evidence(self, rows: list[tuple[str, ...]], matrix: Rows) -> np.ndarray:
        return matrix.sizes > 0

    def names(self) -> list[str]:
        return np.where(self.known.hidden, "", np.array(self.known.names, object)).tolist()

    def facts(self) -> Facts:
        return {}

    def state(self) -> State:
        return self.known.state()

    @classmethod
    def restore(cls, state: State) -> Self:
        return cls(Vocabulary.restore(state))


class Conjunctions(Features):
    """A feature for each small set of a row's symbols."""

    def rows(self, texts: list[Any], threads: int | None = None) -> Rows:
        return super().rows(list(map(self.spelled, texts)), threads)

    def evidence(self, texts: list[Any], rows: Rows) -> np.ndarray:
        return rows.sizes > 0

    def spelled(self, row: Any) -> str:
        return row if isinstance(row, str) else conjoined(row)

    def state(self) -> State:
        return super().state() | {"conjunctions": True}


def _numbered(row: tuple[str, ...]) -> list[str]:
    return [normalize("NFC", f"{column}={value}") for column, value in enumerate(row, 1)]


def conjoined(row: tuple[str, ...]) -> str:
    """Write a text with a word for each small set of the row's symbols, for a bag to count.

    Each set comes again in a coarser form, if that differs, which rare symbols have in common.
    """
    words = []
    for view in (row, map(_coarse, row)):
        spelled = [_spelled(column, symbol) for column, symbol in enumerate(view, 1)]
        words += ["__".join([spelled[i] for i in columns]) for columns in _sets(len(row))]
    return " ".join(dict.fromkeys(words))


@cache
def _sets(width: int) -> list[tuple[int, ...]]:
    """List all sets of columns up to the largest size of which there are not too many."""
    sets: list[tuple[int, ...]] = [(column,) for column in range(width)]
    for size in range(2, width + 1):
        more = list(islice(combinations(range(width), size), _MOST_CONJUNCTIONS))
        if len(sets) + len(more) > _MOST_CONJUNCTIONS:
            break
        sets += more
    return sets


def _coarse(symbol: str) -> str:
    """Give one symbol for all numbers, one for all names, and a long word's first letters."""
    if re.fullmatch(r"\d[\d.,]*", symbol):
        return "0"
    return "Aa" if len(symbol) > 2 and symbol[0].isupper() else symbol[:4]


def _spelled(column: int, symbol: str) -> str:
    """Spell a symbol so that the tokenizer takes it for one word."""
    return f"{column}_" + re.sub(
        r"[^0-9A-Za-zÀ-ÖØ-öø-ɏ]", lambda match: f"_{ord(match[0]):x}", symbol
    )
