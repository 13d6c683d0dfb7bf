"""What a row is: one text, several texts and fields, or a pair.

The columns travel as one string, so folds, clusters and any model of text need not know of them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from firth.core import progress
from firth.core.errors import FirthError, counted, flag, listing, quote
from firth.data.columns import holds_text
from firth.data.examples import joined_cells
from firth.data.layout import BETWEEN_COLUMNS, is_more
from firth.data.readers.texts import as_rows, is_missing


class Column(NamedTuple):
    name: str
    start: int  # character offsets in the row's text
    end: int


@dataclass(frozen=True)
class Inputs:
    texts: tuple[str, ...] = ("text",)  # the columns' names
    fields: tuple[str, ...] = ()
    pair: bool = False

    @classmethod
    def of(cls, roles: Mapping[str, str]) -> Self:
        if not any(map(is_more, roles)):
            return cls()
        texts = (name for role, name in roles.items() if role.startswith(("text", "pair")))
        fields = (name for role, name in roles.items() if role.startswith("field "))
        return cls(tuple(texts), tuple(fields), "pair" in roles)

    @property
    def roles(self) -> dict[str, str]:
        """The inverse of `of`."""
        first, *rest = self.texts
        roles = {"pair" if self.pair else f"text {i}": name for i, name in enumerate(rest, 2)}
        roles |= {f"field {i}": name for i, name in enumerate(self.fields, 1)}
        return {"text": first} | roles if roles else {}

    @property
    def names(self) -> tuple[str, ...]:
        return self.texts + self.fields

    @property
    def plain(self) -> bool:
        return len(self.names) == 1

    def accept(self, rows: Any) -> list[str]:
        """A data frame; or rows that are mappings, or sequences in the order of `names`."""
        if set(self.names) <= set(header := _header(rows)):
            places = [header.index(name) for name in self.names]
            return [_joined([row[i] for i in places]) for row in as_rows(rows, "rows")]
        if header and not all(map(str.isdecimal, self.names)):
            raise FirthError(
                f"The model reads the columns {listing(self.names, 20)}, and the frame has "
                f"{listing(header, 20)}. Rename them."
            )
        return [self._row(row, i) for i, row in enumerate(as_rows(rows, "rows"))]

    def _row(self, row: object, index: int) -> str:
        if isinstance(row, str) and row.count(BETWEEN_COLUMNS) == len(self.names) - 1:
            return row
        if isinstance(row, Mapping) and set(self.names) <= row.keys():
            return _joined([row[name] for name in self.names])
        if isinstance(row, list | tuple | np.ndarray) and len(row) == len(self.names):
            return _joined(row)
        raise FirthError(
            f"The model reads {counted(len(self.names), 'column')}, {listing(self.names, 20)}, but "
            f"row {index + 1:,} is {quote(row)}. Give a value for each."
        )

    def split(self, rows: Sequence[str]) -> list[list[str]]:
        """Each column's cells."""
        cells = [self.cells(row) for row in rows]
        return [[row[i] for row in cells] for i in range(len(self.names))]

    def cells(self, row: str) -> list[str]:
        """A lone word, as when top features are scored, is in the first column."""
        cells = row.split(BETWEEN_COLUMNS) if not self.plain else [row]
        return cells + [""] * (len(self.names) - len(cells))

    def columns(self, row: str) -> list[Column]:
        ends = np.cumsum([len(cell) + 1 for cell in self.cells(row)]).tolist()
        spans = zip(self.names, [0, *ends], ends, strict=False)
        return [] if self.plain else [Column(name, start, end - 1) for name, start, end in spans]

    def in_prose(self, rows: list[str]) -> list[str]:
        """For a transformer: the fields by name, and then the texts. A pair stays in two parts."""
        return rows if self.plain else list(map(self._prose, rows))

    def _prose(self, row: str) -> str:
        cells, count = self.cells(row), len(self.texts)
        fields = zip(self.fields, cells[count:], strict=True)
        start = "".join(f"{name}: {cell}. " for name, cell in fields if cell.strip())
        return start + (BETWEEN_COLUMNS if self.pair else "\n").join(cells[:count])


def roles_in(rows: Any, fields: Sequence[str] | None, pair: bool) -> dict[str, str]:
    """The roles of a frame's columns, as a table's would be. None, if it holds one of text."""
    header = _header(rows)
    if pair and not header:
        header = ["1", "2"]
    if len(header) < 2 and not (fields or pair):
        return {}
    if isinstance(fields, str):
        fields = [fields]
    if unknown := [name for name in map(str, fields or ()) if name not in header]:
        raise FirthError(f"{flag('fields')} names {listing(unknown)}, which no column is called.")
    if fields is None and len(header) > 2 * pair:
        columns = zip(header, zip(*as_rows(rows[:1000], "rows"), strict=True), strict=False)
        fields = [name for name, cells in columns if not holds_text(cells)]
        if len(fields) == len(header):  # columns of symbols
            return {}
        progress.note(f"Taken as fields, not as text: {listing(fields, 20) or 'none'}.")
    fields = list(map(str, fields or ()))
    texts = [name for name in header if name not in fields]
    if not texts or (pair and len(texts) != 2):
        wanted = "two columns" if pair else "a column"
        raise FirthError(f"There must be {wanted} of text. Check {flag('fields')}.")
    return Inputs(tuple(texts), tuple(fields), pair).roles


def _header(rows: object) -> list[str]:
    return list(map(str, getattr(rows, "columns", ())))


def _joined(cells: Any) -> str:
    """A frame has 3.0 for the 3 of a column with gaps, and a file has 3."""
    whole = (int(c) if isinstance(c, float) and c.is_integer() else c for c in cells)
    return joined_cells("" if is_missing(cell) else str(cell) for cell in whole)
