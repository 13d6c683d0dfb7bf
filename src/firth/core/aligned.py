"""Matrices laid out for the kernels."""

import numpy as np


def padded_width(dim: int) -> int:
    return -(-dim // 8) * 8


def padded(rows: int, dim: int) -> np.ndarray:
    """Zeros, in rows of a multiple of 8 floats, starting on a cache line."""
    width = padded_width(dim)
    memory = np.zeros(rows * width + 16, np.float32)
    skip = -memory.ctypes.data % 64 // 4
    return memory[skip : skip + rows * width].reshape(rows, width)


def padded_copy(matrix: np.ndarray) -> np.ndarray:
    copy = padded(*matrix.shape)
    copy[:, : matrix.shape[1]] = matrix
    return copy
