"""What is nearest, among words and among texts."""

from collections.abc import Iterable, Sequence

from firth.core.errors import FirthError, flag
from firth.core.model import Component, Encoder
from firth.encode.contextual import nearest_texts
from firth.job.search import Query, Similar, Space
from firth.job.verbs import Route


class SimilarWords(Similar):
    def nearest(self, space: Space, queries: Sequence[Query]) -> Iterable[Sequence[tuple]]:
        if self.word is not None:
            raise FirthError(f"{flag('word')} is for an encoder that reads context. Leave it out.")
        if self.among is None:
            return space.vectors._search([(query, self.minus) for query in queries], self.top_k)
        encoder = space.model if isinstance(space.model, Encoder) else space.vectors
        return (nearest_texts(encoder, " ".join(q), self.among, self.top_k) for q in queries)


class SimilarInContext(SimilarWords):
    """Words for a word that the encoder knows, and texts for any other text."""

    @classmethod
    def prepared(cls, model: Component) -> Space:
        return Space(model)

    @classmethod
    def samples(cls, model: Space) -> Sequence[str]:
        return Route.samples(model.model)

    def query_in(self, space: Space, text: str) -> Query:
        return [text]

    def nearest(self, space: Space, queries: Sequence[Query]) -> Iterable[Sequence[tuple]]:
        if self.minus:
            return super().nearest(space, queries)
        has_words = not self.by_text and hasattr(type(space.model), "embeddings_")
        return (
            space.vectors.similar(text, self.top_k)
            if has_words and text in space.vectors
            else space.model.similar(text, self.top_k, among=self.among, word=self.word)
            for text in map(" ".join, queries)
        )
