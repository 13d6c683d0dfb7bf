"""Choosing, from their held-out scores, which models to blend and in what shares."""

import numpy as np

from firth.classify.calibration import Mixture, calibration_rows, fit_mixture
from firth.classify.task import Task
from firth.core.model import Facts
from firth.metrics.scores import precision_recall_f1

Scores = dict[str, np.ndarray]  # by candidate

# A kernel or neighbours make prediction many times slower. To be chosen, one must remove this
# share of the mistakes, and more of them than luck would.
_WORTH_SLOWNESS = 0.1


class Blender:
    def __init__(self, task: Task) -> None:
        self.held = calibration_rows(task)
        self._target, self._weights = task.target[self.held], task.weights[self.held]

    def choose(self, scores: Scores, fast: list[str]) -> dict[str, float]:
        """What to multiply each chosen candidate's scores by."""
        if len(scores) == 1:
            return dict.fromkeys(scores, 1.0)
        names, best = self._helpful(scores, fast)
        for slow in [name for name in scores if name not in fast]:
            wider, mixture = self._helpful(scores, [*names, slow])
            before, after = (int((~self._target.right(m.logits)).sum()) for m in (best, mixture))
            if before - after > max(_WORTH_SLOWNESS * before, 2 * before**0.5):
                names, best = wider, mixture
        return dict(zip(names, best.shares.tolist(), strict=True))

    def report(self, scores: Scores, shares: dict[str, float]) -> Facts:
        """Each candidate's own held-out figures and its part in the blend; then the blend's."""
        tried = []
        if len(self.held):
            blend = self._mix(scores, list(shares))
            parts = dict(
                zip(shares, (blend.influence / blend.influence.sum()).tolist(), strict=True)
            )
            tried = [
                self._line(name, self._mix(scores, [name]), parts.get(name, 0)) for name in scores
            ]
            if len(shares) > 1:
                tried.append(self._line("the blend", blend, 0))
        return {"measure": self._target.measure, "tried": tried}

    def _helpful(self, scores: Scores, names: list[str]) -> tuple[list[str], Mixture]:
        """The best blend, once the candidates that would count for little or less are dropped."""
        mixture = self._mix(scores, names)
        if len(names) == 1 or mixture.influence.min() > 0.03 * np.abs(mixture.influence).sum():
            return names, mixture
        worst = names[mixture.influence.argmin()]
        return self._helpful(scores, [name for name in names if name != worst])

    def _mix(self, scores: Scores, names: list[str]) -> Mixture:
        held_out = [scores[name][self.held] for name in names]
        return fit_mixture(held_out, self._target, self._weights)

    def _line(self, name: str, mixture: Mixture, share: float) -> Facts:
        # With one label a row, pooled F1 is accuracy.
        chosen = self._target.decide(mixture.logits)
        score = float(precision_recall_f1(self._target.matrix, chosen, None)[2])
        return {"name": name, "score": score, "log_loss": mixture.loss, "share": share}
