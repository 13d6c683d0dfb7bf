"""The linear tagger's dense features: vectors of words, of pieces, and of words in context."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Self

import numpy as np

from firth.core.aligned import padded_copy
from firth.core.model import WordEncoder
from firth.core.modelfile import State, checked, require
from firth.core.strings import offsets_of
from firth.encode.rows import Rows
from firth.pretrained.folder import network_for
from firth.pretrained.pieces import Pieces, valid
from firth.pretrained.transformer import Transformer
from firth.text.words import Words
from firth.vectors.quantized import Matrix, Quantized, matrix_state, restore_matrix
from firth.vectors.search import unit
from firth.vectors.vectors import Vectors

_OWN_DIRECTIONS, _NEIGHBOUR_DIRECTIONS = 100, 24  # of the word vectors, the strongest first
_VECTOR_LENGTH = 3.0
_PIECE_DIRECTIONS, _PIECE_NEIGHBOUR_DIRECTIONS, _PIECE_LENGTH = 192, 32, 4.0
_MOST_REMEMBERED = 100_000  # words whose pieces are kept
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
class PieceFeatures:
    """A transformer's own embeddings, which know names that no tagged sentence has.

    A word has the mean of its pieces', and in fewer dimensions so have its two neighbours.
    """

    pieces: Pieces
    table: Matrix

    @classmethod
    def of(cls, transformer: Transformer) -> Self | None:
        if (network := network_for(transformer.config)) is None:
            return None
        table = transformer.weights[network.table].astype(np.float32)  # whatever each row's scale
        centre, directions = _strongest(table[:: len(table) // _SAMPLE + 1], _PIECE_DIRECTIONS)
        table = unit((unit(table) - centre) @ directions) * np.float32(_PIECE_LENGTH)
        return cls(transformer.pieces, Quantized.of(table))

    @property
    def width(self) -> int:
        return self.table.shape[1] + 2 * min(self.table.shape[1], _PIECE_NEIGHBOUR_DIRECTIONS)

    def rows(self, words: Words) -> Rows:
        own = self._vectors(words)
        near = [own[:, :_PIECE_NEIGHBOUR_DIRECTIONS][words.around(place)] for place in (-1, 1)]
        return Rows.of(np.hstack([own[words.ids], *near]))

    def times(self, words: Words, weights: np.ndarray) -> np.ndarray:
        """Multiply the rows by some weights, with the work done once for each distinct word."""
        own = self._vectors(words)
        parts = np.split(weights, [own.shape[1], (own.shape[1] + len(weights)) // 2])
        return sum(  # type: ignore[return-value]
            Rows.of(own[:, : len(part)]).times(padded_copy(part))[words.around(place)]
            for place, part in zip((0, -1, 1), parts, strict=True)
        )

    def _vectors(self, words: Words) -> np.ndarray:
        """Give each distinct word a row, and the edges of a sentence two more."""
        ids = list(map(self._ids, words.distinct))
        lengths = np.array(list(map(len, ids)))
        sums = np.add.reduceat(self.table[np.concatenate(ids)], offsets_of(lengths)[:-1])
        return np.pad(sums / lengths[:, None].astype(np.float32), [(0, 2), (0, 0)])

    @cached_property
    def _ids(self) -> Callable[[str], list[int]]:
        tokenizer, rows = self.pieces.tokenizer, len(self.table)

        @lru_cache(_MOST_REMEMBERED)
        def ids(word: str) -> list[int]:
            # The names in a headline are known in their usual case.
            word = word.title() if word.isupper() and len(word) > 3 else word
            own = tokenizer.encode(f" {valid(word)}", add_special_tokens=False).ids
            return [i for i in own if i < rows] or [0]

        return ids

    def __getstate__(self) -> State:
        return {"pieces": self.pieces, "table": self.table}

    def state(self) -> State:
        return {"pieces": self.pieces.state(), "table": matrix_state(self.table)}

    @classmethod
    def restore(cls, state: State) -> Self:
        table = restore_matrix(state["table"], None, None)
        require(len(table), "it has no pieces")
        return cls(Pieces.restore(state["pieces"]), table)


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
