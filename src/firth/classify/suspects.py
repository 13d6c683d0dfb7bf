"""The table of rows that may be mislabelled."""

from collections.abc import Sequence

from firth.classify.evaluation import Outcome
from firth.core import progress
from firth.core.errors import counted, warn
from firth.core.model import Facts
from firth.data.examples import Examples
from firth.data.io.files import PathLike
from firth.job.results import write_records

_KEYS = "place", "text", "label", "predicted", "probability"


def write_suspects(
    path: PathLike, held_out: Outcome, given: Examples, indices: list[int], rows: int
) -> None:
    """Of a training, by the scores of models that had not seen them."""
    if len(indices) < rows:
        warn(
            f"Only {len(indices):,} of {counted(rows, 'row')} were held out, and can be suspects. "
            "An n-gram model with no time column holds out all."
        )
    suspects = held_out.suspects([given.texts[i] for i in indices], indices, None)
    save_suspects(path, [row | {"place": given.place(row["index"])} for row in suspects], None)


def save_suspects(path: PathLike, suspects: list[Facts], places: Sequence[str] | None) -> None:
    for row in suspects:
        row.setdefault("place", places[row["index"]] if places else f"row {row['index'] + 1:,}")
    write_records(path, _KEYS, suspects)
    progress.note(f"Saved {path}: {counted(len(suspects), 'suspect')}, the likeliest first.")
