"""`elmo`: a word's vectors are the layers of two language models that read its sentence."""

import math
import os
import re
from typing import Any, ClassVar, Self

import numpy as np

from firth import nn
from firth.core.checkpoint import Checkpoint
from firth.core.errors import FirthError, flag, quote, warn
from firth.core.modelfile import State
from firth.core.options import option
from firth.data.readers.texts import documents_of, lines_of
from firth.encode.recurrent.base import LONGEST, TrainedEncoder
from firth.text.prose import Style
from firth.text.tokenizer import Tokenizer
from firth.text.units import Units
from firth.text.words import Spelled, Words
from firth.vectors.vectors import Vectors


class ELMo(TrainedEncoder):
    """A character CNN under forward and backward LSTM language models (Peters et al. 2018)."""

    kind = "elmo"

    filters: str | None = option(None, "How many character filters of each width, from 1 up.")
    highways: int | None = option(None, "Highway layers after the filters.", least=0, most=8)
    layers: int = option(2, "LSTM layers in each direction.", least=1, most=8)
    rate: float = option(0.003, "Learning rate at the start.", above=0)

    _presets: ClassVar = {
        "cpu": {
            "dim": 256, "hidden": 256, "filters": "16,32,48,64,64,32", "highways": 1,
            "negatives": 512, "max_features": 50_000,
        },
        "paper": {
            "dim": 512, "hidden": 4096, "filters": "32,32,64,128,256,512,1024", "highways": 2,
            "negatives": 8192, "max_features": 800_000,
        },
    }  # fmt: skip
    _usual_epochs, _usual_words = 4, 8_000_000

    def fit(
        self,
        corpus: Any,
        y: Any = None,
        *,
        checkpoint: str | os.PathLike[str] | None = None,
        resume: bool = False,
    ) -> Self:
        """Train on the sentences of a file, or of texts. The last are held out, if there are many.

        `checkpoint` is a file that holds the state after each epoch. `y` is there for pipelines.
        """
        self._begin_fit()
        saved, documents = Checkpoint(checkpoint, resume), documents_of(corpus)
        model, style = self._settled([line for lines in documents for line in lines])
        # The state is projected down to the embedding's length, and never up.
        model.dim = self.dim or min(model.dim or 1, model.hidden or 1)
        model.hidden = self.hidden or (model.hidden if self.preset == "paper" else model.dim)
        model._check_options()
        sentences = [sentence for part in model._read(documents, style) for sentence in part]
        words = Words.of(sentences).in_pieces(LONGEST)
        model._letters = Units.fit(words.spellings(), Tokenizer(style.lowercase), characters=True)
        data = model._inputs(words)
        model._learn(data, data.sentences, len(model._units), np.arange(len(data.lengths)), saved)
        return self._adopt(model, sentences)

    def perplexity(self, corpus: Any) -> dict[str, Any]:
        """Measure each direction's perplexity on a file or texts. A sentence's end is a word."""
        model = self._as_trained()
        style = Style(model.tokens == "spaces", bool(model.lowercase))
        sentences = [sentence for line in lines_of(corpus) for sentence in style.sentences(line)]
        data = model._inputs(Words.of(sentences).in_pieces(LONGEST))
        with model._scoring() as network:
            losses = nn.decoding.mean_losses(network, data, np.arange(len(data.lengths)))
        ids = data.sentences.ids[:, 0]
        if unknown := int(np.count_nonzero(ids == 0)):
            warn(
                f"{unknown:,} of {len(ids):,} words are unknown to the model. Each is scored as "
                "'any unknown one', which flatters the figures."
            )
        figures = {f"{name}_perplexity": math.exp(loss) for name, loss in losses.items()}
        return figures | {"count": len(ids) + len(data.lengths), "unknown": unknown}

    @property
    def embeddings_(self) -> Vectors:
        """The vector that each word has from its spelling alone."""
        self._require_learned("embeddings_")
        model, names = self._as_trained(), self._units.named()
        data = model._inputs(Words.of([[name] for name in names]))
        with model._scoring() as network:
            matrix = nn.labelling.outputs(network.speller, data)[:, 0]
        return Vectors._of(names, matrix - matrix.mean(axis=0), None, self._units.tokenizer)

    @property
    def _shape(self) -> tuple[int, int]:
        self._require_fitted()
        return self._trained["layers"] + 1, 2 * self._trained["dim"]

    def _check_options(self) -> None:
        super()._check_options()
        if self.filters is not None and not re.fullmatch(
            r"[1-9]\d{0,3}(,[1-9]\d{0,3}){0,15}", self.filters
        ):
            raise FirthError(
                f"{flag('filters')} must be numbers, as in 16,32,48; got {quote(self.filters)}."
            )
        if self.dim and self.hidden and self.hidden < self.dim:
            raise FirthError(
                f"{flag('hidden')} is {self.hidden}, and must be at least {flag('dim')}, "
                f"{self.dim}."
            )

    def _inputs(self, words: Words) -> Spelled:
        return words.spelled(self._units, self._letters)

    def _build(self) -> Any:
        sizes: Any = self.dim, self.hidden, self.layers, self.dropout
        filters = list(map(int, str(self.filters).split(",")))
        speller = nn.elmo.Speller(len(self._letters), filters, self.highways or 0, sizes[0])
        return nn.elmo.TwoWayPredictor(speller, len(self._units), *sizes)

    def _state(self) -> State:
        return super()._state() | {"letters": self._letters.state()}

    def _restore(self, state: State) -> None:
        self._letters = Units.restore(state["letters"])
        super()._restore(state)
