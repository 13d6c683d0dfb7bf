"""Vectors: keys, a matrix, and optional subwords. They outlive their trainer."""

import copy
import difflib
import os
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from firth.core.errors import FirthError, UnknownKeyError, checked_k, flag, listing, quote, warn
from firth.core.mapped import check_unchanged
from firth.core.model import Facts, FixedEncoder
from firth.core.modelfile import State, checked
from firth.core.strings import Strings, offsets_of
from firth.data.readers.texts import as_texts
from firth.text.matching import matched
from firth.text.tokenizer import Tokenizer
from firth.vectors.codes import Codes
from firth.vectors.evaluate import WordTable, evaluate
from firth.vectors.match import Match
from firth.vectors.quantized import Matrix, Quantized, matrix_state, restore_matrix
from firth.vectors.search import nearest, unit
from firth.vectors.subwords import Subwords, row_sums
from firth.vectors.write import write_vectors

Query = str | Sequence[str] | np.ndarray

# A word as common as this counts half in a weighted mean.
_HALF_WEIGHT_FREQUENCY = 1e-3
# Keys that were made elsewhere may be any words at all, so text is matched against them.
FOREIGN_KEYS = Tokenizer(lowercase=False, whole_words=True)


class Alignment(NamedTuple):
    vectors: "Vectors"  # rotated into the other space
    moved: list[
        tuple[str, float]
    ]  # shared words and their cosine distances, the furthest moved first


