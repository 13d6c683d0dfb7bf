"""Teaching a transformer to give pairs of texts the right cosines."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from firth.nn.runtime import device_of, placed
from firth.nn.transformer import Top, pooled
from firth.text.sequences import Padded, sorted_batches

if TYPE_CHECKING:
    from firth.pretrained.pooling import Pooling

_SCALE = 20  # of cosines, as logits
_PASSES = 3  # that a batch is parted into by length, so that little work goes on padding


class TextEncoder(nn.Module):
    def __init__(self, top: Top, poolings: "list[Pooling]") -> None:
        """`poolings` are for the first texts of pairs, and for the others."""
        super().__init__()
        self.top, self._poolings = top, poolings

    def forward(self, texts: Padded, rows: np.ndarray, seconds: np.ndarray) -> Tensor:
        """Give unit vectors for some rows, of which `seconds` marks those that are not first."""
        lengths, device, vectors = texts.lengths[rows], device_of(self), []
        parts = sorted_batches(
            lengths, np.arange(len(rows)), tokens=int(lengths.sum()) // _PASSES + 1
        )
        for part in parts:
            states, mask = self.top(placed(texts.padded(rows[part]), device))
            first, second = (pooled(states, mask, pooling) for pooling in self._poolings)
            vectors.append(second.where(torch.from_numpy(seconds[part, None]).to(device), first))
        return functional.normalize(torch.cat(vectors))[np.argsort(np.concatenate(parts))]


@dataclass(frozen=True)
class PairLearning:
    """CoSENT for scored pairs; or for matching ones, a softmax over the batch's second texts."""

    texts: Padded
    pairs: np.ndarray  # each row's first text, its second, and perhaps one that does not match
    scores: np.ndarray | None
    rows: np.ndarray  # to train on
    held: np.ndarray
    batch_size: int

    @property
    def steps(self) -> int:
        return -(-len(self.rows) // self.batch_size)

    def losses(self, network: TextEncoder, random: np.random.Generator) -> Iterator[Tensor]:
        matches = set(map(tuple, self.pairs[self.rows, :2].tolist()))
        for rows in np.array_split(random.permutation(self.rows), self.steps):
            firsts, seconds = self.pairs[rows, 0], self.pairs[rows, 1:].T.ravel()
            seconds = seconds[seconds >= 0]
            used, places = np.unique(np.append(firsts, seconds), return_inverse=True)
            vectors = network(self.texts, used, ~np.isin(used, firsts))[places]
            logits = _SCALE * vectors[: len(rows)] @ vectors[len(rows) :].T
            if self.scores is not None:
                yield _cosent(logits.diagonal(), logits.new_tensor(self.scores[rows]))
                continue
            # Another text that is known to match is no negative.
            known = np.array(
                [[(a, b) in matches for b in seconds.tolist()] for a in firsts.tolist()]
            )
            np.fill_diagonal(known, False)
            logits = logits.masked_fill(torch.from_numpy(known).to(logits.device), -1e4)
            yield functional.cross_entropy(logits, torch.arange(len(rows), device=logits.device))

    def held_out(self, network: TextEncoder) -> None:
        """Give nothing, since the encoder is judged as it will be saved."""


def _cosent(logits: Tensor, scores: Tensor) -> Tensor:
    """Penalize every two pairs whose cosines are not in the order of their scores (Su 2022)."""
    gaps = (logits[:, None] - logits)[scores[:, None] < scores]
    return torch.cat([gaps, gaps.new_zeros(1)]).logsumexp(0)
