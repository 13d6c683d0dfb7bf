"""Progress, reported by the library and shown only if an interface is listening."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Protocol


class Advance(Protocol):
    def __call__(self, amount: float, loss: float | None = None) -> None: ...


class Listener(Protocol):
    def task(self, name: str, total: float | None, unit: str) -> AbstractContextManager[Advance]:
        """Show one stretch of work."""

    def note(self, message: str) -> None:
        """Show one line that stays."""


_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)
_ignore: Callable[..., None] = lambda amount, loss=None: None  # noqa: E731


def task(name: str, total: float | None, unit: str) -> AbstractContextManager[Advance]:
    listener = _listener.get()
    return listener.task(name, total, unit) if listener else nullcontext(_ignore)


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
