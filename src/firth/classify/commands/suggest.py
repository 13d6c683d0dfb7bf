"""Which texts to label next: those that a model is unsure of, and that stand for many others."""

import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from firth.classify.classifier import Classifier
from firth.classify.diagnostics import audit
from firth.classify.inputs import shown
from firth.core import progress
from firth.core.errors import FirthError, counted, warn
from firth.core.model import Facts
from firth.data.columns import find
from firth.data.dataset import Dataset
from firth.data.labels import Label
from firth.data.table import Table, as_string
from firth.data.types import Source
from firth.encode.bag import Bag
from firth.job.blocks import joined
from firth.job.results import Batch, Spreadsheet, columns_of
from firth.job.verbs import Predict, table_with, top_option

_CANDIDATES_EACH, _MOST_CANDIDATES = 20, 5000


@dataclass
class Suggestion:
    index: int  # among all the texts given, from 0
    text: str
    guess: Label | list[Label]
    probability: float  # of the likeliest label


class Suggest(Predict[Classifier, Suggestion]):
    """Pick the texts to label next: those that the model is unsure of, and unlike each other.

    The table has an empty column for the labels. Fill it in, and give it to `firth train` along
    with the earlier rows. Texts that the model was trained on, or that have a label, are left out.
    """

    top_k: int = top_option(20, "How many texts to pick.")

    usage, reads, distributed = "FILE TEXTS...", table_with("texts", "fields", "pair", "id"), False
    _label = "label"  # the name of the column to fill in

    def accept(self, model: Classifier, texts: Source) -> Sequence[Any]:
        return model._accepted(texts)

    def answer(self, model: Classifier, inputs: Sequence[Any]) -> list[Suggestion]:
        """Pick the texts, the most useful first."""
        hashes = audit.fingerprints(inputs)
        firsts = np.sort(np.unique(hashes, return_index=True)[1])
        rows = [
            i
            for i in firsts[~np.isin(hashes[firsts], model._fingerprints)].tolist()
            if _filled(inputs[i])
        ]
        if not rows:
            raise FirthError("Every text is empty, labelled or trained on. Give some new ones.")
        if len(rows) < self.top_k:
            warn(f"There are only {counted(len(rows), 'new text')} to pick from.")
        progress.note(f"Picking from {counted(len(rows), 'new text')}.")
        texts = [inputs[i] for i in rows]
        decided = model._decide(texts)
        doubts = model._calibration.doubts(decided.probabilities)
        doubts[~decided.evidence] = np.median(doubts)  # which may only be noise
        return [
            Suggestion(
                rows[i],
                shown(texts[i]),
                model._labels.named(decided.chosen[i]),
                round(float(decided.probabilities[i].max()), 6),
            )
            for i in choose(list(map(shown, texts)), doubts, self.top_k)
        ]

    def batches(self, model: Classifier, data: Dataset) -> Iterator[Batch[Suggestion]]:
        """Yield the picked rows in the order of the files."""
        own = model._facts["columns"].get("label", "label")
        self._label = "label" if own.isdecimal() or "," in own else own
        runs = list(self.read(model, model._remembering(data)))
        inputs = [text for run in runs for text in self._unlabelled(run)]
        picked, first = {result.index: result for result in self.answer(model, inputs)}, 0
        for run in runs:
            marks = [first + i in picked for i in range(len(run.inputs))]
            results = [picked[first + i] for i in np.flatnonzero(marks).tolist()]
            table = self._with_blanks(run.table, marks)
            yield Batch(table, run.columns, list(compress(run.inputs, marks)), results)
            first += len(marks)

    def record(self, result: Suggestion) -> Facts:
        return {"guess": result.guess, "probability": result.probability}

    def cells(self, result: Suggestion) -> Facts:
        return {"guess": joined(result.guess), "probability": result.probability}

    def lines(self, batch: Batch[Suggestion]) -> Iterable[str]:
        """Write CSV, under one header."""
        if not hasattr(self, "_sheet"):
            self._sheet = Spreadsheet(buffer := io.StringIO(), ",")
            self._buffer = buffer
        if batch.results:
            self._sheet.write(batch, columns_of(list(map(self.cells, batch.results))))
        lines = self._buffer.getvalue().split("\r\n")[:-1]
        self._buffer.seek(0)
        self._buffer.truncate()
        return lines

    def _unlabelled(self, run: Batch[Suggestion]) -> Sequence[Any]:
        """List the inputs, with nothing in place of each that has a label."""
        if (column := find(run.table, self._label)) in (None, run.columns.text):
            return run.inputs
        pairs = zip(run.inputs, run.table.column(column), strict=True)
        return [text[:0] if as_string(label).strip() else text for text, label in pairs]

    def _with_blanks(self, table: Table, marks: list[bool]) -> Table:
        """Keep the marked rows, with a column for their labels."""
        rows, numbers = list(compress(table.rows, marks)), list(compress(table.numbers, marks))
        header = table.header or [f"column_{i + 1}" for i in range(table.width)]
        if find(table, self._label) is None:
            header, rows = [*header, self._label], [[*row, ""] for row in rows]
        return replace(table, header=header, rows=rows, numbers=numbers, verbatim=[])


def _filled(text: str | tuple[str, ...]) -> bool:
    return bool("".join(text).strip())


def choose(texts: list[str], doubts: np.ndarray, k: int) -> list[int]:
    """Choose the k that best cover the least sure texts, by greedy facility location.

    Each choice is the text that most raises the others' likeness to their nearest chosen one.
    """
    order = np.argsort(-doubts, kind="stable")
    chosen: list[int] = []
    while len(order) and len(chosen) < k:  # a great many are chosen in parts, to bound the memory
        wanted = min(k - len(chosen), _MOST_CANDIDATES // 5, len(order))
        pool = order[: min(_CANDIDATES_EACH * wanted, _MOST_CANDIDATES)]
        chosen += pool[_cover([texts[i] for i in pool], doubts[pool], wanted)].tolist()
        order = order[~np.isin(order, chosen)]
    return chosen


def _cover(texts: list[str], doubts: np.ndarray, k: int) -> list[int]:
    starts = [text[:2000] for text in texts]
    rows = Bag(word_ngrams=2, char_ngrams=4).fit(starts).encode(starts)
    parts = [(rows[at : at + 500] @ rows.T).toarray() for at in range(0, len(texts), 500)]
    likeness = np.vstack(parts) * doubts[:, None].astype(np.float32)
    covered, gains, chosen = np.zeros((len(texts), 1)), likeness.sum(axis=0, dtype=float), []
    for _ in range(k):
        chosen.append(best := int(gains.argmax()))
        nearer = np.flatnonzero(likeness[:, best] > covered[:, 0])
        before = np.maximum(likeness[nearer] - covered[nearer], 0).sum(axis=0)
        covered[nearer, 0] = likeness[nearer, best]
        gains -= before - np.maximum(likeness[nearer] - covered[nearer], 0).sum(axis=0)
        gains[best] = -np.inf
    return chosen
