"""A tagger that reads each word's spelling as well as its embedding, and teaching it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from firth.nn.blocks import Convolutions, Embed, Head, Pool, Recurrent, mask_of
from firth.nn.labelling import by_word
from firth.nn.networks import Reader
from firth.nn.runtime import device_of, placed
from firth.text.sequences import Sequences, shuffled_batches
from firth.text.words import Spelled, SpelledBatch

_LETTER_DIM, _LETTER_FILTERS = 24, 32


class SpellingTagger(nn.Module):
    def __init__(self, embed: Embed, letters: int, hidden: int, tags: int, dropout: float) -> None:
        super().__init__()
        filters = Convolutions(_LETTER_DIM, _LETTER_FILTERS, [2, 4], 1)
        letter = Embed(letters, _LETTER_DIM, dropout / 4, forget=False, spread=0.5)
        self.embed, self.spelling = embed, Reader(letter, filters, Pool(filters.width, "max"))
        self.context = Recurrent(embed.width + filters.width, hidden, "lstm", 1, both=True)
        self.head = Head(self.context.width, [], tags, "relu", dropout)

    def forward(self, batch: SpelledBatch) -> Tensor:
        """Scores for every word of the batch, a sentence after a sentence."""
        ids, mask = batch.words.ids, mask_of(batch.words.lengths, batch.words.ids.shape[1])
        spelled = functional.embedding(ids[..., 1], self.spelling(batch.spellings))
        states = torch.cat([self.embed(ids[..., :1], batch.words.context), spelled], 2)
        return self.head(self.context(states, mask))[mask]


def token_scores(network: Any, texts: Spelled, rows: np.ndarray) -> np.ndarray:
    """Score the words of these sentences, in the order of the text."""
    scores = np.empty((texts.lengths[rows].sum(), network.head.output.out_features), np.float32)
    return by_word(network, lambda batch: network(batch).log_softmax(1), texts, scores, rows)


@dataclass(frozen=True)
class Tagging:
    texts: Spelled
    gold: Sequences  # with -1 for a word that has no tag
    rows: np.ndarray  # to train on
    held: np.ndarray
    batch_size: int

    @property
    def steps(self) -> int:
        return -(-len(self.rows) // self.batch_size)

    def losses(self, network: Any, random: np.random.Generator) -> Iterator[Tensor]:
        device = device_of(network)
        for rows in shuffled_batches(self.gold.lengths, self.rows, self.batch_size, random):
            scores = network(placed(self.texts.padded(rows), device))
            tags = torch.from_numpy(self._tags(rows)).to(device)
            yield functional.cross_entropy(scores, tags, ignore_index=-1)

    def held_out(self, network: Any) -> dict[str, float] | None:
        if not len(self.held):
            return None
        scores, tags = token_scores(network, self.texts, self.held), self._tags(self.held)
        scores, tags = scores[tags >= 0], tags[tags >= 0]
        loss = -scores[np.arange(len(tags)), tags].mean()
        return {"loss": float(loss), "accuracy": float((scores.argmax(axis=1) == tags).mean())}

    def _tags(self, rows: np.ndarray) -> np.ndarray:
        ids, lengths, *_ = self.gold.padded(rows)
        return ids[..., 0][np.arange(ids.shape[1]) < lengths[:, None]]
