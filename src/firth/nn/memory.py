"""Networks that answer a question about a story. Their batches are those of `qa.memories`."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from firth.nn.blocks import Embed, Head, Pool, Recurrent, mask_of
from firth.nn.networks import Summary, padded
from firth.nn.runtime import device_of, placed
from firth.nn.table import Table
from firth.text.sequences import shuffled_batches, sorted_batches

_SPREAD = 0.17  # of a uniform start, whose deviation is then the paper's 0.1
_RARE = 8  # a word seen so many times is left out of half its steps
_COMMON = 30  # and one seen so many times, never
PLACES = 16  # of a sentence, that may have weights of their own


class RecurrentReader(nn.Module):
    """The story's words, and the question's, each through a recurrent network; then joined."""

    def __init__(
        self, words: int, answers: int, dim: int, hidden: int, cell: str, dropout: float
    ) -> None:
        super().__init__()
        self.embed = Embed(words, dim, dropout, forget=False, spread=1.0)
        self.story, self.question = (
            Summary(Recurrent(dim, hidden, cell, 1, both=False), Pool(hidden, "last"))
            for _ in range(2)
        )
        self.head = Head(2 * hidden, [2 * hidden], answers, "relu", dropout)

    def forward(self, batch: Any) -> Tensor:
        (ids, lengths, *_), memories = batch.sentences, batch.memories
        sizes = lengths[memories.ids] * mask_of(memories.lengths, memories.ids.shape[1])
        words = ids[memories.ids][torch.arange(ids.shape[1], device=ids.device) < sizes[..., None]]
        story = self.story(self.embed(padded(words, sizes.sum(1))), sizes.sum(1))
        question = self.question(self.embed(ids[batch.questions]), lengths[batch.questions])
        return self.head(torch.cat([story, question], 1))


@dataclass(frozen=True)
class Shape:
    words: int
    answers: int  # which are the words with the first ids
    dim: int
    hops: int
    adjacent: bool = True  # each hop's values are the next one's keys; or else all hops share both
    positions: str = "learned"
    times: int = 0  # how many ages a memory can have; 0 for no temporal encoding
    empties: float = 0
    gate_bias: float = 0  # taken from the logits of a query-reduction network's update gates


class Restarts(nn.Module):
    """Several restarts of a network, side by side.

    A step of one small network is nearly all overhead, so ten cost little more than one. Every
    weight's row holds each restart's in turn, and no restart sees another.
    """

    uses_embedding_bag = True
    words: Table
    places: Table

    def __init__(self, shape: Shape, restarts: int) -> None:
        super().__init__()
        self.shape, self.restarts = shape, restarts

    def forward(self, batch: Any) -> Tensor:
        """Score the answers, in a network of one restart."""
        return self.read(batch)[0][0]

    @abstractmethod
    def read(self, batch: Any) -> tuple[Tensor, list[Tensor], Tensor]:
        """Scores, each hop's attention as logarithms, and the ranks of the supporting facts.

        The first two are restarts by stories by answers, or by memories.
        """

    def _sentences(self, batch: Any) -> Tensor:
        ids, dim = batch.ids[..., 0], self.shape.dim
        places, known = torch.arange(ids.shape[1], device=ids.device), (ids > 0).float()
        if self.shape.positions == "learned":
            pairs, ids = (ids * PLACES + places.clamp(max=PLACES - 1)).unique(return_inverse=True)
            rows = self.words(pairs // PLACES) * (1 + self.places(pairs % PLACES))
        else:
            ids, rows = self.words.rows_for(ids)
        plain = functional.embedding_bag(ids, rows, mode="sum", per_sample_weights=known)
        if self.shape.positions == "none":
            return plain
        # The paper's position encoding, centred on 1 as in its code: 1 + 4 * along * across.
        along = ((places + 0.5) / batch.lengths[:, None] - 0.5) * known
        across = (torch.arange(rows.shape[1], device=ids.device) % dim + 0.5) / dim - 0.5
        tilted = functional.embedding_bag(ids, rows, mode="sum", per_sample_weights=along)
        return plain.addcmul(across, tilted, value=4)

    def only(self, restart: int) -> Self:
        network = type(self)(self.shape, 1).to(device_of(self))
        network.load_state_dict(
            {
                name: weights.unflatten(1, (self.restarts, -1))[:, restart]
                for name, weights in self.state_dict().items()
            }
        )
        return network.eval()


class MemoryNetwork(Restarts):
    """An end-to-end memory network (Sukhbaatar et al. 2015)."""

    def __init__(self, shape: Shape, restarts: int) -> None:
        super().__init__(shape, restarts)
        self.linear = False
        # With shared layers, the tables are keys, values, the question's and the answers'.
        self._tables = shape.hops + 1 if shape.adjacent else 4
        width = restarts * self._tables * shape.dim
        self.words = Table(shape.words, width, _SPREAD, dense=shape.words < 300)
        if shape.times:
            self.times = Table(shape.times, width, _SPREAD, dense=True)
        if shape.positions == "learned":
            self.places = Table(PLACES, width, 0.0, dense=True)
        if not shape.adjacent:
            self.update = Table(shape.dim, restarts * shape.dim, _SPREAD, dense=True)

    def read(self, batch: Any) -> tuple[Tensor, list[Tensor], Tensor]:
        """A memory is a sentence plus an age, and is never built.

        Each story's state meets every distinct sentence and age in one matrix product, and its own
        are picked from the result.
        """
        shape, (ids, lengths, ranks, _) = self.shape, batch.memories
        if self.training and shape.empties:
            ids, lengths, ranks = _with_empties(ids, lengths, ranks, shape.empties)
        mask, rows, parts = mask_of(lengths, ids.shape[1]), self._sentences(batch.sentences), [ids]
        if shape.times:
            ages = lengths[:, None] - 1 - torch.arange(ids.shape[1], device=ids.device)
            parts.append(len(rows) + ages.clamp(0, shape.times - 1))
            rows = torch.cat([rows, self.times.weight[: ids.shape[1]]])
        picks, tables = torch.cat(parts, 1).expand(self.restarts, -1, -1), self._split(rows)
        state, attention = tables[0 if shape.adjacent else 2][:, batch.questions], []
        for hop in range(shape.hops):
            keys, values = tables[hop : hop + 2] if shape.adjacent else tables[:2]
            matches = state @ keys.mT
            scores = matches.gather(2, picks).unflatten(2, (len(parts), -1)).sum(2)
            # One more memory, of nothing, lets a hop tell that no fact matches.
            rivals = functional.pad(scores.masked_fill(~mask, -math.inf), (0, 1))
            attention.append(rivals.log_softmax(2)[..., :-1])
            shares = scores * mask if self.linear else attention[-1].exp()
            totals = torch.zeros_like(matches).scatter_add(2, picks, shares.tile(len(parts)))
            if not shape.adjacent:
                state = state + state @ self.update.weight.unflatten(1, (-1, shape.dim)).transpose(
                    0, 1
                )
            state = state + totals @ values
        answers = self._split(self.words(torch.arange(shape.answers, device=ids.device) + 1))[-1]
        return state @ answers.mT, attention, ranks

    def _split(self, rows: Tensor) -> tuple[Tensor, ...]:
        """Each table's part, as restarts by rows by dimensions."""
        parts = rows.unflatten(1, (self.restarts, self._tables, self.shape.dim))
        return parts.permute(2, 1, 0, 3).contiguous().unbind()


