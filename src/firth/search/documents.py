"""The documents of an index: their ids, texts and other columns, and the passages in them."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np

from firth.core.errors import FirthError, flag, listing, quote
from firth.core.modelfile import State, checked, checked_indices, require
from firth.core.strings import Strings
from firth.data.documents.sections import Section
from firth.search.sources import Incoming, as_id
from firth.text.keytable import taken
from firth.text.sentences import sentence_starts
from firth.vectors.match import Match

Where = Mapping[str, object]  # a value, or a list of values, for each of some columns

_UNIT = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff]{1,2}|[^\s\u0e00-\u0e7f\u3040-\u9fff]+")  # a word
_STRINGS = "ids", "texts", "columns", "headings"


@dataclass(frozen=True)
class Documents:
    # These have an item for each document.
    ids: Strings
    texts: Strings
    columns: Strings  # its others, as a JSON object; empty if there are none
    digests: np.ndarray  # of its file, or 0
    # These have an item for each passage, in order.
    owners: np.ndarray  # its document
    spans: np.ndarray  # its characters in that document
    pages: np.ndarray  # from 1, or 0
    headings: Strings

    @classmethod
    def of(cls, found: Incoming, words: int) -> Self:
        """Cut documents that have their ids into passages of so many words at most."""
        rows: list[tuple[int, int, int, int]] = []
        headings = []
        for owner, text in enumerate(found.texts):
            at = 0
            for own, heading, page in found.sections.get(owner) or [Section(text)]:
                for start, end in passages_of(own, words):
                    rows.append((owner, at + start, at + end, page or 0))
                    headings.append(heading)
                at += len(own)
        table, digests = np.array(rows, np.int32).reshape(-1, 4), np.zeros(len(found.texts), "u8")
        digests[list(found.digests)] = np.array(list(found.digests.values()), np.uint64)
        ids, texts, columns = map(Strings.of, (found.ids, found.texts, found.columns))
        owners, spans, pages = table[:, 0].copy(), table[:, 1:3].copy(), table[:, 3].copy()
        return cls(ids, texts, columns, digests, owners, spans, pages, Strings.of(headings))

    def __len__(self) -> int:
        return len(self.ids)

    def passages(self, chosen: np.ndarray | None = None) -> list[str]:
        """What is searched of each passage: its text, under its heading."""
        chosen = np.arange(len(self.owners)) if chosen is None else chosen
        pairs = zip(self.headings.take(chosen), self._texts_of(chosen), strict=True)
        return [under(heading, text.rstrip()) for heading, text in pairs]

    def matches(self, passages: np.ndarray, scores: np.ndarray) -> list[list[Match]]:
        """Describe each row of passages, less those that score 0."""
        chosen, places = np.unique(passages[scores > 0], return_inverse=True)
        ids, columns = (x.take(self.owners[chosen]) for x in (self.ids, self.columns))
        texts, headings = [x.rstrip() for x in self._texts_of(chosen)], self.headings.take(chosen)
        starts, pages = self.spans[chosen, 0].tolist(), self.pages[chosen].tolist()
        found = [
            Match(
                ids[i],
                score,
                id=ids[i],
                text=texts[i],
                start=starts[i],
                page=pages[i] or None,
                heading=headings[i] or None,
                columns=columns_in(columns[i]),
            )
            for i, score in zip(places.tolist(), scores[scores > 0].tolist(), strict=True)
        ]
        ends = np.cumsum((scores > 0).sum(axis=1)).tolist()
        return [found[start:end] for start, end in pairwise([0, *ends])]

    def row_of(self, id: object) -> int:
        if (row := self.ids.positions.get(as_id(id))) is None:
            raise FirthError(
                f"There is no document {quote(as_id(id))}. The ids are like "
                f"{listing(self.ids[:3])}."
            )
        return row

    def having(self, where: Where) -> np.ndarray:
        """Mark the documents that have, in each column, one of its values. Case does not count."""
        marks = np.ones(len(self), bool)
        for column, wanted in where.items():
            rows, own = self._rows_by_value(column), np.zeros(len(self), bool)
            for value in _values(wanted):
                own[rows.get(value, [])] = True
            marks &= own
        return marks

    def only(self, kept: np.ndarray) -> Self:
        passages = kept[self.owners]
        ids, texts, columns = (taken(getattr(self, x), np.flatnonzero(kept)) for x in _STRINGS[:3])
        owners = (np.cumsum(kept, dtype=np.int32) - 1)[self.owners[passages]]
        located = self.spans[passages], self.pages[passages]
        headings = taken(self.headings, np.flatnonzero(passages))
        return type(self)(ids, texts, columns, self.digests[kept], owners, *located, headings)

    def extended(self, more: "Documents") -> Self:
        parts: dict[str, Any] = {
            name: Strings.joined([getattr(self, name), getattr(more, name)]) for name in _STRINGS
        }
        for name in ("digests", "spans", "pages"):
            parts[name] = np.concatenate([getattr(self, name), getattr(more, name)])
        return type(self)(owners=np.append(self.owners, more.owners + np.int32(len(self))), **parts)

    def _texts_of(self, chosen: np.ndarray) -> list[str]:
        owners, places = np.unique(self.owners[chosen], return_inverse=True)
        texts, spans = self.texts.take(owners), self.spans[chosen].tolist()
        return [texts[i][start:end] for i, (start, end) in zip(places.tolist(), spans, strict=True)]

    @cached_property
    def _by_column(self) -> dict[str, dict[str, list[int]]]:
        return {}

    def _rows_by_value(self, column: str) -> dict[str, list[int]]:
        if column not in self._by_column:
            rows, names = defaultdict(list), {"id": None}
            for row, (id, saved) in enumerate(zip(self.ids, self.columns, strict=True)):
                names |= dict.fromkeys(own := {"id": id} | columns_in(saved))
                for value in _values(own.get(column)):
                    rows[value].append(row)
            if column not in names:
                raise FirthError(
                    f"The index has no column {quote(column)}. Give {flag('where')} one of "
                    f"{listing(names, 20)}."
                )
            self._by_column[column] = dict(rows)
        return self._by_column[column]

    def state(self) -> State:
        arrays = {name: getattr(self, name) for name in ("digests", "owners", "spans", "pages")}
        return {name: getattr(self, name).state() for name in _STRINGS} | arrays

    @classmethod
    def restore(cls, state: State) -> Self:
        ids, texts, columns = (Strings.restore(state[name]) for name in _STRINGS[:3])
        require(len(ids) == len(texts) == len(columns), "its documents do not match their ids")
        count = len(owners := checked_indices(state["owners"], len(ids), None))
        if "headings" not in state:  # as in format 2
            state = state | {"digests": np.zeros(len(ids), "u8"), "pages": np.zeros(count, "i4")}
            state["headings"] = Strings.of([""] * count).state()
        require(
            len(headings := Strings.restore(state["headings"])) == count, "headings are missing"
        )
        return cls(
            ids,
            texts,
            columns,
            checked(state["digests"], np.uint64, len(ids)),
            owners,
            checked(state["spans"], np.int32, count, 2),
            checked(state["pages"], np.int32, count),
            headings,
        )


def under(heading: str | None, text: str) -> str:
    """Put a heading before a text that does not start with it."""
    return text if not heading or text.lstrip().startswith(heading) else f"{heading}\n{text}"


def passages_of(text: str, most: int) -> list[tuple[int, int]]:
    """Cut a text into as few even passages as hold `most` words each, between sentences if near."""
    if len(text) <= 2 * most or (text.isascii() and len(text.split()) <= most):
        return [(0, len(text))]
    words = np.array([word.start() for word in _UNIT.finditer(text)])
    sentences, cuts = np.searchsorted(words, sentence_starts(text)), [0]
    while (left := len(words) - cuts[-1]) > most:
        even = cuts[-1] + left // -(-left // most)
        near = sentences[
            slice(*np.searchsorted(sentences, [even - most // 4, cuts[-1] + most + 1]))
        ]
        near = near[near > cuts[-1]]
        cuts.append(int(near[np.abs(near - even).argmin()]) if len(near) else even)
    return list(pairwise([0, *words[cuts[1:]].tolist(), len(text)]))


def columns_in(saved: str) -> dict[str, Any]:
    return json.loads(saved) if saved else {}


def _values(cell: object) -> list[str]:
    items = cell if isinstance(cell, list | tuple | set) else [cell]
    return [as_id(item).casefold() for item in items]
