"""What a classifier is to predict, and all that depends on which kind of thing that is."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np


@dataclass(frozen=True)
class Target(ABC):
    matrix: np.ndarray  # rows by classes, boolean

    exclusive: ClassVar[bool]  # whether a row has exactly one of the classes
    measure: ClassVar[str]  # the headline score

    def __len__(self) -> int:
        return len(self.matrix)

    def __getitem__(self, rows: np.ndarray) -> Self:
        return type(self)(self.matrix[rows])

    @property
    def classes(self) -> int:
        return self.matrix.shape[1]

    @property
    def outputs(self) -> np.ndarray:
        """A column for each score that a learner must give."""
        return self.matrix

    @staticmethod
    @abstractmethod
    def log_probabilities(logits: np.ndarray) -> np.ndarray: ...

    @staticmethod
    @abstractmethod
    def decide(logits: np.ndarray) -> np.ndarray:
        """The likeliest answer for each row, as a boolean matrix."""

    @staticmethod
    @abstractmethod
    def logits(probabilities: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def smoothed(self) -> np.ndarray:
        """Platt's soft targets, which allow that the next row could be an exception."""

    def right(self, logits: np.ndarray) -> np.ndarray:
        return (self.decide(logits) == self.matrix).all(axis=1)


class Classes(Target):
    """One class for each row, under a softmax."""

    exclusive, measure = True, "accuracy"

    @classmethod
    def of(cls, columns: np.ndarray, classes: int) -> Self:
        return cls(columns[:, None] == np.arange(classes))

    @property
    def outputs(self) -> np.ndarray:
        return self.matrix[:, 1:] if self.classes == 2 else self.matrix

    @staticmethod
    def log_probabilities(logits: np.ndarray) -> np.ndarray:
        shifted = logits - logits.max(axis=1, keepdims=True)
        return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))

    @staticmethod
    def decide(logits: np.ndarray) -> np.ndarray:
        return np.arange(logits.shape[1]) == logits.argmax(axis=1)[:, None]

    @staticmethod
    def logits(probabilities: np.ndarray) -> np.ndarray:
        return np.log(probabilities)

    def smoothed(self) -> np.ndarray:
        share = 1 / (len(self) + 2)
        return self.matrix * (1 - share) + share / self.classes


class MultiLabel(Target):
    """Any number of labels for each row, each under its own sigmoid."""

    exclusive, measure = False, "micro_f1"

    @staticmethod
    def log_probabilities(logits: np.ndarray) -> np.ndarray:
        return -np.logaddexp(0, -logits)

    @staticmethod
    def decide(logits: np.ndarray) -> np.ndarray:
        return logits > 0

    @staticmethod
    def logits(probabilities: np.ndarray) -> np.ndarray:
        return np.log(probabilities / (1 - probabilities))

    def smoothed(self) -> np.ndarray:
        share = 1 / (len(self) + 2) / self.classes
        return self.matrix * (1 - share) + share / 2


class Ordinal(MultiLabel):
    """A number, as whether it is above each of some cuts. So any classifier can learn one."""

    measure = "correlation"
