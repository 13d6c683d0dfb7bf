"""Finding the answer to a question in a text, from a reader's logits for starts and ends."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from firth.pretrained.heads import HeadedModel

_MOST_TOKENS = 30  # in an answer
_CANDIDATES = 20  # spans of each window


class Span(NamedTuple):
    start: int  # characters in the context
    end: int
    probability: float  # among all the spans of its context, and no answer
    margin: float  # its logits less those of no answer, which compares spans across contexts


def best_spans(
    reader: HeadedModel, pairs: Sequence[tuple[str, str]], most: int = 1
) -> list[list[Span]]:
    """For each question and context, list the likeliest spans of whole words, the best first.

    A margin below 0 means that the reader prefers no answer. An empty context has no spans.
    """
    windows, logits = reader.span_logits(pairs)
    found: list[dict[tuple[int, int], tuple[float, float]]] = [{} for _ in pairs]
    totals = np.full(len(pairs), -np.inf)
    for i, owner in enumerate(windows.owners.tolist()):
        own = slice(*windows.tokens.offsets[i : i + 2])
        inside = windows.spans[own, 1] > 0
        if not inside.any():
            continue
        # The first token stands for no answer.
        nothing, values = logits[own][0].astype(float), logits[own][inside].astype(float)
        totals[owner] = np.logaddexp(totals[owner], np.logaddexp.reduce([nothing, *values]).sum())
        spans, context = windows.spans[own][inside], pairs[owner][1]
        masses: dict[tuple[int, int], float] = {}
        for first, last, score in _candidates(values):
            key = _whole_words(context, int(spans[first, 0]), int(spans[last, 1]))
            masses[key] = np.logaddexp(masses.get(key, -np.inf), score)
        for key, mass in masses.items():  # a span that two windows share counts once
            found[owner][key] = max(
                found[owner].get(key, (-np.inf, 0)), (mass, mass - nothing.sum())
            )
    return [
        [
            Span(*key, float(np.exp(mass - total)), float(margin))
            for key, (mass, margin) in sorted(own.items(), key=lambda item: -item[1][0])[:most]
        ]
        for own, total in zip(found, totals, strict=True)
    ]


def _candidates(logits: np.ndarray) -> list[tuple[int, int, float]]:
    """List the first token, last token and score of the best spans of one window."""
    firsts, steps = np.indices((len(logits), _MOST_TOKENS)).reshape(2, -1)
    lasts = firsts + steps
    firsts, lasts = firsts[lasts < len(logits)], lasts[lasts < len(logits)]
    scores = logits[firsts, 0] + logits[lasts, 1]
    best = np.argsort(-scores, kind="stable")[:_CANDIDATES]
    return list(
        zip(firsts[best].tolist(), lasts[best].tolist(), scores[best].tolist(), strict=True)
    )


def _whole_words(text: str, start: int, end: int) -> tuple[int, int]:
    """Widen a span that cuts a word, in scripts that have spaces; and drop any space before it."""

    def joined(at: int) -> bool:
        return 0 < at < len(text) and all(
            c.isalnum() and c < "\u0e00" for c in text[at - 1 : at + 1]
        )

    while start < end - 1 and text[start].isspace():
        start += 1
    while joined(start):
        start -= 1
    while joined(end):
        end += 1
    return start, end
