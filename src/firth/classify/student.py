"""`student`: a small network and n-grams, which learn from a transformer's answers."""

import math
import os
from dataclasses import replace
from functools import partial
from time import monotonic
from typing import Any, ClassVar, Self

import numpy as np

from firth.classify import audit, comparison, teaching
from firth.classify.base import Classifier
from firth.classify.blending import Blender
from firth.classify.calibration import Calibration
from firth.classify.convolution import Convolution
from firth.classify.decisions import Scored
from firth.classify.distillation import WordTable, distil, transfer_set
from firth.classify.encoded import EncodedClassifier
from firth.classify.explanation import Explanation
from firth.classify.ngrams import Ngrams
from firth.classify.resumable import ResumableClassifier
from firth.classify.task import FOLDS, NEVER, Task
from firth.classify.training_set import TrainingSet
from firth.classify.transformer import TransformerClassifier
from firth.core import progress
from firth.core.errors import FirthError, flag, require_extra, warn
from firth.core.model import Facts
from firth.core.modelfile import State, require
from firth.core.options import option
from firth.data.examples import Examples
from firth.data.readers.texts import as_texts, named_files
from firth.data.types import Source, Values
from firth.pretrained.finetuning import GENERAL, TransformerModel

_NGRAM_BYTES = 12_000_000
_LEAST_UNSEEN = 30  # rows that a given teacher has not seen, for a score
# Of the budget: the teacher's part, and when labelling and the student's own training end.
_TEACHING, _LABELLED, _DISTILLED = 0.4, 0.75, 0.92
_NETWORK, _NGRAMS = "network", "classifier"


