"""How like the training rows a text is, from no examples of anything else.

It goes by how much of the text's wording occurs in training, and in the class that the text is
given; by that class's score; and with an encoder, by the cosine to that class's centroid. Of the
texts, the model keeps only hashes of words.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from firth.classify.inputs import shown
from firth.classify.task import NEVER, Task
from firth.core.modelfile import State, checked, require
from firth.text.keytable import KeyTable
from firth.text.wordkeys import ANY_NUMBER, MIX, WordKeys, words_of
from firth.vectors.search import unit

_START, _END = 1500, 500  # characters of a long text that are looked at
_MOST_WORDS, _MOST_USES, _QUANTILES = 100_000, 200_000, 1000
_BATCH = 20_000
# A text is novel if it is less familiar than this, and lacks much of the usual known wording.
_STRANGE, _SOME_MISSING, _MUCH_MISSING, _MOST_NOVELTY = 0.03, 0.15, 0.5, 0.9
_WEIGHTS = 0.3, 1.0, 4.0, 2.0  # of known words, those known in the class, its score, the cosine


class Words(NamedTuple):
    """The hashes of the words in some texts, where all numbers count as one word."""

    keys: np.ndarray  # uint32
    owners: np.ndarray

    @classmethod
    def of(cls, texts: Sequence[Any]) -> Self:
        keys, numeric, owners = WordKeys.of(
            [t if isinstance(t, str) and len(t) <= _START else _ends(t) for t in texts]
        )
        keys[numeric] = ANY_NUMBER
        return cls((keys * MIX >> np.uint64(32)).astype(np.uint32), owners)

    @classmethod
    def distinct(cls, texts: Sequence[Any]) -> Self:
        """List each word of a text only once."""
        keys, owners = [], []
        for at in range(0, len(texts), _BATCH):
            part = cls.of(texts[at : at + _BATCH])
            both = np.sort((part.owners + at) << 32 | part.keys)
            both = both[np.diff(both, prepend=-1) != 0]
            keys.append(both.astype(np.uint32))
            owners.append((both >> 32).astype(np.int32))
        return cls(np.concatenate(keys), np.concatenate(owners))

    def spelled(self, place: int, texts: Sequence[Any]) -> str:
        text = texts[self.owners[place]]
        return words_of(_ends(text))[np.argmax(Words.of([text]).keys == self.keys[place])]

    def in_classes(self, classes: np.ndarray) -> np.ndarray:
        """Make a key for each word's use in its text's class."""
        return self.keys ^ (classes.astype(np.uint32) * np.uint32(0x9E3779B1))[self.owners]


class _Census(NamedTuple):
    """The commonest keys, how many rows have each, and the only group that does, if one."""

    keys: np.ndarray
    counts: np.ndarray
    sole: np.ndarray

    @classmethod
    def of(cls, keys: np.ndarray, groups: np.ndarray, most: int) -> Self:
        both = keys.astype(np.uint64) << np.uint64(32) | groups.astype(np.uint32)
        both.sort()
        keys, groups = (both >> np.uint64(32)).astype(np.uint32), both.astype(np.int32)
        firsts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1])[: len(keys)])
        counts = np.diff(firsts, append=len(keys))
        sole = np.where(groups[firsts] == groups[firsts + counts - 1], groups[firsts], -1)
        kept = np.sort(np.argsort(-counts, kind="stable")[:most])
        return cls(keys[firsts][kept], counts[kept], sole[kept])

    def find(self, keys: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Find each key's place; -1 if it would be unknown, had its group not been trained on."""
        places = _table(self.keys).find(_wide(keys))
        return np.where(np.append(self.sole, -1)[places] == groups, -1, places)


