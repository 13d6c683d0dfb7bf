"""Getting a teacher, and its answers on many texts. Both survive a kill."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np

from firth.classify.base import Classifier
from firth.classify.labels import Labels
from firth.classify.target import Ordinal
from firth.classify.task import Task
from firth.classify.transformer import TransformerClassifier
from firth.core import progress, workers
from firth.core.checkpoint import Checkpoint
from firth.core.errors import FirthError, FirthWarning, counted, flag, listing, warn
from firth.core.modelfile import checked
from firth.data.examples import Examples

_BATCH = 2000  # texts; so many go to a worker at a time
_SECONDS_BETWEEN_SAVES = 20
_SAID_ALREADY = (
    r"(Near-d|D)uplicates|Conflicting|No text|.* (rare class|gives the label)|The labels"
)


def train_teacher(
    teacher: TransformerClassifier,
    texts: list[str],
    labels: Labels,
    task: Task,
    checkpoint: Path | None,
) -> Classifier:
    """On all but the held-out rows. Resuming a finished one repeats only its last pass."""
    rows = task.rows_beside_first_fold
    progress.note(f"training the teacher on {counted(len(rows), 'row')}")
    matrix = task.target.matrix[rows]
    given: Any = matrix.astype(int) if labels.form == "matrix" else list(map(labels.named, matrix))
    examples: Any = Examples([texts[i] for i in rows], given, columns=task.inputs.roles)
    teacher._ordinal = isinstance(task.target, Ordinal)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", _SAID_ALREADY, FirthWarning)
        return teacher.fit(
            examples,
            sample_weight=task.weights[rows],
            checkpoint=checkpoint,
            resume=bool(checkpoint and checkpoint.exists()),
        )


def check_teacher(teacher: Classifier, labels: Labels, task: Task) -> None:
    theirs, option = teacher._labels, flag("teacher")
    if teacher._columns or not teacher._takes_texts:
        raise FirthError(f"The teacher does not classify texts. Give another {option}.")
    if len(teacher._inputs.names) != len(task.inputs.names):
        raise FirthError(
            f"The teacher reads {listing(teacher._inputs.names)}. Give the same columns."
        )
    if theirs.multilabel != labels.multilabel:
        raise FirthError(
            "Of the teacher and the data, only one has several labels for a text. Give another "
            f"{option}."
        )
    if unknown := [label for label in labels.values if theirs.column(label) is None]:
        raise FirthError(f"The teacher has never seen {listing(unknown)}. Give another {option}.")
    if absent := [label for label in theirs.values if labels.column(label) is None]:
        warn(f"No row has {listing(absent)}, so the student will not learn that from its teacher.")


def logits_of(teacher: Classifier, labels: Labels, texts: list[str]) -> np.ndarray:
    """In the order of `labels`. A class that only held-out rows have is as unlikely as any."""
    with progress.listening(None):
        logits = teacher._as_trained()._logits(texts).scores
    columns = [-1 if (i := teacher._labels.column(x)) is None else i for x in labels.values]
    return np.hstack([logits, logits.min(axis=1, keepdims=True) - 1])[:, columns].astype("f")


def _label(shared: tuple[Classifier, Labels], texts: list[str]) -> np.ndarray:
    return logits_of(*shared, texts)


def label(
    teacher: Classifier,
    labels: Labels,
    texts: list[str],
    done: np.ndarray,
    checkpoint: Checkpoint,
    deadline: float,
) -> np.ndarray:
    """The teacher's logits, going on from those `done`, for as many texts as there is time for."""
    parts, saved, size = [done], monotonic(), _BATCH if deadline == np.inf else _BATCH // 8

    def save() -> None:
        checkpoint.save([0] * len(parts), lambda: {"logits": np.concatenate(parts)})

    def jobs() -> Iterator[tuple[None, list[str]]]:
        for at in range(len(done), len(texts), size):
            yield None, texts[at : at + size]

    progress.note(f"the teacher is labelling {counted(len(texts) - len(done), 'text')}")
    with progress.task("labelling", len(texts) - len(done), "texts") as advance:
        for _, logits in workers.results(_label, (teacher, labels), jobs()):
            parts.append(logits)
            advance(len(logits))
            if monotonic() > deadline:
                break
            if monotonic() > saved + _SECONDS_BETWEEN_SAVES:
                save()
                saved = monotonic()
    save()
    if (count := sum(map(len, parts))) < len(texts):
        warn(
            f"The clock ended labelling at {count:,} of {counted(len(texts), 'text')}, so another "
            f"run may differ. For a better model, raise {flag('budget')}."
        )
    return np.concatenate(parts)


def labelled_so_far(checkpoint: Checkpoint, classes: int) -> np.ndarray:
    """None at first; and then there is a checkpoint to resume from, however soon the kill."""
    saved = {"logits": np.zeros((0, classes), np.float32)}
    batches = checkpoint.restore(saved.update, "batch")
    checkpoint.save(batches, lambda: saved)
    return checked(saved["logits"], np.float32, None, classes)
