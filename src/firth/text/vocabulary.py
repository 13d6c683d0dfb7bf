"""The words that a model knows, and which of them its file may spell out.

A word from fewer than three training rows may be an address, a card number or a password. A model
still learns from it, but saves only its hash.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from firth.core.modelfile import State, checked
from firth.core.strings import Strings
from firth.text.keytable import KeyTable, hash_spans, hash_strings, taken

LEAST_ROWS = 3  # that must have a word for a file to spell it out

_MOST_REMEMBERED = 100_000  # answers for single words, which are slow to hash one by one
_hides_all = ContextVar("hides_all", default=False)


@contextmanager
def hiding_all_words() -> Iterator[None]:
    """Hide every word of a model that is trained within, since its rows are not the user's."""
    token = _hides_all.set(True)
    try:
        yield
    finally:
        _hides_all.reset(token)


def in_few_rows(ids: np.ndarray, rows: np.ndarray, size: int) -> np.ndarray:
    """Mark which of `size` words are in under three rows, given the id and row of each use."""
    rows = rows.astype(np.int32, copy=False)
    first, last = np.full(size, np.iinfo(np.int32).max, np.int32), np.zeros(size, np.int32)
    np.minimum.at(first, ids, rows)
    np.maximum.at(last, ids, rows)
    rare = np.ones(size, bool)
    rare[ids[(first[ids] < rows) & (rows < last[ids])]] = False  # a third row lies between
    return rare


def by_count(counts: np.ndarray, names: Strings) -> np.ndarray:
    """Order words from the commonest down. Ties go by hash, or they would retell the first rows."""
    return np.lexsort((hash_strings(names), -counts))


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """Words, numbered from 0 and found by their hashes."""

    names: Strings  # a hidden word's is empty once it has been through a file
    hidden: np.ndarray  # whether each word is saved only as its hash
    hashes: np.ndarray | None = None  # of the hidden words, where their names are lost
    salted_from: int | None = None  # words from here on are of a second kind, and hashed apart

    @classmethod
    def of(
        cls, words: Iterable[str], hidden: np.ndarray | bool, salted_from: int | None = None
    ) -> Self:
        names = Strings.of(words)
        return cls(names, (names.lengths == 0) | hidden | _hides_all.get(), None, salted_from)

    @classmethod
    def of_hashes(cls, words: Iterable[str]) -> Self:
        """Make a set of words that is only ever asked whether it has one."""
        names = Strings.of(dict.fromkeys(words))
        return cls.of(taken(names, np.argsort(hash_strings(names))), True)

    def __len__(self) -> int:
        return len(self.names)

    def __contains__(self, word: object) -> bool:
        if (known := self._asked.get(word)) is None:
            known = isinstance(word, str) and bool(self.find([word])[0] >= 0)
            if len(self._asked) < _MOST_REMEMBERED:
                self._asked[word] = known
        return known

    @cached_property
    def _asked(self) -> dict[object, bool]:
        return {}

    def find(self, words: Iterable[str]) -> np.ndarray:
        """Return each word's number, or -1."""
        return self.table.find(hash_strings(Strings.of(words)))

    @cached_property
    def keys(self) -> np.ndarray:
        """The hash of every word."""
        cut = len(self) if self.salted_from is None else self.salted_from
        data, offsets = self.names.data, self.names.offsets
        kinds = enumerate([offsets[: cut + 1], offsets[cut:]])
        keys = np.concatenate([hash_spans(data, at[:-1], at[1:], salt) for salt, at in kinds])
        if self.hashes is not None:
            keys[self.hidden] = self.hashes
        return keys

    @cached_property
    def table(self) -> KeyTable:
        table = KeyTable(len(self))
        table.add(self.keys)
        return table

    @cached_property
    def shown(self) -> Strings:
        """The words that are not hidden, in order."""
        return taken(self.names, np.flatnonzero(~self.hidden))

    def extended(self, words: Iterable[str]) -> "Vocabulary":
        """Add words that do not come from the training rows, and so need no hiding."""
        names = Strings.joined([self.names, Strings.of(words)])
        return Vocabulary(names, np.pad(self.hidden, (0, len(names) - len(self))), self.hashes)

    def state(self) -> State:
        data = self.names.data[np.repeat(~self.hidden, self.names.lengths.astype(np.int64))]
        hashes = self.keys[self.hidden] if self.hashes is None else self.hashes
        return Strings(data, self.names.lengths * ~self.hidden).state() | {"hashes": hashes}

    @classmethod
    def restore(cls, state: State, salted_from: int | None = None) -> Self:
        names = Strings.restore(state)
        if "hashes" not in state:  # formats 1 and 2 spell out every word
            return cls.of(names, False, salted_from)
        hidden = names.lengths == 0
        hashes = checked(state["hashes"], np.uint64, int(hidden.sum()))
        return cls(names, hidden, hashes, salted_from)
