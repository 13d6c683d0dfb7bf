"""The other authors' documents against which two texts' likeness is measured."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from firth.authorship.common.centroids import floored
from firth.authorship.common.documents import Manifest
from firth.authorship.common.segments import Segment, Words, spread
from firth.authorship.common.views import Sample, Views, pooled
from firth.authorship.verification.pairs import Pair
from firth.classify.diagnostics.audit import fingerprints
from firth.core.modelfile import State, checked, require
from firth.data.readers.manuscripts import Document
from firth.vectors.search import unit

FEATURES = {"frequent": 300, "masked": 3000}
SEGMENT = 500
LEAST_OTHERS = 3  # documents
_COHORT = 200
_SEGMENTS_A_DOCUMENT = 40
_OTHER_AUTHORS = 5  # with fewer, leaving one more out would distort what is usual


class Frame(NamedTuple):
    """The space in which profiles are compared, measured on documents that are not the pair's."""

    mean: np.ndarray
    scale: np.ndarray
    cuts: list[int]  # between the views
    members: np.ndarray  # the documents that a pair is compared with
    cohort: np.ndarray  # their points

    def place(self, profiles: np.ndarray) -> np.ndarray:
        return self._unit((profiles - self.mean) * self.scale)

    def centre(self, profiles: np.ndarray) -> np.ndarray:
        return self._unit(self.place(profiles).mean(axis=0))

    def distances(self, points: np.ndarray) -> list[float]:
        """How alike two points are in each view, beside the cohort."""
        return list(map(z_score, *(np.split(x, self.cuts, 1) for x in (points, self.cohort))))

    def _unit(self, points: np.ndarray) -> np.ndarray:
        """Scale points to length 1 in each view."""
        return np.concatenate([unit(part) for part in np.split(points, self.cuts, -1)], -1)


