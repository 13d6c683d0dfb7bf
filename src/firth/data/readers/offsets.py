"""Spans at character offsets, as doccano, Label Studio, Prodigy, brat and spaCy write them."""

import re
from collections import Counter, defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from firth.core.errors import FirthError, counted, quote, warn
from firth.core.strings import offsets_of
from firth.data.cells import parsed
from firth.data.columns import find_all, find_text, named_column, require
from firth.data.formats import brat
from firth.data.layout import Layout
from firth.data.names import LABEL_ORDER, canonical
from firth.data.table import Cell, Table, as_string

_WIDE = re.compile("[\U00010000-\U0010ffff]")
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
        place = str(row[-1]) if table.format == brat.FORMAT else table.place(i)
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
        rows.append(Annotated(as_string(row[text]), list(filter(None, spans)), place))
    if missing:
        warn(f"Left out {counted(len(missing), 'row')} not annotated (first: {missing[0]}).")
    return _recounted(rows, prefer_units="label" in (table.header or ()))


def merged(files: list[list[Annotated]]) -> list[Annotated]:
    """Give once each text that several files have, as when doccano exports one for each annotator.

    Those who marked nothing in it are taken not to have seen it. A span needs half of the others.
    """
    versions: dict[tuple[str, int], list[Annotated]] = defaultdict(list)
    for rows in files:
        repeats: Counter[str] = Counter()
        for row in rows:
            versions[row.text, repeats[row.text]].append(row)
            repeats[row.text] += 1
    rows, disputed = [], []
    for own in versions.values():
        marked = [row for row in own if row.spans] or own[:1]
        votes = Counter(x for row in marked for x in {span[:3] for span in row.spans})
        spans = [x for row in marked for x in row.spans if 2 * votes[x[:3]] >= len(marked)]
        rows.append(marked[0]._replace(spans=spans))
        if any(count < len(marked) for count in votes.values()):
            disputed.append(marked[0].place)
    if disputed:
        warn(
            f"Annotators disagree on {counted(len(disputed), 'text')} (first: {disputed[0]}); took "
            "the spans that at least half of them marked."
        )
    return rows


def _recounted(rows: list[Annotated], *, prefer_units: bool) -> list[Annotated]:
    """Read the offsets as the tool counted them, which is the way that best fits whole words.

    A tool in a browser counts UTF-16 units, of which an emoji has two; and some count a line's end
    as one character, where the text has two.
    """
    wide = [row for row in rows if _WIDE.search(row.text) or "\r\n" in row.text]
    ways = [(False, False), (True, False)][:: -1 if prefer_units else 1]
    ways += [(False, True), (True, True)]
    way = max(ways, key=lambda way: sum(_fits(_moved(row, *way)) for row in wide))
    return [_moved(row, *way) for row in rows] if wide and any(way) else rows


def _moved(row: Annotated, units: bool, one_end: bool) -> Annotated:
    sizes = np.ones(len(row.text), int)
    sizes[[match.start() for match in _WIDE.finditer(row.text) if units]] = 2
    sizes[[match.end() - 1 for match in re.finditer("\r\n", row.text) if one_end]] = 0
    counts = offsets_of(sizes)

    def at(offset: int) -> int:
        inside = 0 <= offset <= counts[-1]
        return int(np.searchsorted(counts, offset, "right")) - 1 if inside else -1

    return row._replace(spans=[x._replace(start=at(x.start), end=at(x.end)) for x in row.spans])


def _fits(row: Annotated) -> int:
    """Count the spans that cover their own text, if they give it, or else whole words."""

    def fits(span: CharacterSpan) -> bool:
        covered = row.text[span.start : span.end]
        if span.text or not 0 <= span.start < span.end:
            return covered == span.text
        before, after = (
            row.text[max(0, span.start - 1) : span.start],
            row.text[span.end : span.end + 1],
        )
        whole = covered[0].isalnum() and covered[-1].isalnum()
        return whole and not before.isalnum() and not after.isalnum()

    return sum(map(fits, row.spans))


def _items(cell: Cell) -> Cell:
    value = parsed(cell)
    if isinstance(value, list) and all(isinstance(x, dict) and "points" in x for x in value):
        return [x | {"points": [point]} for x in value if x.get("label") for point in x["points"]]
    return value.get("entities") if isinstance(value, dict) else value


def _offset(cell: Cell) -> Cell:
    return int(float(cell)) if re.fullmatch(r"[0-9]{1,12}(\.0)?", str(cell)) else cell


def _span(item: Cell) -> CharacterSpan | None:
    covered = None
    if isinstance(item, dict):
        own = {canonical(key).replace(" ", ""): value for key, value in item.items()}
        if isinstance(points := own.get("points"), list) and points and type(points[0]) is dict:
            own |= points[0]  # Dataturks, whose spans end at their last character
            own["end"] = own["end"] + 1 if type(own.get("end")) is int else None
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
