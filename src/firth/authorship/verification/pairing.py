"""Teaching one encoder to put an author's segments close together. It needs PyTorch."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from firth.authorship.common.segments import spread
from firth.nn.labelling import outputs
from firth.nn.runtime import device_of, placed
from firth.text.sequences import Sequences

_MOST_SCORED = 400


class Twin(nn.Module):
    """An encoder for each view. The distance between two texts is the sum over the views."""

    def __init__(self, readers: Sequence[Any], width: int) -> None:
        super().__init__()
        self.views = nn.ModuleList(
            nn.Sequential(reader, nn.Linear(reader.width, width, bias=False)) for reader in readers
        )


class Segments(NamedTuple):
    views: list[Sequences]
    authors: np.ndarray
    works: np.ndarray

    def kinds(self, left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Mark the pairs of rows that are by one author in different works, and those by two."""
        same = self.authors[left, None] == self.authors[right]
        return same & (self.works[left, None] != self.works[right]), ~same


def encoded(
    network: "Twin", views: Sequence[Sequences], rows: np.ndarray | None = None
) -> np.ndarray:
    return np.hstack([outputs(*both, rows) for both in zip(network.views, views, strict=True)])


@dataclass(frozen=True)
class Pairing:
    training: Segments
    tested: Segments
    batch_size: int

    @cached_property
    def _partners(self) -> dict[int, np.ndarray]:
        """The rows of the other works by each work's author."""
        _, authors, works = self.training
        firsts = np.unique(works, return_index=True)[1]
        return {
            int(works[i]): np.flatnonzero((authors == authors[i]) & (works != works[i]))
            for i in firsts
        }

    @property
    def steps(self) -> int:
        return -(-len(self.training.works) // self.batch_size)

    def losses(self, network: "Twin", random: np.random.Generator) -> Iterator[Tensor]:
        """Each row meets one of its author's other works, and the other rows' partners."""
        device, works = device_of(network), self.training.works
        for left in np.array_split(random.permutation(len(works)), self.steps):
            choices = [self._partners[int(work)] for work in works[left]]
            right = np.array(
                [random.choice(c) if len(c) else row for c, row in zip(choices, left, strict=True)]
            )
            rows = np.concatenate([left, right])
            views = zip(network.views, self.training.views, strict=True)
            vectors = torch.cat(
                [encoder(placed(view.padded(rows), device)) for encoder, view in views], 1
            )
            yield _loss(
                vectors[: len(left)], vectors[len(left) :], self.training.kinds(left, right)
            )

    def held_out(self, network: "Twin") -> dict[str, float]:
        rows = spread(len(self.tested.works), _MOST_SCORED)
        vectors = torch.from_numpy(encoded(network, self.tested.views, rows))
        distances = torch.cdist(vectors, vectors, 1).numpy()
        same, different = (distances[kind] for kind in self.tested.kinds(rows, rows))
        if not (len(same) and len(different)):
            return {}
        # The share of couples in the wrong order. Calibration will mend the scale of the distances.
        return {"loss": float(np.searchsorted(np.sort(different), same).mean() / len(different))}


def _loss(left: Tensor, right: Tensor, kinds: tuple[np.ndarray, np.ndarray]) -> Tensor:
    """Cross-entropy of exp(-distance), in which the two kinds of pair count the same."""
    distances = (left[:, None] - right).abs().sum(2)
    same, different = (torch.from_numpy(k / max(k.sum(), 1)).to(distances) for k in kinds)
    return (same * distances - different * torch.log(1e-6 - torch.expm1(-distances))).sum() / 2
