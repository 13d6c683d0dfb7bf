"""The neural classifiers as methods of attribution.

They read a segment in short pieces. Known texts give few segments, which a network would learn by
heart; and the mean of the pieces' scores keeps how often a habit shows, which max pooling loses.
"""

import warnings
from typing import Any, ClassVar

import numpy as np

from firth.authorship.common.folds import Runs
from firth.authorship.common.methods import Method
from firth.authorship.common.segments import Words
from firth.authorship.common.views import VIEWS, Sample, Views
from firth.classify.learners.mlp import MLPClassifier
from firth.classify.learners.networks import CNNClassifier
from firth.classify.task import NEVER, Task
from firth.core import progress
from firth.core.errors import FirthWarning
from firth.core.modelfile import State, require
from firth.core.options import Facts
from firth.core.strings import offsets_of
from firth.text.vocabulary import hiding_all_words

_PIECE = 50  # words
_LEAST_PIECES = 10_000  # read in one training, unless that would take over 30 epochs

# What each view is to a network.
UNITS: dict[str, dict[str, int]] = {
    "frequent": {"word_ngrams": 1, "max_features": VIEWS["frequent"]["max_features"]},
    "words": {"word_ngrams": 1},
    "word-ngrams": {"word_ngrams": 2},
    "char-ngrams": {"word_ngrams": 0, "char_ngrams": 4},
    "masked": {"word_ngrams": 2},
}


class Network(Method):
    usual_views = ("words",)
    classifier: ClassVar[Any]
    settings: ClassVar[Facts] = {}

    def fit(self, sample: Sample, task: Task, works: np.ndarray) -> np.ndarray:
        texts, authors = (
            np.array(sample.texts(self.view), object),
            task.target.matrix.argmax(axis=1),
        )
        pieces, runs = _pieces(sample.texts(self.view))
        owners = np.repeat(np.arange(len(texts)), runs.ends - runs.starts)
        options = {"lowercase": False, "seed": task.seed, **UNITS[self.view], **self.settings}
        epochs = _LEAST_PIECES // len(pieces)
        options |= self.options | {"epochs": self.options["epochs"] or min(max(epochs, 6), 30)}
        held_out = np.zeros(task.target.matrix.shape)
        for turn, split in enumerate(reversed(task.splits), 1):  # the fit to every row stays
            progress.note(f"{self}: training {turn} of {len(task.splits)}")
            trained = task.trains(split)[owners]
            rows, self.model = owners[trained], self.classifier(**options)
            # A network's rows are pieces, so its warnings and its counts of rows mean nothing.
            with warnings.catch_warnings(), hiding_all_words():
                warnings.simplefilter("ignore", FirthWarning)
                self.model.fit(pieces[trained], authors[rows], sample_weight=task.weights[rows])
            if split != NEVER:
                held_out[task.folds == split] = self._scores(list(texts[task.folds == split]))
        return held_out

    def scores(self, sample: Sample) -> np.ndarray:
        self.model.set_params(**{name: self.options[name] for name in ("threads", "device")})
        return self._scores(sample.texts(self.view))

    def _scores(self, texts: list[str]) -> np.ndarray:
        pieces, runs = _pieces(texts)
        return runs.means(self.model._judge(list(pieces)).logits)

    def state(self) -> State:
        return {"classifier": self.model}

    def restore(self, state: State, views: Views) -> None:
        self.model = state["classifier"]
        fits = isinstance(self.model, self.classifier) and len(self.model.classes_) == self.authors
        require(fits, "its network is not for its authors")


def _pieces(texts: list[str]) -> tuple[np.ndarray, Runs]:
    """Cut texts into pieces, and give the run of pieces that each text became."""
    cuts = [[piece.text for piece in Words(text).cut(_PIECE)] or [text] for text in texts]
    bounds = offsets_of(list(map(len, cuts)))
    return np.array([p for cut in cuts for p in cut], object), Runs(bounds[:-1], bounds[1:])


class MLP(Network):
    name, classifier = "mlp", MLPClassifier


class CNN(Network):
    name, classifier = "cnn", CNNClassifier
    settings: ClassVar[Facts] = {"dim": 32, "widths": "1,3", "rate": 0.01, "dropout": 0.3}
