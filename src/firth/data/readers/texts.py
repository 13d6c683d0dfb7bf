"""Unlabelled text, from files or from Python: as documents, or as a stream of running text."""

import os
import re
from collections.abc import Generator, Iterable, Iterator
from typing import Any

from firth.core import limits, progress
from firth.core.errors import FirthError, flag, quote, warn
from firth.core.frames import has_column
from firth.data import tables, types
from firth.data.cells import is_missing
from firth.data.columns import Columns, find_columns
from firth.data.dataset import Dataset, as_dataset
from firth.data.examples import Examples, examples, texts_of
from firth.data.formats import lines
from firth.data.formats.source import Source
from firth.data.io import files, stores
from firth.data.io.decoding import BLOCK_BYTES
from firth.data.layout import Layout
from firth.data.names import names_in
from firth.data.table import Table


def as_rows(values: object, what: str) -> list[Any]:
    """A list, array, iterator, or pandas or polars column or frame, as a list of Python values."""
    if isinstance(values, str | bytes | os.PathLike) or not isinstance(values, Iterable):
        raise FirthError(f"Expected a list of {what}, got {quote(values)}. For one, write [it].")
    if hasattr(values, "iter_rows"):  # polars
        return list(values.iter_rows())
    if hasattr(values, "itertuples"):  # pandas
        return list(values.itertuples(index=False, name=None))
    for method in ("to_list", "tolist"):
        if hasattr(values, method):
            return getattr(values, method)()
    return list(values)


def named_files(source: object) -> Dataset | None:
    """Work as `as_dataset` does, where texts are as likely as files: a string must name one that
    exists.
    """
    if isinstance(source, str) and not (os.path.lexists(source) or stores.is_url(source)):
        return None
    if isinstance(source, list | tuple) and source and isinstance(source[0], str):
        return None
    return as_dataset(source)


def as_texts(values: object, model: object = None) -> list[str]:
    """A column of texts, or those in some files, as a list. A missing value is an empty text.

    Files and frames are read as the `model`'s training files were.
    """
    if source := named_files(values):
        return [text for run in read_inputs(source.read_like(model)) for text in run.texts]
    if has_column(values, name := getattr(model, "_roles", {}).get("text")):
        values = values[name]  # type: ignore[index]
    if isinstance(values, str):
        raise FirthError(
            f"Expected a list of texts, got {quote(values)}, which is no file either. For one, "
            "write [it]."
        )
    rows = as_rows(values, "texts")
    return [row if type(row) is str else as_text(row, i) for i, row in enumerate(rows)]


def as_text(value: object, index: int) -> str:
    if isinstance(value, list | tuple) and len(value) == 1:  # a row of a one-column frame
        value = value[0]
    if isinstance(value, str):
        return str(value)
    if is_missing(value):
        return ""
    raise FirthError(
        f"Text {index} is {quote(value)}, of type {type(value).__name__}. Give one column of "
        "strings."
    )


def as_words(row: object, index: int) -> list[str]:
    """A sentence that comes split into words."""
    words = row if type(row) is list else as_rows(row, "words")
    try:
        sound = "".join(words) is not None and all(words)
    except TypeError:
        sound = False
    if not sound:
        raise FirthError(f"Sentence {index} is {quote(words)}. Give a list of words, none empty.")
    return words


def documents_of(corpus: types.Source) -> list[list[str]]:
    """The lines of each document: a text, a table's row, a file, or what blank lines set apart."""
    given = as_dataset(corpus)
    text = "".join(running_text(given, "\n\n")) if given else "\n\n".join(as_texts(corpus))
    parts = re.split(r"\n\s*\n", text.replace("\r\n", "\n"))
    documents = [[line for line in part.split("\n") if line.strip()] for part in parts]
    if not any(documents):
        raise FirthError(f"{given or 'The corpus'} has no text. Check that it is the right file.")
    return list(filter(None, documents))


