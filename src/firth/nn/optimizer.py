"""AdamW, with gradient clipping, for a network whose tables are updated a few rows at a time."""

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from firth.nn.runtime import layers_of
from firth.nn.table import Table

_MOMENTUM, _MEMORY, _EPSILON = 0.9, 0.999, 1e-8


class Adam:
    """It replaces `torch.optim`'s class, whose first step spends seconds importing a compiler."""

    def __init__(self, network: nn.Module, clip: float, decay: float = 0) -> None:
        self._layers, self._clip, self._decay = layers_of(network), clip, decay
        self._tables = {
            name: layer
            for name, layer in self._layers.items()
            if isinstance(layer, Table) and not (layer.frozen or layer.weight.requires_grad)
        }
        self._dense = {k: p for k, p in network.named_parameters() if p.requires_grad}
        self.layers = [name.rpartition(".")[0] for name in self._dense] + list(self._tables)
        weights = self._dense | {name: table.weight for name, table in self._tables.items()}
        self._means = {name: torch.zeros_like(w) for name, w in self._dense.items()}
        self._squares = {name: torch.zeros_like(w) for name, w in weights.items()}
        self._steps = torch.zeros(1)

    def state(self) -> dict[str, Tensor]:
        means = {f"mean/{name}": tensor for name, tensor in self._means.items()}
        squares = {f"square/{name}": tensor for name, tensor in self._squares.items()}
        return means | squares | {"steps": self._steps}

    @torch.no_grad()
    def step(self, rate: float) -> Tensor:
        """Apply and clear the gradients. Returns their sizes, one for each of `layers`."""
        used = [table.collect() for table in self._tables.values()]
        weights: list[Tensor] = list(self._dense.values())
        dense = [torch.zeros_like(w) if w.grad is None else w.grad for w in weights]
        gradients = dense + [gradient for _, gradient in used]
        sizes = torch.stack([torch.linalg.vector_norm(gradient) for gradient in gradients])
        if (size := float(torch.linalg.vector_norm(sizes))) > self._clip:
            for gradient in gradients:
                gradient.mul_(self._clip / size)
        steps = float(self._steps.add_(1))
        if weights:
            self._update(weights, dense, rate)
        rate *= (1 - _MEMORY**steps) ** 0.5
        # Rows have no momentum, which for a rare row would only replay a stale gradient.
        for (name, table), (rows, gradient) in zip(self._tables.items(), used, strict=True):
            square = self._squares[name].index_select(0, rows).mul_(_MEMORY)
            square.addcmul_(gradient, gradient, value=1 - _MEMORY)
            self._squares[name].index_copy_(0, rows, square)
            change = gradient.div_(square.sqrt_().add_(_EPSILON))
            table.weight.index_add_(0, rows, change, alpha=-rate)
        return sizes

    def _update(self, weights: list[Tensor], gradients: list[Tensor], rate: float) -> None:
        means, squares = list(self._means.values()), [self._squares[k] for k in self._dense]
        # `adamw` counts the step itself, once for each weight.
        steps = list((self._steps - 1).to(weights[0].device).repeat(len(weights)))
        # Fused, it makes one pass over memory, which for a transformer is four times as fast.
        adamw(
            weights, gradients, means, squares, [], steps, fused=True, lr=rate, beta1=_MOMENTUM,
            beta2=_MEMORY, weight_decay=self._decay, eps=_EPSILON, amsgrad=False, maximize=False,
        )  # fmt: skip
        for weight in weights:
            weight.grad = None
