"""`firth serve`: a model behind HTTP."""

import os
from collections.abc import Callable
from typing import Any

from firth.core.errors import require_extra
from firth.core.options import option
from firth.job.search import reader_option, reranker_option
from firth.job.verbs import Verb
from firth.serve.access import Access
from firth.serve.limits import Limits


class Serve(Verb):
    """Answer over HTTP: POST {"texts": [...]} to /predict, /explain, /encode, /similar or /ask.

    / is a page to try the model on, and /openapi.json describes the routes. If FIRTH_TOKEN is set,
    callers must give it as a bearer token.
    """

    host: str = option("127.0.0.1", "0.0.0.0 lets other machines in.")
    port: int = option(8000, "0 takes any that is free.", least=0, most=65535)
    workers: int = option(1, "Processes, which each open the model.", least=1)
    max_body: int = option(Limits.max_body, "Most bytes in a request.", least=1, group="running")
    max_batch: int = option(Limits.max_batch, "Most texts in a request.", least=1, group="running")
    max_pending: int = option(
        Limits.max_pending, "Most requests that a worker holds.", least=1, group="running"
    )
    max_seconds: float = option(
        Limits.max_seconds, "Most time for a request.", above=0, group="running"
    )
    allow_host: tuple[str, ...] = option(
        (), "Also answer to this host name, or to any with *. Repeatable.", metavar="NAME"
    )
    allow_origin: tuple[str, ...] = option(
        (), "Let pages of this origin call it (CORS), or any with *. Repeatable.", metavar="URL"
    )
    dry_run: bool = option(False, "Compile all that serving needs, and exit.", group="running")
    reader: str | None = reader_option()
    reranker: str | None = reranker_option()

    usage = "FILE"

    def run(
        self, path: str, threads: int | None, device: str | None, announce: Callable[[str], None]
    ) -> None:
        require_extra("serve", "Serving")
        from firth.serve import server

        limits = Limits(self.max_body, self.max_batch, self.max_pending, self.max_seconds)
        access = Access(hosts=self.allow_host, origins=self.allow_origin)
        fixed = {name: x for name in ("reader", "reranker") if (x := getattr(self, name))}
        machine = {"threads": threads, "device": device}
        if self.dry_run:
            server.check(path, fixed, machine)
            return
        server.serve(
            path, (self.host, self.port), limits, access, fixed, self.workers, machine, announce
        )


def run_server(
    path: str | os.PathLike[str],
    *,
    threads: int | None = None,
    device: str | None = None,
    announce: Callable[[str], None] = print,
    **options: Any,
) -> None:
    """Serve a saved model until Ctrl-C, with the options of `firth serve`.

    `announce` is given the URL once requests are answered.
    """
    Serve(**options).run(os.fspath(path), threads, device, announce)
