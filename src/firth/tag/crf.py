"""The default tagger: a linear-chain conditional random field."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from firth import kernels
from firth.core import limits, progress
from firth.core.aligned import padded, padded_copy
from firth.core.errors import FirthError, flag
from firth.core.model import WordEncoder
from firth.core.modelfile import State, checked, require
from firth.core.strings import offsets_of
from firth.encode.rows import Rows
from firth.tag.decoding import Lattice
from firth.tag.dense import ContextFeatures, PieceFeatures, VectorFeatures
from firth.tag.features import TEMPLATES, feature_keys
from firth.tag.tagset import TagSet
from firth.text.keytable import KeyTable
from firth.text.words import Words
from firth.vectors.vectors import Vectors

_MARGIN = 2.0
_START = 1.0  # AdaGrad's first sum of squares, which keeps a rare feature's first step small
_SMALL = 0.02  # a weight below this is not saved
_CERTAIN = 1000.0  # added to the score of a tag that is given
_JOB = 2000  # sentences between two chances to see Ctrl-C


@dataclass(frozen=True)
class CRF:
    keys: np.ndarray  # of the features, in the order of the weights; any vectors' come after
    weights: Rows  # features by states
    transitions: np.ndarray
    embedded: VectorFeatures | None
    encoded: ContextFeatures | None
    pieces: PieceFeatures | None

    def scores(self, words: Words, threads: int | None = None) -> np.ndarray:
        ids = np.stack(list(feature_keys(words, self._table.find)), axis=1)
        encoded = self.encoded and replace(self.encoded, encoder=self.encoded.encoder._on(threads))
        scores = _rows(ids, len(self.keys), words, self.embedded, encoded).times(self._dense)
        if self.pieces:
            scores += self.pieces.times(words, self._dense[-self.pieces.width :])
        return scores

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
        return {
            "keys": self.keys,
            "weights": vars(self.weights),
            "transitions": self.transitions[:, : len(self.transitions)],
            "embedded": self.embedded and vars(self.embedded),
            "encoded": self.encoded and vars(self.encoded),
            "pieces": self.pieces and self.pieces.state(),
        }

    @classmethod
    def restore(cls, state: State, states: int) -> Self:
        keys, weights = (
            checked(state["keys"], np.uint64, None),
            Rows.restore(state["weights"], states),
        )
        embedded = state["embedded"] and VectorFeatures.restore(state["embedded"])
        encoded = ContextFeatures.restore(state["encoded"]) if state.get("encoded") else None
        pieces = PieceFeatures.restore(state["pieces"]) if state.get("pieces") else None
        wanted = len(keys) + sum(part.width for part in (embedded, encoded, pieces) if part)
        require(len(weights) == wanted, "its weights do not match its features")
        transitions = checked(state["transitions"], np.float32, states + 1, states + 1)
        return cls(keys, weights, padded_copy(transitions), embedded, encoded, pieces)


class Training:
    """Goes an epoch at a time, so that held-out sentences can be scored and then learned from."""

    def __init__(
        self,
        words: Words,
        gold: np.ndarray,
        tagset: TagSet,
        vectors: Vectors | None,
        encoder: WordEncoder | None,
        pieces: PieceFeatures | None,
        seed: int,
    ) -> None:
        self._offsets, self._random, self._tagset = (
            words.offsets,
            np.random.default_rng(seed),
            tagset,
        )
        self._untagged = gold < 0
        self._gold = np.where(self._untagged, np.int32(tagset.outside or 0), gold)
        self._dense = (
            None if vectors is None else VectorFeatures.of(vectors),
            None if encoder is None else ContextFeatures.of(encoder, words),
            pieces,
        )
        entries = len(TEMPLATES) + sum(part.width for part in self._dense if part)
        remedy = "Train on fewer sentences, or with fewer tags."
        limits.require_memory(24 * entries * len(gold), "Training this tagger", remedy)
        ids, self._keys = _numbered(words)
        self._rows = _rows(ids, len(self._keys), words, *self._dense)
        size = len(tagset.states) + 1
        limits.require_memory(10 * self._rows.width * (size + 7), "Training this tagger", remedy)
        longest = int(np.diff(words.offsets).max())
        room = [padded(rows, size) for rows in (longest, longest, 2, size, size)]
        self._work = kernels.chain.Work(*[*room, np.zeros(longest * entries, np.float32)])

    def epochs(
        self, sentences: Callable[[int], np.ndarray], count: int, rate: float, dropout: float
    ) -> Iterator[int]:
        """Train from nothing, and yield each epoch's number as it ends.

        `sentences` gives those of each epoch.
        """
        size = len(self._tagset.states) + 1
        weights = padded(self._rows.width, size)
        self._chain = kernels.chain.Chain(
            weights,
            np.full((len(weights), weights.shape[1] // 8), _START, np.float32),
            padded(size, size),
            padded(size, size) + np.float32(_START),
            self._tagset.allowed,
        )
        for epoch in range(count):
            own = self._guessed(sentences(epoch), trained=epoch > 0)
            pace = rate * min(1, 2 * (1 - epoch / count))
            self._epoch(own, pace, dropout, f"epoch {epoch + 1}/{count}")
            yield epoch

    def _guessed(self, sentences: np.ndarray, *, trained: bool) -> np.ndarray:
        """Give untagged words the tags that now seem best; at first, leave out their sentences."""
        if not self._untagged.any():
            return sentences
        partial = np.logical_or.reduceat(self._untagged, self._offsets[:-1])
        if not trained:
            return sentences if partial[sentences].all() else sentences[~partial[sentences]]
        tokens = np.repeat(partial, lengths := np.diff(self._offsets))
        scores, transitions = self.scores(tokens)
        tagged = np.flatnonzero(~self._untagged[tokens])
        scores[tagged, self._gold[tokens][tagged]] += _CERTAIN
        lattice = Lattice(scores, offsets_of(lengths[partial]), transitions, self._tagset)
        self._gold[tokens] = lattice.best()
        return sentences

    def _epoch(self, sentences: np.ndarray, rate: float, dropout: float, name: str) -> None:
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
                    raise FirthError(
                        f"Training diverged, so nothing was saved. Lower {flag('rate')}."
                    )
                advance(len(part), loss / np.diff(self._offsets)[part].sum())

    def scores(self, tokens: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the scores of the tokens marked True, and the transitions."""
        return self._rows.take(tokens).times(self._chain.weights), self._chain.transitions.copy()

    def result(self) -> CRF:
        """Return the model, without the features that have come to nothing, which are most."""
        weights, states = self._chain.weights, len(self._chain.transitions) - 1
        # In the order in which they first came, the keys would follow the training sentences.
        used = np.flatnonzero(np.abs(weights[: len(self._keys)]).max(axis=1) >= _SMALL)
        used = used[np.argsort(self._keys[used])]
        weights = np.vstack([weights[used], weights[len(self._keys) :]])
        large = np.abs(weights) >= _SMALL
        large[len(used) :] = True
        large[:, states:] = False
        sizes = np.count_nonzero(large, axis=1)
        columns = (np.flatnonzero(large) % weights.shape[1]).astype(np.int32)
        rows = Rows(offsets_of(sizes[sizes > 0]), columns, weights[large], states)
        keys = self._keys[used[sizes[: len(used)] > 0]]
        return CRF(keys, rows, self._chain.transitions, *self._dense)


def _numbered(words: Words) -> tuple[np.ndarray, np.ndarray]:
    """Tokens by templates of feature ids, or -1; and each feature's key."""
    ids: Any = np.empty((len(TEMPLATES), len(words.ids)), np.int32)
    keys, first = [], 0
    for row, template, features in zip(ids, TEMPLATES, feature_keys(words), strict=True):
        numbers, new = KeyTable().add(features)
        # A pair seen once is seldom seen again, and there are more of them than of all the rest.
        kept = np.bincount(numbers) >= (2 if len(template) > 1 else 1)
        row[:] = np.where(kept, first + np.cumsum(kept) - 1, -1)[numbers]
        keys.append(features[new[kept]])
        first += len(keys[-1])
    return np.ascontiguousarray(ids.T), np.concatenate(keys)


def _rows(
    ids: np.ndarray,
    width: int,
    words: Words,
    *dense: VectorFeatures | ContextFeatures | PieceFeatures | None,
) -> Rows:
    known = ids >= 0
    columns, starts = ids[known], offsets_of(known.sum(axis=1, dtype=np.int32))
    rows = Rows(starts, columns, np.ones(len(columns), np.float32), width)
    for part in filter(None, dense):
        rows = rows.beside(part.rows(words))
    return rows
