"""The job of a reader, which finds answers in texts."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from firth.core.errors import FirthError, counted
from firth.core.model import Facts
from firth.data.columns import Columns, find
from firth.data.dataset import Dataset
from firth.data.io import files
from firth.data.io.decoding import read_text
from firth.data.readers.questions import Question, as_questions, runs_of_questions
from firth.data.types import Source
from firth.job.blocks import Block, Marked, TextTable, paragraphs, percent
from firth.job.comparing import Answers, Paired
from firth.job.results import Batch, plain
from firth.job.verbs import Evaluate, Explain, Job, Predict, Route, table_with, top_option
from firth.metrics.paired import paired_t
from firth.qa.reader import Extract, Reader, Reading, answered, match


class _OfQuestions(Route[Reader]):
    @classmethod
    def text_type(cls, model: Reader) -> object:
        return tuple[str, str]

    @classmethod
    def samples(cls, model: Reader) -> Sequence[Any]:
        return [("Where is it?", "The cat sat on the mat.")]

    def accept(self, model: Reader, texts: Source) -> list[Question]:
        return as_questions(texts)


class FindAnswers(_OfQuestions, Predict[Reader, Extract]):
    """Answer each question from its context: two columns of a table, or SQuAD's JSON."""

    reads = table_with("pair", "id")

    @property
    def invitation(self) -> None:
        return None

    def read(self, model: Reader, data: Dataset) -> Iterator[Batch[Extract]]:
        for table, questions in runs_of_questions(data):
            id = find(table, data.layout.id or "id")
            asked = find(table, data.layout.pair[0] if data.layout.pair else "question")
            yield Batch(
                table, Columns(asked, [], None, {} if id is None else {"id": id}), questions
            )

    def answer(self, model: Reader, inputs: Sequence[Question]) -> list[Extract]:
        return model.extract(inputs)

    def echo(self, given: Question) -> Facts:
        return {"question": given.question}


class EvaluateReader(Evaluate[Reader]):
    """Score a reader on questions with their contexts and answers, as SQuAD does."""

    reads = table_with("pair", "label")

    def blocks(self, figures: Facts) -> list[Block]:
        low, high = map(percent, figures["interval"])
        rows = [
            ("questions", f"{figures['rows']:,}, of which {figures['unanswered']:,} got no answer"),
            ("exact match", f"{percent(figures['exact_match'])} (95% interval {low} to {high})"),
            ("F1", percent(figures["f1"])),
        ]
        return [TextTable(None, rows)]


class CompareReaders(Paired[Reader]):
    """Score several readers on questions with answers, and test each difference in F1."""

    reads, measure_name = EvaluateReader.reads, "F1"

    def _answers(self, model: Reader, data: Dataset) -> Answers:
        rows = answered(data)
        given = [answer or "" for answer in model.predict(rows)]
        scores = np.array([match(*pair)[1] for pair in zip(given, rows, strict=True)])
        questions, places = [row.question for row in rows], [row.place for row in rows]
        truth = [list(row.answers or ()) for row in rows]
        return Answers(questions, places, truth, given, scores, np.zeros(len(rows)))

    def _test(self, differences: np.ndarray) -> tuple[float, float, float]:
        return paired_t(differences)


class ExplainReading(_OfQuestions, Explain[Reader, Reading]):
    """Show the spans that a reader weighed. TEXT is a question, and then its context or -."""

    top_k: int = top_option(5, "Spans to list.")

    def respond(self, model: Reader, texts: list[Any]) -> list[Facts]:
        rows = self.accept(model, texts)
        return [plain(model.explain(row.question, row.context, self.top_k)) for row in rows]

    def run(self, model: Reader, arguments: Dataset) -> list[Reading]:
        if len(arguments.paths) != 2:
            given = counted(len(arguments.paths), "text")
            raise FirthError(f"Got {given}. Give a question and its context, each in quotes.")
        question, context = map(str, arguments.paths)
        context = read_text(context) if context == files.STDIN else context
        reading = model.explain(question, context, self.top_k)
        if self.report:
            from firth.report.pages import write_page

            write_page(self.report, "reading.html", reading=reading)
        return [reading]

    def blocks(self, result: Reading) -> list[Block]:
        if not result.candidates:
            return ["No answer: the context has no words."]
        (_, _, start, end), text = result.candidates[0], result.context
        pieces = [(text[:start], 0.0), (text[start:end], 1.0), (text[end:], 0.0)]
        rows = [(percent(span.probability), span.answer) for span in result.candidates]
        return paragraphs(
            [result.answer or "No answer."],
            [Marked(pieces)] if result.answer else [],
            [TextTable(["probability", "span"], rows, ">")],
        )


JOB = Job(
    predict=FindAnswers,
    evaluate=EvaluateReader,
    explain=ExplainReading,
    compare=CompareReaders,
    view=Path(__file__).with_name("reader.js"),
    prompts=("Question", "Context"),
)
