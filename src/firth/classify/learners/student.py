"""`student`: a small network and n-grams, which learn from a transformer's answers."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from time import monotonic
from typing import Any, ClassVar

import numpy as np

from firth.classify.classifier import Classifier
from firth.classify.diagnostics.audit import fingerprints
from firth.classify.estimator import learned
from firth.classify.learner import Fit, Learner, OptionsOf
from firth.classify.learners import teaching, transfer
from firth.classify.learners.auto import ngram_member
from firth.classify.learners.distillation import WordTable, distil
from firth.classify.learners.ensemble import Ensemble, Member
from firth.classify.learners.escalation import escalating, trade_offs
from firth.classify.learners.transformer import PretrainedLearner, TransformerLearner
from firth.classify.scorer import Placement
from firth.classify.scorers.combined import Blend, Calibrated
from firth.classify.target import Number
from firth.classify.task import FOLDS, NEVER, Task
from firth.classify.training_set import read_if_labelled
from firth.core import progress
from firth.core.errors import FirthError, counted, flag, require_extra, warn
from firth.core.model import Facts
from firth.core.options import option
from firth.data.dataset import as_dataset
from firth.data.examples import Examples
from firth.data.readers.texts import named_files
from firth.pretrained.finetuning import GENERAL, TransformerModel
from firth.pretrained.generator import ENGLISH, Generator

_NGRAM_BYTES = 12_000_000
_LEAST_UNSEEN = 30  # rows that a given teacher has not seen, for a score
# Of the budget: the teacher's part, and when writing, labelling and the student's training end.
_TEACHING, _WRITTEN, _LABELLED, _DISTILLED = 0.4, 0.62, 0.8, 0.92
_LEAST_BUDGET = 400  # seconds; with less, tuning a generator would leave it no time to write


class Student(PretrainedLearner):
    kind = "student"

    teacher: Classifier | None = option(
        None,
        "A classifier to learn from; if not set, a transformer is trained.",
        saved=False,
        group="usual",
    )
    escalate: float = option(
        0,
        "Keep the teacher, to answer this share of texts, the least sure.",
        least=0,
        most=1,
        metavar="SHARE",
        group="usual",
    )
    made_up: int | None = option(
        None, "Augmented texts for the teacher to label; if not set, sized to the data.", least=0
    )
    generator: str | None = option(
        None,
        "A GPT-2 that writes some of those: a hub's name, a folder, or none; if not set, "
        "distilgpt2 for English.",
    )
    budget: float | None = option(
        None, "Most seconds to train for, downloads aside.", above=0, group="usual"
    )

    takes_unlabelled: ClassVar = True

    def hold_out(self, task: Task) -> Task:
        rows = len(task.target)
        parts = int(np.clip(rows // 100, FOLDS, max(2 * FOLDS, rows // 1000)))
        dealt, seen = task.dealt(parts, parts), self._seen_by_teacher(task)
        unseen = ~seen & dealt.held
        if unseen.sum() < min(_LEAST_UNSEEN, rows // FOLDS) or not seen.any():
            return task.dealt(parts, 1)
        # As many rows as a fold has, from those that the teacher has not seen.
        enough = np.cumsum(np.bincount(dealt.folds[unseen])) < (dealt.folds == 0).sum()
        return replace(dealt, folds=np.where(unseen & (dealt.folds <= enough.sum()), 0, NEVER))

    def _seen_by_teacher(self, task: Task) -> np.ndarray:
        """Mark the rows whose labels a given teacher learned, and the rest of their groups."""
        if self.teacher is None or task.by_teacher:
            return np.zeros(len(task.target), bool)
        return np.isin(task.groups, task.groups[np.isin(task.hashes, self.teacher._fingerprints)])

    def learn(self, rows: list[str], task: Task) -> Fit:
        require_extra("pretrained", "Training a student")
        self._begin_fit()
        generator = self._generator(rows, task)
        started, on = monotonic(), Placement(self.threads, self.device)
        options = {name: getattr(self, name) for name, o in self._options().items() if o.saved}
        given = None if self.teacher is None else teaching.given_teacher(self.teacher, task)
        biases = np.zeros(0) if given is None else given.calibration.biases
        data = task.hashes, fingerprints(task.unlabelled), task.target.matrix, task.weights
        task.checkpoint.identify(self.kind, options, [*data, task.folds, biases])
        done = teaching.labelled_so_far(task.checkpoint, task.target.outputs.shape[1])
        kept = task.checkpoint.stage("teacher")
        teacher = given or self._trained_teacher(rows, replace(task, checkpoint=kept))
        writing = transfer.Writing(self, generator, task.checkpoint.stage("written"))
        writing.checkpoint.identify(self.kind, options, data)
        members = [
            ngram_member("classifier", _NGRAM_BYTES, self.budget),
            Member("network", partial(self._distilled, teacher, writing, done, started)),
        ]
        fit = Ensemble(members, lead="network", kept=["classifier", "network"]).learn(rows, task)
        # The n-grams come first, since they know best whether a text is blank.
        fit = replace(fit, scorer=Blend(fit.scorer.shares[::-1], fit.scorer.scorers[::-1]))
        steered, facts = self._seen_by_teacher(task) & task.held, dict(fit.facts)
        if saw := bool(steered.any()):
            warn(
                "The teacher was trained on these rows, so they cannot score its student. Evaluate "
                "it on others."
            )
        facts["teacher"] = {"model": (self.teacher or TransformerLearner).kind} | fit.options
        facts["teacher"]["saw_held_out"] = saw
        texts = [rows[i] for i in (task.scored if len(task.scored) else range(len(rows)))]
        theirs = np.zeros(fit.scores.shape)
        with progress.listening(None):
            theirs[task.scored] = teacher.scores(texts, on).scores[: len(task.scored)]
        fit = replace(fit, steered=task.held if saw else None)
        facts["comparison"], timed = trade_offs(fit, teacher, theirs, texts, task, self.escalate)
        del facts["search"]
        if not isinstance(task.target, Number):
            fit = escalating(fit, teacher, theirs, texts, task, self.escalate)
        kept.discard()
        writing.checkpoint.discard()
        return replace(fit, facts=facts, unsaved={"comparison": timed})

    def _trained_teacher(self, rows: list[str], task: Task) -> Calibrated:
        shared = {name: getattr(self, name) for name in TransformerModel._options()}
        learner = TransformerLearner(**shared, budget=self.budget and _TEACHING * self.budget)
        return teaching.trained_teacher(learner, rows, task)

    def _generator(self, rows: list[str], task: Task) -> Generator | None:
        """Open the generator that was named, or else the usual one if it is worth its time."""
        if self.generator == "none":
            return None
        if self.generator is not None:
            if task.inputs.pair or self.made_up == 0:
                raise FirthError(
                    f"A generator writes no pairs, and nothing with {flag('made_up', 0)}. Leave "
                    f"out {flag('generator')}."
                )
            return Generator.open(self.generator)
        real = [rows[i] for i in task.rows_beside_first_fold] + [*task.unlabelled]
        hurried = (self.budget or math.inf) < _LEAST_BUDGET
        if hurried or not transfer.suits_generator(real, task.inputs, self.made_up):
            return None
        progress.note(f"Using {ENGLISH} to write texts. Change it with {flag('generator')}.")
        try:
            return Generator.open(ENGLISH)
        except FirthError as error:
            warn(f"Texts will only be spliced, which teaches the student less. {error}")
            return None

    def _begin_fit(self) -> None:
        super()._begin_fit()
        if self.teacher is None:
            return
        self.teacher._require_fitted()
        if self.prompt is not None:
            raise FirthError(f"The teacher is trained already. Leave out {flag('prompt')}.")
        if self.base is not None and self.teacher._scorer.find_transformer():
            raise FirthError(f"The teacher has its own base. Leave out {flag('base')}.")

    def _distilled(
        self,
        teacher: Calibrated,
        writing: transfer.Writing,
        done: np.ndarray,
        started: float,
        rows: list[str],
        task: Task,
    ) -> Fit:
        """Have the teacher label real and augmented texts, and train the network on those."""
        own, held = ([rows[i] for i in part] for part in (task.rows_beside_first_fold, task.scored))
        on, budget, pool = (
            Placement(self.threads, self.device),
            self.budget or math.inf,
            [*task.unlabelled],
        )
        encoder = teacher.find_transformer() or self._stored(self._open_base(own, GENERAL))
        # Only real texts give words to the table. A generator repeats words that are private.
        table = WordTable.of(encoder.on(*on), own + pool)
        write = partial(writing.rows, deadline=started + _WRITTEN * budget)
        size = transfer.Size(self.made_up, teacher.find_transformer())
        taught, written = transfer.transfer_set(own, pool, held, table, write, size, task)
        deadline = started + _LABELLED * budget
        scores = teaching.label(teacher, on, taught, done, task.checkpoint, deadline)
        seconds = max(started + _DISTILLED * budget - monotonic(), budget / 20)
        fit = distil(self, table, taught, scores, rows, task, seconds)
        facts = {"taught_on": len(scores), "generated": written}
        return replace(fit, options={"base": encoder.name}, facts=facts)


class StudentClassifier(Classifier, OptionsOf[Student]):
    """Trains a transformer, and then a small, fast model on its answers to augmented texts.

    The small one needs only the core install to use. Given a teacher, the texts need no labels.
    """

    kind = "student"

    comparison_ = learned("comparison", "The student, its teacher and the n-grams side by side.")

    def _examples(
        self, learner: Learner, texts: Any, labels: Any, fields: Sequence[str] | None, pair: bool
    ) -> Examples:
        """Texts that have no labels take the teacher's."""
        teacher = self.teacher
        if teacher is None or labels is not None:
            return super()._examples(learner, texts, labels, fields, pair)
        teacher._require_fitted()
        data = as_dataset(texts) if named_files(texts) else None
        if data and read_if_labelled(teacher._remembering(data), teacher._labels.has):
            return super()._examples(learner, texts, labels, fields, pair)
        if self.precision:
            raise FirthError(
                f"{flag('precision')} needs labelled rows. Give some, or leave it out."
            )
        rows = [row for row in teacher._asked(texts) if row.strip()]
        progress.note(
            f"the teacher is labelling {counted(len(rows), 'text')}, which have no labels"
        )
        chosen = teacher._on(self.threads)._decide(rows).chosen
        if (
            len(given := teacher._labels.listed(chosen.sum(axis=0) > 0))
            < 2 - teacher._labels.multilabel
        ):
            fault = (
                f"The teacher gives every text the label {given[0]!r}"
                if given
                else "There are no texts"
            )
            raise FirthError(f"{fault}. Give texts of each kind that the student is to tell apart.")
        self._inputs = teacher._inputs
        labels, columns = list(map(teacher._labels.named, chosen)), teacher._inputs.roles
        return Examples(rows, labels, columns=columns, by_teacher=True)

    def _settle(self, held_out: Any, figures: Facts | None, task: Task) -> None:
        super()._settle(held_out, figures, task)
        if figures and not figures.keys() & {"latest", "random"}:  # those are of other rows
            # The table was scored before unfamiliar texts were drawn toward the classes' shares.
            score = figures["micro_f1" if self._labels.multilabel else "accuracy"]
            for line in (*self._facts["comparison"], *self._unsaved["comparison"]):
                line["score"] = score if line["saved"] else line["score"]
        if task.by_teacher and figures:  # nobody knows how many of them are right
            kept = {name: figures[name] for name in ("rows", "interval", "baseline")}
            self.held_out_ = {"agreement": figures["accuracy"]} | kept
