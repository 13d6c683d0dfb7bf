"""Someone else's fine-tuned tagger, as a scorer of firth's states."""

from functools import cached_property
from typing import Self

import numpy as np

from firth.core.aligned import padded
from firth.core.model import Facts
from firth.core.modelfile import State, require
from firth.core.strings import offsets_of
from firth.metrics.spans import marks_spans, parse_tag
from firth.nn.model import DeviceModel
from firth.pretrained.heads import HeadedModel
from firth.tag.tagset import TagSet
from firth.text.words import Words

# Its labels do not say whether a span opens with B or with I, so the wrong mark only costs this.
_OTHER_MARK = 1.0
_OPENING = 0.01  # so that of two equal readings, the one with fewer spans wins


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
        for state, costs in enumerate(self._costs):
            scores[:, state] = (logits - costs).max(axis=1)
        return scores

    @cached_property
    def _labels(self) -> list[str]:
        """The model's labels. Bare kinds beside an O, such as PER, mark spans too."""
        labels = self._model.labels
        if "O" not in labels or marks_spans(labels):
            return labels
        return [label if label == "O" else f"I-{label}" for label in labels]

    @cached_property
    def _costs(self) -> np.ndarray:
        """What it costs for each state to take each label's logit."""
        costs = np.where(np.equal.outer(self.tagset.written, self._labels), 0, np.inf)
        for row, state in zip(costs, map(parse_tag, self.tagset.states), strict=True):
            if self.tagset.scheme and state.mark != "O":
                akin = [
                    t.mark != "O" and t.kind == state.kind for t in map(parse_tag, self._labels)
                ]
                row[akin] = np.minimum(row[akin], _OTHER_MARK) + _OPENING * (state.mark in "BS")
        return costs.astype(np.float32)

    def _network_facts(self) -> Facts:
        return self._model.facts() | {"imported": True}

    def _state(self) -> State:
        return {"model": self._model.state()}

    def _restore(self, state: State) -> None:
        self._model: HeadedModel = HeadedModel.restore(state["model"])
        fits = self._model.kind == "tags" and len(self.tagset.states) == state["states"]
        require(fits, "its head does not match its tags")
