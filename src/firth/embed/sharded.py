"""Data-parallel training: each shard runs the usual kernel on a copy, and their changes merge."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from firth.core import progress
from firth.core.aligned import padded_copy
from firth.core.workers import Cluster, Team
from firth.embed.engine import falling_rates
from firth.text.corpus import Corpus

_ROUNDS, _ROUNDS_A_SHARD = 60, 25  # in a whole training
_FASTER = 0.2  # averaging slows learning, so the rate grows as this power of the shards
_SETTLED = (
    0.2  # a squared change, for each dimension and unit of rate, past which a row only jitters
)
_MOST_TOKENS = 2_000_000  # that a shard reads between merges
_LEAST_TOKENS = 1000
_CHUNK = 8192  # tokens that stay together, so that few windows are cut


class Changes(NamedTuple):
    rows: np.ndarray
    values: np.ndarray  # from a shard, how far each row moved; to the shards, where it now is

    @property
    def nbytes(self) -> int:
        return self.rows.nbytes + self.values.nbytes


Update = dict[str, Changes]  # by matrix


class Piece(NamedTuple):
    ids: np.ndarray
    offsets: np.ndarray
    rates: tuple[float, float]
    seed: int


class Report(NamedTuple):
    update: Update
    loss: float
    seconds: float  # of training alone


@dataclass
class Replica:
    """Taking an update twice does no harm, so a lost replica can be copied from the driver's."""

    model: Any
    counts: np.ndarray
    _merged: dict[str, np.ndarray] = field(default_factory=dict)

    def __call__(self, update: Update, piece: Piece) -> Report:
        model, weights = self.model, self.model._weights
        if not self._merged:  # it has just arrived, with its rows no longer on cache lines
            self._merged = dict(weights)
            weights.update({name: padded_copy(matrix) for name, matrix in weights.items()})
            self._trainer = model._trainer(self.counts, learning=True)
        for name, (rows, values) in update.items():
            weights[name][rows] = self._merged[name][rows] = values
        corpus = Corpus(model._words, self.counts, piece.ids, piece.offsets, model._tokenizer)
        started, random = perf_counter(), np.random.default_rng(piece.seed)
        loss = self._trainer.epoch(corpus, piece.rates, random, None, lambda *_: None)
        seconds = perf_counter() - started
        return Report({n: _changes(self._merged[n], weights[n]) for n in weights}, loss, seconds)


def _changes(before: np.ndarray, after: np.ndarray) -> Changes:
    rows = np.flatnonzero((before != after).any(axis=1)).astype(np.int32)
    return Changes(rows, after[rows] - before[rows])


def merge(matrix: np.ndarray, changes: list[Changes], rate: float) -> Changes:
    """Add the shards' changes to a matrix, and return the rows that changed.

    A rare word's changes are small steps on one path, and add up. A common word's row gets all the
    way to its goal in each shard, so their sum would overshoot; they are averaged, so far as they
    agree in direction (as in Adasum, Maleki et al. 2020). The size of a change tells which it is.
    """
    rows = np.unique(np.concatenate([part.rows for part in changes]))
    total, squares = np.zeros((len(rows), matrix.shape[1]), np.float32), np.zeros(len(rows))
    with np.errstate(all="ignore"):  # divergence is reported at the end of the epoch
        for part in changes:
            places = np.searchsorted(rows, part.rows)
            total[places] += part.values
            squares[places] += np.einsum("ij,ij->i", part.values, part.values)
        agreement = np.einsum("ij,ij->i", total, total) / np.maximum(squares, 1e-30)
        settled = -np.expm1(-squares / (_SETTLED * matrix.shape[1] * rate * len(changes)))
        total /= (1 + np.maximum(agreement - 1, 0) * settled).astype(np.float32)[:, None]
        total += matrix[rows]
    matrix[rows] = total
    return Changes(rows, total)


class _Rounds:
    def __init__(self, model: Any, corpus: Corpus, team: Team, shards: int) -> None:
        self._model, self._corpus, self._team, self._shards = model, corpus, team, shards
        self._update: Update = {}
        self.costs: list[tuple[float, ...]] = []  # bytes up and down; seconds training and in all

    def epoch(self, number: int, random: np.random.Generator, advance: progress.Advance) -> float:
        model, corpus = self._model, self._corpus
        start, end = falling_rates(model.rate, number, model.epochs)
        rounds = self._rounds_at((start + end) / model.rate)
        pieces = rounds * self._shards
        count = pieces * math.ceil(len(corpus.ids) / pieces / _CHUNK)
        cuts = np.arange(count + 1) * len(corpus.ids) // count
        chunks = np.stack([cuts[:-1], cuts[1:]], axis=1)[random.permutation(count)]
        rates = np.linspace(start, end, rounds + 1) * self._shards**_FASTER
        losses = []
        for turn, dealt in enumerate(chunks.reshape(rounds, self._shards, -1, 2)):
            pace, seeds = (rates[turn], rates[turn + 1]), random.integers(2**62, size=self._shards)
            jobs = [Piece(*_cut(corpus, own), pace, s) for own, s in zip(dealt, seeds, strict=True)]
            losses.append(self._round(jobs))
            advance(sum(len(job.ids) for job in jobs), float(np.mean(losses)))
        return float(np.mean(losses))

    def _rounds_at(self, pace: float) -> int:
        """For an epoch at this multiple of the mean rate: copies drift as fast as they learn."""
        wanted = (_ROUNDS + _ROUNDS_A_SHARD * self._shards) * pace / self._model.epochs
        share = len(self._corpus.ids) / self._shards
        return math.ceil(max(min(wanted, share // _LEAST_TOKENS), share / _MOST_TOKENS))

    def _round(self, jobs: list[Piece]) -> float:
        started, reports = perf_counter(), self._team(self._update, jobs)
        self._update = {
            name: merge(matrix, [report.update[name] for report in reports], jobs[0].rates[0])
            for name, matrix in self._model._weights.items()
        }
        up = np.mean([part.nbytes for report in reports for part in report.update.values()])
        down = sum(part.nbytes for part in self._update.values())
        training = max(report.seconds for report in reports)
        self.costs.append((up * len(self._update), down, training, perf_counter() - started))
        return float(np.mean([report.loss for report in reports]))


def _cut(corpus: Corpus, chunks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ids of some stretches of a corpus, and where their records begin and end."""
    ids, offsets, length = [], [np.zeros(1, np.int64)], 0
    for start, end in chunks.tolist():
        first, last = np.searchsorted(corpus.offsets, [start + 1, end])
        ids.append(corpus.ids[start:end])
        offsets.append(np.append(corpus.offsets[first:last], end) - start + length)
        length += end - start
    return np.concatenate(ids), np.concatenate(offsets)


@contextmanager
def epochs_on(cluster: Cluster, model: Any, corpus: Corpus) -> Iterator[Callable[..., float]]:
    """What takes the place of a model's own epoch."""
    with cluster.team(Replica(model, corpus.counts)) as team:
        rounds = _Rounds(model, corpus, team, cluster.shards)
        yield rounds.epoch
    if rounds.costs:
        up, down, training, whole = np.median(rounds.costs, axis=0)
        progress.note(
            f"{len(rounds.costs):,} merges of {cluster.shards} shards. In each, a shard trained "
            f"for {training:.3f} s, sent {up / 1e6:.1f} MB and got {down / 1e6:.1f} MB, and the "
            f"merge took {whole - training:.3f} s."
        )
