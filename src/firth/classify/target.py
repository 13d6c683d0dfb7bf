"""What a model is to predict: one class, several labels or a number."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from firth.metrics.scores import correlation, precision_recall_f1

HUBER = 1.0  # past this error, in standard deviations, a number's loss grows only linearly


@dataclass(frozen=True)
class Target(ABC):
    matrix: np.ndarray  # rows by classes, boolean; for a number, one column of floats

    exclusive: ClassVar[bool] = False  # whether a row has exactly one of the classes
    measure: ClassVar[str]  # the name of the headline score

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

    @property
    def strata(self) -> np.ndarray:
        """The classes that every fold should have its share of, as a boolean matrix."""
        return self.matrix

    @abstractmethod
    def prior(self, weights: np.ndarray, smoothing: float) -> np.ndarray:
        """Return the logits of a row about which nothing is known."""

    @abstractmethod
    def losses(self, logits: np.ndarray) -> np.ndarray:
        """Return each row's loss."""

    @abstractmethod
    def mistakes(self, logits: np.ndarray) -> np.ndarray:
        """Return how wrong each row's answer is: 0 or 1, or the size of a number's error."""

    @abstractmethod
    def score(self, logits: np.ndarray) -> float:
        """Return the figure that `measure` names."""

    @abstractmethod
    def expected(self, logits: np.ndarray) -> np.ndarray:
        """Return the mean of `matrix` that the logits predict."""


class LabelTarget(Target):
    """A target that is made of labels, and is learned by its log loss."""

    @staticmethod
    @abstractmethod
    def log_probabilities(logits: np.ndarray) -> np.ndarray: ...

    @staticmethod
    @abstractmethod
    def decide(logits: np.ndarray) -> np.ndarray:
        """Return the likeliest answer for each row, as a boolean matrix."""

    @abstractmethod
    def smoothed(self) -> np.ndarray:
        """Return Platt's soft targets, which allow that the next row could be an exception."""

    def mistakes(self, logits: np.ndarray) -> np.ndarray:
        return (self.decide(logits) != self.matrix).any(axis=1)

    def score(self, logits: np.ndarray) -> float:
        # With one label a row, pooled F1 is accuracy.
        return float(precision_recall_f1(self.matrix, self.decide(logits), None)[2])

    def expected(self, logits: np.ndarray) -> np.ndarray:
        return np.exp(self.log_probabilities(logits))

    def _shares(self, weights: np.ndarray, smoothing: float) -> np.ndarray:
        counts = np.einsum("r,rc->c", weights, self.matrix)
        return (counts + smoothing) / (weights.sum() + 2 * smoothing)


class Classes(LabelTarget):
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

    @classmethod
    def log_odds(cls, logits: np.ndarray) -> np.ndarray:
        """Set each class against all the others."""
        logs = cls.log_probabilities(logits)
        others = np.log1p(-np.exp(np.minimum(logs, -1e-9)))
        rest = np.where(best := cls.decide(logs), -np.inf, logs)
        others[best] = np.logaddexp.reduce(rest, axis=1)
        return logs - others

    @staticmethod
    def decide(logits: np.ndarray) -> np.ndarray:
        return np.arange(logits.shape[1]) == logits.argmax(axis=1)[:, None]

    def smoothed(self) -> np.ndarray:
        share = 1 / (len(self) + 2)
        return self.matrix * (1 - share) + share / self.classes

    def prior(self, weights: np.ndarray, smoothing: float) -> np.ndarray:
        return np.log(self._shares(weights, smoothing))

    def losses(self, logits: np.ndarray) -> np.ndarray:
        return -(self.smoothed() * self.log_probabilities(logits)).sum(axis=1)


class MultiLabel(LabelTarget):
    """Any number of labels for each row, each under its own sigmoid."""

    measure = "micro_f1"

    @staticmethod
    def log_probabilities(logits: np.ndarray) -> np.ndarray:
        return -np.logaddexp(0, -logits)

    @staticmethod
    def decide(logits: np.ndarray) -> np.ndarray:
        return logits > 0

    def smoothed(self) -> np.ndarray:
        share = 1 / (len(self) + 2) / self.classes
        return self.matrix * (1 - share) + share / 2

    def prior(self, weights: np.ndarray, smoothing: float) -> np.ndarray:
        shares = self._shares(weights, smoothing)
        return np.log(shares / (1 - shares))

    def losses(self, logits: np.ndarray) -> np.ndarray:
        return ((1 - self.smoothed()) * logits - self.log_probabilities(logits)).sum(axis=1)


class Number(Target):
    """A number, under Huber's loss. Its `Scale` has given it a median of 0 and a spread of 1."""

    measure = "correlation"

    @property
    def strata(self) -> np.ndarray:
        values = self.matrix[:, 0]
        bins = np.searchsorted(np.unique(np.quantile(values, np.linspace(0, 1, 21))), values)
        return bins[:, None] == np.unique(bins)

    def prior(self, weights: np.ndarray, smoothing: float) -> np.ndarray:
        return np.zeros(1)

    def losses(self, logits: np.ndarray) -> np.ndarray:
        errors = self.mistakes(logits)
        within = np.minimum(errors, HUBER)
        return within * (errors - within / 2)

    def mistakes(self, logits: np.ndarray) -> np.ndarray:
        return np.abs(logits - self.matrix)[:, 0]

    def score(self, logits: np.ndarray) -> float:
        return correlation(self.matrix[:, 0], logits[:, 0])

    def expected(self, logits: np.ndarray) -> np.ndarray:
        return logits
