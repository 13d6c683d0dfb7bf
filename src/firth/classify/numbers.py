"""A number as a target: the scale that it is learned on, its strays, and its intervals."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from firth.core.errors import FirthError, flag
from firth.core.modelfile import State, checked, require

COVERAGE = 0.9
_LOG_RATIO = 10  # between large and small values, past which they may be ratios and not sums
_ROWS_A_BAND, _MOST_BANDS = 500, 6  # of values, each with an interval of its own
_GAP, _FEW_ROWS = 1.0, 5  # values so far apart get their own bands, given so many rows
_LEAST_ROWS = 20  # with fewer held out, even their extreme errors are too narrow


class Estimates(NamedTuple):
    values: np.ndarray
    lows: np.ndarray
    highs: np.ndarray


@dataclass(frozen=True)
class Scale:
    """An inverse hyperbolic sine: linear within `width` of `centre`, and logarithmic beyond.

    So ratings are learned as they are, prices by their ratios, and no value is very far out.
    """

    centre: float
    width: float
    median: float = 0  # these two standardize the result
    spread: float = 1

    @classmethod
    def of(cls, numbers: np.ndarray) -> Self:
        if np.ptp(numbers) == 0:
            raise FirthError(f"Every row has the number {numbers[0]:g}. Check {flag('label')}.")
        median = float(np.median(numbers))
        scale = cls(median, 6 * float(np.median(np.abs(numbers - median)[numbers != median])))
        sizes = np.abs(numbers[numbers != 0])
        small, large = np.quantile(sizes[~outliers(np.log(sizes))], [0.02, 0.99])
        if large > _LOG_RATIO * small:
            by_ratio = cls(0.0, float(small))
            scale = min(scale, by_ratio, key=lambda s: _skew(s.forward(numbers[numbers != 0])))
        scaled = scale.forward(numbers)
        spread = float(scaled[~outliers(scaled)].std()) or float(scaled.std())
        return cls(scale.centre, scale.width, float(np.median(scaled)), spread)

    def forward(self, numbers: np.ndarray) -> np.ndarray:
        return (np.arcsinh((numbers - self.centre) / self.width) - self.median) / self.spread

    def inverse(self, scaled: np.ndarray) -> np.ndarray:
        return np.sinh(scaled * self.spread + self.median) * self.width + self.centre


def outliers(values: np.ndarray) -> np.ndarray:
    """Mark the few values that a gap, wider than all the others span, sets apart from those."""
    ordered, few = np.sort(values), min(1 + len(values) // 100, (len(values) - 1) // 4)
    low, high = ordered[few], ordered[-1 - few]
    span = high - low or np.inf
    for value in ordered[len(ordered) - few :]:
        high = value if value - high <= span else high
    for value in ordered[:few][::-1]:
        low = value if low - value <= span else low
    return (values < low) | (values > high)


def _skew(values: np.ndarray) -> float:
    usual = values[~outliers(values)]
    return abs(float(np.mean((usual - usual.mean()) ** 3) / max(usual.std() ** 3, 1e-30)))


@dataclass(frozen=True)
class Intervals:
    """From a logit to a value and its conformal interval, which varies with the value."""

    scale: Scale
    ends: np.ndarray  # the least and the greatest training number, strays aside
    mean: float  # of those numbers
    centres: np.ndarray  # of the bands, on the scale
    reach: np.ndarray  # of the interval in each band, down and up

    @classmethod
    def fit(cls, scale: Scale, numbers: np.ndarray, logits: np.ndarray, truth: np.ndarray) -> Self:
        """Fit to the training `numbers`, and to held-out `logits` and their scaled `truth`."""
        ends = np.array([numbers.min(), numbers.max()])
        given = np.clip(logits, *scale.forward(ends))
        centres, reach = [], []
        for band in _bands(given):
            errors = np.sort(truth[band] - given[band])
            if len(band) < _LEAST_ROWS:
                widest = np.abs(errors).max(initial=0) * 1.5 if len(band) >= _FEW_ROWS else 1.645
                errors = np.sort(np.append(errors, [-widest, widest]))
            outside = max(int((len(errors) + 1) * (1 - COVERAGE) / 2) - 1, 0)
            centres.append(float(np.median(given[band])) if len(band) else 0.0)
            reach.append([min(errors[outside], 0), max(errors[-1 - outside], 0)])
        return cls(scale, ends, float(numbers.mean()), np.array(centres), np.array(reach, float).T)

    def estimates(self, logits: np.ndarray) -> Estimates:
        limits = self.scale.forward(self.ends)
        given = np.clip(logits[:, 0], *limits)
        bounds = [given + np.interp(given, self.centres, reach) for reach in self.reach]
        scaled = np.array([given, *bounds])
        numbers = self.scale.inverse(np.clip(scaled, *limits))
        # The ends come back exactly, or an interval could just miss a number that lies on one.
        for end, past in zip(
            self.ends, (scaled <= limits[0] + 1e-9, scaled >= limits[1] - 1e-9), strict=True
        ):
            numbers[past] = end
        return Estimates(*numbers)

    def state(self) -> State:
        return vars(self) | {"scale": vars(self.scale)}

    @classmethod
    def restore(cls, state: State) -> Self:
        scale = Scale(**{name: float(value) for name, value in state["scale"].items()})
        centres = checked(state["centres"], np.float64, None)
        require(scale.width > 0 and scale.spread > 0 and len(centres), "its scale is impossible")
        ends, reach = checked(state["ends"], np.float64, 2), state["reach"]
        return cls(
            scale, ends, float(state["mean"]), centres, checked(reach, np.float64, 2, len(centres))
        )


def _bands(values: np.ndarray) -> list[np.ndarray]:
    """Part the indices of some values into runs of like values."""
    order, cuts = np.argsort(values, kind="stable"), [0]
    for gap in (np.flatnonzero(np.diff(values[order]) > _GAP) + 1).tolist():
        if min(gap - cuts[-1], len(order) - gap) >= _FEW_ROWS:
            cuts.append(gap)
    return [
        band
        for run in np.split(order, cuts[1:])
        for band in np.array_split(run, np.clip(len(run) // _ROWS_A_BAND, 1, _MOST_BANDS))
    ]


class NoIntervals:
    """For a model that has seen none of the user's numbers. Its logit is its value."""

    ends, mean = np.full(2, None), None

    def estimates(self, logits: np.ndarray) -> Estimates:
        return Estimates(logits[:, 0], *np.full((2, len(logits)), np.nan))

    def state(self) -> State:
        return {}
