"""Tagged sentences to learn from or to be scored on, and which of them are held out."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from firth.core.errors import FirthError, counted, quote
from firth.core.strings import Strings
from firth.data.dataset import as_dataset
from firth.data.readers.texts import as_rows, as_words
from firth.data.types import Source, Values
from firth.tag.reading import read_tagged
from firth.text.keytable import hash_strings

_HELD_OUT_SHARE, _MOST_HELD_OUT, _LEAST_TO_HOLD_OUT = 0.1, 1000, 50  # sentences
_FOLDS = 5


@dataclass(frozen=True)
class Examples:
    words: list[list[str]]  # of each sentence; none is empty
    tags: list[list[str]]
    places: list[str]
    columns: dict[str, str] = field(default_factory=dict)  # that a file had them in

    @classmethod
    def of(cls, sentences: Source, tags: Values | None) -> Self:
        """Read files, or check lists of words and lists of their tags."""
        if tags is None:
            if not (files := as_dataset(sentences)):
                raise FirthError("Give the sentences' tags too, or else the path of a CoNLL file.")
            read = [sentence for sentence in read_tagged(files) if sentence.words]
            places = [sentence.place for sentence in read]
            return cls([s.words for s in read], [s.tags for s in read], places, read[0].columns)
        sentences = [as_words(row, i) for i, row in enumerate(as_rows(sentences, "sentences"))]
        tags = [list(map(str, as_rows(row, "tags"))) for row in as_rows(tags, "lists of tags")]
        if len(sentences) != len(tags):
            raise FirthError(
                f"There are {counted(len(sentences), 'sentence')}, but tags for {len(tags):,}."
            )
        for i, (words, row) in enumerate(zip(sentences, tags, strict=True)):
            if len(words) != len(row) or not all(row):
                raise FirthError(
                    f"Sentence {i} has {counted(len(words), 'word')}, and the tags {quote(row)}. "
                    "Give a tag for each word."
                )
        if not any(sentences):
            raise FirthError("There are no words. Give some sentences and their tags.")
        every = cls(sentences, tags, [f"sentence {i}" for i in range(len(tags))])
        return every.take(np.array(list(map(bool, sentences))))

    def __len__(self) -> int:
        return len(self.words)

    def take(self, marked: np.ndarray) -> Self:
        rows = np.flatnonzero(marked).tolist()
        words, tags = [self.words[i] for i in rows], [self.tags[i] for i in rows]
        return replace(self, words=words, tags=tags, places=[self.places[i] for i in rows])

    def held(self, seed: int) -> np.ndarray:
        """Mark the sentences to hold out: none that is also trained on."""
        if len(self) < _LEAST_TO_HOLD_OUT:
            return np.zeros(len(self), bool)
        runs = self._runs()
        wanted = min(_HELD_OUT_SHARE, _MOST_HELD_OUT / len(self)) * (runs[-1] + 1)
        held = np.isin(runs, np.random.default_rng(seed).permutation(runs[-1] + 1)[: round(wanted)])
        trained = {tuple(self.words[i]) for i in np.flatnonzero(~held)}
        held[held] = [tuple(self.words[i]) not in trained for i in np.flatnonzero(held)]
        return held

    def folds(self, seed: int) -> np.ndarray:
        """Deal all the sentences into folds. One that is repeated stays in one fold."""
        runs = self._runs()
        _, firsts, same = np.unique(fingerprints(self.words), True, True)
        return np.random.default_rng(seed).permutation(runs[-1] + 1)[runs[firsts][same]] % _FOLDS

    def _runs(self) -> np.ndarray:
        """Number runs of sentences, which stay together since neighbours share their names."""
        return np.arange(len(self)) // max(1, min(25, len(self) // 100))


def fingerprints(sentences: Sequence[Sequence[str]]) -> np.ndarray:
    """Hash each sentence, however it was cut into words."""
    return hash_strings(Strings.of(map("".join, sentences)))
