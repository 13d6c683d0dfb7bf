"""Matrices laid out for the kernels."""

import numpy as np


def padded_width(dim: int, lanes: int = 8) -> int:
    return -(-dim // lanes) * lanes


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


def narrowed(matrix: np.ndarray, width: int) -> np.ndarray:
    """Return a matrix's first columns, moved together in its own memory. The matrix is spoiled."""
    narrow = matrix.reshape(-1)[: len(matrix) * width].reshape(len(matrix), width)
    for start in range(0, len(matrix), 4096):  # NumPy copies what overlaps, so keep that small
        narrow[start : start + 4096] = matrix[start : start + 4096, :width]
    return narrow
