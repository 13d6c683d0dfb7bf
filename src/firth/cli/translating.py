"""Translating with `cove`, and scoring its translations."""

from functools import partial
from typing import Any

import click

from firth import answers
from firth.cli import encoders
from firth.cli.common import Shared, layout_flags, take_layout, with_cluster, with_shared_flags
from firth.cli.evaluate import show_pairs
from firth.cli.predicting import (
    answered_rows,
    checked_streams,
    invite_typing,
    model_and_inputs,
    output_flag,
    put_all,
)
from firth.cli.terminal import cell, show_json, show_table, write
from firth.data.texts import Dataset

TRAINING = encoders.training("text", "label")

_beam_flag = click.option(
    "--beam",
    type=click.IntRange(1, 64),
    default=4,
    metavar="N",
    help="Translations to keep in the running.  [default: 4]",
)


@click.command()
@model_and_inputs
@output_flag
@_beam_flag
@layout_flags("text", "id")
@with_shared_flags
@with_cluster
def predict(
    shared: Shared, file: str, inputs: tuple[str, ...], output: str | None, beam: int, **flags: Any
) -> None:
    """Translate each line of a text file or row of a table, or of standard input."""
    inputs, output = checked_streams(file, inputs, output)
    model, ask = shared.load(file), partial(answers.translated, beam=beam)
    invite_typing(inputs)
    batches = answered_rows(model, ask, Dataset(inputs, take_layout(flags)))
    put_all(shared, output, batches, lambda batch: write(map(cell, batch.answers["translation"])))


@click.command()
@click.argument("file")
@click.argument("data", nargs=-1, required=True)
@_beam_flag
@layout_flags("text", "label")
@with_shared_flags
def evaluate(shared: Shared, file: str, data: tuple[str, ...], beam: int, **flags: Any) -> None:
    """Give BLEU on sentences and their translations; or score rated pairs of sentences."""
    model, source = shared.load(file), Dataset(data, take_layout(flags))
    if encoders.are_rated(source):
        show_pairs(shared, model, data)
        return
    figures = model.bleu(source, beam=beam)
    rows = [("sentences", f"{figures['sentences']:,}"), ("BLEU", f"{figures['bleu']:.1f}")]
    rows += [("chrF", f"{figures['chrf']:.1f}"), ("signature", figures["signature"])]
    show_json(figures) if shared.json else show_table(None, rows)
