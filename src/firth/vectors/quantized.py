"""A matrix in eight bits a value, which gives float32 rows when indexed."""

from dataclasses import dataclass

import numpy as np

from firth.core.modelfile import State, checked

_CHUNK = 1 << 14


@dataclass(frozen=True)
class Quantized:
    codes: np.ndarray
    scales: np.ndarray  # one for each row, so that short vectors keep their precision

    @classmethod
    def of(cls, matrix: "Matrix") -> "Quantized":
        codes, scales = np.empty(matrix.shape, np.int8), np.empty(len(matrix), np.float32)
        for start in range(0, len(matrix), _CHUNK):
            part = slice(start, start + _CHUNK)
            scales[part] = np.abs(matrix[part]).max(axis=1) / 127
            codes[part] = np.rint(matrix[part] / np.maximum(scales[part, None], 1e-30))
        return cls(codes, scales)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.codes.shape

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: int | slice | np.ndarray) -> np.ndarray:
        return self.codes[rows] * self.scales[rows][..., None]


Matrix = np.ndarray | Quantized


def matrix_state(matrix: Matrix) -> State | np.ndarray:
    return vars(matrix) if isinstance(matrix, Quantized) else matrix


def restore_matrix(state: State | np.ndarray, rows: int | None, dim: int | None) -> Matrix:
    if not isinstance(state, dict):
        return checked(state, np.float32, rows, dim)
    codes = checked(state["codes"], np.int8, rows, dim)
    return Quantized(codes, checked(state["scales"], np.float32, len(codes)))
