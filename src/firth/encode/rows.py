"""Sparse rows as three plain arrays. Importing SciPy's would slow every prediction down."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from firth import kernels
from firth.core.aligned import padded
from firth.core.modelfile import State, checked, checked_indices, require
from firth.core.strings import offsets_of

_RUN_ENTRIES = 1 << 20


@dataclass(frozen=True)
class Rows:
    starts: np.ndarray  # int64
    columns: np.ndarray  # int32
    values: np.ndarray  # float32
    width: int

    @classmethod
    def of(cls, matrix: Any) -> "Rows":
        """Convert a dense array or a SciPy CSR matrix."""
        if isinstance(matrix, np.ndarray):
            starts = offsets_of(np.count_nonzero(matrix, axis=1))
            columns, values = matrix.nonzero()[1], matrix[matrix != 0]
        else:
            starts, columns, values = matrix.indptr.astype(np.int64), matrix.indices, matrix.data
        return cls(starts, columns.astype(np.int32), values.astype(np.float32), matrix.shape[1])

    @classmethod
    def stacked(cls, parts: Iterable["Rows"]) -> "Rows":
        """Grown in place, so that the parts and the whole are never in memory together."""
        columns, values = np.empty(0, np.int32), np.empty(0, np.float32)
        sizes, used, width = [], 0, 0
        for part in parts:
            end = used + len(part.columns)
            for whole, piece in ((columns, part.columns), (values, part.values)):
                if end > len(whole):
                    whole.resize(end + used // 16, refcheck=False)
                whole[used:end] = piece
            sizes.append(part.sizes)
            used, width = end, part.width
        return cls(offsets_of(np.concatenate(sizes)), columns[:used], values[:used], width)

    @classmethod
    def restore(cls, state: State, width: int) -> "Rows":
        columns = checked_indices(state["columns"], width, None)
        values = checked(state["values"], np.float32, len(columns))
        starts = checked(state["starts"], np.int64, None)
        rising = starts[0] == 0 and starts[-1] == len(columns) and (starts[1:] >= starts[:-1]).all()
        require(rising, "the rows of a sparse matrix are out of order")
        return cls(starts, columns, values, width)

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.starts)

    @property
    def arrays(self) -> Any:
        """The three arrays, as kernels take them."""
        return kernels.linear.Sparse(self.starts, self.columns, self.values)

    def runs(self) -> Iterator["Rows"]:
        """Views of a few rows at a time, for work that would otherwise copy them all."""
        marks = np.arange(_RUN_ENTRIES, len(self.columns), _RUN_ENTRIES)
        cuts = np.searchsorted(self.starts, marks)
        for first, last in pairwise([0, *np.unique(cuts[cuts < len(self)]).tolist(), len(self)]):
            starts = self.starts[first : last + 1]
            entries = slice(starts[0], starts[-1])
            yield Rows(starts - starts[0], self.columns[entries], self.values[entries], self.width)

    def frequencies(self) -> np.ndarray:
        """How many rows have each column."""
        counts = np.zeros(self.width, np.int64)
        for run in self.runs():
            np.add.at(counts, run.columns, 1)
        return counts

    def squared(self) -> "Rows":
        return Rows(self.starts, self.columns, self.values**2, self.width)

    def to_dense(self) -> np.ndarray:
        dense = np.zeros((len(self), self.width), np.float32)
        dense[self.row_of_entries, self.columns] = self.values
        return dense

    def to_scipy(self) -> Any:
        from scipy.sparse import csr_matrix

        parts = (self.values, self.columns, self.starts)
        return csr_matrix(parts, shape=(len(self), self.width), copy=True)

    def beside(self, other: "Rows") -> "Rows":
        """Put another matrix's columns after these."""
        places = np.repeat(self.starts[1:], other.sizes)
        columns = np.insert(self.columns, places, other.columns + self.width)
        values = np.insert(self.values, places, other.values)
        return Rows(self.starts + other.starts, columns, values, self.width + other.width)

    def with_constant(self, value: float) -> "Rows":
        """Add a column that is the same in every row, whose weight is then a bias."""
        columns = np.insert(self.columns, self.starts[1:], self.width)
        values = np.insert(self.values, self.starts[1:], value)
        return Rows(self.starts + np.arange(len(self) + 1), columns, values, self.width + 1)

    def filtered(self, entries: np.ndarray) -> "Rows":
        """Keep only the entries marked True."""
        starts = offsets_of(self.sums(entries.astype(np.int32)))
        return Rows(starts, self.columns[entries], self.values[entries], self.width)

    def take(self, rows: np.ndarray) -> "Rows":
        """Keep only the rows marked True."""
        if rows.all():
            return self
        entries = np.repeat(rows, self.sizes)
        starts = offsets_of(self.sizes[rows])
        return Rows(starts, self.columns[entries], self.values[entries], self.width)

    @property
    def row_of_entries(self) -> np.ndarray:
        return np.repeat(np.arange(len(self), dtype=np.int32), self.sizes)

    def transposed(self) -> "Rows":
        order = np.argsort(self.columns, kind="stable")
        starts = offsets_of(np.bincount(self.columns, minlength=self.width))
        return Rows(starts, self.row_of_entries[order], self.values[order], len(self))

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Each row's sum of something given for every entry."""
        totals, filled = np.zeros(len(self), values.dtype), self.sizes > 0
        totals[filled] = np.add.reduceat(values, self.starts[:-1][filled])
        return totals

    def times(self, weights: np.ndarray, columns: int | None = None) -> np.ndarray:
        """The product with a padded matrix, or with its first columns."""
        product = padded(len(self), columns or weights.shape[1])
        kernels.linear.multiply(self.arrays, weights, product)
        return product
