"""`firth serve`."""

import sys
from typing import Any

import click

from firth.cli.common import Shared, with_shared_flags
from firth.cli.terminal import show, show_json
from firth.core.errors import require_extra
from firth.serve.limits import Limits


def _count_flag(name: str, default: int, text: str) -> Any:
    text = f"{text}  [default: {default}]"
    return click.option(name, type=click.IntRange(1), default=default, metavar="N", help=text)


@click.command()
@click.argument("file")
@click.option(
    "--host", default="127.0.0.1", show_default=True, help="0.0.0.0 lets other machines in."
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8000,
    metavar="N",
    help="0 takes any that is free.  [default: 8000]",
)
@_count_flag("--workers", 1, "Processes, which share one copy of the model.")
@_count_flag("--max-body", Limits.max_body, "Most bytes in a request.")
@_count_flag("--max-batch", Limits.max_batch, "Most texts in a request.")
@_count_flag("--max-pending", Limits.max_pending, "Most requests that a worker holds at once.")
@with_shared_flags
def serve(shared: Shared, file: str, host: str, port: int, workers: int, **limits: int) -> None:
    """Answer over HTTP: POST {"texts": [...]} to /predict, /explain, /encode or /similar.

    / is a page to try the model on, and /openapi.json describes the routes. If FIRTH_TOKEN is set,
    callers must give it as a bearer token.
    """
    require_extra("serve", "firth serve")
    from firth.serve import server

    def announce(url: str) -> None:
        show_json({"url": url}) if shared.json else show(f"Serving {file} at {url} until Ctrl-C.")
        sys.stdout.flush()

    machine = {"threads": shared.threads, "device": shared.device}
    model = shared.load_named(file)
    server.serve(model, file, (host, port), Limits(**limits), workers, machine, announce)
