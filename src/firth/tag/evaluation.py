"""A tagger's figures."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain

import numpy as np

from firth.core.model import Facts
from firth.metrics.scores import wilson_interval
from firth.metrics.spans import span_scores
from firth.text.vocabulary import Vocabulary
from firth.text.words import Words

Rows = Sequence[Sequence[str]]


def figures_of(
    sentences: Rows, truth: Rows, predicted: Rows, known: Vocabulary, *, spans: bool
) -> Facts:
    pairs = list(zip(chain(*truth), chain(*predicted), strict=True))
    right, words = np.array([a == b for a, b in pairs]), Words.of(sentences)
    is_known = known.find(words.distinct)[words.ids] >= 0
    counts = Counter(pairs)
    true, claimed = (Counter(chain(*side)) for side in (truth, predicted))
    classes: list[Facts] = [
        {
            "label": tag,
            "precision": counts[tag, tag] / max(claimed[tag], 1),
            "recall": counts[tag, tag] / max(true[tag], 1),
            "f1": 2 * counts[tag, tag] / (true[tag] + claimed[tag]),
            "tokens": true[tag],
        }
        for tag in sorted(true | claimed)
    ]
    figures = {
        "sentences": len(sentences),
        "tokens": len(pairs),
        "accuracy": float(right.mean()),
        "interval": wilson_interval(int(right.sum()), len(right)),
        "known_accuracy": float(right[is_known].mean()) if is_known.any() else None,
        "unknown_accuracy": None if is_known.all() else float(right[~is_known].mean()),
        "unknown_tokens": int((~is_known).sum()),
        "macro_f1": float(np.mean([row["f1"] for row in classes])),
        "baseline": max(true.values()) / len(pairs),
        "classes": classes,
        "confusions": [
            {"label": a, "predicted": b, "tokens": n}
            for (a, b), n in counts.most_common()
            if a != b
        ][:10],
    }
    if spans:
        scores = span_scores(truth, predicted)
        figures |= {name: scores[name] for name in ("precision", "recall", "f1", "spans")}
        figures["entities"] = scores["kinds"]
    return figures
