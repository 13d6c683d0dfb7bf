"""The scorer that turns rows into sparse features, and adds up what matrices make of those."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from firth.classify.features.columns import restore_features
from firth.classify.features.ngrams import Features
from firth.classify.scorer import Placement, Scored, Scorer
from firth.classify.scorers.matrices import KernelScorer, LinearScorer, MatrixScorer
from firth.classify.scorers.neighbours import NeighbourScorer
from firth.core.model import Encoder, Facts
from firth.core.modelfile import State, require

_MATRICES: dict[str, Any] = {cls.kind: cls for cls in (LinearScorer, KernelScorer, NeighbourScorer)}


@dataclass(frozen=True)
class FeatureScorer(Scorer):
    kind = "features"

    features: Features
    matrices: Sequence[tuple[float, MatrixScorer]]  # each with its share

    def scores(self, rows: list[Any], on: Placement) -> Scored:
        matrix = self.features.rows(rows, on.threads)
        scores = np.sum([share * scorer.scores(matrix) for share, scorer in self.matrices], axis=0)
        evidence = self.features.evidence(rows, matrix)
        vectors = partial(self.features.vectors, matrix)
        return Scored(scores, evidence, matrix.sizes == 0, vectors=vectors)

    def facts(self) -> Facts:
        return self.features.facts()

    def vocabulary(self) -> list[str]:
        return self.features.vocabulary()

    def given_encoder(self) -> Encoder | None:
        return self.features.encoder

    def spelled(self, row: Any) -> str:
        return self.features.spelled(row)

    def state(self) -> State:
        blend = [{"scorer": s.kind, "share": share, **s.state()} for share, s in self.matrices]
        return {"features": self.features.state(), "blend": blend}

    @classmethod
    def restore(cls, state: State, outputs: int) -> Self:
        features = restore_features(state["features"])
        require(state["blend"], "it has no weights")
        matrices = [
            (float(part["share"]), _MATRICES[part["scorer"]].restore(part, features.width, outputs))
            for part in state["blend"]
        ]
        return cls(features, matrices)
