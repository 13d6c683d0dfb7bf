"""PyTorch blocks and the one training loop.

Reach a module as `nn.blocks`: it is imported on first use, so that a model's class and its
options need no PyTorch. Only `model` may be imported outright.
"""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from firth.nn.openmp import import_torch

if TYPE_CHECKING:
    from firth.nn import (  # noqa: F401
        blocks,
        convolution,
        decoding,
        elmo,
        generator,
        labelling,
        language,
        loop,
        memory,
        networks,
        reduction,
        runtime,
        similarity,
        table,
        tagging,
        thought,
        transformer,
        translation,
    )


def __getattr__(name: str) -> ModuleType:
    if name.startswith("_"):
        raise AttributeError(name)
    import_torch()
    return import_module(f"{__name__}.{name}")
