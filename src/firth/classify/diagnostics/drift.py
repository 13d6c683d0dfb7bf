"""How texts that have no labels differ from the training rows."""

from collections import Counter
from typing import Any

import numpy as np

from firth.classify.diagnostics.familiarity import Familiarity, Words
from firth.core.errors import warn
from firth.core.model import Facts

UNFAMILIAR = 0.05  # which so many of the held-out rows are, by definition
_MOST_WORDS = 20


def drift(
    texts: list[Any], familiar: Familiarity, familiarity: np.ndarray, given: dict[Any, float]
) -> Facts:
    """Set each figure beside that of the held-out rows. `given` has each label's share."""
    words, count = Words.of(texts), len(texts)
    new, rows = familiar.find(words) < 0, familiar.rows
    unfamiliar = float(np.mean(familiarity < UNFAMILIAR))
    shares = [
        {
            "label": label,
            "share": now,
            "expected": then,
            "changed": _differs(now, count, then, rows),
        }
        for (label, now), then in zip(given.items(), familiar.shares.tolist(), strict=False)
    ]
    shares.sort(key=lambda line: -abs(line["share"] - line["expected"]))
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
        "unfamiliar": {"share": unfamiliar, "expected": UNFAMILIAR},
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


def _commonest(texts: list[Any], words: Words, new: np.ndarray) -> list[Facts]:
    return [
        {"word": words.spelled(int(np.argmax(words.keys == key)), texts), "count": count}
        for key, count in Counter(words.keys[new].tolist()).most_common(_MOST_WORDS)
    ]
