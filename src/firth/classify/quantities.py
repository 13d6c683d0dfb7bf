"""Between numbers and a classifier's labels: the cuts, the way back, and how good that is."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from firth.core.errors import FirthError, flag
from firth.core.model import Facts
from firth.core.modelfile import State, checked
from firth.metrics.scores import correlation, ranks

COVERAGE = 0.9
_QUANTILES = 0.03, 0.1, 0.2, 0.32, 0.44, 0.56, 0.68, 0.8, 0.9, 0.97  # finer in the long tails
_PRIOR_ROWS = 20  # by which the value is held to the distribution's own mean


class Estimates(NamedTuple):
    values: np.ndarray
    lows: np.ndarray
    highs: np.ndarray


@dataclass(frozen=True)
class Bins:
    cuts: np.ndarray
    means: np.ndarray  # of the training numbers below the first cut, between each two, and above
    ends: np.ndarray  # the least and the greatest of them
    mean: float
    line: np.ndarray  # the value's slope on the distribution's mean, and its intercept
    reach: np.ndarray  # of the interval from the value, down and up, in the distribution's spreads

    @classmethod
    def of(cls, numbers: np.ndarray) -> Self:
        distinct = np.unique(numbers)
        if len(distinct) < 2:
            raise FirthError(f"Every row has the number {distinct[0]:g}. Check {flag('label')}.")
        cuts = np.unique(np.quantile(numbers, _QUANTILES, method="lower"))
        cuts = (
            distinct[:-1]
            if len(distinct) <= len(_QUANTILES)
            else np.unique(np.minimum(cuts, distinct[-2]))
        )
        bins = np.searchsorted(cuts, numbers)
        means = np.bincount(bins, numbers) / np.bincount(bins)
        usual = np.array([1.0, 0.0]), np.array([-1.645, 1.645])
        return cls(cuts, means, distinct[[0, -1]], float(numbers.mean()), *usual)

    @property
    def names(self) -> list[str]:
        return [f"above {cut!r}" for cut in self.cuts.tolist()]

    def labels(self, numbers: np.ndarray) -> list[list[str] | None]:
        names, counts = self.names, np.searchsorted(self.cuts, numbers).tolist()
        return [None if np.isnan(x) else names[:n] for x, n in zip(numbers, counts, strict=True)]

    def calibrated(self, probabilities: np.ndarray, truth: np.ndarray) -> Self:
        """On held-out rows. The interval is a conformal one, of errors over the spread."""
        if not len(truth):
            return self
        centres, spreads = self._moments(probabilities)
        trust = len(truth) / (len(truth) + _PRIOR_ROWS)
        slope = correlation(centres, truth) * truth.std() / max(centres.std(), 1e-12)
        slope = 1 + trust * (float(np.clip(slope, 0.5, 1.5)) - 1)
        fitted = replace(self, line=np.array([slope, truth.mean() - slope * centres.mean()]))
        errors = np.sort((truth - fitted._values(centres)) / spreads)
        outside = max(int((len(errors) + 1) * (1 - COVERAGE) / 2) - 1, 0)
        reach = np.array([min(errors[outside], 0), max(errors[-1 - outside], 0)])
        if len(errors) < _PRIOR_ROWS:  # too few for even their extremes to be wide enough
            reach = np.array([min(reach[0], self.reach[0]), max(reach[1], self.reach[1])])
        return replace(fitted, reach=reach)

    def estimates(self, probabilities: np.ndarray) -> Estimates:
        centres, spreads = self._moments(probabilities)
        values = self._values(centres)
        return Estimates(values, *np.clip(values + self.reach[:, None] * spreads, *self.ends))

    def _values(self, centres: np.ndarray) -> np.ndarray:
        return np.clip(self.line[0] * centres + self.line[1], *self.ends)

    def _moments(self, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        above = -np.sort(-probabilities, axis=1)  # a higher cut cannot be likelier to be passed
        shares = -np.diff(above, prepend=1, append=0)
        centres = shares @ self.means
        variances = (shares * (self.means - centres[:, None]) ** 2).sum(axis=1)
        within = np.gradient(self.means) ** 2 / 12
        return centres, np.sqrt(variances + shares @ within)

    @classmethod
    def restore(cls, state: State) -> Self:
        cuts = checked(state["cuts"], np.float64, None)
        means = checked(state["means"], np.float64, len(cuts) + 1)
        ends, line, reach = (
            checked(state[name], np.float64, 2) for name in ("ends", "line", "reach")
        )
        return cls(cuts, means, ends, float(state["mean"]), line, reach)


def regression_figures(truth: np.ndarray, estimates: Estimates, mean: float) -> Facts:
    """Each error beside that of always giving the training rows' `mean`."""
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
        "interval_coverage": float(np.mean((estimates.lows <= truth) & (truth <= estimates.highs))),
        "interval_width": float(np.mean(estimates.highs - estimates.lows)),
        "better_than_guessing": bool(gains.mean() > 2 * gains.std() / len(gains) ** 0.5),
    }
