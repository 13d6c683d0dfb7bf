"""The tokenizer: immutable, right for any script, and saved with each model.

A word is a run of letters, digits and combining marks, with apostrophes between letters (don't)
and points between digits (3.14). In scripts written without spaces, each character is a token.
"""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cache
from typing import NamedTuple, Self

import numpy as np

from firth import kernels
from firth.core.modelfile import State, require
from firth.core.strings import Strings, from_bytes, offsets_of, to_bytes

_LAST_CODE_POINT = 0x33480  # past the last letter, which is in plane 3


class Spans(NamedTuple):
    """The tokens of some texts, as spans of one run of UTF-8."""

    data: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    offsets: np.ndarray  # text i has the tokens from offsets[i] to offsets[i + 1]


@dataclass(frozen=True)
class Tokenizer:
    lowercase: bool = True
    punctuation: bool = True  # whether each mark is a token, or is left out
    spaces_only: bool = False  # split at white space and nowhere else
    phrases: frozenset[tuple[str, str]] = frozenset()  # pairs that become one token
    whole_words: bool = False  # whether words are known even in scripts without spaces
    folds_dotted_i: bool = True  # whether lower case makes İ an i, with no second dot above it

    def __call__(self, text: str) -> list[str]:
        return self.tokenize([text])[0]

    def tokenize(self, texts: Sequence[str]) -> list[list[str]]:
        """Each text's tokens, normalized and with phrases joined."""
        data, starts, ends, offsets = self.split(texts, normalized=True)
        raw = data.tobytes()
        words = [from_bytes(raw[a:b]) for a, b in zip(starts.tolist(), ends.tolist(), strict=True)]
        return [self.join(words[offsets[i] : offsets[i + 1]]) for i in range(len(texts))]

    def locate(self, text: str) -> list[tuple[int, int]]:
        """The character offsets of each token in the text as given, before phrases are joined."""
        text = text.encode("utf-8", "replace").decode()  # one character for each lone surrogate
        data, starts, ends, _ = self.split([text])
        characters = offsets_of(data & 0xC0 != 0x80)
        return list(zip(characters[starts].tolist(), characters[ends].tolist(), strict=True))

    def normalize(self, text: str) -> str:
        """One spelling for what looks the same. It moves no token's boundaries."""
        if self.lowercase:
            text = text.lower()
        if text.isascii():
            return text
        text = unicodedata.normalize("NFC", text if self.spaces_only else text.replace("’", "'"))
        if self.lowercase and self.folds_dotted_i and "i\u0307" in text:
            return unicodedata.normalize("NFC", text.replace("i\u0307", "i"))
        return text

    def normalize_all(self, words: Strings) -> Strings:
        if not words.data.all() or not len(words):
            return Strings.of(map(self.normalize, words))
        # As one string with a NUL after each word, which is far quicker than a call for each.
        whole = np.insert(words.data, words.offsets[1:], 0).tobytes()
        data = np.frombuffer(to_bytes(self.normalize(from_bytes(whole))), np.uint8)
        return Strings(data[data != 0], np.diff(np.flatnonzero(data == 0), prepend=-1) - 1)

    def split(self, texts: Sequence[str], *, normalized: bool = False) -> Spans:
        """The tokens of many texts at once. NUL, which counts as white space, keeps them apart."""
        whole = "\0".join(texts)
        if any("\0" in text for text in texts):
            whole = "\0".join(text.replace("\0", " ") for text in texts)
        data = np.frombuffer(
            bytearray(to_bytes(self.normalize(whole) if normalized else whole)), np.uint8
        )
        starts, ends = np.empty(len(data), np.int64), np.empty(len(data), np.int64)
        classes = character_classes(self.spaces_only, self.whole_words)
        count = kernels.tokens.split(data, classes, self.punctuation, starts, ends)
        cuts = np.concatenate([[0], np.flatnonzero(data == 0), [len(data)]])[: len(texts) + 1]
        return Spans(data, starts[:count], ends[:count], np.searchsorted(starts[:count], cuts))

    def join(self, words: list[str]) -> list[str]:
        if not self.phrases:
            return words
        joined, i = [], 0
        while i < len(words):
            length = 2 if tuple(words[i : i + 2]) in self.phrases else 1
            joined.append("_".join(words[i : i + length]))
            i += length
        return joined

    def state(self) -> State:
        words = Strings.of(word for pair in sorted(self.phrases) for word in pair)
        return {**vars(self), "phrases": words.state()}

    @classmethod
    def restore(cls, state: State) -> Self:
        words = list(Strings.restore(state["phrases"]))
        state = {"whole_words": False, "folds_dotted_i": False} | state  # as older files have it
        flags = [state[field.name] for field in fields(cls) if field.name != "phrases"]
        require(all(isinstance(flag, bool) for flag in flags), "a tokenizer setting is not a flag")
        phrases = frozenset(zip(words[::2], words[1::2], strict=True))
        return cls(**{**state, "phrases": phrases})


def is_segmented(text: str) -> bool:
    """Whether it is in a script without spaces, and yet has them between its words."""
    if text.isascii():
        return False
    codes = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")
    unspaced = character_classes(False, False).take(codes, mode="clip") == kernels.tokens.UNSPACED
    letters, spaced = unspaced.sum(), (unspaced[1:] & (codes[:-1] == ord(" "))).sum()
    return bool(letters > max(20, len(codes) / 5) and spaced > letters / 6)


@cache
def character_classes(spaces_only: bool, whole_words: bool) -> np.ndarray:
    """The class of every code point. The last entry stands for all that are higher."""
    import regex

    kinds = kernels.tokens
    scripts = ["Han", "Hiragana", "Katakana", "Thai", "Lao", "Khmer", "Myanmar"]
    unspaced = "".join(rf"\p{{{script}}}" for script in scripts)
    # A later pattern overrides an earlier one.
    patterns = {
        kinds.PUNCTUATION: r"[\p{P}\p{Sm}\p{Sk}]",
        kinds.LETTER: r"[\p{L}\p{Nl}_]",
        kinds.UNSPACED: rf"[[{unspaced}ー]&&\p{{L}}]",
        kinds.DIGIT: r"\p{Nd}",
        kinds.MARK: r"[\p{M}\p{Cf}\p{Emoji_Modifier}]",
        kinds.APOSTROPHE: r"['’]",
        kinds.POINT: r"[.,]",
    }
    if whole_words:
        del patterns[kinds.UNSPACED]
    patterns = {} if spaces_only else patterns
    patterns[kinds.SPACE] = r"[\p{Z}\p{Cc}\p{Cs}\u200b\u200e\u200f\ufeff]"
    codes = np.arange(_LAST_CODE_POINT, dtype="<u4")
    everything = codes.tobytes().decode("utf-32-le", "surrogatepass")
    classes = np.full(len(codes), kinds.LETTER if spaces_only else kinds.SYMBOL, np.uint8)
    for kind, pattern in patterns.items():
        for run in regex.finditer(f"(?V1){pattern}+", everything):
            classes[run.start() : run.end()] = kind
    return classes
