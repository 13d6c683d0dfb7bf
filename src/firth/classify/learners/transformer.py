"""`transformer`: a pretrained encoder, fine-tuned or frozen, blended with the n-gram model."""

import os
from dataclasses import replace
from functools import partial
from time import monotonic
from typing import ClassVar, Literal, Self

import numpy as np

from firth import nn
from firth.classify.calibration import Calibration
from firth.classify.classifier import Classifier
from firth.classify.export import export_onnx
from firth.classify.learner import Fit, Learner, OptionsOf
from firth.classify.learners.auto import ngram_member
from firth.classify.learners.ensemble import Ensemble, Member
from firth.classify.learners.heads import class_directions, in_words, kernel_ridge
from firth.classify.learners.network import objective_of
from firth.classify.learners.pruner import Pruner, Tuned
from firth.classify.scorers.encoded import EncodedScorer, Head, Reader, common_words
from firth.classify.task import FOLDS, NEVER, Task
from firth.core import progress
from firth.core.errors import FirthError, flag, warn
from firth.core.modelfile import State
from firth.core.options import option
from firth.pretrained.finetuning import (
    GENERAL,
    TOPICAL,
    FineTuned,
    FineTuning,
    Plan,
    TransformerModel,
)
from firth.pretrained.pieces import Windows
from firth.pretrained.transformer import Transformer

_MANY_CLASSES = 10  # more than this are nearly always topics or intents
_FEW_A_CLASS, _ALWAYS_FEW, _NEVER_FEW = 20, 200, 4000  # rows
_NGRAM_BYTES = 4_500_000
_PRUNING_SECONDS = 180  # of a budget that must be left, or as long as the training took


def max_length_option() -> int:
    text = "Read only so many tokens of a text, a window at a time."
    return option(2048, text, least=1, most=10**7)


class PretrainedModel(TransformerModel):
    """The options that choose a pretrained base. Only the scorer that is made from it is saved."""

    kind = "pretrained base"

    def _state(self) -> State:
        return {}

    def _restore(self, state: State) -> None:
        pass


class PretrainedLearner(PretrainedModel, Learner):
    takes_pairs: ClassVar = True
    cross_validates: ClassVar = False
    resumes: ClassVar = True

    def run_twice(self) -> Self:
        budget = getattr(self, "budget", None)
        return self._with(budget=budget and budget / 2)


