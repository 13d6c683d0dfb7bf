"""The default tagger: a linear-chain conditional random field."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from firth import kernels
from firth.core import limits, progress
from firth.core.aligned import padded, padded_copy
from firth.core.errors import FirthError
from firth.core.modelfile import State, checked, require
from firth.core.strings import offsets_of
from firth.encode.rows import Rows
from firth.tag.features import TEMPLATES, Words, feature_keys
from firth.tag.tagset import TagSet
from firth.text.keytable import KeyTable
from firth.vectors.search import unit
from firth.vectors.vectors import Vectors

_MARGIN = 2.0
_START = 1.0  # AdaGrad's first sum of squares, which keeps a rare feature's first step small
_SMALL = 0.02  # a weight below this is not saved
_OWN_DIRECTIONS, _NEIGHBOUR_DIRECTIONS = 100, 24  # of the word vectors, the strongest first
_VECTOR_LENGTH = 3.0
_JOB = 2000  # sentences between two chances to see Ctrl-C


@dataclass(frozen=True)
class VectorFeatures:
    """A word's vector, and in fewer dimensions those of its two neighbours."""

    vectors: Vectors
    centre: np.ndarray
    directions: np.ndarray

    @classmethod
    def of(cls, vectors: Vectors) -> Self:
        sample = unit(vectors._matrix[: min(len(vectors), 20_000)]).astype(float)
        centre = sample.mean(axis=0)
        directions = np.linalg.eigh((sample - centre).T @ (sample - centre))[1][:, ::-1]
        kept = np.ascontiguousarray(directions[:, :_OWN_DIRECTIONS], np.float32)
        return cls(vectors, centre.astype(np.float32), kept)

    @property
    def width(self) -> int:
        return self.directions.shape[1] + 2 * min(self.directions.shape[1], _NEIGHBOUR_DIRECTIONS)

    def rows(self, words: Words) -> Rows:
        found, known = self.vectors._lookup([self.vectors._cased(w) for w in words.distinct])
        own = (unit(found) - self.centre) @ self.directions * known[:, None] * _VECTOR_LENGTH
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
class CRF:
    keys: np.ndarray  # of the features, in the order of the weights; any vectors' come after
    weights: Rows  # features by states
    transitions: np.ndarray
    embedded: VectorFeatures | None

    def scores(self, words: Words) -> np.ndarray:
        ids = np.stack(list(feature_keys(words, self._table.find)), axis=1)
        return _rows(ids, len(self.keys), words, self.embedded).times(self._dense)

    @cached_property
    def _table(self) -> KeyTable:
        table = KeyTable(len(self.keys))
        table.add(self.keys)
        return table

    @cached_property
    def _dense(self) -> np.ndarray:
        size = 4 * len(self.weights) * self.transitions.shape[1]
        limits.require_memory(size, "This tagger", "Use a machine with more.")
        dense = padded(len(self.weights), self.transitions.shape[1])
        dense[self.weights.row_of_entries, self.weights.columns] = self.weights.values
        return dense

    def state(self) -> State:
        embedded = self.embedded and vars(self.embedded)
        return {
            "keys": self.keys,
            "weights": vars(self.weights),
            "transitions": self.transitions[:, : len(self.transitions)],
            "embedded": embedded,
        }

    @classmethod
    def restore(cls, state: State, states: int) -> Self:
        keys, weights = (
            checked(state["keys"], np.uint64, None),
            Rows.restore(state["weights"], states),
        )
        embedded = state["embedded"] and VectorFeatures.restore(state["embedded"])
        wanted = len(keys) + (embedded.width if embedded else 0)
        require(len(weights) == wanted, "its weights do not match its features")
        transitions = checked(state["transitions"], np.float32, states + 1, states + 1)
        return cls(keys, weights, padded_copy(transitions), embedded)


