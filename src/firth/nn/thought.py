"""Skip-thought's network: a sentence's vector, from which two decoders write its neighbours."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from firth.nn.blocks import Dropout, Pool, Recurrent, mask_of, recurrent_layer
from firth.nn.decoding import Predictions, framed
from firth.nn.networks import Summary
from firth.nn.softmax import Softmax
from firth.text.sequences import Batch, Sequences

_TOGETHER = 32  # neighbours decoded at once, of about one length, to save on padding
_BLANKED = 0.25  # of the words that a decoder reads, so that it leans on the sentence's vector
_FORGOTTEN = 0.1  # of those that the encoder reads, so that an unknown one is nothing new


class Neighbours(NamedTuple):
    rows: np.ndarray  # the sentences of the batch that have this neighbour
    words: Batch


class PassageBatch(NamedTuple):
    sentences: Batch
    previous: Neighbours
    next: Neighbours


@dataclass(frozen=True)
class Passages:
    sentences: Sequences
    documents: np.ndarray  # of each sentence

    @property
    def lengths(self) -> np.ndarray:
        return self.sentences.lengths

    def has_neighbour(self, rows: np.ndarray, step: int) -> np.ndarray:
        return np.append(self.documents, -1)[rows + step] == self.documents[rows]

    def padded(self, rows: np.ndarray) -> PassageBatch:
        neighbours = []
        for step in (-1, 1):
            present = np.flatnonzero(self.has_neighbour(rows, step))
            neighbours.append(Neighbours(present, self.sentences.padded(rows[present] + step)))
        return PassageBatch(self.sentences.padded(rows), *neighbours)


class Decoder(nn.Module):
    """A GRU that starts from the sentence's vector, and sees it again at every step."""

    def __init__(self, thought: int, dim: int, hidden: int, dropout: float) -> None:
        super().__init__()
        self.start, self.reminder = nn.Linear(thought, hidden), nn.Linear(thought, 2 * dim)
        self.cell, self.projection = recurrent_layer("gru", dim, hidden), nn.Linear(hidden, dim)
        self.dropout = Dropout(dropout)

    def forward(self, thoughts: Tensor, words: Tensor) -> Tensor:
        if self.training:
            words = words * (torch.rand_like(words[..., :1]) >= _BLANKED)
        before, after = self.reminder(thoughts)[:, None].chunk(2, 2)
        states = self.cell(words + before, self.start(thoughts).tanh()[None])[0]
        return self.projection(self.dropout(states)) + after


class SkipThoughtNetwork(nn.Module):
    """The encoder and decoders share one table, which so learns enough from little text."""

    def __init__(self, words: int, added: int, dim: int, hidden: int, dropout: float) -> None:
        """`added` more words can be read, but not written."""
        super().__init__()
        self.output, self.dropout = Softmax(words + 1, dim), Dropout(dropout / 2)
        self.added = Softmax(added, dim) if added else None
        context = Recurrent(dim, hidden, "gru", 1, both=True)
        self.reader = Summary(context, Pool(context.width, "last"))
        self.previous, self.next = (Decoder(context.width, dim, hidden, dropout) for _ in range(2))

    def forward(self, batch: PassageBatch) -> Predictions:
        thoughts, written = self.reader(self._embed(batch.sentences), batch.sentences.lengths), {}
        for name in ("previous", "next"):
            if parts := list(self._write(getattr(self, name), thoughts, getattr(batch, name))):
                queries, targets = map(torch.cat, zip(*parts, strict=True))
                written[name] = queries, targets
        return written

    def _write(
        self, decoder: Decoder, thoughts: Tensor, neighbours: Neighbours
    ) -> Iterator[tuple[Tensor, Tensor]]:
        ids, lengths, *_ = neighbours.words
        for group in filter(len, lengths.argsort(stable=True).split(_TOGETHER)):
            longest = int(lengths[group[-1]])
            inputs, targets, mask = framed(ids[group, :longest, 0], lengths[group], self.output)
            queries = decoder(thoughts[neighbours.rows[group]], self.output.embed(inputs))
            yield queries[mask], targets[mask]

    def states(self, batch: Batch) -> Tensor:
        mask = mask_of(batch.lengths, batch.ids.shape[1])
        return self.reader.context(self._embed(batch), mask)[mask][:, None]

    def _embed(self, batch: Batch) -> Tensor:
        """An unknown word is zeros."""
        ids, edge = batch.ids[..., 0], len(self.output.weight) - 1
        vectors, known = self.output.embed(ids.clamp(max=edge)), ids > 0
        if self.added is not None:
            added = self.added.embed((ids - edge).clamp(min=0))
            vectors = torch.where(ids[..., None] >= edge, added, vectors)
        if self.training:
            known &= torch.rand(ids.shape, device=ids.device) >= _FORGOTTEN
        return self.dropout(vectors * known[..., None] / 2)
