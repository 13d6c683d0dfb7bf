"""The job of a tagger."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Any, Literal

from firth.core.errors import FirthError, counted, flag
from firth.core.model import Facts, Model
from firth.core.options import option
from firth.data.dataset import Dataset
from firth.data.io import files
from firth.data.io.decoding import read_text
from firth.data.io.files import PathLike
from firth.data.readers.sentences import Sentence
from firth.data.readers.texts import as_rows
from firth.data.types import Source
from firth.encode.search import SimilarWords
from firth.job.blocks import (
    Block,
    TextTable,
    class_table,
    confusion_table,
    kept_epoch,
    paragraphs,
    percent,
    with_interval,
)
from firth.job.escaping import safe
from firth.job.outputs import results_table
from firth.job.results import SEPARATORS, Batch, text_file
from firth.job.verbs import (
    Evaluate,
    Explain,
    Job,
    Output,
    Predict,
    Train,
    output_option,
    report_option,
    table_with,
)
from firth.tag.commands.compare import CompareTaggers
from firth.tag.commands.suggest import SuggestSentences
from firth.tag.reading import runs_to_redact, runs_to_tag
from firth.tag.redaction.tables import (
    RedactedRows,
    check_copy,
    delimited,
    is_plain,
    records_of,
    redacted_rows,
    separator_of,
    write_copy,
)
from firth.tag.results import Entity, Redacted, TagExplanation, Tagged
from firth.tag.tagger import Tagger


def _suspects_option() -> Output:
    return option(
        None, "Write the likely mistakes in the tags, the likeliest first.", metavar="FILE"
    )


class TrainTagger(Train):
    unlabelled: Dataset | None = option(
        None, "For student: texts like those to come, for the teacher to tag."
    )
    suspects: Output = _suspects_option()

    reads = table_with("text", "label", "tag_names")

    def fit(self, model: type[Model], options: Facts, data: Dataset, **more: Any) -> Model:
        more |= {"unlabelled": self.unlabelled, "suspects": self.suspects}
        return super().fit(model, options, data, **more)

    def summary(self, saved: str, facts: Facts) -> list[Block]:
        scheme = f", as {facts['scheme']} spans" if facts["scheme"] else ""
        size = counted(len(facts["tags"]), "tag")
        return [f"{saved}: {size}{scheme}.", self.held_out(facts), *kept_epoch(facts)]

    @staticmethod
    def held_out(facts: Facts) -> str:
        if (figures := facts["held_out"]) is None:
            if facts.get("imported"):
                return (
                    "No held-out score: it was trained elsewhere. Score it with `firth evaluate`."
                )
            if facts.get("teacher_saw_held_out"):
                return "No held-out score: the teacher was trained on these sentences."
            return "No held-out score: too few sentences."
        if "agreement" in figures:
            return (
                f"Agreement with the teacher {percent(figures['agreement'])} on "
                f"{counted(figures['sentences'], 'held-out sentence')}. To learn how good it is, "
                "evaluate it on tagged ones."
            )
        spans = f"span F1 {percent(figures['f1'])}, " if "f1" in figures else ""
        line = (
            f"Held-out {spans}accuracy {percent(figures['accuracy'])} on "
            f"{counted(figures['tokens'], 'word')}"
        )
        if figures["unknown_accuracy"] is not None:
            line += f"; {percent(figures['unknown_accuracy'])} on unknown ones"
        if given := figures.get("answered"):
            line += (
                f". It gives entities from a probability of {given['min_probability']:.3g}, with "
                f"precision {percent(given['precision'])} and recall {percent(given['recall'])} on "
                f"{counted(given['spans'], 'held-out span')}"
            )
        return f"{line}."


@dataclass
class _Sentences(Batch[Tagged]):
    sentences: list[Sentence] = field(default_factory=list)  # of a file that is written back


class Tag(Predict[Tagger, Any]):
    """Tag CoNLL files, which come back with their tags filled in; or raw text, as word/TAG.

    With --redact, a table, lines or a folder come back with placeholders for the entities.
    """

    output: Output = output_option("Write here; .csv and .jsonl get a row for each text.")
    redact: bool = option(
        False, "Replace entities, addresses, and phone and card numbers, as by [PER_1]."
    )
    min_probability: float = option(
        0,
        "Leave out entities that are less sure than this; in redacting, words less likely to be in "
        "one.",
        least=0,
        most=1,
        metavar="P",
    )
    format: Literal["conll", "tokens", "text"] | None = option(
        None, "A word on each line; a sentence on each, split at spaces; or raw text.", served=False
    )
    append: bool = option(
        False, "Add a column and keep the file's own tags, for conlleval.", served=False
    )

    reads = table_with("texts", "label", "tag_names", "id")
    _titled = False  # whether a redacted table's header has been printed

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.redact and self.append:
            raise FirthError(f"{flag('redact', True)} writes no tags. Leave out {flag('append')}.")

    def check(self, inputs: Sequence[PathLike]) -> None:
        if self.redact and self.output:
            check_copy(self.output, inputs)
        else:
            super().check(inputs)

    @property
    def tabular(self) -> bool:
        return False

    @classmethod
    def text_type(cls, model: Tagger) -> object:
        return str | list[str]

    def accept(self, model: Tagger, texts: Source) -> Sequence[Any]:
        return as_rows(texts, "texts")

    def read(self, model: Tagger, data: Dataset) -> Iterator[Batch[Tagged]]:
        if data.layout.more:
            raise FirthError(f"Only redacting reads several columns. Give one {flag('text')}.")
        for run in runs_to_tag(model._remembering(data), model._tagset.tags, self.format):
            yield _Sentences(run.table, run.columns, run.inputs, sentences=run.sentences)

    def batches(self, model: Tagger, data: Dataset) -> Iterator[Batch[Any]]:
        if not self.redact:
            return super().batches(model, data)
        runs = runs_to_redact(model._remembering(data), model._tagset.tags, self.format)
        return redacted_rows(runs, data, model._redactor(self.min_probability or None))

    def answer(self, model: Tagger, inputs: Sequence[Any]) -> list[Any]:
        if not self.redact:
            return model.tag(inputs, min_probability=self.min_probability)
        redactor = model._redactor(self.min_probability or None)
        return [own for (own,) in redactor.documents([[text] for text in inputs])]

    def record(self, result: Tagged | Redacted) -> Facts:
        return {key: value for key, value in super().record(result).items() if key[0] != "_"}

    def echo(self, given: Any) -> Facts:
        return {} if self.redact else super().echo(given)

    def cells(self, result: Tagged) -> Facts:
        return {"tagged": " ".join(map("{}/{}".format, result.words, result.tags))}

    def lines(self, batch: Batch[Any]) -> Iterator[str]:
        given = self._redacted(batch) if isinstance(batch, RedactedRows) else self._as_given(batch)
        return ("\t".join(map(safe, line.split("\t"))) for line in given)

    def _redacted(self, batch: RedactedRows) -> Iterable[str]:
        if is_plain(batch):
            return batch.inputs
        if batch.table.format.startswith("JSON"):
            return (json.dumps(row, ensure_ascii=False) for row in records_of(batch.table))
        rows = delimited([batch], separator_of(batch.table), header=not self._titled)
        self._titled = True
        return (line for row in rows for line in re.split(r"\r?\n", row))

    def json_lines(self, batch: Batch[Any]) -> Iterator[str]:
        records = list(map(self.record, batch.results))
        for record, given in zip(records, batch.inputs, strict=True):
            if not isinstance(given, str):  # its words came split, so they lie in no text
                del record["offsets"]
        return batch.json_lines(records)

    def write(self, batches: Iterable[Batch[Any]], path: PathLike) -> int:
        if self.redact:
            copies = [batch for batch in batches if isinstance(batch, RedactedRows)]
            write_copy(copies, path, self.json_lines)
            return sum(len(batch.results) for batch in copies)
        rest = iter(batches)
        first, suffix = list(islice(rest, 1)), files.suffix(path)
        tabbed = any(s.form and s.form.separator == "\t" for b in first for s in _sentences(b))
        if suffix in SEPARATORS and not (tabbed and suffix == ".tsv"):
            return super().write(chain(first, rest), path)
        count = 0
        with text_file(path, results_table(())) as file:
            for batch in chain(first, rest):
                file.writelines(f"{line}\n" for line in self._as_given(batch))
                count += len(batch.results)
        return count

    def _as_given(self, batch: Batch[Tagged]) -> Iterator[str]:
        """The lines in the input's own format."""
        if not _sentences(batch):
            yield from (self.cells(result)["tagged"] for result in batch.results)
        results = iter(batch.results)
        for sentence in _sentences(batch):
            tags = next(results).tags if sentence.words or not sentence.form else []
            if sentence.form:
                yield from sentence.retagged(tags, append=self.append)
            else:
                yield json.dumps({"words": sentence.words, "tags": tags})


