"""What is nearest, among words and among texts."""

import re
from collections.abc import Iterable, Sequence

from firth.core.errors import FirthError, flag
from firth.core.model import Encoder
from firth.encode.contextual import nearest_texts
from firth.job.search import Query, Similar, SimilarToText, Space
from firth.vectors.match import Match

# A hyphen inside a word is part of it.
_SIGNS = re.compile(r"(\+(?=\s*\w)|−|(?<!\S)-)")


class SimilarWords(Similar):
    def nearest(self, space: Space, queries: Sequence[Query]) -> Iterable[list[Match]]:
        if self.word is not None:
            raise FirthError(f"{flag('word')} is for an encoder that reads context. Leave it out.")
        if self.among is None:
            return space.vectors._search([self._sum(space, query) for query in queries], self.top_k)
        encoder = space.model if isinstance(space.model, Encoder) else space.vectors
        return nearest_texts(encoder, list(map(" ".join, queries)), self.among, self.top_k)

    def _sum(self, space: Space, query: Query) -> tuple[list[str], list[str]]:
        """The words to add and to subtract, of `king - man + woman`. A key is never taken apart."""
        terms: tuple[list[str], list[str]] = [], list(self.minus)
        known, subtracts = space.vectors, False
        parts = [
            x
            for word in query
            for x in ([word] if word in known else _SIGNS.split(word))
            if x.strip()
        ]
        for part in map(str.strip, parts) if len(parts) > 1 else query:
            if part in ("+", "-", "−") and len(parts) > 1:
                subtracts = part != "+"
            else:
                terms[subtracts].append(part)
                subtracts = False
        return terms


class SimilarInContext(SimilarToText, SimilarWords):
    """Words for a word that the encoder knows, and texts for any other text."""

    def nearest(self, space: Space, queries: Sequence[Query]) -> Iterable[list[Match]]:
        if self.minus or (self.among is not None and self.word is None):
            return super().nearest(space, queries)
        has_words = not self.by_text and hasattr(type(space.model), "embeddings_")
        return (
            space.vectors.similar(text, self.top_k)
            if has_words and text in space.vectors
            else space.model.similar(text, self.top_k, among=self.among, word=self.word)
            for text in map(" ".join, queries)
        )
