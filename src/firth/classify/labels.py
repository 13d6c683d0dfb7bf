"""Labels as users give them, and as a matrix of rows by classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Literal, Self

import numpy as np

from firth.core.errors import FirthError, counted, quote, warn
from firth.core.modelfile import State, require
from firth.data.cells import is_missing
from firth.data.labels import positions
from firth.data.readers.texts import as_rows
from firth.data.spellings import class_key, classes_of

Form = Literal["single", "lists", "matrix"]
_TYPES = (str, bool, int, float)


def label_rows(labels: Any, expected: int) -> tuple[list[list[Any] | None], Form]:
    """List each row's labels, or None if they are missing; and the form in which they came."""
    shape: Any = getattr(labels, "shape", ())
    if len(shape) == 2 and shape[1] > 1:
        matrix = labels.toarray() if hasattr(labels, "toarray") else np.asarray(labels)
        if not np.isin(matrix, (0, 1)).all():
            raise FirthError("A matrix of labels must hold 0 and 1. Give one column of labels.")
        cells: list[Any] = [np.flatnonzero(row).tolist() for row in matrix]
        form: Form = "matrix"
    else:
        cells = as_rows(labels, "labels")
        cells = [row[0] for row in cells] if len(shape) == 2 else cells
        several = any(
            isinstance(cell, list | tuple | set | frozenset | np.ndarray) for cell in cells
        )
        form = "lists" if several else "single"
    if len(cells) != expected:
        raise FirthError(
            f"There are {counted(expected, 'text')} and {counted(len(cells), 'label')}."
        )
    rows = [[cell] if type(cell) in (str, int) else _row(cell, i) for i, cell in enumerate(cells)]
    if missing := [i for i, row in enumerate(rows) if row is None]:
        if len(missing) == len(rows):
            raise FirthError("Every label is missing. Check which column was given.")
        warn(f"Left out {counted(len(missing), 'row')} with no label (first: index {missing[0]}).")
    if form == "lists" and (ones := positions([row for row in rows if row is not None])):
        places = iter(ones)
        return [None if row is None else next(places) for row in rows], "matrix"
    return rows, form


def matrix_width(labels: Any) -> int:
    """Count the columns of labels that came as a matrix, or as lists of 0 and 1."""
    shape: tuple[int, ...] = getattr(labels, "shape", ())
    if len(shape) == 2 and shape[1] > 1:
        return shape[1]
    return next(len(row) for row in as_rows(labels, "labels") if not is_missing(row))


def _row(cell: Any, index: int) -> list[Any] | None:
    cell = cell.tolist() if isinstance(cell, np.ndarray | np.generic) else cell
    if is_missing(cell):
        return None
    items = cell if isinstance(cell, list | tuple | set | frozenset) else [cell]
    labels = [item.item() if isinstance(item, np.generic) else item for item in items]
    for label in labels:
        if type(label) not in _TYPES or is_missing(label):
            raise FirthError(
                f"Label {index} is {quote(label)}, of type {type(label).__name__}. Labels must be "
                "strings, numbers or booleans, or lists of them."
            )
    return labels


@dataclass(frozen=True)
class Labels:
    """The classes of a model, in the order of its columns."""

    values: tuple[Any, ...]
    form: Form

    @classmethod
    def of(cls, rows: Sequence[list[Any]], form: Form) -> Self:
        classes = [same[0] for same in classes_of(rows)]
        return cls(tuple(sorted(classes, key=lambda label: (type(label) is str, label))), form)

    @property
    def multilabel(self) -> bool:
        return self.form != "single"

    @cached_property
    def array(self) -> np.ndarray:
        """Numbers get their NumPy type. Anything else stays the very object it was."""
        numeric = {type(value) for value in self.values} in ({int}, {float}, {bool})
        return np.array(self.values, None if numeric else object)

    @cached_property
    def _columns(self) -> dict[Any, int]:
        keys = {class_key(value): i for i, value in enumerate(self.values)}
        if len(keys) < len(self.values):  # then it is the spelling that tells classes apart
            keys = {}
        # A file has only "1" to offer a model that was trained on 1, and JSON the reverse.
        spelled = {str(value): i for i, value in enumerate(self.values)}
        return keys | spelled | {value: i for i, value in enumerate(self.values)}

    def column(self, label: Any) -> int | None:
        forms = (label, str(label), class_key(label))
        return next((self._columns[form] for form in forms if form in self._columns), None)

    def has(self, label: Any) -> bool:
        return self.column(label) is not None

    def columns_of(self, other: "Labels") -> np.ndarray:
        """Find the column of each of another's labels; one past the last for an unknown label."""
        columns = (len(self.values) if (i := self.column(x)) is None else i for x in other.values)
        return np.fromiter(columns, np.int32)

    def extended(self, rows: Sequence[list[Any]]) -> "Labels":
        """Add any new labels after the known ones."""
        new = [[label for label in row if self.column(label) is None] for row in rows]
        return Labels(self.values + Labels.of(new, self.form).values, self.form)

    def targets(self, rows: Sequence[list[Any]]) -> np.ndarray:
        matrix = np.zeros((len(rows), len(self.values)), bool)
        column = lru_cache(None, typed=True)(self.column)
        columns: list[Any] = [column(label) for row in rows for label in row]
        matrix[np.repeat(np.arange(len(rows)), [len(row) for row in rows]), columns] = True
        return matrix

    def listed(self, chosen: np.ndarray) -> list[Any]:
        """List the labels that one row of a boolean matrix has."""
        return [self.values[i] for i in np.flatnonzero(chosen)]

    def named(self, chosen: np.ndarray) -> Any:
        """Return a row's one label; or if rows can have several, a list."""
        return self.listed(chosen) if self.multilabel else self.listed(chosen)[0]

    def ranked(self, probabilities: np.ndarray, k: int) -> list[list[tuple[Any, float]]]:
        """List each row's k likeliest labels, with their probabilities."""
        best = np.argsort(-probabilities, axis=1, kind="stable")[:, :k]
        rows = zip(best.tolist(), np.take_along_axis(probabilities, best, 1).tolist(), strict=True)
        return [[(self.values[i], p) for i, p in zip(*row, strict=True)] for row in rows]

    def state(self) -> State:
        return {"values": self.values, "form": self.form}

    @classmethod
    def restore(cls, state: State) -> Self:
        values = tuple(state["values"])
        require(
            values and all(type(v) in _TYPES for v in values), "its labels are not plain values"
        )
        return cls(values, state["form"])
