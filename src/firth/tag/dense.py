"""The linear tagger's dense features: word vectors, and an encoder's vectors for each word."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from firth.core.model import WordEncoder
from firth.core.modelfile import State, checked, require
from firth.encode.rows import Rows
from firth.text.words import Words
from firth.vectors.search import unit
from firth.vectors.vectors import Vectors

_OWN_DIRECTIONS, _NEIGHBOUR_DIRECTIONS = 100, 24  # of the word vectors, the strongest first
_VECTOR_LENGTH = 3.0
_LAYER_DIRECTIONS, _LAYER_LENGTH = 128, 3.0
_SAMPLE = 20_000  # vectors from which to find the strongest directions
_WORDS_AT_ONCE = 20_000


def _strongest(sample: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The centre of some vectors, and the directions in which they vary most."""
    sample = unit(sample).astype(float)
    centre = sample.mean(axis=0)
    directions = np.linalg.eigh((sample - centre).T @ (sample - centre))[1][:, ::-1]
    return centre.astype(np.float32), np.ascontiguousarray(directions[:, :most], np.float32)


@dataclass(frozen=True)
class VectorFeatures:
    """A word's vector, and in fewer dimensions those of its two neighbours."""

    vectors: Vectors
    centre: np.ndarray
    directions: np.ndarray

    @classmethod
    def of(cls, vectors: Vectors) -> Self:
        sample = vectors._matrix[: min(len(vectors), _SAMPLE)]
        return cls(vectors, *_strongest(sample, _OWN_DIRECTIONS))

    @property
    def width(self) -> int:
        return self.directions.shape[1] + 2 * min(self.directions.shape[1], _NEIGHBOUR_DIRECTIONS)

    def rows(self, words: Words) -> Rows:
        vectors, known = self.vectors._lookup([self.vectors._cased(w) for w in words.distinct])
        own = (unit(vectors) - self.centre) @ self.directions * known[:, None] * _VECTOR_LENGTH
        own = np.pad(own, [(0, 2), (0, 0)]).astype(np.float32)
        near = [own[:, :_NEIGHBOUR_DIRECTIONS][words.around(place)] for place in (-1, 1)]
        return Rows.of(np.hstack([own[words.ids], *near]))

    @classmethod
    def restore(cls, state: State) -> Self:
        vectors = state["vectors"]
        require(isinstance(vectors, Vectors), "its vectors are of the wrong kind")
        centre = checked(state["centre"], np.float32, vectors.dim)
        return cls(vectors, centre, checked(state["directions"], np.float32, vectors.dim, None))


@dataclass(frozen=True)
class ContextFeatures:
    """An encoder's layers side by side. Weights for each do the work of a weighted sum."""

    encoder: WordEncoder
    centres: np.ndarray  # layers by width
    directions: np.ndarray  # layers by width by fewer

    @classmethod
    def of(cls, encoder: WordEncoder, words: Words) -> Self:
        sentences = words.sentences()
        sample = encoder._layers(sentences[:: len(words.ids) // _SAMPLE + 1])
        axes = (_strongest(layer, _LAYER_DIRECTIONS) for layer in sample.swapaxes(0, 1))
        return cls(encoder, *map(np.stack, zip(*axes, strict=True)))

    @property
    def width(self) -> int:
        return len(self.directions) * self.directions.shape[2]

    def rows(self, words: Words) -> Rows:
        sentences, runs = words.sentences(), words.offsets[:-1] // _WORDS_AT_ONCE
        parts = np.split(np.arange(len(runs)), np.flatnonzero(np.diff(runs)) + 1)
        return Rows.stacked(self._rows([sentences[i] for i in part]) for part in parts)

    def _rows(self, sentences: list[list[str]]) -> Rows:
        layers = (unit(self.encoder._layers(sentences)) - self.centres).swapaxes(0, 1)
        return Rows.of(np.hstack([*(layers @ self.directions)]) * _LAYER_LENGTH)

    @classmethod
    def restore(cls, state: State) -> Self:
        encoder = state["encoder"]
        require(isinstance(encoder, WordEncoder), "its encoder is of the wrong kind")
        centres = checked(state["centres"], np.float32, *encoder._shape)
        return cls(encoder, centres, checked(state["directions"], np.float32, *centres.shape, None))
