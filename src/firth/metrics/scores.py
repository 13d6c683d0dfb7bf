"""Scores of predictions and of similarities.

They are a few lines each, and importing scikit-learn's would add two seconds to every command.
"""

import math

import numpy as np

CALIBRATION_BINS = 15


def wilson_interval(right: int, total: int) -> list[float]:
    """The 95% interval of a share, sound even for few trials or a share near 0 or 1."""
    z = 1.959964
    middle = (right + z * z / 2) / (total + z * z)
    reach = z / (total + z * z) * math.sqrt(right * (total - right) / max(total, 1) + z * z / 4)
    return [max(0.0, middle - reach), min(1.0, middle + reach)]


def pearson(a: np.ndarray, b: np.ndarray) -> float | None:
    """None where there is no variation to correlate."""
    if len(a) < 2 or np.ptp(a) == 0 or np.ptp(b) == 0:
        return None
    return float(np.corrcoef(a, b)[0, 1])


def spearman(a: np.ndarray, b: np.ndarray) -> float | None:
    return pearson(ranks(a), ranks(b))


def ranks(values: np.ndarray) -> np.ndarray:
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - (counts - 1) / 2)[inverse]  # ties share their mean rank


def precision_recall_f1(truth: np.ndarray, chosen: np.ndarray, axis: int | None = 0) -> np.ndarray:
    """From two boolean matrices of rows by classes: for each class, or pooled if `axis` is None."""
    hits, true, claimed = ((truth & chosen).sum(axis), truth.sum(axis), chosen.sum(axis))
    return np.array([hits, hits, 2 * hits]) / np.maximum([claimed, true, true + claimed], 1)


def reliability(confidence: np.ndarray, right: np.ndarray) -> list[dict[str, float]]:
    """For each bin of confidence that has any rows: their number, mean confidence and accuracy."""
    bins = np.minimum((confidence * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    return [
        {
            "rows": int(inside.sum()),
            "confidence": float(confidence[inside].mean()),
            "accuracy": float(right[inside].mean()),
        }
        for inside in (bins == b for b in np.unique(bins))
    ]


def calibration_error(bins: list[dict[str, float]]) -> float:
    """The mean gap between confidence and accuracy."""
    gaps = sum(b["rows"] * abs(b["confidence"] - b["accuracy"]) for b in bins)
    return gaps / max(sum(b["rows"] for b in bins), 1)


def correlation(left: np.ndarray, right: np.ndarray) -> float:
    """Pearson's; 0 if either never varies."""
    left, right = left - left.mean(), right - right.mean()
    scale = np.sqrt((left @ left) * (right @ right))
    return float(left @ right / scale) if scale > 0 else 0.0
