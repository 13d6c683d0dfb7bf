"""From a scorer's scores to each word's tag, and to the odds of each span."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from firth import kernels
from firth.core.aligned import padded, padded_copy
from firth.core.strings import offsets_of
from firth.tag.tagset import TagSet

_LEAST_EMISSION = -40.0  # below a word's best, so that the valid sequences never all die out
_LEAST_LIKELY = 1e-4  # a span that is less likely than this is not even a runner-up
_MOST_ODDS = 1e9


class Spans(NamedTuple):
    """Spans whose words are numbered through all the sentences."""

    starts: np.ndarray
    ends: np.ndarray
    kinds: np.ndarray  # places in `TagSet.kinds`
    odds: np.ndarray  # the log-odds of each, before calibration
    best: np.ndarray  # whether it is in its sentence's best sequence, and not a runner-up

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(*(column[rows] for column in self))

    def keys(self) -> list[tuple[int, int, int]]:
        return list(zip(*(column.tolist() for column in self[:3]), strict=True))


class Decoded(NamedTuple):
    offsets: np.ndarray  # of each sentence's words
    states: np.ndarray  # the best sequence
    odds: np.ndarray  # that each word is in a span; or for other tags, that its tag is right
    kinds: np.ndarray  # each word's likeliest kind of span
    spans: Spans  # in order

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        firsts = offsets_of([len(part.states) for part in parts]).tolist()
        spans = [
            part.spans._replace(starts=part.spans.starts + first, ends=part.spans.ends + first)
            for part, first in zip(parts, firsts, strict=False)
        ]
        offsets = offsets_of(np.concatenate([np.diff(part.offsets) for part in parts]))
        states, odds, kinds = (np.concatenate([part[i] for part in parts]) for i in (1, 2, 3))
        return cls(offsets, states, odds, kinds, Spans.joined(spans))


class Lattice:
    """Every valid sequence of states for some sentences, with its score."""

    def __init__(
        self, scores: np.ndarray, offsets: np.ndarray, transitions: np.ndarray, tagset: TagSet
    ) -> None:
        self._scores, self.offsets, self._tagset = scores, offsets, tagset
        self._transitions = np.where(tagset.allowed > 0, transitions, np.float32(-np.inf))

    def best(self) -> np.ndarray:
        """Find the best sequence, by Viterbi's algorithm."""
        states = np.empty(len(self._scores), np.int32)
        if len(states):
            back = padded(np.diff(self.offsets).max(), self._scores.shape[1])
            scores = padded_copy(self._scores)  # which the kernel uses up
            kernels.chain.viterbi(scores, self.offsets, self._transitions, back, states)
        return states

    def decoded(self, *, runners_up: bool = False) -> Decoded:
        """Find the best sequence, and how likely its parts are among all the sequences."""
        tagset, states = self._tagset, self.best()
        self._sum_over_sequences()
        words, marginals = np.arange(len(states)), self._marginals
        if not tagset.scheme:
            none = Spans(words[:0], words[:0], words[:0], np.zeros(0), np.zeros(0, bool))
            return Decoded(self.offsets, states, _odds(marginals[words, states]), 0 * words, none)
        by_kind = marginals @ np.equal.outer(tagset.kind_of_state, range(len(tagset.kinds)))
        spans = self._spans_in(states)
        if runners_up:
            others, own = self._likely_spans(), set(spans.keys())
            new = np.array([key not in own for key in others.keys()], bool)  # noqa: SIM118
            spans = Spans.joined([spans, others.take(new)])
            spans = spans.take(np.lexsort((spans.ends, spans.starts)))
        inside = _odds(by_kind.sum(axis=1))
        return Decoded(self.offsets, states, inside, by_kind.argmax(axis=1), spans)

    def _sum_over_sequences(self) -> None:
        """Run the forward-backward algorithm, on the same word of every sentence at once."""
        size, lengths = len(self._tagset.states), np.diff(self.offsets)
        scores = self._scores[:, :size].astype(float)
        emissions = np.exp(np.maximum(scores - scores.max(axis=1)[:, None], _LEAST_EMISSION))
        factors = np.exp(self._transitions[:, : size + 1].astype(float))
        emissions[self.offsets[1:][lengths > 0] - 1] *= factors[:size, size]
        firsts = self.offsets[np.argsort(-lengths, kind="stable")]
        longer = len(lengths) - np.cumsum(np.bincount(lengths))[:-1]
        steps = [firsts[:count] + place for place, count in enumerate(longer.tolist())]
        self._factors = between = factors[:size, :size]
        # Given the words before, and given those and the word itself.
        self._expected = expected = np.tile(factors[size, :size] + 1e-300, (len(scores), 1))
        self._forward = forward = np.empty_like(emissions)
        for place, words in enumerate(steps):
            if place:
                expected[words] = forward[words - 1] @ between + 1e-300
            joint = expected[words] * emissions[words]
            forward[words] = joint / joint.sum(axis=1)[:, None]
        self._marginals = marginals = forward.copy()
        for words in reversed(steps[1:]):
            marginals[words - 1] *= (marginals[words] / expected[words]) @ between.T

    def _before(self, words: np.ndarray, states: np.ndarray, following: np.ndarray) -> np.ndarray:
        """The probability of each word's state, given the state of the next word."""
        joint = self._forward[words, states] * self._factors[states, following]
        return joint / self._expected[words + 1, following]

    def _spans_in(self, states: np.ndarray) -> Spans:
        begin, inside, end, single = self._tagset.span_states.T
        starts = np.flatnonzero(np.isin(states, [begin, single]))
        lasts = np.flatnonzero(np.isin(states, [end, single]))
        going_on = np.flatnonzero(np.isin(states, [begin, inside]))
        links = self._before(going_on, states[going_on], states[going_on + 1])
        chances = self._marginals[lasts, states[lasts]]
        np.multiply.at(chances, np.searchsorted(lasts, going_on), links)
        kinds = self._tagset.kind_of_state[states[starts]]
        return Spans(starts, lasts + 1, kinds, _odds(chances), np.ones(len(starts), bool))

    def _likely_spans(self) -> Spans:
        """Grow spans backward from each word that may end one, until they are too unlikely."""
        begin, inside, end, single = self._tagset.span_states.T
        opens = np.zeros(len(self._marginals) + 1, bool)
        opens[self.offsets] = True
        ends, kinds = np.nonzero((self._marginals[:, single] >= _LEAST_LIKELY) & (single >= 0))
        found = [(ends, ends + 1, kinds, self._marginals[ends, single[kinds]])]
        ends, kinds = np.nonzero((self._marginals[:, end] >= _LEAST_LIKELY) & (end >= 0))
        words, states, chances = ends, end[kinds], self._marginals[ends, end[kinds]]
        while (alive := (chances >= _LEAST_LIKELY) & ~opens[words] & (states >= 0)).any():
            ends, kinds, states, chances = (x[alive] for x in (ends, kinds, states, chances))
            words = words[alive] - 1
            whole = chances * self._before(words, begin[kinds], states)
            found.append((words, ends + 1, kinds, whole))
            chances, states = chances * self._before(words, inside[kinds], states), inside[kinds]
        starts, ends, kinds, chances = map(np.concatenate, zip(*found, strict=True))
        spans = Spans(starts, ends, kinds, _odds(chances), np.zeros(len(starts), bool))
        return spans.take(chances >= _LEAST_LIKELY)


def _odds(chances: np.ndarray) -> np.ndarray:
    chances = np.clip(chances, 1 / _MOST_ODDS, 1 - 1 / _MOST_ODDS)
    return np.log(chances) - np.log1p(-chances)
