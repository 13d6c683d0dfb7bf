"""When a classifier gives no answer."""

from typing import NamedTuple

import numpy as np

from firth.core.errors import FirthError, counted, flag
from firth.core.options import option

UNABLE = "This model cannot tell what is familiar. Train it again, with rows to hold out."
# Standard errors. The rows to come are a sample too, and this covers one of a third the size.
_Z = 3.0
_LEAST_Z = 1.96  # for the one safest threshold, where there are too few rows for more


def min_familiarity_option() -> float:
    text = "Abstain on a text less like the training rows than this share of held-out ones."
    return option(0, text, least=0, most=1)


class Abstention(NamedTuple):
    min_probability: float = 0
    min_familiarity: float = 0

    def stricter(self, min_probability: float, min_familiarity: float) -> "Abstention":
        for name, value in zip(self._fields, (min_probability, min_familiarity), strict=True):
            if not 0 <= value <= 1:
                raise FirthError(f"{name} must be from 0 to 1; got {value}.")
        return Abstention(max(self[0], min_probability), max(self[1], min_familiarity))

    def answers(
        self, confidences: np.ndarray, evidence: np.ndarray, familiarity: np.ndarray | None = None
    ) -> np.ndarray:
        """Mark the rows that get an answer. If it may abstain at all, it needs evidence."""
        answered = (confidences >= self.min_probability) & (evidence | (not any(self)))
        if not self.min_familiarity or not len(answered):
            return answered
        if familiarity is None:
            raise FirthError(UNABLE)
        return answered & (familiarity >= self.min_familiarity)


def threshold_for(
    precision: float, confidences: np.ndarray, right: np.ndarray, unit: str = "row"
) -> float:
    """Find the lowest confidence above which the lower bound of accuracy is `precision`."""
    order = np.argsort(-confidences, kind="stable")
    ranked, hits, counts = confidences[order], np.cumsum(right[order]), np.arange(1, len(order) + 1)
    parts = np.append(ranked[:-1] != ranked[1:], True)[: len(order)]  # no threshold parts equals
    if len(enough := np.flatnonzero(parts * _wilson(hits, counts, _Z) >= precision)):
        return float(ranked[enough[-1]])
    if ((bounds := parts * _wilson(hits, counts, _LEAST_Z)) >= precision).any():
        return float(ranked[bounds.argmax()])
    raise _out_of_reach("precision", precision, bounds, len(order), unit)


def threshold_for_recall(recall: float, confidences: np.ndarray, spans: int) -> float:
    """Find the highest confidence above which the lower bound of recall is `recall`.

    The `confidences` are of those that were found at all, among so many true `spans`.
    """
    ranked, hits = np.sort(confidences)[::-1], np.arange(1, len(confidences) + 1)
    if len(enough := np.flatnonzero(_wilson(hits, max(spans, 1), _Z) >= recall)):
        return float(ranked[enough[0]])
    if ((bounds := _wilson(hits, max(spans, 1), _LEAST_Z)) >= recall).any():
        return float(ranked[-1])
    raise _out_of_reach("recall", recall, bounds, spans, "span")


def _wilson(hits: np.ndarray, counts: np.ndarray | int, z: float) -> np.ndarray:
    """Give each share's lower bound."""
    shares = hits / counts
    margins = z * np.sqrt(shares * (1 - shares) / counts + (z / counts) ** 2 / 4)
    return (shares + z**2 / counts / 2 - margins) / (1 + z**2 / counts)


def _out_of_reach(name: str, aim: float, bounds: np.ndarray, count: int, unit: str) -> FirthError:
    fault = f"{flag(name, aim)} cannot be reached"
    if not count:
        return FirthError(f"{fault}, since no {unit} could be held out. Add more rows or groups.")
    best = float(np.floor(bounds.max(initial=0) * 100) / 100)
    return FirthError(
        f"{fault}: the most that {counted(count, f'held-out {unit}')} can vouch for is "
        f"{flag(name, best)}. Ask for that, or add rows."
    )
