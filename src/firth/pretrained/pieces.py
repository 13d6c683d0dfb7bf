"""A transformer's tokenizer, and texts cut into the windows of word pieces that it reads."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Self

import numpy as np

from firth.core.errors import FirthError, flag, quote
from firth.core.modelfile import State, checked, require
from firth.core.strings import offsets_of
from firth.text.sequences import Sequences

if TYPE_CHECKING:
    from tokenizers import Tokenizer

_MOST_CHARACTERS_A_PIECE = 100


@dataclass(frozen=True)
class Windows:
    tokens: Sequences  # with the special tokens and the prompt, in every window
    owners: np.ndarray  # the text of each window. Every text has one at least.
    spans: np.ndarray  # each token's characters in its text; empty for those that are not of it
    cut: np.ndarray  # for each text, whether some of it was left unread

    @classmethod
    def joined(cls, windows: list[np.ndarray], owners: np.ndarray, cut: np.ndarray) -> Self:
        """Join windows, each given as rows of id, start and end."""
        table = np.concatenate(windows) if windows else np.zeros((0, 3), np.int32)
        tokens = Sequences(table[:, :1].copy(), offsets_of([len(part) for part in windows]))
        return cls(tokens, owners, table[:, 1:], cut)

    @cached_property
    def firsts(self) -> np.ndarray:
        """Each text's first window, and then how many there are in all."""
        return offsets_of(np.bincount(self.owners))

    def of(self, texts: np.ndarray) -> "Windows":
        """Keep the windows of some texts, which are given in order."""
        rows = np.flatnonzero(np.isin(self.owners, texts))
        spans, owners = self.spans[self.tokens.positions(rows)], self.owners[rows]
        return Windows(
            self.tokens.take(rows), np.searchsorted(texts, owners), spans, self.cut[texts]
        )

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Average each text's windows' rows, weighted by their lengths."""
        lengths, starts = self.tokens.lengths[:, None].astype(np.float32), self.firsts[:-1]
        return np.add.reduceat(values * lengths, starts) / np.add.reduceat(lengths, starts)

    def most_central(self) -> np.ndarray:
        """Find each token of the texts in the window where it has the most context."""
        places, lengths = self.tokens.places, np.repeat(self.tokens.lengths, self.tokens.lengths)
        own = np.flatnonzero(self.spans[:, 1] > self.spans[:, 0])
        context = np.minimum(places, lengths - 1 - places)[own]
        keys = np.repeat(self.owners, self.tokens.lengths)[own] << 32 | self.spans[own, 0]
        order = np.lexsort((-context, keys))
        return own[order[np.diff(keys[order], prepend=-1) != 0]]

    def words(self, sentences: Sequence[Sequence[str]]) -> np.ndarray:
        """Number each token's word, or give -1, for texts that are these words joined by spaces."""
        ends = offsets_of([len(word) + 1 for words in sentences for word in words])
        starts = ends[offsets_of([len(words) for words in sentences])]
        stops = starts[np.repeat(self.owners, self.tokens.lengths)] + self.spans[:, 1]
        words = np.searchsorted(ends[1:], stops, "right")
        return np.where(self.spans[:, 1] > self.spans[:, 0], words, -1)


