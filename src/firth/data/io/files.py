"""Opening files, whatever they are packed in: folders, archives, compression and pipes."""

import bz2
import gzip
import io
import lzma
import os
import re
import sys
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, TypeAlias, TypeVar, cast

from firth.core import limits
from firth.core.errors import FirthError, listing, quote, require_extra, warn
from firth.core.mapped import Mapped
from firth.core.spool import no_room
from firth.data.io import stores

PathLike = str | os.PathLike[str]
Bytes = bytes | Mapped
Stream: TypeAlias = "io.BufferedReader[Any] | io.BufferedRandom"
Value = TypeVar("Value")
_Extract = Callable[[], Any]  # a stream of zipfile's or tarfile's

STDIN = "-"
JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}

_MOST_LAYERS = 4  # of compression inside compression
_HIDDEN = re.compile(r"(^|/)(\.|__MACOSX|Thumbs\.db$|desktop\.ini$)")
_NOTES = re.compile(r"readme|licen[cs]e|meta\.json", re.IGNORECASE)
_TABLES = {".csv", ".tsv", ".tab", ".psv", ".xlsx", ".xls", ".ods", ".parquet", *JSON_SUFFIXES}
_DAMAGE = (OSError, EOFError, lzma.LZMAError, zlib.error, zipfile.BadZipFile, tarfile.TarError)


class NotTextError(FirthError):
    """A binary file where text was wanted."""


def _open_zstd(stream: Stream) -> io.RawIOBase:
    require_extra("parquet", "Reading a Zstandard file")
    import pyarrow

    return pyarrow.CompressedInputStream(stream, "zstd")


