"""`firth encode`."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import click
import numpy as np

from firth.answers import Cells
from firth.cli import matrices
from firth.cli.common import (
    Shared,
    check_output,
    layout_flags,
    take_layout,
    with_cluster,
    with_shared_flags,
    wrong_kind,
)
from firth.cli.terminal import show, show_json
from firth.core import workers
from firth.core.errors import FirthError, counted, warn
from firth.core.model import Encoder, WordEncoder
from firth.core.output import replacing
from firth.data.examples import Examples, examples
from firth.data.texts import Dataset, read_inputs, read_rows


@click.command()
@click.argument("file")
@click.argument("inputs", nargs=-1, required=True)
@click.option(
    "--output",
    "-o",
    metavar="X.npy",
    required=True,
    help="A NumPy array; X.npz, a SciPy sparse matrix; or X.jsonl or X.parquet, with ids.",
)
@click.option(
    "--weighted", is_flag=True, help="In a mean of word vectors, let common words count for less."
)
@click.option(
    "--one-hot", is_flag=True, help="For a bag: texts by tokens by words, padded with zeros."
)
@layout_flags("text", "id")
@with_shared_flags
@with_cluster
def encode(
    shared: Shared,
    file: str,
    inputs: tuple[str, ...],
    output: str,
    weighted: bool,
    one_hot: bool,
    **flags: Any,
) -> None:
    """Write a vector for each line of a text file, row of a table or file of a folder."""
    check_output(output, [file, *inputs])
    model, write = shared.load_named(file), matrices.writer_for(output)
    if not isinstance(model, Encoder):
        raise wrong_kind(file, model, "vectors or an encoder")
    if weighted and (model.kind == "bag" or isinstance(model, WordEncoder)):
        raise wrong_kind(file, model, "word vectors for --weighted")
    if one_hot and (model.kind != "bag" or write is not matrices.dense):
        raise FirthError("--one-hot needs a bag model, and an output that ends in .npy.")
    source, shape, empty = Dataset(inputs, take_layout(flags)), [0], 0

    def parts() -> Iterator[matrices.Part]:
        nonlocal shape, empty
        for cells, matrix in (
            _one_hot(model, source) if one_hot else _encoded(model, source, weighted)
        ):
            shape = [shape[0] + matrix.shape[0], *matrix.shape[1:]]
            empty += int(np.sum((matrix != 0).sum(axis=(1, 2) if one_hot else 1) == 0))
            yield cells, matrix
        if not shape[0]:
            raise FirthError(f"{inputs[0]} is empty. Give a file with a text on each line.")

    with replacing(output) as draft, draft.open("wb") as stream:
        write(stream, parts())
    if empty:
        warn(f"No known word in {counted(empty, 'text')}, whose rows are zero.")
    if shared.json:
        show_json({"output": output, "shape": shape})
    else:
        show(f"Saved {output}: {' x '.join(f'{size:,}' for size in shape)}.")


def _encoded(model: Any, source: Dataset, weighted: bool) -> Iterator[matrices.Part]:
    runs = (examples(*run, labels=False) for run in read_rows(source))
    work = partial(type(model).encode, weighted=True) if weighted else type(model).encode
    return workers.results(work, model, ((_origins(run), run.texts) for run in runs if run.texts))


def _origins(run: Examples) -> Cells:
    return {
        "id": run.extras.get("id", [None] * len(run.texts)),
        "path": run.extras.get("path", [name for name, _ in run.places]),
        "row": [row for _, row in run.places],
    }


def _one_hot(model: Any, source: Dataset) -> Iterator[matrices.Part]:
    """All at once, since every text is padded to the longest."""
    if sequences := model.one_hot([text for run in read_inputs(source) for text in run.texts]):
        shape = (len(sequences), max(s.shape[0] for s in sequences), sequences[0].shape[1])
        matrices.check_size(shape, 1, "Train the bag with --max-features, or give fewer texts.")
        array = np.zeros(shape, np.int8)
        for rows, sequence in zip(array, sequences, strict=True):
            rows[sequence.nonzero()] = sequence.data
        yield {}, array
