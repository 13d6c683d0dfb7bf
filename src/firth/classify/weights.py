"""How much each training row counts."""

import math
from typing import Any

import numpy as np

from firth.classify.labels import Labels
from firth.core.errors import FirthError, listing, quote


def parse_class_weight(given: str | dict[Any, Any] | None) -> dict[str, float]:
    """The weights that are spelled out, by label; none for `balanced`."""
    if given is None or given == "balanced":
        return {}
    pairs: Any = (
        given.items()
        if isinstance(given, dict)
        else (part.strip().rsplit("=", 1) for part in given.split(","))
    )
    try:
        weights = {str(label): float(weight) for label, weight in pairs}
    except (TypeError, ValueError):
        weights = {}
    if not weights or not all(0 <= weight < math.inf for weight in weights.values()):
        raise FirthError(
            "class_weight (--class-weight) must be balanced, or numbers from 0 up as in "
            f"spam=3,ham=1; got {quote(given)}."
        )
    return weights


def row_weights(
    targets: np.ndarray, labels: Labels, class_weight: Any, sample_weight: list[Any] | None
) -> np.ndarray:
    """Sample weights times class weights, with a mean of 1 so that `c` keeps its meaning.

    A row with several labels gets the mean of their weights.
    """
    weights = np.ones(len(targets))
    for i, weight in enumerate(sample_weight or ()):
        if not isinstance(weight, int | float | np.number) or not 0 <= weight < math.inf:
            raise FirthError(f"Weight {i} is {quote(weight)}. Weights must be numbers from 0 up.")
        weights[i] = weight
    by_class = np.ones(targets.shape[1])
    if class_weight == "balanced":
        totals = weights @ targets
        by_class = totals.mean() / np.maximum(totals, 1e-12)
    for label, weight in parse_class_weight(class_weight).items():
        if (column := labels.column(label)) is None:
            raise FirthError(
                f"--class-weight names {quote(label)}, but the labels are {listing(labels.values)}."
            )
        by_class[column] = weight
    sizes = targets.sum(axis=1)
    weights *= np.where(sizes, targets @ by_class / np.maximum(sizes, 1), 1)
    if not weights.any():
        raise FirthError("Every row has weight 0, so there is nothing to learn from.")
    return weights / weights[weights > 0].mean()
