"""What a learner is given besides its features: the target, weights and folds."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from firth.classify.inputs import Inputs
from firth.classify.target import Target
from firth.core import limits
from firth.core.parallel import thread_count

_THREADS_BYTES = 1.5e9  # so that a machine with more cores does not need more memory

FOLDS = 5
NEVER = -1  # the fold of a row that is never held out; and the split that holds nothing out


@dataclass(frozen=True)
class Task:
    target: Target
    weights: np.ndarray
    folds: np.ndarray
    seed: int
    threads: int | None
    inputs: Inputs = Inputs()  # noqa: RUF009 (it is frozen)

    @property
    def splits(self) -> list[int]:
        """The trainings to do: on every row, and then without each fold."""
        return [NEVER, *np.unique(self.folds[self.held]).tolist()]

    @property
    def held(self) -> np.ndarray:
        """Which rows are held out in some split."""
        return self.folds != NEVER

    def trains(self, split: int) -> np.ndarray:
        return (self.weights > 0) & ((self.folds != split) | (split == NEVER))

    @property
    def rows_beside_first_fold(self) -> np.ndarray:
        """For a model that is trained only once: those outside fold 0, or if none is, all."""
        rows = self.trains(0)
        return np.flatnonzero(rows if rows.any() else self.trains(NEVER))

    def threads_for(self, each: float, shared: float, remedy: str) -> int:
        """How many threads have room, if each needs so many bytes. Not even one is an error."""
        limits.require_memory(shared + each, f"Training on {len(self.target):,} rows", remedy)
        room = min(limits.free_memory() - shared, _THREADS_BYTES)
        return max(1, min(thread_count(self.threads), int(room // each)))

    def first_folds(self, count: int) -> "Task":
        return replace(self, folds=np.where(self.folds < count, self.folds, NEVER))


class Fitted(NamedTuple):
    weights: np.ndarray  # features and then a bias, by outputs
    held_out: np.ndarray  # each row's scores from a training that did not see it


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


def fold_by_time(times: np.ndarray, groups: np.ndarray, parts: int) -> np.ndarray:
    """One fold, of the latest rows. A group that has an earlier row stays with that."""
    group_of = np.unique(groups, return_inverse=True)[1]
    starts = np.full(group_of.max() + 1, np.inf)
    np.minimum.at(starts, group_of, times)
    starts = starts[group_of]
    if not len(later := np.sort(starts[starts > starts.min()])):
        return np.full(len(groups), NEVER)
    return np.where(starts >= later[-min(max(len(times) // parts, 1), len(later))], 0, NEVER)
