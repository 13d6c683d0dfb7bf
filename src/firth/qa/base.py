"""The base of the question answerers. Each is a classifier of stories, whose labels are answers."""

import os
from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import ClassVar, Self

import numpy as np

from firth import nn
from firth.classify.base import Classifier
from firth.classify.decisions import Scored
from firth.classify.task import Task
from firth.core import progress
from firth.core.checkpoint import Checkpoint
from firth.core.errors import FirthError, counted, flag, listing, quote, warn
from firth.core.model import Facts
from firth.core.modelfile import State, require
from firth.core.options import option
from firth.data.readers.stories import Story, as_answer, as_stories, as_story
from firth.data.readers.texts import as_rows
from firth.data.types import Source, Values
from firth.nn.model import NeuralModel
from firth.qa.memories import Lexicon, Memories


@dataclass(frozen=True)
class Answer:
    answer: str
    probability: float
    question: str
    facts: list[str]
    attention: list[list[float]]  # for each hop, each fact's share; the rest is on no fact
    influence: list[float]  # how far the answer's probability falls without each fact
    unknown: list[str]  # words that the model has never seen
    gates: bool = False  # whether `attention` is each layer's update gates, which need not sum to 1

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write it as one self-contained page."""
        from firth.report.pages import write_page

        write_page(path, "answer.html", answer=self)


@dataclass
class Chat:
    """A story told a fact at a time."""

    model: "Answerer"
    facts: list[str] = field(default_factory=list)

    def tell(self, *facts: str) -> None:
        self.facts += facts
        self.model._point_out(facts)

    def ask(self, question: str) -> Answer:
        self.model._point_out([question])
        return self.model.explain({"facts": self.facts, "question": question})

    def forget(self) -> None:
        self.facts = []


class Answerer(Classifier, NeuralModel):
    max_facts: int = option(50, "Read only a story's last so many facts.", least=1, most=10_000)

    precision: ClassVar[None] = None  # type: ignore[misc]  # it does not abstain
    min_familiarity: ClassVar[float] = 0  # type: ignore[misc]

    _takes_texts: ClassVar = False
    _gated: ClassVar[bool] = False

    def fit(  # type: ignore[override]
        self,
        stories: Source,
        answers: Values | None = None,
        *,
        context: int | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        resume: bool = False,
    ) -> Self:
        """Train on a bAbI or JSON Lines file, or on dicts with `facts`, `question` and `answer`.

        With `context`, each story keeps its supporting facts and only so many others.
        """
        self._checkpoint = Checkpoint(checkpoint, resume)
        stories, answers = _answered(stories, answers, context)
        progress.note(f"{counted(len(stories), 'question')} read")
        # Questions about one story stay on one side of the split.
        groups = [story.facts if story.source is None else story.source for story in stories]
        try:
            return super().fit(stories, answers, groups=groups)
        finally:
            del self._checkpoint

    def score(self, stories: Source, answers: Values | None = None) -> float:  # type: ignore[override]
        return super().score(*_answered(stories, answers, None))

    def evaluate(  # type: ignore[override]
        self,
        stories: Source,
        answers: Values | None = None,
        *,
        context: int | None = None,
        min_probability: float = 0,
        report: str | os.PathLike[str] | None = None,
    ) -> Facts:
        """A classifier's figures, with answers for labels."""
        stories, answers = _answered(stories, answers, context)
        places = [story.place for story in stories]
        return super().evaluate(
            stories, answers, min_probability=min_probability, report=report, places=places
        )

    def explain(self, story: object) -> Answer:  # type: ignore[override]
        """The answer to one story's question, and the facts that it came from."""
        model, story = self._as_trained(), as_story(story, "The story")
        facts, read = list(story.facts), range(len(story.facts))[-model.max_facts :]
        without = [Story((*facts[:i], *facts[i + 1 :]), story.question) for i in read]
        model._report_cut([story])
        probabilities = model._probabilities(model._logits([story, *without])[0])
        best = int(probabilities[0].argmax())
        unread = [0.0] * (len(facts) - len(read))
        return Answer(
            self._labels.values[best],
            float(probabilities[0, best]),
            story.question,
            facts,
            model._attention(story),
            unread + (probabilities[0, best] - probabilities[1:, best]).tolist(),
            self._lexicon.unknown(story),
            self._gated,
        )

    def chat(self) -> Chat:
        """Something to `tell` facts and `ask` questions."""
        self._require_fitted()
        return Chat(self)

    def describe(self) -> Facts:
        facts = super().describe() | {"vocabulary": len(self._lexicon) - 1, "cut": self._cut}
        return facts | self._network_facts()

    @abstractmethod
    def _fit_network(self, stories: Memories, task: Task, rows: np.ndarray) -> Facts:
        """Train on these rows, and `_keep` the network. Returns the options that it settled."""

    def _attention(self, story: Story) -> list[list[float]]:
        return []

    def _memories(self, stories: list[Story]) -> Memories:
        return Memories.of(stories, self._lexicon, by_word=False, most=self.max_facts)

    def _accept(self, texts: Source, *, training: bool) -> list[Story]:
        return as_stories(texts)

    def _unlabelled(self, texts: Source) -> Source:
        return texts  # `_accept` reads files of stories

    def _parts(self, rows: int) -> int:
        return 10

    def _folds(self, task: Task) -> int:
        return 1

    def _learn(self, texts: list[Story], task: Task) -> tuple[np.ndarray, Facts]:
        self._lexicon, self._cut = Lexicon.of(texts, self._labels.values), self._report_cut(texts)
        stories = self._memories(texts)
        resolved = self._fit_network(stories, task, task.rows_beside_first_fold)
        scores, held = np.zeros(task.target.outputs.shape), np.flatnonzero(task.held)
        if len(held):
            scores[held] = self._with(**resolved)._scores(stories, held)
        return scores, resolved

    def _identity(self, stories: Memories, task: Task) -> list[np.ndarray]:
        return [stories.sentences.ids, stories.stories.ids, stories.questions, task.target.matrix]

    def _scores(self, stories: Memories, rows: np.ndarray | None = None) -> np.ndarray:
        with self._scoring() as network:
            scores = nn.labelling.outputs(network, stories, rows)
        return scores[:, 1:] - scores[:, :1] if self._outputs == 1 else scores

    def _score(self, texts: list[Story]) -> Scored:
        stories = self._memories(texts)
        asked = stories.sentences.any(stories.sentences.ids[:, 0] > 0)[stories.questions]
        return Scored(self._scores(stories), asked, np.zeros(len(texts), bool))

    def _caution(self, texts: list[Story]) -> None:
        self._report_cut(texts)
        self._point_out(dict.fromkeys(s for story in texts for s in story))

    def _point_out(self, sentences: Iterable[str]) -> None:
        if unknown := self._lexicon.unknown(sentences):
            warn(f"The model has never seen {listing(unknown)}, and passes over such words.")

    def _report_cut(self, stories: list[Story]) -> int:
        if cut := sum(len(story.facts) > self.max_facts for story in stories):
            warn(
                f"Read only the last {counted(self.max_facts, 'fact')} for {cut:,} of "
                f"{counted(len(stories), 'question')}. To read more, raise {flag('max_facts')} in "
                "training."
            )
        return cut

    def _vocabulary(self) -> list[str]:
        raise FirthError("No word has a weight by itself here. Give a story to explain.")

    def _state(self) -> State:
        own = {"words": self._lexicon.state(), "cut": self._cut}
        return super()._state() | own | self._network_state()

    def _restore(self, state: State) -> None:
        super()._restore(state)
        self._lexicon, self._cut = Lexicon.restore(state["words"]), int(state["cut"])
        require(len(self._labels.values) < len(self._lexicon), "it has more answers than words")
        self._restore_network(state)


def _answered(
    source: Source, answers: Values | None, context: int | None
) -> tuple[list[Story], list[str | None]]:
    stories = narrowed(as_stories(source), context)
    if answers is not None:
        return stories, list(map(as_answer, as_rows(answers, "answers")))
    if missing := [story for story in stories if story.answer is None]:
        first = f"{missing[0].place}: {quote(missing[0].question)} has no answer"
        if len(missing) == len(stories):
            raise FirthError(f"{first}, nor has any other. Give each question's answer.")
        warn(f"{first}. Left out {counted(len(missing), 'such question')}.")
    stories = [story for story in stories if story.answer is not None]
    return stories, [story.answer for story in stories]


def narrowed(stories: list[Story], context: int | None) -> list[Story]:
    if context is not None and context < 0:
        raise FirthError(f"context must be at least 0; got {context}.")
    return stories if context is None else [story.narrowed(context) for story in stories]
