"""A text's lines, or its JSON objects, each with its place in the file."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

from firth.core.errors import FirthError, quote
from firth.data import files, records
from firth.data.decoding import Text


def lines_of(text: Text) -> Iterator[tuple[int, str]]:
    for first, block in text.blocks():
        yield from enumerate(files.split_lines(block), first)


def objects_of(text: Text) -> Iterator[tuple[str, dict[str, Any]]]:
    values = records.Values(text, text.name)
    for number, value in chain.from_iterable(values):
        place = f"{text.name}, {'record' if values.in_array else 'line'} {number:,}"
        if not isinstance(value, dict):
            raise FirthError(f"{place} is {quote(value)}. Give an object for each example.")
        yield place, value
