"""`classifier`: tries the other models by cross-validation, and blends those that help.

The candidates share one matrix of features and one set of folds. Most are linear in those
features, so their blend is a single matrix of weights and predicts as fast as any one of them.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from time import monotonic
from typing import Any, ClassVar, Literal

import numpy as np

from firth.classify.blending import Blender
from firth.classify.decisions import Scored
from firth.classify.fasttext import FastTextClassifier
from firth.classify.featured import Blend, FeatureClassifier
from firth.classify.features import Features
from firth.classify.linear import LinearClassifier, Perceptron, ratios_are_reliable
from firth.classify.neighbours import NeighbourScorer, usual_k
from firth.classify.neural import NeuralClassifier
from firth.classify.neural_candidates import neural_candidates
from firth.classify.scorers import LinearScorer, Scorer
from firth.classify.svm import MOST_ROWS, SVM
from firth.classify.task import FOLDS, Task
from firth.core import progress, workers
from firth.core.errors import flag, has_extra, warn
from firth.core.model import Facts
from firth.core.modelfile import State, require
from firth.core.options import option
from firth.encode.rows import Rows

_Training = Callable[[], tuple[Any, np.ndarray]]
_Trial = tuple[str, float, _Training]

_PLANNED_SHARE = 0.8  # of the budget; the rest is slack for a slower machine
_USUAL_BUDGET = 60.0  # within which the search is the same with or without PyTorch
_LITTLE_DATA = 2000  # rows, besides a few for each class
_SUGGESTED_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
_FEATURES_IN_CACHE = 200_000  # each as many again adds about the whole time once more


@dataclass(frozen=True)
class _Candidate:
    name: str
    model: FeatureClassifier | None  # None for the memory-based model
    columns: Literal["all", "words", "characters", "unigrams", "encoder"] = "all"

    def rows(self, rows: Rows, features: Features) -> Rows | None:
        """Its part of the features; None if there is no such part."""
        if self.columns == "all":
            return rows
        encoded = np.arange(features.width) >= features.counted
        masks = {"words": features.is_word, "unigrams": features.is_unigram, "encoder": encoded}
        mask = masks.get(self.columns, ~features.is_word & ~encoded)
        redundant = isinstance(self.model, LinearClassifier) and mask.all()
        return None if redundant or not mask.any() else rows.filtered(mask[rows.columns])

    def seconds(self, rows: Rows, task: Task) -> float:
        """Roughly how long it takes on one core. Planning by this, not the clock, is repeatable."""
        entries, splits, classes = len(rows.columns), len(task.splits), task.target.classes
        blocks = -(-task.target.outputs.shape[1] * splits // 8)
        if isinstance(self.model, FastTextClassifier):
            per_epoch = (entries + 2 * classes * len(rows)) * self.model.dim * 0.25e-9
            return per_epoch * self.model.epochs * splits
        if isinstance(self.model, SVM):
            fits = len(rows) <= MOST_ROWS // 3
            return len(rows) * (entries * 0.4e-9 + len(rows) * blocks * 20e-9) if fits else np.inf
        if self.model is None:
            return (
                len(rows) ** 2 * 10e-9 + (entries * 100e-9 + rows.width * classes * 60e-9) * splits
            )
        return blocks * (entries * 40e-9 + rows.width * 100e-9)

    def train(self, rows: Rows, task: Task, features: Features) -> tuple[Scorer, np.ndarray]:
        if self.model is None:
            return NeighbourScorer.fit(rows, task, usual_k(len(rows)))
        [(_, scorer)], held_out = self.model._train(rows, task, features)
        return scorer, held_out


def _candidates(task: Task) -> list[_Candidate]:
    """In the order in which they are worth their time."""
    bayes, plain = LinearClassifier(naive_bayes=True, c=0.7), LinearClassifier(naive_bayes=False)
    dim = 16 if task.target.classes <= 10 else 32
    first = [_Candidate("linear, naive-Bayes weights", bayes), _Candidate("linear", plain)]
    return [
        *(first if ratios_are_reliable(task) else first[::-1]),
        _Candidate("linear, encoder", LinearClassifier(naive_bayes=False, c=4), "encoder"),
        _Candidate("fasttext, words", FastTextClassifier(dim=dim, epochs=10, rate=0.3), "words"),
        _Candidate("linear, naive-Bayes weights, words", bayes, "words"),
        _Candidate("linear, naive-Bayes weights, characters", bayes, "characters"),
        _Candidate(
            "fasttext, characters", FastTextClassifier(dim=dim, epochs=6, rate=0.5), "characters"
        ),
        _Candidate("linear, close fit", LinearClassifier(naive_bayes=False, c=5)),
        _Candidate("linear, loose fit", LinearClassifier(naive_bayes=True, c=0.1)),
        _Candidate("perceptron", Perceptron()),
        _Candidate("memory-based", None, "unigrams"),
        _Candidate("svm, RBF kernel", SVM()),
    ]


def _try(_: None, train: _Training) -> tuple[Any, np.ndarray]:
    return train()


class AutoClassifier(FeatureClassifier):
    """Tries the other classifiers by cross-validation, and blends them where that helps."""

    kind = "classifier"

    budget: float = option(
        _USUAL_BUDGET,
        "Seconds for the search; more lets in neural models. One is always trained.",
        above=0,
    )

    _only_linear: ClassVar[bool] = False

    def describe(self) -> Facts:
        return super().describe() | {"search": self.search_}

    def _deadline_from_now(self) -> float:
        return monotonic() + self.budget

    def _folds(self, task: Task) -> int:
        # Choosing needs more held-out rows than calibrating does.
        return (
            min(FOLDS, -(-FOLDS * 20_000 // len(task.target))) if task.target.exclusive else FOLDS
        )

    def _learn(self, texts: list[str], task: Task) -> tuple[np.ndarray, Facts]:
        if self.encoder is None and len(texts) < _LITTLE_DATA + 20 * task.target.classes:
            progress.note(
                "With so few rows, a pretrained encoder often gains several points. Try `firth "
                "train transformer`; "
                f"or for English, add {flag('encoder', _SUGGESTED_ENCODER)} (90 MB to download). "
                "Both need the pretrained extra."
            )
        self._deadline, self._texts = self._deadline_from_now(), texts
        try:
            return super()._learn(texts, task)
        finally:
            del self._texts

    def _plan(self, rows: Rows, task: Task, features: Features) -> Iterator[_Trial]:
        """Each candidate's name, its rough time on one core, and how to train it."""
        for candidate in _candidates(task):
            if self._only_linear and isinstance(candidate.model, SVM | None):
                continue
            if (own := candidate.rows(rows, features)) is not None:
                seconds = candidate.seconds(own, task) * (1 + rows.width / _FEATURES_IN_CACHE)
                yield candidate.name, seconds, partial(candidate.train, own, task, features)
        if self.budget <= _USUAL_BUDGET:
            return
        if not has_extra("neural"):
            progress.note('To try neural models too, run: pip install "firth[neural]"')
            return
        for network in neural_candidates(self._texts):
            train = partial(network.train, self._texts, task)
            yield network.name, network.seconds(self._texts, task), train

    def _affordable(
        self, trials: Iterable[_Trial], left: float, names: dict[str, list[str]]
    ) -> Iterator[tuple[str, _Training]]:
        """The first, and those that fit in the seconds left. The rest are noted in `names`."""
        for number, (name, seconds, train) in enumerate(trials):
            if number and seconds > left:
                names["skipped"].append(name)
                continue
            left -= seconds
            # On a cluster the clock says nothing, since the trials are sent before any is done.
            if number and not workers.current() and monotonic() + seconds / 2 > self._deadline:
                names["cut_short"].append(name)
                continue
            progress.note(f"trying {name}")
            yield name, train

    def _train(self, rows: Rows, task: Task, features: Features) -> tuple[Blend, np.ndarray]:
        if features.encoder is not None:  # whose time is not the search's
            self._deadline = self._deadline_from_now()
        blender = Blender(task)
        scorers: Facts = {}
        scores: dict[str, np.ndarray] = {}
        names: dict[str, list[str]] = {"skipped": [], "cut_short": []}
        trials = islice(self._plan(rows, task, features), None if len(blender.held) else 1)
        left = self.budget * _PLANNED_SHARE - len(rows.columns) * 150e-9
        for name, trained in workers.results(_try, None, self._affordable(trials, left, names)):
            scorers[name], scores[name] = trained
        if names["cut_short"]:
            warn(
                "The clock cut the search short, so another run may choose differently. Raise "
                f"{flag('budget')} from {self.budget:g}."
            )

        fast = [name for name, scorer in scorers.items() if isinstance(scorer, LinearScorer)]
        shares = blender.choose(scores, fast)
        self.search_ = blender.report(scores, shares) | names
        slow = [(share, scorers[name]) for name, share in shares.items() if name not in fast]
        self._networks = [part for part in slow if isinstance(part[1], NeuralClassifier)]
        blend = [part for part in slow if not isinstance(part[1], NeuralClassifier)]
        if not (blend or set(fast) & set(shares)):  # a network alone, beside weights of zero
            blend = [(0.0, scorers[fast[0]])]
        if parts := [
            scorers[name].weights * np.float32(shares[name]) for name in fast if name in shares
        ]:
            blend.append((1.0, LinearScorer.of(np.sum(parts, axis=0))))
        return blend, np.sum([share * scores[name] for name, share in shares.items()], axis=0)

    def _caution(self, texts: list[Any]) -> None:
        for _, network in self._networks[:1]:
            network._caution(texts)

    def _score(self, texts: list[str]) -> Scored:
        scored = super()._score(texts)
        for share, network in self._networks:
            more = network._with(device="cpu", threads=self.threads)._score(texts).scores
            scored = scored._replace(scores=scored.scores + share * more)
        return scored

    def _state(self) -> State:
        return super()._state() | {"search": self.search_, "networks": self._networks}

    def _restore(self, state: State) -> None:
        super()._restore(state)
        self.search_ = state["search"]
        self._networks = [(float(share), network) for share, network in state.get("networks", ())]
        for _, network in self._networks:
            sound = isinstance(network, NeuralClassifier) and network._outputs == self._outputs
            require(sound, "one of its networks is of the wrong kind")
