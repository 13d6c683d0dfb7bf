"""The learner that is made of learners. It blends those that the held-out rows say help."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from time import monotonic
from typing import Any, NamedTuple

import numpy as np

from firth.classify.calibration import Mixture, calibration_rows, fit_mixture, held_out_logits
from firth.classify.learner import Fit
from firth.classify.scorers.combined import Blend
from firth.classify.task import Task
from firth.core import progress, workers
from firth.core.errors import flag, warn
from firth.core.model import Facts

Scores = dict[str, np.ndarray]  # by member

# A kernel or neighbours make prediction many times slower. To be chosen, one must remove this
# share of the mistakes, and more of them than luck would.
_WORTH_SLOWNESS = 0.1
_BLEND_EVIDENCE = 2.0  # nats by which a blend must explain the held-out rows better than the lead


class Member(NamedTuple):
    name: str
    learn: Callable[[Any, Task], Fit]
    rows: Any = None  # its own view of the rows, if it has one
    seconds: float = 0  # a rough time on one core. Planning by this, not the clock, is repeatable
    slow: bool = False  # whether its scorer makes prediction many times slower


@dataclass(frozen=True)
class Ensemble:
    members: Iterable[Member]  # in the order in which they are worth their time
    lead: str | None = None  # a member that stands alone unless a blend is clearly better
    kept: Collection[str] = ()  # members that stay in the blend even with no share
    seconds: float = math.inf  # that the members' rough times may add up to
    deadline: float = math.inf
    searches: bool = False  # whether members are only candidates, which a cluster can try
    _left_out: Facts = field(default_factory=lambda: {"skipped": [], "cut_short": []})

    def learn(self, rows: Any, task: Task) -> Fit:
        """Return a `Blend`, with the options and facts of the lead, and a table of the `search`."""
        jobs = (
            (member, partial(member.learn, rows if member.rows is None else member.rows, task))
            for member in self._affordable(task)
        )
        done = workers.results(_do, None, jobs) if self.searches else ((m, j()) for m, j in jobs)
        fits, slow = {}, set()
        for member, fits[member.name] in done:
            slow |= {member.name} if member.slow else set()
        if self._left_out["cut_short"]:
            warn(
                "The clock cut the search short, so another run may choose differently. Raise "
                f"{flag('budget')}."
            )
        fits = dict(sorted(fits.items(), key=lambda item: item[0] != self.lead))

        def blended(scores: Scores, part: Task) -> tuple[dict[str, float], np.ndarray]:
            shares = _Chooser(scores, part).shares(slow, self.lead)
            return shares, np.sum([share * scores[name] for name, share in shares.items()], axis=0)

        shares, scores = blended(every := {name: fit.scores for name, fit in fits.items()}, task)
        first, second = (
            blended({name: fit.without_half(h) for name, fit in fits.items()}, task.without_half(h))
            for h in (0, 1)
        )
        kept = [name for name in fits if name in shares or name in self.kept]
        blend = Blend(
            [shares.get(name, 0.0) for name in kept], [fits[name].scorer for name in kept]
        )
        lead = fits[self.lead] if self.lead else Fit(blend, scores)
        fit = replace(lead, scorer=blend, scores=scores, by_half=(first[1], second[1]))
        tried = _table(fits, fit, _Chooser(every, task).parts(shares), task)
        search = {"measure": task.target.measure, "tried": tried} | self._left_out
        return replace(fit, facts=fit.facts | {"search": search})

    def _affordable(self, task: Task) -> Iterator[Member]:
        """Yield the first member, and those that there is time for."""
        left = self.seconds
        members = islice(self.members, 1 if self.searches and not len(task.scored) else None)
        for number, member in enumerate(members):
            if number and member.seconds > left:
                self._left_out["skipped"].append(member.name)
                continue
            left -= member.seconds
            # On a cluster the clock says nothing, since the trials are sent before any is done.
            if (
                number
                and not workers.current()
                and monotonic() + member.seconds / 2 > self.deadline
            ):
                self._left_out["cut_short"].append(member.name)
                continue
            if self.searches:
                progress.note(f"trying {member.name}")
            yield member


def _do(_: None, job: Callable[[], Fit]) -> Fit:
    return job()


class _Chooser:
    def __init__(self, scores: Scores, task: Task) -> None:
        held = calibration_rows(task)
        self._scores = {name: matrix[held] for name, matrix in scores.items()}
        self._target, self._weights = task.target[held], task.weights[held]

    def shares(self, slow: set[str], lead: str | None) -> dict[str, float]:
        """Return what to multiply each chosen member's scores by."""
        if len(self._scores) == 1 or not len(self._target):
            return {next(iter(self._scores)): 1.0}
        names, best = self._helpful([name for name in self._scores if name not in slow])
        for name in filter(slow.__contains__, self._scores):
            wider, mixture = self._helpful([*names, name])
            before, after = (self._target.mistakes(m.logits).sum() for m in (best, mixture))
            if before - after > max(_WORTH_SLOWNESS * before, 2 * before**0.5):
                names, best = wider, mixture
        if lead and (self._mix([lead]).loss - best.loss) * len(self._target) <= _BLEND_EVIDENCE:
            return {lead: 1.0}
        return dict(zip(names, best.shares.tolist(), strict=True))

    def parts(self, shares: dict[str, float]) -> dict[str, float]:
        """Return how much each chosen member counts for, out of 1."""
        if len(shares) == 1:
            return dict.fromkeys(shares, 1.0)
        influence = self._mix(list(shares)).influence
        return dict(zip(shares, (influence / influence.sum()).tolist(), strict=True))

    def _helpful(self, names: list[str]) -> tuple[list[str], Mixture]:
        """Find the best blend, once the members that would count for little or less are dropped."""
        mixture = self._mix(names)
        if len(names) == 1 or mixture.influence.min() > 0.03 * np.abs(mixture.influence).sum():
            return names, mixture
        worst = names[mixture.influence.argmin()]
        return self._helpful([name for name in names if name != worst])

    def _mix(self, names: list[str]) -> Mixture:
        return fit_mixture([self._scores[name] for name in names], self._target, self._weights)


def _table(fits: dict[str, Fit], blend: Fit, parts: dict[str, float], task: Task) -> list[Facts]:
    """List each member's own held-out figures and its part in the blend; and then the blend's."""
    lines, held = [], task.scored
    for name, fit in (
        (fits | ({"the blend": blend} if len(parts) > 1 else {})).items() if len(held) else ()
    ):
        logits, target = held_out_logits(fit.without_half, task), task.target[held]
        loss = float(np.average(target.losses(logits), weights=task.weights[held]))
        figures = {"score": target.score(logits), "log_loss": loss}
        lines.append({"name": name} | figures | {"share": parts.get(name, 0)})
    return lines
