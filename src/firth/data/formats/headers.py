"""From rows of cells as they lie in a file to a table: finding the header, if there is one."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain

from firth.core import limits
from firth.core.errors import FirthError, counted, flag, quote, warn
from firth.data.layout import Layout
from firth.data.names import canonical, is_number, names_in
from firth.data.numbers import number_in
from firth.data.table import Table, empty

Rows = list[tuple[int, list[str]]]  # each with its row number in the file

ONE_COLUMN = "one column"
MOST_TITLE_ROWS = 30
SAMPLE_ROWS = 50  # the fewest to judge by, if a table has so many

_TOTAL = re.compile(
    r"((grand )?totals?|sum|count|summe|gesamt(summe|ergebnis)?|total g[eé]n[eé]ral|totale|totaal"
    r"|итого|всего|合計|合计|总计)( (rows|records|count))?\W*(\d[\d.,]*( \w+)?)?"
    r"|\(\d+ rows?( affected)?\)",
    re.IGNORECASE,
)


def arranged(name: str, kind: str, runs: Iterable[Rows], layout: Layout) -> Iterator[Table]:
    """Find the header, set aside titles and empty rows, and make every row the same width."""
    if kind != ONE_COLUMN:  # there, an empty row is an empty text and keeps its place
        runs = ([item for item in run if any(map(str.strip, item[1]))] for run in runs)
    runs = iter(runs)
    first: Rows = []
    while len(first) < SAMPLE_ROWS and (run := next(runs, None)) is not None:
        first += run
    if not first:
        raise empty(name)
    limits.check_columns(max(len(row) for _, row in first), name)
    cells, first = _take_header(name, first, layout)
    header = cells and [cell.strip() for cell in cells]
    width = len(header) if header else Counter(len(r) for _, r in first).most_common(1)[0][0]

    count = repeats = short = first_short = 0
    runs = chain([first], runs)
    for run in runs if kind == ONE_COLUMN else _without_total(name, runs):
        body = run if kind == ONE_COLUMN else [item for item in run if item[1] != cells]
        repeats += len(run) - len(body)
        for number, row in (item for item in body if len(item[1]) != width):
            if any(map(str.strip, row[width:])):
                raise FirthError(
                    f"{name}, row {number:,} has {len(row)} cells where {width} are expected; the "
                    f"first extra is {quote(row[width])}. Put quotes around text that holds the "
                    f"separator, or name the right {flag('separator')}."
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


def _without_total(name: str, runs: Iterable[Rows]) -> Iterator[Rows]:
    """Leave out a row of totals at the end, and the notes below it."""
    held: Rows = []
    for run in runs:
        run = held + run
        end = len(run)
        for at in reversed(range(len(run))):
            if _is_total(run[at][1], run[max(0, at - SAMPLE_ROWS) : at]):
                end = at
            elif sum(bool(cell.strip()) for cell in run[at][1]) > 1 or at < len(run) - 5:
                break
        held = run[end:]
        yield run[:end]
    if held:
        warn(f"{name}: left out the totals under the table, from row {held[0][0]:,}.")


def _is_total(row: list[str], above: Rows) -> bool:
    """A text can be "total" too, but then its label is one that other rows have."""
    (_, word), *rest = [(i, cell.strip()) for i, cell in enumerate(row) if cell.strip()]
    return bool(_TOTAL.fullmatch(word)) and all(
        not math.isnan(number_in(cell)) and all(other[i : i + 1] != [cell] for _, other in above)
        for i, cell in rest
    )


def _is_subheader(row: list[str], header: list[str]) -> bool:
    """Qualtrics puts the questions and their ids under the header, and SurveyMonkey the choices."""
    spelled_out = any(
        canonical(cell) in ("start date", "response id") and " " not in name
        for cell, name in zip(row, header, strict=False)
    )
    return spelled_out or "Open-Ended Response" in row or row[0].startswith('{"ImportId"')


def _take_header(name: str, rows: Rows, layout: Layout) -> tuple[list[str] | None, Rows]:
    below = [i for i, (_, row) in enumerate(rows[1:3], 1) if row and _is_subheader(row, rows[0][1])]
    if below and layout.header is not False and len(rows[0][1]) > 1:
        return rows[0][1], rows[below[-1] + 1 :]
    at = _find([row for _, row in rows[:2000]], layout.header, layout.names)
    if layout.header is None and layout.usual.get("header") == "False" and at is not None:
        at = at if len(names_in(rows[at][1], [*layout.names, "id"])) > 1 else None
    if at is None:
        return None, rows
    (number, cells), body = rows[at], rows[at + 1 :]
    if at:
        warn(f"{name}: the header is row {number}; left out {counted(at, 'row')} above it.")
    elif layout.header is None and not names_in(cells, layout.names):
        shown = quote(", ".join(map(str.strip, cells)))
        warn(f"{name}: took {shown} as a header. If not, give {flag('header', False)}.")
    # Markdown and database shells rule a line under the header.
    ruled = body and re.fullmatch(r"[\s:+]*--[-\s:+]*", "".join(body[0][1]))
    return cells, body[1:] if ruled else body


def is_header(row: Sequence[str], given: Collection[str]) -> bool:
    """Whether a row is all names, and one of them is known."""
    return bool(names_in(row, given)) and _are_names(row, 8)


def _find(rows: list[list[str]], stated: bool | None, given: Collection[str]) -> int | None:
    """The index of the header among a table's first rows, if it has one."""
    if stated is False:
        return None
    # Titles are narrower than the table; the header is the first row that is not.
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    usual = Counter(filled).most_common(1)[0][0]
    first = next((i for i, n in enumerate(filled) if 2 * n > usual or n == usual), 0)
    for at in range(min(len(rows), MOST_TITLE_ROWS) if usual > 1 else 1):
        row = rows[at]
        named = names_in(row, given)
        below = [other for other in rows[at + 1 :] if other != row]
        # A row labelled "question" is data, and the label turns up again further down.
        unique = any(all(other[i : i + 1] != [row[i]] for other in below) for i in named)
        if at >= first and unique and (at == first or len(named) > 1) and _are_names(row, 8):
            return at
    if stated or _stands_out(rows[first], rows[first + 1 :]):
        return first
    return None


def _are_names(row: Sequence[str], most_words: int) -> bool:
    return all(
        len(cell.split(None, most_words)) <= most_words
        and not (cell.endswith((".", "!")) and len(cell) > 8)  # but "Ref No." is a name
        for cell in row
    )


def _stands_out(row: list[str], below: list[list[str]]) -> bool:
    """Whether a row is unlike the rest: no number or class of theirs, and no sentence."""
    below = [other for other in below if len(other) == len(row)]
    if len(below) < 2 or not _are_names(row, 4) or any(map(is_number, row)):
        return False
    unlike = False
    for i, cell in enumerate(row):
        counts = Counter(other[i].strip() for other in below)
        if cell.strip() and cell.strip() in counts:
            return False
        singles = sum(count == 1 for count in counts.values())
        unlike |= singles <= len(below) / 10 or all(map(is_number, counts))
    return unlike
