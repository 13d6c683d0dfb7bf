"""From an encoder's vectors to scores, and two ways to learn that with the encoder left frozen."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from firth.classify.task import NEVER, Task
from firth.core import limits
from firth.core.errors import flag
from firth.core.modelfile import State, checked
from firth.vectors.search import unit

GAMMA = 1.5  # of the kernel, exp(GAMMA * (cosine - 1))

_RIDGE = 0.1
_SHARPNESS, _ANCHOR, _ROUNDS = 30, 0.3, 10
_NEIGHBOURS = 10  # an unlabelled text takes the mean of their labels, which evens out mistakes


@dataclass(frozen=True)
class Head:
    weights: np.ndarray  # features by scores
    biases: np.ndarray
    centre: np.ndarray | None = None  # if vectors are first made directions from this point
    support: np.ndarray | None = None  # if the features are a kernel with each of these

    def scores(self, vectors: np.ndarray) -> np.ndarray:
        features = vectors.astype(float)  # in float32, a product's last bits vary with its batch
        if self.centre is not None:
            features = unit(features - self.centre)
        if self.support is not None:
            features = _kernel(features, self.support)
        return features @ self.weights + self.biases

    @classmethod
    def restore(cls, state: State, width: int, outputs: int) -> Self:
        head = cls(**state)
        if head.centre is not None:
            checked(head.centre, np.floating, width)
        if head.support is not None:
            width = len(checked(head.support, np.floating, None, width))
        checked(head.weights, np.floating, width, outputs)
        checked(head.biases, np.floating, outputs)
        return head


def _kernel(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.exp(GAMMA * (left @ right.T.astype(float) - 1))


def kernel_ridge(vectors: np.ndarray, task: Task) -> tuple[Head, np.ndarray]:
    """A head, and each row's scores had its fold been left out, which need no further fit."""
    rows = np.flatnonzero(task.trains(NEVER))
    remedy = f"Give {flag('method', 'fine-tune')}, or fewer rows."
    limits.require_memory(40 * len(rows) ** 2, f"A frozen encoder on {len(rows):,} rows", remedy)
    weights, folds = task.weights[rows] / task.weights[rows].mean(), task.folds[rows]
    centre = vectors[rows].mean(axis=0)
    support = unit(vectors[rows] - centre).astype(np.float16)
    # Targets are centred on what no row's own label changes, or a held-out score would leak it.
    usual = 1 / task.target.classes if task.target.exclusive else 0
    targets, biases = task.target.outputs[rows] - usual, np.zeros(task.target.outputs.shape[1])
    inverse = np.linalg.inv(_kernel(support.astype(float), support) + np.diag(_RIDGE / weights))
    duals, held_out = inverse @ targets, np.zeros(task.target.outputs.shape)
    for fold in task.splits[1:]:
        own = folds == fold
        held_out[rows[own]] = targets[own] - np.linalg.solve(inverse[own][:, own], duals[own])
    return Head(duals.astype(np.float32), biases, centre, support), held_out


def prototypes(names: np.ndarray, unlabelled: np.ndarray) -> Head:
    """A direction for each label's vector, moved to the texts that take to it, by soft k-means."""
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
    weights = _SHARPNESS * (directions[1:] - directions[:1] if len(names) == 2 else directions).T
    return Head(np.ascontiguousarray(weights, np.float32), np.zeros(weights.shape[1]), centre)


def _neighbours(vectors: np.ndarray, k: int) -> np.ndarray:
    """The k nearest to each, with itself among them."""
    parts = np.array_split(vectors, len(vectors) // 500 + 1)
    return np.vstack([np.argpartition(-part @ vectors.T, k - 1)[:, :k].copy() for part in parts])
