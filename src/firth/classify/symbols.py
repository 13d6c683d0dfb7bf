"""Rows of symbols in place of text, such as ["join", "board", "as", "director"]."""

import re
from functools import cache
from itertools import combinations, islice
from typing import Any

import numpy as np

from firth.core.errors import FirthError, counted, quote
from firth.data.readers.texts import is_missing

_MOST_CONJUNCTIONS = 300


def width_of(rows: list[Any]) -> int:
    """How many symbols a row has; 0 if the rows are texts, as a frame of one column may be."""
    first = rows[0] if rows else ""
    symbolic = isinstance(first, list | tuple | np.ndarray)
    return len(first) if symbolic and (len(first) > 1 or " " not in str(first[0])) else 0


def as_symbols(rows: list[Any], width: int) -> list[tuple[str, ...]]:
    for i, row in enumerate(rows):
        if not isinstance(row, list | tuple | np.ndarray) or len(row) != width:
            raise FirthError(
                f"The model takes rows of {counted(width, 'symbol')}, but row {i + 1:,} is "
                f"{quote(row)}."
            )
    return [tuple("" if is_missing(cell) else str(cell) for cell in row) for row in rows]


def conjoined(row: tuple[str, ...]) -> str:
    """A text with a word for each small set of the row's symbols, so that a bag can count them.

    Each set comes again in a coarser form, if that differs, which rare symbols have in common.
    """
    words = []
    for view in (row, map(_coarse, row)):
        spelled = [_spelled(column, symbol) for column, symbol in enumerate(view, 1)]
        words += ["__".join([spelled[i] for i in columns]) for columns in _sets(len(row))]
    return " ".join(dict.fromkeys(words))


@cache
def _sets(width: int) -> list[tuple[int, ...]]:
    """All sets of columns up to the largest size of which there are not too many."""
    sets: list[tuple[int, ...]] = [(column,) for column in range(width)]
    for size in range(2, width + 1):
        more = list(islice(combinations(range(width), size), _MOST_CONJUNCTIONS))
        if len(sets) + len(more) > _MOST_CONJUNCTIONS:
            break
        sets += more
    return sets


def _coarse(symbol: str) -> str:
    """One symbol for all numbers, one for all names, and a long word's first letters."""
    if re.fullmatch(r"\d[\d.,]*", symbol):
        return "0"
    return "Aa" if len(symbol) > 2 and symbol[0].isupper() else symbol[:4]


def _spelled(column: int, symbol: str) -> str:
    """As one word to the tokenizer."""
    return f"{column}_" + re.sub(
        r"[^0-9A-Za-zÀ-ÖØ-öø-ɏ]", lambda match: f"_{ord(match[0]):x}", symbol
    )
