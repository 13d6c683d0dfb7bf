"""Who may call a server: the token, and the hosts and origins that browsers may use.

A page on any site can send requests to 127.0.0.1, and can read the replies by pointing its own
name at that address. Only the `Origin` and `Host` headers tell.
"""

import hmac
import ipaddress
import socket
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from urllib.parse import urlsplit

from firth.core.errors import FirthError, flag, quote
from firth.serve.limits import Refusal

OPEN_PATHS = "/", "/health", "/openapi.json"  # none says anything of the user's data


@dataclass(frozen=True)
class Access:
    token: str = field(default="", repr=False)
    hosts: Sequence[str] = ()  # names that it answers to, besides the usual ones; or *
    origins: Sequence[str] = ()  # of the pages elsewhere that may call it; or *
    exposed: bool = False  # whether it listens for other machines

    def __post_init__(self) -> None:
        for origin in self.origins:
            if origin != "*" and not (_name_in(origin) and origin.count("/") == 2):
                raise FirthError(
                    f"{quote(origin)} is not an origin. Give {flag('allow_origin')} a scheme and a "
                    "host with no path, as in https://app.example.com."
                )

    def check(self, path: str, headers: dict[bytes, bytes]) -> None:
        host, origin = (headers.get(name, b"").decode("latin-1") for name in (b"host", b"origin"))
        if host and not self._answers_to(_name_in(f"//{host}")):
            detail = f"This server does not answer to the host {quote(host)}."
            raise Refusal(403, f"{detail} To allow it, give --allow-host.")
        if origin and not self._takes_calls_from(origin, host):
            detail = f"This server takes no calls from pages of {quote(origin)}."
            raise Refusal(403, f"{detail} To allow them, give --allow-origin.")
        if self.token and path not in OPEN_PATHS:
            scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
            token = self.token.encode(errors="surrogateescape")
            if not (scheme.lower() == b"bearer" and hmac.compare_digest(given.strip(), token)):
                detail = "Give the server's token in a header: Authorization: Bearer TOKEN."
                raise Refusal(401, detail, {"WWW-Authenticate": "Bearer"})

    def _answers_to(self, name: str) -> bool:
        if name == "localhost" or _is_address(name) or "*" in self.hosts or self._lists(name):
            return True
        # No site can own a name without a dot, such as a container's.
        own = "." not in name or name == socket.gethostname().lower()
        return self.exposed and (own or bool(self.token))

    def _takes_calls_from(self, origin: str, host: str) -> bool:
        own = origin.partition("://")[2].lower() == host.lower() or self._lists(_name_in(origin))
        return own or origin in self.origins or "*" in self.origins

    def _lists(self, name: str) -> bool:
        return bool(name) and any(name == _name_in(f"//{host}") for host in self.hosts)


@lru_cache(256)
def _name_in(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


@lru_cache(256)
def _is_address(name: str) -> bool:
    try:
        return ipaddress.ip_address(name) is not None
    except ValueError:
        return False
