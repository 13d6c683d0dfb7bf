"""`index`: documents to search, by BM25 and perhaps by an encoder's vectors too."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from firth.core import progress
from firth.core.errors import FirthError, checked_k, counted, flag, listing, quote, warn
from firth.core.model import Encoder, Facts, Model, Roles, encoder_facts
from firth.core.modelfile import State
from firth.core.options import option
from firth.core.parallel import in_threads
from firth.data.readers.questions import has_answers, questions_to_ask, runs_of_questions
from firth.data.readers.texts import as_rows, as_texts, named_files, read_queries
from firth.data.types import Source, Values
from firth.search import judgements, sources, syncing
from firth.search.bm25 import BM25
from firth.search.dense import Dense
from firth.search.documents import Documents, Where
from firth.search.ranking import Format2Ranker, Ranker
from firth.search.terms import LANGUAGES, Analyzer
from firth.text.language import is_english
from firth.vectors.match import Match
from firth.vectors.search import unit
from firth.vectors.vectors import Vectors

if TYPE_CHECKING:
    from firth.search.asking import Finding

_QUERIES_AT_ONCE = 256
_LONGEST_QUESTION = 1000  # characters
_LSA_DIM = 100
_SIGNED_PASSAGES = 50
# An encoder's share of the score. One that was trained on little text would make BM25 worse.
_USUAL_WEIGHTS, _LEAST_WEIGHT = {"pretrained": 0.5, "static": 0.2}, 0.1


class Index(Model):
    """Keeps documents to search: by their words, and with an encoder, by their meaning too."""

    kind = "index"

    encoder: Encoder | None = option(
        None,
        "Vectors or an encoder, whose ranking is fused with BM25's.",
        saved=False,
        group="usual",
    )
    encoder_weight: float | None = option(
        None,
        "Its share in the fused score; if not set, 0.5 if it is pretrained, and otherwise less.",
        least=0,
        most=1,
        only_with=("encoder",),
    )
    feedback: bool = option(True, "Reorder the hits after the first by the words of the best ones.")
    passage: int = option(250, "Search a longer document in passages of so many words.", least=1)
    stem: str | None = option(
        None, "The language to stem words as, or none; if not set, english for English text."
    )
    k1: float = option(1.5, "How slowly BM25's credit for repeating a word runs out.", least=0)
    b: float = option(0.75, "How much BM25 discounts long passages.", least=0, most=1)

    def fit(self, documents: Source, ids: Values | None = None) -> Self:
        """Read files, a data frame, texts, or a mapping of ids to texts. Ids default to 1, 2, 3."""
        self._begin_fit()
        found = sources.read(documents, ids, {}, {})
        self._roles, self._count = found.roles, len(found.texts)
        syncing.number(found, 1, ())
        self._documents, self._ranker = self._cut(found, self.passage), Ranker
        texts = self._documents.passages()
        stem = self.stem or ("english" if is_english(texts) else "none")
        self._saved = BM25(None if stem == "none" else stem, self.k1, self.b).extended(texts)
        self._signature: str | None = None  # of the terms in a file, until they have been checked
        if not len(self._saved.terms):
            raise FirthError(
                f"The documents have no words. Check that {flag('text')} names their column."
            )
        self._dense, weight = None, self.encoder_weight
        if self.encoder is not None:
            self._dense = Dense.of(self.encoder, texts, self.threads, self.seed)
            usual = _USUAL_WEIGHTS.get(self.encoder.kind, _LEAST_WEIGHT)
            weight = usual if weight is None else weight
        return self._end_fit(stem=stem, encoder_weight=weight)

    def add(self, documents: Source, ids: Values | None = None, *, replace: bool = False) -> Self:
        """Add documents, and encode only those. An id that it has is an error, unless `replace`."""
        self._require_fitted()
        found = sources.read(documents, ids, self._known_roles(), dict.fromkeys(self.ids, 0))
        count = syncing.number(found, self._count + 1, self.ids)
        more = self._cut(found, self._trained["passage"])
        present = [id for id in more.ids if id in self.ids]
        if present and not replace:
            raise FirthError(
                f"The index already has the id {listing(present)}. Give others, or "
                f"{flag('replace', True)}."
            )
        return self._change(present, more, count)

    def sync(self, documents: Source, ids: Values | None = None) -> Self:
        """Add, replace and remove documents, so that it holds these as they now are.

        Only what changed is read and encoded. A file that cannot be read keeps its old text.
        """
        self._require_fitted()
        old = self._documents
        known = dict(zip(old.ids, old.digests.tolist(), strict=True))
        found = sources.read(documents, ids, self._known_roles(), known)
        syncing.recognize(found, old)
        count = syncing.number(found, self._count + 1, known)
        new = self._cut(found, self._trained["passage"], required=not found.untouched)
        new, gone = new.only(syncing.changed(new, old)), syncing.gone(found, old)
        replaced = [id for id in new.ids if id in known]
        progress.note(
            f"{len(new) - len(replaced):,} added, {len(replaced):,} replaced, {len(gone):,} removed"
        )
        return self._change([*replaced, *gone], new, count) if len(new) or gone else self

    def remove(self, ids: Iterable[object]) -> Self:
        self._require_fitted()
        removed = [ids] if isinstance(ids, str | int) else as_rows(ids, "ids")
        return self._change(removed, None, self._count)

    def search(
        self,
        queries: Source,
        k: int = 10,
        *,
        where: Where | None = None,
        rerank: bool | str = False,
    ) -> list[list[Match]]:
        """Find each query's k best documents; or fewer, if no more have anything to do with it.

        `where` keeps to the documents that have, in each column, a value or one of a list.
        `rerank` blends in a cross-encoder: the usual one, or one that is named.
        """
        self._require_fitted()
        texts, owners = as_texts(queries), self._documents.owners
        if not rerank:
            return self._found(texts, checked_k(k), where, owners)
        from firth.search import reranking

        model = reranking.open_reranker(None if rerank is True else rerank, self.threads)
        found = self._found(texts, max(checked_k(k), reranking.DEPTH), where, owners)
        pairs = _counted("reranking", list(zip(texts, found, strict=True)))
        return [reranking.reranked(model, text, hits)[:k] for text, hits in pairs]

    def ask(
        self,
        questions: Source,
        *,
        where: Where | None = None,
        min_probability: float | None = None,
        reader: str | None = None,
        reranker: str | None = None,
    ) -> "list[Finding]":
        """Answer each question with a span of a document, or with None if they do not say.

        With `min_probability=0` it always gives its best guess. `reader` and `reranker` name other
        models than the usual ones.
        """
        from firth.search import asking

        self._require_fitted()
        data = named_files(questions)
        texts = [text for _, text in questions_to_ask(data)] if data else as_texts(questions)
        least = asking.MIN_PROBABILITY if min_probability is None else min_probability
        if not 0 <= least <= 1:
            raise FirthError(f"{flag('min_probability')} must be from 0 to 1; got {quote(least)}.")
        for text in (text for text in texts if len(text) > _LONGEST_QUESTION):
            raise FirthError(
                f"The question {quote(text)} is over the limit of {_LONGEST_QUESTION:,} characters."
            )
        # Each passage stands alone, since one long document may hold all the best.
        alone = np.arange(len(self._documents.owners), dtype=np.int32)
        found = self._found(texts, asking.PASSAGES, where, alone)
        asker = asking.Asker.open(reader, reranker, self.threads)
        pairs = _counted("answering", list(zip(texts, found, strict=True)))
        return [asker.answer(text, hits, least) for text, hits in pairs]

    def similar(self, query: str, k: int = 10, **how: Any) -> list[Match]:
        """Do `search` for one query."""
        return self.search([query], k, **how)[0]

    def text(self, id: object) -> str:
        """Return the whole of a document."""
        self._require_fitted()
        return self._documents.texts[self._documents.row_of(id)]

    def evaluate(self, judged: Source, *, queries: Source | None = None, **how: Any) -> Facts:
        """Give nDCG and recall, from a file whose rows have a query and a relevant document.

        If it has the queries' ids, their texts are in `queries`, or in a file given before it.
        For SQuAD's JSON, or a table of questions and answers, give exact match and F1 instead.
        The other options are those of `search`, or of `ask`.
        """
        self._require_fitted()
        data, asked = judgements.files_of(judged, queries)
        if has_answers(data):
            from firth.search.asking import answer_figures

            rows = [row for _, run in runs_of_questions(data, contexts=False) for row in run]
            if not rows:
                raise FirthError(f"{data} has no questions. Check that it is the right file.")
            return answer_figures(self.ask([row.question for row in rows], **how), rows)
        gains = judgements.read_judgements(data, self.ids)
        texts = judgements.texts_of(gains, read_queries(asked) if asked else None, data)
        found = self.search(list(texts.values()), judgements.DEPTH + 1, **how)
        rankings = [
            [hit.key for hit in hits if gains[id].get(hit.key) or not is_own(hit, id, text)]
            for (id, text), hits in zip(texts.items(), found, strict=True)
        ]
        return judgements.ranking_figures(rankings, [gains[query] for query in texts])

    @property
    def ids(self) -> Sequence[str]:
        self._require_learned("ids")
        return self._documents.ids

    @property
    def vectors(self) -> Vectors:
        """Each document's mean of its passages' vectors; with no encoder, by latent semantics."""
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
        facts |= {"documents": len(self._documents), "passages": self._saved.size}
        facts |= {"terms": len(self._saved.terms)} | encoder_facts(dense.encoder if dense else None)
        return facts | ({"search_recall": dense.codes.recall} if dense and dense.codes else {})

    def _check_options(self) -> None:
        super()._check_options()
        if self.stem not in (None, "none", *LANGUAGES):
            raise FirthError(
                f"{flag('stem')} must be none, or one of {listing(LANGUAGES, 50)}; got "
                f"{quote(self.stem)}."
            )

    def _found(
        self, texts: list[str], k: int, where: Where | None, owners: np.ndarray
    ) -> list[list[Match]]:
        """Find the best passage of each of the k best `owners`."""
        documents, k = self._documents, min(k, int(owners[-1]) + 1)
        allowed = documents.having(where)[documents.owners] if where else None
        if allowed is not None and not allowed.any():
            warn(f"No document has the values that {flag('where')} asks for.")
            return [[] for _ in texts]
        how = self._trained["encoder_weight"], self._trained["feedback"], allowed, self.threads
        ranker = self._ranker(self._bm25, self._dense, owners, *how)
        runs = [texts[at : at + _QUERIES_AT_ONCE] for at in range(0, len(texts), _QUERIES_AT_ONCE)]
        # An encoder and the codes have threads of their own.
        ranked = in_threads(
            lambda run: ranker.rank(run, k), runs, 1 if self._dense else self.threads
        )
        return [hits for ranking in ranked for hits in documents.matches(*ranking)]

    @property
    def _bm25(self) -> BM25:
        """The postings, made again if words are no longer cut and stemmed as they were."""
        if self._signature is not None:
            if self._signature != self._signature_now():
                progress.note("Words are matched in a new way, so the texts are being read again.")
                empty = BM25(self._saved.stem, self._saved.k1, self._saved.b)
                self._saved = empty.extended(self._documents.passages())
            self._signature = None
        return self._saved

    def _signature_now(self) -> str:
        count = len(self._documents.owners)
        sample = self._documents.passages(np.arange(0, count, count // _SIGNED_PASSAGES + 1))
        return Analyzer(self._saved.stem).signature(sample)

    def _known_roles(self) -> Roles:
        """A file of format 2 has none, but its documents' paths show whether it is of a folder."""
        return self._roles or syncing.folder_roles(self._documents)

    def _cut(self, found: sources.Incoming, words: int, *, required: bool = True) -> Documents:
        if required and not found.texts:
            raise FirthError("There are no documents. Give one in each line, row or file.")
        if empty := [id for id, text in zip(found.ids, found.texts, strict=True) if not text]:
            count = counted(len(empty), "document")
            warn(f"No text in {count}, which no search will find: {listing(empty)}.")
        return Documents.of(found, words)

    def _change(self, removed: list[Any], more: Documents | None, count: int) -> Self:
        """Nothing is changed until all is ready."""
        old, dense = self._documents, self._dense
        kept = np.ones(len(old), bool)
        kept[list(map(old.row_of, removed))] = False
        passages, texts = kept[old.owners], more.passages() if more else []
        if not len((bm25 := self._bm25.only(passages).extended(texts)).terms):
            raise FirthError("That would remove every document. Train a new index.")
        if dense:
            rows = np.flatnonzero(~passages)
            dropped = dict(zip(old.passages(rows), rows.tolist(), strict=True))
            dense = dense.updated(passages, texts, dropped, self.threads, self._trained["seed"])
        self._documents = old.only(kept).extended(more) if more else old.only(kept)
        self._saved, self._dense, self._count, self._updated = bm25, dense, count, True
        return self

    def _state(self) -> State:
        return {
            "documents": self._documents.state(),
            "bm25": self._bm25.state(),
            "signature": self._signature_now(),
            "dense": self._dense and self._dense.state(),
            "count": self._count,
            "scaled": self._ranker is Format2Ranker,
        }

    def _restore(self, state: State) -> None:
        self._documents, self._count = Documents.restore(state["documents"]), int(state["count"])
        self._saved = BM25.restore(state["bm25"], passages := len(self._documents.owners))
        self._signature = str(state.get("signature"))
        self._dense = state["dense"] and Dense.restore(state["dense"], passages)
        self._ranker = Format2Ranker if state.get("scaled", True) else Ranker
        self.encoder = self._dense.encoder if self._dense else None
        self.encoder_weight = self.encoder_weight if self._dense else None
        self.feedback = state["options"].get("feedback", False)


def _counted(name: str, items: list[Any]) -> Iterator[Any]:
    """Yield the items, with a bar that counts them."""
    with progress.task(name, len(items), "queries") as advance:
        for item in items:
            yield item
            advance(1)


def is_own(hit: Match, id: str, text: str) -> bool:
    """Whether a hit is the query itself. Queries and documents may just both be numbered from 1."""
    return hit.key == id and (not id.isdecimal() or (hit.text or "").strip() == text.strip())
