"""The units that a network reads: words or characters, each with the n-grams that end at it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from firth.core.errors import FirthError
from firth.core.modelfile import State, checked, require
from firth.core.strings import Strings, offsets_of
from firth.text.corpus import read_corpus
from firth.text.keytable import taken
from firth.text.sequences import Sequences, rows_of_tokens
from firth.text.tokenizer import Tokenizer
from firth.text.vocabulary import Vocabulary, by_count, in_few_rows

_MOST_NGRAMS = 100_000  # of each length


@dataclass(frozen=True)
class Units:
    """Ids start at 1 with `words`, commonest first; each length of n-gram follows in turn."""

    tokenizer: Tokenizer
    characters: bool
    words: Vocabulary  # or characters
    ngrams: tuple[np.ndarray, ...] = ()  # sorted keys, from pairs up

    @classmethod
    def fit(
        cls,
        texts: Sequence[str],
        tokenizer: Tokenizer,
        *,
        characters: bool = False,
        longest: int = 1,
        min_count: int = 1,
        most: int | None = None,
        also: Iterable[str] = (),
        rows: Callable[[np.ndarray], np.ndarray] = rows_of_tokens,
    ) -> Self:
        """Keep the `most` commonest units of the texts, and `also` some that they may lack.

        From where each text's units start, `rows` tells which of the user's rows each unit is in.
        """
        names, ids, offsets = _split(texts, tokenizer, characters)
        rare = False if characters else in_few_rows(ids, rows(offsets), len(names))
        words = commonest(names, ids, rare, min_count, most, also)
        units = cls(tokenizer, characters, words)
        for _ in range(1, longest):
            encoded = units.encode(texts)
            keys, counts = np.unique(_keys(encoded, encoded.ids[:, -1]), return_counts=True)
            # An n-gram seen once would only let the network learn its text by heart.
            counts = np.where((keys > 0) & (counts >= max(min_count, 2)), counts, 0)
            best = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), _MOST_NGRAMS)]
            units = replace(units, ngrams=(*units.ngrams, np.sort(keys[best])))
        return units

    def __len__(self) -> int:
        """How many ids there are, with the 0 of what is unknown."""
        return 1 + len(self.words) + sum(map(len, self.ngrams))

    def encode(self, texts: Sequence[str]) -> Sequences:
        names, ids, offsets = _split(texts, self.tokenizer, self.characters)
        columns = [self.words.find(names)[ids] + 1]
        singles, first = Sequences(columns[0][:, None], offsets), 1 + len(self.words)
        for table in self.ngrams:
            keys = _keys(singles, columns[-1])
            at = np.searchsorted(table, keys)
            columns.append(np.where(np.append(table, -1)[at] == keys, first + at, 0))
            first += len(table)
        return Sequences(np.stack(columns, axis=1, dtype=np.int32), offsets)

    def named(self) -> Strings:
        """Return the units that are not hidden, of which there must be some."""
        if not len(self.words.shown):
            raise FirthError(
                "No word is in three training rows, so the model names none. Train on more text."
            )
        return self.words.shown

    def locate(self, text: str) -> list[tuple[int, int]]:
        """The character offsets of each of a text's units."""
        if not self.characters:
            return self.tokenizer.locate(text)
        import regex

        # Normalizing can change the number of characters, but only within what looks like one.
        glyphs = regex.finditer(r"\X", text)
        return [glyph.span() for glyph in glyphs for _ in self.tokenizer.normalize(glyph[0])]

    @cached_property
    def telling(self) -> np.ndarray:
        """Whether each single unit has a letter or digit, by id."""
        return np.append(False, _are_wordlike(self.words.names))

    def state(self) -> State:
        parts = {"tokenizer": self.tokenizer.state(), "names": self.words.state()}
        return parts | {"characters": self.characters, "ngrams": self.ngrams}

    @classmethod
    def restore(cls, state: State) -> Self:
        ngrams = tuple(checked(keys, np.int64, None) for keys in state["ngrams"])
        require(all((np.diff(keys) > 0).all() for keys in ngrams), "its n-grams are out of order")
        tokenizer, names = Tokenizer.restore(state["tokenizer"]), Vocabulary.restore(state["names"])
        return cls(tokenizer, bool(state["characters"]), names, ngrams)


def commonest(
    names: Strings,
    ids: np.ndarray,
    rare: np.ndarray | bool,
    least: int = 1,
    most: int | None = None,
    also: Iterable[str] = (),
) -> Vocabulary:
    """Make a vocabulary of the commonest names, hiding the `rare` words, and add `also`."""
    counts, given = np.bincount(ids, minlength=len(names)), dict.fromkeys(also)
    kept = by_count(counts, names)[: np.count_nonzero(counts >= least)][:most]
    own = taken(names, kept)
    hidden = (rare & _are_wordlike(names))[kept]
    return Vocabulary.of(own, hidden).extended(word for word in given if word not in own)


def _are_wordlike(names: Strings) -> np.ndarray:
    """Mark those with a letter or digit. Only they are hidden, so a lost name was one too."""
    return np.array([not name or any(map(str.isalnum, name)) for name in names], bool)


def _split(
    texts: Sequence[str], tokenizer: Tokenizer, characters: bool
) -> tuple[Strings, np.ndarray, np.ndarray]:
    """The distinct units, the index among them of each that occurs, and where each text starts."""
    if not characters:
        corpus = read_corpus(iter(texts), tokenizer)
        return corpus.words, corpus.ids, corpus.offsets[: len(texts) + 1]
    texts = [tokenizer.normalize(text) for text in texts]
    codes = np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), "<u4")
    present = np.bincount(codes) > 0
    ids = (np.cumsum(present, dtype=np.int32) - 1)[codes]
    names = Strings.of(map(chr, np.flatnonzero(present)))
    return names, ids, offsets_of([len(text) for text in texts])


def _keys(sequences: Sequences, shorter: np.ndarray) -> np.ndarray:
    """The n-gram that ends at each position: the shorter one before it, and its unit. Or 0."""
    before, unit = np.roll(shorter, 1).astype(np.int64), sequences.ids[:, 0]
    return np.where((sequences.places > 0) & (before > 0) & (unit > 0), before << 32 | unit, 0)
