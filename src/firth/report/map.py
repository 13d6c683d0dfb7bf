"""A t-SNE map of a vector space: a page that can be zoomed and searched, or a picture."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from firth.core import progress
from firth.core.errors import FirthError
from firth.report.pages import write_page
from firth.vectors.search import nearest, unit
from firth.vectors.vectors import Vectors

_WIDTH, _HEIGHT, _MARGIN, _LETTER, _LINE = 1600, 1100, 60, 6.6, 13  # of the picture, in pixels
_SMALL = 3000  # vectors
_MOST_REGIONS, _LEAST_IN_REGION = 10, 15
_NEIGHBOURS, _MOST_LISTED = 6, 200_000  # the keys that are listed can be searched for


def write_map(
    path: str | os.PathLike[str],
    vectors: Vectors,
    count: int,
    *,
    title: str,
    notes: Sequence[str] | None,
    seed: int,
    namer: Callable[[Sequence[str], np.ndarray], list[str]],
) -> None:
    """Draw the first `count` vectors. `notes` are shown, and searched, along with the keys."""
    suffix = Path(path).suffix.lower()
    if suffix not in (".html", ".htm", ".svg"):
        raise FirthError(f"Cannot tell a format from the name {path}. End it in .html or .svg.")
    keys = vectors.keys[:count]
    matrix = unit(vectors[keys])
    places = layout(matrix, seed)
    if suffix == ".svg":
        pixels = _MARGIN + places * [_WIDTH - 3 * _MARGIN, _HEIGHT - 2 * _MARGIN]
        points = zip(keys, pixels.tolist(), room_for_labels(keys, pixels), strict=True)
        write_page(path, "map.svg", title=title, points=points, width=_WIDTH, height=_HEIGHT)
        return
    near = [
        [row for row in rows if row != own][:_NEIGHBOURS]
        for own, rows in enumerate(nearest(vectors._matrix, matrix, _NEIGHBOURS + 1)[0].tolist())
    ]
    data = {
        "keys": keys,
        "places": places.round(5).tolist(),
        "notes": notes,
        "regions": _regions(places, keys, notes, seed, namer),
        "near": [
            [(vectors.keys[row], row if row < count else -1) for row in rows] for rows in near
        ],
        "undrawn": vectors.keys[count : count + _MOST_LISTED],
        "total": len(vectors),
    }
    write_page(path, "map.html", title=title, data=data, total=len(vectors))


def _regions(
    places: np.ndarray,
    keys: Sequence[str],
    notes: Sequence[str] | None,
    seed: int,
    namer: Callable[[Sequence[str], np.ndarray], list[str]],
) -> list[tuple[str, list[float]]]:
    """Divide the map, and name each part after its documents' words, or its commonest words."""
    if (count := min(_MOST_REGIONS, len(np.unique(places, axis=0)) // _LEAST_IN_REGION)) < 2:
        return []
    from sklearn.cluster import KMeans

    parts = KMeans(count, random_state=seed % 2**32).fit(places)
    rows = (np.flatnonzero(parts.labels_ == part)[:2] for part in range(count))
    names = namer(notes, parts.labels_) if notes else [", ".join(keys[i] for i in x) for x in rows]
    return [x for x in zip(names, parts.cluster_centers_.round(4).tolist(), strict=True) if x[0]]


def layout(matrix: np.ndarray, seed: int) -> np.ndarray:
    """Give each row a place in the unit square."""
    if len(matrix) < 4 or matrix.shape[1] < 2 or not np.ptp(matrix, axis=0).any():
        places = np.pad(matrix, [(0, 0), (0, 1)])[:, :2]  # too little for t-SNE
    else:
        from sklearn.manifold import TSNE
        from threadpoolctl import threadpool_limits

        progress.note(f"laying out {len(matrix):,} vectors")
        perplexity = min(30, (len(matrix) - 1) / 3)
        # Threads gain little on a small map, and on a busy machine they wait for each other.
        with threadpool_limits(1 if len(matrix) <= _SMALL else None):
            places = TSNE(perplexity=perplexity, random_state=seed % 2**32).fit_transform(matrix)
    places = places.astype(float) - places.min(axis=0)
    return places / np.maximum(places.max(axis=0), 1e-9)


def room_for_labels(keys: Sequence[str], pixels: np.ndarray) -> list[bool]:
    """Commonest first, a key is labelled unless it would cover an earlier label."""
    (x, y), labelled = pixels.T, np.zeros(len(keys), bool)
    ends = x + 6 + _LETTER * np.array([len(key) for key in keys])
    for i in range(len(keys)):
        labelled[i] = not (labelled & (abs(y - y[i]) < _LINE) & (x < ends[i]) & (x[i] < ends)).any()
    return labelled.tolist()
