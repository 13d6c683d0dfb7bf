"""BM25, as Lucene has it, over an inverted index that can grow and shrink."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from firth import kernels
from firth.core.modelfile import State, checked, checked_indices, require
from firth.core.strings import Strings, offsets_of
from firth.encode.rows import Rows
from firth.search.terms import LANGUAGES, Analyzer
from firth.text.keytable import KeyTable, hash_strings, taken

_BATCH_CHARACTERS = 1 << 23
_LEFT_OUT = -1e30


class Queries(NamedTuple):
    """Each query's known terms and their weights, as the rows of a sparse matrix."""

    offsets: np.ndarray
    terms: np.ndarray
    shares: np.ndarray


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
        owning = np.repeat(np.arange(len(self.terms)), np.diff(self.starts))
        keys, counts = [owning << 32 | self.passages], [self.counts]
        ends = np.cumsum(np.fromiter(map(len, texts), int, len(texts)))
        cuts = [0, *(np.flatnonzero(np.diff(ends // _BATCH_CHARACTERS)) + 1).tolist(), len(texts)]
        for first, last in pairwise(cuts):
            found = Analyzer(self.stem).terms(texts[first:last])
            ids, new = table.add(hash_strings(found.spellings))
            terms.append(taken(found.spellings, new))
            passages = np.repeat(np.arange(first, last) + self.size, np.diff(found.offsets))
            part = ids.astype(np.int64)[found.tokens] << 32 | passages
            part, times = np.unique(part, return_counts=True)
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
        """Keep the marked passages, and no term that only the others had."""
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

    def parse(self, texts: Sequence[str]) -> tuple[Queries, np.ndarray]:
        """Return the queries, and what a passage would score if it had each word of one once."""
        found = Analyzer(self.stem).terms(texts)
        terms = self._table.find(hash_strings(found.spellings))[found.tokens]
        shares, known = found.weights[found.tokens], terms >= 0
        frequencies = np.where(known, self.starts[terms + 1] - self.starts[terms], 0)
        owners = np.repeat(np.arange(len(texts)), np.diff(found.offsets))
        full = np.bincount(owners, shares * self._idf(frequencies), len(texts)) / (1 + self.k1)
        return Queries(offsets_of(known)[found.offsets], terms[known], shares[known]), full

    def search(
        self, queries: Queries, owners: np.ndarray, k: int, allowed: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Find the best passage of each of the best k documents, and its score; then -1 and 0."""
        shape = len(queries.offsets) - 1, k
        best, scores = np.full(shape, -1), np.zeros(shape, np.float32)
        blank = np.zeros(self.size, "f") if allowed is None else np.float32(_LEFT_OUT) * ~allowed
        postings = self.starts, self.passages, self.weights
        kernels.postings.search(*queries, *postings, owners, blank, blank.copy(), best, scores)
        return best, scores

    def score(self, queries: Queries, chosen: np.ndarray) -> np.ndarray:
        """Score each query's row of chosen passages, in which -1 stands for none."""
        scores, asked = np.empty(chosen.shape, np.float32), np.zeros(len(self.terms), np.float32)
        kernels.postings.score(*queries, *self._by_passage, chosen.copy(), asked, scores)
        return scores

    def expand(self, seeds: np.ndarray, trust: np.ndarray, count: int) -> Queries:
        """Make a query of the heaviest terms in each row of passages, weighted by `trust`."""
        shape = len(seeds), count
        terms, shares = np.zeros(shape, np.int32), np.zeros(shape, np.float32)
        given = seeds.copy(), np.ascontiguousarray(trust, np.float32)
        sums = np.zeros(len(self.terms), np.float32)
        kernels.postings.expand(*self._by_passage, *given, sums, terms, shares)
        return Queries(np.arange(len(seeds) + 1) * count, terms.ravel(), shares.ravel())

    @cached_property
    def weights(self) -> np.ndarray:
        """What each posting adds to a score."""
        frequencies = np.diff(self.starts)
        lengths = np.bincount(self.passages, self.counts, self.size)
        damping = self.k1 * (1 - self.b + self.b * lengths * self.size / max(lengths.sum(), 1))
        saturated = self.counts / (self.counts + damping.astype("f")[self.passages])
        return np.repeat(self._idf(frequencies), frequencies) * saturated.astype("f")

    @property
    def matrix(self) -> Rows:
        """The weights, as terms by passages."""
        return Rows(self.starts, self.passages, self.weights, self.size)

    def _idf(self, frequencies: np.ndarray) -> np.ndarray:
        return np.log1p((self.size - frequencies + 0.5) / (frequencies + 0.5)).astype(np.float32)

    @cached_property
    def _by_passage(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        starts = offsets_of(np.bincount(self.passages, minlength=self.size))
        terms, weights = np.empty_like(self.passages), np.empty_like(self.weights)
        postings = self.starts, self.passages, self.weights
        kernels.postings.transpose(*postings, starts.copy(), terms, weights)
        return starts, terms, weights

    @cached_property
    def _table(self) -> KeyTable:
        table = KeyTable(len(self.terms))
        table.add(hash_strings(self.terms))
        return table

    def state(self) -> State:
        fields = {name: getattr(self, name) for name in self.__dataclass_fields__}
        return fields | {"terms": self.terms.state()}

    @classmethod
    def restore(cls, state: State, size: int) -> Self:
        terms = Strings.restore(state["terms"])
        passages = checked_indices(state["passages"], size, None)
        starts = checked(state["starts"], np.int64, len(terms) + 1)
        counts = checked(state["counts"], np.unsignedinteger, len(passages))
        rising = starts[0] == 0 and starts[-1] == len(passages) and (np.diff(starts) >= 0).all()
        require(rising and len(terms), "its postings are impossible")
        stem = state["stem"] if state["stem"] in LANGUAGES else None  # this stemmer may lack it
        return cls(
            stem, float(state["k1"]), float(state["b"]), terms, starts, passages, counts, size
        )
