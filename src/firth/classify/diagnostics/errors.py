"""How far a regressor's values are from the truth."""

from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from firth.classify.inputs import shown
from firth.classify.numbers import Estimates
from firth.core.model import Facts
from firth.data.io.files import PathLike
from firth.job.results import write_records
from firth.metrics.scores import correlation, ranks

_MOST_WORST = 50
_KEYS = "place", "text", "label", "value", "low", "high"


@dataclass(frozen=True)
class Errors:
    """Rows that have a number, and what a model made of them."""

    rows: list[Any]
    places: list[str]
    truth: np.ndarray
    estimates: Estimates

    def __getitem__(self, marks: np.ndarray) -> "Errors":
        rows, places = (list(compress(cells, marks)) for cells in (self.rows, self.places))
        return Errors(
            rows, places, self.truth[marks], Estimates(*(x[marks] for x in self.estimates))
        )

    def figures(self, mean: float) -> Facts:
        """Set each error beside that of always giving the training rows' `mean`."""
        truth, estimates = self.truth, self.estimates
        errors, guessed = estimates.values - truth, mean - truth
        gains = guessed**2 - errors**2
        return {
            "rows": len(truth),
            "pearson": correlation(truth, estimates.values),
            "spearman": correlation(ranks(truth), ranks(estimates.values)),
            "mae": float(np.abs(errors).mean()),
            "rmse": float(np.sqrt(np.mean(errors**2))),
            "baseline_mae": float(np.abs(guessed).mean()),
            "baseline_rmse": float(np.sqrt(np.mean(guessed**2))),
            "interval_coverage": float(
                np.mean((estimates.lows <= truth) & (truth <= estimates.highs))
            ),
            "interval_width": float(np.mean(estimates.highs - estimates.lows)),
            "better_than_guessing": bool(gains.mean() > 2 * gains.std() / len(gains) ** 0.5),
        }

    def worst(self, most: int | None = _MOST_WORST) -> list[Facts]:
        """List the rows from the largest error down."""
        order = np.argsort(-np.abs(self.truth - self.estimates.values), kind="stable")[:most]
        numbers = np.column_stack([self.truth, *self.estimates]).tolist()
        lines = ([self.places[i], shown(self.rows[i]), *numbers[i]] for i in order)
        return [dict(zip(_KEYS, line, strict=True)) for line in lines]

    def write(self, path: PathLike) -> None:
        write_records(path, _KEYS, self.worst(None))

    def report(self, path: PathLike, title: str, figures: Facts) -> None:
        from firth.report.evaluation import write_regression

        write_regression(path, title, figures, self.truth, self.estimates.values)
