"""From texts to the terms that are matched: plain words, and pairs of characters."""

import re
import unicodedata
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import regex
import Stemmer

from firth.core.strings import Strings, from_bytes, offsets_of, to_bytes
from firth.text.keytable import KeyTable, gathered, hash_spans
from firth.text.tokenizer import Tokenizer

LANGUAGES = tuple(Stemmer.algorithms())
RULES = 1  # raised whenever these rules change, so that saved postings are made again

_SPLITTER = Tokenizer(punctuation=False, whole_words=True)
_LANGUAGE_NAME = re.compile(
    r"(?:\+\+|#)(?<=(?<![A-Za-z\d_])[A-Za-z]\+\+)|#(?<=(?<![A-Za-z\d_])[A-Za-z]#)"
)
_ELISION = re.compile(
    r"^(?:[cdjlmnst]|(?:jus|lors|puis|quoi)?qu|(?:da|de|a|ne|su|que)ll|un|quest)'(?=[aeiouyh])"
    r"|(?<=\w)'s$"
)
# Latin and Greek accents, the dots of Russian's ё, and the vowel points of Hebrew and Arabic.
_ACCENT = re.compile(
    r"(?<=[a-zα-ω])[\u0300-\u036f]+|(?<=е)\u0308|[\u0591-\u05c7\u0640\u064b-\u065f\xad\u200c\u200d]"
)
_LETTERS = str.maketrans({"ı": "i", "ø": "o", "ł": "l", "đ": "d", "æ": "ae", "œ": "oe"})
_HANGUL = "\uac00-\ud7a3"
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3040-\u30ff\u3400-\u9fff\U00020000-\U000323af"
)
_RUNS = re.compile(f"([{_HANGUL}]+|[{_UNSPACED}]+)")
_WORD = regex.compile(rf"[{_UNSPACED}]|(?:(?![{_UNSPACED}])\w|(?<=\w)['’.](?=\w))+(?:\+\+|#)?")
_LONE_CHARACTER = 0.3  # its weight in a query, beside the pairs that it is in


class Terms(NamedTuple):
    """The terms of some texts. Each token is an index among the distinct `spellings`."""

    spellings: Strings  # in which one term may come several times
    weights: np.ndarray  # of each spelling, in a query
    tokens: np.ndarray
    offsets: np.ndarray  # text i has the tokens from offsets[i] to offsets[i + 1]


@dataclass(frozen=True)
class Analyzer:
    stem: str | None  # a language

    def terms(self, texts: Sequence[str]) -> Terms:
        """Each distinct word is analysed only once."""
        data, starts, ends, offsets = _SPLITTER.split(list(map(_spelled, texts)), normalized=True)
        words, new = KeyTable().add(hash_spans(data, starts, ends))
        distinct = _listed(gathered(data, starts[new], ends[new]))
        parts = [[(w, 1.0)] if w.isascii() and "'" not in w else _parts(w) for w in distinct]
        spellings = [term for own in parts for term, _ in own]
        if self.stem:
            spellings = Stemmer.Stemmer(self.stem, 0).stemWords(spellings)
        weights = np.array([weight for own in parts for _, weight in own], np.float32)
        if len(spellings) == len(parts):
            return Terms(_packed(spellings), weights, words, offsets)
        firsts = offsets_of(list(map(len, parts)))
        sizes = np.diff(firsts)[words]
        places = offsets_of(sizes)
        tokens = np.repeat(firsts[words] - places[:-1], sizes) + np.arange(places[-1])
        return Terms(_packed(spellings), weights, tokens, places[offsets])

    def matched(self, query: str, text: str) -> list[tuple[int, int]]:
        """Locate the words of a text that have a term of the query."""
        spans = [found.span() for found in _WORD.finditer(text)]
        found = self.terms([query, *(text[start:end] for start, end in spans)])
        spellings = list(found.spellings)
        asked, *words = (
            {spellings[i] for i in found.tokens[a:b]} for a, b in pairwise(found.offsets.tolist())
        )
        return [span for span, terms in zip(spans, words, strict=True) if terms & asked]

    def signature(self, sample: Sequence[str]) -> str:
        """A value that changes with these rules, the stemmer's version, or a sample's stems."""
        spellings = self.terms(sample).spellings
        checksum = zlib.crc32(to_bytes(" ".join(spellings)))
        return f"{RULES} {Stemmer.version() if self.stem else '-'} {checksum}"


def _listed(words: Strings) -> list[str]:
    """Decode words as one string, which is far quicker than a call for each. None holds a NUL."""
    return from_bytes(np.insert(words.data, words.offsets[1:], 0).tobytes()).split("\0")[:-1]


def _packed(words: list[str]) -> Strings:
    data = np.frombuffer(to_bytes("\0".join([*words, ""])), np.uint8)
    return Strings(data[data != 0], np.diff(np.flatnonzero(data == 0), prepend=-1) - 1)


def _spelled(text: str) -> str:
    """Give full-width letters their usual form, and make words of C++ and C#."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text)
    if "++" in text or "#" in text:
        return _LANGUAGE_NAME.sub(lambda sign: "_sharp " if sign[0] == "#" else "_plus ", text)
    return text


def _parts(word: str) -> list[tuple[str, float]]:
    """A word's terms, of which there is at least one, with their weights in a query."""
    found: list[tuple[str, float]] = []
    for i, run in enumerate(_RUNS.split(word)):
        if i % 2:
            found += _characters(run)
        elif run:
            bare = _ACCENT.sub("", unicodedata.normalize("NFD", run.casefold().translate(_LETTERS)))
            found.append((_ELISION.sub("", unicodedata.normalize("NFC", bare)) or run, 1))
    return found


def _characters(run: str) -> Iterator[tuple[str, float]]:
    """Pairs find words in scripts that do not mark them, and in Korean's, which adds endings."""
    yield from ((first + second, 1) for first, second in pairwise(run))
    lone = run[0] if "\uac00" <= run[0] <= "\ud7a3" else run
    yield from ((character, _LONE_CHARACTER if len(run) > 1 else 1) for character in lone)
