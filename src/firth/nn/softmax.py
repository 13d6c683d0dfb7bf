"""Scoring every unit of a vocabulary: exactly, or in training against a sample of them."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from firth.nn.table import Table

_SCORES_AT_ONCE = 1 << 22
_GAIN = 6.0  # rows small enough to start with even scores would be too faint as inputs


class Softmax(Table):
    """One table embeds units and scores them (Press and Wolf 2017). Its last column is a bias."""

    def __init__(self, units: int, dim: int) -> None:
        super().__init__(units, dim + 1, 1 / math.sqrt(dim))

    def start_at(self, counts: np.ndarray) -> None:
        """Knowing from the first step how common each unit is."""
        logs = np.log(counts + 1.0)
        self.weight[:, -1] = torch.from_numpy(logs - logs.mean()).float().to(self.weight.device)

    def embed(self, ids: Tensor) -> Tensor:
        return self(ids)[..., :-1] * _GAIN

    def scores(self, queries: Tensor) -> Tensor:
        return _biased(queries) @ self.weight.T

    def total_loss(self, queries: Tensor, targets: Tensor) -> float:
        """The exact negative log probability of the targets, in total."""
        size = max(1, _SCORES_AT_ONCE // len(self.weight))
        parts = zip(queries.split(size), targets.split(size), strict=True)
        return sum(
            functional.cross_entropy(self.scores(q), t, reduction="sum").item() for q, t in parts
        )

    def sampled_loss(self, queries: Tensor, targets: Tensor, probabilities: Tensor) -> Tensor:
        """Cross-entropy, with the sum over all units estimated from a sample of them.

        Each unit is drawn with its own probability and counts for the inverse of that, so where
        every probability is 1 this is the full softmax.
        """
        queries, drawn = _biased(queries), torch.rand_like(probabilities) < probabilities
        negatives = drawn.nonzero()[:, 0]
        rows, own = self(torch.cat([negatives, targets])).split([len(negatives), len(targets)])
        scores = torch.addmm(-probabilities[negatives].log(), queries, rows.T)
        # A target that was drawn as well must not be its own negative.
        hits = drawn[targets].nonzero()[:, 0]
        scores[hits, (drawn.cumsum(0) - 1)[targets[hits]]] = -math.inf
        everything = torch.cat([(queries * own).sum(1, keepdim=True), scores], 1)
        return functional.cross_entropy(everything, torch.zeros_like(targets))


def _biased(queries: Tensor) -> Tensor:
    return functional.pad(queries, (0, 1), value=1)


def sampling_probabilities(counts: np.ndarray, samples: int, device: torch.device) -> Tensor:
    """Give each unit a chance of being drawn: higher if common, 1 at most, and `samples` in all."""
    weights = (counts + 1.0) ** 0.75
    weights[0] = weights.max()
    probabilities = np.zeros(len(weights))
    for _ in range(20):
        open_ = probabilities < 1
        left = samples - np.count_nonzero(~open_)
        probabilities[open_] = np.minimum(1, weights[open_] * left / max(weights[open_].sum(), 1))
    return torch.from_numpy(probabilities.astype(np.float32)).to(device)
