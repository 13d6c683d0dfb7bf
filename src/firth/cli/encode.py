"""`firth encode`."""

import math
from typing import Any

import click
import numpy as np

from firth.cli.common import (
    Shared,
    check_output,
    layout_flags,
    take_layout,
    with_shared_flags,
    wrong_kind,
)
from firth.cli.terminal import show, show_json
from firth.core.errors import FirthError, counted, warn
from firth.core.model import Encoder, WordEncoder
from firth.core.output import replacing
from firth.data.texts import Files, read_inputs

_MOST_DENSE_BYTES = 4 << 30


@click.command()
@click.argument("file")
@click.argument("inputs", nargs=-1, required=True)
@click.option(
    "--output",
    "-o",
    metavar="X.npy",
    required=True,
    help="A NumPy array; or X.npz, a SciPy sparse matrix.",
)
@click.option(
    "--weighted", is_flag=True, help="In a mean of word vectors, let common words count for less."
)
@click.option(
    "--one-hot", is_flag=True, help="For a bag: texts by tokens by words, padded with zeros."
)
@layout_flags("text")
@with_shared_flags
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
    model: Any = shared.load_named(file)
    if not isinstance(model, Encoder):
        raise wrong_kind(file, model, "vectors or an encoder")
    if weighted and (model.kind == "bag" or isinstance(model, WordEncoder)):
        raise wrong_kind(file, model, "word vectors for --weighted")
    if one_hot and (model.kind != "bag" or output.endswith(".npz")):
        raise FirthError("--one-hot needs a bag model, and an output that ends in .npy.")
    texts = [
        text for batch in read_inputs(Files(inputs, take_layout(flags))) for text in batch.texts
    ]
    if not texts:
        raise FirthError(f"{inputs[0]} is empty. Give a file with a text on each line.")
    encoder: Any = model
    if one_hot:
        matrix = _padded_sequences(encoder.one_hot(texts))
    else:
        matrix = encoder.encode(texts, weighted=True) if weighted else encoder.encode(texts)
    if empty := int(np.sum((matrix != 0).sum(axis=(1, 2) if one_hot else 1) == 0)):
        warn(f"No known word in {counted(empty, 'text')}, whose rows are zero.")
    with replacing(output) as draft, draft.open("wb") as stream:
        if output.endswith(".npz"):
            from scipy import sparse

            sparse.save_npz(stream, sparse.csr_matrix(matrix))
        else:
            np.save(stream, _dense(matrix))
    if shared.json:
        show_json({"output": output, "shape": matrix.shape})
    else:
        show(f"Saved {output}: {' x '.join(f'{size:,}' for size in matrix.shape)}.")


def _check_size(shape: tuple[int, ...], item_bytes: int, remedy: str) -> None:
    if (size := math.prod(shape) * item_bytes) > _MOST_DENSE_BYTES:
        raise FirthError(f"An array of shape {shape} would take {size / 1e9:,.1f} GB. {remedy}")


def _dense(matrix: Any) -> np.ndarray:
    if isinstance(matrix, np.ndarray):
        return matrix
    _check_size(matrix.shape, 4, "End the output in .npz for a sparse matrix.")
    return matrix.toarray()


def _padded_sequences(sequences: list[Any]) -> np.ndarray:
    shape = (len(sequences), max(s.shape[0] for s in sequences), sequences[0].shape[1])
    _check_size(shape, 1, "Train the bag with --max-features, or give fewer texts.")
    array = np.zeros(shape, np.int8)
    for rows, sequence in zip(array, sequences, strict=True):
        rows[sequence.nonzero()] = sequence.data
    return array
