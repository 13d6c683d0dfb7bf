"""What an attribution keeps of its known documents to explain itself: counts, and no text."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from firth.authorship.common.overlap import Sketch
from firth.authorship.common.segments import spread
from firth.authorship.common.views import Sample, Views
from firth.core.modelfile import State, checked, checked_indices, require
from firth.encode.rows import Rows

AUTHORS_DRAWN, _LEAVES = 10, 36  # in a case's tree


@dataclass(frozen=True)
class Counts:
    """How often each of some authors or documents uses each feature of one view."""

    uses: Rows
    words: np.ndarray  # in each

    @classmethod
    def of(cls, sample: Sample, view: str, owners: np.ndarray, count: int) -> Self:
        """Add up the segments of each of `count` owners. A segment with owner -1 is left out."""
        segments = sample.counts(view)
        totals = []
        for owner in range(count):
            own = [slice(*segments.starts[i : i + 2]) for i in np.flatnonzero(owners == owner)]
            columns = np.concatenate([segments.columns[entries] for entries in own])
            values = np.concatenate([segments.values[entries] for entries in own])
            totals.append(Rows.of(np.bincount(columns, values, segments.width)[None]))
        kept = np.flatnonzero(owners >= 0)
        return cls(Rows.stacked(totals), np.bincount(owners[kept], sample.words[kept]))

    def rates(self, owner: int) -> np.ndarray:
        """Return the uses of each feature for each word."""
        own = slice(*self.uses.starts[owner : owner + 2])
        uses = np.bincount(self.uses.columns[own], self.uses.values[own], self.uses.width)
        return uses / self.words[owner]

    def state(self) -> State:
        numbers = {"columns": self.uses.columns, "values": self.uses.values}
        small = {k: v.astype(np.min_scalar_type(int(v.max(initial=0)))) for k, v in numbers.items()}
        return small | {"starts": self.uses.starts, "words": self.words}

    @classmethod
    def restore(cls, state: State, count: int, width: int) -> Self:
        columns, values = state["columns"].astype(np.int32), state["values"].astype(np.float32)
        uses = Rows.restore(state | {"columns": columns, "values": values}, width)
        words = checked(state["words"], np.float64, count)
        require(len(uses) == count and words.min() > 0, "its counts do not match its authors")
        return cls(uses, words)


@dataclass(frozen=True)
class Known:
    authors: dict[str, Counts]  # by view
    drawn: np.ndarray  # the documents that a tree may show
    documents: Counts  # of the frequent words in those
    sketch: Sketch

    @classmethod
    def of(
        cls, texts: Sequence[str], authors: np.ndarray, sample: Sample, sources: np.ndarray
    ) -> Self:
        """`sources` gives the text that each of the sample's first segments is from."""
        count = int(authors.max()) + 1
        own = (np.flatnonzero(authors == author) for author in range(count))
        most = _LEAVES // min(count, AUTHORS_DRAWN)
        drawn = np.concatenate([part[spread(len(part), most)] for part in own]).astype(np.int32)
        places = np.full(len(texts), -1)
        places[drawn] = np.arange(len(drawn))
        by_author = {v: Counts.of(sample, v, authors[sources], count) for v in sample.views.bags}
        by_document = Counts.of(sample, "frequent", places[sources], len(drawn))
        return cls(by_author, drawn, by_document, Sketch.of(texts))

    def state(self) -> State:
        return {
            "authors": {view: counts.state() for view, counts in self.authors.items()},
            "drawn": self.drawn,
            "documents": self.documents.state(),
            "sketch": vars(self.sketch),
        }

    @classmethod
    def restore(cls, state: State, views: Views, authors: int, documents: int) -> Self:
        drawn = checked_indices(state["drawn"], documents, None)
        return cls(
            {v: Counts.restore(state["authors"][v], authors, views.width(v)) for v in views.bags},
            drawn,
            Counts.restore(state["documents"], len(drawn), views.width("frequent")),
            Sketch.restore(state["sketch"], documents),
        )
