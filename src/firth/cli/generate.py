"""Training a language model, continuing prompts with it, and scoring it."""

from collections.abc import Iterator
from typing import Any

import click

from firth.cli.common import Shared, check_output, layout_flags, take_layout, with_shared_flags
from firth.cli.results import Batch, checked_streams, invite_typing, report_saved, results
from firth.cli.summary import kept_line
from firth.cli.terminal import cell, show, show_json, show_table, write
from firth.cli.training import CHECKPOINT_FLAGS, Request, Training, checkpointing
from firth.core.errors import FirthError
from firth.data.dataset import texts_of
from firth.data.texts import Files, read_rows


def _fit(request: Request) -> Any:
    model, corpus = request.cls(**request.options), Files(request.data, take_layout(request.flags))
    with checkpointing(request) as checkpoint:
        model.fit(corpus, **checkpoint).save(request.output)
    return model


def _show_trained(saved: str, facts: dict[str, Any]) -> None:
    units, perplexity = facts["options"]["units"], facts["held_out_perplexity"]
    show(
        f"{saved}: {facts['vocabulary']:,} different {units}.",
        "No held-out score: too little text."
        if perplexity is None
        else f"Held-out perplexity {perplexity:.2f}, on the last lines.",
        kept_line(facts),
    )


TRAINING = Training(lambda _: [*CHECKPOINT_FLAGS, layout_flags("text")], _fit, _show_trained)


@click.command()
@click.argument("file")
@click.argument("inputs", nargs=-1)
@click.option("--prompt", metavar="TEXT", multiple=True, help="Continue this, instead of INPUTS.")
@click.option("--output", "-o", metavar="FILE", help="Write a .csv, .tsv or .jsonl file.")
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
    model, count = shared.load(file), 0

    def continued(prompts: list[str]) -> dict[str, list[Any]]:
        more = model.predict(prompts, length=length, temperature=temperature, seed=shared.seed or 0)
        return {"continuation": more, "completed": list(map(str.__add__, prompts, more))}

    if prompt:
        found = continued(list(prompt))
        rows = [dict(zip(found, row, strict=True)) for row in zip(*found.values(), strict=True)]
        show_json(*rows) if shared.json else show(*found["completed"])
        return
    invite_typing(inputs, "Type the start of a line; Ctrl-D ends.")

    def lines(batch: Batch) -> Iterator[str]:
        return map(cell, batch.answers["completed"])

    with results(output, shared.json, lambda batch: write(lines(batch))) as put:
        for table, columns in read_rows(Files(inputs, take_layout(flags))):
            answers = continued(texts_of(table, columns))
            put(Batch(table, columns, answers, lambda found: {"completed": found["completed"]}))
            count += len(table.rows)
    report_saved(output, count, shared.json)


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
    figures = shared.load(file).evaluate(Files(data, take_layout(flags)), report=report)
    if shared.json:
        show_json(figures)
        return
    rows = [
        (figures["units"], f"{figures['count']:,}, with line ends; {figures['unknown']:,} unknown"),
        ("perplexity", f"{figures['perplexity']:.2f}"),
        ("bits per character", f"{figures['bits_per_character']:.3f}"),
    ]
    show_table(None, rows)
