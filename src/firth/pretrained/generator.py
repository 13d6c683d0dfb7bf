"""A small language model that is tuned on some texts, and then writes more like them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from firth import nn
from firth.core.strings import offsets_of
from firth.pretrained.hub import locate, opening, silenced
from firth.pretrained.pieces import valid
from firth.text.sequences import Sequences

ENGLISH = "distilbert/distilgpt2"

_LONGEST = 48  # tokens of a text; each one costs more than the last
_TUNING_TOKENS, _EPOCHS, _RATE = 24_000, 2, 1e-4
_SHORTLIST, _CHOICES, _TEMPERATURE = 12_000, 200, 1.1
_AT_ONCE = 384  # texts
_LONGEST_OPENING = 4  # tokens


class Written(NamedTuple):
    text: str
    source: int  # the real text whose first few tokens it opens with
    tokens: int


@dataclass(frozen=True)
class Generator:
    name: str
    writer: "nn.generator.Writer"
    tokenizer: Any

    @classmethod
    def open(cls, name: str) -> Self:
        """Open a folder, owner/name or owner/name@revision."""
        name, _, folder = locate(name, checked=False)
        with opening(name), silenced():
            return cls(name, *nn.generator.opened(folder))

    def tune(self, texts: Sequence[str], seed: int, seconds: float = math.inf) -> None:
        """Learn the manner of a sample of the texts. Call it within `nn.runtime.training`."""
        order = np.random.default_rng(seed).permutation(len(texts))[: _TUNING_TOKENS // 4]
        tokens = self._framed([texts[i] for i in order])
        tokens = tokens.take(np.flatnonzero(tokens.offsets[:-1] < _TUNING_TOKENS))
        epochs = int(np.clip(round(_TUNING_TOKENS / len(tokens.ids)), 1, _EPOCHS))
        self.writer.narrow(tokens, _SHORTLIST)
        schedule = nn.loop.Schedule(epochs, _RATE, None, 1.0, seed, 0.1, seconds=seconds)
        nn.loop.train(self.writer, nn.generator.NextToken(tokens), schedule)

    def write(self, texts: Sequence[str], seed: int) -> Iterator[list[Written]]:
        """Yield batches of new texts, without end.

        Opening with a few tokens of a real text covers the kinds that tuning had no time for.
        """
        random, device = np.random.default_rng(seed), nn.runtime.device_of(self.writer)
        while True:
            sources = random.integers(len(texts), size=_AT_ONCE)
            real = self._framed([texts[i] for i in sources])
            longest = min(int(np.quantile(real.lengths, 0.95)) + 2, _LONGEST)
            sizes = random.integers(_LONGEST_OPENING + 1, size=_AT_ONCE).clip(0, real.lengths // 4)
            openings = real.cut(_LONGEST_OPENING + 1).padded(np.arange(_AT_ONCE))
            openings = nn.runtime.placed(openings._replace(lengths=sizes + 1), device)
            end = self.tokenizer.eos_token_id
            rows = self.writer.sample(openings, end, longest, _TEMPERATURE, _CHOICES)
            new = self.tokenizer.batch_decode(rows, skip_special_tokens=True)
            yield [
                Written(" ".join(text.split()), int(source), len(row) + 1)
                for source, text, row in zip(sources, new, rows, strict=True)
            ]

    def _framed(self, texts: list[str]) -> Sequences:
        """Put the end token before each text, and after each that is not cut short."""
        end, starts = self.tokenizer.eos_token_id, [valid(text[: 20 * _LONGEST]) for text in texts]
        with silenced():
            own = self.tokenizer(starts, add_special_tokens=False, split_special_tokens=True)
        rows = [[end, *ids, end][: _LONGEST + 1] for ids in own["input_ids"]]
        ids = np.concatenate(rows, dtype=np.int32)
        return Sequences(ids[:, None], offsets_of(list(map(len, rows))))
