"""`zero-shot`: a classifier from its labels' names or descriptions alone."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Self

import numpy as np

from firth.classify.abstention import Abstention
from firth.classify.calibration import Calibration
from firth.classify.decisions import Decisions
from firth.classify.encoded import EncodedClassifier, in_words
from firth.classify.heads import prototypes
from firth.classify.labels import Labels, label_rows
from firth.classify.target import Classes
from firth.classify.task import Task
from firth.classify.weights import parse_class_weight, row_weights
from firth.core import progress
from firth.core.errors import FirthError, counted, flag, listing, quote, warn
from firth.core.model import Facts
from firth.data.dataset import Dataset, as_dataset
from firth.data.readers.descriptions import read_descriptions
from firth.data.readers.texts import as_rows, as_texts
from firth.pretrained.finetuning import TOPICAL

Texts = Dataset | str | os.PathLike[str] | Iterable[str]

_MOST_UNLABELLED = 20_000


class ZeroShotClassifier(EncodedClassifier):
    """Gives a text the label whose name or description is nearest, by a pretrained encoder."""

    kind = "zero-shot"

    min_familiarity: ClassVar[float] = 0  # type: ignore[misc]  # it has no training rows

    _warned = False

    def fit(  # type: ignore[override]
        self,
        labels: Texts | Mapping[Any, str],
        *,
        unlabelled: Texts | None = None,
        labelled: Dataset
        | str
        | os.PathLike[str]
        | tuple[Iterable[str], Iterable[Any]]
        | None = None,
    ) -> Self:
        """`labels` are names, a mapping of names to descriptions, or a file of either.

        Each label moves toward the `unlabelled` texts that resemble it. `labelled` rows, as a file
        or as texts and their labels, calibrate the probabilities and give a score.
        """
        self._begin_fit()
        self._abstention = Abstention()
        for name in ("class_weight", "precision") if labelled is None else ():
            if getattr(self, name) is not None:
                raise FirthError(f"{flag(name)} needs labelled rows. Give {flag('labelled')} too.")
        described = _described(labels)
        self._labels = Labels.of([list(described)], "single")
        names = [described[label] for label in self._labels.values]
        texts, target = self._labelled(labelled)
        pool = [] if unlabelled is None else self._pool(unlabelled)
        base = self._stored(self._open_base(names + pool + texts, TOPICAL))
        vectors = base.vectors(self._read(base, names + pool))
        self._transformer, self._head = base, prototypes(*np.split(vectors, [len(names)]))
        self._calibrate(texts, target)
        self._facts = {"rows": len(texts), "unlabelled": len(pool), "columns": {}}
        weight = self.class_weight
        weight = parse_class_weight(weight) if isinstance(weight, dict) else weight
        return self._end_fit(base=base.name, class_weight=weight)

    def describe(self) -> Facts:
        return super().describe() | {"calibrated": self.held_out_ is not None}

    def _pool(self, unlabelled: Texts) -> list[str]:
        texts = [text for text in dict.fromkeys(as_texts(unlabelled)) if text.strip()]
        if not texts:
            raise FirthError(f"{flag('unlabelled')} has no text. Check it, or leave it out.")
        if len(texts) > _MOST_UNLABELLED:
            progress.note(f"Using {_MOST_UNLABELLED:,} of the {len(texts):,} texts, at random.")
            chosen = np.random.default_rng(self.seed).permutation(len(texts))[:_MOST_UNLABELLED]
            texts = [texts[i] for i in chosen]
        return texts

    def _labelled(self, labelled: Any) -> tuple[list[str], Classes]:
        if labelled is None:
            labelled = [], []
        elif files := as_dataset(labelled):
            labelled = files.texts, files.labels
        elif not (isinstance(labelled, tuple) and len(labelled) == 2):
            raise FirthError(f"{flag('labelled')} must be a file, or texts and their labels.")
        texts = as_texts(labelled[0])
        rows = zip(texts, label_rows(labelled[1], len(texts))[0], strict=True)
        known = [(text, row) for text, row in rows if row is not None]
        for _, row in known:
            if len(row) != 1 or self._labels.column(row[0]) is None:
                raise FirthError(
                    f"A row of {flag('labelled')} has {listing(row) or 'no label'}. Give each one "
                    f"of {listing(self._labels.values)}."
                )
        return [text for text, _ in known], Classes(self._labels.targets([row for _, row in known]))

    def _calibrate(self, texts: list[str], target: Classes) -> None:
        """The head has learned from no label, so every labelled row counts as held out."""
        self._prints, self._commonest = np.zeros(0, np.uint64), int(target.matrix.sum(0).argmax())
        if not texts:
            even = np.zeros(target.classes)
            self._calibration, self.held_out_ = Calibration(1.0, even, 0.0, even, None, True), None
            warn(_uncalibrated())
            return
        weights = row_weights(target.matrix, self._labels, self.class_weight, None)
        task = Task(target, weights, np.zeros(len(texts), int), self.seed, self.threads)
        scores = self._learn(texts, task)[0]
        self._calibration = Calibration.fit(scores, task, biased=True)
        self.held_out_ = self._judged(scores, task)
        self._settle_abstention(self._held_outcome(scores, task, task.held))

    def _decide(self, texts: Any, *, familiar: bool = False) -> Decisions:
        decisions = super()._decide(texts)
        if self.held_out_ is None and not self._warned:
            self._warned = True
            warn(_uncalibrated())
        return decisions

    def _learn(self, texts: list[Any], task: Task) -> tuple[np.ndarray, dict[str, Any]]:
        return self._score(texts).scores, {}


def _uncalibrated() -> str:
    return (
        "The probabilities are not calibrated, since the model has seen no labelled rows. To "
        f"calibrate them and get a score, train with some as {flag('labelled')}."
    )


def _described(labels: Texts | Mapping[Any, str]) -> dict[Any, str]:
    """For each label, the text that stands for it."""
    if isinstance(labels, Mapping):
        pairs = list(zip(labels, as_texts(list(labels.values())), strict=True))
    elif files := as_dataset(labels):
        pairs = read_descriptions(files)
    else:
        pairs = [(name, "") for name in as_rows(labels, "labels")]
    rows, form = label_rows([name for name, _ in pairs], len(pairs))
    if form != "single":
        raise FirthError("Give a list of names, or a mapping of names to descriptions.")
    described: dict[Any, str] = {}
    given = [(row[0], text) for row, (_, text) in zip(rows, pairs, strict=True) if row]
    for (name, description), words in zip(
        given, in_words([name for name, _ in given]), strict=True
    ):
        if name in described:
            raise FirthError(
                f"The label {quote(name)} comes twice. List each once; for labelled rows, train "
                "a transformer."
            )
        described[name] = ": ".join(filter(None, [words, description.strip()]))
        if not described[name]:
            raise FirthError(f"The label {quote(name)} says nothing by itself. Describe it.")
    if len(described) < 2:
        raise FirthError(f"There is only {counted(len(described), 'label')}. Give two or more.")
    return described
