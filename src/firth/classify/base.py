"""The base of every classifier. It owns labels, calibration, evaluation and explanation.

A subclass only learns to score: `_learn` also returns the scores of held-out rows, from which
the probabilities, the thresholds and the honest score all follow.
"""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self, cast

import numpy as np

from firth.classify import audit
from firth.classify.abstention import UNABLE, Abstention, min_familiarity_option, threshold_for
from firth.classify.calibration import Calibration, tune_thresholds
from firth.classify.decisions import Decisions, Scored
from firth.classify.drift import drift
from firth.classify.evaluation import Outcome
from firth.classify.explanation import Explanation, Word, weigh_words
from firth.classify.familiarity import Familiarity, Words
from firth.classify.inputs import Inputs, roles_in
from firth.classify.labels import Labels, label_rows
from firth.classify.leaks import find_leaks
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
from firth.core.errors import FirthError, checked_k, counted, flag, listing, quote, recorded, warn
from firth.core.model import Facts, Model
from firth.core.modelfile import State, checked, require
from firth.core.options import option
from firth.core.parallel import in_threads
from firth.data.dataset import Dataset, as_dataset
from firth.data.examples import Examples
from firth.data.files import PathLike
from firth.data.labels import Label
from firth.data.texts import as_texts, named_files, read_inputs
from firth.data.types import Source, Values
from firth.job.results import check_table_path
from firth.text.duplicates import Shingled, resembling

_CHUNK = 2048  # texts that one thread scores at a time
_ENOUGH_HELD_OUT = 1000
_MOST_EXPLAINED = 7  # labels of one text, after the first


