"""Teaching a network to label texts, and asking it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from firth.core.strings import offsets_of
from firth.nn.runtime import device_of, placed
from firth.text.sequences import Padded, shuffled_batches, sorted_batches


@torch.no_grad()
def outputs(network: Any, texts: Any, rows: np.ndarray | None = None) -> np.ndarray:
    """What the network makes of each of some rows, in their order."""
    rows = np.arange(len(texts.lengths)) if rows is None else rows
    device, batches = device_of(network), sorted_batches(texts.lengths[rows], np.arange(len(rows)))
    results = torch.cat([network(placed(texts.padded(rows[part]), device)) for part in batches])
    return results.cpu().numpy()[np.argsort(np.concatenate(batches))]


@torch.no_grad()
def by_word(
    network: Any,
    read: Callable[[Any], Tensor],
    texts: Any,
    results: np.ndarray,
    rows: np.ndarray | None = None,
) -> np.ndarray:
    """Fill `results` with what `read` makes of every word of some rows, in their order."""
    rows = np.arange(len(texts.lengths)) if rows is None else rows
    lengths, device = texts.lengths[rows], device_of(network)
    starts = offsets_of(lengths)
    for part in sorted_batches(lengths, np.flatnonzero(lengths)):
        steps = np.arange(lengths[part[0]])
        places = (starts[part, None] + steps)[steps < lengths[part, None]]
        results[places] = read(placed(texts.padded(rows[part]), device)).cpu().numpy()
    return results


@dataclass(frozen=True)
class Labelling:
    texts: Padded
    targets: np.ndarray  # rows by scores, boolean
    exclusive: bool  # whether the scores compete, or each answers its own question
    weights: np.ndarray
    rows: np.ndarray  # to train on
    held: np.ndarray
    batch_size: int
    judge: Callable[[np.ndarray], dict[str, float]]  # given the scores of the held-out rows

    @property
    def steps(self) -> int:
        return -(-len(self.rows) // self.batch_size)

    def losses(self, network: Any, random: np.random.Generator) -> Iterator[Tensor]:
        device, weights = device_of(network), self.weights / self.weights[self.rows].mean()
        size = min(self.batch_size, len(self.rows))
        for rows in shuffled_batches(self.texts.lengths, self.rows, size, random):
            scores = network(placed(self.texts.padded(rows), device))
            targets, shares = (
                torch.from_numpy(values[rows].astype(np.float32)).to(device)
                for values in (self.targets, weights)
            )
            if self.exclusive:
                losses = functional.cross_entropy(scores, targets, reduction="none")
            else:
                losses = functional.binary_cross_entropy_with_logits(
                    scores, targets, reduction="none"
                ).sum(1)
            yield losses @ shares / size

    def held_out(self, network: Any) -> dict[str, float] | None:
        return self.judge(outputs(network, self.texts, self.held)) if len(self.held) else None