class TransformerLearner(FineTuned, PretrainedLearner):
    kind = "transformer"

    max_length: int = max_length_option()
    method: Literal["auto", "fine-tune", "frozen"] = option(
        "auto", "Whether the encoder learns; auto leaves it frozen if classes have few rows."
    )
    blend: bool = option(True, "Add an n-gram model, if held-out rows say that it helps.")
    prune: bool = option(True, "Drop the layers and neurons that held-out rows show to be idle.")

    def _check_options(self) -> None:
        super()._check_options()
        if self.method == "frozen" and not self.prune:
            raise FirthError(f"A frozen encoder is never pruned. Leave out {flag('prune', False)}.")
        if self.method == "frozen" and (given := self._tuning_options()):
            raise FirthError(
                f"{flag(given[0])} is for fine-tuning. Leave it out, or {flag('method', 'frozen')}."
            )

    def hold_out(self, task: Task) -> Task:
        if self._is_frozen(task):  # its head gives every row a held-out score for nothing
            return task.dealt(2 * FOLDS, 2 * FOLDS)
        rows = len(task.target)
        most_held = min(2000, max(100, 4 * self.budget)) if self.budget else 2000
        return task.dealt(max(2 * FOLDS if rows > 2000 else FOLDS, int(rows // most_held)), 1)

    def learn(self, rows: list[str], task: Task) -> Fit:
        self._begin_fit()
        base = self._open_base(rows, TOPICAL if task.target.classes > _MANY_CLASSES else GENERAL)
        base = base.for_pairs() if task.inputs.pair else base
        members = [Member(self.kind, partial(self._learn_alone, base, self._deadline()))]
        if self.blend and task.held.any():  # first, since the network takes all the time left
            members.insert(0, ngram_member("linear", _NGRAM_BYTES, self.budget))
        fit = Ensemble(members, lead=self.kind, kept=[self.kind]).learn(rows, task)
        if not fit.scorer.shares[0]:
            warn(
                "The n-gram model alone did best, and gives the answers. Try another "
                f"{flag('base')}."
            )
        return fit

    def _learn_alone(self, base: Transformer, deadline: float, rows: list[str], task: Task) -> Fit:
        reader = Reader(task.inputs, self.max_length)
        self._check_coverage(base, windows := reader.windows(base, rows))
        facts = {"cut_texts": reader.warn_of_cuts(windows, len(rows)), "history": []}
        if self._is_frozen(task):
            if self.method == "auto":
                progress.note("With so few rows to a class, the encoder stays frozen.")
            fit = self._frozen(self._stored(base), windows, task)
        else:
            fit = self._fine_tuned(base, windows, task, deadline)
        alone = Calibration.fit(fit.scores, task)
        transformer, head = fit.scorer
        scorer = EncodedScorer(reader, transformer, head, common_words(rows), alone)
        return Fit(scorer, fit.scores, fit.options | {"base": base.name}, facts | fit.facts)

    def _tuning_options(self) -> list[str]:
        return [name for name in Plan._fields if getattr(self, name) is not None]

    def _is_frozen(self, task: Task) -> bool:
        if self.method != "auto" or self._tuning_options():
            return self.method == "frozen"
        if task.inputs.pair:  # a frozen encoder was never taught to read two texts together
            return False
        few = np.clip(_FEW_A_CLASS * task.target.classes, _ALWAYS_FEW, _NEVER_FEW)
        return len(task.target) <= few

    def _frozen(self, base: Transformer, windows: Windows, task: Task) -> Fit:
        """Fit only a head. Each label's name is one more example of it, which is never held out."""
        vectors, named = base.vectors(windows), task
        names = in_words(task.labels.values) if task.labels and task.inputs.plain else [""]
        if all(names):
            vectors = np.vstack([vectors, base.vectors(base.pieces.windows(names))])
            matrix = np.vstack([task.target.matrix, np.eye(len(names), dtype=bool)])
            named = replace(
                task,
                target=type(task.target)(matrix),
                weights=np.append(task.weights, np.full(len(names), np.mean(task.weights))),
                folds=np.append(task.folds, np.full(len(names), NEVER)),
            )
        head, scores = kernel_ridge(vectors, named)
        return Fit((base, head), scores[: len(task.target)], {"method": "frozen"})

    def _fine_tuned(self, base: Transformer, windows: Windows, task: Task, deadline: float) -> Fit:
        """Each window of a long text learns the text's label, and has its part of the weight."""
        owners, lengths = windows.owners, windows.tokens.lengths
        weights = task.weights[owners] * lengths / np.bincount(owners, lengths)[owners]
        by_window = Task(task.target[owners], weights, task.folds[owners], self.seed, self.threads)
        by_window = replace(by_window, halves=task.halves[owners])
        rows, held = by_window.rows_beside_first_fold, by_window.scored
        plan = self._plan(base, lengths[rows], 4 if task.target.classes > _MANY_CLASSES else 3)
        run = FineTuning(self, base, stored := self._stored(base), windows, plan)
        start = class_directions(stored, windows, by_window, rows)
        objective = objective_of(run.inputs, by_window, plan.batch_size)
        objective = replace(objective, most_tokens=run.most_tokens)
        scores = np.zeros(task.target.outputs.shape)
        pruner, started = Pruner(windows, task), monotonic()
        with run.top() as top:
            network = nn.transformer.TextScorer(top, base.pooling, *start)

            def result() -> Tuned:
                transformer, *head = run.result(network)
                return transformer, Head(*head)

            data = task.target.matrix, task.weights, task.folds
            history = run.train(network, objective, held, task.checkpoint, data, deadline)
            if len(held):
                tuned, texts = result(), np.unique(owners[held])
                scores[texts] = tuned[1].scores(tuned[0].vectors(windows.of(texts)))
                has_time = deadline - monotonic() > min(monotonic() - started, _PRUNING_SECONDS)
                if self.prune and has_time and pruner.suits(base):
                    tuned = pruner.choose(tuned, scores)
                    scores[texts] = tuned[1].scores(tuned[0].vectors(windows.of(texts)))
            run.last_pass(network, objective, held)
            tuned = pruner.again(result())
        options = {"method": "fine-tune", **plan._asdict()}
        return Fit(tuned, scores, options, {"history": history})


class TransformerClassifier(Classifier, OptionsOf[TransformerLearner]):
    """Fine-tunes a pretrained transformer. The first use of a base downloads it."""

    kind = "transformer"

    def export_onnx(self, folder: str | os.PathLike[str]) -> list[str]:
        """Write `model.onnx`, `tokenizer.json` and `config.json`, for other runtimes.

        The graph takes `input_ids` and `attention_mask`, and gives `logits` and `probabilities`.
        """
        self._require_fitted()
        alone, *others = self._scorer.parts
        assert isinstance(alone, EncodedScorer) and alone.alone
        if others:
            warn(
                "Only the transformer is exported, and not the n-gram model that it is blended "
                "with, so some answers will differ. To avoid that, train with "
                f"{flag('blend', False)}."
            )
        return export_onnx(alone, alone.alone, self._labels, folder)
