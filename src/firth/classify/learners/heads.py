"""Ways to make a head for an encoder's vectors, without training the encoder."""

import re
from collections.abc import Sequence

import numpy as np

from firth.classify.numbers import outliers
from firth.classify.scorers.encoded import Head, kernel
from firth.classify.target import Number
from firth.classify.task import NEVER, Task
from firth.core import limits, progress
from firth.core.errors import flag
from firth.pretrained.pieces import Windows
from firth.pretrained.transformer import Transformer
from firth.vectors.search import unit

_JOINTS, _CODE = re.compile(r"(?<=[a-z])(?=[A-Z])|[_./-]+"), re.compile(r"(label|class|[a-z])?\d*")
_RIDGE = 0.1
_SHARPNESS, _ANCHOR, _ROUNDS = 30, 0.3, 10
_NEIGHBOURS = 10  # an unlabelled text takes the mean of their labels, which evens out mistakes


def kernel_ridge(vectors: np.ndarray, task: Task) -> tuple[Head, np.ndarray]:
    """Fit a head. Each row's scores, had its fold been left out, need no further fit."""
    rows = np.flatnonzero(task.trains(NEVER))
    remedy = f"Give {flag('method', 'fine-tune')}, or fewer rows."
    limits.require_memory(40 * len(rows) ** 2, f"A frozen encoder on {len(rows):,} rows", remedy)
    weights, folds = task.weights[rows] / task.weights[rows].mean(), task.folds[rows]
    centre = vectors[rows].mean(axis=0)
    support = unit(vectors[rows] - centre).astype(np.float16)
    # Targets are centred on what no row's own label changes, or a held-out score would leak it.
    usual = 1 / task.target.classes if task.target.exclusive else 0
    targets, biases = task.target.outputs[rows] - usual, np.zeros(task.target.outputs.shape[1])
    if isinstance(task.target, Number):  # a square loss would chase a stray
        usual_values = targets[~outliers(targets[:, 0])]
        targets = targets.clip(usual_values.min(), usual_values.max())
    inverse = np.linalg.inv(kernel(support.astype(float), support) + np.diag(_RIDGE / weights))
    duals, held_out = inverse @ targets, np.zeros(task.target.outputs.shape)
    for fold in task.splits[1:]:
        own = folds == fold
        held_out[rows[own]] = targets[own] - np.linalg.solve(inverse[own][:, own], duals[own])
    return Head(duals.astype(np.float32), biases, centre, support), held_out


def prototypes(names: np.ndarray, unlabelled: np.ndarray) -> Head:
    """Move each label's vector toward the texts that take to it, by soft k-means."""
    if len(unlabelled):
        # Names differ from texts in ways that are the same for every label, and centring drops it.
        centre, anchors = unlabelled.mean(axis=0), unit(names - names.mean(axis=0))
        directions, texts = anchors, unit(unlabelled - centre)
        near = _neighbours(texts, int(np.clip(len(texts) // len(names) // 10, 1, _NEIGHBOURS)))
        for _ in range(_ROUNDS):
            shares = np.exp(_SHARPNESS * (texts @ directions.T - 1).astype(float))
            shares /= shares.sum(axis=1, keepdims=True)
            shares = sum(shares[column] for column in near.T) / near.shape[1]
            # A label with few texts stays near its name.
            trust = (1 - _ANCHOR) * (mass := shares.sum(axis=0)[:, None]) / (mass + 5)
            directions = unit(trust * unit(shares.T @ texts) + (1 - trust) * anchors)
    else:
        centre, directions = np.zeros(names.shape[1], np.float32), unit(names)
    return Head(_SHARPNESS * directions.T, np.zeros(len(names)), centre)


def _neighbours(vectors: np.ndarray, k: int) -> np.ndarray:
    """Find the k nearest to each vector, with itself among them."""
    parts = np.array_split(vectors, len(vectors) // 500 + 1)
    return np.vstack([np.argpartition(-part @ vectors.T, k - 1)[:, :k].copy() for part in parts])


def class_directions(
    encoder: Transformer, windows: Windows, task: Task, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Start a head from a few rows of each class: its direction, the centre, and its prior."""
    matrix, classes = task.target.matrix, task.target.classes
    strata = task.target.strata
    rows = np.random.default_rng(task.seed).permutation(rows)
    each = max(12, 128 // strata.shape[1])
    sample = np.unique(np.concatenate([rows[own][:each] for own in strata[rows].T] + [rows[:each]]))
    with progress.listening(None):
        vectors = unit(encoder.pooled(windows.tokens.take(sample)))
    centre = vectors.mean(axis=0)
    directions = matrix[sample].T @ (vectors - centre)
    # A class that no row has still needs a direction.
    noise = np.random.default_rng(task.seed).normal(0, 1e-6, directions.shape)
    priors = task.target[rows].prior(task.weights[rows], 1)
    if task.target.outputs.shape[1] < classes:
        directions, priors, noise = directions[1:], priors[1:] - priors[0], noise[1:]
    return unit(directions + noise), centre, priors


def in_words(labels: Sequence[object]) -> list[str]:
    """Write `card_fee` and `CardFee` as `card fee`. If most are codes like `L3`, those are ""."""
    names = [" ".join(_JOINTS.sub(" ", str(label)).lower().split()) for label in labels]
    codes = [
        not isinstance(label, str) or all(map(_CODE.fullmatch, name.split()))
        for label, name in zip(labels, names, strict=True)
    ]
    if 2 * sum(codes) <= len(codes):
        return names
    return ["" if code else name for code, name in zip(codes, names, strict=True)]
