"""`transformer`: a pretrained encoder, fine-tuned or frozen, blended with the n-gram model."""

from dataclasses import replace
from typing import Any, ClassVar, Literal

import numpy as np

from firth import nn
from firth.classify.blending import Blender
from firth.classify.calibration import Calibration
from firth.classify.decisions import Scored
from firth.classify.encoded import EncodedClassifier, in_words
from firth.classify.heads import Head, kernel_ridge
from firth.classify.neural import objective_of
from firth.classify.ngrams import Ngrams
from firth.classify.resumable import ResumableClassifier
from firth.classify.task import FOLDS, NEVER, Task
from firth.core import progress
from firth.core.errors import FirthError, flag, warn
from firth.core.model import Facts
from firth.core.modelfile import State
from firth.core.options import option
from firth.pretrained.finetuning import GENERAL, TOPICAL, FineTuned, FineTuning, Plan
from firth.pretrained.pieces import Windows
from firth.pretrained.transformer import Transformer
from firth.vectors.search import unit

_MANY_CLASSES = 10  # more than this are nearly always topics or intents
_FEW_A_CLASS, _ALWAYS_FEW, _NEVER_FEW = 20, 200, 4000  # rows
_NGRAM_BYTES = 4_500_000
_BLEND_EVIDENCE = 2.0  # nats by which a blend must explain the held-out rows better
_NETWORK, _NGRAMS = "transformer", "linear"


