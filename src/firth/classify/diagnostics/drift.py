"""How texts that have no labels differ from the training rows."""

from collections import Counter
from typing import Any

import numpy as np

from firth.classify.diagnostics.familiarity import Familiarity, Words
from firth.classify.diagnostics.themes import topics_of
from firth.classify.features.latent import latent_vectors
from firth.classify.inputs import shown
from firth.core.errors import listing, warn
from firth.core.model import Facts
from firth.job.doubts import UNFAMILIAR
from firth.vectors.communities import clusters

_MOST_WORDS, _MOST_EXAMPLES, _MOST_TOPICS = 20, 10, 8
_LEAST_CLUSTERED, _MOST_CLUSTERED = 20, 5000


def drift(
    texts: list[Any], familiar: Familiarity, familiarity: np.ndarray, given: dict[Any, np.ndarray]
) -> Facts:
    """Set each figure beside that of the held-out rows. `given` marks each label's texts."""
    words, count = Words.of(texts), len(texts)
    new, rows = familiar.find(words) < 0, familiar.rows
    unfamiliar = float(np.mean(familiarity < UNFAMILIAR))
    shares: list[Facts] = []
    for (label, marks), then in zip(given.items(), familiar.shares.tolist(), strict=False):
        # Wholly strange texts get some label too, which could hide that its own have gone.
        now, vanished = float(marks.mean()), _vanished(marks[familiarity > 0], then, rows)
        changed = {"changed": vanished or _differs(now, count, then, rows), "vanished": vanished}
        shares.append({"label": label, "share": now, "expected": then} | changed)
    shares.sort(key=lambda line: (not line["vanished"], -abs(line["share"] - line["expected"])))
    strange = [
        shown(texts[i])
        for i in np.argsort(familiarity, kind="stable")
        if familiarity[i] < UNFAMILIAR
    ]
    strange = [text for text in dict.fromkeys(strange) if any(map(str.isalnum, text))]
    if gone := [line["label"] for line in shares if line["vanished"]]:
        warn(f"Drift: hardly any of these texts is given {listing(gone)}, though many would be.")
    stranger = unfamiliar > UNFAMILIAR and _differs(unfamiliar, count, UNFAMILIAR, rows)
    if stranger:
        warn(
            f"Drift: {unfamiliar:.0%} of these texts are unlike the training rows, where "
            f"{UNFAMILIAR:.0%} would be usual. Label some, to see how good the model still is."
        )
    return {
        "rows": count,
        "drift": stranger or any(line["changed"] for line in shares),
        "familiarity": {"mean": float(familiarity.mean()), "expected": 0.5},
        "unfamiliar": {
            "share": unfamiliar,
            "expected": UNFAMILIAR,
            "examples": strange[:_MOST_EXAMPLES],
        },
        "new_topics": _new_topics(strange) if stranger else [],
        "new_words": {
            "share": float(new.mean()) if len(new) else 0.0,
            "expected": familiar.new_words,
            "commonest": _commonest(texts, words, new),
        },
        "labels": shares,
    }


def _differs(share: float, rows: int, other: float, other_rows: int) -> bool:
    """Ask for 3.5 standard errors, since many are tested; and for a change that matters."""
    pooled = (share * rows + other * other_rows + 1) / (rows + other_rows + 2)
    error = (pooled * (1 - pooled) * (1 / rows + 1 / other_rows)) ** 0.5
    return abs(share - other) > max(3.5 * error + 0.5 / rows, 0.02)


def _vanished(marks: np.ndarray, usual: float, usual_rows: int) -> bool:
    """Say whether a label is all but gone, which counts however rare it was."""
    if (now := int(marks.sum())) >= len(marks) * usual / 10:
        return False
    from scipy.stats import binom

    # Of all the label's rows, then and now, so few would seldom be among these by chance.
    rows, then = len(marks), round(usual * usual_rows)
    return bool(binom.cdf(now, now + then, rows / (rows + usual_rows)) < 1e-4)


def _new_topics(texts: list[str]) -> list[Facts]:
    """Cluster the unfamiliar texts, and describe the largest clusters that have words in common."""
    if len(texts := texts[:_MOST_CLUSTERED]) < _LEAST_CLUSTERED:
        return []
    vectors = latent_vectors(texts, 0)
    topics = sorted(topics_of(texts, vectors, clusters(vectors)), key=lambda topic: -topic.size)
    return [vars(topic) for topic in topics if topic.words][:_MOST_TOPICS]


def _commonest(texts: list[Any], words: Words, new: np.ndarray) -> list[Facts]:
    return [
        {"word": words.spelled(int(np.argmax(words.keys == key)), texts), "count": count}
        for key, count in Counter(words.keys[new].tolist()).most_common(_MOST_WORDS)
    ]
