"""Redacting the rows of a table, the lines of a file or the files of a folder, and saving them."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path

from firth.core.errors import FirthError, flag, listing, warn
from firth.core.output import Kind, check_replaceable, make_folder, replacing
from firth.data.columns import Columns
from firth.data.dataset import Dataset, check_output
from firth.data.formats.delimited import SEPARATORS as FORMAT_OF_SEPARATOR
from firth.data.formats.headers import ONE_COLUMN
from firth.data.io import files
from firth.data.io.files import PathLike
from firth.data.names import names_in
from firth.data.table import FOLDER, LINES, Cell, Table, as_string
from firth.job.results import SEPARATORS, Batch, cell_text, text_file
from firth.tag.redaction.copying import NotFoundError, Original
from firth.tag.redaction.identifiers import identifiers_in
from firth.tag.redaction.redactor import Redactor
from firth.tag.results import Redacted

COPY = Kind("a redacted copy that firth made")

_DELIMITED = re.compile(rf"CSV.*|TSV|{ONE_COLUMN}|{LINES}")
_PACKED = ".xlsx", ".xls", ".ods", ".parquet", ".gz", ".bz2", ".xz", ".zst", ".zip"
_SAMPLE = 1000  # rows of each run, by which its other columns are judged


@dataclass(kw_only=True)
class RedactedRows(Batch[Redacted]):
    """Its `table` is redacted, so that no rendering can repeat the original."""

    original: Table
    data: Dataset
    redactor: Redactor


def redacted_rows(
    runs: Iterable[tuple[Table, Columns]], data: Dataset, redactor: Redactor
) -> Iterator[RedactedRows]:
    """A row is a document, so a name in one of its texts goes from the others too."""
    named: set[str] = set()
    for table, columns in runs:
        places = [columns.text or 0, *columns.more.values()]
        documents = [[as_string(row[i]) for i in places] for row in table.rows]
        results = redactor.documents(documents, table.format == LINES)
        rows = [
            _changed(row, places, texts, own)
            for row, texts, own in zip(table.rows, documents, results, strict=True)
        ]
        after = replace(table, rows=rows, header=_header(table, data, redactor))
        if table.format == FOLDER:
            _warn_of_file_names(table, results)
        elif new := [name for name in _other_texts(after, columns, places) if name not in named]:
            named.update(new)
            warn(
                f"Not redacted: the text in {'column' if len(new) == 1 else 'columns'} "
                f"{listing(new, 30)} of {table.name}. To redact several columns, give "
                f"{flag('text')} for each."
            )
        firsts = [own[0] for own in results]
        inputs = [own.redacted for own in firsts]
        yield RedactedRows(
            after, columns, inputs, firsts, original=table, data=data, redactor=redactor
        )


def _changed(
    row: list[Cell], places: list[int], texts: list[str], results: list[Redacted]
) -> list[Cell]:
    """Change a row's texts, and any copy of one that another cell holds."""
    new = {old: own.redacted for old, own in zip(texts, results, strict=True) if own.entities}

    def changed(cell: Cell) -> Cell:
        if isinstance(cell, dict):
            return {key: changed(value) for key, value in cell.items()}
        if isinstance(cell, list):
            return list(map(changed, cell))
        return new.get(cell, cell) if isinstance(cell, str) else cell

    return [new.get(as_string(x), x) if i in places else changed(x) for i, x in enumerate(row)]


def _header(table: Table, data: Dataset, redactor: Redactor) -> list[str] | None:
    """A header that was only guessed may be the first row."""
    header, layout = table.header, data.layout
    guessed = header and not (layout.header or names_in(header, layout.names))
    if not (header and guessed and _DELIMITED.fullmatch(table.format)):
        return header
    return [own.redacted for own in redactor.documents([header])[0]]


def _other_texts(table: Table, columns: Columns, places: list[int]) -> Iterator[str]:
    """Name the other columns that have several words, identifiers or what look like names."""
    for index in (i for i in range(table.width) if i not in places):
        own = (row[index] for row in table.rows[:_SAMPLE])
        cells = {cell_text(cell) for cell in own if cell is not None}
        wordy = any(re.search(r"[^\W\d]{2}\W* \W*[^\W\d]|[^\x00-\u0dff]{2}", x) for x in cells)
        names = sum(cell.istitle() and cell.isalpha() for cell in cells)
        is_id = index == columns.extras.get("id")
        telling = (x.kind == "EMAIL" or not is_id for cell in cells for x in identifiers_in(cell))
        if wordy or names > min(len(table.rows) / 2, 20) or any(telling):
            yield table.column_name(index)


def _warn_of_file_names(table: Table, results: list[list[Redacted]]) -> None:
    telling = []
    for (text, _, _, inside), (result,) in zip(table.rows, results, strict=True):
        gone = " ".join(text[start:end] for start, end in result._replaced).casefold()
        if {*re.findall(r"[^\W\d_]{3,}", gone)} & {*re.findall(r"[^\W\d_]+", inside.casefold())}:
            telling.append(inside)
    if telling:
        warn(
            f"File names are not redacted, and {len(telling):,} in {table.name} "
            "hold a word that was. Rename those before you share them."
        )


def is_folder_output(path: PathLike, inputs: Sequence[PathLike]) -> bool:
    packed = any(files.is_folder(x) or re.search(r"\.(zip|tar|tgz)", str(x)) for x in inputs)
    return packed and (
        Path(path).is_dir() or Path(path).suffix.lower() not in (*SEPARATORS, ".txt")
    )


