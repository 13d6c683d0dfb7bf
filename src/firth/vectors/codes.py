"""Approximate search by cosine, for when exact search is slow.

Each row is centred, rotated at random and cut to one bit a dimension, as in RaBitQ (Gao and Long
2024). A scan of those bits makes a shortlist, which is then scored exactly.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from firth import kernels
from firth.core import progress
from firth.core.modelfile import State, checked, require
from firth.core.parallel import in_threads
from firth.vectors.quantized import Matrix
from firth.vectors.search import nearest, unit

EXACT_VALUES = 50_000_000  # in a matrix that exact search reads in some 20 ms

_BLOCK, _BATCH = 256, 1 << 14  # rows; the first is the kernel's
_LEAST_BITS, _LEAST_SHORTLIST = 256, 500
_RECALL, _PROBES = 0.99, 100
_STRIDE = 16  # of the sample of scores that sets a shortlist's threshold


@dataclass(frozen=True)
class Codes:
    centre: np.ndarray
    rotation: np.ndarray  # dimensions by bits
    blocks: np.ndarray  # blocks by words by rows
    scales: np.ndarray  # from a product with a row's signs to one with the centred row
    offsets: np.ndarray  # each row's product with the centre
    shortlist: int = _LEAST_SHORTLIST
    recall: float = 1.0  # of the ten nearest, with that shortlist

    @classmethod
    def of(cls, matrix: Matrix, seed: int = 0) -> Self:
        (count, dim), random = matrix.shape, np.random.default_rng(seed)
        bits, padded = -(-max(dim, _LEAST_BITS) // 64) * 64, -(-count // _BLOCK) * _BLOCK
        rotation = np.ascontiguousarray(np.linalg.qr(random.normal(size=(bits, dim)))[0].T, "f")
        centre = _rows(matrix, slice(None, None, count // _BATCH + 1)).mean(axis=0)
        words = np.zeros((padded, bits // 64), "<u8")
        scales, offsets = np.zeros((2, padded), np.float32)
        with progress.task("indexing", count, "vectors") as advance:
            for at in range(0, count, _BATCH):
                rows = _rows(matrix, part := slice(at, min(at + _BATCH, count)))
                rotated = (rows - centre) @ rotation
                words[part], offsets[part] = _packed(rotated > 0), rows @ centre
                squares = np.einsum("ij,ij->i", rotated, rotated)
                scales[part] = squares / np.maximum(np.abs(rotated).sum(axis=1), 1e-30)
                advance(len(rows))
        blocks = np.ascontiguousarray(words.reshape(-1, _BLOCK, bits // 64).transpose(0, 2, 1))
        shaped = scales.reshape(-1, _BLOCK), offsets.reshape(-1, _BLOCK)
        return cls(centre, rotation, blocks, *shaped)._tuned(matrix, random)

    def nearest(
        self,
        matrix: Matrix,
        queries: np.ndarray,
        k: int,
        threads: int | None = None,
        allowed: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Work as `search.nearest` does, among at least k `allowed` rows. The cosines are exact."""
        size = max(self.shortlist, 4 * k)

        def best(query: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            scores = self._estimates(query, len(matrix))
            if allowed is not None:
                scores[~allowed] = -np.inf
            rows = _highest(scores, size)
            [found], [cosines] = nearest(matrix[rows], query[None], k)
            return rows[found], cosines

        jobs = list(unit(queries.astype(np.float32)))
        rows, cosines = zip(*in_threads(best, jobs, threads), strict=True)
        return np.array(rows), np.array(cosines)

    def _estimates(self, query: np.ndarray, count: int) -> np.ndarray:
        """Estimate each row's cosine with a query, less a constant."""
        rotated = (query - self.centre) @ self.rotation
        step = max(float(np.abs(rotated).max()), 1e-30) / 15
        levels = np.rint((rotated / step + 15) / 2).astype(np.uint8)
        planes = _packed(levels >> np.arange(4, dtype=np.uint8)[:, None] & 1).T.copy()
        scores, scratch = np.empty(self.scales.shape, np.float32), np.empty(_BLOCK, np.int64)
        parts = self.blocks, self.scales, self.offsets
        kernels.bits.estimate(*parts, planes, np.float32(step), scratch, scores)
        return scores.ravel()[:count]

    def _tuned(self, matrix: Matrix, random: np.random.Generator) -> Self:
        """Lengthen the shortlist until it holds what exact search finds, for blends of rows."""
        drawn = random.integers(len(matrix), size=(3, _PROBES))
        probes = unit(sum(_rows(matrix, rows) - self.centre for rows in drawn) + self.centre)
        ranks = []
        for probe, rows in zip(probes, nearest(matrix, probes, 10)[0], strict=True):
            scores = self._estimates(probe, len(matrix))
            ahead = np.sort(scores[scores >= scores[rows].min()])
            ranks.append(len(ahead) - np.searchsorted(ahead, scores[rows], side="right"))
        needed = int(np.quantile(ranks, _RECALL)) + 1
        shortlist = max(_LEAST_SHORTLIST, min(needed, len(matrix) // 20))
        return replace(self, shortlist=shortlist, recall=float(np.mean(np.less(ranks, shortlist))))

    def state(self) -> State:
        return vars(self)

    @classmethod
    def restore(cls, state: State, rows: int, dim: int) -> Self:
        count = -(-rows // _BLOCK)
        blocks = checked(state["blocks"], np.uint64, count, None, _BLOCK)
        require(blocks.size and state["shortlist"] > 0, "its codes are empty")
        return cls(
            checked(state["centre"], np.float32, dim),
            checked(state["rotation"], np.float32, dim, 64 * blocks.shape[1]),
            blocks,
            checked(state["scales"], np.float32, count, _BLOCK),
            checked(state["offsets"], np.float32, count, _BLOCK),
            int(state["shortlist"]),
            float(state["recall"]),
        )


def _rows(matrix: Matrix, rows: slice | np.ndarray) -> np.ndarray:
    return unit(matrix[rows].astype(np.float32))


def _packed(bits: np.ndarray) -> np.ndarray:
    return np.packbits(bits, axis=1, bitorder="little").view("<u8")


def _highest(scores: np.ndarray, count: int) -> np.ndarray:
    """Find the rows of the highest finite scores, in order of row.

    A threshold from a sample leaves few to choose among, which is quicker than partitioning all.
    """
    sample, place = scores[::_STRIDE], 2 * count // _STRIDE
    least = np.partition(sample, -place)[-place] if place < len(sample) else -np.inf
    rows = np.flatnonzero(scores > least)
    if len(rows) < count:
        rows = np.flatnonzero(scores > -np.inf)
    return (
        np.sort(rows[np.argpartition(scores[rows], -count)[-count:]]) if len(rows) > count else rows
    )
