"""A thread for each route, so that a slow route stalls no other and the event loop can refuse.

Requests that arrive while it works go through together next. Nothing waits for a batch to fill.
"""

import asyncio
import threading
import traceback
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from time import monotonic
from typing import Any, NamedTuple

from firth.core import progress
from firth.core.errors import FirthError, recorded
from firth.core.model import Facts
from firth.serve.limits import WAIT_SECONDS, Refusal, log, overloaded
from firth.serve.routes import Route

_MOST_MERGED = 2048  # texts


class Outcome(NamedTuple):
    results: list[Any]
    warnings: list[str]


@dataclass
class _Request:
    route: Route
    texts: list[Any]
    options: Facts
    future: asyncio.Future[Outcome | Refusal]
    deadline: float = field(default_factory=lambda: monotonic() + WAIT_SECONDS)
    dropped: threading.Event = field(default_factory=threading.Event)

    def joins(self, other: "_Request") -> bool:
        return self.route.verb.merges and self.options == other.options


class Runner:
    def __init__(self, route: Route, seconds: float) -> None:
        self._route, self._seconds = route, seconds
        self._waiting: deque[_Request] = deque()
        self._arrival = threading.Condition()
        threading.Thread(target=self._work, daemon=True).start()

    async def run(
        self, texts: list[Any], options: Facts, departure: Callable[[], Awaitable[object]]
    ) -> Outcome:
        """The work is dropped if it takes too long, or if the caller's `departure` comes first."""
        loop = asyncio.get_running_loop()
        request = _Request(self._route, texts, options, future := loop.create_future())
        with self._arrival:
            self._waiting.append(request)
            self._arrival.notify()
        gone = asyncio.ensure_future(departure())
        gone.add_done_callback(lambda _: _deliver([request], [Refusal(499, "The caller left.")]))
        try:
            async with asyncio.timeout(self._seconds):
                outcome = await future
        except TimeoutError:
            detail = f"The request took over {self._seconds:g} seconds. Send less at a time, or "
            outcome = Refusal(413, f"{detail}raise --max-seconds.")
        finally:
            request.dropped.set()
            gone.cancel()
        if isinstance(outcome, Refusal):
            raise outcome
        return outcome

    def _work(self) -> None:
        while True:
            if not (requests := [r for r in self._next() if not r.dropped.is_set()]):
                continue
            late = monotonic() > requests[0].deadline
            try:
                with progress.cancelled_by([request.dropped for request in requests]):
                    outcomes = [overloaded() for _ in requests] if late else _answer(requests)
            except progress.Cancelled:
                continue
            if not (loop := requests[0].future.get_loop()).is_closed():
                loop.call_soon_threadsafe(_deliver, requests, outcomes)

    def _next(self) -> list[_Request]:
        with self._arrival:
            self._arrival.wait_for(lambda: self._waiting)
            requests = [self._waiting.popleft()]
            room = _MOST_MERGED - len(requests[0].texts)
            while room > 0 and self._waiting and requests[0].joins(self._waiting[0]):
                requests.append(self._waiting.popleft())
                room -= len(requests[-1].texts)
        return requests


def _answer(requests: list[_Request]) -> list[Any]:
    whole = attempt(
        requests[0].route,
        [text for request in requests for text in request.texts],
        requests[0].options,
    )
    if len(requests) == 1:
        return [whole]
    if isinstance(whole, Refusal) or whole.warnings:  # which may quote another caller's text
        return [attempt(request.route, request.texts, request.options) for request in requests]
    results = iter(whole.results)
    return [Outcome([next(results) for _ in request.texts], []) for request in requests]


def attempt(route: Route, texts: list[Any], options: Facts) -> Outcome | Refusal:
    """Messages can quote a text, so they go to the caller and never to the log."""
    try:
        with recorded(quiet=True) as warnings:
            results = route.work(texts, options)
    except FirthError as error:
        return Refusal(422, str(error))
    except MemoryError:
        return Refusal(413, "The request needs more memory than there is. Send less at a time.")
    except Exception as error:
        log.error(
            "%s in\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__))
        )
        return Refusal(500, "The model failed on this request. The server's log says where.")
    return Outcome(results, list(dict.fromkeys(warnings)))


def _deliver(requests: list[_Request], outcomes: list[Any]) -> None:
    for request, outcome in zip(requests, outcomes, strict=True):
        if not request.future.done():
            request.future.set_result(outcome)
