"""Spans of tags such as B-PER and I-PER, read as conlleval reads them."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

_PREFIXED = re.compile(r"(?P<mark>[BIMESLUW])(?:[-_.:](?P<kind>.+))?", re.IGNORECASE | re.ASCII)
_SUFFIXED = re.compile(r"(?P<kind>.+)[-_](?P<mark>[BIMESLUW])", re.IGNORECASE | re.ASCII)
_ROLES = {"M": "I", "L": "E", "U": "S", "W": "S"}

UNTAGGED = "-"  # among tags that have an O, a word that nobody has tagged, as spaCy writes it


class Span(NamedTuple):
    kind: str
    start: int
    end: int  # past its last word


class Tag(NamedTuple):
    mark: str  # in capitals; O for whatever marks no span
    kind: str
    pattern: str  # how it was spelled, as in "{kind}-{mark}"

    @property
    def role(self) -> str:
        """B, I, E, S or O, whatever the scheme calls it."""
        return _ROLES.get(self.mark, self.mark)

    def __str__(self) -> str:
        return self.pattern.format(kind=self.kind, mark=self.mark, small=self.mark.lower())


@lru_cache(maxsize=1 << 12)
def parse_tag(tag: str) -> Tag:
    """Of B-PER, B_PER, PER-B, b-per or a bare B."""
    if not (parts := _PREFIXED.fullmatch(tag) or _SUFFIXED.fullmatch(tag)):
        return Tag("O", "", "O")
    mark = "{mark}" if parts["mark"].isupper() else "{small}"
    if parts.re is _SUFFIXED:
        return Tag(parts["mark"].upper(), parts["kind"], "{kind}" + tag[-2] + mark)
    return Tag(parts["mark"].upper(), parts["kind"] or "", mark + tag[1:2] + "{kind}")


def marks_spans(tags: Iterable[str]) -> bool:
    """Whether these tags mark spans, with one for the outside, and at most a few strays."""
    counts = Counter(tags)
    if "O" in counts:
        del counts[UNTAGGED]
    parsed = {tag: parse_tag(tag) for tag in counts}
    marks = {tag.mark for tag in parsed.values() if tag.kind}
    if not marks:  # bare letters could be anything, unless they are just those of a scheme
        return "".join(sorted({tag.upper() for tag in counts})) in ("BIO", "BEMS", "BEIS", "BEIOS")
    usual = any(tag.pattern == "{mark}-{kind}" for tag in parsed.values())
    others = sorted(((count, tag) for tag, count in counts.items() if not parsed[tag].kind))
    inside = counts.total() - sum(count for count, _ in others)
    if others and others[-1][1].upper() in ("O", "0", "_", "-", "OTHER", "OUT", "NONE"):
        others.pop()
    strays = sum(count for count, tag in others if tag != "O")
    few = strays <= max(1, counts.total() / 50) and strays < inside
    return few and bool(usual or marks & {"B", "I"})


def spans_of(tags: Sequence[str]) -> list[Span]:
    """An I- that follows no word of its kind begins a span, so every scheme is read alike."""
    spans: list[Span] = []
    unfinished = False
    for at, tag in enumerate(map(parse_tag, tags)):
        if tag.mark == "O":
            unfinished = False
            continue
        if unfinished and tag.role in "IE" and spans[-1].kind == tag.kind:
            spans[-1] = Span(tag.kind, spans[-1].start, at + 1)
        else:
            spans.append(Span(tag.kind, at, at + 1))
        unfinished = tag.role in "BI"
    return spans


def span_scores(
    truth: Iterable[Sequence[str]], predicted: Iterable[Sequence[str]]
) -> dict[str, Any]:
    """A span is right only if its kind and both its ends are. Pooled, and then for each kind."""
    true, claimed = (
        {(i, span) for i, tags in enumerate(side) for span in spans_of(tags)}
        for side in (truth, predicted)
    )
    counts = [Counter(span.kind for _, span in part) for part in (true & claimed, claimed, true)]

    def scores(hits: int, claims: int, spans: int) -> dict[str, Any]:
        shares = hits / max(claims, 1), hits / max(spans, 1), 2 * hits / max(claims + spans, 1)
        return dict(zip(("precision", "recall", "f1"), shares, strict=True)) | {"spans": spans}

    kinds = sorted(counts[1] | counts[2])
    by_kind = [{"label": kind} | scores(*(count[kind] for count in counts)) for kind in kinds]
    return scores(*(count.total() for count in counts)) | {"kinds": by_kind}
