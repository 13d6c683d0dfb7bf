"""The job of a classifier."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple

from firth.classify.abstention import min_familiarity_option
from firth.classify.classifier import Classifier
from firth.classify.commands import regression_summary, summary
from firth.classify.commands.compare import CompareClassifiers
from firth.classify.commands.routes import INPUTS, VIEW, Monitored, OfRows
from firth.classify.commands.suggest import Suggest
from firth.classify.diagnostics.explanation import Explanation
from firth.classify.regressor import Regressor
from firth.core.display import displayed
from firth.core.errors import FirthError, counted, quote, warn
from firth.core.model import Facts, Model
from firth.core.options import option
from firth.data.dataset import Dataset
from firth.data.spellings import Label
from firth.data.table import as_string
from firth.encode.search import SimilarWords
from firth.job.blocks import Block, TextTable, joined, kept_epoch
from firth.job.doubts import Doubted, firmness
from firth.job.escaping import cell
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

TopFeatures = dict[str, list[tuple[str, float]]]  # by label


class Ranked(NamedTuple):
    label: Label | None
    probability: float


@displayed
@dataclass(slots=True)
class Prediction(Doubted):
    label: Label | None  # the likeliest; None if the model abstains
    probability: float
    evidence: bool  # False for a text that is empty or wholly unknown
    labels: list[Label] | None = None  # all that were chosen, if a text can have several
    probabilities: list[float] | None = None  # of those
    top: list[Ranked] | None = None  # with `top_k`
    escalated: bool | None = None  # of a student: whether its teacher answered
    familiarity: float | None = None  # the share of held-out rows that were less like training
    doubt: str = ""


def min_probability_option() -> float:
    text = "Abstain when less sure than this, or when there is no evidence."
    return option(0, text, least=0, most=1, metavar="P")


def suspects_option() -> Output:
    text = "Write the rows that may be mislabelled, the likeliest first."
    return option(None, text, metavar="FILE")


class TrainClassifier(Train):
    target: Literal["labels", "number"] = option("labels", "What the label column holds.")
    suspects: Output = suspects_option()

    reads = table_with(*INPUTS, "label", "features", "group", "weight", "time", "label_separator")

    @classmethod
    def reads_for(cls, model: type[Model]) -> tuple[str, ...]:
        symbolic = model._learner_class.takes_symbols  # type: ignore[attr-defined]
        return tuple(name for name in cls.reads if symbolic or name != "features")

    def fit(self, model: type[Model], options: Facts, data: Dataset, **more: Any) -> Model:
        learner: Any = model(**options)
        if self.target == "number":
            learner = Regressor(learner=learner, seed=learner.seed, threads=learner.threads)
        return learner.fit(data, suspects=self.suspects, **more)

    def summary(self, saved: str, facts: Facts) -> list[Block]:
        if self.target == "number":
            return regression_summary.trained(saved, facts)
        size = counted(len(facts["classes"]), "class")
        return [
            *self.compared(facts),
            f"{saved}: {size}.",
            self.held_out(facts),
            *kept_epoch(facts),
            *summary.precision_blocks(facts["held_out"]),
        ]

    @staticmethod
    def compared(facts: Facts) -> list[Block]:
        return summary.search_blocks(facts["search"]) if facts.get("search") else []

    @staticmethod
    def held_out(facts: Facts) -> str:
        return summary.held_out_line(facts["held_out"])


class Classify(Monitored[Classifier], Predict[Classifier, Prediction]):
    """Label each line of a text file, row of a table or file of a folder; or standard input.

    A terminal gets a table. A pipe gets a line for each input: the label, its probability and the
    input's id and other columns, with tabs between.
    """

    top_k: int | None = top_option(None, "Give the K likeliest labels.")
    min_probability: float = min_probability_option()
    min_familiarity: float = min_familiarity_option()

    reads, merges = table_with(*INPUTS, "features", "id"), True
    _shows_familiarity = False  # in a table

    def batches(self, model: Classifier, data: Dataset) -> Iterator[Batch[Prediction]]:
        guesses = 0
        self._shows_familiarity = bool(self.min_familiarity or model._abstention.min_familiarity)
        for batch in super().batches(model, model._remembering(data)):
            guesses += sum(not result.evidence for result in batch.results)
            yield batch
        if guesses:
            warn(f"No evidence in {counted(guesses, 'text')}: empty, or with no known word.")

    def answer(self, model: Classifier, inputs: Sequence[Any]) -> list[Prediction]:
        decided = model._decide(inputs)
        (probabilities, chosen, evidence, escalated, familiarity), labels = decided, model._labels
        rule = model._abstention.stricter(self.min_probability, self.min_familiarity)
        sure = decided.answered(rule)
        best = zip(probabilities.argmax(axis=1).tolist(), sure.tolist(), strict=True)
        names = [labels.values[i] if given else None for i, given in best]
        highest = probabilities.max(axis=1).round(6).tolist()
        results = list(map(Prediction, names, highest, evidence.tolist()))
        for result, doubt in zip(results, decided.doubts(rule, labels.multilabel), strict=True):
            result.doubt = doubt
        if labels.multilabel:
            for result, own, row in zip(
                results, probabilities, chosen & sure[:, None], strict=True
            ):
                result.labels, result.probabilities = labels.listed(row), own[row].round(6).tolist()
        if familiarity is not None:
            for result, share in zip(results, familiarity.round(4).tolist(), strict=True):
                result.familiarity = share
        if escalated is not None:
            for result, passed in zip(results, escalated.tolist(), strict=True):
                result.escalated = passed
        if self.top_k:
            for result, top in zip(results, labels.ranked(probabilities, self.top_k), strict=True):
                result.top = [Ranked(label, round(p, 6)) for label, p in top]
        return results

    def record(self, result: Prediction) -> Facts:
        record: Facts = {"label": result.label, "probability": result.probability}
        if result.labels is not None:
            record |= {"labels": result.labels, "probabilities": result.probabilities}
        record |= {"evidence": result.evidence} | firmness(result.doubt)
        if result.familiarity is not None:
            record["familiarity"] = result.familiarity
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
        if self._shows_familiarity:
            cells["familiarity"] = result.familiarity
        cells["note"] = result.doubt
        return cells

    def lines(self, batch: Batch[Prediction]) -> Iterator[str]:
        columns = batch.columns
        read = {columns.text, columns.label, *columns.features, *columns.more.values()}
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
    """A pipe's line has one more cell only where there is no answer, since scripts split it."""
    if not result.evidence:
        return "no evidence"
    return "abstained" if result.label is None else ""


