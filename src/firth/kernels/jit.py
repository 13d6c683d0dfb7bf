"""How kernels are compiled and cached."""

import os
import tempfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import platformdirs
from numba.core.caching import FunctionCache

_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    # Enough to vectorize sums. Full fastmath would assume NaN away and hide divergence.
    "fastmath": {"reassoc", "contract"},
    "no_cfunc_wrapper": True,
    "_nrt": False,
}


@cache
def _cache_folder() -> str | None:
    """A writable folder named for the kernels' source, or None if there is none.

    Numba watches only the file that defines a function, so it would keep code whose callee in
    another file has changed. With the source in the folder's name, nothing goes stale.
    """
    source = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    base = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("firth")
    folder = Path(base, f"kernels-{zlib.crc32(source):08x}")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return None
    return str(folder)


class _QuickCache(FunctionCache):
    """Loads machine code without first readying the compiler, which takes most of a second.

    That step registers every function Numba could compile. A finished kernel that allocates
    nothing needs none of them, and Numba takes the step itself if it does have to compile.
    """

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return self._load_overload(signature, context)
        except Exception:  # a damaged cache file, or a Numba that has changed: compile again
            with suppress(Exception):
                self.flush()  # or saving would fail on the same index, in every run
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):  # nor is a full disk a reason to stop
            super().save_overload(signature, compiled)


def kernel(function: Callable[..., Any]) -> Any:
    """A loop that Python calls. Its caller allocates, so it counts no array references."""
    dispatcher = numba.njit(function, **_OPTIONS)
    if folder := _cache_folder():
        usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, folder
        try:
            dispatcher._cache = _QuickCache(function)
        finally:
            numba.config.CACHE_DIR = usual
    return dispatcher


def inline(function: Callable[..., Any]) -> Any:
    """A part of a kernel, always inlined: passing arrays to a real call is dear."""
    return numba.njit(function, forceinline=True, no_cpython_wrapper=True, **_OPTIONS)
