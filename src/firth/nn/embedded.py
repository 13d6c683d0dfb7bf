"""Models that start with a table of embeddings, learned with the task or from given vectors."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from firth import nn
from firth.core import progress
from firth.core.errors import FirthError, flag, warn
from firth.core.model import Encoder, WordEncoder, encoder_facts, word_encoder
from firth.core.modelfile import State, require
from firth.core.options import option
from firth.nn.model import NeuralModel
from firth.text.sequences import Sequences
from firth.text.tokenizer import Tokenizer
from firth.text.units import Units
from firth.vectors.vectors import Vectors

_USUAL_DIM = 100
_SCALE = 0.2  # one deviation for any file of vectors, so that one learning rate suits them all
# So many of the vectors' commonest words are kept even if no training text has them.
_GIVEN_WORDS = 50_000


def named_vectors(units: Units, matrix: np.ndarray) -> Vectors:
    """Pair the units that are not hidden with their rows, of a matrix with a row for each unit."""
    rows = matrix[np.flatnonzero(~units.words.hidden)]
    return Vectors._of(units.named(), rows, tokenizer=units.tokenizer)


class EmbeddedModel(NeuralModel):
    dim: int | None = option(
        None,
        "Length of each embedding; if not set, 100, or that of the vectors.",
        least=1,
        most=4096,
    )
    dropout: float = option(0.5, "Share of features dropped in training.", least=0, most=0.9)
    vectors: Vectors | None = option(
        None, "Word vectors, or a static encoder's, to start from.", saved=False
    )
    freeze: bool = option(False, "Keep the given vectors as they are, instead of fine-tuning them.")

    @property
    def embeddings_(self) -> Vectors:
        """The vector that each word or character has in the trained network."""
        self._require_learned("embeddings_")
        table = self._table(self._as_trained()._network("cpu"))
        return named_vectors(self._units, table.weight.numpy()[1:, : self._trained["dim"]])

    def _table(self, network: Any) -> Any:
        return next(part for part in network.modules() if isinstance(part, nn.table.Table))

    def _check_options(self) -> None:
        super()._check_options()
        if self.vectors is not None and self.dim not in (None, self.vectors.dim):
            raise FirthError(
                f"{flag('dim', self.dim)} differs from the {self.vectors.dim} of "
                f"{flag('vectors')}. Leave out {flag('dim')}."
            )

    def _begin_fit(self) -> None:
        if self.freeze and self.vectors is None:
            raise FirthError(
                f"{flag('freeze', True)} keeps given vectors as they are. Give {flag('vectors')} "
                "too."
            )
        super()._begin_fit()

    def _dim(self) -> int:
        return self.dim or (_USUAL_DIM if self.vectors is None else self.vectors.dim)

    def _embed(self) -> Any:
        return nn.blocks.Embed(len(self._units), self._dim(), self.dropout)

    def _given_words(self, tokenizer: Tokenizer) -> list[str]:
        keys = [] if self.vectors is None else self.vectors.keys[:_GIVEN_WORDS]
        return [tokens[0] for tokens in tokenizer.tokenize(keys) if len(tokens) == 1]

    def _start(self, network: Any, inputs: Sequences) -> list[np.ndarray]:
        """Put the given vectors in the table. Returns what a checkpoint must match."""
        context = [] if inputs.context is None else [inputs.context[:100].round(2)]
        if self.vectors is None:
            return context
        names = self._units.words.names
        matrix, known = self.vectors._lookup([self.vectors._cased(name) for name in names])
        for i in np.flatnonzero(~known).tolist():  # a name that the vectors have only capitalized
            if (name := names[i].capitalize()) in self.vectors:
                matrix[i], known[i] = self.vectors[name], True
        covered = float(np.append(False, known)[inputs.ids[:, 0]].mean())
        if not covered:
            raise FirthError(
                f"{flag('vectors')} has none of the texts' words. Check the file's language."
            )
        (warn if covered < 0.5 else progress.note)(
            f"{flag('vectors')} cover {covered:.0%} of the words."
        )
        table = self._table(network)
        matrix = self._evened(matrix)
        matrix = matrix * np.float32(_SCALE / (matrix[known].std() or 1))
        table.start_from(1 + np.flatnonzero(known), matrix[known], frozen=self.freeze)
        return [matrix, *context]

    def _evened(self, vectors: np.ndarray) -> np.ndarray:
        return vectors

    def _inputs_state(self) -> State:
        return {"units": self._units.state()}

    def _restore_inputs(self, state: State) -> None:
        self._units = Units.restore(state["units"])


class InformedModel(EmbeddedModel):
    """One whose embeddings can be joined by an encoder's vectors for each word in its context."""

    encoder: Encoder | None = option(
        None, "An encoder that reads context, whose vectors join the embeddings.", saved=False
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self._context_encoder: Any = None  # as trained with

    def _choose_encoder(self) -> None:
        encoder = word_encoder(self.encoder)
        self._context_encoder = encoder and encoder._on(None)

    def _embed(self) -> Any:
        embed, encoder = super()._embed(), self._context_encoder
        if encoder is None:
            return embed
        layers, width = encoder._shape
        return embed.beside(nn.blocks.Mix(layers, width, self.dropout))

    def _width(self) -> int:
        """Return the length of the vectors that `_embed` gives."""
        return self._dim() + (self._context_encoder._shape[1] if self._context_encoder else 0)

    def _in_context(self, inputs: Sequences, sentences: Sequence[Sequence[str]]) -> Sequences:
        encoder = self._context_encoder._on(self.threads, self.device)
        return replace(inputs, context=encoder._layers(sentences))

    def _network_facts(self) -> dict[str, Any]:
        facts = super()._network_facts() | encoder_facts(self._context_encoder)
        for part in self._as_trained()._network("cpu").modules():
            if isinstance(part, nn.blocks.Mix):
                facts["layer_weights"] = [round(weight, 4) for weight in part.weights().tolist()]
        return facts

    def _inputs_state(self) -> State:
        return super()._inputs_state() | {"encoder": self._context_encoder}

    def _restore_inputs(self, state: State) -> None:
        super()._restore_inputs(state)
        self.encoder = self._context_encoder = state.get("encoder")
        require(isinstance(self.encoder, WordEncoder | None), "its encoder is of the wrong kind")
