"""`firth demo`."""

from firth.cli.flags import Call, command
from firth.demo import demonstrate


def _demo(call: Call) -> None:
    """Learn word vectors and a classifier from Python's own docstrings. Nothing is saved."""
    facts, blocks = demonstrate(call.shared.seed, call.shared.threads)
    call.show(facts, *blocks)


demo = command("demo", _demo, help=_demo.__doc__)
