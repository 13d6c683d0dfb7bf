"""The base of the text networks. One is a learner, and the copy that it trains is a scorer."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from firth import nn
from firth.classify.calibration import calibration_rows, fit_mixture
from firth.classify.classifier import Classifier
from firth.classify.learner import Fit, Learner
from firth.classify.scorer import Placement, Scored, Scorer
from firth.classify.target import Number
from firth.classify.task import FOLDS, NEVER, Task
from firth.core.errors import FirthError, counted, flag, warn
from firth.core.model import Encoder, Facts
from firth.core.modelfile import State
from firth.core.options import option
from firth.nn.embedded import InformedModel
from firth.text.sequences import Sequences
from firth.text.tokenizer import Tokenizer
from firth.text.units import Units
from firth.vectors.search import unit
from firth.vectors.vectors import Vectors

_MANY_ROWS = 4000  # of which a tenth is enough to hold out
_CONTEXT_AT_ONCE = 100_000  # characters; an encoder gives kilobytes for each word
_LEAST_JUDGED = 20  # held-out rows; with fewer, stopping early would be by luck


class Network(InformedModel, Learner, Scorer):
    word_ngrams: int | None = option(
        None, "Longest word n-gram; if not set, single words.", least=0, most=8
    )
    char_ngrams: int = option(
        0, "Read characters, not words, with n-grams up to this long.", least=0, most=12
    )
    lowercase: bool = option(True, "Fold upper case to lower.")
    min_count: int = option(1, "Treat units seen fewer times as unknown.", least=1)
    max_features: int = option(100_000, "Keep only this many units, the commonest.", least=1)
    max_length: int | None = option(
        None,
        "Read only so many units of a text; if not set, 1,000 words or 4,000 characters.",
        least=1,
        most=10**6,
    )
    adversarial: float | None = option(
        None,
        "Train on embeddings moved this far the worst way; if not set, 0.3 if cnn tunes vectors.",
        least=0,
    )
    last_pass: bool = option(True, "After stopping, learn from the held-out rows too.")

    cross_validates: ClassVar = False
    resumes: ClassVar = True
    _usual_epsilon: ClassVar[float] = 0.0  # these two are for tuning given vectors
    _usual_epochs: ClassVar[int] = 7
    _autocasts: ClassVar[bool] = False  # whether bfloat16 makes it faster

    @abstractmethod
    def _reader(self) -> Any:
        """Build the blocks that make one vector of a text."""

    def _build(self) -> "nn.networks.Scorer":
        reader = self._reader()
        head = nn.blocks.Head(reader.width, [], self._outputs, "relu", self.dropout)
        return nn.networks.Scorer(reader, head)

    def _check_options(self) -> None:
        super()._check_options()
        self._check_units()

    def _check_units(self) -> None:
        if self.word_ngrams and self.char_ngrams:
            raise FirthError(
                f"{self.kind} reads words or characters, not both. Give only one of "
                f"{flag('word_ngrams')} and {flag('char_ngrams')}."
            )
        if self.word_ngrams == self.char_ngrams == 0:
            raise FirthError(
                f"{flag('word_ngrams')} and {flag('char_ngrams')} are both 0. Raise one of them."
            )
        if self.vectors is not None and self.char_ngrams:
            raise FirthError(f"{flag('vectors')} are for words. Leave out {flag('char_ngrams')}.")
        if self.encoder is not None and self.char_ngrams:
            raise FirthError(
                f"{flag('encoder')} gives a vector for each word. Leave out {flag('char_ngrams')}."
            )

    # As a learner

    def hold_out(self, task: Task) -> Task:
        return task.dealt(10 if len(task.target) > _MANY_ROWS else FOLDS, 1)

    def learn(self, rows: list[str], task: Task) -> Fit:
        model, trained, held = self._with(), task.rows_beside_first_fold, task.scored
        model._begin_fit()
        model._outputs = task.target.outputs.shape[1]
        known = np.flatnonzero(task.trains(NEVER)) if self.last_pass else trained
        resolved = model._learn_units([rows[i] for i in known])
        # Over frozen vectors a network learns slowly, and they cannot move apart to bear an attack.
        tuned = self.vectors is not None and not self.freeze
        steps = -(-len(trained) // self.batch_size)
        resolved |= self._pace(steps, epochs=self._usual_epochs if tuned else 20)
        epsilon = self._usual_epsilon * tuned if self.adversarial is None else self.adversarial
        model = model._with(**(resolved := resolved | {"adversarial": epsilon}))
        if not (inputs := model._within_limit(rows)).ids.any():
            raise FirthError(
                f"No unit occurs {self.min_count} times. Lower {flag('min_count')}."
                if self.min_count > 1
                else f"The texts have no words. Check that {flag('text')} names their column."
            )
        cut, objective = model._count_cut(rows), objective_of(inputs, task, self.batch_size)
        autocast = self._autocasts and len(inputs.ids) >= nn.runtime.MANY_UNITS
        objective = replace(objective, epsilon=epsilon, in_bfloat16=autocast)
        scores = np.zeros(task.target.outputs.shape)
        with model._training() as network:
            start = model._start(network, inputs)
            data = inputs.ids, inputs.offsets, task.target.matrix, task.weights, task.folds, *start
            history = model._train(network, objective, task.checkpoint, data)
            if len(held):
                scores[held] = nn.labelling.outputs(network.eval(), inputs, held)
            if len(held) and self.last_pass:
                model._last_pass(network, objective, held, history)
            model._keep(network, history)
        steered = np.isin(np.arange(len(rows)), objective.held)
        return Fit(model._end_fit(), scores, resolved, {"cut_texts": cut}, steered=steered)

    def _learn_units(self, texts: list[str]) -> Facts:
        """Learn the vocabulary. Return the options that this settled."""
        self._choose_encoder()
        longest = self.char_ngrams or self.word_ngrams or 1
        tokenizer = Tokenizer(self.lowercase)
        self._units = Units.fit(
            texts,
            tokenizer,
            characters=bool(self.char_ngrams),
            longest=longest,
            min_count=self.min_count,
            most=self.max_features,
            also=self._given_words(tokenizer),
        )
        return {
            "word_ngrams": 0 if self.char_ngrams else longest,
            "max_length": self.max_length or (4000 if self.char_ngrams else 1000),
            "dim": self._dim(),
        }

    def _evened(self, vectors: np.ndarray) -> np.ndarray:
        """Undo a static table's weights, which take "not" and its last columns to nothing."""
        vectors = unit(vectors)
        if self.freeze:  # which keeps each one's direction
            return vectors
        return vectors / np.maximum(np.sqrt(np.mean(vectors**2, axis=0)), 1e-6)

    # As a scorer

    def scores(self, rows: list[str], on: Placement) -> Scored:
        if self._context_encoder and len(rows) > 1 and sum(map(len, rows)) > _CONTEXT_AT_ONCE:
            halves = rows[: len(rows) // 2], rows[len(rows) // 2 :]
            return Scored.joined(self.scores(half, on) for half in halves)
        model = self._with(**on._asdict())
        inputs = model._within_limit(rows)
        with model._scoring() as network:
            scores = nn.labelling.outputs(network, inputs)
        if self._context_encoder:  # which can read words that training never had
            return Scored(scores, inputs.lengths > 0, inputs.lengths == 0)
        return Scored(scores, *self._evidence(rows, inputs))

    def facts(self) -> Facts:
        return self._network_facts()

    def vocabulary(self) -> list[str]:
        return self._units.words.shown[:20_000]

    def given_encoder(self) -> Encoder | None:
        return self.encoder

    def reach(self) -> int | None:
        return self.max_length and self.max_length * (2 if self.char_ngrams else 8)

    def warn_of_unread(self, rows: list[str]) -> None:
        self._count_cut(rows)

    def state(self) -> State:
        return self._pack()

    @classmethod
    def restore(cls, state: State, outputs: int) -> Self:
        return cls._unpack(state | {"outputs": outputs})

    def _read(self, texts: list[str]) -> Sequences:
        return self._units.encode(texts)

    def _within_limit(self, texts: list[str]) -> Sequences:
        whole = self._read(texts)
        inputs = whole.cut(self.max_length) if self.max_length else whole
        if self._context_encoder is None:
            return inputs
        split = zip(Tokenizer(lowercase=False).tokenize(texts), inputs.lengths, strict=True)
        return self._in_context(inputs, [words[:length] for words, length in split])

    def _count_cut(self, texts: list[str]) -> int:
        """Count the texts that are longer than the network reads, and warn of them."""
        limit = self.max_length
        # A unit takes a character at least, and lower case adds few.
        long = [text for text in texts if limit and 2 * len(text) > limit]
        cut = int(np.count_nonzero(self._units.encode(long).lengths > limit)) if long else 0
        if cut and limit:
            unit = "character" if self.char_ngrams else "word"
            warn(
                f"Read only the first {counted(limit, unit)} of {cut:,} of "
                f"{counted(len(texts), 'text')}. To read more, train with a higher "
                f"{flag('max_length')}."
            )
        return cut

    def _evidence(self, texts: list[str], inputs: Sequences) -> tuple[np.ndarray, np.ndarray]:
        """Mark the texts that have a known word or only marks, and those with nothing known."""
        blank = ~inputs.any(inputs.ids[:, 0] > 0) | np.array([not text.strip() for text in texts])
        wordless = np.array([not any(map(str.isalnum, text)) for text in texts])
        return (inputs.any(self._units.telling[inputs.ids[:, 0]]) | wordless) & ~blank, blank

    def _state(self) -> State:
        return self._inputs_state() | self._network_state()

    def _restore(self, state: State) -> None:
        self._outputs: int = state["outputs"]
        self._restore_inputs(state)
        self._restore_network(state)


def stopping_rows(task: Task) -> np.ndarray:
    """Return the held-out rows that may choose an epoch. The other half is kept for the score."""
    held = calibration_rows(task.without_half(1))
    return held if len(held) >= _LEAST_JUDGED else held[:0]


def objective_of(
    inputs: Any, task: Task, batch_size: int, targets: np.ndarray | None = None
) -> "nn.labelling.Labelling":
    """Make the objective of training without the first fold, and of being judged on half of it."""
    held, targets = stopping_rows(task), task.target.outputs if targets is None else targets

    def judge(scores: np.ndarray) -> dict[str, float]:
        """Give the loss once calibrated. The raw one rises as a network grows too sure."""
        if not np.isfinite(scores).all():
            return {"loss": np.inf}
        truth = task.target[held]
        mixture = fit_mixture([scores.astype(float)], truth, task.weights[held])
        if isinstance(truth, Number):
            return {"loss": mixture.loss}
        return {"loss": mixture.loss, "accuracy": float(1 - truth.mistakes(mixture.logits).mean())}

    rows = task.rows_beside_first_fold
    loss = loss_of(task, targets)
    return nn.labelling.Labelling(
        inputs, targets, loss, task.weights, rows, held, batch_size, judge
    )


def loss_of(task: Task, targets: np.ndarray) -> "nn.labelling.Loss":
    if isinstance(task.target, Number):
        return "huber"
    return "softmax" if task.target.exclusive and targets.shape[1] > 1 else "sigmoid"


class NeuralClassifier(Classifier):
    @property
    def embeddings_(self) -> Vectors:
        """The vector that each word or character has in the trained network."""
        self._require_learned("embeddings_")
        return self._scorer.embeddings_  # type: ignore[attr-defined]
