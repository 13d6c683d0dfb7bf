"""Blocks put together. Each reader turns a batch of texts into a vector for each."""

from typing import Any

import torch
from torch import Tensor, nn

from firth.nn.blocks import Embed, mask_of
from firth.nn.table import Table
from firth.text.sequences import Batch

_SENTENCES_AT_ONCE = 128


class Summary(nn.Module):
    """Contextualize, if there is a block for it, and pool."""

    def __init__(self, context: Any, pool: Any) -> None:
        super().__init__()
        self.context, self.pool, self.width = context, pool, pool.width

    def forward(self, states: Tensor, lengths: Tensor) -> Tensor:
        return self.pool(*self._read(states, lengths))

    def attention(self, states: Tensor, lengths: Tensor) -> Tensor:
        return self.pool.attention(*self._read(states, lengths))

    def _read(self, states: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        mask = mask_of(lengths, states.shape[1])
        return states if self.context is None else self.context(states, mask), mask


class Reader(nn.Module):
    def __init__(self, embed: Embed, context: Any, pool: Any) -> None:
        super().__init__()
        self.embed, self.words, self.width = embed, Summary(context, pool), pool.width

    def forward(self, batch: Batch) -> Tensor:
        return self.words(self.embed(batch.ids, batch.context), batch.lengths)

    def attention(self, batch: Batch) -> list[tuple[float, list[float]]]:
        """Take one text as one sentence, and give its weight and that of each of its units."""
        states = self.embed(batch.ids, batch.context)
        return [(1.0, self.words.attention(states, batch.lengths)[0].tolist())]


class HierarchicalReader(nn.Module):
    """Units to sentences to a document. A batch's values are 1 where a sentence starts."""

    def __init__(self, embed: Embed, words: Summary, sentences: Summary) -> None:
        super().__init__()
        self.embed, self.words, self.sentences = embed, words, sentences
        self.width = sentences.width

    def forward(self, batch: Batch) -> Tensor:
        (ids, lengths, _, context), counts = self._sentences(batch)
        order, vectors = lengths.argsort(stable=True), []
        for group in order.split(_SENTENCES_AT_ONCE):  # of about one length, to save on padding
            part = group, slice(int(lengths[group[-1]]))
            states = self.embed(ids[part], None if context is None else context[part])
            vectors.append(self.words(states, lengths[group]))
        return self.sentences(padded(torch.cat(vectors)[order.argsort()], counts), counts)

    def attention(self, batch: Batch) -> list[tuple[float, list[float]]]:
        """Give the weight of each sentence of one text, and of each unit within its sentence."""
        (ids, lengths, _, context), counts = self._sentences(batch)
        states = self.embed(ids, context)
        outer = self.sentences.attention(self.words(states, lengths)[None], counts)[0].tolist()
        inner = zip(self.words.attention(states, lengths).tolist(), lengths.tolist(), strict=True)
        return [(weight, row[:size]) for weight, (row, size) in zip(outer, inner, strict=True)]

    @staticmethod
    def _sentences(batch: Batch) -> tuple[Batch, Tensor]:
        """A row for every sentence, and how many sentences each text has."""
        starts, real = batch.values > 0, mask_of(batch.lengths, batch.ids.shape[1])
        starts[:, 0] = True
        lengths = (starts[real].cumsum(0) - 1).bincount()
        context = None if batch.context is None else padded(batch.context[real], lengths)
        return Batch(padded(batch.ids[real], lengths), lengths, None, context), starts.sum(1)


class BagReader(nn.Module):
    """A first layer over sparse features, whose values come with the batch."""

    uses_embedding_bag = True

    def __init__(self, features: int, width: int, activation: str, dropout: float) -> None:
        super().__init__()
        self.table, self.width = Table(features, width, 0.01), width
        self._activation, self._dropout = getattr(torch, activation), dropout

    def forward(self, batch: Batch) -> Tensor:
        values = batch.values
        if self.training:
            values = values * (torch.rand_like(values) >= self._dropout) / (1 - self._dropout)
        ids, rows = self.table.rows_for(batch.ids[..., 0])
        sums = nn.functional.embedding_bag(ids, rows, mode="sum", per_sample_weights=values)
        return self._activation(sums)


class Scorer(nn.Module):
    def __init__(self, reader: Any, head: Any) -> None:
        super().__init__()
        self.reader, self.head = reader, head

    def forward(self, batch: Batch) -> Tensor:
        return self.head(self.reader(batch))


def padded(flat: Tensor, lengths: Tensor) -> Tensor:
    """Runs of these lengths, as rows."""
    mask = mask_of(lengths, max(int(lengths.max()), 1))
    rows = flat.new_zeros(*mask.shape, *flat.shape[1:])
    rows[mask] = flat
    return rows
