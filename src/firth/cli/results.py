"""Writing a result for each input row, as the rows come: to a terminal, a pipe or a file."""

import csv
import json
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

from firth.answers import Cells, records
from firth.cli import terminal
from firth.core.errors import FirthError, counted
from firth.core.output import replacing
from firth.data.columns import Columns, as_string
from firth.data.folders import FOLDER
from firth.data.grid import Table

_SEPARATORS = {".csv": ",", ".tsv": "\t", ".jsonl": None, ".ndjson": None}
_NARROWEST = 8  # that a column of the input is cut to, in a terminal


@dataclass(frozen=True)
class Batch:
    """A run of input rows, and what a model says of them."""

    table: Table
    columns: Columns
    answers: Cells  # as JSON has them
    flatten: Callable[[Cells], Cells] = dict  # to one value in each cell, for a table

    def carried(self, taken: Iterable[str]) -> Cells:
        """The input's columns. One whose name is taken, such as `label`, becomes `input_label`."""
        table, used, cells = self.table, {name.casefold() for name in taken}, {}
        for index in range(table.width):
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
        found = self.columns.extras.items()
        return {
            role: [as_string(cell).strip() for cell in self.table.column(index)]
            for role, index in found
            if role in roles
        }


Write = Callable[[Batch], None]


@contextmanager
def results(output: str | None, as_json: bool, piped: Write) -> Iterator[Write]:
    """A writer for `-o` and `--json` as given. `piped` writes the command's own plain lines."""
    if output is None:
        if as_json:
            yield lambda batch: terminal.write(_json_lines(batch))
        else:
            yield _Screen().write if sys.stdout.isatty() else piped
        return
    if (suffix := Path(output).suffix.lower()) not in _SEPARATORS:
        raise FirthError(f"Cannot tell the format of {output}. End it in .csv, .tsv or .jsonl.")
    with replacing(output) as draft, _open(draft, "w+") as file:
        if separator := _SEPARATORS[suffix]:
            sheet = _Sheet(file, separator)
            yield sheet.write
            sheet.finish()
        else:
            yield lambda batch: file.writelines(f"{line}\n" for line in _json_lines(batch))


def report_saved(output: str | None, rows: int, as_json: bool) -> None:
    if output and as_json:
        terminal.show_json({"output": output, "rows": rows})
    elif output:
        terminal.show(f"Saved {output}: {counted(rows, 'row')}.")


def _open(path: Path, mode: Any) -> Any:
    return path.open(mode, encoding="utf-8", errors="backslashreplace", newline="")


def _json_lines(batch: Batch) -> Iterator[str]:
    cells = batch.named("id", "path") | batch.answers
    # The id is there already, unless its column has another name.
    header = batch.table.header or ()
    same = {role for role, i in batch.columns.extras.items() if header and header[i] == role}
    carried = batch.carried(cells.keys() - same)
    cells |= {name: column for name, column in carried.items() if name not in cells}
    return map(json.dumps, records(cells))


def _rows(columns: Iterable[Sequence[Any]]) -> Iterator[tuple[Any, ...]]:
    return zip(*columns, strict=True)


class _Sheet:
    """CSV or TSV for a spreadsheet. Columns that turn up after the first rows go on the right."""

    def __init__(self, file: TextIO, separator: str) -> None:
        self._file, self._separator = file, separator
        self._writer = csv.writer(file, delimiter=separator)
        self._names: dict[str, None] = {}
        self._written = 0  # names in the header

    def write(self, batch: Batch) -> None:
        answers = batch.flatten(batch.answers)
        cells = batch.carried(answers) | answers
        self._names |= dict.fromkeys(cells)
        if not self._written:
            self._writer.writerow(map(terminal.inert, self._names))
            self._written = len(self._names)
        blank = [""] * len(batch.table.rows)
        self._writer.writerows(_rows(_inert(cells.get(name, blank)) for name in self._names))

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
            self._writer.writerow(map(terminal.inert, self._names))
            self._writer.writerows(row + [""] * (len(self._names) - len(row)) for row in rows)


def _inert(column: list[Any]) -> list[str]:
    return [terminal.inert(cell if type(cell) is str else _flat(cell)) for cell in column]


def _flat(cell: Any) -> str:
    return "" if cell is None else json.dumps(cell, ensure_ascii=False)


class _Screen:
    """A table that fits the terminal. Its columns widen when they must, and never narrow."""

    def __init__(self) -> None:
        self._widths: dict[str, int] = {}

    def write(self, batch: Batch) -> None:
        from rich.cells import cell_len, set_cell_size

        answers = batch.flatten(batch.answers)
        carried = batch.carried(answers)
        if batch.table.format == FOLDER:
            carried = batch.named("path")
        room = shutil.get_terminal_size().columns
        cells = {name: [_shown(cell) for cell in column] for name, column in answers.items()}
        cells |= {name: [_shown(cell, room) for cell in column] for name, column in carried.items()}
        widths = {
            name: max(self._widths.get(name, 0), *map(cell_len, [_shown(name), *column]))
            for name, column in cells.items()
        }
        # Answers are never cut. The input's widest column gives way first.
        while sum(widths.values()) + 2 * len(widths) - 2 > room:
            widest = max(carried, key=widths.__getitem__)
            if widths[widest] <= _NARROWEST:
                break
            widths[widest] -= 1

        def fitted(text: str, width: int) -> str:
            cut = cell_len(text) > width
            return set_cell_size(text, width - cut) + "…" * cut

        rows = list(_rows(cells.values()))
        if widths.keys() != self._widths.keys():
            rows.insert(0, tuple(map(_shown, cells)))
        self._widths = widths
        terminal.write("  ".join(map(fitted, row, widths.values())).rstrip() for row in rows)


def _shown(cell: Any, room: int | None = None) -> str:
    if isinstance(cell, float) and room is None:
        return f"{cell:.4f}"
    text = cell if isinstance(cell, str) else _flat(cell)
    return terminal.safe(text if room is None else " ".join(text[: 4 * room].split()))
