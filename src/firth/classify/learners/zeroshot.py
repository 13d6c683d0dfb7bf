"""`zero-shot`: a classifier from its labels' names or descriptions alone."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Self

import numpy as np

from firth.classify.abstention import Abstention
from firth.classify.calibration import Calibration
from firth.classify.classifier import Classifier, Decisions
from firth.classify.export import export_onnx
from firth.classify.inputs import Inputs
from firth.classify.labels import Labels, label_rows
from firth.classify.learner import OptionsOf
from firth.classify.learners.heads import in_words, prototypes
from firth.classify.learners.transformer import PretrainedModel, max_length_option
from firth.classify.scorers.encoded import EncodedScorer, Reader, common_words
from firth.core import progress
from firth.core.errors import FirthError, counted, flag, quote, warn
from firth.core.model import Facts
from firth.core.strings import Strings
from firth.data.dataset import Dataset, as_dataset
from firth.data.readers.descriptions import read_descriptions
from firth.data.readers.texts import as_rows, as_texts
from firth.pretrained.finetuning import TOPICAL
from firth.text.vocabulary import LEAST_ROWS

Texts = Dataset | str | os.PathLike[str] | Iterable[str]

_MOST_UNLABELLED = 20_000


class Matching(PretrainedModel):
    kind = "zero-shot"

    max_length: int = max_length_option()

    def scorer(
        self, names: list[str], pool: list[str], others: list[str]
    ) -> tuple[EncodedScorer, int]:
        """Match texts to `names`, adapted to a `pool`. Return how many of those were cut too."""
        self._begin_fit()
        base, reader = (
            self._stored(self._open_base(names + pool + others, TOPICAL)),
            Reader(Inputs(), self.max_length),
        )
        self._check_coverage(base, windows := reader.windows(base, names + pool))
        head = prototypes(*np.split(base.vectors(windows), [len(names)]))
        words = Strings.of(dict.fromkeys([*common_words(names * LEAST_ROWS), *common_words(pool)]))
        return EncodedScorer(reader, base, head, words), reader.warn_of_cuts(
            windows, len(names + pool)
        )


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
        texts, cells = self._calibrating(labelled)
        pool = [] if unlabelled is None else self._pool(unlabelled)
        options = {name: getattr(self, name) for name in Matching._options()}
        self._scorer, cut = Matching(**options).scorer(names, pool, texts)
        if texts:
            self._calibrate_on(texts, cells)
        else:
            self._calibration, self._commonest = Calibration.none(len(names)), 0
            self.held_out_ = None
            warn(_uncalibrated())
        self._facts = {"rows": len(texts), "unlabelled": len(pool), "columns": {}, "cut_texts": cut}
        return self._end_fit(base=self._scorer.transformer.name)

    def export_onnx(self, folder: str | os.PathLike[str]) -> list[str]:
        """Write `model.onnx`, `tokenizer.json` and `config.json`, as a `transformer` does."""
        self._require_fitted()
        assert isinstance(self._scorer, EncodedScorer)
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


def _described(labels: Texts | Mapping[Any, str]) -> dict[Any, str]:
    """Give each label the text that stands for it."""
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
