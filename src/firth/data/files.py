"""Opening files whatever they are packed in, and turning their bytes into text."""

import bz2
import codecs
import gzip
import io
import lzma
import mmap
import os
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from firth.core import modelfile
from firth.core.errors import FirthError, listing, quote, warn

PathLike = str | os.PathLike[str]

STDIN = "-"
BLOCK_BYTES = 1 << 20

_PACKERS: dict[bytes, Any] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
_ZIP, _OLD_WORKBOOK = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


class NotTextError(FirthError):
    """A binary file where text was wanted."""


class Opened(NamedTuple):
    stream: io.BufferedReader  # unpacked
    raw: Any  # as it is on disk, for measuring progress


def name_of(path: PathLike) -> str:
    return "standard input" if path == STDIN else os.fspath(path)


def suffix(path: PathLike) -> str:
    """The extension under any compression: `.csv` for `A.CSV.gz`."""
    return Path(re.sub(r"\.(gz|bz2|xz|zip)$", "", os.fspath(path).lower())).suffix


def head(path: PathLike) -> bytes:
    """A file's first bytes as they are on disk; none if it is not a plain, readable file."""
    if not (Path(path).is_file() and os.access(path, os.R_OK)):
        return b""
    with Path(path).open("rb") as file:
        return file.read(512)


def is_workbook(path: PathLike) -> bool:
    if head(path).startswith(_ZIP) and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return any(name.startswith(("xl/", "content.xml")) for name in archive.namelist())
    return head(path).startswith(_OLD_WORKBOOK)


def expand(paths: Iterable[PathLike]) -> list[PathLike]:
    """The paths, with each folder or zip replaced by the files in it, hidden ones aside."""
    found: list[PathLike] = []
    for path in paths:
        if Path(path).is_dir():
            inside = (item for item in Path(path).rglob("*") if item.is_file())
            names = sorted(item.relative_to(path).as_posix() for item in inside)
        elif head(path).startswith(_ZIP) and zipfile.is_zipfile(path) and not is_workbook(path):
            with zipfile.ZipFile(path) as archive:
                names = [name for name in archive.namelist() if not name.endswith("/")]
        else:
            found.append(path)
            continue
        visible = [name for name in names if not re.search(r"(^|/)(\.|__MACOSX)", name)]
        if not visible:
            raise FirthError(f"{path} holds no files. Give a file, or a folder with files in it.")
        found += [Path(path, name.lstrip("/")) for name in visible]
    return found


def only_file(path: PathLike) -> PathLike:
    """The path itself, or the file that a zip is there to carry."""
    if Path(path).is_dir():
        raise FirthError(f"{path} is a folder. Give a file.")
    members = expand([path])
    notes = re.compile(r"(readme|licen[cs]e|meta\.json)", re.IGNORECASE)
    members = [member for member in members if not notes.match(Path(member).name)] or members
    if len(members) > 1:
        warn(
            f"{path} holds several files ({listing(Path(m).name for m in members)}); read the "
            f"first. To read another, give a path like {members[1]}."
        )
    return members[0]


@contextmanager
def opened(path: PathLike) -> Iterator[Opened]:
    """Open a file, standard input or `archive.zip/member`, unpacking gzip, bzip2 and xz."""
    try:
        with ExitStack() as stack:
            raw = stream = _open_raw(path, stack)
            for magic, unpack in _PACKERS.items():
                if re.match(magic, raw.peek(10)):
                    stream = io.BufferedReader(stack.enter_context(unpack(raw)), 1 << 16)
            if stream.peek(262)[257:262] == b"ustar":
                raise NotTextError(f"{path} is a tar archive. Unpack it and give the folder.")
            yield Opened(stream, raw)
    except FileNotFoundError:
        advice = "Check the path" + "; to give a text itself, pipe it in" * (" " in str(path))
        raise FirthError(f"There is no file {quote(os.fspath(path), 200)}. {advice}.") from None
    except BrokenPipeError:
        raise
    except (OSError, EOFError, lzma.LZMAError, zlib.error, zipfile.BadZipFile) as error:
        reason = getattr(error, "strerror", None) or f"it is damaged or cut short ({error})"
        raise FirthError(f"Cannot read {name_of(path)}: {reason}.") from None


def _open_raw(path: PathLike, stack: ExitStack) -> Any:
    if path == STDIN:
        stdin: Any = sys.stdin.buffer
        return stdin if hasattr(stdin, "peek") else io.BufferedReader(stdin)
    path = Path(path)
    outer = None if path.exists() else next((p for p in path.parents if p.is_file()), None)
    if outer is None or not zipfile.is_zipfile(outer):
        return stack.enter_context(path.open("rb", buffering=1 << 16))
    archive = stack.enter_context(zipfile.ZipFile(outer))
    try:
        member: Any = stack.enter_context(archive.open(path.relative_to(outer).as_posix()))
    except KeyError:
        raise FileNotFoundError from None
    except RuntimeError as error:  # a password, or a rare compression method
        raise FirthError(f"Cannot read {path}: {error}. Unpack the zip first.") from None
    return io.BufferedReader(member, 1 << 16)


