"""From a path to a table, a run of rows at a time: open it, choose its format, and parse it."""

import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Protocol
from urllib.parse import unquote

from firth.core import limits
from firth.core.errors import FirthError, listing, recorded
from firth.data.formats import (
    arff,
    babi,
    conll,
    conll2012,
    conllu,
    delimited,
    fasttext,
    folder,
    headerless,
    jsons,
    lines,
    parquet,
    rasa,
    slashed,
    smart,
    webanno,
    word_rows,
    workbook,
)  # fmt: skip
from firth.data.formats.source import Source
from firth.data.io import files
from firth.data.io.files import File, Opened, PathLike
from firth.data.layout import Layout
from firth.data.table import Table, empty


class Format(Protocol):
    def matches(self, source: Source) -> bool: ...
    def parse(self, source: Source) -> Iterator[Table]: ...


Formats = Sequence[Format]  # tried in order; the last is taken if none matches

# These have a signature that nothing else has, so every job reads them.
SIGNED: Formats = (
    parquet,
    workbook,
    webanno,
    jsons,
    fasttext,
    arff,
    smart,
    rasa,
    conllu,
    conll2012,
)
TABLES: Formats = (*SIGNED, delimited)
TEXTS: Formats = (*SIGNED, delimited, headerless, lines)
CORPORA: Formats = (*SIGNED, delimited, lines)
TAGGED: Formats = (*SIGNED, word_rows, slashed, conll, delimited, conll)
STORIES: Formats = (*SIGNED, babi, delimited, babi)

_ROW_BYTES, _CELL_BYTES = 250, 60  # what Python adds to the text, as a table and a data set
_CHECK_EVERY_BYTES = 32 << 20
_SPLIT = re.compile(r"(?<![a-z])(train|test|validation|valid|dev)(?![a-z])")


def formats_of_texts(layout: Layout) -> Formats:
    return TABLES if layout.states_table else TEXTS


def choose(source: Source, formats: Formats) -> Format:
    return next((format for format in formats[:-1] if format.matches(source)), formats[-1])


def runs_of(source: Source, formats: Formats) -> Iterator[Table]:
    for run in choose(source, formats).parse(source):
        run.encoding = None if source.file.container else source.text.encoding or "utf-8"
        yield run


def read_runs(
    path: PathLike, layout: Layout, formats: Formats = TABLES, *, held: bool = False
) -> Iterator[Table]:
    """Yield a table a run of rows at a time. With `held`, the caller means to keep them all."""
    with files.contents(path) as members:
        name, packed = files.name_of(path), not files.is_folder(path)
        if parts := parts_of(members, name):
            runs = _of_parts(parts, layout, name)
        elif not packed or are_documents(members):
            runs = folder.parse(members, name, layout.encoding, packed=packed)
        else:
            with files.carried(members, path).open() as file:
                runs = runs_of(Source(file, layout), formats)
                yield from _within_memory(runs, file) if held else runs
            return
        yield from _within_memory(runs, None) if held else runs


def read_table(path: PathLike, layout: Layout, formats: Formats = TABLES) -> Table:
    """The whole of a table, if there is room for it."""
    return joined(read_runs(path, layout, formats, held=True), files.name_of(path))


def parse_table(text: str, name: str, layout: Layout, formats: Formats = TABLES) -> Table:
    stream = io.BufferedReader(io.BytesIO(data := text.encode(errors="replace")))
    file = Opened(name, stream, stream, len(data), len(data))
    return joined(runs_of(Source(file, layout), formats), name)


def first_run(path: PathLike, layout: Layout, formats: Formats) -> Table | None:
    """A look at a file that will be read again. Its warnings can wait until then."""
    with (
        recorded(quiet=True),
        closing(run for run in read_runs(path, layout, formats)) as runs,
    ):
        return next(runs, None)


def are_documents(members: list[File]) -> bool:
    members = files.without_notes(members)
    named = sum(files.is_named_table(file.name) for file in members)
    return len(members) > max(1, 2 * named)


def parts_of(members: list[File], name: str) -> list[File]:
    """The files of one table that was saved in parts, as Spark and pandas do; or none."""
    parts = [f for f in files.without_notes(members) if not Path(f.inside).name.startswith("_")]
    for file in parts:
        numbered = Path(file.inside).name.startswith("part-") and files.is_named_table(file.inside)
        if not (numbered or files.suffix(file.inside) == ".parquet"):
            return []
    if len(splits := {s for file in parts for s in _SPLIT.findall(file.inside.lower())}) > 1:
        raise FirthError(f"{name} holds {listing(sorted(splits))} data. Give the files of one.")
    return parts


def joined(runs: Iterable[Table], name: str) -> Table:
    runs = iter(runs)
    if (whole := next(runs, None)) is None:
        raise empty(name)
    for run in runs:
        whole.rows += run.rows
        whole.numbers += run.numbers
        whole.verbatim += run.verbatim
        whole.header, whole.encoding = run.header, run.encoding
    width = whole.width
    for row in whole.rows:
        if len(row) == width:
            break
        row += [None] * (width - len(row))
    return whole


def _of_parts(parts: list[File], layout: Layout, name: str) -> Iterator[Table]:
    """Rows are numbered through all the parts. A folder named `key=value` gives a column."""
    columns: dict[str, None] = {}
    count = 0
    for part in parts:
        keys = dict(re.findall(r"([^/=]+)=([^/]*)/", part.inside))
        values = [None if v == "__HIVE_DEFAULT_PARTITION__" else unquote(v) for v in keys.values()]
        with part.open() as file:
            for run in runs_of(Source(file, layout), TABLES) if file.size else ():
                own = [*map(run.column_name, range(run.width)), *keys]
                columns |= dict.fromkeys(own)
                records = (dict(zip(own, row + values, strict=True)) for row in run.rows)
                run.rows = [list(map(record.get, columns)) for record in records]
                run.name, run.header, run.unit = name, list(columns), "row"
                run.numbers = list(range(count + 1, (count := count + len(run.rows)) + 1))
                yield run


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
