"""What a classifier makes of some rows: a learner's scores, and then the decisions."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from firth.classify.abstention import Abstention
from firth.classify.evaluation import confidence


class Scored(NamedTuple):
    scores: np.ndarray  # rows by `Target.outputs`
    evidence: np.ndarray  # whether a known word, or much of one, is in the text
    blank: np.ndarray  # whether nothing at all is known in it
    escalated: np.ndarray | None = None  # whether a slower model answered, if there is one
    familiarity: np.ndarray | None = None
    vectors: Callable[[], np.ndarray | None] | None = None  # an encoder's, for familiarity

    @classmethod
    def joined(cls, parts: Iterable["Scored"]) -> "Scored":
        fields = zip(*parts, strict=True)
        return cls._make(None if field[0] is None else np.concatenate(field) for field in fields)


class Decisions(NamedTuple):
    probabilities: np.ndarray
    chosen: np.ndarray
    evidence: np.ndarray
    escalated: np.ndarray | None
    familiarity: np.ndarray | None  # if it was asked for, and the model can tell

    def answered(self, rule: Abstention) -> np.ndarray:
        sure = confidence(self.probabilities, self.chosen)
        return rule.answers(sure, self.evidence, self.familiarity)
