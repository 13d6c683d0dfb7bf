"""The scorer of a transformer that someone else fine-tuned, head and all."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from firth.classify.calibration import as_scores
from firth.classify.scorer import Placement, Scored, Scorer
from firth.core.model import Facts
from firth.core.modelfile import State, require
from firth.data.examples import Row
from firth.pretrained.heads import HeadedModel
from firth.pretrained.pipeline import Pipeline
from firth.pretrained.pooling import Pooling
from firth.pretrained.transformer import Transformer

_EXPLAINED_CHARACTERS = 12_000  # it reads texts of any length, which an explanation cannot afford


@dataclass(frozen=True)
class HeadedScorer(Scorer):
    kind = "headed"

    model: HeadedModel

    def find_transformer(self) -> Transformer:
        """Return the body without the head, which gives vectors that suit the model's task."""
        return replace(self.model.transformer, pipeline=Pipeline(Pooling(("mean",), ())))

    @property
    def outputs(self) -> int:
        labels = len(self.model.labels)
        return 1 if labels == 2 and self.model.kind == "classes" else labels

    def scores(self, rows: list[Any], on: Placement) -> Scored:
        """A row of two columns is read as a pair."""
        model = self.model.on(*on)
        if all(isinstance(row, Row) and len(row.cells) == 2 for row in rows):
            logits, evidence = model.pair_logits([row.cells for row in rows])
        else:
            logits, evidence = model.logits(rows)
        return Scored(as_scores(logits, self.outputs), evidence, np.zeros(len(rows), bool))

    def facts(self) -> Facts:
        return self.model.facts()

    def reach(self) -> int:
        return _EXPLAINED_CHARACTERS

    def state(self) -> State:
        return {"model": self.model.state()}

    @classmethod
    def restore(cls, state: State, outputs: int) -> Self:
        scorer = cls(HeadedModel.restore(state["model"]))
        require(scorer.outputs == outputs, "its head is for other classes")
        return scorer