@dataclass(frozen=True)
class Pieces:
    definition: str  # as in tokenizer.json
    longest: int  # tokens in a window
    prompt: str = ""

    @cached_property
    def tokenizer(self) -> "Tokenizer":
        from tokenizers import Tokenizer

        try:
            return Tokenizer.from_str(self.definition)
        except Exception as error:  # it has no narrower kind
            raise FirthError(
                f"The model's tokenizer cannot be read: {quote(str(error), 200)}. Copy the model "
                "again, or upgrade tokenizers."
            ) from None

    @classmethod
    def of(cls, definition: str, longest: int, prompt: str, *, lowercase: bool = False) -> Self:
        """Read a tokenizer so that it neither pads nor cuts, whatever its own settings are."""
        parts = json.loads(definition) | {"padding": None, "truncation": None}
        if lowercase:
            steps = [{"type": "Lowercase"}, *filter(None, [parts["normalizer"]])]
            parts["normalizer"] = {"type": "Sequence", "normalizers": steps}
        definition = json.dumps(parts, ensure_ascii=False, separators=(",", ":"))
        return cls(definition, longest).prompted(prompt)

    def prompted(self, prompt: str) -> Self:
        pieces, longest = replace(self, prompt=prompt), self.longest
        vars(pieces)["tokenizer"] = self.tokenizer  # which is slow to read
        if pieces.overhead > longest * 3 // 4:
            raise FirthError(
                f"The prompt {quote(prompt)} leaves too little of the {longest} tokens that this "
                f"encoder reads. Give a shorter {flag('prompt')}."
            )
        return pieces

    @cached_property
    def overhead(self) -> int:
        """How many of a window's tokens are not the text's."""
        return len(self.tokenizer.encode(valid(self.prompt.rstrip())).ids)

    @property
    def frame(self) -> tuple[list[int], list[int]]:
        """The ids before and after a text's own."""
        before, _, after = self._tokens("a")
        return before[:, 0].tolist(), after[:, 0].tolist()

    def windows(
        self, texts: Sequence[str], most: int | None = None, *, overlapping: bool = False
    ) -> Windows:
        """Cut the first `most` pieces of each text, or all of them, into windows."""
        parts, owners, cut = [], [], np.zeros(len(texts), bool)
        for i, text in enumerate(texts):
            start = text[: most * _MOST_CHARACTERS_A_PIECE] if most else text
            before, own, after = self._tokens(start)
            cut[i] = most is not None and (len(own) > most or len(start) < len(text))
            own, room = own[:most], max(1, self.longest - len(before) - len(after))
            for part in _parts(own, room, overlapping):
                window = np.concatenate([before, part, after])
                parts.append(window if len(window) else np.zeros((1, 3), np.int32))
                owners.append(i)
        return Windows.joined(parts, np.array(owners, int), cut)

    def pairs(self, pairs: Sequence[tuple[str, str]]) -> Windows:
        """Make one window of each pair. If the two do not fit, the longer loses its end."""
        (before, middle, after), parts, cut = self._pair_frame, [], []
        room = max(2, self.longest - len(before) - len(middle) - len(after))
        for pair in pairs:
            left, right = (
                self._tokens(text[: room * _MOST_CHARACTERS_A_PIECE])[1] for text in pair
            )
            cut.append(len(left) + len(right) > room)
            left = left[: max(room // 2, room - len(right))]
            parts.append(np.concatenate([before, left, middle, right[: room - len(left)], after]))
        return Windows.joined(parts, np.arange(len(parts)), np.array(cut, bool))

    def pair_windows(self, pairs: Sequence[tuple[str, str]]) -> Windows:
        """Read all of each pair, in overlapping windows. Only the second text has spans."""
        (before, middle, after), parts, owners = self._pair_frame, [], []
        room = max(2, self.longest - len(before) - len(middle) - len(after))
        for i, pair in enumerate(pairs):
            left, right = (self._tokens(text)[1] for text in pair)
            left[:, 1:] = 0
            lefts = _parts(left, max(room // 2, room - len(right)), True)
            rights = _parts(right, room - len(lefts[0]), True)
            count = max(len(lefts), len(rights))
            for n in range(count):  # if both are long, the two move along together
                left, right = (side[n * len(side) // count] for side in (lefts, rights))
                parts.append(np.concatenate([before, left, middle, right, after]))
            owners += [i] * count
        return Windows.joined(parts, np.array(owners, int), np.zeros(len(pairs), bool))

    @cached_property
    def _pair_frame(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The tokens before, between and after the texts of a pair."""
        both, (before, _, after) = self.tokenizer.encode("a", "a"), self._tokens("a")
        inside = np.flatnonzero(np.equal(both.special_tokens_mask, 0))
        between = [(both.ids[i], 0, 0) for i in range(inside[0], inside[-1]) if i not in inside]
        return before, np.array(between, np.int32).reshape(-1, 3), after

    @cached_property
    def unknown(self) -> int | None:
        """The id of what is not in the vocabulary."""
        return self.tokenizer.token_to_id(getattr(self.tokenizer.model, "unk_token", "") or "<unk>")

    def known(self, windows: Windows) -> np.ndarray:
        """Mark the tokens that are of the text and in the vocabulary."""
        return (windows.spans[:, 1] > 0) & (windows.tokens.ids[:, 0] != self.unknown)

    def _tokens(self, text: str) -> list[np.ndarray]:
        """Rows of id, start and end: those before the text's own, its own, and those after."""
        encoding = self.tokenizer.encode(valid(self.prompt + text))
        spans = np.fromiter(chain.from_iterable(encoding.offsets), np.int32).reshape(-1, 2)
        table = np.empty((len(spans), 3), np.int32)
        table[:, 0], table[:, 1:] = encoding.ids, np.maximum(spans - len(self.prompt), 0)
        own = np.flatnonzero(table[:, 2])
        first, end = (own[0], own[-1] + 1) if len(own) else (len(table), len(table))
        return [table[:first], table[first:end], table[end:]]

    def state(self) -> State:
        return {
            "definition": np.frombuffer(self.definition.encode(), np.uint8),
            "longest": self.longest,
            "prompt": self.prompt,
        }

    @classmethod
    def restore(cls, state: State) -> Self:
        definition = checked(state["definition"], np.uint8, None).tobytes().decode()
        require(definition.endswith("}") and state["longest"] > 0, "it reads no tokens")
        return cls(definition, int(state["longest"]), str(state["prompt"]))


def _parts(tokens: np.ndarray, room: int, overlapping: bool) -> list[np.ndarray]:
    """Cut tokens into runs that fit; if `overlapping`, full ones that share a quarter or more."""
    if not overlapping or len(tokens) <= room:
        return [tokens[at : at + room] for at in range(0, len(tokens) or 1, room)]
    count = 1 - (room - len(tokens)) // (room - room // 4)
    starts = np.linspace(0, len(tokens) - room, count).round().astype(int)
    return [tokens[at : at + room] for at in starts]


def valid(text: str) -> str:
    """Tokenizers refuse half a surrogate pair."""
    return text if text.isascii() else text.encode("utf-8", "replace").decode()
