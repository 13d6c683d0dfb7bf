"""The multi-layer perceptron, over a bag of features, pooled vectors or per-token embeddings."""

from typing import Any, Literal

import numpy as np

from firth import nn
from firth.classify.features.ngrams import Features
from firth.classify.learner import OptionsOf
from firth.classify.learners.network import Network, NeuralClassifier
from firth.core.errors import FirthError, flag
from firth.core.model import Encoder, Facts
from firth.core.modelfile import State
from firth.core.options import option
from firth.encode.bag import Bag
from firth.encode.rows import Rows
from firth.text.sequences import Sequences
from firth.vectors.vectors import Vectors

_MOST_TOKENS = 200  # each position has weights of its own


class MLP(Network):
    kind = "mlp"

    inputs: Literal["auto", "bag", "pooled", "tokens"] = option(
        "auto", "What the first layer sees; auto is bag, or pooled if vectors are given."
    )
    word_ngrams: int | None = option(
        None, "Longest word n-gram; if not set, 2 for a bag, or else 1.", least=0, most=8
    )
    char_ngrams: int = option(0, "Longest character n-gram; 0 for none.", least=0, most=12)
    max_length: int | None = option(
        None,
        "Read only so many units of a text; if not set, sized to the inputs.",
        least=1,
        most=10**6,
    )
    encoder: Encoder | None = option(
        None, "An encoder whose output joins the bag, or each word's embedding.", saved=False
    )
    hidden: int = option(64, "Size of each hidden layer.", least=1, most=4096)
    layers: int = option(1, "Hidden layers.", least=0, most=100)
    activation: Literal["relu", "sigmoid"] = option("relu", "What follows each hidden layer.")

    @property
    def embeddings_(self) -> Vectors:
        """The vector of each word: its embedding, or for a bag, its weights in the first layer."""
        if not (self._fitted and self._as_trained()._is_bag):
            return super().embeddings_
        bag, words = self._features.bag, np.flatnonzero(self._features.is_unigram)
        words = words if len(words) else np.arange(self._features.counted)
        words = words[~bag._vocabulary.hidden[words]]
        names, table = bag._vocabulary.names, self._table(self._as_trained()._network("cpu"))
        return Vectors([names[i] for i in words], table.weight.numpy()[words + 1])

    def facts(self) -> Facts:
        return super().facts() | (self._features.facts() if self._is_bag else {})

    @property
    def _is_bag(self) -> bool:
        return self.inputs == "bag" or (self.inputs == "auto" and self.vectors is None)

    def _reader(self) -> Any:
        if self._is_bag:
            size = self._features.width + 1
            return nn.networks.BagReader(size, self.hidden, self.activation, self.dropout)
        if self.inputs == "tokens":
            pool: Any = nn.blocks.Concatenation(self._width(), self.max_length or 1)
        else:
            pool = nn.blocks.Pool(self._width(), "mean")
        return nn.networks.Reader(self._embed(), None, pool)

    def _build(self) -> "nn.networks.Scorer":
        reader, hidden = self._reader(), [self.hidden] * (self.layers - self._is_bag)
        head = nn.blocks.Head(reader.width, hidden, self._outputs, self.activation, self.dropout)
        return nn.networks.Scorer(reader, head)

    def _check_units(self) -> None:
        if not self._is_bag:
            super()._check_units()
        elif self.vectors is not None or self.dim or self.max_length or not self.layers:
            raise FirthError(
                f"A bag has no embeddings or order, so it takes no {flag('vectors')}, "
                f"{flag('dim')}, {flag('max_length')} or {flag('layers', 0)}. Give "
                f"{flag('inputs', 'pooled')} or {flag('inputs', 'tokens')}."
            )

    def _learn_units(self, texts: list[str]) -> Facts:
        if self._is_bag and self.adversarial:
            raise FirthError(
                f"A bag has no embeddings for {flag('adversarial')} to move. Leave it out, or give "
                f"{flag('inputs', 'pooled')}."
            )
        if self._is_bag:
            longest = 2 if self.word_ngrams is None else self.word_ngrams
            shared = ("char_ngrams", "lowercase", "min_count", "max_features", "seed")
            bag = Bag(word_ngrams=longest, **{name: getattr(self, name) for name in shared})
            self._features, _ = Features.fit(bag, self.encoder, texts, self.threads)
            self._context_encoder = None
            return {"inputs": "bag", "word_ngrams": longest}
        resolved = super()._learn_units(texts)
        if self.inputs == "tokens" and not self.max_length:
            longest = int(self._units.encode(texts).lengths.max(initial=1))
            resolved["max_length"] = min(longest, _MOST_TOKENS)
        return resolved | {"inputs": "tokens" if self.inputs == "tokens" else "pooled"}

    def _read(self, texts: list[str]) -> Sequences:
        if not self._is_bag:
            return super()._read(texts)
        rows = self._features.rows(texts, self.threads)
        return Sequences(rows.columns[:, None] + 1, rows.starts, rows.values)

    def _evidence(self, texts: list[str], inputs: Sequences) -> tuple[np.ndarray, np.ndarray]:
        if inputs.values is None:
            return super()._evidence(texts, inputs)
        rows = Rows(inputs.offsets, inputs.ids[:, 0] - 1, inputs.values, self._features.width)
        return self._features.evidence(texts, rows), rows.sizes == 0

    def vocabulary(self) -> list[str]:
        return self._features.vocabulary() if self._is_bag else super().vocabulary()

    def _inputs_state(self) -> State:
        return {"features": self._features.state()} if self._is_bag else super()._inputs_state()

    def _restore_inputs(self, state: State) -> None:
        if self._is_bag:
            self._features = Features.restore(state["features"])
            self.encoder = self._features.encoder
        else:
            super()._restore_inputs(state)


class MLPClassifier(NeuralClassifier, OptionsOf[MLP]):
    """Dense layers over a bag of n-grams, the mean of embeddings, or embeddings side by side."""

    kind = "mlp"
