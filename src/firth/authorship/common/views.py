"""Views: the ways of counting what is in a segment. Case and punctuation count in all."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from firth.authorship.common.segments import Segment
from firth.core import progress
from firth.core.errors import FirthError, flag, listing, quote
from firth.core.modelfile import State, checked, require
from firth.core.options import Facts
from firth.core.strings import Strings, from_bytes
from firth.encode.bag import Bag
from firth.encode.rows import Rows
from firth.text.corpus import read_corpus
from firth.text.keytable import taken
from firth.text.tokenizer import Tokenizer
from firth.text.vocabulary import Vocabulary

# The options of each view's bag.
VIEWS: dict[str, Facts] = {
    "frequent": {"max_features": 1000},
    "words": {"max_features": 20_000},
    "word-ngrams": {"word_ngrams": 2, "max_features": 30_000},
    "char-ngrams": {
        "word_ngrams": 0,
        "char_ngrams": 4,
        "min_char_ngram": 4,
        "max_features": 15_000,
    },
    "masked": {"word_ngrams": 3, "max_features": 20_000},
}
CASED = Tokenizer(lowercase=False)

_UNMASKED = 300  # the commonest words and marks
# What tells one typesetter from another, and not one author.
_TYPOGRAPHY = {
    "“": '"', "”": '"', "„": '"', "‘": "'", "’": "'", "—": "--", "–": "-", "…": "...", "_": " ",
    "ﬁ": "fi", "ﬂ": "fl", "ﬀ": "ff", "ﬃ": "ffi", "ﬄ": "ffl", "\xad": "",
}  # fmt: skip


def plain(text: str) -> str:
    for fancy, simple in _TYPOGRAPHY.items():
        text = text.replace(fancy, simple)
    return text if text.isascii() else unicodedata.normalize("NFC", text)


def chosen(given: str, allowed: Iterable[str], name: str) -> list[str]:
    """The names in an option that lists them with commas between."""
    names, allowed = list(dict.fromkeys(part.strip() for part in given.split(","))), list(allowed)
    for part in names:
        if part not in allowed:
            raise FirthError(
                f"{flag(name)} takes one or more of {listing(allowed, 10)}, joined by commas; got "
                f"{quote(part)}."
            )
    return names


def pooled(rates: Rows, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """The mean of each run of rows."""
    means = np.zeros((len(starts), rates.width), np.float32)
    for i, (start, end) in enumerate(zip(starts, ends, strict=True)):
        entries = slice(rates.starts[start], rates.starts[end])
        sums = np.bincount(rates.columns[entries], rates.values[entries], rates.width)
        means[i] = sums / max(end - start, 1)
    return means


@dataclass(frozen=True)
class Mask:
    """Hides all but the commonest words, so that what is left is grammar and not topic."""

    kept: Vocabulary

    @classmethod
    def fit(cls, texts: Sequence[str], seed: int) -> Self:
        return cls(Vocabulary.of_hashes(Bag(max_features=_UNMASKED, seed=seed).fit(texts).features))

    def spell(self, words: Sequence[str]) -> list[str]:
        """A number becomes 0, a capitalized word A_, and another word _ and its ending."""

        def masked(word: str) -> str:
            if word[0].isdigit():
                return "0"
            return "A_" if word[0].isupper() else "_" + word[-2:] * (len(word) > 4)

        pairs = zip(words, self.kept.find(map(str.lower, words)).tolist(), strict=True)
        return [word if at >= 0 or not word[0].isalnum() else masked(word) for word, at in pairs]

    def __call__(self, texts: Sequence[str]) -> list[str]:
        corpus = read_corpus(iter(texts), CASED)
        spelled = Strings.of(f"{word} " for word in self.spell(list(corpus.words)))
        tokens = taken(spelled, corpus.ids)
        raw, cuts = tokens.data.tobytes(), tokens.offsets[corpus.offsets].tolist()
        return [from_bytes(raw[cuts[i] : cuts[i + 1]]) for i in range(len(texts))]

    def state(self) -> State:
        return self.kept.state()

    @classmethod
    def restore(cls, state: State) -> Self:
        return cls(Vocabulary.restore(state))


class Sample:
    """Segments, as each view sees them. A view is counted when it is first wanted."""

    def __init__(self, segments: Sequence[Segment], views: "Views") -> None:
        self.words = np.array([segment.words for segment in segments], np.int64)
        self._texts, self.views = [segment.text for segment in segments], views
        self._counts: dict[str, Rows] = {}

    def __len__(self) -> int:
        return len(self._texts)

    @cached_property
    def _masked(self) -> list[str]:
        return self.views.mask(self._texts)

    def texts(self, view: str) -> list[str]:
        return self._masked if view == "masked" else self._texts

    def counts(self, view: str) -> Rows:
        if view not in self._counts:
            self._counts[view] = self.views.bags[view]._rows(self.texts(view))
        return self._counts[view]

    def rates(self, view: str, most: int) -> Rows:
        """How often, per word, each of a view's commonest features occurs."""
        counts = self.counts(view)
        counts = counts.filtered(counts.columns < most) if most < counts.width else counts
        values = counts.values / np.repeat(self.words.astype(np.float32), counts.sizes)
        return Rows(counts.starts, counts.columns, values, min(most, counts.width))


