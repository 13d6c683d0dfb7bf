"""`firth models` and `firth train`. Each model's flags come from its declared options."""

import difflib
import shlex
import time
from pathlib import Path

import click

from firth import catalog
from firth.cli.flags import Call, command, flag_of
from firth.cli.help import Flag
from firth.core.errors import FirthError, listing, quote
from firth.core.options import options_of
from firth.job.blocks import TextTable

_SHARING = {None: (), "trials": ("cluster",), "shards": ("cluster", "shards")}
_BUNDLE_HELP = "Hold a pretrained --encoder in the file, to work offline."


def _models(call: Call) -> None:
    """List the models that `firth train` knows."""
    entries = catalog.MODELS.items()
    facts = [
        {"name": n, "job": e.job.name, "extra": e.extra, "summary": e.summary} for n, e in entries
    ]
    rows = [(name, e.job.name, e.extra or "none", e.summary) for name, e in entries]
    columns, first = ["job", "extra", "what it is"], len(catalog.FIRST)
    start, rest = TextTable(["start with", *columns], rows[:first]), rows[first:]
    call.show(facts, start, "", TextTable(["the rest", *columns], rest))


class _Train(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(catalog.MODELS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in catalog.MODELS:
            close = difflib.get_close_matches(cmd_name, catalog.MODELS, 1)
            advice = (
                f"Did you mean {close[0]}?"
                if close
                else f"Choose from {listing(catalog.MODELS, 30)}."
            )
            raise FirthError(f"There is no model {quote(cmd_name)}. {advice}")
        return _command(cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Models"):
            formatter.write_dl(
                [(n, f"{e.job.name.capitalize()}. {e.summary}") for n, e in catalog.MODELS.items()]
            )


@click.group(cls=_Train, subcommand_metavar="MODEL DATA... -o FILE [OPTIONS]")
def train() -> None:
    """Train a model on your data. `firth train MODEL --help` lists its options."""


def _command(name: str) -> click.Command:
    entry = catalog.MODELS[name]
    model, kind = entry.load(), entry.job.load().train

    def run(call: Call, data: tuple[str, ...]) -> None:
        started = time.perf_counter()
        with call.updating(kind):
            verb = call.take(kind, model)
            trained = verb.run(model, call.model_options(model), call.dataset(*data))
        output, seconds = str(verb.output), round(time.perf_counter() - started, 2)
        size = Path(output).stat().st_size
        facts = verb.facts(trained) | {"output": output, "bytes": size, "seconds": seconds}
        saved = f"Saved {shlex.quote(output)} ({size / 1e6:.2f} MB) in {seconds:.1f} s"
        call.show(facts, *verb.summary(saved, facts))

    flags = [flag_of(declared) for declared in kind.options_for(model)]
    flags[1:1] = (flag_of(o, "model") for o in options_of(model).values() if o.arity != 0)
    if "encoder" in options_of(model):
        flags.append(Flag(["--bundle"], "model", is_flag=True, default=None, help=_BUNDLE_HELP))
    reads, sharing = kind.reads_for(model), _SHARING[entry.cluster]
    return command(name, run, kind, options=flags, reads=reads, sharing=sharing, help=model.__doc__)


models = command("models", _models, help=_models.__doc__)
