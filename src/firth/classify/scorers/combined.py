"""Scorers that are made of other scorers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from firth.classify.calibration import Calibration, as_scores, per_class
from firth.classify.scorer import Placement, Scored, Scorer, packed, unpacked
from firth.core.modelfile import State, checked, checked_indices, require
from firth.text.boilerplate import Boilerplate


@dataclass(frozen=True)
class Blend(Scorer):
    """A weighted sum. A text is blank if the first finds it so, and no other has evidence."""

    kind = "blend"

    shares: Sequence[float]
    scorers: Sequence[Any]

    @property
    def parts(self) -> Sequence[Scorer]:
        return self.scorers

    def scores(self, rows: list[Any], on: Placement) -> Scored:
        # One with no share still tells what is known, unless it is a network and so is slow.
        pairs = zip(self.shares, self.scorers, strict=True)
        used = [(share, scorer) for share, scorer in pairs if share or not scorer.reach()]
        first, *rest = every = [scorer.scores(rows, on) for _, scorer in used]
        total = np.sum([share * x.scores for (share, _), x in zip(used, every, strict=True)], 0)
        others = np.any([own.evidence for own in rest], axis=0)
        return Scored(total, first.evidence | others, first.blank & ~others, vectors=first.vectors)

    def state(self) -> State:
        return {"shares": list(self.shares), "parts": list(map(packed, self.scorers))}

    @classmethod
    def restore(cls, state: State, outputs: int) -> Self:
        shares, parts = list(map(float, state["shares"])), state["parts"]
        require(any(shares) and len(shares) == len(parts), "it blends nothing")
        return cls(shares, [unpacked(part, outputs) for part in parts])


@dataclass(frozen=True)
class Calibrated(Scorer):
    """Another scorer's calibrated logits, as scores. So a teacher can stand in for its student."""

    kind = "calibrated"

    scorer: Scorer
    calibration: Calibration
    columns: np.ndarray | None = (
        None  # its own for each class, if they differ; past the end if none
    )

    @property
    def parts(self) -> Sequence[Scorer]:
        return [self.scorer]

    @property
    def outputs(self) -> int:
        if self.columns is None:
            return self.calibration.outputs
        return replace(self.calibration, biases=self.columns).outputs

    def scores(self, rows: list[Any], on: Placement) -> Scored:
        scored = self.scorer.scores(rows, on)
        logits = self.calibration.logits(scored.scores, scored.blank)
        if self.columns is not None:  # a class that it lacks is less likely than any
            logits = np.hstack([logits, logits.min(axis=1, keepdims=True) - 1])[:, self.columns]
        return scored._replace(scores=as_scores(logits, self.outputs))

    def state(self) -> State:
        calibration = {"calibration": vars(self.calibration), "columns": self.columns}
        return {"inner": packed(self.scorer)} | calibration

    @classmethod
    def restore(cls, state: State, outputs: int) -> Self:
        calibration, columns = Calibration.restore(state["calibration"]), state["columns"]
        if columns is not None:
            checked_indices(columns, len(calibration.biases) + 1, None)
        scorer = cls(unpacked(state["inner"], calibration.outputs), calibration, columns)
        require(scorer.outputs == outputs, "its parts are for other classes")
        return scorer


@dataclass(frozen=True)
class Escalating(Scorer):
    """A fast scorer, which passes the texts that it most doubts to a slow one, if it has one."""

    kind = "escalating"

    fast: Calibrated
    slow: Calibrated | None
    threshold: float  # of doubt

    @property
    def parts(self) -> Sequence[Scorer]:
        return [self.fast] if self.slow is None else [self.fast, self.slow]

    def facts(self) -> State:
        return self.fast.facts()

    def scores(self, rows: list[Any], on: Placement) -> Scored:
        scored = self.fast.scores(rows, on)
        passed = self._passed(scored)
        if self.slow is not None and (hard := [rows[i] for i in np.flatnonzero(passed)]):
            scored.scores[passed] = self.slow.scores(hard, on).scores
        return scored._replace(escalated=passed)

    def answering(self, row: Any, on: Placement) -> Scorer:
        """Taking a word away, to explain the answer, must not change which of the two gives it."""
        passed = self._passed(self.fast.scores([row], on)).any()
        return self.slow if self.slow and passed else self.fast

    def _passed(self, scored: Scored) -> np.ndarray:
        if self.slow is None:
            return np.zeros(len(scored.scores), bool)
        return (doubts(self.fast.calibration, scored.scores) > self.threshold) & ~scored.blank

    def state(self) -> State:
        slow = self.slow and self.slow.state()
        return {"fast": self.fast.state(), "slow": slow, "threshold": self.threshold}

    @classmethod
    def restore(cls, state: State, outputs: int) -> Self:
        slow = state["slow"] and Calibrated.restore(state["slow"], outputs)
        return cls(Calibrated.restore(state["fast"], outputs), slow, float(state["threshold"]))


