"""`firth serve`."""

from firth.cli.flags import Call, command
from firth.serve import Serve


def _serve(call: Call, file: str) -> None:
    def announce(url: str) -> None:
        call.show({"url": url}, f"Serving {file} at {url} until Ctrl-C.")

    call.take(Serve).run(file, call.shared.threads, call.shared.device, announce)


serve = command("serve", _serve, Serve)
