"""What `fit` is given, checked and put in order: rows, labels, weights, groups and times."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, Self

import numpy as np

from firth.classify.inputs import Inputs
from firth.classify.labels import Form, Labels, matrix_width
from firth.classify.learner import Learner
from firth.core import limits, progress
from firth.core.errors import FirthError, counted, flag, listing, recorded, warn
from firth.data.cells import is_missing
from firth.data.columns import NoLabelsError
from firth.data.dataset import Dataset, as_dataset
from firth.data.examples import Examples, read_examples
from firth.data.io.files import PathLike, is_pipe
from firth.data.layout import Layout
from firth.data.names import canonical, names_in
from firth.data.numbers import number_in
from firth.data.readers.texts import as_rows, as_texts, named_files
from firth.data.table import LINES
from firth.data.tables import first_run, formats_of_texts
from firth.data.times import times_in
from firth.data.types import Source

SAMPLE, PICKED, RANDOM = "sample", "picked", "random"  # a column of `suggest`, and its values
_MANY_NUMBERS = 11  # more than a scale from 0 to 10 has
_BYTES_PER_ROW, _BYTES_PER_SCORE = 150, 16  # for folds, weights, held-out scores and calibration


@dataclass(frozen=True)
class TrainingSet:
    """The rows that have a label, and all else that was given with them."""

    given: Examples
    indices: list[int]  # of the rows, among all that were given
    rows: list[Any]
    labels: list[Any]  # for each row, a list of its labels, or its number
    form: Form
    weights: list[Any] | None
    groups: np.ndarray | None
    times: np.ndarray | None
    unlabelled: Sequence[Any] = ()
    hold_out_all: bool = False  # whether every row should get a held-out score, if it can

    @classmethod
    def of(cls, given: Examples, labels: list[Any], form: Form = "single", **extras: Any) -> Self:
        """Keep the labelled rows. A given `weight`, `group` or `time` replaces the file's."""
        keep = [i for i, label in enumerate(labels) if label is not None]
        extras = given.extras | {role: cells for role, cells in extras.items() if cells is not None}
        weights, groups, times = (
            _column(extras[role], role, labels, keep) if role in extras else None
            for role in ("weight", "group", "time")
        )
        return cls(
            given,
            keep,
            [given.texts[i] for i in keep],
            [labels[i] for i in keep],
            form,
            weights,
            None if groups is None else _group_ids(groups),
            None if times is None else times_in(times, lambda i: given.place(keep[i])),
        )

    @property
    def picked(self) -> np.ndarray:
        """Marks the rows that `suggest` picked, which unlike the others are no random sample."""
        cells = self.given.others.get(SAMPLE) or [""] * len(self.given.texts)
        return np.array([cells[i] == PICKED for i in self.indices], bool)

    def place(self, row: int) -> str:
        return self.given.place(self.indices[row])

    def take(self, marks: np.ndarray) -> Self:
        """Keep only the marked rows."""
        parts = {name: getattr(self, name) for name in ("indices", "rows", "labels", "weights")}
        lists: Any = {name: cells and list(compress(cells, marks)) for name, cells in parts.items()}
        groups = None if self.groups is None else self.groups[marks]
        return replace(self, **lists, groups=groups, times=None, hold_out_all=False)

    def beside(self, unlabelled: Source | None, inputs: Inputs, learner: Learner) -> Self:
        """Add rows that have no labels, and the same columns as the labelled ones."""
        if unlabelled is None:
            return self
        if not learner.takes_unlabelled:
            raise FirthError(
                f"Only a student learns from {flag('unlabelled')} texts. Leave it out."
            )
        if data := named_files(unlabelled):
            layout = replace(data.layout, remembered=self.given.columns)
            unlabelled = as_texts(replace(data, layout=layout))
        if not any(map(str.strip, rows := inputs.accept(unlabelled))):
            raise FirthError(f"{flag('unlabelled')} has no text. Check it, or leave it out.")
        return replace(self, unlabelled=rows)


