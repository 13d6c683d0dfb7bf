"""Cutting raw text into words the way that a model's training sentences were cut."""

from collections.abc import Container
from itertools import pairwise

import numpy as np

from firth.text.sentences import sentence_starts
from firth.text.tokenizer import Tokenizer

Offsets = list[tuple[int, int]]

_MOST_JOINED = 8


def sentences_of(text: str, known: Container[str]) -> list[Offsets]:
    """The character offsets of each sentence's words."""
    words = [part for word in _joined(text, known) for part in _parted(text, *word, known)]
    cuts = np.searchsorted([start for start, _ in words], sentence_starts(text)).tolist()
    return [words[a:b] for a, b in pairwise([*cuts, len(words)]) if a < b]


def _is_known(word: str, known: Container[str]) -> bool:
    return word in known or word.lower().replace("’", "'") in known


def _joined(text: str, known: Container[str]) -> Offsets:
    """Tokens that touch are one word if it is known, as U.S. or e-mail may be."""
    tokens, words, at = Tokenizer().locate(text), [], 0
    while at < len(tokens):
        start, last, ahead = tokens[at][0], at, at + 1
        while (
            ahead < min(at + _MOST_JOINED, len(tokens)) and tokens[ahead - 1][1] == tokens[ahead][0]
        ):
            last = ahead if _is_known(text[start : tokens[ahead][1]], known) else last
            ahead += 1
        words.append((start, tokens[last][1]))
        at = last + 1
    return words


def _parted(text: str, start: int, end: int, known: Container[str]) -> Offsets:
    """An unknown word is two if the part with its apostrophe is known, as n't or l' may be."""
    word = text[start:end].replace("’", "'")
    if (mark := word.rfind("'")) > 0 and not _is_known(word, known):
        for cut, part in (
            (mark - 1, word[mark - 1 :]),
            (mark, word[mark:]),
            (mark + 1, word[: mark + 1]),
        ):
            if 0 < cut < len(word) and _is_known(part, known):
                return [(start, start + cut), (start + cut, end)]
    return [(start, end)]
