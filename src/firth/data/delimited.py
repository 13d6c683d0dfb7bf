"""CSV and its kin, a block at a time. The csv module parses; this decides how it should."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from firth.core import limits
from firth.core.errors import FirthError, quote, warn
from firth.data import headers
from firth.data.decoding import Block, count_lines
from firth.data.files import split_lines
from firth.data.grid import Dialect, Rows

FORMATS = {"\t": "TSV", ";": "CSV (semicolons)", ",": "CSV", "|": "CSV (bars)"}
SAMPLE_ROWS = 500


class _BadQuoteError(Exception):
    def __init__(self, line: int, before: Rows, unclosed: bool) -> None:
        self.line, self.before, self.unclosed = line, before, unclosed


def regularity(rows: Iterable[list[str]]) -> float:
    """The share of rows that have the commonest width, if that is 2 or more."""
    widths = Counter(len(row) for row in rows if any(map(str.strip, row)))
    width, count = max(widths.items(), key=lambda item: item[::-1], default=(0, 0))
    return count / widths.total() if width > 1 else 0


def sample_rows(sample: str, separator: str) -> list[list[str]]:
    """The first rows, read leniently."""
    return list(islice(_reader(sample[: 1 << 20], separator), SAMPLE_ROWS))


def find_separator(sample: str, dialect: Dialect) -> str | None:
    """The one that gives rows of one width, or a header with a name that is known."""
    lines = split_lines(sample[: 1 << 20])[:SAMPLE_ROWS]
    scores = {}
    for separator in FORMATS:
        quoted = sample_rows(sample, separator)
        plain = regularity(line.split(separator) for line in lines)
        top = quoted[: headers.MOST_TITLE_ROWS]
        named = any(len(row) > 1 and headers.is_header(row, dialect.names) for row in top)
        scores[separator] = max(regularity(quoted), plain) + 0.6 * named
    best = max(scores, key=scores.__getitem__)
    lone_name = headers.names_in(lines[:1], dialect.names)
    return best if scores[best] >= 0.6 and not lone_name else None


def rows(blocks: Iterable[Block], separator: str, name: str) -> Iterator[Rows]:
    """Quoted as a spreadsheet does it; or, where that cannot be, with quotes as ordinary text."""
    blocks, padded, literal = iter(blocks), None, False
    for line, text in blocks:
        padded = _is_padded(text, separator) if padded is None else padded
        found: Rows | None = None
        while not literal and '"' in text:
            try:
                found = _quoted(text, line, separator, padded)
            except _BadQuoteError as fault:
                regular = _is_regular(text, separator)
                open_lines = line + count_lines(text) - fault.line
                doubtful = regular and separator != ","
                if fault.unclosed and not (doubtful and open_lines > 20):
                    if not doubtful:  # so these rows are quoted, and need not be read again
                        yield fault.before
                        line, text = fault.line, _from_line(text, fault.line - line)
                    place = f"{name}, line {fault.line:,}: a quoted cell"
                    limits.check_record(len(text), place, "Check that its quote is closed.")
                    if more := _following(blocks, min(len(text), limits.RECORD - len(text))):
                        text += more
                        continue
                _allow_literal_quotes(fault, Block(line, text), separator, regular, name)
                literal = True
            else:
                literal = _swallows_rows(found, Block(line, text), separator, name)
                break
        yield _split(text, line, separator, padded) if literal or found is None else found


def _following(blocks: Iterator[Block], length: int) -> str:
    """Over this much more text. Doubling what is held keeps the work on a long cell linear."""
    parts = []
    while length >= 0 and (block := next(blocks, None)):
        parts.append(block.text)
        length -= len(block.text)
    return "".join(parts)


def _from_line(text: str, skipped: int) -> str:
    return re.split(r"\r\n?|\n", text, maxsplit=skipped)[-1] if skipped else text


def _is_regular(text: str, separator: str) -> bool:
    """Whether every line has the same number of cells, if quotes mean nothing."""
    lines = re.finditer(r"[^\r\n]+", text)
    counts = (line[0].count(separator) for line in lines if not line[0].isspace())
    first = next(counts, 0)
    return first > 0 and all(count == first for count in counts)


def _swallows_rows(found: Rows, block: Block, separator: str, name: str) -> bool:
    """Whether two stray quotes made one cell of the rows between them.

    A cell hardly ever has a tab on each of its lines, but it may well have a comma.
    """
    if len(found) > count_lines(block.text.rstrip("\r\n")):
        return False
    regular = _is_regular(block.text, separator)
    if regular and separator != "\t":
        line = next(n for n, cells in found if count_lines("".join(cells)))
        warn(f"{name}, line {line:,}: a quoted cell holds what look like rows. Check its quotes.")
    return regular and separator == "\t"


def _allow_literal_quotes(
    fault: _BadQuoteError, block: Block, separator: str, regular: bool, name: str
) -> None:
    """TSV is often unquoted. With commas, a quote left open is more likely a file cut short."""
    if separator == "\t":
        return
    if not regular or (separator == "," and fault.unclosed):
        shown = split_lines(_from_line(block.text, fault.line - block.line)[:100])[0]
        raise FirthError(
            f"{name}, line {fault.line:,}: a quoted cell does not end properly, in {quote(shown)}. "
            "Put the whole cell in quotes, and double each quote inside it."
        ) from None
    warn(f"{name}: took quotes as part of the text, since line {fault.line:,} has a stray one.")


def one_column(blocks: Iterable[Block], name: str, *, may_be_quoted: bool) -> Iterator[Rows]:
    """Each line; or each cell, if the first block shows that a spreadsheet quoted them."""
    blocks = iter(blocks)
    if (first := next(blocks, None)) is None:
        return
    unquoted = re.sub(r'(?:\A|(?<=[\r\n]))"(?:[^"]++|"")*+(?:"(?![^\r\n])|"?\Z)', "", first.text)
    if may_be_quoted and not re.search(r'(\A|[\r\n])"', unquoted):
        for run in rows(chain([first], blocks), "\x1f", name):
            yield [(number, ["\x1f".join(cells)]) for number, cells in run]
        return
    for line, text in chain([first], blocks):
        yield [(number, [cell]) for number, cell in enumerate(split_lines(text), line)]


def _is_padded(text: str, separator: str) -> bool:
    """Whether a space follows each separator, as in `a, "b"`."""
    if separator not in (",", ";", "|") or f'{separator}"' in text:
        return False
    lines = "\n".join(split_lines(text[: 1 << 16])[:20])
    bare = re.search(rf"[{separator}]\S", re.sub(r'"[^"]*"', '""', lines))
    return f"{separator} " in lines and not bare


def _split(text: str, line: int, separator: str, padded: bool) -> Rows:
    lines = enumerate(split_lines(text), line)
    if padded:
        return [(n, [cell.lstrip(" ") for cell in row.split(separator)]) for n, row in lines]
    return [(n, row.split(separator)) for n, row in lines]


def _reader(text: str, separator: str, **options: Any) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), min(len(text), 2**31 - 1)))
    return csv.reader(io.StringIO(text, newline=""), delimiter=separator, **options)


def _quoted(text: str, first: int, separator: str, padded: bool) -> Rows:
    faults = []
    # Spark and MySQL write a quote inside a cell as \" and not as "".
    for escape in [None] + ["\\"] * (separator != "\t" and '\\"' in text):
        source = re.sub(r'\\([\\"])|\\', _keep_backslash, text) if escape else text
        reader = _reader(source, separator, strict=True, skipinitialspace=padded, escapechar=escape)
        found, line = [], first
        try:
            for cells in reader:
                found.append((line, cells))
                line = first + reader.line_num
        except csv.Error as error:
            faults.append(_BadQuoteError(line, found, "end of data" in str(error)))
        else:
            return found
    raise max(faults, key=lambda fault: fault.line)


def _keep_backslash(found: re.Match[str]) -> str:
    return found[0] if found[1] else "\\\\"
