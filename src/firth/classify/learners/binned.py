"""Numbers for a learner that has only labels to learn: whether each is above some steps."""

from dataclasses import replace
from typing import Any

import numpy as np

from firth.classify.calibration import Calibration
from firth.classify.labels import Labels
from firth.classify.learner import Fit, Learner
from firth.classify.numbers import outliers
from firth.classify.scorers.combined import Calibrated, Expectation
from firth.classify.target import MultiLabel
from firth.classify.task import Task

_STEPS = 12  # so many at even distances, for the rare end; and as many at quantiles


class Binned(Learner):
    learner: Learner

    def learn(self, rows: list[Any], task: Task) -> Fit:
        values = task.target.matrix[:, 0]
        usual = values[~outliers(values)]
        places = np.linspace(0, 1, _STEPS + 2)[1:-1]
        wanted = np.append(np.quantile(usual, places), usual.min() + np.ptp(usual) * places)
        distinct = np.unique(usual)
        steps = np.unique(distinct[:-1][np.searchsorted(distinct[:-1], wanted, "right") - 1])
        bins = np.searchsorted(steps, usual)
        levels = np.bincount(bins, usual) / np.bincount(bins)
        labels = Labels(tuple(range(len(steps))), "matrix")
        above = replace(task, target=MultiLabel(values[:, None] > steps), labels=labels)
        fit = self.learner.learn(rows, above)

        def expectation(part: Task) -> tuple[Expectation, np.ndarray]:
            calibration = Calibration.fit(fit.scores, part)
            scorer = Expectation(Calibrated(fit.scorer, calibration), levels)
            return scorer, scorer.of_logits(calibration.logits(fit.scores))

        (scorer, scores), first, second = map(
            expectation, [above, *map(above.without_half, (0, 1))]
        )
        return replace(fit, scorer=scorer, scores=scores, by_half=(first[1], second[1]))
