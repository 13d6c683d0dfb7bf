"""What every model with a network shares: its options, its training, and its weights in a file."""

import math
import re
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np

from firth import nn
from firth.core import limits
from firth.core.checkpoint import Checkpoint
from firth.core.errors import FirthError, flag, quote, require_extra
from firth.core.model import Model, Placed
from firth.core.modelfile import State, require
from firth.core.options import option

Cell = Literal["simple", "lstm", "gru"]

_BYTES_A_WEIGHT = 24  # itself, its running mean, the best so far, and the optimizer's figures


class DeviceModel(Model):
    """A model that can run on a GPU."""

    device: str = option("auto", "auto, cpu, cuda or mps.", saved=False)

    def _check_options(self) -> None:
        super()._check_options()
        check_device(self.device)


def check_device(name: str) -> str:
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d{1,2})?", name):
        raise FirthError(f"{flag('device')} must be auto, cpu, cuda or mps; got {quote(name)}.")
    return name


class NeuralModel(Placed, DeviceModel):
    """The weights are kept as NumPy arrays, so a model belongs to no device."""

    epochs: int | None = option(
        None, "Most passes over the data; if not set, sized to it.", least=1, group="training"
    )
    patience: int | None = option(
        None,
        "Stop after this many epochs without progress on held-out data.",
        least=1,
        group="training",
    )
    rate: float = option(0.002, "Learning rate at the start.", above=0, group="training")
    batch_size: int = option(32, "Texts in a training step.", least=1, group="training")
    clip: float = option(5.0, "Largest norm of a step's gradient.", above=0, group="training")

    def __post_init__(self) -> None:
        require_extra("neural", f"The {self.kind} model")
        super().__post_init__()
        self._placed = {}

    @abstractmethod
    def _build(self) -> Any:
        """The network, with fresh weights."""

    def _begin_fit(self) -> None:
        super()._begin_fit()
        nn.runtime.device_named(self.device)

    def _pace(
        self, steps: int, *, epochs: int, least_steps: int = 1000, patient: float = 0.1
    ) -> dict[str, int]:
        """`epochs` and `patience` where they were left open. Little data needs more of both."""
        usual = max(epochs, -(-least_steps // steps))
        return {
            "epochs": self.epochs or usual,
            "patience": self.patience or max(2, math.ceil(patient * (self.epochs or usual))),
        }

    @contextmanager
    def _training(self, *sizes: int) -> Iterator[Any]:
        """A fresh network on the device. `sizes` go to `_build`."""
        device, build = nn.runtime.device_named(self.device), partial(self._build, *sizes)
        needed = _BYTES_A_WEIGHT * nn.runtime.size_of(build)
        remedy = f"Lower {flag('dim')} or {flag('hidden')}."
        limits.require_memory(needed, f"Training this {self.kind}", remedy)
        with nn.runtime.training(device, self.threads, self.seed):
            yield nn.runtime.moved(build(), device)  # built on the CPU, to start alike everywhere

    def _train(
        self, network: Any, objective: Any, checkpoint: Checkpoint, data: Iterable[np.ndarray]
    ) -> list[dict[str, Any]]:
        """Train a network, once the options are settled. `data` identifies the run's checkpoint."""
        options = {name: getattr(self, name) for name, o in self._options().items() if o.saved}
        checkpoint.identify(self.kind, options, data)
        return nn.loop.train(network, objective, self._schedule(), checkpoint)

    def _last_pass(
        self, network: Any, objective: Any, held: np.ndarray, history: list[Any]
    ) -> None:
        """That scores about as well as training again on everything, in under half the time."""
        times = next(epoch["epoch"] for epoch in history if epoch["kept"])
        schedule = replace(self._schedule(), rate=self.rate / 2)
        nn.loop.last_pass(network, objective, np.tile(held, times), schedule)

    def _schedule(self) -> "nn.loop.Schedule":
        epochs, patience = self.epochs or 1, self.patience or 1
        return nn.loop.Schedule(epochs, self.rate, patience, self.clip, self.seed)

    def _keep(self, network: Any, history: list[dict[str, Any]]) -> None:
        self._weights, self._placed = nn.runtime.weights_of(network), {}
        self.history_ = history

    @contextmanager
    def _scoring(self) -> Iterator[Any]:
        """The trained network on the device."""
        with nn.runtime.scoring(nn.runtime.device_named(self.device), self.threads):
            yield self._network(self.device)

    def _network(self, device: str) -> Any:
        if device not in self._placed:
            self._placed[device] = nn.runtime.rebuilt(self._build, self._weights, device)
        return self._placed[device]

    def _network_facts(self) -> dict[str, Any]:
        layers = nn.runtime.summary(self._as_trained()._network("cpu"))
        total = sum(layer["parameters"] for layer in layers)
        return {"parameters": total, "layers": layers, "history": self.history_}

    def _network_state(self) -> State:
        return {"weights": self._weights, "history": self.history_}

    def _restore_network(self, state: State) -> None:
        """Restore the weights, once all that `_build` needs has been restored."""
        self._weights, self.history_ = state["weights"], state["history"]
        require(any(epoch["kept"] for epoch in self.history_), "no epoch was kept")
        self._network("cpu")
