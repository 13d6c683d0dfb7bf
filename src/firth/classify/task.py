"""What a learner is given besides the rows: the target, weights and folds."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from firth.classify.inputs import Inputs
from firth.classify.labels import Labels
from firth.classify.target import Target
from firth.core import limits
from firth.core.checkpoint import Checkpoint
from firth.core.parallel import thread_count

_THREADS_BYTES = 1.5e9  # so that a machine with more cores does not need more memory

FOLDS = 5
NEVER = -1  # the fold of a row that is never held out; and the split that holds nothing out


def _nothing() -> np.ndarray:
    return np.zeros(0, np.int64)


@dataclass(frozen=True)
class Task:
    target: Target
    weights: np.ndarray
    folds: np.ndarray
    seed: int
    threads: int | None
    inputs: Inputs = field(default_factory=Inputs)
    labels: Labels | None = None  # None for a number
    groups: np.ndarray = field(default_factory=_nothing)  # rows of one are never split up
    hashes: np.ndarray = field(default_factory=_nothing)  # of the rows' plain forms
    by_teacher: bool = False  # whether the labels are a teacher's answers
    # 0 or 1 for each row. What is chosen or calibrated on one half is scored on the other.
    halves: np.ndarray = field(default_factory=_nothing)
    unlabelled: Sequence[Any] = ()
    checkpoint: Checkpoint = field(default_factory=Checkpoint)

    @property
    def splits(self) -> list[int]:
        """The trainings to do: on every row, and then without each fold."""
        return [NEVER, *np.unique(self.folds[self.held]).tolist()]

    @property
    def held(self) -> np.ndarray:
        """Which rows are held out in some split."""
        return self.folds != NEVER

    @property
    def scored(self) -> np.ndarray:
        """The indices of the held-out rows that have weight."""
        return np.flatnonzero(self.held & (self.weights > 0))

    def trains(self, split: int) -> np.ndarray:
        return (self.weights > 0) & ((self.folds != split) | (split == NEVER))

    @property
    def rows_beside_first_fold(self) -> np.ndarray:
        """The rows of a model that is trained only once: those outside fold 0, or else all."""
        rows = self.trains(0)
        return np.flatnonzero(rows if rows.any() else self.trains(NEVER))

    def dealt(self, parts: int = FOLDS, held: int = FOLDS) -> Self:
        """Deal the rows into so many parts, of which the first `held` are held out in turn."""
        slots = assign_folds(self.target.strata, self.groups, self.seed, 2 * parts)
        folds = np.where((slots != NEVER) & (slots % parts < held), slots % parts, NEVER)
        return replace(self, folds=folds, halves=np.maximum(slots, 0) // parts)

    def without_half(self, half: int) -> Self:
        """Return the task in which the rows of one half are not there to choose or calibrate by."""
        return replace(self, folds=np.where(self.halves == half, NEVER, self.folds))

    def of_rows(self, rows: np.ndarray) -> Self:
        """Return the task of only some rows, none of which is held out yet."""
        target, weights, groups = self.target[rows], self.weights[rows], self.groups[rows]
        folds, halves = np.full(len(weights), NEVER), np.zeros(len(weights), np.int64)
        own: Any = {"folds": folds, "groups": groups, "halves": halves, "hashes": self.hashes[rows]}
        return replace(self, target=target, weights=weights / weights[weights > 0].mean(), **own)

    def threads_for(self, each: float, shared: float, remedy: str) -> int:
        """Count the threads that have room, if each needs so many bytes. None is an error."""
        limits.require_memory(shared + each, f"Training on {len(self.target):,} rows", remedy)
        room = min(limits.free_memory() - shared, _THREADS_BYTES)
        return max(1, min(thread_count(self.threads), int(room // each)))


def assign_folds(
    targets: np.ndarray, groups: np.ndarray, seed: int, parts: int = FOLDS
) -> np.ndarray:
    """Deal groups of rows into folds, each class's in turn, so that every fold has its share."""
    group_of = np.unique(groups, return_inverse=True)[1]
    if group_of.max() == 0:
        return np.full(len(groups), NEVER)
    # A row goes with its rarest label, which is the hardest to spread.
    by_size = np.argsort(targets.sum(axis=0), kind="stable")
    rarest = by_size[targets[:, by_size].argmax(axis=1)] * targets.any(axis=1)
    sizes, strata = np.bincount(group_of), np.zeros(group_of.max() + 1, np.int64)
    strata[group_of] = rarest
    shuffle = np.random.default_rng(seed).permutation(len(sizes))
    folds = np.empty(len(sizes), np.int64)
    folds[np.lexsort((shuffle, -sizes, strata))] = np.arange(len(sizes)) % parts
    return folds[group_of]


def latest_rows(times: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Mark the latest fifth of the rows. A group that has an earlier row stays with that."""
    group_of = np.unique(groups, return_inverse=True)[1]
    starts = np.full(group_of.max() + 1, np.inf)
    np.minimum.at(starts, group_of, times)
    starts = starts[group_of]
    if not len(later := np.sort(starts[starts > starts.min()])):
        return np.zeros(len(groups), bool)
    return starts >= later[-min(max(len(times) // FOLDS, 1), len(later))]
