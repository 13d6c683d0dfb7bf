"""`recurrent-reader`, `memory-network` and `query-reduction`."""

import math
from dataclasses import replace
from typing import Any, ClassVar, Literal

import numpy as np

from firth import nn
from firth.classify.learner import OptionsOf
from firth.classify.learners.network import objective_of
from firth.classify.scorer import Placement
from firth.classify.task import Task
from firth.core import progress
from firth.core.errors import FirthError, flag
from firth.core.model import Facts
from firth.core.modelfile import State
from firth.core.options import option
from firth.data.readers.stories import Story
from firth.nn.model import Cell
from firth.qa.base import Answerer
from firth.qa.memories import Memories
from firth.qa.network import StoryNetwork

_WORDS_A_FACT = 8  # for the ages that a block of words can tell apart
_DECAY = 0.3


class _Recurrent(StoryNetwork):
    kind = "recurrent-reader"

    cell: Cell = option("lstm", "The recurrent cell.")
    dim: int = option(32, "Length of each embedding.", least=1, most=4096)
    hidden: int = option(64, "Size of the state.", least=1, most=4096)
    dropout: float = option(0.1, "Share of features dropped in training.", least=0, most=0.9)

    def _build(self) -> "nn.memory.RecurrentReader":
        sizes = len(self.lexicon), self._answers, self.dim, self.hidden
        return nn.memory.RecurrentReader(*sizes, self.cell, self.dropout)

    def _fit_network(self, stories: Memories, task: Task) -> tuple[Facts, np.ndarray]:
        objective = objective_of(stories, task, self.batch_size, task.target.matrix)
        resolved = self._pace(objective.steps, epochs=20, least_steps=2000, patient=0.25)
        model = self._with(**resolved)
        with model._training() as network:
            data = self._identity(stories, task)
            self._keep(network, model._train(network, objective, task.checkpoint, data))
        return resolved, objective.held


class _Restarted(StoryNetwork):
    """One whose result depends on its start, so that several are trained side by side."""

    restarts: int | None = option(
        None,
        "Networks trained, of which held-out data picks one; if not set, 10, or 4 for much data.",
        least=1,
        most=1000,
    )

    def facts(self) -> Facts:
        return super().facts() | {"restart_accuracies": self._restarts}

    def _objective(
        self, stories: Memories, task: Task, *, supervised: bool = False
    ) -> "nn.memory.Answering":
        answers, rows = task.target.matrix.argmax(axis=1), task.rows_beside_first_fold
        held = task.without_half(1).scored  # the other half is kept for the score
        return nn.memory.Answering(
            stories, answers, task.weights, rows, held, self.batch_size, supervised
        )

    def _how_many(self, rows: np.ndarray) -> int:
        return self.restarts or (10 if len(rows) <= 5000 else 4)

    def _keep_best(self, network: Any, objective: "nn.memory.Answering", history: list[Any]) -> int:
        losses, accuracies = objective.by_restart(network)
        self._restarts = accuracies.astype(float).round(4).tolist()
        self._keep(network.only(best := int(losses.argmin())), history)
        return best

    def attention(self, story: Story, on: Placement) -> list[list[float]]:
        memories = self._memories([story])
        facts = memories.facts.ids[:, 0]
        with self._with(**on._asdict())._scoring() as network:
            batch = nn.runtime.placed(memories.padded(np.arange(1)), nn.runtime.device_of(network))
            hops = [logs[0, 0, : len(facts)].exp().tolist() for logs in network.read(batch)[1]]
        return [np.bincount(facts, shares, len(story.facts)).tolist() for shares in hops]

    def _state(self) -> State:
        return super()._state() | {"restarts": self._restarts}

    def _restore(self, state: State) -> None:
        super()._restore(state)
        self._restarts = state["restarts"]


