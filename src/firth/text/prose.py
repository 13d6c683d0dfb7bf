"""Running text as sentences of words, whether it comes raw or already tokenized."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from firth.core.strings import offsets_of
from firth.text.splitting import sentences_of
from firth.text.tokenizer import Tokenizer

_SAMPLE = 2000  # lines
_MANY_DOCUMENTS = 20
_ROW_WORDS = 2000
_ATTACHED = re.compile(r"[^\W\d_]{2}[,:!?](?!\S)|[^\W\d_]{5}\.$", re.MULTILINE)
_STOP = re.compile(r"(?<= [.!?。]) (?![\"')\]])")
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}。，、！？]"


@dataclass(frozen=True)
class Style:
    tokenized: bool  # whether spaces already set every token apart
    lowercase: bool  # whether case is folded

    @classmethod
    def of(cls, lines: Sequence[str], tokens: str = "auto", lowercase: bool | None = None) -> Self:
        """Take the style from the options; or where they leave it open, from the text."""
        sample = "\n".join(line[:2000] for line in lines[:: len(lines) // _SAMPLE + 1])
        pieces = sample.split()
        if tokens == "auto":
            spaced = len(Tokenizer()(sample)) < 1.5 * len(pieces)
            bare = len(_ATTACHED.findall(sample)) <= len(pieces) / 500
            tokens = "spaces" if spaced and bare else "words"
        if lowercase is None:
            lowercase = sum(len(p) > 1 and p.istitle() for p in pieces) <= len(pieces) / 1000
        return cls(tokens == "spaces", lowercase)

    @property
    def options(self) -> dict[str, object]:
        return {"tokens": "spaces" if self.tokenized else "words", "lowercase": self.lowercase}

    @property
    def tokenizer(self) -> Tokenizer:
        """The tokenizer for a vocabulary, which spells words and says how they were split."""
        return Tokenizer(self.lowercase, spaces_only=self.tokenized)

    def sentences(self, line: str) -> list[list[str]]:
        if self.tokenized:
            return [words for part in _STOP.split(line) if (words := part.split())]
        return [[line[a:b] for a, b in spans] for spans in sentences_of(line, ())]

    def words(self, line: str) -> list[str]:
        return [word for sentence in self.sentences(line) for word in sentence]


def rows_of_words(documents: Sequence[Sequence[str]], offsets: np.ndarray) -> np.ndarray:
    """Tell which row each word of running text is in, given where each line's words start.

    A row is a document, or a line if there are few documents. A long one counts as several.
    """
    if len(documents) >= _MANY_DOCUMENTS:
        offsets = offsets[offsets_of([len(lines) for lines in documents])]
    places = np.arange(offsets[-1]) - np.repeat(offsets[:-1], np.diff(offsets))
    return np.cumsum(places % _ROW_WORDS == 0)


def joined(words: Sequence[str], tokenized: bool) -> str:
    """Words as text: with a space between all, or as they would be typed."""
    text = " ".join(words)
    if tokenized:
        return text
    import regex

    gaps = rf" (?=[.,;:!?%…)\]}}”])|(?<=[(\[{{¿¡„]) |(?<={_UNSPACED}) | (?={_UNSPACED})"
    return regex.sub(r"(?<=\w) - (?=\w)", "-", regex.sub(gaps, "", text))
