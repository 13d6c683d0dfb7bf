"""The student's networks, as they are trained."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from firth.nn.blocks import Filters, mask_of
from firth.nn.table import Table
from firth.text.sequences import Batch

_SHARPNESS = 10.0  # of the cosines, as the logits of an alignment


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


class AligningStudent(nn.Module):
    """The student of pairs. Its filters also see how well each word is matched in the other text.

    A row is two marked texts, end to end. The second column of its ids says which a word is in.
    """

    sharpness: Tensor

    def __init__(self, table: np.ndarray, filters: int, hidden: int, outputs: int) -> None:
        super().__init__()
        rows, dim = table.shape
        self.table = Table(rows, dim)
        self.table.start_from(np.arange(rows), table, frozen=False)
        self.filters, self.matches = Filters(dim, filters, 3), nn.Linear(dim + 3, filters, False)
        self.hidden = nn.Linear(2 * (dim + filters), hidden)
        self.output = nn.Linear(2 * (dim + filters) + hidden, outputs)
        self.register_buffer("sharpness", torch.tensor([_SHARPNESS]))

    def forward(self, batch: Batch) -> Tensor:
        mask = mask_of(batch.lengths, batch.ids.shape[1])
        words, sides = self.table(batch.ids[..., 0]) * mask[..., None], batch.ids[..., 1]
        across = (sides[:, :, None] != sides[:, None]) & mask[:, None]
        directions = functional.normalize(words, dim=2)
        cosines = directions @ directions.mT
        shares = (self.sharpness * cosines).masked_fill(~across, -1e9).softmax(2)
        around = functional.pad(cosines, (1, 1, 1, 1))
        # How unlike its match a word is; and the words before the two; and the words after.
        likeness = around[:, 1:-1, 1:-1], around[:, :-2, :-2], around[:, 2:, 2:]
        gaps = 1 - torch.stack([(shares * own).sum(2) for own in likeness], 2)
        filtered = self.filters(words) + self.matches(torch.cat([shares @ words, gaps], 2))
        parts = []
        for side in (0, 1):
            own = ((sides == side) & mask)[..., None]
            parts += [(words * (gaps[..., :1] * own)).sum(1), (filtered * own).amax(1).relu()]
        features = torch.cat(parts, 1)
        return self.output(torch.cat([features, self.hidden(features).relu()], 1))
