"""Every output is opened here, so that no file is lost by mistake.

An old file is replaced only by a whole new one, and only if it is of the same kind and nobody has
edited it.
"""

import hashlib
import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

from firth.core import errors, progress
from firth.core.errors import FirthError, flag

PathLike = str | os.PathLike[str]

_overwrite = ContextVar("overwrite", default=False)


@dataclass(frozen=True)
class Kind:
    """A kind of output, and how to tell whether an old file is one."""

    name: str
    holds: Callable[[Path], bool] = lambda path: False
    editable: bool = True  # people edit such files, so firth notes a checksum of what it wrote


ANY_FILE = Kind("a file that firth wrote")


@contextmanager
def overwriting(allowed: bool) -> Iterator[None]:
    """Within the block, an output may replace a file of another kind, or one that was edited."""
    token = _overwrite.set(allowed or _overwrite.get())
    try:
        yield
    finally:
        _overwrite.reset(token)


def check_replaceable(path: PathLike, kind: Kind) -> None:
    """Refuse a path now, and not after an hour of training."""
    with _draft(path) as (_, target):
        _check_kind(path, target, kind)


@contextmanager
def replacing(
    path: PathLike, kind: Kind = ANY_FILE, *, durable: bool = True, private: bool = False
) -> Iterator[Path]:
    """Yield a temporary path to write to, which becomes `path` if the block ends without an error.

    A replaced file keeps its mode and group. A new `private` one is for its owner alone.
    """
    with _draft(path, private) as (draft, target):
        _check_kind(path, target, kind)
        before = stamp_of(target)
        yield draft
        if stamp_of(target) != before:  # someone saved it while the work went on
            _check_kind(path, target, kind)
        if durable:
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
        if target.exists():
            with suppress(OSError, LookupError, AttributeError):
                shutil.chown(draft, group=target.stat().st_gid)
            shutil.copymode(target, draft)
        note = _note_of(draft, kind) if kind.editable else None
        draft.replace(target)
        if note:
            with suppress(OSError):  # without the note, the file is judged by what it holds
                _note_path(target).parent.mkdir(0o700, parents=True, exist_ok=True)
                _note_path(target).write_text(note)


@contextmanager
def locked(path: PathLike) -> Iterator[None]:
    """Hold a file's lock, so that updates of it take turns. One thread may take it twice."""
    from filelock import FileLock, Timeout

    with _draft(path) as (_, target):
        lock = FileLock(target.with_name(f".{target.name[:100]}.lock"), is_singleton=True)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            progress.note(f"Waiting for another update of {path} to end.")
            lock.acquire()
    try:
        yield
    finally:
        lock.release()


def stamp_of(path: Path) -> tuple[int, int, int] | None:
    """A value that changes whenever the file is written or replaced."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(exist_ok=True)
    except OSError as error:
        raise FirthError(
            f"Cannot make the folder {folder}: {error.strerror}. Name another."
        ) from None


@contextmanager
def _draft(path: PathLike, private: bool = False) -> Iterator[tuple[Path, Path]]:
    """Yield an empty temporary file beside `path`, and the file that it is to replace."""
    target = Path(path).resolve()  # replace a link's target, not the link
    if target.is_dir():
        raise FirthError(f"Cannot write {path}: it is a folder. Name a file.")
    if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
        raise FirthError(f"Cannot write {path}: it is not a writable file. Choose another path.")
    if not target.parent.is_dir():
        raise FirthError(f"Cannot write {path}: there is no folder {target.parent}. Create it.")
    draft = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.tmp")
    try:
        draft.touch(0o600 if private or target.exists() else 0o666, exist_ok=False)
        try:
            yield draft, target
        finally:
            draft.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        reason = error.strerror or error
        raise FirthError(f"Cannot write {path}: {reason}. Choose another path.") from None


def _check_kind(path: PathLike, target: Path, kind: Kind) -> None:
    if _overwrite.get() or not target.exists() or not target.stat().st_size:
        return
    noted = ""
    with suppress(OSError):
        noted = _note_path(target).read_text() if kind.editable else ""
    if noted.partition(" ")[2] == kind.name:
        if noted == _note_of(target, kind):
            return
        fault = "has been changed since firth wrote it"
    elif kind.holds(target):
        return
    else:
        fault = f"is not {kind.name}"
    other = f"give {flag('overwrite', True)}" if errors.on_command_line else "remove the file"
    raise FirthError(f"{path} {fault}, and would be lost. Choose another path, or {other}.")


def _note_of(file: Path, kind: Kind) -> str:
    with file.open("rb") as stream:
        return f"{hashlib.file_digest(stream, 'sha256').hexdigest()} {kind.name}"


def _note_path(target: Path) -> Path:
    from platformdirs import user_cache_path

    return user_cache_path("firth") / "written" / hashlib.sha256(bytes(target)).hexdigest()
