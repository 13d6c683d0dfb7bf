"""The job of `student`: a classifier's, which also learns from unlabelled text."""

from dataclasses import replace
from typing import Any

from firth.classify import job
from firth.core.model import Facts, Model
from firth.core.options import option
from firth.data.dataset import Dataset
from firth.job.blocks import Block, TextTable, percent


class TrainStudent(job.TrainClassifier):
    unlabelled: Dataset | None = option(None, "Texts like those to come, for the teacher to label.")

    def fit(self, model: type[Model], options: Facts, data: Dataset, **resuming: Any) -> Model:
        return model(**options).fit(data, unlabelled=self.unlabelled, **resuming)

    @staticmethod
    def compared(facts: Facts) -> list[Block]:
        rows = [
            (
                entry["name"],
                percent(entry["score"]),
                f"{entry['texts_a_second']:,}",
                f"{entry['bytes'] / 1e6:.1f}",
                "saved" if entry["saved"] else "",
            )
            for entry in facts["comparison"]
        ]
        measure = "micro-F1" if facts["multilabel"] else "accuracy"
        header = ["model", f"held-out {measure}", "texts a second, one core", "MB", ""]
        return [TextTable(header, rows, "<>>>"), ""] if rows else []

    @staticmethod
    def held_out(facts: Facts) -> str:
        if facts["teacher"]["saw_held_out"]:
            return "No held-out score: the teacher was trained on these rows."
        return job.TrainClassifier.held_out(facts)


JOB = replace(job.JOB, train=TrainStudent)
