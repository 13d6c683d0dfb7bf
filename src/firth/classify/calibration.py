"""Turning scores into probabilities, and probabilities into decisions, from held-out rows."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from firth.classify.target import Classes, MultiLabel, Target
from firth.classify.task import Task
from firth.core.modelfile import State, checked

# Gaussian priors, as precisions. They matter only when there are few rows: the scale of
# standardized scores is pulled toward 1, and each class's bias toward the common one.
_SCALE_PRIOR, _BIAS_PRIOR = 1.0, 10.0
_LEAST_SCALE = 0.1  # so that a few unlucky held-out rows cannot turn a model upside down
_NOISE_EVIDENCE = 4.0  # nats by which label noise must explain the held-out rows better
_MOST_CELLS = 4_000_000
LOWEST_THRESHOLD = 0.1


def calibration_rows(task: Task) -> np.ndarray:
    """The held-out rows, thinned if there are more than a fit needs."""
    held = np.flatnonzero(task.held & (task.weights > 0))
    return held[:: 1 + len(held) * task.target.classes // _MOST_CELLS]


def per_class(scores: np.ndarray, classes: int) -> np.ndarray:
    """Two classes share one score, which counts for the second and against the first."""
    return scores if scores.shape[1] == classes else np.hstack([-scores, scores]) / 2


class Mixture(NamedTuple):
    shares: np.ndarray  # what each set of scores is multiplied by
    biases: np.ndarray
    loss: float  # the mean log loss
    influence: np.ndarray  # the shares, had each set of scores the same spread
    logits: np.ndarray


def fit_mixture(
    scores: list[np.ndarray], target: Target, weights: np.ndarray, *, biased: bool = True
) -> Mixture:
    """The weighted sum of some models' scores, plus biases, with the least log loss.

    With one model this is temperature scaling. The loss is convex, so Newton's method does it.
    """
    classes, models, goals = target.classes, len(scores), target.smoothed()
    stack = np.stack([per_class(matrix, classes) for matrix in scores])
    centres = stack.mean(axis=2 if target.exclusive else (1, 2), keepdims=True)
    spreads = (stack - centres).std(axis=(1, 2))
    spreads = np.where(spreads > 1e-6, spreads, 1)
    stack = stack / spreads[:, None, None]
    start = np.append(np.full(models, 1 / models), np.zeros(classes))
    prior = np.diag([_SCALE_PRIOR] * models + [_BIAS_PRIOR if biased else 1e12] * classes)
    if not target.exclusive:  # what the labels' biases have in common is free
        prior[models:, models:] -= 0.999 * _BIAS_PRIOR / classes

    def assess(point: np.ndarray) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
        logits = np.einsum("m,mrc->rc", point[:models], stack) + point[models:]
        logs = target.log_probabilities(logits)
        losses = (-goals * logs if target.exclusive else (1 - goals) * logits - logs).sum(axis=1)
        penalty = (point - start) @ prior @ (point - start) / 2
        return weights @ losses + penalty, np.exp(logs), losses, logits

    point, (cost, probabilities, losses, logits) = start, assess(start)
    for _ in range(50):
        weighted = probabilities * weights[:, None]
        errors = weighted - goals * weights[:, None]
        gradient = np.append(np.einsum("mrc,rc->m", stack, errors), errors.sum(axis=0))
        if not target.exclusive:
            curved = stack * (weighted * (1 - probabilities))
            among_biases = np.diag((weighted * (1 - probabilities)).sum(axis=0))
        else:
            curved = (stack - np.einsum("mrc,rc->mr", stack, probabilities)[..., None]) * weighted
            among_biases = np.diag(weighted.sum(axis=0)) - weighted.T @ probabilities
        across = curved.sum(axis=1)
        hessian = np.block(
            [[np.einsum("mrc,nrc->mn", curved, stack), across], [across.T, among_biases]]
        )
        step = np.linalg.solve(hessian + prior, gradient + prior @ (point - start))
        while (trial := assess(point - step))[0] > cost + 1e-9:
            step /= 2
        point, gain, (cost, probabilities, losses, logits) = point - step, cost - trial[0], trial
        if gain < 1e-5 * cost:
            break
    if models == 1 and point[0] < _LEAST_SCALE:
        point = np.append(_LEAST_SCALE, point[1:])
        _, _, losses, logits = assess(point)
    loss = float(np.average(losses, weights=weights))
    return Mixture(point[:models] / spreads, point[models:] * biased, loss, point[:models], logits)


@dataclass(frozen=True)
class Calibration:
    scale: float
    biases: np.ndarray
    noise: float  # the share of labels that seem to be drawn at random
    priors: np.ndarray  # the logits of a text that has no features
    thresholds: np.ndarray | None  # one for each label, if multi-label
    at_least_one: bool  # whether every training row had a label

    @classmethod
    def fit(cls, scores: np.ndarray, task: Task, *, biased: bool) -> Self:
        """From each held-out row's scores by a model that was not trained on it."""
        target, held = task.target, calibration_rows(task)
        counts = np.einsum("r,rc->c", task.weights, target.matrix)
        priors = target.logits((counts + 1e-3) / (task.weights.sum() + 2e-3))
        scale, biases, noise = 1.0, np.zeros(target.classes), 0.0
        thresholds = None if target.exclusive else np.full(target.classes, 0.5)
        if len(held):
            truth, weights = target[held], task.weights[held]
            mixture = fit_mixture([scores[held]], truth, weights, biased=biased)
            scale, biases = float(mixture.shares[0]), mixture.biases
            if target.exclusive:
                sharper, noise = _fit_noise(mixture.logits, truth, weights)
                scale, biases = scale * sharper, biases * sharper
            else:
                probabilities = np.exp(target.log_probabilities(mixture.logits))
                thresholds = tune_thresholds(probabilities, truth.matrix)
        return cls(scale, biases, noise, priors, thresholds, bool(target.matrix.any(axis=1).all()))

    def logits(self, scores: np.ndarray) -> np.ndarray:
        return self.scale * per_class(scores.astype(float), len(self.biases)) + self.biases

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        kind = Classes if self.thresholds is None else MultiLabel
        sure = np.exp(kind.log_probabilities(logits))
        return sure * (1 - self.noise) + self.noise / logits.shape[1] if self.noise else sure

    def choose(self, probabilities: np.ndarray) -> np.ndarray:
        """The decision for each row, as a boolean matrix."""
        best = Classes.decide(probabilities)
        if self.thresholds is None:
            return best
        chosen = probabilities >= self.thresholds
        return chosen | (best & ~chosen.any(axis=1, keepdims=True) & self.at_least_one)

    def doubts(self, probabilities: np.ndarray) -> np.ndarray:
        """From 0 to 1: how near the two likeliest classes are, or any label to its threshold."""
        if self.thresholds is not None:
            return 1 - np.abs(probabilities - self.thresholds).min(axis=1)
        second, first = np.partition(probabilities, -2, axis=1)[:, -2:].T
        return 1 - (first - second)

    @classmethod
    def restore(cls, state: State, classes: int, multilabel: bool) -> Self:
        biases, priors = (
            checked(state[name], np.float64, classes) for name in ("biases", "priors")
        )
        scale, noise = float(state["scale"]), float(state["noise"])
        thresholds = checked(state["thresholds"], np.float64, classes) if multilabel else None
        return cls(scale, biases, noise, priors, thresholds, bool(state["at_least_one"]))


