"""CSV and its kin: cells between commas, tabs, semicolons, bars or spaces."""

import re
from collections.abc import Iterator
from itertools import chain

from firth.core.errors import flag, warn
from firth.data.formats import headers, quoting
from firth.data.formats.quoting import regularity, sample_rows
from firth.data.formats.source import Source, without
from firth.data.io import files
from firth.data.io.decoding import Block, split_lines
from firth.data.layout import Layout
from firth.data.names import TEXT_NAMES, canonical, names_in
from firth.data.table import Table, empty

SEPARATORS = {"\t": "TSV", ";": "CSV (semicolons)", ",": "CSV", "|": "CSV (bars)"}

_SEP_LINE = re.compile(r'\s*"?sep=([^\r\n])"?[,;\t]*(?=[\r\n])', re.IGNORECASE)


def matches(source: Source) -> bool:
    """Whether it is a table, by what the user said, by its name, or by a header that names the
    text.
    """
    if source.delimiter is not None:
        return source.delimiter != ""
    if files.is_named_table(source.name) or _SEP_LINE.match(source.start):
        return True
    return _has_header(filled(source.sample), source.layout)


def parse(source: Source) -> Iterator[Table]:
    name, layout, blocks = source.name, source.layout, source.blocks()
    start, length = "", 0
    while length < headers.SAMPLE_ROWS and (block := next(blocks, None)):
        start += block.text
        length += block.text.count("\n") + len(block.text) // 100_000
    if not start.strip() and length < headers.SAMPLE_ROWS:
        raise empty(name)
    separator = source.delimiter
    if stated := _SEP_LINE.match(start):
        start, separator = without(start, stated), stated[1] if separator is None else separator
    blocks = chain([Block(1, start)], blocks)
    lines = filled(split_lines(start[: 1 << 20]))
    if separator is None:
        separator = find_separator(start, layout)
    if separator is None and layout.may_be_symbolic and regularity(map(str.split, lines)) == 1:
        separator = " "
    if separator == " ":
        runs = ([(n, row.split()) for n, row in enumerate(split_lines(b), at)] for at, b in blocks)
        return headers.arranged(name, "space-separated", runs, layout)
    if separator:
        kind = SEPARATORS.get(separator, f"CSV ({separator!r})")
        return headers.arranged(name, kind, quoting.rows(blocks, separator, name), layout)
    named, titled = files.is_named_table(name), bool(names_in(lines[:1], layout.names))
    if titled and layout.header is None and not named:
        warn(f"{name}: took the first line as a header. If not, give {flag('header', False)}.")
    column = quoting.one_column(blocks, name, may_be_quoted=separator is None and (named or titled))
    if stated or not source.text.start.startswith(source.start):  # which left a blank line
        column = ([item for item in run if item[0] > 1] for run in column)
    return headers.arranged(name, headers.ONE_COLUMN, column, layout)


def filled(lines: list[str]) -> list[str]:
    return [line for line in lines[: quoting.SAMPLE_ROWS] if line.strip()]


def find_separator(sample: str, layout: Layout) -> str | None:
    """The one that gives rows of one width, or a header with a name that is known."""
    lines = split_lines(sample[: 1 << 20])[: quoting.SAMPLE_ROWS]
    scores = {}
    for separator in SEPARATORS:
        quoted = sample_rows(sample, separator)
        plain = regularity(line.split(separator) for line in lines)
        top = quoted[: headers.MOST_TITLE_ROWS]
        named = any(len(row) > 1 and headers.is_header(row, layout.names) for row in top)
        scores[separator] = max(regularity(quoted), plain) + 0.6 * named
    best = max(scores, key=scores.__getitem__)
    return best if scores[best] >= 0.6 and not names_in(lines[:1], layout.names) else None


def _has_header(lines: list[str], layout: Layout) -> bool:
    known = {*TEXT_NAMES, "words", "tokens", *map(canonical, layout.names)}
    if len(lines) > 1 and canonical(lines[0]) in ("text", "texts", "sentence"):
        return True
    for at, line in enumerate(lines[: headers.MOST_TITLE_ROWS]):
        cells = [canonical(cell) for cell in re.split(r"[\t;,|]", line)]
        if len(cells) < 2 or known.isdisjoint(cells) or any(len(c.split()) > 3 for c in cells):
            continue
        several = len(names_in(cells, [*layout.names, "id"])) > 1
        # "Hi, message" is punctuated as a text is, and one usual name does not outweigh that.
        if re.search(r"[?!]|\.$|, [a-z]+ " if several else r"[?!]|\.$|[,;] ", line):
            continue
        below = "\n".join(lines[at:])
        regular = max(regularity(sample_rows(below, s)) for s in SEPARATORS) > 0.8
        if (several and not at) or (regular and (not at or len(lines) > at + 2)):
            return True
    return False
