"""From values such as JSON has, which may nest, to a table."""

from collections.abc import Iterable, Iterator
from itertools import chain

from firth.core import limits
from firth.core.errors import FirthError, quote
from firth.data.formats import chat, doccano, intents, label_studio, prodigy, squad
from firth.data.formats.source import Source
from firth.data.names import canonical, names_in
from firth.data.table import Cell, Record, Records, Table

# Tools whose records have a shape of their own. Each has `matches(records)` and `reshaped(runs)`.
_TOOLS = (squad, label_studio, prodigy, doccano, chat, intents)
_SPLITS = {"train", "test", "val", "valid", "validation", "dev"}


def tables(
    runs: Iterable[list[tuple[int, Cell]]], source: Source, format: str, unit: str = "row"
) -> Iterator[Table]:
    name = source.name
    shaped: Iterator[Records] = (
        [(n, value if type(value) is dict else _record(value, n, name)) for n, value in run]
        for run in runs
    )
    if not (first := next(shaped, None)):
        return
    shaped, sample = chain([first], shaped), [record for _, record in first[:2000]]
    if tool := next((tool for tool in _TOOLS if tool.matches(sample)), None):
        shaped = tool.reshaped(shaped, name)
    columns: dict[str, None] = {}
    paths = [name for name in source.layout.names if "." in name]
    paths += [] if tool else _usual_paths(sample[0])  # a tool's own labels come first
    for run in filter(None, shaped):
        records = [record for _, record in run]
        for path in paths:
            for record in records:
                if path not in record and (value := _at(record, path)) is not None:
                    record[path] = value
        columns.update(dict.fromkeys(chain.from_iterable(records)))
        limits.check_columns(len(columns), name)
        header = list(columns) or ["text"]
        rows = [list(map(record.get, header)) for record in records]
        yield Table(name, format, header, rows, [n for n, _ in run], unit=unit)


def unwrapped(value: Cell) -> list[Cell] | None:
    """The rows of an object that holds a whole table, as APIs, pandas and chatbots write them."""
    if not isinstance(value, dict) or not value or label_studio.matches([value]):
        return None
    if any(isinstance(cell, str) and names_in([key]) for key, cell in value.items()):
        return None
    if any(canonical(key) in ("words", "tokens") and _all(str, value[key]) for key in value):
        return None  # one sentence
    names, rows, cells = value.get("columns"), value.get("data"), list(value.values())
    if isinstance(names, list) and _all(list, rows) and {*map(len, rows or ())} == {len(names)}:
        return [dict(zip(map(str, names), row, strict=True)) for row in rows or ()]
    if len(splits := _SPLITS.intersection(value)) > 1 and _all(list, cells):
        raise FirthError(f"The JSON holds the splits {sorted(splits)}. Save each as its own file.")
    if "intents" in value and _all(dict, value.get("utterances")):  # LUIS lists them apart
        return value["utterances"]
    for key in ("intents", "annotations", "common_examples"):
        if isinstance(value.get(key), list):
            return list(filter(None, value[key]))
    if len(lists := [item for item in cells if _all(dict, item)]) == 1:
        return lists[0]
    if named := intents.under_names(value):
        return named
    if _all(list, cells) and len(set(map(len, cells))) == 1:
        return [dict(zip(value, row, strict=True)) for row in zip(*cells, strict=True)]
    if not _all(dict, cells):
        return None
    if len(cells) == 1 and (inner := unwrapped(cells[0])):
        return inner
    keys = list(dict.fromkeys(key for item in cells for key in item))
    if len(cells) > 1 and len(keys) == sum(map(len, cells)):  # no key in common: one nested row
        return None
    limits.check_columns(min(len(keys), len(cells)), "A JSON object")
    if names_in(keys) and not names_in(list(value)):
        return [{"id": key} | item for key, item in value.items()]
    return [{name: item.get(key) for name, item in value.items()} for key in keys]


def _all(kind: type, items: Cell) -> bool:
    return isinstance(items, list) and bool(items) and all(isinstance(x, kind) for x in items)


def _record(value: Cell, number: int, name: str) -> Record:
    match value:
        case str():
            return {"text": value}
        case [str(text), dict(annotations)]:  # spaCy's
            return {"text": text} | annotations
        case [str(text), str() | int() as label]:
            return {"text": text, "label": label}
    raise FirthError(
        f"{name}, row {number:,}: {quote(value)} is not an object. "
        'Write each row as {"text": ..., "label": ...}.'
    )


def _usual_paths(record: Record) -> list[str]:
    """Usual names that are only found inside, such as `data.text`."""
    paths = []
    outer = set(map(canonical, record))
    for key, inner in record.items():
        if isinstance(inner, dict) and len(names_in(list(record))) < 2:
            names = [name for name in inner if names_in([name]) and canonical(name) not in outer]
            paths += [f"{key}.{name}" for name in names]
    return paths


def _at(value: Cell, path: str) -> Cell:
    for key in path.split("."):
        if isinstance(value, list) and key.isdecimal() and int(key) < len(value):
            value = value[int(key)]
        else:
            value = value.get(key) if isinstance(value, dict) else None
    return value
