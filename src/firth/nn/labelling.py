"""Teaching a network to label texts, and asking it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from firth.core.strings import offsets_of
from firth.nn.blocks import Embed
from firth.nn.runtime import autocast, device_of, placed
from firth.text.sequences import Padded, shuffled_batches, sorted_batches

Loss = Literal["softmax", "sigmoid", "huber"]


@torch.no_grad()
def outputs(
    network: Any, texts: Any, rows: np.ndarray | None = None, tokens: int | None = None
) -> np.ndarray:
    """What the network makes of each of some rows, in their order."""
    rows = np.arange(len(texts.lengths)) if rows is None else rows
    device = device_of(network)
    batches = sorted_batches(texts.lengths[rows], np.arange(len(rows)), tokens=tokens)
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
    targets: np.ndarray  # rows by scores
    loss: Loss
    weights: np.ndarray
    rows: np.ndarray  # to train on
    held: np.ndarray
    batch_size: int
    judge: Callable[[np.ndarray], dict[str, float]]  # given the scores of the held-out rows
    epsilon: float = 0  # the size of an adversarial step
    in_bfloat16: bool = False  # where the processor has bfloat16
    most_tokens: int | None = None  # in one pass

    @property
    def steps(self) -> int:
        return -(-len(self.rows) // self.batch_size)

    def losses(self, network: Any, random: np.random.Generator) -> Iterator[Tensor]:
        device, weights = device_of(network), self.weights / self.weights[self.rows].mean()
        size, lengths = min(self.batch_size, len(self.rows)), self.texts.lengths

        def loss_of(rows: np.ndarray) -> Tensor:
            targets, shares = (
                torch.from_numpy(values[rows].astype(np.float32)).to(device)
                for values in (self.targets, weights)
            )
            batch = placed(self.texts.padded(rows), device)
            loss = partial(self._loss, network, batch, targets, shares / size)
            return _adversarial(network, loss, self.epsilon) if self.epsilon else loss()

        for rows in shuffled_batches(lengths, self.rows, size, random):
            yield accumulated(loss_of, lengths, rows, self.most_tokens)

    def _loss(self, network: Any, batch: Any, targets: Tensor, shares: Tensor) -> Tensor:
        with autocast(self.in_bfloat16):
            scores = network(batch).float()
        if self.loss == "huber":
            return functional.huber_loss(scores, targets, reduction="none").sum(1) @ shares
        if self.loss == "softmax":
            return functional.cross_entropy(scores, targets, reduction="none") @ shares
        losses = functional.binary_cross_entropy_with_logits(scores, targets, reduction="none")
        return losses.sum(1) @ shares

    def held_out(self, network: Any) -> dict[str, float] | None:
        if not len(self.held):
            return None
        return self.judge(outputs(network, self.texts, self.held, self.most_tokens))


def accumulated(
    loss: Callable[[np.ndarray], Tensor], lengths: np.ndarray, rows: np.ndarray, tokens: int | None
) -> Tensor:
    """A batch's summed loss, in passes of so many tokens. Only the last still needs `backward`."""
    if not tokens or len(rows) * lengths[rows].max() <= tokens:
        return loss(rows)
    *earlier, last = sorted_batches(lengths, rows, tokens=tokens)
    total = 0.0
    for part in earlier:
        (own := loss(part)).backward()
        total += own.item()
    return loss(last) + total


def _adversarial(network: Any, loss: Callable[[], Tensor], size: float) -> Tensor:
    """The loss once each text's embeddings have moved the worst way (Miyato et al. 2017)."""
    embed = next((part for part in network.modules() if isinstance(part, Embed)), None)
    if embed is None:
        return loss()
    seen: list[Tensor] = []
    with embed.register_forward_hook(lambda *call: seen.append(call[2].requires_grad_())):
        gradients = torch.autograd.grad(loss(), seen)
    ways = (functional.normalize(g.flatten(1), eps=1e-20).view_as(g) for g in gradients)
    moved = (vectors + size * way for vectors, way in zip(seen, ways, strict=True))
    with embed.register_forward_hook(lambda *_: next(moved)):
        return loss()
