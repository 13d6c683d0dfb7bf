"""The base of the neural classifiers: units in, one training, and scores out."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from firth import nn
from firth.classify.calibration import calibration_rows, fit_mixture
from firth.classify.decisions import Scored
from firth.classify.resumable import ResumableClassifier
from firth.classify.task import NEVER, Task
from firth.core.errors import FirthError, counted, flag, warn
from firth.core.model import Facts
from firth.core.modelfile import State
from firth.core.options import option
from firth.nn.embedded import InformedModel
from firth.text.sequences import Sequences
from firth.text.tokenizer import Tokenizer
from firth.text.units import Units
from firth.vectors.search import unit

_MANY_ROWS = 4000  # of which a tenth is enough to hold out
_CONTEXT_AT_ONCE = 100_000  # characters; an encoder gives kilobytes for each word
_LEAST_JUDGED = 20  # held-out rows; with fewer, stopping early would be by luck


class NeuralClassifier(ResumableClassifier, InformedModel):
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

    _usual_nudge: ClassVar[float] = 0.0  # these two are for tuning given vectors
    _usual_epochs: ClassVar[int] = 7
    _halves: ClassVar[bool] = False  # whether bfloat16 makes it faster

    def describe(self) -> Facts:
        facts = super().describe()
        return facts | {"cut_texts": self._cut} | self._network_facts()

    @abstractmethod
    def _reader(self) -> Any:
        """The blocks that make one vector of a text."""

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

    def _parts(self, rows: int) -> int:
        return 10 if rows > _MANY_ROWS else super()._parts(rows)

    def _folds(self, task: Task) -> int:
        return 1

    def _learn_units(self, texts: list[str]) -> Facts:
        """Returns the options that it settled."""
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
        """A static table weights "not" and "but" down to nothing, and its last columns too."""
        vectors = unit(vectors)
        if self.freeze:  # which keeps each one's direction
            return vectors
        return vectors / np.maximum(np.sqrt(np.mean(vectors**2, axis=0)), 1e-6)

    def _read(self, texts: list[str]) -> Sequences:
        return self._units.encode(texts)

    def _within_limit(self, texts: list[str]) -> Sequences:
        whole = self._read(texts)
        inputs = whole.cut(self.max_length) if self.max_length else whole
        if self._context_encoder is None:
            return inputs
        split = zip(Tokenizer(lowercase=False).tokenize(texts), inputs.lengths, strict=True)
        return self._in_context(inputs, [words[:length] for words, length in split])

    def _report_cut(self, texts: list[str]) -> int:
        """How many texts are longer than the network reads."""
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

    def _learn(self, texts: list[str], task: Task) -> tuple[np.ndarray, Facts]:
        everything = np.flatnonzero(task.trains(NEVER))
        rows, held = task.rows_beside_first_fold, np.flatnonzero(task.held & task.trains(NEVER))
        resolved = self._learn_units([texts[i] for i in (everything if self.last_pass else rows)])
        # Over frozen vectors a network learns slowly, and they cannot move apart to bear a nudge.
        tuned = self.vectors is not None and not self.freeze
        resolved |= self._pace(
            -(-len(rows) // self.batch_size), epochs=self._usual_epochs if tuned else 20
        )
        nudge = self._usual_nudge * tuned if self.adversarial is None else self.adversarial
        resolved["adversarial"] = nudge
        model = self._with(**resolved)
        inputs = model._within_limit(texts)
        if not inputs.ids.any():
            raise FirthError(
                f"No unit occurs {self.min_count} times. Lower {flag('min_count')}."
                if self.min_count > 1
                else (
                    "The texts have no words. Check that the right column was read "
                    f"({flag('text')})."
                )
            )
        self._cut = model._report_cut(texts)

        objective = objective_of(inputs, task, task.target.outputs, self.batch_size)
        in_half = self._halves and len(inputs.ids) >= nn.runtime.MANY_UNITS
        objective = replace(objective, nudge=nudge, in_half=in_half)
        scores = np.zeros(task.target.outputs.shape)
        with model._training() as network:
            start = model._start(network, inputs)
            data = inputs.ids, inputs.offsets, task.target.matrix, task.weights, task.folds, *start
            history = model._train(network, objective, self._checkpoint, data)
            if len(held):
                scores[held] = nn.labelling.outputs(network.eval(), inputs, held)
            if len(held) and self.last_pass:
                model._last_pass(network, objective, held, history)
            self._keep(network, history)
        return scores, resolved

    def _caution(self, texts: list[Any]) -> None:
        self._report_cut(texts)

    def _score(self, texts: list[str]) -> Scored:
        if self._context_encoder and len(texts) > 1 and sum(map(len, texts)) > _CONTEXT_AT_ONCE:
            halves = self._score(texts[: len(texts) // 2]), self._score(texts[len(texts) // 2 :])
            return Scored.joined(halves)
        inputs = self._within_limit(texts)
        with self._scoring() as network:
            scores = nn.labelling.outputs(network, inputs)
        if self._context_encoder:  # which can read words that training never had
            return Scored(scores, inputs.lengths > 0, inputs.lengths == 0)
        return Scored(scores, *self._evidence(texts, inputs))

    def _evidence(self, texts: list[str], inputs: Sequences) -> tuple[np.ndarray, np.ndarray]:
        """Whether each text has a known word, or only marks; and whether nothing in it is known."""
        blank = ~inputs.any(inputs.ids[:, 0] > 0) | np.array([not text.strip() for text in texts])
        wordless = np.array([not any(map(str.isalnum, text)) for text in texts])
        return (inputs.any(self._units.telling[inputs.ids[:, 0]]) | wordless) & ~blank, blank

    def _vocabulary(self) -> list[str]:
        return self._units.words.shown[:20_000]

    def _state(self) -> State:
        return super()._state() | self._inputs_state() | {"cut": self._cut} | self._network_state()

    def _restore(self, state: State) -> None:
        super()._restore(state)
        self._cut = int(state["cut"])
        self._restore_inputs(state)
        self._restore_network(state)


def objective_of(
    inputs: Any, task: Task, targets: np.ndarray, batch_size: int
) -> "nn.labelling.Labelling":
    """To train without the first fold, and be judged on it."""
    held = calibration_rows(task)

    def judge(scores: np.ndarray) -> dict[str, float]:
        """The loss once calibrated. The raw one rises with overconfidence while answers improve."""
        if not np.isfinite(scores).all():
            return {"loss": np.inf}
        mixture = fit_mixture([scores.astype(float)], task.target[held], task.weights[held])
        accuracy = float(task.target[held].right(mixture.logits).mean())
        return {"loss": mixture.loss, "accuracy": accuracy}

    return nn.labelling.Labelling(
        inputs,
        targets,
        task.target.exclusive and targets.shape[1] > 1,
        task.weights,
        task.rows_beside_first_fold,
        held if len(held) >= _LEAST_JUDGED else held[:0],
        batch_size,
        judge,
    )
