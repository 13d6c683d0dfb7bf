"""Which column of a table is what: as the user says, by its name, or by what is in it."""

import json
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from firth.core.errors import FirthError, flag, listing, quote, warn
from firth.data import headers
from firth.data.folders import FOLDER
from firth.data.grid import Table
from firth.data.layout import Layout


@dataclass(frozen=True)
class Columns:
    """The places of a table's columns, by their roles."""

    text: int | None
    features: list[int]  # if there is no text
    label: int | None
    extras: dict[str, int]  # id, path, group and weight


def find_columns(table: Table, layout: Layout, labels: bool | None) -> Columns:
    """Labels are required, not looked for, or with `labels=None`, found if there are some."""
    extras = {
        role: _index(table, name, f"--{role}")
        for role in ("id", "group", "weight")
        if (name := getattr(layout, role))
    }
    label = _named(table, layout, "label", headers.LABEL_ORDER)
    free = [i for i in range(table.width) if i != label and i not in extras.values()]
    free = [i for i in free if any(row[i] not in ("", None) for row in table.rows)] or free
    names = [headers.canonical(name) for name in table.header or ()]
    for role in ("id", "path") if table.format == FOLDER else ("id",):
        if role in names:
            extras.setdefault(role, names.index(role))
    if _is_symbolic(table, layout, free):
        return Columns(None, *_symbolic_columns(table, layout, free, label, labels), extras)
    text = _text_column(table, layout, free)
    if label is None and labels is not False:
        label = _label_column(table, [i for i in free if i != text], required=bool(labels))
    return Columns(text, [], label, extras)


def check_named(runs: Iterable[Table], layout: Layout) -> None:
    """Fail if a named column is missing. Only JSON can gain a column after its first rows."""
    roles = ("text", "label", "id", "group", "weight")
    named = {role: name for role in roles if (name := getattr(layout, role))}
    for run in runs:
        missing = [role for role, name in named.items() if _find(run, name) is None]
        if not (missing and run.format.startswith("JSON")):
            break
    for role in missing:
        _index(run, named[role], flag(role))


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
    cells = [as_string(row[index]) for row in table.rows[:1000]]
    # Long cells count as text even without spaces, as in Chinese.
    return sum(
        max(len(cell.split()), len(cell.encode(errors="replace")) / 20) for cell in cells
    ) / len(cells)


def _text_column(table: Table, layout: Layout, free: list[int]) -> int:
    named = _named(table, layout, "text", headers.TEXT_ORDER)
    if named is not None:
        return named
    if not free:
        raise FirthError(f"{table.name} has no column of text. Name one with --text.")

    def wordiness(index: int) -> float:
        cells = [as_string(row[index])[:2000] for row in table.rows[:1000]]
        letters = sum(len(re.sub(r"[\d\W]+", " ", cell).strip()) for cell in cells)
        return letters * math.sqrt(len(set(cells)))

    best, *others = sorted(free, key=wordiness, reverse=True)
    if (
        others
        and wordiness(others[0]) > wordiness(best) / 3
        and _words_per_cell(table, others[0]) > 2
    ):
        warn(
            f"{table.name}: took column {quote(table.column_name(best))} as the text, not "
            f"{quote(table.column_name(others[0]))}. If that is wrong, give --text."
        )
    return best


def _label_column(table: Table, free: list[int], *, required: bool) -> int | None:
    distinct = {i: len({str(cell) for cell in table.column(i)}) for i in free}
    repeating = [i for i in free if 2 <= distinct[i] <= max(2, 0.6 * len(table.rows))]
    candidates = free if len(free) == 1 and required else repeating
    if len(candidates) == 1 or not required:
        return candidates[0] if len(candidates) == 1 else None
    if not free:
        raise FirthError(
            f"{table.name} has one column, such as {quote(table.rows[0][0])}, and so no labels. "
            "Give a table with a text and a label in each row, or name its --separator."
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


def as_string(cell: Any) -> str:
    if isinstance(cell, str):
        return cell
    if isinstance(cell, list) and all(isinstance(item, str) for item in cell):
        return " ".join(cell)
    return "" if cell is None else json.dumps(cell, ensure_ascii=False)