class EvaluateLabels(Evaluate[Classifier]):
    report: Output = report_option("Also write a classifier's figures as a page.")
    min_probability: float = min_probability_option()

    def blocks(self, figures: Facts) -> list[Block]:
        return summary.figure_blocks(figures)


class EvaluateClassifier(EvaluateLabels):
    """Score a classifier on labelled data; or vectors on analogies, or word or sentence pairs.

    On texts with no labels, say how they differ from the classifier's training rows.
    """

    min_familiarity: float = min_familiarity_option()
    suspects: Output = suspects_option()

    reads = table_with(*INPUTS, "label", "features", "label_separator")


class ExplainLabel(OfRows[Classifier], Explain[Classifier, Explanation | TopFeatures]):
    """Mark the words that pushed TEXT toward its label. With no TEXT, list the top features.

    A TEXT of - is read from standard input. For a model of columns, give a TEXT for each.
    """

    label: str | int | float | bool | None = option(None, "Explain this label, not the likeliest.")
    top_k: int = top_option(10, "Words to list.", served=False)

    usage = "FILE [TEXT]..."
    most_characters: ClassVar = 20_000

    def respond(self, model: Classifier, texts: list[Any]) -> list[Facts]:
        return [self.record(model.explain(text, self.label)) for text in self.accept(model, texts)]

    def run(self, model: Classifier, arguments: Dataset) -> list[Explanation | TopFeatures]:
        words = list(map(str, arguments.paths))
        if not words:
            return [self._top_features(model)]
        explanation = model.explain(self.row_in(model, words), self.label)
        if self.report:
            explanation.report(self.report)
        return [explanation]

    def record(self, result: Explanation | TopFeatures) -> Facts:
        if isinstance(result, Explanation):
            return result.record()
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
    compare=CompareClassifiers,
    view=VIEW,
)
