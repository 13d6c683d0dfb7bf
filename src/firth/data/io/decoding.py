"""From a stream of bytes to blocks of text, whose lines end in LF or CRLF."""

import codecs
import re
import select
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

from firth.core import limits, modelfile
from firth.core.errors import FirthError, flag, quote, warn
from firth.data.io.files import NotTextError, Opened, PathLike, only_file

BLOCK_BYTES = 1 << 20
LONE_RETURNS = re.compile(r"(?<!\r)\r++(?!\n|\Z)")

# What a pipe holds is told from its first block, so that one waits this long for more.
_FIRST_PAUSE_SECONDS = 0.25
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


class Block(NamedTuple):
    line: int  # the number of its first, counting from 1
    text: str  # whole lines


def read_text(path: PathLike, encoding: str | None = None) -> str:
    with only_file(path) as file:
        return Text(file, encoding).whole()


def split_lines(text: str) -> list[str]:
    """Lines end at LF, after any CRs, and not at the other characters that `splitlines` knows."""
    lines = text.replace("\r\n", "\n").split("\n")
    if "\r\r\n" in text or text.endswith("\r"):
        lines = [line.rstrip("\r") for line in lines]
    return lines if lines[-1] else lines[:-1]


class Text:
    """A file's text, to be gone through once; from a pipe, as soon as each part arrives.

    What is not UTF-8 and has no byte-order mark is in the `usual` encoding, if that fits. Otherwise
    it is left to chardet, with a warning unless `quiet`.
    """

    def __init__(
        self,
        file: Opened,
        encoding: str | None = None,
        *,
        quiet: bool = False,
        usual: str | None = None,
    ) -> None:
        if file.container:
            raise NotTextError(f"{file.name} is a {file.container} file, not plain text.")
        self.name, self.encoding, self.guessed = file.name, encoding, False
        self._stream, self._eager, self._quiet = file.stream, file.piped, quiet
        self._usual = usual
        self._rest = self._decoded()
        self.start = next(self._rest).removeprefix("\ufeff")
        if _ends_lines_with_returns(self.start):
            self.start, self._rest = _with_line_feeds(self.start), map(_with_line_feeds, self._rest)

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
            if cut := part.rfind("\n") + 1:
                text, pending, length = "".join([*pending, part[:cut]]), [], 0
                yield Block(line, text)
                line += text.count("\n")
            pending.append(part[cut:])
            limits.check_record(length := length + len(part) - cut, f"{self.name}, line {line:,}")
        if text := "".join(pending).removesuffix("\x1a"):  # how DOS ends a file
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
        self.encoding = self.encoding or _marked_encoding(first, self.name)
        if not self.encoding and _only_decodes_as_utf8(first):
            self._guess(first)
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
                    block = getattr(error, "object", block)
                    if self.encoding or not only_ascii or _is_mostly_utf8(block):
                        raise self._fault(error, line) from None
                    # chardet reads only so far, and a long table may have one accent in all.
                    sample = block[max(0, getattr(error, "start", 0) - 4096) :]
                    decoder = codecs.getincrementaldecoder(self._guess(sample))()
            yield text
            line += text.count("\n")
            only_ascii = only_ascii and text.isascii()

    def _guess(self, sample: bytes) -> str:
        if self._usual:
            with suppress(UnicodeError, LookupError):
                codecs.getincrementaldecoder(self._usual)().decode(sample)
                self.encoding = self._usual
                return self._usual
        import chardet

        era = chardet.EncodingEra.ALL & ~chardet.EncodingEra.MAINFRAME
        if not (name := chardet.detect(sample, encoding_era=era, prefer_superset=True)["encoding"]):
            raise NotTextError(
                f"{self.name} is not a text file. Give text, CSV, TSV, JSON, Parquet or a workbook."
            )
        self.encoding, self.guessed = codecs.lookup(name).name, True
        if not self._quiet:
            warn(
                f"{self.name} is not UTF-8; read it as {self.encoding}. If that is wrong, give "
                f"{flag('encoding')}."
            )
        return self.encoding

    def _fault(self, error: UnicodeError, line: int) -> FirthError:
        if not isinstance(error, UnicodeDecodeError):
            return FirthError(f"{self.name}: {error}. Name the right {flag('encoding')}.")
        line += error.object.count(b"\n", 0, error.start)
        return FirthError(
            f"{self.name}, line {line:,}: the byte 0x{error.object[error.start]:02X} is not valid "
            f"{self.encoding or 'UTF-8'}. Mend that line, or name the right {flag('encoding')}."
        )


def _marked_encoding(start: bytes, name: str) -> str | None:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if start.startswith(mark):
            return encoding
    if modelfile.is_model_file(start):
        raise NotTextError(f"{name} is a firth model, where text was expected.")
    if start.startswith(b"%PDF-"):
        raise NotTextError(f"{name} is a PDF file. Save it as plain text.")
    return None


def _only_decodes_as_utf8(start: bytes) -> bool:
    """Whether it may pass for UTF-8 and not be: UTF-16, ISO 2022, or a binary file."""
    sample = start[:4096]
    if sample.count(0) <= 1 + len(sample) // 500:  # a stray NUL means nothing
        return b"\x1b$B" in start and start.isascii()
    # Fixed-width exports pad their text with runs of NULs, but have no other control character.
    padded = b"\n" in sample and not re.search(rb"[\1-\10\16-\37]|\0[^\0]\0[^\0]\0", sample)
    return not padded


def _is_mostly_utf8(block: bytes) -> bool:
    """Whether a block is UTF-8 with a fault in it, which any other encoding would garble."""
    text = block.decode("utf-8", "replace")
    return 2 * text.count("\ufffd") <= len(text) - len(text.encode("ascii", "ignore"))


def _ends_lines_with_returns(start: str) -> bool:
    """Whether lines end in CR, as on old Macs. In any other file, a lone CR is part of its line."""
    first_line = start.partition("\n")[0].rstrip("\r")
    return "\r" in first_line and start.count("\r") - start.count("\r\n") > start.count("\n")


def _with_line_feeds(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")
