"""Ranking passages: by BM25, fused with an encoder's cosines, and improved by feedback."""

from dataclasses import dataclass

import numpy as np

from firth.search.bm25 import BM25, Queries
from firth.search.dense import Dense

Ranking = tuple[np.ndarray, np.ndarray]  # each query's passages and their scores; then zeros

_DEPTH = 100  # documents of each first ranking, which are then scored again
_SEEDS, _NEW_TERMS = 5, 20
_TRUST_POWER = 4  # of a seed's score over the first's, so that a clear winner speaks almost alone
_TINY = 1e-9


@dataclass(frozen=True)
class Ranker:
    bm25: BM25
    dense: Dense | None
    owners: np.ndarray  # the document of each passage
    weight: float  # the encoder's share
    feedback: bool
    allowed: np.ndarray | None  # the passages that may be found
    threads: int | None

    def rank(self, texts: list[str], k: int) -> Ranking:
        """Find the best passage of each of the best k documents."""
        if self.dense is None or not self.weight:
            return self._by_words(texts, k)
        return self._fused(self.dense, texts, k)

    def _by_words(self, texts: list[str], k: int) -> Ranking:
        queries, depth = self.bm25.parse(texts)[0], max(k, _DEPTH) if self.feedback else k
        passages, scores = self.bm25.search(queries, self.owners, depth, self.allowed)
        if not self.feedback:
            return passages, scores
        head = passages[:, :_DEPTH]
        gains = np.zeros_like(scores)
        gains[:, :_DEPTH] = self._gains(*_seeds(head, scores[:, :_DEPTH]), head)
        gains[:, 0] = 1  # so that the first hit stays first
        return _best(passages, (scores + gains * scores[:, :1]) / 2 * (scores > 0), k)

    def _fused(self, dense: Dense, texts: list[str], k: int) -> Ranking:
        queries, full = self.bm25.parse(texts)
        vectors = dense.encode(texts, self.threads, "query").astype(np.float32)
        first, second = self._candidates(dense, queries, vectors, max(k, _DEPTH))
        passages = np.sort(np.hstack([first[0], second[0]]), axis=1)
        passages[:, 1:][passages[:, 1:] == passages[:, :-1]] = -1
        words, cosines = self.bm25.score(queries, passages), dense.cosines(vectors, passages)
        found = (passages >= 0) & ((words > 0) | (cosines > 0))
        scores = self._blend(words, cosines, found)
        rows, top = np.arange(len(texts)), scores.argmax(axis=1)

        # What the first hit scores does not depend on the others, so a poor one scores little.
        usual = dense.usual(vectors)
        matched = np.minimum(words[rows, top] / (full + _TINY), 1)
        near = np.clip((cosines[rows, top] - usual) / (1 - usual + _TINY), 0, 1)
        evidence = np.maximum((1 - self.weight) * matched + self.weight * near, 1e-3)
        if self.feedback:
            seeds, trust = _seeds(passages, scores)
            words = words + self._gains(seeds, trust, passages) * words.max(axis=1, keepdims=True)
            pull = np.einsum("qs,qsd->qd", trust, dense.vectors[seeds].astype(np.float32))
            scores = self._blend(words, dense.cosines(vectors + pull, passages), found)
            scores[rows, top] = scores.max(axis=1) + 0.001
        scores = np.where(found, np.maximum(scores + 1, 0.01), 0)
        scores *= (evidence / (scores.max(axis=1) + _TINY))[:, None]
        return self._distinct(*_best(passages, scores, passages.shape[1]), k)

    def _candidates(
        self, dense: Dense, queries: Queries, vectors: np.ndarray, depth: int
    ) -> tuple[Ranking, Ranking]:
        each = -(-len(self.owners) // (int(self.owners[-1]) + 1))  # passages in a document
        by_words = self.bm25.search(queries, self.owners, depth, self.allowed)
        return by_words, dense.search(vectors, depth * min(each, 8), self.threads, self.allowed)

    def _gains(self, seeds: np.ndarray, trust: np.ndarray, passages: np.ndarray) -> np.ndarray:
        """Score passages from 0 to 1 by the seeds' heaviest terms: pseudo-relevance feedback."""
        gains = self.bm25.score(self.bm25.expand(seeds, trust, _NEW_TERMS), passages)
        return gains / (gains.max(axis=1, keepdims=True) + _TINY)

    def _blend(self, words: np.ndarray, cosines: np.ndarray, found: np.ndarray) -> np.ndarray:
        blend = (1 - self.weight) * _scaled(words, found) + self.weight * _scaled(cosines, found)
        return np.where(found, blend, -np.inf)

    def _distinct(self, passages: np.ndarray, scores: np.ndarray, k: int) -> Ranking:
        """Keep each document's first passage."""
        for own, row in zip(passages, scores, strict=True):
            later = np.ones(len(own), bool)
            later[np.unique(self.owners[own], return_index=True)[1]] = False
            row[later] = 0
        return _best(passages, scores, k)


class Format2Ranker(Ranker):
    """An index that was saved in format 2 keeps its answers, in which each list is scaled alone."""

    def _fused(self, dense: Dense, texts: list[str], k: int) -> Ranking:
        vectors = dense.encode(texts, self.threads, "query")
        rankings = self._candidates(dense, self.bm25.parse(texts)[0], vectors, max(k, _DEPTH))
        best, scores = np.zeros((len(texts), k), int), np.zeros((len(texts), k))
        for i in range(len(texts)):
            shares: dict[int, list[tuple[float, int]]] = {}
            for ranking, weight in zip(rankings, (1 - self.weight, self.weight), strict=True):
                passages, own = ranking[0][i], ranking[1][i]
                floor = 0.99 * max(own[-1], 0) if len(own) >= _DEPTH else 0
                documents, firsts = np.unique(self.owners[passages[own > 0]], return_index=True)
                for document, at in zip(documents.tolist(), firsts.tolist(), strict=True):
                    share = weight * (own[at] - floor) / (own[0] - floor)
                    shares.setdefault(document, []).append((share, passages[at]))
            totals = sorted((-sum(s for s, _ in own), max(own)[1]) for own in shares.values())
            for place, (total, passage) in enumerate(totals[:k]):
                best[i, place], scores[i, place] = passage, -total
        return best, scores


def _scaled(scores: np.ndarray, found: np.ndarray) -> np.ndarray:
    """Scale each row so that its mean is 0 and its best is 1."""
    mean = (scores * found).sum(axis=1, keepdims=True) / found.sum(axis=1, keepdims=True).clip(1)
    best = np.where(found, scores, mean).max(axis=1, keepdims=True)
    return (scores - mean) / (best - mean + 1e-6)


def _seeds(passages: np.ndarray, scores: np.ndarray) -> Ranking:
    """Choose the passages that feedback learns from, and how far it trusts each."""
    seeds, own = _best(passages, scores.clip(0), _SEEDS)
    trust = (own / (own[:, :1] + _TINY)) ** _TRUST_POWER
    return seeds, (trust / (trust.sum(axis=1, keepdims=True) + _TINY)).astype(np.float32)


def _best(passages: np.ndarray, scores: np.ndarray, k: int) -> Ranking:
    order = np.argsort(-scores, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(passages, order, 1), np.take_along_axis(scores, order, 1)
