"""`similar`: the nearest words, documents or texts, of any model that has vectors."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, cast

from firth.core.errors import FirthError, flag
from firth.core.model import Component, Facts
from firth.core.options import option
from firth.data.dataset import Dataset
from firth.data.readers.texts import read_inputs
from firth.job.verbs import Route, table_with, top_option
from firth.vectors.match import Match
from firth.vectors.vectors import Vectors

Query = Sequence[str]  # keys to add up, or the words of a text


class Space:
    """A model, and the vectors of its words or documents, which a network must work out."""

    def __init__(self, model: Component, name: str = "The file") -> None:
        self.model: Any = model
        self.name = name

    @cached_property
    def vectors(self) -> Vectors:
        model = self.model
        vectors = getattr(model, "embeddings_", None) or getattr(model, "vectors", model)
        if not isinstance(vectors, Vectors):
            raise FirthError(
                f"{self.name} holds {model._wanted()}, which has no vectors. To make some, run "
                "`firth train skipgram`."
            )
        return vectors


def where_option() -> Any:
    text = "For an index: keep to the documents that have this value. Repeatable."
    return option((), text, metavar="COLUMN=VALUE")


def reranker_option() -> Any:
    text = "A cross-encoder's name or folder, in place of the usual one."
    return option(None, text, metavar="NAME", served=False)


def reader_option() -> Any:
    text = "An extractive model's name or folder, in place of the usual one."
    return option(None, text, metavar="NAME", served=False)


def answering_option() -> Any:
    text = "Give no answer that is less likely than this; 0 always answers.  [default: 0.3]"
    return option(None, text, least=0, most=1, metavar="P")


class Ask(Route[Any]):
    """The options of `ask`. A job that has it adds `answer` and `blocks`."""

    where: tuple[str, ...] = where_option()
    min_probability: float | None = answering_option()
    reader: str | None = reader_option()
    reranker: str | None = reranker_option()

    key, at_once = "answers", 1


class Similar(Route[Any]):
    top_k: int = top_option(10, "Neighbours to list.")
    minus: tuple[str, ...] = option(
        (), "Subtract a word, as in: king woman --minus man.", metavar="WORD"
    )
    id: bool = option(False, "For doc2vec or an index: QUERY is a document's id, not a text.")
    word: str | None = option(
        None, "Compare this word of QUERY, as each text uses it.", metavar="WORD"
    )
    where: tuple[str, ...] = where_option()
    rerank: bool = option(False, "For an index: blend in a cross-encoder, which is slower.")
    reranker: str | None = reranker_option()
    among: tuple[str, ...] | None = option(None, "Search these texts.")

    reads, key, at_once = table_with("text"), "neighbours", 1000
    query_ids = cast(Sequence[str], ())  # if the queries came from a file
    # For each text of `among`, those of the rows that have it.
    _ids = cast(dict[str, list[Any]], {})

    @classmethod
    def prepared(cls, model: Component) -> Space | None:
        space = Space(model)
        try:
            return space if space.vectors else None
        except FirthError:
            return None

    @classmethod
    def samples(cls, model: Space) -> Sequence[str]:
        return model.vectors.keys[:1]

    def search_among(self, data: Dataset) -> None:
        """Take the texts of some files as `among`, and keep their ids."""
        parts = list(read_inputs(data))
        self.among, self._ids = (
            tuple(text for part in parts for text in part.texts),
            defaultdict(list),
        )
        for part in parts:
            for text, id in zip(part.texts, part.extras.get("id", ()), strict=False):
                self._ids[text].append(id)

    def respond(self, model: Space, texts: list[str]) -> list[list[Facts]]:
        answers = self.search(model, [self.query_in(model, text) for text in texts])
        return [list(map(self.record, matches)) for matches in answers]

    def record(self, match: Match) -> Facts:
        record = match._asdict() | {"similarity": round(match.similarity, 6)}
        return {name: value for name, value in record.items() if value is not None}

    def query_in(self, space: Space, text: str) -> Query:
        """A key, even one with spaces in it; or else its words."""
        return [text] if text in space.vectors.keys else text.split()

    def search(self, space: Space, queries: Sequence[Query]) -> list[list[Match]]:
        for name in (name for name in ("where", "rerank", "reranker") if getattr(self, name)):
            raise FirthError(f"{flag(name)} is for an index. Leave it out.")
        if self.minus and self.by_text:
            raise FirthError(f"{flag('minus')} subtracts a word or id from a sum, not from a text.")
        answers = list(self.nearest(space, queries))
        if not (ids := self._ids):
            return answers
        return [
            [Match(*m, id=id, text=m.key) for m in best for id in ids[m.key] or [None]][
                : self.top_k
            ]
            for best in answers
        ]

    @property
    def by_text(self) -> bool:
        return self.among is not None or self.word is not None

    @abstractmethod
    def nearest(self, space: Space, queries: Sequence[Query]) -> Iterable[list[Match]]:
        """Find the matches of each query, best first."""


class SimilarToText(Similar):
    """The verb of a model that takes any text whole, and need not have vectors of words."""

    @classmethod
    def prepared(cls, model: Component) -> Space:
        return Space(model)

    @classmethod
    def samples(cls, model: Space) -> Sequence[str]:
        return Route.samples(model.model)

    def query_in(self, space: Space, text: str) -> Query:
        return [text]


def source_of(match: Match) -> str:
    """Name a match for a reader, with its page if it has one."""
    return (match.id or match.key) + (f", page {match.page}" if match.page else "")
