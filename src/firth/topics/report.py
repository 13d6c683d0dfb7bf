"""The page about a set of topics: their sizes, examples, map and growth."""

import numpy as np

from firth.classify.diagnostics.themes import Topic
from firth.core.model import Facts
from firth.data.io.files import PathLike
from firth.job.blocks import clipped
from firth.report.map import layout
from firth.report.pages import write_page

_MOST_DRAWN, _MOST_SEARCHED, _PERIODS = 1500, 5000, 12
_SIDE, _MARGIN, _LETTER, _LINE = 600, 20, 8.6, 20  # of the map, in its own units


def write_report(
    path: PathLike,
    topics: list[Topic],
    texts: list[str],
    vectors: np.ndarray,
    labels: np.ndarray,
    of_rows: np.ndarray,
    times: tuple[np.ndarray, list[str]] | None,
    seed: int,
) -> None:
    """`labels` go with the different `texts`, which are shuffled; `of_rows`, with every row."""
    total = sum(topic.size for topic in topics)
    regions = list(dict.fromkeys(t.group or t.name for t in sorted(topics, key=lambda t: -t.size)))
    lines: list[Facts] = [
        vars(topic)
        | {"id": i, "share": topic.size / total, "region": regions.index(topic.group or topic.name)}
        | {"examples": [clipped(text, 400) for text in topic.examples]}
        for i, topic in enumerate(topics)
    ]
    span = times and _add_growth(lines, of_rows, *times)
    places = _MARGIN + layout(vectors[:_MOST_DRAWN], seed) * (_SIDE - 2 * _MARGIN)
    region_of = np.array([line["region"] for line in lines])[labels[:_MOST_DRAWN]]
    write_page(
        path,
        "topics.html",
        topics=sorted(lines, key=lambda line: -line["size"]),
        total=total,
        span=span,
        dots=list(
            zip(
                places.round().astype(int).tolist(),
                labels.tolist(),
                region_of.tolist(),
                strict=False,
            )
        ),
        names=_names_on_map(regions, places, region_of),
        hues=[round(360 * (0.618 * i + 0.58) % 360) for i in range(len(regions))],
        searched=list(
            zip(labels.tolist(), (x[:2000] for x in texts[:_MOST_SEARCHED]), strict=False)
        ),
    )


def _add_growth(
    lines: list[Facts], labels: np.ndarray, times: np.ndarray, spelled: list[str]
) -> Facts:
    """Count each topic's rows by period, and its share of the earlier and the later half."""
    periods = np.minimum(_PERIODS * (times - times.min()) / (np.ptp(times) or 1), _PERIODS - 1)
    later = times > np.median(times)
    for line in lines:
        own = labels == line["id"]
        line["counts"] = np.bincount(periods[own].astype(int), minlength=_PERIODS).tolist()
        line["halves"] = [
            float(own[half].mean()) if half.any() else None for half in (~later, later)
        ]
    return {"first": spelled[times.argmin()], "last": spelled[times.argmax()]}


def _names_on_map(regions: list[str], places: np.ndarray, region_of: np.ndarray) -> list[Facts]:
    """Put each region's name where its dots are densest, moved up or down to cover no other."""
    names: list[Facts] = []
    for region, name in enumerate(regions):
        if not len(own := places[region_of == region]):
            continue
        near = (np.linalg.norm(own[:, None] - own, axis=2) < _SIDE / 10).sum(axis=1)
        text = clipped(", ".join(name.split(", ")[:2]), 30)
        half, (x, y) = _LETTER * len(text) / 2, own[near.argmax()]
        x = float(np.clip(x, half, _SIDE - half))
        for step in (0, 1, -1, 2, -2, 3, -3):
            at = float(np.clip(y + step * _LINE, _LINE, _SIDE - 4))
            if all(abs(at - n["y"]) >= _LINE or abs(x - n["x"]) > half + n["half"] for n in names):
                names.append({"text": text, "x": round(x), "y": round(at), "half": half})
                break
    return names
