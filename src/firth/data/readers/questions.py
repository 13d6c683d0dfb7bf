"""Questions with the texts that answer them, from a table, SQuAD's JSON or Python."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from firth.core.errors import FirthError, flag, listing, quote
from firth.data import tables
from firth.data.columns import find, require
from firth.data.dataset import Dataset
from firth.data.io import files
from firth.data.layout import Layout
from firth.data.names import canonical
from firth.data.readers.texts import as_rows, as_text, named_files, read_queries
from firth.data.table import Table, as_string
from firth.data.types import Source

_QUESTIONS, _CONTEXTS = ("question", "query"), ("context", "text", "passage", "document")
_ANSWERS = "answers", "answer", "label"
_USUAL = {name: name for name in (*_QUESTIONS, *_CONTEXTS, *_ANSWERS)}  # to know a header by


class Question(NamedTuple):
    question: str
    context: str
    answers: tuple[str, ...] | None = None  # any that is right; empty if the context has none
    id: str | None = None
    place: str = ""


def as_questions(source: Source) -> list[Question]:
    """Read files; or pairs of a question and its context; or dicts with those keys."""
    if data := named_files(source):
        return [question for _, run in runs_of_questions(data) for question in run]
    return [as_question(row, i) for i, row in enumerate(as_rows(source, "questions"))]


def as_question(row: Any, index: int) -> Question:
    if isinstance(row, Question):
        return row
    answers = None
    if isinstance(row, Mapping) and {"question", "context"} <= row.keys():
        answers = next((answers_in(row[name]) for name in _ANSWERS if name in row), None)
        row = row["question"], row["context"]
    if isinstance(row, str | Mapping) or not hasattr(row, "__len__") or len(row) != 2:
        raise FirthError(f"Item {index} is {quote(row)}. Give a question and its context.")
    question, context = (as_text(part, index) for part in row)
    return Question(question, context, answers, None, f"item {index}")


def answers_in(cell: Any) -> tuple[str, ...]:
    """Read a text, a list of texts, or either of the shapes that SQuAD's answers come in."""
    if isinstance(cell, Mapping):
        return answers_in(cell.get("text"))
    if isinstance(cell, list | tuple):
        return tuple(answer for part in cell for answer in answers_in(part))
    return tuple(filter(None, [as_string(cell).strip()]))


def has_answers(data: Dataset) -> bool:
    """Whether files hold questions with their answers, as SQuAD's do."""
    path, layout = data.paths[-1], replace(data.layout, remembered=_USUAL)
    first = None
    if not (files.is_pipe(path) or files.is_folder(path)):
        first = tables.first_run(path, layout, tables.TEXTS)
    names = set(map(canonical, first.header or ())) if first else set()
    return "qas" in names or bool(names & {*_QUESTIONS} and names & {"answer", "answers"})


def questions_to_ask(data: Dataset) -> list[tuple[str | None, str]]:
    """Read each question's id and text, from lines, a table or SQuAD's JSON."""
    if data.layout.text or not has_answers(data):
        return list(read_queries(data))
    return [(x.id, x.question) for _, run in runs_of_questions(data, contexts=False) for x in run]


def runs_of_questions(
    data: Dataset, *, contexts: bool = True
) -> Iterator[tuple[Table, list[Question]]]:
    """Yield runs of rows, each row with one question, and with its context if those are wanted."""
    for path in data.paths:
        for table in tables.read_runs(path, replace(data.layout, remembered=_USUAL)):
            table = _flattened(table) if "qas" in (table.header or ()) else table
            question, context = _columns(table, data.layout, contexts)
            answer = _column(table, data.layout.label, "label", _ANSWERS)
            id = _column(table, data.layout.id, "id", ["id"])
            yield table, [
                Question(
                    as_string(row[question]),
                    as_string(row[context]) if contexts else "",
                    None if answer is None else answers_in(row[answer]),
                    None if id is None else as_string(row[id]),
                    table.place(i),
                )
                for i, row in enumerate(table.rows)
            ]  # fmt: skip


def _flattened(table: Table) -> Table:
    """Make a row of each question, from SQuAD's row for each paragraph."""
    questions, context = (_column(table, None, "", names) or 0 for names in (["qas"], _CONTEXTS))
    rows, numbers = [], []
    for number, row in zip(table.numbers, table.rows, strict=True):
        for one in row[questions] if isinstance(row[questions], list) else ():
            if not isinstance(one, dict):
                raise FirthError(
                    f"{table.name}, {table.unit} {number} has {quote(one)} for a question."
                )
            answers = list(answers_in(one.get("answers")))
            rows.append([one.get("id"), one.get("question"), row[context], answers])
            numbers.append(number)
    header = ["id", "question", "context", "answers"]
    return Table(table.name, table.format, header, rows, numbers, unit=table.unit)


def _columns(table: Table, layout: Layout, contexts: bool) -> tuple[int, int]:
    stated = layout.pair or (None, None)
    question = _column(table, stated[0], "pair", _QUESTIONS)
    context = _column(table, stated[1], "pair", _CONTEXTS) if contexts else question
    if question is None or context is None:
        raise FirthError(
            f"{table.name} has the columns {listing(map(table.column_name, range(table.width)))}. "
            f"Call two of them question and context, or name those two with {flag('pair')}."
        )
    return question, context


def _column(table: Table, stated: str | None, role: str, usual: Sequence[str]) -> int | None:
    if stated:
        return require(table, stated, role)
    return next((index for name in usual if (index := find(table, name)) is not None), None)
