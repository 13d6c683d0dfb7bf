"""The one training loop."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from time import monotonic
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from firth.core import progress
from firth.core.checkpoint import Checkpoint
from firth.core.errors import FirthError, flag
from firth.core.modelfile import checked
from firth.nn.optimizer import Adam
from firth.nn.runtime import Weights, device_of, reseed

Epoch = dict[str, Any]

# What is judged and kept is a running mean of the weights, which is steadier and scores better.
_SNAPSHOTS_AN_EPOCH, _SNAPSHOT_SHARE = 8, 0.25
_LEAST_GAIN = 1e-3  # of the held-out loss, for an epoch to count as progress
_MOST_LINES = 25
_TIMED_SECONDS = 5
_DIVERGED = 100  # times the first loss


class Objective(Protocol):
    """What a network is to learn."""

    @property
    def steps(self) -> int:
        """How many steps an epoch has."""

    def losses(self, network: Any, random: np.random.Generator) -> Iterator[Tensor]:
        """One epoch: the loss of each batch. The weights are updated after each is yielded."""

    def held_out(self, network: Any) -> dict[str, float] | None:
        """`loss`, and perhaps more, on data that is not trained on; None if there is none."""


@dataclass(frozen=True)
class Schedule:
    epochs: int
    rate: float  # at the start; it falls in a line, to zero after `epochs`
    patience: int | None  # epochs without progress before stopping; None keeps the last epoch
    clip: float
    seed: int
    warm_up: float = 0  # the share of the run over which the rate first rises from zero
    decay: float = 0  # of the weights, as in AdamW
    seconds: float = math.inf  # if the epochs would take longer, the rate falls by the clock

    def rate_at(self, done: float, step: float) -> float:
        """`done` is the share of the run that is over, and `step` the share of one step."""
        rising = (done + step) / self.warm_up if self.warm_up else 1
        return self.rate * max(0, min(rising, (1 - done) / (1 - self.warm_up)))


def train(
    network: nn.Module,
    objective: Objective,
    schedule: Schedule,
    checkpoint: Checkpoint | None = None,
) -> list[Epoch]:
    """Train until the held-out loss stops falling, and leave the best weights in the network.

    Returns a record of each epoch, in which `kept` marks the one whose weights those are, and
    `out_of_time` one that the clock ended.
    """
    run, checkpoint = _Run(network, objective, schedule), checkpoint or Checkpoint()
    history: list[Epoch] = checkpoint.restore(run.adopt)
    while len(history) < schedule.epochs and _stale(history) < (schedule.patience or math.inf):
        history.append(run.epoch(len(history)))
        if _best(history, schedule) == len(history) - 1:
            _copy(run.mean, run.best)
        checkpoint.save(history, run.arrays)
        if len(history) % -(-schedule.epochs // _MOST_LINES) == 0:
            progress.note(_line(history[-1], schedule.epochs))
        if "out_of_time" in history[-1]:
            break
    _copy(run.best, run.weights)
    network.eval()
    return [epoch | {"kept": i == _best(history, schedule)} for i, epoch in enumerate(history)]


def last_pass(network: nn.Module, objective: Any, held: np.ndarray, schedule: Schedule) -> None:
    """Learn from the held-out rows too, among as many others. `objective` has `rows` and `held`."""
    others = np.random.default_rng(schedule.seed).choice(objective.rows, len(held))
    objective = replace(objective, rows=np.concatenate([held, others]), held=held[:0])
    progress.note("learning from the held-out rows")
    with progress.listening(None):
        train(network, objective, replace(schedule, epochs=1))


class _Run:
    def __init__(self, network: nn.Module, objective: Objective, schedule: Schedule) -> None:
        self._network, self._objective, self._schedule = network, objective, schedule
        self._optimizer, self._first_loss = Adam(network, schedule.clip, schedule.decay), math.inf
        self._since, self._started, self._first_epoch = 0.0, monotonic(), -1
        # A frozen table needs no copies.
        moving = set(self._optimizer.layers)
        named = network.state_dict().items()
        self.weights = {name: w for name, w in named if name.rpartition(".")[0] in moving}
        self.mean, self.best = ({k: w.clone() for k, w in self.weights.items()} for _ in range(2))

    def epoch(self, number: int) -> Epoch:
        network, steps, schedule = self._network, self._objective.steps, self._schedule
        # Seeded anew, so that a resumed run goes exactly as an unbroken one.
        random = np.random.default_rng([schedule.seed, number])
        reseed(device_of(network), int(random.integers(2**62)))
        network.train()
        if self._first_epoch < 0:
            self._first_epoch = number
        total, sizes, done = 0.0, torch.zeros((), device=device_of(network)), 0
        with progress.task(f"epoch {number + 1}/{schedule.epochs}", steps, "batches") as advance:
            for done, loss in enumerate(self._objective.losses(network, random), 1):
                total += self._finite(loss.item())
                loss.backward()
                by_steps = (number + min((done - 1) / steps, 1)) / schedule.epochs
                by_clock = self._by_clock()
                rate = schedule.rate_at(max(by_steps, by_clock), 1 / steps / schedule.epochs)
                sizes = sizes + self._optimizer.step(rate) ** 2
                if by_clock >= 1:  # the rate has fallen to nothing, and the mean lags
                    _copy(self.weights, self.mean)
                    break
                if (steps - done) % max(steps // _SNAPSHOTS_AN_EPOCH, 1) == 0:
                    share = (
                        _SNAPSHOT_SHARE if number else max(_SNAPSHOT_SHARE, 1 - done / steps / 2)
                    )
                    for name, mean in self.mean.items():
                        mean.lerp_(self.weights[name], share)
                advance(1, total / done)
                self._estimate(done, (schedule.epochs - number) * steps)
        squares: dict[str, float] = defaultdict(float)
        for layer, square in zip(self._optimizer.layers, sizes.tolist(), strict=True):
            squares[layer] += self._finite(square, loss=False) / done
        gradients = {layer: square**0.5 for layer, square in squares.items()}
        record = {"epoch": number + 1, "loss": total / done, "gradients": gradients}
        if by_clock >= 1:
            record["out_of_time"] = True
        return record | {f"held_out_{name}": value for name, value in self._judge().items()}

    def _by_clock(self) -> float:
        """The share of the run that is over. A resumed run has its time for what is left."""
        resumed = self._first_epoch / self._schedule.epochs
        return resumed + (1 - resumed) * (monotonic() - self._started) / self._schedule.seconds

    def _estimate(self, done: int, planned: int) -> None:
        """Say once how long the run will take, timed after its first step, which is slow."""
        if done == 1 and self._since == 0:
            self._since = monotonic()
        seconds = monotonic() - self._since
        if seconds > _TIMED_SECONDS or (seconds >= 0 and done == self._objective.steps):
            time = progress.duration(
                min(seconds / max(done - 1, 1) * planned, self._schedule.seconds)
            )
            progress.note(f"Training will take about {time}, or less if it stops early.")
            self._since = math.inf

    def _judge(self) -> dict[str, float]:
        self._swap()
        self._network.eval()
        with torch.no_grad():
            figures = self._objective.held_out(self._network) or {}
        self._swap()
        self._finite(figures.get("loss", 0))
        return figures

    def _swap(self) -> None:
        for name, weights in self.weights.items():
            spare = weights.clone()
            weights.copy_(self.mean[name])
            self.mean[name] = spare

    def _finite(self, value: float, loss: bool = True) -> float:
        if loss and self._first_loss == math.inf:
            self._first_loss = max(value, 1)
        if not value < (_DIVERGED * self._first_loss if loss else math.inf):
            raise FirthError(
                f"Training diverged, so nothing was saved. Lower {flag('rate')} from "
                f"{self._schedule.rate:g}."
            )
        return value

    def _tensors(self) -> dict[str, Tensor]:
        groups = {"now": self.weights, "mean": self.mean, "best": self.best}
        groups["optimizer"] = self._optimizer.state()
        return {f"{group}/{k}": t for group, named in groups.items() for k, t in named.items()}

    def arrays(self) -> Weights:
        return {name: tensor.cpu().numpy() for name, tensor in self._tensors().items()}

    def adopt(self, arrays: Weights) -> None:
        for name, tensor in self._tensors().items():
            tensor.copy_(torch.from_numpy(checked(arrays[name], np.float32, *tensor.shape)))


def _copy(source: dict[str, Tensor], target: dict[str, Tensor]) -> None:
    for name, tensor in source.items():
        target[name].copy_(tensor)


def _best(history: list[Epoch], schedule: Schedule) -> int:
    """Find the epoch of least held-out loss; or with nothing held out, the last."""
    if schedule.patience is None:
        return len(history) - 1
    return min(reversed(range(len(history))), key=lambda i: history[i].get("held_out_loss", 0))


def _stale(history: list[Epoch]) -> int:
    """How many epochs have passed since the last real progress."""
    lowest, stale = math.inf, 0
    for loss in [epoch["held_out_loss"] for epoch in history if "held_out_loss" in epoch]:
        lowest, stale = (loss, 0) if loss < lowest - _LEAST_GAIN else (lowest, stale + 1)
    return stale


def _line(epoch: Epoch, epochs: int) -> str:
    figures = [
        f"{name.replace('held_out_', 'held-out ')} {value:.4f}"
        for name, value in epoch.items()
        if isinstance(value, float)
    ]
    return f"epoch {epoch['epoch']}/{epochs}: {', '.join(figures)}"