def classes_in(data: TrainingSet) -> Labels:
    """Find the classes, and refuse those that a classifier cannot or should not learn."""
    labels, rows = Labels.of(data.labels, data.form), len(data.rows)
    if data.form == "matrix":
        labels = Labels(tuple(range(matrix_width(data.given.labels))), data.form)
    _check_classes(labels, rows)
    limits.require_memory(
        rows * (_BYTES_PER_ROW + _BYTES_PER_SCORE * len(labels.values)),
        f"Training on {rows:,} rows of {len(labels.values):,} classes",
        f"Give fewer rows, or check {flag('label')}.",
    )
    return labels


def files_of(source: object) -> Dataset:
    if (data := as_dataset(source)) is None:
        raise FirthError("Give the texts' labels too, or else the path of a table that has them.")
    return data


def read_labelled(data: Dataset, **settled: Any) -> Examples:
    return read_examples(data.paths, replace(data.layout, **settled), labels=True).labelled()


def read_for_training(source: object, **settled: Any) -> Examples:
    table = read_labelled(files_of(source), **settled)
    roles = ", ".join(f"{role}: {name}" for role, name in table.columns.items())
    progress.note(f"{counted(len(table.texts), 'row')} read ({roles})")
    if table.unused:
        warn(
            f"Not used: the text in {listing(table.unused)}. To learn from several columns, name "
            f"each with {flag('text')}."
        )
    return table


def read_if_labelled(data: Dataset, known: Callable[[Any], bool]) -> Examples | None:
    """Read files, or return None if they have no labels. `known` tells a value that may be one."""
    if data.layout.label or any(map(is_pipe, data.paths)):
        return read_labelled(data)
    with recorded(quiet=True) as said:
        try:
            table = read_examples(data.paths, data.layout, labels=True)
        except FirthError as error:
            if not isinstance(error, NoLabelsError) and not all(map(_is_lines, data.paths)):
                raise
            return None
    rows = (row if isinstance(row, list) else [row] for row in table.labels if row is not None)
    given, name = {label for row in rows for label in row}, table.columns.get("label", "")
    # A column of ids may be all that is left beside the text, and pass for the labels.
    named = name == data.layout.remembered.get("label") or names_in([name])
    if not given or canonical(name) == "id" or not (named or any(map(known, given))):
        return None
    for message in said:
        warn(message)
    return table.labelled()


def _is_lines(path: PathLike) -> bool:
    run = first_run(path, Layout(), formats_of_texts(Layout()))
    return run is not None and run.format == LINES


def _check_classes(labels: Labels, rows: int) -> None:
    classes = len(labels.values)
    if classes < (1 if labels.multilabel else 2):
        fault = (
            f"Every row has the label {listing(labels.values)}"
            if classes
            else "There are no labels"
        )
        raise FirthError(
            f"{fault}. A classifier needs examples of two classes; check {flag('label')}."
        )
    numbers = sum(not math.isnan(number_in(label)) for label in labels.values)
    numeric = numbers > max(_MANY_NUMBERS, 0.95 * classes) and not labels.multilabel
    advice = f"To predict a number, train a regressor, or give {flag('target', 'number')}."
    if classes > 100 and classes > 0.8 * rows and not labels.multilabel:
        raise FirthError(
            f"There are {classes:,} different labels in {rows:,} rows, such as "
            f"{listing(labels.values[:2])}. That looks like ids or text; check {flag('label')}."
            + (f" {advice}" if numeric else "")
        )
    if numeric:
        warn(f"The labels are {classes:,} numbers, and each is taken as a class. {advice}")


def _column(values: Any, noun: str, rows: Sequence[Any], keep: list[int]) -> list[Any]:
    cells = as_rows(values, f"{noun}s")
    if len(cells) != len(rows):
        raise FirthError(f"There are {counted(len(rows), 'text')} and {counted(len(cells), noun)}.")
    return [cells[i] for i in keep]


def _group_ids(groups: list[Any]) -> np.ndarray:
    """A row with no group is a group by itself."""
    ids: dict[Any, int] = {}
    names = (object() if is_missing(group) or group == "" else group for group in groups)
    return np.array([ids.setdefault(name, len(ids)) for name in names])
