"""The entry point. It imports a command only to run it, so that `--help` answers at once."""

import gc
import os
import sys
from contextlib import suppress
from importlib import import_module
from typing import Any, NoReturn

import click

from firth import __version__
from firth.cli.terminal import say
from firth.core.errors import FirthError, naming_flags

# Each command's module and summary, in the order of the help.
COMMANDS = {
    "demo": ("demo", "Learn vectors and a classifier from text that is on this machine."),
    "models": ("train", "List the models."),
    "train": ("train", "Train a model on your data."),
    "predict": ("predict", "Label texts; or with other models, tag, answer or translate them."),
    "evaluate": ("evaluate", "Score a model or vectors."),
    "explain": ("explain", "Show the words behind a decision, or each class's top features."),
    "attribute": ("attribution", "Say which of the known authors wrote a text."),
    "verify": ("verification", "Say whether a known author wrote a text."),
    "encode": ("encode", "Turn texts into vectors."),
    "similar": ("similar", "Find the nearest words or texts, or solve an analogy."),
    "serve": ("serve", "Answer over HTTP, with a page to try the model on."),
    "plot": ("vectors", "Draw a map of a vector space."),
    "align": ("vectors", "Rotate one vector space onto another, and list the words that moved."),
    "convert": ("vectors", "Convert vectors between formats, or examples to stories."),
    "inspect": ("inspect", "Show what a model, vector or data file holds, as it was read."),
}
INTERRUPTED, PIPE_CLOSED = 130, 141  # as a shell reports SIGINT and SIGPIPE


class _Firth(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return getattr(import_module(f"firth.cli.{COMMANDS[cmd_name][0]}"), cmd_name)

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] in ("predict", "evaluate", "explain"):
            from firth.cli import jobs

            if command := getattr(jobs.module_for(args[1:]), args[0], None):
                return args[0], command, args[1:]
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with naming_flags():
                return super().invoke(ctx)
        except FirthError as error:
            say(f"Error: {error}")
        except MemoryError:
            say("Error: Out of memory. Try less data, a lower --dim, or a higher --min-count.")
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
    # When Ctrl-C lands in a callback of the compiler, Python would report it and carry on.
    sys.unraisablehook = lambda event: (
        os._exit(INTERRUPTED)
        if event.exc_type is KeyboardInterrupt
        else sys.__unraisablehook__(event)
    )
    # A table is millions of lists with no cycles, which the collector would keep going over.
    gc.set_threshold(100_000, 50, 100)
    status: Any = 0
    try:
        cli(prog_name="firth")
    except SystemExit as end:
        status = end.code
    with suppress(OSError):
        sys.stderr.flush()
        sys.stdout.flush()
    # Every file is closed by now. Tidying the interpreter away would only take time, and after
    # Ctrl-C a worker may still be in the middle of a job.
    os._exit(status or 0)
