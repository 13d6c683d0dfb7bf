"""The base of the networks that read stories. One is a learner, and its trained copy a scorer."""

from abc import abstractmethod
from collections.abc import Iterable
from typing import ClassVar, Self

import numpy as np

from firth import nn
from firth.classify.calibration import as_scores
from firth.classify.learner import Fit, Learner
from firth.classify.scorer import Placement, Scored, Scorer
from firth.classify.task import Task
from firth.core.errors import FirthError, counted, flag, listing, warn
from firth.core.model import Facts
from firth.core.modelfile import State, require
from firth.core.options import option
from firth.data.readers.stories import Story
from firth.nn.model import NeuralModel
from firth.qa.memories import Lexicon, Memories


class StoryNetwork(NeuralModel, Learner, Scorer):
    max_facts: int = option(50, "Read only a story's last so many facts.", least=1, most=10_000)

    cross_validates: ClassVar = False
    resumes: ClassVar = True
    gated: ClassVar[bool] = False  # whether its attention is update gates

    @abstractmethod
    def _fit_network(self, stories: Memories, task: Task) -> tuple[Facts, np.ndarray]:
        """Train and `_keep` the network. Return its options as settled, and its judging rows."""

    def hold_out(self, task: Task) -> Task:
        return task.dealt(10, 1)

    def learn(self, rows: list[Story], task: Task) -> Fit:
        assert task.labels is not None
        model = self._with()
        model._begin_fit()
        model.lexicon, model._answers = Lexicon.of(rows, task.labels.values), task.target.classes
        cut, stories = self.count_cut(rows), model._memories(rows)
        resolved, judges = model._fit_network(stories, task)
        model, scores = model._with(**resolved)._end_fit(), np.zeros(task.target.outputs.shape)
        if len(held := task.scored):
            scores[held] = model._scores(stories, held)
        steered = np.isin(np.arange(len(rows)), judges)
        return Fit(model, scores, resolved, {"cut": cut}, steered=steered)

    def scores(self, rows: list[Story], on: Placement) -> Scored:
        stories = self._memories(rows)
        asked = stories.sentences.any(stories.sentences.ids[:, 0] > 0)[stories.questions]
        return Scored(self._with(**on._asdict())._scores(stories), asked, np.zeros(len(rows), bool))

    def attention(self, story: Story, on: Placement) -> list[list[float]]:
        """Give each fact's share of each hop, if the network attends."""
        return []

    def facts(self) -> Facts:
        return {"vocabulary": len(self.lexicon) - 1} | self._network_facts()

    def vocabulary(self) -> list[str]:
        raise FirthError("No word has a weight by itself here. Give a story to explain.")

    def warn_of_unread(self, rows: list[Story]) -> None:
        self.count_cut(rows)
        self.point_out(dict.fromkeys(sentence for story in rows for sentence in story))

    def point_out(self, sentences: Iterable[str]) -> None:
        if unknown := self.lexicon.unknown(sentences):
            warn(f"The model has never seen {listing(unknown)}, and passes over such words.")

    def count_cut(self, stories: list[Story]) -> int:
        """Count the stories that are longer than the network reads, and warn of them."""
        if cut := sum(len(story.facts) > self.max_facts for story in stories):
            warn(
                f"Read only the last {counted(self.max_facts, 'fact')} for {cut:,} of "
                f"{counted(len(stories), 'question')}. To read more, raise {flag('max_facts')} in "
                "training."
            )
        return cut

    def state(self) -> State:
        return self._pack()

    @classmethod
    def restore(cls, state: State, outputs: int) -> Self:
        return cls._unpack(state)

    def _memories(self, stories: list[Story]) -> Memories:
        return Memories.of(stories, self.lexicon, by_word=False, most=self.max_facts)

    def _identity(self, stories: Memories, task: Task) -> list[np.ndarray]:
        return [stories.sentences.ids, stories.stories.ids, stories.questions, task.target.matrix]

    def _scores(self, stories: Memories, rows: np.ndarray | None = None) -> np.ndarray:
        with self._scoring() as network:
            logits = nn.labelling.outputs(network, stories, rows)
        return as_scores(logits, 1) if self._answers == 2 else logits

    def _state(self) -> State:
        return {"words": self.lexicon.state()} | self._network_state()

    def _restore(self, state: State) -> None:
        self.lexicon: Lexicon = Lexicon.restore(state["words"])
        self._answers: int = state["answers"]
        require(self._answers < len(self.lexicon), "it has more answers than words")
        self._restore_network(state)
