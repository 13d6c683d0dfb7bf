"""The base of every classifier: labels, their probabilities, and how good those are."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from firth.classify.abstention import Abstention, threshold_for
from firth.classify.calibration import Calibration
from firth.classify.diagnostics import audit
from firth.classify.diagnostics.evaluation import Outcome, confidence
from firth.classify.diagnostics.explanation import Explanation
from firth.classify.diagnostics.suspects import save_suspects, write_suspects
from firth.classify.estimator import Estimator, Judged
from firth.classify.inputs import shown
from firth.classify.labels import Labels, label_rows
from firth.classify.learner import Learner
from firth.classify.target import Classes, MultiLabel
from firth.classify.task import Task
from firth.classify.training import Training, calibrate, held_out_answers
from firth.classify.training_set import TrainingSet, classes_in
from firth.classify.weights import parse_class_weight, row_weights
from firth.core.checkpoint import Checkpoint
from firth.core.errors import FirthError, checked_k, counted, flag, listing, quote, recorded, warn
from firth.core.model import Facts
from firth.core.modelfile import State, require
from firth.core.options import option, options_of
from firth.data.dataset import Dataset
from firth.data.examples import Examples
from firth.data.io.files import PathLike
from firth.data.spellings import Label
from firth.data.types import Source, Values
from firth.job.doubts import doubts_of
from firth.job.results import check_table_path

_MOST_EXPLAINED = 7  # labels of one text, after the first


class Decisions(NamedTuple):
    probabilities: np.ndarray
    chosen: np.ndarray
    evidence: np.ndarray
    escalated: np.ndarray | None
    familiarity: np.ndarray | None  # if the model can tell

    def answered(self, rule: Abstention) -> np.ndarray:
        sure = confidence(self.probabilities, self.chosen)
        return rule.answers(sure, self.evidence, self.familiarity)

    def doubts(self, rule: Abstention, multilabel: bool) -> list[str]:
        best = 1 if multilabel else self.probabilities.max(axis=1)
        return doubts_of(self.evidence, self.answered(rule), self.familiarity, best)


class Classifier(Estimator):
    class_weight: str | dict | None = option(
        None, "Make some classes count for more: balanced, or as in spam=3,ham=1."
    )
    precision: float | None = option(
        None,
        "Answer only when sure enough to be right this often.",
        above=0,
        most=1,
        metavar="P",
        group="usual",
    )

    _learns: ClassVar[bool] = True  # False if its scorer comes from elsewhere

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
        unlabelled: Source | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        resume: bool = False,
    ) -> Self:
        """Train on texts and their labels, or lists of labels; or on a path or a `Dataset`.

        The texts may be a data frame, whose `fields` hold categories or numbers, or each a `pair`.
        Rows of one group stay on one side of every split; without `groups`, near-duplicates do.
        With `times`, the score is that of the latest rows, by a model of the earlier ones. Rows
        that may be mislabelled go to `suspects`. A student also learns from `unlabelled` texts.
        A network keeps its state in the file `checkpoint`, from which it can `resume`.
        """
        self._begin_fit()
        check_table_path(suspects)
        learner = self._learner()
        kept = self._checkpoint(learner, checkpoint, resume)
        given = self._examples(learner, texts, labels, fields, pair)
        cells, form = label_rows(given.labels, len(given.texts))
        data = TrainingSet.of(given, cells, form, weight=sample_weight, group=groups, time=times)
        data = data.beside(unlabelled, self._inputs, learner)
        return self._fit(learner, data, kept, suspects)

    @property
    def classes_(self) -> np.ndarray:
        """The labels, in the order of `predict_proba`'s columns."""
        self._require_learned("classes_")
        return self._labels.array

    def predict(
        self, texts: Source, *, min_probability: float = 0, min_familiarity: float = 0
    ) -> np.ndarray | list[list[Label] | None]:
        """Return an array of labels; or for multi-label data, a list of lists.

        Below either minimum, or one that training stored, the model abstains and gives None.
        """
        self._require_fitted()
        rule = self._abstention.stricter(min_probability, min_familiarity)
        if not (any(rule) or self._labels.multilabel):  # the usual case needs no probabilities
            return self._labels.array[self._judge(self._asked(texts)).logits.argmax(axis=1)]
        decided = self._decide(texts)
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
        """Return calibrated probabilities, with a column for each of `classes_`."""
        return self._decide(texts).probabilities

    def predict_top(self, texts: Source, k: int = 3) -> list[list[tuple[Label, float]]]:
        """Return each text's k likeliest labels, with their probabilities."""
        return self._labels.ranked(self.predict_proba(texts), checked_k(k))

    def has_evidence(self, texts: Source) -> np.ndarray:
        """Return False for each text that is empty or wholly unknown, whose label is a guess."""
        return self._judge(self._asked(texts)).evidence

    def score(
        self, texts: Source, labels: Values | None = None, sample_weight: Values | None = None
    ) -> float:
        """Return the accuracy, as scikit-learn asks for it."""
        if labels is None:
            table = self._labelled(texts)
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
        """Return every figure about the model on labelled texts; or how others have drifted.

        `report` is for a page of them, and `suspects` for a table of the rows that may be
        mislabelled. `places` says where each row came from.
        """
        self._require_fitted()
        check_table_path(suspects)
        rule = self._abstention.stricter(min_probability, min_familiarity)
        with recorded() as said:
            table = self._labelled_if_any(texts, self._labels.has) if labels is None else None
            if table:
                texts, labels = table.texts, table.labels
                places = [table.place(i) for i in range(len(texts))]
            if labels is None and suspects:
                raise FirthError(f"{flag('suspects')} needs labelled rows. Check {flag('label')}.")
            if labels is None:
                return self._drift(texts, rule, report, said)
            rows, keep, outcome, decided = self._outcome(texts, labels)
            if unknown := outcome.labels.values[len(self._labels.values) :]:
                warn(f"The model has never seen {listing(unknown)}; such rows count as mistakes.")
            seen = self._trained_on(rows)
            figures = outcome.figures(rows, keep, decided.evidence, seen)
            if seen.any():
                unseen = figures["accuracy_not_trained_on"]
                rest = "" if unseen is None else f" On the others, accuracy is {unseen:.1%}."
                count = f"{seen.sum():,} of these {counted(len(seen), 'row')}"
                warn(f"Also trained on: {count}, or texts much like them.{rest}")
        if any(rule):
            figures["answered"] = rule._asdict() | outcome.coverage(decided.answered(rule))
        for suspect in figures["suspects"] if places else ():
            suspect["place"] = places and places[suspect["index"]]
        if suspects:
            every = outcome.suspects(rows, keep, None)
            placed = [row | {"place": places[row["index"]]} for row in every] if places else every
            save_suspects(suspects, placed, table or Examples())
        if report is not None:
            outcome.report(report, self._titled(), figures, rows, said)
        return figures

    def explain(self, text: Any, label: Label | None = None) -> Explanation:
        """Say what pushed a text toward its likeliest label, or toward the one given."""
        [row], labels = self._asked([text]), self._labels
        decided = self._decided(self._judge([row], familiar=True))
        [probabilities], [chosen], [evidence], *_ = decided
        ranked = np.argsort(-probabilities, kind="stable").tolist()
        if (first := ranked[0] if label is None else labels.column(label)) is None:
            raise FirthError(f"There is no label {quote(label)}; try {listing(labels.values)}.")
        rest = [i for i in ranked if i != first]
        columns = [first, *([i for i in rest if chosen[i]][:_MOST_EXPLAINED] or rest[:1])]
        spelled, words = self._weighed(row, lambda logits: self._log_odds(logits)[:, columns])
        shared = self._scorer.details(row, self._placement)
        shared |= {"chosen": labels.listed(chosen), "columns": self._inputs.columns(row)}
        [shared["doubt"]] = decided.doubts(self._abstention, labels.multilabel)
        main, *others = (
            Explanation(
                spelled or shown(row), labels.values[i], float(probabilities[i]), bool(evidence),
                own, **shared,
            )
            for i, own in zip(columns, words or [[]] * len(columns), strict=True)
        )  # fmt: skip
        return replace(main, others=others)

    def top_features(self, k: int = 10) -> dict[Label, list[tuple[str, float]]]:
        """Return for each class the k words or phrases that most favour it, with their log-odds."""
        self._require_fitted()
        if (found := self._scorer.feature_odds()) is None:
            words, scorer = self._scorer.vocabulary(), self._scorer.answering("", self._placement)
            if not words:
                raise FirthError(
                    "This model has no list of words of its own. Give a text to explain."
                )
            found = words, self._log_odds(self._judge(words, scorer=scorer).logits)
        names, odds = found
        best = np.argsort(-odds, axis=0, kind="stable")[: checked_k(k)]
        return {
            label: [(names[i], float(odds[i, column])) for i in best[:, column]]
            for column, label in enumerate(self._labels.values)
        }

    def describe(self) -> Facts:
        facts = super().describe()
        return facts | {"classes": list(self._labels.values), "multilabel": self._labels.multilabel}

    # Training

    @classmethod
    def _resumes(cls) -> bool:
        return cls._learns and cls._learner_class.resumes  # type: ignore[attr-defined]

    def _learner(self) -> Learner:
        """Make the learner whose options this class has, through `OptionsOf`."""
        learner: type[Learner] = self._learner_class  # type: ignore[attr-defined]
        return learner(**{name: getattr(self, name) for name in options_of(learner)})

    def _check_options(self) -> None:
        super()._check_options()
        parse_class_weight(self.class_weight)
        if self._learns:
            self._learner()

    def _fit(
        self, learner: Learner, data: TrainingSet, checkpoint: Checkpoint, suspects: PathLike | None
    ) -> Self:
        wants_all = suspects or (self.precision and data.times is None) or data.picked.any()
        data = replace(data, hold_out_all=bool(wants_all))
        learner = learner if data.times is None else learner.run_twice()
        training = self._train_on(learner, data, checkpoint)
        outcome, fair = self._held_out(training, biased=learner.biased), training.fair
        if suspects:
            write_suspects(suspects, outcome, data, training.task.scored)
        if data.times is not None and (backtest := self._backtest(learner, data, training.task)):
            earlier, latest = backtest
            with recorded(quiet=True):
                outcome = earlier._outcome_of(latest.rows, latest.labels)[0]
            self._settle(outcome, outcome.summary() | {"latest": True}, training.task)
        elif data.times is not None or not len(fair):
            self._settle(outcome[np.zeros_like(fair)], None, training.task)
            audit.warn_of_no_score()
        else:
            if (picked := data.picked[training.task.scored]).any():
                outcome, fair = (
                    outcome[~picked],
                    fair[~picked] & audit.enough_at_random(~picked & fair),
                )
            figures = outcome[fair].summary() if fair.any() else None
            self._settle(
                outcome,
                figures and figures | {"random": True} if picked.any() else figures,
                training.task,
            )
        return self._end_fit(**training.fit.options)

    def _train_on(self, learner: Learner, data: TrainingSet, checkpoint: Checkpoint) -> Training:
        self._labels: Labels = classes_in(data)
        matrix = self._labels.targets(data.labels)
        weights = row_weights(matrix, self._labels, self.class_weight, data.weights)
        target = (MultiLabel if self._labels.multilabel else Classes)(matrix)
        self._commonest = int(matrix.sum(axis=0).argmax())
        return self._learn(learner, data, target, weights, self._labels, checkpoint)

    def _calibrate_on(self, rows: list[Any], cells: list[list[Any]]) -> None:
        """Calibrate and score a scorer that no learner made, given some rows' labels."""
        for cell in cells:
            if not all(map(self._labels.has, cell)) or not (
                self._labels.multilabel or len(cell) == 1
            ):
                raise FirthError(
                    f"A row of {flag('labelled')} has {listing(cell) or 'no label'}. Give each one "
                    f"of {listing(self._labels.values)}."
                )
        matrix = self._labels.targets(cells)
        target = (MultiLabel if self._labels.multilabel else Classes)(matrix)
        weights = row_weights(matrix, self._labels, self.class_weight, None)
        task = Task(target, weights, np.zeros(0), self.seed, self.threads)
        training = calibrate(self._scorer, rows, task, self._placement)
        self._calibration, self._commonest = training.calibration, int(matrix.sum(axis=0).argmax())
        self._abstention = Abstention()
        outcome = self._held_out(training, biased=True)
        self._settle(outcome, outcome.summary(), task)

    def _held_out(self, training: Training, *, biased: bool) -> Outcome:
        def answer(calibration: Calibration, logits: np.ndarray, novelty: np.ndarray) -> np.ndarray:
            probabilities = calibration.toward_priors(calibration.probabilities(logits), novelty)
            return np.stack([probabilities, calibration.choose(probabilities)], axis=1)

        answers = held_out_answers(training, answer, biased=biased)
        truth = training.task.target.matrix[training.task.scored]
        return Outcome(self._labels, truth, answers[:, 0], answers[:, 1] > 0, self._commonest)

    def _settle(self, held_out: Outcome, figures: Facts | None, task: Task) -> None:
        """Keep the held-out figures, and the threshold that gives the precision that was asked."""
        self.held_out_ = figures
        if figures:
            audit.warn_if_no_skill(figures, by_teacher=task.by_teacher)
        if self.precision:
            sure = held_out.confidence
            threshold = threshold_for(self.precision, sure, held_out.right)
            self._abstention = self._abstention._replace(min_probability=threshold)
            if figures:
                stored = {"precision": self.precision, "min_probability": threshold}
                figures["answered"] = stored | held_out.coverage(sure >= threshold)

    def _end_fit(self, **resolved: Any) -> Self:
        if isinstance(self.class_weight, dict):
            resolved["class_weight"] = parse_class_weight(self.class_weight)
        return super()._end_fit(**resolved)

    # Scoring

    def _label_separator(self, data: Dataset, remembered: str) -> str:
        if data.layout.label_separator is not None:
            return data.layout.label_separator
        return remembered if self._labels.multilabel else ""

    def _probabilities(self, logits: np.ndarray) -> np.ndarray:
        return self._calibration.probabilities(logits)

    def _decide(self, source: Source) -> Decisions:
        return self._decided(self._judge(self._asked(source), familiar=True))

    def _decided(self, judged: Judged) -> Decisions:
        probabilities = self._probabilities(judged.logits)
        if judged.novelty is not None:
            probabilities = self._calibration.toward_priors(probabilities, judged.novelty)
        chosen = self._calibration.choose(probabilities)
        return Decisions(probabilities, chosen, *judged[1:4])

    def _answered(
        self, judged: Judged, rule: Abstention
    ) -> tuple[np.ndarray, dict[Any, np.ndarray]]:
        decided = self._decided(judged)
        return decided.answered(rule), dict(zip(self._labels.values, decided.chosen.T, strict=True))

    def _spelled(self, cells: list[list[Any]]) -> list[list[Any]]:
        """Write rows' labels as the model does, if it has other names for them."""
        return cells

    def _log_odds(self, logits: np.ndarray) -> np.ndarray:
        """Set each class against the others. Unlike probabilities, log-odds do not saturate."""
        return logits if self._labels.multilabel else Classes.log_odds(logits)

    def _outcome(
        self, source: Source, labels: Any
    ) -> tuple[list[Any], list[int], Outcome, Decisions]:
        """Return the labelled rows, their indices, how the model does on them, and its answers."""
        self._require_fitted()
        rows = self._accepted(self._unlabelled(source))
        cells, _ = label_rows(labels, len(rows))
        keep = [i for i, cell in enumerate(cells) if cell is not None]
        known, rows = [cell for cell in cells if cell is not None], [rows[i] for i in keep]
        if not keep:
            raise FirthError("There are no rows to score. Give some texts and their labels.")
        if not self._labels.multilabel and (odd := [cell for cell in known if len(cell) != 1]):
            raise FirthError(
                f"The model gives one label for each text, but a row has {quote(odd[0])}."
            )
        return rows, keep, *self._outcome_of(rows, known)

    def _outcome_of(self, rows: list[Any], known: list[list[Any]]) -> tuple[Outcome, Decisions]:
        every = self._labels.extended(known)
        probabilities, chosen, *_ = decided = self._decide(rows)
        new = [(0, 0), (0, len(every.values) - len(self._labels.values))]
        matrices = every.targets(known), np.pad(probabilities, new), np.pad(chosen, new)
        return Outcome(every, *matrices, self._commonest), decided

    # Saving

    def _state(self) -> State:
        return super()._state() | {"labels": self._labels.state(), "commonest": self._commonest}

    def _restore(self, state: State) -> None:
        super()._restore(state)
        self._labels, self._commonest = Labels.restore(state["labels"]), int(state["commonest"])
        classes, multilabel = (
            len(self._calibration.biases),
            self._calibration.thresholds is not None,
        )
        sound = (len(self._labels.values), self._labels.multilabel) == (classes, multilabel)
        require(sound and 0 <= self._commonest < classes, "its labels are not its scores'")
