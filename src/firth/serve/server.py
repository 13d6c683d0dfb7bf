"""Listening: in this process, or in several that map one model file."""

import ipaddress
import json
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import uvicorn
from starlette.types import ASGIApp

from firth import catalog
from firth.core import mapped, progress
from firth.core.errors import FirthError, quote, warn
from firth.core.model import Facts
from firth.core.parallel import thread_count
from firth.serve.access import Access
from firth.serve.app import application, warm
from firth.serve.limits import TOKEN_VARIABLE, Limits
from firth.serve.routes import routes_of

_SETTINGS = "FIRTH_SERVE_SETTINGS"  # a worker is a fresh process, and is told what to do here


def check(path: str, fixed: Facts, machine: Facts) -> None:
    """Open the model and try its routes, which compiles their kernels into the cache."""
    application(catalog.load_named(path, **machine), Limits(), Access(), fixed)
    progress.note(f"{path} is ready to serve.")


def serve(
    path: str,
    address: tuple[str, int],
    limits: Limits,
    access: Access,
    fixed: Facts,
    workers: int,
    machine: Facts,
    announce: Callable[[str], None],
) -> None:
    """Serve until SIGTERM or Ctrl-C. `announce` gets the URL once requests are answered."""
    model = catalog.load_named(path, **machine)
    if fixed and not catalog.job_of(model).ask:
        raise FirthError(f"--{next(iter(fixed))} is for a model that answers /ask. Leave it out.")
    host, port = _free(*address)
    exposed = not ipaddress.ip_address(host).is_loopback
    access = replace(access, token=_token(), hosts=[*access.hosts, address[0]], exposed=exposed)
    if exposed and not access.token:
        warn(
            f"Anyone who can reach {host} port {port} can use the model. Set {TOKEN_VARIABLE} to "
            "ask for a bearer token."
        )
    # uvicorn finishes the requests in flight, and then passes the signal on.
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    options: Facts = {
        "host": host,
        "port": port,
        "workers": workers,
        "log_level": "warning",
        "access_log": False,
        "lifespan": "off",
        "ws": "none",
        "timeout_worker_healthcheck": 60,  # a worker may be compiling
    }
    threading.Thread(target=_watch, args=(host, port, announce), daemon=True).start()
    if workers == 1:
        uvicorn.run(application(model, limits, access, fixed), **options)
        return
    warm(routes_of(model, fixed))  # compiles once, not in every worker
    with TemporaryDirectory(prefix="firth-") as folder:
        # A worker that starts later must get this model, whatever has become of its file.
        model.save(path := str(Path(folder, "model.firth")))
        machine = machine | {"threads": machine["threads"] or max(1, thread_count(None) // workers)}
        settings = {"path": path, "limits": asdict(limits), "machine": machine, "fixed": fixed}
        settings["access"] = asdict(replace(access, token=""))
        os.environ.update({_SETTINGS: json.dumps(settings), "PROMETHEUS_MULTIPROC_DIR": folder})
        uvicorn.run(f"{__name__}:worker", factory=True, **options)


def worker() -> ASGIApp:
    settings = json.loads(os.environ[_SETTINGS])
    mapped.private.add(Path(settings["path"]))  # so that the workers share its arrays
    model = catalog.load(settings["path"], **settings["machine"])
    limits = Limits(**settings["limits"])
    access = replace(Access(**settings["access"]), token=_token())
    return application(model, limits, access, settings["fixed"], among_others=True)


def _token() -> str:
    token = os.environ.get(TOKEN_VARIABLE)
    if token is not None and not token.strip():  # most likely a secret that failed to arrive
        raise FirthError(f"{TOKEN_VARIABLE} is set but empty. Give it a value, or unset it.")
    return (token or "").strip()


def _free(host: str, port: int) -> tuple[str, int]:
    """The address in numbers, tried now so that a mistake is found before the model is warmed."""
    try:
        choices = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, *_, address = min(choices, key=lambda choice: choice[0] != socket.AF_INET)
        with socket.create_server(address, family=family) as trial:
            return trial.getsockname()[:2]
    except (OSError, UnicodeError) as error:
        reason = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise FirthError(
            f"Cannot listen on {quote(host)} port {port}: {reason}. Check --host and --port."
        ) from None


def _watch(host: str, port: int, announce: Callable[[str], None]) -> None:
    """Announce the URL once it answers. Nothing listens until a worker is warm."""
    near = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    while True:
        try:
            socket.create_connection((near, port), timeout=1).close()
        except OSError:
            time.sleep(0.05)
        else:
            return announce(f"http://{f'[{near}]' if ':' in near else near}:{port}")