@dataclass(frozen=True)
class Views:
    mask: Mask
    bags: dict[str, Bag]
    wordy: np.ndarray  # whether each feature of the frequent view is a word, and not a mark

    @classmethod
    def fit(
        cls, names: Iterable[str], segments: Sequence[Segment], sources: np.ndarray, seed: int
    ) -> tuple[Self, Sample]:
        """Learn features from the first segments, and count them in all.

        `sources` numbers the document of each segment that is learned from.
        """
        names, trained = sorted(set(names)), len(sources)
        with progress.task("features", len(names), "views") as advance, progress.listening(None):
            bags: dict[str, Bag] = {}
            mask = Mask.fit([segment.text for segment in segments[:trained]], seed)
            sample = Sample(segments, cls(mask, bags, np.zeros(0, bool)))
            for name in names:
                texts, options = sample.texts(name), VIEWS[name]
                bag = Bag(weighting="count", norm="none", lowercase=False, seed=seed, **options)
                rows = [bag._fit_rows(texts[:trained], owners=sources), bag._rows(texts[trained:])]
                bags[name], sample._counts[name] = bag, Rows.stacked(rows)
                advance(1)
        sample.views = views = cls(mask, bags, _are_words(bags))
        return views, sample

    def familiar(self, sample: Sample) -> np.ndarray:
        """The share of each segment's words that are frequent ones."""
        rates = sample.rates("frequent", self.width("frequent"))
        return rates.sums(rates.values * self.wordy.take(rates.columns))

    def names(self, view: str, texts: Sequence[str]) -> list[str]:
        """Name a view's features. A rare one has an empty name, unless one of the texts has it."""
        return self.bags[view]._names_in(self.mask(texts) if view == "masked" else texts)

    def width(self, view: str) -> int:
        return len(self.bags[view]._idf)

    def state(self) -> State:
        return {"mask": self.mask.state(), "bags": self.bags, "wordy": self.wordy.view(np.uint8)}

    @classmethod
    def restore(cls, state: State) -> Self:
        sound = all(isinstance(bag, Bag) and not bag.buckets for bag in state["bags"].values())
        require(sound, "a view is not a bag of named features")
        bags = state["bags"]
        wordy = state["wordy"] if "wordy" in state else _are_words(bags)  # formats 1 and 2
        wordy = checked(wordy.astype(bool), np.bool_, len(bags["frequent"]._idf))
        return cls(Mask.restore(state["mask"]), bags, wordy)


def _are_words(bags: dict[str, Bag]) -> np.ndarray:
    return np.array([name[0].isalnum() for name in bags["frequent"]._vocabulary.names])
