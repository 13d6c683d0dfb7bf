"""Training a language model, continuing prompts with it, and scoring it."""

from functools import partial
from typing import Any

import click

from firth.answers import continued, records
from firth.cli.common import (
    Shared,
    check_output,
    layout_flags,
    take_layout,
    with_cluster,
    with_shared_flags,
)
from firth.cli.predicting import (
    answered_rows,
    checked_streams,
    invite_typing,
    model_and_inputs,
    output_flag,
    put_all,
)
from firth.cli.summary import kept_line
from firth.cli.terminal import cell, show, show_json, show_table, write
from firth.cli.training import CHECKPOINT_FLAGS, Training, fit_corpus
from firth.core.errors import FirthError
from firth.data.texts import Dataset


def _show_trained(saved: str, facts: dict[str, Any]) -> None:
    units, perplexity = facts["options"]["units"], facts["held_out_perplexity"]
    show(
        f"{saved}: {facts['vocabulary']:,} different {units}.",
        "No held-out score: too little text."
        if perplexity is None
        else f"Held-out perplexity {perplexity:.2f}, on the last lines.",
        kept_line(facts),
    )


TRAINING = Training(lambda _: [*CHECKPOINT_FLAGS, layout_flags("text")], fit_corpus, _show_trained)


@click.command()
@model_and_inputs
@click.option("--prompt", metavar="TEXT", multiple=True, help="Continue this, instead of INPUTS.")
@output_flag
@click.option(
    "--length", default=200, metavar="N", show_default=True, help="Most words or characters to add."
)
@click.option(
    "--temperature",
    default=0.7,
    metavar="X",
    show_default=True,
    help="0 takes the likeliest each time; 1 draws from the model as it is.",
)
@layout_flags("text", "id")
@with_shared_flags
@with_cluster
def predict(
    shared: Shared,
    file: str,
    inputs: tuple[str, ...],
    prompt: tuple[str, ...],
    output: str | None,
    length: int,
    temperature: float,
    **flags: Any,
) -> None:
    """Continue each line of a text file or row of a table, or of standard input, to its end."""
    if prompt and (inputs or output):
        raise FirthError("--prompt takes no INPUTS or -o. For those, put the prompts in a file.")
    inputs, output = checked_streams(file, inputs, output)
    model = shared.load(file)
    ask = partial(continued, length=length, temperature=temperature, seed=shared.seed or 0)
    if prompt:
        found = ask(model, list(prompt))
        show_json(*records(found)) if shared.json else show(*found["completed"])
        return
    invite_typing(inputs, "Type the start of a line;")
    source = Dataset(inputs, take_layout(flags))
    batches = answered_rows(model, ask, source, lambda found: {"completed": found["completed"]})
    put_all(shared, output, batches, lambda batch: write(map(cell, batch.answers["completed"])))


@click.command()
@click.argument("file")
@click.argument("data", nargs=-1, required=True)
@click.option(
    "--report", metavar="X.html", help="Also write the figures and loss curves as a page."
)
@layout_flags("text")
@with_shared_flags
def evaluate(
    shared: Shared, file: str, data: tuple[str, ...], report: str | None, **flags: Any
) -> None:
    """Give a language model's perplexity and bits per character on some text."""
    check_output(report, [file, *data])
    figures = shared.load(file).evaluate(Dataset(data, take_layout(flags)), report=report)
    if shared.json:
        show_json(figures)
        return
    rows = [
        (figures["units"], f"{figures['count']:,}, with line ends; {figures['unknown']:,} unknown"),
        ("perplexity", f"{figures['perplexity']:.2f}"),
        ("bits per character", f"{figures['bits_per_character']:.3f}"),
    ]
    show_table(None, rows)