def lines_of(corpus: types.Source) -> list[str]:
    """List the lines of files or of texts, without the blank ones."""
    return [line for document in documents_of(corpus) for line in document]


def read_rows(source: Dataset, *, held: bool = False) -> Iterator[tuple[Table, Columns]]:
    """Runs of rows to predict or encode: those of a table, a folder's files, or else each line.

    Lines from a pipe are yielded as they arrive. With `held`, the caller means to keep them all.
    """
    layout = source.layout
    for path in source.paths:
        columns = None
        for run in tables.read_runs(path, layout, tables.formats_of_texts(layout), held=held):
            if not columns and run.format.startswith("CSV"):
                _warn_if_doubtful(run, layout)
            columns = columns or find_columns(run, layout, labels=False)
            yield run, columns


def _warn_if_doubtful(run: Table, layout: Layout) -> None:
    """A first line such as `Hi,message` passes for a header."""
    stated = layout.states_table or layout.separator or files.is_named_table(run.name)
    if run.header and not stated and len(names_in(run.header, [*layout.names, "id"])) < 2:
        _warn_of_table(run)


def _warn_of_table(run: Table) -> None:
    advice = f"If each line is a text, give {flag('separator', 'none')}."
    warn(f"{run.name}: read it as a table ({run.format}). {advice}")


def read_inputs(source: Dataset) -> Iterator[Examples]:
    """The texts of `read_rows`, with their places and ids, for a caller that keeps them."""
    return (examples(*run, labels=False) for run in read_rows(source, held=True))


def read_queries(data: Dataset) -> list[tuple[str, str]]:
    """Read each query's id, or else its number from 1, and its text."""
    queries: list[tuple[str, str]] = []
    for part in read_inputs(data):
        numbers = map(str, range(len(queries) + 1, len(queries) + len(part.texts) + 1))
        queries += zip(part.extras.get("id", numbers), part.texts, strict=True)
    if not queries:
        raise FirthError(f"{data} has no queries. Give one on each line.")
    return queries


def running_text(source: Dataset, gap: str = "\n") -> Generator[str, None, None]:
    """The text of files in blocks, which end between words but not always between lines.

    `gap` follows each file, and each row of a table.
    """
    for path in source.paths:
        with files.contents(path) as members:
            members = tables.parts_of(members, files.name_of(path)) or members
            total = sum(file.size for file in members) or None
            with progress.task("reading", total, "B") as advance:
                for member in members:
                    try:
                        with member.open() as file:
                            done = 0
                            for block in _words_of(Source(file, source.layout), gap):
                                yield block
                                now = round(file.share_read * member.size) or done + len(block)
                                advance(now - done)
                                done = now
                    except files.NotTextError:
                        if not member.inside:
                            raise
                        warn(f"Left out {member.name}, which is not text.")


def _words_of(source: Source, gap: str) -> Iterator[str]:
    name, layout = source.name, source.layout
    format = tables.choose(source, tables.TABLES if layout.states_table else tables.CORPORA)
    if format is lines:  # which need not be held, however long
        yield from _whole_words(source.text, name, gap)
        return
    columns = None
    expected = source.file.container or layout.states_table or files.is_named_table(name)
    for run in format.parse(source):
        if not (columns or expected):
            _warn_of_table(run)
        columns = columns or find_columns(run, layout, labels=False)
        yield from _whole_words([gap.join(texts_of(run, columns))], name, gap)


def _whole_words(blocks: Iterable[str], name: str, gap: str) -> Iterator[str]:
    rest: list[str] = []
    length = 0
    for block in blocks:
        for part in (block[at : at + BLOCK_BYTES] for at in range(0, len(block), BLOCK_BYTES)):
            cut = max(part.rfind(space) for space in " \n\t\r。") + 1
            if cut:
                yield "".join([*rest, part[:cut]])
                rest, length = [], 0
            rest.append(part[cut:])
            length += len(part) - cut
            limits.check_record(length, f"{name}: a word", "Check that it is the right file.")
    yield "".join(rest) + gap
