"""From tables to examples: what each row says."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import repeat
from typing import Any

from firth.core.errors import FirthError, counted, flag, quote, warn
from firth.data.columns import Columns, find_columns, unused_texts
from firth.data.io.files import PathLike
from firth.data.labels import RowLabels, decoded, label_in, symbol, tidied
from firth.data.layout import Layout
from firth.data.numbers import numbers_in
from firth.data.spellings import indicator
from firth.data.table import FOLDER, Cell, Table, as_string
from firth.data.tables import read_table


class Row(str):
    """Several columns, each under its name.

    To a tool that reads whole texts, it is the text of its cells, one on each line.
    """

    __slots__ = ("cells", "names")
    names: tuple[str, ...]
    cells: tuple[str, ...]

    def __new__(cls, names: tuple[str, ...], cells: Iterable[str]) -> "Row":
        row = super().__new__(cls, "\n".join(cells := tuple(cells)))
        row.names, row.cells = names, cells
        return row

    def __reduce__(self) -> tuple[Any, ...]:
        return Row, (self.names, self.cells)


@dataclass
class Examples:
    texts: list[Any] = field(default_factory=list)  # strings, `Row`s, or tuples of symbols
    labels: list[RowLabels] = field(default_factory=list)  # None where missing
    places: list[tuple[str, int]] = field(default_factory=list)  # file and row
    extras: dict[str, list[Any]] = field(default_factory=dict)  # id, path, group and weight
    columns: dict[str, str] = field(default_factory=dict)  # role to column, as found
    format: str = ""
    unused: list[str] = field(default_factory=list)  # the names of text columns that have no role
    others: dict[str, list[Any]] = field(default_factory=dict)  # all but the inputs and labels
    by_teacher: bool = False  # whether the labels are a model's answers, and not the user's

    def place(self, index: int) -> str:
        if not self.places:  # they were given in Python
            return f"row {index + 1:,}"
        name, row = self.places[index]
        return self.extras["path"][index] if "path" in self.extras else f"{name}, row {row:,}"

    def beside(self, index: int) -> dict[str, Any]:
        """Return a row's cells other than its inputs and its label, such as its id."""
        return {name: cells[index] for name, cells in self.others.items()}

    def labelled(self) -> "Examples":
        """The rows that have a label."""
        if None not in self.labels:
            return self
        keep = [i for i, label in enumerate(self.labels) if label is not None]
        if not keep:
            remedy = (
                "Give each class a subfolder" if self.format == FOLDER else f"Check {flag('label')}"
            )
            raise FirthError(f"No row of {self.places[0][0]} has a label. {remedy}.")
        return replace(
            self,
            texts=[self.texts[i] for i in keep],
            labels=[self.labels[i] for i in keep],
            places=[self.places[i] for i in keep],
            extras={role: [cells[i] for i in keep] for role, cells in self.extras.items()},
            others={name: [cells[i] for i in keep] for name, cells in self.others.items()},
        )


def read_examples(paths: Sequence[PathLike], layout: Layout, *, labels: bool | None) -> Examples:
    """Read tables as one data set. `labels=None` reads labels only if there are some."""
    return from_tables((read_table(path, layout) for path in paths), layout, labels=labels)


def from_tables(tables: Iterable[Table], layout: Layout, *, labels: bool | None) -> Examples:
    data = Examples()
    for table in tables:
        columns = find_columns(table, layout, labels)
        part = examples(table, columns, labels=labels is not False, numeric=layout.numeric)
        data.unused = data.unused or unused_texts(table, columns)
        for name in data.others | (others := _other_cells(table, columns)):
            cells = others.get(name) or [""] * len(part.texts)
            data.others.setdefault(name, [""] * len(data.texts)).extend(cells)
        data.texts += part.texts
        data.labels += part.labels
        data.places += part.places
        data.columns |= part.columns
        data.format = data.format or part.format
        for role, cells in part.extras.items():
            data.extras.setdefault(role, []).extend(cells)
    data.extras = {k: cells for k, cells in data.extras.items() if len(cells) == len(data.texts)}
    if len({type(text) for text in data.texts}) > 1:
        raise FirthError("Some of the files hold text and some hold columns. Give one kind.")
    if "label" in data.columns:
        data.labels, separator = tidied(data.labels, layout.label_separator, data.places[0][0])
        if separator:
            data.columns["label_separator"] = separator
        if missing := [i for i, label in enumerate(data.labels) if label is None]:
            warn(
                f"No label in {counted(len(missing), 'row')} (first: {data.place(missing[0])}). "
                "Such rows are left out of training and scoring."
            )
    return data


