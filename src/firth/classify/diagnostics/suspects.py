"""The table of rows that may be mislabelled."""

from collections.abc import Sequence

import numpy as np

from firth.classify.diagnostics.evaluation import Outcome
from firth.classify.training_set import TrainingSet
from firth.core import progress
from firth.core.errors import counted, warn
from firth.core.model import Facts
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
    save_suspects(path, [row | {"place": data.place(row["index"])} for row in suspects], None)


def save_suspects(path: PathLike, suspects: list[Facts], places: Sequence[str] | None) -> None:
    for row in suspects:
        row.setdefault("place", places[row["index"]] if places else f"row {row['index'] + 1:,}")
    write_records(path, _KEYS, suspects)
    progress.note(f"Saved {path}: {counted(len(suspects), 'suspect')}, the likeliest first.")
