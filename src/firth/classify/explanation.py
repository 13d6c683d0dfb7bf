"""Why a classifier decided as it did, found by taking words away. That works for any model."""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from firth.classify.inputs import Column
from firth.core.model import Facts
from firth.data.labels import Label
from firth.job.results import plain
from firth.text.tokenizer import Tokenizer

_BATCH_CHARACTERS = 1 << 22


class Word(NamedTuple):
    text: str
    start: int  # character offsets in the text as given
    end: int
    weight: float  # how much the label's log-odds fall without this word; negative if they rise


class Neighbour(NamedTuple):
    text: str
    label: Label | list[Label]
    distance: float


class Sentence(NamedTuple):
    text: str
    start: int
    end: int
    weight: float  # its share of the attention over the whole text
    words: list[Word]  # each weighted by its share of the attention within the sentence

    def pieces(self) -> list[tuple[str, float]]:
        """The sentence in order, each piece with its weight as a share of the strongest."""
        return _pieces(self.text, self.words, self.start)


class WeighedText:
    """A text whose words have weights."""

    text: str
    words: list[Word]
    columns: list[Column]

    def column_of(self, word: Word) -> str | None:
        """The name of its column, if the row has several."""
        return next((c.name for c in self.columns if c.start <= word.start < c.end), None)

    def strongest(self, k: int = 10) -> list[tuple[str, float]]:
        """The distinct words that mattered most, for or against, each with any column."""
        distinct = {self._named(word): word.weight for word in self.words if word.weight}
        return sorted(distinct.items(), key=lambda item: -abs(item[1]))[:k]

    def pieces(self) -> list[tuple[str, float]]:
        """The whole text in order, each piece with its weight as a share of the strongest."""
        return _pieces(self.text, self.words)

    def record(self) -> Facts:
        """As JSON has it."""
        record = plain(self)
        for word, cells in zip(self.words if self.columns else (), record["words"], strict=False):
            cells["column"] = self.column_of(word)
        return record

    def _named(self, word: Word) -> str:
        column = self.column_of(word)
        return f"{word.text.lower()} ({column})" if column else word.text.lower()


@dataclass(frozen=True)
class Explanation(WeighedText):
    text: str
    label: Label
    probability: float
    evidence: bool
    words: list[Word]  # in the order of the text
    neighbours: list[Neighbour] = field(default_factory=list)  # for memory-based models
    attention: list[Sentence] = field(default_factory=list)  # for models that have it
    chosen: list[Label] = field(default_factory=list)  # the model's answer, whichever is explained
    columns: list[Column] = field(default_factory=list)  # if the row has several
    others: list["Explanation"] = field(default_factory=list)  # the other chosen, or the runner-up

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write it as one self-contained page."""
        from firth.report.pages import write_page

        write_page(path, "explanation.html", explanation=self)


def _pieces(text: str, words: list[Word], start: int = 0) -> list[tuple[str, float]]:
    top = max((abs(word.weight) for word in words), default=0) or 1
    pieces, at = [], 0
    for word in words:
        pieces += [(text[at : word.start - start], 0.0), (word.text, word.weight / top)]
        at = word.end - start
    return [piece for piece in [*pieces, (text[at:], 0.0)] if piece[0]]


def weigh_words(
    text: str,
    log_odds: Callable[[list[str]], np.ndarray],
    columns: Sequence[Column] = (),
    of_text: int = 1,
) -> list[Word]:
    """All of a word's occurrences in a column go together, or each would cover for the others.

    Columns after the first `of_text` are fields, whose values go whole.
    """
    places = defaultdict(list)
    for i, (_, first, last) in enumerate(columns or [Column("", 0, len(text))]):
        cell = text[first:last]
        for start, end in [(0, len(cell))] if cell and i >= of_text else Tokenizer().locate(cell):
            places[i, cell[start:end].lower()].append((first + start, first + end))

    def without(spans: list[tuple[int, int]]) -> str:
        cuts = [0, *(offset for span in spans for offset in span), len(text)]
        return " ".join(text[a:b] for a, b in zip(cuts[::2], cuts[1::2], strict=True))

    whole, groups, words = log_odds([text])[0], list(places.values()), []
    size = max(1, _BATCH_CHARACTERS // (len(text) + 1))
    for at in range(0, len(groups), size):
        batch = groups[at : at + size]
        for spans, rest in zip(batch, log_odds([without(spans) for spans in batch]), strict=True):
            words += [Word(text[a:b], a, b, float(whole - rest)) for a, b in spans]
    return sorted(words, key=lambda word: word.start)


def attended(
    text: str, units: list[tuple[int, int]], weights: list[tuple[float, list[float]]]
) -> list[Sentence]:
    """From each sentence's weight and those of its units, whose offsets are `units` in turn."""
    words, sentences, first = np.array(Tokenizer().locate(text)).reshape(-1, 2), [], 0
    for weight, shares in weights:
        spans, first = np.array(units[first : first + len(shares)]), first + len(shares)
        start, end = int(spans[0, 0]), int(spans[-1, 1])
        own = words[(words[:, 1] > start) & (words[:, 0] < end)].clip(start, end).tolist()
        # Where the units are characters, a word has the sum of its own.
        totals = np.append(0, np.cumsum(shares))[np.searchsorted(spans[:, 0], own)].reshape(-1, 2)
        inside = [
            Word(text[a:b], a, b, after - before)
            for (a, b), (before, after) in zip(own, totals.tolist(), strict=True)
        ]
        sentences.append(Sentence(text[start:end], start, end, weight, inside))
    return sentences
