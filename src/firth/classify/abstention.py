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


def threshold_for(precision: float, confidences: np.ndarray, right: np.ndarray) -> float:
    """Find the lowest confidence above which the lower bound of accuracy is `precision`."""
    order = np.argsort(-confidences, kind="stable")
    ranked, counts = confidences[order], np.arange(1, len(order) + 1)
    shares = np.cumsum(right[order]) / counts
    parts = np.append(ranked[:-1] != ranked[1:], True)[: len(order)]  # no threshold parts equals

    def wilson(z: float) -> np.ndarray:
        margins = z * np.sqrt(shares * (1 - shares) / counts + (z / counts) ** 2 / 4)
        return parts * (shares + z**2 / counts / 2 - margins) / (1 + z**2 / counts)

    if len(enough := np.flatnonzero(wilson(_Z) >= precision)):
        return float(ranked[enough[-1]])
    if ((bounds := wilson(_LEAST_Z)) >= precision).any():
        return float(ranked[bounds.argmax()])
    fault = f"{flag('precision', precision)} cannot be reached"
    if not len(order):
        raise FirthError(f"{fault}, since no row could be held out. Add more rows or groups.")
    best = float(np.floor(bounds.max() * 100) / 100)
    raise FirthError(
        f"{fault}: the most that {counted(len(order), 'held-out row')} can vouch for is "
        f"{flag('precision', best)}. Ask for that, or add rows."
    )
