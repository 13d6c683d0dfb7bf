"""Skip-gram, CBOW and subwords: three choices of input rows on the row-SGD engine."""

import math
from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import ClassVar

import numpy as np

from firth import kernels
from firth.core.aligned import padded
from firth.core.errors import FirthError, warn
from firth.core.options import option
from firth.core.progress import Advance
from firth.embed import engine
from firth.embed.base import Embedding, Shapes, Training
from firth.embed.engine import Loop, Loss
from firth.text.corpus import Corpus
from firth.vectors.subwords import LONGEST, Subwords, ngram_hashes, with_own_rows
from firth.vectors.vectors import Vectors

_SLOW_SOFTMAX = 1e10  # tokens times words
_SAMPLE_HELP = "Thin out words commoner than this share of the corpus; 0 keeps all."
_NOISE_HELP = "Negatives are drawn by count to this power."


class Predictive(Embedding):
    """A model that learns by predicting each word from something near it."""

    loss: Loss = option("negative", "How a prediction is scored; softmax is exact and slow.")
    negatives: int = option(5, "Noise words per step, for negative and nce.", least=1, most=1000)
    noise_power: float = option(0.75, _NOISE_HELP, least=-1, most=2)
    sample: float = option(1e-3, _SAMPLE_HELP, least=0, most=1)

    _lasting_options: ClassVar = (*Embedding._lasting_options, "loss")

    @abstractmethod
    def _loops(self) -> Callable[[], Loop]:
        """What makes each job's training loop."""

    def _reach(self) -> tuple[int, bool]:
        """The window, and whether it shrinks at random so that near words count for more."""
        return self.window, True

    def _shapes(self) -> Shapes:
        return {"inputs": (len(self._words), self.dim), "outputs": (len(self._words), self.dim)}

    def _start(self, name: str, matrix: np.ndarray, random: np.random.Generator) -> None:
        if name != "outputs":
            super()._start(name, matrix, random)

    def _carries_over(self, name: str) -> bool:
        # New counts make a new tree, whose nodes mean something else.
        return name != "outputs" or self.loss != "hierarchical"

    def _trainer(self, counts: np.ndarray, *, learning: bool) -> engine.WindowTrainer:
        # The tree must cover every word, but noise and thinning follow the text at hand.
        layer = engine.OutputLayer(
            self._weights["outputs"],
            self.loss,
            self._counts if self.loss == "hierarchical" else counts,
            self.negatives,
            self.noise_power,
            learning=learning,
        )
        keep = engine.keep_chances(counts, self.sample)
        return engine.WindowTrainer(self._loops(), layer, keep, *self._reach())

    def _training(self, corpus: Corpus) -> Training:
        words, epochs = len(self._words), self.epochs or 1
        if self.loss == "softmax" and words * len(corpus.ids) > _SLOW_SOFTMAX:
            warn(f"Softmax over {words:,} words is very slow. Consider --loss negative.")
        trainer = self._trainer(corpus.counts, learning=True)

        def epoch(number: int, random: np.random.Generator, advance: Advance) -> float:
            rates = engine.falling_rates(self.rate, number, epochs)
            return trainer.epoch(corpus, rates, random, self.threads, advance)

        terms = 1 + trainer.layer.negatives
        untrained = terms * math.log(2 if self.loss == "negative" else 1 + words)
        return Training(epoch, len(corpus.ids), "words", untrained)


class SkipGram(Predictive):
    """Word vectors that predict a word from each of its neighbours in turn."""

    kind = "skipgram"

    def _loops(self) -> Callable[[], Loop]:
        return lambda: partial(kernels.rowsgd.skipgram, self._weights["inputs"], self.window)


class CBOW(Predictive):
    """Word vectors that predict a word from the mean of its neighbours."""

    kind = "cbow"

    rate: float = option(0.05, "Learning rate at the start.", above=0)

    def _loops(self) -> Callable[[], Loop]:
        inputs, documents = self._weights["inputs"], padded(0, self.dim)
        return lambda: partial(
            kernels.rowsgd.context, inputs, documents, padded(2, self.dim), self.window
        )


class Subword(Predictive):
    """Skip-gram on character n-grams, as in fastText. It has vectors for unseen words too."""

    kind = "subword"

    rate: float = option(0.05, "Learning rate at the start.", above=0)
    noise_power: float = option(0.5, _NOISE_HELP, least=-1, most=2)
    sample: float = option(1e-4, _SAMPLE_HELP, least=0, most=1)
    min_n: int = option(3, "Shortest character n-gram.", least=1, most=LONGEST)
    max_n: int = option(6, "Longest character n-gram.", least=1, most=LONGEST)
    buckets: int | None = option(
        None, "Rows that n-grams share; if not set, sized to the corpus.", least=1, most=2**30
    )

    _lasting_options: ClassVar = (*Predictive._lasting_options, "min_n", "max_n", "buckets")

    def _check_options(self) -> None:
        super()._check_options()
        if self.min_n > self.max_n:
            raise FirthError(f"subword: --min-n {self.min_n} is above --max-n {self.max_n}.")

    def _shapes(self) -> Shapes:
        if self.buckets is None:
            distinct = len(np.unique(ngram_hashes(self._words, self.min_n, self.max_n)[1]))
            # A small vocabulary gets room to spare, which costs little and avoids collisions.
            self.buckets = min(max(distinct, min(4 * distinct, 100_000), 1000), 2_000_000)
        # Buckets come first, so that new words can be appended.
        return super()._shapes() | {"inputs": (self.buckets + len(self._words), self.dim)}

    def _saved_shapes(self) -> Shapes:
        return self._shapes() | {"composed": (len(self._words), self.dim)}

    def _start(self, name: str, matrix: np.ndarray, random: np.random.Generator) -> None:
        # Buckets start at zero, so an n-gram that was never seen adds no noise.
        super()._start(name, matrix[-len(self._words) :], random)

    def _loops(self) -> Callable[[], Loop]:
        inputs = self._weights["inputs"]
        own = np.arange(len(inputs) - len(self._words), len(inputs))
        starts, hashes = ngram_hashes(self._words, self.min_n, self.max_n)
        starts, rows = with_own_rows(starts, hashes % np.uint32(own[0]), own)
        ring = 2 << (2 * self.window).bit_length()
        return lambda: partial(
            kernels.rowsgd.subword, inputs, starts, rows, padded(ring, self.dim), self.window
        )

    def _finish(self) -> None:
        buckets, own = np.split(self._weights["inputs"], [self.buckets or 0])
        subwords = Subwords(buckets, self.min_n, self.max_n)
        self._weights["composed"] = subwords.compose(self._words, own)

    def _vectors(self) -> Vectors:
        buckets = self._weights["inputs"][: self.buckets, : self.dim]
        subwords = Subwords(buckets, self.min_n, self.max_n)
        return self._word_vectors(self._weights["composed"], subwords)
