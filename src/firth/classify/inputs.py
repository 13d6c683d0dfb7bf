"""What a row is: one text, several texts and fields, a pair, or columns of symbols."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from firth.core import progress
from firth.core.errors import FirthError, counted, flag, listing, quote
from firth.core.modelfile import State, require
from firth.data.cells import is_missing
from firth.data.columns import holds_text
from firth.data.examples import Row
from firth.data.layout import is_more
from firth.data.readers.texts import as_rows, as_texts


class Column(NamedTuple):
    name: str
    start: int  # character offsets in the row's text
    end: int


@dataclass(frozen=True)
class Inputs:
    texts: tuple[str, ...] = ("text",)  # the columns' names
    fields: tuple[str, ...] = ()
    pair: bool = False
    symbols: int = 0  # how many a row has, if it is a tuple of those and not text

    @classmethod
    def of(cls, roles: Mapping[str, str], symbols: int = 0) -> Self:
        if not any(map(is_more, roles)):
            return cls(symbols=symbols)
        texts = (name for role, name in roles.items() if role.startswith(("text", "pair")))
        fields = (name for role, name in roles.items() if role.startswith("field "))
        return cls(tuple(texts), tuple(fields), "pair" in roles)

    @classmethod
    def restore(cls, state: State) -> Self:
        texts, fields = (tuple(map(str, state[name])) for name in ("texts", "fields"))
        require(len(texts) > bool(state["pair"]), "it lacks columns")
        return cls(texts, fields, bool(state["pair"]), int(state.get("symbols", 0)))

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
        """Whether a row has no named columns."""
        return len(self.names) == 1

    def accept(self, rows: Any) -> list[Any]:
        """Check what a user gave, and return it as texts, tuples of symbols or `Row`s.

        Columns come as a data frame, as mappings, or as sequences in the order of `names`.
        """
        if self.symbols:
            return [self._symbols(row, i) for i, row in enumerate(as_rows(rows, "rows"))]
        if self.plain:
            return as_texts(rows)
        if set(self.names) <= set(header := _header(rows)):
            places = [header.index(name) for name in self.names]
            return [self.row([row[i] for i in places]) for row in as_rows(rows, "rows")]
        if header and not all(map(str.isdecimal, self.names)):
            raise FirthError(
                f"The model reads the columns {listing(self.names, 20)}, and the frame has "
                f"{listing(header, 20)}. Rename them."
            )
        return [self._named(row, i) for i, row in enumerate(as_rows(rows, "rows"))]

    def row(self, cells: Any) -> str:
        """Make a row of its cells. A frame has 3.0 for the 3 of a column with gaps."""
        whole = (int(c) if isinstance(c, float) and c.is_integer() else c for c in cells)
        spelled = ["" if is_missing(cell) else str(cell) for cell in whole]
        return spelled[0] if self.plain else Row(self.names, spelled)

    def cells(self, row: str) -> list[str]:
        """List a row's cells. A lone word, as when top features are scored, is in the first."""
        cells = list(row.cells) if isinstance(row, Row) and not self.plain else [row]
        return cells + [""] * (len(self.names) - len(cells))

    def split(self, rows: Sequence[str]) -> list[list[str]]:
        """List each column's cells."""
        cells = [self.cells(row) for row in rows]
        return [[row[i] for row in cells] for i in range(len(self.names))]

    def columns(self, row: str) -> list[Column]:
        """Locate each column in a row's text."""
        if self.plain:
            return []
        ends = np.cumsum([len(cell) + 1 for cell in self.cells(row)]).tolist()
        spans = zip(self.names, [0, *ends], ends, strict=False)
        return [Column(name, start, end - 1) for name, start, end in spans]

    def in_prose(self, rows: list[str]) -> list[str]:
        """Write rows for a transformer: the fields by name, and then the texts."""
        if self.plain:
            return rows
        return [
            self._fields_in(row) + "\n".join(self.cells(row)[: len(self.texts)]) for row in rows
        ]

    def pairs(self, rows: list[str]) -> list[tuple[str, str]]:
        """Write rows for a transformer that reads two texts together."""
        return [(self._fields_in(row) + self.cells(row)[0], self.cells(row)[1]) for row in rows]

    def _fields_in(self, row: str) -> str:
        fields = zip(self.fields, self.cells(row)[len(self.texts) :], strict=True)
        return "".join(f"{name}: {cell}. " for name, cell in fields if cell.strip())

    def _named(self, row: object, index: int) -> str:
        if isinstance(row, Row) and len(row.cells) == len(self.names):
            return row
        if isinstance(row, Mapping) and set(self.names) <= row.keys():
            return self.row([row[name] for name in self.names])
        if isinstance(row, list | tuple | np.ndarray) and len(row) == len(self.names):
            return self.row(row)
        raise FirthError(
            f"The model reads {counted(len(self.names), 'column')}, {listing(self.names, 20)}, but "
            f"row {index + 1:,} is {quote(row)}. Give a value for each."
        )

    def _symbols(self, row: object, index: int) -> tuple[str, ...]:
        if not isinstance(row, list | tuple | np.ndarray) or len(row) != self.symbols:
            raise FirthError(
                f"The model takes rows of {counted(self.symbols, 'symbol')}, but row {index + 1:,} "
                f"is {quote(row)}."
            )
        return tuple("" if is_missing(cell) else str(cell) for cell in row)


def symbols_in(rows: list[Any]) -> int:
    """Count a row's symbols; 0 if the rows are texts, as those of a frame of one column may be."""
    first = rows[0] if rows else ""
    symbolic = isinstance(first, list | tuple | np.ndarray)
    return len(first) if symbolic and (len(first) > 1 or " " not in str(first[0])) else 0


def shown(row: Any, gap: str = " | ") -> str:
    """Write a text, or a row of columns or of symbols, as one string."""
    if isinstance(row, Row):
        return gap.join(row.cells)
    return row if isinstance(row, str) else ", ".join(row)


def roles_in(rows: Any, fields: Sequence[str] | None, pair: bool) -> dict[str, str]:
    """Give a frame's columns their roles, as for a table. A single text needs none."""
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
