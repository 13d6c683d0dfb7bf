"""Near-duplicates: texts that share four fifths of their words and pairs of words.

Case, punctuation and the values of numbers do not count, nor does a footer that many texts share.
Candidates are found by MinHash in about linear time, and then compared exactly.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from firth.core.strings import Strings, offsets_of
from firth.text.keytable import hash_strings
from firth.text.sequences import Sequences
from firth.text.wordkeys import ANY_NUMBER, MIX, WordKeys

_JACCARD = 0.8
_HASHES, _BAND = 32, 4
_LEAST_AGREEING = 19  # hashes, for an exact comparison to be worth its time
_SKETCHES_AGREEING = 27  # where there is nothing else to go by
_LEAST_WORDS = 3  # with fewer besides its numbers, the numbers are what a text says
_BOILERPLATE = 4  # times as many texts have such a sentence as have the text's rarest
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\d]+")
_SENTENCE_END = re.compile(r"\n\s*|(?<=[.!?])\s+|(?<=[。！？])")
_BATCH_CHARACTERS, _BATCH_SHINGLES = 1 << 20, 1 << 21
_FACTORS = (np.arange(1, _HASHES + 1, dtype=np.uint64) ** 3 * MIX >> np.uint64(32)).astype("u4") | 1


class Shingled:
    def __init__(self, texts: Sequence[str]) -> None:
        texts = _without_boilerplate(texts)
        ends = np.cumsum(np.fromiter(map(len, texts), int, len(texts)) + 8)
        cuts = [0, *(np.flatnonzero(np.diff(ends // _BATCH_CHARACTERS)) + 1).tolist(), len(texts)]
        parts = [_shingles(texts[a:b]) for a, b in pairwise(cuts)]
        self._minima = np.vstack(list(map(_minima, parts)))
        lengths = np.concatenate([part.lengths for part in parts])
        self._shingles = Sequences(
            np.concatenate([part.ids for part in parts]), offsets_of(lengths)
        )

    def groups(self) -> np.ndarray:
        """Find, for each text, the first that it is a near-duplicate of, directly or through
        others.
        """
        roots = np.arange(len(self._minima))
        bands = [_key(self._minima[:, at : at + _BAND]) for at in range(0, _HASHES, _BAND)]
        for band, following in zip(bands, [*bands[1:], bands[0]], strict=True):
            for left, right in _neighbours(band, following):
                apart = roots[left] != roots[right]
                left, right = self._alike(left[apart], right[apart])
                roots = _united(roots, left, right)
        return roots

    def is_near(self, text: int, others: list[int]) -> bool:
        """Whether a text is itself a near-duplicate of any of the others."""
        return bool(others and len(self._alike(np.full(len(others), text), np.array(others))[0]))

    def sketches(self) -> np.ndarray:
        """Sixteen bytes for each text, by which `resembling` can know it again."""
        nibbles = (self._minima * _FACTORS[0] >> 28).astype(np.uint8)
        return nibbles[:, ::2] << 4 | nibbles[:, 1::2]

    def _alike(self, left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        lengths, alike = self._shingles.lengths, np.zeros(len(left), bool)
        sizes = lengths[left] + lengths[right]
        for part in np.array_split(np.arange(len(left)), sizes.sum() // _BATCH_SHINGLES + 1):
            agreeing = (self._minima[left[part]] == self._minima[right[part]]).sum(axis=1)
            part = part[agreeing >= _LEAST_AGREEING]
            rows, pairs = np.append(left[part], right[part]), np.tile(np.arange(len(part)), 2)
            keys = np.sort(np.repeat(pairs, lengths[rows]) << 32 | self._shingles.take(rows).ids)
            shared = np.bincount(keys[1:][keys[1:] == keys[:-1]] >> 32, minlength=len(part))
            alike[part] = shared >= _JACCARD * (sizes[part] - shared)
        return left[alike], right[alike]


def resembling(sketches: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Whether each text is probably a near-duplicate of a known one."""
    found = np.zeros(len(sketches), bool)
    for shift in range(0, 16 if len(known) else 0, 2):
        ours, theirs = (_key(np.roll(x, shift, axis=1)[:, :4]) for x in (sketches, known))
        order = np.argsort(theirs)
        firsts = np.searchsorted(theirs[order], ours)
        for step in range(4):
            different = sketches ^ known[order[np.minimum(firsts + step, len(known) - 1)]]
            found |= ((different < 16).sum(1) + (different & 15 == 0).sum(1)) >= _SKETCHES_AGREEING
    return found


def _without_boilerplate(texts: Sequence[str]) -> list[str]:
    """Leave out of each text the sentences that are far commoner than its own."""
    split = {text: _SENTENCE_END.split(text) for text in texts if len(text) > 100}
    counts = Counter(sentence for sentences in split.values() for sentence in set(sentences))
    bodies = {}
    for text, sentences in split.items():
        if max(map(counts.__getitem__, sentences)) >= _BOILERPLATE:
            wordy = (s for s in sentences if len(_WORD.findall(s)) >= _LEAST_WORDS)
            rarest = min(map(counts.__getitem__, wordy), default=len(split))
            bodies[text] = " ".join(s for s in sentences if counts[s] < _BOILERPLATE * rarest)
    return [bodies.get(text, text) for text in texts]


def _shingles(texts: Sequence[str]) -> Sequences:
    """List each text's distinct words and pairs. A text with no words stands for itself."""
    keys, numeric, owners = WordKeys.of(texts)
    wordy = np.bincount(owners[~numeric], minlength=len(texts)) >= _LEAST_WORDS
    keys[numeric & wordy[owners]] = ANY_NUMBER
    inside = owners[1:] == owners[:-1]
    bare = np.flatnonzero(np.bincount(owners, minlength=len(texts)) == 0)
    whole = hash_strings(Strings.of(texts[i].strip() for i in bare.tolist()))
    keys = np.concatenate([keys, (keys[:-1] * MIX ^ keys[1:])[inside], whole])
    owners = np.concatenate([owners, owners[1:][inside], bare])
    every = np.sort(owners << 32 | (keys * MIX >> np.uint64(32)).astype(np.int64))
    every = every[np.diff(every, prepend=-1) != 0]
    return Sequences(every.astype(np.uint32), np.searchsorted(every >> 32, range(len(texts) + 1)))


def _minima(shingles: Sequences) -> np.ndarray:
    starts = shingles.offsets[:-1]
    return np.stack([np.minimum.reduceat(shingles.ids * f, starts) for f in _FACTORS], axis=1)


def _key(columns: np.ndarray) -> np.ndarray:
    key = np.zeros(len(columns), np.uint64)
    for column in columns.T:
        key = (key ^ column) * MIX
    return key


def _neighbours(band: np.ndarray, following: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Pair each text with the one before it in its bucket, and then with the bucket's first."""
    order = np.lexsort((following, band))
    later = np.flatnonzero(band[order][1:] == band[order][:-1]) + 1
    yield order[later - 1], order[later]
    yield order[np.searchsorted(band[order], band[order[later]])], order[later]


def _united(roots: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    while (roots[left] != roots[right]).any():
        low, high = np.sort([roots[left], roots[right]], axis=0)
        np.minimum.at(roots, high, low)
        while (roots[roots] != roots).any():
            roots = roots[roots]
    return roots
