"""Telling, from its name and its first lines, what kind of table a text is, if any."""

import re

from firth.data import delimited, files, headers, records
from firth.data.decoding import Text
from firth.data.delimited import SAMPLE_ROWS, regularity
from firth.data.files import PathLike
from firth.data.grid import Dialect

JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
_SUFFIXES = {".csv", ".tsv", ".tab", ".psv", ".xlsx", ".xls", ".ods", ".parquet", *JSON_SUFFIXES}
FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S*)[ \t]*")
FENCE = re.compile(r"\s*(```+|~~~+)[\w -]*(?=[\r\n])")
SEP_LINE = re.compile(r'\s*"?sep=([^\r\n])"?[,;\t]*(?=[\r\n])', re.IGNORECASE)


def is_named_table(name: PathLike) -> bool:
    return files.suffix(name) in _SUFFIXES


def is_table(text: Text, dialect: Dialect, *, surely: bool = False) -> bool:
    """Whether text is a table by its name, by what the user said, or by how it starts.

    `surely` wants names in it: cells in a regular pattern are not enough.
    """
    if dialect.separator is not None or is_named_table(text.name):
        return dialect.separator != ""
    start = FENCE.sub("", text.start[: 1 << 16], 1) if FENCE.match(text.start) else text.start
    if records.is_json(start, named=False) or SEP_LINE.match(start) or is_fasttext(start):
        return True
    lines = whole_lines(start)
    if not lines or _has_header(lines, dialect):
        return bool(lines)
    if surely:
        return False
    if dialect.spaces and len(lines) >= 10:  # columns of symbols, as TiMBL has them
        for rows in ([line.split(",") for line in lines], [line.split() for line in lines]):
            if regularity(rows) == 1 and len({row[-1] for row in rows}) <= len(rows) / 4:
                return True
    quoted = delimited.sample_rows(start, "\t")
    tabbed = max(regularity(line.strip().split("\t") for line in lines), regularity(quoted))
    return len(lines) > 1 and tabbed > 0.9 and sum("\t" in line.strip() for line in lines) > 1


def whole_lines(start: str) -> list[str]:
    lines = files.split_lines(start[: 1 << 16])[: -1 if len(start) >= 1 << 16 else None]
    return [line for line in lines[:SAMPLE_ROWS] if line.strip()]


def _has_header(lines: list[str], dialect: Dialect) -> bool:
    known = headers.TEXT_NAMES | {headers.canonical(name) for name in dialect.names}
    if len(lines) > 1 and headers.canonical(lines[0]) in ("text", "texts", "sentence"):
        return True
    for at, line in enumerate(lines[: headers.MOST_TITLE_ROWS]):
        cells = [headers.canonical(cell) for cell in re.split(r"[\t;,|]", line)]
        # "Question, how do I pay?" is a text: a header is short names and nothing else.
        names = all(len(cell.split()) <= 3 for cell in cells) and known.intersection(cells)
        if len(cells) > 1 and names and not re.search(r"[?!]|\.$|, [a-z]+ ", line):
            below = "\n".join(lines[at:])
            widths = (regularity(delimited.sample_rows(below, s)) for s in delimited.FORMATS)
            several = len(headers.names_in(cells, dialect.names)) > 1
            if (several and not at) or (max(widths) > 0.8 and (not at or len(lines) > at + 2)):
                return True
    return False


def is_fasttext(text: str) -> bool:
    lines = [line for line in files.split_lines(text[: 1 << 16])[:50] if line.strip()]
    labelled = [FASTTEXT_LABEL.search(line) is not None for line in lines]
    return bool(lines) and (labelled[0] or 2 * sum(labelled) > len(lines))
