"""`firth models` and `firth train`. Each model's flags come from its declared options."""

import difflib
import shlex
import time
from pathlib import Path
from typing import Any

import click

from firth import catalog
from firth.cli.common import (
    Decorator,
    Shared,
    check_output,
    layout_flags,
    stacked,
    take_layout,
    with_shared_flags,
    wrong_kind,
)
from firth.cli.summary import held_out_line, show_search
from firth.cli.terminal import show, show_json, show_table
from firth.core import progress
from firth.core.errors import FirthError, counted, listing, quote
from firth.core.model import Encoder
from firth.core.options import Option, options_of
from firth.data.dataset import read_dataset
from firth.data.texts import Files

_EMBEDDING_FLAGS = [
    click.option(
        "--from", "start", metavar="MODEL", help="Go on training this model, on new text."
    ),
    click.option("--resume", is_flag=True, help="Take up an interrupted run of this same command."),
    click.option(
        "--checkpoint/--no-checkpoint",
        default=True,
        help="Keep the state in FILE.checkpoint after each epoch, until the end.  [default: yes]",
    ),
]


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


def _flag(option: Option) -> Decorator:
    """The model checks the value, so that the command and the library give one message."""
    kind = option.kinds[0]
    default = {True: "yes", False: "no"}.get(option.default) if kind is bool else option.default
    text = option.help if default is None else f"{option.help}  [default: {default}]"
    if kind is bool:
        return click.option(f"{option.flag}/--no-{option.flag[2:]}", default=None, help=text)
    metavar = "|".join(option.choices) or {int: "N", float: "X", Encoder: "FILE"}.get(kind, "TEXT")
    return click.option(
        option.flag, type=kind if kind in (int, float) else str, metavar=metavar, help=text
    )


def _command(name: str) -> click.Command:
    entry = catalog.MODELS[name]
    cls = entry.load()
    fit, flags = _fit_embedding, [*_EMBEDDING_FLAGS, layout_flags("text")]
    if entry.job == catalog.DOCUMENTS:
        flags = [*_EMBEDDING_FLAGS, layout_flags("text", "id")]
    elif entry.job == catalog.ENCODER:
        fit, flags = _fit_encoder, [layout_flags("text")]
    elif entry.job == catalog.CLASSIFIER:
        columns = ["features"] * cls._takes_symbols
        fit = _fit_classifier
        flags = [layout_flags("text", "label", *columns, "group", "weight", "label_separator")]
    options = [spec for key, spec in options_of(cls).items() if key not in ("seed", "threads")]

    def run(shared: Shared, data: tuple[str, ...], output: str, **flags: Any) -> None:
        started = time.perf_counter()
        check_output(output, filter(None, [*data, flags.get("encoder")]))
        given = {o.name: value for o in options if (value := flags.pop(o.name)) is not None}
        given |= {"threads": shared.threads} | (
            {} if shared.seed is None else {"seed": shared.seed}
        )
        if path := given.get("encoder"):
            given["encoder"] = shared.load(path)
            if not isinstance(given["encoder"], Encoder):
                raise wrong_kind(path, given["encoder"], "vectors or an encoder after --encoder")
        model = fit(cls, given, data, output, flags)
        facts = model.describe() | {"output": output, "bytes": Path(output).stat().st_size}
        facts["seconds"] = round(time.perf_counter() - started, 2)
        if shared.json:
            show_json(facts)
        else:
            _show_result(entry.job, facts)

    return stacked(
        click.command(name, help=cls.__doc__),
        click.argument("data", nargs=-1, required=True),
        click.option(
            "--output", "-o", metavar="FILE", required=True, help="Where to save the model."
        ),
        *map(_flag, options),
        *flags,
        with_shared_flags,
    )(run)


def _fit_embedding(cls: Any, given: dict[str, Any], data: Any, output: str, flags: Any) -> Any:
    model, start = cls(**given), flags["start"]
    if start:
        model = catalog.load(start)
        if not isinstance(model, cls):
            raise wrong_kind(start, model, f"a {cls.kind} model after --from")
        model.set_params(**given)
    checkpoint = Path(f"{output}.checkpoint") if flags["checkpoint"] or flags["resume"] else None
    source, learn = Files(data, take_layout(flags)), model.update if start else model.fit
    try:
        learn(source, checkpoint=checkpoint, resume=flags["resume"]).save(output)
    except KeyboardInterrupt:
        if checkpoint and checkpoint.exists():
            progress.note("To go on from the last whole epoch, repeat the command with --resume.")
        raise
    if checkpoint:
        checkpoint.unlink(missing_ok=True)
    return model


def _fit_encoder(cls: Any, given: dict[str, Any], data: Any, output: str, flags: Any) -> Any:
    model = cls(**given).fit(Files(data, take_layout(flags)))
    model.save(output)
    return model


def _fit_classifier(cls: Any, given: dict[str, Any], data: Any, output: str, flags: Any) -> Any:
    model = cls(**given)
    layout = take_layout(flags, symbolic=None if cls._takes_symbols else False)
    table = read_dataset(data, layout, labels=True).labelled()
    found = ", ".join(f"{role}: {name}" for role, name in table.columns.items())
    progress.note(f"{counted(len(table.texts), 'row')} read ({found})")
    weights, groups = table.extras.get("weight"), table.extras.get("group")
    model.fit(table.texts, table.labels, sample_weight=weights, groups=groups)
    model._facts["columns"] = table.columns
    model.save(output)
    return model


def _show_result(job: str, facts: dict[str, Any]) -> None:
    path = shlex.quote(facts["output"])
    saved = f"Saved {path} ({facts['bytes'] / 1e6:.2f} MB) in {facts['seconds']:.1f} s"
    if job == catalog.CLASSIFIER:
        show_search(facts.get("search"))
        show(
            f"{saved}: {counted(len(facts['classes']), 'class')}.", held_out_line(facts["held_out"])
        )
    elif job == catalog.ENCODER:
        show(f"{saved}: {counted(facts['dim'], 'feature')}.")
    else:
        show(f"{saved}: {counted(facts['count'], 'vector')} of {facts['dim']} dimensions.")
