"""Whether a text is by none of the known authors.

Two things are measured of the author nearest to a text: the cosine, and how far off the text
is beside how distinctive that author is. They are calibrated by scoring each held-out trial
twice, the second time with its author taken out of the training altogether.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from firth.authorship.centroids import Centroids, Moments
from firth.authorship.plan import Plan, Rung
from firth.authorship.scale import Scale, Trials, balanced
from firth.authorship.segments import spread
from firth.authorship.views import Sample, Views, pooled
from firth.classify.task import Task
from firth.core.modelfile import State
from firth.vectors.search import unit

FEATURES = {"frequent": 1000, "masked": 3000}
_FLOOR = 1.0
_MOST_TRIALS = 300


@dataclass(frozen=True)
class Strangers:
    centroids: dict[str, Centroids]  # by view
    scale: Scale

    @classmethod
    def fit(cls, sample: Sample, plan: Plan, task: Task) -> tuple[Self, list[Trials]]:
        picks = [spread(len(rung.starts), _MOST_TRIALS) for rung in plan.ladder]
        ladder = [Rung(r.starts[i], r.ends[i]) for r, i in zip(plan.ladder, picks, strict=True)]
        every = Rung(*map(np.concatenate, zip(*ladder, strict=True)))
        authors, folds = plan.authors[every.starts], task.folds[every.starts]
        words, pair = every.sums(sample.words), task.targets.shape[1] == 2
        centroids, measures = {}, []
        for view, most in FEATURES.items():
            rows = sample.rates(view, most)
            rates, found = pooled(rows, *every), np.empty((2, 2, len(words)))
            for fold in np.unique(folds):
                moments = Moments.of(rows, task.targets, task.weights * task.trains(fold))
                held = folds == fold
                found[:, 0, held] = _strangeness(moments, rates[held], words[held], pair)
                for author in np.unique(authors[held]):
                    own, others = held & (authors == author), moments.without(author)
                    found[:, 1, own] = _strangeness(others, rates[own], words[own], pair)
            centroids[view] = Centroids.of(Moments.of(rows, task.targets, task.weights), _FLOOR)
            measures.append(found)
        cuts = np.cumsum([len(rung.starts) for rung in ladder])[:-1]
        parts = np.split(np.concatenate(measures), cuts, axis=2)
        trials = [_trials(*both, plan, sample) for both in zip(parts, ladder, strict=True)]
        return cls(centroids, Scale.fit(trials, plan.main)), trials

    def measures(self, sample: Sample, texts: Rung) -> np.ndarray:
        """As `Scale` takes them, for texts that are runs of a sample's segments."""
        words, found = texts.sums(sample.words), []
        for view, centroids in self.centroids.items():
            rates = pooled(sample.rates(view, len(centroids.mean)), *texts)
            found.append(_strangeness(centroids, rates, words, len(centroids.points) == 2))
        return np.concatenate(found)[..., None]

    def state(self) -> State:
        centroids = {view: vars(found) for view, found in self.centroids.items()}
        return {"centroids": centroids, "scale": vars(self.scale)}

    @classmethod
    def restore(cls, state: State, views: Views, authors: int) -> Self:
        centroids = {
            view: Centroids.restore(state["centroids"][view], authors, views.width(view))
            for view in FEATURES
        }
        return cls(centroids, Scale.restore(state["scale"], 2 * len(centroids), 1))


def _strangeness(
    known: Centroids | Moments, rates: np.ndarray, words: np.ndarray, pair: bool
) -> np.ndarray:
    """Both measures of each text. For a `pair` of authors there is only the distance.

    Take one of the two away, and the other has no direction and nothing to be distinct from.
    """
    known = Centroids.of(known, _FLOOR) if isinstance(known, Moments) else known
    z = known.z_scores(rates)
    cosines = np.einsum("tf,af->ta", unit(z), unit(known.points))
    nearest = known.points[cosines.argmax(axis=1)]
    # Less what the luck of counting in so few words would add, which is a Poisson variance.
    luck = (rates / known.deviation**2).mean(axis=1) / np.maximum(words, 1)
    distance = ((z - nearest) ** 2).mean(axis=1) - luck
    if pair:
        return np.array([distance, distance])
    return np.array([-cosines.max(axis=1), distance / ((nearest**2).mean(axis=1) + 1e-6)])


def _trials(measures: np.ndarray, rung: Rung, plan: Plan, sample: Sample) -> Trials:
    """Each text with its author known, and then each as a stranger's."""
    weights = balanced(plan.authors[rung.starts], plan.works[rung.starts])
    whole = plan.whole[rung.starts]
    trusted = whole if whole.any() else ~whole
    return Trials(
        measures.reshape(len(measures), -1, 1),
        np.repeat([0, 1], len(weights)),
        np.tile(weights, 2),
        np.tile(trusted, 2),
        float(np.median(rung.sums(sample.words))),
        len(np.unique(plan.works[rung.starts][trusted])),
    )
