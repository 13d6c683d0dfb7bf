"""The row-SGD engine: the output layer of each loss, and an epoch cut into jobs for threads."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from firth import kernels
from firth.core.aligned import padded, padded_copy
from firth.core.parallel import in_threads, thread_count
from firth.core.progress import Advance
from firth.core.strings import offsets_of
from firth.text.corpus import Corpus

Loss = Literal["negative", "hierarchical", "nce", "softmax"]
# A kernel with its input rows bound: it takes windows, noise, outputs, a stretch and scratch.
Loop = Callable[..., None]
Runs = tuple[np.ndarray, np.ndarray]  # where each run starts, and the runs end to end

# A squared change, for each dimension and unit of rate, past which a row only jitters.
SETTLED = 0.02
_JOB_TOKENS = 1 << 16
_MEASURED_TOKENS = 1 << 16  # at least this many in an epoch go into its loss
_BUSY_ROWS = 256
_VARIED_WORDS = 1000  # with fewer, words taken at once would often push the same rows too far
# Steps between two uses of a negative: far enough for the context to be new. It is prime, so where
# each is used n times, every nth step's are all new.
_LAG = 23
_FINAL_RATE = 0.004  # as a share of the first


def huffman_paths(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find each leaf's path to the root of a Huffman tree, as `2 * inner node + branch`.

    Returns where each path starts, and the paths end to end. Ties break as in fastText.
    """
    leaves = len(counts)
    order = np.argsort(-counts, kind="stable").tolist()
    weights: list[int] = counts.tolist()
    links = np.full(2 * leaves - 1, -1)
    inner = leaves  # the lightest inner node not yet joined; they are made in order of weight
    for node in range(leaves - 1):
        weight = 0
        for branch in (0, 1):
            if order and (inner == len(weights) or weights[order[-1]] < weights[inner]):
                child = order.pop()
            else:
                child, inner = inner, inner + 1
            links[child] = 2 * node + branch
            weight += weights[child]
        weights.append(weight)
    levels = [links[:leaves]]
    while levels[-1].max() >= 0:
        levels.append(np.where(levels[-1] >= 0, links[leaves + levels[-1] // 2], -1))
    steps = np.stack(levels, axis=1)
    return offsets_of((steps >= 0).sum(axis=1)), steps[steps >= 0].astype(np.int32)


def _grafted_paths(trees: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Paths in a Huffman tree of the first counts, with a tree for each later lot joined on top.

    So words added by further training leave every old node its row and its meaning.
    """
    starts, paths = np.zeros(1, np.int64), np.zeros(0, np.int32)
    for counts in trees:
        old, (own_starts, own) = len(starts) - 1, huffman_paths(counts)
        # Numbered from the root, so that the busiest rows come first.
        own = 2 * (old + len(counts) - 2 - (own >> 1)) + (own & 1)
        starts, paths = np.append(starts, len(paths) + own_starts[1:]), np.append(paths, own)
        if old:  # n words need n - 1 nodes, which leaves a row for the new root
            words = np.arange(len(starts) - 1)
            paths = np.insert(paths, starts[1:], 2 * (old - 1) + (words >= old))
            starts = starts + np.arange(len(starts))
    return starts, paths


class OutputLayer:
    """Output weights, with the tree or the noise that their loss needs."""

    def __init__(
        self,
        weights: np.ndarray,
        loss: Loss,
        counts: np.ndarray,
        negatives: int = 0,
        noise_power: float = 1,
        *,
        learning: bool = True,
        reuse: bool = True,
        trees: Sequence[np.ndarray] = (),
    ) -> None:
        self.negatives = negatives if loss in ("negative", "nce") else 0
        noise = np.where(counts > 0, counts.astype(float) ** noise_power, 0)
        noise /= noise.sum()
        self._aliases = np.empty((len(counts), 2), np.uint32)
        if self.negatives:
            stack = np.empty(len(counts), np.int64)
            kernels.sampling.build_aliases(noise * len(noise), stack, self._aliases)
        log_noise = np.log(np.maximum(self.negatives * noise, 1e-30)).astype(np.float32)
        starts, paths = _grafted_paths(
            trees or [counts] if loss == "hierarchical" else [counts[:1]]
        )
        busy = {"hierarchical": min(_BUSY_ROWS, len(counts) - 1), "softmax": 0}
        self._busy = busy.get(loss, _busy_words(len(counts)))
        # Used more than five times running, a rare word would be pushed too far.
        fresh = min(self.negatives, 1) if reuse and self.negatives <= 5 else self.negatives
        code = getattr(kernels.step, loss.upper())
        self.outputs = kernels.step.Outputs(
            weights, code, learning, fresh, log_noise, starts, paths
        )

    @property
    def together(self) -> int:
        """How many words can be taken at once against the same negatives."""
        shared = self.outputs.loss == kernels.step.NEGATIVE and self.outputs.learning
        varied = len(self._aliases) >= _VARIED_WORDS
        return self.negatives // self.outputs.fresh if shared and varied else 1

    def noise(self, steps: int, seed: np.uint64) -> np.ndarray:
        """Draw each step's negatives.

        With reuse, one is new and the rest were new some steps before.

        They follow the noise distribution all the same, but only the new one has to be fetched
        from memory or from another core.
        """
        fresh = self.outputs.fresh
        lags = _LAG * np.arange(self.negatives // fresh if fresh else 1)
        stream = np.empty((steps + lags[-1], fresh), np.int32)
        kernels.sampling.draw(self._aliases, seed, stream.reshape(-1))
        if len(lags) == 1:
            return stream
        return as_strided(stream[lags[-1] :], (steps, len(lags)), (4, -4 * _LAG))

    @contextmanager
    def scratch(
        self, threads: int = 1, rate: float = 1, inputs: np.ndarray | None = None
    ) -> Iterator["kernels.step.Scratch"]:
        """Working arrays for one job, with its own copy of the busiest outputs and `inputs`."""
        step, weights = kernels.step, self.outputs.weights
        spare = padded(step.TILE, weights.shape[1])
        every = weights if self.outputs.loss == step.SOFTMAX else weights[:1]
        fill = spare[: -len(every) % step.TILE]
        tiles = np.append(_addresses(every), _addresses(fill)).reshape(-1, step.TILE)
        hidden, into, targets, ahead = np.zeros((4, step.BLOCK), np.intp)
        terms, scores = padded(3, 8), padded(step.BLOCK, 8 * len(tiles))
        with (
            _private(weights[: self._busy], threads, rate) as own,
            _private(weights[:0] if inputs is None else inputs, threads, rate) as own_inputs,
        ):
            yield step.Scratch(
                hidden,
                into,
                targets,
                ahead,
                own,
                own_inputs,
                spare,
                tiles,
                terms,
                scores,
                np.zeros(2),
            )


@contextmanager
def _private(busiest: np.ndarray, threads: int, rate: float) -> Iterator[np.ndarray]:
    """A thread's copy of some rows.

    Most steps visit the top of a Huffman tree or a very common word, and threads that shared those
    rows would spend their time passing cache lines about. Small changes add up; large ones would
    overshoot, and are averaged.
    """
    if threads == 1:
        yield busiest[:0]
        return
    before = busiest.copy()
    yield (own := padded_copy(before))
    with np.errstate(all="ignore"):  # divergence is reported at the end of the epoch
        change = own - before
        settled = -np.expm1(-np.mean(change**2, axis=1, keepdims=True) / (SETTLED * rate))
        busiest += change / (1 + (threads - 1) * settled)


def _addresses(matrix: np.ndarray) -> np.ndarray:
    return matrix.ctypes.data + matrix.strides[0] * np.arange(len(matrix), dtype=np.intp)


class Steps(NamedTuple):
    """Some tokens to train on, with every random choice made."""

    windows: "kernels.sampling.Windows"
    noise: np.ndarray
    first: int
    last: int


@dataclass(frozen=True)
class WindowTrainer:
    """Runs a training loop over the windows of a corpus."""

    make_loop: Callable[["WindowTrainer"], Loop]  # for each job, so that each has its working rows
    inputs: np.ndarray
    layer: OutputLayer
    keep: np.ndarray  # from `keep_chances`
    window: int
    shrink: bool
    members: Runs | None = None  # the input rows of each word, if it has several

    def epoch(
        self,
        corpus: Corpus,
        rates: tuple[float, float],
        random: np.random.Generator,
        threads: int | None,
        advance: Advance,
    ) -> float:
        """Make one pass, with the rate falling between the two `rates`, and return the loss."""
        tokens = len(corpus.ids)
        size = max(256, min(_JOB_TOKENS, tokens // 16, (1 << 20) // (self.layer.negatives + 1)))
        chunks = corpus.chunks(size)
        # In a random order, so that a corpus sorted by topic does not end on one topic.
        jobs = list(enumerate(chunks[i] for i in random.permutation(len(chunks))))
        steps = np.linspace(*rates, len(jobs) + 1)
        seed = random.integers(1 << 64, dtype=np.uint64)
        mask = measure_mask(tokens)
        # Threads would collide on nearly every row of a tiny corpus, and gain nothing.
        workers = min(thread_count(threads), 1 + tokens // 20_000)

        def work(job: tuple[int, tuple[int, int]]) -> np.ndarray:
            turn, (start, end) = job
            sampled = self.sample(corpus.ids, corpus.offsets, start, end, seed)
            return self.train(sampled, steps[turn : turn + 2], mask, workers)

        sums = np.zeros(2)
        for (_, (start, end)), measured in zip(jobs, in_threads(work, jobs, workers), strict=True):
            sums += measured
            advance(end - start, sums[0] / max(sums[1], 1))
            if not np.isfinite(sums[0]):
                break
        return float(sums[0] / max(sums[1], 1))

    def sample(
        self, ids: np.ndarray, offsets: np.ndarray, start: int, end: int, seed: np.uint64
    ) -> Steps:
        room = np.zeros((4, end - start + 2 * self.window + 1), np.int32)
        record = int(np.searchsorted(offsets, start, "right")) - 1
        first, last = kernels.sampling.sample_windows(
            ids, offsets, record, start, end, self.keep, self.window, self.shrink, seed,
            kernels.sampling.Windows._make([*room, room[0]]),
        )  # fmt: skip
        room = room[:, : room[3].max()]
        noise = self.layer.noise(max(last, 0), seed ^ np.uint64((start + 1) * 0x632BE5AB % 2**64))
        return Steps(kernels.sampling.Windows._make([*room, room[0]]), noise, first, last)

    def train(self, steps: Steps, rates: np.ndarray, mask: int, threads: int = 1) -> np.ndarray:
        """Take the steps, and return the sum of the losses measured and their number."""
        windows, noise, first, last = steps
        if first >= last:
            return np.zeros(2)
        rate, decay = float(rates[0]), float(rates[0] - rates[1]) / (last - first)
        stretch = kernels.rowsgd.Stretch(first, last, rate, decay, mask)
        busiest = self.inputs[: 0 if self.members else _busy_words(len(self.inputs))]
        with self.layer.scratch(threads, rate, busiest) as scratch:
            self.make_loop(self)(windows, noise, self.layer.outputs, stretch, scratch)
        return scratch.loss


def _busy_words(words: int) -> int:
    return min(_BUSY_ROWS, words // 100)


def measure_mask(tokens: int) -> int:
    """Which steps go into the loss of an epoch of so many tokens."""
    return (1 << (tokens // (2 * _MEASURED_TOKENS)).bit_length()) - 1


def keep_chances(counts: np.ndarray, sample: float) -> np.ndarray:
    """Word2vec's chance of keeping each occurrence of a word, out of 2**32."""
    ratio = sample * counts.sum() / np.maximum(counts, 1)
    chance = np.minimum(np.sqrt(ratio) + ratio, 1) if sample else np.ones(len(counts))
    return (chance * 0xFFFFFFFF).astype(np.uint32)


def falling_rates(rate: float, epoch: int, epochs: int) -> tuple[float, float]:
    """The rate at the start and the end of an epoch, on a straight line to nearly nothing."""
    start, end = (rate * (1 - (1 - _FINAL_RATE) * done / epochs) for done in (epoch, epoch + 1))
    return start, end
