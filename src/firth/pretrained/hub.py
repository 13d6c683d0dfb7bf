"""The files of a pretrained encoder: on a model hub, in a folder, or inside a firth file."""

import errno
import hashlib
import json
import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from difflib import get_close_matches
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Self

import numpy as np

from firth.core import limits, progress, telemetry
from firth.core.errors import FirthError, flag, listing, quote
from firth.core.modelfile import State, checked, require

# Settings, vocabularies and weights: never code, nor copies made for other runtimes.
_SETTINGS, _WEIGHTS = ["*.json", "*.txt", "*.model"], ["*.safetensors", "*pytorch_model*.bin"]
_UNWANTED = ["onnx/*", "openvino/*", "coreml/*", ".*"]
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*(@[\w./-]+)?")
_INSIDE = re.compile(r"\w[\w.-]*(/\w[\w.-]*)*", re.ASCII)
_FILE_ENDING = re.compile(r"\.(firth|bin|vec|txt|ftz|zip|gz|xz|bz2|zst|csv|tsv|jsonl?|npy)$", re.I)


class NoSuchRevision(FirthError):
    """The hub has the model, but not at the revision that was asked for."""


def names_encoder(name: str) -> bool:
    """Whether it is a model's folder, or owner/name on a hub and not a mistyped path."""
    path = Path(name)
    if path.exists():
        return any((path / file).is_file() for file in ("modules.json", "config.json"))
    if not _HUB_NAME.fullmatch(name) or _FILE_ENDING.search(name):
        return False
    if "@" in name:
        return True
    folders = [entry.name for entry in Path().iterdir() if (entry / path.name).is_dir()]
    return not (path.parent.exists() or get_close_matches(str(path.parent), folders, cutoff=0.7))


def locate(
    name: str, revision: str | None = None, *, checked: bool = True
) -> tuple[str, str, Path]:
    """Find a model's full name, revision and folder, downloading it if need be.

    A folder's revision is the checksum of its files, which is worked out only if `checked`.
    """
    if (path := Path(name)).is_dir():
        if revision:
            raise FirthError(f"{name} is a folder, which has no revisions. Give none.")
        return str(path.resolve()), _checksum(path) if checked else "", path
    if not names_encoder(f"{name}@{revision}" if revision and "@" not in name else name):
        raise FirthError(
            f"{name} is not a folder here. Give a model's folder, or owner/name on the hub. If "
            "it is on the hub and only looks like a path, add @main."
        )
    name, _, suffix = name.partition("@")
    folder = download(name, revision or suffix)
    return name, folder.name, folder


@dataclass(frozen=True)
class Source:
    name: str  # on the hub, or a folder's full path
    revision: str  # a commit, or the checksum of a folder's files
    local: bool
    checksums: dict[str, str] | None = None  # of each file from a hub; the first release kept none
    files: dict[str, np.ndarray] | None = None  # if bundled

    @classmethod
    def find(cls, name: str, revision: str | None = None) -> Self:
        """`name` is a folder, owner/name or owner/name@revision."""
        name, revision, folder = locate(name, revision)
        if Path(name).is_absolute():
            return cls(name, revision, True)
        checksums = {file: _digest(folder / file).hex() for file in _files_in(folder)}
        return cls(name, revision, False, checksums)

    def bundled(self) -> Self:
        with self.folder() as folder:
            files = {name: np.fromfile(folder / name, np.uint8) for name in _files_in(folder)}
        return replace(self, files=files)

    @contextmanager
    def folder(self) -> Iterator[Path]:
        """Yield a folder that holds exactly the files that were pinned."""
        if self.files is None:
            yield self._local_folder() if self.local else self._cached_folder()
            return
        with TemporaryDirectory(prefix="firth-", ignore_cleanup_errors=True) as spare:
            for name, data in self.files.items():
                Path(spare, name).parent.mkdir(parents=True, exist_ok=True)
                data.tofile(Path(spare, name))
            yield Path(spare)

    def _local_folder(self) -> Path:
        folder = Path(self.name)
        if not folder.is_dir() or _checksum(folder) != self.revision:
            raise FirthError(
                f"The encoder in {folder} has {'changed' if folder.is_dir() else 'gone'} since "
                f"this model was trained. Put it back, or train again with {flag('bundle', True)}."
            )
        return folder

    def _cached_folder(self) -> Path:
        folder, pinned = download(self.name, self.revision), self.checksums or {}
        changed = [
            name
            for name, checksum in pinned.items()
            if not (folder / name).is_file() or _digest(folder / name).hex() != checksum
        ]
        if changed:
            raise FirthError(
                f"The cached copy of {self.name} differs in {listing(changed)} from the one that "
                f"this model was trained with. Delete {folder.parent.parent} to download it again."
            )
        return folder

    def state(self) -> State:
        state = vars(self) | {"files": self.files and list(self.files.items())}
        return {key: value for key, value in state.items() if key != "checksums" or value}

    @classmethod
    def restore(cls, state: State) -> Self:
        files = state["files"] and {n: checked(data, np.uint8, None) for n, data in state["files"]}
        checksums = state.get("checksums") and dict(state["checksums"])
        names = [*(files or ()), *(checksums or ())]
        require(all(map(_is_wanted, names)), "it bundles a file that no encoder has")
        require(re.fullmatch(r"[0-9a-f]{40,64}", state["revision"]), "it pins no revision")
        return cls(str(state["name"]), state["revision"], bool(state["local"]), checksums, files)


