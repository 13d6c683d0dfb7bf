"""`classifier`: tries the other learners by cross-validation, and blends those that help.

The candidates share one matrix of features and one set of folds. Most are linear in those
features, so their blend is a single matrix of weights and predicts as fast as any one of them.
"""

import math
from collections.abc import Iterator
from time import monotonic
from typing import Any, Literal, NamedTuple

import numpy as np

from firth.classify.classifier import Classifier
from firth.classify.learner import Fit, OptionsOf
from firth.classify.learners.ensemble import Ensemble, Member
from firth.classify.learners.fasttext import FastText
from firth.classify.learners.featured import Featured, FeatureLearner
from firth.classify.learners.linear import Additive, AveragedPerceptron, Linear, ratios_are_reliable
from firth.classify.learners.neural_candidates import neural_candidates
from firth.classify.learners.svm import MOST_ROWS, KernelMachine
from firth.classify.scorers.neighbours import NeighbourScorer, usual_k
from firth.classify.target import MultiLabel, Number
from firth.classify.task import FOLDS, Task
from firth.core import progress
from firth.core.errors import flag, has_extra
from firth.core.options import option
from firth.encode.rows import Rows

_PLANNED_SHARE = 0.8  # of the budget; the rest is slack for a slower machine
_USUAL_BUDGET = 60.0  # within which the search is the same with or without PyTorch
_LITTLE_DATA = 2000  # rows, besides a few for each class
_SUGGESTED_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
_FEATURES_IN_CACHE = 200_000  # each as many again adds about the whole time once more


class _Neighbours(FeatureLearner):
    def learn_matrix(self, data: Featured, task: Task) -> Fit:
        return Fit(*NeighbourScorer.fit(data.matrix, task, usual_k(len(data.matrix))))


