"""Someone else's fine-tuned tagger, as a scorer of firth's states."""

from functools import cached_property
from typing import Self

import numpy as np

from firth.classify.target import Classes
from firth.core.aligned import padded
from firth.core.model import Facts
from firth.core.modelfile import State, require
from firth.core.strings import offsets_of
from firth.metrics.spans import marks_spans, parse_tag
from firth.nn.model import DeviceModel
from firth.pretrained.heads import HeadedModel
from firth.pretrained.transformer import Transformer
from firth.tag.tagset import TagSet
from firth.text.words import Words

_AGAINST_MARK = 1e-4  # the weight of a reading in which, say, a word labelled B opens no span


class ImportedScorer(DeviceModel):
    """Scores a word from its first piece, as such models are trained to."""

    kind = "imported tagger"

    @classmethod
    def of(cls, model: HeadedModel) -> Self:
        scorer = cls()
        scorer._model = model
        return scorer._end_fit()

    @cached_property
    def tagset(self) -> TagSet:
        return TagSet.of_labels(self._labels)

    @property
    def _transformer(self) -> Transformer:
        return self._model.transformer

    @cached_property
    def needs_capitals(self) -> bool:
        """Whether it reads case, and so may have learned that every name has a capital."""
        encode = self._transformer.pieces.tokenizer.encode
        return bool(encode("Ann Lee").ids != encode("ann lee").ids)

    @property
    def transitions(self) -> np.ndarray:
        return padded(len(self.tagset.states) + 1, len(self.tagset.states) + 1)

    def scores(self, words: Words) -> np.ndarray:
        sentences = words.sentences()
        tokens = self._model.on(self.threads, self.device).token_logits([*map(" ".join, sentences)])
        starts = offsets_of([len(word) + 1 for sentence in sentences for word in sentence])
        ends = starts[words.offsets[tokens.owners]] + tokens.spans[:, 1]
        found, firsts = np.unique(np.searchsorted(starts[1:], ends, "right"), return_index=True)
        # A word that the tokenizer drops is outside any span.
        logits = np.tile(np.float32(10) * np.equal(self._labels, "O"), (len(words.ids), 1))
        logits[found] = tokens.values[firsts]
        scores = padded(len(logits), len(self.tagset.states) + 1)
        chances = np.exp(Classes.log_probabilities(logits.astype(float)))
        scores[:, : len(self.tagset.states)] = np.log(self._of_states(chances, words) + 1e-30)
        return scores

    def _of_states(self, chances: np.ndarray, words: Words) -> np.ndarray:
        """Turn the labels' probabilities into the states'.

        Labels do not say whether a span opens with B or with I. So an I opens one too, as far as
        the word before is in none that could go on.
        """
        tagset = self.tagset
        states = chances @ np.equal.outer(self._labels, tagset.states)
        labels = list(map(parse_tag, self._labels))
        opens, closes = (np.array([tag.role in roles for tag in labels]) for roles in ("BS", "ES"))
        for kind, own in zip(tagset.kinds, tagset.span_states, strict=False):
            akin = chances * [tag.mark != "O" and tag.kind == kind for tag in labels]
            going_on = np.roll(akin @ ~closes, 1)
            going_on[words.offsets[:-1][np.diff(words.offsets) > 0]] = 0
            opening = akin * np.where(opens, 1, np.maximum(1 - going_on, 0)[:, None])
            following = akin * np.where(opens, _AGAINST_MARK, 1)
            unclosed = np.where(closes, _AGAINST_MARK, 1)
            parts = opening @ unclosed, following @ unclosed, following.sum(1), opening.sum(1)
            states[:, own] = np.column_stack(parts)
        return states

    @cached_property
    def _labels(self) -> list[str]:
        return span_labels(self._model.labels)

    def _network_facts(self) -> Facts:
        return self._model.facts() | {"imported": True}

    def _state(self) -> State:
        return {"model": self._model.state()}

    def _restore(self, state: State) -> None:
        self._model: HeadedModel = HeadedModel.restore(state["model"])
        fits = self._model.kind == "tags" and len(self.tagset.states) == state["states"]
        require(fits, "its head does not match its tags")


def span_labels(labels: list[str]) -> list[str]:
    """Spell a model's labels as tags. Bare kinds beside an O, such as PER, mark spans too."""
    if "O" not in labels or marks_spans(labels):
        return labels
    return [label if label == "O" else f"I-{label}" for label in labels]
