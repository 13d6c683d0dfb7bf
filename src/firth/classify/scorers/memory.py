"""The scorer of `memory-based`: the training rows' features, and a vote among the nearest."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from firth.classify.diagnostics.explanation import Neighbour
from firth.classify.features.ngrams import Features
from firth.classify.features.symbols import Symbols
from firth.classify.labels import Labels
from firth.classify.scorer import Placement, Scored, Scorer
from firth.classify.scorers.neighbours import ONE, NeighbourScorer, class_counts
from firth.core.model import Encoder, Facts
from firth.core.modelfile import State, require
from firth.core.strings import Strings
from firth.encode.rows import Rows

_MOST_NEIGHBOURS_SHOWN = 20


def present(rows: Rows) -> Rows:
    """Count a dimension where it is above its mean. The signs that differ measure the angle."""
    return rows if (positive := rows.values > 0).all() else rows.filtered(positive)


@dataclass(frozen=True)
class MemoryScorer(Scorer):
    kind = "memory"

    features: Features | Symbols
    neighbours: NeighbourScorer
    names: Strings  # of the stored rows: their numbers, or if they were kept, their texts
    labels: Labels

    def scores(self, rows: list[Any], on: Placement) -> Scored:
        matrix = present(self.features.rows(rows, on.threads))
        evidence = self.features.evidence(rows, matrix)
        return Scored(self.neighbours.scores(matrix), evidence, matrix.sizes == 0)

    def facts(self) -> Facts:
        return self.features.facts()

    def given_encoder(self) -> Encoder | None:
        return self.features.encoder if isinstance(self.features, Features) else None

    def spelled(self, row: Any) -> str | None:
        return row if isinstance(row, str) else None

    def vocabulary(self) -> list[str]:
        return list(filter(None, self.features.names()))

    def feature_odds(self) -> tuple[list[str], np.ndarray]:
        """A lone feature is far from every row, so this goes by the rows that have it."""
        counts = class_counts(self.neighbours.stored, self.neighbours.ballots)
        counts = counts[np.flatnonzero([bool(name) for name in self.features.names()])]
        inside, total = counts[:, :-1], counts[:, -1:]
        return self.vocabulary(), np.log((inside + 1) / (np.maximum(total - inside, 0) + 1))

    def details(self, row: Any, on: Placement) -> Facts:
        matrix, stored = present(self.features.rows([row], on.threads)), self.neighbours
        distances = stored.distances(matrix) + self._unknown_distance(row, matrix)
        furthest = np.unique(distances)[: stored.k][-1]
        nearest = np.argsort(distances, kind="stable")[:_MOST_NEIGHBOURS_SHOWN]
        ballots = stored.ballots.to_dense()[:, :-1] > 0
        neighbours = [
            Neighbour(self.names[i], self.labels.named(ballots[i]), float(distances[i]))
            for i in nearest[distances[nearest] <= furthest]
        ]
        return {"neighbours": neighbours}

    def _unknown_distance(self, row: Any, matrix: Rows) -> float:
        """An unknown symbol is as far from every row, so the search leaves its half out."""
        if isinstance(row, str):
            return 0
        weights = self.neighbours.weights
        every = self.neighbours.stored.columns[: len(row)]  # any stored row has every column
        return float(weights[every].sum() - weights[matrix.columns].sum()) / ONE

    def state(self) -> State:
        key = "features" if isinstance(self.features, Features) else "symbols"
        rows = {"neighbours": self.neighbours.state(), "names": self.names.state()}
        return {key: self.features.state(), "labels": self.labels.state()} | rows

    @classmethod
    def restore(cls, state: State, outputs: int) -> Self:
        words = state.get("features")
        features = Features.restore(words) if words else Symbols.restore(state["symbols"])
        neighbours = NeighbourScorer.restore(state["neighbours"], features.width, outputs)
        names, labels = Strings.restore(state["names"]), Labels.restore(state["labels"])
        sound = len(labels.values) + 1 == neighbours.ballots.width
        require(sound and len(names) == len(neighbours.stored), "its rows do not match their names")
        return cls(features, neighbours, names, labels)
