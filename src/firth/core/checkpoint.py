"""The state of a training between two epochs."""

import os
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from firth.core import modelfile, progress
from firth.core.errors import FirthError, flag, warn
from firth.core.options import Facts
from firth.core.output import check_replaceable


class Checkpoint:
    """Does nothing if it has no path."""

    kind = "checkpoint"

    def __init__(self, path: str | os.PathLike[str] | None = None, resume: bool = False) -> None:
        self._path, self._resume = path, resume
        if resume and not (path and Path(path).exists()):
            raise FirthError(
                f"There is no checkpoint {path or 'path'} to resume from. Train without "
                f"{_resume()}."
            )
        if path:
            check_replaceable(path, modelfile.MODEL)
        if path and not resume and Path(path).exists():
            warn(f"Starting afresh; {path} will be replaced. To go on from it, give {_resume()}.")

    def stage(self, name: str) -> "Checkpoint":
        """Return the checkpoint of a stage that has a state of its own, beside this one's file."""
        if not self._path:
            return Checkpoint()
        path = Path(f"{self._path}.{name}")
        if not self._resume:
            path.unlink(missing_ok=True)
        return Checkpoint(path, path.exists())

    def discard(self) -> None:
        if self._path:
            Path(self._path).unlink(missing_ok=True)

    def identify(self, model: str, options: Facts, data: Iterable[np.ndarray]) -> None:
        """Say what is being trained, so that a checkpoint of anything else is refused."""
        checksum = 0
        for array in data if self._path else ():
            checksum = zlib.crc32(np.ascontiguousarray(array).data, checksum)
        self._identity = {"model": model, **options, "corpus": checksum}

    def restore(self, adopt: Callable[[dict[str, np.ndarray]], None]) -> list[Any]:
        """If resuming, hand the saved arrays to `adopt`. Returns each finished epoch's record."""

        def build(kind: str, state: modelfile.State) -> list[Any]:
            if kind != self.kind:
                raise FirthError(f"It is not a checkpoint. Train without {_resume()}.")
            self._check_identity(state["identity"])
            adopt(state["weights"])
            if done := len(state["losses"]):
                progress.note(f"resuming after epoch {done}")
            return state["losses"]

        if not (self._path and self._resume):
            return []
        return modelfile.read(self._path, build, thorough=True)

    def save(self, epochs: list[Any], arrays: Callable[[], dict[str, np.ndarray]]) -> None:
        if self._path:
            self._state = {"identity": self._identity, "losses": epochs, "weights": arrays()}
            # Waiting for the disk every epoch is slow, and the checksums would catch a torn file.
            modelfile.write(self._path, self, durable=False)

    def _check_identity(self, saved: Facts) -> None:
        for name, now in self._identity.items():
            if (then := saved.get(name)) != now:
                change = "other text" if name == "corpus" else f"{name} {then}, not {now}"
                raise FirthError(
                    f"It was made with {change}. Repeat the command that made it, or train "
                    f"without {_resume()}."
                )

    def _pack(self) -> modelfile.State:
        return self._state


def _resume() -> str:
    return flag("resume", True)
