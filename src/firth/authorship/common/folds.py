"""What an attribution trains on, and the trials that judge it: whole documents held out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from firth.authorship.common.calibrator import Trials, balanced
from firth.authorship.common.segments import Segment, Words, spread
from firth.classify.target import Classes
from firth.classify.task import Task

_MANY_DOCUMENTS, _FEW_FOLDS = 500, 3  # three folds of so many say as much as five
_SHORT_TRIALS = 600  # at each length below a segment's
_SHORTEST = 10
_STEP = 1.3  # a length bin is at least this much longer than the one below


class Runs(NamedTuple):
    """Trials of about one length, each a run of rows."""

    starts: np.ndarray
    ends: np.ndarray

    def sums(self, values: np.ndarray) -> np.ndarray:
        totals = np.cumsum(np.insert(values, 0, 0, axis=0), axis=0, dtype=float)
        return totals[self.ends] - totals[self.starts]

    def means(self, values: np.ndarray) -> np.ndarray:
        return (self.sums(values).T / (self.ends - self.starts)).T


@dataclass(frozen=True)
class Folds:
    """The rows are the segments to train on, and then shorter pieces that are only scored."""

    rows: list[Segment]
    sources: np.ndarray  # the text of each row that is trained on
    authors: np.ndarray  # of each row
    works: np.ndarray  # of each row: what is held out as one, numbered across the authors
    whole: np.ndarray  # of each row: whether its work is a whole document, and not half of one
    bins: list[Runs]
    main: int  # the bin of single segments

    @classmethod
    def of(
        cls, texts: Sequence[Words], authors: np.ndarray, works: np.ndarray, size: int, most: int
    ) -> Self:
        """An author with one work is judged on its halves, since that is all there is."""
        lone = np.bincount(authors[np.unique(works, return_index=True)[1]]) == 1
        cuts = [
            text.cut(min(size, len(text) // 2 or 1) if lone[author] else size, most)
            for text, author in zip(texts, authors, strict=True)
        ]
        rows = [segment for cut in cuts for segment in cut]
        text_of = np.repeat(np.arange(len(cuts)), list(map(len, cuts)))
        author_of, work_of = authors[text_of], 2 * works[text_of]
        for author in np.flatnonzero(lone):
            own = np.flatnonzero(author_of == author)
            work_of[own[len(own) // 2 :]] += 1
        words, trained = np.array([row.words for row in rows]), len(rows)
        sources, bins = [np.arange(trained)], []
        for length in _short_lengths(float(np.median(words))):
            sources.append(_some_of_each(author_of, _SHORT_TRIALS))
            bins.append(Runs(*(len(rows) + np.arange(len(sources[-1])) + [[0], [1]])))
            for i in sources[-1].tolist():
                count = min(length, rows[i].words)
                first = rows[i].first + (rows[i].words - count) // 2  # openings are not typical
                rows.append(texts[text_of[i]].between(first, first + count))
        main, source = len(bins), np.concatenate(sources)
        bins += _runs(work_of, words)
        whole = ~lone[author_of[source]]
        return cls(rows, text_of, author_of[source], work_of[source], whole, bins, main)

    @property
    def trained(self) -> int:
        """How many rows are trained on."""
        return len(self.sources)

    @property
    def documents(self) -> int:
        """How many are held out whole."""
        return len(np.unique(self.works[self.whole]))

    def task(self, most: int, seed: int, threads: int | None) -> Task:
        """Each fold takes a run of each author's works, since neighbours often share a topic."""
        own = [np.unique(self.works[self.authors == a]) for a in range(self.authors.max() + 1)]
        count = _FEW_FOLDS if self.documents >= _MANY_DOCUMENTS else most
        count = min(count, int(np.median(list(map(len, own)))))
        folds = np.empty(self.works.max() + 1, np.int64)
        for author, works in enumerate(own):
            folds[works] = (np.arange(len(works)) * count // len(works) + author) % count
        weights = np.zeros(len(self.rows))
        weights[: self.trained] = balanced(self.authors[: self.trained], self.works[: self.trained])
        return Task(Classes.of(self.authors, len(own)), weights, folds[self.works], seed, threads)

    def trials(self, runs: Runs, scores: np.ndarray) -> Trials:
        """Make trials from every row's held-out scores, which are methods by rows by authors."""
        means = np.array([runs.means(part) for part in scores])
        truth, works, whole = (x[runs.starts] for x in (self.authors, self.works, self.whole))
        trusted = whole if whole.any() else ~whole
        words = float(np.median(runs.sums(np.array([row.words for row in self.rows]))))
        documents = len(np.unique(works[trusted]))
        return Trials(means, truth, balanced(truth, works), trusted, words, documents)


def _short_lengths(usual: float) -> list[int]:
    return [round(usual / part) for part in (16, 8, 4, 2) if usual / part >= _SHORTEST]


def _some_of_each(authors: np.ndarray, total: int) -> np.ndarray:
    """Indices of about `total` rows, shared evenly among the authors."""
    own = [np.flatnonzero(authors == author) for author in range(authors.max() + 1)]
    rows = np.concatenate([rows[spread(len(rows), max(4, total // len(own)))] for rows in own])
    return rows[spread(len(rows), total)]


def _runs(works: np.ndarray, words: np.ndarray) -> Iterator[Runs]:
    """Runs of 1, 2, 4 and more segments of a work. One that is shorter takes part whole."""
    firsts = np.flatnonzero(np.diff(works, prepend=-1))
    sizes, length, reached = np.diff(firsts, append=len(works)), 1, 0.0
    while length < 2 * sizes.max():
        counts = np.maximum(sizes // length, 1)
        places = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
        starts = np.repeat(firsts, counts) + places * length
        runs = Runs(starts, starts + np.repeat(np.minimum(sizes, length), counts))
        if (usual := float(np.median(runs.sums(words)))) > _STEP * reached:
            yield runs
            reached = usual
        length *= 2