class Classifier(Model):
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

    _columns = 0  # of symbols in each row; 0 for text
    _inputs, _abstention = Inputs(), Abstention()
    _ordinal = False  # whether it serves a regressor, and its labels are cuts of a number
    _familiarity = cast(Familiarity | None, None)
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
        self._calibration = Calibration.fit(scores, task, biased=self._biased)
        self.held_out_, held = self._judged(scores, task), task.held & (weights > 0)
        outcome, self._familiarity = self._held_outcome(scores[held], task, held), None
        if self._takes_texts:
            words, logits = Words.distinct(texts), self._calibration.logits(scores[held])
            findings["leaks"] = find_leaks(texts, words, task, self._labels)
            if held.any():
                vouching = together if data.times is None else np.where(held, 0, together + 1)
                self._familiarity = Familiarity.fit(
                    texts, words, vouching, logits, outcome.chosen, task
                )
        self._settle_abstention(outcome)
        self._facts: Facts = {"rows": len(texts), "audit": findings, "columns": given.columns}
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

    @property
    def classes_(self) -> np.ndarray:
        """The labels, in the order of `predict_proba`'s columns."""
        self._require_learned("classes_")
        return self._labels.array

    def predict(
        self, texts: Source, *, min_probability: float = 0, min_familiarity: float = 0
    ) -> np.ndarray | list[list[Label] | None]:
        """An array of labels; or for multi-label data, a list of lists.

        Below either minimum, or one that training stored, the model abstains and gives None.
        """
        model, rule = (
            self._as_trained(),
            self._abstention.stricter(min_probability, min_familiarity),
        )
        if not (any(rule) or self._labels.multilabel):  # the usual case needs no softmax
            logits = model._logits(model._asked(texts)).scores
            return self._labels.array[logits.argmax(axis=1)]
        decided = self._decide(texts, familiar=bool(rule.min_familiarity))
        chosen, answered = decided.chosen, decided.answered(rule)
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

    def familiarity(self, texts: Source) -> np.ndarray:
        """For each text, the share of held-out rows that were less like the training rows."""
        self._require_familiarity()
        familiarity = self._decide(texts, familiar=True).familiarity
        return np.zeros(0) if familiarity is None else familiarity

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

    def explain(self, text: Any, label: Label | None = None) -> Explanation:
        """What pushed a text toward its likeliest label, or toward the one given."""
        model = self._as_trained()
        (text,) = model._accepted([text])
        [probabilities], [chosen], [evidence], *_ = model._decide([text])
        ranked = np.argsort(-probabilities, kind="stable").tolist()
        column = ranked[0] if label is None else self._labels.column(label)
        if column is None:
            raise FirthError(
                f"There is no label {quote(label)}; try {listing(self._labels.values)}."
            )
        shared: Facts = {
            "chosen": self._labels.listed(chosen),
            "columns": self._inputs.columns(text),
        }
        shown = text if self._inputs.plain and isinstance(text, str) else audit.shown(text, "\n")

        def explained(column: int) -> Explanation:
            verdict = self._labels.values[column], float(probabilities[column]), bool(evidence)
            return model._explain(text, column, Explanation(shown, *verdict, [], **shared))

        rest = [i for i in ranked if i != column]
        others = [i for i in rest if chosen[i]][:_MOST_EXPLAINED] or rest[:1]
        return replace(explained(column), others=list(map(explained, others)))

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

    def _accepted(self, texts: Source) -> list[Any]:
        plain = self._inputs.plain
        return self._accept(texts, training=False) if plain else self._inputs.accept(texts)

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

    def _asked(self, texts: Source) -> list[Any]:
        self._caution(accepted := self._accepted(self._unlabelled(texts)))
        return accepted

    def _trained_on(self, texts: list[Any]) -> np.ndarray:
        """Which of some texts are training rows, or near-duplicates of them."""
        seen = np.isin(audit.fingerprints(texts), self._prints)
        if len(self._sketches):
            seen |= resembling(Shingled(texts).sketches(), self._sketches)
        return seen

    def _require_familiarity(self) -> Familiarity:
        self._require_fitted()
        if self._familiarity is None:
            raise FirthError(UNABLE)
        return self._familiarity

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

    def _logits(self, texts: list[Any], *, familiar: bool = False) -> Scored:
        """With calibrated logits for its scores."""
        if not texts:
            return Scored(np.empty((0, len(self._labels.values))), *np.empty((2, 0), bool))

        def calibrated(at: int) -> Scored:
            scored = self._score(part := texts[at : at + _CHUNK])
            logits = self._calibration.logits(scored.scores)
            logits[scored.blank] = self._calibration.priors
            familiarity = (
                self._familiarity(part, logits) if familiar and self._familiarity else None
            )
            return scored._replace(scores=logits, familiarity=familiarity)

        return Scored.joined(in_threads(calibrated, range(0, len(texts), _CHUNK), self.threads))

    def _probabilities(self, logits: np.ndarray) -> np.ndarray:
        return self._calibration.probabilities(logits)

    def _decide(self, texts: Source, *, familiar: bool = False) -> Decisions:
        model = self._as_trained()
        logits, evidence, _, *rest = model._logits(model._asked(texts), familiar=familiar)
        probabilities = model._probabilities(logits)
        return Decisions(probabilities, self._calibration.choose(probabilities), evidence, *rest)

    def _ranked(self, probabilities: np.ndarray, k: int) -> list[list[tuple[Label, float]]]:
        best = np.argsort(-probabilities, axis=1, kind="stable")[:, : checked_k(k)]
        pairs = zip(
            best.tolist(), np.take_along_axis(probabilities, best, axis=1).tolist(), strict=True
        )
        return [[(self._labels.values[i], p) for i, p in zip(*row, strict=True)] for row in pairs]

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
        return replace(verdict, words=self._weighed(text, lambda t: self._log_odds(t)[:, column]))

    def _weighed(self, text: str, measure: Callable[[list[str]], np.ndarray]) -> list[Word]:
        return weigh_words(text, measure, self._inputs.columns(text), len(self._inputs.texts))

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
            "abstention": list(map(float, self._abstention)),
            "familiarity": self._familiarity and self._familiarity.state(),
            "sketches": self._sketches,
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
        self._inputs = Inputs.of(self._facts["columns"])
        if "abstention" in state:  # the first release had none of these
            self._abstention = Abstention(*map(float, state["abstention"]))
            self._familiarity = state["familiarity"] and Familiarity.restore(
                state["familiarity"], shape[0]
            )
            self._sketches = checked(state["sketches"], np.uint8, None, 16)

    @property
    def _outputs(self) -> int:
        """How many columns of scores there are."""
        classes = len(self._labels.values)
        return 1 if classes == 2 and not self._labels.multilabel else classes
