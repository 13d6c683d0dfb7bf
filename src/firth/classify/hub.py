"""A hub's fine-tuned models as classifiers and regressors. Their scorers come ready made."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, NoReturn, Self

from firth.classify.calibration import Calibration
from firth.classify.classifier import Classifier, Decisions
from firth.classify.diagnostics.evaluation import Outcome
from firth.classify.estimator import Estimator
from firth.classify.inputs import Inputs
from firth.classify.labels import Labels, label_rows
from firth.classify.numbers import NoIntervals
from firth.classify.regressor import Regressor
from firth.classify.scorers.headed import HeadedScorer
from firth.core.errors import FirthError, flag, listing, quote, warn
from firth.core.model import Facts
from firth.core.options import option
from firth.data import tables
from firth.data.columns import holds_text
from firth.data.dataset import Dataset
from firth.data.examples import Row
from firth.data.io.files import is_pipe
from firth.data.readers.texts import as_rows
from firth.data.types import Source
from firth.pretrained.heads import HeadedModel

_PAIR = Inputs(("1", "2"), pair=True)


class _Imported(Estimator):
    device: str = option("auto", "auto, cpu, cuda or mps.", saved=False)

    def describe(self) -> Facts:
        return super().describe() | {"calibrated": self.held_out_ is not None}

    def _adopt(self, model: HeadedModel) -> None:
        self._scorer, self.held_out_ = HeadedScorer(model), None
        self._calibration = Calibration.none(len(model.labels), multilabel=model.kind == "labels")
        self._inputs = _PAIR if model.reads_pairs else Inputs()

    def _begin_fit(self) -> NoReturn:
        raise FirthError(
            f"An imported model is not trained further. Give its name as {flag('base')} to a "
            f"transformer, or as {flag('teacher')} to a student."
        )

    def _accepted(self, rows: Source) -> list[Any]:
        """Any such model can read pairs, though its files do not always say that it is for them."""
        if self._inputs.pair or isinstance(rows, str):
            return super()._accepted(rows)
        first = next(iter(rows := as_rows(rows, "texts")), "")
        cells = (
            first.cells if isinstance(first, Row) else first if type(first) in (tuple, list) else ()
        )
        return (_PAIR if len(cells) == 2 else self._inputs).accept(rows)

    def _remembering(self, data: Dataset) -> Dataset:
        """It has been trained on no table, so a pair is in the two columns that hold text."""
        data = super()._remembering(data)
        if not self._inputs.pair or data.layout.pair:
            return data
        pair = _PAIR.names
        formats, path = tables.formats_of_texts(data.layout), data.paths[0]
        run = None if is_pipe(path) else tables.first_run(path, data.layout, formats)
        if run is not None and run.width != 2:
            texts = [i for i in range(run.width) if holds_text(run.column(i)[:1000])]
            if len(pair := tuple(map(run.column_name, texts))) != 2:
                raise FirthError(
                    f"The model compares two texts. Name those in {path} with {flag('pair')}."
                )
        return replace(data, layout=replace(data.layout, pair=pair))


class ImportedClassifier(_Imported, Classifier):
    """Its probabilities are the model's own, until `firth convert` calibrates them."""

    kind = "imported-classifier"

    _learns: ClassVar = False

    @classmethod
    def _imported(cls, model: HeadedModel) -> Self:
        classifier = cls()
        classifier._adopt(model)
        classifier._labels = Labels(
            tuple(model.labels), "lists" if model.kind == "labels" else "single"
        )
        classifier._calibration = replace(classifier._calibration, at_least_one=False)
        classifier._commonest = 0
        return classifier._end_fit()

    def _calibrated(self, labelled: Dataset, precision: float | None) -> Self:
        """Calibrate on labelled rows, which also give a score and a threshold for `precision`."""
        model, table = self._with(precision=precision), self._labelled(labelled)
        cells = model._spelled(
            [cell or [] for cell in label_rows(table.labels, len(table.texts))[0]]
        )
        model._calibrate_on(model._accepted(table.texts), cells)
        return model._end_fit()

    def _outcome_of(self, rows: list[Any], known: list[list[Any]]) -> tuple[Outcome, Decisions]:
        outcome, decided = super()._outcome_of(rows, self._spelled(known))
        # Its own training rows are not known, so guessing goes by these.
        return replace(outcome, commonest=int(outcome.truth.sum(axis=0).argmax())), decided

    def _spelled(self, cells: list[list[Any]]) -> list[list[Any]]:
        own = _matched(list({label: None for cell in cells for label in cell}), self._labels)
        return [[own.get(label, label) for label in cell] for cell in cells]


def _matched(given: Sequence[Any], labels: Labels) -> dict[Any, str]:
    """Match a file's labels to a model's: by name in any case, by its start, or else by number."""

    def plain(label: object) -> str:
        return re.sub(r"[\W_]+", "", str(label).casefold())

    names, matched = {plain(name): name for name in labels.values}, {}
    for label, key in zip(given, map(plain, given), strict=True):
        near = [name for own, name in names.items() if own == key] or [
            name
            for own, name in names.items()
            if min(len(own), len(key)) >= 3 and (own.startswith(key) or key.startswith(own))
        ]
        if len(near) == 1 and not str(label).startswith("-"):
            matched[label] = near[0]
    numbers = {str(i): name for i, name in enumerate(labels.values)}
    if not matched and all(str(label) in numbers for label in given):
        matched = {label: numbers[str(label)] for label in sorted(given, key=str)}
        if any(name != f"LABEL_{label}" for label, name in matched.items()):
            pairs = ", ".join(f"{label} as {quote(name)}" for label, name in matched.items())
            warn(f"The labels are numbers, and are read in the model's own order: {pairs}.")
    if given and not matched:
        raise FirthError(
            f"None of the labels {listing(given)} is one of the model's: "
            f"{listing(labels.values, 20)}. Rename them, or check {flag('label')}."
        )
    return matched


class ImportedRegressor(_Imported, Regressor):
    """Its value is the model's own output, with no interval until `firth convert` calibrates it."""

    kind = "imported-regressor"

    @classmethod
    def _imported(cls, model: HeadedModel) -> Self:
        regressor = cls()
        regressor._adopt(model)
        regressor._intervals = NoIntervals()
        return regressor._end_fit()

    def _calibrated(self, labelled: Dataset, precision: float | None) -> Self:
        """Fit a line and intervals to rows with numbers, which also give a score."""
        if precision:
            raise FirthError(f"{flag('precision')} is for classes, not for a number. Leave it out.")
        model = self._with()
        model._calibrate_on(self._labelled(labelled))
        return model._end_fit()
