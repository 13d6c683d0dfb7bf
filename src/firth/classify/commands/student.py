"""The job of `student`: a classifier's, which also learns from unlabelled text."""

from dataclasses import replace
from typing import Any

from firth.classify.commands import classifier
from firth.classify.commands.summary import comparison_blocks
from firth.core.model import Facts, Model
from firth.core.options import option
from firth.data.dataset import Dataset
from firth.job.blocks import Block


class TrainStudent(classifier.TrainClassifier):
    unlabelled: Dataset | None = option(None, "Texts like those to come, for the teacher to label.")

    def fit(self, model: type[Model], options: Facts, data: Dataset, **more: Any) -> Model:
        return super().fit(model, options, data, unlabelled=self.unlabelled, **more)

    @staticmethod
    def compared(facts: Facts) -> list[Block]:
        measure = "micro-F1" if facts["multilabel"] else "accuracy"
        measure = "agreement" if "agreement" in (facts["held_out"] or ()) else measure
        return comparison_blocks(facts["comparison"], measure)

    @staticmethod
    def held_out(facts: Facts) -> str:
        if facts["teacher"]["saw_held_out"]:
            return "No held-out score: the teacher was trained on these rows."
        return classifier.TrainClassifier.held_out(facts)


JOB = replace(classifier.JOB, train=TrainStudent)
