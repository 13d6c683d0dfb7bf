"""From several methods' scores to log-odds that are right for a text of its length.

Held-out trials are run in bins of length. They show where each method's scores for each
author centre and how widely they spread, which removes the advantage of having more text; how
much each method deserves to count; and how sure their blend can be at each length.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from firth.classify.calibration import fit_mixture
from firth.classify.target import Classes
from firth.core.model import Facts
from firth.core.modelfile import State, checked, require
from firth.metrics.scores import wilson_interval

_MOST_CELLS = 500_000  # trials by authors, to fit a few weights on
_CAUTION = 10  # documents' worth of belief that the methods are equally good
_TRIALS_A_DOCUMENT = 3  # further ones repeat the same topic, and add little


class Trials(NamedTuple):
    """Held-out texts of about one length."""

    scores: np.ndarray  # methods by trials by authors; or by one score, for a yes or a no
    truth: np.ndarray  # each trial's author, or 1 for yes
    weights: np.ndarray  # class-balanced sample weights
    trusted: np.ndarray  # whether a trial can show how sure to be
    words: float
    documents: int

    @property
    def scored(self) -> tuple[np.ndarray, np.ndarray]:
        """The scores and each trial's length, as a `Calibrator` takes them."""
        return self.scores, np.full(len(self.truth), self.words)


@dataclass(frozen=True)
class Calibrator:
    lengths: np.ndarray  # of the bins, in words, rising
    centres: np.ndarray  # bins by methods by authors
    spreads: np.ndarray  # methods by authors
    shares: np.ndarray  # of each method, summing to one
    slopes: np.ndarray  # of the log-odds, at each bin

    @classmethod
    def fit(
        cls, bins: Sequence[Trials], main: int, prior: Sequence[float] = (), trust: float = 1
    ) -> Self:
        """The methods are weighed at the `main` bin; and for the rest of `trust`, as in `prior`."""
        centres = np.array([np.average(t.scores, 1, t.weights) for t in bins], float)
        offsets = [t.scores - centre[:, None] for t, centre in zip(bins, centres, strict=True)]
        spreads = np.sqrt(np.average(offsets[main] ** 2, 1, bins[main].weights))
        spreads = np.where(spreads > 1e-6, spreads, 1)
        votes = [offset / spreads[:, None] for offset in offsets]
        shares = trust * _shares(votes[main], bins[main]) if trust else np.zeros(len(spreads))
        if trust < 1:
            shares += (1 - trust) * np.divide(prior, sum(prior))
        slopes = [
            _mixture([np.einsum("m,mta->ta", shares, vote)], trials, 1)[0]
            for vote, trials in zip(votes, bins, strict=True)
        ]
        lengths = np.array([trials.words for trials in bins], float)
        return cls(lengths, centres, spreads, shares, np.array(slopes))

    def votes(self, scores: np.ndarray, words: np.ndarray) -> np.ndarray:
        """Each method's scores in standard units: methods by texts by authors."""
        centres = np.einsum("rt,rma->mta", self._between(words), self.centres)
        return (scores - centres) / self.spreads[:, None]

    def blend(self, scores: np.ndarray, words: np.ndarray) -> np.ndarray:
        """Weigh the methods' votes together, giving texts by authors."""
        return np.einsum("m,mta->ta", self.shares, self.votes(scores, words))

    def logits(self, scores: np.ndarray, words: np.ndarray) -> np.ndarray:
        # Below the lowest bin, evidence dwindles with the text. Above the highest, it may grow,
        # but that was not measured.
        slopes = self.slopes @ self._between(words) * np.minimum(words / self.lengths[0], 1)
        return self.blend(scores, words) * slopes[:, None]

    def bin_of(self, words: int) -> int:
        """The one nearest to a length."""
        return int(self._between(np.array([words])).argmax())

    def _between(self, words: np.ndarray) -> np.ndarray:
        """Bins by texts: the weights that interpolate on the logarithm of length."""
        at, bins = np.log(np.maximum(words, 1)), np.log(self.lengths)
        return np.array([np.interp(at, bins, row) for row in np.eye(len(bins))])

    @classmethod
    def restore(cls, state: State, methods: int, authors: int) -> Self:
        lengths = checked(state["lengths"], np.float64, None)
        spreads = checked(state["spreads"], np.float64, methods, authors)
        require(len(lengths) and lengths.min() > 0 and spreads.min() > 0, "a scale is not positive")
        centres = checked(state["centres"], np.float64, len(lengths), methods, authors)
        shares = checked(state["shares"], np.float64, methods)
        return cls(
            lengths, centres, spreads, shares, checked(state["slopes"], np.float64, len(lengths))
        )


def balanced(truth: np.ndarray, documents: np.ndarray) -> np.ndarray:
    """Weights under which every author counts the same, and so does each of their documents."""
    pairs, inverse, sizes = np.unique(
        np.stack([truth, documents]), axis=1, return_inverse=True, return_counts=True
    )
    weights = 1 / (sizes * np.bincount(pairs[0])[pairs[0]])[inverse.ravel()]
    return weights / weights.mean()


def error_rate(trials: Trials, answers: np.ndarray) -> Facts:
    """The interval counts documents, since the trials from one are not independent."""
    rate = float(np.average(answers != trials.truth, weights=trials.weights * trials.trusted))
    mistakes: Any = rate * trials.documents
    return {
        "words": round(trials.words),
        "trials": int(trials.trusted.sum()),
        "documents": trials.documents,
        "error_rate": rate,
        "interval": wilson_interval(mistakes, trials.documents),
    }


def _mixture(votes: Sequence[np.ndarray], trials: Trials, caution: float) -> np.ndarray:
    weights = trials.weights * trials.trusted
    worth = min(trials.trusted.sum(), _TRIALS_A_DOCUMENT * trials.documents) / caution
    target = Classes.of(trials.truth, max(2, votes[0].shape[1]))
    rows = np.flatnonzero(weights)[:: np.count_nonzero(weights) * target.classes // _MOST_CELLS + 1]
    if len(weights) * target.classes <= _MOST_CELLS:
        rows = np.arange(len(weights))
    weights = weights[rows] * worth / weights[rows].sum()
    return fit_mixture([vote[rows] for vote in votes], target[rows], weights, biased=False).shares


def _shares(votes: np.ndarray, trials: Trials) -> np.ndarray:
    """The best blend, once the methods that would count against their own choice are dropped."""
    kept, shares = list(range(len(votes))), np.zeros(len(votes))
    while (fitted := _mixture(list(votes[kept]), trials, _CAUTION)).min() <= 0:
        del kept[fitted.argmin()]
    shares[kept] = fitted / fitted.sum()
    return shares
