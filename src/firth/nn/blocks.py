"""The blocks of every network: embed, contextualize, pool, head.

States are rows by positions by `width`, and a mask is rows by positions, True up to each row's
length. No block lets what lies past that length reach a real position or a pooled vector.
"""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from firth.nn.table import Table

_CELLS = {"simple": nn.RNN, "lstm": nn.LSTM, "gru": nn.GRU}
_MIX_PACE = 5.0  # Adam moves any weight at one pace, and these few have far to go
_MIX_SIZE = 0.3  # about that of the embeddings beside it


def mask_of(lengths: Tensor, positions: int) -> Tensor:
    return torch.arange(positions, device=lengths.device) < lengths[:, None]


class Dropout(nn.Module):
    """Drops the same features at every position of a row, which needs far fewer random numbers."""

    def __init__(self, share: float) -> None:
        super().__init__()
        self.share = share

    def forward(self, states: Tensor) -> Tensor:
        if not (self.training and self.share):
            return states
        shape = (len(states), *[1] * (states.dim() - 2), states.shape[-1])
        return states * ((torch.rand(shape, device=states.device) >= self.share) / (1 - self.share))


class Mix(nn.Module):
    """A weighted sum of an encoder's layers, with learned weights (Peters et al. 2018)."""

    def __init__(self, layers: int, width: int, dropout: float) -> None:
        super().__init__()
        self.logits, self.scale = nn.Parameter(torch.zeros(layers)), nn.Parameter(torch.ones(1))
        self.dropout, self.width = Dropout(dropout), width

    def weights(self) -> Tensor:
        return (self.logits * _MIX_PACE).softmax(0)

    def forward(self, layers: Tensor) -> Tensor:
        alike = functional.layer_norm(layers, [self.width])
        return self.dropout((alike * (self.weights() * self.scale * _MIX_SIZE)[:, None]).sum(-2))


class Embed(nn.Module):
    """Each position's vector is the sum of those of its n-grams. An unknown one adds nothing."""

    def __init__(
        self, units: int, dim: int, dropout: float, *, forget: bool = True, spread: float = 0.05
    ) -> None:
        super().__init__()
        self.table, self.dropout, self.width = Table(units, dim, spread), Dropout(dropout / 2), dim
        # Whole units are dropped too, so that an unknown one is nothing new.
        self._forgotten, self._unmixed = forget * dropout / 5, 0.0
        self.mix: Mix | None = None

    def beside(self, mix: Mix) -> Self:
        """Put an encoder's vector after each position's own."""
        self.mix, self.width = mix, self.width + mix.width
        return self

    def forgetting(self, own: float, mixed: float) -> Self:
        """Dropping other shares of whole vectors in training: the table's, and the encoder's."""
        self._forgotten, self._unmixed = own, mixed
        return self

    def forward(self, ids: Tensor, context: Tensor | None = None) -> Tensor:
        known = ids > 0
        if self.training:
            known &= torch.rand(ids.shape, device=ids.device) >= self._forgotten
        vectors = self.table(ids) * known[..., None]
        vectors = self.dropout(vectors.squeeze(-2) if ids.shape[-1] == 1 else vectors.sum(-2))
        if self.mix is None:
            return vectors
        mixed = self.mix(context)
        if self.training and self._unmixed:
            mixed = mixed * (torch.rand_like(mixed[..., :1]) >= self._unmixed)
        return torch.cat([vectors, mixed], -1)


