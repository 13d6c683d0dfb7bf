"""The features of rows that are more than one text."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, Self

import numpy as np

from firth.classify.features import pairs
from firth.classify.features.fields import Field
from firth.classify.features.ngrams import Features
from firth.classify.features.symbols import Conjunctions, conjoined
from firth.classify.inputs import Inputs
from firth.core.model import Encoder
from firth.core.modelfile import State, require
from firth.encode.bag import Bag
from firth.encode.rows import Rows
from firth.vectors.search import unit

_COLUMN_LENGTH = 0.5  # of a column's own words in a row, where those of all columns have 1


@dataclass(frozen=True)
class ColumnFeatures(Features):
    """Several texts are read as one, and then each by itself, so that a short one counts."""

    inputs: Inputs
    fields: list[Field]

    @classmethod
    def fit_columns(
        cls, bag: Bag, encoder: Encoder | None, rows: list[str], threads: int | None, inputs: Inputs
    ) -> tuple[Self, Rows]:
        columns, count = inputs.split(rows), len(inputs.texts)
        fields = list(map(Field.fit, columns[count:]))
        if inputs.pair:
            bag._fit_rows(columns[0] + columns[1], owners=np.tile(np.arange(len(rows)), 2))
            features = cls(bag, encoder and encoder._on(None), None, inputs, fields)
            return features, features.rows(rows, threads)
        whole, first = Features.fit(bag, encoder, _whole(columns[:count]), threads)
        features = cls(whole.bag, whole.encoder, whole.centre, inputs, fields)
        return features, reduce(Rows.beside, features._rest(columns), first)

    def rows(self, texts: list[str], threads: int | None = None) -> Rows:
        columns = self.inputs.split(texts)
        if not self.inputs.pair:
            first = super().rows(_whole(columns[: len(self.inputs.texts)]), threads)
            return reduce(Rows.beside, self._rest(columns), first)
        first = pairs.pair_rows(self.bag, *columns[:2])
        if self.encoder is not None:
            vectors = self.encoder._on(threads).encode(columns[0] + columns[1])
            vectors = vectors if isinstance(vectors, np.ndarray) else vectors.toarray()
            first = first.beside(pairs.encoded_rows(*np.split(unit(vectors), 2)))
        return reduce(Rows.beside, self._rest(columns), first)

    def _rest(self, columns: list[list[str]]) -> list[Rows]:
        count = len(self.inputs.texts)
        own = [] if count == 1 or self.inputs.pair else map(self._words, columns[:count])
        return [
            *own,
            *(f.rows(cells) for f, cells in zip(self.fields, columns[count:], strict=True)),
        ]

    def _words(self, texts: list[str]) -> Rows:
        rows, width = self.bag._rows(texts), self.bag._word_count or self.counted
        rows = rows.filtered(rows.columns < width)
        return replace(rows, values=rows.values * np.float32(_COLUMN_LENGTH), width=width)

    @cached_property
    def width(self) -> int:
        return self.rows([""]).width

    def state(self) -> State:
        own = {"inputs": vars(self.inputs), "fields": [field.state() for field in self.fields]}
        return super().state() | own


def fit_features(
    bag: Bag, encoder: Encoder | None, rows: list[Any], threads: int | None, inputs: Inputs
) -> tuple[Features, Rows]:
    if inputs.symbols:
        return Conjunctions.fit(bag, None, list(map(conjoined, rows)))
    if inputs.plain:
        return Features.fit(bag, encoder, rows, threads)
    return ColumnFeatures.fit_columns(bag, encoder, rows, threads, inputs)


def restore_features(state: State) -> Features:
    whole = (Conjunctions if state.get("conjunctions") else Features).restore(state)
    if not (saved := state.get("inputs")):
        return whole
    inputs, fields = Inputs.restore(saved), list(map(Field.restore, state["fields"]))
    require(len(fields) == len(inputs.fields), "it lacks columns")
    return ColumnFeatures(whole.bag, whole.encoder, whole.centre, inputs, fields)


def _whole(columns: list[list[str]]) -> list[str]:
    return list(map("\n".join, zip(*columns, strict=True)))
