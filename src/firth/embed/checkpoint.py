"""The state of a training between two epochs."""

import zlib
from pathlib import Path
from typing import Any

import numpy as np

from firth.core import modelfile, progress
from firth.core.errors import FirthError, warn
from firth.core.output import check_writable
from firth.data.files import PathLike
from firth.text.corpus import Corpus


class Checkpoint:
    """Does nothing if it has no path."""

    kind = "checkpoint"

    def __init__(self, path: PathLike | None, resume: bool) -> None:
        self._path, self._resume = path, resume
        if resume and not (path and Path(path).exists()):
            raise FirthError(
                f"There is no checkpoint {path or 'path'} to resume from. Train without --resume."
            )
        if path:
            check_writable(path)
        if path and not resume and Path(path).exists():
            warn(f"Starting afresh; {path} will be replaced. To go on from it, give --resume.")

    def identify(
        self, model: str, options: dict[str, Any], corpus: Corpus, weights: dict[str, np.ndarray]
    ) -> None:
        """Say what is being trained, so that a checkpoint of anything else is refused."""
        self._weights, checksum = weights, 0
        if self._path:
            for array in (corpus.words.data, corpus.ids, corpus.offsets):
                checksum = zlib.crc32(array.data, checksum)
        self._identity = {"model": model, "corpus": checksum, **options}

    def restore(self) -> list[float]:
        """If resuming, put the saved weights in place. Returns the losses of the epochs done."""
        if not (self._path and self._resume):
            return []
        return modelfile.read(self._path, self._adopt, thorough=True)

    def _adopt(self, kind: str, state: modelfile.State) -> list[float]:
        if kind != self.kind:
            raise FirthError("It is not a checkpoint. Train without --resume.")
        for name, now in self._identity.items():
            if (then := state["identity"].get(name)) != now:
                change = "other text" if name == "corpus" else f"{name} {then}, not {now}"
                raise FirthError(
                    f"It was made with {change}. Repeat the command that made it, or train "
                    "without --resume."
                )
        for name, matrix in self._weights.items():
            matrix[:] = modelfile.checked(state["weights"][name], np.float32, *matrix.shape)
        progress.note(f"resuming after epoch {len(state['losses'])}")
        return state["losses"]

    def save(self, losses: list[float]) -> None:
        if self._path:
            self._losses = losses
            # Waiting for the disk every epoch is slow, and the checksums would catch a torn file.
            modelfile.write(self._path, self, durable=False)

    def _pack(self) -> modelfile.State:
        return {"identity": self._identity, "losses": self._losses, "weights": self._weights}