@contextmanager
def silenced() -> Iterator[None]:
    """Silence the libraries' own remarks and bars within the block."""
    telemetry.turn_off()
    from huggingface_hub import utils

    before, quiet = logging.root.manager.disable, utils.are_progress_bars_disabled()
    logging.disable(logging.WARNING)
    utils.disable_progress_bars()
    try:
        yield
    finally:
        logging.disable(before)
        if not quiet:
            utils.enable_progress_bars()


@contextmanager
def opening(name: str) -> Iterator[None]:
    """Turns whatever is wrong with someone else's files into one error."""
    try:
        yield
    except (FirthError, MemoryError):
        raise
    except Exception as error:
        if "trust_remote_code" in str(error):
            raise FirthError(
                f"{name} needs code of its own, which firth never runs. Choose another."
            ) from None
        raise FirthError(f"Cannot open {name}: {quote(str(error), 200)}. Choose another.") from None


def _is_wanted(name: str) -> bool:
    wanted, unwanted = (
        any(fnmatch(name, p) for p in ps) for ps in (_SETTINGS + _WEIGHTS, _UNWANTED)
    )
    return wanted and not unwanted and bool(_INSIDE.fullmatch(name))


def _needed(names: Iterable[str]) -> list[str]:
    """Pick the files of a repository that make the model, with one copy of its weights."""
    wanted = [PurePosixPath(name) for name in sorted(filter(_is_wanted, names))]
    safe = {path.parent for path in wanted if path.suffix == ".safetensors"}
    return [str(path) for path in wanted if not (path.suffix == ".bin" and path.parent in safe)]


def _files_in(folder: Path) -> list[str]:
    return _needed(p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file())


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _checksum(folder: Path) -> str:
    digest = hashlib.sha256()
    for name in _files_in(folder):
        digest.update(name.encode() + _digest(folder / name))
    return digest.hexdigest()