def _sentences(batch: Batch[Tagged]) -> list[Sentence]:
    return batch.sentences if isinstance(batch, _Sentences) else []


class EvaluateTagger(Evaluate[Tagger]):
    """Score a tagger: accuracy on known and unknown words, and span F1 as conlleval has it."""

    report: Output = report_option("Also write the figures as a page.")
    min_probability: float = option(
        0, "Leave out entities that are less sure than this.", least=0, most=1, metavar="P"
    )
    suspects: Output = _suspects_option()

    reads = TrainTagger.reads

    def blocks(self, figures: Facts) -> list[Block]:
        lines = [
            ("words", f"{figures['tokens']:,}"),
            ("accuracy", with_interval(figures)),
            ("commonest tag", percent(figures["baseline"])),
        ]
        if (unknown := figures["unknown_tokens"]) is not None:
            lines[0] = "words", f"{figures['tokens']:,}, of which {unknown:,} unknown"
            lines[2:2] = [
                (f"on {x} words", percent(figures[f"{x}_accuracy"])) for x in ("known", "unknown")
            ]
        table = class_table(figures["classes"], "tag", "tokens")
        if "entities" in figures:
            table = class_table(figures["entities"], "kind", "spans")
            for name in ("precision", "recall", "F1"):
                lines.append((f"span {name}", f"{figures[name.lower()]:.2%}"))
            lines.append(("calibration error", f"{figures['calibration_error']:.3f}"))
            counts = (f"{count:,} {fault}" for fault, count in figures["mistakes"].items())
            lines.append(("mistakes", ", ".join(counts)))
        confusions = confusion_table(figures["confusions"], "tag", "tokens")
        return paragraphs([TextTable(None, lines)], [table], confusions, _redaction(figures))


