"""Whether a text is by none of the known authors.

Three measures count equally, since few documents cannot show which is best: the cosine of the
nearest author in frequent words; in masked text, how far off that author is beside how distinctive
they are; and the best author's lead in the blend of methods. They are calibrated by scoring each
held-out trial twice, the second time with its author taken away.
"""

from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Self

import numpy as np

from firth.authorship.common.calibrator import Calibrator, Trials, balanced
from firth.authorship.common.centroids import Centroids, Moments
from firth.authorship.common.folds import Folds, Runs
from firth.authorship.common.segments import spread
from firth.authorship.common.views import Sample, Views, pooled
from firth.classify.task import Task
from firth.core.modelfile import State
from firth.vectors.search import unit

FEATURES = {"frequent": 1000, "masked": 3000}
MEASURES = "nearest author in frequent words", "distance in masked text", "lead of the best author"
_FLOOR = 1.0
_MANY_AUTHORS = 50  # of whom one makes no difference to what is usual
_MOST_TRIALS = 300


@dataclass(frozen=True)
class OpenSet:
    centroids: dict[str, Centroids]  # by view
    calibrator: Calibrator
    by_ratio: bool = True  # how a pair of authors is judged; formats 1 and 2 go by a difference

    @classmethod
    def fit(
        cls, sample: Sample, folds: Folds, task: Task, blends: list[np.ndarray]
    ) -> tuple[Self, list[Trials]]:
        """`blends` holds each length bin's held-out blend of the methods, as trials by authors."""
        picks = [spread(len(runs.starts), _MOST_TRIALS) for runs in folds.bins]
        bins = [Runs(r.starts[i], r.ends[i]) for r, i in zip(folds.bins, picks, strict=True)]
        every = Runs(*map(np.concatenate, zip(*bins, strict=True)))
        authors, fold_of = folds.authors[every.starts], task.folds[every.starts]
        words, pair = every.sums(sample.words), task.target.classes == 2
        centroids, measures = {}, []
        for view, most in FEATURES.items():
            rows = sample.rates(view, most)
            rates, novelty = pooled(rows, *every), np.empty((2, len(words)))
            for fold in np.unique(fold_of):
                moments = Moments.of(rows, task.target.matrix, task.weights * task.trains(fold))
                held = fold_of == fold
                novelty[0, held] = _novelty(view, moments, rates[held], words[held], pair)
                if pair or task.target.classes > _MANY_AUTHORS:
                    novelty[1, held] = _novelty(
                        view, moments, rates[held], words[held], pair, authors[held]
                    )
                    continue
                for author in np.unique(authors[held]):
                    own, others = held & (authors == author), moments.without(author)
                    novelty[1, own] = _novelty(view, others, rates[own], words[own], pair)
            centroids[view] = Centroids.of(
                Moments.of(rows, task.target.matrix, task.weights), _FLOOR, within=pair
            )
            measures.append(novelty)
        blend = np.concatenate([own[i] for own, i in zip(blends, picks, strict=True)])
        others = blend[~task.target.matrix[every.starts]].reshape(len(blend), -1)
        measures.append(np.array([_lead(blend, pair), _lead(others, pair)]))
        cuts = np.cumsum([len(runs.starts) for runs in bins])[:-1]
        parts = np.split(np.array(measures), cuts, axis=2)
        trials = [_trials(*both, folds, sample) for both in zip(parts, bins, strict=True)]
        return cls(centroids, Calibrator.fit(trials, folds.main, [1] * len(MEASURES), 0)), trials

    def for_all_documents(self, bins: list[Trials], folds: int) -> Self:
        """Return a copy whose threshold is moved toward the known authors' texts.

        The trials met authors who lacked a fold of their documents. With all, an author's own
        texts come nearer and strangers' do not, so the middle would let half the strangers in.
        """
        own = [np.average(t.scores, 1, t.weights * (t.truth == 0)) for t in bins]
        centres = self.calibrator.centres + (own - self.calibrator.centres) / folds
        return replace(self, calibrator=replace(self.calibrator, centres=centres))

    def measures(self, sample: Sample, texts: Runs, blend: np.ndarray) -> np.ndarray:
        """Measure texts that are runs of a sample's segments, as `Calibrator` takes them."""
        words, pair, novelty = texts.sums(sample.words), blend.shape[1] == 2, []
        for view, centroids in self.centroids.items():
            rates = pooled(sample.rates(view, len(centroids.mean)), *texts)
            novelty.append(_novelty(view, centroids, rates, words, pair, None, self.by_ratio))
        return np.vstack([*novelty, _lead(blend, pair)])[..., None]

    def state(self) -> State:
        centroids = {view: vars(own) for view, own in self.centroids.items()}
        return {"centroids": centroids, "scale": vars(self.calibrator), "by_ratio": self.by_ratio}

    @classmethod
    def restore(cls, state: State, views: Views, authors: int) -> Self:
        centroids = {
            view: Centroids.restore(state["centroids"][view], authors, views.width(view))
            for view in FEATURES
        }
        calibrator = Calibrator.restore(state["scale"], len(centroids) + 1, 1)
        return cls(centroids, calibrator, bool(state.get("by_ratio")))


def _novelty(
    view: str,
    known: Centroids | Moments,
    rates: np.ndarray,
    words: np.ndarray,
    pair: bool,
    absent: np.ndarray | None = None,
    by_ratio: bool = True,
) -> np.ndarray:
    """A view's measure of each text. For a `pair` of authors there is only the distance.

    Take one of the two away, and the other has no direction and nothing to be distinct from. The
    deviations stay those of both, since one author's alone would put a stranger on another scale.
    """
    known = Centroids.of(known, _FLOOR, within=pair) if isinstance(known, Moments) else known
    z = known.z_scores(rates)
    cosines = np.einsum("tf,af->ta", unit(z), unit(known.points))
    if absent is not None:  # an author for each text
        cosines[np.arange(len(cosines)), absent] = -2
    if view == "frequent" and not pair:
        return -cosines.max(axis=1)
    nearest = known.points[cosines.argmax(axis=1)]
    # Less what the luck of counting in so few words would add, which is a Poisson variance.
    luck = (rates / known.deviation**2).mean(axis=1) / np.maximum(words, 1)
    distance = ((z - nearest) ** 2).mean(axis=1) - luck
    if pair and by_ratio:  # or a few far texts would set the scale for all
        return np.log1p(distance / (luck + 1e-9))
    return distance if pair else distance / ((nearest**2).mean(axis=1) + 1e-6)


def _lead(blend: np.ndarray, pair: bool) -> np.ndarray:
    """Measure the best author's lead against that of luck. A larger lead is more negative."""
    if pair:
        return np.zeros(len(blend))
    count = blend.shape[1]
    luck = NormalDist().inv_cdf((count - 0.375) / (count + 0.25))  # Blom's expected maximum
    return (blend.mean(axis=1) - blend.max(axis=1)) / luck


def _trials(measures: np.ndarray, runs: Runs, folds: Folds, sample: Sample) -> Trials:
    """Each text with its author known, and then each as an unknown author's."""
    weights = balanced(folds.authors[runs.starts], folds.works[runs.starts])
    whole = folds.whole[runs.starts]
    trusted = whole if whole.any() else ~whole
    return Trials(
        measures.reshape(len(measures), -1, 1),
        np.repeat([0, 1], len(weights)),
        np.tile(weights, 2),
        np.tile(trusted, 2),
        float(np.median(runs.sums(sample.words))),
        len(np.unique(folds.works[runs.starts][trusted])),
    )
