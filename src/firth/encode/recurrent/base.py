"""The base of the encoders that firth trains, each by having it write sentences."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, ClassVar, Literal, Self

import numpy as np

from firth import nn
from firth.core import limits, progress
from firth.core.checkpoint import Checkpoint
from firth.core.errors import FirthError, flag
from firth.core.modelfile import State, checked, require
from firth.core.options import option
from firth.core.strings import Strings, offsets_of
from firth.data.readers.texts import as_texts
from firth.encode.contextual import ContextEncoder, Matches, ranked
from firth.nn.model import NeuralModel
from firth.text.prose import Style, joined, rows_of_words
from firth.text.sequences import Sequences
from firth.text.splitting import Offsets, sentences_of
from firth.text.units import Units
from firth.text.words import Words
from firth.vectors.quantized import Matrix, Quantized, matrix_state, restore_matrix
from firth.vectors.subwords import row_sums
from firth.vectors.vectors import Vectors

LONGEST = 100  # words; a longer sentence is read in pieces

_LEAST_TO_HOLD_OUT, _HELD_OUT_SHARE, _MOST_HELD_OUT = 1000, 0.03, 1500  # sentences
_CHARACTERS_AT_ONCE = 200_000
_SAMPLE = 5000  # sentences, from which to find how their vectors are spread


class TrainedEncoder(NeuralModel, ContextEncoder):
    preset: Literal["cpu", "paper"] = option(
        "cpu", "The sizes of whatever is not set: for a CPU, or as published."
    )
    dim: int | None = option(None, "Length of each embedding.", least=1, most=4096)
    hidden: int | None = option(None, "Size of the state, in each direction.", least=1, most=4096)
    dropout: float = option(0.1, "Share of features dropped in training.", least=0, most=0.9)
    batch_size: int = option(32, "Sentences in a training step.", least=1)
    clip: float = option(1.0, "Largest norm of a step's gradient.", above=0)
    negatives: int | None = option(None, "Negative samples in a step's sampled softmax.", least=1)
    tokens: Literal["auto", "spaces", "words"] = option(
        "auto", "Split only at spaces, or set punctuation apart too; auto looks at the text."
    )
    lowercase: bool | None = option(
        None, "Fold upper case to lower; if not set, only if the text has no capitals."
    )
    min_count: int = option(1, "Treat words seen fewer times as unknown.", least=1)
    max_features: int | None = option(None, "Keep only this many words, the commonest.", least=1)
    examples: int = option(0, "Training sentences to keep in the file, for `similar`.", least=0)

    _presets: ClassVar[dict[str, dict[str, Any]]]
    _usual_epochs: ClassVar[int]
    _usual_words: ClassVar[int]  # to train on, in all; more text gets fewer epochs

    def encode(self, texts: Iterable[str]) -> np.ndarray:
        """A vector for each text, from all of its sentences; zeros for one with no words."""
        model, texts = self._as_trained(), as_texts(texts, self)
        encoded = np.zeros((len(texts), model._shape[1]), np.float32)
        runs = offsets_of([len(text) for text in texts])[:-1] // _CHARACTERS_AT_ONCE
        with progress.task("encoding", len(texts), "texts") as advance:
            for rows in np.split(np.arange(len(texts)), np.flatnonzero(np.diff(runs)) + 1):
                split = [model._split(texts[i]) for i in rows]
                sizes = np.array([sum(map(len, sentences)) for sentences in split], int)
                means = model._means(list(chain(*split)), sizes)
                encoded[rows] = model._whitened(means) * (sizes > 0)[:, None]
                advance(len(rows))
        return encoded

    def describe(self) -> dict[str, Any]:
        facts = super().describe() | {"dim": self._shape[1], "sentences": self._sentences}
        loss = next(epoch for epoch in self.history_ if epoch["kept"]).get("held_out_loss")
        facts |= {"vocabulary": len(self._units.words), "kept_sentences": len(self._kept)}
        return facts | {"held_out_perplexity": loss and math.exp(loss)} | self._network_facts()

    @property
    @abstractmethod
    def embeddings_(self) -> Vectors:
        """The vector that each word has out of context."""

    def _inputs(self, words: Words) -> Any:
        """What the network's `states` takes batches of."""
        return words.numbered(self._units)

    def _layers(self, sentences: Sequence[Sequence[str]]) -> np.ndarray:
        model, words = self._as_trained(), Words.of(sentences).in_pieces(LONGEST)
        size = 4 * len(words.ids) * math.prod(self._shape)
        limits.require_memory(size, "A vector for every word", "Give fewer texts at a time.")
        layers = np.empty((len(words.ids), *self._shape), np.float32)
        with model._scoring() as network:
            return nn.labelling.by_word(network, network.states, model._inputs(words), layers)

    def _locate(self, text: str) -> list[Offsets]:
        return sentences_of(text, self._units.words)

    def _split(self, text: str) -> list[list[str]]:
        return [[text[a:b] for a, b in spans] for spans in self._locate(text)]

    def _shares(self, sentences: list[list[str]]) -> np.ndarray:
        """What each word gives to the mean that is its text's vector."""
        return self._layers(sentences).mean(axis=1)

    def _whitened(self, means: np.ndarray) -> np.ndarray:
        return (means - self._centre) @ self._whitening

    def _means(self, sentences: list[list[str]], sizes: np.ndarray) -> np.ndarray:
        """Average the words' vectors over each run of so many words."""
        vectors = self._shares(sentences)
        sums = row_sums(vectors, offsets_of(sizes), np.arange(len(vectors)))
        return sums / np.maximum(sizes, 1, dtype=np.float32)[:, None]

    def _examples(self) -> Sequence[str]:
        self._require_fitted()
        return self._kept or super()._examples()

    def _similar_kept(self, text: str, k: int) -> Matches:
        return ranked(self._examples(), self._kept_vectors, self.encode([text]), k)

    def _settled(self, lines: Sequence[str]) -> tuple[Self, Style]:
        """A view with the preset's sizes, and the text's style, where those were left open."""
        style, preset = Style.of(lines, self.tokens, self.lowercase), self._presets[self.preset]
        if self.tokens == "auto" and style.tokenized:
            progress.note("The text looks tokenized, so words are split only at spaces.")
        sizes = {name: size for name, size in preset.items() if getattr(self, name) is None}
        return self._with(**sizes | style.options), style

    def _read(self, documents: list[list[str]], style: Style) -> list[list[list[str]]]:
        """Split each document into sentences of words, and learn the vocabulary from those."""
        lines = [[style.sentences(line) for line in document] for document in documents]
        sizes = [sum(map(len, sentences)) for sentences in chain(*lines)]
        split = [list(chain(*document)) for document in lines]
        rows = rows_of_words(documents, offsets_of(sizes))
        self._units = self._vocabulary(Words.of(list(chain(*split))), rows, style)
        return split

    def _vocabulary(
        self, words: Words, rows: np.ndarray, style: Style, also: Sequence[str] = ()
    ) -> Units:
        units = words.vocabulary(style.tokenizer, rows, self.min_count, self.max_features, also)
        if not units.words:
            raise FirthError(f"No word occurs {self.min_count} times. Lower {flag('min_count')}.")
        return units

    def _start(self, network: Any, inputs: Any) -> list[np.ndarray]:
        """Set any weights that are not random. Returns what a checkpoint must match."""
        return []

    def _learn(
        self, data: Any, written: Sequences, words: int, rows: np.ndarray, checkpoint: Checkpoint
    ) -> None:
        """Train on some rows of the data, to write `words` words. The last rows are held out."""
        spare = int(min(len(rows) * _HELD_OUT_SHARE, _MOST_HELD_OUT))
        if len(rows) < _LEAST_TO_HOLD_OUT:
            spare = 0
        rows, held = np.split(rows, [len(rows) - spare])
        counts = np.append(np.bincount(written.ids[:, 0], minlength=words), len(written))
        objective = nn.decoding.NextWord(
            data, rows, held, counts, self.batch_size, self.negatives or 1
        )
        epochs = min(self._usual_epochs, -(-self._usual_words // len(written.ids)))
        vars(self).update(self._pace(objective.steps, epochs=epochs, least_steps=300))
        with self._training() as network:
            network.output.start_at(counts)
            identity = [written.ids, written.offsets, rows, *self._start(network, data)]
            self._keep(network, self._train(network, objective, checkpoint, identity))

    def _adopt(self, model: Self, sentences: list[list[str]]) -> Self:
        """Take what a settled view has learned, and keep some of its sentences."""
        options = {name: getattr(model, name) for name, o in self._options().items() if o.saved}
        vars(self).update(vars(model) | self.get_params())
        self._sentences = len(sentences)
        self._end_fit(**options)
        order = np.random.default_rng(self.seed).permutation(len(sentences))
        sample = [sentences[i] for i in order[: max(self.examples, _SAMPLE)]]
        runs = [sample[at : at + 1000] for at in range(0, len(sample), 1000)]
        means = np.vstack([self._means(run, np.array([len(s) for s in run])) for run in runs])
        self._centre, self._whitening = _whitening_of(means)
        tokenized = self._units.tokenizer.spaces_only
        kept = {joined(words, tokenized): i for i, words in enumerate(sample[: self.examples])}
        self._kept = Strings.of(kept)
        self._kept_vectors: Matrix = Quantized.of(self._whitened(means[list(kept.values())]))
        return self

    def _state(self) -> State:
        return self._network_state() | {
            "units": self._units.state(),
            "sentences": self._sentences,
            "centre": self._centre,
            "whitening": self._whitening,
            "examples": self._kept.state(),
            "example_vectors": matrix_state(self._kept_vectors),
        }

    def _restore(self, state: State) -> None:
        self._end_fit()
        self._units, self._sentences = Units.restore(state["units"]), int(state["sentences"])
        require(self._units.words and not self._units.ngrams, "its units are not single")
        self._kept, width = Strings.restore(state["examples"]), self._shape[1]
        self._centre = checked(state["centre"], np.float32, width)
        self._whitening = checked(state["whitening"], np.float32, width, width)
        self._kept_vectors = restore_matrix(state["example_vectors"], len(self._kept), width)
        self._restore_network(state)


def _whitening_of(means: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The centre, and a map that evens out the variance; the more so, the more rows there are.

    States all point much the same way, and vary most in a few ways, which would drown the rest.
    """
    centre = means.sum(axis=0) / np.float32(len(means) + 1)
    centred = (means - centre).astype(float)
    variances, axes = np.linalg.eigh(centred.T @ centred / len(means))
    floor = variances.mean() * (0.1 + (1000 / len(means)) ** 2) + 1e-12
    return centre, (axes / np.sqrt(variances + floor) @ axes.T).astype(np.float32)
