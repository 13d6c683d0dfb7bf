"""ELMo's network: each word from its letters, under a language model in each direction."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from firth.nn.blocks import (
    Convolutions,
    Dropout,
    Embed,
    Highway,
    Pool,
    mask_of,
    recurrent_layer,
    reverser,
)
from firth.nn.decoding import Predictions, framed
from firth.nn.networks import Reader
from firth.nn.softmax import Softmax
from firth.text.words import SpelledBatch

_LETTER_DIM = 16


class Speller(nn.Module):
    """A character CNN with highway layers (Kim et al. 2016)."""

    def __init__(self, letters: int, filters: Sequence[int], highways: int, dim: int) -> None:
        super().__init__()
        bank = Convolutions(_LETTER_DIM, filters, range(1, len(filters) + 1), 1)
        letter = Embed(letters, _LETTER_DIM, 0, spread=1)
        self.letters = Reader(letter, bank, Pool(bank.width, "max"))
        self.highways = nn.Sequential(*(Highway(bank.width) for _ in range(highways)))
        self.projection, self.norm = nn.Linear(bank.width, dim), nn.LayerNorm(dim)

    def forward(self, batch: SpelledBatch) -> Tensor:
        vectors = self.norm(self.projection(self.highways(self.letters(batch.spellings))))
        return functional.embedding(batch.words.ids[..., 1], vectors)


class Direction(nn.Module):
    """LSTM layers that read one way, from an edge. Each after the first adds to its input."""

    def __init__(self, dim: int, hidden: int, layers: int, dropout: float) -> None:
        super().__init__()
        self.edge, self.dropout = nn.Parameter(torch.zeros(1, 1, dim)), Dropout(dropout)
        self.cells = nn.ModuleList(
            recurrent_layer("lstm", dim, hidden, 8, projection=dim if hidden > dim else 0)
            for _ in range(layers)
        )

    def forward(self, words: Tensor) -> list[Tensor]:
        """Each layer's states: after the edge, and then after each word."""
        states, layers = torch.cat([self.edge.expand(len(words), -1, -1), words], 1), []
        for depth, cell in enumerate(self.cells):
            outputs = cell(self.dropout(states))[0]
            states = states + outputs if depth else outputs
            layers.append(states)
        return layers


class TwoWayPredictor(nn.Module):
    """The directions share the speller and the output, and never see each other's states."""

    def __init__(
        self, speller: Speller, words: int, dim: int, hidden: int, layers: int, dropout: float
    ) -> None:
        super().__init__()
        self.speller, self.dropout = speller, Dropout(dropout)
        self.forwards = Direction(dim, hidden, layers, dropout)
        self.backwards = Direction(dim, hidden, layers, dropout)
        self.output = Softmax(words + 1, dim)

    def forward(self, batch: SpelledBatch) -> Predictions:
        words, (ids, lengths, *_) = self.speller(batch), batch.words
        reverse, written = reverser(mask_of(lengths, ids.shape[1])), {}
        for name, direction, inputs, order in (
            ("forward", self.forwards, words, ids),
            ("backward", self.backwards, reverse(words), reverse(ids)),
        ):
            _, targets, mask = framed(order[..., 0], lengths, self.output)
            written[name] = self.dropout(direction(inputs)[-1])[mask], targets[mask]
        return written

    def states(self, batch: SpelledBatch) -> Tensor:
        """Words by layers by both directions' states, the spelling first; each scaled alike."""
        words = self.speller(batch)
        mask = mask_of(batch.words.lengths, words.shape[1])
        reverse = reverser(mask)
        ahead = [words, *(states[:, 1:] for states in self.forwards(words))]
        behind = [words, *(reverse(states[:, 1:]) for states in self.backwards(reverse(words)))]
        both = torch.stack([torch.stack([s[mask] for s in side], 1) for side in (ahead, behind)], 2)
        return functional.layer_norm(both, both.shape[-1:]).flatten(2)
