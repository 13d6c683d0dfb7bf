"""Chatbots' lists of examples, each under an intent. Every example becomes a row."""

import re
from collections.abc import Iterable, Iterator

from firth.core.errors import FirthError, listing
from firth.data.names import canonical, names_in
from firth.data.table import Cell, Record, Records

_NAME_KEYS = ("intent", "tag", "name", "intent name", "label", "category", "class")
_EXAMPLE_KEYS = (
    "patterns", "examples", "utterances", "samples", "phrases", "training phrases", "questions",
)  # fmt: skip
# Rasa marks an entity as [words](kind), or as [words]{"entity": "kind"}.
_ENTITY = re.compile(
    r'\[([^\[\]]+)\](?:\(([^():]+)[^()]*\)|\[?\{[^{}]*"entity"\s*:\s*"([^"]+)".*?\}\]?)'
)


def matches(records: list[Record]) -> bool:
    if _keys(records[0], _EXAMPLE_KEYS):
        return not any(isinstance(record.get("text"), str) for record in records)
    # A list under "text" is usually one text, split into words.
    lists = [record["text"] for record in records if isinstance(record.get("text"), list)]
    return "intent" in records[0] and any(" " in str(item) for items in lists for item in items)


def under_names(value: Record) -> list[Record] | None:
    """The intents of {name: examples} or {name: {"patterns": examples}}, if it is either."""
    if _is_mapping(value):
        return [{"intent": name, "examples": examples} for name, examples in value.items()]
    named = [item | {"intent": name} for name, item in value.items() if isinstance(item, dict)]
    whole = len(named) == len(value) > 1 and all(_keys(item, _EXAMPLE_KEYS) for item in named)
    return named if whole else None


def _is_mapping(value: Record) -> bool:
    """Whether it is {intent: examples}, and not a list for each column of a table."""
    lists = list(value.values())
    if len(lists) < 2 or not all(isinstance(items, list) for items in lists):
        return False
    if not all(isinstance(item, str) for items in lists for item in items):
        return False
    if len(set(map(len, lists))) > 1:
        return "text" not in value
    texts = all(2 * len({item for item in items if " " in item}) > len(items) for items in lists)
    return texts and not names_in(list(value))


def reshaped(runs: Iterable[Records], name: str) -> Iterator[Records]:
    for run in runs:
        rows = []
        for number, record in run:
            if not (keys := _keys(record, (*_EXAMPLE_KEYS, "text"))):
                raise FirthError(
                    f"{name}, record {number:,} has {listing(record)}, and needs the name of an "
                    "intent and a list of its examples."
                )
            label, examples = record[keys[0]], record[keys[1]]
            rows += [(number, _row(example) | {"label": label}) for example in examples]
        yield rows


def _keys(record: Record, example_keys: tuple[str, ...]) -> tuple[str, str] | None:
    keys = {canonical(key): key for key in record}
    names = [keys[name] for name in _NAME_KEYS if name in keys]
    lists = [keys[k] for k in example_keys if k in keys and isinstance(record[keys[k]], list)]
    return (names[0], lists[0]) if names and lists else None


def _row(example: Cell) -> Record:
    marked = example.get("text") if isinstance(example, dict) else example
    if not isinstance(marked, str):
        return {"text": example}
    text, spans, at = "", [], 0
    for entity in _ENTITY.finditer(marked):
        text += marked[at : entity.start()]
        spans.append([len(text), len(text) + len(entity[1]), entity[2] or entity[3]])
        text, at = text + entity[1], entity.end()
    return {"text": text + marked[at:], "spans": spans}
