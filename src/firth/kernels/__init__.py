"""Numba loops over arrays. Callers validate; kernels trust every shape and index.

Reach a module as `kernels.tokens`: it is imported on first use, because importing Numba takes
longer than opening a model.
"""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from firth.kernels import (  # noqa: F401
        bits,
        chain,
        communities,
        convolution,
        floats,
        glove,
        keys,
        linear,
        merging,
        neighbours,
        ngrams,
        pairs,
        postings,
        rowsgd,
        sampling,
        step,
        subwords,
        tiles,
        tokens,
    )


def __getattr__(name: str) -> ModuleType:
    if name.startswith("_"):
        raise AttributeError(name)
    return import_module(f"{__name__}.{name}")
