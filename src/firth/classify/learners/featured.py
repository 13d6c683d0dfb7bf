"""The learners that turn rows into n-gram features, and fit a matrix to those."""

from abc import abstractmethod
from dataclasses import replace
from functools import reduce
from typing import Any, ClassVar, NamedTuple

import numpy as np

from firth.classify.features.columns import fit_features
from firth.classify.features.ngrams import Features
from firth.classify.learner import Fit, Learner
from firth.classify.scorer import Scorer
from firth.classify.scorers.combined import Blend
from firth.classify.scorers.featured import FeatureScorer
from firth.classify.scorers.matrices import LinearScorer
from firth.classify.task import Task
from firth.core.errors import FirthError, flag
from firth.core.model import Encoder, Facts
from firth.core.options import option
from firth.core.strings import to_bytes
from firth.encode.bag import Bag, Weighting
from firth.encode.rows import Rows

# Past this mean length, a text has words enough, and character n-grams add mostly time.
_LONG_TEXT = 1000
# Nor past this much text in all, where they would also take gigabytes.
_MUCH_TEXT_BYTES = 25_000_000
_SMALL_MODEL_BYTES = 8_000_000
_MOST_WEIGHT_BYTES = 15_000_000  # which only hundreds of classes come to
_LEAST_FEATURES, _MOST_FEATURES = 50_000, 1_000_000


class Featured(NamedTuple):
    """The training rows, and their features."""

    rows: list[Any]
    matrix: Rows
    features: Features


class FeatureLearner(Learner):
    word_ngrams: int = option(2, "Longest word n-gram; 0 for no words.", least=0, most=8)
    char_ngrams: int | None = option(
        None, "Longest character n-gram; if not set, 5, or none for long texts.", least=0, most=12
    )
    weighting: Weighting = option("tfidf", "Value of a feature; tfidf uses 1 + log(count).")
    lowercase: bool = option(True, "Fold upper case to lower.")
    min_count: int = option(1, "Leave out features found in fewer texts.", least=1)
    max_features: int | None = option(
        None, "Keep only this many, the commonest; if not set, sized to the data.", least=1
    )
    encoder: Encoder | None = option(
        None,
        "Vectors or an encoder whose output is added to the features.",
        saved=False,
        group="usual",
    )

    takes_pairs: ClassVar = True
    norm: ClassVar[Any] = "l2"

    @abstractmethod
    def learn_matrix(self, data: Featured, task: Task) -> Fit:
        """Fit a `MatrixScorer`, or a `Blend` of those and of any scorers of the rows themselves."""

    def learn(self, rows: list[Any], task: Task) -> Fit:
        if task.inputs.symbols and self.encoder is not None:
            raise FirthError(
                f"{flag('encoder')} is for text, not for columns of symbols. Leave it out."
            )
        characters, resolved = sum(map(len, rows)), self._sizes(rows, task)
        shared = ("word_ngrams", "weighting", "lowercase", "min_count")
        options = {name: getattr(self, name) for name in shared} | resolved
        bag = Bag(edges=True, norm=self.norm, **options)
        features, matrix = fit_features(bag, self.encoder, rows, task.threads, task.inputs)
        fit = self.learn_matrix(Featured(rows, matrix, features), task)
        blend = fit.scorer if isinstance(fit.scorer, Blend) else Blend([1.0], [fit.scorer])
        if not task.inputs.pair:
            fit = _as_if_new(fit, matrix, blend)
        scorer = _merged(blend, features, max(_MOST_WEIGHT_BYTES, 2 * characters))
        options = resolved | fit.options
        return replace(fit, scorer=scorer, options=options, vectors=features.vectors(matrix))

    def _sizes(self, rows: list[Any], task: Task) -> Facts:
        """Resolve the options of the bag that follow from the data."""
        characters, longest = sum(map(len, rows)), self.char_ngrams
        # A feature takes two bytes for each score, and about fourteen for its name and idf.
        room = max(_SMALL_MODEL_BYTES, characters) // (2 * task.target.outputs.shape[1] + 14)
        most = {
            "max_features": self.max_features or min(max(room, _LEAST_FEATURES), _MOST_FEATURES)
        }
        if task.inputs.symbols:
            return most | {"word_ngrams": 1, "char_ngrams": 0, "lowercase": False}
        if longest is None:
            size = sum(len(text) if text.isascii() else len(to_bytes(text)) for text in rows)
            enough = characters > _LONG_TEXT * len(rows) or size > _MUCH_TEXT_BYTES
            longest = 0 if self.word_ngrams and enough else 5
        return most | {"char_ngrams": longest}


def _merged(blend: Blend, features: Features, most_bytes: int) -> Scorer:
    """Give a blend's matrices their features. Linear ones add up, and score as fast as one."""
    parts = list(zip(blend.shares, blend.scorers, strict=True))
    matrices = [part for part in parts if not isinstance(part[1], Scorer | LinearScorer)]
    for binary in (False, True):
        if linear := [
            scorer.weights * np.float32(share)
            for share, scorer in parts
            if isinstance(scorer, LinearScorer) and scorer.binary == binary
        ]:
            merged = LinearScorer.of(reduce(np.add, linear), binary=binary)
            matrices.append((1.0, merged.within(most_bytes)))
    parts = [(1.0, FeatureScorer(features, matrices))] * bool(matrices) + [
        part for part in parts if isinstance(part[1], Scorer)
    ]
    return parts[0][1] if len(parts) == 1 and matrices else Blend(*zip(*parts, strict=True))


def _as_if_new(fit: Fit, rows: Rows, blend: Blend) -> Fit:
    """Make held-out scores as sharp as those of new texts, or calibration makes those too sure.

    A new text is scaled to length 1 over its known features alone. A held-out row was scaled over
    all of its own, though a model that had not seen it knows none that only it has.
    """
    if not all(isinstance(scorer, LinearScorer) and not scorer.binary for scorer in blend.scorers):
        return fit
    shared = rows.frequencies() > 1
    known = np.concatenate([run.sums(run.values**2 * shared[run.columns]) for run in rows.runs()])
    whole = np.concatenate([run.sums(run.values**2) for run in rows.runs()])
    factors = np.sqrt((whole + 1e-9) / np.maximum(known + 1e-9, whole / 9))[:, None]
    parts = zip(blend.shares, blend.scorers, strict=True)
    bias = sum(share * scorer.weights[-1].astype(float) for share, scorer in parts)
    for scores in (fit.scores, *(fit.by_half or ())):
        scores -= bias
        scores *= factors
        scores += bias
    return fit
