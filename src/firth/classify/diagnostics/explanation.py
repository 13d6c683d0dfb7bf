"""Why a classifier decided as it did, found by taking words away. That works for any model."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, groupby, islice
from typing import Any, NamedTuple

import numpy as np

from firth.classify.inputs import Column, Inputs
from firth.core.display import displayed
from firth.core.model import Facts
from firth.data.spellings import Label
from firth.job.doubts import Doubted, firmness
from firth.job.results import plain
from firth.text.tokenizer import Tokenizer

_BATCH_CHARACTERS = 1 << 22
_ALL_EXACT, _MOST_EXACT, _LEAST_EXACT = 100, 64, 8  # distinct words
_NETWORK_CHARACTERS = 60_000  # that a network reads for the exact weights
_PASSAGE_WORDS, _CONTEXT_CHARACTERS = 12, 100

Span = tuple[int, int]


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
        """List the pieces of the sentence, each with its weight as a share of the strongest."""
        return _pieces(self.text, self.words, self.start)


class WeighedText(Doubted):
    """A text whose words have weights."""

    text: str
    words: list[Word]
    columns: list[Column]

    def column_of(self, word: Word) -> str | None:
        """Name a word's column, if the row has several."""
        return next((c.name for c in self.columns if c.start <= word.start < c.end), None)

    def strongest(self, k: int = 10) -> list[tuple[str, float]]:
        """List the distinct words that mattered most, for or against, each with any column."""
        distinct = {self._named(word): word.weight for word in self.words if word.weight}
        return sorted(distinct.items(), key=lambda item: -abs(item[1]))[:k]

    def pieces(self) -> list[tuple[str, float]]:
        """List the pieces of the whole text, each with its weight as a share of the strongest."""
        return _pieces(self.text, self.words)

    def record(self) -> Facts:
        """Return it as JSON has it."""
        record = plain(self)
        record |= firmness(record.pop("doubt"))
        for word, cells in zip(self.words if self.columns else (), record["words"], strict=False):
            cells["column"] = self.column_of(word)
        return record

    def _named(self, word: Word) -> str:
        column = self.column_of(word)
        return f"{word.text.lower()} ({column})" if column else word.text.lower()


@displayed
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
    doubt: str = ""  # about the model's answer

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write it as one self-contained page."""
        from firth.report.pages import write_page

        write_page(path, "explanation.html", explanation=self)


@displayed
@dataclass(frozen=True)
class ValueExplanation(WeighedText):
    text: str
    value: float
    low: Any  # a float, or None for an imported model that has not been calibrated
    high: Any
    evidence: bool
    words: list[Word]  # each weighted by how far the value falls without it
    columns: list[Column]
    doubt: str = ""

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write it as one self-contained page."""
        from firth.report.pages import write_page

        write_page(path, "value.html", explanation=self)


def _pieces(text: str, words: list[Word], start: int = 0) -> list[tuple[str, float]]:
    top = max((abs(word.weight) for word in words), default=0) or 1
    pieces, at = [], 0
    for word in words:
        pieces += [(text[at : word.start - start], 0.0), (word.text, word.weight / top)]
        at = word.end - start
    return [piece for piece in [*pieces, (text[at:], 0.0)] if piece[0]]


class _Term(NamedTuple):
    """A word in a column. All its occurrences go together, or each would cover for the others."""

    column: int
    spans: list[Span]  # in its cell


