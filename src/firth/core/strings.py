"""Many strings in two arrays, so that a file of any vocabulary opens at once."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Self, overload

import numpy as np

from firth.core.modelfile import State, checked, require


def to_bytes(text: str) -> bytes:
    """UTF-8, giving back unchanged any bytes that `from_bytes` could not decode."""
    try:
        return text.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:  # half a surrogate pair, which JSON allows
        return text.encode("utf-8", "surrogatepass")


def from_bytes(raw: bytes) -> str:
    return raw.decode("utf-8", "surrogateescape")


def offsets_of(lengths: np.ndarray | Sequence[int]) -> np.ndarray:
    """Where each of a run of items starts, and then where the last one ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, dtype=np.int64, out=offsets[1:])
    return offsets


class Strings(Sequence[str]):
    """An immutable list of strings, decoded only when asked for."""

    def __init__(self, data: np.ndarray, lengths: np.ndarray) -> None:
        self.data = data
        self.lengths = lengths

    @classmethod
    def of(cls, strings: Iterable[str]) -> "Strings":
        return strings if isinstance(strings, Strings) else cls.of_bytes(map(to_bytes, strings))

    @classmethod
    def of_bytes(cls, items: Iterable[bytes]) -> Self:
        raw = list(items)
        lengths = np.fromiter(map(len, raw), np.int64, len(raw))
        return cls(np.frombuffer(bytearray().join(raw), np.uint8), lengths)

    @classmethod
    def joined(cls, parts: Sequence["Strings"]) -> Self:
        lengths = np.concatenate([part.lengths for part in parts], dtype=np.int64)
        return cls(np.concatenate([part.data for part in parts]), lengths)

    @cached_property
    def offsets(self) -> np.ndarray:
        return offsets_of(self.lengths)

    @cached_property
    def positions(self) -> dict[str, int]:
        return {string: i for i, string in enumerate(self)}

    def __len__(self) -> int:
        return len(self.lengths)

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> list[str]: ...
    def __getitem__(self, index: int | slice) -> str | list[str]:
        at = range(len(self))[index]
        if isinstance(at, range):
            return [self[i] for i in at]
        return from_bytes(self.data[self.offsets[at] : self.offsets[at + 1]].tobytes())

    def take(self, indices: np.ndarray) -> list[str]:
        raw, ends = self.data.data, (self.offsets[indices + step].tolist() for step in (0, 1))
        return [str(raw[a:b], "utf-8", "surrogateescape") for a, b in zip(*ends, strict=True)]

    def __iter__(self) -> Iterator[str]:
        raw = self.data.tobytes()
        return (from_bytes(raw[start:end]) for start, end in pairwise(self.offsets.tolist()))

    def __contains__(self, string: object) -> bool:
        return string in self.positions

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Strings | list | tuple) and list(self) == list(other)

    def __repr__(self) -> str:
        return repr(self[:8]).removesuffix("]") + (", ...]" if len(self) > 8 else "]")

    def state(self) -> State:
        smallest = np.min_scalar_type(int(self.lengths.max(initial=0)))
        return {"data": self.data, "lengths": self.lengths.astype(smallest)}

    @classmethod
    def restore(cls, state: State) -> Self:
        data = checked(state["data"], np.uint8, None)
        lengths = checked(state["lengths"], np.unsignedinteger, None)
        fits = int(lengths.max(initial=0)) <= len(data) == int(lengths.sum())
        require(fits, "a list of strings does not match its lengths")
        return cls(data, lengths)
