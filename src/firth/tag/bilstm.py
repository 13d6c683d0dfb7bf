"""The tagger's neural method."""

from typing import Any

import numpy as np

from firth import nn
from firth.core.aligned import padded
from firth.core.checkpoint import Checkpoint
from firth.core.modelfile import State
from firth.core.options import option
from firth.core.strings import Strings
from firth.nn.embedded import EmbeddedModel
from firth.tag.features import Words
from firth.tag.tagset import TagSet
from firth.text.sequences import Sequences
from firth.text.tokenizer import Tokenizer
from firth.text.units import Units

_AS_GIVEN = Tokenizer(lowercase=False, spaces_only=True)
_ENDS = 10  # of a longer word, only so many letters at each end are spelled


class BiLSTM(EmbeddedModel):
    """Scores each word's states by itself. Decoding then keeps the sequence valid."""

    kind = "bilstm tagger"

    hidden: int = option(100, "Size of the state, in each direction.", least=1, most=4096)
    rate: float = option(0.005, "Learning rate at the start.", above=0)
    batch_size: int = option(16, "Sentences in a training step.", least=1)

    @property
    def transitions(self) -> np.ndarray:
        return padded(self._states + 1, self._states + 1)

    def learn(
        self,
        words: Words,
        gold: np.ndarray,
        tagset: TagSet,
        held: np.ndarray,
        checkpoint: Checkpoint,
    ) -> np.ndarray:
        """Returns the scores of the held-out sentences' words."""
        self._begin_fit()
        tokenizer, self._states = Tokenizer(spaces_only=True), len(tagset.states)
        names = [*map(tokenizer.normalize, words.distinct), *self._given_words(tokenizer)]
        self._units = Units(tokenizer, False, Strings.of(dict.fromkeys(names)))
        self._letters = Units.fit(_spellings(words), _AS_GIVEN, characters=True)
        texts, rows, others = self._read(words), np.flatnonzero(~held), np.flatnonzero(held)
        targets = Sequences(gold[:, None], words.offsets)
        lesson = nn.tagging.Tagging(texts, targets, rows, others, self.batch_size)
        resolved = self._pace(lesson.steps, epochs=15) | {"dim": self._dim()}
        model, scores = self._with(**resolved), np.zeros((0, self._states), np.float32)
        with model._training() as network:
            data = texts.sentences.ids, gold, *model._start(network, texts.sentences)
            history = model._train(network, lesson, checkpoint, data)
            if len(others):
                scores = nn.tagging.token_scores(network, texts, others)
                model._last_pass(network, lesson, others, history)
            self._keep(network, history)
        self._end_fit(**resolved)
        return self._padded(scores)

    def scores(self, words: Words) -> np.ndarray:
        with self._scoring() as network:
            rows = np.arange(len(words.offsets) - 1)
            return self._padded(nn.tagging.token_scores(network, self._read(words), rows))

    def _padded(self, scores: np.ndarray) -> np.ndarray:
        full = padded(len(scores), self._states + 1)
        full[:, : self._states] = scores
        return full

    def _read(self, words: Words) -> Any:
        known, normalize = self._units.names.positions, self._units.tokenizer.normalize
        ids = np.array([known.get(normalize(word), -1) + 1 for word in words.distinct])
        sentences = Sequences(np.column_stack([ids[words.ids], words.ids]), words.offsets)
        return nn.tagging.Spelled(sentences, self._letters.encode(_spellings(words)))

    def _build(self) -> Any:
        sizes = len(self._letters), self.hidden, self._states
        return nn.tagging.SpellingTagger(self._embed(), *sizes, self.dropout)

    def _state(self) -> State:
        return self._inputs_state() | {"letters": self._letters.state()} | self._network_state()

    def _restore(self, state: State) -> None:
        self._letters, self._states = Units.restore(state["letters"]), state["states"]
        self._restore_inputs(state)
        self._restore_network(state)


def _spellings(words: Words) -> list[str]:
    """With a space at each end, so that filters can tell a prefix from a suffix."""
    short = (w if len(w) <= 2 * _ENDS else w[:_ENDS] + w[-_ENDS:] for w in words.distinct)
    return [f" {word} " for word in short]
