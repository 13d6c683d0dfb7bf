"""The job of an index."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from firth.core.errors import FirthError, counted, flag, quote
from firth.core.model import Facts, Model
from firth.core.options import option
from firth.data.dataset import Dataset
from firth.data.readers.questions import has_answers
from firth.job.blocks import Block, Marked, TextTable, percent, with_interval
from firth.job.search import (
    Ask,
    Query,
    SimilarToText,
    Space,
    answering_option,
    reader_option,
    reranker_option,
)
from firth.job.verbs import Evaluate, Job, Train, table_with
from firth.search.index import Index, is_own
from firth.search.terms import Analyzer
from firth.vectors.match import Match

if TYPE_CHECKING:
    from firth.search.asking import Finding


class TrainIndex(Train):
    start: Index | None = option(
        None,
        "Change this index, and add any DOCUMENTS to it.",
        flags=("--from",),
        metavar="INDEX",
        file="updated",
    )
    sync: bool = option(
        False, "Add, replace and remove, so that it holds DOCUMENTS as they now are."
    )
    replace: bool = option(False, "Let a new document take the place of one with its id.")
    remove: tuple[str, ...] = option((), "Take out this document. Repeatable.", metavar="ID")

    usage, reads = "[DOCUMENTS]...", table_with("texts", "id")

    def fit(self, model: type[Model], options: Facts, data: Dataset, **_: Any) -> Model:
        if self.start is None:
            if self.sync or self.replace or self.remove:
                raise FirthError(f"Give the index to change, with {flag('from')}.")
            if not data.paths:
                raise FirthError(f"Give some documents, or an index to change with {flag('from')}.")
            return model(**options).fit(data)
        trained = self.start.describe()["options"]
        given = {name: value for name, value in options.items() if name != "threads"}
        if fixed := [name for name, value in given.items() if trained.get(name) != value]:
            raise FirthError(
                f"An index keeps its {flag(fixed[0])}. Leave it out, or {flag('from')}."
            )
        if (self.sync or self.replace) and not data.paths:
            raise FirthError("Give the documents as they now are.")
        index = self.start.set_params(**options)
        if data.paths:
            index.sync(data) if self.sync else index.add(data, replace=self.replace)
        return index.remove(self.remove) if self.remove else index

    def summary(self, saved: str, facts: Facts) -> list[Block]:
        sizes = (
            f"{counted(facts['documents'], 'document')} in {counted(facts['passages'], 'passage')}"
        )
        way = "words and meaning" if "encoder" in facts else "words"
        lines: list[Block] = [f"{saved}: {sizes}, to search by {way}."]
        if "search_recall" in facts:
            lines.append(
                f"The search by meaning is approximate, and finds {facts['search_recall']:.0%} of "
                "the ten nearest."
            )
        return lines


class SimilarInIndex(SimilarToText):
    def search(self, space: Space, queries: Sequence[Query]) -> list[list[Match]]:
        for name in (name for name in ("minus", "word", "among") if getattr(self, name)):
            raise FirthError(
                f"An index searches its own documents by a text. Leave out {flag(name)}."
            )
        return list(self.nearest(space, queries))

    def respond(self, model: Space, texts: list[str]) -> list[list[Facts]]:
        """Add where the query's words stand in each hit, for a page to mark them."""
        analyzer, replies = Analyzer(model.model._saved.stem), super().respond(model, texts)
        for query, hits in zip(texts, replies, strict=True):
            for hit in hits:
                hit["matched"] = [] if self.id else analyzer.matched(query, hit["text"])
        return replies

    def nearest(self, space: Space, queries: Sequence[Query]) -> Iterable[list[Match]]:
        index, asked = space.model, list(map(" ".join, queries))
        ids = asked if self.id else self.query_ids or [""] * len(asked)
        texts = list(map(index.text, asked)) if self.id else asked
        rerank = self.rerank and (self.reranker or True)
        found = index.search(texts, self.top_k + 1, where=conditions(self.where), rerank=rerank)
        for id, text, hits in zip(ids, texts, found, strict=True):
            others = (x for x in hits if not (x.key == id if self.id else is_own(x, id, text)))
            yield list(others)[: self.top_k]


