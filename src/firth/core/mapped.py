"""Files that are too large to copy, mapped into memory and watched for changes.

A map is no snapshot. Whatever writes over its file changes the arrays, or ends the process.
"""

import mmap
import os
import weakref
from pathlib import Path

import numpy as np

from firth.core.errors import FirthError

LEAST_BYTES = 128 << 20  # a smaller file is read into memory
private: set[Path] = set()  # files that nothing will write to, and so can always be mapped


class Mapped(mmap.mmap):
    _name: str
    _descriptor: int
    _stamp: tuple[int, int]

    @classmethod
    def of(cls, descriptor: int, name: str, access: int = mmap.ACCESS_READ) -> "Mapped":
        mapped = cls(descriptor, 0, access=access)
        mapped._name, mapped._descriptor = name, os.dup(descriptor)
        mapped._stamp = _stamp(descriptor)
        weakref.finalize(mapped, os.close, mapped._descriptor)
        return mapped

    def check(self) -> None:
        if _stamp(self._descriptor) != self._stamp:
            raise FirthError(
                f"{self._name} was written over while it was in use. Load it again. To replace a "
                "large file safely, write the new one beside it and rename that."
            )


def check_unchanged(array: object) -> None:
    """Fail if an array lies in a mapped file that has changed."""
    while isinstance(array, np.ndarray | memoryview):
        array = array.base if isinstance(array, np.ndarray) else array.obj
    if isinstance(array, Mapped):
        array.check()


def _stamp(descriptor: int) -> tuple[int, int]:
    status = os.fstat(descriptor)
    return status.st_size, status.st_mtime_ns
