"""The network of a student of pairs, as it is saved and run: plain arrays, a pair at a time."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from firth.classify.inputs import Inputs
from firth.classify.scorer import Placement, Scored, Scorer
from firth.classify.scorers.convolution import marked, telling_rows
from firth.core.modelfile import State, checked, require
from firth.encode.static.lookup import Lookup
from firth.text.sequences import Sequences, rows_of_tokens
from firth.vectors.quantized import Matrix, matrix_state, restore_matrix

_LONGEST = 256  # words of each text, since aligning costs their square. The n-grams read them all


def paired(lookup: Lookup, pairs: list[tuple[str, str]]) -> Sequences:
    """Look up each pair's marked texts, end to end. A second column says which a word is in."""
    texts = marked(lookup, [text for pair in pairs for text in pair]).cut(_LONGEST)
    sides = rows_of_tokens(texts.offsets) % 2
    return Sequences(np.column_stack([texts.ids, sides]), texts.offsets[::2])


@dataclass(frozen=True)
class Alignment(Scorer):
    kind = "alignment"

    inputs: Inputs
    lookup: Lookup
    table: Matrix
    weights: dict[str, np.ndarray]  # the other layers', as `AligningStudent` has them

    def scores(self, rows: list[str], on: Placement) -> Scored:
        pairs, weights = paired(self.lookup, self.inputs.pairs(rows)), self.weights
        # In float32, a product's last bits would vary with its batch.
        features = np.empty((len(rows), weights["hidden.weight"].shape[1]))
        for row, (start, end) in enumerate(pairwise(pairs.offsets.tolist())):
            features[row] = self._features(*pairs.ids[start:end].T)
        hidden = np.maximum(features @ weights["hidden.weight"].T + weights["hidden.bias"], 0)
        scores = np.hstack([features, hidden]) @ weights["output.weight"].T + weights["output.bias"]
        known = pairs.any(self._telling[pairs.ids[:, 0]])
        return Scored(scores.astype(np.float32), known, ~known)

    def _features(self, ids: np.ndarray, sides: np.ndarray) -> np.ndarray:
        words, directions, before, filtered, after = (part[ids] for part in self._projected)
        cosines = directions @ directions.T
        shares = np.exp(self.weights["sharpness"] * cosines) * (sides[:, None] != sides)
        shares /= shares.sum(axis=1, keepdims=True)
        gaps = np.ones((len(ids), 3), np.float32)
        gaps[:, 0] -= np.einsum("ij,ij->i", shares, cosines)
        gaps[1:, 1] -= np.einsum("ij,ij->i", shares[1:, 1:], cosines[:-1, :-1])
        gaps[:-1, 2] -= np.einsum("ij,ij->i", shares[:-1, :-1], cosines[1:, 1:])
        filtered += np.hstack([shares @ words, gaps]) @ self.weights["matches.weight"].T
        filtered[1:] += before[:-1]
        filtered[:-1] += after[1:]
        parts, middle = [], len(ids) - int(sides.sum())
        for side in (slice(middle), slice(middle, None)):
            parts += [gaps[side, 0] @ words[side], filtered[side].max(axis=0, initial=0)]
        return np.concatenate(parts)

    @cached_property
    def _telling(self) -> np.ndarray:
        return telling_rows(self.lookup)

    @cached_property
    def _projected(self) -> list[np.ndarray]:
        """Each word's vector, its direction, and its part in the filters from each place."""
        table, filters = self.table[:], np.split(self.weights["filters.weight"], 3, axis=1)
        lengths = np.maximum(np.linalg.norm(table, axis=1, keepdims=True), 1e-12)
        before, middle, after = (table @ own.T for own in filters)
        return [table, table / lengths, before, middle + self.weights["filters.bias"], after]

    def __getstate__(self) -> State:
        return {name: getattr(self, name) for name in ("inputs", "lookup", "table", "weights")}

    def state(self) -> State:
        parts = {"lookup": self.lookup.state(), "table": matrix_state(self.table)}
        return parts | {"inputs": vars(self.inputs), "weights": self.weights}

    @classmethod
    def restore(cls, state: State, outputs: int) -> Self:
        inputs, lookup = Inputs.restore(state["inputs"]), Lookup.restore(state["lookup"])
        table, weights = restore_matrix(state["table"], len(lookup) + 2, None), state["weights"]
        require(inputs.pair, "it aligns what is no pair")
        filters, hidden = (len(weights[f"{name}.bias"]) for name in ("filters", "hidden"))
        dim = table.shape[1]
        features = 2 * (dim + filters)
        shapes = {"filters": (filters, 3 * dim), "hidden": (hidden, features)}
        for name, shape in (shapes | {"output": (outputs, features + hidden)}).items():
            checked(weights[f"{name}.weight"], np.float32, *shape)
            checked(weights[f"{name}.bias"], np.float32, shape[0])
        checked(weights["matches.weight"], np.float32, filters, dim + 3)
        checked(weights["sharpness"], np.float32, 1)
        return cls(inputs, lookup, table, weights)
