"""The job of `topics`: a classifier's, but trained from texts alone."""

from dataclasses import replace
from typing import Any

from firth.classify.commands import classifier
from firth.core.errors import FirthError, counted, flag
from firth.core.model import Facts, Model
from firth.core.options import option
from firth.data.dataset import Dataset
from firth.job.blocks import Block, TextTable, clipped, percent
from firth.job.verbs import Output, Train, report_option, table_with

_MOST_LISTED = 40


class TrainTopics(Train):
    report: Output = report_option("Also write a page about the topics.")
    table: Output = option(
        None, "Also write the topics as a table, to edit and give to zero-shot.", metavar="X.csv"
    )

    usage, reads = "TEXTS...", table_with("texts", "time")

    def fit(self, model: type[Model], options: Facts, data: Dataset, **_: Any) -> Model:
        if data.layout.time and not self.report:
            raise FirthError(f"{flag('time')} is for the page. Give {flag('report')} too.")
        return model(**options).fit(data, table=self.table, report=self.report)

    def summary(self, saved: str, facts: Facts) -> list[Block]:
        topics = facts["topics"]
        rows = [
            (f"{t['size']:,}", clipped(t["name"], 45), clipped("".join(t["examples"][:1]), 60))
            for t in topics[:_MOST_LISTED]
        ]
        more = len(topics) - len(rows)
        return [
            TextTable(["texts", "topic", "a typical text"], rows, ">"),
            *([f"And {more:,} more; {flag('table')} or {flag('report')} has all."] * bool(more)),
            "",
            f"{saved}: {self.held_out(facts)}",
        ]

    @staticmethod
    def held_out(facts: Facts) -> str:
        return f"{counted(len(facts['topics']), 'topic')} in {counted(facts['rows'], 'text')}."


class EvaluateTopics(classifier.EvaluateClassifier):
    """Say how well the topics agree with the labels of DATA; or how its texts have drifted."""

    def blocks(self, figures: Facts) -> list[Block]:
        if "ami" not in figures:
            return super().blocks(figures)
        lines = [
            ("rows", f"{figures['rows']:,}"),
            ("adjusted mutual information", f"{figures['ami']:.3f}"),
        ]
        lines.append(("rows with their topic's commonest label", percent(figures["purity"])))
        return [TextTable(None, lines)]


JOB = replace(classifier.JOB, train=TrainTopics, evaluate=EvaluateTopics)