def mapped(path: PathLike) -> Any:
    """A file's unpacked bytes, without holding a large one in memory."""
    with opened(path) as file, tempfile.TemporaryFile() as copy:
        source: Any = file.stream
        if source is not file.raw or not Path(path).is_file():
            shutil.copyfileobj(source, copy, BLOCK_BYTES)
            copy.flush()
            source = copy
        if not os.fstat(source.fileno()).st_size:
            return b""
        return mmap.mmap(source.fileno(), 0, access=mmap.ACCESS_READ)


def read_text(path: PathLike, encoding: str | None = None) -> str:
    with opened(path) as file:
        return "".join(decoded(file.stream, name_of(path), encoding))


def start_of(path: PathLike) -> str:
    """Roughly the first lines of a text file, to tell what kind it is."""
    with opened(expand([path])[0]) as file:
        start = file.stream.read(1 << 16)
    text = start.decode(_announced_encoding(start, name_of(path)) or "utf-8-sig", "replace")
    return text if len(start) < 1 << 16 else text.rpartition("\n")[0]


def split_lines(text: str) -> list[str]:
    """Lines end at LF, CRLF or CR, and not at the other characters that `splitlines` knows."""
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    return lines if lines[-1] else lines[:-1]


def decoded(
    stream: io.BufferedReader, name: str, encoding: str | None = None, *, eager: bool = False
) -> Iterator[str]:
    """The text of a stream in blocks; if `eager`, as soon as each arrives.

    It is taken as UTF-8 unless it has a byte-order mark, or the first thing in it that is not
    ASCII is not UTF-8 either. Then the encoding is guessed, with a warning.
    """
    read = stream.read1 if eager else stream.read
    first = read(BLOCK_BYTES)
    encoding = encoding or _announced_encoding(first, name)
    try:
        "".encode(encoding or "utf-8")
    except LookupError:
        raise FirthError(f"There is no encoding {quote(encoding)}. Try utf-8 or cp1252.") from None
    decoder = codecs.getincrementaldecoder(encoding or "utf-8")()
    lines, only_ascii = 1, True
    for block in chain([first], iter(lambda: read(BLOCK_BYTES), b""), [b""]):
        try:
            text = decoder.decode(block, final=not block)
        except UnicodeDecodeError as error:
            guess = None if encoding or not only_ascii else _guess_encoding(error.object, name)
            if guess is None:
                line = lines + error.object.count(b"\n", 0, error.start)
                raise FirthError(
                    f"{name}, line {line:,}: the byte 0x{error.object[error.start]:02X} is not "
                    f"valid {encoding or 'UTF-8'}. Mend that line, or name the right --encoding."
                ) from None
            encoding, decoder = guess, codecs.getincrementaldecoder(guess)()
            text = decoder.decode(error.object)
        yield text.removeprefix("\ufeff") if block is first else text
        lines += text.count("\n")
        only_ascii = only_ascii and text.isascii()


def _announced_encoding(start: bytes, name: str) -> str | None:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if start.startswith(mark):
            return encoding
    if modelfile.is_model_file(start):
        raise NotTextError(f"{name} is a firth model, where text was expected.")
    if start.startswith(b"PAR1") and b"\0" in start:
        raise NotTextError(f"{name} is a Parquet file. Save it as CSV or JSON Lines.")
    sample = start[:4096]
    if sample.count(0) * 500 <= len(sample):  # a stray NUL does not make a file binary
        return None
    for encoding, high, low in (("utf-16-le", 1, 0), ("utf-16-be", 0, 1)):
        if sample[high::2].count(0) > len(sample) / 4 and not sample[low::2].count(0):
            return encoding
    raise NotTextError(f"{name} is not a text file. Give text, CSV, TSV, JSON Lines or a workbook.")


def _guess_encoding(sample: bytes, name: str) -> str | None:
    import charset_normalizer

    as_utf8 = sample.decode("utf-8", "replace")
    broken = as_utf8.count("\ufffd")
    if len(re.findall(r"[^\x00-\x7f]", as_utf8)) >= 2 * broken:
        return None  # UTF-8 with a fault in it: another encoding would garble all the rest
    matches = charset_normalizer.from_bytes(sample[: sample.rfind(b"\n") + 1] or sample)
    best = matches.best()
    # A few accents fit many code pages equally, and Windows-1252 is by far the commonest.
    in_runs = sum(map(len, re.findall(rb"[\x80-\xff]{3,}", sample)))  # as in other alphabets
    western = in_runs < broken / 4 and not re.search(rb"[\x81\x8d\x8f\x90\x9d]", sample)
    plausible = [m for m in matches if "cp1252" in m.could_be_from_charset]
    unsure = best is None or broken < 30 or any(m.chaos <= best.chaos + 0.1 for m in plausible)
    if western and unsure:
        guess = "cp1252"
    elif best is None:
        return None
    else:
        guess = best.encoding
    warn(f"{name} is not UTF-8; read it as {guess}. If that is wrong, give --encoding.")
    return guess
