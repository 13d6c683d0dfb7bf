"""`firth predict`."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import click

from firth.answers import Cells, classified
from firth.classify.base import Classifier
from firth.cli.common import (
    OTHER_JOBS,
    Shared,
    layout_flags,
    take_layout,
    top_flag,
    with_cluster,
    with_shared_flags,
    wrong_kind,
)
from firth.cli.predicting import (
    answered_rows,
    checked_streams,
    invite_typing,
    model_and_inputs,
    output_flag,
    put_all,
)
from firth.cli.results import Batch
from firth.cli.terminal import cell, joined, write
from firth.core.errors import counted, warn
from firth.data.columns import as_string
from firth.data.texts import Dataset

min_probability_flag = click.option(
    "--min-probability",
    type=click.FloatRange(0, 1),
    default=0,
    metavar="P",
    help="Abstain when less sure than this, or when there is no evidence.",
)


def load_classifier(shared: Shared, path: str) -> Classifier:
    model = shared.load(path)
    if not isinstance(model, Classifier):
        raise wrong_kind(path, model, "a classifier")
    return model


@click.command(epilog=OTHER_JOBS)
@model_and_inputs
@output_flag
@top_flag(None, "Give the K likeliest labels.")
@min_probability_flag
@layout_flags("text", "features", "id")
@with_shared_flags
@with_cluster
def predict(
    shared: Shared,
    file: str,
    inputs: tuple[str, ...],
    output: str | None,
    top_k: int | None,
    min_probability: float,
    **flags: Any,
) -> None:
    """Label each line of a text file, row of a table or file of a folder; or standard input.

    A terminal gets a table. A pipe gets a line for each input: the label, its probability and the
    input's id and other columns, with tabs between.
    """
    inputs, output = checked_streams(file, inputs, output)
    model = load_classifier(shared, file)
    invite_typing(inputs)
    ask, guesses = partial(classified, top_k=top_k, min_probability=min_probability), 0

    def batches() -> Iterator[Batch]:
        nonlocal guesses
        for batch in answered_rows(model, ask, Dataset(inputs, take_layout(flags, model)), _flat):
            guesses += batch.answers["evidence"].count(False)
            yield batch

    put_all(shared, output, batches(), _write_lines)
    if guesses:
        warn(f"No evidence in {counted(guesses, 'text')}: empty, or with no known word.")


def _flat(found: Cells) -> Cells:
    """With one value in each cell, and a note in place of `evidence`."""
    cells = {name: found[name] for name in ("label", "probability")}
    if "labels" in found:
        cells = {
            "labels": list(map(joined, found["labels"])),
            "probabilities": ["|".join(f"{p:.4f}" for p in row) for row in found["probabilities"]],
        }
    for rank, tops in enumerate(zip(*found.get("top", ()), strict=True), 1):
        if rank > 1 or "labels" in found:
            cells |= {f"{key}_{rank}": [top[key] for top in tops] for key in tops[0]}
    notes = zip(found["evidence"], found["label"], strict=True)
    cells["note"] = [
        "abstained" * (label is None) if sure else "no evidence" for sure, label in notes
    ]
    return cells


def _write_lines(batch: Batch) -> None:
    table, columns, flat = batch.table, batch.columns, _flat(batch.answers)
    if "path" in columns.extras:
        others = [columns.extras["path"]]
    else:
        read = {columns.text, columns.label, *columns.features}
        others = [index for index in range(table.width) if index not in read]
    first_two = list(flat.values())[:2]

    def lines() -> Iterator[str]:
        for i, row in enumerate(table.rows):
            if "top" in batch.answers and batch.answers["label"][i] is not None:
                said = [value for top in batch.answers["top"][i] for value in top.values()]
            else:
                said = [column[i] for column in first_two]
            # Labels and probabilities alternate.
            said[1::2] = (p if isinstance(p, str) else f"{p:.4f}" for p in said[1::2])
            said += [as_string(row[index]) for index in others]
            said += filter(None, [flat["note"][i]])
            yield "\t".join(cell("" if value is None else value) for value in said)

    write(lines())
