"""Telling what kind of table a file holds, and reading it. Cells stay as they were typed."""

import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from firth.core import limits
from firth.core.errors import warn
from firth.data import delimited, files, folders, headers, records, sheets, sniffing
from firth.data.decoding import Block, Text
from firth.data.delimited import regularity
from firth.data.files import File, Opened, PathLike
from firth.data.grid import ONE_COLUMN, Dialect, Table, arranged, empty

LINES = "text"  # the format of a file that is no table, but a text on each line

_ROW_BYTES, _CELL_BYTES = 250, 60  # what Python adds to the text, as a table and a data set
_CHECK_EVERY_BYTES = 32 << 20
_FEW_FILES = 4


def read_table(path: PathLike, dialect: Dialect, *, or_lines: bool = False) -> Table:
    """The whole of a table, if there is room for it."""
    return _joined(read_runs(path, dialect, or_lines=or_lines, held=True))


def parse_table(text: str, name: str, dialect: Dialect) -> Table:
    stream = io.BytesIO(text.encode())
    return _joined(_of_text(Text(stream, name, "utf-8", eager=False, quiet=False), dialect))


def read_runs(
    path: PathLike, dialect: Dialect, *, or_lines: bool = False, held: bool = False
) -> Iterator[Table]:
    """A table, a run of rows at a time. With `held`, the caller means to keep them all.

    With `or_lines`, a file that is not named as a table and does not look like one gives its lines.
    """
    with files.contents(path) as found:
        name, packed = files.name_of(path), not Path(path).is_dir()
        if not packed or _are_documents(found):
            runs = folders.tables(found, name, dialect.encoding, packed=packed)
            yield from _within_memory(runs, None) if held else runs
            return
        with files.carried(found, path).open() as file:
            runs = runs_of(file, dialect, or_lines=or_lines)
            yield from _within_memory(runs, file) if held else runs


def runs_of(
    file: Opened, dialect: Dialect, *, or_lines: bool = False, text: Text | None = None
) -> Iterator[Table]:
    """The same for a file that is open, and whose text may have been begun."""
    if file.container == "workbook":
        yield from sheets.workbook(file, dialect)
    elif file.container == "Parquet":
        yield from sheets.parquet(file)
    else:
        text = text or file.text(dialect.encoding)
        plain = or_lines and not sniffing.is_table(text, dialect)
        for run in _lines(text, dialect) if plain else _of_text(text, dialect):
            run.encoding = text.encoding or "utf-8"
            yield run


def holds_documents(path: PathLike) -> bool:
    """Whether it is a folder, or an archive of one. Several files of vectors are not documents."""
    with files.contents(path) as found:
        spread = len({Path(file.inside).parent for file in found}) > 1
        return Path(path).is_dir() or (
            _are_documents(found) and (spread or len(found) > _FEW_FILES)
        )


def holds_table(path: PathLike, dialect: Dialect) -> bool:
    """Whether a file, folder or archive is a table, and not running text. It reads the start."""
    with files.contents(path) as found:
        if Path(path).is_dir() or _are_documents(found):
            return len({Path(file.inside).parent for file in found}) > 1
        with files.without_notes(found)[0].open() as file:
            return bool(file.container) or sniffing.is_table(
                file.text(dialect.encoding, quiet=True), dialect
            )


def _are_documents(found: list[File]) -> bool:
    found = files.without_notes(found)
    return len(found) > 1 and 2 * sum(sniffing.is_named_table(f.name) for f in found) < len(found)


def _joined(runs: Iterable[Table]) -> Table:
    runs = iter(runs)
    whole = next(runs)
    for run in runs:
        whole.rows += run.rows
        whole.numbers += run.numbers
        whole.header, whole.encoding = run.header, run.encoding
    width = whole.width
    for row in whole.rows:
        if len(row) == width:
            break
        row += [None] * (width - len(row))
    return whole


def _within_memory(runs: Iterable[Table], file: Opened | None) -> Iterator[Table]:
    """Stop as soon as it is plain that the rows will not fit, judging the rest by those read."""
    rows = characters = checked = 0
    for run in runs:
        rows += len(run.rows)
        characters += sum(len(cell) for row in run.rows for cell in row if type(cell) is str)
        size = characters + rows * (_ROW_BYTES + _CELL_BYTES * run.width)
        if size > checked + _CHECK_EVERY_BYTES:
            checked, share = size, 0.0
            if file:
                file.check_unpacked(characters + rows * run.width)
                share = 0 if file.container else file.share_read
            needed = max(size / (share or 1) - size, 4 * _CHECK_EVERY_BYTES)
            purpose = f"Holding {run.name} after row {run.numbers[-1]:,}"
            limits.require_memory(needed, purpose, "Give a sample of its rows.")
        yield run


