"""GloVe's weighted least squares, by AdaGrad."""

import math
from typing import Any

import numpy as np

from firth.kernels.jit import inline, kernel
from firth.kernels.simd import WIDTH, fma, load, prefetch_row, row_of, splat, sqrt, store, total

_AHEAD = 3  # cells between the prefetch of their rows and their use


@inline
def _adagrad(row: int, column: int, width: int, value: Any, step: Any) -> None:
    squares = load(row, width + column)
    store(row, column, value - step / sqrt(squares))
    store(row, width + column, fma(step, step, squares))


@kernel
def fit_cells(
    words: np.ndarray,
    contexts: np.ndarray,
    pairs: np.ndarray,
    values: np.ndarray,
    flip: int,
    rate: float,
) -> float:
    """One update for each cell, whose values are a log count and a weight. Returns the loss.

    A row holds all that an update needs, side by side: the vector, its sums of squared steps,
    the bias and its sum. The matrix is symmetric, so half is stored and `flip` gives the rest.
    """
    width = (words.shape[1] - WIDTH) // 2
    bias, loss = 2 * width, 0.0
    for cell in range(len(pairs)):
        ahead = min(cell + _AHEAD, len(pairs) - 1)
        prefetch_row(row_of(words, pairs[ahead, flip]), words.shape[1])
        prefetch_row(row_of(contexts, pairs[ahead, 1 - flip]), words.shape[1])
        i, j = pairs[cell, flip], pairs[cell, 1 - flip]
        if flip and i == j:
            continue
        word, context = row_of(words, i), row_of(contexts, j)
        sums = splat(0.0)
        for column in range(0, width, WIDTH):
            sums = fma(load(word, column), load(context, column), sums)
        error = total(sums) + words[i, bias] + contexts[j, bias] - values[cell, 0]
        gradient = values[cell, 1] * error
        loss, step = loss + 0.5 * gradient * error, gradient * rate
        for column in range(0, width, WIDTH):
            w, c = load(word, column), load(context, column)
            _adagrad(word, column, width, w, c * step)
            _adagrad(context, column, width, c, w * step)
        for matrix, row in ((words, i), (contexts, j)):
            matrix[row, bias] -= step / math.sqrt(matrix[row, bias + 1])
            matrix[row, bias + 1] += step * step
    return loss
