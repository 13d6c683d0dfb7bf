"""The features of a pair of texts: what the two share, and what only one has."""

import zlib
from collections.abc import Iterator
from functools import reduce
from itertools import pairwise

import numpy as np

from firth.classify.features.fields import ramps
from firth.core.strings import offsets_of
from firth.encode.bag import Bag
from firth.encode.rows import Rows
from firth.text.wordkeys import words_of

_BUCKETS, _MOST_CROSSED = 1 << 16, 30
_KNOTS = np.linspace(0, 1, 7)
_LENGTHS = {"difference": 0.5, "shared": 0.5, "edits": 1.0, "overlap": 0.35}


def pair_rows(bag: Bag, lefts: list[str], rights: list[str]) -> Rows:
    """Make the features of pairs, whose first columns are the bag's."""
    left, right = (bag._rows(texts).to_scipy() for texts in (lefts, rights))
    words = [list(map(words_of, texts)) for texts in (lefts, rights)]
    distinct = list({word for side in words for text in side for word in text})
    idf = np.append(bag._idf, bag._idf.max())[bag._vocabulary.find(distinct)]  # unknown is rarest
    known = dict(zip(distinct, idf.tolist(), strict=True))

    def weights(words: list[str]) -> dict[str, float]:
        return {word: known[word] for word in words}

    overlaps = np.array(
        [list(_overlaps(a, b, weights(a), weights(b))) for a, b in zip(*words, strict=True)]
    )
    overlaps[[not (a or b) for a, b in zip(*words, strict=True)]] = np.nan
    parts = [
        Rows.of(abs(left - right) * _LENGTHS["difference"]),
        Rows.of(left.minimum(right) * _LENGTHS["shared"]),
        _edits(*words),
        *(ramps(column, _KNOTS, _LENGTHS["overlap"]) for column in overlaps.T),
    ]
    return reduce(Rows.beside, parts)


def encoded_rows(left: np.ndarray, right: np.ndarray) -> Rows:
    """Make the features of pairs of unit vectors."""
    cosines = np.where(left.any(axis=1), (left * right).sum(axis=1), np.nan)
    parts = np.hstack([np.abs(left - right) / 2, left * right * left.shape[1] ** 0.5 / 4])
    return Rows.of(parts).beside(ramps(cosines, _KNOTS, 2.0))


def _overlaps(
    left: list[str], right: list[str], a: dict[str, float], b: dict[str, float]
) -> Iterator[float]:
    """Yield measures from 0 to 1, which unlike the bag count words that training never saw."""
    shared = sum(weight for word, weight in a.items() if word in b)
    yield shared / (sum(a.values()) or 1)
    yield shared / (sum(b.values()) or 1)
    yield _dice(set(left), set(right))
    yield _dice(*(set(pairwise(words)) for words in (left, right)))
    spelled = {word: _trigrams(word) for word in a | b}
    yield _dice(*(set().union(*map(spelled.__getitem__, words)) for words in (a, b)))
    aligned = [_aligned(a, b, spelled), _aligned(b, a, spelled)]
    yield from (*aligned, min(aligned))
    numbers = [{word for word in words if word[0].isdigit()} for words in (a, b)]
    yield _dice(*numbers) if any(numbers) else np.nan
    yield len(left) / (len(left) + len(right) or 1)
    yield 1 - 10 / (10 + len(left) + len(right))
    yield 1 - 20 / (20 + sum(a.values()) + sum(b.values()) - 2 * shared)


def _aligned(own: dict[str, float], other: dict[str, float], spelled: dict[str, set[str]]) -> float:
    """Measure how much of one text has a word spelled much the same in the other."""
    rest = [spelled[word] for word in other if word not in own][:_MOST_CROSSED]
    total = 0.0
    for word, weight in own.items():
        best = 1 if word in other else max((_dice(spelled[word], x) for x in rest), default=0)
        total += weight * min(1, 1.5 * best) * (best > 0.35)
    return total / (sum(own.values()) or 1)


def _dice(left: set, right: set) -> float:
    return 2 * len(left & right) / (len(left) + len(right) or 1)


def _trigrams(word: str) -> set[str]:
    return {f" {word} "[i : i + 3] for i in range(len(word))}


def _edits(lefts: list[list[str]], rights: list[list[str]]) -> Rows:
    """Hash the words that only one text has; and if those are few, each with the other's."""
    rows = []
    for left, right in zip(lefts, rights, strict=True):
        lost, gained = set(left) - set(right), set(right) - set(left)
        edits = [f"-{word}" for word in lost] + [f"+{word}" for word in gained]
        # "not" means one thing if it is the whole difference, and another among much else.
        level = 4 * len(edits) // (len(left) + len(right) or 1)
        edits += [f"{level}{word}" for word in lost | gained]
        if len(lost) * len(gained) <= _MOST_CROSSED:
            edits += [f"{a} {b}" for a in lost for b in gained]
        rows.append(
            sorted({zlib.crc32(edit.encode(errors="replace")) % _BUCKETS for edit in edits})
        )
    sizes = np.array(list(map(len, rows)), int)
    values = np.repeat(_LENGTHS["edits"] / np.sqrt(sizes + 2), sizes).astype(np.float32)
    return Rows(
        offsets_of(sizes), np.array([i for r in rows for i in r], np.int32), values, _BUCKETS
    )
