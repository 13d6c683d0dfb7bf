"""Memory-based learning, on columns of symbols or on text."""

from dataclasses import replace
from typing import Any, ClassVar
from unicodedata import normalize

import numpy as np

from firth.classify.audit import shown
from firth.classify.base import Classifier
from firth.classify.decisions import Scored
from firth.classify.explanation import Explanation, Neighbour
from firth.classify.features import Features
from firth.classify.neighbours import ONE, NeighbourScorer, class_counts, usual_k
from firth.classify.symbols import as_symbols, width_of
from firth.classify.task import NEVER, Task
from firth.core.errors import FirthError, flag
from firth.core.model import Encoder, Facts
from firth.core.modelfile import State, require
from firth.core.options import option
from firth.core.strings import Strings, offsets_of
from firth.data.readers.texts import as_rows, as_texts
from firth.data.types import Source
from firth.encode.bag import Bag
from firth.encode.rows import Rows

_MOST_NEIGHBOURS_SHOWN = 20


class MemoryBasedClassifier(Classifier):
    """IB1 as in TiMBL. A row is a text, or a list of symbols such as ["join", "board", "as"]."""

    kind = "memory-based"

    k: int | None = option(
        None,
        "How many of the nearest distances vote; if not set, 1 for columns and up to 15 for text.",
        least=1,
        most=10_000,
    )

    encoder: Encoder | None = option(
        None,
        "Vectors or an encoder, the signs of whose output are added to the words.",
        saved=False,
    )

    _biased: ClassVar = False  # the vote decides, not calibration
    _can_hold_out_all: ClassVar = True
    _takes_symbols: ClassVar = True
    _prefers_symbols: ClassVar = True

    def describe(self) -> Facts:
        facts = super().describe() | {"symbolic_columns": self._columns}
        return facts | (self._features.facts() if self._features else {})

    def _accept(self, texts: Source, *, training: bool) -> list[Any]:
        rows = as_rows(texts, "texts or rows")
        if training:
            self._columns = width_of(rows)
        return as_symbols(rows, self._columns) if self._columns else as_texts(rows)

    def _learn(self, texts: list[Any], task: Task) -> tuple[np.ndarray, Facts]:
        self._features: Features | None = None
        self._symbols, column_of = Strings.of([]), None
        if self._columns and self.encoder is not None:
            raise FirthError(
                f"{flag('encoder')} is for text, not for columns of symbols. Leave it out."
            )
        if self._columns:
            self._symbols = Strings.of(dict.fromkeys(s for row in texts for s in _symbols(row)))
            column_of = np.array([int(symbol.partition("=")[0]) - 1 for symbol in self._symbols])
            rows = self._rows(texts)
        else:
            bag = Bag(weighting="binary", norm="none")
            self._features, rows = Features.fit(bag, self.encoder, texts, self.threads)
            rows = _present(rows)
        k = self.k or (1 if self._columns else usual_k(len(texts)))
        self._scorer, held_out = NeighbourScorer.fit(rows, task, k, column_of)
        self._texts = Strings.of(shown(texts[i]) for i in np.flatnonzero(task.trains(NEVER)))
        return held_out, {"k": k}

    def _rows(self, texts: list[Any]) -> Rows:
        if self._features:
            return _present(self._features.rows(texts, self.threads))
        ids = self._symbols.positions
        known = [[ids[symbol] for symbol in _symbols(row) if symbol in ids] for row in texts]
        columns = np.array([id for row in known for id in row], np.int32)
        starts = offsets_of([len(row) for row in known])
        return Rows(starts, columns, np.ones(len(columns), np.float32), len(ids))

    def _score(self, texts: list[Any]) -> Scored:
        rows = self._rows(texts)
        evidence = self._features.evidence(texts, rows) if self._features else rows.sizes > 0
        return Scored(self._scorer.scores(rows), evidence, rows.sizes == 0)

    def _vocabulary(self) -> list[str]:
        return list(self._features.bag._names_in([]) if self._features else self._symbols)

    def _feature_odds(self) -> tuple[list[str], np.ndarray]:
        """A lone feature is far from every row, so go by the rows that have it."""
        counts = class_counts(self._scorer.stored, self._scorer.ballots)
        names = self._vocabulary()
        inside, total = counts[: len(names), :-1], counts[: len(names), -1:]
        odds = np.log((inside + 1) / (np.maximum(total - inside, 0) + 1))
        return list(filter(None, names)), odds[[bool(name) for name in names]]

    def _explain(self, text: Any, column: int, verdict: Explanation) -> Explanation:
        scorer, row = self._scorer, self._rows([text])
        distances = scorer.distances(row) + self._unknown_distance(text, row)
        furthest = np.unique(distances)[: scorer.k][-1]
        nearest = np.argsort(distances, kind="stable")[:_MOST_NEIGHBOURS_SHOWN]
        ballots, neighbours = scorer.ballots.to_dense()[:, :-1] > 0, []
        for i in nearest[distances[nearest] <= furthest]:
            labels = self._labels.listed(ballots[i])
            label = labels if self._labels.multilabel else labels[0]
            neighbours.append(Neighbour(self._texts[i], label, float(distances[i])))
        verdict = verdict if self._columns else super()._explain(text, column, verdict)
        return replace(verdict, neighbours=neighbours)

    def _unknown_distance(self, text: Any, row: Rows) -> float:
        """An unknown symbol is as far from every row, so the search leaves its half out."""
        if not self._columns:
            return 0
        first = self._scorer.stored.columns[: self._columns]  # any stored row has every column
        return (
            float(self._scorer.weights[first].sum() - self._scorer.weights[row.columns].sum()) / ONE
        )

    def _state(self) -> State:
        return super()._state() | {
            "columns": self._columns,
            "features": self._features and self._features.state(),
            "symbols": self._symbols.state(),
            "texts": self._texts.state(),
            "scorer": self._scorer.state(),
        }

    def _restore(self, state: State) -> None:
        super()._restore(state)
        self._columns, self._symbols = int(state["columns"]), Strings.restore(state["symbols"])
        self._features = None if self._columns else Features.restore(state["features"])
        self.encoder = self._features.encoder if self._features else None
        width = self._features.width if self._features else len(self._symbols)
        self._scorer = NeighbourScorer.restore(state["scorer"], width, self._outputs)
        self._texts = Strings.restore(state["texts"])
        require(len(self._texts) == len(self._scorer.stored), "its rows do not match their texts")


def _present(rows: Rows) -> Rows:
    """A dimension counts where it is above its mean: the signs that differ measure the angle."""
    return rows if (positive := rows.values > 0).all() else rows.filtered(positive)


def _symbols(row: tuple[str, ...]) -> list[str]:
    return [normalize("NFC", f"{column}={value}") for column, value in enumerate(row, 1)]
