"""One shard of a training. It trains on its part of the corpus, and owns a slice of the rows.

In each round it borrows the rows that its next piece of text uses, trains on those copies with the
usual kernel, and sends each back to its owner, who merges them. Shard i of n owns every nth row.
"""

from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from firth import kernels
from firth.core.aligned import padded
from firth.core.parallel import in_threads, thread_count
from firth.core.strings import offsets_of
from firth.embed.engine import SETTLED, Runs, Steps, WindowTrainer
from firth.text.sequences import Sequences

_JOB_STEPS = 1 << 14


@dataclass(frozen=True)
class Rows:
    """Some rows of a matrix. They are copied out only if they have to travel."""

    matrix: np.ndarray
    indices: np.ndarray

    @property
    def addresses(self) -> np.ndarray:
        return self.matrix.ctypes.data + self.matrix.strides[0] * self.indices

    def __reduce__(self) -> tuple[Any, ...]:
        return _all_rows, (self.matrix[self.indices],)


def _all_rows(matrix: np.ndarray) -> Rows:
    return Rows(matrix, np.arange(len(matrix)))


class Letter(NamedTuple):
    """A message about one matrix to the shard that owns some rows, which are counted within its
    slice.
    """

    returned: np.ndarray
    versions: Rows  # of those
    wanted: np.ndarray


