"""The job of `zero-shot`: a classifier's, but trained from a list of labels."""

from dataclasses import replace
from typing import Any

from firth.classify.commands import classifier
from firth.core.errors import counted
from firth.core.model import Facts, Model
from firth.core.options import option
from firth.data.dataset import Dataset
from firth.job.blocks import Block
from firth.job.verbs import Train, table_with


class TrainZeroShot(Train):
    unlabelled: Dataset | None = option(
        None, "Texts like those to come, for the labels to adapt to."
    )
    labelled: Dataset | None = option(None, "Labelled rows, to calibrate and score it on.")

    usage, reads = "LABELS...", table_with("text", "label")

    def fit(self, model: type[Model], options: Facts, data: Dataset, **_: Any) -> Model:
        """The columns that were named are those of the texts, not of the list."""
        given = {"unlabelled": self.unlabelled, "labelled": self.labelled}
        layout = replace(data.layout, text=None, label=None)
        texts = {name: replace(files, layout=data.layout) for name, files in given.items() if files}
        return model(**options).fit(replace(data, layout=layout), **texts)

    def summary(self, saved: str, facts: Facts) -> list[Block]:
        size = counted(len(facts["classes"]), "class")
        if facts["unlabelled"]:
            size += f", adapted to {counted(facts['unlabelled'], 'text')}"
        return [f"{saved}: {size}.", self.held_out(facts)]

    @staticmethod
    def held_out(facts: Facts) -> str:
        if facts["held_out"] is None:
            return "No score, and no calibration: it has seen no labelled rows."
        return classifier.TrainClassifier.held_out(facts)


JOB = replace(classifier.JOB, train=TrainZeroShot)
