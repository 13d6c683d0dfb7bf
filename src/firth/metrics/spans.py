"""Spans of tags such as B-PER and I-PER, read as conlleval reads them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple


class Span(NamedTuple):
    kind: str
    start: int
    end: int  # past its last word


def spans_of(tags: Sequence[str]) -> list[Span]:
    """An I- that follows no word of its kind begins a span, so every scheme is read alike."""
    spans: list[Span] = []
    unfinished = False
    for at, tag in enumerate(tags):
        if tag == "O":
            unfinished = False
            continue
        mark, kind = tag[:1], tag[2:]
        if unfinished and mark in "IEL" and spans[-1].kind == kind:
            spans[-1] = Span(kind, spans[-1].start, at + 1)
        else:
            spans.append(Span(kind, at, at + 1))
        unfinished = mark in "BI"
    return spans


def span_scores(truth: Iterable[Sequence[str]], found: Iterable[Sequence[str]]) -> dict[str, Any]:
    """A span is right only if its kind and both its ends are. Pooled, and then for each kind."""
    true, claimed = (
        {(i, span) for i, tags in enumerate(side) for span in spans_of(tags)}
        for side in (truth, found)
    )
    counts = [Counter(span.kind for _, span in part) for part in (true & claimed, claimed, true)]

    def scores(hits: int, claims: int, spans: int) -> dict[str, Any]:
        shares = hits / max(claims, 1), hits / max(spans, 1), 2 * hits / max(claims + spans, 1)
        return dict(zip(("precision", "recall", "f1"), shares, strict=True)) | {"spans": spans}

    kinds = sorted(counts[1] | counts[2])
    by_kind = [{"label": kind} | scores(*(count[kind] for count in counts)) for kind in kinds]
    return scores(*(count.total() for count in counts)) | {"kinds": by_kind}
