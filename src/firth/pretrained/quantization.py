"""Rounding a transformer's weights to 8 bits, so that every processor's fastest product is exact.

Without VNNI, x86 adds the products of two neighbouring weights in 16 bits. That overflows unless
the two weights sum to 128 at most. Keeping them so costs about a third of a bit, where the usual
remedy of 7-bit weights costs a whole one.
"""

import numpy as np

SAFE_PAIR = 128


def rounded(matrix: np.ndarray, *, multiplied: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the 8-bit rows, and the scale of each. A table that is only looked up has no limit."""
    largest = _largest(matrix)
    if multiplied:
        largest = np.maximum(largest, _largest(_pair_sums(matrix, matrix.dtype)))
    scales = np.maximum(largest / 127, 1e-20)  # rounding a pair can add 1
    steps = matrix / scales[:, None]
    return np.rint(steps, out=steps).astype(np.int8), scales


def largest_pair(matrix: np.ndarray) -> int:
    """Find the largest sum of two neighbours in a row of 8-bit weights."""
    return int(_largest(_pair_sums(matrix, np.dtype(np.int16))).max())


def _pair_sums(matrix: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return np.add(matrix[:, :-1:2], matrix[:, 1::2], dtype=dtype)


def _largest(matrix: np.ndarray) -> np.ndarray:
    return np.maximum(matrix.max(axis=1, initial=0), -matrix.min(axis=1, initial=0))
