"""`reader`: someone else's model that finds the answer to a question in a text."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from firth.core.errors import FirthError, flag
from firth.core.model import Component, Facts
from firth.core.modelfile import State, require
from firth.data.readers.questions import Question, as_question, as_questions
from firth.data.types import Source
from firth.metrics.answers import answer_scores
from firth.metrics.scores import wilson_interval
from firth.nn.model import check_device
from firth.pretrained.heads import HeadedModel
from firth.pretrained.spans import best_spans

_AT_ONCE = 256  # questions


class Extract(NamedTuple):
    answer: str | None  # None if the reader finds none
    probability: float  # of the likeliest span, among all spans and no answer
    start: int | None  # character offsets in the context
    end: int | None


@dataclass(frozen=True)
class Reading:
    """An answer, and the other spans that the reader weighed."""

    question: str
    context: str
    answer: str | None
    candidates: list[Extract]  # the likeliest first


class Reader(Component):
    """Answers a question with a span of its context. `firth.load` opens one by its name."""

    kind = "reader"

    def __init__(self, model: HeadedModel) -> None:
        self._model = model

    @classmethod
    def _imported(cls, model: HeadedModel) -> Self:
        """Spans often nearly tie, so rounding the states would change one answer in twenty."""
        return cls(replace(model, transformer=model.transformer.with_float_products()))

    def predict(self, questions: Source) -> list[str | None]:
        """Answer a file's questions, or pairs of a question and its context."""
        return [extract.answer for extract in self.extract(questions)]

    def extract(self, questions: Source) -> list[Extract]:
        """Give each answer with its probability and its place in the context."""
        rows, found = as_questions(questions), []
        for at in range(0, len(rows), _AT_ONCE):
            found += [best for best, _ in self._read(rows[at : at + _AT_ONCE], 1)]
        return found

    def explain(self, question: str, context: str, k: int = 5) -> Reading:
        """Give the answer and the k likeliest spans."""
        row = as_question((question, context), 0)
        [(best, candidates)] = self._read([row], k)
        return Reading(row.question, row.context, best.answer, candidates)

    def score(self, questions: Source) -> float:
        """The F1 of the answers' words, as SQuAD has it."""
        return self.evaluate(questions)["f1"]

    def evaluate(self, questions: Source) -> Facts:
        """Give SQuAD's exact match and F1. An empty answer means that the context has none."""
        rows = answered(questions)
        given = self.predict(rows)
        exact, f1 = np.array([match(*pair) for pair in zip(given, rows, strict=True)]).T
        return {
            "rows": len(rows),
            "exact_match": float(exact.mean()),
            "interval": wilson_interval(int(exact.sum()), len(rows)),
            "f1": float(f1.mean()),
            "unanswered": given.count(None),
        }

    def describe(self) -> Facts:
        return {"model": self.kind, "imported": True} | self._model.facts()

    def _read(self, rows: list[Question], most: int) -> list[tuple[Extract, list[Extract]]]:
        """Give each question's answer, and its likeliest spans."""
        results = []
        every = best_spans(self._model, [(row.question, row.context) for row in rows], most)
        for row, spans in zip(rows, every, strict=True):
            found = [Extract(row.context[a:b], round(p, 6), a, b) for a, b, p, _ in spans]
            if spans and spans[0].margin > 0 and row.question.strip():
                results.append((found[0], found))
            else:
                results.append(
                    (Extract(None, found[0].probability if found else 0, None, None), found)
                )
        return results

    def _on(self, threads: int | None, device: str | None = None) -> Self:
        own = self._model.transformer
        view = type(self)(
            self._model.on(threads or own.threads, check_device(device or own.device))
        )
        view._loaded_from = self._loaded_from
        return view

    def _pack(self) -> State:
        return {"model": self._model.state()}

    @classmethod
    def _unpack(cls, state: State) -> Self:
        model = HeadedModel.restore(state["model"])
        require(model.kind == "answers" and len(model.labels) == 2, "its head finds no answers")
        return cls(model)


def answered(source: Source) -> list[Question]:
    rows = as_questions(source)
    if not any(row.answers for row in rows) or any(row.answers is None for row in rows):
        raise FirthError(
            f"The questions have no answers to score by. Add a column called answer, or name one "
            f"with {flag('label')}."
        )
    return rows


def match(given: str | None, row: Question) -> tuple[float, float]:
    """Score an answer against the nearest right one: whether it is exact, and its words' F1."""
    return answer_scores(given, row.answers or ())
