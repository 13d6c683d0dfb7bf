"""The passages' vectors, and the search among them."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from firth.core import progress
from firth.core.errors import FirthError, flag, has_extra
from firth.core.model import Encoder
from firth.core.modelfile import State, checked, require
from firth.vectors.graph import EXACT_VALUES, Graph
from firth.vectors.search import nearest, unit

_BATCH = 10_000
_PRIOR_ROWS = 5  # so that centring leaves something of very few documents


@dataclass(frozen=True)
class Dense:
    encoder: Encoder
    centre: np.ndarray | None  # fixed by the first documents, so that later ones change no vector
    vectors: np.ndarray  # of length 1, in float16
    graph: Graph | None = None

    @classmethod
    def of(cls, encoder: Encoder, texts: Sequence[str], threads: int | None) -> Self:
        dense = cls(encoder._on(None), None, np.zeros(0))
        vectors = dense.encode(texts, threads)
        if _averages_words(encoder) or encoder.kind == "doc2vec":  # these all point much one way
            centre = vectors.sum(axis=0, dtype=np.float32) / (len(vectors) + _PRIOR_ROWS)
            dense, vectors = replace(dense, centre=centre), _centred(vectors, centre)
        return replace(dense, vectors=vectors)._indexed(None, threads)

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

    def updated(self, kept: np.ndarray, texts: Sequence[str], threads: int | None) -> Self:
        """With the `kept` passages, and then these."""
        parts = [self.vectors[kept], *([self.encode(texts, threads)] if texts else [])]
        return replace(self, vectors=np.vstack(parts))._indexed(kept, threads)

    def search(
        self, queries: np.ndarray, k: int, threads: int | None
    ) -> tuple[np.ndarray, np.ndarray]:
        queries = queries.astype(np.float32)
        if self.graph:
            return self.graph.nearest(self.vectors, queries, k, threads)
        return nearest(self._floats, queries, k)

    @cached_property
    def _floats(self) -> np.ndarray:
        return self.vectors.astype(np.float32)

    def _indexed(self, kept: np.ndarray | None, threads: int | None) -> Self:
        if self.vectors.size <= EXACT_VALUES:
            return replace(self, graph=None)
        if self.graph and kept is not None:
            return replace(self, graph=self.graph.updated(kept, self.vectors, threads))
        if has_extra("search"):
            return replace(self, graph=Graph.of(self.vectors, threads))
        progress.note(
            'So many passages are slow to search exactly. Run: pip install "firth[search]"'
        )
        return self

    def state(self) -> State:
        parts = {"encoder": self.encoder, "centre": self.centre, "vectors": self.vectors}
        return parts | {"graph": self.graph and self.graph.state()}

    @classmethod
    def restore(cls, state: State, rows: int) -> Self:
        encoder, centre = state["encoder"], state["centre"]
        require(isinstance(encoder, Encoder), "its encoder is none")
        vectors = checked(state["vectors"], np.float16, rows, encoder.describe()["dim"])
        if centre is not None:
            checked(centre, np.float32, vectors.shape[1])
        return cls(encoder, centre, vectors, state["graph"] and Graph.restore(state["graph"], rows))


def _averages_words(encoder: Encoder) -> bool:
    return "weighted" in inspect.signature(encoder.encode).parameters and encoder.kind != "doc2vec"


def _centred(vectors: np.ndarray, centre: np.ndarray) -> np.ndarray:
    return (unit(vectors - centre) * vectors.any(axis=1, keepdims=True)).astype(np.float16)
