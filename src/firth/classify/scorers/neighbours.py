"""The neighbours engine: IB1, with overlap distance, gain-ratio weights and TiMBL's tie rules.

A row is a set of features: its words, or its (column, value) pairs. Two rows are as far apart as
the features that only one of them has. A column that differs puts two features there, so each
has half the column's weight.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from firth import kernels
from firth.classify.task import NEVER, Task
from firth.core import limits, progress
from firth.core.aligned import padded_copy
from firth.core.modelfile import State, checked, require
from firth.core.parallel import in_threads
from firth.encode.rows import Rows

ONE = 1 << 40  # a weight of 1, as an integer
_JOB_ROWS = 256


def usual_k(rows: int) -> int:
    """For text, where hardly any two distances are equal and one neighbour is too few."""
    return min(15, max(1, int(rows**0.5) // 2))


def _bits(counts: np.ndarray) -> np.ndarray:
    """Entropy times the total, along the last axis."""
    totals = counts.sum(axis=-1, keepdims=True)
    return -(counts * np.log2(np.maximum(counts, 1e-300) / np.maximum(totals, 1e-300))).sum(axis=-1)


def class_counts(rows: Rows, ballots: Rows) -> np.ndarray:
    """Features by classes: the summed weight of the rows that have both."""
    classes = padded_copy(ballots.to_dense())
    present = replace(rows, values=np.ones_like(rows.values)).transposed()
    return present.times(classes)[:, : ballots.width].astype(float)


def gain_ratios(rows: Rows, ballots: Rows, column_of: np.ndarray | None) -> np.ndarray:
    """For each feature, the gain ratio of its column; or without columns, of its presence."""
    present, classes = class_counts(rows, ballots), ballots.to_dense().sum(axis=0, dtype=float)
    if column_of is None:
        absent = np.maximum(classes - present, 0)
        left = _bits(present) + _bits(absent)
        split = _bits(np.column_stack([present.sum(axis=1), absent.sum(axis=1)]))
    else:
        sizes = np.maximum(present.sum(axis=1), 1e-300)
        left = np.bincount(column_of, _bits(present))[column_of]
        split = np.bincount(column_of, -sizes * np.log2(sizes / classes.sum()))[column_of]
    return np.where(
        split > 1e-6, np.clip((_bits(classes) - left) / np.maximum(split, 1e-6), 0, 1), 0
    )


@dataclass(frozen=True)
class NeighbourScorer:
    kind: ClassVar[str] = "neighbours"

    k: int
    multilabel: bool
    stored: Rows
    ballots: Rows  # each stored row's classes with its weight; and in a last column, the weight
    weights: np.ndarray  # of each feature, out of ONE

    @classmethod
    def fit(
        cls, rows: Rows, task: Task, k: int, column_of: np.ndarray | None = None
    ) -> tuple[Self, np.ndarray]:
        """The scorer, and the held-out scores."""

        def remember(split: int) -> Any:
            trains = task.trains(split)
            stored, weights = rows.take(trains), task.weights[trains, None]
            classes = task.target.matrix[trains] * weights
            ratios = gain_ratios(stored, Rows.of(classes), column_of) / (
                1 if column_of is None else 2
            )
            ballots = Rows.of(np.hstack([classes, weights]))
            return cls(
                k,
                not task.target.exclusive,
                stored,
                ballots,
                np.rint(ratios * ONE).astype(np.int64),
            )

        limits.require_memory(
            32 * len(rows.columns) + task.target.classes * (40 * rows.width + 24 * len(rows)),
            f"Remembering {len(rows):,} rows",
            "Give fewer rows, or train `linear`.",
        )
        held_out = np.zeros(task.target.outputs.shape)
        for split in task.splits[1:]:
            held = task.folds == split
            if task.trains(split).any():
                held_out[held] = remember(split).scores(rows.take(held), task.threads)
        return remember(NEVER), held_out

    @cached_property
    def _search(self) -> tuple[Any, np.ndarray, np.ndarray]:
        totals = self.stored.sums(self.weights[self.stored.columns])
        return self.stored.transposed().arrays, self.weights, totals

    def distances(self, row: Rows) -> np.ndarray:
        """From one row to every stored one."""
        distances = np.empty(len(self.stored), np.int64)
        kernels.neighbours.distances(row.arrays, *self._search, distances)
        return distances / ONE

    def scores(self, rows: Rows, threads: int | None = 1) -> np.ndarray:
        """Logarithms of smoothed votes, with TiMBL's choice always in the lead."""
        search = self._search

        def count(queries: np.ndarray) -> np.ndarray:
            votes = np.zeros((2, len(queries), self.ballots.width))
            work, nearest = (
                np.empty(len(self.stored), np.int64),
                np.empty(min(self.k, len(self.stored)) + 1, np.int64),
            )
            kernels.neighbours.vote(
                rows.arrays, queries, *search, self.ballots.arrays, work, nearest, votes
            )
            return votes

        jobs = np.array_split(np.arange(len(rows)), len(rows) // _JOB_ROWS + 1)
        counted = []
        with progress.task("finding neighbours", len(rows), "rows") as advance:
            for votes in in_threads(count, jobs, threads):
                counted.append(votes)
                advance(votes.shape[1])
        near, beyond = np.concatenate(counted, axis=1)
        if self.multilabel:
            return np.log((near[:, :-1] + 0.1) / (np.maximum(near[:, -1:] - near[:, :-1], 0) + 0.1))
        near, beyond = near[:, :-1], beyond[:, :-1]
        # The rows at the next distance say how sure the vote is, but cannot overturn it.
        support = near + (beyond + 0.1) / (beyond.sum(axis=1, keepdims=True) + 1)
        every, winners = np.arange(len(near)), self._winners(near, beyond)
        support[every, winners] = np.maximum(support[every, winners], support.max(axis=1) * 1.01)
        logs = np.log(support)
        return logs[:, 1:] - logs[:, :1] if logs.shape[1] == 2 else logs

    def _winners(self, near: np.ndarray, beyond: np.ndarray) -> np.ndarray:
        """A tie takes in the next distance, once. Failing that, the commonest tied class wins."""
        tied, wider = (votes == votes.max(axis=1, keepdims=True) for votes in (near, near + beyond))
        settled = (tied.sum(axis=1) > 1) & (wider.sum(axis=1) == 1)
        return np.where(
            settled, wider.argmax(axis=1), np.where(tied, self._seniority, -1).argmax(axis=1)
        )

    @cached_property
    def _seniority(self) -> np.ndarray:
        """Higher for a commoner class, and among equals for the one seen first."""
        ballots = self.ballots.to_dense()[:, :-1]
        return np.lexsort((-(ballots > 0).argmax(axis=0), ballots.sum(axis=0))).argsort()

    def state(self) -> State:
        rows = {"stored": vars(self.stored), "ballots": vars(self.ballots)}
        return {"k": self.k, "multilabel": self.multilabel, "weights": self.weights, **rows}

    @classmethod
    def restore(cls, state: State, width: int, outputs: int) -> Self:
        k, multilabel = int(state["k"]), bool(state["multilabel"])
        stored = Rows.restore(state["stored"], width)
        ballots = Rows.restore(state["ballots"], (outputs if multilabel else max(outputs, 2)) + 1)
        require(
            0 < k < 2**31 and len(ballots) == len(stored) > 0, "its rows do not match their labels"
        )
        return cls(k, multilabel, stored, ballots, checked(state["weights"], np.int64, width))