@dataclass(frozen=True)
class Text:
    """Some chunks of a corpus. They too are copied out only if they have to travel."""

    ids: np.ndarray
    offsets: np.ndarray
    chunks: np.ndarray  # the start and end of each

    def __reduce__(self) -> tuple[Any, ...]:
        cuts = offsets_of(self.chunks[:, 1] - self.chunks[:, 0])
        return Text, (*self.joined(self.chunks), np.stack([cuts[:-1], cuts[1:]], axis=1))

    def joined(self, chunks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The ids of some chunks, and where their records begin and end."""
        ids, offsets, length = [self.ids[:0]], [np.zeros(1, np.int64)], 0
        for start, end in chunks.tolist():
            first, last = np.searchsorted(self.offsets, [start + 1, end])
            ids.append(self.ids[start:end])
            offsets.append(np.append(self.offsets[first:last], end) - start + length)
            length += end - start
        return np.concatenate(ids), np.concatenate(offsets)


class _Loan:
    """The rows of one matrix that a piece uses, numbered from 0 in their order."""

    def __init__(self, uses: list[np.ndarray], size: int, owners: int) -> None:
        used, self.numbers = np.zeros(size, bool), np.empty(size, np.int32)
        for rows in uses:
            used[rows] = True
        self.rows = np.flatnonzero(used)
        self.numbers[self.rows] = np.arange(len(self.rows))
        there, owner = np.divmod(self.rows, owners)
        self.places = [np.flatnonzero(owner == number) for number in range(owners)]
        self.wanted = [there.take(places).astype(np.int32) for places in self.places]


class Shard:
    """One member of a sharded training.

    Its methods take each shard's mail, and return a report and mail for each.
    """

    def __init__(self, number: int, shards: int, trainer: WindowTrainer, text: Text) -> None:
        matrices = trainer.inputs, trainer.layer.outputs.weights
        self._number, self._shards, self._text = number, shards, text
        self._sizes, self._slices = [*map(len, matrices)], [m[number::shards] for m in matrices]
        self._copies = [matrix[:0] for matrix in matrices]
        self._trainer = over(trainer, self._copies)

    def begin(self, _: list[Any], seed: int, rounds: int) -> tuple[None, list[Any]]:
        """An epoch."""
        self._random = np.random.default_rng([seed, self._number])
        self._pieces = np.array_split(self._random.permutation(self._text.chunks), rounds)
        self._loans = [_Loan([], size, self._shards) for size in self._sizes]
        return None, self._letters()

    def lend(self, mail: list[list[Letter]], rate: float) -> tuple[None, list[Any]]:
        """Merge the rows that have come back, and lend those that are wanted next."""
        for matrix, letters in zip(self._slices, zip(*mail, strict=True), strict=True):
            rows = np.concatenate([letter.returned for letter in letters])
            versions = np.concatenate([letter.versions.addresses for letter in letters])
            order, width = np.argsort(rows, kind="stable"), matrix.shape[1]
            own = Rows(matrix, rows.take(order).astype(np.intp)).addresses
            settling = SETTLED * width * rate * self._shards
            kernels.merging.merge(own, versions.take(order), settling, padded(1, width))
        return None, [
            [Rows(m, x.wanted.astype(np.intp)) for m, x in zip(self._slices, own, strict=True)]
            for own in mail
        ]

    def train(
        self, mail: list[list[Rows]], rates: np.ndarray, mask: int, threads: int | None
    ) -> tuple[np.ndarray, list[Any]]:
        """Train on the next piece.

        The report is the sum of the losses measured, and their number.
        """
        for i, (loan, lent) in enumerate(zip(self._loans, zip(*mail, strict=True), strict=True)):
            width = self._copies[i].shape[1]
            if len(self._copies[i]) < len(loan.rows):
                self._copies[i] = padded(len(loan.rows) * 5 // 4, width)
            for places, rows in zip(loan.places, lent, strict=True):
                targets = Rows(self._copies[i], places).addresses
                kernels.merging.copy_rows(targets, rows.addresses, width)
        tables = (m[: len(loan.rows)] for m, loan in zip(self._copies, self._loans, strict=True))
        trainer, steps = over(self._next, tables), self._steps
        if (threads := min(thread_count(threads), 1 + steps.last // _JOB_STEPS)) == 1:
            return trainer.train(steps, rates, mask), self._letters()
        cuts = np.linspace(steps.first, steps.last, 2 + steps.last // _JOB_STEPS).astype(int)
        jobs = [steps._replace(first=a, last=b) for a, b in pairwise(cuts.tolist())]
        losses = in_threads(lambda job: trainer.train(job, rates, mask, threads), jobs, threads)
        return np.sum(list(losses), axis=0), self._letters()

    def slices(self, _: list[Any]) -> tuple[list[np.ndarray], list[Any]]:
        return self._slices, []

    def _letters(self) -> list[list[Letter]]:
        """Return the borrowed rows, and ask for those of the next piece, if there is one."""
        old = self._loans
        if self._pieces:
            self._plan(*self._text.joined(self._pieces.pop()))
        else:
            self._loans = [_Loan([], size, self._shards) for size in self._sizes]
        return [
            [
                Letter(was.wanted[owner], Rows(copies, was.places[owner]), now.wanted[owner])
                for was, now, copies in zip(old, self._loans, self._copies, strict=True)
            ]
            for owner in range(self._shards)
        ]

    def _plan(self, ids: np.ndarray, offsets: np.ndarray) -> None:
        """Make a piece's random choices, and number the rows that they use."""
        trainer, outputs = self._trainer, self._trainer.layer.outputs
        seed = self._random.integers(1 << 64, dtype=np.uint64)
        windows, noise, first, last = trainer.sample(ids, offsets, 0, len(ids), seed)
        words = ins = _Loan([windows.words], len(trainer.keep), self._shards)
        if trainer.members:
            members, ins = self._runs(trainer.members, words.rows, self._sizes[0])
            trainer = replace(trainer, members=members)
        numbered = targets = words.numbers.take(windows.words)
        if outputs.loss == kernels.step.HIERARCHICAL:
            paths = outputs.path_starts, outputs.paths
            (starts, nodes), outs = self._runs(paths, words.rows, self._sizes[1], 1)
            outputs = outputs._replace(path_starts=starts, paths=nodes)
        else:
            used = np.arange(self._sizes[1]) if outputs.loss == kernels.step.SOFTMAX else noise
            outs = _Loan([words.rows, used], self._sizes[1], self._shards)
            targets, noise = outs.numbers.take(windows.words), outs.numbers.take(noise)
            outputs = outputs._replace(log_noise=outputs.log_noise.take(outs.rows))
        self._next, self._loans = over(trainer, self._copies, outputs), [ins, outs]
        self._steps = Steps(windows._replace(words=numbered, targets=targets), noise, first, last)

    def _runs(self, runs: Runs, words: np.ndarray, size: int, bits: int = 0) -> tuple[Runs, _Loan]:
        """Take the runs of some words, renumbered.

        The lowest `bits` of an item are no part of its row.
        """
        own = Sequences(runs[1], runs[0]).take(words)
        loan = _Loan([rows := own.ids >> bits], size, self._shards)
        return (own.offsets, own.ids + ((loan.numbers.take(rows) - rows) << bits)), loan


def over(
    trainer: WindowTrainer, matrices: Iterable[np.ndarray], outputs: Any = None
) -> WindowTrainer:
    """The same trainer, over other matrices."""
    (inputs, weights), layer = matrices, copy(trainer.layer)
    layer.outputs = (outputs or layer.outputs)._replace(weights=weights)
    return replace(trainer, inputs=inputs, layer=layer)
