"""From a tagger's odds to calibrated probabilities, and from those to the spans that it gives."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from firth.classify.abstention import threshold_for, threshold_for_recall
from firth.classify.calibration import fit_mixture
from firth.classify.target import Classes
from firth.core.model import Facts
from firth.core.modelfile import State, checked
from firth.core.strings import offsets_of
from firth.tag.decoding import Decoded, Spans
from firth.tag.tagset import TagSet

# Where no sentence can be held out. Every method is too sure of itself by about this much.
_USUAL_OF_SPANS, _USUAL_OF_WORDS = np.array([0.6, 0, -0.7]), np.array([0.6, 0, 0])
_LEAST_TO_FIT = 10  # spans or words
_MOST_WORDS = 100_000


class Found(NamedTuple):
    """What a tagger makes of some sentences, with its words numbered through them all."""

    offsets: np.ndarray
    states: np.ndarray  # which mark the chosen spans
    chances: np.ndarray  # that each word is in a span; or for other tags, that its tag is right
    kinds: np.ndarray  # each word's likeliest kind of span
    spans: Spans  # chosen or not
    probabilities: np.ndarray  # of those
    chosen: np.ndarray


class HeldOut(NamedTuple):
    """Sentences that were decoded by a model which had not seen them."""

    decoded: Decoded
    known: np.ndarray  # whether that model had seen each word elsewhere
    gold: np.ndarray  # each word's state, or -1 if it has no tag
    truth: list[tuple[int, int, int]]  # the start, end and kind of each span
    judged: np.ndarray  # whether each decoded span can be called right or wrong

    @property
    def right(self) -> np.ndarray:
        truth = set(self.truth)
        return np.array([key in truth for key in self.decoded.spans.keys()], bool)  # noqa: SIM118


@dataclass(frozen=True)
class Confidence:
    """Platt scaling, which allows that a span of words never seen before is less often right."""

    of_spans: np.ndarray  # the weights of a span's odds and of its words being known, and a bias
    of_words: np.ndarray  # the same for a word
    min_probability: float = 0.0
    runners_up: bool = False  # whether spans outside the best sequence are given too

    @classmethod
    def usual(cls) -> Self:
        return cls(_USUAL_OF_SPANS, _USUAL_OF_WORDS)

    @classmethod
    def fit(cls, held: HeldOut, tagset: TagSet) -> Self:
        decoded, spans = held.decoded, held.decoded.spans
        rows = spans.best & held.judged
        of_spans = _line(spans.odds[rows], _all_of(held.known, spans)[rows], held.right[rows])
        words = np.flatnonzero(held.gold >= 0)
        words = words[:: 1 + len(words) // _MOST_WORDS]
        true = (
            tagset.kind_of_state[held.gold] >= 0 if tagset.scheme else held.gold == decoded.states
        )
        return cls(of_spans, _line(decoded.odds[words], held.known[words], true[words]))

    def aiming_at(
        self, held: HeldOut, precision: float | None, recall: float | None
    ) -> tuple[Self, Facts]:
        """Set the threshold that gives a precision or a recall, and say how it did."""
        spans = held.decoded.spans
        given = held.judged & (_fitting(spans) if recall else spans.best)
        sure, right = self._of_spans(spans, held.known)[given], held.right[given]
        if recall:
            threshold = threshold_for_recall(recall, sure[right], len(held.truth))
        else:
            threshold = threshold_for(precision or 0, sure, right, "span")
        hits = int(right[sure >= threshold].sum())
        facts: Facts = {"aim": {"recall": recall} if recall else {"precision": precision}}
        facts |= {"min_probability": threshold, "spans": len(held.truth)}
        facts["precision"] = hits / max(int((sure >= threshold).sum()), 1)
        facts["recall"] = hits / max(len(held.truth), 1)
        return replace(self, min_probability=threshold, runners_up=bool(recall)), facts

    def found(
        self, decoded: Decoded, known: np.ndarray, tagset: TagSet, min_probability: float = 0
    ) -> Found:
        spans, states = decoded.spans, decoded.states
        probabilities = self._of_spans(spans, known)
        chosen = probabilities >= max(self.min_probability, min_probability)
        chosen &= _fitting(spans) if self.runners_up else spans.best
        if (chosen != spans.best).any() and tagset.outside is not None:
            states = tagset.marking(*spans.take(chosen)[:3], len(states))
        chances = _squashed(self.of_words, decoded.odds, known)
        return Found(decoded.offsets, states, chances, decoded.kinds, spans, probabilities, chosen)

    def _of_spans(self, spans: Spans, known: np.ndarray) -> np.ndarray:
        """Runners-up share what probability the best span leaves, on their first and last words."""
        chances = _squashed(self.of_spans, spans.odds, _all_of(known, spans))
        if spans.best.all():
            return chances
        steps = np.zeros((2, len(known) + 1))
        np.add.at(steps, (spans.best.astype(int), spans.starts), chances)
        np.add.at(steps, (spans.best.astype(int), spans.ends), -chances)
        others, best = steps.cumsum(axis=1)
        room = np.clip((1 - best) / np.maximum(others, 1e-9), 0, 1)
        return chances * np.where(
            spans.best, 1, np.minimum(room[spans.starts], room[spans.ends - 1])
        )

    @classmethod
    def restore(cls, state: State | None) -> Self:
        if state is None:  # formats 1 and 2 have no calibration
            return cls.usual()
        lines = (checked(state[name], np.float64, 3) for name in ("of_spans", "of_words"))
        return cls(next(lines), next(lines), float(state["min_probability"]), state["runners_up"])


def _line(odds: np.ndarray, known: np.ndarray, true: np.ndarray) -> np.ndarray:
    if len(true) < _LEAST_TO_FIT:
        return _USUAL_OF_WORDS
    target, weights = Classes.of(true.astype(int), 2), np.ones(len(true))
    both = min(known.sum(), (~known).sum()) >= _LEAST_TO_FIT
    mixture = fit_mixture([odds[:, None], known[:, None] - 0.5][: 1 + both], target, weights)
    if mixture.shares[0] <= 0:  # alone, the odds are never turned upside down
        mixture = fit_mixture([odds[:, None]], target, weights)
    scale, shift = [*mixture.shares, 0][:2]
    return np.array([scale, shift, mixture.biases[1] - mixture.biases[0] - shift / 2])


def _squashed(line: np.ndarray, odds: np.ndarray, known: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -(line[0] * odds + line[1] * known + line[2])))


def _all_of(known: np.ndarray, spans: Spans) -> np.ndarray:
    counts = offsets_of(known.astype(int))
    return counts[spans.ends] - counts[spans.starts] == spans.ends - spans.starts


def _fitting(spans: Spans) -> np.ndarray:
    """Mark the best spans, and then the likeliest runners-up that fit between them."""
    taken, kept = bytearray(int(spans.ends.max(initial=0))), np.zeros(len(spans.ends), bool)
    keys = spans.keys()
    for i in np.lexsort((-spans.odds, ~spans.best)).tolist():
        start, end, _ = keys[i]
        if not any(taken[start:end]):
            taken[start:end], kept[i] = b"\1" * (end - start), True
    return kept
