"""From a stream of bytes to blocks of text."""

import codecs
import select
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

from firth.core import limits, modelfile
from firth.core.errors import FirthError, quote, warn
from firth.data import codepages

BLOCK_BYTES = 1 << 20

# What a pipe holds is told from its first block, so that one waits this long for more.
_FIRST_PAUSE_SECONDS = 0.25
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


class NotTextError(FirthError):
    """A binary file where text was wanted."""


class Block(NamedTuple):
    line: int  # the number of its first, counting from 1
    text: str  # whole lines


def count_lines(text: str) -> int:
    """How many line ends there are: LF, CRLF or CR."""
    returns = text.count("\r")
    return text.count("\n") + (returns and returns - text.count("\r\n"))


class Text:
    """A stream's text, to be gone through once; if `eager`, as soon as each part arrives.

    It is taken as UTF-8 unless it has a byte-order mark, or the first thing in it that is not
    ASCII is not UTF-8 either. Then the encoding is guessed, with a warning unless `quiet`.
    """

    def __init__(
        self, stream: Any, name: str, encoding: str | None, *, eager: bool, quiet: bool
    ) -> None:
        self.name, self.encoding, self.guessed = name, encoding, False
        self._stream, self._eager, self._quiet = stream, eager, quiet
        self._rest = self._decoded()
        self.start = next(self._rest).removeprefix("\ufeff")

    def __iter__(self) -> Iterator[str]:
        return chain([self.start], self._rest)

    def whole(self) -> str:
        parts, length = [], 0
        for part in self:
            parts.append(part)
            limits.check_record(length := length + len(part), self.name)
        return "".join(parts)

    def blocks(self) -> Iterator[Block]:
        """The text, cut only between lines."""
        line, length = 1, 0
        pending: list[str] = []
        for part in self:
            # A CR at the very end may be half of a CRLF.
            cut = max(part.rfind("\n"), part.rfind("\r", 0, -1)) + 1
            if cut:
                text, pending, length = "".join([*pending, part[:cut]]), [], 0
                yield Block(line, text)
                line += count_lines(text)
            pending.append(part[cut:])
            limits.check_record(length := length + len(part) - cut, f"{self.name}, line {line:,}")
        text, pending = "".join(pending).removesuffix("\x1a"), []  # how DOS ends a file
        if text:
            yield Block(line, text)

    def _read(self, pause: float = 0) -> bytes:
        if not self._eager:
            return self._stream.read(BLOCK_BYTES)
        block = bytearray(self._stream.read1(BLOCK_BYTES))
        while 0 < len(block) < BLOCK_BYTES and self._has_more(pause):
            if not (more := self._stream.read1(BLOCK_BYTES - len(block))):
                break
            block += more
        return bytes(block)

    def _has_more(self, pause: float) -> bool:
        if self._stream.isatty():
            return False
        with suppress(OSError, ValueError):  # Windows cannot ask this of a pipe
            return bool(select.select([self._stream], [], [], pause)[0])
        return False

    def _decoded(self) -> Iterator[str]:
        first = self._read(_FIRST_PAUSE_SECONDS)
        self.encoding = self.encoding or _announced_encoding(first, self.name)
        if not self.encoding and first.isascii() and b"\x1b$B" in first:
            self._take_guess("iso-2022-jp")
        try:
            "".encode(self.encoding or "utf-8")
        except (LookupError, ValueError):
            raise FirthError(
                f"There is no encoding {quote(self.encoding)}. Try utf-8, cp1252, cp1251 or cp932."
            ) from None
        decoder = codecs.getincrementaldecoder(self.encoding or "utf-8")()
        line, only_ascii = 1, True
        for block in chain([first], iter(self._read, b"") if first else (), [b""]):
            while True:
                try:
                    text = decoder.decode(block, final=not block)
                    break
                except UnicodeError as error:
                    sample = getattr(error, "object", block)
                    guess = only_ascii and not self.encoding and codepages.guess(sample)
                    if not guess:
                        raise self._fault(error, line) from None
                    self._take_guess(guess)
                    decoder, block = codecs.getincrementaldecoder(guess)(), sample
            yield text
            line += text.count("\n")
            only_ascii = only_ascii and text.isascii()

    def _take_guess(self, encoding: str) -> None:
        self.encoding, self.guessed = encoding, True
        if not self._quiet:
            warn(
                f"{self.name} is not UTF-8; read it as {encoding}. If that is wrong, give "
                "--encoding."
            )

    def _fault(self, error: UnicodeError, line: int) -> FirthError:
        if not isinstance(error, UnicodeDecodeError):
            return FirthError(f"{self.name}: {error}. Name the right --encoding.")
        line += error.object.count(b"\n", 0, error.start)
        return FirthError(
            f"{self.name}, line {line:,}: the byte 0x{error.object[error.start]:02X} is not valid "
            f"{self.encoding or 'UTF-8'}. Mend that line, or name the right --encoding."
        )


def _announced_encoding(start: bytes, name: str) -> str | None:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if start.startswith(mark):
            return encoding
    if modelfile.is_model_file(start):
        raise NotTextError(f"{name} is a firth model, where text was expected.")
    if start.startswith(b"%PDF-"):
        raise NotTextError(f"{name} is a PDF file. Save it as plain text.")
    sample = start[:4096]
    if sample.count(0) <= 1 + len(sample) // 500:  # a stray NUL does not make a file binary
        return None
    # In UTF-16, a NUL is the high byte of a space, a digit or a Latin letter.
    for encoding, high, low in (("utf-16-le", 1, 0), ("utf-16-be", 0, 1)):
        if sample[high::2].count(0) > len(sample) / 100 + 10 * sample[low::2].count(0):
            text = sample[: len(sample) & ~1].decode(encoding, "replace")
            if "".join(text.split()).isprintable() and text.count("\ufffd") < 2:
                return encoding
    # Fixed-width exports pad their text with NULs, but have no other control character.
    if b"\n" in sample and min(sample.translate(None, b"\0\t\n\r"), default=0) >= 32:
        return None
    raise NotTextError(
        f"{name} is not a text file. Give text, CSV, TSV, JSON, Parquet or a workbook."
    )
