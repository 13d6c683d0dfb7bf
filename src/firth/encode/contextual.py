"""What every encoder that reads context can do, whoever trained it."""

import os
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from firth.core.errors import FirthError, checked_k, flag, quote
from firth.core.model import Encoder, WordEncoder
from firth.data.readers.texts import as_rows, as_texts, as_words
from firth.text.splitting import Offsets
from firth.vectors.match import Match
from firth.vectors.search import nearest

Matches = list[Match]


class ContextEncoder(WordEncoder):
    def encode_words(self, sentences: Any) -> list[np.ndarray]:
        """Give each list of words an array of words by layers by dimensions."""
        rows = [as_words(row, i) for i, row in enumerate(as_rows(sentences, "lists of words"))]
        return np.split(self._layers(rows), np.cumsum([len(row) for row in rows], dtype=int))[:-1]

    def similar(
        self, text: str, k: int = 10, *, among: Any = None, word: str | None = None
    ) -> Matches:
        """The k texts nearest to one, with their cosines. `among` gives the texts to search.

        With `word`, what is compared is that word as each text uses it.
        """
        checked_k(k)
        if word is not None:
            return self._similar_uses(text, word, k, self._examples() if among is None else among)
        if among is None:
            return self._similar_kept(text, k)
        return nearest_texts(self, [text], among, k)[0]

    def evaluate(self, path: str | os.PathLike[str]) -> dict[str, Any]:
        """How well cosines agree with the scores in a file of sentence pairs."""
        from firth.vectors.evaluate import evaluate

        return evaluate(path, self.encode, None)

    @abstractmethod
    def _locate(self, text: str) -> list[Offsets]:
        """The character offsets of each sentence's words."""

    def _examples(self) -> Sequence[str]:
        """The texts to search when none are given."""
        raise FirthError(f"This encoder keeps no texts to search. Give some with {flag('among')}.")

    def _similar_kept(self, text: str, k: int) -> Matches:
        return nearest_texts(self, [text], self._examples(), k)[0]

    def _similar_uses(self, text: str, word: str, k: int, among: Any) -> Matches:
        _, asked = self._uses([text], word)
        if not len(asked):
            raise FirthError(
                f"{quote(text)} does not have the word {quote(word)}. Check {flag('word')}."
            )
        owners, vectors = self._uses(list(dict.fromkeys(as_texts(among))), word)
        if not owners:
            raise FirthError(
                f"No text to search has {quote(word)}. Give some with {flag('among')}."
            )
        best: dict[str, float] = {}
        for owner, cosine in ranked(owners, vectors, asked[:1], len(owners)):
            best.setdefault(owner, cosine)
        return [Match(*pair) for pair in best.items()][:k]

    def _uses(self, texts: list[str], word: str) -> tuple[list[str], np.ndarray]:
        """Find each use of a word, and give its text and its vector in the top layer."""
        wanted, owners, sentences = word.casefold(), [], []
        for text in (text for text in texts if wanted in text.casefold()):
            for spans in self._locate(text):
                words = [text[a:b] for a, b in spans]
                if uses := [w.casefold() for w in words].count(wanted):
                    owners += [text] * uses
                    sentences.append(words)
        chosen = np.array([w.casefold() == wanted for words in sentences for w in words], bool)
        return owners, self._layers(sentences)[chosen, -1]


def nearest_texts(
    encoder: Encoder, queries: list[str], among: Iterable[str], k: int
) -> list[Matches]:
    texts = [other for other in dict.fromkeys(as_texts(among)) if other.strip()]
    if not texts:
        raise FirthError(f"There are no texts to search. Check {flag('among')}.")
    matrix = encoder._for_role("document").encode(texts)
    if not isinstance(matrix, np.ndarray):
        raise FirthError("A bag has no dense vectors to search. Give vectors or another encoder.")
    asked = encoder._for_role("query").encode(queries)
    return [ranked(texts, matrix, row[None], k) for row in asked]


def ranked(texts: Sequence[str], matrix: Any, query: np.ndarray, k: int) -> Matches:
    if not query.any():
        raise FirthError("The query has no known word. Give another.")
    [rows], [cosines] = nearest(matrix, query, k)
    return [
        Match(texts[row], min(float(c), 1.0)) for row, c in zip(rows.tolist(), cosines, strict=True)
    ]