class Vectors(FixedEncoder):
    """Words or documents, each with a row of a matrix."""

    kind = "vectors"

    _keys: Strings
    _rows: Matrix
    _counts: np.ndarray | None
    _tokenizer: Tokenizer
    _subwords: Subwords | None
    _codes: Codes | None = None

    def __init__(self, keys: Iterable[str], matrix: ArrayLike) -> None:
        keys, matrix = list(keys), np.asarray(matrix, np.float32)
        if matrix.ndim != 2 or len(matrix) != len(keys) or not matrix.size:
            raise FirthError(f"{len(keys):,} keys need a row each; the shape is {matrix.shape}.")
        if odd := [key for key in keys if not isinstance(key, str)]:
            raise FirthError(f"Keys must be strings; got {listing(odd)}.")
        if repeated := [key for key, count in Counter(keys).items() if count > 1]:
            raise FirthError(f"Each key must come once; repeated: {listing(repeated)}.")
        if not (finite := np.isfinite(matrix).all(axis=1)).all():
            raise FirthError(f"The vector of {quote(keys[finite.argmin()])} holds NaN or infinity.")
        vars(self).update(vars(self._of(Strings.of(keys), matrix, None, FOREIGN_KEYS)))

    @classmethod
    def _of(
        cls,
        keys: Strings,
        matrix: Matrix,
        counts: np.ndarray | None = None,
        tokenizer: Tokenizer | None = None,
        subwords: Subwords | None = None,
    ) -> Self:
        """Make vectors from parts already known to be sound, without reading them."""
        vectors = cls.__new__(cls)
        vectors._keys, vectors._rows, vectors._counts = keys, matrix, counts
        vectors._tokenizer, vectors._subwords = tokenizer or Tokenizer(lowercase=False), subwords
        return vectors

    @property
    def keys(self) -> Sequence[str]:
        """The keys in row order, which for words is the commonest first."""
        return self._keys

    @property
    def matrix(self) -> np.ndarray:
        return self._matrix[:]

    @property
    def dim(self) -> int:
        return self._rows.shape[1]

    @property
    def _matrix(self) -> Matrix:
        for matrix in (self._rows, self._subwords and self._subwords.matrix):
            check_unchanged(matrix.codes if isinstance(matrix, Quantized) else matrix)
        return self._rows

    def __len__(self) -> int:
        return len(self._keys)

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __contains__(self, key: object) -> bool:
        """Whether the key has a row of its own. Subwords give vectors to other words too."""
        return isinstance(key, str) and self._row(key) is not None

    def __repr__(self) -> str:
        return f"<Vectors: {len(self):,} keys, {self.dim} dimensions>"

    def __getitem__(self, keys: str | Iterable[str]) -> np.ndarray:
        """A key's vector, or a matrix for several keys."""
        wanted = [keys] if isinstance(keys, str) else as_texts(keys)
        vectors, known = self._lookup(wanted)
        if not known.all():
            raise UnknownKeyError(self._unknown(wanted[known.argmin()]))
        return vectors[0] if isinstance(keys, str) else vectors

    def similar(self, query: Query, k: int = 10, *, minus: Query = ()) -> list[Match]:
        """The k keys nearest to a key, a vector, or a sum of keys less others; with cosines."""
        return self._search([(query, minus)], k)[0]

    def neighbours(self, queries: Iterable[Query], k: int = 10) -> list[list[Match]]:
        """Do `similar` for many queries at once, which is much faster."""
        queries = [queries] if isinstance(queries, str) else queries
        return self._search([(query, ()) for query in queries], k)

    def analogy(self, a: str, b: str, c: str, k: int = 10) -> list[Match]:
        """a is to b as c is to what?"""
        return self.similar([b, c], k, minus=a)

    def encode(self, texts: Iterable[str], *, weighted: bool = False) -> np.ndarray:
        """The mean of each text's word vectors; zeros for a text with no known word.

        If `weighted`, common words count for less.
        """
        texts = as_texts(texts)
        encoded = np.zeros((len(texts), self.dim), np.float32)
        for start in range(0, len(texts), 4096):
            tokens = self._words_of(texts[start : start + 4096])
            types: dict[str, int] = {}
            ids = np.array([types.setdefault(t, len(types)) for text in tokens for t in text], int)
            words = [self._cased(word) for word in types]
            vectors, known = self._lookup(words)
            weights = (known * (self._rarities(words) if weighted else 1)).astype(np.float32)
            table = np.column_stack([vectors * weights[:, None], weights])
            sums = row_sums(table, offsets_of([len(text) for text in tokens]), ids)
            encoded[start : start + 4096] = sums[:, :-1] / np.maximum(sums[:, -1:], 1e-30)
        return encoded

    def align(self, target: "Vectors", *, anchors: int = 5000) -> Alignment:
        """Rotate these vectors onto another space, by orthogonal Procrustes.

        The rotation is fitted on the commonest `anchors` words that the two share, and those are
        the words ranked in `moved`: a rare word's vector differs between any two trainings.
        """
        if self.dim != target.dim:
            raise FirthError(
                f"Cannot align {self.dim} dimensions with {target.dim}. Train both with one "
                f"{flag('dim')}."
            )
        theirs = target._keys.positions
        ranks = {key: max(i, theirs[key]) for i, key in enumerate(self._keys) if key in theirs}
        shared = sorted(ranks, key=ranks.__getitem__)[: max(anchors, 0)]
        if len(shared) < 2:
            raise FirthError("Fewer than two shared words to align on. Check the two vocabularies.")
        mine, goal = unit(self[shared]), unit(target[shared])
        left, _, right = np.linalg.svd(mine.T.astype(float) @ goal)
        rotation = (left @ right).astype(np.float32)
        distances = np.maximum(1 - np.einsum("ij,ij->i", mine @ rotation, goal), 0)
        moved = [(shared[i], float(distances[i])) for i in np.argsort(-distances, kind="stable")]
        return Alignment(self._mapped(lambda matrix: matrix[:] @ rotation), moved)

    def quantized(self) -> Self:
        """The same vectors in eight bits a value: a quarter of the memory and of the file."""
        return self._mapped(Quantized.of)

    def indexed(self) -> Self:
        """The same vectors, with codes for fast, approximate search among very many."""
        indexed = copy.copy(self)
        indexed._codes = Codes.of(self._matrix)
        return indexed

    def evaluate(self, path: str | os.PathLike[str]) -> Facts:
        """Score a file of analogies, word pairs or sentence pairs, with coverage."""
        table = WordTable(
            self._keys, self._matrix, lambda words: self._lookup([*map(self._cased, words)])[0]
        )
        return evaluate(path, lambda texts: self.encode(texts, weighted=True), table)

    def write(self, path: str | os.PathLike[str], format: str = "word2vec") -> None:
        """Write for other tools, as word2vec, word2vec-binary or glove."""
        write_vectors(self._keys, self._matrix, path, format)
        if self._subwords:
            warn(f"The {format} format has no subwords, so it gives no vectors for unseen words.")

    def describe(self) -> Facts:
        facts = {"count": len(self), "dim": self.dim, "first_keys": self._keys[:10]}
        facts["bits"] = 8 if isinstance(self._matrix, Quantized) else 32
        if self._subwords:
            facts["subword_buckets"] = len(self._subwords.rows)
        if self._codes:
            facts["search_recall"] = self._codes.recall
        if self._tokenizer.phrases:
            facts["phrases"] = len(self._tokenizer.phrases)
        return facts

    def _mapped(self, change: Callable[[Matrix], Matrix]) -> Self:
        changed = copy.copy(self)
        changed._rows, changed._codes = change(self._matrix), None
        if self._subwords:
            changed._subwords = replace(self._subwords, matrix=change(self._subwords.matrix))
        return changed

    def _words_of(self, texts: Sequence[str]) -> list[list[str]]:
        if not self._tokenizer.whole_words:
            return self._tokenizer.tokenize(texts)
        return matched(texts, self._tokenizer, lambda word: self._cased(word) in self)

    def _row(self, key: str) -> int | None:
        """The row of a key as typed, or else as the tokenizer would have spelled it."""
        rows = self._keys.positions
        if key in rows:
            return rows[key]
        key = self._tokenizer.normalize(key)
        key = key.replace(" ", "_") if self._tokenizer.phrases else key
        # Another tool may have kept its accents decomposed.
        return rows[key] if key in rows else rows.get(unicodedata.normalize("NFD", key))

    def _cased(self, word: str) -> str:
        """A word of running text, in lower case if only that is known."""
        rows = self._keys.positions
        if word in rows:
            return word
        if self._tokenizer.folds_dotted_i and word.replace("İ", "i").lower() in rows:
            return word.replace("İ", "i").lower()
        return word.lower() if word.lower() in rows else word

    def _lookup(self, words: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Return each word's vector, or zeros, and whether it has one."""
        rows = np.array([-1 if (row := self._row(word)) is None else row for word in words], int)
        known = rows >= 0
        vectors = self._matrix[rows] * known[:, None]
        if self._subwords and not known.all():
            unseen = [self._tokenizer.normalize(words[i]) for i in np.flatnonzero(~known).tolist()]
            vectors[~known] = self._subwords.compose(unseen)
            known |= vectors.any(axis=1)
        return vectors, known

    @cached_property
    def _frequencies(self) -> np.ndarray:
        # Other tools' files have no counts, but are in order of frequency: Zipf's law stands in.
        counts = 1 / np.arange(1, len(self) + 1) if self._counts is None else self._counts
        return counts / counts.sum()

    def _rarities(self, words: Iterable[str]) -> np.ndarray:
        rows = map(self._row, words)
        frequencies = np.array([0 if row is None else self._frequencies[row] for row in rows])
        return _HALF_WEIGHT_FREQUENCY / (_HALF_WEIGHT_FREQUENCY + frequencies)

    def _search(self, queries: list[tuple[Query, Query]], k: int) -> list[list[Match]]:
        checked_k(k)
        points, asked = np.zeros((len(queries), self.dim), np.float32), []
        for point, (plus, minus) in zip(points, queries, strict=True):
            (added, own), (taken, others) = self._resolve(plus), self._resolve(minus)
            point += added - taken
            asked.append(own | others)
            if not asked[-1] and not point.any():
                raise FirthError("The query is empty. Give a word, or a vector that is not zero.")
        if not queries:
            return []
        search = self._codes.nearest if self._codes else nearest
        rows, scores = search(self._matrix, points, k + max(map(len, asked)))
        return [
            [
                Match(self._keys[r], min(s, 1.0))
                for r, s in zip(*best, strict=True)
                if r not in skip
            ][:k]
            for *best, skip in zip(rows.tolist(), scores.tolist(), asked, strict=True)
        ]

    def _resolve(self, query: Query) -> tuple[np.ndarray, set[int | None]]:
        """A query's direction, and the rows that it names, which are no answer to it."""
        if isinstance(query, np.ndarray) and query.dtype.kind in "fi":
            if query.shape != (self.dim,):
                raise FirthError(f"A query vector needs shape ({self.dim},); got {query.shape}.")
            return unit(query), set()
        words = [query] if isinstance(query, str) else list(query)
        return unit(self[words]).sum(axis=0), set(map(self._row, words))

    def _unknown(self, word: str) -> str:
        lower = word.lower()
        alike = [key for key in self._keys[:200_000] if abs(len(key) - len(word)) <= 2]
        spellings = {key.lower(): key for key in reversed(alike)}
        close = [spellings[key] for key in difflib.get_close_matches(lower, spellings, 5, 0.7)]
        advice = f"Near spellings: {listing(close)}." if close else "No key is spelled like it."
        return f"There is no vector for {quote(word)}. {advice}"

    def _pack(self) -> State:
        return {
            "keys": self._keys.state(),
            "matrix": matrix_state(self._matrix),
            "counts": self._counts,
            "tokenizer": self._tokenizer.state(),
            "subwords": self._subwords and self._subwords.state(),
        } | ({"codes": self._codes.state()} if self._codes else {})

    @classmethod
    def _unpack(cls, state: State) -> Self:
        keys, counts = Strings.restore(state["keys"]), state["counts"]
        matrix = restore_matrix(state["matrix"], len(keys), None)
        if counts is not None:
            checked(counts, np.int64, len(keys))
        subwords = state["subwords"] and Subwords.restore(state["subwords"], matrix.shape[1])
        vectors = cls._of(keys, matrix, counts, Tokenizer.restore(state["tokenizer"]), subwords)
        # Format 2 may have a graph instead. It is left unread, so the search is exact.
        vectors._codes = Codes.restore(state["codes"], *matrix.shape) if "codes" in state else None
        return vectors
