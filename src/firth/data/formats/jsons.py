"""JSON Lines and JSON, a value at a time, so that even one long array is never held whole."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain

from firth.core import limits
from firth.core.errors import FirthError, quote
from firth.data.formats import records
from firth.data.formats.source import Source
from firth.data.io import files
from firth.data.table import Cell, Table, empty

Numbered = list[tuple[int, Cell]]

_COMMENT = r"(?://|#)[^\n]*+\n|/\*.*?\*/"
_GAP = re.compile(rf"(?:[\s,\ufeff\x1e]++|{_COMMENT})*+", re.DOTALL)
_OBJECTS = re.compile(rf'{_GAP.pattern}(\[{_GAP.pattern})?\{{\s*"[^"\r\n]*"\s*:', re.DOTALL)
# ["text", {...}], as spaCy's training data has it: in an array, or on each line.
_PAIRS = re.compile(r'\s*(\[\s*)?\[\s*"(?:[^"\\]|\\.)*+"\s*,\s*\{')
_DECODER = json.JSONDecoder(strict=False)  # which lets a raw tab stand in a string


def matches(source: Source) -> bool:
    """A file that is named as JSON is taken at its word, if it has a bracket."""
    start = source.signature
    if _OBJECTS.match(start) or _PAIRS.match(start):
        return True
    named = files.suffix(source.name) in files.JSON_SUFFIXES
    return named and (start.startswith("[", _skip(start, 0)) or "{" in start[:10_000])


def parse(source: Source) -> Iterator[Table]:
    pairs = _PAIRS.match(source.signature)
    values = _Values(source.parts(), source.name, unwrap=not pairs or bool(pairs[1]))
    runs = filter(None, values)
    if not (first := next(runs, None)):
        raise empty(source.name)
    in_array = values.in_array
    if len(first) == 1 and not in_array and (inner := records.unwrapped(first[0][1])):
        second = next(runs, None)
        first, in_array = (first + second, False) if second else (list(enumerate(inner, 1)), True)
    format, unit = ("JSON", "record") if in_array else ("JSON Lines", "line")
    return records.tables(chain([first], runs), source, format, unit)


def _skip(text: str, at: int) -> int:
    gap = _GAP.match(text, at)
    return gap.end() if gap else at


class _Values:
    """Runs of the values in a text, or in its outermost array; numbered by line, or by place."""

    def __init__(self, parts: Iterable[str], name: str, *, unwrap: bool) -> None:
        self.in_array, self._unwrap = False, unwrap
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
            self._line += text.count("\n", counted, at)
            counted = at
            if self._unwrap and text[at] == "[]"[self._open]:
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
        self._line += text.count("\n", counted, at)
        return run, text[at:]

    def _fault(self, text: str, start: int, error: json.JSONDecodeError) -> FirthError:
        at, first = error.pos, re.compile(r"[^\r\n]*").match(text, start)
        if first and len(first[0].strip()) > 1 and not self.in_array:  # the value is one line
            at = min(at, first.end())
        line = self._line + text.count("\n", start, at)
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


def _depth(value: Cell) -> int:
    depth, level = 0, [value]
    while level := [item for item in level if isinstance(item, list | dict)]:
        depth += 1
        level = [x for item in level for x in (item.values() if isinstance(item, dict) else item)]
    return depth
