"""Cutting a document into stretches with equal numbers of words."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from firth.core.strings import offsets_of
from firth.text.tokenizer import Tokenizer

_WORDS = Tokenizer(punctuation=False)


class Segment(NamedTuple):
    text: str
    first: int  # the number of words before it in its document
    words: int


class Words:
    """A text, and where each of its words starts and ends."""

    def __init__(self, text: str) -> None:
        self.text = text
        # One character stands in for each lone surrogate, so that the offsets hold.
        data, self.starts, self.ends, _ = _WORDS.split([text.encode("utf-8", "replace").decode()])
        if len(data) != len(text):
            characters = offsets_of(data & 0xC0 != 0x80)
            self.starts, self.ends = characters[self.starts], characters[self.ends]

    def __len__(self) -> int:
        return len(self.starts)

    def between(self, first: int, last: int) -> Segment:
        """Cut out the stretch from one word up to another, with the punctuation that follows."""
        start = self.starts[first] if first else 0
        end = self.starts[last] if last < len(self) else len(self.text)
        return Segment(self.text[start:end], first, last - first)

    def cut(self, size: int, most: int | None = None) -> list[Segment]:
        """Equal segments as near to `size` words as can be; if too many, an even spread of them."""
        count = max(1, round(len(self) / size))
        bounds = list(pairwise(len(self) * i // count for i in range(count + 1)))
        return [self.between(*bounds[i]) for i in spread(count, most or count)] if len(self) else []


def spread(count: int, most: int) -> np.ndarray:
    """Pick up to `most` indices, evenly spaced over `range(count)`."""
    most = min(count, most)
    return (2 * np.arange(most) + 1) * count // max(2 * most, 1)
