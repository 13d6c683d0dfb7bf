"""How far a regressor's values are from the truth."""

from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from firth.classify.diagnostics.suspects import write_beside
from firth.classify.inputs import shown
from firth.classify.numbers import Estimates
from firth.core.model import Facts
from firth.data.io.files import PathLike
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
    others: list[Facts]  # each row's other cells

    def __getitem__(self, marks: np.ndarray) -> "Errors":
        rows, places = (list(compress(cells, marks)) for cells in (self.rows, self.places))
        estimates = Estimates(*(part[marks] for part in self.estimates))
        return Errors(
            rows, places, self.truth[marks], estimates, list(compress(self.others, marks))
        )

    def figures(self, mean: float | None) -> Facts:
        """Set each error beside that of always giving the training rows' `mean`, or their own."""
        truth, estimates = self.truth, self.estimates
        errors, guessed = estimates.values - truth, (truth.mean() if mean is None else mean) - truth
        gains, spearman = guessed**2 - errors**2, correlation(ranks(truth), ranks(estimates.values))
        # A few huge numbers can drown the first test, though the order of the rest is right.
        skilled = gains.mean() > 2 * gains.std() / len(gains) ** 0.5 or (
            spearman > 3 / len(gains) ** 0.5 and np.abs(errors).mean() < np.abs(guessed).mean()
        )
        inside = (estimates.lows <= truth) & (truth <= estimates.highs)
        width = float(np.mean(estimates.highs - estimates.lows))
        return {
            "rows": len(truth),
            "pearson": correlation(truth, estimates.values),
            "spearman": spearman,
            "mae": float(np.abs(errors).mean()),
            "rmse": float(np.sqrt(np.mean(errors**2))),
            "baseline_mae": float(np.abs(guessed).mean()),
            "baseline_rmse": float(np.sqrt(np.mean(guessed**2))),
            "interval_coverage": None if np.isnan(width) else float(inside.mean()),
            "interval_width": None if np.isnan(width) else width,
            "better_than_guessing": bool(skilled),
        }

    def worst(self, most: int | None = _MOST_WORST) -> list[Facts]:
        """List the rows from the largest error down."""
        table = np.column_stack([self.truth, *self.estimates])
        numbers = np.where(np.isnan(table), np.array(None), table).tolist()
        lines = ([self.places[i], shown(self.rows[i]), *numbers[i]] for i in self._order[:most])
        return [dict(zip(_KEYS, line, strict=True)) for line in lines]

    @property
    def _order(self) -> np.ndarray:
        return np.argsort(-np.abs(self.truth - self.estimates.values), kind="stable")

    def write(self, path: PathLike) -> None:
        write_beside(path, _KEYS, self.worst(None), [self.others[i] for i in self._order])

    def report(self, path: PathLike, title: str, figures: Facts) -> None:
        from firth.report.evaluation import write_regression

        write_regression(path, title, figures, self.truth, self.estimates.values)