class AskIndex(Ask):
    @classmethod
    def samples(cls, model: Index) -> Sequence[str]:
        """There are none, so that serving an index downloads nothing until it is asked."""
        return ()

    def answer(self, model: Index, questions: list[str]) -> "list[Finding]":
        options: Facts = vars(self) | {"where": conditions(self.where)}
        return model.ask(questions, **options)

    def respond(self, model: Index, texts: list[str]) -> list[Facts]:
        return list(map(self.record, self.answer(model, texts)))

    def blocks(self, found: "Finding") -> list[Block]:
        if found.answer is None or found.text is None:
            return ["The documents do not say."]
        place = [found.id, found.page and f"page {found.page}", found.heading]
        before, after = found.text[: found.start], found.text[found.end :]
        return [
            f"{' '.join(found.answer.split())} (probability {found.probability:.2f})",
            f"From {', '.join(map(str, filter(None, place)))}:",
            Marked([(before, 0), (found.answer, 1), (after, 0)]),
        ]


def conditions(pairs: Sequence[str]) -> dict[str, list[str]]:
    """Gather the values of each column, from texts such as `team=sales`."""
    values: dict[str, list[str]] = {}
    for pair in pairs:
        column, equals, value = pair.partition("=")
        if not equals:
            raise FirthError(f"{flag('where')} takes COLUMN=VALUE, and was given {quote(pair)}.")
        values.setdefault(column.strip(), []).append(value)
    return values


class EvaluateIndex(Evaluate[Index]):
    """Give nDCG and recall. Each row of JUDGEMENTS has a query and a document's id, as in qrels.

    For SQuAD's JSON, or a table of questions and answers, score `firth ask` instead.
    """

    queries: Dataset | None = option(None, "The queries' texts, if JUDGEMENTS has their ids.")
    rerank: bool = option(False, "Blend in a cross-encoder, as `firth ask` always does.")
    reranker: str | None = reranker_option()
    reader: str | None = reader_option()
    min_probability: float | None = answering_option()

    usage, reads = "FILE JUDGEMENTS...", table_with()

    def score(self, model: Index, data: Dataset) -> Facts:
        asking: Facts = {"reader": self.reader, "min_probability": self.min_probability}
        if has_answers(data):
            return model.evaluate(data, reranker=self.reranker, **asking)
        for name in (name for name, value in asking.items() if value is not None):
            raise FirthError(f"{flag(name)} is for questions with answers. Leave it out.")
        return model.evaluate(data, queries=self.queries, rerank=self.reranker or self.rerank)

    def blocks(self, figures: Facts) -> list[Block]:
        if "f1" in figures:
            exact = with_interval({"accuracy": figures["exact_match"], **figures})
            rows = [("questions", f"{figures['questions']:,}"), ("exact match", exact)]
            rows += [("F1", percent(figures["f1"])), ("answered", percent(figures["answered"]))]
            return [TextTable(None, rows)]
        low, high = figures["interval"]
        rows = [("queries", f"{figures['queries']:,}")]
        rows.append(("nDCG@10", f"{figures['ndcg']:.3f} (95% interval {low:.3f} to {high:.3f})"))
        names = {"recall": "recall@10", "recall_at_100": "recall@100", "mrr": "MRR@10"}
        return [
            TextTable(None, rows + [(name, f"{figures[key]:.3f}") for key, name in names.items()])
        ]


JOB = Job(
    TrainIndex,
    evaluate=EvaluateIndex,
    similar=SimilarInIndex,
    ask=AskIndex,
    view=Path(__file__).with_name("view.js"),
    prompts=("A query, or a question that ends in ?",),
)
