"""How much each training row counts."""

import math
from typing import Any

import numpy as np

from firth.classify.labels import Labels
from firth.core.errors import FirthError, flag, listing, quote, warn


def parse_class_weight(given: str | dict | None) -> dict[str, float]:
    """Return the weights that are spelled out, by label; none for `balanced`."""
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
            f"{flag('class_weight')} must be balanced, or numbers from 0 up as in "
            f"spam=3,ham=1; got {quote(given)}."
        )
    return weights


def _by_column(class_weight: str | dict | None, labels: Labels) -> dict[int, float]:
    weights, count = parse_class_weight(class_weight), len(labels.values)
    columns = {label: labels.column(label) for label in weights}
    known = {column: weights[label] for label, column in columns.items() if column is not None}
    if len(known) == len(weights):
        return known
    unknown = next(label for label, column in columns.items() if column is None)
    fault = (
        f"{flag('class_weight')} names {quote(unknown)}, but the labels are "
        f"{listing(labels.values)}."
    )
    # scikit-learn's cross_val_predict numbers the sorted classes before it calls fit.
    numbered = all(type(label) is int and 0 <= label < len(weights) for label in labels.values)
    if isinstance(class_weight, dict) and numbered and len(known) < count:
        names = sorted(class_weight, key=lambda name: (type(name) is str, name))
        warn(f"{fault} Took those as numbering {listing(names)}, as scikit-learn does.")
        return {i: weights[str(names[label])] for i, label in enumerate(labels.values)}
    if isinstance(class_weight, dict) and len(known) == count:  # a fold can lack a rare class
        return known
    numbers = all(type(label) is int for label in labels.values)
    raise FirthError(f"{fault} For cross_val_predict, weigh every class." if numbers else fault)


def row_weights(
    targets: np.ndarray,
    labels: Labels,
    class_weight: str | dict | None,
    sample_weight: list[Any] | None,
) -> np.ndarray:
    """Multiply sample weights by class weights, to a mean of 1 so that `c` keeps its meaning.

    A row with several labels gets the mean of their weights.
    """
    weights = sample_weights(sample_weight, len(targets))
    by_class = np.ones(targets.shape[1])
    if class_weight == "balanced":
        totals = weights @ targets
        by_class = totals.mean() / np.maximum(totals, 1e-12)
    for column, weight in _by_column(class_weight, labels).items():
        by_class[column] = weight
    sizes = targets.sum(axis=1)
    weights *= np.where(sizes, targets @ by_class / np.maximum(sizes, 1), 1)
    return _with_mean_of_one(weights)


def sample_weights(given: list[Any] | None, rows: int) -> np.ndarray:
    weights = np.ones(rows)
    for i, weight in enumerate(given or ()):
        if not isinstance(weight, int | float | np.number) or not 0 <= weight < math.inf:
            raise FirthError(f"Weight {i} is {quote(weight)}. Weights must be numbers from 0 up.")
        weights[i] = weight
    return _with_mean_of_one(weights)


def _with_mean_of_one(weights: np.ndarray) -> np.ndarray:
    if not weights.any():
        raise FirthError("Every row has weight 0, so there is nothing to learn from.")
    return weights / weights[weights > 0].mean()
