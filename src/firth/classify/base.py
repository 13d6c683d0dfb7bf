"""The base of every classifier. It trains, calibrates, evaluates and saves a `Predictor`.

A subclass only learns to score: `_learn` also returns the scores of held-out rows, from which
the probabilities, the thresholds and the honest score all follow.
"""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from firth.classify import audit
from firth.classify.abstention import Abstention, min_familiarity_option, threshold_for
from firth.classify.calibration import Calibration, tune_thresholds
from firth.classify.decisions import Decisions
from firth.classify.drift import drift
from firth.classify.evaluation import Outcome
from firth.classify.familiarity import Familiarity, Words
from firth.classify.inputs import Inputs, roles_in
from firth.classify.labels import label_rows
from firth.classify.leaks import find_leaks
from firth.classify.predictor import Predictor
from firth.classify.suspects import save_suspects, write_suspects
from firth.classify.target import Classes, MultiLabel, Ordinal
from firth.classify.task import FOLDS, Task, assign_folds, fold_by_time
from firth.classify.training_set import (
    TrainingSet,
    files_of,
    read_for_training,
    read_if_labelled,
    read_labelled,
)
from firth.classify.weights import parse_class_weight, row_weights
from firth.core.errors import FirthError, counted, flag, listing, quote, recorded, warn
from firth.core.model import Facts
from firth.core.modelfile import State, checked, require
from firth.core.options import option
from firth.data.dataset import as_dataset
from firth.data.examples import Examples
from firth.data.io.files import PathLike
from firth.data.types import Source, Values
from firth.job.results import check_table_path
from firth.text.duplicates import Shingled, resembling

_ENOUGH_HELD_OUT = 1000


