"""`zero-shot`: a classifier from its labels' names or descriptions alone."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Self

import numpy as np

from firth.classify.abstention import Abstention
from firth.classify.calibration import Calibration
from firth.classify.classifier import Classifier, Decisions
from firth.classify.export import export_onnx
from firth.classify.labels import Labels, label_rows
from firth.classify.learner import OptionsOf
from firth.classify.learners.heads import in_words
from firth.classify.learners.matching import Matching
from firth.classify.scorers.encoded import EncodedScorer
from firth.core import progress
from firth.core.errors import FirthError, counted, flag, quote, warn
from firth.core.model import Facts
from firth.data.dataset import Dataset, as_dataset
from firth.data.readers.descriptions import Described, read_descriptions
from firth.data.readers.texts import as_rows, as_texts

Texts = Dataset | str | os.PathLike[str] | Iterable[str]

_MOST_UNLABELLED = 20_000


class ZeroShotClassifier(Classifier, OptionsOf[Matching]):
    """Gives a text the label whose name or description is nearest, by a pretrained encoder."""

    kind = "zero-shot"

    min_familiarity: ClassVar[float] = 0  # type: ignore[misc]  # it has no training rows

    _learns: ClassVar = False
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

        The file may also be a table that `topics` wrote. A label such as "other" takes the texts
        that are near no other label.

        Each label moves toward the `unlabelled` texts that resemble it. `labelled` rows, as a file
        or as texts and their labels, calibrate the probabilities and give a score.
        """
        self._begin_fit()
        self._abstention = Abstention()
        for name in ("class_weight", "precision") if labelled is None else ():
            if getattr(self, name) is not None:
                raise FirthError(f"{flag(name)} needs labelled rows. Give {flag('labelled')} too.")
        described = _described(labels)
        self._labels = Labels.of([[label.name] for label in described], "single")
        texts, cells = self._calibrating(labelled)
        pool = [] if unlabelled is None else self._pool(unlabelled)
        options = {name: getattr(self, name) for name in Matching._options()}
        self._scorer, cut = Matching(**options).scorer(described, self._labels, pool, texts)
        if texts:
            self._calibrate_on(texts, cells)
        else:
            self._calibration, self._commonest = Calibration.none(len(self._labels.values)), 0
            self.held_out_ = None
            warn(_uncalibrated())
        self._facts = {"rows": len(texts), "unlabelled": len(pool), "columns": {}, "cut_texts": cut}
        return self._end_fit(base=self._scorer.facts()["base"]["name"])

    def export_onnx(self, folder: str | os.PathLike[str]) -> list[str]:
        """Write `model.onnx`, `tokenizer.json` and `config.json`, as a `transformer` does."""
        self._require_fitted()
        if not isinstance(self._scorer, EncodedScorer):
            raise FirthError(
                "A label that merges several topics has no ONNX form. Train a student."
            )
        return export_onnx(self._scorer, self._calibration, self._labels, folder)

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

    def _calibrating(self, labelled: Any) -> tuple[list[str], list[list[Any]]]:
        if labelled is None:
            labelled = [], []
        elif files := as_dataset(labelled):
            labelled = files.texts, files.labels
        elif not (isinstance(labelled, tuple) and len(labelled) == 2):
            raise FirthError(f"{flag('labelled')} must be a file, or texts and their labels.")
        texts = as_texts(labelled[0])
        rows = zip(texts, label_rows(labelled[1], len(texts))[0], strict=True)
        known = [(text, row) for text, row in rows if row is not None]
        return [text for text, _ in known], [row for _, row in known]

    def _decide(self, source: Any) -> Decisions:
        decisions = super()._decide(source)
        if self.held_out_ is None and not self._warned:
            self._warned = True
            warn(_uncalibrated())
        return decisions


def _uncalibrated() -> str:
    return (
        "The probabilities are not calibrated, since the model has seen no labelled rows. To "
        f"calibrate them and get a score, train with some as {flag('labelled')}."
    )


def _described(labels: Texts | Mapping[Any, str]) -> list[Described]:
    """Read the labels, and write out for each the text that stands for it."""
    if isinstance(labels, Mapping):
        given = list(map(Described, labels, as_texts(list(labels.values()))))
    elif files := as_dataset(labels):
        given = read_descriptions(files)
    else:
        given = list(map(Described, as_rows(labels, "labels")))
    rows, form = label_rows([label.name for label in given], len(given))
    if form != "single":
        raise FirthError("Give a list of names, or a mapping of names to descriptions.")
    given = [label._replace(name=row[0]) for row, label in zip(rows, given, strict=True) if row]
    described: list[Described] = []
    for label, words in zip(given, in_words([label.name for label in given]), strict=True):
        if not label.examples and label.name in (earlier.name for earlier in described):
            raise FirthError(
                f"The label {quote(label.name)} comes twice. List each once; for labelled rows, "
                "train a transformer."
            )
        text = ": ".join(filter(None, [words, label.description.strip()]))
        if not (text or label.examples):
            raise FirthError(f"The label {quote(label.name)} says nothing by itself. Describe it.")
        described.append(label._replace(description=text))
    if (count := len({label.name for label in described})) < 2:
        raise FirthError(f"There is only {counted(count, 'label')}. Give two or more.")
    return described
