"""Inner products between codes of one bit a dimension and a query of four."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from firth.kernels.jit import kernel

BLOCK = 256  # rows. A block holds one word of every row and then the next, which vectorizes.


@intrinsic
def _ones(_: Any, word: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctpop(args[0])

    return types.int64(types.uint64), codegen


@kernel
def estimate(
    blocks: np.ndarray,
    scales: np.ndarray,
    offsets: np.ndarray,
    planes: np.ndarray,
    step: float,
    differences: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Score every row. `planes` has, for each word, the query's four bits from the lowest."""
    most = np.float32(15 * 64 * len(planes))
    for block in range(len(blocks)):
        for row in range(BLOCK):
            differences[row] = 0
        for word in range(len(planes)):
            a, b, c, d = planes[word, 0], planes[word, 1], planes[word, 2], planes[word, 3]
            for row in range(BLOCK):
                x = blocks[block, word, row]
                low, high = _ones(x ^ a) + 2 * _ones(x ^ b), _ones(x ^ c) + 2 * _ones(x ^ d)
                differences[row] += low + 4 * high
        for row in range(BLOCK):
            product = step * (most - np.float32(2 * np.int32(differences[row])))
            scores[block, row] = offsets[block, row] + scales[block, row] * product
