"""Turning scores into probabilities, and probabilities into decisions, from held-out rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from firth.classify.target import HUBER, Classes, LabelTarget, MultiLabel, Target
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
    """Return the held-out rows, thinned if there are more than a fit needs."""
    held = task.scored
    return held[:: 1 + len(held) * task.target.classes // _MOST_CELLS]


def per_class(scores: np.ndarray, classes: int) -> np.ndarray:
    """Give each class a column. Two share one score, for the second and against the first."""
    return scores if scores.shape[1] == classes else np.hstack([-scores, scores]) / 2


def as_scores(logits: np.ndarray, outputs: int) -> np.ndarray:
    """Invert `per_class`."""
    return logits[:, 1:] - logits[:, :1] if outputs < logits.shape[1] else logits


class Mixture(NamedTuple):
    shares: np.ndarray  # what each set of scores is multiplied by
    biases: np.ndarray
    loss: float  # the mean loss
    influence: np.ndarray  # the shares, had each set of scores the same spread
    logits: np.ndarray


def fit_mixture(
    scores: list[np.ndarray], target: Target, weights: np.ndarray, *, biased: bool = True
) -> Mixture:
    """Find the weighted sum of some models' scores, plus biases, that has the least loss."""
    if isinstance(target, LabelTarget):
        return _by_log_loss(scores, target, weights, biased)
    return _by_huber_loss(np.hstack(scores).astype(float), target, weights)


def _by_huber_loss(scores: np.ndarray, target: Target, weights: np.ndarray) -> Mixture:
    """Reweighted least squares. With few rows, the shares stay near an even blend."""
    models, truth = scores.shape[1], target.matrix[:, 0]
    design = np.column_stack([scores, np.ones(len(scores))])
    point = start = np.append(np.full(models, 1 / models), 0)
    for _ in range(10):
        errors = np.abs(design @ point - truth)
        weighted = design * (weights * HUBER / np.maximum(errors, HUBER))[:, None]
        prior = _SCALE_PRIOR * np.mean(np.minimum(errors, HUBER) ** 2) * 4 + 1e-6
        gram = np.einsum("rm,rn->mn", weighted, design) + prior * np.eye(models + 1)
        point = np.linalg.solve(gram, np.einsum("rm,r->m", weighted, truth) + prior * start)
    if models == 1:
        point[0] = max(point[0], _LEAST_SCALE)
    logits = (design @ point)[:, None]
    loss = float(np.average(target.losses(logits), weights=weights))
    influence = point[:models] * (scores.std(axis=0) + 1e-9)
    return Mixture(point[:models], point[models:], loss, influence, logits)