def weigh_words(
    row: str, inputs: Inputs, measure: Callable[[list[str]], np.ndarray], reach: int | None
) -> list[list[Word]]:
    """Weigh each word by how far each column of `measure` falls without it. A field goes whole.

    Taking every word out of a long text would take quadratic time. So there, words are first
    weighed within short passages, and only the strongest are weighed again in the whole text.
    A network reads only `reach` characters, and is asked about fewer words.
    """
    cells, starts = inputs.cells(row), [column.start for column in inputs.columns(row)] or [0]
    cells = [cell[:reach] for cell in cells]
    terms = _terms(cells, len(inputs.texts))
    affordable = _NETWORK_CHARACTERS // (1 + sum(map(len, cells))) if reach else _ALL_EXACT

    def exact(chosen: Sequence[_Term]) -> np.ndarray:
        without = (_changed(cells, t.column, _without(cells[t.column], t.spans)) for t in chosen)
        measured = _in_batches(measure, map(inputs.row, chain([cells], without)))
        return measured[0] - measured[1:]

    if len(terms) <= min(affordable, _ALL_EXACT):
        weights = exact(terms)
    else:
        rough = _within_passages(cells, terms, lambda rows: measure(list(map(inputs.row, rows))))
        sizes = (np.abs(rough) / (np.abs(rough).max(axis=0) + 1e-12)).max(axis=1)
        top = np.argsort(-sizes, kind="stable")[: np.clip(affordable, _LEAST_EXACT, _MOST_EXACT)]
        true = exact([terms[i] for i in top])
        weights = (
            rough
            * np.median(np.abs(true), axis=0)
            / (np.median(np.abs(rough[top]), axis=0) + 1e-12)
        )
        weights[top] = true
    places = sorted(
        (starts[term.column] + a, starts[term.column] + b, i)
        for i, term in enumerate(terms)
        for a, b in term.spans
    )
    return [[Word(row[a:b], a, b, own[i]) for a, b, i in places] for own in weights.T.tolist()]


def _terms(cells: list[str], texts: int) -> list[_Term]:
    spans = defaultdict(list)
    for column, cell in enumerate(cells):
        for start, end in (
            [(0, len(cell))] if cell and column >= texts else Tokenizer().locate(cell)
        ):
            spans[column, cell[start:end].lower()].append((start, end))
    return [_Term(column, own) for (column, _), own in spans.items()]


def _within_passages(
    cells: list[str], terms: list[_Term], measure: Callable[[list[Any]], np.ndarray]
) -> np.ndarray:
    """Weigh each term by the sum of its weights in passages, damped as a count's logarithm is."""
    context = [cell[:_CONTEXT_CHARACTERS] for cell in cells]
    uses = sorted((term.column, *span, i) for i, term in enumerate(terms) for span in term.spans)
    variants: list[list[str]] = []
    owners, wholes = [], []
    for column, own in groupby(uses, key=lambda use: use[0]):
        while passage := list(islice(own, _PASSAGE_WORDS)):
            first = passage[0][1]
            text, whole = cells[column][first : passage[-1][2]], len(variants)
            variants.append(_changed(context, column, text))
            for _, start, end, term in passage:
                owners.append((term, len(variants)))
                wholes.append(whole)
                variants.append(
                    _changed(context, column, _without(text, [(start - first, end - first)]))
                )
    measured, (term_of, variant_of) = measure(variants), np.array(owners).T
    totals, counts = np.zeros((len(terms), measured.shape[1])), np.bincount(term_of)[:, None]
    np.add.at(totals, term_of, measured[wholes] - measured[variant_of])
    return totals * (1 + np.log(counts)) / counts


def _without(text: str, spans: list[Span]) -> str:
    cuts = [0, *(offset for span in spans for offset in span), len(text)]
    return " ".join(text[a:b] for a, b in zip(cuts[::2], cuts[1::2], strict=True))


def _changed(cells: list[str], column: int, cell: str) -> list[str]:
    return [*cells[:column], cell, *cells[column + 1 :]]


def _in_batches(measure: Callable[[list[str]], np.ndarray], rows: Iterator[str]) -> np.ndarray:
    parts = []
    for first in rows:
        parts.append(measure([first, *islice(rows, _BATCH_CHARACTERS // (len(first) + 1))]))
    return np.vstack(parts)


def attended(
    text: str, units: list[tuple[int, int]], weights: list[tuple[float, list[float]]]
) -> list[Sentence]:
    """Make sentences from their weights and those of their units, whose offsets are `units`."""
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
