"""What every format is parsed into."""

import json
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from firth.core.errors import FirthError

Cell = Any  # a string; in JSON and Parquet, any value that JSON can hold
Record = dict[str, Cell]
Records = list[tuple[int, Record]]  # each with its number in the file

FOLDER = "folder"  # the format of a table that has a row for each file
LINES = "text"  # the format of a file that is no table, but a text on each line


class Verbatim(NamedTuple):
    """A sentence as a CoNLL file has it, so that it can be written back."""

    separator: str
    lines: list[list[str] | str]  # each token's cells; and as strings, the other lines


@dataclass
class Table:
    """A table, or a run of its rows. A later run may have more columns, after the same ones."""

    name: str
    format: str
    header: list[str] | None
    rows: list[list[Cell]]
    numbers: list[int]  # the place of each row in its file, counting from 1
    encoding: str | None = None  # of a text file
    unit: str = "row"  # what `numbers` counts
    verbatim: list[Verbatim] = field(default_factory=list)  # for each row, or for none
    class_names: dict[str, list[str]] = field(default_factory=dict)  # of columns of integers

    @property
    def width(self) -> int:
        return len(self.header or self.rows[0])

    def column(self, index: int) -> list[Cell]:
        return [row[index] for row in self.rows]

    def column_name(self, index: int) -> str:
        return (self.header and self.header[index]) or str(index + 1)

    def place(self, row: int) -> str:
        return f"{self.name}, {self.unit} {self.numbers[row]:,}"


def empty(name: str) -> FirthError:
    return FirthError(f"{name} is empty. Give a file with one example in each row.")


def as_string(cell: Cell) -> str:
    if isinstance(cell, str):
        return cell
    if isinstance(cell, list) and all(isinstance(item, str) for item in cell):
        return " ".join(cell)
    return "" if cell is None else json.dumps(cell, ensure_ascii=False)
