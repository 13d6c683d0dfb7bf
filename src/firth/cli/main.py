"""The entry point. It imports a command only to run it, so that `--help` answers at once."""

import gc
import io
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import NoReturn

import click

from firth import __version__
from firth.catalog import SHORTCUTS
from firth.cli.terminal import say
from firth.core import telemetry
from firth.core.errors import FirthError, naming_flags

# Each command's module and summary, in the order of the help.
COMMANDS = {
    "demo": ("demo", "Learn vectors and a classifier from text that is on this machine."),
    "models": ("train", "List the models."),
    "train": ("train", "Train a model on your data."),
    "predict": ("verbs", "Label texts; or with other models, tag, answer or translate them."),
    "evaluate": ("verbs", "Score a model or vectors."),
    "explain": ("verbs", "Show the words behind a decision, or each class's top features."),
    "compare": ("verbs", "Test whether one model is really better than another."),
    "duplicates": ("inspect", "List the rows that are the same or nearly, or leave them out."),
    "suggest": ("verbs", "Pick the texts to label next."),
    **{name: ("verbs", summary) for name, (summary, _) in SHORTCUTS.items()},
    "encode": ("vectors", "Turn texts into vectors."),
    "similar": ("vectors", "Find the nearest words or texts, or solve an analogy."),
    "ask": ("ask", "Answer a question from the documents of an index."),
    "serve": ("serve", "Answer over HTTP, with a page to try the model on."),
    "plot": ("vectors", "Draw a map of a vector space."),
    "align": ("vectors", "Rotate one vector space onto another, and list the words that moved."),
    "convert": ("vectors", "Convert vectors, examples to stories, or a transformer to ONNX."),
    "inspect": ("inspect", "Show what a model, vector or data file holds, as it was read."),
}
INTERRUPTED, PIPE_CLOSED = 130, 141  # as a shell reports SIGINT and SIGPIPE


class _Firth(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(
        self, ctx: click.Context, cmd_name: str, arguments: Sequence[str] = ()
    ) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = import_module(f"firth.cli.{COMMANDS[cmd_name][0]}")
        if cmd_name in SHORTCUTS:
            return module.shortcut_command(cmd_name)
        return getattr(module, cmd_name, None) or module.verb_command(cmd_name, arguments)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if command := self.get_command(ctx, args[0], args[1:]):
            return args[0], command, args[1:]
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> object:
        try:
            with naming_flags():
                return super().invoke(ctx)
        except FirthError as error:
            say(f"Error: {error}")
        except MemoryError:
            say("Error: Out of memory. Give less data, or a smaller model.")
        except BrokenPipeError:
            raise click.exceptions.Exit(PIPE_CLOSED) from None
        except KeyboardInterrupt:
            say("Interrupted.")
            raise click.exceptions.Exit(INTERRUPTED) from None
        raise click.exceptions.Exit(2)


@click.group(
    cls=_Firth, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(__version__, prog_name="firth")
def cli() -> None:
    """Train small, fast text models on your own data. Start with `firth demo`."""


def main() -> NoReturn:
    telemetry.turn_off()
    # When Ctrl-C lands in a callback of the compiler, Python would report it and carry on.
    sys.unraisablehook = lambda event: (
        os._exit(INTERRUPTED)
        if event.exc_type is KeyboardInterrupt
        else sys.__unraisablehook__(event)
    )
    # A table is millions of lists with no cycles, which the collector would keep going over.
    gc.set_threshold(100_000, 50, 100)
    for stream in (sys.stdout, sys.stderr):  # on Windows, a pipe would get a legacy code page
        if isinstance(stream, io.TextIOWrapper) and not stream.isatty():
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    status = 0
    try:
        cli(prog_name="firth")
    except SystemExit as end:
        status = int(end.code or 0)
    with suppress(OSError):
        sys.stderr.flush()
        sys.stdout.flush()
    # Every file is closed by now. Tidying the interpreter away would only take time, and after
    # Ctrl-C a worker may still be in the middle of a job.
    os._exit(status)
