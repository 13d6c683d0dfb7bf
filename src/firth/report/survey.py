"""The page of a survey, and its figures as files."""

from collections.abc import Sequence
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from firth import __version__
from firth.core.model import Facts
from firth.core.output import make_folder
from firth.data.io.files import PathLike
from firth.report.map import room_for_labels
from firth.report.pages import write_page
from firth.report.trees import draw_tree

# Okabe and Ito's, which the colour-blind can tell apart, and then darker ones. Names say the rest.
_COLOURS = "#0072b2 #d55e00 #009e73 #b0558c #9a6a00 #000000 #3d8fc0 #6a3d9a #7f2704 #556b2f".split()  # noqa: SIM905
_TREE_WIDTH, _LINE, _LETTER = 340, 16, 7.2
_WIDTH, _HEIGHT, _LOADINGS = 560, 440, 25


def write_survey(path: PathLike, survey: Any) -> None:
    write_page(path, "survey.html", s=survey, figures=_figures(survey), version=__version__)


def write_figures(folder: Path, survey: Any) -> None:
    make_folder(folder)
    for name, figure in _figures(survey).items():
        write_page(folder / f"{name}.svg", "figure.svg", figure=figure)


def _figures(survey: Any) -> dict[str, Facts]:
    authors = list(dict.fromkeys(text["author"] for text in survey.texts))
    colours = {name: _COLOURS[i % len(_COLOURS)] for i, name in enumerate(authors)}
    labels = [(_named(text), colours[text["author"]]) for text in survey.texts]
    places, loadings, variance = (np.array(part) for part in survey.components.values())
    axes = [f"Component {i} ({share:.1%} of the variance)" for i, share in enumerate(variance, 1)]
    # The words that reach furthest in each direction.
    ends = [np.argsort(sign * column)[:_LOADINGS] for column in loadings.T for sign in (1, -1)]
    shown = list(dict.fromkeys(np.column_stack(ends).ravel().tolist()))
    figures = {
        "tree": _tree(
            labels, survey.tree, f"Ward's linkage on {survey.settings['distance']} distance"
        ),
        "consensus": _tree(labels, survey.consensus, None),
        "components": _scatter(labels, places, axes),
        "loadings": _scatter([(survey.words[i], "#000") for i in shown], loadings[shown], axes),
    }
    # A dot with no room for its word says nothing, and would hide another's.
    figures["loadings"]["points"] = [point for point in figures["loadings"]["points"] if point[-1]]
    return figures | {f"zeta-{i}": _bars(line) for i, line in enumerate(survey.zeta, 1)}


def _named(text: Facts) -> str:
    name, author = text["name"][-60:], text["author"]
    return name if author.casefold() in name.casefold() else f"{author}: {name}"


def _tree(labels: Sequence[tuple[str, str]], joins: list[Facts], axis: str | None) -> Facts:
    drawn = draw_tree(len(labels), [(j["nodes"], j["height"]) for j in joins], _TREE_WIDTH, _LINE)
    inner, top = zip(drawn.points[len(labels) : -1], joins, strict=False), joins[-1]["height"]
    return {
        "kind": "tree",
        "width": _TREE_WIDTH + 40 + round(_LETTER * max(len(name) for name, _ in labels)),
        "height": _LINE * len(labels) + (60 if axis else 20),
        "path": drawn.path,
        "span": _TREE_WIDTH,
        "line": _LINE,
        "leaves": sorted(
            ((*x, *p) for x, p in zip(labels, drawn.points, strict=False)), key=itemgetter(3)
        ),
        "supports": [(*point, join["support"]) for point, join in inner if "support" in join],
        "axis": axis,
        "ticks": [(_TREE_WIDTH - (_TREE_WIDTH - 2) * t / (top or 1), t) for t in _ticks(0, top)],
    }


def _scatter(labels: Sequence[tuple[str, str]], places: np.ndarray, axes: list[str]) -> Facts:
    low, span = places.min(axis=0), np.maximum(np.ptp(places, axis=0), 1e-9)
    low, span = low - span / 20, span * 1.1

    def pixels(values: Any) -> np.ndarray:
        return (values - low) / span * [_WIDTH, -_HEIGHT] + [0, _HEIGHT]

    named = room_for_labels([name for name, _ in labels], pixels(places))
    across, up = (_ticks(low[i], low[i] + span[i]) for i in range(2))
    return {
        "kind": "scatter",
        "width": _WIDTH + 80 + round(_LETTER * max(len(name) for name, _ in labels)),
        "height": _HEIGHT + 60,
        "frame": (_WIDTH, _HEIGHT),
        "points": [
            (*label, *place, room)
            for label, place, room in zip(labels, pixels(places).tolist(), named, strict=True)
        ],
        "across": [(pixels([tick, 0])[0], tick) for tick in across],
        "up": [(pixels([0, tick])[1], tick) for tick in up],
        "axes": axes,
    }


def _bars(line: Facts) -> Facts:
    rows = line["preferred"] + line["avoided"][::-1]
    title = f"{line['author']} against {line['against'] or 'the others'}"
    return {
        "kind": "bars",
        "width": 320,
        "height": _LINE * len(rows) + 70,
        "rows": rows,
        "title": title,
    }


def _ticks(low: float, high: float) -> list[float]:
    """Choose about five round numbers for an axis."""
    rough = max(high - low, 1e-9) / 6
    step = next(s for m in (1, 2, 5, 10) if (s := m * 10 ** np.floor(np.log10(rough))) >= rough)
    return (np.arange(np.ceil(low / step), np.floor(high / step) + 1) * step + 0).tolist()
