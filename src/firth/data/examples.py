"""From tables to examples: what each row says."""

import math
import sys
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, repeat
from typing import Any

from firth.core.errors import FirthError, counted, listing, quote, warn
from firth.data import files
from firth.data.columns import Columns, Layout, as_string, find_columns
from firth.data.files import PathLike
from firth.data.folders import FOLDER
from firth.data.grid import Table
from firth.data.tables import read_table

Label = str | int | float | bool


@dataclass
class Examples:
    texts: list[Any] = field(default_factory=list)  # strings, or tuples of symbols
    labels: list[Any] = field(default_factory=list)  # None where missing; lists if multi-label
    places: list[tuple[str, int]] = field(default_factory=list)  # file and row
    extras: dict[str, list[Any]] = field(default_factory=dict)  # id, path, group and weight
    columns: dict[str, str] = field(default_factory=dict)  # role to column, as found
    format: str = ""

    def place(self, index: int) -> str:
        name, row = self.places[index]
        return self.extras["path"][index] if "path" in self.extras else f"{name}, row {row:,}"

    def labelled(self) -> "Examples":
        """The rows that have a label."""
        if None not in self.labels:
            return self
        keep = [i for i, label in enumerate(self.labels) if label is not None]
        if not keep:
            remedy = "Give each class a subfolder" if self.format == FOLDER else "Check --label"
            raise FirthError(f"No row of {self.places[0][0]} has a label. {remedy}.")
        return replace(
            self,
            texts=[self.texts[i] for i in keep],
            labels=[self.labels[i] for i in keep],
            places=[self.places[i] for i in keep],
            extras={role: [cells[i] for i in keep] for role, cells in self.extras.items()},
        )


def read_examples(paths: Sequence[PathLike], layout: Layout, *, labels: bool | None) -> Examples:
    """Read tables as one data set. `labels=None` reads labels only if there are some."""
    return from_tables((read_table(path, layout.dialect) for path in paths), layout, labels=labels)


def from_tables(tables: Iterable[Table], layout: Layout, *, labels: bool | None) -> Examples:
    data = Examples()
    for table in tables:
        part = examples(table, find_columns(table, layout, labels), labels=labels is not False)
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
        _tidy_labels(data, layout.label_separator)
    return data


def texts_of(table: Table, columns: Columns) -> list[Any]:
    if columns.text is None:
        return [tuple(_symbol(row[i]) for i in columns.features) for row in table.rows]
    return list(map(as_string, table.column(columns.text)))


def examples(table: Table, columns: Columns, *, labels: bool) -> Examples:
    data = Examples(texts_of(table, columns), format=table.format)
    if columns.text is None:
        data.columns["features"] = ",".join(map(table.column_name, columns.features))
    else:
        data.columns["text"] = table.column_name(columns.text)
    data.places = list(zip(repeat(table.name), table.numbers))

    def numbered(index: int) -> Iterable[tuple[int, Any]]:
        return zip(table.numbers, table.column(index), strict=True)

    if columns.label is None or not labels:
        data.labels = [None] * len(table.rows)
    else:
        data.columns["label"] = table.column_name(columns.label)
        data.labels = [_label(table, n, cell) for n, cell in numbered(columns.label)]
    for role, index in columns.extras.items():
        data.extras[role] = [
            _weight(table, n, cell) if role == "weight" else as_string(cell).strip()
            for n, cell in numbered(index)
        ]
    return data


def _symbol(cell: Any) -> str:
    """Composed and decomposed accents look the same, so they are. Repeats share one string."""
    return sys.intern(unicodedata.normalize("NFC", as_string(cell).strip()))


def _label(table: Table, number: int, cell: Any) -> Any:
    if isinstance(cell, str):
        return _symbol(cell) or None
    if isinstance(cell, list) and not any(isinstance(item, list) for item in cell):
        return [label for item in cell if (label := _label(table, number, item)) is not None]
    if isinstance(cell, dict | list):
        raise FirthError(
            f"{table.name}, row {number:,}: the label {quote(cell)} is not a string, a number "
            "or a list of them. Check --label."
        )
    return None if cell != cell else cell


def _weight(table: Table, number: int, cell: Any) -> float:
    try:
        if 0 <= (weight := float(cell)) < math.inf:
            return weight
    except (TypeError, ValueError):
        pass
    raise FirthError(
        f"{table.name}, row {number:,}: the weight {quote(cell)} is not a number from 0 up. "
        "Write it like 1.5."
    )


def _tidy_labels(data: Examples, separator: str | None) -> None:
    """Split joined labels, make their types agree, and warn of what looks like a slip."""
    name = files.name_of(data.places[0][0])
    strings = {label for label in data.labels if isinstance(label, str)}
    if separator is None:
        joined = [label for label in strings if "|" in label]
        parts = [part.strip() for label in strings for part in label.split("|")]
        if joined and len(set(parts)) < len(parts):
            separator = "|"
            warn(
                f"{name}: took labels such as {quote(min(joined))} as several, joined by '|'. "
                "If each is one label, give --label-separator ''."
            )

    def parts_of(label: Any) -> list[Any]:
        if separator and isinstance(label, str):
            return [part.strip() for part in label.split(separator) if part.strip()]
        return label if isinstance(label, list) else [label]

    several = bool(separator) or any(isinstance(label, list) for label in data.labels)
    if several:
        data.labels = [None if label is None else parts_of(label) for label in data.labels]
    given = [label for label in data.labels if label is not None]
    seen = {(type(label), label) for label in (chain.from_iterable(given) if several else given)}
    if len({kind for kind, _ in seen}) > 1:  # 1 in JSON beside "1" in CSV
        spelled: Any = (lambda row: list(map(as_string, row))) if several else as_string
        data.labels = [None if label is None else spelled(label) for label in data.labels]
    if separator:
        data.columns["label_separator"] = separator

    if missing := [i for i, label in enumerate(data.labels) if label is None]:
        warn(
            f"No label in {counted(len(missing), 'row')} (first: {data.place(missing[0])}). "
            "Such rows are left out of training and scoring."
        )
    spellings = defaultdict(list)
    for label in sorted(label for kind, label in seen if kind is str):
        spellings[unicodedata.normalize("NFKC", label).casefold().rstrip(".")].append(label)
    if alike := [" / ".join(same) for same in spellings.values() if len(same) > 1]:
        warn(
            f"{name}: labels that differ only in case, width or a full stop are kept apart: "
            f"{listing(alike)}."
        )
