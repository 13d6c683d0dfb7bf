"""The classifiers that read a text in order: `cnn`, `rnn`, `attention` and `han`."""

import re
from dataclasses import replace
from typing import Any, ClassVar, Literal

import numpy as np

from firth import nn
from firth.classify.diagnostics.explanation import attended
from firth.classify.learner import OptionsOf
from firth.classify.learners.network import Network, NeuralClassifier
from firth.classify.scorer import Placement
from firth.core.errors import FirthError, flag, quote
from firth.core.model import Facts
from firth.core.options import option
from firth.nn.model import Cell
from firth.text.sentences import sentence_starts
from firth.text.sequences import Sequences


class CNN(Network):
    kind = "cnn"

    widths: str = option("3,4,5", "Widths of the filters that stand side by side.")
    filters: int = option(64, "Filters of each width.", least=1, most=4096)
    layers: int = option(1, "Layers of filters, one on another.", least=1, most=32)

    _usual_epsilon: ClassVar = 0.3

    def _reader(self) -> Any:
        embed, widths = self._embed(), list(map(int, self.widths.split(",")))
        context = nn.blocks.Convolutions(embed.width, self.filters, widths, self.layers)
        return nn.networks.Reader(embed, context, nn.blocks.Pool(context.width, "max"))

    def _check_options(self) -> None:
        super()._check_options()
        if not re.fullmatch(r" *[1-9]\d? *(, *[1-9]\d? *){0,15}", self.widths):
            raise FirthError(
                f"{flag('widths')} must be numbers from 1 to 99, as in 3,4,5; got "
                f"{quote(self.widths)}."
            )


class _Recurrent(Network):
    cell: Cell = option("lstm", "The recurrent cell.")
    hidden: int = option(64, "Size of the state, in each direction.", least=1, most=4096)
    layers: int = option(1, "Recurrent layers, one on another.", least=1, most=32)
    bidirectional: bool = option(True, "Read backward as well as forward.")

    def _context(self, inputs: int) -> "nn.blocks.Recurrent":
        return nn.blocks.Recurrent(inputs, self.hidden, self.cell, self.layers, self.bidirectional)


class RNN(_Recurrent):
    kind = "rnn"

    pooling: Literal["max", "mean", "last"] = option("max", "How the states become one vector.")

    def _reader(self) -> Any:
        context = self._context(self._width())
        pool = nn.blocks.Pool(context.width, self.pooling, self.hidden)
        return nn.networks.Reader(self._embed(), context, pool)


class Attention(_Recurrent):
    kind = "attention"

    def _reader(self) -> Any:
        return nn.networks.Reader(self._embed(), *self._attending(self._width()))

    def _attending(self, inputs: int) -> tuple[Any, Any]:
        context = self._context(inputs)
        return context, nn.blocks.AttentionPool(context.width)

    def details(self, row: Any, on: Placement) -> Facts:
        model, text = self._with(**on._asdict()), row[: self.reach()]
        inputs = model._within_limit([text])
        with model._scoring() as network:
            batch = nn.runtime.placed(inputs.padded(np.arange(1)), nn.runtime.device_of(network))
            weights = network.reader.attention(batch) if len(inputs.ids) else []
        return {"attention": attended(text, self._units.locate(text), weights)}


class HAN(Attention):
    kind = "han"

    rate: float = option(
        0.002,
        "Learning rate at the start; from given vectors, it runs at four times this.",
        above=0,
    )

    _autocasts: ClassVar = True
    _usual_epochs: ClassVar = 4

    def _schedule(self) -> "nn.loop.Schedule":
        """Two levels of attention learn slowly, and good embeddings can bear a fast pace."""
        return replace(super()._schedule(), rate=self.rate * (1 if self.vectors is None else 4))

    def _reader(self) -> Any:
        words = nn.networks.Summary(*self._attending(self._width()))
        sentences = nn.networks.Summary(*self._attending(words.width))
        return nn.networks.HierarchicalReader(self._embed(), words, sentences)

    def _read(self, texts: list[str]) -> Sequences:
        """Mark with a 1 where a sentence starts. One that runs on is read as several."""
        inputs, longest = super()._read(texts), 200 if self.char_ngrams else 40
        bounds = [inputs.offsets]
        for text, first, last in zip(texts, inputs.offsets, inputs.offsets[1:], strict=False):
            units = [start for start, _ in self._units.locate(text)]
            bounds.append(np.minimum(first + np.searchsorted(units, sentence_starts(text)), last))
        sentences = Sequences(inputs.ids, np.unique(np.concatenate(bounds)))
        return replace(inputs, values=sentences.places % longest == 0)


class CNNClassifier(NeuralClassifier, OptionsOf[CNN]):
    """Filters of several widths, with max pooling over time (Kim 2014); or stacked ones."""

    kind = "cnn"


class RNNClassifier(NeuralClassifier, OptionsOf[RNN]):
    """A simple, LSTM or GRU network, in one direction or both."""

    kind = "rnn"


class AttentionClassifier(NeuralClassifier, OptionsOf[Attention]):
    """A recurrent network whose states are pooled by attention."""

    kind = "attention"


class HANClassifier(NeuralClassifier, OptionsOf[HAN]):
    """Words to sentences to a document, with attention at both levels (Yang et al. 2016)."""

    kind = "han"
