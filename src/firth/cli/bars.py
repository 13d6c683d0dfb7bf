"""Progress bars on stderr, with rate, time left and loss. Off a terminal, only the notes."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from firth.cli.terminal import say
from firth.core.progress import Advance

_PATIENCE = 0.2  # seconds before a bar appears: quick work needs none, nor the import of one


class Bars:
    def __init__(self) -> None:
        self._display: Any = None
        self._lock = threading.Lock()

    def note(self, message: str) -> None:
        say(message)

    @contextmanager
    def task(self, name: str, total: float | None, unit: str) -> Iterator[Advance]:
        started, done, bar = time.monotonic(), 0.0, None

        def advance(amount: float, loss: float | None = None) -> None:
            nonlocal done, bar
            with self._lock:
                done, seconds = done + amount, time.monotonic() - started
                if seconds < _PATIENCE or not sys.stderr.isatty():
                    return
                if bar is None:
                    self._display = self._display or _display()
                    bar = self._display.add_task(name, total=total, figures="")
                figures = [f"{_short(done / seconds)} {unit}/s"]
                if total and done:
                    left = round(max(total - done, 0) * seconds / done)
                    figures.append(f"{left // 60}:{left % 60:02} left")
                if loss is not None:
                    figures.append(f"loss {loss:.4f}")
                self._display.update(bar, completed=done, figures="  ".join(figures))

        try:
            yield advance
        finally:
            with self._lock:
                started = float("inf")  # a worker may outlive an interrupted task
                if bar is not None:
                    self._display.remove_task(bar)
                    if not self._display.tasks:
                        self._display.stop()
                        self._display = None


def _display() -> Any:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    columns = TextColumn("{task.description}"), BarColumn(), TextColumn("{task.fields[figures]}")
    display = Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    )
    display.start()
    return display


def _short(number: float) -> str:
    for size, letter in ((1e6, "M"), (1e3, "k")):
        if number >= size:
            return f"{number / size:.1f}{letter}"
    return f"{number:.1f}"
