"""Comparing classifiers, and comparing regressors."""

import numpy as np

from firth.classify.classifier import Classifier
from firth.classify.commands.routes import INPUTS
from firth.classify.inputs import shown
from firth.classify.regressor import Regressor
from firth.data.dataset import Dataset
from firth.job.comparing import Answers, Paired
from firth.job.verbs import table_with
from firth.metrics.paired import paired_t

_READS = table_with(*INPUTS, "label", "features", "label_separator")


class CompareClassifiers(Paired[Classifier]):
    """Score several models on labelled DATA, and test each difference between two of them."""

    reads = _READS
    measure_name = "accuracy"
    by_class = True

    def _answers(self, model: Classifier, data: Dataset) -> Answers:
        table = model._labelled(data)
        texts, rows, outcome, _ = model._outcome(table.texts, table.labels)
        truth, given = (list(map(outcome.labels.named, x)) for x in (outcome.truth, outcome.chosen))
        places = list(map(table.place, rows))
        return Answers(
            list(map(shown, texts)),
            places,
            truth,
            given,
            1.0 * outcome.right,
            model._trained_on(texts),
        )


class CompareRegressors(Paired[Regressor]):
    """Score several regressors on DATA, and test each difference between their mean errors."""

    reads = _READS
    measure_name = "mean error"

    def _answers(self, model: Regressor, data: Dataset) -> Answers:
        errors = model._errors(model._labelled(data))
        values, seen = errors.estimates.values, model._trained_on(errors.rows)
        given, sizes = [float(f"{x:.5g}") for x in values], np.abs(values - errors.truth)
        return Answers(
            list(map(shown, errors.rows)), errors.places, errors.truth.tolist(), given, sizes, seen
        )

    def _test(self, differences: np.ndarray) -> tuple[float, float, float]:
        return paired_t(differences)

    def _disagreeing(self, answers: list[Answers]) -> list[int]:
        """List the rows where they differ by more than the best mean error, the widest first."""
        gaps = np.ptp([own.given for own in answers], axis=0)
        least = min(own.scores.mean() for own in answers)
        return np.argsort(-gaps, kind="stable")[: np.count_nonzero(gaps > least)].tolist()
