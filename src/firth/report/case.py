"""The case report of an attribution or a verification."""

import os
from collections.abc import Sequence
from itertools import pairwise
from pathlib import PurePath
from typing import Any

from firth import __version__
from firth.core.model import Facts
from firth.report.pages import write_page
from firth.report.trees import draw_tree

_COLOURS = 6  # in the template; the authors after those share a grey
_TREE_WIDTH, _LINE = 380, 19


def write_cases(path: str | os.PathLike[str], cases: Sequence[Any]) -> None:
    """Files and settings are listed once, after all the cases."""
    files = {tuple(file.values()): file for case in cases for file in case.files[:1]}
    files |= {tuple(file.values()): file for case in cases for file in case.files[1:]}
    drawn = []
    for case in cases:
        ranked = sorted(case.probabilities, key=lambda name: -case.probabilities[name])
        leaders = [max(w["probabilities"], key=w["probabilities"].get) for w in case.rolling]
        # The features' two sides come first; then whoever leads anywhere along the text.
        sides = [name for name, _ in case.features[0]["rates"][1:3]] if case.features else []
        named = dict.fromkeys([*sides, *sorted(leaders, key=leaders.count, reverse=True), *ranked])
        if case.calibration is not None:
            named = dict.fromkeys(case.probabilities)
        colours = {name: i for i, name in enumerate(list(named)[:_COLOURS])}
        pictures = {"ranked": ranked, "colours": colours, "bars": _bars(case, colours)}
        drawn.append(
            vars(case) | pictures | {"hands": _hands(case, leaders), "tree": _tree(case.tree)}
        )
    write_page(path, "case.html", cases=drawn, files=list(files.values()), version=__version__)


def _bars(case: Any, colours: dict[str, int]) -> list[Facts]:
    """A column for each window, over its middle, with a slice for each author who has a colour."""
    middles = [(w["first"] - 1 + w["last"]) / 2 / case.words for w in case.rolling]
    edges = [0, *((a + b) / 2 for a, b in pairwise(middles)), 1]
    bars = []
    for i, window in enumerate(case.rolling):
        slices, top = [], 0.0
        for name, colour in colours.items():
            slices.append((name, colour, top, window["probabilities"][name]))
            top += window["probabilities"][name]
        bars.append(window | {"x": edges[i], "width": edges[i + 1] - edges[i], "slices": slices})
    return bars


def _hands(case: Any, leaders: list[str]) -> list[Facts]:
    """Runs of windows with one clear leader. A lone window is too often luck to be listed."""
    runs: list[Facts] = []
    for i, (window, leader) in enumerate(zip(case.rolling, leaders, strict=True)):
        if window["probabilities"][leader] < 0.6:
            continue
        if runs and (runs[-1]["author"], runs[-1]["end"]) == (leader, i - 1):
            runs[-1] |= {"last": window["last"], "end": i}
        else:
            runs.append(window | {"author": leader, "start": i, "end": i})
    hands: list[Facts] = []
    for run in (run for run in runs if run["end"] > run["start"]):
        if hands and hands[-1]["author"] == run["author"]:
            hands[-1]["last"] = run["last"]
        else:
            hands.append(run)
    return hands


def _tree(tree: Facts | None) -> Facts | None:
    """The root is on the left, and each leaf has a line of its own on the right."""
    if tree is None:
        return None
    leaves, joins = tree["leaves"], tree["joins"]
    drawn = draw_tree(len(leaves), [([a, b], height) for a, b, height in joins], _TREE_WIDTH, _LINE)
    labels = [leaf | {"short": PurePath(leaf["name"]).name[-50:]} for leaf in leaves]
    labels = [
        labels[i] | {"questioned": not i}
        for i in sorted(range(len(leaves)), key=drawn.points.__getitem__)
    ]
    return {"path": drawn.path, "leaves": labels, "span": _TREE_WIDTH, "line": _LINE}
