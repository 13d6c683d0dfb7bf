"""The tagger's method that fine-tunes a transformer."""

from collections import defaultdict
from dataclasses import replace
from itertools import compress
from random import Random
from typing import NamedTuple

import numpy as np

from firth import nn
from firth.core import progress
from firth.core.aligned import padded, padded_copy
from firth.core.checkpoint import Checkpoint
from firth.core.errors import listing
from firth.core.model import Facts
from firth.core.modelfile import State, checked, require
from firth.metrics.spans import parse_tag, spans_of
from firth.pretrained.finetuning import GENERAL, FineTuned, FineTuning
from firth.pretrained.heads import HeadedModel, has_head, kind_of_head
from firth.pretrained.hub import names_encoder
from firth.pretrained.pieces import Windows
from firth.pretrained.pipeline import Pipeline
from firth.pretrained.pooling import Pooling
from firth.pretrained.transformer import Transformer
from firth.tag.crf import CRF
from firth.tag.imported import span_labels
from firth.tag.tagset import TagSet
from firth.text.words import Words

_SENTENCES_AT_ONCE = 256
_LEAST_WORDS, _LEAST_STEPS = 62_000, 400  # over a whole run
_USUAL_EPOCHS, _MOST_EPOCHS = 3, 16
_SWAPPED_SHARE = 0.5
_CRF_SHARE = 0.25
_AGAINST_OUTSIDE = 2.0  # since both, and the linear tagger most, take a new name for no name

_Sentence = tuple[list[str], np.ndarray]  # its words, and their states


class _Head(NamedTuple):
    labels: list[str]
    weights: np.ndarray  # labels by width
    biases: np.ndarray


