"""The learner: some options, and a way to make a scorer from rows and a task."""

import dataclasses
import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self, TypeAlias, TypeVar

import numpy as np

from firth.classify.target import MultiLabel
from firth.classify.task import FOLDS, Task
from firth.core.options import Facts, Options

T = TypeVar("T")

_ENOUGH_HELD_OUT = 1000


@dataclass(frozen=True)
class Fit:
    """All that a learner found."""

    scorer: Any  # trained on every row: a `Scorer`, or from a matrix learner, a `MatrixScorer`
    scores: np.ndarray  # each held-out row's, from a training that did not see it
    options: Facts = field(default_factory=dict)  # those that were left open, as it resolved them
    facts: Facts = field(default_factory=dict)  # for the model's description
    # Facts that depend on the clock. They are shown in place of their namesakes, but not saved.
    unsaved: Facts = field(default_factory=dict)
    vectors: np.ndarray | None = None  # an encoder's, of the rows, if the scorer gives them too
    # If the held-out rows chose something: for each half of them, the scores had it had no say.
    by_half: tuple[np.ndarray, np.ndarray] | None = None
    # Marks the held-out rows that steered the training itself, and so cannot score it.
    steered: np.ndarray | None = None

    def without_half(self, half: int) -> np.ndarray:
        return self.scores if self.by_half is None else self.by_half[half]


class Learner(Options, ABC):
    takes_pairs: ClassVar[bool] = False
    takes_symbols: ClassVar[bool] = False  # whether a row may be columns of symbols, not text
    prefers_symbols: ClassVar[bool] = False  # whether a table is read so without being told to
    takes_numbers: ClassVar[bool] = True  # whether it has a loss for a `Number`
    cross_validates: ClassVar[bool] = True  # whether it can train once without each fold
    takes_unlabelled: ClassVar[bool] = False
    resumes: ClassVar[bool] = False  # whether it keeps a checkpoint
    biased: ClassVar[bool] = True  # whether calibration may shift the classes, not just scale them

    @abstractmethod
    def learn(self, rows: list[Any], task: Task) -> Fit:
        """Train on every row, and score the held-out ones by trainings without them."""

    def hold_out(self, task: Task) -> Task:
        """Choose the held-out rows. Each fold costs a training, and calibration needs few."""
        if isinstance(task.target, MultiLabel):
            return task.dealt()  # a threshold for each rare label needs every row
        return task.dealt(FOLDS, math.ceil(FOLDS * _ENOUGH_HELD_OUT / len(task.target)))

    def run_twice(self) -> Self:
        """Return the learner that keeps within its limit of time, though it is run twice."""
        return self


if TYPE_CHECKING:
    OptionsOf: TypeAlias = Annotated[T, "its options"]
else:

    class OptionsOf:
        """`OptionsOf[L]` is a base class that has the options of a learner, and nothing else of it.

        An estimator with that base makes its learner from them.
        """

        def __class_getitem__(cls, learner: type[Options]) -> type[Options]:
            fields = [f for f in dataclasses.fields(learner) if f.metadata]
            members: dict[str, Any] = {
                f.name: field(default=f.default, metadata=f.metadata) for f in fields
            }
            members["__annotations__"] = {f.name: f.type for f in fields}
            members["_learner_class"] = learner
            return type(f"{learner.__name__}Options", (Options,), members)
