"""Skip-thought's network: a sentence's vector, from which two decoders write its neighbours."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from firth.nn.blocks import Dropout, mask_of, recurrent_layer
from firth.nn.networks import Reader
from firth.nn.softmax import Softmax
from firth.nn.writing import Written, framed
from firth.text.sequences import Batch, Sequences

_TOGETHER = 32  # neighbours decoded at once, of about one length, to save on padding
_BLANKED = 0.25  # of the words that a decoder reads, so that it leans on the sentence's vector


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
        sides = []
        for step in (-1, 1):
            found = np.flatnonzero(self.has_neighbour(rows, step))
            sides.append(Neighbours(found, self.sentences.padded(rows[found] + step)))
        return PassageBatch(self.sentences.padded(rows), *sides)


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


class Thinker(nn.Module):
    def __init__(self, reader: Reader, words: int, dim: int, hidden: int, dropout: float) -> None:
        super().__init__()
        self.reader, self.output = reader, Softmax(words + 1, dim)
        self.previous, self.next = (Decoder(reader.width, dim, hidden, dropout) for _ in range(2))

    def forward(self, batch: PassageBatch) -> Written:
        thoughts, written = self.reader(batch.sentences), {}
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
        return self.reader.words.context(self.reader.embed(batch.ids), mask)[mask][:, None]
