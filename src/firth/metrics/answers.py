"""SQuAD's scores for an answer that is a span of text."""

import re
import string
from collections import Counter
from collections.abc import Sequence

_PUNCTUATION = str.maketrans("", "", string.punctuation)


def answer_scores(given: str | None, right: Sequence[str]) -> tuple[float, float]:
    """Score an answer against the nearest right one: whether it is exact, and its words' F1.

    Where there is no right answer, giving none scores 1.
    """
    words, scores = _words(given or ""), []
    for truth in map(_words, right or [""]):
        shared = (Counter(words) & Counter(truth)).total()
        f1 = 2 * shared / (len(words) + len(truth)) if words or truth else 1.0
        scores.append((float(words == truth), f1))
    return max(exact for exact, _ in scores), max(f1 for _, f1 in scores)


def _words(text: str) -> list[str]:
    return re.sub(r"\b(a|an|the)\b", " ", text.lower().translate(_PUNCTUATION)).split()