class TransformerScorer(FineTuned):
    """Scores a word's states from its first piece. Decoding then keeps the sequence valid."""

    kind = "transformer tagger"

    @property
    def transitions(self) -> np.ndarray:
        if self._crf:
            return padded_copy(_CRF_SHARE * self._crf.transitions)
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
        self._head: _Head | None = None
        self._crf: CRF | None = None
        sentences = words.sentences()
        base = self._open_base([" ".join(sentence) for sentence in sentences], GENERAL)
        asked = [sentences[i] for i in np.flatnonzero(held)]
        # With little data it takes many epochs, each with other names in the same sentences.
        epochs = min(-(-_LEAST_WORDS // len(gold)), _MOST_EPOCHS)
        copies = 2 * epochs if epochs > _USUAL_EPOCHS and tagset.outside is not None else 1
        if copies > 1:
            pairs = zip(sentences, np.split(gold, words.offsets[1:-1]), strict=True)
            more = _swapped(list(compress(pairs, ~held)), tagset, copies - 1, self.seed)
            sentences = sentences + [own for own, _ in more]
            gold = np.concatenate([gold, *(states for _, states in more)])
            held = np.pad(held, (0, len(more)))
        deadline, (windows, firsts) = self._deadline(), _read(base, sentences)
        self._check_coverage(base, windows)
        targets = np.full(len(windows.tokens.ids), -1)
        targets[firsts[firsts >= 0]] = gold[firsts >= 0]
        rows, others = (np.flatnonzero(own[windows.owners]) for own in (~held, held))
        lengths = windows.tokens.lengths[rows[: len(rows) // copies]]
        sized = self
        if epochs > _USUAL_EPOCHS:
            size = int(np.clip(len(lengths) * epochs // _LEAST_STEPS, 4, 32))
            sized = self._with(epochs=self.epochs or epochs, batch_size=self.batch_size or size)
        plan = sized._plan(base, lengths)
        run = FineTuning(self, base, self._stored(base), windows, plan)
        priors = (np.bincount(gold[gold >= 0], minlength=len(tagset.states)) + 1) / len(gold)
        with run.top() as top:
            tags = replace(windows.tokens, ids=targets[:, None])
            objective = nn.transformer.TokenLabelling(
                run.inputs, tags, rows, others, plan.batch_size, run.most_tokens, copies
            )
            network = nn.transformer.TokenScorer(
                top, *_first_head(self._head, base, tagset, priors)
            )
            self.history_ = run.train(
                network, objective, others, checkpoint, [targets, held], deadline
            )
            self._transformer, self._weights, self._biases = run.result(network)
            scores = self._scores(asked)
            again = np.tile(others, max(1, plan.epochs // 4))
            run.last_pass(network, replace(objective, copies=1), again)
            self._transformer, self._weights, self._biases = run.result(network)
        self._end_fit(base=base.name, **plan._asdict())
        return scores

    def _open_named(self, name: str) -> Transformer:
        """A model that already tags gives its body, and a head to start from."""
        if not (names_encoder(name) and has_head(name) and kind_of_head(name) == "tags"):
            return super()._open_named(name)
        model = HeadedModel.open(name, quantize=False)
        last, *others = reversed(model.transformer.pooling.steps)
        if not others and last.weight is not None and last.bias is not None:
            self._head = _Head(span_labels(model.labels), last.weight, last.bias)
        return replace(model.transformer, pipeline=Pipeline(Pooling()))

    def scores(self, words: Words) -> np.ndarray:
        scores = self._scores(words.sentences())
        return self.blended(scores, self._crf.scores(words)) if self._crf else scores

    def blend_in(self, crf: CRF, outside: int) -> None:
        """Add a linear tagger, which reads the capitals and spelling that an encoder may not."""
        self._crf, self._outside = crf, outside

    def blended(self, own: np.ndarray, linear: np.ndarray) -> np.ndarray:
        scores = padded_copy(own + _CRF_SHARE * linear)
        scores[:, self._outside] -= _AGAINST_OUTSIDE
        return scores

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
        head: State = {"weights": self._weights, "biases": self._biases}
        head |= {"crf": self._crf.state(), "outside": self._outside} if self._crf else {}
        return head | {"transformer": self._transformer.state(), "history": self.history_}

    def _restore(self, state: State) -> None:
        self._transformer, self.history_ = (
            Transformer.restore(state["transformer"]),
            state["history"],
        )
        self._crf = None
        if "crf" in state:
            require(0 <= state["outside"] < state["states"], "it has no such tag")
            self.blend_in(CRF.restore(state["crf"], state["states"]), int(state["outside"]))
        self._biases = checked(state["biases"], np.float32, state["states"])
        self._weights = checked(
            state["weights"], np.float32, self._transformer.width, state["states"]
        )


def _swapped(sentences: list[_Sentence], tagset: TagSet, copies: int, seed: int) -> list[_Sentence]:
    """Copy the sentences, with some entities changed for others of their kind."""
    random, mentions = Random(seed), defaultdict(list)
    spans = [spans_of(tagset.decode(own, np.array([0, len(own)]))[0]) for _, own in sentences]
    for (words, states), own in zip(sentences, spans, strict=True):
        for kind, start, end in own:
            mentions[kind].append((words[start:end], states[start:end].tolist()))
    made = []
    for (words, states), own in list(zip(sentences, spans, strict=True)) * copies:
        new_words, new_states = list(words), states.tolist()
        for kind, start, end in reversed(own):
            if random.random() < _SWAPPED_SHARE:
                new_words[start:end], new_states[start:end] = random.choice(mentions[kind])
        made.append((new_words, np.array(new_states, np.int32)))
    return made


def _first_head(
    old: _Head | None, base: Transformer, tagset: TagSet, priors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the weights and biases to start from.

    A state takes the old head's row for its kind; or if that is new, the mean of every kind's.
    """
    theirs = old and TagSet.of_labels(old.labels)
    if not (old and theirs) or bool(theirs.scheme) != bool(tagset.scheme):
        return np.zeros((len(priors), base.width)), np.log(priors)
    names = {name: theirs.name_for(name) for name in tagset.kinds or tagset.states}
    if kept := [name for name, own in names.items() if own is not None]:
        progress.note(f"Starting from what {base.name} knows of {listing(kept, 20)}.")
    labels, shares = list(map(parse_tag, old.labels)), np.zeros((len(priors), len(old.labels)))
    for row, state in zip(shares, tagset.states, strict=True):
        tag = parse_tag(state)
        if not tagset.scheme:
            row[:] = [names[state] in (None, label) for label in old.labels]
        elif tag.mark == "O":
            row[:] = [label.mark == "O" for label in labels]
        else:
            akin = [x.mark != "O" and names[tag.kind] in (None, x.kind) for x in labels]
            same_start = [(x.role in "BS") == (tag.mark in "BS") for x in labels]
            both = np.logical_and(akin, same_start)
            row[:] = both if both.any() else akin
    shares /= np.maximum(shares.sum(axis=1, keepdims=True), 1)
    # States that come from one label share out its probability.
    parts = priors / np.maximum(shares @ (priors @ shares), priors)
    return shares @ old.weights, shares @ old.biases + np.log(parts)


def _read(transformer: Transformer, sentences: list[list[str]]) -> tuple[Windows, np.ndarray]:
    """The windows, and each word's first token in them, or -1 if it has none."""
    windows = transformer.pieces.windows([" ".join(words) for words in sentences])
    words, tokens = np.unique(windows.words(sentences), return_index=True)
    firsts = np.full(sum(map(len, sentences)), -1)
    firsts[words[words >= 0]] = tokens[words >= 0]
    return windows, firsts
