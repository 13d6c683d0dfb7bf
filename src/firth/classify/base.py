"""The base of every classifier. It owns labels, calibration, evaluation and explanation.

A subclass only learns to score: `_learn` also returns the scores of held-out rows, from which
the probabilities, the thresholds and the honest score all follow.
"""

import math
import os
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from firth.classify import audit
from firth.classify.calibration import Calibration, tune_thresholds
from firth.classify.evaluation import Outcome, answers, confidence
from firth.classify.explanation import Explanation, weigh_words
from firth.classify.labels import Labels, label_rows, matrix_width
from firth.classify.target import Classes, MultiLabel, Target
from firth.classify.task import FOLDS, Task, assign_folds
from firth.classify.weights import parse_class_weight, row_weights
from firth.core import limits, progress
from firth.core.errors import FirthError, checked_k, counted, flag, listing, quote, warn
from firth.core.model import Facts, Model
from firth.core.modelfile import State, checked, require
from firth.core.options import option
from firth.core.parallel import in_threads
from firth.data.dataset import Dataset, as_dataset
from firth.data.examples import Examples, read_examples
from firth.data.labels import Label
from firth.data.texts import as_rows, as_texts, is_missing, named_files, read_inputs
from firth.data.types import Source, Values

_CHUNK = 2048  # texts that one thread scores at a time
_ENOUGH_HELD_OUT = 1000
_BYTES_PER_ROW, _BYTES_PER_SCORE = 150, 16  # for folds, weights, held-out scores and calibration


class Scored(NamedTuple):
    scores: np.ndarray  # rows by `Target.outputs`
    evidence: np.ndarray  # whether a known word, or much of one, is in the text
    blank: np.ndarray  # whether nothing at all is known in it
    escalated: np.ndarray | None = None  # whether a slower model answered, if there is one

    @classmethod
    def joined(cls, parts: Iterable["Scored"]) -> "Scored":
        fields = zip(*parts, strict=True)
        return cls._make(None if field[0] is None else np.concatenate(field) for field in fields)


class Decisions(NamedTuple):
    probabilities: np.ndarray
    chosen: np.ndarray
    evidence: np.ndarray
    escalated: np.ndarray | None


