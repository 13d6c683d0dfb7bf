"""Query-reduction networks (Seo et al. 2017). Their batches are those of `qa.memories`."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from firth.nn.blocks import mask_of
from firth.nn.memory import PLACES, Restarts, Shape
from firth.nn.table import Table

_SHUT = -30.0  # a gate's logit, for padding
_UPDATE, _GATES = 0, 3  # the other two are the reset gates, forward and backward


class QueryReduction(Restarts):
    """Each fact may rewrite the question, as far as its update gate opens.

    All layers share their weights. All but the last read both ways, and give the next a question
    for each fact. The recurrence is linear, so it is one matrix product, and no loop over facts.
    """

    def __init__(self, shape: Shape, restarts: int) -> None:
        super().__init__(shape, restarts)
        dim, spread = shape.dim, (3 / shape.dim) ** 0.5
        self.depths: Sequence[int] = [shape.hops] * restarts
        self.words = Table(shape.words, restarts * dim, spread, dense=shape.words < 300)
        self.places = Table(PLACES, restarts * dim, 0.0, dense=True)
        # The last row of these two is a bias.
        self.gates = Table(dim + 1, restarts * _GATES, spread, dense=True)
        self.reduce = Table(2 * dim + 1, restarts * dim, 0.8 * spread, dense=True)
        self.answers = Table(shape.answers, restarts * dim, spread, dense=True)

    @torch.no_grad()
    def start_as_matching(self, restart: int) -> None:
        """A gate then opens for a fact that shares the question's words, and passes that fact on.

        That finds chains of facts sooner, but is slower to learn anything else.
        """
        dim = self.shape.dim
        self.gates.weight[:dim, restart * _GATES + _UPDATE] += 1
        own = self.reduce.weight[:, restart * dim : (restart + 1) * dim].mul_(0.3)
        own[:dim] += torch.eye(dim, device=own.device)

    def read(self, batch: Any) -> tuple[Tensor, list[Tensor], Tensor]:
        """The attention is each layer's update gates."""
        dim, (ids, lengths, ranks, _) = self.shape.dim, batch.memories
        padding, sentences = ~mask_of(lengths, ids.shape[1]), self._sentences(batch.sentences)
        sentences, gates, reduce = map(
            self._each, (sentences, self.gates.weight, self.reduce.weight)
        )
        facts, question = _picked(sentences, ids), _picked(sentences, batch.questions[:, None])
        told = _picked(torch.baddbmm(reduce[:, -1:], sentences, reduce[:, :dim]), ids)
        query, opened = question, []
        for left in range(self.shape.hops, 0, -1):
            logits = _times(facts * query, gates[:, :-1]) + gates[:, None, -1:]
            update = (logits[..., _UPDATE] - self.shape.gate_bias).masked_fill(padding, _SHUT)
            reduced = (told + _times(query, reduce[:, dim:-1])).tanh()
            opened.append(functional.logsigmoid(update))
            kept = functional.logsigmoid(-update)
            if left > 1:
                given = opened[-1][..., None] + functional.logsigmoid(logits[..., 1:])
                query = _both_ways(given, kept) @ reduced
            if left > min(self.depths):  # a shallower restart has not begun yet
                begun = torch.tensor(self.depths, device=ids.device) >= left
                query = torch.where(begun[:, None, None, None], query, question)
        lasting = kept.sum(2, keepdim=True) - kept.cumsum(2)
        state = ((opened[-1] + lasting).exp()[:, :, None] @ reduced)[:, :, 0]
        return state @ self._each(self.answers.weight).mT, opened, ranks

    def _each(self, rows: Tensor) -> Tensor:
        """Reshape rows as restarts by rows by dimensions."""
        return rows.unflatten(1, (self.restarts, -1)).transpose(0, 1).contiguous()


def _both_ways(given: Tensor, kept: Tensor) -> Tensor:
    """Each fact's share in the state at each other, read forward plus read backward.

    Both arguments are logarithms: of what a fact gives in each direction, and of what it keeps.
    """
    after = kept.cumsum(2)
    before = after - kept
    forward = after[..., None] + (given[..., 0] - after)[:, :, None]
    backward = (given[..., 1] + before)[:, :, None] - before[..., None]
    return forward.clamp(_SHUT, 0).exp().tril() + backward.clamp(_SHUT, 0).exp().triu()


def _picked(rows: Tensor, ids: Tensor) -> Tensor:
    return rows.index_select(1, ids.flatten()).unflatten(1, ids.shape)


def _times(states: Tensor, matrices: Tensor) -> Tensor:
    return (states.flatten(1, 2) @ matrices).unflatten(1, states.shape[1:3])
