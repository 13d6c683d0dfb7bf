"""A recurrent language model, and teaching it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from firth.nn.blocks import Dropout, mask_of, recurrent_layer
from firth.nn.runtime import MANY_UNITS, autocast, device_of, placed
from firth.nn.softmax import Softmax, sampling_probabilities
from firth.text.sequences import Sequences, shuffled_batches, sorted_batches


class Predictor(nn.Module):
    def __init__(
        self, units: int, dim: int, hidden: int, cell: str, layers: int, dropout: float, memory: int
    ) -> None:
        super().__init__()
        self.table = Softmax(units, dim)
        sizes = [dim] + [hidden] * (layers - 1)
        self.cells = nn.ModuleList(recurrent_layer(cell, size, hidden, memory) for size in sizes)
        self.projection = nn.Identity() if hidden == dim else nn.Linear(hidden, dim)
        self.dropout = Dropout(dropout)

    def forward(self, ids: Tensor, state: list[Any] | None) -> tuple[Tensor, list[Any]]:
        """A query for the unit after each position, and the state to go on from."""
        states, after = self.table.embed(ids), []
        for cell, before in zip(self.cells, state or [None] * len(self.cells), strict=True):
            states, last = cell(self.dropout(states), before)
            after.append(
                tuple(map(Tensor.detach, last)) if isinstance(last, tuple) else last.detach()
            )
        return self.projection(self.dropout(states)), after


def windows(
    network: Predictor, texts: Sequences, rows: np.ndarray, size: int, in_bfloat16: bool = False
) -> Iterator[tuple[Tensor, Tensor]]:
    """Queries and the units that follow them, a window at a time, with the state carried on."""
    ids, lengths, *_ = placed(texts.padded(rows), device_of(network))
    ids, state = ids[..., 0], None
    for start in range(0, ids.shape[1] - 1, size):
        window = ids[:, start : start + size + 1]
        with autocast(in_bfloat16):
            queries, state = network(window[:, :-1], state)
        real = mask_of(lengths - start - 1, queries.shape[1])
        yield queries[real].float(), window[:, 1:][real]


def total_surprise(network: Predictor, texts: Sequences) -> float:
    """Add up the negative log-probability of every unit of each sequence but its first."""
    batches = sorted_batches(texts.lengths, np.arange(len(texts)))
    parts = (part for rows in batches for part in windows(network, texts, rows, 1024))
    return sum(network.table.total_loss(*part) for part in parts)


@dataclass(frozen=True)
class Prediction:
    texts: Sequences
    held: Sequences | None
    counts: np.ndarray  # of each unit, in training
    batch_size: int
    window: int
    samples: int

    @property
    def steps(self) -> int:
        longest = np.sort(self.texts.lengths)[:: -self.batch_size]
        return int(np.ceil((longest - 1) / self.window).sum())

    def losses(self, network: Predictor, random: np.random.Generator) -> Iterator[Tensor]:
        probabilities = sampling_probabilities(self.counts, self.samples, device_of(network))
        # What is seen once stands in for the unknown now and then, which so gets its probability.
        ids = self.texts.ids
        forgotten = (self.counts[ids] == 1) & (ids > 1) & (random.random(ids.shape) < 0.5)
        texts = Sequences(np.where(forgotten, 0, ids), self.texts.offsets)
        large = len(ids) >= MANY_UNITS
        for rows in shuffled_batches(texts.lengths, np.arange(len(texts)), self.batch_size, random):
            for queries, targets in windows(network, texts, rows, self.window, large):
                with autocast(large):
                    loss = network.table.sampled_loss(queries, targets, probabilities)
                yield loss

    def held_out(self, network: Predictor) -> dict[str, float] | None:
        if self.held is None:
            return None
        return {"loss": total_surprise(network, self.held) / (len(self.held.ids) - len(self.held))}


def continuation(
    network: Predictor,
    prompt: np.ndarray,
    barred: np.ndarray,
    temperature: float,
    random: np.random.Generator,
) -> Iterator[int]:
    """Draw units without end, never a `barred` one. The draws are the same on any device."""
    device, state = device_of(network), None
    ids = torch.from_numpy(prompt.astype(np.int64)).to(device)[None]
    while True:
        queries, state = network(ids, state)
        scores = network.table.scores(queries[0, -1]).cpu().numpy().astype(float)
        scores[1:] += temperature * random.gumbel(size=len(scores) - 1)
        unit = int(np.where(barred, -np.inf, scores).argmax())
        yield unit
        ids = torch.tensor([[unit]], device=device)
