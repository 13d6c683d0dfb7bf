"""How good a classifier's decisions and probabilities are."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from firth.classify.abstention import Abstention
from firth.classify.inputs import shown
from firth.classify.labels import Labels
from firth.core.model import Facts
from firth.data.io.files import PathLike
from firth.metrics.scores import (
    calibration_error,
    precision_recall_f1,
    reliability,
    wilson_interval,
)

_THRESHOLDS = (0.0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_MOST_SUSPECTS = 50
_MOST_REPORTED, _MOST_EXAMPLES = 20, 20  # confusions, and texts of each


@dataclass(frozen=True)
class Outcome:
    """Labelled rows and what a model made of them. Matrices are rows by classes."""

    labels: Labels
    truth: np.ndarray
    probabilities: np.ndarray
    chosen: np.ndarray
    commonest: int  # the class to give when guessing

    @property
    def right(self) -> np.ndarray:
        return (self.truth == self.chosen).all(axis=1)

    @property
    def confidence(self) -> np.ndarray:
        return confidence(self.probabilities, self.chosen)

    def __getitem__(self, rows: np.ndarray) -> "Outcome":
        matrices = self.truth[rows], self.probabilities[rows], self.chosen[rows]
        return Outcome(self.labels, *matrices, self.commonest)

    def summary(self) -> Facts:
        """Return the headline figures. For multi-label data, accuracy means every label right."""
        right, rows = self.right, len(self.truth)
        present = (self.truth | self.chosen).any(axis=0)
        f1 = precision_recall_f1(self.truth, self.chosen)[2][present]
        guess = np.broadcast_to(np.arange(len(present)) == self.commonest, self.truth.shape)
        figures: Facts = {
            "rows": rows,
            "accuracy": float(right.mean()),
            "interval": wilson_interval(int(right.sum()), rows),
            "macro_f1": float(f1.mean()) if len(f1) else 0.0,
            "baseline": float(precision_recall_f1(self.truth, guess, None)[2]),
            "calibration_error": calibration_error(self.reliability()),
        }
        score = figures["accuracy"]
        if self.labels.multilabel:
            score = figures["micro_f1"] = float(
                precision_recall_f1(self.truth, self.chosen, None)[2]
            )
        # A model that finds a rare class has skill, even if its accuracy is the baseline's.
        recall = precision_recall_f1(self.truth, self.chosen)[1][self.truth.any(axis=0)]
        spread = np.sqrt(np.sum(0.25 / self.truth.sum(axis=0)[self.truth.any(axis=0)]))
        finds_classes = not self.labels.multilabel and recall.sum() - 1 > 3 * spread
        beats_baseline = wilson_interval(round(score * rows), rows)[0] > figures["baseline"]
        return figures | {"better_than_guessing": bool(beats_baseline or finds_classes)}

    def figures(
        self, texts: Sequence[Any], indices: Sequence[int], evidence: np.ndarray, seen: np.ndarray
    ) -> Facts:
        """Return all that `evaluate` gives. `seen` marks the rows that were trained on."""
        return self.summary() | {
            "no_evidence": int((~evidence).sum()),
            "trained_on": int(seen.sum()),
            "accuracy_not_trained_on": None if seen.all() else float(self.right[~seen].mean()),
            "classes": self.classes(),
            "confusions": self.confusions(),
            "coverage": [self.at_threshold(threshold, evidence) for threshold in _THRESHOLDS],
            "reliability": self.reliability(),
            "suspects": self.suspects(texts, indices),
        }

    def report(
        self, path: PathLike, model: Facts, figures: Facts, texts: Sequence[Any], said: list[str]
    ) -> None:
        from firth.report.evaluation import write_evaluation

        confusions = self.confusions(_MOST_REPORTED)
        for confusion in confusions:
            true, given = (self.labels.column(confusion[key]) for key in ("label", "predicted"))
            missed = self.truth[:, true] & ~self.chosen[:, true]
            rows = np.flatnonzero(missed & self.chosen[:, given] & ~self.truth[:, given])
            confusion["texts"] = [shown(texts[i]) for i in rows[:_MOST_EXAMPLES]]
        more = {"confusions": confusions, "warnings": said}
        more |= {name: model.get(name) for name in ("history", "comparison")}
        matrix = self.confusion_matrix()
        write_evaluation(path, model["title"], figures | more, self.labels.values, matrix)

    def reliability(self) -> list[dict[str, float]]:
        if self.labels.multilabel:  # the labels chosen; the many that are not would flatter it
            return reliability(self.probabilities[self.chosen], self.truth[self.chosen])
        return reliability(self.confidence, self.right)

    def classes(self) -> list[Facts]:
        scores, support = precision_recall_f1(self.truth, self.chosen), self.truth.sum(axis=0)
        return [
            {"label": self.labels.values[i], "rows": int(support[i])}
            | dict(zip(("precision", "recall", "f1"), scores[:, i].tolist(), strict=True))
            for i in np.flatnonzero((self.truth | self.chosen).any(axis=0))
        ]

    def confusion_matrix(self) -> np.ndarray:
        """Count true labels by predicted ones. Off the diagonal, one was missed and one added."""
        missed, added = self.truth & ~self.chosen, self.chosen & ~self.truth
        mistakes = (missed.T.astype(np.float32) @ added.astype(np.float32)).astype(int)
        return mistakes + np.diag((self.truth & self.chosen).sum(axis=0))

    def confusions(self, most: int = 10) -> list[Facts]:
        matrix = self.confusion_matrix()
        np.fill_diagonal(matrix, 0)
        worst = np.unravel_index(np.argsort(-matrix, axis=None, kind="stable")[:most], matrix.shape)
        return [
            {
                "label": self.labels.values[i],
                "predicted": self.labels.values[j],
                "rows": int(matrix[i, j]),
            }
            for i, j in zip(*worst, strict=True)
            if matrix[i, j]
        ]

    def at_threshold(self, threshold: float, evidence: np.ndarray) -> Facts:
        answered = Abstention(threshold).answers(self.confidence, evidence)
        return {"min_probability": threshold} | _answering(answered, self.right)

    def coverage(self, answered: np.ndarray) -> Facts:
        """Give the share answered and the accuracy on those, in all and for each class."""
        right, classes = self.right, zip(self.labels.values, self.truth.T, strict=True)
        return _answering(answered, right) | {
            "classes": [
                {"label": label, "rows": int(own.sum())} | _answering(answered[own], right[own])
                for label, own in classes
                if own.any()
            ]
        }

    def suspects(
        self, texts: Sequence[Any], indices: Sequence[int], most: int | None = _MOST_SUSPECTS
    ) -> list[Facts]:
        """List the rows on which the model most firmly disagrees with the label given."""
        wrong = self.truth != self.chosen
        # By how unlikely the label given is. A sure answer alone may just be a neighbouring class.
        judged = wrong if self.labels.multilabel else wrong & self.truth
        likelihoods = np.where(self.truth, self.probabilities, 1 - self.probabilities)
        least = np.where(judged, likelihoods, 1).min(axis=1)
        if not self.labels.multilabel:
            least = np.where(wrong.any(axis=1), least * np.sqrt(self._confusable()), np.inf)
        confidences = self.confidence
        return [
            {
                "index": indices[i],
                "text": shown(texts[i]),
                "label": self.labels.named(self.truth[i]),
                "predicted": self.labels.named(self.chosen[i]),
                "probability": float(confidences[i]),
            }
            for i in np.argsort(least, kind="stable")[:most]
            if wrong[i].any()
        ]

    def _confusable(self) -> np.ndarray:
        """Rate for each row how often its label and the classes that it seems to be are mixed up.

        Between such classes, a disagreement is more often the model's mistake than the label's.
        """
        mixed = self.truth.T.astype(np.float32) @ self.probabilities.astype(np.float32)
        mixed += mixed.T
        mixed /= np.maximum(mixed.sum(axis=0), 1e-12)
        return np.einsum("ij,ij->i", mixed[self.truth.argmax(axis=1)], self.probabilities)


def confidence(probabilities: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Give the probability of each row's label: of several, the least; or of having none."""
    least, none = probabilities.min(axis=1, where=chosen, initial=1), ~chosen.any(axis=1)
    least[none] = 1 - probabilities[none].max(axis=1)
    return least


def _answering(answered: np.ndarray, right: np.ndarray) -> Facts:
    accuracy = float(right[answered].mean()) if answered.any() else None
    return {"coverage": float(answered.mean()), "accuracy": accuracy}
