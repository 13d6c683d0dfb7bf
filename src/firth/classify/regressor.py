"""`regressor`: a number and its interval, by the learner of any classifier."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from firth.classify.abstention import Abstention
from firth.classify.classifier import Classifier
from firth.classify.diagnostics import audit
from firth.classify.diagnostics.errors import Errors
from firth.classify.diagnostics.explanation import ValueExplanation
from firth.classify.estimator import Estimator, Judged
from firth.classify.inputs import shown
from firth.classify.learner import Learner
from firth.classify.migration import Cuts
from firth.classify.numbers import Estimates, Intervals, NoIntervals, Scale, outliers
from firth.classify.scorer import Placement
from firth.classify.target import Number
from firth.classify.task import Task
from firth.classify.training import Training, calibrate, held_out_answers
from firth.classify.training_set import TrainingSet
from firth.classify.weights import sample_weights
from firth.core.checkpoint import Checkpoint
from firth.core.errors import FirthError, counted, flag, recorded, warn
from firth.core.model import Encoder, Facts
from firth.core.modelfile import State, require
from firth.core.options import option, refuse_idle
from firth.data.dataset import Dataset
from firth.data.examples import Examples
from firth.data.io.files import PathLike
from firth.data.numbers import number_in, numbers_in
from firth.data.readers.texts import as_rows
from firth.data.types import Source, Values
from firth.job.doubts import doubts_of
from firth.job.results import check_table_path


class Valued(NamedTuple):
    estimates: Estimates
    evidence: np.ndarray
    familiarity: np.ndarray | None
    answered: np.ndarray


class Regressor(Estimator):
    """Predicts a number, such as a rating or a similarity, with a 90% interval."""

    kind = "regressor"

    encoder: Encoder | None = option(
        None,
        "Vectors or an encoder whose output is added to the features.",
        saved=False,
        group="usual",
    )
    budget: float = option(
        60.0, "Seconds for the search among n-gram models.", above=0, group="usual"
    )
    learner: Classifier | None = option(
        None, "An untrained classifier to learn with, in place of n-grams.", saved=False, arity=0
    )

    _device = "auto"  # of a network in it

    def fit(
        self,
        texts: Source,
        values: Values | None = None,
        *,
        sample_weight: Values | None = None,
        groups: Values | None = None,
        times: Values | None = None,
        fields: Sequence[str] | None = None,
        pair: bool = False,
        suspects: PathLike | None = None,
        unlabelled: Source | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        resume: bool = False,
    ) -> Self:
        """Train on texts and their numbers, or on a path or a `Dataset`, as a classifier does."""
        self._begin_fit()
        check_table_path(suspects)
        owner, learner = self._learner()
        kept = self._checkpoint(learner, checkpoint, resume)
        given = self._examples(learner, texts, values, fields, pair)
        data = TrainingSet.of(given, _cells(given), weight=sample_weight, group=groups, time=times)
        data = replace(data.beside(unlabelled, self._inputs, learner), hold_out_all=bool(suspects))
        learner = learner if data.times is None else learner.run_twice()
        training = self._train_on(learner, data, kept)
        self._abstention = Abstention(0, max(self.min_familiarity, owner.min_familiarity))
        saved = {name: getattr(owner, name) for name, o in owner._options().items() if o.saved}
        self._facts["learner"] = {"model": owner.kind, "options": saved | training.fit.options}
        errors, strays = self._held_out(training, data)
        if suspects:
            errors.write(suspects)
        if data.times is None:
            self._settle(errors[training.fair & ~strays])
        elif backtest := self._backtest(learner, data, training.task):
            earlier, latest = backtest
            with recorded(quiet=True):
                errors = earlier._errors(Examples(latest.rows, latest.labels))
            low, high = self._intervals.ends
            self._settle(errors[(low <= errors.truth) & (errors.truth <= high)], latest=True)
        else:
            self._settle(errors[np.zeros_like(strays)])
        return self._end_fit()

    def predict(self, texts: Source, *, min_familiarity: float = 0) -> np.ndarray:
        """Return each text's value, or NaN where the model abstains."""
        valued = self._value(texts, min_familiarity)
        return np.where(valued.answered, valued.estimates.values, np.nan)

    def predict_interval(self, texts: Source) -> np.ndarray:
        """Return for each text the two ends of a range that holds the truth 9 times in 10."""
        return np.column_stack(self._value(texts).estimates[1:])

    def score(
        self, texts: Source, values: Values | None = None, sample_weight: Values | None = None
    ) -> float:
        """Return R², as scikit-learn asks for it."""
        from sklearn.metrics import r2_score

        errors = self._errors(self._given(texts, values))
        return float(r2_score(errors.truth, errors.estimates.values, sample_weight=sample_weight))

    def evaluate(
        self,
        texts: Source,
        values: Values | None = None,
        *,
        report: PathLike | None = None,
        suspects: PathLike | None = None,
    ) -> Facts:
        """Return every figure on texts with numbers; or how others have drifted."""
        self._require_fitted()
        check_table_path(suspects)
        with recorded() as said:
            if values is not None:
                given = self._given(texts, values)
            elif not (given := self._labelled_if_any(texts, _is_number)):  # type: ignore[assignment]
                return self._drift(texts, self._abstention, report, said)
            errors = self._errors(given)
            if seen := int(self._trained_on(errors.rows).sum()):
                warn(f"Also trained on: {seen:,} of these {counted(len(errors.rows), 'row')}.")
        figures = errors.figures(self._intervals.mean) | {"trained_on": seen}
        figures["worst"] = errors.worst()
        if suspects:
            errors.write(suspects)
        if report is not None:
            errors.report(report, self._titled()["title"], figures | {"warnings": said})
        return figures

    def explain(self, text: Any) -> ValueExplanation:
        """Say which words raised the value, and which lowered it."""
        [row] = self._asked([text])
        judged, estimates = self._judge([row], familiar=True), self._intervals.estimates
        values, *ends = estimates(judged.logits)
        value, (low, high) = float(values[0]), (None if np.isnan(x) else float(x) for [x] in ends)
        spelled, words = self._weighed(row, lambda logits: estimates(logits).values[:, None])
        answered = self._answered(judged, self._abstention)[0]
        [doubt] = doubts_of(judged.evidence, answered, judged.familiarity)
        return ValueExplanation(
            spelled or shown(row), value, low, high, bool(judged.evidence[0]),
            words[0] if words else [], self._inputs.columns(row), doubt,
        )  # fmt: skip

    def describe(self) -> Facts:
        facts = super().describe()
        return facts | {"range": self._intervals.ends.tolist(), "mean": self._intervals.mean}

    # Training

    @classmethod
    def _resumes(cls) -> bool:
        return False  # its own learner does not

    def _learner(self) -> tuple[Classifier, Learner]:
        """Return the classifier whose options are learned with, and its learner."""
        # Every `predict` imports this module, and needs neither of these.
        from firth.classify.learners.auto import AutoClassifier
        from firth.classify.learners.binned import Binned

        own = {name: getattr(self, name) for name in ("encoder", "budget", "seed", "threads")}
        changed = {name: v for name, v in own.items() if v != self._options()[name].default}
        owner = AutoClassifier() if self.learner is None else self.learner.__sklearn_clone__()
        if not (owner._has_words and owner._learns):
            raise FirthError(f"{owner.kind} cannot learn a number. Give another {flag('learner')}.")
        for name in changed.keys() - owner._options():
            raise FirthError(f"{owner.kind} takes no {flag(name)}. Leave it out.")
        for name in ("precision", "class_weight", "teacher", "escalate"):
            if getattr(owner, name, None):
                raise FirthError(f"{flag(name)} is for classes, not for a number. Leave it out.")
        refuse_idle(owner.set_params(**changed))
        learner = owner._learner()
        self._device = getattr(owner, "device", "cpu")
        return owner, learner if learner.takes_numbers else Binned(learner=learner)

    def _layout(self, learner: Learner) -> Facts:
        return {"label_separator": "", "numeric": True}  # a comma in a number joins no labels

    def _remembering(self, data: Dataset) -> Dataset:
        return super()._remembering(Dataset(data.paths, replace(data.layout, numeric=True)))

    def _train_on(self, learner: Learner, data: TrainingSet, checkpoint: Checkpoint) -> Training:
        numbers = np.array(data.labels)
        scale = Scale.of(numbers)
        target = Number(scale.forward(numbers)[:, None])
        weights = sample_weights(data.weights, len(numbers))
        training = self._learn(learner, data, target, weights, None, checkpoint)
        self._fit_intervals(training, scale, data)
        return training

    def _calibrate_on(self, given: Examples) -> None:
        """Calibrate and score a scorer that no learner made, given some rows' numbers."""
        data = TrainingSet.of(replace(given, texts=self._accepted(given.texts)), _cells(given))
        scale = Scale.of(numbers := np.array(data.labels))
        target, weights = Number(scale.forward(numbers)[:, None]), np.ones(len(numbers))
        task = Task(target, weights, np.zeros(0), self.seed, self.threads)
        training = calibrate(self._scorer, data.rows, task, self._placement)
        self._calibration = training.calibration
        self._fit_intervals(training, scale, data)
        errors, strays = self._held_out(training, data)
        self._settle(errors[~strays])

    def _fit_intervals(self, training: Training, scale: Scale, data: TrainingSet) -> None:
        held, truth = training.task.scored, training.task.target.matrix[:, 0]
        logits = training.calibration.logits(training.fit.scores[held])[:, 0]
        usual = ~_strays(truth, held, logits)
        self._intervals: Intervals | Cuts | NoIntervals = Intervals.fit(
            scale, np.array(data.labels)[usual], logits[usual[held]], truth[held][usual[held]]
        )
        if not usual.all():
            audit.warn_of_strays(data, np.flatnonzero(~usual), self._intervals.ends)

    def _held_out(self, training: Training, data: TrainingSet) -> tuple[Errors, np.ndarray]:
        """Return the held-out rows' errors, and which of those rows are strays."""
        assert isinstance(self._intervals, Intervals)
        held, scale, ends = training.task.scored, self._intervals.scale, self._intervals.ends
        logits = held_out_answers(training, lambda _, logits, __: logits, biased=True)
        truth, halves = np.array(data.labels)[held], training.task.halves[held]
        strays, estimates = (truth < ends[0]) | (truth > ends[1]), np.zeros((3, len(held)))
        for half in (0, 1):
            other = (halves != half) & ~strays
            intervals = Intervals.fit(scale, ends, logits[other, 0], scale.forward(truth[other]))
            estimates[:, halves == half] = intervals.estimates(logits[halves == half])
        rows, places = [data.rows[i] for i in held], list(map(data.place, held))
        others = [data.given.beside(data.indices[i]) for i in held]
        return Errors(rows, places, truth, Estimates(*estimates), others), strays

    def _settle(self, errors: Errors, **more: bool) -> None:
        self.held_out_ = errors.figures(self._intervals.mean) | more if errors.rows else None
        if self.held_out_ is None:
            audit.warn_of_no_score()
        elif not self.held_out_["better_than_guessing"]:
            own, guessed = self.held_out_["mae"], self.held_out_["baseline_mae"]
            warn(
                f"The model is no better than guessing: its mean error is {own:.3g}, and that of "
                f"always giving the mean is {guessed:.3g}. Check the columns, or add examples."
            )

    # Scoring

    @property
    def _placement(self) -> Placement:
        return Placement(self.threads, self._device)

    def _on(self, threads: int | None, device: str | None = None) -> Self:
        view = super()._on(threads, None if self._scorer.reach() else device)
        view._device = device or self._device
        return view

    def _value(
        self, source: Source, min_familiarity: float = 0, *, familiar: bool = False
    ) -> Valued:
        rows, rule = self._asked(source), self._abstention.stricter(0, min_familiarity)
        judged = self._judge(rows, familiar=familiar or any(rule))
        estimates, answered = (
            self._intervals.estimates(judged.logits),
            self._answered(judged, rule)[0],
        )
        return Valued(estimates, judged.evidence, judged.familiarity, answered)

    def _answered(
        self, judged: Judged, rule: Abstention
    ) -> tuple[np.ndarray, dict[Any, np.ndarray]]:
        return rule.answers(np.ones(len(judged.logits)), judged.evidence, judged.familiarity), {}

    def _given(self, texts: Any, values: Any) -> Examples:
        self._require_fitted()
        if values is None:
            return self._labelled(texts)
        return Examples(self._accepted(self._unlabelled(texts)), values)

    def _errors(self, given: Examples) -> Errors:
        numbers = _numbers(given)
        keep = np.flatnonzero(~np.isnan(numbers)).tolist()
        rows = [given.texts[i] for i in keep]
        places, others = list(map(given.place, keep)), list(map(given.beside, keep))
        return Errors(rows, places, numbers[keep], self._value(rows).estimates, others)

    # Saving

    def _state(self) -> State:
        return super()._state() | {"intervals": self._intervals.state()}

    def _restore(self, state: State) -> None:
        super()._restore(state)
        saved = state["intervals"]
        kind = Cuts if "cuts" in saved else Intervals
        self._intervals = kind.restore(saved) if saved else NoIntervals()
        logits = len(saved["cuts"]) if "cuts" in saved else 1
        require(len(self._calibration.biases) == logits, "its scores are not its number's")


