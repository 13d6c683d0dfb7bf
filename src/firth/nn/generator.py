"""A pretrained language model in PyTorch: tuning it on some texts, and sampling more like them."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor, nn
from torch.nn import functional

from firth.nn import transformer
from firth.nn.blocks import mask_of
from firth.nn.runtime import autocast, device_of, placed
from firth.text.sequences import Batch, Sequences, shuffled_batches, sorted_batches

_BATCH_SIZE = 16
_STRAGGLERS = 0.04  # of a batch; these are cut short, since a small step is no quicker
_SURVEYED = 100  # texts, on which the model shows which tokens it is likely to write


class Writer(nn.Module):
    """A GPT-2 that writes only the tokens of a shortlist.

    Scoring every token would be half of a small model's work. Its embeddings stay frozen.
    """

    shortlist: Tensor
    head: Tensor

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.body = model.float().base_model
        self.body.get_input_embeddings().requires_grad_(False)
        self.register_buffer("head", model.get_output_embeddings().weight.detach(), False)
        self.register_buffer("shortlist", torch.arange(len(self.head)), False)

    def train(self, mode: bool = True) -> "Writer":
        """It trains with no dropout, which is slow on a CPU."""
        return super().train(False)

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Give the logits after each token but the last, and the place of the token that came."""
        ids = batch.ids[..., 0].long()
        mask = mask_of(batch.lengths - 1, ids.shape[1] - 1)
        states = self.body(input_ids=ids[:, :-1], use_cache=False).last_hidden_state
        return states[mask] @ self.head.T, torch.searchsorted(self.shortlist, ids[:, 1:][mask])

    @torch.no_grad()
    def narrow(self, texts: Sequences, most: int) -> None:
        """Keep the texts' own tokens, and the `most` that the model expects among them."""
        shares, rows = torch.zeros_like(self.head[:, 0]), np.arange(min(len(texts), _SURVEYED))
        for part in sorted_batches(texts.lengths, rows, tokens=512):
            shares += self(placed(texts.padded(part), device_of(self)))[0].softmax(1).sum(0)
        shares[torch.from_numpy(texts.ids[:, 0]).long()] = torch.inf
        count = min(max(most, int(shares.isinf().sum())), len(shares))
        self.shortlist = shares.topk(count).indices.sort().values
        self.head = self.head[self.shortlist]

    @torch.no_grad()
    def sample(
        self, openings: Batch, end: int, longest: int, temperature: float, choices: int
    ) -> list[list[int]]:
        """Go on from each opening, until the `end` token or for `longest` tokens in all."""
        given, lengths = openings.ids[..., 0].long(), openings.lengths
        written = given.new_full((len(given), longest + 1), end)
        written[:, : given.shape[1]] = given.where(mask_of(lengths, given.shape[1]), end)
        rows, cache = torch.arange(len(given), device=given.device), transformers.DynamicCache()
        for place in range(1, longest + 1):
            with autocast(given.device.type == "cpu"):
                # The cache goes by its place, since its name depends on the version.
                result = self.body(written[rows, place - 1 : place], cache, use_cache=True)
            free = lengths[rows] <= place
            logits = result.last_hidden_state[free, 0].float() @ self.head.T
            best = logits.topk(min(choices, len(self.head)), sorted=False)
            drawn = torch.multinomial((best.values / temperature).softmax(1), 1)
            written[rows[free], place] = self.shortlist[best.indices.gather(1, drawn)[:, 0]]
            going = (written[rows, place] != end).nonzero()[:, 0]
            if len(going) <= len(given) * _STRAGGLERS:
                break
            if len(going) < len(rows):
                cache.batch_select_indices(going)
                rows = rows[going]
        return [[token for token in row if token != end] for row in written.tolist()]


@dataclass(frozen=True)
class NextToken:
    """The objective of a `Writer`."""

    texts: Sequences

    @property
    def steps(self) -> int:
        return -(-len(self.texts) // _BATCH_SIZE)

    def losses(self, network: Writer, random: np.random.Generator) -> Iterator[Tensor]:
        lengths, device = self.texts.lengths, device_of(network)
        tokens = (lengths - 1).sum() / self.steps  # so that a short text's count no more
        for rows in shuffled_batches(lengths, np.arange(len(lengths)), _BATCH_SIZE, random):
            logits, following = network(placed(self.texts.padded(rows), device))
            yield functional.cross_entropy(logits, following, reduction="sum") / tokens

    def held_out(self, network: Writer) -> None:
        return None


def opened(folder: Path) -> tuple[Writer, Any]:
    """Open a model and its tokenizer."""
    config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    if config.model_type != "gpt2":
        raise ValueError(f"it is a {config.model_type}, and a generator must be of GPT-2's kind")
    model, missing = transformer.opened(folder, transformers.GPT2LMHeadModel)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    if missing or tokenizer.eos_token_id is None or len(tokenizer) > config.vocab_size:
        raise ValueError("its weights, its tokenizer and its settings do not match")
    return Writer(model).eval(), tokenizer
