"""`firth models` and `firth train`. Each model's flags come from its declared options."""

import difflib
import shlex
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from firth import catalog
from firth.cli import jobs
from firth.cli.common import (
    Decorator,
    Shared,
    check_output,
    stacked,
    with_cluster,
    with_shared_flags,
    wrong_kind,
)
from firth.cli.terminal import show_json, show_table
from firth.cli.training import TRAININGS, Request
from firth.core.errors import FirthError, listing, quote
from firth.core.model import Encoder
from firth.core.options import Option, options_of

_SHARED = ("seed", "threads", "device")  # options whose flags every command has
_SHARDED = ("skipgram", "cbow", "subword")
_BUNDLE_FLAG = click.option(
    "--bundle", is_flag=True, help="Hold a pretrained --encoder in the file, to work offline."
)
_SHARDS_FLAG = click.option(
    "--shards",
    type=click.IntRange(1, 256),
    metavar="N",
    help="With --cluster: copies to train side by side.  [default: one for each node, at least 2]",
)


@click.command()
@with_shared_flags
def models(shared: Shared) -> None:
    """List the models that `firth train` knows."""
    entries = catalog.MODELS.items()
    if shared.json:
        show_json(
            [{"name": n, "job": e.job, "extra": e.extra, "summary": e.summary} for n, e in entries]
        )
    else:
        rows = [(name, e.job, e.extra or "none", e.summary) for name, e in entries]
        show_table(["name", "job", "extra", "what it is"], rows)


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
                [(n, f"{e.job.capitalize()}. {e.summary}") for n, e in catalog.MODELS.items()]
            )


@click.group(cls=_Train, subcommand_metavar="MODEL DATA... -o FILE [OPTIONS]")
def train() -> None:
    """Train a model on your data. `firth train MODEL --help` lists its options."""


def flag_of(option: Option) -> Decorator:
    """The model checks the value, so that the command and the library give one message."""
    kind = option.kinds[0]
    default = {True: "yes", False: "no"}.get(option.default) if kind is bool else option.default
    text = option.help if default is None else f"{option.help}  [default: {default}]"
    if kind is bool:
        return click.option(f"{option.flag}/--no-{option.flag[2:]}", default=None, help=text)
    noun = "FILE" if issubclass(kind, Encoder) else {int: "N", float: "X"}.get(kind, "TEXT")
    noun += "|NAME" * (option.name == "encoder")
    metavar = "|".join(option.choices) or noun
    return click.option(
        option.flag, type=kind if kind in (int, float) else str, metavar=metavar, help=text
    )


def _encoder(shared: Shared, name: str, bundle: bool) -> Encoder:
    encoder = replace(shared, device="auto").load_named(name)
    if not isinstance(encoder, Encoder):
        raise wrong_kind(name, encoder, "vectors or an encoder after --encoder")
    return encoder._bundled() if bundle else encoder


def _command(name: str) -> click.Command:
    entry = catalog.MODELS[name]
    cls = entry.load()
    module = jobs.module_of(entry.job)
    training = module.TRAINING if module else TRAININGS[entry.job]
    options = [spec for key, spec in options_of(cls).items() if key not in _SHARED]

    def run(shared: Shared, data: tuple[str, ...], output: str, **flags: Any) -> None:
        started = time.perf_counter()
        check_output(output, filter(None, [*data, flags.get("encoder"), flags.get("vectors")]))
        given = {o.name: value for o in options if (value := flags.pop(o.name)) is not None}
        given |= shared.machine(cls) | ({} if shared.seed is None else {"seed": shared.seed})
        if path := given.get("vectors"):
            given["vectors"] = catalog.read_vectors(path)
        if path := given.get("encoder"):
            given["encoder"] = _encoder(shared, path, flags["bundle"])
        if flags.pop("bundle", False) and not path:
            raise FirthError("--bundle holds a pretrained encoder in the file. Give --encoder too.")
        model = training.fit(Request(cls, given, data, output, flags))
        facts = model.describe() | {"output": output, "bytes": Path(output).stat().st_size}
        facts["seconds"] = round(time.perf_counter() - started, 2)
        if shared.json:
            show_json(facts)
        else:
            size = f"{facts['bytes'] / 1e6:.2f} MB"
            training.show(
                f"Saved {shlex.quote(output)} ({size}) in {facts['seconds']:.1f} s", facts
            )

    return stacked(
        click.command(name, help=cls.__doc__),
        click.argument("data", nargs=-1, required=True),
        click.option(
            "--output", "-o", metavar="FILE", required=True, help="Where to save the model."
        ),
        *map(flag_of, options),
        *[_BUNDLE_FLAG] * ("encoder" in options_of(cls)),
        *training.flags(cls),
        *[_SHARDS_FLAG] * (name in _SHARDED),
        with_shared_flags,
        *[with_cluster] * (name in _SHARDED or name == "classifier"),
    )(run)