class StudentClassifier(ResumableClassifier, TransformerModel):
    """Trains a transformer, and then a small, fast model on its answers to made-up texts.

    The small one needs only the core install to use.
    """

    kind = "student"

    teacher: Classifier | None = option(
        None, "A classifier to learn from; if not set, a transformer is trained.", saved=False
    )
    escalate: float = option(
        0,
        "Keep the teacher, to answer this share of texts, the least sure.",
        least=0,
        most=1,
        metavar="SHARE",
    )
    made_up: int | None = option(
        None, "Texts to make up for the teacher; if not set, sized to the data.", least=0
    )
    budget: float | None = option(None, "Most seconds to train for, downloads aside.", above=0)

    _takes_pairs: ClassVar = True
    _escalates = True

    def fit(
        self,
        texts: Source,
        labels: Values | None = None,
        *,
        unlabelled: Source | None = None,
        sample_weight: Values | None = None,
        groups: Values | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        resume: bool = False,
        **rest: Any,
    ) -> Self:
        """As for any classifier. The teacher labels the `unlabelled` texts too."""
        require_extra("pretrained", "Training a student")
        self._pool: Any = unlabelled
        rest |= {"sample_weight": sample_weight, "groups": groups}
        try:
            return super().fit(texts, labels, checkpoint=checkpoint, resume=resume, **rest)
        finally:
            del self._pool

    def describe(self) -> Facts:
        return super().describe() | self._taught | {"comparison": self.comparison_}

    def _examples(self, *given: Any) -> Examples:
        """The unlabelled rows have the columns of the labelled ones."""
        examples, source = super()._examples(*given), self._pool
        if data := named_files(source):
            data = replace(data, layout=replace(data.layout, remembered=examples.columns))
            source = as_texts(data)
        self._pool = [] if source is None else self._accepted(source)
        if source is not None and not any(map(str.strip, self._pool)):
            raise FirthError(f"{flag('unlabelled')} has no text. Check it, or leave it out.")
        return examples

    def _parts(self, rows: int) -> int:
        return int(np.clip(rows // 100, FOLDS, max(2 * FOLDS, rows // 1000)))

    def _folds(self, task: Task) -> int:
        return 1

    def _assign_folds(
        self, data: TrainingSet, groups: np.ndarray, prints: np.ndarray
    ) -> np.ndarray:
        """With a teacher that was given, the held-out rows are some that it has not seen."""
        folds, self._saw = super()._assign_folds(data, groups, prints), False
        if self.teacher is None:
            return folds
        self.teacher._require_fitted()
        unseen = ~np.isin(groups, groups[np.isin(prints, self.teacher._prints)]) & (folds != NEVER)
        if unseen.sum() < min(_LEAST_UNSEEN, len(folds) // FOLDS):
            self._saw = True
            return folds
        enough = np.cumsum(np.bincount(folds[unseen])) < (folds == 0).sum()
        return np.where(unseen & (folds <= enough.sum()), 0, NEVER)

    def _learn(self, texts: list[str], task: Task) -> tuple[np.ndarray, Facts]:
        started, budget = monotonic(), self.budget or math.inf
        options = {name: getattr(self, name) for name, o in self._options().items() if o.saved}
        given = np.zeros(0) if self.teacher is None else self.teacher._calibration.biases
        data = [*map(audit.fingerprints, (texts, self._pool)), task.target.matrix, task.weights]
        self._checkpoint.identify(self.kind, options, [*data, task.folds, given])
        done = teaching.labelled_so_far(self._checkpoint, task.target.classes)
        teachers_checkpoint = self._checkpoint.beside("teacher")
        teacher = self._get_teacher(texts, task, teachers_checkpoint)

        rows, held = task.rows_beside_first_fold, np.flatnonzero(task.held & (task.weights > 0))
        own, held_texts = [texts[i] for i in rows], [texts[i] for i in held]
        self._ngrams, by_ngrams = Ngrams.fit(texts, task, _NGRAM_BYTES, self.budget)
        if isinstance(teacher, EncodedClassifier):
            encoder = teacher._transformer.on(self.threads, self.device)
        else:
            encoder = self._stored(self._open_base(own, GENERAL))
        table = WordTable.of(encoder, own + self._pool)
        taught = transfer_set(own, self._pool, held_texts, table, self.made_up, task)
        deadline = started + _LABELLED * budget
        logits = teaching.label(teacher, self._labels, taught, done, self._checkpoint, deadline)
        seconds = max(started + _DISTILLED * budget - monotonic(), budget / 20)
        self._network, by_network = distil(self, table, taught, logits, texts, task, seconds)

        every = {_NETWORK: by_network, _NGRAMS: by_ngrams}
        shares = Blender(task).choose(every, list(every)) if len(held) else {_NETWORK: 1.0}
        self._shares = [shares.get(name, 0.0) for name in every]
        scores = np.sum([share * every[name] for name, share in shares.items()], axis=0)
        self._alone = Calibration.fit(scores, task, biased=True)
        facts = {"model": teacher.kind, "base": encoder.name, "saw_held_out": self._saw}
        self._taught = {"teacher": facts, "taught_on": len(logits)}
        scores = self._compared(teacher, scores, by_ngrams, held_texts or own, task)
        if teachers_checkpoint:
            teachers_checkpoint.unlink(missing_ok=True)
        return scores, {"base": encoder.name}

    def _get_teacher(self, texts: list[str], task: Task, checkpoint: Any) -> Classifier:
        if self.teacher is None:
            shared = {name: getattr(self, name) for name in TransformerModel._options()}
            teacher = TransformerClassifier(
                **shared, budget=self.budget and _TEACHING * self.budget
            )
            return teaching.train_teacher(teacher, texts, self._labels, task, checkpoint)
        teaching.check_teacher(self.teacher, self._labels, task)
        if isinstance(self.teacher, EncodedClassifier) and self.base is not None:
            raise FirthError(f"The teacher has its own base. Leave out {flag('base')}.")
        return self.teacher._on(self.threads)

    def _compared(
        self,
        teacher: Classifier,
        scores: np.ndarray,
        by_ngrams: np.ndarray,
        texts: list[str],
        task: Task,
    ) -> np.ndarray:
        """Fix the threshold, and fill the table. Returns the held-out scores, once escalated."""
        held = task.held & (task.weights > 0)
        self._teacher, self._threshold = None, math.inf
        doubts = self._doubts(scores[held] if held.any() else self._own(texts).scores)
        scores, theirs = self._as_scores(self._alone.logits(scores)), np.zeros(scores.shape)
        theirs[held] = self._teachers_scores(teacher, texts)[: held.sum()]

        def escalated(share: float) -> np.ndarray:
            passed = np.zeros((len(held), 1), bool)
            passed[held, 0] = (doubts > _threshold(doubts, share))[: held.sum()]
            return np.where(passed, theirs, scores)

        def score(matrix: np.ndarray, taught: bool = True) -> float | None:
            if not held.any() or (taught and self._saw):
                return None
            self._calibration = Calibration.fit(matrix, task, biased=True)
            return self._held_out(matrix[held], task, held)[task.target.measure]

        alone = teacher._on(1)
        with progress.listening(None):
            works = self._ngrams.score, self._own, partial(self._teachers_scores, alone)
            fast, own, slow = (comparison.seconds_a_text(work, texts) for work in works)
        small, large = comparison.bytes_of(self._ngrams.state()), comparison.bytes_of(teacher)
        size = small + comparison.bytes_of(self._network.state())
        self.comparison_ = [
            comparison.entry("classifier", score(by_ngrams, False), fast, small),
            comparison.entry("student", score(scores), own, size, not self.escalate),
            *(
                comparison.entry(
                    f"escalating {share:.0%}",
                    score(escalated(share)),
                    own + share * slow,
                    size + large,
                    share == self.escalate,
                )
                for share in sorted({*comparison.SHARES, self.escalate} - {0})
            ),
            comparison.entry("teacher", score(theirs), slow, large),
        ]
        ngrams, student = (line["score"] for line in self.comparison_[:2])
        if student is not None and student <= ngrams:
            warn(
                f"The student is no better than `classifier` here: {student:.1%} against "
                f"{ngrams:.1%} on the held-out rows. Use that, or give {flag('unlabelled')} texts."
            )
        if self.escalate:
            self._teacher, self._threshold = teacher._on(None), _threshold(doubts, self.escalate)
        return escalated(self.escalate)

    def _judged(self, scores: np.ndarray, task: Task) -> Facts | None:
        if not self._saw:
            return super()._judged(scores, task)
        warn(
            "The teacher was trained on these rows, so they cannot score its student. Evaluate it "
            "on others."
        )
        return None

    def _own(self, texts: list[str]) -> Scored:
        ngrams, (scores, known) = self._ngrams.score(texts), self._network.score(texts)
        scores = self._shares[0] * scores + self._shares[1] * ngrams.scores
        return Scored(scores, ngrams.evidence | known, ngrams.blank & ~known)

    def _score(self, texts: list[str]) -> Scored:
        scored, passed = self._own(texts), np.zeros(len(texts), bool)
        scores = self._as_scores(self._alone.logits(scored.scores))
        if self._teacher is not None and self._escalates:
            passed = (self._doubts(scored.scores) > self._threshold) & ~scored.blank
            if hard := [texts[i] for i in np.flatnonzero(passed)]:
                scores[passed] = self._teachers_scores(self._teacher._on(self.threads), hard)
        return scored._replace(scores=scores, escalated=passed)

    def _doubts(self, scores: np.ndarray) -> np.ndarray:
        return self._alone.doubts(self._alone.probabilities(self._alone.logits(scores)))

    def _teachers_scores(self, teacher: Classifier, texts: list[str]) -> np.ndarray:
        return self._as_scores(teaching.logits_of(teacher, self._labels, texts))

    def _as_scores(self, logits: np.ndarray) -> np.ndarray:
        return logits[:, 1:] - logits[:, :1] if self._outputs < logits.shape[1] else logits

    def _caution(self, texts: list[Any]) -> None:
        if self._teacher is not None:
            self._teacher._caution(texts)

    def _explain(self, text: Any, column: int, verdict: Explanation) -> Explanation:
        """By whichever model answered: taking a word away must not change which one does."""
        if self._teacher is not None and np.any(self._score([text]).escalated):
            theirs = self._teacher._labels.column(self._labels.values[column])
            if theirs is not None:
                return replace(verdict, words=self._teacher._explain(text, theirs, verdict).words)
        return Classifier._explain(self._with(_escalates=False), text, column, verdict)

    def _feature_odds(self) -> tuple[list[str], np.ndarray]:
        return Classifier._feature_odds(self._with(_escalates=False))

    def _vocabulary(self) -> list[str]:
        return self._ngrams.features.vocabulary()

    def _state(self) -> State:
        parts = {"ngrams": self._ngrams.state(), "network": self._network.state()}
        blend = {"shares": self._shares, "alone": vars(self._alone)}
        escalation = self._teacher and {"teacher": self._teacher, "threshold": self._threshold}
        told = {"taught": self._taught, "comparison": self.comparison_}
        return super()._state() | parts | blend | {"escalation": escalation} | told

    def _restore(self, state: State) -> None:
        super()._restore(state)
        self._ngrams = Ngrams.restore(state["ngrams"], self._outputs)
        self._network = Convolution.restore(state["network"], self._outputs)
        self._shares = [float(state["shares"][0]), float(state["shares"][1])]
        shape = len(self._labels.values), self._labels.multilabel
        self._alone = Calibration.restore(state["alone"], *shape)
        escalation = state["escalation"] or {"teacher": None, "threshold": math.inf}
        self._teacher, self._threshold = escalation["teacher"], float(escalation["threshold"])
        require(isinstance(self._teacher, Classifier | None), "its teacher is no classifier")
        self._taught, self.comparison_ = state["taught"], state["comparison"]


def _threshold(doubts: np.ndarray, share: float) -> float:
    """The doubt that this share of texts exceed."""
    return float(np.quantile(doubts, 1 - share)) if 0 < share < 1 else 1 - 2 * share
