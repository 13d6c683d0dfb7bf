"""From tables to examples: which column is what, and what each row says."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from firth.core.errors import FirthError, counted, listing, quote, warn
from firth.data import files, headers
from firth.data.files import PathLike
from firth.data.tables import Dialect, Table, read_table


@dataclass(frozen=True)
class Layout:
    """How to read a table. Columns are named, or numbered from 1; `None` means work it out."""

    text: str | None = None
    label: str | None = None
    features: str | None = None  # symbolic columns in place of text, as in "2-5" or "verb,noun"
    id: str | None = None
    group: str | None = None
    weight: str | None = None
    label_separator: str | None = None  # "" for none
    header: bool | None = None
    encoding: str | None = None
    symbolic: bool | None = False  # whether rows are symbols and not text; None if either will do
    remembered: dict[str, str] = field(default_factory=dict)  # a model's own columns, if present

    @property
    def dialect(self) -> Dialect:
        names = [self.text, self.label, self.id, self.group, self.weight, *self.remembered.values()]
        names += (self.features or "").split(",")
        spaces = self.symbolic is not False or bool(self.features)
        return Dialect(self.encoding, self.header, [name for name in names if name], spaces)


@dataclass
class Dataset:
    texts: list[Any] = field(default_factory=list)  # strings, or tuples of symbols
    labels: list[Any] = field(default_factory=list)  # None where missing; lists if multi-label
    places: list[tuple[str, int]] = field(default_factory=list)  # file and row
    extras: dict[str, list[Any]] = field(default_factory=dict)  # id, path, group and weight
    columns: dict[str, str] = field(default_factory=dict)  # role to column, as found
    format: str = ""

    def place(self, index: int) -> str:
        name, row = self.places[index]
        return self.extras["path"][index] if "path" in self.extras else f"{name}, row {row:,}"

    def labelled(self) -> "Dataset":
        """The rows that have a label."""
        keep = [i for i, label in enumerate(self.labels) if label is not None]
        if not keep:
            raise FirthError(f"No row of {self.places[0][0]} has a label. Check --label.")
        return replace(
            self,
            texts=[self.texts[i] for i in keep],
            labels=[self.labels[i] for i in keep],
            places=[self.places[i] for i in keep],
            extras={role: [cells[i] for i in keep] for role, cells in self.extras.items()},
        )


def read_dataset(paths: Sequence[PathLike], layout: Layout, *, labels: bool | None) -> Dataset:
    """Read tables as one data set. `labels=None` reads labels only if there are some."""
    return from_tables([read_table(path, layout.dialect) for path in paths], layout, labels=labels)


def from_tables(tables: Sequence[Table], layout: Layout, *, labels: bool | None) -> Dataset:
    data = Dataset(format=tables[0].format)
    for table in tables:
        _append(data, table, layout, labels)
    data.extras = {k: cells for k, cells in data.extras.items() if len(cells) == len(data.texts)}
    if len({type(text) for text in data.texts}) > 1:
        raise FirthError("Some of the files hold text and some hold columns. Give one kind.")
    if "label" in data.columns:
        _tidy_labels(data, layout.label_separator)
    return data


def _append(data: Dataset, table: Table, layout: Layout, labels: bool | None) -> None:
    extras = {
        role: _index(table, name, f"--{role}")
        for role in ("id", "group", "weight")
        if (name := getattr(layout, role))
    }
    label = _named(table, layout, "label", headers.LABEL_ORDER)
    free = [i for i in range(table.width) if i != label and i not in extras.values()]
    free = [i for i in free if any(row[i] not in ("", None) for row in table.rows)] or free
    if _is_symbolic(table, layout, free):
        inputs, label = _symbolic_columns(table, layout, free, label, labels)
        data.texts += [tuple(_text(row[i]).strip() for i in inputs) for row in table.rows]
        data.columns["features"] = ",".join(map(table.column_name, inputs))
    else:
        text = _text_column(table, layout, free)
        data.texts += map(_text, table.column(text))
        data.columns["text"] = table.column_name(text)
        if label is None and labels is not False:
            label = _label_column(table, [i for i in free if i != text], required=bool(labels))
    data.places += [(table.name, number) for number in table.numbers]
    if label is None or labels is False:
        data.labels += [None] * len(table.rows)
    else:
        data.columns["label"] = table.column_name(label)
        data.labels += [_label(table, n, row[label]) for n, row in _numbered(table)]

    names = [headers.canonical(name) for name in table.header or ()]
    extras = {role: names.index(role) for role in ("id",) if role in names} | extras
    if table.format == "folder":
        extras["path"] = names.index("path")
    for role, index in extras.items():
        cells = [
            _weight(table, n, row[index]) if role == "weight" else _text(row[index]).strip()
            for n, row in _numbered(table)
        ]
        data.extras.setdefault(role, []).extend(cells)


def _numbered(table: Table) -> list[tuple[int, list[Any]]]:
    return list(zip(table.numbers, table.rows, strict=True))


def _find(table: Table, name: str) -> int | None:
    header = table.header or []
    loose = [headers.canonical(cell) for cell in header]
    for cells, wanted in ((header, name), (loose, headers.canonical(name))):
        if cells.count(wanted) > 1:
            raise FirthError(
                f"{table.name} has {cells.count(wanted)} columns called {quote(name)}. "
                "Choose one by its number, counting from 1."
            )
        if wanted in cells:
            return cells.index(wanted)
    return int(name) - 1 if name.isdecimal() and 1 <= int(name) <= table.width else None


def _index(table: Table, name: str, flag: str) -> int:
    index = _find(table, name)
    if index is None:
        raise FirthError(
            f"{table.name} has no column {quote(name)}. Give {flag} one of "
            f"{listing(map(table.column_name, range(table.width)), 20)}."
        )
    return index


def _named(table: Table, layout: Layout, role: str, usual: Sequence[str]) -> int | None:
    """The column for a role: as stated, as the model was trained, or by a usual name."""
    if stated := getattr(layout, role):
        return _index(table, stated, f"--{role}")
    other = layout.label if role == "text" else layout.text
    taken = {_find(table, name) for name in (other, layout.group, layout.weight) if name}
    remembered = layout.remembered.get(role, "")
    # A column's number means nothing in a table of another shape.
    for name in [remembered] * bool(remembered and not remembered.isdecimal()) + list(usual):
        if (index := _find(table, name)) is not None and index not in taken:
            return index
    return None


def _words_per_cell(table: Table, index: int) -> float:
    cells = [_text(row[index]) for row in table.rows[:1000]]
    # Long cells count as text even without spaces, as in Chinese.
    return sum(
        max(len(cell.split()), len(cell.encode(errors="replace")) / 20) for cell in cells
    ) / len(cells)


def _text_column(table: Table, layout: Layout, free: list[int]) -> int:
    named = _named(table, layout, "text", headers.TEXT_ORDER)
    if named is not None and named in free:
        return named
    if layout.text:
        return _index(table, layout.text, "--text")
    if not free:
        raise FirthError(f"{table.name} has no column of text. Name one with --text.")

    def wordiness(index: int) -> float:
        cells = [_text(row[index]) for row in table.rows[:1000]]
        letters = sum(len(re.sub(r"[\d\W]+", " ", cell).strip()) for cell in cells)
        return letters * math.sqrt(len(set(cells)))

    return max(free, key=wordiness)


def _label_column(table: Table, free: list[int], *, required: bool) -> int | None:
    distinct = {i: len({str(cell) for cell in table.column(i)}) for i in free}
    repeating = [i for i in free if 2 <= distinct[i] <= max(2, 0.6 * len(table.rows))]
    candidates = free if len(free) == 1 and required else repeating
    if len(candidates) == 1 or not required:
        return candidates[0] if len(candidates) == 1 else None
    if not free:
        raise FirthError(
            f"{table.name} has one column, such as {quote(table.rows[0][0])}, and so no labels. "
            "Give a CSV, TSV or JSON Lines file with a text and a label in each row."
        )
    raise FirthError(
        f"Cannot tell which column of {table.name} holds the labels. Give --label one of "
        f"{listing(map(table.column_name, candidates or free), 20)}."
    )


def _is_symbolic(table: Table, layout: Layout, free: list[int]) -> bool:
    if layout.features or layout.symbolic is not None:
        return bool(layout.features or layout.symbolic)
    has_text = _named(table, layout, "text", headers.TEXT_ORDER) is not None
    several = len(free) >= 2 and table.width >= 3
    return several and not has_text and all(_words_per_cell(table, i) < 2 for i in free)


def _symbolic_columns(
    table: Table, layout: Layout, free: list[int], label: int | None, labels: bool | None
) -> tuple[list[int], int | None]:
    """The feature columns and the label column, which as in TiMBL is the last by default."""
    chosen = layout.features or layout.remembered.get("features")
    if chosen is None:
        return (free[:-1], free[-1]) if label is None else (free, label)
    names: list[str] = []
    for part in chosen.split(","):
        span = re.fullmatch(r"\s*(\d{1,6})-(\d{1,6})\s*", part)
        names += map(str, range(int(span[1]), int(span[2]) + 1)) if span else [part.strip()]
    by_number = not table.header or all(name.isdecimal() for name in names)
    if not layout.features and by_number and table.width == len(names) + bool(labels):
        inputs = list(range(len(names)))  # the file has just the columns that the model needs
    else:
        inputs = [_index(table, name, "--features") for name in names]
    rest = [i for i in free if i not in inputs]
    if label is None and labels and not rest:
        raise FirthError(f"{table.name} has no column left for labels. Check --features.")
    return inputs, rest[-1] if label is None and rest else label


def _text(cell: Any) -> str:
    if isinstance(cell, str):
        return cell
    if isinstance(cell, list) and all(isinstance(item, str) for item in cell):
        return " ".join(cell)
    return "" if cell is None else json.dumps(cell, ensure_ascii=False)


def _label(table: Table, number: int, cell: Any) -> Any:
    if isinstance(cell, str):
        return cell.strip() or None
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


def _tidy_labels(data: Dataset, separator: str | None) -> None:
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
    rows = [None if label is None else parts_of(label) for label in data.labels]
    seen = {(type(label), label) for row in rows for label in row or ()}
    if len({kind for kind, _ in seen}) > 1:  # 1 in JSON beside "1" in CSV
        rows = [row and [_text(label) for label in row] for row in rows]
    data.labels = [row if several or row is None else row[0] for row in rows]
    if separator:
        data.columns["label_separator"] = separator

    if missing := [i for i, label in enumerate(data.labels) if label is None]:
        warn(
            f"No label in {counted(len(missing), 'row')} (first: {data.place(missing[0])}). "
            "Such rows are left out of training and scoring."
        )
    spellings = defaultdict(list)
    for label in sorted(label for kind, label in seen if kind is str):
        spellings[label.casefold()].append(label)
    if alike := [" / ".join(same) for same in spellings.values() if len(same) > 1]:
        warn(f"{name}: labels that differ only in case are kept apart: {listing(alike)}.")
