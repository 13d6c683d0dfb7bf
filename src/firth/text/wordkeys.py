"""The words of texts as hashes, for comparing texts without a vocabulary."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from firth.text.keytable import hash_spans
from firth.text.tokenizer import Tokenizer

ANY_NUMBER = np.uint64(0x2545F4914F6CDD1D)
MIX = np.uint64(0x9E3779B97F4A7C15)
_SPLITTER = Tokenizer(punctuation=False)


class WordKeys(NamedTuple):
    keys: np.ndarray
    numeric: np.ndarray  # whether the word starts or ends with a digit, as numbers and ids do
    owners: np.ndarray  # the text of each word

    @classmethod
    def of(cls, texts: Sequence[str]) -> "WordKeys":
        data, starts, ends, offsets = _SPLITTER.split(texts, normalized=True)
        numeric = (data[starts] - ord("0") < 10) | (data[ends - 1] - ord("0") < 10)
        owners = np.repeat(np.arange(len(texts)), np.diff(offsets))
        return cls(hash_spans(data, starts, ends), numeric, owners)


def words_of(text: str) -> list[str]:
    """Split a text into the words that `WordKeys` hashes."""
    return _SPLITTER(text)