def _other_cells(table: Table, columns: Columns) -> dict[str, list[Any]]:
    used = {
        columns.text,
        columns.label,
        *columns.indicators,
        *columns.further_labels,
        *columns.features,
        *columns.more.values(),
    }
    return {table.column_name(i): table.column(i) for i in range(table.width) if i not in used}


def texts_of(table: Table, columns: Columns) -> list[Any]:
    if columns.text is None:
        return [tuple(symbol(row[i]) for i in columns.features) for row in table.rows]
    if columns.more:
        places = [columns.text, *columns.more.values()]
        names = tuple(map(table.column_name, places))
        return [Row(names, (as_string(row[i]) for i in places)) for row in table.rows]
    return list(map(as_string, table.column(columns.text)))


def examples(table: Table, columns: Columns, *, labels: bool, numeric: bool = False) -> Examples:
    data = Examples(texts_of(table, columns), format=table.format)
    if columns.text is None:
        data.columns["features"] = ",".join(map(table.column_name, columns.features))
    else:
        data.columns["text"] = table.column_name(columns.text)
        data.columns |= {role: table.column_name(i) for role, i in columns.more.items()}
    data.places = list(zip(repeat(table.name), table.numbers))
    data.labels = [None] * len(table.rows)
    if labels and columns.indicators:
        data.columns["label"] = ",".join(map(table.column_name, columns.indicators))
        data.labels = [_indicated(table, i, columns.indicators) for i in range(len(table.rows))]
    elif labels and columns.label is not None:
        data.columns["label"] = name = table.column_name(columns.label)
        cells = table.column(columns.label)
        if columns.further_labels:
            cells = [_gathered(row, [columns.label, *columns.further_labels]) for row in table.rows]
        elif not numeric:
            cells = decoded(cells, name, table.class_names.get(name))
        try:
            for i, cell in enumerate(cells):
                data.labels[i] = label_in(cell)
        except FirthError as error:
            raise FirthError(f"{table.name}, row {table.numbers[i]:,}: {error}") from None
    for role, index in columns.extras.items():
        cells = [as_string(cell).strip() for cell in table.column(index)]
        data.extras[role] = _weights(cells, table) if role == "weight" else cells
    return data


def _indicated(table: Table, row: int, columns: list[int]) -> RowLabels:
    """Read a row's labels from columns of 0 and 1. A lone label is not put in a list."""
    cells = {table.column_name(i): table.rows[row][i] for i in columns}
    cells = {name: cell for name, cell in cells.items() if cell not in ("", None)}
    for name, cell in cells.items():
        if indicator(cell) is None:
            raise FirthError(
                f"{table.place(row)}: column {quote(name)} has {quote(cell)}. Give 0 or 1 there, "
                f"or name one column with {flag('label')}."
            )
    return label_in({name: indicator(cell) for name, cell in cells.items()}) if cells else None


def _gathered(row: list[Cell], columns: list[int]) -> Cell:
    """Collect a row's labels from columns of one name. A lone label is not put in a list."""
    labels = list(dict.fromkeys(filter(None, (symbol(row[i]) for i in columns))))
    return labels[0] if len(labels) == 1 else labels or None


def _weights(cells: list[str], table: Table) -> list[float]:
    weights: list[float] = numbers_in(cells, table.place).tolist()
    for i, weight in enumerate(weights):
        if not weight >= 0:
            raise FirthError(
                f"{table.place(i)}: the weight {quote(cells[i])} is not a number from 0 up. Write "
                "it like 1.5."
            )
    return weights
