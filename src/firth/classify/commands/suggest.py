"""Which texts to label next: those that a model is unsure of, and that stand for many others."""

import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from firth.classify import picking
from firth.classify.classifier import Classifier
from firth.classify.diagnostics import audit
from firth.classify.inputs import shown
from firth.classify.training_set import PICKED, RANDOM, SAMPLE
from firth.core import progress
from firth.core.display import displayed
from firth.core.errors import FirthError, counted, has_extra, warn
from firth.core.model import Facts
from firth.core.options import option
from firth.data.columns import find
from firth.data.dataset import Dataset
from firth.data.readers.texts import as_texts
from firth.data.spellings import Label
from firth.data.table import Table, as_string
from firth.data.types import Source
from firth.job.blocks import joined
from firth.job.results import Batch, Spreadsheet, columns_of
from firth.job.verbs import Predict, table_with, top_option

_MOST_TOKENS = 128
_MOST_KNOWN = 2000  # labelled texts, which cover their neighbours


@displayed
@dataclass
class Suggestion:
    index: int  # among all the texts given, from 0
    text: str
    guess: Label | list[Label] | None  # None without a model
    probability: float | None  # of the likeliest label
    sample: str  # "picked", or "random" for one of the share that can score a model


class Suggest(Predict[Any, Suggestion]):
    """Pick the texts to label next: typical ones, unlike each other, that a model is unsure of.

    For the first round, leave out the model: `firth suggest TEXTS`. The table has an empty column
    for the labels. Fill it in, and give it to `firth train` along with the earlier rows. Texts that
    have a label, or that the model was trained on, are left out. A tenth come at random, and only
    those will score a model.
    """

    top_k: int = top_option(20, "How many texts to pick.")
    base: str | None = option(
        None,
        "An encoder to compare texts by; if not set, the model's own or n-grams, or with no model "
        "and the onnx extra, MiniLM.",
        served=False,
    )
    seed: int = option(0, "Seed of every random choice.", least=0)

    usage, reads, distributed = (
        "FILE [TEXTS]...",
        table_with("texts", "fields", "pair", "id"),
        False,
    )
    _label = "label"  # the name of the column to fill in

    def accept(self, model: Classifier | None, texts: Source) -> Sequence[Any]:
        return as_texts(texts) if model is None else model._accepted(texts)

    def answer(self, model: Classifier | None, inputs: Sequence[Any]) -> list[Suggestion]:
        return self._picked(model, inputs, np.zeros(len(inputs), bool))

    def _picked(
        self, model: Classifier | None, inputs: Sequence[Any], labelled: np.ndarray
    ) -> list[Suggestion]:
        """Pick the texts: the most useful first, and the random ones last."""
        hashes, random = audit.fingerprints(inputs), np.random.default_rng(self.seed)
        trained = np.zeros(0, np.uint64) if model is None else model._fingerprints
        labelled = np.isin(hashes, np.append(hashes[labelled], trained))
        firsts = [i for i in np.sort(np.unique(hashes, return_index=True)[1]) if _filled(inputs[i])]
        rows, known = ([int(i) for i in firsts if labelled[i] == side] for side in (False, True))
        if not rows:
            raise FirthError("Every text is empty, labelled or trained on. Give some new ones.")
        if len(rows) < self.top_k:
            warn(f"There are only {counted(len(rows), 'new text')} to pick from.")
        progress.note(f"Picking from {counted(len(rows), 'new text')}.")
        doubts, guesses = _doubts(model, [inputs[i] for i in rows])
        drawn = picking.at_random(len(rows), self.top_k, random).tolist()
        chosen: list[int] = []
        known = random.permutation(known)[:_MOST_KNOWN].astype(int).tolist()
        while (wanted := min(self.top_k, len(rows)) - len(taken := drawn + chosen)) > 0:
            free = np.setdiff1d(np.arange(len(rows)), taken)
            pool = free[picking.candidates(doubts[free], picking.MOST_CANDIDATES, random)]
            shown_rows = [rows[i] for i in (*pool, *taken[-_MOST_KNOWN:])] + known
            vectors = self._vectors(model, [shown(inputs[i]) for i in shown_rows])
            own, others = np.split(vectors, [len(pool)])
            count = min(wanted, picking.MOST_CANDIDATES // 4)
            chosen += pool[picking.covering(own, doubts[pool], others, count)].tolist()
        return [
            Suggestion(rows[i], shown(inputs[rows[i]]), *guesses[i], sample)
            for sample, own in ((PICKED, chosen), (RANDOM, drawn))
            for i in own
        ]

    def _vectors(self, model: Classifier | None, texts: list[str]) -> np.ndarray:
        from firth.classify.features.latent import centred, latent_vectors
        from firth.classify.learners.transformer import PretrainedModel
        from firth.pretrained.finetuning import TOPICAL

        base = None if model is None or self.base else model._scorer.find_transformer()
        if self.base or (model is None and has_extra("onnx")):
            opener = PretrainedModel(base=self.base)
            opener._begin_fit()
            base = opener._stored(opener._open_base(texts, TOPICAL))
        if base is None:
            return latent_vectors(texts, self.seed)
        return centred(base.vectors(base.pieces.windows(texts, _MOST_TOKENS)))

    def batches(self, model: Classifier | None, data: Dataset) -> Iterator[Batch[Suggestion]]:
        """Yield the picked rows in the order of the files."""
        own = "label" if model is None else model._facts["columns"].get("label", "label")
        self._label = "label" if own.isdecimal() or "," in own else own
        runs = list(self.read(model, data if model is None else model._remembering(data)))
        inputs = [text for run in runs for text in run.inputs]
        labelled = np.array([marked for run in runs for marked in self._labelled(run)], bool)
        picked, first = {x.index: x for x in self._picked(model, inputs, labelled)}, 0
        for run in runs:
            marks = [first + i in picked for i in range(len(run.inputs))]
            results = [picked[first + i] for i in np.flatnonzero(marks).tolist()]
            table = self._with_blanks(run.table, marks)
            yield Batch(table, run.columns, list(compress(run.inputs, marks)), results)
            first += len(marks)

    def record(self, result: Suggestion) -> Facts:
        return self.cells(result) | ({} if result.guess is None else {"guess": result.guess})

    def json_lines(self, batch: Batch[Suggestion]) -> Iterator[str]:
        """Write JSON that always has a `text`, whatever its column is called."""
        named = "text" in batch.carried(())
        return batch.json_lines(
            [self.record(x) | ({} if named else {"text": x.text}) for x in batch.results]
        )

    def cells(self, result: Suggestion) -> Facts:
        guess = {"guess": joined(result.guess), "probability": result.probability}
        return ({} if result.guess is None else guess) | {SAMPLE: result.sample}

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

    def _labelled(self, run: Batch[Suggestion]) -> list[bool]:
        if (column := find(run.table, self._label)) in (None, run.columns.text):
            return [False] * len(run.inputs)
        return [bool(as_string(label).strip()) for label in run.table.column(column)]

    def _with_blanks(self, table: Table, marks: list[bool]) -> Table:
        """Keep the marked rows, with a column for their labels."""
        rows, numbers = list(compress(table.rows, marks)), list(compress(table.numbers, marks))
        header = table.header or [f"column_{i + 1}" for i in range(table.width)]
        if find(table, self._label) is None:
            header, rows = [*header, self._label], [[*row, ""] for row in rows]
        return replace(table, header=header, rows=rows, numbers=numbers, verbatim=[])


def _filled(text: str | tuple[str, ...]) -> bool:
    return bool("".join(text).strip())


def _doubts(model: Classifier | None, rows: list[Any]) -> tuple[np.ndarray, list[tuple[Any, Any]]]:
    """Return how unsure a model is of each row, and its guess with its probability."""
    if model is None:
        return np.ones(len(rows)), [(None, None)] * len(rows)
    decided = model._decide(rows)
    doubts = model._calibration.doubts(decided.probabilities)
    doubts[~decided.evidence] = np.median(doubts)  # which may only be noise
    if not len(model._fingerprints):  # the next model has only the new labels, so all rows matter
        doubts = np.ones(len(rows))
    highest = decided.probabilities.max(axis=1).round(6).tolist()
    return doubts + 1e-3, list(zip(map(model._labels.named, decided.chosen), highest, strict=True))
