"""BM25, as Lucene has it, over an inverted index that can grow and shrink."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
import Stemmer

from firth import kernels
from firth.core.modelfile import State, checked, checked_indices, require
from firth.core.strings import Strings, offsets_of
from firth.encode.rows import Rows
from firth.text.keytable import KeyTable, gathered, hash_spans, hash_strings, taken
from firth.text.tokenizer import Tokenizer

LANGUAGES = tuple(Stemmer.algorithms())

_SPLITTER = Tokenizer(punctuation=False)
_BATCH_CHARACTERS = 1 << 21


@dataclass(frozen=True)
class BM25:
    stem: str | None  # a language
    k1: float
    b: float
    terms: Strings = field(default_factory=lambda: Strings.of([]))
    starts: np.ndarray = field(default_factory=lambda: np.zeros(1, np.int64))  # of each's postings
    passages: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int32))
    counts: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint8))
    size: int = 0  # how many passages there are

    def extended(self, texts: Sequence[str]) -> Self:
        table, terms = KeyTable(len(self.terms)), [self.terms]
        table.add(hash_strings(self.terms))
        words, stems = KeyTable(), np.zeros(0, np.int64)  # each word is stemmed only once
        keys, counts = [self._owning_terms << 32 | self.passages], [self.counts]
        ends = np.cumsum(np.fromiter(map(len, texts), int, len(texts)))
        cuts = [0, *(np.flatnonzero(np.diff(ends // _BATCH_CHARACTERS)) + 1).tolist(), len(texts)]
        for first, last in pairwise(cuts):
            data, starts, stops, offsets = _SPLITTER.split(texts[first:last], normalized=True)
            ids, new = words.add(hash_spans(data, starts, stops))
            stemmed = self._stemmed(gathered(data, starts[new], stops[new]))
            own, new = table.add(hash_strings(stemmed))
            terms.append(taken(stemmed, new))
            stems = np.append(stems, own)
            passages = np.repeat(np.arange(first, last) + self.size, np.diff(offsets))
            part, times = np.unique(stems[ids] << 32 | passages, return_counts=True)
            keys.append(part)
            counts.append(times.astype(np.min_scalar_type(times.max(initial=0))))
        every = np.concatenate(keys)
        every = every[order := np.argsort(every, kind="stable")]  # which merges sorted runs fast
        return replace(
            self,
            terms=Strings.joined(terms),
            starts=np.searchsorted(every, np.arange(len(table) + 1) << 32),
            passages=every.astype(np.int32),
            counts=np.concatenate(counts)[order],
            size=self.size + len(texts),
        )

    def only(self, kept: np.ndarray) -> Self:
        """With the marked passages, and no term that only the others had."""
        entries = kept[self.passages]
        sizes = np.diff(offsets_of(entries)[self.starts])
        return replace(
            self,
            terms=taken(self.terms, np.flatnonzero(sizes)),
            starts=offsets_of(sizes[sizes > 0]),
            passages=offsets_of(kept)[self.passages[entries]].astype(np.int32),
            counts=self.counts[entries],
            size=int(kept.sum()),
        )

    def search(
        self, queries: Sequence[str], owners: np.ndarray, k: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The best passage of each of the best k documents, and its score; then -1 and 0."""
        data, starts, stops, offsets = _SPLITTER.split(queries, normalized=True)
        terms = self._table.find(hash_strings(self._stemmed(gathered(data, starts, stops))))
        best, scores = np.full((len(queries), k), -1), np.zeros((len(queries), k), np.float32)
        postings = self.starts, self.passages, self.weights
        asked = terms[terms >= 0], offsets_of(terms >= 0)[offsets]
        kernels.postings.search(*asked, *postings, owners, np.zeros(self.size, "f"), best, scores)
        return best, scores

    @cached_property
    def weights(self) -> np.ndarray:
        """What each posting adds to a score."""
        frequencies = np.diff(self.starts)
        idf = np.log1p((self.size - frequencies + 0.5) / (frequencies + 0.5)).astype(np.float32)
        lengths = np.bincount(self.passages, self.counts, self.size)
        damping = self.k1 * (1 - self.b + self.b * lengths * self.size / max(lengths.sum(), 1))
        return np.repeat(idf, frequencies) * (
            self.counts / (self.counts + damping.astype("f")[self.passages])
        ).astype("f")

    @property
    def matrix(self) -> Rows:
        """Terms by passages."""
        return Rows(self.starts, self.passages, self.weights, self.size)

    @property
    def _owning_terms(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.terms)), np.diff(self.starts))

    @cached_property
    def _table(self) -> KeyTable:
        table = KeyTable(len(self.terms))
        table.add(hash_strings(self.terms))
        return table

    def _stemmed(self, words: Strings) -> Strings:
        if self.stem is None:
            return words
        return Strings.of(Stemmer.Stemmer(self.stem, 0).stemWords(list(words)))

    def state(self) -> State:
        return {name: getattr(self, name) for name in self.__dataclass_fields__} | {
            "terms": self.terms.state()
        }

    @classmethod
    def restore(cls, state: State, size: int) -> Self:
        terms, passages = (
            Strings.restore(state["terms"]),
            checked_indices(state["passages"], size, None),
        )
        starts = checked(state["starts"], np.int64, len(terms) + 1)
        counts = checked(state["counts"], np.unsignedinteger, len(passages))
        rising = starts[0] == 0 and starts[-1] == len(passages) and (np.diff(starts) >= 0).all()
        require(rising and state["stem"] in (None, *LANGUAGES), "its postings are impossible")
        return cls(
            state["stem"],
            float(state["k1"]),
            float(state["b"]),
            terms,
            starts,
            passages,
            counts,
            size,
        )
