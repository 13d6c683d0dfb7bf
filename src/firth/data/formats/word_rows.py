"""A delimited table with a row for each word, and a column that says which sentence it is in."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from firth.data.formats import delimited, quoting
from firth.data.formats.headers import MOST_TITLE_ROWS
from firth.data.formats.source import Source
from firth.data.names import SENTENCE_ID, WORD_ORDER, canonical
from firth.data.table import Table


def matches(source: Source) -> bool:
    separator = source.layout.delimiter or delimited.find_separator(source.start, source.layout)
    rows = quoting.sample_rows("\n".join(source.sample), separator) if separator else []
    if any(map(is_header, rows[:MOST_TITLE_ROWS])):
        return True
    if not rows or not all(len(row) > 2 and " " not in row[1].strip() for row in rows):
        return False
    return are_sentence_ids([row[0] for row in rows])


def parse(source: Source) -> Iterator[Table]:
    return delimited.parse(source)


def is_header(row: Sequence[str]) -> bool:
    names = list(map(canonical, row))
    return any(map(SENTENCE_ID.fullmatch, names)) and any(name in WORD_ORDER for name in names)


def are_sentence_ids(cells: Sequence[object]) -> bool:
    """Whether each value has a number in it, and comes in one run of several rows."""
    ids = [value for value, _ in groupby(filter(None, map(str, cells)))]
    numbered = all(any(map(str.isdigit, value)) for value in ids)
    return numbered and 1 < len(ids) == len(set(ids)) <= len(cells) / 2
