"""The table of rows that may be mislabelled."""

from collections.abc import Sequence

import numpy as np

from firth.classify.diagnostics.evaluation import Outcome
from firth.classify.training_set import TrainingSet
from firth.core import progress
from firth.core.errors import counted, warn
from firth.core.model import Facts
from firth.data.examples import Examples
from firth.data.io.files import PathLike
from firth.job.results import write_records

_KEYS = "place", "text", "label", "predicted", "probability"


def write_suspects(path: PathLike, held_out: Outcome, data: TrainingSet, held: np.ndarray) -> None:
    """Write the suspects among training rows, by the scores of models that had not seen them."""
    if len(held) < len(data.rows):
        warn(
            f"Only {len(held):,} of {counted(len(data.rows), 'row')} were held out, and can be "
            "suspects. An n-gram model holds out all."
        )
    suspects = held_out.suspects([data.rows[i] for i in held], held.tolist(), None)
    save_suspects(
        path, [row | {"index": data.indices[row["index"]]} for row in suspects], data.given
    )


def save_suspects(path: PathLike, suspects: list[Facts], given: Examples) -> None:
    placed = [{"place": given.place(row["index"])} | row for row in suspects]
    write_beside(path, _KEYS, placed, [given.beside(row["index"]) for row in suspects])
    progress.note(f"Saved {path}: {counted(len(suspects), 'suspect')}, the likeliest first.")


def write_beside(
    path: PathLike, keys: Sequence[str], records: list[Facts], cells: list[Facts]
) -> None:
    """Write each record before its row's other cells. A taken name gets `input_` before it."""
    names = {
        name: f"input_{name}" if name in keys else name for name in (cells[0] if cells else ())
    }
    rows = [
        r | {names[k]: v for k, v in own.items()} for r, own in zip(records, cells, strict=True)
    ]
    write_records(path, [*keys, *names.values()], rows)
