"""The SMART format of the classic test collections: `.I` starts a record, and `.W` its text."""

import re
from collections.abc import Iterator

from firth.data.formats.source import Source
from firth.data.table import Table

_START = re.compile(r"\s*\.I +\d+ *\r?\n\.[A-Z]\b")
_RECORD = re.compile(r"^\.I +(\d{1,18})[ \r]*$", re.MULTILINE)
_FIELD = re.compile(r"^\.([A-Z])[ \r]*$", re.MULTILINE)


def matches(source: Source) -> bool:
    return bool(_START.match(source.signature))


def parse(source: Source) -> Iterator[Table]:
    parts, rows = _RECORD.split("".join(source.parts())), []
    for id, record in zip(parts[1::2], parts[2::2], strict=True):
        pieces = [" ".join(piece.split()) for piece in _FIELD.split(record)]
        fields = dict(zip(pieces[1::2], pieces[2::2], strict=True))
        title, text = fields.get("T", ""), fields.get("W", "")
        rows.append([str(int(id)), text if text.startswith(title) else f"{title}\n{text}".strip()])
    numbers = list(range(1, len(rows) + 1))
    yield Table(source.name, "SMART", ["id", "text"], rows, numbers, unit="record")
