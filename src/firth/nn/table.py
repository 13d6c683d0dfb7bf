"""A table of embeddings, of which a training step costs only the rows that it uses."""

import numpy as np
import torch
from torch import Tensor, nn


class Table(nn.Module):
    """Gradients go to copies of the rows in use, which the optimizer collects.

    PyTorch's sparse gradients would do the same, but more slowly, and not on every device.
    """

    def __init__(self, rows: int, dim: int, spread: float = 0.05, *, dense: bool = False) -> None:
        """A `dense` one is an ordinary parameter, which is quicker if most rows are always used."""
        super().__init__()
        self.weight = nn.Parameter(torch.empty(rows, dim).uniform_(-spread, spread), dense)
        self.dim, self.frozen = dim, False
        self._lent: list[tuple[Tensor, Tensor]] = []

    def start_from(self, rows: np.ndarray, vectors: np.ndarray, *, frozen: bool) -> None:
        device = self.weight.device
        self.weight[torch.from_numpy(rows).to(device)] = torch.from_numpy(vectors).to(device)
        self.frozen = frozen

    def forward(self, ids: Tensor) -> Tensor:
        return nn.functional.embedding(*self.rows_for(ids))

    def rows_for(self, ids: Tensor) -> tuple[Tensor, Tensor]:
        """Ids, and the matrix in which to look them up."""
        if self.frozen or self.weight.requires_grad or not torch.is_grad_enabled():
            return ids, self.weight
        distinct, places = ids.unique(return_inverse=True)
        rows = self.weight.index_select(0, distinct).requires_grad_()
        self._lent.append((distinct, rows))
        return places, rows

    def collect(self) -> tuple[Tensor, Tensor]:
        """The distinct rows used since the last call, and their gradients."""
        lent, self._lent = [(i, r.grad) for i, r in self._lent if r.grad is not None], []
        if len(lent) == 1:
            return lent[0]
        ids = [self.weight.new_zeros(0, dtype=torch.long), *(ids for ids, _ in lent)]
        distinct, places = torch.cat(ids).unique(return_inverse=True)
        total = self.weight.new_zeros(len(distinct), self.dim)
        # One part at a time: no row comes twice in it, so a GPU adds in a fixed order.
        for part, (_, gradient) in zip(places.split([len(i) for i, _ in lent]), lent, strict=False):
            total.index_add_(0, part, gradient)
        return distinct, total
