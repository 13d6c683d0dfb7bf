"""A word or a column that gives the label away, and so may not be there when it is needed."""

from collections import Counter
from typing import Any

import numpy as np

from firth.classify.diagnostics.familiarity import Words
from firth.classify.features.fields import category
from firth.classify.task import Task
from firth.core.errors import listing, quote, warn

_SURE, _WHOLE = 0.98, 0.95  # of its rows that are in the class; of the class's that it is in
_LEAST_ROWS, _MOST_CLASSES = 10, 200


def find_leaks(texts: list[Any], words: Words, task: Task) -> list[str]:
    """Warn of any such words or columns, and return their names."""
    columns = (
        [] if task.inputs.plain else zip(task.inputs.names, task.inputs.split(texts), strict=True)
    )
    if names := [name for name, cells in columns if _decides(cells, task.target.strata)]:
        warn(
            f"Column {listing(names)} alone gives the label of nearly every row. Unless it is "
            "filled in before the label is known, leave it out: the score is too good."
        )
        return names
    if (labels := task.labels) is None:
        return []
    found = _telling_words(texts, words, task.target.matrix)
    # Among many classes, some are about one thing, and its name is rightly all that they need.
    if 2 * len(found) < min(len(labels.values), _MOST_CLASSES):
        return []
    (column, word), *others = found.items()
    rest = f" So too {listing(other for _, other in others)}." if others else ""
    warn(
        f"The word {quote(word)} gives the label away: it is in nearly every row of "
        f"{quote(labels.values[column])}, and hardly any other.{rest} If new texts will not have "
        "that, take it out: the score is too good."
    )
    return list(found.values())


def _decides(cells: list[str], matrix: np.ndarray) -> bool:
    """Say whether nearly every row has the label of most others with its value."""
    values, labels = list(map(category, cells)), [row.tobytes() for row in np.packbits(matrix, 1)]
    counts, usual = Counter(zip(values, labels, strict=True)), {}
    for (value, _), count in reversed(counts.most_common()):
        usual[value] = count if count > 1 else 0
    right, guessed = sum(usual.values()), max(Counter(labels).values())
    return len(cells) >= 2 * _LEAST_ROWS and len(cells) - right <= 0.04 * (len(cells) - guessed)


def _telling_words(texts: list[Any], words: Words, matrix: np.ndarray) -> dict[int, str]:
    keys, counts = np.unique(words.keys, return_counts=True)
    sizes, found = matrix.sum(axis=0), {}
    for column in np.argsort(-sizes, kind="stable")[:_MOST_CLASSES].tolist():
        if not _LEAST_ROWS <= sizes[column] <= len(matrix) - _LEAST_ROWS:
            continue
        inside = matrix[:, column][words.owners]
        own, hits = np.unique(words.keys[inside], return_counts=True)
        others = counts[np.searchsorted(keys, own)] - hits
        rare = others <= (1 - _SURE) * np.minimum(hits, len(matrix) - sizes[column])
        for key in own[(hits >= _WHOLE * sizes[column]) & rare][:1]:
            found[column] = words.spelled(int(np.argmax(words.keys == key)), texts)
    return found