def _lines(text: Text, dialect: Dialect) -> Iterator[Table]:
    lines = sniffing.whole_lines(text.start)
    for separator in delimited.FORMATS if len(lines) >= 10 and dialect.separator is None else ():
        rows = delimited.sample_rows("\n".join(lines), separator)
        if regularity(rows) == 1 and not all(cell[:1] == " " for row in rows for cell in row[1:]):
            warn(
                f"{text.name}: took each line as a text, though each has {separator!r} in it. If "
                f"it is a table, give --separator {separator!r}; if not, --separator none."
            )
            break
    for line, block in text.blocks():
        rows = [[cell] for cell in files.split_lines(block)]
        yield Table(text.name, LINES, ["text"], rows, list(range(line, line + len(rows))))


def _of_text(text: Text, dialect: Dialect) -> Iterator[Table]:
    name, fenced = text.name, sniffing.FENCE.match(text.start)
    start = _unfenced(text.whole(), fenced) if fenced else text.start
    if dialect.separator is None and records.is_json(
        start, named=files.suffix(name) in sniffing.JSON_SUFFIXES
    ):
        return records.tables([start] if fenced else text, name)
    blocks = iter([Block(1, start)] if fenced else text.blocks())
    # Files joined end to end each bring their byte-order mark.
    blocks = (Block(line, part.replace("\n\ufeff", "\n")) for line, part in blocks)
    sample, length = [], 0
    while length < headers.SAMPLE_ROWS and (block := next(blocks, None)):
        sample.append(block.text)
        length += block.text.count("\n") + len(block.text) // 100_000
    start, separator = "".join(sample), dialect.separator
    if not start.strip() and length < headers.SAMPLE_ROWS:
        raise empty(name)
    if stated := sniffing.SEP_LINE.match(start):
        start, separator = _blanked(start, stated), stated[1] if separator is None else separator
    blocks = chain([Block(1, start)], blocks)
    if separator is None and sniffing.is_fasttext(start):
        return _fasttext(blocks, name)
    if separator is None and files.suffix(name) in sniffing.JSON_SUFFIXES and "{" in start[:10_000]:
        return records.tables((block.text for block in blocks), name)  # for its error
    separator = delimited.find_separator(start, dialect) if separator is None else separator
    spaced = separator is None and dialect.spaces
    if separator == " " or (
        spaced and regularity(map(str.split, sniffing.whole_lines(start))) == 1
    ):
        runs = (
            [(n, row.split()) for n, row in enumerate(files.split_lines(part), line)]
            for line, part in blocks
        )
        return arranged(name, "space-separated", runs, dialect)
    if separator:
        kind = delimited.FORMATS.get(separator, f"CSV ({separator!r})")
        return arranged(name, kind, delimited.rows(blocks, separator, name), dialect)
    named = headers.names_in(sniffing.whole_lines(start)[:1], dialect.names)
    quoted = separator is None and (sniffing.is_named_table(name) or bool(named))
    if named and dialect.header is None and not sniffing.is_named_table(name):
        warn(f"{name}: took the first line as a header. If not, give --no-header.")
    column = delimited.one_column(blocks, name, may_be_quoted=quoted)
    if fenced or stated:  # which left a blank line
        column = ([item for item in run if item[0] > 1] for run in column)
    return arranged(name, ONE_COLUMN, column, dialect)


def _blanked(text: str, found: re.Match[str]) -> str:
    """Without what was found at its start, but with the same line numbers."""
    return re.sub(r"[^\r\n]", "", found[0]) + text[found.end() :]


def _unfenced(text: str, fence: re.Match[str]) -> str:
    """What is inside a Markdown code block, as copied from a chat or a README."""
    return _blanked(text, fence).rstrip().removesuffix(fence[1])


def _fasttext(blocks: Iterable[Block], name: str) -> Iterator[Table]:
    for first, text in blocks:
        lines = [(n, line) for n, line in enumerate(files.split_lines(text), first) if line.strip()]
        rows = []
        for _, line in lines:
            labels = sniffing.FASTTEXT_LABEL.findall(line)
            label = labels if len(labels) > 1 else labels[0] if labels else None
            rows.append([sniffing.FASTTEXT_LABEL.sub("", line).strip(), label])
        if rows:
            yield Table(name, "fastText lines", ["text", "label"], rows, [n for n, _ in lines])
