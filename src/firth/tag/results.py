"""What a tagger says of a text."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from firth.core.display import displayed
from firth.core.strings import offsets_of
from firth.data.cells import is_missing
from firth.data.readers.texts import as_words
from firth.tag.confidence import Found
from firth.tag.tagset import TagSet
from firth.text.splitting import Offsets, sentences_of
from firth.text.vocabulary import Vocabulary

_LEAST_SHOWN = 0.05  # the probability of a span that was passed over, for an explanation


class Entity(NamedTuple):
    text: str
    start: int  # character offsets in the text as given
    end: int
    label: str
    probability: float  # that its kind and both its ends are right


@displayed
class Tagged(NamedTuple):
    words: list[str]
    tags: list[str]
    offsets: list[tuple[int, int]]  # of each word; for given words, as if joined by spaces
    entities: list[Entity]  # if the tags mark spans


@displayed
@dataclass
class Redacted:
    redacted: str
    entities: list[Entity]  # the placeholders, and where they are in the redacted text
    _replaced: Offsets = field(default_factory=list)  # where each was in the original


@displayed
class TagExplanation(NamedTuple):
    text: str
    entities: list[Entity]  # if the tags mark no spans, every word
    passed_over: list[Entity]  # spans that the model thought possible, the likeliest first

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write a self-contained page."""
        from firth.report.pages import write_page

        write_page(path, "entities.html", explanation=self)

    def pieces(self) -> list[tuple[str, Entity | None]]:
        """Cut the text into its entities, and what lies between them."""
        edges = [0, *chain.from_iterable(x[1:3] for x in self.entities), len(self.text)]
        owners = [*chain.from_iterable((None, x) for x in self.entities), None]
        return [(self.text[a:b], x) for (a, b), x in zip(pairwise(edges), owners, strict=True)]


class Texts:
    """Texts, or lists of words, cut into sentences. Their words are numbered through them all."""

    def __init__(self, rows: Sequence[object], known: Vocabulary) -> None:
        parts = [_split(row, i, known) for i, row in enumerate(rows)]
        self.texts = [text for text, _ in parts]
        self.sentences = [[text[a:b] for a, b in own] for text, split in parts for own in split]
        self.offsets = [place for _, split in parts for own in split for place in own]
        self.firsts = offsets_of([sum(map(len, split)) for _, split in parts])

    def tagged(self, rows: list[list[str]], entities: list[list[Entity]]) -> list[Tagged]:
        """`rows` are the sentences' tags, and `entities` are each text's."""
        words, tags = [*chain(*self.sentences)], [*chain(*rows)]
        bounds = pairwise(self.firsts.tolist())
        return [
            Tagged(words[a:b], tags[a:b], self.offsets[a:b], own)
            for (a, b), own in zip(bounds, entities, strict=True)
        ]

    def explained(self, found: Found, tagset: TagSet) -> list[TagExplanation]:
        if tagset.scheme:
            entities = self.spans(found, found.chosen, tagset)
        else:
            words, tags = np.arange(len(found.states)), [tagset.states[i] for i in found.states]
            entities = self.entities(words, words + 1, tags, found.chances)
        others = self.spans(found, ~found.chosen & (found.probabilities >= _LEAST_SHOWN), tagset)
        others = [sorted(own, key=lambda entity: -entity.probability) for own in others]
        return list(map(TagExplanation, self.texts, entities, others))

    def spans(self, found: Found, marked: np.ndarray, tagset: TagSet) -> list[list[Entity]]:
        spans = found.spans.take(marked)
        labels = [tagset.kinds[kind] for kind in spans.kinds.tolist()]
        return self.entities(spans.starts, spans.ends, labels, found.probabilities[marked])

    def entities(
        self, starts: np.ndarray, ends: np.ndarray, labels: list[str], probabilities: np.ndarray
    ) -> list[list[Entity]]:
        """Give each text its own, of some spans of words."""
        owners = np.searchsorted(self.firsts, starts, "right") - 1
        columns = (x.tolist() for x in (owners, starts, ends, probabilities.round(6)))
        entities: list[list[Entity]] = [[] for _ in self.texts]
        for label, owner, start, end, probability in zip(labels, *columns, strict=True):
            a, b = self.offsets[start][0], self.offsets[end - 1][1]
            entities[owner].append(Entity(self.texts[owner][a:b], a, b, label, probability))
        return entities


def _split(row: object, index: int, known: Vocabulary) -> tuple[str, list[Offsets]]:
    """Return a text, and the offsets of each of its sentences' words."""
    if isinstance(row, str) or is_missing(row):
        text = row if isinstance(row, str) else ""
        return text, sentences_of(text, known)
    words = as_words(row, index)
    starts = offsets_of([len(word) + 1 for word in words]).tolist()
    return " ".join(words), [[(a, a + len(w)) for a, w in zip(starts, words, strict=False)]]