def _fit_noise(logits: np.ndarray, target: Target, weights: np.ndarray) -> tuple[float, float]:
    """How much sharper the logits can be, if some share of the labels is put down to chance.

    With noisy labels, a temperature alone is too timid on hard rows and too sure on easy ones.
    """
    sharper, noise = (
        np.array([1, 1.15, 1.3, 1.6, 2, 3, 5]),
        np.append(0, np.geomspace(0.005, 0.6, 16)),
    )
    logits = logits.astype(np.float32)
    right = np.exp(
        [target.log_probabilities(logits * np.float32(s))[target.matrix] for s in sharper]
    )
    mixed = right[:, None] * (1 - noise[:, None]) + noise[:, None] / target.classes
    losses = np.einsum("snr,r->sn", -np.log(mixed + 1e-30), weights)
    losses[0, 0] -= _NOISE_EVIDENCE
    # A few rows that are all right do not show that there is no noise.
    losses[1:, noise < 1 / (len(target) + 2)] = np.inf
    best = np.unravel_index(losses.argmin(), losses.shape)
    return float(sharper[best[0]]), float(noise[best[1]])


def tune_thresholds(probabilities: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """For each label, the threshold that gives the best F1.

    For calibrated probabilities that is half the best F1 itself, which is far steadier for a
    rare label than the place where its few held-out rows happen to fall.
    """
    hits = np.take_along_axis(targets, np.argsort(-probabilities, axis=0), axis=0).cumsum(axis=0)
    f1 = 2 * hits / (np.arange(1, len(hits) + 1)[:, None] + hits[-1])
    return np.maximum(f1.max(axis=0) / 2, LOWEST_THRESHOLD)
