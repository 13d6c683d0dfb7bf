"""Tests of whether two models differ on the same rows. Each gives a 95% interval and a p-value."""

import numpy as np

_Z = 1.959964


def mcnemar(wins: int, losses: int, rows: int) -> tuple[float, float, float]:
    """The exact test, and Bonett and Price's (2012) interval for the difference in accuracy."""
    from scipy.stats import binom

    won, lost = (wins + 1) / (rows + 2), (losses + 1) / (rows + 2)
    margin = _Z * ((won + lost - (won - lost) ** 2) / (rows + 2)) ** 0.5
    p = min(1.0, 2 * float(binom.cdf(min(wins, losses), wins + losses, 0.5)))
    return max(-1, won - lost - margin), min(1, won - lost + margin), p


def paired_t(differences: np.ndarray) -> tuple[float, float, float]:
    from scipy.stats import t

    mean, freedom = float(differences.mean()), len(differences) - 1
    if not freedom or not (error := float(differences.std(ddof=1)) / len(differences) ** 0.5):
        return mean, mean, float(not (freedom and mean))
    margin = float(t.ppf(0.975, freedom)) * error
    return mean - margin, mean + margin, 2 * float(t.sf(abs(mean) / error, freedom))


def ratio_parts(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """Give each row a score, whose mean is the ratio of two sums, as F1 is.

    The scores vary as the ratio would from sample to sample (the delta method), so a test of
    their means is a test of the ratios.
    """
    ratio = above.sum() / max(below.sum(), 1)
    return ratio + (above - ratio * below) / max(below.mean(), 1e-9)


def holm(values: list[float]) -> list[float]:
    """P-values corrected for there being several."""
    order, corrected = np.argsort(values), np.empty(len(values))
    corrected[order] = np.maximum.accumulate(np.sort(values) * np.arange(len(values), 0, -1))
    return np.minimum(corrected, 1).tolist()