class TransformerClassifier(ResumableClassifier, EncodedClassifier, FineTuned):
    """Fine-tunes a pretrained transformer. The first use of a base downloads it."""

    kind = "transformer"

    method: Literal["auto", "fine-tune", "frozen"] = option(
        "auto", "Whether the encoder learns; auto leaves it frozen if classes have few rows."
    )
    blend: bool = option(True, "Add an n-gram model, if held-out rows say that it helps.")

    _takes_pairs: ClassVar = True

    def describe(self) -> Facts:
        return super().describe() | {"search": self.search_, "history": self.history_}

    def _check_options(self) -> None:
        super()._check_options()
        if self.method == "frozen" and (given := self._tuning_options()):
            raise FirthError(
                f"{flag(given[0])} is for fine-tuning. Leave it out, or {flag('method', 'frozen')}."
            )

    def _tuning_options(self) -> list[str]:
        return [name for name in Plan._fields if getattr(self, name) is not None]

    def _is_frozen(self, rows: int) -> bool:
        if self.method != "auto" or self._tuning_options():
            return self.method == "frozen"
        if self._inputs.pair:  # a frozen encoder was never taught to read two texts together
            return False
        return rows <= np.clip(_FEW_A_CLASS * len(self._labels.values), _ALWAYS_FEW, _NEVER_FEW)

    def _parts(self, rows: int) -> int:
        if self._is_frozen(rows):
            return 2 * FOLDS
        most_held = min(2000, max(100, 4 * self.budget)) if self.budget else 2000
        return max(2 * FOLDS if rows > 2000 else FOLDS, int(rows // most_held))

    def _folds(self, task: Task) -> int:
        """A frozen encoder's head gives every row a held-out score for nothing."""
        return 2 * FOLDS if self._is_frozen(len(task.target)) else 1

    def _learn(self, texts: list[str], task: Task) -> tuple[np.ndarray, dict[str, Any]]:
        base = self._open_base(texts, TOPICAL if task.target.classes > _MANY_CLASSES else GENERAL)
        base = base.for_pairs() if task.inputs.pair else base
        deadline, windows = self._deadline(), self._read(base, texts)
        blends = self.blend and task.held.any()
        ngrams = Ngrams.fit(texts, task, _NGRAM_BYTES, self.budget) if blends else None
        self.history_: list[Facts] = []
        if self._is_frozen(len(texts)):
            if self.method == "auto":
                progress.note("With so few rows to a class, the encoder stays frozen.")
            scores, resolved = self._fit_frozen(base, windows, task), {"method": "frozen"}
        else:
            scores, plan = self._fine_tune(base, windows, task, deadline)
            resolved = {"method": "fine-tune", **plan._asdict()}
        return self._blended(scores, ngrams, task), resolved | {"base": base.name}

    def _fit_frozen(self, base: Transformer, windows: Windows, task: Task) -> np.ndarray:
        """Each label's name is one more example of it, which is never held out."""
        self._transformer, names = self._stored(base), in_words(self._labels.values)
        vectors, named = self._transformer.vectors(windows), task
        if all(names) and task.inputs.plain and not self._ordinal:
            extra = self._transformer.vectors(base.pieces.windows(names))
            vectors, matrix = np.vstack([vectors, extra]), np.eye(len(names), dtype=bool)
            named = replace(
                task,
                target=type(task.target)(np.vstack([task.target.matrix, matrix])),
                weights=np.append(task.weights, np.full(len(names), np.mean(task.weights))),
                folds=np.append(task.folds, np.full(len(names), NEVER)),
            )
        self._head, scores = kernel_ridge(vectors, named)
        return scores[: len(task.target)]

    def _fine_tune(
        self, base: Transformer, windows: Windows, task: Task, deadline: float
    ) -> tuple[np.ndarray, Plan]:
        """Each window of a long text learns the text's label, and has its part of the weight."""
        owners, lengths = windows.owners, windows.tokens.lengths
        shares = lengths / np.bincount(owners, lengths)[owners]
        by_window = Task(
            task.target[owners],
            task.weights[owners] * shares,
            task.folds[owners],
            self.seed,
            self.threads,
        )
        rows, held = (
            by_window.rows_beside_first_fold,
            np.flatnonzero(by_window.held & by_window.trains(NEVER)),
        )
        many = task.target.classes > _MANY_CLASSES
        plan, stored = self._plan(base, lengths[rows], 4 if many else 3), self._stored(base)
        run = FineTuning(self, base, stored, windows, plan)
        start = _class_directions(stored, windows, by_window, rows)
        objective = objective_of(run.inputs, by_window, by_window.target.outputs, plan.batch_size)
        objective = replace(objective, most_tokens=run.most_tokens)
        scores = np.zeros(task.target.outputs.shape)
        with run.top() as top:
            network = nn.transformer.TextScorer(top, base.pooling, *start)
            data = task.target.matrix, task.weights, task.folds
            self.history_ = run.train(network, objective, held, self._checkpoint, data, deadline)
            if len(held):
                tuned, *head = run.result(network)
                texts = np.unique(owners[held])
                scores[texts] = Head(*head).scores(tuned.vectors(windows.of(texts)))
            run.last_pass(network, objective, held)
            self._transformer, *head = run.result(network)
        self._head = Head(*head)
        return scores, plan

    def _blended(
        self, scores: np.ndarray, ngrams: tuple[Ngrams, np.ndarray] | None, task: Task
    ) -> np.ndarray:
        blender, every = Blender(task), {_NETWORK: scores}
        shares = {_NETWORK: 1.0}
        self._ngrams: Ngrams | None = None
        self._alone = Calibration.fit(scores, task, biased=True)
        if ngrams and len(blender.held):
            every[_NGRAMS] = ngrams[1]
            best = blender.choose(every, list(every))
            alone, together = (blender._mix(every, list(names)).loss for names in (shares, best))
            if (alone - together) * len(blender.held) > _BLEND_EVIDENCE:
                shares, self._ngrams = best, ngrams[0]
        if _NETWORK not in shares:
            warn(
                "The n-gram model alone did best, and gives the answers. Try another "
                f"{flag('base')}."
            )
        self._shares = [shares.get(name, 0.0) for name in (_NETWORK, _NGRAMS)]
        self.search_: Facts = blender.report(every, shares) | {"skipped": [], "cut_short": []}
        return np.sum([share * every[name] for name, share in shares.items()], axis=0)

    def _score(self, texts: list[str]) -> Scored:
        if self._ngrams is None:
            return super()._score(texts)
        ngrams = self._ngrams.score(texts)
        own = super()._score(texts) if self._shares[0] else ngrams
        scores = self._shares[0] * own.scores + self._shares[1] * ngrams.scores
        return Scored(scores, own.evidence | ngrams.evidence, own.blank & ~ngrams.evidence)

    def _exported_calibration(self) -> Calibration:
        if self._ngrams is not None:
            warn(
                "Only the transformer is exported, and not the n-gram model that it is blended "
                "with, so some answers will differ. To avoid that, train with "
                f"{flag('blend', False)}."
            )
        return self._alone

    def _state(self) -> State:
        ngrams = self._ngrams and self._ngrams.state()
        blend = {"ngrams": ngrams, "shares": self._shares, "alone": vars(self._alone)}
        return super()._state() | blend | {"search": self.search_, "history": self.history_}

    def _restore(self, state: State) -> None:
        super()._restore(state)
        self._ngrams = state["ngrams"] and Ngrams.restore(state["ngrams"], self._outputs)
        self._shares = [float(state["shares"][0]), float(state["shares"][1])]
        self.search_, self.history_ = state["search"], state["history"]
        self._alone = Calibration.restore(
            state["alone"], len(self._labels.values), self._labels.multilabel
        )


def _class_directions(
    encoder: Transformer, windows: Windows, task: Task, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From a few rows of each class: its direction, the centre that is from, and its prior."""
    matrix, classes = task.target.matrix, task.target.classes
    rows = np.random.default_rng(task.seed).permutation(rows)
    each = max(12, 128 // classes)
    sample = np.unique(np.concatenate([rows[own][:each] for own in matrix[rows].T] + [rows[:each]]))
    with progress.listening(None):
        vectors = unit(encoder.pooled(windows.tokens.take(sample)))
    centre = vectors.mean(axis=0)
    directions = matrix[sample].T @ (vectors - centre)
    noise = np.random.default_rng(task.seed).normal(
        0, 1e-6, directions.shape
    )  # for an absent class
    priors = task.target.logits(
        (task.weights[rows] @ matrix[rows] + 1) / (task.weights[rows].sum() + 2)
    )
    if task.target.outputs.shape[1] < classes:
        directions, priors, noise = directions[1:], priors[1:] - priors[0], noise[1:]
    return unit(directions + noise), centre, priors
