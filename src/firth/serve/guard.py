"""What stands before the routes: who may call, the limits on bodies and load, and the metrics."""

import asyncio
import json
from collections.abc import Collection
from time import perf_counter
from typing import Any

from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from firth.serve.access import Access
from firth.serve.limits import BODY_SECONDS, Limits, Refusal, overloaded
from firth.serve.metrics import Metrics

_JSON = [(b"content-type", b"application/json")]


def respond(value: object, status: int = 200, headers: Any = None) -> Response:
    """Make a JSON reply in ASCII, which can hold half a surrogate pair where UTF-8 cannot."""
    return Response(json.dumps(value, separators=(",", ":")), status, headers, "application/json")


def refuse(refusal: Refusal) -> Response:
    return respond({"detail": refusal.detail}, refusal.status, refusal.headers)


class Guard:
    def __init__(
        self, app: ASGIApp, limits: Limits, access: Access, metrics: Metrics, paths: Collection[str]
    ) -> None:
        self._app, self._limits, self._metrics, self._paths = app, limits, metrics, paths
        self._access, self._pending = access, 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, status = perf_counter(), 500

        async def watched(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            headers = dict(scope["headers"])
            self._access.check(scope["path"], headers)
            if scope["method"] == "POST":
                await self._admit(scope, headers.get(b"content-length", b""), receive, watched)
            else:
                await self._app(scope, receive, watched)
        except Refusal as refusal:
            await refuse(refusal)(scope, receive, watched)
        finally:
            # Any other path is the caller's own text, and there is no end to them.
            path = scope["path"] if scope["path"] in self._paths else "other"
            self._metrics.request(path, status, perf_counter() - started)

    async def _admit(self, scope: Scope, length: bytes, receive: Receive, send: Send) -> None:
        self._check_size(int(length) if length.isdigit() else 0)
        if self._pending >= self._limits.max_pending:
            raise overloaded()
        self._pending += 1
        try:
            unread = [{"type": "http.request", "body": await self._body(receive)}]

            async def again() -> Message:
                return unread.pop() if unread else await receive()

            # `curl -d` calls its JSON a form, and there is nothing else that a body can be.
            await self._app({**scope, "headers": _JSON}, again, send)
        finally:
            self._pending -= 1

    async def _body(self, receive: Receive) -> bytes:
        body, more = bytearray(), True
        try:
            async with asyncio.timeout(BODY_SECONDS):
                while more:
                    message = await receive()
                    body += message.get("body", b"")
                    more = message.get("more_body", False)
                    self._check_size(len(body))
        except TimeoutError:
            raise Refusal(408, f"The body did not arrive within {BODY_SECONDS} seconds.") from None
        return bytes(body)

    def _check_size(self, size: int) -> None:
        if size > (most := self._limits.max_body):
            raise Refusal(
                413,
                f"The body is over the limit of {most:,} bytes. Send less, or raise --max-body.",
            )
