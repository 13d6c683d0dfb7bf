"""The methods of attribution. Each scores a segment for every author, through one view."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from firth.authorship.common.centroids import Centroids, Moments
from firth.authorship.common.views import Sample, Views
from firth.classify.calibration import per_class
from firth.classify.learners.ridge import fit_ridge
from firth.classify.learners.solver import fit_margins
from firth.classify.scorers.matrices import LinearScorer
from firth.classify.task import NEVER, Task
from firth.core.model import Facts
from firth.core.modelfile import State, checked
from firth.encode.rows import Rows
from firth.vectors.search import unit

_DENSE_ROWS = 2048
_MANY_AUTHORS, _MOST_RIDGE_ROWS, _MOST_WEIGHT_BYTES = 100, 8000, 15_000_000


class Method(ABC):
    name: ClassVar[str]
    usual_views: ClassVar[tuple[str, ...]]

    def __init__(self, view: str, authors: int) -> None:
        self.view, self.authors = view, authors
        self.options: Facts = {}  # for a classifier, if the method has one

    @property
    def prior(self) -> float:
        """The method's weight when documents are too few to tell. Topic misleads the lowest."""
        return {"delta": 3, "cosine-delta": 2}.get(self.name, 2 if self.view == "masked" else 1)

    def __str__(self) -> str:
        return f"{self.name} on {self.view}"

    @abstractmethod
    def fit(self, sample: Sample, task: Task, works: np.ndarray) -> np.ndarray:
        """Train on every row that has weight. Return each row's held-out scores."""

    @abstractmethod
    def scores(self, sample: Sample) -> np.ndarray:
        """Score each segment for each author."""

    def pulls(self, sample: Sample, toward: np.ndarray, usual: np.ndarray) -> np.ndarray | None:
        """Give each feature's part in the mean of `scores @ toward`, if scores are sums of parts.

        The parts are measured from those of texts with the `usual` rates, one row for each author.
        """
        return None

    @abstractmethod
    def state(self) -> State: ...

    @abstractmethod
    def restore(self, state: State, views: Views) -> None: ...


class Delta(Method):
    """Burrows' Delta: the mean difference between a segment's z-scores and an author's."""

    name, usual_views, features = "delta", ("frequent",), 300

    def fit(self, sample: Sample, task: Task, works: np.ndarray) -> np.ndarray:
        rates, held_out = sample.rates(self.view, self.features), np.zeros(task.target.matrix.shape)
        for split in reversed(task.splits):  # the fit to every row comes last, and stays
            moments = Moments.of(rates, task.target.matrix, task.weights * task.trains(split))
            self.centroids = Centroids.of(moments, 0.3)
            if split != NEVER:
                held_out[task.folds == split] = self._scores(rates.take(task.folds == split))
        return held_out

    def scores(self, sample: Sample) -> np.ndarray:
        return self._scores(self._rates(sample))

    def pulls(self, sample: Sample, toward: np.ndarray, usual: np.ndarray) -> np.ndarray:
        z, points = np.vstack(list(self._z_scores(self._rates(sample)))), self.centroids.points
        centre = self.centroids.z_scores(usual[:, : z.shape[1]].mean(axis=0))
        return np.sum(
            [toward[a] * self._gains(z, centre, points[a]) for a in toward.nonzero()[0]], 0
        )

    def _gains(self, z: np.ndarray, centre: np.ndarray, point: np.ndarray) -> np.ndarray:
        """Say how much nearer to a point each feature puts some segments than the centre is."""
        return self._terms(z, point).mean(axis=0) - self._terms(centre, point)

    def _rates(self, sample: Sample) -> Rows:
        return sample.rates(self.view, len(self.centroids.mean))

    def _z_scores(self, rates: Rows) -> Iterator[np.ndarray]:
        block = np.arange(len(rates)) // _DENSE_ROWS
        for number in np.unique(block):
            yield self.centroids.z_scores(rates.take(block == number).to_dense())

    def _scores(self, rates: Rows) -> np.ndarray:
        return np.vstack([self._likeness(z) for z in self._z_scores(rates)])

    def _terms(self, z: np.ndarray, point: np.ndarray) -> np.ndarray:
        return np.abs(z - point) / -len(point)

    def _likeness(self, z: np.ndarray) -> np.ndarray:
        if self.authors > _MANY_AUTHORS:  # then worth the time that SciPy takes to import
            from scipy.spatial.distance import cdist

            return cdist(z, self.centroids.points, "cityblock") / -z.shape[1]
        return np.stack([self._terms(z, point).sum(axis=1) for point in self.centroids.points], 1)

    def state(self) -> State:
        return vars(self.centroids)

    def restore(self, state: State, views: Views) -> None:
        self.centroids = Centroids.restore(state, self.authors, views.width(self.view))


