"""The passages' vectors, and the search among them."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from firth.core import progress
from firth.core.errors import FirthError, flag
from firth.core.model import Encoder
from firth.core.modelfile import State, checked, require
from firth.vectors.codes import EXACT_VALUES, Codes
from firth.vectors.search import nearest, unit

_BATCH = 10_000
_PRIOR_ROWS = 5  # so that centring leaves something of very few documents
_SAMPLE = 2000  # passages, that stand for all


@dataclass(frozen=True)
class Dense:
    encoder: Encoder
    centre: np.ndarray | None  # fixed by the first documents, so that later ones change no vector
    vectors: np.ndarray  # of length 1, in float16
    codes: Codes | None = None

    @classmethod
    def of(cls, encoder: Encoder, texts: Sequence[str], threads: int | None, seed: int) -> Self:
        dense = cls(encoder._on(None), None, np.zeros(0))
        vectors = dense.encode(texts, threads)
        if _averages_words(encoder) or encoder.kind == "doc2vec":  # these all point much one way
            centre = vectors.sum(axis=0, dtype=np.float32) / (len(vectors) + _PRIOR_ROWS)
            dense, vectors = replace(dense, centre=centre), _centred(vectors, centre)
        return dense._holding(vectors, seed)

    def encode(
        self, texts: Sequence[str], threads: int | None, role: str = "document"
    ) -> np.ndarray:
        encoder, parts = self.encoder._on(threads)._for_role(role), []
        options = {"weighted": True} if _averages_words(encoder) else {}
        with progress.task("encoding", len(texts), "texts") as advance:
            for at in range(0, len(texts) or 1, _BATCH):
                part = encoder.encode(texts[at : at + _BATCH], **options)
                if not isinstance(part, np.ndarray):
                    raise FirthError(f"A bag adds nothing to BM25. Give another {flag('encoder')}.")
                part = unit(part).astype(np.float16)
                parts.append(part if self.centre is None else _centred(part, self.centre))
                advance(len(part))
        return np.concatenate(parts)

    def updated(
        self,
        kept: np.ndarray,
        texts: Sequence[str],
        dropped: Mapping[str, int],
        threads: int | None,
        seed: int,
    ) -> Self:
        """Keep the marked passages and add these. One that was just `dropped` keeps its vector."""
        rows = np.array([dropped.get(text, -1) for text in texts], int)
        added = self.vectors[rows]
        if new := [text for text in texts if text not in dropped]:
            added[rows < 0] = self.encode(new, threads)
        return self._holding(np.vstack([self.vectors[kept], added]), seed)

    def search(
        self, queries: np.ndarray, k: int, threads: int | None, allowed: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Find each query's nearest `allowed` passages, and their cosines."""
        queries, rows = (
            queries.astype(np.float32),
            None if allowed is None else np.flatnonzero(allowed),
        )
        count = len(self.vectors if rows is None else rows)
        if self.codes and count > max(self.codes.shortlist, 4 * k):
            return self.codes.nearest(self.vectors, queries, k, threads, allowed)
        if rows is None:
            return nearest(self._floats, queries, k)
        found, cosines = nearest(self.vectors[rows], queries, k)
        return rows[found], cosines

    def cosines(self, queries: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """Score each query's row of chosen passages."""
        rows = self.vectors if self.codes else self._floats
        pairs = zip(chosen, unit(queries.astype(np.float32)), strict=True)
        return np.array([rows[own].astype(np.float32) @ query for own, query in pairs])

    def usual(self, queries: np.ndarray) -> np.ndarray:
        """Each query's mean cosine with the passages, which with some encoders is far above 0."""
        return unit(queries.astype(np.float32)) @ self._mean

    @cached_property
    def _mean(self) -> np.ndarray:
        sample = self.vectors[:: len(self.vectors) // _SAMPLE + 1]
        return sample.sum(axis=0, dtype=np.float32) / (len(sample) + 1)

    @cached_property
    def _floats(self) -> np.ndarray:
        return self.vectors.astype(np.float32)

    def _holding(self, vectors: np.ndarray, seed: int) -> Self:
        codes = Codes.of(vectors, seed) if vectors.size > EXACT_VALUES else None
        return replace(self, vectors=vectors, codes=codes)

    def state(self) -> State:
        parts = {"encoder": self.encoder, "centre": self.centre, "vectors": self.vectors}
        return parts | {"codes": self.codes and self.codes.state()}

    @classmethod
    def restore(cls, state: State, rows: int) -> Self:
        """Format 2 may have a graph and no codes. It is left unread, so the search is exact."""
        encoder, centre = state["encoder"], state["centre"]
        require(isinstance(encoder, Encoder), "its encoder is none")
        vectors = checked(state["vectors"], np.float16, rows, encoder.describe()["dim"])
        if centre is not None:
            checked(centre, np.float32, vectors.shape[1])
        codes = Codes.restore(state["codes"], *vectors.shape) if state.get("codes") else None
        return cls(encoder, centre, vectors, codes)


def _averages_words(encoder: Encoder) -> bool:
    return "weighted" in inspect.signature(encoder.encode).parameters and encoder.kind != "doc2vec"


def _centred(vectors: np.ndarray, centre: np.ndarray) -> np.ndarray:
    return (unit(vectors - centre) * vectors.any(axis=1, keepdims=True)).astype(np.float16)
