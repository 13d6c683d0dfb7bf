"""How kernels are compiled and cached."""

import gc
import os
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, Self

import numba
import platformdirs
from numba.core.caching import CompileResultCacheImpl, FunctionCache, _CacheLocator
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    # Enough to vectorize sums. Full fastmath would assume NaN away and hide divergence.
    "fastmath": {"reassoc", "contract"},
    "no_cfunc_wrapper": True,
    "_nrt": False,
}


@cache
def _cache_folder() -> str:
    source = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    base = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("firth")
    return str(Path(base, f"kernels-{zlib.crc32(source):08x}"))


class _Locator(_CacheLocator):
    """A folder named for all the kernels' source. It need not be writable, as in an image.

    Numba's own watch only the time of the file that defines a function. They would keep code whose
    callee in another file has changed, and drop it when an image rounds that time.
    """

    def get_cache_path(self) -> str:
        return _cache_folder()

    def get_source_stamp(self) -> int:
        return 0

    def get_disambiguator(self) -> str:
        return ""

    @classmethod
    def from_function(cls, *_: object) -> Self:
        return cls()


class _Located(CompileResultCacheImpl):
    _locator_classes = (_Locator,)


class _QuickCache(FunctionCache):
    """Loads machine code without first readying the compiler, which takes most of a second.

    That step registers every function Numba could compile. A finished kernel that allocates
    nothing needs none of them, and Numba takes the step itself if it does have to compile.
    """

    _impl_class = _Located

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return self._load_overload(signature, context)
        except Exception:  # a damaged cache file, or a Numba that has changed: compile again
            with suppress(Exception):
                self.flush()  # or saving would fail on the same index, in every run
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):  # nor is a full or read-only disk a reason to stop
            super().save_overload(signature, compiled)


class _Kernel(JITCodeLibrary):
    """Optimized once, as a whole. Numba's other passes prune reference counts, and it has none."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _Part(_Kernel):
    """A function that is only ever inlined. Numba would compile it at every depth of call."""

    def _optimize_final_module(self) -> None:
        self._finalized = True
        self._get_module_for_linking()  # which keeps a copy
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "available_externally"


class _Compiler(Compiler):
    def define_pipelines(self) -> Any:
        kind = _Part if self.state.flags.forceinline else _Kernel
        self.state.library = kind(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        self.state.library.enable_object_caching()
        return super().define_pipelines()

    def compile_extra(self, function: Any) -> Any:
        """Compile without looking for garbage among the compiler's many small objects."""
        collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if collecting:
                gc.enable()


def kernel(function: Callable[..., Any]) -> Any:
    """A loop that Python calls. Its caller allocates, so it counts no array references."""
    dispatcher = numba.njit(function, pipeline_class=_Compiler, **_OPTIONS)
    dispatcher._cache = _QuickCache(function)
    return dispatcher


def inline(function: Callable[..., Any]) -> Any:
    """A part of a kernel, always inlined: passing arrays to a real call is dear."""
    options = {"forceinline": True, "no_cpython_wrapper": True, "pipeline_class": _Compiler}
    return numba.njit(function, **options, **_OPTIONS)
