"""Plain text, with a text on each line."""

from collections.abc import Iterator

from firth.core.errors import flag, warn
from firth.data.formats import delimited
from firth.data.formats.quoting import regularity, sample_rows
from firth.data.formats.source import Source
from firth.data.io.decoding import split_lines
from firth.data.table import LINES, Table


def matches(source: Source) -> bool:
    return True


def parse(source: Source) -> Iterator[Table]:
    lines = delimited.filled(source.sample) if source.signature else []
    for separator in delimited.SEPARATORS if len(lines) >= 10 else ():
        rows = sample_rows("\n".join(lines), separator)
        if regularity(rows) == 1 and not all(cell[:1] == " " for row in rows for cell in row[1:]):
            warn(
                f"{source.name}: took each line as a text, though each has {separator!r} in it. If "
                f"it is a table, give {flag('separator', separator)}; if not, "
                f"{flag('separator', 'none')}."
            )
            break
    for line, block in source.text.blocks():
        rows = [[cell] for cell in split_lines(block)]
        numbers = list(range(line, line + len(rows)))
        yield Table(source.name, LINES, ["text"], rows, numbers, unit="line")
