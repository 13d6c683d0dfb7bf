"""Unlabelled text, from files or from Python: as documents, or as a stream of running text."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

from firth.core import progress
from firth.core.errors import FirthError, quote, warn
from firth.data import files, tables
from firth.data.dataset import Dataset, Layout, from_tables, read_dataset
from firth.data.files import PathLike


@dataclass(frozen=True)
class Files:
    """Paths, and how to read them."""

    paths: Sequence[PathLike]
    layout: Layout = field(default_factory=Layout)

    def __str__(self) -> str:
        return ", ".join(map(files.name_of, self.paths))


def as_files(source: Any) -> Files | None:
    """A string is a path. In a list, strings are texts and only `Path` objects are paths."""
    if isinstance(source, str | os.PathLike):
        return Files([source])
    if isinstance(source, list | tuple) and source:
        if all(isinstance(item, os.PathLike) for item in source):
            return Files(source)
        if all(isinstance(item, str) and "." in item[-8:] and _is_file(item) for item in source):
            warn("These strings name files, but are taken as texts. For files, give Path objects.")
    return source if isinstance(source, Files) else None


def _is_file(name: str) -> bool:
    return len(name) < 256 and Path(name).is_file()


def is_missing(value: Any) -> bool:
    """None, NaN, or pandas' NA."""
    return (
        value is None
        or type(value).__name__ == "NAType"
        or (isinstance(value, float) and value != value)
    )


def as_rows(values: Any, what: str) -> list[Any]:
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


def as_texts(values: Any) -> list[str]:
    """A column of texts as a list of strings. A missing value is an empty text."""
    rows = as_rows(values, "texts")
    return [row if type(row) is str else as_text(row, i) for i, row in enumerate(rows)]


def as_text(value: Any, index: int) -> str:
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


def read_inputs(source: Files) -> Iterator[Dataset]:
    """Texts to predict or encode: a table's text column, a folder's files, or else each line.

    Lines from a pipe are yielded as they arrive.
    """
    layout = source.layout
    for path in source.paths:
        if Path(path).is_dir() or is_declared_table(path, layout):
            yield read_dataset([path], layout, labels=False)
            continue
        name = files.name_of(path)
        with files.opened(files.only_file(path)) as file:
            blocks = files.decoded(file.stream, name, layout.encoding, eager=path == files.STDIN)
            first = next(blocks)
            if tables.looks_like_table(first, layout.dialect):
                table = tables.parse_table(first + "".join(blocks), name, layout.dialect)
                yield from_tables([table], layout, labels=False)
                continue
            count = 0
            for lines in _whole_lines(chain([first], blocks)):
                places = [(name, count + n) for n in range(1, len(lines) + 1)]
                count += len(lines)
                yield Dataset(lines, [None] * len(lines), places, format="text")


def is_declared_table(path: PathLike, layout: Layout) -> bool:
    stated = layout.text or layout.features or layout.symbolic or layout.header
    return bool(stated) or files.suffix(path) in tables.SUFFIXES or files.is_workbook(path)


def _whole_lines(blocks: Iterable[str]) -> Iterator[list[str]]:
    rest = ""
    for block in blocks:
        done, newline, rest = (rest + block).rpartition("\n")
        if newline:
            yield files.split_lines(done + newline)
    if rest:
        yield files.split_lines(rest)


def running_text(source: Files) -> Iterator[str]:
    """The text of files in blocks, which end between words but not always between lines."""
    paths = files.expand(source.paths)
    sizes = [Path(path).stat().st_size if Path(path).is_file() else 0 for path in paths]
    with progress.task("reading", sum(sizes) or None, "B") as advance:
        for path, size in zip(paths, sizes, strict=True):
            try:
                if is_declared_table(path, source.layout):
                    texts = read_dataset([path], source.layout, labels=False).texts
                    for start in range(0, len(texts), 1000):
                        yield "\n".join(texts[start : start + 1000]) + "\n"
                    advance(size)
                    continue
                with files.opened(path) as file:
                    blocks = files.decoded(file.stream, files.name_of(path), source.layout.encoding)
                    done = 0
                    for block in _whole_words(blocks):
                        yield block
                        position = file.raw.tell() if size else done + len(block)
                        advance(position - done)
                        done = position
            except files.NotTextError:
                if path in source.paths:
                    raise
                warn(f"Left out {path}, which is not text.")


def _whole_words(blocks: Iterable[str]) -> Iterator[str]:
    rest = ""
    for block in blocks:
        cut = max(block.rfind(space) for space in " \n\t\r。") + 1
        if cut:
            yield rest + block[:cut]
            rest = ""
        rest += block[cut:]
    yield rest + "\n"
