"""Turning scores into probabilities, and probabilities into decisions, from held-out rows."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from firth.classify.task import Task
from firth.core.modelfile import State, checked

# Gaussian priors, as precisions. They matter only when there are few rows: the scale of
# standardized scores is pulled toward 1, and each class's bias toward the common one.
_SCALE_PRIOR, _BIAS_PRIOR = 1.0, 10.0
_LEAST_SCALE = 0.1  # so that a few unlucky held-out rows cannot turn a model upside down
_NOISE_EVIDENCE = 4.0  # nats by which label noise must explain the held-out rows better
_MOST_CELLS = 4_000_000
LOWEST_THRESHOLD = 0.1


def log_probabilities(logits: np.ndarray, multilabel: bool) -> np.ndarray:
    if multilabel:
        return -np.logaddexp(0, -logits)
    shifted = logits - logits.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))


def calibration_rows(task: Task) -> np.ndarray:
    """The held-out rows, thinned if there are more than a fit needs."""
    held = np.flatnonzero(task.held & (task.weights > 0))
    return held[:: 1 + len(held) * task.targets.shape[1] // _MOST_CELLS]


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
    scores: list[np.ndarray],
    targets: np.ndarray,
    weights: np.ndarray,
    multilabel: bool,
    *,
    biased: bool = True,
) -> Mixture:
    """The weighted sum of some models' scores, plus biases, with the least log loss.

    With one model this is temperature scaling. The loss is convex, so Newton's method does it.
    """
    (rows, classes), models = targets.shape, len(scores)
    stack = np.stack([per_class(matrix, classes) for matrix in scores])
    centres = stack.mean(axis=(1, 2) if multilabel else 2, keepdims=True)
    spreads = (stack - centres).std(axis=(1, 2))
    spreads = np.where(spreads > 1e-6, spreads, 1)
    stack = stack / spreads[:, None, None]
    # As in Platt's method, the targets allow that the next row could be an exception.
    doubt = 1 / (rows + 2) / (classes if multilabel else 1)
    goals = targets * (1 - doubt) + doubt / (2 if multilabel else classes)
    start = np.append(np.full(models, 1 / models), np.zeros(classes))
    prior = np.diag([_SCALE_PRIOR] * models + [_BIAS_PRIOR if biased else 1e12] * classes)
    if multilabel:  # what the labels' biases have in common is free
        prior[models:, models:] -= 0.999 * _BIAS_PRIOR / classes

    def assess(point: np.ndarray) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
        logits = np.einsum("m,mrc->rc", point[:models], stack) + point[models:]
        logs = log_probabilities(logits, multilabel)
        losses = ((1 - goals) * logits - logs if multilabel else -goals * logs).sum(axis=1)
        penalty = (point - start) @ prior @ (point - start) / 2
        return weights @ losses + penalty, np.exp(logs), losses, logits

    point, (cost, chances, losses, logits) = start, assess(start)
    for _ in range(50):
        weighted = chances * weights[:, None]
        errors = weighted - goals * weights[:, None]
        gradient = np.append(np.einsum("mrc,rc->m", stack, errors), errors.sum(axis=0))
        if multilabel:
            curved = stack * (weighted * (1 - chances))
            among_biases = np.diag((weighted * (1 - chances)).sum(axis=0))
        else:
            curved = (stack - np.einsum("mrc,rc->mr", stack, chances)[..., None]) * weighted
            among_biases = np.diag(weighted.sum(axis=0)) - weighted.T @ chances
        across = curved.sum(axis=1)
        hessian = np.block(
            [[np.einsum("mrc,nrc->mn", curved, stack), across], [across.T, among_biases]]
        )
        step = np.linalg.solve(hessian + prior, gradient + prior @ (point - start))
        while (trial := assess(point - step))[0] > cost + 1e-9:
            step /= 2
        point, gain, (cost, chances, losses, logits) = point - step, cost - trial[0], trial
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
        targets, weights, multilabel = task.targets, task.weights, task.multilabel
        held = calibration_rows(task)
        shares = (np.einsum("r,rc->c", weights, targets) + 1e-3) / (weights.sum() + 2e-3)
        priors = np.log(shares / (1 - shares) if multilabel else shares)
        scale, biases, thresholds = 1.0, np.zeros(len(priors)), np.full(len(priors), 0.5)
        noise = 0.0
        if len(held):
            mixture = fit_mixture(
                [scores[held]], targets[held], weights[held], multilabel, biased=biased
            )
            scale, biases = float(mixture.shares[0]), mixture.biases
            if multilabel:
                chances = np.exp(log_probabilities(mixture.logits, True))
                thresholds = tune_thresholds(chances, targets[held])
            else:
                sharper, noise = _fit_noise(mixture.logits, targets[held], weights[held])
                scale, biases = scale * sharper, biases * sharper
        at_least_one = bool(targets.any(axis=1).all())
        return cls(scale, biases, noise, priors, thresholds if multilabel else None, at_least_one)

    def logits(self, scores: np.ndarray) -> np.ndarray:
        return self.scale * per_class(scores.astype(float), len(self.biases)) + self.biases

    def chances(self, logits: np.ndarray) -> np.ndarray:
        sure = np.exp(log_probabilities(logits, self.thresholds is not None))
        return sure * (1 - self.noise) + self.noise / logits.shape[1] if self.noise else sure

    def choose(self, chances: np.ndarray) -> np.ndarray:
        """The decision for each row, as a boolean matrix."""
        best = np.arange(chances.shape[1]) == chances.argmax(axis=1)[:, None]
        if self.thresholds is None:
            return best
        chosen = chances >= self.thresholds
        return chosen | (best & ~chosen.any(axis=1, keepdims=True) & self.at_least_one)

    @classmethod
    def restore(cls, state: State, classes: int, multilabel: bool) -> Self:
        biases, priors = (
            checked(state[name], np.float64, classes) for name in ("biases", "priors")
        )
        scale, noise = float(state["scale"]), float(state["noise"])
        thresholds = checked(state["thresholds"], np.float64, classes) if multilabel else None
        return cls(scale, biases, noise, priors, thresholds, bool(state["at_least_one"]))


def _fit_noise(logits: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """How much sharper the logits can be, if some share of the labels is put down to chance.

    With noisy labels, a temperature alone is too timid on hard rows and too sure on easy ones.
    """
    sharper, noise = (
        np.array([1, 1.15, 1.3, 1.6, 2, 3, 5]),
        np.append(0, np.geomspace(0.005, 0.6, 16)),
    )
    logits = logits.astype(np.float32)
    right = np.exp([log_probabilities(logits * np.float32(s), False)[targets] for s in sharper])
    mixed = right[:, None] * (1 - noise[:, None]) + noise[:, None] / targets.shape[1]
    losses = np.einsum("snr,r->sn", -np.log(mixed + 1e-30), weights)
    losses[0, 0] -= _NOISE_EVIDENCE
    # A few rows that are all right do not show that there is no noise.
    losses[1:, noise < 1 / (len(targets) + 2)] = np.inf
    best = np.unravel_index(losses.argmin(), losses.shape)
    return float(sharper[best[0]]), float(noise[best[1]])


def tune_thresholds(chances: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """For each label, the threshold that gives the best F1.

    For calibrated probabilities that is half the best F1 itself, which is far steadier for a
    rare label than the place where its few held-out rows happen to fall.
    """
    hits = np.take_along_axis(targets, np.argsort(-chances, axis=0), axis=0).cumsum(axis=0)
    f1 = 2 * hits / (np.arange(1, len(hits) + 1)[:, None] + hits[-1])
    return np.maximum(f1.max(axis=0) / 2, LOWEST_THRESHOLD)
