"""Laying out a tree, with the root on the left and a line for each leaf on the right."""

from collections.abc import Sequence
from typing import NamedTuple

Join = tuple[Sequence[int], float]  # the nodes that it joins, and its height


class Drawn(NamedTuple):
    path: str  # for SVG
    points: list[tuple[float, float]]  # of each leaf, and then of each join


def draw_tree(leaves: int, joins: Sequence[Join], width: float, line: float) -> Drawn:
    """The leaves are the first nodes. Each join makes the next, and the last is the root."""
    orders = [[i] for i in range(leaves)]
    for nodes, _ in joins:
        orders.append([leaf for node in nodes for leaf in orders[node]])
    rows = {leaf: row for row, leaf in enumerate(orders[-1])}
    points, strokes = [(width, (rows[leaf] + 0.5) * line) for leaf in range(leaves)], []
    for nodes, height in joins:
        x, ys = width - (width - 2) * height / (joins[-1][1] or 1), [points[n][1] for n in nodes]
        strokes += [f"M{points[node][0]:.1f} {points[node][1]:.1f}H{x:.1f}" for node in nodes]
        strokes.append(f"M{x:.1f} {min(ys):.1f}V{max(ys):.1f}")
        points.append((x, (min(ys) + max(ys)) / 2))
    return Drawn("".join(strokes), points)
