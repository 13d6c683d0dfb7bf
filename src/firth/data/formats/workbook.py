"""Workbooks: xlsx, xls and ods."""

import re
import zipfile
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING

from firth.core import limits
from firth.core.errors import FirthError, flag, listing, quote, warn
from firth.data.formats import headers
from firth.data.formats.source import Source, library_errors
from firth.data.io.decoding import BLOCK_BYTES
from firth.data.io.files import Opened
from firth.data.layout import Layout
from firth.data.table import Cell, Table

if TYPE_CHECKING:
    from python_calamine import CalamineWorkbook

_RUN_ROWS = 8192
_BYTES_PER_CELL = 32  # in calamine, which lays a sheet out in full, empty cells and all
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)(\d{1,9})"[^>]*(?<!/)>')
_ODS_PART = re.compile(rb"<table:(?:covered-)?table(|-row|-cell)([\s/][^>]*|)>")


def matches(source: Source) -> bool:
    return source.file.container == "workbook"


def parse(source: Source) -> Iterator[Table]:
    from python_calamine import CalamineWorkbook

    file, layout = source.file, source.layout
    if zipfile.is_zipfile(file.stream):
        _check_size(file)
    file.stream.seek(0)
    with library_errors("a workbook", file.name):
        book = CalamineWorkbook.from_filelike(file.stream)
        sheet = book.get_sheet_by_name(_choose_sheet(book, file.name, layout))
        rows = sheet.to_python(skip_empty_area=True)
    numbered = enumerate(rows, 1 + (sheet.start or (0, 0))[0])

    def run() -> headers.Rows:
        return [(n, list(map(_typed, row))) for n, row in islice(numbered, _RUN_ROWS)]

    return headers.arranged(file.name, "workbook", iter(run, []), layout)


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


def _choose_sheet(book: "CalamineWorkbook", name: str, layout: Layout) -> str:
    from python_calamine import SheetVisibleEnum

    names = book.sheet_names
    usual = layout.usual.get("sheet")
    if wanted := layout.sheet or (usual if usual in book.sheet_names else None):
        by_number = {str(number): sheet for number, sheet in enumerate(names, 1)}
        if wanted not in names and wanted not in by_number:
            raise FirthError(
                f"{name} has no sheet {quote(wanted)}. Give {flag('sheet')} one of "
                f"{listing(names, 20)}."
            )
        return wanted if wanted in names else by_number[wanted]
    shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    if len(names := shown or names) == 1:
        return names[0]

    def merit(title: str) -> tuple[bool, int]:
        sheet = book.get_sheet_by_name(title)
        top = sheet.to_python(nrows=headers.MOST_TITLE_ROWS)
        named = any(headers.is_header(list(map(str, row)), layout.names) for row in top)
        return named and sheet.height > 1, sheet.height

    merits = {title: merit(title) for title in names}
    best = max(merits, key=merits.__getitem__)
    if others := [title for title, (_, height) in merits.items() if height and title != best]:
        advice = f"{flag('sheet')} chooses."
        warn(f"{name}: read the sheet {quote(best)}, not {listing(others)}. {advice}")
    return best


def _typed(cell: Cell) -> str:
    # A workbook stores every number as a float, though the user typed 7.
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
