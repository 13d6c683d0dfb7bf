"""The pages of a classifier's and a regressor's evaluation."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from firth.core.model import Facts
from firth.report.pages import write_page

_MOST_CLASSES = 25  # a larger confusion matrix cannot be read
_MOST_POINTS = 3000
_ORDERS: dict[str, Callable[[Facts], Any]] = {
    "Class": lambda line: str(line["label"]).casefold(),
    "Rows": lambda line: -line["rows"],
    "Precision": lambda line: line["precision"],
    "Recall": lambda line: (not line["rows"], line["recall"]),
    "F1": lambda line: (
        not line["rows"],
        line["f1"],
    ),  # a class with no rows is not known to be weak
}


def write_evaluation(
    path: str | os.PathLike[str],
    model: str,
    figures: Facts,
    labels: Sequence[Any],
    confusions: np.ndarray,
) -> None:
    mistakes = confusions.sum(axis=0) + confusions.sum(axis=1) - 2 * confusions.diagonal()
    shown = np.sort(np.argsort(-mistakes, kind="stable")[:_MOST_CLASSES])
    names, rest = [labels[i] for i in shown], np.setdiff1d(np.arange(len(labels)), shown)
    if len(rest):  # these share a row and a column, where only their mistakes are counted
        sums = np.zeros((len(shown) + 1, len(labels)), int)
        sums[np.arange(len(shown)), shown], sums[-1, rest] = 1, 1
        right = confusions.diagonal()[rest].sum()
        confusions, names = sums @ confusions @ sums.T, [*names, f"{len(rest):,} others"]
        confusions[-1, -1] -= right
    shares = confusions / np.maximum(confusions.sum(axis=1, keepdims=True), 1)
    matrix = [
        (name, list(zip(names, confusions[i].tolist(), shares[i], strict=True)))
        for i, name in enumerate(names)
    ]
    page = {"matrix": matrix, "others": len(rest), "classes": _ranked(figures), "orders": _ORDERS}
    write_page(path, "evaluation.html", model=model, f=figures, **page)


def _ranked(figures: Facts) -> list[Facts]:
    """The weakest first, each with its place in every other order. The page has no script."""
    answered = {line["label"]: line for line in figures.get("answered", {}).get("classes", ())}
    classes = sorted(figures["classes"], key=_ORDERS["F1"])
    classes = [c | {"ranks": {}, "answered": answered.get(c["label"])} for c in classes]
    for name, key in _ORDERS.items():
        for rank, line in enumerate(sorted(classes, key=key)):
            line["ranks"][name] = rank
    return classes


def write_regression(
    path: str | os.PathLike[str], model: str, figures: Facts, truth: np.ndarray, values: np.ndarray
) -> None:
    points = np.column_stack([truth, values])[:: len(truth) // _MOST_POINTS + 1]
    low, span = points.min(), np.ptp(points) or 1
    page = {"points": ((points - low) / span).tolist(), "ticks": low + span * np.linspace(0, 1, 5)}
    write_page(path, "regression.html", model=model, f=figures, **page)
