"""The job of attribution, and `attribute`, which trains on the way."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from firth.authorship.attribution.evidence import attribution_cases, own_error_rate, verdict
from firth.authorship.attribution.model import Attribution
from firth.authorship.common.case import Case
from firth.authorship.common.documents import NONE, as_document, as_documents
from firth.authorship.common.job import (
    IN_PROSE,
    VIEW,
    ExplainCases,
    PredictAuthors,
    TrainOnAuthors,
    measured_line,
    without_questioned,
)
from firth.classify.commands.classifier import Ranked
from firth.classify.commands.summary import figure_blocks, held_out_line
from firth.core.display import displayed
from firth.core.errors import FirthError, counted
from firth.core.model import Facts
from firth.core.options import option
from firth.data.dataset import Dataset, as_dataset
from firth.data.io import files
from firth.data.io.files import PathLike
from firth.data.readers.authors import pan12_problem, read_authored, read_documents
from firth.data.readers.manuscripts import Document
from firth.data.readers.texts import as_rows
from firth.data.spellings import Label
from firth.data.types import Source
from firth.job.blocks import Block, TextTable, paragraphs, percent
from firth.job.results import Batch, Cells
from firth.job.verbs import (
    Evaluate,
    Job,
    Output,
    Route,
    Shortcut,
    report_option,
    table_with,
    top_option,
)


@displayed
@dataclass(frozen=True)
class Attributed:
    label: Label | None  # None for none of these, or if there is no evidence
    probability: float
    verdict: str  # in plain words
    firm: bool  # whether the verdict gives `label` as its answer, and not only as the likeliest
    probabilities: dict[str, float]
    top: list[Ranked]
    words: int
    error_rate: float | None  # on the held-out texts nearest to this one's length
    evidence: bool
    warnings: list[str]
    measured: Facts | None  # that rate's interval, and what it was measured on


def _open_option() -> bool | None:
    return option(None, "Allow none of these authors.  [default: as trained]")


class TrainAttribution(TrainOnAuthors):
    def conclusion(self, saved: str, facts: Facts) -> list[Block]:
        return [f"{saved}: {counted(len(facts['classes']), 'author')}.", self.held_out(facts)]

    @staticmethod
    def held_out(facts: Facts) -> str:
        return held_out_line(facts["held_out"], "document", "guessing")


class _OfDocuments(Route[Attribution]):
    open: bool | None = _open_option()
    known: str | os.PathLike | None = option(
        None,
        "The texts that the model was trained on, for a report to quote.",
        metavar="PATH",
        served=False,
    )

    def accept(self, model: Attribution, texts: Source) -> list[Document]:
        return [as_document(text, i) for i, text in enumerate(as_rows(texts, "texts"))]


class PredictAuthor(_OfDocuments, PredictAuthors[Attribution, Attributed]):
    """Attribute each file, file of a folder or row of a table; or standard input, as one text."""

    top_k: int = top_option(3, "Authors to list for each text.")

    reads = table_with("problem", "text", "id")

    def inputs(self, data: Dataset) -> list[Document]:
        return read_documents(data)

    def names(self, inputs: Sequence[Document]) -> Cells:
        if all(document.id is not None for document in inputs):
            return {"id": [document.id for document in inputs]}
        role = "path" if any(document.path for document in inputs) else "name"
        return {role: [document.name for document in inputs]}

    def answer(self, model: Attribution, inputs: Sequence[Document]) -> list[Attributed]:
        model = model._with_texts(self.known)
        scored, doubts = model._examine(inputs, self.open)
        if self.report:
            self.write_report(attribution_cases(model, inputs, scored, doubts))
        labels, names, results = [*model._labels.values, None], [*model._names, NONE], []
        for i, row in enumerate(scored.probabilities.tolist()):
            ranked = np.argsort(-scored.probabilities[i], kind="stable")[: self.top_k]
            top = [Ranked(labels[author], row[author]) for author in ranked]
            words, evidence = int(scored.words[i]), bool(scored.evidence[i])
            measured, said = model._measured_at(words), verdict(model, scored, i, doubts[i])
            results.append(
                Attributed(
                    label=top[0].label if evidence else None,
                    probability=top[0].probability,
                    verdict=said.text,
                    firm=said.firm,
                    probabilities=dict(zip(names, row, strict=False)),
                    top=top,
                    words=words,
                    error_rate=own_error_rate(model, scored, i),
                    evidence=evidence,
                    warnings=list(doubts[i].values()),
                    measured=measured,
                )
            )
        return results

    def cells(self, result: Attributed) -> Facts:
        return {
            "label": NONE if result.label is None and result.evidence else result.label,
            "probability": round(result.probability, 6),
            "firm": result.firm,
            "words": result.words,
            "error_rate": result.error_rate and round(result.error_rate, 4),
            "note": " ".join(result.warnings),
        }

    def echo(self, given: Document) -> Facts:
        return {}


class Attribute(PredictAuthor, Shortcut[Attribution, Attributed]):
    """Say which of the KNOWN authors wrote each QUESTIONED text, and how sure that is.

    KNOWN is a folder for each author, a folder of Author_Title.txt or PAN12 files, or a table of
    text and author. A document is a txt, docx or PDF file, or a row of a table.
    """

    known: ClassVar[None] = None  # type: ignore[misc]  # they are its first argument

    usage, reads, distributed = "KNOWN QUESTIONED...", TrainOnAuthors.reads, False
    trains, model_options = (
        Attribution,
        ("method", "view", "segment", "max_segments", "open", "epochs"),
    )

    def run(self, options: Facts, data: Dataset) -> Batch[Attributed]:
        questioned = Dataset(data.paths[1:], replace(data.layout, label=None, group=None))
        return self.decide(
            options, Dataset(data.paths[:1], data.layout), read_documents(questioned)
        )

    def decide(self, options: Facts, known: Dataset, asked: list[Document]) -> Batch[Attributed]:
        model, batch = Attribution(**options), self.batch(asked)
        problem = known.layout.problem or pan12_problem([document.name for document in asked])
        documents = read_authored(Dataset(known.paths, replace(known.layout, problem=problem)))
        batch.results = self.answer(model.fit(without_questioned(documents, asked, 2)), asked)
        return batch

    def blocks(self, batch: Batch[Attributed]) -> list[Block]:
        names = [document.name for document in batch.inputs]
        if len(names) <= IN_PROSE:
            return paragraphs(*map(_prose, names, batch.results))
        header = ["text", "likeliest", "probability", "firm", "words", "error rate", "then"]
        return [TextTable(header, list(map(_row, names, batch.results)), "<<><>>")]


def attribute(
    known: PathLike | Dataset,
    questioned: PathLike | Dataset | Sequence[str | Path],
    *,
    top_k: int = 3,
    report: PathLike | None = None,
    **options: Any,
) -> list[Attributed]:
    """Say which known author wrote each questioned text. The options are `Attribution`'s.

    A questioned file that is also among the known ones is left out of those.
    """
    if (authors := as_dataset(known)) is None:
        raise FirthError("Give the known texts as a path. For lists, use `Attribution().fit`.")
    verb = Attribute(top_k=top_k, report=report)
    verb.check([*authors.paths, *getattr(as_dataset(questioned), "paths", ())])
    return verb.decide(options, authors, as_documents(questioned)).results


def _ranking(result: Attributed) -> list[tuple[object, str]]:
    return [(NONE if label is None else label, percent(p)) for label, p in result.top]


def _prose(name: str, result: Attributed) -> list[Block]:
    blocks: list[Block] = [f"{name} ({counted(result.words, 'word')})", result.verdict]
    if result.evidence:
        blocks.append(TextTable(None, [("", *row) for row in _ranking(result)], "<<>"))
        blocks.append(
            measured_line(result.measured, NONE in result.probabilities, result.label is None)
        )
    return blocks


def _row(name: str, result: Attributed) -> tuple[object, ...]:
    first, *rest = _ranking(result) if result.evidence else [("-", "-")]
    others = ", ".join(f"{author} {probability}" for author, probability in rest)
    firm = "yes" if result.firm else "no"
    return name, *first, firm, f"{result.words:,}", percent(result.error_rate), others


class EvaluateAttribution(Evaluate[Attribution]):
    """Score an attribution model on texts with known authors, in any layout that it trains on."""

    report: Output = report_option("Also write the figures as a page.")
    open: bool | None = _open_option()

    reads = table_with("problem", "text", "label")

    def blocks(self, figures: Facts) -> list[Block]:
        return figure_blocks(figures)


class ExplainAuthor(_OfDocuments, ExplainCases[Attribution]):
    """Give the evidence for who wrote TEXT: a file, the text itself, or - for standard input."""

    contrast: tuple[str, ...] = option(
        (),
        "Give the features between these two authors, not the likeliest.",
        metavar="A B",
        arity=2,
    )

    def inputs(self, arguments: Dataset) -> list[Document]:
        words = list(map(str, arguments.paths))
        named = words == [files.STDIN] or any(map(os.path.exists, words))
        if named or len(" ".join(words).split()) < 2:
            return read_documents(arguments)
        return [Document.of("The text", " ".join(words))]

    def cases(self, model: Attribution, inputs: Sequence[Document]) -> list[Case]:
        model = model._with_texts(self.known)
        return attribution_cases(model, inputs, *model._examine(inputs, self.open), self.contrast)


JOB = Job(TrainAttribution, PredictAuthor, EvaluateAttribution, ExplainAuthor, view=VIEW)
