"""Progress, reported by the library and shown if an interface is listening, or in a notebook."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Protocol

from firth.core import notebook


class Advance(Protocol):
    def __call__(self, amount: float, loss: float | None = None) -> None: ...


class Listener(Protocol):
    def task(self, name: str, total: float | None, unit: str) -> AbstractContextManager[Advance]:
        """Show one stretch of work."""

    def note(self, message: str) -> None:
        """Show one line that stays."""


_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)
cancellations: ContextVar[Sequence[threading.Event]] = ContextVar("cancellations", default=())


class Cancelled(BaseException):
    """Nobody wants the result any more. Like Ctrl-C, it passes every `except Exception`."""


def task(name: str, total: float | None, unit: str) -> AbstractContextManager[Advance]:
    stop_if_cancelled()
    if listener := _listener.get():
        return listener.task(name, total, unit)
    return (
        _in_notebook(name, total, unit) if notebook.is_running() else nullcontext(_advance_unseen)
    )


@contextmanager
def _in_notebook(name: str, total: float | None, unit: str) -> Iterator[Advance]:
    with notebook.bar(name, total, unit) as advance:
        yield lambda amount, loss=None: advance(amount)


def stop_if_cancelled() -> None:
    """Long work calls this between its steps. Each task and each job in a thread already does."""
    if (events := cancellations.get()) and all(event.is_set() for event in events):
        raise Cancelled


@contextmanager
def cancelled_by(events: Sequence[threading.Event]) -> Iterator[None]:
    """Within the block, work stops at its next step once all these events are set."""
    token = cancellations.set(events)
    try:
        yield
    finally:
        cancellations.reset(token)


def _advance_unseen(amount: float, loss: float | None = None) -> None:
    stop_if_cancelled()


def note(message: str) -> None:
    if listener := _listener.get():
        listener.note(message)


def duration(seconds: float) -> str:
    for size, unit in ((86_400, "days"), (3600, "hours"), (60, "minutes")):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{max(seconds, 2):.0f} seconds"


@contextmanager
def listening(listener: Listener | None) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
