"""A table as a grid of cells, and how rows as they lie in a file become one."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

from firth.core import limits
from firth.core.errors import FirthError, counted, quote, warn
from firth.data import headers

Rows = list[tuple[int, list[Any]]]  # each with its row number in the file

ONE_COLUMN = "one column"


@dataclass
class Table:
    """A table, or a run of its rows. A later run may have more columns, after the same ones."""

    name: str
    format: str
    header: list[str] | None
    rows: list[list[Any]]
    numbers: list[int]  # the place of each row in its file, counting from 1
    encoding: str | None = None  # of a text file

    @property
    def width(self) -> int:
        return len(self.header or self.rows[0])

    def column(self, index: int) -> list[Any]:
        return [row[index] for row in self.rows]

    def column_name(self, index: int) -> str:
        return (self.header and self.header[index]) or str(index + 1)


@dataclass(frozen=True)
class Dialect:
    """What the user has said about a file; whatever is not said is worked out."""

    encoding: str | None = None
    header: bool | None = None
    names: Collection[str] = ()  # names that mark a row as the header
    spaces: bool = False  # whether spaces may be what separates cells
    separator: str | None = None  # "" if each line is one cell
    sheet: str | None = None


def empty(name: str) -> FirthError:
    return FirthError(f"{name} is empty. Give a file with one example in each row.")


def arranged(name: str, kind: str, runs: Iterable[Rows], dialect: Dialect) -> Iterator[Table]:
    """Find the header, set aside titles and empty rows, and make every row the same width."""
    if kind != ONE_COLUMN:  # there, an empty row is an empty text and keeps its place
        runs = ([item for item in run if any(map(str.strip, item[1]))] for run in runs)
    runs = iter(runs)
    first: Rows = []
    while len(first) < headers.SAMPLE_ROWS and (run := next(runs, None)) is not None:
        first += run
    if not first:
        raise empty(name)
    limits.check_columns(max(len(row) for _, row in first), name)
    cells, first = _take_header(name, first, dialect)
    header = cells and [cell.strip() for cell in cells]
    width = len(header) if header else Counter(len(r) for _, r in first).most_common(1)[0][0]

    count = repeats = short = first_short = 0
    for run in chain([first], runs):
        body = run if kind == ONE_COLUMN else [item for item in run if item[1] != cells]
        repeats += len(run) - len(body)
        for number, row in (item for item in body if len(item[1]) != width):
            if any(map(str.strip, row[width:])):
                raise FirthError(
                    f"{name}, row {number:,} has {len(row)} cells where {width} are expected; the "
                    f"first extra is {quote(row[width])}. Put quotes around text that holds the "
                    "separator, or name the right --separator."
                )
            if len(row) < width and (not header or any(header[len(row) :])):
                short, first_short = short + 1, first_short or number
            row[width:] = []
            row += [""] * (width - len(row))
        count += len(body)
        if body:
            yield Table(name, kind, header, [row for _, row in body], [n for n, _ in body])
    if not count:
        raise FirthError(f"{name} has a header and no rows. Add one example in each row.")
    if repeats:
        warn(f"{name}: left out {counted(repeats, 'repeat')} of the header.")
    if short:
        warn(
            f"{name}: cells are missing from {counted(short, 'row')} (first: row "
            f"{first_short:,}); read them as empty."
        )


def _take_header(name: str, rows: Rows, dialect: Dialect) -> tuple[list[str] | None, Rows]:
    at = headers.find([row for _, row in rows[:2000]], dialect.header, dialect.names)
    if at is None:
        return None, rows
    (number, cells), body = rows[at], rows[at + 1 :]
    if at:
        warn(f"{name}: the header is row {number}; left out {counted(at, 'row')} above it.")
    elif dialect.header is None and not headers.names_in(cells, dialect.names):
        shown = quote(", ".join(map(str.strip, cells)))
        warn(f"{name}: took {shown} as a header. If not, give --no-header.")
    # Markdown and database shells rule a line under the header.
    ruled = body and re.fullmatch(r"[\s:+]*--[-\s:+]*", "".join(body[0][1]))
    return cells, body[1:] if ruled else body
