"""The base of the question answerers. Each is a classifier of stories, whose labels are answers."""

import os
from dataclasses import dataclass, field
from typing import ClassVar, Self

from firth.classify.classifier import Classifier
from firth.classify.scorer import Scorer
from firth.core import progress
from firth.core.display import displayed
from firth.core.errors import FirthError, counted, quote, warn
from firth.core.model import Facts
from firth.core.modelfile import State
from firth.data.readers.stories import Story, as_answer, as_stories, as_story
from firth.data.readers.texts import as_rows
from firth.data.types import Source, Values
from firth.qa.network import StoryNetwork


@displayed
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
        self.model._reader.point_out(facts)

    def ask(self, question: str) -> Answer:
        self.model._reader.point_out([question])
        return self.model.explain({"facts": self.facts, "question": question})

    def forget(self) -> None:
        self.facts = []


class Answerer(Classifier):
    precision: ClassVar[None] = None  # type: ignore[misc]  # it does not abstain
    min_familiarity: ClassVar[float] = 0  # type: ignore[misc]

    _has_words: ClassVar = False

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
        stories, answers = _answered(stories, answers, context)
        progress.note(f"{counted(len(stories), 'question')} read")
        # Questions about one story stay on one side of the split.
        groups = [story.facts if story.source is None else story.source for story in stories]
        return super().fit(stories, answers, groups=groups, checkpoint=checkpoint, resume=resume)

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
        """Answer one story's question, and say which facts the answer came from."""
        model, story = self._reader, as_story(story, "The story")
        facts, read = list(story.facts), range(len(story.facts))[-model.max_facts :]
        without = [Story((*facts[:i], *facts[i + 1 :]), story.question) for i in read]
        model.count_cut([story])
        probabilities = self._probabilities(self._judge([story, *without]).logits)
        best = int(probabilities[0].argmax())
        unread = [0.0] * (len(facts) - len(read))
        return Answer(
            self._labels.values[best],
            float(probabilities[0, best]),
            story.question,
            facts,
            model.attention(story, self._placement),
            unread + (probabilities[0, best] - probabilities[1:, best]).tolist(),
            model.lexicon.unknown(story),
            model.gated,
        )

    def chat(self) -> Chat:
        """Something to `tell` facts and `ask` questions."""
        self._require_fitted()
        return Chat(self)

    @property
    def _reader(self) -> StoryNetwork:
        self._require_fitted()
        assert isinstance(self._scorer, StoryNetwork)
        return self._scorer

    def _accepted(self, rows: Source) -> list[Story]:
        return as_stories(rows)

    def _unlabelled(self, source: Source) -> Source:
        return source  # `_accepted` reads files of stories

    def _unpacked(self, state: State) -> Scorer:
        answers = {"answers": len(self._calibration.biases)}
        return self._learner_class.restore(state | answers, self._calibration.outputs)  # type: ignore[attr-defined]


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
