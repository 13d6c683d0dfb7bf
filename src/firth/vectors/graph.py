"""Approximate search by cosine, in usearch's graph, for when exact search is slow."""

import threading
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from firth.core import progress
from firth.core.errors import has_extra, require_extra, warn
from firth.core.model import Placed
from firth.core.modelfile import State, checked, require
from firth.core.parallel import thread_count
from firth.vectors.quantized import Matrix
from firth.vectors.search import nearest, unit

EXACT_VALUES = 50_000_000  # in a matrix that exact search reads in some 20 ms

_BATCH, _CONNECTIVITY, _BREADTH = 10_000, 16, 96
_RECALL, _PROBES, _WIDEST = 0.97, 300, 4096
_SEARCHING = threading.Lock()  # usearch has room for only one call's threads


@dataclass(eq=False)
class Graph(Placed):
    saved: np.ndarray  # usearch's own bytes
    keys: np.ndarray  # in the graph, of each row; they rise, and outlast the removal of others
    breadth: int = _BREADTH  # of a search
    recall: float = 1.0  # of the ten nearest, at that breadth
    _placed: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, matrix: Matrix, threads: int | None) -> Self:
        require_extra("search", "Approximate search")
        from usearch.index import Index

        empty = Index(ndim=matrix.shape[1], metric="cos", dtype="i8", connectivity=_CONNECTIVITY)
        graph = cls(np.frombuffer(empty.save() or b"", np.uint8), np.zeros(0, np.int64))
        return graph.updated(np.zeros(0, bool), matrix, threads)

    def updated(self, kept: np.ndarray, matrix: Matrix, threads: int | None) -> Self:
        """For a matrix that has the `kept` rows, and then any new ones."""
        require_extra("search", "Changing an index that searches approximately")
        index, first = self._opened(view=False), int(self.keys.max(initial=-1)) + 1
        index.expansion_add, old = _BREADTH, int(kept.sum())
        if old < len(kept):
            index.remove(self.keys[~kept])
        keys = np.append(self.keys[kept], first + np.arange(len(matrix) - old))
        with progress.task("indexing", len(keys) - old, "vectors") as advance:
            for at in range(old, len(keys), _BATCH):
                part = slice(at, at + _BATCH)
                index.add(keys[part], _codes(matrix[part]), threads=thread_count(threads))
                advance(len(keys[part]))
        graph = type(self)(np.frombuffer(index.save(), np.uint8), keys)
        graph._tune(matrix, threads)
        return graph

    def nearest(
        self, matrix: Matrix, queries: np.ndarray, k: int, threads: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """As `search.nearest`. The graph only proposes rows, so the cosines are exact."""
        if (index := self._usable()) is None or 4 * k > len(matrix):
            return nearest(matrix, queries, k)
        with _SEARCHING:
            index.expansion_search = max(self.breadth, 2 * k)
            found = index.search(_codes(queries), 2 * k, threads=thread_count(threads))
        if np.min(getattr(found, "counts", len(found))) < 2 * k:
            return nearest(matrix, queries, k)
        keys = np.reshape(found.keys, (len(queries), -1)).astype(np.int64)
        rows = np.sort(np.searchsorted(self.keys[:-1], keys), axis=1)
        cosines = np.array(
            [unit(matrix[r].astype("f")) @ q for r, q in zip(rows, unit(queries), strict=True)]
        )
        best = np.argsort(-cosines, axis=1, kind="stable")[:, :k]
        return np.take_along_axis(rows, best, 1), np.take_along_axis(cosines, best, 1)

    def _tune(self, matrix: Matrix, threads: int | None) -> None:
        """Widen the search until it finds what exact search does, for blends of stored rows."""
        rows = np.random.default_rng(0).integers(len(matrix), size=(2, _PROBES))
        probes = unit(matrix[rows[0]].astype("f")) + unit(matrix[rows[1]].astype("f")) / 2
        probes = probes[probes.any(axis=1)]
        least, self.breadth = nearest(matrix, probes, 10)[1][:, -1:] - 1e-4, 32
        while len(probes):
            self.recall = float(np.mean(self.nearest(matrix, probes, 10, threads)[1] >= least))
            if self.recall >= _RECALL or self.breadth >= _WIDEST:
                break
            self.breadth += self.breadth // 2

    def _usable(self) -> Any:
        if "index" not in self._placed:
            self._placed["index"] = None
            if not has_extra("search"):
                warn(
                    'Searching exactly, which is slow. For speed, run: pip install "firth[search]"'
                )
                return None
            try:
                self._placed["index"] = self._opened(view=True)
            except (RuntimeError, ValueError):
                warn("This usearch cannot read the saved graph, so the search is exact, and slow.")
        return self._placed["index"]

    def _opened(self, *, view: bool) -> Any:
        from usearch.index import Index

        if (index := Index.restore(self.saved.data, view=view)) is None:
            raise ValueError("The saved graph cannot be read.")
        return index

    def state(self) -> State:
        return {name: getattr(self, name) for name in ("saved", "keys", "breadth", "recall")}

    @classmethod
    def restore(cls, state: State, rows: int) -> Self:
        saved, keys = (
            checked(state["saved"], np.uint8, None),
            checked(state["keys"], np.int64, rows),
        )
        require(0 < state["breadth"] < 2 * _WIDEST, "its search is impossibly wide")
        return cls(saved, keys, int(state["breadth"]), float(state["recall"]))


def _codes(rows: np.ndarray) -> np.ndarray:
    """A cosine takes no notice of length, so each row can fill the eight bits."""
    rows = rows.astype(np.float32)
    return np.rint(127 * rows / np.maximum(np.abs(rows).max(axis=1, keepdims=True), 1e-30)).astype(
        np.int8
    )