def _by_log_loss(
    scores: list[np.ndarray], target: LabelTarget, weights: np.ndarray, biased: bool
) -> Mixture:
    """Newton's method, since the loss is convex. With one model this is temperature scaling."""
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
    """From scores to logits. A number's one logit is the number itself, on its scale."""

    scale: float
    biases: np.ndarray
    noise: float  # the share of labels that seem to be drawn at random
    priors: np.ndarray  # the logits of a text that has no features
    thresholds: np.ndarray | None  # one for each label, if multi-label
    at_least_one: bool  # whether every training row had a label

    @classmethod
    def fit(cls, scores: np.ndarray, task: Task, *, biased: bool = True) -> Self:
        """Fit to each held-out row's scores by a model that was not trained on it."""
        target, held = task.target, calibration_rows(task)
        scale, biases, noise = 1.0, np.zeros(target.classes), 0.0
        thresholds = np.full(target.classes, 0.5) if isinstance(target, MultiLabel) else None
        if len(held):
            truth, weights = target[held], task.weights[held]
            mixture = fit_mixture([scores[held]], truth, weights, biased=biased)
            scale, biases = float(mixture.shares[0]), mixture.biases
            if isinstance(truth, Classes):
                sharper, noise = _fit_noise(mixture.logits, truth, weights)
                scale, biases = scale * sharper, biases * sharper
            elif thresholds is not None:
                thresholds = tune_thresholds(truth.expected(mixture.logits), truth.matrix)
        priors, labelled = target.prior(task.weights, 1e-3), target.matrix.any(axis=1).all()
        return cls(scale, biases, noise, priors, thresholds, bool(labelled))

    @classmethod
    def none(cls, classes: int, *, multilabel: bool = False) -> Self:
        """Return the one that takes scores for logits as they are."""
        zeros = np.zeros(classes)
        return cls(1.0, zeros, 0.0, zeros, zeros + 0.5 if multilabel else None, True)

    @property
    def outputs(self) -> int:
        """How many columns of scores it takes."""
        return 1 if len(self.biases) == 2 and self.thresholds is None else len(self.biases)

    def logits(self, scores: np.ndarray, blank: np.ndarray | None = None) -> np.ndarray:
        """Rows that are marked `blank` get the priors."""
        logits = self.scale * per_class(scores.astype(float), len(self.biases)) + self.biases
        if blank is not None:
            logits[blank] = self.priors
        return logits

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        kind = Classes if self.thresholds is None else MultiLabel
        sure = np.exp(kind.log_probabilities(logits))
        return sure * (1 - self.noise) + self.noise / logits.shape[1] if self.noise else sure

    def toward_priors(self, probabilities: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """Mix a share of the priors into each row, but not so much that another class leads."""
        if not len(rows := np.flatnonzero(shares)):
            return probabilities
        own, priors, most = probabilities[rows], self.probabilities(self.priors[None]), 1.0
        if self.thresholds is None:
            lead, deficit = own.max(axis=1)[:, None] - own, priors - priors.T[own.argmax(axis=1)]
            limits = np.divide(lead, lead + deficit, out=np.ones_like(lead), where=deficit > 0)
            most = 0.99 * limits.min(axis=1)
        mixed = probabilities.copy()
        mixed[rows] += np.minimum(shares[rows], most)[:, None] * (priors - own)
        return mixed

    def choose(self, probabilities: np.ndarray) -> np.ndarray:
        """Return the decision for each row, as a boolean matrix."""
        best = Classes.decide(probabilities)
        if self.thresholds is None:
            return best
        chosen = probabilities >= self.thresholds
        return chosen | (best & ~chosen.any(axis=1, keepdims=True) & self.at_least_one)

    def doubts(self, probabilities: np.ndarray) -> np.ndarray:
        """Rate from 0 to 1 how near the likeliest two classes are, or a label to its threshold."""
        if self.thresholds is not None:
            return 1 - np.abs(probabilities - self.thresholds).min(axis=1)
        second, first = np.partition(probabilities, -2, axis=1)[:, -2:].T
        return 1 - (first - second)

    @classmethod
    def restore(cls, state: State) -> Self:
        biases = checked(state["biases"], np.float64, None)
        priors, thresholds = checked(state["priors"], np.float64, len(biases)), state["thresholds"]
        if thresholds is not None:
            checked(thresholds, np.float64, len(biases))
        scale, noise = float(state["scale"]), float(state["noise"])
        return cls(scale, biases, noise, priors, thresholds, bool(state["at_least_one"]))


def cross_fitted(task: Task, of_rows: Callable[[Task, int, np.ndarray], np.ndarray]) -> np.ndarray:
    """Give each held-out row a result that its own half of the rows had no part in.

    `of_rows` is given the task without a half, that half's number, and the indices of its rows.
    """
    held = task.scored
    halves = [held[task.halves[held] == half] for half in (0, 1)]
    parts = [of_rows(task.without_half(half), half, rows) for half, rows in enumerate(halves)]
    return np.concatenate(parts)[np.argsort(np.concatenate(halves))]


def held_out_logits(without_half: Callable[[int], np.ndarray], task: Task) -> np.ndarray:
    """Calibrate the scores of each half of the held-out rows on those of the other."""

    def calibrated(rest: Task, half: int, rows: np.ndarray) -> np.ndarray:
        return Calibration.fit(without_half(half), rest).logits(without_half(half)[rows])

    return cross_fitted(task, calibrated)


def _fit_noise(logits: np.ndarray, target: Classes, weights: np.ndarray) -> tuple[float, float]:
    """Find how much sharper the logits can be, if some share of the labels is put down to chance.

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
    """Find for each label the threshold that gives the best F1.

    For calibrated probabilities that is half the best F1 itself, which is far steadier for a
    rare label than the place where its few held-out rows happen to fall.
    """
    hits = np.take_along_axis(targets, np.argsort(-probabilities, axis=0), axis=0).cumsum(axis=0)
    f1 = 2 * hits / (np.arange(1, len(hits) + 1)[:, None] + hits[-1])
    return np.maximum(f1.max(axis=0) / 2, LOWEST_THRESHOLD)
