"""An array that grows by appending, and moves to disk when it gets large."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from firth.core.errors import FirthError

IN_MEMORY_BYTES = 16 << 20


@contextmanager
def no_room() -> Iterator[None]:
    """Turn a failed write to a temporary file into an error that says what to do."""
    try:
        yield
    except OSError as error:
        raise FirthError(
            f"Cannot write working files in {tempfile.gettempdir()}: {error.strerror}. "
            "Set TMPDIR to a folder with more room."
        ) from None


class Spool:
    def __init__(self, dtype: type[np.number]) -> None:
        self._dtype = np.dtype(dtype)
        self._file = tempfile.SpooledTemporaryFile(IN_MEMORY_BYTES)  # noqa: SIM115
        self._length = 0

    def __len__(self) -> int:
        return self._length

    def __del__(self) -> None:
        self._file.close()

    def append(self, values: np.ndarray | Sequence[int]) -> None:
        with no_room():
            self._file.write(np.ascontiguousarray(values, self._dtype).view(np.uint8).data)
            self._file.flush()
        self._length += len(values)

    def finish(self) -> np.ndarray:
        """Everything appended. A large result maps a file that has no name and dies with it."""
        if self._length * self._dtype.itemsize > IN_MEMORY_BYTES:
            return np.asarray(np.memmap(self._file, self._dtype, "r+"))
        self._file.seek(0)
        return np.frombuffer(bytearray(self._file.read()), self._dtype)