def _redaction(figures: Facts) -> list[Block]:
    if not (shares := figures.get("redaction")):
        return []
    left, lost = percent(shares["entity_words_left"]), percent(shares["other_words_lost"])
    rows = [(x["label"], percent(x["left"]), f"{x['words']:,}") for x in shares["kinds"]]
    line = f"Redacting would leave {left} of the entities' words, and lose {lost} of the others."
    return [line, TextTable(["kind", "left", "words"], rows, "<>>")]


class ExplainTags(Explain[Tagger, TagExplanation]):
    """Mark the entities of TEXT, each with its probability, and list the spans passed over.

    A TEXT of - is read from standard input. Tags that mark no spans are given for each word.
    """

    @classmethod
    def text_type(cls, model: Tagger) -> object:
        return str | list[str]

    def respond(self, model: Tagger, texts: list[Any]) -> list[Facts]:
        return [self.record(model.explain(text)) for text in texts]

    def run(self, model: Tagger, arguments: Dataset) -> list[TagExplanation]:
        text = " ".join(map(str, arguments.paths))
        explanation = model.explain(read_text(text).rstrip() if text == files.STDIN else text)
        if self.report:
            explanation.report(self.report)
        return [explanation]

    def blocks(self, result: TagExplanation) -> list[Block]:
        def table(title: str, entities: list[Entity]) -> list[Block]:
            rows = [(x.text, x.label, percent(x.probability)) for x in entities]
            return [TextTable([title, "tag", "probability"], rows, "<<>")] if rows else []

        text = "".join(f"[{part} {x.label}]" if x else part for part, x in result.pieces())
        found = table("found", result.entities) or ["No entities."]
        return paragraphs(text.splitlines(), found, table("passed over", result.passed_over))


JOB = Job(
    TrainTagger,
    Tag,
    EvaluateTagger,
    ExplainTags,
    suggest=SuggestSentences,
    compare=CompareTaggers,
    similar=SimilarWords,
    view=Path(__file__).with_name("view.js"),
)