class _Memory(_Restarted):
    kind = "memory-network"

    memory: Literal["sentences", "block"] = option(
        "sentences", "A memory for each fact; or the story as one block, with one for each word."
    )
    hops: int = option(3, "Times that the memory is consulted.", least=1, most=50)
    dim: int = option(20, "Length of each embedding.", least=1, most=4096)
    tying: Literal["adjacent", "layer-wise"] = option(
        "adjacent", "Each hop's values are the next one's keys; or all hops share their tables."
    )
    positions: Literal["learned", "fixed", "none"] = option(
        "learned", "How a word's place in its sentence counts: fixed is the paper's encoding."
    )
    temporal: bool = option(True, "Let a memory's age count.")
    linear_start: bool = option(True, "Begin with no softmax in the attention.")
    empty_memories: float = option(
        0.1, "Share of facts that training follows with an empty memory.", least=0, most=1
    )
    supervised: bool = option(False, "In training, steer each hop to a marked supporting fact.")
    rate: float = option(0.01, "Learning rate at the start.", above=0)

    def _build(self, restarts: int = 1) -> "nn.memory.MemoryNetwork":
        ages = self.max_facts * (_WORDS_A_FACT if self.memory == "block" else 1)
        shape = nn.memory.Shape(
            len(self.lexicon), self._answers, self.dim, self.hops,
            self.tying == "adjacent", self.positions, ages * self.temporal, self.empty_memories,
        )  # fmt: skip
        return nn.memory.MemoryNetwork(shape, restarts)

    def _memories(self, stories: list[Story]) -> Memories:
        by_word = self.memory == "block"
        return Memories.of(stories, self.lexicon, by_word=by_word, most=self.max_facts)

    def _fit_network(self, stories: Memories, task: Task) -> tuple[Facts, np.ndarray]:
        if self.supervised and not np.any(stories.stories.values):
            raise FirthError(
                f"No question has supporting facts, which {flag('supervised', True)} needs."
            )
        objective = self._objective(stories, task, supervised=self.supervised)
        resolved = self._pace(objective.steps, epochs=12, least_steps=1500, patient=0.5)
        restarts = resolved["restarts"] = self._how_many(objective.rows)
        model = self._with(**resolved)
        with model._training(restarts) as network:
            if self.linear_start and not self.supervised:  # which has no need of it
                progress.note("linear start")
                schedule = replace(model._schedule(), rate=self.rate / 2)
                schedule = replace(schedule, epochs=-(-schedule.epochs // 3))
                network.linear = True
                with progress.listening(None):
                    nn.loop.train(network, replace(objective, held=objective.rows[:0]), schedule)
                network.linear = False
            history = model._train(
                network, objective, task.checkpoint, self._identity(stories, task)
            )
            self._keep_best(network, objective, history)
        return resolved, objective.held


class _Reduction(_Restarted):
    kind = "query-reduction"

    layers: int | None = option(
        None, "Readings of the story; if not set, restarts try 2 and 3.", least=1, most=50
    )
    dim: int = option(32, "Length of each embedding.", least=1, most=4096)
    rate: float = option(0.02, "Learning rate at the start.", above=0)

    gated: ClassVar = True

    def _build(self, restarts: int = 1) -> "nn.reduction.QueryReduction":
        sizes = len(self.lexicon), self._answers, self.dim, self.layers or 3
        shape = nn.memory.Shape(*sizes, gate_bias=self._gate_bias)
        return nn.reduction.QueryReduction(shape, restarts)

    def _schedule(self) -> "nn.loop.Schedule":
        return replace(super()._schedule(), decay=_DECAY)

    def _fit_network(self, stories: Memories, task: Task) -> tuple[Facts, np.ndarray]:
        # At first a story's oldest fact must still reach its end, or it is never learned from.
        self._gate_bias = max(2.5, math.log(1 + stories.lengths.mean()))
        objective = self._objective(stories, task)
        resolved = self._pace(objective.steps, epochs=20, least_steps=3000, patient=0.3)
        restarts = resolved["restarts"] = self._how_many(objective.rows)
        model = self._with(**resolved)
        with model._training(restarts) as network:
            network.depths = [self.layers or 2 + restart % 2 for restart in range(restarts)]
            for restart in range(1, restarts, 2):
                network.start_as_matching(restart)
            data = self._identity(stories, task)
            history = model._train(network, objective, task.checkpoint, data)
            layers = network.depths[self._keep_best(network, objective, history)]
        return resolved | {"layers": layers}, objective.held

    def _state(self) -> State:
        return super()._state() | {"reluctance": self._gate_bias}

    def _restore(self, state: State) -> None:
        self._gate_bias = float(state["reluctance"])
        super()._restore(state)


class RecurrentReader(Answerer, OptionsOf[_Recurrent]):
    """The story and the question, each through a recurrent network, and then joined."""

    kind = "recurrent-reader"


class MemoryNetwork(Answerer, OptionsOf[_Memory]):
    """An end-to-end memory network (Sukhbaatar et al. 2015), which shows the facts that it used."""

    kind = "memory-network"


class QueryReduction(Answerer, OptionsOf[_Reduction]):
    """A query-reduction network (Seo et al. 2017): each fact may rewrite the question."""

    kind = "query-reduction"
