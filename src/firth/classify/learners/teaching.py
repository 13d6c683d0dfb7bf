"""Getting a teacher, and its answers on many texts. Both survive a kill."""

from collections.abc import Iterator
from dataclasses import replace
from time import monotonic
from typing import Any, Protocol

import numpy as np

from firth.classify.calibration import Calibration
from firth.classify.classifier import Classifier
from firth.classify.learner import Learner
from firth.classify.scorer import Placement
from firth.classify.scorers.combined import Calibrated
from firth.classify.task import Task
from firth.core import progress, workers
from firth.core.checkpoint import Checkpoint
from firth.core.errors import FirthError, counted, flag, listing, warn
from firth.core.modelfile import checked

_BATCH = 2000  # texts; so many go to a worker at a time
_SECONDS_BETWEEN_SAVES = 20


class Teacher(Protocol):
    def scores(self, texts: list[Any], on: Placement, /) -> Any:
        """Return a result whose `scores` is a matrix."""


def trained_teacher(learner: Learner, rows: list[str], task: Task) -> Calibrated:
    """Train on all but the held-out rows. Resuming a finished one repeats only its last pass."""
    own = task.rows_beside_first_fold
    progress.note(f"training the teacher on {counted(len(own), 'row')}")
    part = learner.hold_out(task.of_rows(own))
    fit = learner.learn([rows[i] for i in own], part)
    return Calibrated(fit.scorer, Calibration.fit(fit.scores, part))


def given_teacher(teacher: Classifier, task: Task) -> Calibrated:
    """Check that a trained classifier suits the data, and put its classes in the data's order."""
    theirs, labels, option = teacher._labels, task.labels, flag("teacher")
    assert labels is not None
    if teacher._inputs.symbols or not teacher._has_words:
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
    labels = replace(labels, values=tuple(*teacher._spelled([list(labels.values)])))
    if unknown := [label for label in labels.values if not theirs.has(label)]:
        raise FirthError(f"The teacher has never seen {listing(unknown)}. Give another {option}.")
    if absent := [label for label in theirs.values if not labels.has(label)]:
        warn(f"No row has {listing(absent)}, so the student will not learn that from its teacher.")
    return Calibrated(teacher._scorer, teacher._calibration, theirs.columns_of(labels))


def _label(shared: tuple[Teacher, Placement], texts: list[Any]) -> np.ndarray:
    teacher, on = shared
    with progress.listening(None):
        return teacher.scores(texts, on).scores.astype(np.float32)


def label(
    teacher: Teacher,
    on: Placement,
    texts: list[Any],
    done: np.ndarray,
    checkpoint: Checkpoint,
    deadline: float = np.inf,
    offsets: np.ndarray | None = None,
) -> np.ndarray:
    """Get the teacher's scores, going on from those `done`, for as long as there is time.

    A text has one row of them, unless `offsets` says where each text's rows start.
    """
    parts, saved = [done], monotonic()
    size = _BATCH if deadline == np.inf and offsets is None else _BATCH // 8
    first = count = len(done) if offsets is None else int(np.searchsorted(offsets, len(done)))

    def save() -> None:
        checkpoint.save([], lambda: {"logits": np.concatenate(parts)})

    def jobs() -> Iterator[tuple[int, list[Any]]]:
        for at in range(first, len(texts), size):
            yield len(part := texts[at : at + size]), part

    if left := len(texts) - first:
        progress.note(f"the teacher is labelling {counted(left, 'more text' if first else 'text')}")
    try:
        with progress.task("labelling", left, "texts") as advance:
            for labelled, logits in workers.results(_label, (teacher, on), jobs()):
                parts.append(logits)
                count += labelled
                advance(labelled)
                if monotonic() > deadline:
                    break
                if monotonic() > saved + _SECONDS_BETWEEN_SAVES:
                    save()
                    saved = monotonic()
    finally:
        save()
    if count < len(texts):
        warn(
            f"The clock ended labelling at {count:,} of {counted(len(texts), 'text')}, so another "
            f"run may differ. For a better model, raise {flag('budget')}."
        )
    return np.concatenate(parts)


def labelled_so_far(checkpoint: Checkpoint, outputs: int) -> np.ndarray:
    """Return the scores that a checkpoint holds. Save one at once, so that any kill can resume."""
    saved = {"logits": np.zeros((0, outputs), np.float32)}
    checkpoint.restore(saved.update)
    checkpoint.save([], lambda: saved)
    return checked(saved["logits"], np.float32, None, outputs)
