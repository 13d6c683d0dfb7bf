"""The job of a classifier."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from firth.classify import summary
from firth.classify.base import Classifier
from firth.classify.evaluation import answers, confidence
from firth.classify.explanation import Explanation
from firth.classify.suggest import Suggest
from firth.core.errors import FirthError, counted, quote, warn
from firth.core.model import Facts, Model
from firth.core.options import option
from firth.data import files
from firth.data.dataset import Dataset
from firth.data.decoding import read_text
from firth.data.labels import Label
from firth.data.table import as_string
from firth.data.texts import as_rows
from firth.data.types import Source
from firth.encode.search import SimilarWords
from firth.job.blocks import Block, TextTable, joined, kept_epoch
from firth.job.escaping import cell
from firth.job.results import Batch, plain
from firth.job.verbs import (
    Evaluate,
    Explain,
    Job,
    Output,
    Predict,
    Route,
    Train,
    report_option,
    table_with,
    top_option,
)

TopFeatures = dict[str, list[tuple[str, float]]]  # by label


class Ranked(NamedTuple):
    label: Label | None
    probability: float


@dataclass(slots=True)
class Prediction:
    label: Label | None  # the likeliest; None if the model abstains
    probability: float
    evidence: bool  # False for a text that is empty or wholly unknown
    labels: list[Label] | None = None  # all that were chosen, if a text can have several
    probabilities: list[float] | None = None  # of those
    top: list[Ranked] | None = None  # with `top_k`
    escalated: bool | None = None  # of a student: whether its teacher answered


def min_probability_option() -> float:
    text = "Abstain when less sure than this, or when there is no evidence."
    return option(0, text, least=0, most=1, metavar="P")


class TrainClassifier(Train):
    reads = table_with("text", "label", "features", "group", "weight", "label_separator")

    @classmethod
    def reads_for(cls, model: type[Model]) -> tuple[str, ...]:
        symbolic = issubclass(model, Classifier) and model._takes_symbols
        return tuple(name for name in cls.reads if symbolic or name != "features")

    def summary(self, saved: str, facts: Facts) -> list[Block]:
        size = counted(len(facts["classes"]), "class")
        return [
            *self.compared(facts),
            f"{saved}: {size}.",
            self.held_out(facts),
            *kept_epoch(facts),
        ]

    @staticmethod
    def compared(facts: Facts) -> list[Block]:
        return summary.search_blocks(facts["search"]) if facts.get("search") else []

    @staticmethod
    def held_out(facts: Facts) -> str:
        return summary.held_out_line(facts["held_out"])


class _OfTextsOrRows(Route[Classifier]):
    """For a model of columns, an input is a list of symbols, or those symbols in one string."""

    @classmethod
    def text_type(cls, model: Classifier) -> object:
        return str | list[str] if model._columns else str

    @classmethod
    def samples(cls, model: Classifier) -> Sequence[Any]:
        return [["a"] * model._columns] if model._columns else super().samples(model)

    def accept(self, model: Classifier, texts: Source) -> Sequence[Any]:
        rows, width = as_rows(texts, "texts"), model._columns
        return [_symbols(r, width) if isinstance(r, str) else r for r in rows] if width else rows


def _symbols(text: str, width: int) -> list[str]:
    """Set apart by whatever gives the right number."""
    rows = text.split("\t"), text.split(","), text.split()
    return [symbol.strip() for symbol in next((r for r in rows if len(r) == width), rows[-1])]


class Classify(_OfTextsOrRows, Predict[Classifier, Prediction]):
    """Label each line of a text file, row of a table or file of a folder; or standard input.

    A terminal gets a table. A pipe gets a line for each input: the label, its probability and the
    input's id and other columns, with tabs between.
    """

    top_k: int | None = top_option(None, "Give the K likeliest labels.")
    min_probability: float = min_probability_option()

    reads, merges = table_with("text", "features", "id"), True

    def batches(self, model: Classifier, data: Dataset) -> Iterator[Batch[Prediction]]:
        guesses = 0
        for batch in super().batches(model, model._remembering(data)):
            guesses += sum(not result.evidence for result in batch.results)
            yield batch
        if guesses:
            warn(f"No evidence in {counted(guesses, 'text')}: empty, or with no known word.")

    def answer(self, model: Classifier, inputs: Sequence[Any]) -> list[Prediction]:
        probabilities, chosen, evidence, escalated = model._decide(inputs)
        labels = model._labels
        sure = answers(confidence(probabilities, chosen), evidence, self.min_probability)
        best = zip(probabilities.argmax(axis=1).tolist(), sure.tolist(), strict=True)
        names = [labels.values[i] if given else None for i, given in best]
        highest = probabilities.max(axis=1).round(6).tolist()
        results = list(map(Prediction, names, highest, evidence.tolist()))
        if labels.multilabel:
            for result, own, row in zip(
                results, probabilities, chosen & sure[:, None], strict=True
            ):
                result.labels, result.probabilities = labels.listed(row), own[row].round(6).tolist()
        if escalated is not None:
            for result, passed in zip(results, escalated.tolist(), strict=True):
                result.escalated = passed
        if self.top_k:
            for result, top in zip(results, model._ranked(probabilities, self.top_k), strict=True):
                result.top = [Ranked(label, round(p, 6)) for label, p in top]
        return results

    def record(self, result: Prediction) -> Facts:
        record: Facts = {"label": result.label, "probability": result.probability}
        if result.labels is not None:
            record |= {"labels": result.labels, "probabilities": result.probabilities}
        record["evidence"] = result.evidence
        if result.escalated is not None:
            record["escalated"] = result.escalated
        if result.top:
            record["top"] = [{"label": label, "probability": p} for label, p in result.top]
        return record

    def cells(self, result: Prediction) -> Facts:
        cells: Facts = {"label": result.label, "probability": result.probability}
        if result.labels is not None:
            cells = dict(zip(("labels", "probabilities"), _chosen(result), strict=True))
        for rank, (label, probability) in enumerate(result.top or (), 1):
            if rank > 1 or result.labels is not None:
                cells |= {f"label_{rank}": label, f"probability_{rank}": probability}
        if result.escalated is not None:
            cells["escalated"] = result.escalated
        cells["note"] = _note(result)
        return cells

    def lines(self, batch: Batch[Prediction]) -> Iterator[str]:
        columns = batch.columns
        read = {columns.text, columns.label, *columns.features}
        others = [index for index in range(batch.table.width) if index not in read]
        if "path" in columns.extras:
            others = [columns.extras["path"]]
        for result, row in zip(batch.results, batch.table.rows, strict=True):
            if result.top and result.label is not None:
                said = [part for label, p in result.top for part in (cell(label), f"{p:.4f}")]
            elif result.labels is not None:
                said = list(map(cell, _chosen(result)))
            else:
                said = [
                    "" if result.label is None else cell(result.label),
                    f"{result.probability:.4f}",
                ]
            said += [cell(as_string(row[index])) for index in others]
            yield "\t".join([*said, note] if (note := _note(result)) else said)


def _chosen(result: Prediction) -> tuple[str, str]:
    return joined(result.labels), "|".join(f"{p:.4f}" for p in result.probabilities or ())


def _note(result: Prediction) -> str:
    if not result.evidence:
        return "no evidence"
    return "abstained" if result.label is None else ""


class EvaluateClassifier(Evaluate[Classifier]):
    """Score a classifier on labelled data; or vectors on analogies, or word or sentence pairs."""

    report: Output = report_option("Also write a classifier's figures as a page.")
    min_probability: float = min_probability_option()

    reads = table_with("text", "label", "features", "label_separator")

    def blocks(self, figures: Facts) -> list[Block]:
        return summary.figure_blocks(figures)


class ExplainLabel(_OfTextsOrRows, Explain[Classifier, Explanation | TopFeatures]):
    """Mark the words that pushed TEXT toward its label. With no TEXT, list the top features.

    A TEXT of - is read from standard input. For a model of columns, give the symbols of one row.
    """

    label: str | int | float | bool | None = option(None, "Explain this label, not the likeliest.")
    top_k: int = top_option(10, "Words to list.", served=False)

    usage = "FILE [TEXT]..."
    # Every word is taken away in turn, so the time grows as the square of the length.
    most_characters: ClassVar = 20_000

    def respond(self, model: Classifier, texts: list[Any]) -> list[Facts]:
        return [plain(model.explain(text, self.label)) for text in self.accept(model, texts)]

    def run(self, model: Classifier, arguments: Dataset) -> list[Explanation | TopFeatures]:
        words = list(map(str, arguments.paths))
        if not words:
            return [self._top_features(model)]
        given: str | list[str] = " ".join(words)
        if words == [files.STDIN]:
            given = read_text(files.STDIN).removesuffix("\n")
        elif len(words) == model._columns > 1:
            given = [symbol.strip() for symbol in words]
        explanation = model.explain(self.accept(model, [given])[0], self.label)
        if self.report:
            explanation.report(self.report)
        return [explanation]

    def record(self, result: Explanation | TopFeatures) -> Facts:
        if isinstance(result, Explanation):
            return plain(result)
        return {name: [{"feature": f, "weight": w} for f, w in top] for name, top in result.items()}

    def blocks(self, result: Explanation | TopFeatures) -> list[Block]:
        if isinstance(result, Explanation):
            return summary.explanation_blocks(result, self.top_k)
        rows = [(name, ", ".join(feature for feature, _ in top)) for name, top in result.items()]
        return [TextTable(["class", "top features"], rows)]

    def _top_features(self, model: Classifier) -> TopFeatures:
        every = model.top_features(self.top_k).items()
        top = {str(name): features for name, features in every if self.label in (None, str(name))}
        if not top:
            raise FirthError(f"There is no label {quote(self.label)}. `firth inspect` lists them.")
        if self.report:
            from firth.report.pages import write_page

            write_page(self.report, "features.html", top=top)
        return top


JOB = Job(
    TrainClassifier,
    Classify,
    EvaluateClassifier,
    ExplainLabel,
    similar=SimilarWords,
    suggest=Suggest,
    view=Path(__file__).with_name("view.js"),
)