class Classifier(Predictor):
    class_weight: str | dict | None = option(
        None, "Make some classes count for more: balanced, or as in spam=3,ham=1."
    )

    precision: float | None = option(
        None, "Answer only when sure enough to be right this often.", above=0, most=1, metavar="P"
    )
    min_familiarity: float = min_familiarity_option()

    _biased: ClassVar[bool] = True  # whether calibration may shift the classes, not just scale
    _takes_texts: ClassVar[bool] = True
    _takes_symbols: ClassVar[bool] = False  # whether a row may be columns of symbols, not text
    _prefers_symbols: ClassVar[bool] = False  # whether a table is read so without being told to

    _takes_pairs: ClassVar[bool] = False
    _can_hold_out_all: ClassVar[bool] = False  # whether it can train once without each fold

    _ordinal = False  # whether it serves a regressor, and its labels are cuts of a number
    _sketches = np.zeros((0, 16), np.uint8)  # of the training texts

    def fit(
        self,
        texts: Source,
        labels: Values | None = None,
        *,
        sample_weight: Values | None = None,
        groups: Values | None = None,
        times: Values | None = None,
        fields: Sequence[str] | None = None,
        pair: bool = False,
        suspects: PathLike | None = None,
    ) -> Self:
        """Train on texts and their labels, or lists of labels; or on a path or a `Dataset`.

        The texts may be a data frame, whose `fields` hold categories or numbers, or each a `pair`.
        Rows of one group stay on one side of every split; without `groups`, near-duplicates do.
        With `times`, the latest rows are held out. Rows that may be mislabelled go to `suspects`.
        """
        self._begin_fit()
        check_table_path(suspects)
        given = self._examples(texts, labels, fields, pair)
        extras: Facts = {"weight": sample_weight, "group": groups, "time": times}
        extras = given.extras | {role: cells for role, cells in extras.items() if cells is not None}
        data = TrainingSet.of(given := replace(given, extras=extras))
        texts, targets, self._labels = data.texts, data.targets, data.labels
        weights = row_weights(targets, self._labels, self.class_weight, data.weights)
        prints = audit.fingerprints(texts)
        findings = audit.audit_data(texts, prints, targets, None if self._ordinal else self._labels)
        together, self._sketches, findings["near_duplicates"] = audit.alike(texts, prints)
        together = together if data.groups is None else data.groups
        folds = self._assign_folds(data, together, prints)
        kind = Ordinal if self._ordinal else MultiLabel if self._labels.multilabel else Classes
        task = Task(kind(targets), weights, folds, self.seed, self.threads, self._inputs)
        wants_all = self._can_hold_out_all and (self.precision or suspects)
        task = task.first_folds(FOLDS if wants_all else self._folds(task))

        self._prints, self._commonest = np.unique(prints), int(targets.sum(axis=0).argmax())
        scores, resolved = self._learn(texts, task)
        vectors = vars(self).pop("_training_vectors", None)
        self._calibration = Calibration.fit(scores, task, biased=self._biased)
        self.held_out_, held = self._judged(scores, task), task.held & (weights > 0)
        outcome, self._familiarity = self._held_outcome(scores[held], task, held), None
        if self._takes_texts:
            words, logits = Words.distinct(texts), self._calibration.logits(scores[held])
            findings["leaks"] = find_leaks(texts, words, task, self._labels)
            if held.any():
                vouching = together if data.times is None else np.where(held, 0, together + 1)
                self._familiarity = Familiarity.fit(
                    texts, words, vouching, logits, outcome.chosen, task, vectors
                )
        self._settle_abstention(outcome)
        self._facts = {"rows": len(texts), "audit": findings, "columns": given.columns}
        if self.held_out_ and data.times is not None:
            self.held_out_["latest"] = True
        indices = np.array(data.indices)[held].tolist()
        if suspects:
            write_suspects(suspects, outcome, given, indices, len(texts))
        if self._ordinal:
            self._held_probabilities = indices, outcome.probabilities
        if isinstance(self.class_weight, dict):
            resolved["class_weight"] = parse_class_weight(self.class_weight)
        return self._end_fit(**resolved)

    def score(
        self, texts: Source, labels: Values | None = None, sample_weight: Values | None = None
    ) -> float:
        """Accuracy, as scikit-learn asks for it."""
        if labels is None:
            table = read_labelled(self._remembering(files_of(texts)))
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
        min_familiarity: float = 0,
        report: PathLike | None = None,
        suspects: PathLike | None = None,
        places: Sequence[str] | None = None,
    ) -> Facts:
        """Every figure about the model on labelled texts; or on others, how they have drifted.

        `report` is for a page of them, and `suspects` for a table of the rows that may be
        mislabelled. `places` says where each row came from.
        """
        self._require_fitted()
        check_table_path(suspects)
        rule = self._abstention.stricter(min_probability, min_familiarity)
        with recorded() as said:
            if labels is None and (table := self._labelled_if_any(texts, self._labels.has)):
                texts, labels = table.texts, table.labels
                places = [table.place(i) for i in range(len(texts))]
            if labels is None and suspects:
                raise FirthError(f"{flag('suspects')} needs labelled rows. Check {flag('label')}.")
            if labels is None:
                return self._drift(texts, rule, report, self._titled(), said)
            texts, keep, outcome, decided = self._outcome(texts, labels, bool(rule.min_familiarity))
            if unknown := outcome.labels.values[len(self._labels.values) :]:
                warn(f"The model has never seen {listing(unknown)}; such rows count as mistakes.")
            seen = self._trained_on(texts)
            figures = outcome.figures(texts, keep, decided.evidence, seen)
            if seen.any():
                unseen = figures["accuracy_not_trained_on"]
                rest = "" if unseen is None else f" On the others, accuracy is {unseen:.1%}."
                rows = f"{seen.sum():,} of these {counted(len(seen), 'row')}"
                warn(f"Also trained on: {rows}, or texts much like them.{rest}")
        if any(rule):
            figures["answered"] = rule._asdict() | outcome.coverage(decided.answered(rule))
        for suspect in figures["suspects"] if places else ():
            suspect["place"] = places and places[suspect["index"]]
        if suspects:
            save_suspects(suspects, outcome.suspects(texts, keep, None), places)
        if report is not None:
            outcome.report(report, self._titled(), figures, texts, said)
        return figures

    def describe(self) -> Facts:
        facts = super().describe() | self._facts
        labels = {"classes": list(self._labels.values), "multilabel": self._labels.multilabel}
        return facts | labels | {"held_out": self.held_out_}

    @abstractmethod
    def _learn(self, texts: list[Any], task: Task) -> tuple[np.ndarray, Facts]:
        """Train on every row. Return the held-out scores, and the options that were chosen.

        It may leave an encoder's vectors in `_training_vectors`, if `_score` gives them too.
        """

    def _examples(
        self, texts: Any, labels: Any, fields: Sequence[str] | None, pair: bool
    ) -> Examples:
        """What is to be trained on, from files or from values. It settles what a row is."""
        if isinstance(texts, Examples):
            given = texts
        elif labels is None:
            if fields or pair:
                raise FirthError("For a file, give read_dataset its `field` or `pair`.")
            given = read_for_training(texts, symbolic=None if self._prefers_symbols else False)
        else:
            framed = self._takes_texts and (fields or pair or not self._prefers_symbols)
            given = Examples(texts, labels, columns=roles_in(texts, fields, pair) if framed else {})
        self._inputs, self._columns = Inputs.of(given.columns), 0
        if self._inputs.pair and not self._takes_pairs:
            raise FirthError(
                f"{self.kind} cannot compare a pair. Train a classifier or a transformer."
            )
        if self._inputs.plain:
            return replace(given, texts=self._accept(given.texts, training=True))
        return replace(given, texts=self._inputs.accept(given.texts))

    def _labelled_if_any(self, source: Source, known: Callable[[Any], bool]) -> Examples | None:
        if self._familiarity is None:  # and so there is nothing to say without labels
            return read_labelled(self._remembering(files_of(source)))
        data = as_dataset(source)
        return None if data is None else read_if_labelled(self._remembering(data), known)

    def _trained_on(self, texts: list[Any]) -> np.ndarray:
        """Which of some texts are training rows, or near-duplicates of them."""
        seen = np.isin(audit.fingerprints(texts), self._prints)
        if len(self._sketches):
            seen |= resembling(Shingled(texts).sketches(), self._sketches)
        return seen

    def _drift(
        self,
        texts: Source,
        rule: Abstention,
        report: PathLike | None,
        model: Facts,
        said: list[str],
    ) -> Facts:
        familiar, texts = self._require_familiarity(), self._accepted(self._unlabelled(texts))
        if not texts:
            raise FirthError("There are no rows to score. Give some texts.")
        decided = self._decide(texts, familiar=True)
        figures = drift(texts, familiar, decided, self._labels.values)
        if any(rule):
            figures["answered"] = rule._asdict() | {
                "coverage": float(decided.answered(rule).mean())
            }
        if report is not None:
            from firth.report.pages import write_page

            write_page(report, "drift.html", model=model["title"], f=figures, warnings=said)
        return figures

    def _settle_abstention(self, held_out: Outcome) -> None:
        sure = held_out.confidence
        threshold = self.precision and threshold_for(self.precision, sure, held_out.right)
        self._abstention = Abstention(threshold or 0, self.min_familiarity)
        if self.min_familiarity and self._familiarity is None:
            raise FirthError(f"{flag('min_familiarity')} needs rows to hold out. Add more groups.")
        if threshold and self.held_out_:
            stored = {"precision": self.precision, "min_probability": threshold}
            self.held_out_["answered"] = stored | held_out.coverage(sure >= threshold)

    def _check_options(self) -> None:
        super()._check_options()
        parse_class_weight(self.class_weight)

    def _assign_folds(
        self, data: TrainingSet, groups: np.ndarray, prints: np.ndarray
    ) -> np.ndarray:
        if data.times is not None:
            return fold_by_time(data.times, groups, FOLDS)
        return assign_folds(data.targets, groups, self.seed, self._parts(len(groups)))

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
        if not self._ordinal:
            audit.audit_skill(figures)
        return figures

    def _held_out(self, scores: np.ndarray, task: Task, held: np.ndarray) -> Facts:
        outcome = self._held_outcome(scores, task, held)
        return outcome.summary() | ({"correlation": outcome.correlation} if self._ordinal else {})

    def _held_outcome(self, scores: np.ndarray, task: Task, held: np.ndarray) -> Outcome:
        truth, folds = task.target.matrix[held], task.folds[held]
        probabilities = self._probabilities(self._calibration.logits(scores))
        chosen = self._calibration.choose(probabilities)
        for fold in np.unique(folds) if not task.target.exclusive and len(set(folds)) > 1 else ():
            # Thresholds tuned on the very rows that they are scored on would flatter the model.
            thresholds = tune_thresholds(probabilities[folds != fold], truth[folds != fold])
            calibration = replace(self._calibration, thresholds=thresholds)
            chosen[folds == fold] = calibration.choose(probabilities[folds == fold])
        return Outcome(self._labels, truth, probabilities, chosen, self._commonest)

    def _outcome(
        self, texts: Source, labels: Any, familiar: bool = False
    ) -> tuple[list[Any], list[int], Outcome, Decisions]:
        """The labelled texts, their indices, how the model does on them, and what it decided."""
        texts = self._as_trained()._accepted(self._unlabelled(texts))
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
        probabilities, chosen, *_ = decided = self._decide(texts, familiar=familiar)
        new = [(0, 0), (0, len(every.values) - len(self._labels.values))]
        matrices = every.targets(known), np.pad(probabilities, new), np.pad(chosen, new)
        return texts, keep, Outcome(every, *matrices, self._commonest), decided

    def _state(self) -> State:
        return super()._state() | {
            "fingerprints": self._prints,
            "commonest": self._commonest,
            "held_out": self.held_out_,
            "sketches": self._sketches,
        }

    def _restore(self, state: State) -> None:
        super()._restore(state)
        self._prints = checked(state["fingerprints"], np.uint64, None)
        self._commonest, self.held_out_ = int(state["commonest"]), state["held_out"]
        require(0 <= self._commonest < len(self._labels.values), "its facts are impossible")
        if "sketches" in state:  # the first release had none
            self._sketches = checked(state["sketches"], np.uint8, None, 16)
