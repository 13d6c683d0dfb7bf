"""What every job's `predict` shares: its arguments, and the way from rows to results."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from typing import Any

import click

from firth.answers import Cells
from firth.cli.common import Shared, check_output, stacked
from firth.cli.results import Batch, Write, report_saved, results
from firth.core import progress, workers
from firth.data.examples import texts_of
from firth.data.files import STDIN
from firth.data.texts import Dataset, read_rows

Ask = Callable[[Any, list[Any]], Cells]  # a model's answers to some inputs

_DOCUMENTS_IN_A_JOB = 16

output_flag = click.option(
    "--output", "-o", metavar="FILE", help="Write a .csv, .tsv or .jsonl file."
)
model_and_inputs = stacked(click.argument("file"), click.argument("inputs", nargs=-1))


def checked_streams(
    model: str, inputs: tuple[str, ...], output: str | None
) -> tuple[tuple[str, ...], str | None]:
    """The inputs and output: standard input if none is given, and standard output for -."""
    inputs, output = inputs or (STDIN,), None if output == "-" else output
    check_output(output, [model, *inputs])
    return inputs, output


def invite_typing(inputs: Sequence[str], message: str = "Type a text on each line;") -> None:
    if STDIN in inputs and sys.stdin and sys.stdin.isatty():
        progress.note(f"{message} Ctrl-D ends.")


def answered_rows(
    model: Any, ask: Ask, source: Dataset, flatten: Callable[[Cells], Cells] = dict
) -> Iterator[Batch]:
    runs = ((run, texts_of(*run)) for run in read_rows(source))
    return (Batch(*run, found, flatten) for run, found in workers.results(ask, model, runs))


def answered_documents(model: Any, ask: Ask, documents: list[Any]) -> Cells:
    """All at once; or on a cluster, a few in each job."""
    size, cells = _DOCUMENTS_IN_A_JOB if workers.current() else len(documents), Cells()
    parts = ((at, documents[at : at + size]) for at in range(0, len(documents), size))
    for _, found in workers.results(ask, model, parts):
        for name, column in found.items():
            cells.setdefault(name, []).extend(column)
    return cells


def put_all(shared: Shared, output: str | None, batches: Iterable[Batch], piped: Write) -> None:
    count = 0
    shown = progress.task("predicting", None, "rows") if output else nullcontext(lambda _: None)
    with results(output, shared.json, piped) as put, shown as advance:
        for batch in batches:
            put(batch)
            count += len(batch.table.rows)
            advance(len(batch.table.rows))
    report_saved(output, count, shared.json)
