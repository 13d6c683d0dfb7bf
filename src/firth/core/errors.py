"""The error and the warning that firth raises, and help with wording them."""

import shlex
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.util import find_spec

from firth.core import telemetry

# Not a context variable, which the threads that do the work would not inherit.
on_command_line = False


class FirthError(ValueError):
    """A problem that the user can mend. The message says where it is and what to do."""


class UnknownKeyError(FirthError, KeyError):
    """A word or document that has no vector."""

    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would show the message's repr


class MissingExtraError(FirthError):
    """Some optional dependencies are not installed."""


class FirthWarning(UserWarning):
    """Something was guessed or left out, or looks wrong, but the work went on."""


records: ContextVar[tuple[tuple[list[str], bool], ...]] = ContextVar("records", default=())


def warn(message: str) -> None:
    for said, quiet in records.get():
        said.append(message)
        if quiet:
            return
    warnings.warn(message, FirthWarning, stacklevel=3)


@contextmanager
def recorded(*, quiet: bool = False) -> Iterator[list[str]]:
    """The warnings that are given meanwhile; or if `quiet`, that would have been."""
    said: list[str] = []
    token = records.set(((said, quiet), *records.get()))
    try:
        yield said
    finally:
        records.reset(token)


@contextmanager
def naming_flags(on: bool = True) -> Iterator[None]:
    """Within the block, messages name an option as the command does."""
    global on_command_line
    before, on_command_line = on_command_line, on
    try:
        yield
    finally:
        on_command_line = before


def flag(name: str, value: object = None) -> str:
    """An option as its user writes it: `--min-count 5` in the command, `min_count=5` in Python."""
    if not on_command_line:
        return f"{name}={'' if value is None else repr(value)}"
    name = name.replace("_", "-")
    if value is None or value is True:
        return f"--{name}"
    return f"--no-{name}" if value is False else f"--{name} {shlex.quote(str(value))}"


def quote(value: object, limit: int = 60) -> str:
    """A user's value for a message: escaped, and cut if long."""
    shown = str(value)
    if len(shown) > limit:
        shown = f"{shown[:limit]}…"
    return repr(shown) if isinstance(value, str) else shown


def listing(values: Iterable[object], limit: int = 5) -> str:
    """The first few values, and how many more there are."""
    items = list(values)
    shown = ", ".join(quote(item) for item in items[:limit])
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit:,} more"


def counted(count: int, noun: str) -> str:
    """Spell a count with its noun, as in '1 row' or '1,200 rows'."""
    ending = "" if count == 1 else "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{ending}"


def a_or_an(name: str) -> str:
    """Put the right article before a model's name, as in 'a cnn' or 'an rnn'."""
    return f"an {name}" if name.startswith((*"aeio", "mlp", "rnn", "svm")) else f"a {name}"


def checked_k(k: int) -> int:
    """How many results were asked for, if that is at least one."""
    if k < 1:
        raise FirthError(f"k must be at least 1; got {k}.")
    return k


_EXTRAS = {
    "documents": "pypdfium2",
    "neural": "torch",
    "onnx": "onnxruntime",
    "parquet": "pyarrow",
    "pretrained": "sentence_transformers",
    "serve": "fastapi",
    "cluster": "ray",
}


def has_extra(extra: str) -> bool:
    """Whether some optional dependencies are installed. Nothing is imported."""
    return find_spec(_EXTRAS[extra]) is not None


def require_extra(extra: str, purpose: str) -> None:
    telemetry.turn_off()
    if not has_extra(extra):
        # pip keeps the firth that is installed, wherever it came from, and adds to it.
        raise MissingExtraError(
            f'{purpose} needs the {extra} extra. Run: pip install "firth[{extra}]"'
        )
