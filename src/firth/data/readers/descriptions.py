"""A list of labels, each perhaps with a description."""

import re
from dataclasses import replace
from typing import Any, NamedTuple

from firth.core.errors import FirthError
from firth.data import tables
from firth.data.dataset import Dataset
from firth.data.io import files
from firth.data.io.decoding import read_text, split_lines
from firth.data.io.files import PathLike
from firth.data.layout import Layout
from firth.data.names import canonical
from firth.data.table import as_string

_HEADINGS = {"label", "labels", "name", "class", "intent", "category", "topic"}
_ABOUT = {
    "description", "descriptions", "desc", "definition", "meaning", "explanation", "text", "about",
    "notes", "keywords", "beschreibung", "descripción",
}  # fmt: skip
_AFTER_NAME = re.compile(r"\t+|:\s+|\s+[-–—=]\s+")


class Described(NamedTuple):
    name: Any
    description: str = ""
    examples: tuple[str, ...] = ()


def read_descriptions(source: Dataset) -> list[Described]:
    """Read lines of `name` or `name: description`, a table of those two, or a table of topics."""
    return [pair for path in source.paths for pair in _pairs(path, source.layout)]


def _pairs(path: PathLike, layout: Layout) -> list[Described]:
    if files.suffix(path) in ("", ".txt") and not layout.separator:
        lines = split_lines(read_text(path, layout.encoding))
        rows = [_AFTER_NAME.split(line.strip(), maxsplit=1) for line in lines]
        header = None
    else:
        table = tables.read_table(path, replace(layout, header=bool(layout.header)))
        rows, header = [list(map(as_string, row)) for row in table.rows], table.header
        if header and len(rows) == 1 and not _is_header(header):  # JSON's {name: description}
            rows, header = list(map(list, zip(header, rows[0], strict=True))), []
    rows = [[cell.strip() for cell in row] for row in rows if "".join(row).strip()]
    if topics := _topics([header, *rows] if header else rows):
        return topics
    if header is None and layout.header is None:
        at = next((i for i, row in enumerate(rows[:5]) if _is_header(row)), None)
        if (
            at is not None
            and not any(any(title[1:]) for title in rows[:at])
            and (rows[at][1:] or not at)
        ):
            header, rows = rows[at], rows[at + 1 :]
    if header and len(header) == 2 and _is_about(header[0]) and not _is_about(header[1]):
        rows = [row[::-1] for row in rows]
    if any(any(row[2:]) or not row[0] for row in rows):
        raise FirthError(
            f"{files.name_of(path)} is no list of labels. Give a name on each line, or a name and "
            "its description."
        )
    return [Described(row[0], "".join(row[1:2])) for row in rows]


def _topics(rows: list[list[str]]) -> list[Described]:
    """Read a table that has columns of examples. A row whose name was cleared is left out."""
    header = [cell.lower() for cell in rows[0]] if rows else []
    examples = [i for i, cell in enumerate(header) if cell.startswith("example")]
    if (
        not examples
        or (name := next((i for i, x in enumerate(header) if x in _HEADINGS), None)) is None
    ):
        return []
    about = [i for i, cell in enumerate(header) if cell in ("words", "description")]
    return [
        Described(
            row[name], " ".join(row[i] for i in about), tuple(row[i] for i in examples if row[i])
        )
        for row in rows[1:]
        if row[name]
    ]


def _is_header(row: list[str]) -> bool:
    """Whatever the names' column is called, no class is described as "Description"."""
    cells = [canonical(cell) for cell in row if cell]
    return set(cells) <= _HEADINGS or (len(cells) > 1 and any(map(_is_about, cells)))


def _is_about(heading: str) -> bool:
    words = canonical(heading).split()
    return 0 < len(words) <= 2 and words[-1] in _ABOUT
