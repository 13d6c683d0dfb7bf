"""Results beside the rows that they are for: as JSON, or as a spreadsheet."""

import csv
import json
import math
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, Self, TextIO, TypeVar

from firth.core.errors import FirthError
from firth.core.model import Facts
from firth.core.output import ANY_FILE, Kind, check_replaceable, replacing
from firth.data.columns import Columns
from firth.data.io.files import PathLike
from firth.data.table import FOLDER, Table, as_string
from firth.job.blocks import joined
from firth.job.escaping import inert
from firth.job.outputs import RESULTS, results_table

Result = TypeVar("Result")
Cells = dict[str, list[Any]]  # columns, by name

SEPARATORS = {".csv": ",", ".tsv": "\t", ".jsonl": None, ".ndjson": None}
_SCALARS = {str, int, float, bool, type(None)}


@dataclass
class Batch(Generic[Result]):
    """A run of rows, what the model is given for each, and what it says."""

    table: Table
    columns: Columns
    inputs: Sequence[Any]
    results: list[Result] = field(default_factory=list)

    @classmethod
    def of(cls, names: Cells, inputs: Sequence[Any]) -> Self:
        """Make a batch of inputs that come from no table.

        `names` says which each is, as by `id` or `path`.
        """
        rows = [[column[i] for column in names.values()] for i in range(len(inputs))]
        roles = {name: i for i, name in enumerate(names) if name in ("id", "path")}
        return cls(Table("", "", list(names), rows, []), Columns(None, [], None, roles), inputs)

    def carried(self, taken: Iterable[str]) -> Cells:
        """The input's columns. One whose name is taken, such as `label`, becomes `input_label`."""
        table, used, cells = self.table, {name.casefold() for name in taken}, {}
        for index in range(len(table.header) if table.header is not None else table.width):
            name = (table.header and table.header[index]) or f"column_{index + 1}"
            if table.format == FOLDER and index == self.columns.text:
                continue  # a whole document, for which its path stands
            if index == self.columns.text and not table.header:
                name = "text"
            while name.casefold() in used:
                name = f"input_{name}"
            used.add(name.casefold())
            cells[name] = table.column(index)
        return cells

    def named(self, *roles: str) -> Cells:
        """The columns that have these roles."""
        return {
            role: [as_string(cell).strip() for cell in self.table.column(index)]
            for role, index in self.columns.extras.items()
            if role in roles
        }

    def json_lines(self, records: list[Facts]) -> Iterator[str]:
        """Write each record as JSON, between its row's id and its row's other columns."""
        before, header = self.named("id", "path"), self.table.header or ()
        # The id is there already, unless its column has another name.
        same = {role for role, i in self.columns.extras.items() if header and header[i] == role}
        carried = self.carried({*before, *(records[0] if records else ())} - same)
        after = {name: column for name, column in carried.items() if name not in before}
        rows = zip(
            rows_of(before, len(records)), records, rows_of(after, len(records)), strict=True
        )
        encode = json.JSONEncoder(check_circular=False).encode
        return (encode({**first, **record, **rest}) for first, record, rest in rows)


def plain(value: object) -> Any:
    """Copy a value, with a dict in place of each dataclass and named tuple."""
    if isinstance(value, list):
        return [item if type(item) in _SCALARS else plain(item) for item in value]
    if hasattr(value, "__dataclass_fields__") or hasattr(value, "_asdict"):
        fields = value._asdict() if hasattr(value, "_asdict") else vars(value)
        return {name: x if type(x) in _SCALARS else plain(x) for name, x in fields.items()}
    return value


def rows_of(cells: Cells, count: int) -> Iterable[Facts]:
    if not cells:
        return [{}] * count
    return (dict(zip(cells, row, strict=True)) for row in zip(*cells.values(), strict=True))


def columns_of(rows: list[Facts]) -> Cells:
    return {name: [row[name] for row in rows] for name in (rows[0] if rows else ())}


def cell_text(cell: object) -> str:
    if type(cell) is str:
        return cell
    if type(cell) is float and math.isfinite(cell):  # as JSON has it, in a fifth of the time
        return repr(cell)
    return "" if cell is None else json.dumps(cell, ensure_ascii=False)


@contextmanager
def text_file(path: PathLike, kind: Kind = ANY_FILE) -> Iterator[TextIO]:
    with (
        replacing(path, kind) as draft,
        draft.open("w+", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        yield file


class Spreadsheet:
    """CSV or TSV for a spreadsheet. Columns that turn up after the first rows go on the right."""

    def __init__(self, file: TextIO, separator: str) -> None:
        self._file, self._separator = file, separator
        self._writer = csv.writer(file, delimiter=separator)
        self._names: dict[str, None] = {}
        self._written = 0  # names in the header

    def write(self, batch: Batch, answers: Cells) -> None:
        cells = batch.carried(answers) | answers
        self._names |= dict.fromkeys(cells)
        if not self._written:
            self._writer.writerow(map(inert, self._names))
            self._written = len(self._names)
        blank = [""] * len(batch.table.rows)
        columns = (map(inert, map(cell_text, cells.get(name, blank))) for name in self._names)
        self._writer.writerows(zip(*columns, strict=True))

    def finish(self) -> None:
        if len(self._names) == self._written:
            return
        with tempfile.TemporaryFile("w+", encoding="utf-8", newline="") as copy:
            self._file.seek(0)
            shutil.copyfileobj(self._file, copy)
            for file in (copy, self._file):
                file.seek(0)
            csv.field_size_limit(2**31 - 1)
            rows = csv.reader(copy, delimiter=self._separator)
            next(rows)
            self._writer.writerow(map(inert, self._names))
            self._writer.writerows(row + [""] * (len(self._names) - len(row)) for row in rows)


def separator_of(path: PathLike) -> str | None:
    """The separator that a file's name asks for, or None for JSON Lines."""
    if (suffix := Path(path).suffix.lower()) not in SEPARATORS:
        raise FirthError(f"Cannot tell the format of {path}. End it in .csv, .tsv or .jsonl.")
    return SEPARATORS[suffix]


def check_table_path(path: PathLike | None) -> None:
    if path is not None:
        separator_of(path)
        check_replaceable(path, RESULTS)


def write_records(path: PathLike, names: Sequence[str], records: Sequence[Facts]) -> None:
    separator = separator_of(path)
    with text_file(path, results_table(names)) as file:
        if separator is None:
            file.writelines(json.dumps({name: r[name] for name in names}) + "\n" for r in records)
            return
        cells = {
            n: [joined(r[n]) if isinstance(r[n], list) else r[n] for r in records] for n in names
        }
        Spreadsheet(file, separator).write(Batch.of({}, records), cells)
