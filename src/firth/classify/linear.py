"""Linear classifiers: a support vector machine or logistic regression, and the perceptron."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from firth.classify.decisions import Scored
from firth.classify.explanation import Explanation
from firth.classify.featured import Blend, FeatureClassifier
from firth.classify.features import Features
from firth.classify.scorers import LinearScorer
from firth.classify.solver import LANES, Loss, fit_margins, fit_perceptron
from firth.classify.symbols import as_symbols, conjoined, width_of
from firth.classify.task import FOLDS, Task
from firth.core.errors import FirthError, flag
from firth.core.model import Facts
from firth.core.modelfile import State
from firth.core.options import option
from firth.data.readers.texts import as_rows, as_texts
from firth.data.types import Source
from firth.encode.rows import Rows

_USUAL_C = {"squared-hinge": 1.0, "hinge": 1.0, "logistic": 10.0}


def ratios_are_reliable(task: Task) -> bool:
    """Naive-Bayes ratios help, except among many small classes."""
    rows, classes = task.target.matrix.shape
    return classes <= 10 or rows >= 300 * classes


class LinearClassifier(FeatureClassifier):
    """Tf-idf of word and character n-grams, and a linear model trained to convergence."""

    kind = "linear"

    loss: Loss = option("squared-hinge", "The loss, for each class against the rest.")
    c: float | None = option(
        None, "How closely to fit; if not set, 1, or 10 for logistic.", above=0, most=1e6
    )
    naive_bayes: bool | None = option(
        None,
        "Scale features by how they favour a class; if not set, unless classes are many and small.",
    )

    _takes_symbols: ClassVar = True

    def describe(self) -> Facts:
        return super().describe() | ({"symbolic_columns": self._columns} if self._columns else {})

    def _accept(self, texts: Source, *, training: bool) -> list[Any]:
        rows = as_rows(texts, "texts or rows")
        if training:  # a frame of one column holds texts
            self._columns = width if (width := width_of(rows)) > 1 else 0
        return as_symbols(rows, self._columns) if self._columns else as_texts(rows)

    def _learn(self, texts: list[Any], task: Task) -> tuple[np.ndarray, Facts]:
        c, naive_bayes = self._choices(task)
        if not self._columns:
            held_out, resolved = super()._learn(texts, task)
            return held_out, resolved | {"c": c, "naive_bayes": naive_bayes}
        if self.encoder is not None:
            raise FirthError(
                f"{flag('encoder')} is for text, not for columns of symbols. Leave it out."
            )
        words: Facts = {"word_ngrams": 1, "char_ngrams": 0, "lowercase": False}
        plain = LinearClassifier(**self.get_params() | words)
        plain._columns = 0
        held_out, resolved = plain._learn(list(map(conjoined, texts)), task)
        self._features, self._blend = plain._features, plain._blend
        return held_out, resolved | words

    def _score(self, texts: list[Any]) -> Scored:
        return super()._score([conjoined(row) if isinstance(row, tuple) else row for row in texts])

    def _explain(self, text: Any, column: int, verdict: Explanation) -> Explanation:
        text = conjoined(text) if self._columns else text
        return super()._explain(text, column, replace(verdict, text=text))

    def _state(self) -> State:
        return super()._state() | {"columns": self._columns}

    def _restore(self, state: State) -> None:
        super()._restore(state)
        self._columns = int(state.get("columns", 0))

    def _folds(self, task: Task) -> int:
        # The solver's spare lanes are free, and more held-out rows give a surer score.
        outputs = task.target.outputs.shape[1]
        lanes = -(-outputs * (1 + super()._folds(task)) // LANES) * LANES
        return min(FOLDS, lanes // outputs - 1)

    def _choices(self, task: Task) -> tuple[float, bool]:
        bayes = ratios_are_reliable(task)
        return self.c or _USUAL_C[
            self.loss
        ], bayes if self.naive_bayes is None else self.naive_bayes

    def _train(self, rows: Rows, task: Task, features: Features) -> tuple[Blend, np.ndarray]:
        c, naive_bayes = self._choices(task)
        fitted = fit_margins(rows, task, self.loss, c, features.counted * naive_bayes)
        return [(1.0, LinearScorer.of(fitted.weights))], fitted.held_out


class Perceptron(FeatureClassifier):
    """A perceptron for each class against the rest."""

    kind = "perceptron"

    epochs: int = option(10, "Passes over the data.", least=1)
    averaged: bool = option(True, "Keep the mean of the weights over all steps, not the last.")

    def _train(self, rows: Rows, task: Task, features: Features) -> tuple[Blend, np.ndarray]:
        fitted = fit_perceptron(rows, task, self.epochs, averaged=self.averaged)
        return [(1.0, LinearScorer.of(fitted.weights))], fitted.held_out
