"""`regressor`: a number and its interval, from any classifier.

The classifier learns whether the number is above each of some cuts. Its probabilities are then a
distribution, which gives the value; and its held-out mistakes give the interval.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from firth.classify import audit
from firth.classify.abstention import min_familiarity_option
from firth.classify.base import Classifier
from firth.classify.explanation import WeighedText, Word
from firth.classify.inputs import Column
from firth.classify.quantities import Bins, Estimates, regression_figures
from firth.classify.training_set import files_of, read_for_training, read_labelled
from firth.core.errors import FirthError, counted, flag, recorded, warn
from firth.core.model import Encoder, Facts, Model
from firth.core.modelfile import State, require
from firth.core.options import option
from firth.data.dataset import Dataset, as_dataset
from firth.data.examples import Examples
from firth.data.io.files import PathLike
from firth.data.readers.texts import as_rows
from firth.data.readers.values import number_in, numbers_in
from firth.data.types import Source, Values
from firth.job.results import check_table_path, write_records

_MOST_WORST = 50
_WORST_KEYS = "place", "text", "label", "value", "low", "high"


@dataclass(frozen=True)
class ValueExplanation(WeighedText):
    text: str
    value: float
    low: float
    high: float
    evidence: bool
    words: list[Word]  # each weighted by how far the value falls without it
    columns: list[Column]

    def report(self, path: PathLike) -> None:
        """Write it as one self-contained page."""
        from firth.report.pages import write_page

        write_page(path, "value.html", explanation=self)


class _Scored(NamedTuple):
    """The rows that have a number."""

    texts: list[Any]
    places: list[str]
    truth: np.ndarray
    estimates: Estimates

    def worst(self, most: int | None) -> list[Facts]:
        errors = np.abs(self.truth - self.estimates.values)
        rows = np.column_stack([self.truth, *self.estimates]).tolist()
        return [
            dict(
                zip(
                    _WORST_KEYS, [self.places[i], audit.shown(self.texts[i]), *rows[i]], strict=True
                )
            )
            for i in np.argsort(-errors, kind="stable")[:most]
        ]


class Regressor(Model):
    """Predicts a number, such as a rating or a similarity, with a 90% interval."""

    kind = "regressor"

    encoder: Encoder | None = option(
        None, "Vectors or an encoder whose output is added to the features.", saved=False
    )
    budget: float = option(60.0, "Seconds for the search among n-gram models.", above=0)
    min_familiarity: float = min_familiarity_option()
    learner: Classifier | None = option(
        None, "An untrained classifier to learn with, in place of n-grams.", saved=False, arity=0
    )

    def fit(
        self,
        texts: Source,
        values: Values | None = None,
        *,
        fields: Sequence[str] | None = None,
        pair: bool = False,
        suspects: PathLike | None = None,
        **rest: Any,
    ) -> Self:
        """Train on texts and their numbers, or on a path or a `Dataset`, as a classifier does."""
        self._begin_fit()
        check_table_path(suspects)
        learner = self._learner = self._untrained()
        given: Any = read_for_training(texts, label_separator="") if values is None else texts
        if values is not None:
            given = Classifier._examples(learner, texts, values, fields, pair)
        numbers = _numbers(given.labels, given)
        self._bins = Bins.of(numbers[~np.isnan(numbers)])
        learner.fit(replace(given, labels=self._bins.labels(numbers)), **rest)
        rows, probabilities = vars(learner).pop("_held_probabilities")
        probabilities = probabilities[:, self._order]
        self._bins = self._bins.calibrated(probabilities, numbers[rows])
        held = _Scored(
            [given.texts[i] for i in rows],
            list(map(given.place, rows)),
            numbers[rows],
            self._bins.estimates(probabilities),
        )
        self.held_out_ = self._judged(held)
        if suspects:
            write_records(suspects, _WORST_KEYS, held.worst(None))
        return self._end_fit()

    def predict(self, texts: Source, *, min_familiarity: float = 0) -> np.ndarray:
        """NaN where the model abstains."""
        estimates, _, _, answered = self._decide(texts, min_familiarity)
        return np.where(answered, estimates.values, np.nan)

    def predict_interval(self, texts: Source) -> np.ndarray:
        """For each text, the low and high ends of a range that holds the truth 9 times in 10."""
        return np.column_stack(self._decide(texts)[0][1:])

    def familiarity(self, texts: Source) -> np.ndarray:
        """For each text, the share of held-out rows that were less like the training rows."""
        return self._running.familiarity(texts)

    def score(
        self, texts: Source, values: Values | None = None, sample_weight: Values | None = None
    ) -> float:
        """R², as scikit-learn asks for it."""
        from sklearn.metrics import r2_score

        scored = self._scored(self._given(texts, values))
        return float(r2_score(scored.truth, scored.estimates.values, sample_weight=sample_weight))

    def evaluate(
        self,
        texts: Source,
        values: Values | None = None,
        *,
        report: PathLike | None = None,
        suspects: PathLike | None = None,
    ) -> Facts:
        """Every figure on texts with numbers; or of others, how they have drifted."""
        check_table_path(suspects)
        learner = self._running
        with recorded() as said:
            given: Examples | None = None if values is None else self._given(texts, values)
            if values is None and (data := as_dataset(texts)):
                given = learner._labelled_if_any(_unsplit(data), _is_number)
            if given is None:
                return learner._drift(texts, learner._abstention, report, self._titled(), said)
            scored = self._scored(given)
            if seen := int(learner._trained_on(scored.texts).sum()):
                warn(f"Also trained on: {seen:,} of these {counted(len(scored.texts), 'row')}.")
        figures = regression_figures(scored.truth, scored.estimates, self._bins.mean)
        figures |= {"trained_on": seen, "worst": scored.worst(_MOST_WORST)}
        if suspects:
            write_records(suspects, _WORST_KEYS, scored.worst(None))
        if report is not None:
            from firth.report.evaluation import write_regression

            points = scored.truth, scored.estimates.values
            write_regression(report, self._titled()["title"], figures | {"warnings": said}, *points)
        return figures

    def explain(self, text: Any) -> ValueExplanation:
        """Which words raised the value, and which lowered it."""
        learner = self._running._as_trained()
        rows = learner._accepted([text])
        estimates, [evidence], *_ = self._decide(rows)
        value, low, high = (float(part[0]) for part in estimates)
        words = learner._weighed(rows[0], lambda texts: self._decide(texts)[0].values)
        shown, columns = audit.shown(rows[0], "\n"), learner._inputs.columns(rows[0])
        return ValueExplanation(shown, value, low, high, bool(evidence), words, columns)

    def describe(self) -> Facts:
        facts, inner = super().describe(), self._learner.describe()
        kept = {
            name: inner[name]
            for name in inner
            if name in ("rows", "columns", "audit", "encoder", "comparison")
        }
        learner = {"model": inner["model"], "options": inner["options"]}
        span = {"range": self._bins.ends.tolist(), "mean": self._bins.mean}
        return facts | kept | span | {"learner": learner, "held_out": self.held_out_}

    @property
    def _running(self) -> Classifier:
        self._require_fitted()
        return self._learner._on(self.threads)

    @property
    def _order(self) -> list[Any]:
        """The learner's column for each cut."""
        return list(map(self._learner._labels.column, self._bins.names))

    def _on(self, threads: int | None, device: str | None = None) -> Self:
        view = super()._on(threads)
        view._learner = self._learner._on(threads, device)
        return view

    def _untrained(self) -> Classifier:
        if self.learner is None:
            own = {
                name: value for name, value in self.get_params(False).items() if name != "learner"
            }
            from firth.classify.auto import AutoClassifier  # every `predict` imports this module

            learner: Classifier = AutoClassifier(**own)
        else:
            learner = self.learner.__sklearn_clone__()
        if not learner._takes_texts or learner.kind in ("zero-shot", "imported-fasttext"):
            raise FirthError(
                f"{learner.kind} cannot learn a number. Give another {flag('learner')}."
            )
        for name in ("precision", "class_weight", "teacher"):
            if getattr(learner, name, None) is not None:
                raise FirthError(f"{flag(name)} is for classes, not for a number. Leave it out.")
        learner.min_familiarity = max(learner.min_familiarity, self.min_familiarity)
        learner._ordinal = True
        return learner

    def _judged(self, held: _Scored) -> Facts | None:
        if not len(held.truth):
            warn("No rows could be held out, so there is no score. Add more groups.")
            return None
        figures = regression_figures(held.truth, held.estimates, self._bins.mean)
        if not figures["better_than_guessing"]:
            warn(
                f"The model is no better than guessing: its mean error is {figures['mae']:.3g}, "
                f"and that of always giving the mean is {figures['baseline_mae']:.3g}. Check the "
                "columns, or add examples."
            )
        return figures

    def _decide(
        self, texts: Source, min_familiarity: float = 0, *, familiar: bool = False
    ) -> tuple[Estimates, np.ndarray, np.ndarray | None, np.ndarray]:
        """The estimates, their evidence and familiarity, and which are given."""
        rule = self._running._abstention.stricter(0, min_familiarity)
        decided = self._running._decide(texts, familiar=familiar or any(rule))
        estimates = self._bins.estimates(decided.probabilities[:, self._order])
        return estimates, decided.evidence, decided.familiarity, decided.answered(rule)

    def _given(self, texts: Any, values: Any) -> Examples:
        learner = self._running
        if values is None:
            return read_labelled(learner._remembering(_unsplit(files_of(texts))))
        return Examples(learner._accepted(learner._unlabelled(texts)), values)

    def _scored(self, given: Examples) -> _Scored:
        numbers = _numbers(given.labels, given)
        rows = np.flatnonzero(~np.isnan(numbers)).tolist()
        if len(rows) < len(numbers):
            warn(f"Left out {counted(len(numbers) - len(rows), 'row')} with no number.")
        texts = [given.texts[i] for i in rows]
        return _Scored(texts, list(map(given.place, rows)), numbers[rows], self._decide(texts)[0])

    def _state(self) -> State:
        return {"learner": self._learner, "bins": vars(self._bins), "held_out": self.held_out_}

    def _restore(self, state: State) -> None:
        self._learner, self._bins = state["learner"], Bins.restore(state["bins"])
        require(isinstance(self._learner, Classifier), "its learner is no classifier")
        require(None not in self._order, "its cuts are not its learner's")
        self._learner._ordinal, self.held_out_ = True, state["held_out"]


def _is_number(cell: object) -> bool:
    return not np.isnan(number_in(cell))


def _unsplit(data: Dataset) -> Dataset:
    """A comma in a number joins no labels."""
    return Dataset(data.paths, replace(data.layout, label_separator=""))


def _numbers(values: Any, given: Examples) -> np.ndarray:
    cells = [
        c[0] if type(c) in (tuple, list) and len(c) == 1 else c for c in as_rows(values, "numbers")
    ]
    if len(cells) != len(given.texts):
        raise FirthError(
            f"There are {counted(len(given.texts), 'text')} and {counted(len(cells), 'number')}."
        )
    if np.isnan(numbers := numbers_in(cells, given.place)).all():
        raise FirthError(f"No row has a number. Check {flag('label')}.")
    return numbers
