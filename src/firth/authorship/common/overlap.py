"""Passages that a text shares word for word with known documents."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from firth.core.modelfile import State, checked, checked_indices
from firth.text.keytable import hash_spans
from firth.text.tokenizer import Tokenizer

LEAST_WORDS = 8
_SKETCHED = 8  # a sketch has one run in so many
_WORDS = Tokenizer(punctuation=False)
_MIX = np.uint64(0x9E3779B97F4A7C15)


class Match(NamedTuple):
    document: int
    first: int  # the number of words before it in the text
    words: int


def _shingles(text: str) -> np.ndarray:
    """A hash of each run of `LEAST_WORDS` words, whatever their case and punctuation."""
    words = hash_spans(*_WORDS.split([text], normalized=True)[:3])
    hashes = np.zeros(max(0, len(words) - LEAST_WORDS + 1), np.uint64)
    for at in range(LEAST_WORDS):
        hashes = hashes * _MIX + words[at : at + len(hashes)]
    return hashes


def _distinct(hashes: np.ndarray) -> np.ndarray:
    hashes = np.sort(hashes)  # many times quicker than np.unique, which hashes them again
    return hashes[np.append(True, hashes[1:] != hashes[:-1])[: len(hashes)]]


def _sampled(text: str) -> np.ndarray:
    """Pick runs by their hash, so that any text with a run picks it or passes over it alike."""
    hashes = _shingles(text) * _MIX
    return _distinct(hashes[hashes < 2**64 // _SKETCHED] >> np.uint64(24)).astype(np.uint32)


@dataclass(frozen=True)
class Sketch:
    """A sample of the runs of words in some documents, too sparse to chain back into text."""

    hashes: np.ndarray
    owners: np.ndarray

    @classmethod
    def of(cls, documents: Sequence[str]) -> Self:
        own = list(map(_sampled, documents))
        hashes = np.concatenate(own)
        owners = np.repeat(np.arange(len(own), dtype=np.int32), list(map(len, own)))
        order = np.argsort(hashes, kind="stable")
        return cls(hashes[order], owners[order])

    def shares(self, text: str) -> np.ndarray:
        """Estimate the share of a text that each document holds."""
        hashes = _sampled(text)
        return np.bincount(self.owners[_hits(self.hashes, hashes)[0]]) / max(len(hashes), 1)

    @classmethod
    def restore(cls, state: State, documents: int) -> Self:
        hashes = checked(state["hashes"], np.uint32, None)
        return cls(hashes, checked_indices(state["owners"], documents, len(hashes)))


def _hits(known: np.ndarray, hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find every place of some hashes among sorted ones, and how many places each has."""
    lows = np.searchsorted(known, hashes)
    counts = np.searchsorted(known, hashes, "right") - lows
    return np.arange(counts.sum()) + np.repeat(lows - (np.cumsum(counts) - counts), counts), counts


class Overlap:
    """Every run of words in documents whose texts are at hand."""

    def __init__(self, documents: Sequence[str]) -> None:
        shingles = [_distinct(_shingles(text)) for text in documents]
        hashes = np.concatenate([np.zeros(0, np.uint64), *shingles])
        order = np.argsort(hashes, kind="stable")
        self._hashes = hashes[order]
        self._owners = np.repeat(np.arange(len(shingles)), list(map(len, shingles)))[order]

    def matches(self, text: str) -> list[Match]:
        """List shared passages, longest first. One in several documents is listed for each."""
        hashes = _shingles(text)
        hits, counts = _hits(self._hashes, hashes)
        # One number for a document and a place, in which a passage is a run of successors.
        room = len(hashes) + 1
        keys = np.unique(self._owners[hits] * room + np.repeat(np.arange(len(hashes)), counts))
        starts = np.flatnonzero(np.diff(keys, prepend=-2) > 1)
        lengths = np.diff(starts, append=len(keys)) + LEAST_WORDS - 1
        runs = zip(keys[starts].tolist(), lengths.tolist(), strict=True)
        return sorted(
            (Match(key // room, key % room, n) for key, n in runs), key=lambda m: -m.words
        )

    def shares(self, text: str) -> np.ndarray:
        """Return the share of a text that each document holds."""
        documents, _, words = np.array(self.matches(text), int).reshape(-1, 3).T
        return np.bincount(documents, words) / max(len(_WORDS.split([text]).starts), 1)


def doubts_of_copying(name: str, shares: np.ndarray, known: Sequence[str]) -> dict[str, str]:
    """Warn if one of the known documents holds a large share of a text."""
    if not len(shares):
        return {}
    source, share = known[int(shares.argmax())], shares.max()
    if share > 0.5:
        said = f"is also among the known texts, wholly or mostly, as {source}"
        return {"known": f"{name} {said}. An answer about it proves nothing."}
    if share > 0.2:
        said = f"shares about {share:.0%} of its words with {source}, word for word"
        return {"copied": f"{name} {said}. That pulls the answer toward its author."}
    return {}
