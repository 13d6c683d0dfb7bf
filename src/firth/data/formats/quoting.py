"""Cutting lines into cells, a block at a time. The csv module parses; this decides how."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from firth.core import limits
from firth.core.errors import FirthError, quote, warn
from firth.data.formats.headers import Rows
from firth.data.io.decoding import LONE_RETURNS, Block, split_lines

SAMPLE_ROWS = 500
_MASK = "\ud800"  # stands for a lone CR, at which csv would end the row; no decoder gives it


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
    return list(islice(_reader(_masked(sample[: 1 << 20]), separator), SAMPLE_ROWS))


def rows(blocks: Iterable[Block], separator: str, name: str) -> Iterator[Rows]:
    """Cut lines into cells, quoted as in a spreadsheet; or failing that, with quotes as ordinary
    text.
    """
    blocks, padded, literal = iter(blocks), None, False
    for line, text in blocks:
        padded = _is_padded(text, separator) if padded is None else padded
        parsed: Rows | None = None
        while not literal and '"' in text:
            try:
                parsed = _quoted(text, line, separator, padded)
            except _BadQuoteError as fault:
                regular = _is_regular(text, separator)
                open_lines = line + text.count("\n") - fault.line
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
                literal = _swallows_rows(parsed, Block(line, text), separator, name)
                break
        yield _split(text, line, separator, padded) if literal or parsed is None else parsed


def _following(blocks: Iterator[Block], length: int) -> str:
    """Read over `length` more characters.

    Doubling what is held keeps the work on a long cell linear.
    """
    parts = []
    while length >= 0 and (block := next(blocks, None)):
        parts.append(block.text)
        length -= len(block.text)
    return "".join(parts)


def _from_line(text: str, skipped: int) -> str:
    return text.split("\n", skipped)[-1]


def _is_regular(text: str, separator: str) -> bool:
    """Whether every line has the same number of cells, if quotes mean nothing."""
    lines = re.finditer(r"[^\n]+", text)
    counts = (line[0].count(separator) for line in lines if not line[0].isspace())
    first = next(counts, 0)
    return first > 0 and all(count == first for count in counts)


def _swallows_rows(parsed: Rows, block: Block, separator: str, name: str) -> bool:
    """Whether two stray quotes made one cell of the rows between them.

    A cell hardly ever has a tab on each of its lines, but it may well have a comma.
    """
    if len(parsed) > block.text.rstrip("\r\n").count("\n"):
        return False
    regular = _is_regular(block.text, separator)
    if regular and separator != "\t":
        line = next(n for n, cells in parsed if "\n" in "".join(cells))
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
    """Yield each line; or each cell, if the first block shows that a spreadsheet quoted them."""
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
    return csv.reader(io.StringIO(text, newline="\n"), delimiter=separator, **options)


def _masked(text: str) -> str:
    if text.count("\r") == text.count("\r\n"):
        return text
    return LONE_RETURNS.sub(lambda returns: _MASK * len(returns[0]), text)


def _quoted(text: str, first: int, separator: str, padded: bool) -> Rows:
    faults, text = [], _masked(text)
    masked = _MASK in text
    # Spark and MySQL write a quote inside a cell as \" and not as "".
    for escape in (None, "\\") if separator != "\t" and '\\"' in text else (None,):
        source = re.sub(r'\\([\\"])|\\', _keep_backslash, text) if escape else text
        reader = _reader(source, separator, strict=True, skipinitialspace=padded, escapechar=escape)
        parsed, line = [], first
        try:
            for cells in reader:
                parsed.append((line, [c.replace(_MASK, "\r") for c in cells] if masked else cells))
                line = first + reader.line_num
        except csv.Error as error:
            faults.append(_BadQuoteError(line, parsed, "end of data" in str(error)))
        else:
            return parsed
    raise max(faults, key=lambda fault: fault.line)


def _keep_backslash(match: re.Match[str]) -> str:
    return match[0] if match[1] else "\\\\"
