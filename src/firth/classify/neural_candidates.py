"""The neural classifiers as candidates of `classifier`, for a budget that has room for them."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from firth.classify.mlp import MLPClassifier
from firth.classify.networks import (
    AttentionClassifier,
    CNNClassifier,
    HANClassifier,
    RNNClassifier,
)
from firth.classify.neural import NeuralClassifier
from firth.classify.task import NEVER, Task
from firth.core import progress
from firth.core.errors import FirthWarning

_LONG_TEXT = 600  # characters, past which a text has sentences to tell apart
_USUAL_EPOCHS, _LEAST_STEPS, _STEP_SECONDS = 7, 400, 2e-3


@dataclass(frozen=True)
class NeuralCandidate:
    model: type[NeuralClassifier]
    word_seconds: float  # to train on one word once, on one core

    @property
    def name(self) -> str:
        return self.model.kind

    def seconds(self, texts: list[str], task: Task) -> float:
        """Roughly how long it takes. Planning by this, not the clock, is repeatable."""
        words = np.mean([min(len(text) / 5, 1000) for text in texts])
        steps = max(_USUAL_EPOCHS * 0.7 * len(texts) / 32, _LEAST_STEPS)
        return len(task.splits) * steps * (_STEP_SECONDS + 32 * float(words) * self.word_seconds)

    def train(self, texts: list[str], task: Task) -> tuple[NeuralClassifier, np.ndarray]:
        """One trained on every row, and held-out scores.

        Each network stops early on a part of its own rows, so the folds stay unseen and its
        scores are as honest as those of the other candidates.
        """
        matrix = task.target.matrix
        labels = matrix.argmax(axis=1) if task.target.exclusive else matrix
        held_out = np.zeros(task.target.outputs.shape)

        def trained(split: int) -> NeuralClassifier:
            model = self.model(seed=task.seed, threads=task.threads, device="cpu")
            # Whatever the data calls for has been said once already.
            with warnings.catch_warnings(), progress.listening(None):
                warnings.simplefilter("ignore", FirthWarning)
                model.fit(texts, labels, sample_weight=task.weights * task.trains(split))
            advance(1)
            return model._as_trained()

        with progress.task(self.name, len(task.splits), "networks") as advance:
            for split in task.splits[1:]:
                rows = np.flatnonzero(task.folds == split)
                held_out[rows] = trained(split)._score([texts[i] for i in rows]).scores
            return trained(NEVER), held_out


def neural_candidates(texts: list[str]) -> Iterator[NeuralCandidate]:
    """In the order in which they are worth their time."""
    yield NeuralCandidate(CNNClassifier, 16e-6)
    long = sum(map(len, texts)) > _LONG_TEXT * len(texts)
    yield NeuralCandidate(HANClassifier if long else AttentionClassifier, 22e-6)
    yield NeuralCandidate(MLPClassifier, 3e-6)
    yield NeuralCandidate(RNNClassifier, 20e-6)
