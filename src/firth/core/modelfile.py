"""The model file: safetensors arrays under a versioned JSON manifest.

The manifest is a tree of JSON values, in which `{"$array": ...}` stands for a tensor and
`{"$kind": ...}` for a component. Reading runs no code from the file and imports no name from it.
"""

import json
import math
import mmap
import os
import re
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from firth.core import limits, mapped
from firth.core.errors import FirthError, quote
from firth.core.output import Kind, replacing

State = dict[str, Any]

FORMAT = 3
# Checksums are tested on opening, smallest array first, up to this many bytes. Reading more
# would make opening a large file slow; `thorough` tests them all.
QUICK_CHECK_BYTES = 128 << 20

_MOST_HEADER_BYTES = 100_000_000  # as safetensors has it
_START = re.compile(rb'.{4}\0{4}\{\s*"', re.DOTALL)
_FAULTS = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)
_DTYPES = {
    "BOOL": "?", "U8": "u1", "I8": "i1", "U16": "<u2", "I16": "<i2", "U32": "<u4", "I32": "<i4",
    "U64": "<u8", "I64": "<i8", "F16": "<f2", "F32": "<f4", "F64": "<f8",
}  # fmt: skip


def is_model_file(head: bytes) -> bool:
    """Whether it starts as a safetensors file does, or did until it was cut or altered."""
    if len(head) < 10:
        return len(head) > 4 and not any(head[4:8])
    return bool(_START.match(head)) or (b"\0" in head[:8] and b'\\"$kind\\"' in head[:128])


def kind_in(path: Path) -> str | None:
    """What a model file says it holds, unchecked; None for any other path."""
    try:
        if not path.is_file():  # reading from a pipe would use it up
            return None
        with path.open("rb") as file:
            head = file.read(256)
    except (OSError, ValueError):
        return None
    kind = is_model_file(head) and re.search(rb'\$kind\\": \\"([a-z0-9-]+)', head)
    return kind[1].decode() if kind else None


def _is_ours(path: Path) -> bool:
    """Whether a file is a firth model, even a damaged one, and not another tool's safetensors."""
    with path.open("rb") as file:
        head = file.read(256)
    return is_model_file(head) and (b'"firth"' in head or b"$kind" in head)


MODEL = Kind("a firth model", _is_ours, editable=False)


