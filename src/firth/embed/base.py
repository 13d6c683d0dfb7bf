"""What all trainers of vectors share: vocabulary, epochs, checkpoints and continued training."""

import copy
import math
import time
from abc import abstractmethod
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from firth.core import limits, progress
from firth.core.aligned import narrowed, padded, padded_width
from firth.core.checkpoint import Checkpoint
from firth.core.errors import FirthError, counted, flag
from firth.core.model import Encoder, Facts, Model
from firth.core.modelfile import State, checked
from firth.core.options import option
from firth.core.strings import Strings
from firth.data.io.files import PathLike
from firth.data.readers.texts import as_dataset, as_texts, named_files
from firth.data.types import Source
from firth.text.corpus import Corpus, read_corpus
from firth.text.phrases import find_phrases, join_phrases
from firth.text.tokenizer import Tokenizer
from firth.vectors.subwords import Subwords
from firth.vectors.vectors import Vectors

Shapes = dict[str, tuple[int, int]]

_LEAST_PHRASE_COUNT = 5
# A large checkpoint can take as long as an epoch on many cores, so this many bytes a second of
# training is all that is written, after the first.
_LARGE_CHECKPOINT, _CHECKPOINT_PACE = 20e6, 5e6


class Training(NamedTuple):
    """A model's way through a corpus."""

    epoch: Callable[[int, np.random.Generator, progress.Advance], float]  # returns the loss
    work: int  # in an epoch
    unit: str
    untrained_loss: float  # roughly; a loss far above it means divergence


