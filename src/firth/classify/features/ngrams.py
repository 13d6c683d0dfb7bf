"""A classifier's features: a bag of n-grams, and perhaps another encoder's columns after it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from firth.core.model import Encoder, Facts, Matrix, encoder_facts
from firth.core.modelfile import State, checked, require
from firth.encode.bag import Bag
from firth.encode.rows import Rows
from firth.vectors.search import unit

# The length of an encoder's part of a row, where the bag's part has length 1.
_ENCODER_LENGTH = 0.5


@dataclass(frozen=True)
class Features:
    bag: Bag
    encoder: Encoder | None
    centre: np.ndarray | None  # the mean of a dense encoder's training rows

    @classmethod
    def fit(
        cls, bag: Bag, encoder: Encoder | None, texts: list[str], threads: int | None = None
    ) -> tuple[Self, Rows]:
        rows = bag._fit_rows(texts, copies=1.3)  # one with a bias, and the held-out rows
        if encoder is None:
            return cls(bag, None, None), rows
        encoded, centre = encoder._on(threads).encode(texts), None
        if isinstance(encoded, np.ndarray):
            centre = encoded.sum(axis=0) / max(1, np.count_nonzero(encoded.any(axis=1)))
        features = cls(bag, encoder._on(None), centre)
        return features, rows.beside(features._scaled(encoded))

    def rows(self, texts: list[str], threads: int | None = None) -> Rows:
        rows = self.bag._rows(texts)
        if self.encoder is None:
            return rows
        return rows.beside(self._scaled(self.encoder._on(threads).encode(texts)))

    def _scaled(self, encoded: Matrix) -> Rows:
        if self.centre is not None:  # mean word vectors all point much the same way
            encoded = unit(encoded - self.centre) * encoded.any(axis=1, keepdims=True)
        rows = Rows.of(encoded)
        lengths = np.repeat(np.sqrt(rows.sums(rows.values**2)), rows.sizes)
        rows.values[:] *= _ENCODER_LENGTH / np.maximum(lengths, 1e-30)
        return rows

    def vectors(self, rows: Rows) -> np.ndarray | None:
        """Return a dense encoder's part of rows as unit vectors, turned back to their centre."""
        if self.centre is None:
            return None
        first, width, parts = self.counted, len(self.centre), []
        for run in rows.runs():
            at = np.flatnonzero((first <= run.columns) & (run.columns < first + width))
            own = Rows(
                np.searchsorted(at, run.starts), run.columns[at] - first, run.values[at], width
            )
            turned = own.to_dense()
            turned[own.sizes > 0] += _ENCODER_LENGTH * unit(self.centre)
            parts.append(unit(turned))
        return np.vstack(parts)

    @property
    def counted(self) -> int:
        """How many columns are the bag's."""
        return len(self.bag._idf)

    @cached_property
    def width(self) -> int:
        return self.counted + (0 if self.encoder is None else self.encoder.describe()["dim"])

    @cached_property
    def is_word(self) -> np.ndarray:
        """For each column, whether it is a word n-gram."""
        return np.arange(self.width) < self.bag._word_count

    @cached_property
    def is_unigram(self) -> np.ndarray:
        return np.pad(self.bag._is_single, (0, self.width - self.counted))

    @cached_property
    def _telling(self) -> np.ndarray:
        """For each column, whether it counts as evidence: not punctuation, nor a few letters."""
        return np.pad(self.bag._is_telling, (0, self.width - self.counted), constant_values=True)

    def evidence(self, texts: list[str], rows: Rows) -> np.ndarray:
        """Mark the texts that have a known word, or most of one. Marks count if alone."""
        evidence = rows.sizes > 0
        doubtful = evidence.copy()
        doubtful[evidence] = ~self._telling[
            rows.columns[rows.starts[:-1][evidence]]
        ]  # the first settles most
        for i in np.flatnonzero(doubtful):
            columns = rows.columns[rows.starts[i] : rows.starts[i + 1]]
            evidence[i] = self._telling[columns].any() or not any(map(str.isalnum, texts[i]))
        return evidence

    def vocabulary(self, most: int = 20_000) -> list[str]:
        """List the commonest word n-grams, or if there are none, character n-grams."""
        names = self.bag._commonest(most)
        return [name for name in names if not {"\x02", "\x03"} & set(name)]

    def names(self) -> list[str]:
        """Name each of the bag's columns. One that is saved only as a hash has an empty name."""
        return self.bag._names_in([])

    def spelled(self, row: Any) -> str:
        """Return the text whose n-grams a row's features are."""
        return row

    def facts(self) -> Facts:
        return {"features": self.width} | encoder_facts(self.encoder)

    def state(self) -> State:
        return {"bag": self.bag, "encoder": self.encoder, "centre": self.centre}

    @classmethod
    def restore(cls, state: State) -> Self:
        features = cls(state["bag"], state["encoder"], state["centre"])
        sound = isinstance(features.bag, Bag) and isinstance(features.encoder, Encoder | None)
        require(sound and not features.bag.buckets, "its features are of the wrong kind")
        if features.centre is not None:
            checked(features.centre, np.floating, features.width - features.counted)
        return features
