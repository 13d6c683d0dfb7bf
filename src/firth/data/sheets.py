"""Tables that are not text: workbooks and Parquet."""

import datetime
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

from firth.core import limits
from firth.core.errors import FirthError, listing, quote, require_extra, warn
from firth.data import headers
from firth.data.decoding import BLOCK_BYTES
from firth.data.files import Opened
from firth.data.grid import Dialect, Table, arranged, empty

_RUN_ROWS = 8192
_BYTES_PER_CELL = 32  # in calamine, which lays a sheet out in full, empty cells and all
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)(\d{1,9})"[^>]*(?<!/)>')
_ODS_PART = re.compile(rb"<table:(?:covered-)?table(|-row|-cell)([\s/][^>]*|)>")


def workbook(file: Opened, dialect: Dialect) -> Iterator[Table]:
    from python_calamine import CalamineWorkbook

    if zipfile.is_zipfile(file.stream):
        _check_size(file)
    file.stream.seek(0)
    with _as("a workbook", file.name):
        book = CalamineWorkbook.from_filelike(file.stream)
        sheet = book.get_sheet_by_name(_choose_sheet(book, file.name, dialect))
        rows = sheet.to_python(skip_empty_area=True)
    numbered = enumerate(rows, 1 + (sheet.start or (0, 0))[0])

    def run() -> list[tuple[int, list[str]]]:
        return [(n, list(map(_typed, row))) for n, row in islice(numbered, _RUN_ROWS)]

    return arranged(file.name, "workbook", iter(run, []), dialect)


def parquet(file: Opened) -> Iterator[Table]:
    require_extra("parquet", f"Reading {file.name}, a Parquet file,")
    import pyarrow.parquet

    count = 0
    with _as("Parquet", file.name):
        # Without a buffer size, each row group would be read whole.
        source = pyarrow.parquet.ParquetFile(file.stream, buffer_size=BLOCK_BYTES, pre_buffer=False)
        header = source.schema_arrow.names
        limits.check_columns(len(header), file.name)
        for batch in source.iter_batches(1024, use_threads=False):
            cells = [list(map(_plain, column.to_pylist())) for column in batch.columns]
            if rows := list(map(list, zip(*cells, strict=True))):
                numbers = list(range(count + 1, count + len(rows) + 1))
                count += len(rows)
                yield Table(file.name, "Parquet", header, rows, numbers)
    if not count:
        raise empty(file.name)


@contextmanager
def _as(kind: str, name: str) -> Iterator[None]:
    try:
        yield
    except (FirthError, MemoryError, KeyboardInterrupt, GeneratorExit):
        raise
    except BaseException as error:  # a panic in calamine is not even an Exception
        reason = quote(error, 120)
        raise FirthError(f"Cannot read {name} as {kind} ({reason}). Save it as CSV.") from None


def _check_size(file: Opened) -> None:
    """calamine ends the process if it cannot allocate, so this must be known beforehand."""
    with zipfile.ZipFile(file.stream) as archive:
        parts = [part for part in archive.infolist() if part.filename.endswith((".xml", ".bin"))]
        size = sum(part.file_size for part in parts)
        file.check_unpacked(size)
        if size > limits.WORKBOOK_BYTES:
            raise FirthError(
                f"{file.name} unpacks to {limits.size_of(size)}, and the limit for a workbook is "
                f"{limits.size_of(limits.WORKBOOK_BYTES)}. Save it as CSV."
            )
        cells = max((_extent(archive, p) for p in parts if "sheets/" in p.filename), default=0)
        if "content.xml" in archive.namelist():
            cells = _ods_extent(archive)
    if cells > limits.CELLS:
        raise FirthError(
            f"{file.name} has a sheet that spans {cells:,} cells, and the limit is "
            f"{limits.CELLS:,}. Delete any stray cell far from the table, or save it as CSV."
        )
    needed = 3 * size + 2 * _BYTES_PER_CELL * cells
    limits.require_memory(needed, f"Reading {file.name}", "Save it as CSV.")


def _extent(archive: zipfile.ZipFile, part: zipfile.ZipInfo) -> int:
    """Rows times columns, as far as the furthest value. A sheet's own claim is often wrong."""
    rows, columns, rest = 0, {b""}, b""
    with archive.open(part) as xml:
        while block := xml.read(BLOCK_BYTES):
            for column, row in _FILLED_CELL.findall(rest + block):
                rows = max(rows, int(row))
                columns.add(column[:7])
            rest = block[-200:]
    return rows * max(sum((x - 64) * 26**i for i, x in enumerate(c[::-1])) for c in columns)


def _ods_extent(archive: zipfile.ZipFile) -> int:
    """The same for the widest-spanning sheet, whose cells have repeat counts and no addresses."""
    most = row = column = rows = columns = 0
    with archive.open("content.xml") as xml:
        rest = b""
        while block := xml.read(BLOCK_BYTES):
            text, _, rest = (rest + block).rpartition(b">")
            for kind, attributes in _ODS_PART.findall(text + b">"):
                repeated = re.search(rb'-repeated="(\d{1,12})"', attributes)
                count = int(repeated[1]) if repeated else 1
                if not kind:
                    row = rows = columns = 0
                elif kind == b"-row":
                    row, column = row + count, 0
                else:
                    column += count
                    if b"value-type" in attributes:
                        rows, columns = row, max(columns, column)
                most = max(most, rows * columns)
            rest = rest[-BLOCK_BYTES:]
    return most


def _choose_sheet(book: Any, name: str, dialect: Dialect) -> str:
    names = book.sheet_names
    if wanted := dialect.sheet:
        by_number = {str(number): sheet for number, sheet in enumerate(names, 1)}
        if wanted not in names and wanted not in by_number:
            raise FirthError(
                f"{name} has no sheet {quote(wanted)}. Give --sheet one of {listing(names, 20)}."
            )
        return wanted if wanted in names else by_number[wanted]
    if len(names) == 1:
        return names[0]

    def merit(title: str) -> tuple[bool, int]:
        sheet = book.get_sheet_by_name(title)
        top = sheet.to_python(nrows=headers.MOST_TITLE_ROWS)
        named = any(headers.is_header(list(map(str, row)), dialect.names) for row in top)
        return named and sheet.height > 1, sheet.height

    merits = {title: merit(title) for title in names}
    best = max(merits, key=merits.__getitem__)
    if others := [title for title, (_, height) in merits.items() if height and title != best]:
        warn(f"{name}: read the sheet {quote(best)}, not {listing(others)}. --sheet chooses.")
    return best


def _typed(cell: Any) -> str:
    # A workbook stores every number as a float, though the user typed 7.
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def _plain(cell: Any) -> Any:
    """A Parquet value as one that JSON could hold."""
    if cell is None or isinstance(cell, str | int):
        return cell
    if isinstance(cell, float):
        return None if cell != cell else cell
    if isinstance(cell, list | tuple):
        return list(map(_plain, cell))
    if isinstance(cell, dict):
        return {key: _plain(item) for key, item in cell.items()}
    if isinstance(cell, bytes):
        return cell.decode("utf-8", "backslashreplace")
    return cell.isoformat() if isinstance(cell, datetime.date) else str(cell)
