"""What classifiers and regressors share: reading rows, training a learner, keeping its scorer."""

import os
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from firth.classify import migration
from firth.classify.abstention import UNABLE, Abstention, min_familiarity_option
from firth.classify.calibration import Calibration
from firth.classify.diagnostics import audit
from firth.classify.diagnostics.drift import drift
from firth.classify.diagnostics.explanation import Word, weigh_words
from firth.classify.diagnostics.familiarity import Familiarity, Words
from firth.classify.diagnostics.leaks import find_leaks
from firth.classify.inputs import Inputs, roles_in, symbols_in
from firth.classify.labels import Labels
from firth.classify.learner import Learner
from firth.classify.scorer import Placement, Scored, Scorer, packed, unpacked
from firth.classify.target import Target
from firth.classify.task import NEVER, Task, latest_rows
from firth.classify.training import Training, train
from firth.classify.training_set import (
    TrainingSet,
    files_of,
    read_for_training,
    read_if_labelled,
    read_labelled,
)
from firth.core import progress
from firth.core.checkpoint import Checkpoint
from firth.core.errors import FirthError, counted, flag, recorded, warn
from firth.core.frames import has_column
from firth.core.model import Facts, Model
from firth.core.modelfile import State, checked, require
from firth.core.parallel import in_threads
from firth.data.dataset import Dataset, as_dataset
from firth.data.examples import Examples
from firth.data.io.files import PathLike
from firth.data.readers.texts import as_rows, named_files, read_inputs
from firth.data.types import Source
from firth.text.duplicates import Shingled, resembling

_CHUNK = 2048  # rows that one thread scores at a time


class Judged(NamedTuple):
    """What a model makes of some rows, before any decision."""

    logits: np.ndarray
    evidence: np.ndarray
    escalated: np.ndarray | None = None
    familiarity: np.ndarray | None = None  # if it was asked for, and the model can tell
    novelty: np.ndarray | None = None  # from 0 to 1: how little its scores deserve to be believed


def learned(fact: str, doc: str) -> Any:
    """Make an attribute of one of the facts in a trained model's description."""

    def get(model: "Estimator") -> Any:
        model._require_learned(f"{fact}_")
        if fact not in (facts := model.describe() | model._unsaved):
            raise AttributeError(f"A {model.kind} model has no {fact}.")
        return facts[fact]

    return property(get, doc=doc)


