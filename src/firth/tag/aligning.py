"""From spans at character offsets to words and their IOB2 tags."""

import re
from bisect import bisect_left
from collections import defaultdict
from itertools import pairwise

from firth.core.errors import FirthError, counted, quote, warn
from firth.data.readers.offsets import Annotated, CharacterSpan
from firth.data.readers.sentences import Sentence
from firth.text.sentences import sentence_starts
from firth.text.tokenizer import Tokenizer

_Words = list[tuple[int, int]]  # where each starts and ends


def aligned(texts: list[Annotated], format: str) -> list[Sentence]:
    """Words are cut as raw text will be, and also at each edge of a span, so that none is lost."""
    is_split, columns = _are_split(texts), {"format": format}
    sentences, lost, cutting, count = [], defaultdict(list), [], 0
    for text, spans, place in texts:
        words = (
            [m.span() for m in re.finditer(r"\S+", text)] if is_split else Tokenizer().locate(text)
        )
        kept: list[CharacterSpan] = []
        for span in sorted(set(spans), key=lambda span: (span.start - span.end, *span[:3])):
            if fault := _fault(span, text, kept):
                lost[fault].append(f"{place}, {quote(list(span[:3]))}")
            else:
                kept.append(span)
        count += len(kept)
        cutting += [f"{place}, {quote(text[a:b])}" for a, b, *_ in kept if _cuts(words, text, a, b)]
        words = _cut(words, sorted({edge for span in kept for edge in (span.start, span.end)}))
        starts, tags = [start for start, _ in words], ["O"] * len(words)
        for span in kept:
            first, last = bisect_left(starts, span.start), bisect_left(starts, span.end)
            for at in range(first, last):
                tags[at] = f"{'B' if at == first else 'I'}-{span.kind}"
        cuts = {
            bisect_left(starts, start) for start in ([0] if is_split else sentence_starts(text))
        }
        cuts = {cut for cut in cuts if cut < len(tags) and not tags[cut].startswith("I-")}
        for first, last in pairwise([*sorted(cuts), len(words)]):
            spelled = [text[start:end] for start, end in words[first:last]]
            sentences.append(Sentence(spelled, tags[first:last], place, columns))
    for fault, places in lost.items():
        warn(f"Left out {counted(len(places), 'span')} {fault} (first: {places[0]}).")
    if len(cutting) > count / 4:
        warn(
            f"{len(cutting):,} of {counted(count, 'span')} begin or end inside a word (first: "
            f"{cutting[0]}). Check that offsets count characters from 0, and end past the span."
        )
    if not sentences:
        raise FirthError("The annotated texts have no words. Check that it is the right file.")
    return sentences


def _are_split(texts: list[Annotated]) -> bool:
    """Whether the marks that end clauses stand apart, as when words were joined by spaces."""
    sample = "\n".join(text for text, _, _ in texts[:2000])
    apart = len(re.findall(r" [,.!?](?!\S)", sample))
    attached = len(re.findall(r"[^\W\d][,.!?](?!\S)", sample))
    return apart > max(2 * attached, len(sample) / 2000)


def _fault(span: CharacterSpan, text: str, longer: list[CharacterSpan]) -> str | None:
    covered = text[span.start : span.end]
    if not (0 <= span.start < span.end <= len(text) and covered.strip()):
        return "outside the text or on no word"
    if span.text and _spaceless(span.text) != _spaceless(covered):
        return "whose offsets do not cover the text given with them"
    if any(other.start < span.end and span.start < other.end for other in longer):
        return "overlapping a longer one"
    return None


def _spaceless(text: str) -> str:
    return re.sub(r"\s|\\n", "", text)  # Label Studio spells a line break out


def _cuts(words: _Words, text: str, *edges: int) -> bool:
    before = ((edge, bisect_left(words, (edge, 0))) for edge in edges)
    return any(at and edge < words[at - 1][1] and text[edge].isalnum() for edge, at in before)


def _cut(words: _Words, edges: list[int]) -> _Words:
    parts: _Words = []
    for start, end in words:
        inside = edges[bisect_left(edges, start + 1) : bisect_left(edges, end)]
        parts += pairwise([start, *inside, end])
    return parts
