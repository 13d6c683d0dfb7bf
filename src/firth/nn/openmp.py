"""Importing PyTorch so that it stays fast beside other programs."""

import os
import sys
from importlib import import_module

_POLICY = "OMP_WAIT_POLICY"

idle_threads_sleep = os.environ.get(_POLICY, "").upper() == "PASSIVE"


def import_torch() -> None:
    """Import PyTorch with threads that sleep while they wait. OpenMP is told only as it loads.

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