class Training:
    """Goes an epoch at a time, so that held-out sentences can be scored and then learned from."""

    def __init__(
        self, words: Words, gold: np.ndarray, tagset: TagSet, vectors: Vectors | None, seed: int
    ) -> None:
        self._offsets, self._gold, self._random = words.offsets, gold, np.random.default_rng(seed)
        self._embedded = None if vectors is None else VectorFeatures.of(vectors)
        entries = len(TEMPLATES) + (self._embedded.width if self._embedded else 0)
        remedy = "Train on fewer sentences, or with fewer tags."
        limits.require_memory(24 * entries * len(gold), "Training this tagger", remedy)
        ids, self._keys = _numbered(words)
        self._rows = _rows(ids, len(self._keys), words, self._embedded)
        size = len(tagset.states) + 1
        limits.require_memory(10 * self._rows.width * (size + 7), "Training this tagger", remedy)
        weights, longest = padded(self._rows.width, size), int(np.diff(words.offsets).max())
        self._chain = kernels.chain.Chain(
            weights,
            np.full((len(weights), weights.shape[1] // 8), _START, np.float32),
            padded(size, size),
            padded(size, size) + np.float32(_START),
            tagset.allowed,
        )
        room = [padded(rows, size) for rows in (longest, longest, 2, size, size)]
        self._work = kernels.chain.Work(*[*room, np.zeros(longest * entries, np.float32)])

    def epoch(self, sentences: np.ndarray, rate: float, dropout: float, name: str) -> None:
        order, spare = self._random.permutation(sentences), 1 << 16
        # One long mask, entered at a random place, costs far less than a draw for each feature.
        draws = self._random.random(len(self._work.kept) + spare, np.float32)
        masks = (draws >= dropout) / np.float32(1 - dropout)
        with progress.task(name, len(order), "sentences") as advance:
            for at in range(0, len(order), _JOB):
                part = order[at : at + _JOB]
                loss = kernels.chain.train(
                    self._rows.arrays, self._offsets, self._gold, part, self._chain, self._work,
                    masks, self._random.integers(spare, size=len(part)), np.float32(rate),
                    np.float32(_MARGIN),
                )  # fmt: skip
                if not np.isfinite(loss):
                    raise FirthError("Training diverged, so nothing was saved. Lower --rate.")
                advance(len(part), loss / np.diff(self._offsets)[part].sum())

    def scores(self, tokens: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of the tokens marked True; and the transitions."""
        return self._rows.take(tokens).times(self._chain.weights), self._chain.transitions

    def result(self) -> CRF:
        """Without the features that have come to nothing, which are most."""
        weights, states = self._chain.weights, len(self._chain.transitions) - 1
        large = np.abs(weights) >= _SMALL
        large[len(self._keys) :] = True
        large[:, states:] = False
        sizes = np.count_nonzero(large, axis=1)
        columns = (np.flatnonzero(large) % weights.shape[1]).astype(np.int32)
        rows = Rows(offsets_of(sizes[sizes > 0]), columns, weights[large], states)
        keys = self._keys[sizes[: len(self._keys)] > 0]
        return CRF(keys, rows, self._chain.transitions, self._embedded)


def _numbered(words: Words) -> tuple[np.ndarray, np.ndarray]:
    """Tokens by templates of feature ids, or -1; and each feature's key."""
    ids: Any = np.empty((len(TEMPLATES), len(words.ids)), np.int32)
    keys, first = [], 0
    for row, template, found in zip(ids, TEMPLATES, feature_keys(words), strict=True):
        numbers, new = KeyTable().add(found)
        # A pair seen once is seldom seen again, and there are more of them than of all the rest.
        kept = np.bincount(numbers) >= (2 if len(template) > 1 else 1)
        row[:] = np.where(kept, first + np.cumsum(kept) - 1, -1)[numbers]
        keys.append(found[new[kept]])
        first += len(keys[-1])
    return np.ascontiguousarray(ids.T), np.concatenate(keys)


def _rows(ids: np.ndarray, width: int, words: Words, embedded: VectorFeatures | None) -> Rows:
    known = ids >= 0
    columns, starts = ids[known], offsets_of(known.sum(axis=1, dtype=np.int32))
    rows = Rows(starts, columns, np.ones(len(columns), np.float32), width)
    return rows.beside(embedded.rows(words)) if embedded else rows
