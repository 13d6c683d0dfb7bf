"""`linear` and `perceptron`."""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from firth.classify.classifier import Classifier
from firth.classify.learner import Fit, OptionsOf
from firth.classify.learners.ensemble import Ensemble, Member
from firth.classify.learners.featured import Featured, FeatureLearner
from firth.classify.learners.solver import LANES, Loss, fit_margins, fit_perceptron
from firth.classify.scorers.matrices import LinearScorer
from firth.classify.target import Number
from firth.classify.task import FOLDS, Task
from firth.core.errors import FirthError, flag
from firth.core.options import option

_USUAL_C = {"squared-hinge": 1.0, "hinge": 1.0, "logistic": 10.0}


def ratios_are_reliable(task: Task) -> bool:
    """Say whether naive-Bayes ratios will help, as they do except among many small classes."""
    rows, classes = task.target.matrix.shape
    return classes <= 10 or rows >= 300 * classes


class Linear(FeatureLearner):
    loss: Loss = option("squared-hinge", "The loss, for each class against the rest.")
    c: float | None = option(
        None, "How closely to fit; if not set, 1, or 10 for logistic.", above=0, most=1e6
    )
    naive_bayes: bool | None = option(
        None,
        "Scale features by how they favour a class; if not set, unless classes are many and small.",
    )

    takes_symbols: ClassVar = True

    def hold_out(self, task: Task) -> Task:
        # The solver's spare lanes are free, and more held-out rows give a surer score.
        outputs = task.target.outputs.shape[1]
        lanes = -(-outputs * len(super().hold_out(task).splits) // LANES) * LANES
        return task.dealt(FOLDS, lanes // outputs - 1)

    def learn_matrix(self, data: Featured, task: Task) -> Fit:
        if isinstance(task.target, Number) and self.loss != "squared-hinge":
            raise FirthError(f"{flag('loss')} is for classes, not for a number. Leave it out.")
        if isinstance(task.target, Number) and self.c is None:  # no one value suits all numbers
            members = {
                "linear": replace(self, c=1),
                "additive": Additive(naive_bayes=self.naive_bayes, c=50),
            }
            return Ensemble(Member(name, x.learn_matrix) for name, x in members.items()).learn(
                data, task
            )
        c = self.c or _USUAL_C[self.loss]
        bayes = ratios_are_reliable(task) if self.naive_bayes is None else self.naive_bayes
        weights, scores = fit_margins(
            data.matrix, task, self.loss, c, data.features.counted * bayes
        )
        return Fit(LinearScorer.of(weights), scores, {"c": c, "naive_bayes": bayes})


class Additive(Linear):
    """Each word adds its own amount to a number, however long the text is."""

    def learn_matrix(self, data: Featured, task: Task) -> Fit:
        words = data.matrix.filtered(data.features.is_unigram[data.matrix.columns])
        size = np.float32(max(words.sizes.mean(), 1) ** -0.5)
        ones = replace(words, values=np.full_like(words.values, size))
        fit = super().learn_matrix(data._replace(matrix=ones), task)
        fit.scorer.weights[:-1] *= size
        return replace(fit, scorer=replace(fit.scorer, binary=True))


class LinearClassifier(Classifier, OptionsOf[Linear]):
    """Tf-idf of word and character n-grams, and a linear model trained to convergence."""

    kind = "linear"


class AveragedPerceptron(FeatureLearner):
    epochs: int = option(10, "Passes over the data.", least=1)
    averaged: bool = option(True, "Keep the mean of the weights over all steps, not the last.")

    takes_numbers: ClassVar = False

    def learn_matrix(self, data: Featured, task: Task) -> Fit:
        weights, scores = fit_perceptron(data.matrix, task, self.epochs, averaged=self.averaged)
        return Fit(LinearScorer.of(weights), scores)


class Perceptron(Classifier, OptionsOf[AveragedPerceptron]):
    """A perceptron for each class against the rest."""

    kind = "perceptron"