def write(path: str | os.PathLike[str], component: Any, *, durable: bool = True) -> None:
    """A file that need not be `durable` is a checkpoint, which only its owner may read."""
    arrays: dict[str, np.ndarray] = {}

    def pack(value: Any, name: str) -> Any:
        if isinstance(value, np.ndarray):
            # The format has no other order.
            arrays[name] = np.ascontiguousarray(value)
            return {"$array": name, "crc32": zlib.crc32(arrays[name].data)}
        if hasattr(value, "_pack"):
            return {"$kind": value.kind, **pack(value._pack(), name)}
        if isinstance(value, dict):
            return {key: pack(item, f"{name}/{key}") for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [pack(item, f"{name}/{i}") for i, item in enumerate(value)]
        return value

    root = pack(component, "")
    manifest = {"format": FORMAT, "crc32": _checksum(root), "root": root}
    with (
        replacing(path, MODEL, durable=durable, private=not durable) as draft,
        draft.open("wb") as file,
    ):
        file.writelines(_serialized(arrays, json.dumps(manifest)))


def _serialized(arrays: dict[str, np.ndarray], manifest: str) -> Iterator[bytes | memoryview]:
    """The safetensors library would copy it all, or write through an unnamed file of its own."""
    codes = {np.dtype(dtype): code for code, dtype in _DTYPES.items()}
    names = sorted(arrays, key=lambda name: (-arrays[name].itemsize, name))  # so each is aligned
    header: dict[str, object] = {"__metadata__": {"firth": manifest}}
    end = 0
    for name in names:
        array = arrays[name]
        offsets = [end, end := end + array.nbytes]
        header[name] = {"dtype": codes[array.dtype], "shape": array.shape, "data_offsets": offsets}
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    yield len(text).to_bytes(8, "little") + text
    yield from (arrays[name].data for name in names)


def read(
    path: str | os.PathLike[str], build: Callable[[str, State], Any], *, thorough: bool = False
) -> Any:
    """Rebuild what a file holds, with `build` making each component."""
    try:
        return _rebuild(_content(Path(path), thorough), build, thorough)
    except FirthError as error:
        raise FirthError(f"{path}: {error}") from None
    except OSError as error:
        raise FirthError(f"Cannot read {path}: {error.strerror}.") from None
    except _FAULTS as error:
        raise FirthError(f"{path}: {_damaged(f'{type(error).__name__}: {quote(error)}')}") from None


def _content(path: Path, thorough: bool) -> memoryview:
    """A copy, which no change to the file can reach. Only `Vectors` watches a mapped file."""
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        large = size >= mapped.LEAST_BYTES
        watched = large and kind_in(path) == "vectors"
        worth_mapping = watched and (not thorough or 2 * size > limits.free_memory())
        if worth_mapping or path in mapped.private:
            # Copy-on-write: kernels get the writable arrays they were compiled for.
            return memoryview(mapped.Mapped.of(file.fileno(), str(path), mmap.ACCESS_COPY))
        if large:
            limits.require_memory(size, "Loading it", "Free some, or use a larger machine.")
        content = np.empty(size, np.uint8).data
        return content[: file.readinto(content)]


def _rebuild(content: memoryview, build: Callable[[str, State], Any], thorough: bool) -> Any:
    start = 8 + int.from_bytes(content[:8], "little")
    require(start <= _MOST_HEADER_BYTES, "its header is impossibly long")
    _require_length(start, len(content))
    header = json.loads(text := content[8:start].tobytes())
    metadata = header.pop("__metadata__", None) or {}
    if "firth" not in metadata:
        require(b"$kind" not in text, "its manifest has lost its name")
        raise FirthError(
            "It is a safetensors file of another tool, not a firth model. Give a file from "
            "`firth train`."
        )
    manifest = json.loads(metadata["firth"])
    if manifest["format"] > FORMAT:
        raise FirthError(
            f"It is from a newer firth: it has format {manifest['format']}, and this one reads "
            f"up to {FORMAT}. "
            "Upgrade firth."
        )
    sound = manifest["format"] >= 1 and _checksum(manifest["root"]) == manifest["crc32"]
    require(sound, "the manifest fails its checksum")
    length = start + max((entry["data_offsets"][1] for entry in header.values()), default=0)
    _require_length(length, len(content))
    require(length == len(content), "it has bytes after its end")

    arrays = {}
    for name, entry in header.items():
        begin, end = entry["data_offsets"]
        require(0 <= begin <= end, "an array has no place in it")
        flat = np.frombuffer(content, np.uint8, end - begin, start + begin)
        arrays[name] = flat.view(_DTYPES[entry["dtype"]]).reshape(entry["shape"])
        if isinstance(content.obj, mapped.Mapped) and arrays[name].ndim < 2:
            arrays[name] = arrays[name].copy()  # keys are used without a look at the file
    unchecked, allowance = set(), math.inf if thorough else QUICK_CHECK_BYTES
    for name in sorted(arrays, key=lambda name: arrays[name].nbytes):
        allowance -= arrays[name].nbytes
        if allowance < 0:
            unchecked.add(name)

    def unpack(value: Any) -> Any:
        if isinstance(value, list):
            return [unpack(item) for item in value]
        if not isinstance(value, dict):
            return value
        if (name := value.get("$array")) is not None:
            sound = name in unchecked or zlib.crc32(arrays[name].data) == value["crc32"]
            require(sound, f"{name} fails its checksum")
            return arrays[name]
        state = {key: unpack(item) for key, item in value.items()}
        return build(state.pop("$kind"), state) if "$kind" in state else state

    require("$kind" in manifest["root"], "it does not say what it holds")
    return unpack(manifest["root"])


def _require_length(needed: int, length: int) -> None:
    if length < needed:
        raise FirthError(
            f"The file is cut short: it has {length:,} bytes, and needs at least {needed:,}. Copy "
            "it again."
        )


def require(condition: object, fault: str) -> None:
    """Refuse the file that is being restored as damaged, unless the condition holds."""
    if not condition:
        raise FirthError(_damaged(fault))


def checked(array: Any, dtype: type, *shape: int | None) -> np.ndarray:
    """An array from a file, if it has this type and shape. `None` allows any length."""
    require(
        isinstance(array, np.ndarray)
        and np.issubdtype(array.dtype, dtype)
        and array.ndim == len(shape)
        and all(want in (None, have) for want, have in zip(shape, array.shape, strict=True)),
        f"an array should be {dtype.__name__} of shape {shape}",
    )
    return array


def checked_indices(array: Any, limit: int, *shape: int | None) -> np.ndarray:
    """An int32 array from a file, if all its values are in `range(limit)`."""
    checked(array, np.int32, *shape)
    require(not array.size or 0 <= array.min() <= array.max() < limit, "an index is out of range")
    return array


def _damaged(fault: str) -> str:
    return f"The file is damaged or was altered ({fault}). Copy it again, or train it again."


def _checksum(root: object) -> int:
    return zlib.crc32(json.dumps(root).encode())