class Classifier(Model):
    class_weight: str | dict | None = option(
        None, "Make some classes count for more: balanced, or as in spam=3,ham=1."
    )

    _biased: ClassVar[bool] = True  # whether calibration may shift the classes, not just scale
    _takes_texts: ClassVar[bool] = True
    _takes_symbols: ClassVar[bool] = False  # whether a row may be columns of symbols, not text
    _prefers_symbols: ClassVar[bool] = False  # whether a table is read so without being told to

    _columns = 0  # of symbols in each row; 0 for text

    def fit(
        self,
        texts: Source,
        labels: Values | None = None,
        *,
        sample_weight: Values | None = None,
        groups: Values | None = None,
    ) -> Self:
        """Train on texts and their labels, or lists of labels; or on a path or a `Dataset`.

        Rows of one group stay on one side of every split. Without `groups`, repeats of a text do.
        """
        self._begin_fit()
        columns: dict[str, str] = {}
        if labels is None:
            table = _labelled(_files(texts), symbolic=None if self._prefers_symbols else False)
            texts, labels, columns = table.texts, table.labels, table.columns
            roles = ", ".join(f"{role}: {name}" for role, name in columns.items())
            progress.note(f"{counted(len(texts), 'row')} read ({roles})")
            sample_weight = table.extras.get("weight") if sample_weight is None else sample_weight
            groups = table.extras.get("group") if groups is None else groups
        texts = self._accept(texts, training=True)
        rows, form = label_rows(labels, len(texts))
        keep = [i for i, row in enumerate(rows) if row is not None]
        known = [row for row in rows if row is not None]
        self._labels = Labels.of(known, form)
        if form == "matrix":
            self._labels = Labels(tuple(range(matrix_width(labels))), form)
        _check_classes(self._labels, len(keep))
        classes = len(self._labels.values)
        limits.require_memory(
            len(keep) * (_BYTES_PER_ROW + _BYTES_PER_SCORE * classes),
            f"Training on {len(keep):,} rows of {classes:,} classes",
            f"Give fewer rows, or check {flag('label')}.",
        )
        targets = self._labels.targets(known)
        given = None if sample_weight is None else _column(sample_weight, "weight", rows, keep)
        weights = row_weights(targets, self._labels, self.class_weight, given)
        texts = [texts[i] for i in keep]
        prints = audit.fingerprints(texts)
        findings = audit.audit_data(texts, prints, targets, self._labels)
        together = prints if groups is None else _group_ids(_column(groups, "group", rows, keep))
        folds = self._assign_folds(targets, together, prints)
        target: Target = Classes(targets) if form == "single" else MultiLabel(targets)
        task = Task(target, weights, folds, self.seed, self.threads)
        task = task.first_folds(self._folds(task))

        self._prints, self._commonest = np.unique(prints), int(targets.sum(axis=0).argmax())
        scores, resolved = self._learn(texts, task)
        self._calibration = Calibration.fit(scores, task, biased=self._biased)
        self.held_out_ = self._judged(scores, task)
        self._facts: Facts = {"rows": len(texts), "audit": findings, "columns": columns}
        if isinstance(self.class_weight, dict):
            resolved["class_weight"] = parse_class_weight(self.class_weight)
        return self._end_fit(**resolved)

    @property
    def classes_(self) -> np.ndarray:
        """The labels, in the order of `predict_proba`'s columns."""
        self._require_learned("classes_")
        return self._labels.array

    def predict(
        self, texts: Source, *, min_probability: float = 0
    ) -> np.ndarray | list[list[Label] | None]:
        """An array of labels; or for multi-label data, a list of lists.

        Below `min_probability` the model abstains, and gives None.
        """
        model = self._as_trained()
        if not (min_probability or self._labels.multilabel):  # the usual case needs no softmax
            logits = model._logits(model._asked(texts)).scores
            return self._labels.array[logits.argmax(axis=1)]
        probabilities, chosen, evidence, *_ = self._decide(texts)
        answered = answers(confidence(probabilities, chosen), evidence, _share(min_probability))
        if self._labels.form == "matrix":
            return (chosen & answered[:, None]).astype(int)
        if self._labels.multilabel:
            pairs = zip(chosen, answered, strict=True)
            return [self._labels.listed(row) if sure else None for row, sure in pairs]
        labels = self._labels.array.astype(object)[chosen.argmax(axis=1)]
        labels[~answered] = None
        return labels

    def predict_proba(self, texts: Source) -> np.ndarray:
        """Calibrated probabilities, with a column for each of `classes_`."""
        return self._decide(texts).probabilities

    def predict_top(self, texts: Source, k: int = 3) -> list[list[tuple[Label, float]]]:
        """Each text's k likeliest labels, with their probabilities."""
        return self._ranked(self.predict_proba(texts), k)

    def has_evidence(self, texts: Source) -> np.ndarray:
        """False for each text that is empty or wholly unknown, whose label is only a guess."""
        return self._decide(texts).evidence

    def score(
        self, texts: Source, labels: Values | None = None, sample_weight: Values | None = None
    ) -> float:
        """Accuracy, as scikit-learn asks for it."""
        if labels is None:
            table = _labelled(self._remembering(_files(texts)))
            texts, labels = table.texts, table.labels
        _, keep, outcome, _ = self._outcome(texts, labels)
        weights = None if sample_weight is None else np.asarray(sample_weight)[keep]
        return float(np.average(outcome.right, weights=weights))

    def evaluate(
        self,
        texts: Source,
        labels: Values | None = None,
        *,
        min_probability: float = 0,
        report: str | os.PathLike[str] | None = None,
        places: Sequence[str] | None = None,
    ) -> Facts:
        """Every figure about the model on labelled texts, and with `report`, a page of them.

        `places` says where each row came from, for the list of rows that may be mislabelled.
        """
        if labels is None:
            table = _labelled(self._remembering(_files(texts)))
            texts, labels = table.texts, table.labels
            places = [table.place(i) for i in range(len(texts))]
        texts, keep, outcome, evidence = self._outcome(texts, labels)
        if unknown := outcome.labels.values[len(self._labels.values) :]:
            warn(f"The model has never seen {listing(unknown)}; such rows count as mistakes.")
        seen = np.isin(audit.fingerprints(texts), self._prints)
        figures = outcome.figures(texts, keep, evidence, seen)
        if seen.any():
            unseen = figures["accuracy_not_trained_on"]
            rest = "" if unseen is None else f" On the others, accuracy is {unseen:.1%}."
            warn(f"Also trained on: {seen.sum():,} of these {counted(len(seen), 'row')}.{rest}")
        if _share(min_probability):
            figures["answered"] = outcome.at_threshold(min_probability, evidence)
        for suspect in figures["suspects"] if places else ():
            suspect["place"] = places and places[suspect["index"]]
        if report is not None:
            outcome.report(report, self.describe(), figures)
        return figures

    def explain(self, text: Any, label: Label | None = None) -> Explanation:
        """What pushed a text toward its likeliest label, or toward the one given."""
        model = self._as_trained()
        (text,) = model._accept([text], training=False)
        probabilities, _, evidence, *_ = model._decide([text])
        column = int(probabilities[0].argmax()) if label is None else self._labels.column(label)
        if column is None:
            raise FirthError(
                f"There is no label {quote(label)}; try {listing(self._labels.values)}."
            )
        verdict = self._labels.values[column], float(probabilities[0, column]), bool(evidence[0])
        return model._explain(text, column, Explanation(audit.shown(text), *verdict, []))

    def top_features(self, k: int = 10) -> dict[Label, list[tuple[str, float]]]:
        """For each class, the k words or phrases that most favour it, with their log-odds."""
        names, odds = self._as_trained()._feature_odds()
        best = np.argsort(-odds, axis=0, kind="stable")[: checked_k(k)]
        return {
            label: [(names[i], float(odds[i, column])) for i in best[:, column]]
            for column, label in enumerate(self._labels.values)
        }

    def describe(self) -> Facts:
        facts = super().describe() | self._facts
        labels = {"classes": list(self._labels.values), "multilabel": self._labels.multilabel}
        return facts | labels | {"held_out": self.held_out_}

    @abstractmethod
    def _learn(self, texts: list[Any], task: Task) -> tuple[np.ndarray, Facts]:
        """Train on every row. Return the held-out scores, and the options that were chosen."""

    @abstractmethod
    def _score(self, texts: list[Any]) -> Scored: ...

    @abstractmethod
    def _vocabulary(self) -> list[str]:
        """The words and phrases that can be top features."""

    def _accept(self, texts: Source, *, training: bool) -> list[Any]:
        return as_texts(texts)

    def _asked(self, texts: Source) -> list[Any]:
        self._caution(accepted := self._accept(self._unlabelled(texts), training=False))
        return accepted

    def _unlabelled(self, texts: Source) -> Any:
        """The rows of files, if that is what is given."""
        if (data := named_files(texts)) is None:
            return texts
        return [text for run in read_inputs(self._remembering(data)) for text in run.texts]

    def _remembering(self, data: Dataset) -> Dataset:
        """To be read by the columns that it was trained on, where nothing else is said."""
        self._require_fitted()
        columns, separator = dict(self._facts["columns"]), data.layout.label_separator
        if separator is None:
            separator = columns.get("label_separator", "|") if self._labels.multilabel else ""
        columns.pop("label_separator", None)
        if self._columns:
            columns.setdefault("features", f"1-{self._columns}")
        settled: Facts = {"label_separator": separator, "symbolic": bool(self._columns)}
        return Dataset(data.paths, replace(data.layout, remembered=columns, **settled))

    def _caution(self, texts: list[Any]) -> None:
        """Warn of whatever the model will pass over in texts that a user asks about."""

    def _check_options(self) -> None:
        super()._check_options()
        parse_class_weight(self.class_weight)

    def _assign_folds(
        self, targets: np.ndarray, groups: np.ndarray, prints: np.ndarray
    ) -> np.ndarray:
        return assign_folds(targets, groups, self.seed, self._parts(len(groups)))

    def _parts(self, rows: int) -> int:
        """How many folds the rows are dealt into."""
        return FOLDS

    def _folds(self, task: Task) -> int:
        """How many folds to hold out in turn. Each costs a training, and calibration needs few."""
        if not task.target.exclusive:  # a threshold for each rare label needs every row
            return FOLDS
        return min(FOLDS, math.ceil(FOLDS * _ENOUGH_HELD_OUT / len(task.target)))

    def _judged(self, scores: np.ndarray, task: Task) -> Facts | None:
        """The held-out figures, with a warning if they show no skill."""
        held = task.held & (task.weights > 0)
        figures = self._held_out(scores[held], task, held) if held.any() else None
        audit.audit_skill(figures)
        return figures

    def _held_out(self, scores: np.ndarray, task: Task, held: np.ndarray) -> Facts:
        truth, folds = task.target.matrix[held], task.folds[held]
        probabilities = self._probabilities(self._calibration.logits(scores))
        chosen = self._calibration.choose(probabilities)
        for fold in np.unique(folds) if not task.target.exclusive and np.ptp(folds) else ():
            # Thresholds tuned on the very rows that they are scored on would flatter the model.
            thresholds = tune_thresholds(probabilities[folds != fold], truth[folds != fold])
            calibration = replace(self._calibration, thresholds=thresholds)
            chosen[folds == fold] = calibration.choose(probabilities[folds == fold])
        return Outcome(self._labels, truth, probabilities, chosen, self._commonest).summary()

    def _logits(self, texts: list[Any]) -> Scored:
        """With calibrated logits for its scores."""
        if not texts:
            return Scored(np.empty((0, len(self._labels.values))), *np.empty((2, 0), bool))

        def calibrated(at: int) -> Scored:
            scored = self._score(texts[at : at + _CHUNK])
            logits = self._calibration.logits(scored.scores)
            logits[scored.blank] = self._calibration.priors
            return scored._replace(scores=logits)

        return Scored.joined(in_threads(calibrated, range(0, len(texts), _CHUNK), self.threads))

    def _probabilities(self, logits: np.ndarray) -> np.ndarray:
        return self._calibration.probabilities(logits)

    def _decide(self, texts: Source) -> Decisions:
        model = self._as_trained()
        logits, evidence, _, escalated = model._logits(model._asked(texts))
        probabilities = model._probabilities(logits)
        return Decisions(
            probabilities, self._calibration.choose(probabilities), evidence, escalated
        )

    def _ranked(self, probabilities: np.ndarray, k: int) -> list[list[tuple[Label, float]]]:
        best = np.argsort(-probabilities, axis=1, kind="stable")[:, : checked_k(k)]
        pairs = zip(
            best.tolist(), np.take_along_axis(probabilities, best, axis=1).tolist(), strict=True
        )
        return [[(self._labels.values[i], p) for i, p in zip(*row, strict=True)] for row in pairs]

    def _outcome(
        self, texts: Source, labels: Any
    ) -> tuple[list[Any], list[int], Outcome, np.ndarray]:
        """The labelled texts, their indices, how the model does on them, and their evidence."""
        texts = self._as_trained()._accept(self._unlabelled(texts), training=False)
        rows, _ = label_rows(labels, len(texts))
        keep = [i for i, row in enumerate(rows) if row is not None]
        known, texts = [row for row in rows if row is not None], [texts[i] for i in keep]
        if not keep:
            raise FirthError("There are no rows to score. Give some texts and their labels.")
        if not self._labels.multilabel and (odd := [row for row in known if len(row) != 1]):
            raise FirthError(
                f"The model gives one label for each text, but a row has {quote(odd[0])}."
            )
        every = self._labels.extended(known)
        probabilities, chosen, evidence, *_ = self._decide(texts)
        new = [(0, 0), (0, len(every.values) - len(self._labels.values))]
        matrices = every.targets(known), np.pad(probabilities, new), np.pad(chosen, new)
        return texts, keep, Outcome(every, *matrices, self._commonest), evidence

    def _log_odds(self, texts: list[Any]) -> np.ndarray:
        """Of each class against the others; unlike probabilities, they do not saturate."""
        logits = self._logits(texts).scores
        if self._labels.multilabel:
            return logits
        logs = Classes.log_probabilities(logits)
        others = np.log1p(-np.exp(np.minimum(logs, -1e-9)))
        rows, best = np.arange(len(logs)), logs.argmax(axis=1)
        rest = np.where(np.arange(logs.shape[1]) == best[:, None], -np.inf, logs)
        others[rows, best] = np.logaddexp.reduce(rest, axis=1)
        return logs - others

    def _explain(self, text: Any, column: int, verdict: Explanation) -> Explanation:
        return replace(verdict, words=weigh_words(text, lambda t: self._log_odds(t)[:, column]))

    def _feature_odds(self) -> tuple[list[str], np.ndarray]:
        """Each word or phrase, scored as a text by itself."""
        words = self._vocabulary()
        return words, self._log_odds(words)

    def _state(self) -> State:
        return {
            "labels": self._labels.state(),
            "calibration": vars(self._calibration),
            "fingerprints": self._prints,
            "commonest": self._commonest,
            "held_out": self.held_out_,
            "facts": self._facts,
        }

    def _restore(self, state: State) -> None:
        self._labels = Labels.restore(state["labels"])
        shape = len(self._labels.values), self._labels.multilabel
        self._calibration = Calibration.restore(state["calibration"], *shape)
        self._prints = checked(state["fingerprints"], np.uint64, None)
        self._commonest, self.held_out_ = int(state["commonest"]), state["held_out"]
        self._facts = state["facts"]
        named = all(isinstance(name, str) for name in self._facts["columns"].values())
        require(named and 0 <= self._commonest < shape[0], "its facts are impossible")

    @property
    def _outputs(self) -> int:
        """How many columns of scores there are."""
        classes = len(self._labels.values)
        return 1 if classes == 2 and not self._labels.multilabel else classes


def _files(source: object) -> Dataset:
    if (data := as_dataset(source)) is None:
        raise FirthError("Give the texts' labels too, or else the path of a table that has them.")
    return data


def _labelled(data: Dataset, **settled: Any) -> Examples:
    return read_examples(data.paths, replace(data.layout, **settled), labels=True).labelled()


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
    if classes > 100 and classes > 0.8 * rows and not labels.multilabel:
        raise FirthError(
            f"There are {classes:,} different labels in {rows:,} rows, such as "
            f"{listing(labels.values[:2])}. That looks like ids or text; check {flag('label')}."
        )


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


def _share(value: float) -> float:
    if not 0 <= value <= 1:
        raise FirthError(f"min_probability must be from 0 to 1; got {value}.")
    return value
