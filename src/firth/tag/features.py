"""What the linear tagger knows of each word: its spelling, and the words around it.

Features are 64-bit keys, worked out for all the distinct words at once. They are part of the file
format: a saved tagger finds its weights by them.
"""

import unicodedata
from collections.abc import Callable, Iterator

import numpy as np

from firth.core.strings import offsets_of
from firth.text.words import Words

_ODD, _SHIFT = np.uint64(0x9E3779B97F4A7C15), np.uint64(29)
_REACH = 2
_SHAPES = {"Lu": "A", "Lt": "A", "Ll": "a", "Lm": "x", "Lo": "x", "Mn": "x", "Mc": "x", "Nd": "0"}


def _template(text: str) -> list[tuple[str, int]]:
    return [(name, int(place)) for name, place in (part.split("@") for part in text.split())]


TEMPLATES = [
    _template(text)
    for text in [
        "bias@0", "word@0", "lower@0", "shape@0", "length@0 shape@0",
        "prefix1@0", "prefix2@0", "prefix3@0", "prefix4@0",
        "suffix1@0", "suffix2@0", "suffix3@0", "suffix4@0", "suffix5@0",
        "lower@-2", "lower@-1", "lower@1", "lower@2",
        "shape@-2", "shape@-1", "shape@1", "shape@2",
        "suffix2@-1", "suffix2@1", "suffix3@-1", "suffix3@1",
        "lower@-1 lower@0", "lower@0 lower@1", "lower@-2 lower@-1", "lower@1 lower@2",
        "lower@-1 shape@0", "shape@0 lower@1", "lower@-1 suffix2@0", "suffix2@0 lower@1",
        "lower@0 suffix2@1", "shape@-1 shape@0 shape@1",
    ]
]  # fmt: skip


def feature_keys(
    words: Words, look_up: Callable[[np.ndarray], np.ndarray] = np.asarray
) -> Iterator[np.ndarray]:
    """Yield every token's key for each template in turn, or what `look_up` makes of it."""
    edges = np.array([1, 2], np.uint64)
    traits = {name: np.concatenate([keys, edges]) for name, keys in _traits(words.distinct).items()}
    ids = {place: words.around(place) for place in range(-_REACH, _REACH + 1)}
    for number, ((name, place), *others) in enumerate(TEMPLATES):
        keys = _mixed(np.uint64(number + 1), traits[name])
        if not others:  # then each distinct word need be looked up only once
            yield look_up(keys).take(ids[place])
            continue
        keys = keys.take(ids[place])
        for name, place in others:
            keys = _mixed(keys, traits[name].take(ids[place]))
        yield look_up(keys)


def _mixed(keys: np.ndarray | np.uint64, more: np.ndarray) -> np.ndarray:
    mixed = more * _ODD
    mixed ^= keys
    mixed *= _ODD
    mixed ^= mixed >> _SHIFT
    return mixed


def _traits(words: list[str]) -> dict[str, np.ndarray]:
    """A key for each word, by name of trait. No word is empty."""
    offsets = offsets_of([len(word) for word in words])
    starts, ends, lengths = offsets[:-1], offsets[1:], np.diff(offsets)
    codes = np.frombuffer("".join(words).encode("utf-32-le", "surrogatepass"), "<u4")
    present = np.flatnonzero(np.bincount(codes))
    tables = np.zeros((2, present.max(initial=0) + 1), np.uint64)
    for code in present.tolist():
        letter = chr(code)
        shape = _SHAPES.get(unicodedata.category(letter), letter)
        tables[:, code] = ord("0" if shape == "0" else letter.lower()[0]), ord(shape)
    lower, shapes = tables[:, codes]

    def whole(letters: np.ndarray, counted: np.ndarray) -> np.ndarray:
        places = np.cumsum(counted, dtype=np.uint64)
        places -= np.repeat(places[starts], lengths)
        return np.add.reduceat(_mixed(places << np.uint64(32), letters) * counted, starts)

    every, changes = np.ones(len(codes), bool), shapes != np.roll(shapes, 1)
    changes[starts] = True
    traits = {
        "bias": np.zeros(len(words), np.uint64),
        "word": whole(codes.astype(np.uint64), every),
        "lower": whole(lower, every),
        "shape": whole(shapes, changes),  # as in Aa for Madrid, and 0.0 for 3.14
        "length": np.minimum(lengths, 8).astype(np.uint64),
    }
    prefix = suffix = traits["bias"]
    for n in range(1, 6):
        prefix = _mixed(prefix, lower.take(starts + n - 1, mode="clip") * (lengths >= n))
        suffix = _mixed(suffix, lower.take(ends - n, mode="clip") * (lengths >= n))
        traits |= {f"prefix{n}": prefix, f"suffix{n}": suffix}
    return traits
