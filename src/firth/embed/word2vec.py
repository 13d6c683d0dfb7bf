"""Skip-gram, CBOW and subwords: three choices of input rows on the row-SGD engine."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import ClassVar

import numpy as np

from firth import kernels
from firth.core import workers
from firth.core.aligned import padded
from firth.core.errors import FirthError, flag, warn
from firth.core.modelfile import State, checked, require
from firth.core.options import option
from firth.core.progress import Advance
from firth.data.types import Source
from firth.embed import engine, sharded
from firth.embed.base import Embedding, Shapes, Training
from firth.embed.engine import Loop, Loss, WindowTrainer
from firth.text.corpus import Corpus
from firth.text.keytable import KeyTable
from firth.vectors.subwords import LONGEST, Subwords, ngram_hashes
from firth.vectors.vectors import Vectors

_SLOW_SOFTMAX = 1e10  # tokens times words
_MOST_BUCKETS = 2_000_000
_SAMPLE_HELP = "Thin out words commoner than this share of the corpus; 0 keeps all."
_SAMPLED = "loss", "negative", "nce"  # the losses that draw noise words
_NOISE_HELP = "Negatives are drawn by count to this power."


class Predictive(Embedding):
    """A model that learns by predicting each word from something near it."""

    loss: Loss = option("negative", "How a prediction is scored; softmax is exact and slow.")
    negatives: int = option(
        5, "Noise words per step, for negative and nce.", least=1, most=1000, only_with=_SAMPLED
    )
    noise_power: float = option(0.75, _NOISE_HELP, least=-1, most=2, only_with=_SAMPLED)
    sample: float = option(1e-3, _SAMPLE_HELP, least=0, most=1)

    _lasting_options: ClassVar = (*Embedding._lasting_options, "loss")
    _reuses_negatives: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._trees: list[np.ndarray] = []  # hierarchical: the counts of each lot of words added

    @abstractmethod
    def _loops(self) -> Callable[[WindowTrainer], Loop]:
        """What makes each job's training loop."""

    def _read(self, source: Source, continuing: bool) -> Corpus:
        known, corpus = len(self._words), super()._read(source, continuing)
        if self.loss == "hierarchical" and len(self._words) > known:
            self._trees = [*self._trees, corpus.counts[known:]]
        return corpus

    def _state(self) -> State:
        return super()._state() | {"trees": self._trees}

    def _restore(self, state: State) -> None:
        super()._restore(state)
        self._trees = [checked(counts, np.int64, None) for counts in state["trees"]]
        sizes, words = list(map(len, self._trees)), len(self._words) * (self.loss == "hierarchical")
        require(all(sizes) and sum(sizes) == words, "its tree does not match its words")

    def _reach(self) -> tuple[int, bool]:
        """The window, and whether it shrinks at random so that near words count for more."""
        return self.window, True

    def _shapes(self) -> Shapes:
        return {"inputs": (len(self._words), self.dim), "outputs": (len(self._words), self.dim)}

    def _lanes(self) -> int:
        return kernels.tiles.lanes()  # so that no load straddles two cache lines

    def _start(self, name: str, matrix: np.ndarray, random: np.random.Generator) -> None:
        if name != "outputs":
            super()._start(name, matrix, random)

    def _trainer(self, counts: np.ndarray, *, learning: bool) -> WindowTrainer:
        layer = engine.OutputLayer(
            self._weights["outputs"],
            self.loss,
            counts,
            self.negatives,
            self.noise_power,
            learning=learning,
            reuse=self._reuses_negatives,
            trees=self._trees,
        )
        keep = engine.keep_chances(counts, self.sample)
        return WindowTrainer(self._loops(), self._weights["inputs"], layer, keep, *self._reach())

    def _training(self, corpus: Corpus) -> Training:
        words, epochs = len(self._words), self.epochs or 1
        if self.loss == "softmax" and words * len(corpus.ids) > _SLOW_SOFTMAX:
            warn(f"Softmax over {words:,} words is very slow. Consider {flag('loss', 'negative')}.")
        trainer = self._trainer(corpus.counts, learning=True)

        def epoch(number: int, random: np.random.Generator, advance: Advance) -> float:
            rates = engine.falling_rates(self.rate, number, epochs)
            return trainer.epoch(corpus, rates, random, self.threads, advance)

        terms = 1 + trainer.layer.negatives
        untrained = terms * math.log(2 if self.loss == "negative" else 1 + words)
        return Training(epoch, len(corpus.ids), "words", untrained)


class Word2Vec(Predictive):
    """A model whose training can be cut into shards."""

    deterministic: bool = option(False, "Give the same bytes at any thread count; a little slower.")

    @contextmanager
    def _running(self, corpus: Corpus) -> Iterator[Training]:
        training = self._training(corpus)
        if not (self.deterministic or workers.current()):
            yield training
            return
        trainer = self._trainer(corpus.counts, learning=True)
        plan = sharded.Plan(self.rate, self.epochs or 1, self.threads, self.deterministic)
        with sharded.epochs(trainer, corpus, plan) as epoch:
            yield training._replace(epoch=epoch)


def context_loop(documents: np.ndarray, trainer: WindowTrainer) -> Loop:
    parts = trainer.layer.together
    work = padded(2 * parts, trainer.layer.outputs.weights.shape[1])
    near = np.empty((parts, 2 * trainer.window + 2), np.intp)
    return partial(kernels.rowsgd.context, trainer.inputs, documents, work, near)


