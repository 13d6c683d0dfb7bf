"""Clusters of vectors: the communities of their graph of nearest neighbours."""

from typing import Any

import numpy as np

from firth import kernels
from firth.vectors.search import nearest

# No one resolution suits both a few broad topics and a hundred narrow ones. The finest is taken
# at which this share of the links between neighbours stays inside a cluster.
_RESOLUTIONS, _KEPT_LINKS = (0.5, 1, 1.5, 2, 3, 4, 6, 9, 13, 20), 0.86
_LEAST_MEAN_SIZE, _LEAST_SIZE = 20, 5
_MOST_SWEEPS = 30


def clusters(vectors: np.ndarray, count: int | None = None, seed: int = 0) -> np.ndarray:
    """Number each unit vector's cluster from 0. Without a `count`, the data decide how many."""
    graph, random = _graph(vectors), np.random.default_rng(seed)
    labels = _louvain(graph, _RESOLUTIONS[0], random)
    if count is None:
        links = graph.tocoo()
        for resolution in _RESOLUTIONS[1:]:
            finer = _louvain(graph, resolution, random)
            kept = links.data[finer[links.row] == finer[links.col]].sum() / links.data.sum()
            if labels.max() and (
                kept < _KEPT_LINKS or finer.max() >= len(finer) / _LEAST_MEAN_SIZE
            ):
                break
            labels = finer
        return merged(vectors, labels, least=min(_LEAST_SIZE, len(vectors) // 4))
    for resolution in _RESOLUTIONS[0] * 1.3 ** np.arange(1, 50):
        if labels.max() + 1 >= count:
            break
        labels = _louvain(graph, resolution, random)
    return merged(vectors, labels, count=count)


def merged(
    vectors: np.ndarray, labels: np.ndarray, *, count: int | None = None, least: int = 0
) -> np.ndarray:
    """Join clusters by Ward's rule, down to a `count`, or until each has at `least` so many."""
    sizes = np.bincount(labels).astype(float)
    means, owners = centroids(vectors, labels), np.arange(len(sizes))
    while len(alive := np.flatnonzero(sizes)) > (count or 2):
        small = alive if count else alive[sizes[alive] < least]
        if not len(small):
            break
        squares = (means**2).sum(axis=1)
        gaps = squares[small, None] + squares[alive] - 2 * means[small] @ means[alive].T
        costs = gaps / (1 / sizes[small, None] + 1 / sizes[alive])
        costs[small[:, None] == alive] = np.inf
        row, column = np.unravel_index(costs.argmin(), costs.shape)
        gone, kept = small[row], alive[column]
        means[kept] = np.average(means[[gone, kept]], axis=0, weights=sizes[[gone, kept]])
        sizes[kept], sizes[gone] = sizes[kept] + sizes[gone], 0
        owners[owners == gone] = kept
    return np.unique(owners[labels], return_inverse=True)[1]


def centroids(vectors: np.ndarray, labels: np.ndarray, count: int = 0) -> np.ndarray:
    """Return the mean vector of each label, for at least `count` labels."""
    from scipy.sparse import csr_array

    sizes, rows = np.bincount(labels, minlength=count), np.arange(len(labels))
    members = csr_array((np.ones(len(rows)), (labels, rows)), (len(sizes), len(rows)))
    return members @ vectors / np.maximum(sizes, 1)[:, None]


def _graph(vectors: np.ndarray) -> Any:
    """Link each vector to its nearest. More vectors get more links, to span as wide a region."""
    from scipy.sparse import csr_array

    size = len(vectors)
    k = min(int(np.clip(size // 400, 10, 40)), max(size // 6, 1))
    columns = nearest(vectors, vectors, k + 1)[0].ravel()
    rows = np.repeat(np.arange(size), k + 1)
    others = rows != columns
    links = csr_array((np.ones(others.sum()), (rows[others], columns[others])), (size, size))
    return links + links.T


def _louvain(graph: Any, resolution: float, random: np.random.Generator) -> np.ndarray:
    """Louvain's method (Blondel et al. 2008), with each level refined on the way back down."""
    from scipy.sparse import csr_array

    degrees = graph.sum(axis=1)
    arrays = graph.indptr.astype(np.int64), graph.indices.astype(np.int64), graph.data, degrees

    def settled(labels: np.ndarray) -> np.ndarray:
        volumes, links = np.bincount(labels, degrees, len(labels)), np.zeros(len(labels))
        for _ in range(_MOST_SWEEPS):
            order, cost = random.permutation(len(labels)), resolution / degrees.sum()
            if not kernels.communities.move_nodes(*arrays, order, cost, labels, volumes, links):
                break
        return np.unique(labels, return_inverse=True)[1]

    labels = settled(np.arange(len(degrees)))
    if labels.max() + 1 == len(labels):
        return labels
    members = csr_array((np.ones(len(labels)), (np.arange(len(labels)), labels)))
    return settled(_louvain((members.T @ graph @ members).tocsr(), resolution, random)[labels])
