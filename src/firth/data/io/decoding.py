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
_CONTEXT_BYTES = 128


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

    Unless it is named, the encoding is chardet's answer for the first block that is not plain
    ASCII. If that is no form of Unicode, the `usual` one takes its place; or there is a warning.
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
        _refuse_other_kinds(first, self.name)
        decoder, line = None, 1
        for block in chain([first], iter(self._read, b"") if first else (), [b""]):
            # UTF-16 and ISO 2022 can be all in ASCII's range.
            if not self.encoding and (not block.isascii() or b"\0" in block or b"\x1b$" in block):
                self._detect(block)
            decoder = decoder or (self.encoding and _decoder(self.encoding))
            try:
                text = decoder.decode(block, final=not block) if decoder else block.decode()
            except UnicodeError as error:
                raise self._fault(error, line) from None
            yield text
            line += text.count("\n")

    def _detect(self, block: bytes) -> None:
        import chardet

        sample = block
        if b"\0" not in block and not block.isascii():
            # Many lines of English would outvote the few that tell the encoding.
            cut = block.find(b"\n", _CONTEXT_BYTES) + 1 or len(block)
            lines = block[cut:].splitlines(keepends=True)
            sample = block[:cut] + b"".join(line for line in lines if not line.isascii())
        name = chardet.detect(
            sample,
            encoding_era=chardet.EncodingEra.ALL & ~chardet.EncodingEra.MAINFRAME,
            max_bytes=len(sample),
            prefer_superset=not block.isascii(),
        )["encoding"]
        if not name:
            raise NotTextError(
                f"{self.name} is not a text file. Give text, CSV, TSV, JSON, Parquet or a "
                f"workbook; or if it is text, name its {flag('encoding')}."
            )
        name = codecs.lookup(name).name.removesuffix("-sig")
        if name == "ascii" or name.startswith("utf"):
            self.encoding = None if name == "ascii" else name
        elif _is_mostly_utf8(sample):
            self.encoding = "utf-8"  # so that its bad byte is named
        elif self._usual and not self._usual.lower().startswith("utf"):
            self.encoding = self._usual
        else:
            self.encoding, self.guessed = name, True
        if self.guessed and not self._quiet:
            warn(
                f"{self.name} is not UTF-8; read it as {name}. If that is wrong, give "
                f"{flag('encoding')}."
            )

    def _fault(self, error: UnicodeError, line: int) -> FirthError:
        if not isinstance(error, UnicodeDecodeError):
            return FirthError(f"{self.name}: {error}. Name the right {flag('encoding')}.")
        line += error.object.count(b"\n", 0, error.start)
        return FirthError(
            f"{self.name}, line {line:,}: the byte 0x{error.object[error.start]:02X} is not valid "
            f"{self.encoding}. Mend that line, or name the right {flag('encoding')}."
        )


def _decoder(encoding: str) -> codecs.IncrementalDecoder:
    try:
        "".encode(encoding)  # which refuses codecs that are not for text, such as zip
    except (LookupError, ValueError):
        raise FirthError(
            f"There is no encoding {quote(encoding)}. Try utf-8, cp1252, cp1251 or cp932."
        ) from None
    return codecs.getincrementaldecoder(encoding)()


def _refuse_other_kinds(start: bytes, name: str) -> None:
    if modelfile.is_model_file(start):
        raise NotTextError(f"{name} is a firth model, where text was expected.")
    if start.startswith(b"%PDF-"):
        raise NotTextError(f"{name} is a PDF file. Save it as plain text.")


def _is_mostly_utf8(block: bytes) -> bool:
    """Whether a block is UTF-8 with a fault in it, which any other encoding would garble."""
    text = block.decode("utf-8", "replace")
    return 0 < 2 * text.count("\ufffd") <= len(text) - len(text.encode("ascii", "ignore"))


def _ends_lines_with_returns(start: str) -> bool:
    """Whether lines end in CR, as on old Macs. In any other file, a lone CR is part of its line."""
    first_line = start.partition("\n")[0].rstrip("\r")
    return "\r" in first_line and start.count("\r") - start.count("\r\n") > start.count("\n")


def _with_line_feeds(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")
