"""Spans given by character offsets, as doccano, Label Studio, Prodigy and spaCy write them."""

import re
from dataclasses import replace
from typing import NamedTuple

from firth.core.errors import FirthError, counted, quote, warn
from firth.data.cells import parsed
from firth.data.columns import find_all, find_text, named_column, require
from firth.data.layout import Layout
from firth.data.names import LABEL_ORDER, canonical
from firth.data.table import Cell, Table, as_string

_STARTS, _ENDS = ("start", "startoffset", "startchar", "begin"), ("end", "endoffset", "endchar")
_KINDS = ("label", "labels", "entity", "type", "tag", "entitygroup")


class CharacterSpan(NamedTuple):
    start: int
    end: int
    kind: str
    text: str | None  # what the tool says that it covers


class Annotated(NamedTuple):
    text: str
    spans: list[CharacterSpan]
    place: str


def has_spans(table: Table, layout: Layout) -> bool:
    """Whether it has spans, and no labels of whole texts beside them."""
    named = find_all(table, layout.label or "0")
    label = next(iter(named), None) if layout.label else named_column(table, LABEL_ORDER)
    column = span_column(table, replace(layout, label=None))
    return column is not None and (label in (None, column) or not any(table.column(label or 0)))


def span_column(table: Table, layout: Layout) -> int | None:
    # spaCy's and Prodigy's tokens have offsets and tags too.
    others = [i for i in range(table.width) if table.column_name(i) != "tokens"]
    for index in [require(table, layout.label, "label")] if layout.label else others:
        first = next(filter(None, map(_items, table.column(index))), None)
        if isinstance(first, list) and _span(first[0]):
            return index
    return None


def annotated(table: Table, column: int, layout: Layout) -> list[Annotated]:
    """A row with no list of spans, not even an empty one, has not been annotated."""
    text, rows, missing = find_text(table, layout, column), [], []
    all_annotated = "annotation_id" in (table.header or ())  # Label Studio's flat exports
    for i, row in enumerate(table.rows):
        if (items := _items(row[column])) in (None, "") and not all_annotated:
            missing.append(table.place(i))
            continue
        spans = [_span(item) for item in items] if isinstance(items, list) else [None]
        if items and None in spans:
            raise FirthError(
                f"{table.place(i)} has the spans {quote(items)}. Give each a start, an end and a "
                'label, as in [0, 4, "PERSON"].'
            )
        if isinstance(row[text], list):
            raise FirthError(
                f"{table.place(i)} has a list of words, and spans that may count words or "
                "characters. Give a tag for each word, or the text as one string."
            )
        rows.append(Annotated(as_string(row[text]), list(filter(None, spans)), table.place(i)))
    if missing:
        warn(f"Left out {counted(len(missing), 'row')} not annotated (first: {missing[0]}).")
    return rows


def _items(cell: Cell) -> Cell:
    value = parsed(cell)
    return value.get("entities") if isinstance(value, dict) else value


def _offset(cell: Cell) -> Cell:
    return int(float(cell)) if re.fullmatch(r"[0-9]{1,12}(\.0)?", str(cell)) else cell


def _span(item: Cell) -> CharacterSpan | None:
    covered = None
    if isinstance(item, dict):
        own = {canonical(key).replace(" ", ""): value for key, value in item.items()}
        covered = own.get("text")
        item = [next((own[k] for k in keys if k in own), None) for keys in (_STARTS, _ENDS, _KINDS)]
    if isinstance(item, list):
        item = [*map(_offset, item[:2]), *item[2:]]
    match item:
        case [str(kind), int(start), int(end)]:
            return CharacterSpan(start, end, kind.strip(), None)
        case [int(start), int(end), str() | int() as kind, *_] | [int(start), int(end), [kind, *_]]:
            covered = covered if type(covered) is str else None
            return CharacterSpan(start, end, str(kind).strip(), covered)
    return None
