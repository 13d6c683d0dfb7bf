"""The student's network, a text at a time."""

import numpy as np

from firth.kernels.jit import kernel
from firth.kernels.simd import add_scaled, clear, if_less, load, row_of, store


@kernel
def pool(
    ids: np.ndarray, offsets: np.ndarray, projected: np.ndarray, dim: int, features: np.ndarray
) -> None:
    """Give each text its embeddings' sum over the root of its length, and each filter's maximum.

    A row of `projected` is a word's embedding, and then what it adds to the filters from the left,
    the middle and the right of a window. So a convolution is two additions.
    """
    filters = features.shape[1] - dim
    for text in range(len(features)):
        out, start, end = row_of(features, text), offsets[text], offsets[text + 1]
        clear(out, dim + filters)
        scale = np.float32(1 / np.sqrt(end - start))
        for at in range(start, end):
            add_scaled(out, row_of(projected, ids[at]), scale, dim)
        for at in range(start + 1, end - 1):
            left, middle = row_of(projected, ids[at - 1]), row_of(projected, ids[at])
            right = row_of(projected, ids[at + 1])
            for j in range(dim, dim + filters, 8):
                total = load(left, j) + load(middle, j + filters) + load(right, j + 2 * filters)
                store(out, j, if_less(load(out, j), total, total, load(out, j)))


@kernel
def dense(inputs: np.ndarray, weights: np.ndarray, rectified: bool, outputs: np.ndarray) -> None:
    """outputs += inputs @ weights. If the inputs are `rectified`, those below zero are skipped."""
    for text in range(len(inputs)):
        out = row_of(outputs, text)
        for i in range(len(weights)):
            if inputs[text, i] > 0 or not rectified:
                add_scaled(out, row_of(weights, i), inputs[text, i], weights.shape[1])
