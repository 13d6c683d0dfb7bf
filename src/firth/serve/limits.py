"""How much a server takes on, and how it says no."""

import logging
from dataclasses import dataclass

TOKEN_VARIABLE = "FIRTH_TOKEN"
BODY_SECONDS, WAIT_SECONDS = 30, 10  # for a body to arrive; and for its turn with the model

log = logging.getLogger("uvicorn.error")


@dataclass(frozen=True)
class Limits:
    max_body: int = 4_000_000  # bytes
    max_batch: int = 1000  # texts
    max_pending: int = 256  # requests in each worker, from their headers to their answers
    max_seconds: float = 60  # from a request's arrival to its answer


class Refusal(Exception):
    def __init__(self, status: int, detail: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(detail)
        self.status, self.detail, self.headers = status, detail, headers


def overloaded() -> Refusal:
    return Refusal(503, "The server is overloaded. Try again soon.", {"Retry-After": "1"})