class Embedding(Model, Encoder):
    dim: int = option(100, "Length of each vector.", least=1, most=10_000, group="usual")
    window: int = option(5, "Furthest neighbour on each side.", least=1, most=1000)
    epochs: int | None = option(
        None,
        "Passes over the corpus; if not set, more for a smaller corpus.",
        least=1,
        group="usual",
    )
    min_count: int | None = option(
        None,
        "Leave out rarer words; if not set, 5, or less for a small corpus.",
        least=1,
        group="usual",
    )
    rate: float = option(0.05, "Learning rate at the start.", above=0)
    lowercase: bool = option(True, "Fold upper case to lower.")
    tokens: Literal["words", "spaces"] = option(
        "words", "Split into words, leaving out punctuation; or only at spaces, as for codes."
    )
    phrases: bool = option(False, "Join pairs of words that act as one, such as new_york.")
    phrase_threshold: float = option(
        0.6,
        "How firmly a pair must stick together: 0 is chance, 1 never apart.",
        above=0,
        most=1,
        only_with=("phrases",),
    )

    _usual_epochs: ClassVar[int] = 5  # for five million words or more
    _lasting_options: ClassVar[tuple[str, ...]] = ("dim", "lowercase", "tokens", "phrases")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._tokenizer = Tokenizer()
        self._words: Strings = Strings.of([])
        self._counts: np.ndarray = np.zeros(0, np.int64)
        self._weights: dict[str, np.ndarray] = {}
        self.losses_: list[float] = []  # one for each epoch

    def fit(
        self,
        corpus: Source,
        y: object = None,
        *,
        checkpoint: PathLike | None = None,
        resume: bool = False,
    ) -> Self:
        """Train on a file or folder, a list of `Path`s, or any iterable of texts or token lists.

        With `checkpoint`, the state goes to that file between epochs, and `resume=True` takes
        an interrupted training up from there. `y` is ignored; it is there for pipelines.
        """
        return self._learn(corpus, False, Checkpoint(checkpoint, resume))

    def update(
        self, corpus: Source, *, checkpoint: PathLike | None = None, resume: bool = False
    ) -> Self:
        """Go on training, on new text, and add its new words."""
        data = as_dataset(corpus)
        source = data.read_like(self) if data else corpus
        return self._learn(source, True, Checkpoint(checkpoint, resume))

    @cached_property
    def vectors(self) -> Vectors:
        return self._as_trained()._vectors()

    def encode(self, texts: Iterable[str], *, weighted: bool = False) -> np.ndarray:
        """The mean of each text's word vectors; if `weighted`, common words count for less."""
        texts = as_texts(texts, self) if named_files(texts) else texts
        return self.vectors.encode(texts, weighted=weighted)

    def evaluate(self, path: PathLike) -> Facts:
        """Score a file of analogies, word pairs or sentence pairs, with coverage."""
        return self.vectors.evaluate(path)

    def describe(self) -> Facts:
        return super().describe() | self.vectors.describe() | {"losses": self.losses_}

    def _learn(
        self, source: Source, continuing: bool, checkpoint: Checkpoint, **given: Any
    ) -> Self:
        """Train a copy, so that an error or Ctrl-C leaves this model as it was."""
        self._check_options()
        draft = self._continuation() if continuing else self._fresh()
        corpus = draft._read(source, continuing, **given)
        old, draft._weights = draft._weights, {}
        limits.require_memory(
            sum(4 * rows * padded_width(dim) for rows, dim in draft._saved_shapes().values()),
            f"Training {counted(len(draft._words), 'word')} at {draft.dim:,} dimensions",
            f"Lower {flag('dim')}, or raise {flag('min_count')}.",
        )
        random = np.random.default_rng([self.seed, len(draft.losses_)])
        for name, (rows, dim) in draft._shapes().items():
            draft._weights[name] = padded(rows, padded_width(dim, draft._lanes()))
            draft._start(name, draft._weights[name][:, :dim], random)
            if name in old:
                draft._weights[name][: len(old[name]), :dim] = old[name][:, :dim]
        draft._run(corpus, checkpoint)
        draft._end_fit()._updated = continuing
        # Options left open stay open, so that the next fit chooses for its own corpus.
        options = self.get_params(deep=False)
        vars(self).pop("vectors", None)
        vars(self).update(vars(draft) | options)
        return self

    def _fresh(self) -> Self:
        draft = type(self)(**self.get_params())
        draft._tokenizer = Tokenizer(self.lowercase, False, self.tokens == "spaces")
        return draft

    def _continuation(self) -> Self:
        trained = self._as_trained()
        draft = copy.copy(self)
        vars(draft).pop("vectors", None)
        for name in self._lasting_options:
            was = getattr(trained, name)
            if getattr(self, name) not in (was, None):
                raise FirthError(f"{name} is {was}, and cannot change once a model is trained.")
            setattr(draft, name, was)
        return draft

    def _read(self, source: Source, continuing: bool) -> Corpus:
        """Encode the corpus, and add its words to the vocabulary."""
        corpus = read_corpus(source, self._tokenizer, adapt=not continuing, threads=self.threads)
        name, tokens = as_dataset(source) or "The corpus", len(corpus.ids)
        if not tokens:
            raise FirthError(f"{name} has no words. Give some text to learn from.")
        self.min_count = self.min_count or (5 if tokens >= 200_000 else 2 if tokens >= 5000 else 1)
        if self.phrases and not continuing:
            least = max(self.min_count, _LEAST_PHRASE_COUNT)
            phrases = find_phrases(corpus, least, self.phrase_threshold)
            corpus = replace(corpus, tokenizer=replace(corpus.tokenizer, phrases=phrases))
        corpus = join_phrases(corpus)
        new = corpus.commonest(self.min_count, except_for=self._words)
        most = corpus.counts.max()
        corpus = corpus.renumbered(Strings.joined([self._words, new]), self.threads)
        if not len(corpus.ids):
            raise FirthError(
                f"{name} has no word that occurs {self.min_count} times; the commonest occurs "
                f"{counted(most, 'time')}. Lower {flag('min_count')}, or give more text."
            )
        self._check_corpus(corpus, str(name))
        more = min(10, max(1, math.sqrt(5e6 / tokens)))
        self.epochs = self.epochs or min(50, round(self._usual_epochs * more))
        self._tokenizer, self._words = corpus.tokenizer, corpus.words
        self._counts = corpus.counts + np.pad(self._counts, (0, len(new)))
        progress.note(
            f"{tokens:,} words read; {len(self._words):,} distinct (min count {self.min_count})"
        )
        return corpus

    def _check_corpus(self, corpus: Corpus, name: str) -> None:
        if len(corpus.ids) <= corpus.records and np.diff(corpus.offsets).max() < 2:
            raise FirthError(
                f"{name} has no line with two known words, so no word has neighbours. Give "
                "running text, a sentence or more in each line or item."
            )

    def _run(self, corpus: Corpus, checkpoint: Checkpoint) -> None:
        options = {name: value for name, value in self.get_params().items() if name != "threads"}
        checkpoint.identify(self.kind, options, (corpus.words.data, corpus.ids, corpus.offsets))
        losses = checkpoint.restore(self._adopt)
        with self._running(corpus) as training:
            self._epochs(training, losses, checkpoint)
        self.losses_ = self.losses_ + losses
        for name, (_, dim) in self._shapes().items():
            self._weights[name] = narrowed(self._weights[name], padded_width(dim))
        self._finish()

    def _running(self, corpus: Corpus) -> AbstractContextManager[Training]:
        return nullcontext(self._training(corpus))

    def _epochs(self, training: Training, losses: list[float], checkpoint: Checkpoint) -> None:
        """Run the epochs that `losses` does not have yet."""
        assert self.epochs
        size, due = sum(matrix.nbytes for matrix in self._weights.values()), -math.inf
        for epoch in range(len(losses), self.epochs):
            name = f"epoch {epoch + 1}/{self.epochs}"
            with progress.task(name, training.work, training.unit) as advance:
                random = np.random.default_rng([self.seed, len(self.losses_), epoch, 1])
                losses.append(training.epoch(epoch, random, advance))
            # Any NaN or infinity makes a matrix's sum one too.
            with np.errstate(all="ignore"):
                finite = all(np.isfinite(matrix.sum()) for matrix in self._weights.values())
            if not (finite and losses[-1] < 3 * training.untrained_loss + 1):
                raise FirthError(
                    f"Training diverged in {name} (loss {losses[-1]:.3g}), so nothing was saved. "
                    f"Lower {flag('rate')} from {self.rate:g}."
                )
            if epoch + 1 < self.epochs and (size < _LARGE_CHECKPOINT or time.monotonic() > due):
                checkpoint.save(losses, lambda: self._weights)
                due = time.monotonic() + size / _CHECKPOINT_PACE
            progress.note(f"{name}  loss {losses[-1]:.4f}")

    def _adopt(self, weights: dict[str, np.ndarray]) -> None:
        """A checkpoint's, which another processor may have padded in another way."""
        for name, (rows, dim) in self._shapes().items():
            saved = checked(weights[name], np.float32, rows, None)[:, :dim]
            self._weights[name][:, :dim] = checked(saved, np.float32, rows, dim)

    def _lanes(self) -> int:
        """Rows are padded to a multiple of this while they are trained, and of 8 afterwards."""
        return 8

    def _start(self, name: str, matrix: np.ndarray, random: np.random.Generator) -> None:
        """Fill a matrix of zeros with its values before training."""
        for start in range(0, len(matrix), 4096):
            rows = matrix[start : start + 4096]
            rows[:] = (2 * random.random(rows.shape, np.float32) - 1) / self.dim

    def _finish(self) -> None:
        """Turn the training state into what is kept."""

    @abstractmethod
    def _shapes(self) -> Shapes:
        """The matrices that are trained, before their rows are padded."""

    def _saved_shapes(self) -> Shapes:
        return self._shapes()

    @abstractmethod
    def _training(self, corpus: Corpus) -> Training: ...

    def _vectors(self) -> Vectors:
        return self._word_vectors(self._weights["inputs"])

    def _word_vectors(self, matrix: np.ndarray, subwords: Subwords | None = None) -> Vectors:
        matrix = matrix[:, : self.dim]
        return Vectors._of(self._words, matrix, self._counts, self._tokenizer, subwords)

    def _state(self) -> State:
        return {
            "tokenizer": self._tokenizer.state(),
            "words": self._words.state(),
            "counts": self._counts,
            "weights": self._weights,
            "losses": self.losses_,
        }

    def _restore(self, state: State) -> None:
        self._tokenizer = Tokenizer.restore(state["tokenizer"])
        self._words = Strings.restore(state["words"])
        self._counts = checked(state["counts"], np.int64, len(self._words))
        self.losses_ = state["losses"]
        self._weights = {
            name: checked(state["weights"][name], np.float32, rows, padded_width(dim))
            for name, (rows, dim) in self._saved_shapes().items()
        }
