"""Classifiers that turn texts into rows of features, and add up what their scorers make of them."""

from abc import abstractmethod
from functools import partial
from typing import Any, ClassVar

import numpy as np

from firth.classify.base import Classifier
from firth.classify.column_features import fit_features, restore_features
from firth.classify.decisions import Scored
from firth.classify.features import Features
from firth.classify.neighbours import NeighbourScorer
from firth.classify.scorers import KernelScorer, LinearScorer, Scorer
from firth.classify.task import Task
from firth.core.model import Encoder, Facts
from firth.core.modelfile import State, require
from firth.core.options import option
from firth.core.strings import to_bytes
from firth.encode.bag import Bag, Weighting
from firth.encode.rows import Rows

Blend = list[tuple[float, Scorer]]  # each scorer with its share

_SCORERS: dict[str, Any] = {cls.kind: cls for cls in (LinearScorer, KernelScorer, NeighbourScorer)}
# Past this mean length, a text has words enough, and character n-grams add mostly time.
_LONG_TEXT = 1000
# Nor past this much text in all, where they would also take gigabytes.
_MUCH_TEXT_BYTES = 25_000_000
_SMALL_MODEL_BYTES = 8_000_000
_MOST_WEIGHT_BYTES = 15_000_000  # which only hundreds of classes come to
_LEAST_FEATURES, _MOST_FEATURES = 50_000, 1_000_000


class FeatureClassifier(Classifier):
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
        None, "Vectors or an encoder whose output is added to the features.", saved=False
    )

    _norm: ClassVar[Any] = "l2"
    _takes_pairs: ClassVar = True
    _can_hold_out_all: ClassVar = True

    @abstractmethod
    def _train(self, rows: Rows, task: Task, features: Features) -> tuple[Blend, np.ndarray]:
        """Scorers trained on every row, and the held-out scores."""

    def _learn(self, texts: list[str], task: Task) -> tuple[np.ndarray, Facts]:
        characters = sum(map(len, texts))
        longest = self.char_ngrams
        if longest is None:
            size = sum(len(text) if text.isascii() else len(to_bytes(text)) for text in texts)
            enough = characters > _LONG_TEXT * len(texts) or size > _MUCH_TEXT_BYTES
            longest = 0 if self.word_ngrams and enough else 5
        # A feature takes two bytes for each score, and about fourteen for its name and idf.
        room = max(_SMALL_MODEL_BYTES, characters) // (2 * task.target.outputs.shape[1] + 14)
        resolved = {
            "char_ngrams": longest,
            "max_features": self.max_features or min(max(room, _LEAST_FEATURES), _MOST_FEATURES),
        }
        bag = Bag(
            word_ngrams=self.word_ngrams,
            edges=True,
            weighting=self.weighting,
            lowercase=self.lowercase,
            min_count=self.min_count,
            norm=self._norm,
            **resolved,
        )
        self._features, rows = fit_features(bag, self.encoder, texts, self.threads, task.inputs)
        blend, held_out = self._train(rows, task, self._features)
        most = max(_MOST_WEIGHT_BYTES, 2 * characters)
        self._blend = [(x, s.within(most) if isinstance(s, LinearScorer) else s) for x, s in blend]
        if all(isinstance(scorer, LinearScorer) for _, scorer in blend) and not task.inputs.pair:
            held_out = _as_if_new(held_out, rows, blend)
        self._training_vectors = self._features.vectors(rows)
        return held_out, resolved

    def _score(self, texts: list[str]) -> Scored:
        rows = self._features.rows(texts, self.threads)
        scores = np.sum([share * scorer.scores(rows) for share, scorer in self._blend], axis=0)
        evidence, vectors = (
            self._features.evidence(texts, rows),
            partial(self._features.vectors, rows),
        )
        return Scored(scores, evidence, rows.sizes == 0, vectors=vectors)

    def _vocabulary(self) -> list[str]:
        return self._features.vocabulary()

    def describe(self) -> Facts:
        facts, encoder = super().describe(), self._features.encoder
        facts["options"]["encoder"] = None if encoder is None else encoder.kind
        return facts | self._features.facts()

    def _state(self) -> State:
        blend = [{"scorer": s.kind, "share": share, **s.state()} for share, s in self._blend]
        return super()._state() | {"features": self._features.state(), "blend": blend}

    def _restore(self, state: State) -> None:
        super()._restore(state)
        self._features = restore_features(state["features"])
        self.encoder, shape = self._features.encoder, (self._features.width, self._outputs)
        self._blend = [
            (float(part["share"]), _SCORERS[part["scorer"]].restore(part, *shape))
            for part in state["blend"]
        ]
        require(self._blend, "it has no weights")


def _as_if_new(scores: np.ndarray, rows: Rows, blend: list[tuple[float, Any]]) -> np.ndarray:
    """Held-out scores as sharp as those of new texts, or calibration would make those too sure.

    A new text is scaled to length 1 over its known features alone. A held-out row was scaled over
    all of its own, though a model that had not seen it knows none that only it has.
    """
    shared = rows.frequencies() > 1
    known = np.concatenate([run.sums(run.values**2 * shared[run.columns]) for run in rows.runs()])
    whole = np.concatenate([run.sums(run.values**2) for run in rows.runs()])
    bias = sum(share * scorer.weights[-1].astype(float) for share, scorer in blend)
    scores -= bias
    scores *= np.sqrt((whole + 1e-9) / np.maximum(known + 1e-9, whole / 9))[:, None]
    return scores + bias
