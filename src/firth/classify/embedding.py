"""fastText's classifier on the row-SGD engine: embed the features, average, and score."""

import numpy as np

from firth import kernels
from firth.classify.task import NEVER, Fitted, Task
from firth.core import progress
from firth.core.aligned import padded
from firth.core.errors import FirthError
from firth.core.parallel import in_threads
from firth.embed.engine import OutputLayer
from firth.encode.rows import Rows


def fit_embeddings(rows: Rows, task: Task, dim: int, epochs: int, rate: float) -> Fitted:
    """Each training runs in one thread, so the result is the same at any thread count.

    Nothing stands between the two layers, so their product is all that prediction needs.
    """
    classes, questions = task.targets.shape[1], task.sides.shape[1]
    # A step cannot be much above the rate without overshooting, so heavy rows come round more.
    repeats = np.ceil(task.weights / 2).astype(int)
    pace = task.weights / np.maximum(repeats, 1)
    held_out = np.zeros(task.sides.shape)

    def train(split: int) -> np.ndarray | None:
        random = np.random.default_rng([task.seed, split + 1])
        inputs, outputs, work = padded(rows.width, dim), padded(classes, dim), padded(2, dim)
        # Random outputs break the symmetry, and a feature never trained on stays silent.
        outputs[:, :dim] = random.normal(0, 1 / np.sqrt(dim), (classes, dim))
        layer = OutputLayer(outputs, "softmax", np.ones(classes, np.int64))
        chosen = np.repeat(np.arange(len(rows)), repeats * task.trains(split))
        with layer.scratch() as scratch:
            for epoch in range(epochs):
                order = random.permutation(chosen)
                left = 1 - (epoch + np.arange(len(order)) / max(len(order), 1)) / epochs
                rates = (rate * left * pace[order]).astype(np.float32)
                kernels.rowsgd.labelled(
                    inputs, work, rows.arrays, task.targets, not task.multilabel, order, rates,
                    layer.outputs, scratch,
                )  # fmt: skip
                advance(1)
        if not np.abs(outputs).max() < 1e6:
            raise FirthError(
                f"Training diverged, so nothing was saved. Lower --rate from {rate:g}."
            )
        scorer = outputs[1:] - outputs[:1] if questions < classes else outputs
        if split == NEVER:
            return np.vstack([inputs @ scorer.T, np.zeros(questions, np.float32)])
        held = task.folds == split
        held_out[held] = rows.times(inputs)[held] @ scorer.T
        return None

    with progress.task("training", epochs * len(task.splits), "epochs") as advance:
        weights, *_ = in_threads(train, task.splits, task.threads)
    assert weights is not None
    return Fitted(weights, held_out)