def _strays(truth: np.ndarray, held: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """Mark the numbers that lie far from all others, unless their texts predict as much."""
    far = outliers(truth)
    low, high = truth[~far].min(), truth[~far].max()
    for side, predicted in ((truth < low, logits < low), (truth > high, logits > high)):
        if side[held].sum() > 1 and predicted[side[held]].mean() > 0.5:
            far &= ~side
    return far


def _cells(given: Examples) -> list[float | None]:
    return [None if np.isnan(x) else x for x in _numbers(given).tolist()]


def _is_number(cell: object) -> bool:
    return not np.isnan(number_in(cell))


def _numbers(given: Examples) -> np.ndarray:
    """Read the labels as numbers, with NaN for those that are missing."""
    cells = as_rows(given.labels, "numbers")
    cells = [c[0] if type(c) in (tuple, list) and len(c) == 1 else c for c in cells]
    if len(cells) != len(given.texts):
        raise FirthError(
            f"There are {counted(len(given.texts), 'text')} and {counted(len(cells), 'number')}."
        )
    if (missing := np.isnan(numbers := numbers_in(cells, given.place))).all():
        raise FirthError(f"No row has a number. Check {flag('label')}.")
    if missing.any():
        warn(f"Left out {counted(int(missing.sum()), 'row')} with no number.")
    return numbers
