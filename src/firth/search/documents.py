"""The documents of an index: their ids, texts and other columns, and the passages in them."""

import json
import re
from collections.abc import Container, Mapping
from dataclasses import dataclass
from itertools import count, islice, pairwise
from typing import Any, Self

import numpy as np

from firth.core import progress
from firth.core.errors import FirthError, counted, flag, listing, quote
from firth.core.model import Facts, Roles
from firth.core.modelfile import State, checked, checked_indices, require
from firth.core.strings import Strings
from firth.data.columns import find_columns, unused_texts
from firth.data.dataset import Dataset, as_dataset
from firth.data.examples import examples
from firth.data.layout import Layout
from firth.data.readers.texts import as_rows, as_texts, is_missing
from firth.data.roles import document_runs, found_roles
from firth.data.table import Table
from firth.job.results import Batch, rows_of
from firth.text.keytable import taken
from firth.text.sentences import sentence_starts

_UNIT = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff]{1,2}|[^\s\u0e00-\u0e7f\u3040-\u9fff]+")  # a word


@dataclass(frozen=True)
class Documents:
    ids: Strings
    texts: Strings
    columns: Strings  # each one's others, as a JSON object; empty if there are none
    owners: np.ndarray  # the document of each passage, in order
    spans: np.ndarray  # each passage's characters in its document

    @classmethod
    def read(
        cls, source: Any, ids: Any, first: int, passage: int, roles: Roles, known: Container[str]
    ) -> tuple[Self, Roles]:
        """Those with no ids are numbered from `first`, leaving out the `known` ids."""
        runs = None
        if data := as_dataset(source):
            runs = list(document_runs(data.paths, data.layout, roles, known))
            roles = found_roles(data.paths, *runs[0]) if runs else {}
        texts, own, columns, places = _contents(source) if runs is None else _of_tables(runs, data)
        if ids is not None:
            own = list(map(as_id, as_rows(ids, "ids")))
            if len(own) != len(texts):
                raise FirthError(
                    f"There are {counted(len(texts), 'text')} and {counted(len(own), 'id')}."
                )
        if own is None:
            own = list(islice((id for id in map(str, count(first)) if id not in known), len(texts)))
        if len(set(own)) < len(own) or "" in own:
            _refuse_ids(own, places)
        parts = [[(0, len(t))] if len(t) <= 2 * passage else passages_of(t, passage) for t in texts]
        owners = np.repeat(np.arange(len(texts), dtype=np.int32), list(map(len, parts)))
        spans = np.array([span for part in parts for span in part], np.int32).reshape(-1, 2)
        return cls(Strings.of(own), Strings.of(texts), Strings.of(columns), owners, spans), roles

    def __len__(self) -> int:
        return len(self.ids)

    def passages(self) -> list[str]:
        texts = list(self.texts)
        return [
            texts[i][a:b]
            for i, (a, b) in zip(self.owners.tolist(), self.spans.tolist(), strict=True)
        ]

    def row_of(self, id: object) -> int:
        if (row := self.ids.positions.get(as_id(id))) is None:
            raise FirthError(
                f"There is no document {quote(as_id(id))}. The ids are like "
                f"{listing(self.ids[:3])}."
            )
        return row

    def only(self, kept: np.ndarray) -> Self:
        ids, texts, columns = (
            taken(x, np.flatnonzero(kept)) for x in (self.ids, self.texts, self.columns)
        )
        owners = (np.cumsum(kept, dtype=np.int32) - 1)[self.owners[kept[self.owners]]]
        return type(self)(ids, texts, columns, owners, self.spans[kept[self.owners]])

    def extended(self, more: "Documents") -> Self:
        ids, texts, columns = (
            Strings.joined([getattr(self, x), getattr(more, x)])
            for x in ("ids", "texts", "columns")
        )
        owners = np.append(self.owners, more.owners + np.int32(len(self)))
        return type(self)(ids, texts, columns, owners, np.vstack([self.spans, more.spans]))

    def state(self) -> State:
        strings = {name: getattr(self, name).state() for name in ("ids", "texts", "columns")}
        return strings | {"owners": self.owners, "spans": self.spans}

    @classmethod
    def restore(cls, state: State) -> Self:
        ids, texts, columns = (Strings.restore(state[name]) for name in ("ids", "texts", "columns"))
        require(len(ids) == len(texts) == len(columns), "its documents do not match their ids")
        owners = checked_indices(state["owners"], len(ids), None)
        return cls(ids, texts, columns, owners, checked(state["spans"], np.int32, len(owners), 2))


def as_id(value: object) -> str:
    """A column with a gap has 7.0 for 7."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if is_missing(value) else str(value).strip()


def passages_of(text: str, most: int) -> list[tuple[int, int]]:
    """As few as hold `most` words each, of about one length, and cut between sentences if near."""
    if text.isascii() and len(text.split()) <= most:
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


def _contents(source: Any) -> tuple[list[str], list[str] | None, list[str], list[str]]:
    """The texts, their ids if they have any, their other columns, and their files' names."""
    if isinstance(source, Mapping):
        return as_texts(list(source.values())), list(map(as_id, source)), [""] * len(source), []
    if len(header := list(map(str, getattr(source, "columns", ())))) > 1 and len(source):
        rows = [[None if is_missing(x) else x for x in row] for row in as_rows(source, "rows")]
        rows = json.loads(json.dumps(rows, default=str))
        table = Table("The frame", "", header, rows, list(range(1, len(rows) + 1)))
        runs = [(table, find_columns(table, Layout(), labels=False))]
    else:
        texts = as_texts(source)
        return texts, None, [""] * len(texts), []
    return _of_tables(runs, None)


def _of_tables(
    runs: Any, data: Dataset | None
) -> tuple[list[str], list[str] | None, list[str], list[str]]:
    texts: list[str] = []
    ids, others, places = [], [], []
    for table, columns in runs:
        if not texts and (unused := unused_texts(table, columns)):
            progress.note(
                f"Kept, but not searched: {listing(unused)}. To search several columns, name each "
                f"with {flag('text')}."
            )
        part = examples(table, columns, labels=False)
        ids += part.extras.get("id", [])
        texts += part.texts
        places += [f"{name}, row {row:,}" for name, row in part.places] if ids else []
        cells = Batch(table, columns, part.texts).carried(())
        shown = {
            table.column_name(i) for i in (columns.text, columns.extras.get("id")) if i is not None
        }
        cells = {name: cell for name, cell in cells.items() if name not in shown | {"text"}}
        rows: Any = rows_of(cells, len(part.texts))
        others += [json.dumps(row, ensure_ascii=False) if row else "" for row in rows]
    if ids and len(ids) < len(texts):
        raise FirthError(f"Only some of {data} have ids. Give each a column for {flag('id')}.")
    return texts, ids or None, others, places


def _refuse_ids(ids: list[str], places: list[str]) -> None:
    seen: dict[str, str] = {}
    for i, id in enumerate(ids):
        place = places[i] if places else f"document {i + 1:,}"
        if not id:
            raise FirthError(f"{place} has no id. Give every document one.")
        if id in seen:
            raise FirthError(
                f"{place}: the id {quote(id)} is also that of {seen[id]}. Give each its own."
            )
        seen[id] = place


def columns_in(saved: str) -> Facts:
    return json.loads(saved) if saved else {}