def _with_empties(ids: Tensor, lengths: Tensor, ranks: Tensor, share: float) -> Any:
    """Empty memories here and there, so that the exact age of a fact is not learned by heart."""
    mask = mask_of(lengths, ids.shape[1])
    gaps = (torch.rand(ids.shape, device=ids.device) < share) * mask  # each after its fact
    lengths = lengths + gaps.sum(1)
    places = ((1 + gaps).cumsum(1) - 1 - gaps.long()) * mask
    empty = ids.new_zeros(len(ids), int(lengths.max()))
    spread = (empty.to(part.dtype).scatter_add(1, places, part * mask) for part in (ids, ranks))
    return next(spread), lengths, next(spread)


@dataclass(frozen=True)
class Answering:
    """An objective in which every restart learns from the same batches."""

    stories: Any
    answers: np.ndarray
    weights: np.ndarray
    rows: np.ndarray  # to train on
    held: np.ndarray
    batch_size: int
    supervised: bool

    @property
    def steps(self) -> int:
        return -(-len(self.rows) // self.batch_size)

    def losses(self, network: Restarts, random: np.random.Generator) -> Iterator[Tensor]:
        device = device_of(network)
        answers, weights = (
            torch.from_numpy(a).to(device) for a in (self.answers, self.weights.astype(np.float32))
        )
        for rows in shuffled_batches(self.stories.lengths, self.rows, self.batch_size, random):
            batch = self.stories.padded(rows)
            words = batch.sentences.ids
            # A rare word is often left out, or its few stories would be learned by heart.
            counts = self.stories.counts[words]
            words[(counts < _COMMON) & (random.random(words.shape) * (_RARE + counts) < _RARE)] = 0
            scores, attention, ranks = network.read(placed(batch, device))
            losses = _surprise(scores, answers[rows])
            if self.supervised:
                losses = losses + _misdirection(attention, ranks)
            yield losses.mean(0) @ weights[rows] / self.batch_size

    def held_out(self, network: Restarts) -> dict[str, float] | None:
        """Give the held-out figures of the best restart."""
        if not len(self.held):
            return None
        losses, accuracies = self.by_restart(network)
        return {"loss": float(losses.min()), "accuracy": float(accuracies[losses.argmin()])}

    @torch.no_grad()
    def by_restart(self, network: Restarts) -> tuple[np.ndarray, np.ndarray]:
        """Loss and accuracy on the held-out rows, or if there are none, on the others.

        The loss is at each restart's best temperature: a raw one rises with overconfidence.
        """
        rows = self.held if len(self.held) else self.rows
        batches, device = sorted_batches(self.stories.lengths * 4, rows), device_of(network)
        read = (network.read(placed(self.stories.padded(part), device)) for part in batches)
        scores = torch.cat([part[0] for part in read], 1)
        answers = torch.from_numpy(self.answers[np.concatenate(batches)]).to(device)
        losses = [
            _surprise(scores * sharpness, answers).mean(1) for sharpness in (1, 0.5, 0.25, 0.1)
        ]
        right = (scores.argmax(2) == answers).float().mean(1)
        return torch.stack(losses).amin(0).cpu().numpy(), right.cpu().numpy()


def _surprise(scores: Tensor, answers: Tensor) -> Tensor:
    """Give the right answer's negative log-probability, as restarts by stories."""
    return -scores.log_softmax(2).gather(2, answers[:, None].expand(len(scores), -1, 1))[..., 0]


def _misdirection(attention: list[Tensor], ranks: Tensor) -> Any:
    """How little the first hop looks at the first supporting fact, and so on in turn.

    Where there are more such facts than hops, any of them will do. Spare hops are free.
    """
    total: Any = 0
    crowded = ranks.amax(1, keepdim=True) > len(attention)
    for hop, logs in enumerate(attention, 1):
        wanted = torch.where(crowded, ranks > 0, ranks == hop)
        total = total - logs.masked_fill(~wanted, -1e4).logsumexp(2) * wanted.any(1)
    return total
