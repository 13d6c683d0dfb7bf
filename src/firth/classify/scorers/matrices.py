"""What a trained model keeps in order to score rows of features."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Literal, Protocol, Self

import numpy as np

from firth.core import limits, progress
from firth.core.aligned import padded, padded_copy
from firth.core.modelfile import State, checked
from firth.core.parallel import in_threads
from firth.encode.rows import Rows

Kernel = Literal["linear", "polynomial", "rbf"]

_JOB_ROWS = 256


class MatrixScorer(Protocol):
    kind: ClassVar[str]

    def scores(self, rows: Rows) -> np.ndarray: ...

    def state(self) -> State: ...


@dataclass(frozen=True)
class LinearScorer:
    kind: ClassVar[str] = "linear"

    weights: np.ndarray  # features and then a bias, by scores; float16 loses nothing that counts
    sparse: bool = False  # whether a file lists only those that are not zero
    binary: bool = False  # whether a feature counts as 1, whatever its value

    @classmethod
    def of(cls, weights: np.ndarray, *, binary: bool = False) -> Self:
        limit = np.finfo(np.float16).max
        # Tiny weights do nothing, and converting subnormal numbers is slow.
        kept = np.clip(weights, -limit, limit)
        kept *= np.abs(kept) >= 1e-4
        return cls(np.ascontiguousarray(kept.astype(np.float16)), binary=binary)

    def within(self, most_bytes: int) -> Self:
        """Keep only the largest weights, at four bytes each, if all would take more room."""
        if self.weights.nbytes <= most_bytes or not 1 < self.weights.shape[1] < 1 << 16:
            return self
        sizes = np.abs(self.weights).view(np.uint16)  # which are in the order of the floats
        counts = np.sum(
            [np.bincount(part.ravel(), minlength=1 << 15) for part in np.array_split(sizes, 32)],
            axis=0,
        )
        kept = sizes >= np.argmax(np.cumsum(counts[::-1])[::-1] <= most_bytes // 4)
        kept[-1] = True
        return replace(self, weights=self.weights * kept, sparse=True)

    @cached_property
    def _table(self) -> np.ndarray:
        # A lone column is not padded: eight times the memory would not stay in the cache.
        return (
            self.weights.astype(np.float32)
            if self.weights.shape[1] == 1
            else padded_copy(self.weights)
        )

    def scores(self, rows: Rows) -> np.ndarray:
        table, outputs = self._table, self.weights.shape[1]
        if self.binary:
            rows = replace(rows, values=np.ones_like(rows.values))
        if outputs == 1:
            return rows.sums(table[:, 0].take(rows.columns) * rows.values)[:, None] + table[-1]
        return (rows.times(table) + table[-1])[:, :outputs]

    def state(self) -> State:
        if not self.sparse:
            return {"weights": self.weights, "binary": self.binary}
        kept = self.weights != 0
        columns, sizes = kept.nonzero()[1].astype(np.uint16), kept.sum(axis=1).astype(np.uint16)
        return {"values": self.weights[kept], "columns": columns, "sizes": sizes}

    @classmethod
    def restore(cls, state: State, width: int, outputs: int) -> Self:
        if "weights" in state:
            return cls(
                checked(state["weights"], np.float16, width + 1, outputs),
                binary=bool(state.get("binary")),
            )
        limits.require_memory(6 * width * outputs, "Opening this model", "Close other programs.")
        rows = np.repeat(np.arange(width + 1), checked(state["sizes"], np.uint16, width + 1))
        weights, values = np.zeros((width + 1, outputs), np.float16), state["values"]
        weights[rows, checked(state["columns"], np.uint16, len(rows))] = checked(
            values, np.float16, len(rows)
        )
        return cls(weights, sparse=True)


@dataclass(frozen=True)
class KernelScorer:
    kind: ClassVar[str] = "kernel"

    kernel: Kernel
    degree: int
    gamma: float
    support: Rows
    weights: np.ndarray  # support vectors and then a bias, by scores

    def gram(self, rows: Rows, threads: int | None = 1) -> np.ndarray:
        """Compute the kernel between each support vector and each row, padded."""
        gram = padded(len(self.support), len(rows))
        own, theirs = (part.sums(part.values**2) for part in (self.support, rows))

        def fill(start: int) -> int:
            # Eight rows at a time become dense columns, which the sparse product takes at once.
            dense, end = padded(rows.width, 8), min(start + _JOB_ROWS, len(rows))
            for first in range(start, end, 8):
                fill_eight(first, dense)
            return end - start

        def fill_eight(first: int, dense: np.ndarray) -> None:
            starts = rows.starts[first : first + 9]
            entries, count = slice(starts[0], starts[-1]), len(starts) - 1
            places = rows.columns[entries], np.repeat(np.arange(count), np.diff(starts))
            dense[places] = rows.values[entries]
            dots = self.support.times(dense)[:, :count]
            dense[places] = 0
            if self.kernel == "polynomial":
                dots = (self.gamma * dots + 1) ** self.degree
            elif self.kernel == "rbf":
                dots = np.exp(
                    self.gamma * (2 * dots - own[:, None] - theirs[first : first + count])
                )
            gram[:, first : first + count] = dots

        with progress.task("kernel matrix", len(rows), "rows") as advance:
            for done in in_threads(fill, range(0, len(rows), _JOB_ROWS), threads):
                advance(done)
        return gram

    def scores(self, rows: Rows) -> np.ndarray:
        return self.gram(rows)[:, : len(rows)].T @ self.weights[:-1] + self.weights[-1]

    def state(self) -> State:
        return {**vars(self), "support": vars(self.support)}

    @classmethod
    def restore(cls, state: State, width: int, outputs: int) -> Self:
        support = Rows.restore(state["support"], width)
        weights = checked(state["weights"], np.float32, len(support) + 1, outputs)
        return cls(state["kernel"], int(state["degree"]), float(state["gamma"]), support, weights)
