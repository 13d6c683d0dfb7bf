"""Writing a file so that the old one is lost only when the new one is whole."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from firth.core.errors import FirthError


@contextmanager
def _draft(path: str | os.PathLike[str]) -> Iterator[tuple[Path, Path]]:
    """An empty temporary file beside `path`, and the file that it is to replace."""
    target = Path(path).resolve()  # replace a link's target, not the link
    if target.is_dir():
        raise FirthError(f"Cannot write {path}: it is a folder. Name a file.")
    if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
        raise FirthError(f"Cannot write {path}: it is not a writable file. Choose another path.")
    if not target.parent.is_dir():
        raise FirthError(f"Cannot write {path}: there is no folder {target.parent}. Create it.")
    draft = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.tmp")
    try:
        draft.touch(exist_ok=False)
        try:
            yield draft, target
        finally:
            draft.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        reason = error.strerror or error
        raise FirthError(f"Cannot write {path}: {reason}. Choose another path.") from None


def check_writable(path: str | os.PathLike[str]) -> None:
    """Fail now, rather than after an hour of training."""
    with _draft(path):
        pass


@contextmanager
def replacing(path: str | os.PathLike[str], *, durable: bool = True) -> Iterator[Path]:
    """A temporary path to write to, which becomes `path` if the block ends without an error."""
    with _draft(path) as (draft, target):
        yield draft
        if durable:
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(exist_ok=True)
    except OSError as error:
        raise FirthError(
            f"Cannot make the folder {folder}: {error.strerror}. Name another."
        ) from None
