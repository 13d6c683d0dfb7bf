"""PyTorch blocks and the one training loop.

Reach a module as `nn.blocks`: it is imported on first use, so that a model's class and its
options need no PyTorch. Only `model` may be imported outright.
"""

import os
import sys
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from firth.nn import (  # noqa: F401
        blocks,
        decoding,
        elmo,
        labelling,
        language,
        loop,
        memory,
        networks,
        runtime,
        table,
        tagging,
        thought,
        transformer,
        translation,
    )


_POLICY = "OMP_WAIT_POLICY"

idle_threads_sleep = os.environ.get(_POLICY, "").upper() == "PASSIVE"


def _import_torch() -> None:
    """With threads that sleep while they wait, which OpenMP can be told only as it loads.

    By default they spin, and then every operation waits for whichever thread has lost its core.
    """
    global idle_threads_sleep
    if "torch" in sys.modules or _POLICY in os.environ:
        return
    os.environ[_POLICY] = "PASSIVE"
    try:
        import_module("torch")
        idle_threads_sleep = True
    finally:
        del os.environ[_POLICY]


def __getattr__(name: str) -> ModuleType:
    if name.startswith("_"):
        raise AttributeError(name)
    _import_torch()
    return import_module(f"{__name__}.{name}")
