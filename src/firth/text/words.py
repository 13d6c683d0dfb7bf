"""Sentences that are already split into words, and the spelling of those words."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, count, pairwise
from typing import NamedTuple, Self

import numpy as np

from firth.core.strings import Strings, offsets_of
from firth.text.sequences import Batch, Sequences
from firth.text.tokenizer import Tokenizer
from firth.text.units import Units, commonest
from firth.text.vocabulary import in_few_rows

_ENDS = 10  # of a longer word, only so many letters at each end are spelled


@dataclass(frozen=True)
class Words:
    """Sentences, with each distinct word numbered."""

    distinct: list[str]  # composed
    ids: np.ndarray
    offsets: np.ndarray

    @classmethod
    def of(cls, sentences: Sequence[Sequence[str]]) -> Self:
        flat = list(chain.from_iterable(sentences))
        numbers: dict[str, int] = defaultdict(count().__next__)
        ids = np.fromiter(map(numbers.__getitem__, flat), np.int64, len(flat))
        distinct = list(numbers)
        if not unicodedata.is_normalized("NFC", " ".join(distinct)):
            distinct = [unicodedata.normalize("NFC", word) for word in distinct]
        return cls(distinct, ids, offsets_of([len(sentence) for sentence in sentences]))

    def around(self, place: int) -> np.ndarray:
        """Give each token the id of the word so far from it. Past the ends are two more ids."""
        lengths = np.diff(self.offsets)
        sources = np.arange(len(self.ids)) + place
        before = sources < np.repeat(self.offsets[:-1], lengths)
        after = sources >= np.repeat(self.offsets[1:], lengths)
        inside = self.ids.take(sources, mode="clip")
        return np.where(before | after, len(self.distinct) + after, inside)

    def sentences(self) -> list[list[str]]:
        flat = [self.distinct[i] for i in self.ids.tolist()]
        return [flat[start:end] for start, end in pairwise(self.offsets.tolist())]

    def in_pieces(self, most: int) -> Self:
        """The same words, with no sentence empty or longer than `most`."""
        starts = np.flatnonzero(Sequences(self.ids, self.offsets).places % most == 0)
        return replace(self, offsets=np.append(starts, len(self.ids)))

    def vocabulary(
        self,
        tokenizer: Tokenizer,
        rows: np.ndarray,
        least: int = 1,
        most: int | None = None,
        also: Sequence[str] = (),
    ) -> Units:
        """Keep the commonest words as the tokenizer spells them, and `also` some others.

        `rows` tells which of the user's rows each token is in.
        """
        normal = Words.of([list(map(tokenizer.normalize, self.distinct))])
        names, ids = Strings.of(normal.distinct), normal.ids[self.ids]
        rare = in_few_rows(ids, rows, len(names))
        return Units(tokenizer, False, commonest(names, ids, rare, least, most, also))

    def numbered(self, units: Units) -> Sequences:
        ids = units.words.find(map(units.tokenizer.normalize, self.distinct)).astype(np.int64) + 1
        return Sequences(ids[self.ids][:, None], self.offsets)

    def spellings(self) -> list[str]:
        """Put a space at each end of each word, so that filters can tell a prefix from a suffix."""
        short = (w if len(w) <= 2 * _ENDS else w[:_ENDS] + w[-_ENDS:] for w in self.distinct)
        return [f" {word} " for word in short]

    def spelled(self, units: Units, letters: Units) -> "Spelled":
        ids = np.column_stack([self.numbered(units).ids, self.ids])
        return Spelled(Sequences(ids, self.offsets), letters.encode(self.spellings()))


class SpelledBatch(NamedTuple):
    words: Batch  # with a second id for each: its place among the spellings
    spellings: Batch


@dataclass(frozen=True)
class Spelled:
    sentences: Sequences  # each word's id, and the index of its spelling
    spellings: Sequences

    @property
    def lengths(self) -> np.ndarray:
        return self.sentences.lengths

    def padded(self, rows: np.ndarray) -> SpelledBatch:
        """Each distinct word of a batch is spelled once."""
        words = self.sentences.padded(rows)
        used, places = np.unique(words.ids[..., 1], return_inverse=True)
        words.ids[..., 1] = places.reshape(words.ids.shape[:2])
        return SpelledBatch(words, self.spellings.padded(used))