class CosineDelta(Delta):
    """The cosine between the same z-scores, of more features."""

    name, features = "cosine-delta", 1000

    def _gains(self, z: np.ndarray, centre: np.ndarray, point: np.ndarray) -> np.ndarray:
        lengths = np.linalg.norm(z, axis=1, keepdims=True) + 1e-12
        return ((z - centre) / lengths).mean(axis=0) * unit(point)

    def _likeness(self, z: np.ndarray) -> np.ndarray:
        # Not through BLAS, whose sums depend on how many threads it has.
        return np.einsum("sf,af->sa", unit(z), unit(self.centroids.points))


class Linear(Method):
    """A linear support vector machine on tf-idf; or among very many authors, ridge regression."""

    name, usual_views = "linear", ("words", "word-ngrams", "char-ngrams", "masked")

    def fit(self, sample: Sample, task: Task, works: np.ndarray) -> np.ndarray:
        counts = sample.counts(self.view)
        trained = counts.take(task.weights > 0)
        work_of = np.repeat(works[task.weights > 0], trained.sizes)
        any_work = np.zeros(counts.width, works.dtype)
        any_work[trained.columns] = work_of
        # A feature of one work alone is its topic or its cast, and not its author's habit.
        recurs = np.bincount(trained.columns, work_of != any_work[trained.columns], counts.width)
        frequencies = np.bincount(trained.columns, minlength=counts.width)
        idf = 1 + np.log((1 + len(trained)) / (1 + frequencies))
        self.idf = (idf * (recurs > 0)).astype(np.float32)
        if self.authors > _MANY_AUTHORS and len(trained) <= _MOST_RIDGE_ROWS:
            fitted = fit_ridge(self._rows(sample), task)
        else:
            fitted = fit_margins(self._rows(sample), task, "squared-hinge", 1.0)
        self.scorer = LinearScorer.of(fitted.weights).within(_MOST_WEIGHT_BYTES)
        return per_class(fitted.held_out, self.authors)

    def scores(self, sample: Sample) -> np.ndarray:
        return per_class(self.scorer.scores(self._rows(sample)), self.authors)

    def pulls(self, sample: Sample, toward: np.ndarray, usual: np.ndarray) -> np.ndarray:
        rows = self._rows(sample)
        weights = per_class(self.scorer.weights[:-1].astype(np.float32), self.authors) @ toward
        own = np.bincount(rows.columns, rows.values, rows.width) / len(rows)
        return (own - self._expected(usual * sample.words.mean()).mean(axis=0)) * weights

    def _expected(self, counts: np.ndarray) -> np.ndarray:
        """Estimate the mean row of segments whose counts are Poisson with these means."""
        present = -np.expm1(-counts)
        values = (1 + np.log((counts + 1e-12) / (present + 1e-12))) * self.idf
        return present * values / (np.sqrt((present * values**2).sum(1, keepdims=True)) + 1e-12)

    def _rows(self, sample: Sample) -> Rows:
        counts = sample.counts(self.view)
        values = (1 + np.log(counts.values)) * self.idf.take(counts.columns)
        values /= np.repeat(np.sqrt(counts.sums(values**2)) + 1e-12, counts.sizes)
        return Rows(counts.starts, counts.columns, values, counts.width)

    def state(self) -> State:
        return {"idf": self.idf, **self.scorer.state()}

    def restore(self, state: State, views: Views) -> None:
        width = views.width(self.view)
        self.idf = checked(state["idf"], np.float32, width)
        self.scorer = LinearScorer.restore(state, width, self.authors if self.authors > 2 else 1)
