"""Ridge regression in its dual, where a thousand classes cost little more than one."""

import numpy as np

from firth.classify.learners.solver import Fitted
from firth.classify.scorers.matrices import KernelScorer
from firth.classify.task import NEVER, Task
from firth.core.aligned import padded_copy
from firth.encode.rows import Rows

_RIDGE = 0.5  # as the squared hinge has at c = 1


def fit_ridge(rows: Rows, task: Task) -> Fitted:
    """Fit rows so few that a matrix of every two fits. Those with no weight are only scored."""
    trained = task.trains(NEVER)
    support = rows.take(trained)
    gram = KernelScorer("linear", 1, 1.0, support, np.zeros(0)).gram(rows, task.threads)[
        :, : len(rows)
    ]
    outputs, held_out = (
        task.target.outputs[trained],
        np.zeros(task.target.outputs.shape, np.float32),
    )
    targets = 2 * (outputs - np.float32(1 / outputs.shape[1]))
    for split in reversed(task.splits):  # the fit to every row comes last, and stays
        own, columns = task.trains(split)[trained], np.flatnonzero(task.trains(split))
        matrix = gram[np.ix_(own, columns)] + np.diag(_RIDGE / task.weights[columns])
        duals = np.linalg.solve(matrix, targets[own]).astype(np.float32)
        if split != NEVER:
            held_out[task.folds == split] = gram[np.ix_(own, task.folds == split)].T @ duals
    weights = support.transposed().times(padded_copy(duals))[:, : outputs.shape[1]]
    return Fitted(np.pad(weights, [(0, 1), (0, 0)]), held_out)
