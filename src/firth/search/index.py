"""`index`: documents to search, by BM25 and perhaps by an encoder's vectors too."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np

from firth.core.errors import FirthError, checked_k, counted, flag, listing, quote, warn
from firth.core.model import Encoder, Facts, Model, Roles, encoder_facts
from firth.core.modelfile import State
from firth.core.options import option
from firth.core.parallel import in_threads
from firth.data.dataset import Dataset, as_dataset
from firth.data.readers.texts import as_rows, as_texts, read_queries
from firth.data.types import Source, Values
from firth.search import judgements
from firth.search.bm25 import BM25, LANGUAGES
from firth.search.dense import Dense
from firth.search.documents import Documents, columns_in
from firth.text.language import is_english
from firth.vectors.match import Match
from firth.vectors.search import unit
from firth.vectors.vectors import Vectors

_FUSED = 100  # documents of each ranking
_QUERIES_AT_ONCE = 256
_LSA_DIM = 100


class Index(Model):
    """Keeps documents to search: by their words, and with an encoder, by their meaning too."""

    kind = "index"

    encoder: Encoder | None = option(
        None,
        "Vectors or an encoder, whose ranking is fused with BM25's.",
        saved=False,
        group="usual",
    )
    encoder_weight: float = option(
        0.5, "Its share in the fused score.", least=0, most=1, only_with=("encoder",)
    )
    passage: int = option(250, "Search a longer document in passages of so many words.", least=1)
    stem: str | None = option(
        None, "The language to stem words as, or none; if not set, english for English text."
    )
    k1: float = option(1.5, "How slowly BM25's credit for repeating a word runs out.", least=0)
    b: float = option(0.75, "How much BM25 discounts long passages.", least=0, most=1)

    def fit(self, documents: Source, ids: Values | None = None) -> Self:
        """Files, a data frame, texts, or a mapping of ids to texts. Ids default to 1, 2, 3."""
        self._begin_fit()
        self._documents, self._roles = self._read(documents, ids, 1, self.passage, {}, ())
        texts, self._count = self._documents.passages(), len(self._documents)
        stem = self.stem or ("english" if is_english(texts) else "none")
        self._bm25 = BM25(None if stem == "none" else stem, self.k1, self.b).extended(texts)
        if not len(self._bm25.terms):
            raise FirthError(
                f"The documents have no words. Check that {flag('text')} names their column."
            )
        self._dense = None if self.encoder is None else Dense.of(self.encoder, texts, self.threads)
        return self._end_fit(stem=stem)

    def add(self, documents: Source, ids: Values | None = None, *, replace: bool = False) -> Self:
        """Only these are encoded. An id that is there already is an error, unless `replace`."""
        first, passage = self._as_trained()._count + 1, self._trained["passage"]
        more, _ = self._read(documents, ids, first, passage, self._roles, self.ids)
        present = [id for id in more.ids if id in self._documents.ids]
        if present and not replace:
            raise FirthError(
                f"The index already has the id {listing(present)}. Give others, or "
                f"{flag('replace', True)}."
            )
        return self._change(present, more)

    def remove(self, ids: Iterable[object]) -> Self:
        self._require_fitted()
        return self._change([ids] if isinstance(ids, str | int) else as_rows(ids, "ids"), None)

    def search(self, queries: Source, k: int = 10) -> list[list[Match]]:
        """The k best documents for each query; fewer, if no more have anything to do with it."""
        model, texts = self._as_trained(), as_texts(queries)
        k = min(checked_k(k), len(self._documents))
        parts = [texts[at : at + _QUERIES_AT_ONCE] for at in range(0, len(texts), _QUERIES_AT_ONCE)]
        # An encoder and the graph have threads of their own.
        ranked = in_threads(
            lambda part: model._ranked(part, k), parts, 1 if self._dense else self.threads
        )
        return [hits for part in ranked for hits in self._hits(*part)]

    def similar(self, query: str, k: int = 10) -> list[Match]:
        """`search`, for one query."""
        return self.search([query], k)[0]

    def text(self, id: object) -> str:
        """The whole of a document."""
        self._require_fitted()
        return self._documents.texts[self._documents.row_of(id)]

    def evaluate(self, judged: Source, *, queries: Source | None = None) -> Facts:
        """nDCG and recall, from a file whose rows have a query and a document that is relevant.

        If it has the queries' ids, their texts are in `queries`, or in a file given before it.
        """
        self._require_fitted()
        data, asked = _files(judged), None if queries is None else _files(queries)
        if asked is None and len(data.paths) == 2:
            asked, data = (Dataset([path], data.layout) for path in data.paths)
        gains = judgements.read_judgements(data, self._documents.ids)
        texts = judgements.texts_of(gains, read_queries(asked) if asked else None, data)
        found = self.search(list(texts.values()), judgements.DEPTH)
        rankings = [[hit.key for hit in hits] for hits in found]
        return judgements.ranking_figures(rankings, [gains[query] for query in texts])

    @property
    def ids(self) -> Sequence[str]:
        self._require_learned("ids")
        return self._documents.ids

    @property
    def vectors(self) -> Vectors:
        """For each document, its passages' mean; with no encoder, by latent semantic analysis."""
        self._require_learned("vectors")
        if self._dense:
            rows = self._dense.vectors.astype(np.float32)
        else:
            from sklearn.utils.extmath import randomized_svd

            left, sizes, _ = randomized_svd(
                self._bm25.matrix.to_scipy().T, _LSA_DIM, random_state=self._trained["seed"]
            )
            rows = unit(left * sizes).astype(np.float32)
        firsts = np.flatnonzero(np.diff(self._documents.owners, prepend=-1))
        return Vectors._of(self._documents.ids, unit(np.add.reduceat(rows, firsts)))

    def describe(self) -> Facts:
        facts, dense = super().describe(), self._dense
        facts |= {"documents": len(self._documents), "passages": self._bm25.size}
        facts |= {"terms": len(self._bm25.terms)} | encoder_facts(dense.encoder if dense else None)
        return facts | ({"search_recall": dense.graph.recall} if dense and dense.graph else {})

    def _check_options(self) -> None:
        super()._check_options()
        if self.stem not in (None, "none", *LANGUAGES):
            raise FirthError(
                f"{flag('stem')} must be none, or one of {listing(LANGUAGES, 50)}; got "
                f"{quote(self.stem)}."
            )

    def _read(self, *arguments: Any) -> tuple[Documents, Roles]:
        documents, roles = Documents.read(*arguments)
        if not len(documents):
            raise FirthError("There are no documents. Give one in each line, row or file.")
        if empty := np.flatnonzero(documents.texts.lengths == 0).tolist():
            named = listing(documents.ids[i] for i in empty)
            warn(
                f"No text in {counted(len(empty), 'document')}, which no search will find: {named}."
            )
        return documents, roles

    def _change(self, removed: list[Any], more: Documents | None) -> Self:
        """Nothing is changed until all is ready."""
        kept = np.ones(len(self._documents), bool)
        kept[list(map(self._documents.row_of, removed))] = False
        if not (kept.any() or more):
            raise FirthError("That would remove every document. Train a new index.")
        passages, texts = kept[self._documents.owners], more.passages() if more else []
        documents, bm25 = self._documents.only(kept), self._bm25.only(passages).extended(texts)
        self._dense = self._dense and self._dense.updated(passages, texts, self.threads)
        self._documents, self._bm25 = documents.extended(more) if more else documents, bm25
        self._count, self._updated = self._count + len(more or ()), True
        return self

    def _ranked(self, queries: list[str], k: int) -> tuple[np.ndarray, np.ndarray]:
        """For each query, passages and their scores, of which those past the last hit are 0."""
        owners = self._documents.owners
        if self._dense is None or not self.encoder_weight:
            return self._bm25.search(queries, owners, k)
        depth, vectors = max(k, _FUSED), self._dense.encode(queries, self.threads, "query")
        each = -(-len(owners) // len(self._documents))
        rankings = (
            self._bm25.search(queries, owners, depth),
            self._dense.search(vectors, depth * min(each, 8), self.threads),
        )
        best, scores = np.zeros((len(queries), k), int), np.zeros((len(queries), k))
        for i in range(len(queries)):
            lists = [(passages[i], values[i]) for passages, values in rankings]
            fused = _fused(lists, [1 - self.encoder_weight, self.encoder_weight], owners)[:k]
            best[i, : len(fused)], scores[i, : len(fused)] = np.reshape(fused, (-1, 2)).T
        return best, scores

    def _hits(self, passages: np.ndarray, scores: np.ndarray) -> Iterator[list[Match]]:
        documents = self._documents
        distinct, places = np.unique(passages[scores > 0], return_inverse=True)
        ids, texts, columns = (
            x.take(documents.owners[distinct])
            for x in (documents.ids, documents.texts, documents.columns)
        )
        spans = documents.spans[distinct].tolist()
        texts = [text[start:end].rstrip() for text, (start, end) in zip(texts, spans, strict=True)]
        hits = [
            Match(
                ids[i],
                score,
                id=ids[i],
                text=texts[i],
                start=spans[i][0],
                columns=columns_in(columns[i]),
            )
            for i, score in zip(places.tolist(), scores[scores > 0].tolist(), strict=True)
        ]
        ends = np.cumsum((scores > 0).sum(axis=1)).tolist()
        return (hits[start:end] for start, end in zip([0, *ends], ends, strict=False))

    def _state(self) -> State:
        parts = {"documents": self._documents.state(), "bm25": self._bm25.state()}
        return parts | {"dense": self._dense and self._dense.state(), "count": self._count}

    def _restore(self, state: State) -> None:
        self._documents, self._count = Documents.restore(state["documents"]), int(state["count"])
        self._bm25 = BM25.restore(state["bm25"], passages := len(self._documents.owners))
        self._dense = state["dense"] and Dense.restore(state["dense"], passages)
        self.encoder = self._dense.encoder if self._dense else None


def _fused(
    rankings: list[tuple[np.ndarray, np.ndarray]], weights: list[float], owners: np.ndarray
) -> list[tuple[int, float]]:
    """A weighted sum of scores, each scaled from its ranking's last to its first.

    A document is shown by the passage that adds the most.
    """
    totals: dict[int, float] = {}
    shown: dict[int, tuple[float, int]] = {}
    for (passages, scores), weight in zip(rankings, weights, strict=True):
        floor = 0.99 * scores[-1] if len(scores) >= _FUSED and scores[-1] > 0 else 0
        passages, scores = passages[scores > 0], scores[scores > 0]
        documents, firsts = np.unique(owners[passages], return_index=True)
        shares = weight * (scores[firsts] - floor) / (scores[:1] - floor)
        for document, passage, share in zip(
            documents.tolist(), passages[firsts].tolist(), shares.tolist(), strict=True
        ):
            totals[document] = totals.get(document, 0) + share
            shown[document] = max(shown.get(document, (0, passage)), (share, passage))
    order = sorted(totals, key=lambda document: (-totals[document], document))
    return [(shown[document][1], totals[document]) for document in order]


def _files(source: object) -> Dataset:
    if (data := as_dataset(source)) is None:
        raise FirthError(f"Expected a path or a Dataset, got {quote(source)}.")
    return data
