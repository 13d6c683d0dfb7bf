"""The files of a pretrained encoder: on a model hub, in a folder, or inside a firth file."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np

from firth.core import progress
from firth.core.errors import FirthError, quote
from firth.core.modelfile import State, checked, require

# Settings, vocabularies and weights: never code, nor copies made for other runtimes.
_SETTINGS, _WEIGHTS = ["*.json", "*.txt", "*.model"], ["*.safetensors", "*pytorch_model*.bin"]
_UNWANTED = ["onnx/*", "openvino/*", "coreml/*", ".*"]
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*(@[\w./-]+)?")
_INSIDE = re.compile(r"\w[\w.-]*(/\w[\w.-]*)*", re.ASCII)
_FILE_ENDING = re.compile(r"\.(firth|bin|vec|txt|ftz|zip|gz|xz|bz2|zst|csv|tsv|jsonl?|npy)$", re.I)


def names_encoder(name: str) -> bool:
    """Whether it is an encoder's folder, or owner/name on a hub and not a mistyped path."""
    path = Path(name)
    if path.exists():
        return any((path / file).is_file() for file in ("modules.json", "config.json"))
    return bool(_HUB_NAME.fullmatch(name)) and not (
        _FILE_ENDING.search(name) or path.parent.exists()
    )


@dataclass(frozen=True)
class Source:
    name: str  # on the hub, or a folder's full path
    revision: str  # a commit, or the checksum of a folder's files
    local: bool
    files: dict[str, np.ndarray] | None = None  # if bundled

    @classmethod
    def find(cls, name: str, revision: str | None) -> Self:
        if Path(name).is_dir():
            if revision:
                raise FirthError(f"{name} is a folder, which has no revisions. Give none.")
            return cls(str(Path(name).resolve()), _checksum(Path(name)), True)
        return cls(name, _download(name, revision).name, False)

    def bundled(self) -> Self:
        with self.folder() as folder:
            files = {name: np.fromfile(folder / name, np.uint8) for name in _files_in(folder)}
        return type(self)(self.name, self.revision, self.local, files)

    @contextmanager
    def folder(self) -> Iterator[Path]:
        """Holding exactly the files that were pinned."""
        if self.files is None:
            yield self._as_pinned() if self.local else _download(self.name, self.revision)
            return
        with TemporaryDirectory(prefix="firth-", ignore_cleanup_errors=True) as spare:
            for name, data in self.files.items():
                Path(spare, name).parent.mkdir(parents=True, exist_ok=True)
                data.tofile(Path(spare, name))
            yield Path(spare)

    def _as_pinned(self) -> Path:
        folder = Path(self.name)
        if not folder.is_dir() or _checksum(folder) != self.revision:
            raise FirthError(
                f"The encoder in {folder} has {'changed' if folder.is_dir() else 'gone'} since "
                "this model was trained. Put it back, or train again with --bundle."
            )
        return folder

    def state(self) -> State:
        return vars(self) | {"files": self.files and list(self.files.items())}

    @classmethod
    def restore(cls, state: State) -> Self:
        files = state["files"] and {n: checked(data, np.uint8, None) for n, data in state["files"]}
        require(all(map(_is_wanted, files or ())), "it bundles a file that no encoder has")
        require(re.fullmatch(r"[0-9a-f]{40,64}", state["revision"]), "it pins no revision")
        return cls(str(state["name"]), state["revision"], bool(state["local"]), files)


def _is_wanted(name: str) -> bool:
    wanted, unwanted = (
        any(fnmatch(name, p) for p in ps) for ps in (_SETTINGS + _WEIGHTS, _UNWANTED)
    )
    return wanted and not unwanted and bool(_INSIDE.fullmatch(name))


def _files_in(folder: Path) -> list[str]:
    names = (path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
    found = sorted(filter(_is_wanted, names))
    safe = {Path(name).parent for name in found if name.endswith(".safetensors")}
    return [name for name in found if not (name.endswith(".bin") and Path(name).parent in safe)]


def _checksum(folder: Path) -> str:
    digest = hashlib.sha256()
    for name in _files_in(folder):
        with (folder / name).open("rb") as file:
            digest.update(name.encode() + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def _download(name: str, revision: str | None) -> Path:
    """From the cache if it is there, so that the hub is asked only once."""
    from huggingface_hub import snapshot_download

    for cached in (True, False):
        if not cached:
            progress.note(f"downloading {name}")
        for weights in _WEIGHTS:
            options: Any = {"allow_patterns": [*_SETTINGS, weights], "ignore_patterns": _UNWANTED}
            try:
                found = snapshot_download(
                    name, revision=revision, local_files_only=cached, **options
                )
            except Exception as error:  # the hub's client has many kinds, with no common base
                if cached:
                    continue
                wanted = quote(f"{name}@{revision}" if revision else name, 200)
                raise FirthError(
                    f"Cannot get the encoder {wanted} "
                    f"({type(error).__name__}). Check the name and the network. A model trained "
                    "with --bundle needs neither."
                ) from None
            if any(Path(found).rglob(weights)):
                return Path(found)
    raise FirthError(f"{name} has no weights that PyTorch can read. Choose another encoder.")
