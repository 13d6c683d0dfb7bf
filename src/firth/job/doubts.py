"""Why an answer is not firm. Every rendering of a result takes that from here."""

import numpy as np
from numpy.typing import ArrayLike

UNFAMILIAR = 0.05  # which so many of the held-out rows are, by definition
DOUBTS = {
    "no evidence": "No word of this is known, so any answer is a guess.",
    "abstained": "The model is not sure enough of this text to answer.",
    "unfamiliar": "This is unlike the texts that the model was trained on.",
    "unsure": "The likeliest answer is more likely wrong than right.",
}


class Doubted:
    """A result that says whether it is firm."""

    __slots__ = ()
    doubt: str  # one of `DOUBTS`; empty if there is none

    @property
    def firm(self) -> bool:
        return not self.doubt


def firmness(doubt: str) -> dict[str, bool | str]:
    """Return what a JSON record says of it."""
    return {"firm": False, "doubt": doubt} if doubt else {"firm": True}


def doubts_of(
    evidence: ArrayLike,
    answered: ArrayLike = True,
    familiarity: ArrayLike | None = None,
    probability: ArrayLike = 1,
) -> list[str]:
    """Give each result the first of `DOUBTS` that holds for it; or "", if it is firm."""
    reasons = [
        np.logical_not(evidence),
        np.logical_not(answered),
        np.less(1 if familiarity is None else familiarity, UNFAMILIAR),
        np.less(probability, 0.5),
    ]
    return np.atleast_1d(np.select(reasons, list(DOUBTS), "")).tolist()
