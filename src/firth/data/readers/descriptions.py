"""A list of labels, each perhaps with a description."""

import re
from dataclasses import replace

from firth.core.errors import FirthError
from firth.data import tables
from firth.data.dataset import Dataset
from firth.data.io import files
from firth.data.io.decoding import read_text, split_lines
from firth.data.io.files import PathLike
from firth.data.layout import Layout
from firth.data.table import as_string

_HEADINGS = {"label", "labels", "name", "class", "intent", "category", "topic"}
_AFTER_NAME = re.compile(r"\t+|:\s+|\s+[-–—=]\s+")


def read_descriptions(source: Dataset) -> list[tuple[str, str]]:
    """Read labels from lines of `name` or `name: description`, or a table of one or two columns."""
    return [pair for path in source.paths for pair in _pairs(path, source.layout)]


def _pairs(path: PathLike, layout: Layout) -> list[tuple[str, str]]:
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
    if header is None and layout.header is None and rows and _is_header(rows[0]):
        header = rows.pop(0)
    if header and _HEADINGS.isdisjoint([header[0].lower()]) and header[-1].lower() in _HEADINGS:
        rows = [row[::-1] for row in rows]
    if any(any(row[2:]) or not row[0] for row in rows):
        raise FirthError(
            f"{files.name_of(path)} is no list of labels. Give a name on each line, or a name and "
            "its description."
        )
    return [(row[0], row[1] if len(row) > 1 else "") for row in rows]


def _is_header(row: list[str]) -> bool:
    cells = {cell.lower() for cell in row}
    return bool(cells & _HEADINGS) and cells <= _HEADINGS | {"description", "text"}
