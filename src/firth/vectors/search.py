"""Exact search by cosine, in blocks, so that memory stays small whatever the matrix."""

import numpy as np

from firth.vectors.quantized import Matrix

_ROWS, _QUERIES = 1 << 15, 256


def unit(matrix: np.ndarray) -> np.ndarray:
    """Rows scaled to length 1; a row of zeros stays as it is."""
    return matrix / np.maximum(np.linalg.norm(matrix, axis=-1, keepdims=True), 1e-30)


def nearest(
    matrix: Matrix, queries: np.ndarray, k: int, limit: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Find each query's best k of the first `limit` rows, and their cosines, best first."""
    queries = unit(queries).astype(np.float32)
    limit = len(matrix) if limit is None else min(limit, len(matrix))
    best_rows, best_scores = [], []
    for start in range(0, limit, _ROWS):
        block = matrix[start : min(start + _ROWS, limit)].astype(np.float32, copy=False)
        inverse_lengths = 1 / np.maximum(np.sqrt(np.einsum("ij,ij->i", block, block)), 1e-30)
        keep = min(k, len(block))
        rows = np.empty((len(queries), keep), np.int64)
        scores = np.empty((len(queries), keep), np.float32)
        for at in range(0, len(queries), _QUERIES):
            part = slice(at, at + _QUERIES)
            cosines = queries[part] @ block.T
            cosines *= inverse_lengths
            rows[part] = np.argpartition(cosines, -keep, axis=1)[:, -keep:]
            scores[part] = np.take_along_axis(cosines, rows[part], axis=1)
        best_rows.append(rows + start)
        best_scores.append(scores)
    rows, scores = np.hstack(best_rows), np.hstack(best_scores)
    order = np.lexsort((rows, -scores), axis=1)[:, :k]
    return np.take_along_axis(rows, order, axis=1), np.take_along_axis(scores, order, axis=1)
