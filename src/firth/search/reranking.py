"""A cross-encoder, which reads a query and a passage together, to improve a first ranking."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from firth.core.errors import FirthError, flag
from firth.pretrained.heads import HeadedModel
from firth.search.documents import under
from firth.vectors.match import Match

RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
DEPTH = 20  # hits that are read

opened = lru_cache(maxsize=4)(HeadedModel.open)


def open_reranker(name: str | None, threads: int | None) -> HeadedModel:
    if (model := opened(name or RERANKER)).kind != "number":
        raise FirthError(
            f"{name} does not score how relevant a passage is. Give {flag('reranker')} a "
            f"cross-encoder, such as {RERANKER}."
        )
    return model.on(threads)


def relevance(reranker: HeadedModel, query: str, hits: Sequence[Match]) -> np.ndarray:
    """Give each hit the log-odds that it answers the query."""
    pairs = [(query, under(hit.heading, hit.text or "")) for hit in hits]
    return reranker.pair_logits(pairs).values[:, 0]


def blended_order(hits: Sequence[Match], logits: np.ndarray) -> list[int]:
    """Order hits by both rankings, since a cross-encoder alone can be worse than the first."""
    both = np.array([[hit.similarity for hit in hits], logits], float)
    standard = (both - both.mean(axis=1, keepdims=True)) / (both.std(axis=1, keepdims=True) + 1e-9)
    return np.argsort(-standard.sum(axis=0), kind="stable").tolist()


def reranked(reranker: HeadedModel, query: str, hits: list[Match]) -> list[Match]:
    """Reorder the first hits. Each place keeps its score, so the scale stays the index's own."""
    if len(head := hits[:DEPTH]) < 2:
        return hits
    order = blended_order(head, relevance(reranker, query, head))
    moved = zip((head[i] for i in order), head, strict=True)
    return [Match(hit.key, place.similarity, **vars(hit)) for hit, place in moved] + hits[DEPTH:]
