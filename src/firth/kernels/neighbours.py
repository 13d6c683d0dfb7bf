"""Nearest neighbours by weighted overlap, with TiMBL's way of voting.

Weights are integers, so that equal distances are exactly equal whatever the order of addition.
"""

import numpy as np

from firth.kernels.jit import inline, kernel
from firth.kernels.linear import Sparse

FAR = np.int64(1) << 62


@inline
def _measure(
    x: Sparse, row: int, index: Sparse, weights: np.ndarray, totals: np.ndarray, out: np.ndarray
) -> None:
    """The summed weight of the features that only one of two rows has, for each stored row.

    `index` lists the stored rows that have each feature, and `totals` their summed weights.
    """
    own = 0
    for i in range(x.starts[row], x.starts[row + 1]):
        own += weights[x.columns[i]]
    for stored in range(len(out)):
        out[stored] = totals[stored] + own
    for i in range(x.starts[row], x.starts[row + 1]):
        feature = x.columns[i]
        shared = 2 * weights[feature]
        for j in range(np.uint64(index.starts[feature]), np.uint64(index.starts[feature + 1])):
            out[np.uint32(index.columns[j])] -= shared


@kernel
def distances(
    x: Sparse, index: Sparse, weights: np.ndarray, totals: np.ndarray, out: np.ndarray
) -> None:
    _measure(x, 0, index, weights, totals, out)


@kernel
def vote(
    x: Sparse,
    queries: np.ndarray,
    index: Sparse,
    weights: np.ndarray,
    totals: np.ndarray,
    ballots: Sparse,
    work: np.ndarray,
    nearest: np.ndarray,
    votes: np.ndarray,
) -> None:
    """Count each query's votes from all rows at the k nearest distances, and from the next.

    `nearest` has room for k + 1 distances. `ballots` gives each stored row's classes and weight.
    """
    last = len(nearest) - 1
    for query, row in enumerate(queries):
        _measure(x, row, index, weights, totals, work)
        for i in range(len(nearest)):
            nearest[i] = FAR
        for distance in work:
            if distance < nearest[last]:
                at = last
                while at and nearest[at - 1] > distance:
                    at -= 1
                if not (at and nearest[at - 1] == distance):
                    for i in range(last, at, -1):
                        nearest[i] = nearest[i - 1]
                    nearest[at] = distance
        for stored, distance in enumerate(work):
            if distance <= nearest[last]:
                beyond = np.int64(distance == nearest[last])
                for i in range(ballots.starts[stored], ballots.starts[stored + 1]):
                    votes[beyond, query, ballots.columns[i]] += ballots.values[i]
