"""The inner loop of Louvain's method for the communities of a graph."""

import numpy as np

from firth.kernels.jit import kernel


@kernel
def move_nodes(
    starts: np.ndarray,
    neighbours: np.ndarray,
    weights: np.ndarray,
    degrees: np.ndarray,
    order: np.ndarray,
    cost: float,
    labels: np.ndarray,
    volumes: np.ndarray,
    links: np.ndarray,
) -> int:
    """Move each node to the neighbouring community that gains most. Return how many moved.

    `cost` is the resolution over the graph's total weight. `links` is scratch, all zeros.
    """
    moved = 0
    for node in order:
        own, first, last = labels[node], starts[node], starts[node + 1]
        volumes[own] -= degrees[node]
        for i in range(first, last):
            if neighbours[i] != node:
                links[labels[neighbours[i]]] += weights[i]
        best, most = own, links[own] - cost * degrees[node] * volumes[own] + 1e-9
        for i in range(first, last):
            label = labels[neighbours[i]]
            gain = links[label] - cost * degrees[node] * volumes[label]
            if gain > most:
                best, most = label, gain
        for i in range(first, last):
            links[labels[neighbours[i]]] = 0
        labels[node] = best
        volumes[best] += degrees[node]
        moved += best != own
    return moved
