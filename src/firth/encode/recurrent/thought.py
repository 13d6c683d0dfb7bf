"""`skip-thought`: a sentence is known by the sentences around it."""

import os
from dataclasses import replace
from itertools import compress
from typing import Any, ClassVar, Self

import numpy as np

from firth import nn
from firth.core import progress
from firth.core.checkpoint import Checkpoint
from firth.core.errors import FirthError, counted, flag
from firth.core.modelfile import State, require
from firth.core.options import option
from firth.data.readers.texts import documents_of
from firth.encode.recurrent.base import LONGEST, TrainedEncoder
from firth.nn.embedded import named_vectors
from firth.text.words import Words
from firth.vectors.vectors import Vectors

_WRITTEN, _ADDED = "output.weight", "added.weight"
_MOST_WIDENED = 200_000  # of the vectors' words, the commonest
_MOST_ANCHORS = 5000  # rarer words have barely moved from their random start


class SkipThought(TrainedEncoder):
    """A GRU encoder trained to write the previous and the next sentence (Kiros et al. 2015)."""

    kind = "skip-thought"

    vectors: Vectors | None = option(
        None, "Word vectors by which to widen the vocabulary after training.", saved=False
    )
    lowercase: bool | None = option(True, "Fold upper case to lower.")
    batch_size: int = option(64, "Sentences in a training step.", least=1)
    rate: float = option(0.004, "Learning rate at the start.", above=0)

    _presets: ClassVar = {
        "cpu": {"dim": 128, "hidden": 192, "negatives": 512, "max_features": 20_000},
        "paper": {"dim": 620, "hidden": 1200, "negatives": 20_000, "max_features": 20_000},
    }
    _usual_epochs, _usual_words = 4, 8_000_000

    def fit(
        self,
        corpus: Any,
        y: Any = None,
        *,
        checkpoint: str | os.PathLike[str] | None = None,
        resume: bool = False,
    ) -> Self:
        """Train on documents: texts, a table's rows, files, or what blank lines set apart.

        `checkpoint` is a file that holds the state after each epoch. `y` is there for pipelines.
        """
        self._begin_fit()
        saved, documents = Checkpoint(checkpoint, resume), documents_of(corpus)
        model, style = self._settled([line for lines in documents for line in lines])
        split = model._read(documents, style)
        sentences = [sentence for document in split for sentence in document]
        words = Words.of(sentences).in_pieces(LONGEST)
        model._written = len(model._units)
        if self.vectors is not None:
            model._anchors(self.vectors)  # fail before the training, not after
        pieces = [sum(-(-len(s) // LONGEST) for s in document) for document in split]
        data = nn.thought.Passages(model._inputs(words), np.repeat(np.arange(len(split)), pieces))
        rows = np.flatnonzero(np.repeat(pieces, pieces) > 1)
        if not len(rows):
            raise FirthError(
                "No document has two sentences, so there are no neighbours to learn from. Give "
                "running text, with blank lines only between documents."
            )
        progress.note(f"{counted(len(sentences), 'sentence')} in {counted(len(split), 'document')}")
        model._learn(data, data.sentences, model._written, rows, saved)
        if self.vectors is not None:
            model._widen(self.vectors)
        return self._adopt(model, sentences)

    def widen(self, vectors: Vectors) -> Self:
        """Learn the words that only the vectors have, by a linear map fitted on the shared ones."""
        self._require_fitted()
        self._widen(self._options()["vectors"].check(vectors, self.kind))
        return self

    @property
    def embeddings_(self) -> Vectors:
        """The vector that each word has out of context."""
        self._require_learned("embeddings_")
        return named_vectors(self._units, self._rows()[1:, :-1])

    @property
    def _shape(self) -> tuple[int, int]:
        self._require_fitted()
        return 1, 2 * self._trained["hidden"]

    def _rows(self) -> np.ndarray:
        """Return each id's embedding, followed by its bias."""
        written = self._weights[_WRITTEN][:-1]
        return np.vstack([written, self._weights.get(_ADDED, written[:0])])

    def _shares(self, sentences: list[list[str]]) -> np.ndarray:
        """Each word stands for its sentence's vector: the last state of each direction."""
        states, offsets = (
            self._layers(sentences)[:, 0],
            Words.of(sentences).in_pieces(LONGEST).offsets,
        )
        ahead, behind = np.hsplit(states, 2)
        thoughts = np.hstack([ahead[offsets[1:] - 1], behind[offsets[:-1]]])
        return thoughts.repeat(np.diff(offsets), axis=0)

    def _anchors(self, vectors: Vectors) -> tuple[np.ndarray, np.ndarray]:
        """The ids of the commonest trained words that the vectors have, and those vectors."""
        words = self._units.words
        ids = np.flatnonzero(~words.hidden[: self._written - 1])[:_MOST_ANCHORS]
        matrix, known = vectors._lookup(words.names.take(ids))
        if known.sum() < 2:
            raise FirthError(
                f"{flag('vectors')} has hardly any of the text's words. Check its language."
            )
        return 1 + ids[known], matrix[known]

    def _widen(self, vectors: Vectors) -> None:
        from sklearn.linear_model import RidgeCV

        (ids, anchors), table = self._anchors(vectors), self._rows()
        keys = vectors.keys[:_MOST_WIDENED]
        rows = {self._units.tokenizer.normalize(key): i for i, key in [*enumerate(keys)][::-1]}
        lacking = self._units.words.find(rows) < 0
        new = sorted((i, word) for word, i in compress(rows.items(), lacking))
        if new:
            fitted = RidgeCV(np.logspace(-3, 3, 7)).fit(anchors, table[ids])
            mapped = fitted.predict(vectors._matrix[np.array([i for i, _ in new])])
            table = np.vstack([table, mapped.reshape(len(new), -1)], dtype=np.float32)
            words = self._units.words.extended(word for _, word in new)
            self._weights, self._placed = self._weights | {_ADDED: table[self._written :]}, {}
            self._units = replace(self._units, words=words)
        progress.note(f"widened the vocabulary by {counted(len(new), 'word')}")

    def _build(self) -> Any:
        added, sizes = len(self._units) - self._written, (self.dim or 1, self.hidden or 1)
        return nn.thought.SkipThoughtNetwork(self._written, added, *sizes, self.dropout)

    def _state(self) -> State:
        return super()._state() | {"written": self._written}

    def _restore(self, state: State) -> None:
        self._written = int(state["written"])
        super()._restore(state)
        require(1 < self._written <= len(self._units), "it writes words that it does not know")
