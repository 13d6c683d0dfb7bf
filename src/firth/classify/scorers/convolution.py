"""The student's network, as it is saved and run: plain arrays, on the kernels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from firth import kernels
from firth.classify.scorer import Placement, Scored, Scorer
from firth.core.aligned import padded, padded_copy
from firth.core.modelfile import State, checked, require
from firth.core.strings import offsets_of
from firth.encode.static.lookup import Lookup
from firth.text.sequences import Sequences
from firth.vectors.quantized import Matrix, matrix_state, restore_matrix


def marked(lookup: Lookup, texts: list[str]) -> Sequences:
    """Look texts up, between marks for the start and the end, which are the last two rows."""
    rows = lookup.rows(texts)
    marks = np.tile([len(lookup), len(lookup) + 1], len(texts))
    ids = np.insert(rows.ids[:, 0], np.repeat(rows.offsets, 2)[1:-1], marks)
    return Sequences(ids[:, None], offsets_of(rows.lengths + 2))


def telling_rows(lookup: Lookup) -> np.ndarray:
    """Mark the rows that are evidence. Gibberish is cut into pieces too, and the first is short."""
    return np.pad(lookup.is_long, (0, len(lookup) + 2 - len(lookup.words)))


@dataclass(frozen=True)
class Convolution(Scorer):
    kind = "convolution"

    lookup: Lookup
    table: Matrix
    weights: dict[str, np.ndarray]  # the other layers', as `ConvolutionalStudent` has them

    def scores(self, texts: list[str], on: Placement) -> Scored:
        rows, dim, run = marked(self.lookup, texts), self.table.shape[1], kernels.convolution
        ids, (into_hidden, from_features, from_hidden) = rows.ids[:, 0], self._dense
        features = padded(len(texts), len(into_hidden))
        hidden, scores = (self._biases(name, len(texts)) for name in ("hidden", "output"))
        run.pool(ids, rows.offsets, self._projected, dim, features)
        run.dense(features, into_hidden, False, hidden)
        run.dense(features, from_features, False, scores)
        run.dense(hidden, from_hidden, True, scores)
        known = rows.any(self._telling[ids])
        return Scored(scores[:, : len(self.weights["output.bias"])], known, ~known)

    def _biases(self, layer: str, texts: int) -> np.ndarray:
        biases = self.weights[f"{layer}.bias"]
        return padded_copy(np.broadcast_to(biases, (texts, len(biases))))

    @cached_property
    def _telling(self) -> np.ndarray:
        return telling_rows(self.lookup)

    @cached_property
    def _projected(self) -> np.ndarray:
        filters, table = self.weights["filters.weight"], self.table[:]
        size, dim = len(filters), table.shape[1]
        projected = padded(len(table), dim + 3 * size)
        projected[:, :dim] = table
        np.matmul(table, np.vstack(np.split(filters, 3, axis=1)).T, out=projected[:, dim:])
        projected[:, dim : dim + size] += self.weights["filters.bias"]
        return projected

    @cached_property
    def _dense(self) -> list[np.ndarray]:
        hidden, output = self.weights["hidden.weight"].T, self.weights["output.weight"].T
        return list(map(padded_copy, [hidden, *np.split(output, [len(hidden)])]))

    def __getstate__(self) -> State:
        return {"lookup": self.lookup, "table": self.table, "weights": self.weights}

    def state(self) -> State:
        return self.__getstate__() | {
            "lookup": self.lookup.state(),
            "table": matrix_state(self.table),
        }

    @classmethod
    def restore(cls, state: State, outputs: int) -> Self:
        lookup, weights = Lookup.restore(state["lookup"]), state["weights"]
        table = restore_matrix(state["table"], len(lookup) + 2, None)
        dim, filters, hidden = (
            table.shape[1],
            *(len(weights[f"{x}.bias"]) for x in ("filters", "hidden")),
        )
        require(dim % 8 == filters % 8 == 0, "its layers do not fill whole vectors")
        shapes = {"filters": (filters, 3 * dim), "hidden": (hidden, dim + filters)}
        for name, shape in (shapes | {"output": (outputs, dim + filters + hidden)}).items():
            checked(weights[f"{name}.weight"], np.float32, *shape)
            checked(weights[f"{name}.bias"], np.float32, shape[0])
        return cls(lookup, table, weights)