class Filters(nn.Linear):
    """A convolution as one matrix product, which on a CPU is much quicker than `Conv1d`."""

    def __init__(self, inputs: int, filters: int, span: int) -> None:
        super().__init__(inputs * span, filters)
        self._span = span

    def forward(self, states: Tensor) -> Tensor:
        span, positions = self._span, states.shape[1]
        padded = functional.pad(states, (0, 0, span // 2, span // 2))
        return super().forward(torch.cat([padded[:, i : i + positions] for i in range(span)], 2))


class Convolutions(nn.Module):
    """Filters of several widths side by side. Each layer after the first adds to its input."""

    def __init__(
        self, inputs: int, filters: int | Sequence[int], widths: Sequence[int], layers: int
    ) -> None:
        super().__init__()
        counts = [filters] * len(widths) if isinstance(filters, int) else filters
        self.width = sum(counts)
        self.layers = nn.ModuleList(
            nn.ModuleList(Filters(size, *bank) for bank in zip(counts, widths, strict=True))
            for size in [inputs] + [self.width] * (layers - 1)
        )

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        bank: Any
        for depth, bank in enumerate(self.layers):
            inputs = states * mask[..., None]
            outputs = torch.cat([filters(inputs) for filters in bank], 2).relu()
            states = states + outputs if depth else outputs
        return states


class Highway(nn.Linear):
    """A gate chooses between a new vector and the old one, at first mostly the old."""

    def __init__(self, width: int) -> None:
        super().__init__(width, 2 * width)

    def forward(self, vectors: Tensor) -> Tensor:
        new, gate = super().forward(vectors).chunk(2, -1)
        return vectors.lerp(new.relu(), (gate - 2).sigmoid())


def reverser(mask: Tensor) -> Callable[[Tensor], Tensor]:
    """Reverses each row of states within its own length."""
    rows, positions = mask.shape
    steps = torch.arange(positions, device=mask.device)
    mirrored = torch.where(mask, mask.sum(1, keepdim=True) - 1 - steps, steps)
    order = (mirrored + positions * torch.arange(rows, device=mask.device)[:, None]).flatten()
    return lambda states: states.flatten(0, 1).index_select(0, order).view(rows, positions, -1)


def recurrent_layer(
    cell: str, inputs: int, hidden: int, memory: int = 2, projection: int = 0
) -> nn.RNNBase:
    """An LSTM starts by remembering for up to `memory` steps (Tallec and Ollivier 2018)."""
    projected = {"proj_size": projection} if projection else {}
    layer: Any = _CELLS[cell](inputs, hidden, batch_first=True, **projected)
    if cell != "simple" and not layer.bias_ih_l0.is_meta:
        with torch.no_grad():
            keep = torch.empty(hidden).uniform_(0, math.log(memory))
            layer.bias_ih_l0[hidden : 2 * hidden] = keep  # the forget gate, or a GRU's update gate
            if cell == "lstm":
                layer.bias_ih_l0[:hidden] = -keep
    return layer


class Recurrent(nn.Module):
    """Layers of a cell, read forward, and perhaps backward too.

    Each row is reversed within its own length, so padding comes last in both directions. That is
    as exact as packing the rows, and leaves PyTorch its fast kernels.
    """

    def __init__(self, inputs: int, hidden: int, cell: str, layers: int, both: bool) -> None:
        super().__init__()
        self.width = hidden * (1 + both)
        sizes = [inputs] + [self.width] * (layers - 1)
        self.forwards = nn.ModuleList(recurrent_layer(cell, size, hidden) for size in sizes)
        self.backwards = nn.ModuleList(recurrent_layer(cell, s, hidden) for s in sizes * both)

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        reverse = reverser(mask)
        for depth, forwards in enumerate(self.forwards):
            parts = [forwards(states)[0]]
            if self.backwards:
                parts.append(reverse(self.backwards[depth](reverse(states))[0]))
            states = torch.cat(parts, 2)
        return states


class Pool(nn.Module):
    """`max` or `mean` over the positions; or `last`, where each direction ends its reading."""

    def __init__(self, inputs: int, how: str, forward_width: int | None = None) -> None:
        super().__init__()
        self.width, self._how, self._split = inputs, how, forward_width or inputs

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        if self._how == "max":
            return states.masked_fill(~mask[..., None], -math.inf).max(1).values
        if self._how == "mean":
            return (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
        last = states[torch.arange(len(states), device=mask.device), mask.sum(1) - 1]
        return torch.cat([last[:, : self._split], states[:, 0, self._split :]], 1)


class AttentionPool(nn.Module):
    """A mean, weighted by how well each position answers a learned query."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.width, inner = inputs, max(inputs // 2, 1)
        self.key, self.query = nn.Linear(inputs, inner), nn.Linear(inner, 1, bias=False)

    def attention(self, states: Tensor, mask: Tensor) -> Tensor:
        scores = self.query(self.key(states).tanh())[..., 0]
        return scores.masked_fill(~mask, -math.inf).softmax(1)

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        return (self.attention(states, mask)[:, None] @ states)[:, 0]


class Concatenation(nn.Module):
    """The states of a fixed number of positions, side by side."""

    def __init__(self, inputs: int, positions: int) -> None:
        super().__init__()
        self.width = inputs * positions

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        flat = (states * mask[..., None]).flatten(1)
        return functional.pad(flat, (0, self.width - flat.shape[1]))


class Head(nn.Module):
    """Hidden layers, if any, and then a score for each question."""

    def __init__(
        self, inputs: int, hidden: Sequence[int], outputs: int, activation: Any, dropout: float
    ) -> None:
        super().__init__()
        sizes = [inputs, *hidden]
        self.hidden = nn.ModuleList(nn.Linear(a, b) for a, b in pairwise(sizes))
        self.dropout, self.output = Dropout(dropout), nn.Linear(sizes[-1], outputs)
        self._activation = getattr(torch, activation)
        layer: Any
        for layer in self.hidden:
            # PyTorch's own start shrinks the signal at each layer, which stalls a deep stack.
            nn.init.kaiming_uniform_(layer.weight, nonlinearity=activation)

    def forward(self, vectors: Tensor) -> Tensor:
        vectors = self.dropout(vectors)
        for layer in self.hidden:
            vectors = self._activation(layer(vectors))
        return self.output(vectors)
