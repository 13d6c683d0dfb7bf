"""From texts to the rows of a static table: whole words where it has them, or else pieces."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Self

import numpy as np

from firth.core.modelfile import State, checked, require
from firth.core.strings import offsets_of
from firth.pretrained.pieces import Pieces, valid
from firth.text.keytable import gathered, hash_spans
from firth.text.sequences import Sequences
from firth.text.tokenizer import Tokenizer
from firth.text.vocabulary import LEAST_ROWS, Vocabulary

_MOST_REMEMBERED = 200_000  # words whose pieces are kept
_MOST_NEW_WORDS = 20_000


@dataclass(frozen=True)
class Lookup:
    """The encoder's own tokenizer takes as long as all the rest, so it sees only unlisted words."""

    pieces: Pieces
    piece_rows: np.ndarray  # for each piece's id; -1 if it is left out
    words: Vocabulary  # word i has row i. With none, the tokenizer reads whole texts.
    splitter: Tokenizer
    longest: int | None = None  # pieces of a text that count, if its makers cut texts

    @classmethod
    def of(
        cls,
        pieces: Pieces,
        corpus: Sequence[str],
        most: int | None = None,
        owners: Sequence[int] | None = None,
    ) -> Self:
        """Give a row to each piece, and to each word that the corpus repeats.

        Of more than `most` pieces, it keeps the corpus's, and the commonest in its alphabet.
        Where several texts are parts of one of the user's rows, `owners` numbers those rows.
        """
        tokenizer = pieces.tokenizer
        splitter = Tokenizer(lowercase=_ids(pieces, " The") == _ids(pieces, " the"))
        texts = splitter.tokenize(corpus)
        counts = Counter(chain.from_iterable(texts))
        rows_of = zip(owners or range(len(texts)), texts, strict=True)
        spread = Counter(word for _, word in {(i, word) for i, text in rows_of for word in text})
        special = {i for i, t in tokenizer.get_added_tokens_decoder().items() if t.special}
        ids = sorted({*tokenizer.get_vocab().values()} - special)
        names = {i: tokenizer.decode([i]).strip() for i in ids}
        if most and len(ids) > most:
            alphabet = set("".join(counts) + "#")
            used = {i for word in counts for i in _ids(pieces, f" {word}")} - special
            ids = sorted(used.union([i for i in ids if alphabet.issuperset(names[i])][:most]))
        split = splitter.tokenize([names[i] for i in ids])
        whole = {
            words[0]: i
            for i, words in zip(ids, split, strict=True)
            if len(words) == 1 and _ids(pieces, f" {words[0]}") == [i]
        }
        repeated = (word for word, count in counts.most_common() if count > 1)
        new = [word for word in repeated if word not in whole][:_MOST_NEW_WORDS]
        rest = sorted({*ids} - {*whole.values()})
        rows = np.full(max(ids, default=0) + 1, -1, np.int32)
        rows[list(whole.values())] = np.arange(len(whole))
        rows[rest] = len(whole) + len(new) + np.arange(len(rest))
        hidden = np.array([False] * len(whole) + [spread[word] < LEAST_ROWS for word in new], bool)
        return cls(pieces, rows, Vocabulary.of([*whole, *new], hidden), splitter)

    def __len__(self) -> int:
        return max(len(self.words), int(self.piece_rows.max()) + 1)

    def entries(self) -> Sequences:
        """Each row's word or piece, as the encoder would read it alone."""
        rest = np.flatnonzero(self.piece_rows >= len(self.words))
        own = [_ids(self.pieces, f" {word}") for word in self.words.names] + rest[:, None].tolist()
        before, after = self.pieces.frame
        room = self.pieces.longest - len(before) - len(after)
        return _sequences([[*before, *ids[:room], *after] or [0] for ids in own])

    def rows(self, texts: Sequence[str]) -> Sequences:
        if not len(self.words):
            return _sequences([self._rows_of(text) for text in texts])
        data, starts, ends, offsets = self.splitter.split(texts, normalized=True)
        rows = self.words.table.find(hash_spans(data, starts, ends))
        if not len(unlisted := np.flatnonzero(rows < 0)):
            return Sequences(rows[:, None], offsets)
        parts = list(map(self._rows_of_word, gathered(data, starts[unlisted], ends[unlisted])))
        counts = np.ones(len(rows), np.int64)
        counts[unlisted] = list(map(len, parts))
        rows = np.repeat(rows, counts)
        rows[rows < 0] = list(chain.from_iterable(parts))
        return Sequences(rows[:, None], offsets_of(counts)[offsets])

    @property
    def is_long(self) -> np.ndarray:
        """Whether each word has four bytes or more, as a hidden one is taken to."""
        return (self.words.names.lengths >= 4) | self.words.hidden

    @cached_property
    def _remembered(self) -> dict[str, list[int]]:
        return {}

    def _rows_of_word(self, word: str) -> list[int]:
        if (rows := self._remembered.get(word)) is None:
            rows = self._rows_of(f" {word}")
            if len(self._remembered) < _MOST_REMEMBERED and len(word) < 50:
                self._remembered[word] = rows
        return rows

    def _rows_of(self, text: str) -> list[int]:
        rows = self._listed_rows
        ids = _ids(self.pieces, text)[: self.longest]
        return [rows[i] for i in ids if i < len(rows) and rows[i] >= 0]

    @cached_property
    def _listed_rows(self) -> list[int]:
        return self.piece_rows.tolist()

    def state(self) -> State:
        parts = {name: getattr(self, name).state() for name in ("pieces", "words", "splitter")}
        return parts | {"piece_rows": self.piece_rows, "longest": self.longest}

    @classmethod
    def restore(cls, state: State) -> Self:
        rows = checked(state["piece_rows"], np.int32, None)
        require(len(rows), "it has no pieces")
        words, splitter = Vocabulary.restore(state["words"]), Tokenizer.restore(state["splitter"])
        longest = state.get("longest") and int(state["longest"])
        return cls(Pieces.restore(state["pieces"]), rows, words, splitter, longest)


def _ids(pieces: Pieces, text: str) -> list[int]:
    return pieces.tokenizer.encode(valid(text), add_special_tokens=False).ids


def _sequences(rows: Iterable[list[int]]) -> Sequences:
    rows = list(rows)
    ids = np.fromiter(chain.from_iterable(rows), np.int32)
    return Sequences(ids[:, None], offsets_of(list(map(len, rows))))
