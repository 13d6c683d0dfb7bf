"""The job of a tagger."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Any, Literal

import numpy as np

from firth.core.errors import counted
from firth.core.model import Facts
from firth.core.options import option
from firth.data.dataset import Dataset
from firth.data.io import files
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
from firth.job.comparing import Answers, Paired
from firth.job.escaping import safe
from firth.job.outputs import results_table
from firth.job.results import SEPARATORS, Batch, text_file
from firth.job.verbs import (
    Evaluate,
    Job,
    Output,
    Predict,
    Train,
    output_option,
    report_option,
    table_with,
)
from firth.metrics.spans import spans_of
from firth.tag.reading import read_tagged, runs_to_tag
from firth.tag.tagger import Tagged, Tagger


class TrainTagger(Train):
    reads = table_with("text", "label", "tag_names")

    def summary(self, saved: str, facts: Facts) -> list[Block]:
        scheme = f", as {facts['scheme']} spans" if facts["scheme"] else ""
        size = counted(len(facts["tags"]), "tag")
        return [f"{saved}: {size}{scheme}.", self.held_out(facts), *kept_epoch(facts)]

    @staticmethod
    def held_out(facts: Facts) -> str:
        if facts.get("imported"):
            return "No held-out score: it was trained elsewhere. Score it with `firth evaluate`."
        if (figures := facts["held_out"]) is None:
            return "No held-out score: too few sentences."
        spans = f"span F1 {percent(figures['f1'])}, " if "f1" in figures else ""
        return (
            f"Held-out {spans}accuracy {percent(figures['accuracy'])} on "
            f"{counted(figures['tokens'], 'word')}; {percent(figures['unknown_accuracy'])} on "
            "unknown ones."
        )


@dataclass
class _Sentences(Batch[Tagged]):
    sentences: list[Sentence] = field(default_factory=list)  # of a file that is written back


class Tag(Predict[Tagger, Tagged]):
    """Tag CoNLL files, which come back with their tags filled in; or raw text, as word/TAG."""

    output: Output = output_option("Write here; .csv and .jsonl get a row for each text.")
    format: Literal["conll", "tokens", "text"] | None = option(
        None, "A word on each line; a sentence on each, split at spaces; or raw text.", served=False
    )
    append: bool = option(
        False, "Add a column and keep the file's own tags, for conlleval.", served=False
    )

    reads = table_with("text", "label", "tag_names", "id")

    @property
    def tabular(self) -> bool:
        return False

    @classmethod
    def text_type(cls, model: Tagger) -> object:
        return str | list[str]

    def accept(self, model: Tagger, texts: Source) -> Sequence[Any]:
        return as_rows(texts, "texts")

    def read(self, model: Tagger, data: Dataset) -> Iterator[Batch[Tagged]]:
        for run in runs_to_tag(model._remembering(data), model._tagset.tags, self.format):
            yield _Sentences(run.table, run.columns, run.inputs, sentences=run.sentences)

    def answer(self, model: Tagger, inputs: Sequence[Any]) -> list[Tagged]:
        return model.tag(inputs)

    def cells(self, result: Tagged) -> Facts:
        return {"tagged": " ".join(map("{}/{}".format, result.words, result.tags))}

    def lines(self, batch: Batch[Tagged]) -> Iterator[str]:
        return ("\t".join(map(safe, line.split("\t"))) for line in self._as_given(batch))

    def json_lines(self, batch: Batch[Tagged]) -> Iterator[str]:
        records = list(map(self.record, batch.results))
        for record, given in zip(records, batch.inputs, strict=True):
            if not isinstance(given, str):  # its words came split, so they lie in no text
                del record["offsets"]
        return batch.json_lines(records)

    def write(self, batches: Iterable[Batch[Tagged]], path: PathLike) -> int:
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
        confusions = confusion_table(figures["confusions"], "tag", "tokens")
        return paragraphs([TextTable(None, lines)], [table], confusions)


class CompareTaggers(Paired[Tagger]):
    """Score several taggers by the sentences that they get right, and test each difference."""

    reads, measure_name = TrainTagger.reads, "sentences right"

    def _answers(self, model: Tagger, data: Dataset) -> Answers:
        sentences = [one for one in read_tagged(model._remembering(data)) if one.words]
        words, has_spans = [one.words for one in sentences], bool(model._tagset.scheme)
        truth, given = (
            [_in_any_scheme(*row, has_spans) for row in zip(words, tags, strict=True)]
            for tags in (model._matched([one.tags for one in sentences]), model.predict(words))
        )
        places = [f"{data}, sentence {number:,}" for number in range(1, len(words) + 1)]
        right = np.array([a == b for a, b in zip(truth, given, strict=True)], float)
        return Answers(
            list(map(" ".join, words)), places, truth, given, right, np.zeros(len(right))
        )


def _in_any_scheme(words: list[str], tags: list[str], has_spans: bool) -> str:
    if not has_spans:
        return " ".join(tags)
    return ", ".join(f"{' '.join(words[a:b])}/{kind}" for kind, a, b in spans_of(tags))


JOB = Job(
    TrainTagger,
    Tag,
    EvaluateTagger,
    compare=CompareTaggers,
    similar=SimilarWords,
    view=Path(__file__).with_name("view.js"),
)
