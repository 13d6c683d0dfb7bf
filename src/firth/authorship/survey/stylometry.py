"""The measures of a survey: distances between texts, trees of them, components, and Zeta."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

import numpy as np

from firth.vectors.search import unit

Distance = Literal["cosine", "delta", "eder", "euclidean", "manhattan"]
Join = tuple[list[int], float]  # the nodes that it joins, and its height


def z_scores(rates: np.ndarray) -> np.ndarray:
    """Standardize by the sample deviation, as stylo does. A word that never varies has zeros."""
    deviations = rates.std(axis=0, ddof=1)
    return (rates - rates.mean(axis=0)) / np.where(deviations > 1e-15, deviations, np.inf)


def distances(rates: np.ndarray, kind: Distance) -> np.ndarray:
    """Measure the distance between each two texts. The commonest words come first in `rates`."""
    from scipy.spatial.distance import pdist, squareform

    z, count = z_scores(rates), rates.shape[1]
    if kind == "cosine":
        return squareform(pdist(unit(z), "sqeuclidean") / 2)
    weights = (count + 1 - np.arange(count)) / count if kind == "eder" else 1 / count
    points = z * weights if kind in ("delta", "eder") else rates
    return squareform(pdist(points, "euclidean" if kind == "euclidean" else "cityblock"))


def cluster(matrix: np.ndarray) -> list[Join]:
    """Join texts by Ward's linkage. They are the first nodes, and each join makes the next."""
    from scipy.cluster.hierarchy import linkage

    joins = linkage(matrix[np.triu_indices(len(matrix), 1)], "ward").tolist()
    return [([int(a), int(b)], height) for a, b, height, _ in joins]


def branches(joins: Sequence[Join], texts: int) -> list[frozenset[int]]:
    """The texts under each join."""
    nodes = [frozenset([i]) for i in range(texts)]
    for joined, _ in joins:
        nodes.append(frozenset().union(*(nodes[node] for node in joined)))
    return nodes[texts:]


def consensus(trees: Sequence[Sequence[Join]], texts: int) -> tuple[list[Join], list[float]]:
    """The branches that over half the trees have, and the share that has each."""
    counts = Counter(branch for tree in trees for branch in branches(tree, texts))
    kept = sorted(
        (b for b, n in counts.items() if 2 * n > len(trees)), key=lambda b: (len(b), min(b))
    )
    tops, heights, joins = list(range(texts)), [0.0] * texts, []
    for branch in kept:
        nodes = sorted({tops[text] for text in branch})
        heights.append(1 + max(heights[node] for node in nodes))
        joins.append((nodes, heights[-1]))
        for text in branch:
            tops[text] = len(heights) - 1
    return joins, [counts[branch] / len(trees) for branch in kept]


def components(rates: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Find the first two principal components: texts' places, words' loadings and variances."""
    left, sizes, right = np.linalg.svd(z_scores(rates), full_matrices=False)
    signs = np.sign(right[range(2), np.abs(right[:2]).argmax(axis=1)])
    loadings = right[:2].T * signs * sizes[:2] / (len(rates) - 1) ** 0.5
    return left[:, :2] * sizes[:2] * signs, loadings, sizes[:2] ** 2 / max(sizes @ sizes, 1e-30)
