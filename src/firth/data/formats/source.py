"""An open file as the formats see it."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

from firth.core.errors import FirthError, quote
from firth.data.formats.quoting import regularity, sample_rows
from firth.data.io.decoding import Block, Text, split_lines
from firth.data.io.files import Opened, is_named_table
from firth.data.layout import Layout
from firth.data.names import names_in

_SAMPLE = 1 << 16  # characters
_FENCE = re.compile(r"\s*(```+|~~~+)[\w -]*(?=[\r\n])")


@dataclass(frozen=True)
class Source:
    """Testing it uses nothing up. A Markdown code fence around the whole is left out."""

    file: Opened
    layout: Layout

    @property
    def name(self) -> str:
        return self.file.name

    @cached_property
    def text(self) -> Text:
        return Text(self.file, self.layout.encoding, usual=self.layout.usual.get("encoding"))

    @cached_property
    def start(self) -> str:
        start = self.text.start[:_SAMPLE]
        return without(start, self._fence) if self._fence else start

    @cached_property
    def delimiter(self) -> str | None:
        """The separator that the user names; or else that of training, if it fits this file too."""
        if self.layout.separator is not None or "separator" not in self.layout.usual:
            return self.layout.delimiter
        usual = Layout(separator=self.layout.usual["separator"]).delimiter
        if not usual:
            return None if is_named_table(self.name) else ""
        rows = sample_rows("\n".join(self.sample), usual)
        named = bool(rows and names_in(rows[0], self.layout.names))
        alike = named or (rows and str(len(rows[0])) == self.layout.remembered.get("cells"))
        return usual if regularity(rows) > 0.9 and (alike or is_named_table(self.name)) else None

    @property
    def signature(self) -> str:
        """The start, unless the user has overruled it by naming a separator."""
        return self.start if self.layout.separator is None and self.delimiter != "" else ""

    @cached_property
    def sample(self) -> list[str]:
        """The first whole lines."""
        lines = split_lines(self.start)
        return lines[:-1] if len(self.text.start) >= _SAMPLE and len(lines) > 1 else lines

    def parts(self) -> Iterable[str]:
        if not self._fence:
            return self.text
        return [without(self.text.whole(), self._fence).rstrip().removesuffix(self._fence[1])]

    def blocks(self) -> Iterator[Block]:
        blocks = [Block(1, "".join(self.parts()))] if self._fence else self.text.blocks()
        # Files joined end to end each bring their byte-order mark.
        return (Block(line, text.replace("\n\ufeff", "\n")) for line, text in blocks)

    def lines(self) -> Iterator[list[tuple[int, str]]]:
        """Runs of lines, each with its number."""
        return (list(enumerate(split_lines(text), line)) for line, text in self.blocks())

    @cached_property
    def _fence(self) -> re.Match[str] | None:
        return _FENCE.match(self.text.start)


def without(text: str, start: re.Match[str]) -> str:
    """The text less its start, with the same line numbers."""
    return "\n" * start[0].count("\n") + text[start.end() :]


@contextmanager
def library_errors(kind: str, name: str) -> Iterator[None]:
    try:
        yield
    except (FirthError, MemoryError, KeyboardInterrupt, GeneratorExit):
        raise
    except BaseException as error:  # a panic in calamine is not even an Exception
        reason = quote(error, 120)
        raise FirthError(f"Cannot read {name} as {kind} ({reason}). Save it as CSV.") from None
