"""The page of a classifier's evaluation."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from firth.core.model import Facts
from firth.report.pages import write_page

_MOST_CLASSES = 25  # a larger confusion matrix cannot be read


def write_evaluation(
    path: str | os.PathLike[str],
    model: str,
    figures: Facts,
    labels: Sequence[Any],
    confusions: np.ndarray,
) -> None:
    mistakes = confusions.sum(axis=0) + confusions.sum(axis=1) - 2 * confusions.diagonal()
    shown = np.sort(np.argsort(-mistakes, kind="stable")[:_MOST_CLASSES])
    shares = confusions / np.maximum(confusions.sum(axis=1, keepdims=True), 1)
    matrix = [
        (labels[i], [(labels[j], int(confusions[i, j]), shares[i, j]) for j in shown])
        for i in shown
    ]
    write_page(path, "evaluation.html", model=model, f=figures, matrix=matrix, classes=len(labels))
