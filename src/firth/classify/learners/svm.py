"""`svm`: support vector machines with kernels."""

from dataclasses import replace

import numpy as np

from firth.classify.classifier import Classifier
from firth.classify.learner import Fit, OptionsOf
from firth.classify.learners.featured import Featured, FeatureLearner
from firth.classify.learners.solver import fit_kernel, fit_margins
from firth.classify.scorers.matrices import Kernel, KernelScorer, LinearScorer
from firth.classify.task import Task
from firth.core import limits
from firth.core.errors import FirthError, flag
from firth.core.options import option

MOST_ROWS = 30_000  # the kernel matrix is then 3.6 GB


class KernelMachine(FeatureLearner):
    kernel: Kernel = option("rbf", "x.y, (gamma x.y + 1)^degree, or exp(-gamma |x - y|^2).")
    c: float = option(3.0, "How closely to fit.", above=0, most=1e6)
    gamma: float = option(
        0.5,
        "Scale of the kernel; rows have length 1.",
        above=0,
        most=100,
        only_with=("kernel", "rbf", "polynomial"),
    )
    degree: int = option(
        2, "Degree of the polynomial kernel.", least=1, most=8, only_with=("kernel", "polynomial")
    )

    def learn_matrix(self, data: Featured, task: Task) -> Fit:
        rows = data.matrix
        if self.kernel == "linear":
            weights, scores = fit_margins(rows, task, "hinge", self.c)
            return Fit(LinearScorer.of(weights), scores)
        if len(rows) > MOST_ROWS:
            raise FirthError(
                f"A kernel SVM compares every pair of rows, and {len(rows):,} rows are too many "
                f"(the limit is {MOST_ROWS:,}). Give {flag('kernel', 'linear')}."
            )
        remedy = f"Give {flag('kernel', 'linear')}, or fewer rows."
        limits.require_memory(4 * len(rows) ** 2, f"A kernel SVM of {len(rows):,} rows", remedy)
        scorer = KernelScorer(self.kernel, self.degree, self.gamma, rows, np.zeros(0))
        weights, scores = fit_kernel(scorer.gram(rows, task.threads), task, "hinge", self.c)
        support = np.count_nonzero(weights[:-1], axis=1) > 0
        weights = weights[np.append(support, True)]
        return Fit(replace(scorer, support=rows.take(support), weights=weights), scores)


class SVM(Classifier, OptionsOf[KernelMachine]):
    """A support vector machine with hinge loss, for each class against the rest."""

    kind = "svm"
