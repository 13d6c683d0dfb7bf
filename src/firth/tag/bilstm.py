"""The tagger's neural method."""

from dataclasses import replace

import numpy as np

from firth import nn
from firth.core.aligned import padded
from firth.core.checkpoint import Checkpoint
from firth.core.modelfile import State
from firth.core.options import option
from firth.nn.embedded import InformedModel
from firth.tag.tagset import TagSet
from firth.text.sequences import Sequences
from firth.text.tokenizer import Tokenizer
from firth.text.units import Units
from firth.text.vocabulary import Vocabulary
from firth.text.words import Spelled, Words

_AS_GIVEN = Tokenizer(lowercase=False, spaces_only=True)


class BiLSTM(InformedModel):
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
        """Train, and return the scores of the held-out sentences' words."""
        self._begin_fit()
        self._choose_encoder()
        tokenizer, self._states = Tokenizer(spaces_only=True), len(tagset.states)
        names = [*map(tokenizer.normalize, words.distinct), *self._given_words(tokenizer)]
        self._units = Units(tokenizer, False, Vocabulary.of_hashes(names))
        self._letters = Units.fit(words.spellings(), _AS_GIVEN, characters=True)
        texts, rows, others = self._read(words), np.flatnonzero(~held), np.flatnonzero(held)
        targets = Sequences(gold[:, None], words.offsets)
        objective = nn.tagging.Tagging(texts, targets, rows, others, self.batch_size)
        resolved = self._pace(objective.steps, epochs=15) | {"dim": self._dim()}
        model, scores = self._with(**resolved), np.zeros((0, self._states), np.float32)
        with model._training() as network:
            data = texts.sentences.ids, gold, *model._start(network, texts.sentences)
            history = model._train(network, objective, checkpoint, data)
            if len(others):
                scores = nn.tagging.token_scores(network, texts, others)
                model._last_pass(network, objective, others, history)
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

    def _read(self, words: Words) -> Spelled:
        texts = words.spelled(self._units, self._letters)
        if self._context_encoder is None:
            return texts
        return replace(texts, sentences=self._in_context(texts.sentences, words.sentences()))

    def _embed(self) -> "nn.blocks.Embed":
        embed = super()._embed()
        if self.vectors is None and self._context_encoder is None:
            return embed
        # Given vectors fit the training words so soon that spelling and context would go unlearned.
        return embed.forgetting(0.6 * self.dropout, 0.3 * self.dropout)

    def _build(self) -> "nn.tagging.SpellingTagger":
        sizes = len(self._letters), self.hidden, self._states
        return nn.tagging.SpellingTagger(self._embed(), *sizes, self.dropout)

    def _state(self) -> State:
        return self._inputs_state() | {"letters": self._letters.state()} | self._network_state()

    def _restore(self, state: State) -> None:
        self._letters, self._states = Units.restore(state["letters"]), state["states"]
        self._restore_inputs(state)
        self._restore_network(state)
