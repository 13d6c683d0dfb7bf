"""Pairs of texts to train an encoder on: scored for likeness, or matching as query and document."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from firth.core import progress
from firth.core.errors import FirthError, counted, flag, listing, quote, warn
from firth.data import tables
from firth.data.columns import find, require
from firth.data.dataset import Dataset, as_dataset
from firth.data.layout import Layout
from firth.data.numbers import number_in, numbers_in
from firth.data.readers.texts import as_rows, as_text
from firth.data.table import Table, as_string
from firth.data.types import Source, Values

_NAMES = [
    ("sentence1", "sentence2"),
    ("sentence a", "sentence b"),
    ("text1", "text2"),
    ("question1", "question2"),
    *(
        (a, b)
        for a in ("query", "question", "anchor")
        for b in ("positive", "document", "passage", "context", "answer", "text")
    ),
]
_SCORES = "score", "similarity", "relatedness score", "relevance", "label", "is duplicate"
# By these, a first row is known to be a header.
_USUAL = {name: name for names in (*_NAMES, _SCORES) for name in names}


@dataclass(frozen=True)
class Pairs:
    rows: list[tuple[str, ...]]  # two texts, and perhaps one that the first does not match
    scores: np.ndarray | None

    @classmethod
    def of(cls, source: Source, scores: Values | None = None) -> Self:
        """Read a table, or pairs and their scores. Pairs with a blank text are left out."""
        if data := as_dataset(source):
            rows, cells, places = _read(data)
        else:
            rows = [_pair(row, i) for i, row in enumerate(as_rows(source, "pairs"))]
            cells = [] if scores is None else as_rows(scores, "scores")
            places = [f"Pair {i}" for i in range(len(rows))]
        if (cells or scores is not None) and len(cells) != len(rows):
            raise FirthError(
                f"There are {counted(len(rows), 'pair')} and {counted(len(cells), 'score')}."
            )
        kept = [i for i, row in enumerate(rows) if row[0] and row[1]]
        if blank := len(rows) - len(kept):
            warn(f"Left out {counted(blank, 'pair')} with a blank text.")
        numbers = _scores([cells[i] for i in kept], [places[i] for i in kept]) if cells else []
        if len(set(numbers)) == 1 and numbers[0] <= 0:
            raise FirthError(
                "Every pair has the same score. Give pairs that match, or scores that vary."
            )
        if len(set(numbers)) < 2:  # a column of ones says only that they match
            return cls([rows[i] for i in kept], None)
        return cls([rows[i][:2] for i in kept], np.array(numbers))


def _pair(row: object, index: int) -> tuple[str, ...]:
    parts = [] if isinstance(row, str) else as_rows(row, "pairs")
    if len(parts) not in (2, 3):
        raise FirthError(f"Pair {index} is {quote(row)}. Give two texts, and any scores apart.")
    if len(parts) == 3 and not isinstance(parts[2], str):
        raise FirthError(
            f"Pair {index} ends in {quote(parts[2])}. Give the scores as a second list."
        )
    return tuple(as_text(part, index).strip() for part in parts)


def _scores(cells: list[object], places: list[str]) -> list[float]:
    numbers = numbers_in(cells, places.__getitem__)
    for i in np.flatnonzero(np.isnan(numbers))[:1]:
        raise FirthError(f"{places[i]} has no score. Give a number, higher for more alike.")
    return numbers.tolist()


def _read(data: Dataset) -> tuple[list[tuple[str, ...]], list[object], list[str]]:
    rows, cells = [], []
    places: list[str] = []
    for path in data.paths:
        table = tables.read_table(path, replace(data.layout, remembered=_USUAL))
        texts, score = _columns(table, data.layout)
        scored = "" if score is None else f", scored by column {table.column_name(score)}"
        progress.note(f"{table.name}: columns {listing(map(table.column_name, texts))}{scored}")
        rows += [tuple(as_string(row[i]).strip() for i in texts) for row in table.rows]
        cells += [] if score is None else table.column(score)
        places += map(table.place, range(len(table.rows)))
    return rows, cells, places


def _columns(table: Table, layout: Layout) -> tuple[list[int], int | None]:
    """Find the texts and the score: as stated, by their names, or by what they hold."""
    numeric = [
        i
        for i in range(table.width)
        if 2 * sum(math.isnan(number_in(cell)) for cell in table.column(i)) < len(table.rows)
    ]
    named = ([find(table, name) for name in pair] for pair in _NAMES)
    texts = [i for i in next((own for own in named if None not in own), ()) if i is not None]
    if layout.pair:
        texts = [require(table, name, "pair") for name in layout.pair]
    elif not texts:
        others = [*numeric, *(find(table, name) for name in (*_SCORES, "id"))]
        texts = [i for i in range(table.width) if i not in others]
    if len(texts) != 2:
        raise FirthError(
            f"{table.name} starts with {quote(table.header or table.rows[0], 80)}. Name its two "
            f"columns of text with {flag('pair')}, and any scores with {flag('label')}."
        )
    score = next((i for name in _SCORES if (i := find(table, name)) is not None), None)
    if layout.label:
        score = require(table, layout.label, "label")
    elif score is None and table.width == 3 and numeric == [2]:
        score = 2
    return texts + [i for i in [find(table, "negative")] if i is not None], score
