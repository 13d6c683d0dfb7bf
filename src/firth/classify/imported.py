"""Classifiers that other tools trained. Each has a scorer that no learner made."""

from functools import cached_property
from typing import Any, ClassVar, NoReturn, Self

import numpy as np

from firth.classify.calibration import Calibration
from firth.classify.classifier import Classifier
from firth.classify.labels import Labels
from firth.classify.scorers.fasttext import PREFIX, FastTextScorer
from firth.core.errors import FirthError
from firth.core.modelfile import State
from firth.vectors.fasttext import FastTextFile
from firth.vectors.vectors import Vectors


class ImportedFastText(Classifier):
    """Its probabilities are fastText's own, less the 1e-5 that fastText adds; not calibrated."""

    kind = "imported-fasttext"

    _learns: ClassVar = False

    @classmethod
    def of(cls, file: FastTextFile) -> Self:
        model = cls()
        model._scorer, model.held_out_ = FastTextScorer(file), None
        names = tuple(label.removeprefix(PREFIX) for label in file.labels)
        model._labels = Labels(names, "lists" if file.loss == "one-vs-all" else "single")
        model._calibration = Calibration.none(len(names), multilabel=model._labels.multilabel)
        model._commonest = int(file.counts[len(file.words) :].argmax())
        return model._end_fit()

    @property
    def _file(self) -> FastTextFile:
        assert isinstance(self._scorer, FastTextScorer)
        return self._scorer.file

    @cached_property
    def vectors(self) -> Vectors:
        return self._file.vectors()

    def _probabilities(self, logits: np.ndarray) -> np.ndarray:
        if self._file.loss in ("softmax", "hierarchical"):
            return super()._probabilities(logits)
        stepped = np.floor((np.clip(logits, -8, 8) + 8) * 32) / 32 - 8  # fastText's sigmoid table
        return np.where(abs(logits) > 8, logits > 0, 1 / (1 + np.exp(-stepped)))

    def _begin_fit(self) -> NoReturn:
        raise FirthError("A model from fastText cannot be trained further. Train `fasttext` anew.")

    def _state(self) -> State:
        return self._file.state()

    @classmethod
    def _unpack(cls, state: State) -> Any:
        return cls.of(FastTextFile.restore(state))
