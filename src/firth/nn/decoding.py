"""The next-word objective, which `elmo`, `skip-thought` and `cove` share.

Such a network has a `Softmax` named `output`, whose last row stands for the edge of a sentence.
It turns a batch into queries and the words that they should predict, under a name for each of its
decoders.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from firth.nn.blocks import mask_of
from firth.nn.runtime import device_of, placed
from firth.nn.softmax import Softmax, sampling_probabilities
from firth.text.sequences import shuffled_batches, sorted_batches

Predictions = dict[str, tuple[Tensor, Tensor]]


def framed(ids: Tensor, lengths: Tensor, output: Softmax) -> tuple[Tensor, Tensor, Tensor]:
    """What a decoder reads, which starts with an edge; its targets, which end so; the mask."""
    edge, positions = len(output.weight) - 1, ids.shape[1] + 1
    targets = torch.where(mask_of(lengths, positions), functional.pad(ids, (0, 1)), edge)
    return functional.pad(ids, (1, 0), value=edge), targets, mask_of(lengths + 1, positions)


def mean_losses(network: Any, data: Any, rows: np.ndarray) -> dict[str, float]:
    """The mean negative log probability of a word, for each decoder."""
    totals: Any = Counter()
    counts: Counter[str] = Counter()
    for part in sorted_batches(data.lengths, rows):
        for name, (queries, targets) in network(
            placed(data.padded(part), device_of(network))
        ).items():
            totals[name] += network.output.total_loss(queries, targets)
            counts[name] += len(targets)
    return {name: totals[name] / count for name, count in counts.items()}


@dataclass(frozen=True)
class NextWord:
    data: Any  # has `lengths` and `padded`, as `Sequences` do
    rows: np.ndarray  # to train on
    held: np.ndarray
    counts: np.ndarray  # of each row of the output, in training
    batch_size: int
    samples: int

    @property
    def steps(self) -> int:
        return -(-len(self.rows) // self.batch_size)

    def losses(self, network: Any, random: np.random.Generator) -> Iterator[Tensor]:
        device, lengths = device_of(network), self.data.lengths
        probabilities = sampling_probabilities(self.counts, self.samples, device)
        rare = torch.from_numpy(self.counts == 1).to(device)
        for rows in shuffled_batches(lengths, self.rows, self.batch_size, random):
            predictions = network(placed(self.data.padded(rows), device)).values()
            queries, targets = map(torch.cat, zip(*predictions, strict=True))
            # What is seen once stands in for the unknown now and then, which so gets its share.
            targets = targets * ~(rare[targets] & (torch.rand(len(targets), device=device) < 0.5))
            yield network.output.sampled_loss(queries, targets, probabilities)

    def held_out(self, network: Any) -> dict[str, float] | None:
        if not len(self.held):
            return None
        return {"loss": float(np.mean([*mean_losses(network, self.data, self.held).values()]))}
