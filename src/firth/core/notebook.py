"""Progress bars in Jupyter."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from html import escape
from time import monotonic
from typing import Any

_PATIENCE, _PAUSE = 0.5, 0.2  # seconds before a bar is shown, and between its changes


def is_running() -> bool:
    """Say whether this is the main thread of a notebook's kernel."""
    shell = (ipython := sys.modules.get("IPython")) and ipython.get_ipython()
    return hasattr(shell, "kernel") and threading.current_thread() is threading.main_thread()


@contextmanager
def bar(name: str, total: float | None, unit: str) -> Iterator[Callable[[float], None]]:
    """Yield a function that advances a bar. The bar goes when the work ends."""
    from IPython.display import DisplayHandle

    handle: Any = DisplayHandle()
    done, due, shown = 0.0, monotonic() + _PATIENCE, False

    def advance(amount: float) -> None:
        nonlocal done, due, shown
        done += amount
        if monotonic() >= due:
            share = f' value="{done}" max="{total}"' if total else ""
            text = escape(f"{name}: {done:,.0f} {unit}")
            page = {"text/html": f"<progress{share}></progress> {text}", "text/plain": text}
            (handle.update if shown else handle.display)(page, raw=True)
            due, shown = monotonic() + _PAUSE, True

    try:
        yield advance
    finally:
        if shown:
            handle.update({"text/html": "", "text/plain": ""}, raw=True)