class _Candidate(NamedTuple):
    name: str
    learner: FeatureLearner
    columns: Literal["all", "words", "characters", "unigrams", "encoder"] = "all"

    def view(self, data: Featured) -> Rows | None:
        """Return its part of the features, or None if there is no such part."""
        if self.columns == "all":
            return data.matrix
        features = data.features
        encoded = np.arange(features.width) >= features.counted
        masks = {"words": features.is_word, "unigrams": features.is_unigram, "encoder": encoded}
        mask = masks.get(self.columns, ~features.is_word & ~encoded)
        redundant = type(self.learner) is Linear and mask.all()
        return (
            None if redundant or not mask.any() else data.matrix.filtered(mask[data.matrix.columns])
        )

    def seconds(self, rows: Rows, task: Task) -> float:
        """Estimate how long it takes on one core."""
        entries, splits, classes = len(rows.columns), len(task.splits), task.target.classes
        blocks = -(-task.target.outputs.shape[1] * splits // 8)
        if isinstance(self.learner, FastText):
            per_epoch = (entries + 2 * classes * len(rows)) * self.learner.dim * 0.25e-9
            return per_epoch * self.learner.epochs * splits
        if isinstance(self.learner, KernelMachine):
            fits = len(rows) <= MOST_ROWS // 3
            return len(rows) * (entries * 0.4e-9 + len(rows) * blocks * 20e-9) if fits else np.inf
        if isinstance(self.learner, _Neighbours):
            each = entries * 100e-9 + rows.width * classes * 60e-9
            return len(rows) ** 2 * 10e-9 + each * splits
        return blocks * (entries * 40e-9 + rows.width * 100e-9)


def _candidates(task: Task) -> list[_Candidate]:
    """List the candidates in the order in which they are worth their time."""
    bayes, plain = Linear(naive_bayes=True, c=0.7), Linear(naive_bayes=False, c=1)
    dim = 16 if task.target.classes <= 10 else 32
    first = [_Candidate("linear, naive-Bayes weights", bayes), _Candidate("linear", plain)]
    candidates = [
        *(first if ratios_are_reliable(task) else first[::-1]),
        _Candidate("linear, encoder", Linear(naive_bayes=False, c=4), "encoder"),
        _Candidate("fasttext, words", FastText(dim=dim, epochs=10, rate=0.3), "words"),
        _Candidate("linear, naive-Bayes weights, words", bayes, "words"),
        _Candidate("linear, naive-Bayes weights, characters", bayes, "characters"),
        _Candidate("fasttext, characters", FastText(dim=dim, epochs=6, rate=0.5), "characters"),
        _Candidate("linear, close fit", Linear(naive_bayes=False, c=5)),
        _Candidate("linear, loose fit", Linear(naive_bayes=True, c=0.1)),
        _Candidate("perceptron", AveragedPerceptron()),
        _Candidate("memory-based", _Neighbours(), "unigrams"),
        _Candidate("svm, RBF kernel", KernelMachine()),
    ]
    if not isinstance(task.target, Number):
        return candidates
    additive = [
        _Candidate("additive", Additive(naive_bayes=True, c=1)),
        _Candidate("additive, close fit", Additive(naive_bayes=True, c=50)),
    ]
    numeric = (c for c in candidates if isinstance(c.learner, Linear | KernelMachine))
    return [next(numeric), *additive, *numeric]


class LinearSearch(FeatureLearner):
    """The search among linear candidates. Only its plan keeps it short, so runs repeat."""

    budget: float = option(
        _USUAL_BUDGET,
        "Seconds for the search; more lets in neural models. One is always trained.",
        above=0,
        group="usual",
    )

    def hold_out(self, task: Task) -> Task:
        if isinstance(task.target, MultiLabel):
            return task.dealt()
        # Choosing needs more held-out rows than calibrating does.
        return task.dealt(FOLDS, -(-FOLDS * 20_000 // len(task.target)))

    def learn_matrix(self, data: Featured, task: Task) -> Fit:
        members = (member for member in self._members(data, task) if not member.slow)
        return self._ensemble(members, data, math.inf).learn(data, task)

    def _ensemble(self, members: Iterator[Member], data: Featured, deadline: float) -> Ensemble:
        seconds = self.budget * _PLANNED_SHARE - len(data.matrix.columns) * 150e-9
        return Ensemble(members, seconds=seconds, deadline=deadline, searches=True)

    def _members(self, data: Featured, task: Task) -> Iterator[Member]:
        for candidate in _candidates(task):
            if (own := candidate.view(data)) is not None:
                seconds = candidate.seconds(own, task) * (1 + own.width / _FEATURES_IN_CACHE)
                slow = isinstance(candidate.learner, KernelMachine | _Neighbours)
                view = Featured([], own, data.features)
                yield Member(candidate.name, candidate.learner.learn_matrix, view, seconds, slow)


class Search(LinearSearch):
    """The search among all candidates, which the clock can also end."""

    def learn(self, rows: list[Any], task: Task) -> Fit:
        if self.encoder is None and len(rows) < _LITTLE_DATA + 20 * task.target.classes:
            progress.note(
                "With so few rows, a pretrained encoder often gains several points. Try `firth "
                f"train transformer`; or for English, add {flag('encoder', _SUGGESTED_ENCODER)} "
                "(90 MB to download, with the onnx extra)."
            )
        return super().learn(rows, task)

    def learn_matrix(self, data: Featured, task: Task) -> Fit:
        deadline = monotonic() + self.budget - len(data.matrix.columns) * 150e-9
        return self._ensemble(self._members(data, task), data, deadline).learn(data, task)

    def _members(self, data: Featured, task: Task) -> Iterator[Member]:
        yield from super()._members(data, task)
        if self.budget <= _USUAL_BUDGET:
            return
        if not has_extra("neural"):
            progress.note('To try neural models too, run: pip install "firth[neural]"')
            return
        yield from neural_candidates(data.rows, task)


class AutoClassifier(Classifier, OptionsOf[Search]):
    """Tries the other classifiers by cross-validation, and blends them where that helps."""

    kind = "classifier"


def ngram_member(name: str, most_bytes: int, budget: float | None) -> Member:
    """Make the n-gram model to blend with a network, in a small part of that one's `budget`."""

    def learn(rows: list[str], task: Task) -> Fit:
        most = max(most_bytes // (2 * task.target.outputs.shape[1] + 20), 10_000)
        search = LinearSearch(max_features=most, budget=min(60, (budget or math.inf) / 10))
        with progress.listening(None):
            return search.learn(rows, task)

    return Member(name, learn)
