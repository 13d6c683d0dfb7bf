"""Finding a feature in texts, to count it and to quote it."""

import re
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from firth.authorship.common.segments import Words
from firth.authorship.common.views import CASED, Mask
from firth.text.corpus import read_corpus

_CONTEXT_BYTES = 50


class Concordance:
    """A feature's `kind` is words, masked or characters."""

    def __init__(self, texts: Sequence[str], mask: Mask) -> None:
        self._texts, self._mask, self._corpus = texts, mask, read_corpus(iter(texts), CASED)
        self._types = list(self._corpus.words)
        self.words = max(1, sum(len(Words(text)) for text in texts))

    @cached_property
    def _masked_types(self) -> list[str]:
        return self._mask.spell(self._types)

    def find(self, feature: str, kind: str) -> np.ndarray:
        """The place of each token at which it starts, or that holds its characters."""
        ids = self._corpus.ids
        if kind == "characters":
            return np.flatnonzero(np.array([feature in f" {word} " for word in self._types])[ids])
        types, tokens = self._masked_types if kind == "masked" else self._types, CASED(feature)
        places = np.arange(len(ids) - len(tokens) + 1)
        for step, token in enumerate(tokens):
            places = places[np.array([word == token for word in types])[ids[places + step]]]
        texts = (
            np.searchsorted(self._corpus.offsets, places + n, "right") for n in (0, len(tokens) - 1)
        )
        return places[np.equal(*texts)]

    def line(self, place: int, feature: str, kind: str) -> dict[str, str]:
        """What stands before, at and after one of those places."""
        text = int(np.searchsorted(self._corpus.offsets, place, "right")) - 1
        data, starts, ends, _ = CASED.split([self._texts[text]])
        first = place - self._corpus.offsets[text]
        start, end = starts[first], ends[first + (kind != "characters") * (len(CASED(feature)) - 1)]
        cuts = max(0, start - _CONTEXT_BYTES), start, end, end + _CONTEXT_BYTES
        before, match, after = (
            re.sub(r"\s+", " ", data[a:b].tobytes().decode(errors="ignore"))
            for a, b in pairwise(cuts)
        )
        # Without the words that were cut through, in a script that has spaces.
        before = re.sub(r"^\S{,15} ", "", before) if cuts[0] else before
        after = re.sub(r" \S{,15}$", "", after) if cuts[-1] < len(data) else after
        return {"before": before, "match": match, "after": after}