def download(name: str, revision: str | None) -> Path:
    """Fetch a model's files, from the cache if all are there, so that the hub is asked only once.

    Other libraries cache only the files that they read, and an encoder that has lost its pooling
    settings still opens, with other vectors.
    """
    telemetry.turn_off()
    from huggingface_hub import snapshot_download

    def snapshot(revision: str | None, files: list[str], cached: bool = False) -> Path:
        return Path(
            snapshot_download(
                name, revision=revision or None, allow_patterns=files, local_files_only=cached
            )
        )

    folder = None
    with silenced():
        with suppress(Exception):  # the hub's client has many kinds, with no common base
            folder = snapshot(revision, ["config.json"], cached=True)
            if _is_whole(folder, _listed(name, folder)):
                return folder
        try:
            folder = snapshot(revision, ["config.json"])
            if not (sizes := _listed(name, folder)):
                raise ConnectionError
            if not _is_whole(folder, sizes):
                progress.note(f"downloading {name} ({limits.size_of(sum(sizes.values()))})")
                snapshot(folder.name, list(sizes))
        except Exception as error:
            if folder and _looks_whole(name, folder):
                return folder
            raise _unreachable(name, revision, folder, error) from None
    if not _has_weights(folder):
        raise FirthError(f"{name} has no weights that PyTorch can read. Choose another encoder.")
    if not _is_whole(folder, sizes):
        raise FirthError(f"The cached copy of {name} is damaged. Delete {folder.parent.parent}.")
    return folder


def _listed(name: str, folder: Path) -> dict[str, int]:
    """The size of each file that the hub has said the commit needs; none if it was never asked."""
    from huggingface_hub import errors, get_cached_repo_tree

    try:
        sizes = {file.path: file.size for file in get_cached_repo_tree(name, revision=folder.name)}
    except errors.CachedRepoTreeNotFoundError:
        return {}
    return {file: sizes[file] for file in _needed(sizes)}


def _is_whole(folder: Path, sizes: dict[str, int]) -> bool:
    present = {name: (folder / name).stat().st_size for name in _files_in(folder)}
    return bool(sizes) and sizes.items() <= present.items() and _has_weights(folder)


def _has_weights(folder: Path) -> bool:
    return any(fnmatch(name, pattern) for name in _files_in(folder) for pattern in _WEIGHTS)


def _looks_whole(name: str, folder: Path) -> bool:
    """Whether the cache has all that the model's own files name, for when the hub cannot say."""
    from huggingface_hub import try_to_load_from_cache

    def settled(file: str) -> bool:
        """It is cached, or is known not to exist."""
        return try_to_load_from_cache(name, file, revision=folder.name) is not None

    needed = ["config.json", "modules.json", "tokenizer_config.json"]
    if (modules := folder / "modules.json").is_file():
        paths = [m["path"] for m in json.loads(modules.read_bytes()) if "Normal" not in m["type"]]
        needed += [f"{path}/config.json" if path else "sentence_bert_config.json" for path in paths]
    return _has_weights(folder) and all(map(settled, needed))


def _unreachable(
    name: str, revision: str | None, folder: Path | None, error: Exception
) -> FirthError:
    """Say why the hub gave nothing, and what to do about that cause."""
    from huggingface_hub import errors

    causes = [error, error.__cause__]  # the client wraps what went wrong if the cache has no copy
    responses = [getattr(cause, "response", None) for cause in causes]
    status = next((reply.status_code for reply in responses if reply is not None), None)
    kind = FirthError
    if any(isinstance(cause, errors.GatedRepoError) for cause in causes):
        advice = (
            f"It is gated. Accept its terms at https://huggingface.co/{name}, and then run `hf "
            "auth login` or set HF_TOKEN."
        )
    elif any(isinstance(cause, errors.RevisionNotFoundError) for cause in causes):
        kind, advice = NoSuchRevision, "It has no such revision. Check that, or leave it out."
    elif status in (401, 403, 404):
        advice = "The hub has no such model. Check the name; for a private one, set HF_TOKEN."
    elif status == 429:
        advice = (
            "The hub is limiting requests. Wait a few minutes, or set HF_TOKEN to be allowed more."
        )
    elif isinstance(error, OSError) and error.errno == errno.ENOSPC:
        advice = "The disk is full. Make room, or set HF_HOME to a folder on another."
    else:
        part = f" The cache has only part of it, in {folder}." if folder else ""
        advice = (
            f"The hub cannot be reached ({status or type(error).__name__}).{part} Check the "
            "network and HF_HUB_OFFLINE. With no network, name a folder instead, or use a model "
            f"that was trained with {flag('bundle', True)}."
        )
    return kind(f"Cannot get {quote(f'{name}@{revision}' if revision else name, 200)}. {advice}")
