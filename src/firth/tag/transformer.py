"""The tagger's method that fine-tunes a transformer."""

from dataclasses import replace

import numpy as np

from firth import nn
from firth.core.aligned import padded
from firth.core.checkpoint import Checkpoint
from firth.core.model import Facts
from firth.core.modelfile import State, checked
from firth.pretrained.finetuning import GENERAL, FineTuned, FineTuning
from firth.pretrained.pieces import Windows
from firth.pretrained.transformer import Transformer
from firth.tag.tagset import TagSet
from firth.text.words import Words

_SENTENCES_AT_ONCE = 256


class TransformerScorer(FineTuned):
    """Scores a word's states from its first piece. Decoding then keeps the sequence valid."""

    kind = "transformer tagger"

    @property
    def transitions(self) -> np.ndarray:
        return padded(len(self._biases) + 1, len(self._biases) + 1)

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
        sentences = words.sentences()
        base = self._open_base([" ".join(sentence) for sentence in sentences], GENERAL)
        deadline, (windows, firsts) = self._deadline(), _read(base, sentences)
        self._check_coverage(base, windows)
        targets = np.full(len(windows.tokens.ids), -1)
        targets[firsts[firsts >= 0]] = gold[firsts >= 0]
        rows, others = (np.flatnonzero(own[windows.owners]) for own in (~held, held))
        plan = self._plan(base, windows.tokens.lengths[rows])
        run = FineTuning(self, base, self._stored(base), windows, plan)
        priors = (np.bincount(gold, minlength=len(tagset.states)) + 1) / len(gold)
        with run.top() as top:
            tags = replace(windows.tokens, ids=targets[:, None])
            objective = nn.transformer.TokenLabelling(
                run.inputs, tags, rows, others, plan.batch_size, run.most_tokens
            )
            network = nn.transformer.TokenScorer(top, base.width, priors)
            self.history_ = run.train(
                network, objective, others, checkpoint, [targets, held], deadline
            )
            self._transformer, self._weights, self._biases = run.result(network)
            scores = self._scores([sentences[i] for i in np.flatnonzero(held)])
            run.last_pass(network, objective, others)
            self._transformer, self._weights, self._biases = run.result(network)
        self._end_fit(base=base.name, **plan._asdict())
        return scores

    def scores(self, words: Words) -> np.ndarray:
        return self._scores(words.sentences())

    def _scores(self, sentences: list[list[str]]) -> np.ndarray:
        transformer, parts = self._transformer.on(self.threads, self.device), []
        for at in range(0, len(sentences), _SENTENCES_AT_ONCE):
            windows, firsts = _read(transformer, sentences[at : at + _SENTENCES_AT_ONCE])
            states = transformer.states(windows.tokens, [transformer.depth])[firsts, 0]
            states[firsts < 0] = 0  # a word that the tokenizer drops gets the commonest tag
            parts.append(states.astype(float) @ self._weights + self._biases)
        scores = padded(sum(map(len, parts)), len(self._biases) + 1)
        if parts:
            scores[:, : len(self._biases)] = np.concatenate(parts)
        return scores

    def _network_facts(self) -> Facts:
        return self._transformer.facts() | {"history": self.history_}

    def _state(self) -> State:
        head = {"weights": self._weights, "biases": self._biases}
        return head | {"transformer": self._transformer.state(), "history": self.history_}

    def _restore(self, state: State) -> None:
        self._transformer, self.history_ = (
            Transformer.restore(state["transformer"]),
            state["history"],
        )
        self._biases = checked(state["biases"], np.float32, state["states"])
        self._weights = checked(
            state["weights"], np.float32, self._transformer.width, state["states"]
        )


def _read(transformer: Transformer, sentences: list[list[str]]) -> tuple[Windows, np.ndarray]:
    """The windows, and each word's first token in them, or -1 if it has none."""
    windows = transformer.pieces.windows([" ".join(words) for words in sentences])
    words, tokens = np.unique(windows.words(sentences), return_index=True)
    firsts = np.full(sum(map(len, sentences)), -1)
    firsts[words[words >= 0]] = tokens[words >= 0]
    return windows, firsts
