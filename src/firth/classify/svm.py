"""Support vector machines with kernels."""

from dataclasses import replace

import numpy as np

from firth.classify.featured import Blend, FeatureClassifier
from firth.classify.features import Features
from firth.classify.scorers import Kernel, KernelScorer, LinearScorer
from firth.classify.solver import fit_kernel, fit_margins
from firth.classify.task import Task
from firth.core import limits
from firth.core.errors import FirthError, flag
from firth.core.options import option
from firth.encode.rows import Rows

MOST_ROWS = 30_000  # the kernel matrix is then 3.6 GB


class SVM(FeatureClassifier):
    """A support vector machine with hinge loss, for each class against the rest."""

    kind = "svm"

    kernel: Kernel = option("rbf", "x.y, (gamma x.y + 1)^degree, or exp(-gamma |x - y|^2).")
    c: float = option(3.0, "How closely to fit.", above=0, most=1e6)
    gamma: float = option(0.5, "Scale of the kernel; rows have length 1.", above=0, most=100)
    degree: int = option(2, "Degree of the polynomial kernel.", least=1, most=8)

    def _train(self, rows: Rows, task: Task, features: Features) -> tuple[Blend, np.ndarray]:
        if self.kernel == "linear":
            fitted = fit_margins(rows, task, "hinge", self.c)
            return [(1.0, LinearScorer.of(fitted.weights))], fitted.held_out
        if len(rows) > MOST_ROWS:
            raise FirthError(
                f"A kernel SVM compares every pair of rows, and {len(rows):,} rows are too many "
                f"(the limit is {MOST_ROWS:,}). Give {flag('kernel', 'linear')}."
            )
        purpose = f"A kernel SVM of {len(rows):,} rows"
        limits.require_memory(
            4 * len(rows) ** 2, purpose, f"Give {flag('kernel', 'linear')}, or fewer rows."
        )
        scorer = KernelScorer(self.kernel, self.degree, self.gamma, rows, np.zeros(0))
        weights, held_out = fit_kernel(scorer.gram(rows, task.threads), task, "hinge", self.c)
        support = np.count_nonzero(weights[:-1], axis=1) > 0
        scorer = replace(
            scorer, support=rows.take(support), weights=weights[np.append(support, True)]
        )
        return [(1.0, scorer)], held_out