def doubts(calibration: Calibration, scores: np.ndarray) -> np.ndarray:
    """Rate how unsure some scores are, which that calibration has already been applied to."""
    logits = per_class(scores, len(calibration.biases))
    return calibration.doubts(calibration.probabilities(logits))


@dataclass(frozen=True)
class Expectation(Scorer):
    """A number, from a scorer of whether it is above each of some steps."""

    kind = "expectation"

    above: Calibrated
    levels: np.ndarray  # the mean number below the first step, between each two, and above

    @property
    def parts(self) -> Sequence[Scorer]:
        return [self.above]

    def scores(self, rows: list[Any], on: Placement) -> Scored:
        scored = self.above.scores(rows, on)
        return scored._replace(scores=self.of_logits(scored.scores))

    def of_logits(self, logits: np.ndarray) -> np.ndarray:
        probabilities = self.above.calibration.probabilities(logits)
        return self.levels[0] + (probabilities * np.diff(self.levels)).sum(axis=1, keepdims=True)

    def state(self) -> State:
        return {"above": self.above.state(), "levels": self.levels}

    @classmethod
    def restore(cls, state: State, outputs: int) -> Self:
        levels = checked(state["levels"], np.float64, None)
        require(outputs == 1, "its parts are for other classes")
        return cls(Calibrated.restore(state["above"], len(levels) - 1), levels)


@dataclass(frozen=True)
class Nearest(Scorer):
    """Classes that have several prototypes each. A class's score is that of its best."""

    kind = "nearest"

    prototypes: Scorer
    owners: np.ndarray  # each prototype's class, in rising order

    @property
    def parts(self) -> Sequence[Scorer]:
        return [self.prototypes]

    def scores(self, rows: list[Any], on: Placement) -> Scored:
        scored = self.prototypes.scores(rows, on)
        firsts = np.flatnonzero(np.diff(self.owners, prepend=-1))
        best = np.maximum.reduceat(scored.scores, firsts, axis=1)
        return scored._replace(scores=as_scores(best, 1) if len(firsts) == 2 else best)

    def state(self) -> State:
        return {"prototypes": packed(self.prototypes), "owners": self.owners}

    @classmethod
    def restore(cls, state: State, outputs: int) -> Self:
        owners = checked_indices(state["owners"], classes := max(outputs, 2), None)
        require(
            np.count_nonzero(np.diff(owners, prepend=-1)) == classes, "a class has no prototype"
        )
        return cls(unpacked(state["prototypes"], len(owners)), owners)


@dataclass(frozen=True)
class Trimmed(Scorer):
    """Another scorer, which is not shown the boilerplate in a text."""

    kind = "trimmed"

    scorer: Scorer
    boilerplate: Boilerplate

    @property
    def parts(self) -> Sequence[Scorer]:
        return [self.scorer]

    def scores(self, rows: list[Any], on: Placement) -> Scored:
        return self.scorer.scores(self.boilerplate.trimmed(list(map(str, rows))), on)

    def warn_of_unread(self, rows: list[Any]) -> None:
        """A topic shows in the start of a text, so the rest is not missed."""

    def spelled(self, row: Any) -> str:
        """A footer that had lost a word would no longer be trimmed, and would seem to count."""
        return self.boilerplate.trimmed([row])[0]

    def state(self) -> State:
        return {"inner": packed(self.scorer), "boilerplate": self.boilerplate.state()}

    @classmethod
    def restore(cls, state: State, outputs: int) -> Self:
        return cls(unpacked(state["inner"], outputs), Boilerplate.restore(state["boilerplate"]))
