"""Authors as points among z-scores of rates, which is where every Delta measures."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from firth.core.modelfile import State, checked, require
from firth.encode.rows import Rows


class Moments(NamedTuple):
    """Authors by features: the mean rate, and the mean of its square."""

    first: np.ndarray
    second: np.ndarray

    @classmethod
    def of(cls, rates: Rows, targets: np.ndarray, weights: np.ndarray) -> Self:
        authors, shape = targets.argmax(axis=1), (targets.shape[1], rates.width)
        weights = weights / np.bincount(authors, weights)[authors]
        cells = np.repeat(authors * rates.width, rates.sizes) + rates.columns
        first = np.repeat(weights, rates.sizes) * rates.values
        sums = (np.bincount(cells, x, shape[0] * shape[1]) for x in (first, first * rates.values))
        return cls(*(x.reshape(shape).astype(np.float32) for x in sums))

    def without(self, author: int) -> "Moments":
        return Moments(*(np.delete(moment, author, axis=0) for moment in self))


@dataclass(frozen=True)
class Centroids:
    mean: np.ndarray  # of each feature, with every author counting the same
    deviation: np.ndarray
    points: np.ndarray  # authors by features, as z-scores

    @classmethod
    def of(cls, moments: Moments, floor: float, *, within: bool = False) -> Self:
        """The deviations are those of all segments, or with `within`, about their own author."""
        mean = moments.first.mean(axis=0)
        variance = (moments.second - (moments.first if within else mean) ** 2).mean(axis=0)
        deviation = floored(np.sqrt(np.maximum(variance, 0)), floor)
        return cls(mean, deviation, (moments.first - mean) / deviation)

    def z_scores(self, rates: np.ndarray) -> np.ndarray:
        return (rates - self.mean) / self.deviation

    @classmethod
    def restore(cls, state: State, authors: int, most: int) -> Self:
        mean = checked(state["mean"], np.float32, None)
        deviation = checked(state["deviation"], np.float32, len(mean))
        require(0 < len(mean) <= most and deviation.min() > 0, "its rates do not fit its features")
        return cls(mean, deviation, checked(state["points"], np.float32, authors, len(mean)))


def floored(deviations: np.ndarray, share: float) -> np.ndarray:
    """Raised to a share of the median, or one use of a rare word would outweigh all the rest."""
    return np.maximum(deviations, max(share * float(np.median(deviations)), 1e-5))