def _skipgram_loop(trainer: WindowTrainer) -> Loop:
    return partial(kernels.rowsgd.skipgram, trainer.inputs, trainer.window)


def _subword_loop(most_rows: int, trainer: WindowTrainer) -> Loop:
    assert trainer.members
    ring = padded(2 << (2 * trainer.window).bit_length(), trainer.inputs.shape[1])
    work = ring, np.empty(most_rows, np.intp)
    return partial(kernels.rowsgd.subword, trainer.inputs, *trainer.members, *work, trainer.window)


class SkipGram(Word2Vec):
    """Word vectors that predict a word from each of its neighbours in turn."""

    kind = "skipgram"

    rate: float = option(0.04, "Learning rate at the start.", above=0)

    def _loops(self) -> Callable[[WindowTrainer], Loop]:
        return _skipgram_loop


class CBOW(Word2Vec):
    """Word vectors that predict a word from the mean of its neighbours."""

    kind = "cbow"

    def _loops(self) -> Callable[[WindowTrainer], Loop]:
        return partial(context_loop, padded(0, self.dim))


class Subword(Word2Vec):
    """Skip-gram on character n-grams, as in fastText. It has vectors for unseen words too."""

    kind = "subword"

    noise_power: float = option(0.5, _NOISE_HELP, least=-1, most=2, only_with=_SAMPLED)
    sample: float = option(1e-4, _SAMPLE_HELP, least=0, most=1)
    min_n: int = option(3, "Shortest character n-gram.", least=1, most=LONGEST)
    max_n: int = option(6, "Longest character n-gram.", least=1, most=LONGEST)
    buckets: int | None = option(
        None, "Hash buckets for n-grams; if not set, sized to the corpus.", least=1, most=10**8
    )

    _lasting_options: ClassVar = (*Predictive._lasting_options, "min_n", "max_n", "buckets")
    _reuses_negatives: ClassVar = False  # its negatives are mostly rare words, which reuse harms

    def _check_options(self) -> None:
        super()._check_options()
        if self.min_n > self.max_n:
            raise FirthError(
                f"subword: {flag('min_n')} {self.min_n} is above {flag('max_n')} {self.max_n}."
            )

    def _read(self, source: Source, continuing: bool) -> Corpus:
        """Give a row to each word, and to each bucket that a word uses, in order of first use.

        So an empty bucket costs four bytes, the busiest rows lie together, a rare word's rows
        lie together, and new words only add rows at the end.
        """
        corpus = super()._read(source, continuing)
        starts, hashes = ngram_hashes(self._words, self.min_n, self.max_n)
        self.buckets = buckets = self.buckets or min(max(4 * len(hashes), 1000), _MOST_BUCKETS)
        own = np.arange(buckets, buckets + len(self._words), dtype=np.uint64)
        keys = np.insert((hashes % buckets).astype(np.uint64), starts[:-1], own)
        self._members, firsts = KeyTable().add(keys)
        self._member_starts = starts + np.arange(len(starts))
        rows = np.full(buckets + len(own), -1, np.int32)
        rows[keys[firsts]] = np.arange(len(firsts))
        self._bucket_rows, self._own_rows = np.split(rows, [buckets])
        return corpus

    def _shapes(self) -> Shapes:
        rows = len(self._words) + int(np.count_nonzero(self._bucket_rows >= 0))
        return super()._shapes() | {"inputs": (rows, self.dim)}

    def _saved_shapes(self) -> Shapes:
        return self._shapes() | {"composed": (len(self._words), self.dim)}

    def _start(self, name: str, matrix: np.ndarray, random: np.random.Generator) -> None:
        if name == "inputs":  # the words' own rows break the symmetry; n-grams need add no noise
            own = np.empty((len(self._words), self.dim), np.float32)
            super()._start(name, own, random)
            matrix[self._own_rows] = own

    def _loops(self) -> Callable[[WindowTrainer], Loop]:
        return partial(_subword_loop, int(np.diff(self._member_starts).max()))

    def _trainer(self, counts: np.ndarray, *, learning: bool) -> WindowTrainer:
        members = self._member_starts, self._members
        return replace(super()._trainer(counts, learning=learning), members=members)

    def _finish(self) -> None:
        inputs, sizes = self._weights["inputs"], np.diff(self._member_starts).astype(np.int32)
        shares = np.repeat(1 / sizes, sizes).astype(np.float32)
        members = kernels.linear.Sparse(self._member_starts, self._members, shares)
        self._weights["composed"] = padded(len(self._words), self.dim)
        kernels.linear.multiply(members, inputs, self._weights["composed"])

    def _vectors(self) -> Vectors:
        matrix = self._weights["inputs"][:, : self.dim]
        subwords = Subwords(matrix, self._bucket_rows, self.min_n, self.max_n)
        return self._word_vectors(self._weights["composed"], subwords)

    def _state(self) -> State:
        return super()._state() | {"bucket_rows": self._bucket_rows}

    def _restore(self, state: State) -> None:
        self._bucket_rows = checked(state["bucket_rows"], np.int32, self.buckets or -1)
        super()._restore(state)
        require(self._bucket_rows.max() < len(self._weights["inputs"]), "a bucket has no such row")
