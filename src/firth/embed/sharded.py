"""Training in shards: on a cluster, or on threads with a result that does not depend on them."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from time import perf_counter
from typing import ClassVar, NamedTuple

import numpy as np

from firth.core import progress, workers
from firth.core.errors import FirthError
from firth.embed.engine import WindowTrainer, falling_rates, measure_mask
from firth.embed.replica import Piece, Replica
from firth.embed.shard import Shard, Text
from firth.text.corpus import Corpus

_ROUNDS, _ROUNDS_A_SHARD = 60, 10  # in a whole training
_FASTER = 0.2  # averaging slows learning, so the rate grows as this power of the shards
_LEAST_TOKENS = 1000  # that a shard reads between merges
# Of a round on borrowed rows. On a cluster longer ones overlap; here, shards share one memory.
_MOST_TOKENS, _MOST_TOKENS_HERE = 2_000_000, 250_000
_GROWTH = 1.3  # of a long round over the last; copies that have learned little would drift apart
_LATE = 2  # times as many rounds are needed if each is merged a round late
_SLACK = 1.25  # a long round lasts this many merges, so that it seldom waits for one
_CHUNK = 8192  # tokens that stay together, so that few windows are cut
_ATTEMPTS = 6  # at an epoch, if workers keep dying


class Plan(NamedTuple):
    rate: float
    epochs: int
    threads: int | None
    deterministic: bool


def local_shards(tokens: int) -> int:
    """Choose how many shards a training of so many tokens gets.

    More would cost too much in copying rows.
    """
    return 2 ** sum(tokens >= least for least in (2e6, 1e7, 4e8, 2e9))


def _fewest_rounds(shards: int) -> int:
    return _ROUNDS + _ROUNDS_A_SHARD * shards


class _Rounds:
    """Rounds in which the shards train and then merge, in turn."""

    member: ClassVar[type[Shard] | type[Replica]] = Shard

    def __init__(
        self, trainer: WindowTrainer, corpus: Corpus, plan: Plan, stack: ExitStack
    ) -> None:
        self._trainer, self._corpus, self._plan, self._stack = trainer, corpus, plan, stack
        self._cluster = workers.current()
        self._team: workers.Team | None = None
        tokens = len(corpus.ids)
        self.shards = self._cluster.shards if self._cluster else local_shards(tokens * plan.epochs)
        self.costs: list[tuple[float, ...]] = []

    def epoch(self, number: int, random: np.random.Generator, advance: progress.Advance) -> float:
        """The model has the weights as of the last whole epoch, so a lost shard costs no more."""
        seed = int(random.integers(2**62))
        for _ in range(_ATTEMPTS):
            self._team = self._team or self._hired()
            try:
                return self._epoch(self._team, number, seed, advance)
            except workers.LostError:
                progress.note("Lost a worker, so this epoch begins again.")
                self._stack.close()
                self._team = None
        raise FirthError(
            f"Workers died {_ATTEMPTS} times in one epoch, so nothing was saved. Check that every "
            "node has memory to spare."
        )

    def _hired(self) -> workers.Team:
        ids, offsets, shards = self._corpus.ids, self._corpus.offsets, self.shards
        count = shards * max(4 * self._rounds_at(2), math.ceil(len(ids) / shards / _CHUNK))
        cuts = np.arange(count + 1) * len(ids) // count
        chunks = np.stack([cuts[:-1], cuts[1:]], axis=1)
        texts = (Text(ids, offsets, chunks[i::shards]) for i in range(shards))
        members = [self.member(i, shards, self._trainer, text) for i, text in enumerate(texts)]
        if self._cluster:
            return self._stack.enter_context(self._cluster.team(members))
        return workers.Threads(members, self._plan.threads)

    def _epoch(
        self, team: workers.Team, number: int, seed: int, advance: progress.Advance
    ) -> float:
        plan, tokens = self._plan, len(self._corpus.ids)
        start, end = falling_rates(plan.rate, number, plan.epochs)
        rounds, sums = self._rounds_at((start + end) / plan.rate), np.zeros(2)
        rates = np.linspace(start, end, rounds + 1) * self.shards**_FASTER
        threads = 1 if plan.deterministic else None
        train = partial(Shard.train, mask=measure_mask(tokens), threads=threads)
        team.ask(partial(Shard.begin, seed=seed, rounds=rounds))
        team.ask(partial(Shard.lend, rate=start))
        for turn in range(rounds):
            before, started = np.array(team.traffic), perf_counter()
            sums += np.sum(team.ask(partial(train, rates=rates[turn : turn + 2])), axis=0)
            trained = perf_counter()
            team.ask(partial(Shard.lend, rate=rates[turn]))
            times = trained - started, perf_counter() - trained
            self.costs.append((*times, *(np.array(team.traffic) - before)))
            done = tokens * (turn + 1) // rounds - tokens * turn // rounds
            advance(done, sums[0] / max(sums[1], 1))
        if self._cluster:
            self._gather(team)
        return float(sums[0] / max(sums[1], 1))

    def _gather(self, team: workers.Team) -> None:
        matrices = self._trainer.inputs, self._trainer.layer.outputs.weights
        for i, slices in enumerate(team.ask(self.member.slices)):
            for matrix, own in zip(matrices, slices, strict=True):
                matrix[i :: self.shards] = own

    def _rounds_at(self, pace: float) -> int:
        """Count the rounds of an epoch at this multiple of the mean rate.

        Copies drift as fast as they learn.
        """
        wanted = _fewest_rounds(self.shards) * pace / self._plan.epochs
        share = len(self._corpus.ids) / self.shards
        most = _MOST_TOKENS if self._cluster else _MOST_TOKENS_HERE
        return math.ceil(max(min(wanted, share // _LEAST_TOKENS), share / most))


class _LongRounds(_Rounds):
    """Rounds of a large corpus, each of which is merged while the next one trains.

    They start short, and grow until they outlast a merge, or would be too few for the training.
    A deterministic training goes by that second limit alone.
    """

    member = Replica
    _enough = math.inf  # tokens that a shard trains on in the time of a merge, and its slack

    def _epoch(
        self, team: workers.Team, number: int, seed: int, advance: progress.Advance
    ) -> float:
        tokens, sums = len(self._corpus.ids), np.zeros(2)
        team.ask(partial(Replica.begin, seed=seed))
        pieces = self._pieces(number)
        team.ask(partial(Replica.turn, piece=(piece := next(pieces, None))))
        while piece:
            before, started = np.array(team.traffic), perf_counter()
            following = next(pieces, None)
            reports = np.array(team.ask(partial(Replica.turn, piece=following)))
            team.ask(partial(Replica.merge, rate=piece.rates[0]))
            training, waited = reports[:, 2].max(), reports[:, 3].min()
            merging = perf_counter() - started - waited
            self.costs.append((training, merging, *(np.array(team.traffic) - before)))
            if not self._plan.deterministic:
                size = (piece.end - piece.start) * tokens / self.shards
                self._enough = _SLACK * merging * size / max(training, 1e-6)
            sums += reports[:, :2].sum(axis=0)
            done = round(tokens * piece.end) - round(tokens * piece.start)
            advance(done, sums[0] / max(sums[1], 1))
            piece = following
        team.ask(partial(Replica.turn, piece=None))
        self._gather(team)
        return float(sums[0] / max(sums[1], 1))

    def _pieces(self, number: int) -> Iterator[Piece]:
        plan, tokens, done = self._plan, len(self._corpus.ids), 0.0
        rates, share = falling_rates(plan.rate, number, plan.epochs), tokens / self.shards
        fewest = _LATE * _fewest_rounds(self.shards) * sum(rates) / plan.rate / plan.epochs
        while done < 1:
            grown = _MOST_TOKENS + (_GROWTH - 1) * (number + done) * share
            size = min(max(self._enough, _MOST_TOKENS), grown) / share
            size = min(size, 1 / math.ceil(fewest))
            start, done = done, done + size if done + size < 1 - 1e-9 else 1
            first, last = np.interp([start, done], [0, 1], rates) * self.shards**_FASTER
            threads = 1 if plan.deterministic else None
            yield Piece(start, done, (first, last), measure_mask(tokens), threads)


@contextmanager
def epochs(trainer: WindowTrainer, corpus: Corpus, plan: Plan) -> Iterator[Callable[..., float]]:
    """What takes the place of a model's own epoch."""
    shards = cluster.shards if (cluster := workers.current()) else 0
    tokens = len(corpus.ids) * plan.epochs
    long = shards and tokens / shards / (_LATE * _fewest_rounds(shards)) > _MOST_TOKENS
    with ExitStack() as stack:
        yield (rounds := (_LongRounds if long else _Rounds)(trainer, corpus, plan, stack)).epoch
    if rounds.costs and cluster:
        training, merging, between, through = np.median(rounds.costs, axis=0)
        progress.note(
            f"{len(rounds.costs):,} merges of {rounds.shards} shards. In each, training took "
            f"{training:.3f} s and merging {merging:.3f} s{', at the same time' if long else ''}; "
            f"a shard sent {between / rounds.shards / 1e6:.1f} MB to the others, and "
            f"{through / 1e3:.1f} kB passed through this machine."
        )