@dataclass(frozen=True)
class Familiarity:
    words: np.ndarray  # hashes
    idf: np.ndarray  # of each, and then of any other word
    uses: np.ndarray  # hashes of a word and a class
    factors: np.ndarray  # of the signals
    held_out: np.ndarray  # quantiles of the held-out rows' likeness
    new_words: float  # the share of their words that were unknown
    rows: int  # held out
    shares: np.ndarray  # of those that were given each class
    centroids: np.ndarray | None  # one a class; or one in all, unless the classes are exclusive
    known: float  # the held-out rows' median share of known wording; with 0, no text is novel

    @classmethod
    def fit(
        cls,
        texts: list[Any],
        words: Words,
        logits: np.ndarray,
        chosen: np.ndarray,
        task: Task,
        vectors: np.ndarray | None,
    ) -> tuple[Self, np.ndarray]:
        """Fit to the held-out rows' `logits` and `chosen` labels, and return their novelty too.

        A word that only a row's own group has counts as unknown to that row.
        """
        held, target = task.scored, task.target
        groups = np.unique(task.groups, return_inverse=True)[1].astype(np.int32)
        classes = target.matrix.argmax(axis=1) * target.exclusive
        every = _Census.of(words.keys, groups[words.owners], _MOST_WORDS)
        uses = _Census.of(
            words.in_classes(classes), groups[words.owners], _MOST_USES * target.exclusive
        )
        idf = (1 + np.log((1 + len(texts)) / (1 + np.append(every.counts, 0)))).astype(np.float16)

        own = Words.of([texts[i] for i in held])
        known = every.find(own.keys, groups[held][own.owners])
        used = uses.find(own.in_classes(logits.argmax(axis=1)), groups[held][own.owners])
        signals, centroids = _signals(own, idf[known], known >= 0, used >= 0, logits), None
        if vectors is not None:
            centroids, cosines = _fit_centroids(vectors, classes, task, held, logits)
            signals.append(cosines)
        # Between few classes, a low score says that a text is hard, not that it is strange.
        many = min(1, (target.classes - 2) / 8) * target.exclusive
        weights = np.array(_WEIGHTS) * [1, target.exclusive, many, 1]
        factors = weights[: len(signals)] / (np.std(signals, axis=1) + 0.02)
        quantiles = np.quantile(factors @ signals, np.linspace(0, 1, min(len(held), _QUANTILES)))
        familiar = cls(
            every.keys,
            idf,
            uses.keys,
            factors,
            quantiles,
            _share(known < 0),
            len(chosen),
            chosen.mean(axis=0),
            centroids,
            float(np.median(signals[0])),
        )
        return familiar, familiar._rated(signals)[1]

    def rate(
        self, texts: list[Any], logits: np.ndarray, vectors: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each text's familiarity and its novelty.

        Familiarity is the share of held-out rows that were less like the training rows. Novelty
        is the share of the text's probabilities that should be the priors.
        """
        words = Words.of(texts)
        known = self.find(words)
        used = self._tables[1].find(_wide(words.in_classes(logits.argmax(axis=1)))) >= 0
        signals = _signals(words, self._idf[known], known >= 0, used, logits)
        if self.centroids is not None and vectors is not None:
            signals.append(_cosines(vectors, self.centroids, logits))
        return self._rated(signals)

    def _rated(self, signals: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        likeness = self.factors @ signals
        # Many texts can tie, as when every word is known. Each is above half of its equals.
        below, up_to = (np.searchsorted(self.held_out, likeness + x) for x in (-1e-6, 1e-6))
        familiarity = (below + up_to) / (2 * len(self.held_out))
        missing = 1 - signals[0] / self.known if self.known else np.zeros(len(likeness))
        strange = np.interp(familiarity, [_STRANGE / 2, _STRANGE], [_MOST_NOVELTY, 0])
        return familiarity, strange * np.interp(missing, [_SOME_MISSING, _MUCH_MISSING], [0, 1])

    def find(self, words: Words) -> np.ndarray:
        """Find each word's place among the known ones, or -1."""
        return self._tables[0].find(_wide(words.keys))

    @cached_property
    def _tables(self) -> tuple[KeyTable, KeyTable]:
        return _table(self.words), _table(self.uses)

    @cached_property
    def _idf(self) -> np.ndarray:
        return self.idf.astype(float)

    def state(self) -> State:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @classmethod
    def restore(cls, state: State, classes: int) -> Self:
        words, uses = (checked(state[name], np.uint32, None) for name in ("words", "uses"))
        idf = checked(state["idf"], np.float16, len(words) + 1)
        if (centroids := state.get("centroids")) is not None:
            count = len(checked(centroids, np.float16, None, None))
            require(count in (1, classes), "its centroids are not its classes'")
        factors = checked(state["factors"], np.float64, len(_WEIGHTS) - (centroids is None))
        require(
            len(held_out := checked(state["held_out"], np.float64, None)), "it has no quantiles"
        )
        return cls(
            words,
            idf,
            uses,
            factors,
            held_out,
            float(state["new_words"]),
            int(state["rows"]),
            checked(state["shares"], np.float64, classes),
            centroids,
            float(state.get("known", 0)),  # format 2 has none
        )


def _signals(
    words: Words, idf: np.ndarray, known: np.ndarray, used: np.ndarray, logits: np.ndarray
) -> list[np.ndarray]:
    total, *sums = (np.bincount(words.owners, idf * x, len(logits)) for x in (1, known, used))
    return [*(part / np.maximum(total, 1e-9) for part in sums), logits.max(axis=1)]


def _fit_centroids(
    vectors: np.ndarray, classes: np.ndarray, task: Task, held: np.ndarray, logits: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Find the centroids, and each held-out row's cosine to one made without its fold."""
    from scipy.sparse import csr_array

    shape = task.target.classes if task.target.exclusive else 1, len(classes)

    def without(split: int) -> np.ndarray:
        members = csr_array((task.trains(split), (classes, np.arange(len(classes)))), shape)
        return unit(members @ vectors).astype(np.float16)

    cosines = np.zeros(len(held))
    for fold in task.splits[1:]:
        own = task.folds[held] == fold
        cosines[own] = _cosines(vectors[held[own]], without(fold), logits[own])
    return without(NEVER), cosines


def _cosines(vectors: np.ndarray, centroids: np.ndarray, logits: np.ndarray) -> np.ndarray:
    chosen = centroids if len(centroids) == 1 else centroids[logits.argmax(axis=1)]
    return (vectors * chosen).sum(axis=1)


def _ends(row: Any) -> str:
    text = shown(row, " ")
    return text if len(text) <= _START + _END else f"{text[:_START]} {text[-_END:]}"


def _wide(keys: np.ndarray) -> np.ndarray:
    wide = (keys + np.uint64(1)) * MIX
    return wide ^ wide >> np.uint64(32)


def _table(keys: np.ndarray) -> KeyTable:
    table = KeyTable(len(keys))
    table.add(_wide(keys))
    return table


def _share(marks: np.ndarray) -> float:
    return float(marks.mean()) if len(marks) else 0.0