class Estimator(Model):
    min_familiarity: float = min_familiarity_option()

    _has_words: ClassVar[bool] = True  # whether its rows have wording that can be familiar

    def __post_init__(self) -> None:
        super().__post_init__()
        self._inputs, self._abstention = Inputs(), Abstention()
        self._familiarity: Familiarity | None = None
        self._fingerprints = np.zeros(0, np.uint64)  # these two tell a training row again
        self._sketches = np.zeros((0, 16), np.uint8)
        self._facts: Facts = {"columns": {}}
        self._unsaved: Facts = {}  # facts that a file must not hold: timings, or texts

    def familiarity(self, texts: Source) -> np.ndarray:
        """Return for each text the share of held-out rows that were less like the training rows."""
        self._require_familiarity()
        familiarity = self._judge(self._asked(texts), familiar=True).familiarity
        return np.zeros(0) if familiarity is None else familiarity

    def describe(self) -> Facts:
        facts = super().describe()
        if "encoder" in self._options():
            facts["options"]["encoder"] = getattr(self._scorer.given_encoder(), "kind", None)
        facts |= self._facts | {"held_out": self.held_out_} | self._scorer.facts()
        return facts | ({"symbolic_columns": self._inputs.symbols} if self._inputs.symbols else {})

    history_ = learned("history", "Each epoch of a network's training.")
    search_ = learned("search", "The candidates that training chose among, and their scores.")

    # Training

    @abstractmethod
    def _train_on(self, learner: Learner, data: TrainingSet, checkpoint: Checkpoint) -> Training:
        """Make the target of the data's labels, and pass it to `_learn`."""

    def _examples(
        self, learner: Learner, texts: Any, labels: Any, fields: Sequence[str] | None, pair: bool
    ) -> Examples:
        """Read what is to be trained on, from files or from values, and settle what a row is."""
        if labels is None:
            if hasattr(texts, "columns"):
                raise FirthError(
                    f"Name the frame's columns with {flag('text')} and {flag('label')}."
                )
            if fields or pair:
                raise FirthError("For a file, give read_dataset its `field` or `pair`.")
            given = read_for_training(texts, **self._layout(learner))
        else:
            framed = self._has_words and (fields or pair or not learner.prefers_symbols)
            given = Examples(texts, labels, columns=roles_in(texts, fields, pair) if framed else {})
        self._inputs = Inputs.of(given.columns)
        if self._inputs.pair and not learner.takes_pairs:
            raise FirthError(
                f"{self.kind} cannot compare a pair. Train a classifier or a transformer."
            )
        if self._inputs.plain and learner.takes_symbols:
            given = replace(given, texts=as_rows(given.texts, "texts or rows"))
            if (symbols := symbols_in(given.texts)) > 1 or learner.prefers_symbols:
                self._inputs = Inputs(symbols=symbols)
        return replace(given, texts=self._accepted(given.texts))

    def _layout(self, learner: Learner) -> Facts:
        """Return what the model settles about how a training file is read."""
        return {"symbolic": None if learner.prefers_symbols else False}

    def _checkpoint(
        self, learner: Learner, path: str | os.PathLike[str] | None, resume: bool
    ) -> Checkpoint:
        if (path or resume) and not learner.resumes:
            raise FirthError(f"{self.kind} trains in one go, and keeps no checkpoint.")
        return Checkpoint(path, resume)

    def _learn(
        self,
        learner: Learner,
        data: TrainingSet,
        target: Target,
        weights: np.ndarray,
        labels: Labels | None,
        checkpoint: Checkpoint,
    ) -> Training:
        """Audit the rows, train the learner on them, and keep what it made."""
        rows, fingerprints = data.rows, audit.fingerprints(data.rows)
        findings = audit.audit_data(rows, fingerprints, target.matrix, labels)
        alike = audit.near_duplicates(rows, fingerprints)
        groups = alike.groups if data.groups is None else data.groups
        task = Task(
            target, weights, np.full(len(rows), NEVER), self.seed, self.threads, self._inputs,
            labels, groups, fingerprints, data.given.by_teacher,
            unlabelled=data.unlabelled, checkpoint=checkpoint,
        )  # fmt: skip
        in_turn = data.hold_out_all and learner.cross_validates
        task = task.dealt() if in_turn else learner.hold_out(task)
        words = Words.distinct(rows) if self._has_words else None
        training = train(learner, rows, task, words)
        findings["near_duplicates"] = alike.near
        if words is not None:
            findings["leaks"] = find_leaks(rows, words, task)
        self._scorer: Scorer = training.fit.scorer
        self._calibration, self._familiarity = training.calibration, training.familiarity
        self._fingerprints, self._sketches = np.unique(fingerprints), alike.sketches
        self._facts = {"rows": len(rows), "audit": findings, "columns": data.given.columns}
        self._facts, self._unsaved = self._facts | training.fit.facts, training.fit.unsaved
        self._abstention = Abstention(0, self.min_familiarity)
        if self.min_familiarity and self._familiarity is None:
            raise FirthError(f"{flag('min_familiarity')} needs rows to hold out. Add more groups.")
        return training

    def _backtest(
        self, learner: Learner, data: TrainingSet, task: Task
    ) -> "tuple[Any, TrainingSet] | None":
        """Train the same model without the latest rows. Return it, and those rows."""
        assert data.times is not None
        if not (latest := latest_rows(data.times, task.groups)).any():
            return None
        progress.note(f"training again without the latest {counted(int(latest.sum()), 'row')}")
        earlier, checkpoint = self._with(min_familiarity=0), task.checkpoint.stage("earlier")
        try:
            with recorded(quiet=True):  # whatever the data calls for has been said
                earlier._train_on(learner, data.take(~latest), checkpoint)
        except FirthError as error:
            warn(f"The rows before the latest {latest.sum():,} make no model. {error}")
            return None
        checkpoint.discard()
        return earlier._end_fit(), data.take(latest & (task.weights > 0))

    # Scoring

    @property
    def _placement(self) -> Placement:
        return Placement(self.threads, getattr(self, "device", "cpu"))

    def _accepted(self, rows: Source) -> list[Any]:
        if self._inputs.plain and has_column(rows, name := self._columns.get("text")):
            rows = rows[name]  # type: ignore[index]
        return self._inputs.accept(rows)

    @property
    def _columns(self) -> dict[str, str]:
        """The columns that it was trained on, in a file or in a frame."""
        named = {role: self._roles[role] for role in ("text", "label") if role in self._roles}
        return named | self._facts["columns"] if self._fitted else {}

    def _asked(self, source: Source) -> list[Any]:
        """Read the rows that a user asks about, from files or from values."""
        self._require_fitted()
        self._scorer.warn_of_unread(rows := self._accepted(self._unlabelled(source)))
        return rows

    def _unlabelled(self, source: Source) -> Any:
        """Read the rows of files, if that is what is given."""
        if (data := named_files(source)) is None:
            return source
        return [row for run in read_inputs(self._remembering(data)) for row in run.texts]

    def _labelled(self, source: Any) -> Examples:
        if has_column(source, name := self._columns.get("label")):
            return Examples(self._accepted(source), as_rows(source[name], "labels"))
        return read_labelled(self._remembering(files_of(source)))

    def _labelled_if_any(self, source: Source, known: Callable[[Any], bool]) -> Examples | None:
        # With no familiarity, there is nothing to say without labels.
        if self._familiarity is None or has_column(source, self._columns.get("label")):
            return self._labelled(source)
        data = as_dataset(source)
        return None if data is None else read_if_labelled(self._remembering(data), known)

    def _remembering(self, data: Dataset) -> Dataset:
        """Have files read by the columns that it was trained on, where nothing else is said."""
        self._require_fitted()
        columns = self._columns
        separator = self._label_separator(data, columns.pop("label_separator", "|"))
        if symbols := self._inputs.symbols:
            columns.setdefault("features", f"1-{symbols}")
        settled: Facts = {"label_separator": separator, "symbolic": bool(symbols)}
        return Dataset(data.paths, replace(data.layout, remembered=columns, **settled))

    def _label_separator(self, data: Dataset, remembered: str) -> str:
        return ""

    def _judge(
        self, rows: list[Any], *, familiar: bool = False, scorer: Scorer | None = None
    ) -> Judged:
        """Score rows and calibrate the scores. With `familiar`, also rate their familiarity."""
        if not rows:
            return Judged(np.empty((0, len(self._calibration.biases))), np.empty(0, bool))

        def judged(at: int) -> Judged:
            part = rows[at : at + _CHUNK]
            scored: Scored = (scorer or self._scorer).scores(part, self._placement)
            logits = self._calibration.logits(scored.scores, scored.blank)
            if not (familiar and self._familiarity):
                return Judged(logits, scored.evidence, scored.escalated)
            rated = self._familiarity.rate(part, logits, scored.vectors and scored.vectors())
            return Judged(logits, scored.evidence, scored.escalated, *rated)

        parts = zip(*in_threads(judged, range(0, len(rows), _CHUNK), self.threads), strict=True)
        return Judged._make(None if part[0] is None else np.concatenate(part) for part in parts)

    def _weighed(
        self, row: Any, measure: Callable[[np.ndarray], np.ndarray]
    ) -> tuple[str | None, list[list[Word]]]:
        """Weigh a row's words for each column of `measure(logits)`. Return their text too."""
        scorer = self._scorer.answering(row, self._placement)
        if (text := scorer.spelled(row)) is None:
            return None, []

        def measured(rows: list[str]) -> np.ndarray:
            return measure(self._judge(rows, scorer=scorer).logits)

        return str(text), weigh_words(text, self._inputs, measured, scorer.reach())

    def _require_familiarity(self) -> Familiarity:
        self._require_fitted()
        if self._familiarity is None:
            raise FirthError(UNABLE)
        return self._familiarity

    def _trained_on(self, rows: list[Any]) -> np.ndarray:
        """Mark the rows that are training rows, or near-duplicates of them."""
        seen = np.isin(audit.fingerprints(rows), self._fingerprints)
        if len(self._sketches):
            seen |= resembling(Shingled(rows).sketches(), self._sketches)
        return seen

    def _drift(
        self, source: Source, rule: Abstention, report: PathLike | None, said: list[str]
    ) -> Facts:
        """Compare rows that have no labels with the training rows."""
        familiar, rows = self._require_familiarity(), self._asked(source)
        if not rows:
            raise FirthError("There are no rows to score. Give some texts.")
        judged = self._judge(rows, familiar=True)
        assert judged.familiarity is not None
        answered, given = self._answered(judged, rule)
        figures = drift(rows, familiar, judged.familiarity, given)
        if any(rule):
            figures["answered"] = rule._asdict() | {"coverage": float(answered.mean())}
        if report is not None:
            from firth.report.pages import write_page

            title = self._titled()["title"]
            write_page(report, "drift.html", model=title, f=figures, warnings=said)
        return figures

    @abstractmethod
    def _answered(
        self, judged: Judged, rule: Abstention
    ) -> tuple[np.ndarray, dict[Any, np.ndarray]]:
        """Mark the rows that get an answer, and for each label, those that are given it."""

    # Saving

    def _state(self) -> State:
        return {
            "scorer": packed(self._scorer),
            "inputs": vars(self._inputs),
            "calibration": vars(self._calibration),
            "abstention": list(map(float, self._abstention)),
            "familiarity": self._familiarity and self._familiarity.state(),
            "fingerprints": self._fingerprints,
            "sketches": self._sketches,
            "facts": self._facts,
            "held_out": self.held_out_,
        }

    @classmethod
    def _unpack(cls, state: State) -> Any:
        current = isinstance(state.get("scorer"), dict) and "inputs" in state
        return super()._unpack(state if current else migration.upgraded(cls.kind, state))

    def _restore(self, state: State) -> None:
        self._calibration = Calibration.restore(state["calibration"])
        self._scorer = self._unpacked(state["scorer"])
        self._inputs, self._facts = Inputs.restore(state["inputs"]), state["facts"]
        named = all(isinstance(name, str) for name in self._facts["columns"].values())
        require(named, "its facts are impossible")
        self._abstention = Abstention(*map(float, state["abstention"]))
        if state["familiarity"]:
            classes = len(self._calibration.biases)
            self._familiarity = Familiarity.restore(state["familiarity"], classes)
        self._fingerprints = checked(state["fingerprints"], np.uint64, None)
        self._sketches = checked(state["sketches"], np.uint8, None, 16)
        self.held_out_: Facts | None = state["held_out"]
        if "encoder" in self._options():
            self.set_params(encoder=self._scorer.given_encoder())

    def _unpacked(self, state: State) -> Scorer:
        return unpacked(state, self._calibration.outputs)
