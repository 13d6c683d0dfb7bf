"""JSON Lines and JSON, a value at a time, so that even one long array is never held whole."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from firth.core import limits
from firth.core.errors import FirthError, quote
from firth.data import headers
from firth.data.decoding import count_lines
from firth.data.grid import Table, empty

Numbered = list[tuple[int, Any]]

_COMMENT = r"(?://|#)[^\r\n]*+[\r\n]|/\*.*?\*/"
_GAP = re.compile(rf"(?:[\s,\ufeff\x1e]++|{_COMMENT})*+", re.DOTALL)
_OBJECTS = re.compile(rf'{_GAP.pattern}(\[{_GAP.pattern})?\{{\s*"[^"\r\n]*"\s*:', re.DOTALL)
_DECODER = json.JSONDecoder(strict=False)  # which lets a raw tab stand in a string


def is_json(start: str, *, named: bool) -> bool:
    """A file that is `named` as JSON is taken at its word, if it opens with a bracket."""
    return bool(_OBJECTS.match(start)) or (named and start.startswith(("[", "{"), _skip(start, 0)))


def tables(parts: Iterable[str], name: str) -> Iterator[Table]:
    values = Values(parts, name)
    runs = (run for run in values if run)
    if not (first := next(runs, None)):
        raise empty(name)
    if len(first) == 1 and not values.in_array and (inner := _unwrapped(first[0][1])):
        second = next(runs, None)
        first = first + second if second else list(enumerate(inner, 1))
        values.in_array = not second
    places: dict[str, None] = {}
    for run in chain([first], runs):
        records = [_record(value, number, name) for number, value in run]
        places.update(dict.fromkeys(key for record in records for key in record))
        limits.check_columns(len(places), name)
        header = list(places) or ["text"]
        rows = [[record.get(key) for key in header] for record in records]
        yield Table(
            name, "JSON" if values.in_array else "JSON Lines", header, rows, [n for n, _ in run]
        )


def _skip(text: str, at: int) -> int:
    gap = _GAP.match(text, at)
    return gap.end() if gap else at


class Values:
    """Runs of the values in a text, or in its outermost array; numbered by line, or by place."""

    def __init__(self, parts: Iterable[str], name: str) -> None:
        self.in_array = False
        self._parts, self._name = iter(parts), name
        self._line, self._count, self._open = 1, 0, False

    def __iter__(self) -> Iterator[Numbered]:
        text, ended = "", False
        while not ended:
            # Doubling what is held keeps the work on a long value linear.
            wanted, more = min(len(text), limits.RECORD - len(text)), []
            while wanted >= 0 and not ended:
                part = next(self._parts, None)
                ended = part is None
                more.append("\n" if part is None else part)
                wanted -= len(more[-1]) if len(text) > 1 << 16 else wanted + 1
            run, text = self._take("".join([text, *more]), ended)
            limits.check_record(len(text), f"{self._name}, line {self._line:,}: a JSON value")
            yield run
        if self._open:
            raise FirthError(f"{self._name} is cut short: its array has no ]. Copy it again.")

    def _take(self, text: str, ended: bool) -> tuple[Numbered, str]:
        """The whole values that the text starts with, and the rest of it."""
        run, at, counted = [], 0, 0
        while (at := _skip(text, at)) < len(text):
            self._line += count_lines(text[counted:at])
            counted = at
            if text[at] == "[]"[self._open]:
                self._open, self.in_array, at = not self._open, True, at + 1
                continue
            try:
                value, end = _DECODER.raw_decode(text, at)
            except json.JSONDecodeError as error:
                cut = error.msg.startswith("Unterminated") or error.pos > len(text) - 10
                if (cut or (error.pos == at and text[at] in "/#")) and not ended:
                    break
                raise self._fault(text, at, error) from None
            except RecursionError:
                raise self._too_deep() from None
            except ValueError:  # Python refuses to convert thousands of digits
                raise FirthError(
                    f"{self._name}, line {self._line:,}: a number is too long. Put it in quotes."
                ) from None
            opened = text.count("[", at, end) + text.count("{", at, end)
            if opened > limits.NESTING and _depth(value) > limits.NESTING:
                raise self._too_deep()
            self._count += 1
            run.append((self._count if self.in_array else self._line, value))
            at = end
        at -= at == len(text) and text.endswith("\r")  # it may be half of a CRLF
        self._line += count_lines(text[counted:at])
        return run, text[at:]

    def _fault(self, text: str, start: int, error: json.JSONDecodeError) -> FirthError:
        at, first = error.pos, re.compile(r"[^\r\n]*").match(text, start)
        if first and len(first[0].strip()) > 1 and not self.in_array:  # the value is one line
            at = min(at, first.end())
        line = self._line + count_lines(text[start:at])
        shown = quote(text[max(start, at - 20) : at + 20].strip())
        return FirthError(
            f"{self._name}, line {line:,}: not valid JSON ({error.msg.removesuffix(' at')}, at "
            f"{shown}). Mend that line."
        )

    def _too_deep(self) -> FirthError:
        return FirthError(
            f"{self._name}, line {self._line:,}: JSON is nested deeper than the limit of "
            f"{limits.NESTING} levels. Keep only the text and the label."
        )


def _depth(value: Any) -> int:
    depth, level = 0, [value]
    while level := [item for item in level if isinstance(item, list | dict)]:
        depth += 1
        level = [x for item in level for x in (item.values() if isinstance(item, dict) else item)]
    return depth


def _unwrapped(value: Any) -> list[Any] | None:
    """The rows of an object that holds a whole table, as APIs and pandas write them."""
    if not isinstance(value, dict) or not value:
        return None
    if any(isinstance(v, str) and headers.names_in([key], ()) for key, v in value.items()):
        return None
    names, rows, cells = value.get("columns"), value.get("data"), list(value.values())
    if (
        isinstance(names, list)
        and _all(list, rows)
        and {len(r) for r in rows or ()} == {len(names)}
    ):
        return [dict(zip(map(str, names), row, strict=True)) for row in rows or ()]
    if len(lists := [item for item in cells if _all(dict, item)]) == 1:
        return lists[0]
    if _all(list, cells) and len(set(map(len, cells))) == 1:
        return [dict(zip(value, row, strict=True)) for row in zip(*cells, strict=True)]
    if not _all(dict, cells):
        return None
    keys = list(dict.fromkeys(key for item in cells for key in item))
    limits.check_columns(min(len(keys), len(cells)), "A JSON object")
    if headers.names_in(keys, ()) and not headers.names_in(list(value), ()):
        return [{"id": key} | item for key, item in value.items()]
    return [{name: item.get(key) for name, item in value.items()} for key in keys]


def _all(kind: type, items: Any) -> bool:
    return isinstance(items, list) and bool(items) and all(isinstance(x, kind) for x in items)


def _record(value: Any, number: int, name: str) -> dict[str, Any]:
    if isinstance(value, dict):
        return value
    if isinstance(value, str):
        return {"text": value}
    raise FirthError(
        f"{name}, row {number:,}: {quote(value)} is not an object. "
        'Write each row as {"text": ..., "label": ...}.'
    )
