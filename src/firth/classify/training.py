"""Training a learner, and all that follows from its held-out scores."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from firth.classify.calibration import Calibration, cross_fitted
from firth.classify.diagnostics.familiarity import Familiarity, Words
from firth.classify.learner import Fit, Learner
from firth.classify.scorer import Placement, Scorer
from firth.classify.task import Task


@dataclass(frozen=True)
class Training:
    fit: Fit
    task: Task
    calibration: Calibration
    familiarity: Familiarity | None
    novelty: np.ndarray  # of each held-out row

    @property
    def fair(self) -> np.ndarray:
        """Marks which of the held-out rows had no part in training, and so can score it."""
        held = self.task.scored
        return np.ones(len(held), bool) if self.fit.steered is None else ~self.fit.steered[held]


def train(learner: Learner, rows: list[Any], task: Task, words: Words | None) -> Training:
    """Train and calibrate. Given the rows' `words`, also learn what is familiar."""
    fit, held = learner.learn(rows, task), task.scored
    calibration = Calibration.fit(fit.scores, task, biased=learner.biased)
    familiarity, novelty = None, np.zeros(len(held))
    if words is not None and len(held):
        logits = calibration.logits(fit.scores[held])
        chosen = calibration.choose(calibration.probabilities(logits))
        familiarity, novelty = Familiarity.fit(rows, words, logits, chosen, task, fit.vectors)
    return Training(fit, task, calibration, familiarity, novelty)


def calibrate(scorer: Scorer, rows: list[Any], task: Task, on: Placement) -> Training:
    """Calibrate a scorer that has learned from no label, so that every row counts as held out."""
    every = np.arange(len(rows))
    task = replace(replace(task, groups=every).dealt(), folds=np.zeros_like(every))
    fit = Fit(scorer, scorer.scores(rows, on).scores)
    return Training(fit, task, Calibration.fit(fit.scores, task), None, np.zeros(len(task.scored)))


def held_out_answers(
    training: Training,
    answer: Callable[[Calibration, np.ndarray, np.ndarray], np.ndarray],
    *,
    biased: bool,
) -> np.ndarray:
    """Answer each held-out row as a model would that was chosen and calibrated without it.

    `answer` is given a calibration, and the logits and the novelty of some rows.
    """
    held = training.task.scored

    def of_rows(rest: Task, half: int, rows: np.ndarray) -> np.ndarray:
        scores = training.fit.without_half(half)
        calibration = Calibration.fit(scores, rest, biased=biased)
        novelty = training.novelty[np.searchsorted(held, rows)]
        return answer(calibration, calibration.logits(scores[rows]), novelty)

    return cross_fitted(training.task, of_rows)