@dataclass
class Reference:
    """A text's profile is the mean, over its segments, of the root of each feature's rate."""

    views: Views
    manifest: Manifest
    fingerprints: np.ndarray
    profiles: np.ndarray
    rates: np.ndarray  # of each feature in each document, in 1,000 words, for reports
    usual: float  # share of frequent words
    _totals: np.ndarray | None = field(default=None, init=False, repr=False)

    @classmethod
    def fit(
        cls, documents: Sequence[Document], texts: Sequence[Words], authors: np.ndarray, seed: int
    ) -> Self:
        cuts = [text.cut(SEGMENT, _SEGMENTS_A_DOCUMENT) for text in texts]
        segments = [segment for cut in cuts for segment in cut]
        sources = np.repeat(np.arange(len(cuts)), list(map(len, cuts)))
        views, sample = Views.fit(FEATURES, segments, sources, seed)
        profiles = _means(sample, list(map(len, cuts)), 0.5).astype(np.float16)
        marks = fingerprints([text.text for text in texts])
        rates, usual = (
            (1000 * _means(sample, list(map(len, cuts)), 1)).astype(np.float16),
            float(views.familiar(sample).mean()),
        )
        return cls(views, Manifest.of(documents, authors), marks, profiles, rates, usual)

    @property
    def widths(self) -> list[int]:
        return [min(most, self.views.width(view)) for view, most in FEATURES.items()]

    def profiles_of(self, pairs: Sequence[Pair]) -> list[tuple[np.ndarray, np.ndarray]]:
        """Give the profiles of each pair's known texts, and that of its questioned one."""
        texts = {id(text): text for pair in pairs for text in (*pair.known, pair.questioned)}
        cuts = [text.cut(SEGMENT) for text in texts.values()]
        sample = Sample([segment for cut in cuts for segment in cut], self.views)
        means = dict(zip(texts, _means(sample, list(map(len, cuts)), 0.5), strict=True))
        return [(np.array([means[id(t)] for t in p.known]), means[id(p.questioned)]) for p in pairs]

    def familiar(self, pair: Pair) -> list[float]:
        """Each side's share of frequent words, over the usual share."""
        sides = [pair.known, [pair.questioned]]
        whole = [
            Segment(" ".join(t.text for t in side), 0, max(sum(map(len, side)), 1))
            for side in sides
        ]
        return (self.views.familiar(Sample(whole, self.views)) / self.usual).tolist()

    def holds(self, fingerprints: Sequence[int]) -> np.ndarray:
        """Mark the documents that have one of these fingerprints."""
        return np.isin(self.fingerprints, np.array(fingerprints, np.uint64))

    def apart_from(self, fingerprints: Sequence[int]) -> np.ndarray:
        """Mark the documents that may judge a pair: if enough are left, none by its authors."""
        authors, own = self.manifest.authors, self.holds(fingerprints)
        known = own | np.isin(authors, authors[self.holds(fingerprints[:-1])])
        both = np.isin(authors, authors[own])
        if len(np.unique(authors[~both])) >= _OTHER_AUTHORS:
            return ~both
        return next(
            (~out for out in (known, own) if (~out).sum() >= LEAST_OTHERS), np.ones(len(own), bool)
        )

    def frame(self, kept: np.ndarray) -> Frame:
        """Z-scores, with more weight on a feature the more it stays the same within an author."""
        if self._totals is None:
            self._totals = self._sums(np.ones(len(kept), bool))
        touched = np.isin(self.manifest.authors, self.manifest.authors[~kept])
        sums = self._totals - self._sums(touched) + self._sums(touched & kept)
        count, first, second, spare, firsts, products = sums
        mean, cuts = first / count, np.cumsum(self.widths)[:-1].tolist()
        deviations = np.split(np.sqrt(np.maximum(second / count - mean**2, 0)), cuts)
        deviation = np.concatenate([floored(part, 0.5) for part in deviations])
        # The intraclass correlation, and beneath it a floor the size of its own noise.
        shared = (products - 2 * mean * firsts + mean**2 * spare) / np.maximum(spare, 1)
        weight = np.maximum(shared / deviation**2, 0) + 0.5 / np.sqrt(spare + 1)
        members = np.flatnonzero(kept)[spread(int(kept.sum()), _COHORT)]
        scale = (np.sqrt(weight) / deviation).astype("f4")
        frame = Frame(mean.astype("f4"), scale, cuts, members, self.profiles[members])
        return frame._replace(cohort=frame.place(frame.cohort))

    def nearest_author(self, frame: Frame, profiles: np.ndarray) -> np.ndarray:
        """Mark the documents by the author of the one that is most like these profiles."""
        nearest = frame.members[np.einsum("of,f->o", frame.cohort, frame.centre(profiles)).argmax()]
        return self.manifest.authors == self.manifest.authors[nearest]

    def _sums(self, documents: np.ndarray) -> np.ndarray:
        """What `frame` needs, in a form that adds up over authors."""
        sums = np.zeros((6, self.profiles.shape[1]))
        for own in self._by_author(documents):
            n, first, second = len(own), own.sum(axis=0), (own**2).sum(axis=0)
            sums += np.broadcast_arrays(
                n, first, second, n - 1, first * (n - 1) / n, (first**2 - second) / n
            )
        return sums

    def _by_author(self, documents: np.ndarray) -> Iterator[np.ndarray]:
        for author in np.unique(self.manifest.authors[documents]):
            yield self.profiles[documents & (self.manifest.authors == author)].astype(float)

    def state(self) -> State:
        arrays = {name: getattr(self, name) for name in ("profiles", "rates", "usual")}
        arrays["prints"] = self.fingerprints
        return {"views": self.views.state(), "shelf": self.manifest.state(), **arrays}

    @classmethod
    def restore(cls, state: State) -> Self:
        views, manifest = Views.restore(state["views"]), Manifest.restore(state["shelf"])
        marks = checked(state["prints"], np.uint64, len(manifest))
        profiles = checked(state["profiles"], np.float16, len(manifest), None)
        rates = checked(state["rates"], np.float16, *profiles.shape)
        reference = cls(views, manifest, marks, profiles, rates, float(state["usual"]))
        fits = sum(reference.widths) == rates.shape[1] and reference.usual > 0
        require(fits, "its profiles do not fit its features")
        return reference


def _means(sample: Sample, sizes: list[int], power: float) -> np.ndarray:
    """Average a power of each feature's rate over each run of so many segments."""
    bounds, parts = np.cumsum([0, *sizes]), []
    for view, most in FEATURES.items():
        rates = sample.rates(view, most)
        parts.append(pooled(replace(rates, values=rates.values**power), bounds[:-1], bounds[1:]))
    return np.hstack(parts)


def z_score(points: np.ndarray, others: np.ndarray) -> float:
    """The cosine of two points, in standard deviations of each one's cosines with the others."""
    usual = np.einsum("pf,of->po", points, others)
    # A few others, all alike, would make any cosine look extraordinary.
    deviations = np.sqrt(usual.var(axis=1) + 0.01 / len(others))
    return float(((np.einsum("f,f->", *points) - usual.mean(axis=1)) / deviations).mean())
