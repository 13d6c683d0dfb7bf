"""The student's network, as it is trained."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from firth.nn.blocks import Filters, mask_of
from firth.nn.table import Table
from firth.text.sequences import Batch


class ConvolutionalStudent(nn.Module):
    """Filters over three words, and the words' sum, under a hidden layer that can be skipped.

    Every text must have a mark at each end.
    """

    def __init__(self, table: np.ndarray, filters: int, hidden: int, outputs: int) -> None:
        super().__init__()
        rows, dim = table.shape
        self.table = Table(rows, dim)
        self.table.start_from(np.arange(rows), table, frozen=False)
        self.filters, self.hidden = Filters(dim, filters, 3), nn.Linear(dim + filters, hidden)
        self.output = nn.Linear(dim + filters + hidden, outputs)

    def forward(self, batch: Batch) -> Tensor:
        mask = mask_of(batch.lengths, batch.ids.shape[1])[..., None]
        words = self.table(batch.ids[..., 0]) * mask
        # The zero that is padded on rectifies, and gives a text with no words something to pool.
        filtered = functional.pad(self.filters(words)[:, 1:-1] * mask[:, 2:], (0, 0, 0, 1))
        features = torch.cat([words.sum(1) / batch.lengths[:, None] ** 0.5, filtered.amax(1)], 1)
        return self.output(torch.cat([features, self.hidden(features).relu()], 1))
