"""The job of a question answerer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from firth.classify.commands.classifier import EvaluateLabels, TrainClassifier
from firth.core.display import displayed
from firth.core.errors import FirthError, counted
from firth.core.model import Facts, Model
from firth.core.options import option
from firth.data.dataset import Dataset
from firth.data.io import files
from firth.data.io.decoding import read_text
from firth.data.readers.stories import Story, as_story, runs_of_stories, story_in
from firth.data.readers.texts import as_rows
from firth.data.types import Source
from firth.job.blocks import Block, TextTable, kept_epoch, paragraphs
from firth.job.doubts import doubts_of, firmness
from firth.job.escaping import cell
from firth.job.results import Batch, plain
from firth.job.verbs import Explain, Job, Predict, Route, Train, table_with
from firth.qa.base import Answer, Answerer, narrowed

_CHAT_HELP = "Tell facts, a line each. End a question with ?. An empty line starts a new story."


@displayed
class Answered(NamedTuple):
    answer: str
    probability: float
    evidence: bool  # False if no word of the question is known
    unknown: list[str]  # words that the model has never seen

    @property
    def doubt(self) -> str:
        return doubts_of(self.evidence, probability=self.probability)[0]

    @property
    def firm(self) -> bool:
        return not self.doubt


@dataclass
class StoryBody:
    facts: list[str] | str
    question: str

    __pydantic_config__: ClassVar = {"extra": "ignore"}  # such as its answer


def _context_option() -> int | None:
    text = "Keep each question's supporting facts and only N others, in story order."
    return option(None, text, least=0, served=False)


class TrainAnswerer(Train):
    context: int | None = _context_option()

    reads = table_with()
    held_out = staticmethod(TrainClassifier.held_out)

    def fit(self, model: type[Model], options: Facts, data: Dataset, **resuming: Any) -> Model:
        return super().fit(model, options, data, context=self.context, **resuming)

    def summary(self, saved: str, facts: Facts) -> list[Block]:
        size = counted(len(facts["classes"]), "answer")
        blocks = [f"{saved}: {size}.", self.held_out(facts), *kept_epoch(facts)]
        if len(scores := facts.get("restart_accuracies", ())) > 1:
            blocks.append(
                f"The best of {len(scores)} restarts, which scored {min(scores):.1%} to "
                f"{max(scores):.1%} on other held-out questions."
            )
        return blocks


class _OfStories(Route[Answerer]):
    @classmethod
    def text_type(cls, model: Answerer) -> object:
        return str | StoryBody

    def accept(self, model: Answerer, texts: Source) -> list[Story]:
        items = (vars(t) if isinstance(t, StoryBody) else t for t in as_rows(texts, "stories"))
        return [story_in(t) if isinstance(t, str) else as_story(t, "A story") for t in items]


class Ask(_OfStories, Predict[Answerer, Answered]):
    """Answer the questions of a bAbI or JSON Lines file; or of plain lines, as in a chat.

    In a chat, each line is a fact, or a question if it ends in a question mark. An empty line
    starts a new story.
    """

    context: int | None = _context_option()

    reads = table_with()

    @property
    def invitation(self) -> str:
        return _CHAT_HELP

    def read(self, model: Answerer, data: Dataset) -> Iterator[Batch[Answered]]:
        stories = None
        for stories in runs_of_stories(data, lambda fact: model._reader.point_out([fact])):
            names: Facts = {"question": [story.question for story in stories]}
            if any(story.id is not None for story in stories):
                names["id"] = [story.id for story in stories]
            yield Batch.of(names, narrowed(stories, self.context))
        if stories is None:
            raise FirthError(f"There was no question. {_CHAT_HELP}")

    def answer(self, model: Answerer, inputs: Sequence[Story]) -> list[Answered]:
        probabilities, _, evidence, *_ = model._decide(inputs)
        answers = [model._labels.values[i] for i in probabilities.argmax(axis=1).tolist()]
        highest, unknown = (
            probabilities.max(axis=1).round(6),
            map(model._reader.lexicon.unknown, inputs),
        )
        return list(map(Answered, answers, highest.tolist(), evidence.tolist(), unknown))

    def record(self, result: Answered) -> Facts:
        return super().record(result) | firmness(result.doubt)

    def cells(self, result: Answered) -> Facts:
        return {"answer": result.answer, "probability": result.probability, "note": result.doubt}

    def lines(self, batch: Batch[Answered]) -> Iterator[str]:
        for result, (_, *id) in zip(batch.results, batch.table.rows, strict=True):
            yield "\t".join(map(cell, [result.answer, f"{result.probability:.4f}", *id]))

    def echo(self, given: Story) -> Facts:
        return {"question": given.question}


class EvaluateAnswerer(EvaluateLabels):
    """Score a question answerer on a bAbI or JSON Lines file."""

    context: int | None = _context_option()

    reads = table_with()


class ExplainAnswer(_OfStories, Explain[Answerer, Answer]):
    """Show the facts that an answer came from. TEXT is the facts and then the question.

    A TEXT of - is read from standard input. In the bAbI format, the last question is explained.
    """

    most_characters: ClassVar = 20_000

    def respond(self, model: Answerer, texts: list[Any]) -> list[Facts]:
        return [plain(model.explain(story)) for story in self.accept(model, texts)]

    def run(self, model: Answerer, arguments: Dataset) -> list[Answer]:
        parts = list(map(str, arguments.paths))
        gap = "\n" if any(" " in part for part in parts) else " "  # or else each is a word
        given = read_text(files.STDIN) if parts == [files.STDIN] else gap.join(parts)
        answer = model.explain(story_in(given))
        if self.report:
            answer.report(self.report)
        return [answer]

    def blocks(self, result: Answer) -> list[Block]:
        lines = [f"{result.question} {result.answer} (probability {result.probability:.3f})"]
        if result.unknown:
            lines.append(f"Unknown words: {', '.join(result.unknown)}")
        name = "gate" if result.gates else "hop"
        hops = [f"{name} {number}" for number in range(1, len(result.attention) + 1)]
        rows = [
            [*(f"{hop[i]:.2f}" for hop in result.attention), f"{result.influence[i]:+.2f}", fact]
            for i, fact in enumerate(result.facts)
        ]
        table = TextTable([*hops, "influence", "fact"], rows, ">" * (len(hops) + 1))
        return paragraphs(lines, [table] if rows else [])


JOB = Job(
    TrainAnswerer,
    Ask,
    EvaluateAnswerer,
    ExplainAnswer,
    view=Path(__file__).with_name("view.js"),
    prompts=("Some facts, and then a question",),
)
