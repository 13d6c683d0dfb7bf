"""Passages that a text shares word for word with known documents."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from firth.text.keytable import hash_spans
from firth.text.tokenizer import Tokenizer

LEAST_WORDS = 8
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


class Overlap:
    def __init__(self, documents: Sequence[str]) -> None:
        shingles = [_distinct(_shingles(text)) for text in documents]
        hashes = np.concatenate([np.zeros(0, np.uint64), *shingles])
        order = np.argsort(hashes, kind="stable")
        self._hashes = hashes[order]
        self._owners = np.repeat(np.arange(len(shingles)), list(map(len, shingles)))[order]

    def matches(self, text: str) -> list[Match]:
        """Longest first. A passage that several documents hold is listed for each."""
        hashes = _shingles(text)
        lows = np.searchsorted(self._hashes, hashes)
        counts = np.searchsorted(self._hashes, hashes, "right") - lows
        hits = np.arange(counts.sum()) + np.repeat(lows - (np.cumsum(counts) - counts), counts)
        # One number for a document and a place, in which a passage is a run of successors.
        room = len(hashes) + 1
        keys = np.unique(self._owners[hits] * room + np.repeat(np.arange(len(hashes)), counts))
        starts = np.flatnonzero(np.diff(keys, prepend=-2) > 1)
        lengths = np.diff(starts, append=len(keys)) + LEAST_WORDS - 1
        runs = zip(keys[starts].tolist(), lengths.tolist(), strict=True)
        return sorted(
            (Match(key // room, key % room, n) for key, n in runs), key=lambda m: -m.words
        )


def doubts_of_copying(
    name: str, words: int, matches: Sequence[Match], known: Sequence[str]
) -> dict[str, str]:
    """A warning, if one of the known documents holds much of a text."""
    if not matches:
        return {}
    held = np.bincount([m.document for m in matches], [m.words for m in matches])
    source, share = known[int(held.argmax())], held.max() / words
    if share > 0.5:
        said = f"is also among the known texts, wholly or mostly, as {source}"
        return {"known": f"{name} {said}. An answer about it proves nothing."}
    if share > 0.2:
        said = f"shares {share:.0%} of its words with {source}, word for word"
        return {"copied": f"{name} {said}. That pulls the answer toward its author."}
    return {}
