"""Writing a file again with other texts in it, and every other byte as it was."""

import codecs
import json
import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Self

from firth.data.io.decoding import Text
from firth.data.io.files import Opened
from firth.data.table import Cell, Table

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_STRING = re.compile(r'("(?:[^"\\]|\\.)*+")(\s*:)?', re.DOTALL)
# The ways in which a table's cell is written, if it has a quote or a backslash.
_ESCAPES: list[Callable[[str], str]] = [
    lambda cell: cell.replace('"', '""'),
    str,
    lambda cell: cell.replace('"', '\\"'),
    lambda cell: cell.replace("\\", "\\\\").replace('"', '\\"'),
]


class NotFoundError(Exception):
    """A cell is not in its file as the reader gave it, so it cannot be replaced there."""


@dataclass(frozen=True)
class Original:
    """A file's text, with its byte-order mark and its own ends of lines."""

    text: str
    codec: str

    @classmethod
    def of(
        cls, open_file: Callable[[], AbstractContextManager[Opened]], encoding: str | None
    ) -> Self:
        with open_file() as opened:
            read = Text(opened, encoding, quiet=True)
            read.whole()  # the encoding may show only late in a file
        with open_file() as opened:
            content = opened.stream.read()
        codec = codecs.lookup(read.encoding or "utf-8").name.removesuffix("-sig")
        if codec in ("utf-16", "utf-32"):
            codec = next((x for mark, x in _MARKS.items() if content.startswith(mark)), codec)
        return cls(content.decode(codec), codec)

    def encoded(self, text: str) -> bytes:
        return text.encode(self.codec, "backslashreplace")

    def as_document(self, text: str) -> bytes:
        """Encode a text that takes the place of the whole, as a folder's reader gave it."""
        if "\r" in self.text and "\r" not in text:
            text = text.replace("\n", "\r")
        return self.encoded("\ufeff" * self.text.startswith("\ufeff") + text)

    def with_cells(
        self, tables: Iterable[tuple[Table, Table]], redact: Callable[[str], str]
    ) -> bytes:
        """Change the cells of delimited rows, or lines. Each pair is a run before and after.

        Lines that the reader set aside, such as a title, go through `redact`.
        """
        return self.encoded("".join(self._parts(list(tables), redact)))

    def with_strings(self, changes: Iterable[tuple[str, str]]) -> bytes:
        """Change these strings of JSON, in order, and any copies of them."""
        waiting: dict[str, deque[str]] = defaultdict(deque)
        for old, new in changes:
            waiting[old].append(new)
        unseen = set(waiting)

        def change(match: re.Match[str]) -> str:
            try:
                old = json.loads(match[1], strict=False)
            except ValueError:  # a quote in a comment
                raise NotFoundError from None
            if match[2] or old not in waiting:
                return match[0]
            unseen.discard(old)
            new = waiting[old].popleft() if len(waiting[old]) > 1 else waiting[old][0]
            return json.dumps(new, ensure_ascii=match[1].isascii())

        text = _STRING.sub(change, self.text)
        if unseen:
            raise NotFoundError
        return self.encoded(text)

    def _parts(
        self, tables: list[tuple[Table, Table]], redact: Callable[[str], str]
    ) -> Iterator[str]:
        text, at = self.text, 0
        ends = "\n" if text.count("\n") + 1 >= tables[-1][0].numbers[-1] else "\r\n?|\n"
        lines = [0, *(end.end() for end in re.finditer(ends, text))]
        header = {cell.strip() for cell in tables[0][1].header or ()}

        def aside(part: str) -> str:
            def changed(cell: re.Match[str]) -> str:
                return cell[0] if cell[0].strip() in header else redact(cell[0])

            return re.sub(r'[^\r\n\t,;|"\ufeff]*\w[^\r\n\t,;|"]*', changed, part)

        for before, after in tables:
            for number, old, new in zip(before.numbers, before.rows, after.rows, strict=True):
                if number > len(lines) or lines[number - 1] < at:
                    raise NotFoundError
                yield aside(text[at : (at := lines[number - 1])])
                for cell, changed in zip(old, new, strict=True):
                    start, end, escape = _located(text, at, cell)
                    yield text[at:start] + escape(changed)
                    at = end
        yield aside(text[at:])


def _located(text: str, at: int, cell: Cell) -> tuple[int, int, Callable[[str], str]]:
    """Find the next cell, which only separators, quotes and spaces come before."""
    for start in range(at, len(text) + 1):
        for escape in _ESCAPES:
            if text.startswith(written := escape(cell), start):
                return start, start + len(written), escape
        if text[start : start + 1].isalnum():
            break
    raise NotFoundError
