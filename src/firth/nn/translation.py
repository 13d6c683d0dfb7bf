"""An LSTM translator with attention (Luong et al. 2015), and its beam search."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from firth.nn.blocks import Dropout, Embed, Recurrent, mask_of, recurrent_layer
from firth.nn.decoding import Predictions, framed
from firth.nn.softmax import Softmax
from firth.text.sequences import Batch, Sequences

_GAIN = 3.0  # brings embeddings, given or not, to about the size of the states beside them


class PairBatch(NamedTuple):
    sources: Batch
    targets: Batch


@dataclass(frozen=True)
class Pairs:
    sources: Sequences
    targets: Sequences

    @property
    def lengths(self) -> np.ndarray:
        return np.maximum(self.sources.lengths, self.targets.lengths)

    def padded(self, rows: np.ndarray) -> PairBatch:
        return PairBatch(self.sources.padded(rows), self.targets.padded(rows))


class Translator(nn.Module):
    """Attention is not fed back to the decoder, so a whole sentence trains in one fast call."""

    def __init__(self, embed: Embed, words: int, hidden: int, layers: int, dropout: float) -> None:
        super().__init__()
        self.embed, width = embed, 2 * hidden
        self.encoder = Recurrent(embed.width, hidden, "lstm", layers, both=True)
        self.shortcut, self.start = nn.Linear(embed.width, width), nn.Linear(width, width)
        self.decoder = recurrent_layer("lstm", width, width)
        self.query, self.join = nn.Linear(width, width, bias=False), nn.Linear(2 * width, width)
        self.dropout, self.output = Dropout(dropout), Softmax(words + 1, width)

    def forward(self, batch: PairBatch) -> Predictions:
        inputs, targets, mask = framed(
            batch.targets.ids[..., 0], batch.targets.lengths, self.output
        )
        queries, *_ = self._write(inputs, *self._memory(batch.sources))
        return {"translation": (queries[mask], targets[mask])}

    def states(self, batch: Batch) -> Tensor:
        """Each word's vector, joined to the encoder's state there."""
        words, states, mask = self._read(batch)
        return torch.cat([words, states], 2)[mask][:, None]

    def translate(self, batch: Batch, beam: int, barred: list[int]) -> list[list[int]]:
        """Return each sentence's words by id, using none that are `barred`.

        An unknown word is minus its source word's position.
        """
        memory, mask, state = self._memory(batch)
        rows, edge = len(mask), len(self.output.weight) - 1
        own = torch.arange(rows, device=mask.device).repeat_interleave(beam)
        memory, mask, state = memory[own], mask[own], tuple(part[:, own] for part in state)
        limits, words = 2 * batch.lengths[own] + 10, torch.full_like(own, edge)
        totals = memory.new_tensor([0] + [-math.inf] * (beam - 1)).repeat(rows)
        written, done = own.new_zeros(len(own), 0), torch.zeros_like(mask[:, 0])
        only_edge = torch.where(torch.arange(edge + 1, device=own.device) == edge, 0, -math.inf)
        bars = own.new_tensor(barred)
        while not done.all():
            queries, attention, state = self._write(words[:, None], memory, mask, state)
            logs = self.output.scores(queries[:, 0]).log_softmax(1)
            logs[:, bars] = -math.inf
            if not written.shape[1]:
                logs[:, edge] = -math.inf
            logs[written.shape[1] >= limits] += only_edge
            logs[done] = only_edge
            totals, best = (totals[:, None] + logs).view(rows, -1).topk(beam)
            totals, best = totals.flatten(), best.flatten()
            parents, words = own * beam + best // (edge + 1), best % (edge + 1)
            chosen = torch.where(words > 0, words, -attention[parents, 0].argmax(1))
            written = torch.cat([written[parents], chosen[:, None]], 1)
            state = tuple(part[:, parents] for part in state)
            done = (words == edge) | totals.isinf()
        # By the mean for a word, since the total would favour the shortest.
        winners = (totals / ((written != edge).sum(1) + 1)).view(rows, beam).argmax(1)
        best_rows = written[own[::beam] * beam + winners].tolist()
        return [[word for word in row if word != edge] for row in best_rows]

    def _read(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        words, mask = self.embed(batch.ids) * _GAIN, mask_of(batch.lengths, batch.ids.shape[1])
        return words, self.encoder(words, mask), mask

    def _memory(self, batch: Batch) -> tuple[Tensor, Tensor, Any]:
        """What the decoder attends to, its mask, and the state that the decoder starts from."""
        words, states, mask = self._read(batch)
        memory = self.dropout(states + self.shortcut(words))
        start = self.start((memory * mask[..., None]).sum(1) / batch.lengths[:, None])[None]
        return memory, mask, (start.tanh(), start)

    def _write(
        self, inputs: Tensor, memory: Tensor, mask: Tensor, state: Any
    ) -> tuple[Tensor, Tensor, Any]:
        states, state = self.decoder(self.dropout(self.output.embed(inputs)), state)
        scores = self.query(states) @ memory.transpose(1, 2) / memory.shape[2] ** 0.25
        attention = scores.masked_fill(~mask[:, None], -math.inf).softmax(2)
        joined = self.join(torch.cat([states, attention @ memory], 2)).tanh()
        return self.dropout(joined), attention, state
