"""Several models on the same rows: is one really better, and where do they disagree?"""

from abc import abstractmethod
from collections import defaultdict
from itertools import combinations
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np

from firth.core.errors import FirthError, counted, recorded, warn
from firth.core.model import Component, Facts
from firth.data.dataset import Dataset
from firth.job.blocks import Block, TextTable, clipped, joined, paragraphs
from firth.job.results import check_table_path, write_records
from firth.job.verbs import Compare
from firth.metrics.paired import holm, mcnemar

M = TypeVar("M", bound=Component)

_MOST_LISTED, _MOST_SHOWN = 50, 8
_MOST_CLASSES = 15


class Answers(NamedTuple):
    """One model's answers, row by row."""

    texts: list[str]
    places: list[str]
    truth: list[Any]
    given: list[Any]
    scores: np.ndarray
    trained_on: np.ndarray


class Paired(Compare[M]):
    usage = "FILE FILES... DATA"
    measure_name: ClassVar[str]
    by_class: ClassVar[bool] = False  # whether a row's truth is a label, or several

    @abstractmethod
    def _answers(self, model: M, data: Dataset) -> Answers: ...

    def _test(self, differences: np.ndarray) -> tuple[float, float, float]:
        """Return a 95% interval for the mean of the differences, and a p-value.

        This is for rows that are each right or wrong.
        """
        return mcnemar(int((differences > 0).sum()), int((differences < 0).sum()), len(differences))

    def _disagreeing(self, answers: list[Answers]) -> list[int]:
        rows = zip(*(own.given for own in answers), strict=True)
        return [i for i, given in enumerate(rows) if len(set(map(joined, given))) > 1]

    def run(self, models: dict[str, M], data: Dataset) -> Facts:
        check_table_path(self.output)
        every: dict[str, Answers] = {}
        for name, model in models.items():
            with recorded(quiet=bool(every)):  # the file's warnings are the same for each
                every[name] = self._answers(model, data)
        first = next(iter(every.values()))
        for name, own in every.items():
            if own.places != first.places:
                raise FirthError(f"{name} reads other rows of {data}. Name the columns for all.")
            if seen := int(own.trained_on.sum()):
                rows = counted(len(own.texts), "row")
                warn(f"{name} was trained on {seen:,} of these {rows}, which flatters it.")
        records = [
            {"place": first.places[i], "text": first.texts[i], "label": first.truth[i]}
            | {"answers": {name: own.given[i] for name, own in every.items()}}
            for i in self._disagreeing(list(every.values()))
        ]
        if self.output:
            columns = {name: f"{name} says" for name in every}
            flat = [r | {columns[k]: answer for k, answer in r["answers"].items()} for r in records]
            write_records(self.output, ["place", "text", "label", *columns.values()], flat)
        return {
            "rows": len(first.texts),
            "measure": self.measure_name,
            "models": [
                {
                    "name": name,
                    "score": float(own.scores.mean()),
                    "trained_on": int(own.trained_on.sum()),
                }
                for name, own in every.items()
            ],
            "differences": self._differences(every),
            **({"classes": _by_class(every)} if self.by_class else {}),
            "disagreements": len(records),
            "examples": records[:_MOST_LISTED],
        }

    def _differences(self, every: dict[str, Answers]) -> list[Facts]:
        lines = []
        for first, second in combinations(every, 2):
            differences = every[second].scores - every[first].scores
            low, high, p = self._test(differences)
            line = {"model": second, "minus": first, "difference": float(differences.mean())}
            lines.append(line | {"interval": [low, high], "p": p})
        corrected = holm([line["p"] for line in lines])  # type: ignore[misc]
        return [line | {"significant": p < 0.05} for line, p in zip(lines, corrected, strict=True)]

    def blocks(self, figures: Facts) -> list[Block]:
        style = ".4g" if figures["measure"].endswith("error") else ".1%"
        names = [model["name"] for model in figures["models"]]
        scores = [(model["name"], format(model["score"], style)) for model in figures["models"]]
        differences = [
            (
                f"{line['model']} - {line['minus']}",
                f"{line['difference']:+{style}}",
                " to ".join(f"{end:+{style}}" for end in line["interval"]),
                f"{line['p']:.2g}",
                "real" if line["significant"] else "could be chance",
            )
            for line in figures["differences"]
        ]
        examples = [
            (joined(row["label"]), *map(joined, row["answers"].values()), clipped(row["text"], 60))
            for row in figures["examples"][:_MOST_SHOWN]
        ]
        classes = [
            (line["label"], *(f"{x:.1%}" for x in line["scores"].values()), f"{line['rows']:,}")
            for line in figures.get("classes", [])[:_MOST_CLASSES]
            if line["difference"]
        ]
        count = (
            f"They disagree on {figures['disagreements']:,} of {counted(figures['rows'], 'row')}"
        )
        return paragraphs(
            [TextTable(["model", figures["measure"]], scores, "<>")],
            [TextTable(["", "difference", "95% interval", "p", ""], differences, "<>>>")],
            [TextTable(["class", *names, "rows"], classes, "<" + ">" * (len(names) + 1))]
            if classes
            else [],
            [f"{count}, which are in {self.output}." if self.output else f"{count}."],
            [TextTable(["label", *names, "text"], examples)] if examples else [],
        )


def _by_class(every: dict[str, Answers]) -> list[Facts]:
    """Score each model on each class's rows. The class where most rows are at stake comes first."""
    rows = defaultdict(list)
    for i, truth in enumerate(next(iter(every.values())).truth):
        for label in truth if isinstance(truth, list) else [truth]:
            rows[label].append(i)
    lines: list[Facts] = []
    for label, own in rows.items():
        scores = {name: float(answers.scores[own].mean()) for name, answers in every.items()}
        difference = max(scores.values()) - min(scores.values())
        lines.append({"label": label, "rows": len(own), "scores": scores, "difference": difference})
    return sorted(lines, key=lambda line: -line["difference"] * line["rows"])
