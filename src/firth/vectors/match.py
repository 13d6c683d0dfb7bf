"""The one shape of result that every search gives."""

from typing import Any, NamedTuple, Self

from firth.core.display import displayed


class _Pair(NamedTuple):
    key: str  # a word, a document's id, or one of the texts searched
    similarity: float


@displayed
class Match(_Pair):
    """A key and its similarity, which unpack as a pair. Other attributes are None if unknown."""

    id: str | None = None  # of a document in an index, or of a text searched that has one
    text: str | None = None  # of a document; in an index, of its best passage
    start: int | None = None  # of that passage, among the document's characters
    page: int | None = None  # of that passage, from 1
    heading: str | None = None  # that it is under
    columns: dict[str, Any] | None = None  # the document's others

    def __new__(cls, key: str, similarity: float, **details: Any) -> Self:
        match = tuple.__new__(cls, (key, similarity))
        if details:
            match.__dict__ = details
        return match

    def _asdict(self) -> dict[str, Any]:
        return super()._asdict() | vars(self)
