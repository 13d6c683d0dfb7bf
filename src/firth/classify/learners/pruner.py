"""Choosing how far a fine-tuned classifier can be pruned, by how its held-out answers change."""

from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from firth.classify.calibration import Calibration
from firth.classify.scorers.encoded import Head
from firth.classify.target import Number
from firth.classify.task import Task
from firth.core import progress
from firth.pretrained.pieces import Windows
from firth.pretrained.pruning import SHAPES, Neurons
from firth.pretrained.transformer import Transformer
from firth.text.sequences import Sequences
from firth.vectors.search import unit

Tuned = tuple[Transformer, Head]

_LEAST_HELD = 100  # rows; fewer cannot show that pruning is harmless
_MOST_NEURONS = 3072  # in a layer, since their covariances are held for every layer
# Nats by which the probabilities may move. Half of that is the accuracy that it can be expected to
# cost, and it is measured far more exactly than a few rows' change of accuracy.
_DIVERGENCE = 0.006
_NUMBER_DIVERGENCE = 0.002  # half the squared change, where the numbers have a spread of 1
_TOKENS, _HELD_TOKENS = 16_000, 12_000  # to fit on, and to judge by
_RIDGE = 0.1  # of the vectors' mean sum of squares in a direction


@dataclass
class Pruner:
    windows: Windows
    task: Task
    shape: int = 0  # counted from 1 among the `SHAPES`; 0 leaves the transformer whole

    def suits(self, base: Transformer) -> bool:
        return base.is_bert and base.inner <= _MOST_NEURONS and len(self.task.scored) >= _LEAST_HELD

    def choose(self, whole: Tuned, scores: np.ndarray) -> Tuned:
        """Find the smallest shape whose held-out probabilities stay near those of `scores`."""
        task, tried = self.task, {0: whole}
        progress.note("pruning, as far as the held-out rows allow")
        rows = task.scored[:: self.windows.of(task.scored).tokens.ids.size // _HELD_TOKENS + 1]
        held, calibration = self.windows.of(rows), Calibration.fit(scores, task)
        most = _NUMBER_DIVERGENCE if isinstance(task.target, Number) else _DIVERGENCE

        def harms(shape: int) -> bool:
            transformer, head = tried[shape] = self._pruned(whole, shape, wanted)
            new = head.scores(transformer.vectors(held))
            before, after = (calibration.logits(own) for own in (scores[rows], new))
            moved = task.target.expected(before) - task.target.expected(after)
            return not (moved * (before - after)).sum(axis=1).mean() / 2 <= most

        with progress.listening(None):
            self._neurons, wanted = Neurons.of(whole[0], self._sample), self._scores(whole)
            self.shape = bisect_left(range(1, len(SHAPES) + 1), True, key=harms)
        return tried[self.shape]

    def again(self, whole: Tuned) -> Tuned:
        """Prune in the chosen way, after a little more training."""
        with progress.listening(None):
            return self._pruned(whole, self.shape, self._scores(whole)) if self.shape else whole

    @cached_property
    def _sample(self) -> Sequences:
        own = np.flatnonzero(np.isin(self.windows.owners, self.task.rows_beside_first_fold))
        own = np.random.default_rng(self.task.seed).permutation(own)
        return self.windows.tokens.take(own[self.windows.tokens.lengths[own].cumsum() <= _TOKENS])

    def _scores(self, tuned: Tuned) -> np.ndarray:
        return tuned[1].scores(unit(tuned[0].pooled(self._sample)))

    def _pruned(self, whole: Tuned, shape: int, wanted: np.ndarray) -> Tuned:
        """Prune, and correct the head so that it gives the sample the `wanted` scores again."""
        transformer, head = self._neurons.pruned(whole[0], SHAPES[shape - 1]), whole[1]
        vectors = unit(transformer.pooled(self._sample)).astype(float)
        errors, centre = wanted - head.scores(vectors), vectors.mean(axis=0)
        gram = (vectors - centre).T @ (vectors - centre)
        gram += (_RIDGE * gram.diagonal().mean() + 1e-9) * np.eye(len(gram))
        change = np.linalg.solve(gram, (vectors - centre).T @ errors)
        weights, biases = head.weights + change, head.biases + errors.mean(0) - centre @ change
        return transformer, Head(weights.astype(np.float32), biases.astype(np.float32))
