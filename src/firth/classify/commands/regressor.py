"""The job of a regressor."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from firth.classify.abstention import min_familiarity_option
from firth.classify.commands import regression_summary
from firth.classify.commands.classifier import suspects_option
from firth.classify.commands.compare import CompareRegressors
from firth.classify.commands.routes import INPUTS, VIEW, Monitored, OfRows
from firth.classify.commands.summary import word_groups
from firth.classify.diagnostics.explanation import ValueExplanation
from firth.classify.regressor import Regressor
from firth.core.display import displayed
from firth.core.errors import counted, warn
from firth.core.model import Facts, Model
from firth.data.dataset import Dataset
from firth.job.blocks import Block, number, paragraphs
from firth.job.doubts import DOUBTS, Doubted, doubts_of, firmness
from firth.job.results import Batch
from firth.job.verbs import (
    Evaluate,
    Explain,
    Job,
    Output,
    Predict,
    Train,
    report_option,
    table_with,
    top_option,
)


@displayed
@dataclass
class Estimate(Doubted):
    value: float | None  # None if the model abstains
    low: float | None  # the truth is between this and `high` 9 times in 10
    high: float | None
    evidence: bool  # False for a text that is empty or wholly unknown
    familiarity: float | None  # the share of held-out rows that were less like training
    doubt: str = ""


class TrainRegressor(Train):
    suspects: Output = suspects_option()

    reads = table_with(*INPUTS, "label", "group", "weight", "time")

    def fit(self, model: type[Model], options: Facts, data: Dataset, **_: Any) -> Model:
        return model(**options).fit(data, suspects=self.suspects)

    def summary(self, saved: str, facts: Facts) -> list[Block]:
        return regression_summary.trained(saved, facts)

    @staticmethod
    def held_out(facts: Facts) -> str:
        return regression_summary.held_out_line(facts["held_out"])


class PredictNumber(Monitored[Regressor], Predict[Regressor, Estimate]):
    """Give a value and a 90% interval for each line of a text file or row of a table."""

    min_familiarity: float = min_familiarity_option()

    reads, merges = table_with(*INPUTS, "id"), True

    def batches(self, model: Regressor, data: Dataset) -> Iterator[Batch[Estimate]]:
        guesses = 0
        for batch in super().batches(model, model._remembering(data)):
            guesses += sum(not result.evidence for result in batch.results)
            yield batch
        if guesses:
            warn(f"No evidence in {counted(guesses, 'text')}: empty, or with no known word.")

    def answer(self, model: Regressor, inputs: Sequence[Any]) -> list[Estimate]:
        estimates, evidence, shares, given = model._value(
            inputs, self.min_familiarity, familiar=True
        )
        numbers = (
            [
                float(f"{x:.7g}") if sure and not math.isnan(x) else None
                for x, sure in zip(part, given, strict=True)
            ]
            for part in estimates
        )
        familiarity = [None] * len(inputs) if shares is None else shares.round(4).tolist()
        doubts = doubts_of(evidence, given, shares)
        return list(map(Estimate, *numbers, evidence.tolist(), familiarity, doubts))

    def record(self, result: Estimate) -> Facts:
        record = super().record(result)
        return record | firmness(record.pop("doubt"))

    def cells(self, result: Estimate) -> Facts:
        return {"value": result.value, "low": result.low, "high": result.high, "note": result.doubt}


class EvaluateRegressor(Evaluate[Regressor]):
    """Score a regressor on texts with numbers; or on others, say how they differ from training."""

    report: Output = report_option("Also write the figures as a page.")
    suspects: Output = suspects_option()

    reads = table_with(*INPUTS, "label")

    def blocks(self, figures: Facts) -> list[Block]:
        return regression_summary.figure_blocks(figures)


class ExplainNumber(OfRows[Regressor], Explain[Regressor, ValueExplanation]):
    """Mark the words that raised or lowered the value. Give a TEXT for each column."""

    top_k: int = top_option(10, "Words to list.", served=False)

    most_characters: ClassVar = 20_000

    def respond(self, model: Regressor, texts: list[Any]) -> list[Facts]:
        return [model.explain(text).record() for text in self.accept(model, texts)]

    def run(self, model: Regressor, arguments: Dataset) -> list[ValueExplanation]:
        explanation = model.explain(self.row_in(model, list(map(str, arguments.paths))))
        if self.report:
            explanation.report(self.report)
        return [explanation]

    def record(self, result: ValueExplanation) -> Facts:
        return result.record()

    def blocks(self, why: ValueExplanation) -> list[Block]:
        notes = [] if why.low is None else [f"90% interval {number(why.low)} to {number(why.high)}"]
        line = number(why.value) + (f" ({'; '.join(notes)})" if notes else "")
        return paragraphs(
            [line, *([DOUBTS[why.doubt]] if why.doubt else [])],
            *word_groups(why, self.top_k, "adds"),
        )


JOB = Job(
    TrainRegressor,
    PredictNumber,
    EvaluateRegressor,
    ExplainNumber,
    compare=CompareRegressors,
    view=VIEW,
)