_PACKERS: dict[bytes, Callable[[Stream], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    rb"\x28\xb5\x2f\xfd": _open_zstd,
}
# Formats that are not read from start to end.
_CONTAINERS = {
    rb"PK\x03\x04|PK\x05\x06": "zip",
    rb"(?s).{257}ustar(\x0000|  \x00)": "tar",
    rb"\xd0\xcf\x11\xe0": "workbook",
    rb"PAR1\x15": "Parquet",
}


@dataclass(frozen=True)
class Opened:
    name: str
    stream: Stream  # unpacked; a container's can seek
    raw: Stream  # before any decompression
    size: int  # of `raw`; 0 for a pipe
    stored: int  # the same, except inside a zip, which does its own unpacking
    container: str = ""  # zip, tar, workbook or Parquet

    @property
    def share_read(self) -> float:
        """How far the reading has come, or 0 if that cannot be told."""
        return min(1, self.raw.tell() / self.size) if self.size else 0

    def check_unpacked(self, size: int) -> None:
        """Refuse to hold this many bytes of it, if they are out of all proportion."""
        limits.check_unpacked(size, self.stored or getattr(self.raw.raw, "count", 0), self.name)

    @property
    def piped(self) -> bool:
        return self.stream is self.raw and not self.size


@dataclass(frozen=True)
class File:
    name: str
    inside: str  # its path within a folder or an archive, if it is in one
    size: int
    open: Callable[[], AbstractContextManager[Opened]]


@dataclass(frozen=True)
class Share:
    """Some files of a folder, or one by itself, for any machine that sees them to read."""

    folder: str
    files: tuple[File, ...]

    def __fspath__(self) -> str:
        return self.files[0].name if len(self.files) == 1 else self.folder


def name_of(path: PathLike) -> str:
    return "standard input" if path == STDIN else os.fspath(path)


def suffix(path: PathLike) -> str:
    """The extension under any compression: `.csv` for `A.CSV.gz`."""
    name = os.fspath(path).lower()
    name = name.partition("?")[0] if stores.is_url(name) else name
    return Path(re.sub(r"(\.(gz|bz2|xz|zst|zip))+$", "", name)).suffix


def is_named_table(path: PathLike) -> bool:
    return suffix(path) in _TABLES


def is_pipe(path: PathLike) -> bool:
    """Whether it can be read only once."""
    return path == STDIN or (os.path.exists(path) and Path(path).is_fifo())  # noqa: PTH110


def is_folder(path: PathLike) -> bool:
    if stores.is_url(path):
        with reading(name_of(path)):
            return stores.is_folder(path)
    return os.path.isdir(path)  # noqa: PTH112 (Path raises on a name that is too long)


def check_exists(path: PathLike) -> None:
    with reading(name_of(path)):
        if stores.is_url(path):
            stores.listing(path)
        elif not archive_around(path):
            Path(path).stat()


def few(paths: list[str]) -> str:
    """List the first few paths. Unlike `listing`, this cuts none short."""
    shown = ", ".join(paths[:3])
    return shown if len(paths) <= 3 else f"{shown} and {len(paths) - 3:,} more"


def head(path: PathLike) -> bytes:
    """A file's first bytes as they are on disk; none if it is not a plain, readable file."""
    try:
        if not Path(path).is_file():
            return b""
        with Path(path).open("rb") as file:
            return file.read(512)
    except OSError:
        return b""


@contextmanager
def contents(path: PathLike) -> Iterator[list[File]]:
    """The files in a folder, zip or tar, hidden ones aside; or else the one file at this path."""
    with ExitStack() as stack:
        if isinstance(path, Share) and path.folder:
            members = list(path.files)
        elif not isinstance(path, Share) and is_folder(path):
            members = _in_store(path) if stores.is_url(path) else _in_folder(Path(path))
        else:
            file = stack.enter_context(
                path.files[0].open() if isinstance(path, Share) else opened(path)
            )
            if file.container not in ("zip", "tar"):
                yield [File(file.name, "", file.size, lambda: nullcontext(file))]
                return
            members = _in_archive(file, stack)
        if not (visible := [item for item in members if not _HIDDEN.search(item.inside)]):
            raise FirthError(
                f"{name_of(path)} holds no files. Give a file, or a folder with files in it."
            )
        yield sorted(visible, key=lambda item: item.inside)


def without_notes(members: list[File]) -> list[File]:
    return [file for file in members if not _NOTES.match(Path(file.name).name)] or members


def carried(members: list[File], path: PathLike) -> File:
    """Choose the file that an archive is there to carry."""
    first, *others = members = without_notes(members)
    if others:
        warn(
            f"{name_of(path)} holds several files ({listing(f.inside for f in members)}); read the "
            f"first. To read another, give a path like {others[0].name}."
        )
    return first


@contextmanager
def only_file(path: PathLike) -> Iterator[Opened]:
    """Open a file, or the one that an archive carries."""
    if is_folder(path):
        raise FirthError(f"{path} is a folder. Give a file.")
    with contents(path) as members, carried(members, path).open() as file:
        yield file


@contextmanager
def opened(path: PathLike, name: str = "") -> Iterator[Opened]:
    """Open a file, a URL, standard input or `archive.zip/member`, and undo any compression."""
    name = name or name_of(path)
    with reading(name), ExitStack() as stack:
        if path == STDIN:
            if sys.stdin is None:
                raise FirthError("Standard input is closed. Give a file.")
            yield _unpacked(
                name, io.BufferedReader(_Counted(cast(Stream, sys.stdin.buffer))), 0, stack
            )
        elif stores.is_url(path):
            remote = stack.enter_context(stores.opened(path))
            yield _unpacked(name, io.BufferedReader(remote, 1 << 22), remote.size(), stack)
        elif not Path(path).exists() and (outer := archive_around(path)):
            inside = Path(path).relative_to(outer).as_posix()
            members = {file.inside: file for file in stack.enter_context(contents(outer))}
            if inside not in members:
                raise FileNotFoundError
            yield stack.enter_context(members[inside].open())
        else:
            raw = stack.enter_context(io.BufferedReader(io.FileIO(path), 1 << 16))
            size = os.fstat(raw.fileno()).st_size if raw.seekable() else 0
            yield _unpacked(name, raw if size else io.BufferedReader(_Counted(raw)), size, stack)


def archive_around(path: PathLike) -> Path | None:
    return next((parent for parent in Path(path).parents if parent.is_file()), None)


def mapped(file: Opened) -> Bytes:
    """A file's unpacked bytes, without holding a large one in memory."""
    with ExitStack() as stack:
        source = file.stream if _on_disk(file) else _spooled(file, stack)
        if not os.fstat(source.fileno()).st_size:
            return b""
        return Mapped.of(source.fileno(), file.name)


@contextmanager
def reading(name: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        advice = "; to give a text itself, pipe it in" if " " in name else ""
        raise FirthError(f"There is no file {quote(name, 200)}. Check the path{advice}.") from None
    except BrokenPipeError:
        raise
    except _DAMAGE as error:
        cause = (
            "it is out of reach, or damaged"
            if stores.is_url(name)
            else "it is damaged or cut short"
        )
        reason = getattr(error, "strerror", None) or f"{cause} ({error})"
        raise FirthError(f"Cannot read {name[:1000]}: {reason}.") from None


class _Counted(io.RawIOBase):
    """A pipe, which cannot tell how much has been read from it."""

    def __init__(self, stream: Stream) -> None:
        self._stream, self.count = stream, 0

    def readable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._stream.fileno()

    def readinto(self, buffer: Any) -> int:
        block = self._stream.read1(len(buffer))
        buffer[: len(block)] = block
        self.count += len(block)
        return len(block)


def _unpacked(name: str, raw: Stream, size: int, stack: ExitStack, stored: int = 0) -> Opened:
    file = Opened(name, raw, raw, size, stored or size)
    for _ in range(_MOST_LAYERS):
        if not (unpack := _matching(_PACKERS, file.stream)):
            break
        stream = io.BufferedReader(stack.enter_context(unpack(file.stream)), 1 << 16)
        file = replace(file, stream=stream)
    if not (container := _matching(_CONTAINERS, file.stream)):
        return file
    seekable = file.stream if _on_disk(file) else _spooled(file, stack)
    if container == "zip":
        with zipfile.ZipFile(seekable) as archive:
            names = set(archive.namelist())
        seekable.seek(0)
        if "content.xml" in names or any(name.startswith("xl/workbook.") for name in names):
            container = "workbook"
        elif "[Content_Types].xml" in names:
            raise NotTextError(f"{name} is an office document. Save it as plain text.")
    return replace(file, stream=seekable, container=container)


def _matching(magics: dict[bytes, Value], stream: Stream) -> Value | None:
    start = stream.peek(512)
    return next((value for magic, value in magics.items() if re.match(magic, start)), None)


def _on_disk(file: Opened) -> bool:
    return file.stream is file.raw and isinstance(file.raw.raw, io.FileIO)


def _spooled(file: Opened, stack: ExitStack) -> Stream:
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    while block := file.stream.read(1 << 20):
        file.check_unpacked(copy.tell())
        with no_room():
            copy.write(block)
            copy.flush()
    copy.seek(0)
    return copy


def _in_folder(folder: Path) -> list[File]:
    def refuse(error: OSError) -> None:
        raise FirthError(f"Cannot read {error.filename}: {error.strerror}.")

    members = []
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        here = Path(parent).resolve()
        # A link is followed unless it leads back to a folder that it is inside.
        above = {path.resolve() for path in (Path(parent), *Path(parent).parents)}
        folders[:] = [
            f for f in folders if not _HIDDEN.search(f) and (here / f).resolve() not in above
        ]
        for path in (Path(parent, name) for name in names):
            if path.is_file() or path.is_symlink():  # a broken link is an error when it is opened
                inside = path.relative_to(folder).as_posix()
                size = path.stat().st_size if path.exists() else 0
                whole = partial(opened, path.absolute(), str(path))  # a worker is elsewhere
                members.append(File(str(path), inside, size, whole))
    return members


def _in_store(url: PathLike) -> list[File]:
    with reading(name_of(url)):
        found = stores.listing(url)
    return [File(name, inside, size, partial(opened, name)) for name, inside, size in found]


def _in_archive(file: Opened, stack: ExitStack) -> list[File]:
    listed: list[tuple[str, int, int, _Extract]]  # name, size, size as stored, and how to open it
    if file.container == "zip":
        zipped = stack.enter_context(zipfile.ZipFile(file.stream))
        entries = [entry for entry in zipped.infolist() if not entry.is_dir()]
        listed = [
            (e.filename, e.file_size, e.compress_size, partial(zipped.open, e)) for e in entries
        ]
    else:
        tar = stack.enter_context(tarfile.open(fileobj=file.stream, mode="r:"))  # noqa: SIM115
        listed = [
            (m.name, m.size, m.size, partial(tar.extractfile, m))
            for m in tar
            if m.isfile() or m.islnk()
        ]

    @contextmanager
    def open_member(name: str, size: int, stored: int, extract: _Extract) -> Iterator[Opened]:
        with reading(name), ExitStack() as inner:
            try:
                raw = io.BufferedReader(inner.enter_context(extract()), 1 << 16)
            except (RuntimeError, KeyError) as error:  # a password, or a rare compression method
                raise FirthError(f"Cannot read {name}: {error}. Unpack it first.") from None
            yield _unpacked(name, raw, size, inner, stored)

    members = []
    for entry, size, stored, extract in listed:
        inside = str(PurePosixPath(entry.replace("\\", "/").lstrip("/")))
        name = str(Path(file.name, inside))
        members.append(File(name, inside, size, partial(open_member, name, size, stored, extract)))
    return members