def check_copy(path: PathLike, inputs: Sequence[PathLike]) -> None:
    if not is_folder_output(path, inputs):
        if Path(path).suffix.lower() in _PACKED:
            raise _unwritable(path)
        check_output(path, COPY, inputs)
        return
    target = Path(path).resolve()
    for given in map(Path, inputs):
        if target.is_relative_to(given.resolve()) or given.resolve().is_relative_to(target):
            raise FirthError(f"{path} and the input {given} overlap. Choose another folder.")
    if target.is_file():
        raise FirthError(f"{path} is a file. Name a folder, or a .csv or .jsonl file.")


def write_copy(
    batches: list[RedactedRows],
    path: PathLike,
    json_lines: Callable[[RedactedRows], Iterable[str]],
) -> None:
    """A file that keeps its format keeps its other bytes. Otherwise its rows keep their cells."""
    suffix = Path(path).suffix.lower()
    if batches and is_folder_output(path, batches[0].data.paths):
        _write_folder(batches, Path(path))
        return
    with suppress(NotFoundError):
        content = _in_place(batches, suffix)
        with replacing(path, COPY) as draft:
            draft.write_bytes(content)
        return
    if suffix not in SEPARATORS and not all(map(is_plain, batches)):
        raise _unwritable(path)
    with text_file(path, COPY) as file:
        if suffix not in SEPARATORS:
            file.writelines(f"{text}\n" for batch in batches for text in batch.inputs)
        elif separator := SEPARATORS[suffix]:
            file.writelines(f"{line}\r\n" for line in delimited(batches, separator))
        else:
            file.writelines(f"{line}\n" for batch in batches for line in json_lines(batch))


def _unwritable(path: PathLike) -> FirthError:
    return FirthError(f"The redacted copy cannot be {path}. End it in .csv, .tsv or .jsonl.")


def is_plain(batch: RedactedRows) -> bool:
    """Whether its rows are texts and nothing else."""
    return batch.table.format in (LINES, "sentences")


def separator_of(table: Table) -> str:
    return next((x for x, name in FORMAT_OF_SEPARATOR.items() if name == table.format), ",")


def delimited(batches: list[RedactedRows], separator: str, *, header: bool = True) -> Iterator[str]:
    """Write rows under all the columns that any of them has."""
    keys = [_keys(batch.table) for batch in batches]
    every = list(dict.fromkeys(chain.from_iterable(keys)))

    def line(cells: Iterable[str]) -> str:
        csv.writer(text := io.StringIO(), delimiter=separator).writerow(cells)
        return text.getvalue().removesuffix("\r\n")

    if header and any(batch.table.header for batch in batches):
        yield line(name for name, _ in every)
    for batch, own in zip(batches, keys, strict=True):
        for row in batch.table.rows:
            cells = dict(zip(own, row, strict=True))
            yield line(cell_text(cells.get(key)) for key in every)


def records_of(table: Table) -> Iterator[dict[str, Cell]]:
    """Give the rows of JSON their keys again."""
    rows = (zip(table.header or (), row, strict=False) for row in table.rows)
    return ({key: cell for key, cell in row if cell is not None} for row in rows)


def _keys(table: Table) -> list[tuple[str, int]]:
    names = table.header or [f"column_{i + 1}" for i in range(table.width)]
    return [(name, names[:i].count(name)) for i, name in enumerate(names)]


def _in_place(batches: list[RedactedRows], suffix: str) -> bytes:
    if not batches or len(paths := batches[0].data.paths) > 1 or files.is_pipe(paths[0]):
        raise NotFoundError
    table, encoding = batches[-1].original, batches[0].data.layout.encoding
    if suffix != files.suffix(paths[0]) and (suffix in SEPARATORS or table.format != LINES):
        raise NotFoundError
    if not (_DELIMITED.fullmatch(table.format) or table.format.startswith("JSON")):
        raise NotFoundError
    original = Original.of(partial(files.only_file, paths[0]), table.encoding or encoding)
    if table.format.startswith("JSON"):
        return original.with_strings(
            (as_string(old[i]), new[i])
            for batch in batches
            for old, new in zip(batch.original.rows, batch.table.rows, strict=True)
            for i in (batch.columns.text or 0, *batch.columns.more.values())
            if old[i] != new[i]
        )
    redactor = batches[0].redactor
    runs = [(batch.original, batch.table) for batch in batches]
    return original.with_cells(runs, lambda text: redactor.documents([[text]])[0][0].redacted)


def _write_folder(batches: list[RedactedRows], folder: Path) -> None:
    if odd := next((batch.table for batch in batches if batch.table.format != FOLDER), None):
        raise FirthError(f"{odd.name} is not a folder of texts. Give it an output of its own.")
    data = batches[0].data
    texts = {row[2]: row[0] for batch in batches for row in batch.table.rows}
    contents: dict[Path, bytes] = {}
    for path in data.paths:
        with files.contents(path) as members:
            for file in (file for file in members if file.name in texts):
                target = folder / (Path(path).resolve().name * (len(data.paths) > 1)) / file.inside
                if target in contents or not target.resolve().is_relative_to(folder.resolve()):
                    raise FirthError(f"{file.name} has no place of its own in {folder}. Move it.")
                original = Original.of(file.open, data.layout.encoding)
                contents[target] = original.as_document(texts[file.name])
    for target in filter(Path.exists, contents):
        check_replaceable(target, COPY)
    if others := sorted({path for path in folder.rglob("*") if path.is_file()} - contents.keys()):
        warn(f"{folder} also holds files that this run did not write: {listing(map(str, others))}.")
    for target, content in contents.items():
        for parent in reversed(target.relative_to(folder).parents):
            make_folder(folder / parent)
        with replacing(target, COPY, durable=False) as draft:
            draft.write_bytes(content)
