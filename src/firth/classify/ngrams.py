"""The n-gram model that is blended with a network: `classifier`, kept linear and small."""

import math
from typing import NamedTuple, Self

import numpy as np

from firth.classify.auto import AutoClassifier
from firth.classify.column_features import restore_features
from firth.classify.decisions import Scored
from firth.classify.features import Features
from firth.classify.scorers import LinearScorer, Scorer
from firth.classify.task import Task
from firth.core import progress
from firth.core.modelfile import State


class _Linear(AutoClassifier):
    _only_linear = True

    def _deadline_from_now(self) -> float:
        return math.inf  # the plan alone keeps it short, and is the same in every run


class Ngrams(NamedTuple):
    features: Features
    scorer: Scorer

    @classmethod
    def fit(
        cls, texts: list[str], task: Task, most_bytes: int, budget: float | None
    ) -> tuple[Self, np.ndarray]:
        """The model and its held-out scores, in a small part of the `budget`."""
        most = max(most_bytes // (2 * task.target.outputs.shape[1] + 20), 10_000)
        model = _Linear(max_features=most, budget=min(60, (budget or math.inf) / 10))
        with progress.listening(None):
            scores, _ = model.set_params(threads=task.threads)._learn(texts, task)
        [(_, scorer)] = model._blend
        return cls(model._features, scorer), scores

    def score(self, texts: list[str]) -> Scored:
        rows = self.features.rows(texts)
        evidence = self.features.evidence(texts, rows)
        return Scored(self.scorer.scores(rows), evidence, rows.sizes == 0)

    def state(self) -> State:
        return {"features": self.features.state(), "scorer": self.scorer.state()}

    @classmethod
    def restore(cls, state: State, outputs: int) -> Self:
        features = restore_features(state["features"])
        return cls(features, LinearScorer.restore(state["scorer"], features.width, outputs))
