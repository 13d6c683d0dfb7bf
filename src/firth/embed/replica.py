"""A shard for long rounds, which trains on a whole copy of the model while the last round merges.

A long piece of text uses nearly every row, so nothing is gained by borrowing only those. The other
shards' changes come a round late, and are added to whatever this one has learned meanwhile.
"""

from concurrent.futures import Future, ThreadPoolExecutor
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from firth import kernels
from firth.core.aligned import padded, padded_copy
from firth.core.parallel import in_threads, thread_count
from firth.embed.engine import SETTLED, WindowTrainer
from firth.embed.shard import Rows, Text, over

_JOB_CHUNKS = 8


class Piece(NamedTuple):
    """A round's work."""

    start: float  # as a share of the epoch
    end: float
    rates: tuple[float, float]
    mask: int
    threads: int | None


class Replica:
    """One member of a sharded training. Shard i of n merges every nth row."""

    def __init__(self, number: int, shards: int, trainer: WindowTrainer, text: Text) -> None:
        self._number, self._shards, self._trainer, self._text = number, shards, trainer, text
        self._copies: list[np.ndarray] = []
        self._running: Future[np.ndarray] | None = None

    def begin(self, _: list[Any], seed: int) -> tuple[None, list[Any]]:
        """Begin an epoch."""
        if not self._copies:  # made only now, so that the model travels once
            matrices = self._trainer.inputs, self._trainer.layer.outputs.weights
            self._slices = [padded_copy(m[self._number :: self._shards]) for m in matrices]
            self._copies, self._sent = ([*map(padded_copy, matrices)] for _ in range(2))
            self._trainer, self._thread = over(self._trainer, self._copies), ThreadPoolExecutor(1)
        self._random = np.random.default_rng([seed, self._number])
        self._chunks = self._random.permutation(self._text.chunks)
        return None, []

    def turn(self, mail: list[list[np.ndarray]], piece: Piece | None) -> tuple[Any, list[Any]]:
        """End the round, take in the merge of the one before, start on a piece, and send the rows.

        The report is the sum of the losses measured, their number, the seconds of training, and
        those that this call waited for it.
        """
        running, self._running, started = self._running, None, perf_counter()
        report = np.append(running.result() if running else np.zeros(3), perf_counter() - started)
        for i, (copy, sent) in enumerate(zip(self._copies, self._sent, strict=True)):
            for owner, merged in enumerate(mail):
                parts = copy[owner :: self._shards], sent[owner :: self._shards], merged[i]
                places = (Rows(part, np.arange(len(part))).addresses for part in parts)
                kernels.merging.catch_up(*places, copy.shape[1])
            if running and not mail:
                sent[:] = copy
        if piece:
            self._running = self._thread.submit(self._train, piece)
        return report, [
            [Rows(sent, np.arange(owner, len(sent), self._shards)) for sent in self._sent]
            for owner in range(self._shards if running else 0)
        ]

    def merge(self, mail: list[list[Rows]], rate: float) -> tuple[None, list[Any]]:
        """Merge every shard's version of its own rows, and send those to all."""
        for matrix, versions in zip(self._slices, zip(*mail, strict=True), strict=True):
            own = Rows(matrix, np.arange(len(matrix)).repeat(self._shards)).addresses
            theirs = np.stack([rows.addresses for rows in versions], axis=1).ravel()
            settling = SETTLED * matrix.shape[1] * rate * self._shards
            kernels.merging.merge(own, theirs, settling, padded(1, matrix.shape[1]))
        return None, [self._slices] * self._shards

    def slices(self, _: list[Any]) -> tuple[list[np.ndarray], list[Any]]:
        return self._slices, []

    def _train(self, piece: Piece) -> np.ndarray:
        started, trainer = perf_counter(), self._trainer
        first, last = (round(share * len(self._chunks)) for share in (piece.start, piece.end))
        starts = range(first, last, _JOB_CHUNKS)
        rates = np.linspace(*piece.rates, len(starts) + 1)
        seeds = self._random.integers(1 << 64, size=len(starts), dtype=np.uint64)
        threads = min(thread_count(piece.threads), len(starts))

        def work(job: int) -> np.ndarray:
            chunks = self._chunks[starts[job] : min(starts[job] + _JOB_CHUNKS, last)]
            ids, offsets = self._text.joined(chunks)
            if not len(ids):
                return np.zeros(2)
            steps = trainer.sample(ids, offsets, 0, len(ids), seeds[job])
            return trainer.train(steps, rates[job : job + 2], piece.mask, threads)

        losses = sum(in_threads(work, range(len(starts)), threads), np.zeros(2))
        return np.append(losses, perf_counter() - started)
