"""Training a tagger, tagging with it, and scoring it."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import click

from firth.answers import tagged
from firth.cli.common import (
    Shared,
    check_output,
    layout_flags,
    stacked,
    take_layout,
    with_cluster,
    with_shared_flags,
)
from firth.cli.predicting import (
    checked_streams,
    invite_typing,
    model_and_inputs,
)
from firth.cli.results import Batch, report_saved, results
from firth.cli.summary import held_out_line, kept_line
from firth.cli.terminal import percent, safe, show, show_json, show_table, write
from firth.cli.training import CHECKPOINT_FLAGS, Request, Training, checkpointing
from firth.core import progress, workers
from firth.core.errors import counted
from firth.core.output import replacing
from firth.data import conll, files, tables
from firth.data.columns import Columns, Layout, find_columns
from firth.data.decoding import Text
from firth.data.examples import texts_of
from firth.data.grid import Table
from firth.data.texts import Dataset

_BATCH = 4096  # sentences

_column_flags = stacked(
    click.option("--text", metavar="COLUMN", help="The column of words.  [default: the first]"),
    click.option(
        "--label", metavar="COLUMN", help="The column of tags.  [default: the last, or upos]"
    ),
    click.option("--encoding", metavar="NAME", help="The file's encoding, if it is not UTF-8."),
)


def _fit(request: Request) -> Any:
    model, layout = request.cls(**request.options), take_layout(request.flags)
    sentences = conll.read_tagged(Dataset(request.data, layout))
    form = sentences[0].form
    columns = form.columns if form else {}
    found = f" (words: column {columns['text']}, tags: column {columns['label']})" if form else ""
    progress.note(f"{counted(len(sentences), 'sentence')} read{found}")
    with checkpointing(request) as checkpoint:
        model.fit([s.words for s in sentences], [s.tags for s in sentences], **checkpoint)
        model._facts["columns"] = columns
        model.save(request.output)
    return model


def _show_trained(saved: str, facts: dict[str, Any]) -> None:
    scheme = f", as {facts['scheme']} spans" if facts["scheme"] else ""
    show(
        f"{saved}: {counted(len(facts['tags']), 'tag')}{scheme}.", held_out_line(facts["held_out"])
    )
    if "history" in facts:
        show(kept_line(facts))


TRAINING = Training(lambda _: [*CHECKPOINT_FLAGS, _column_flags], _fit, _show_trained)


@click.command()
@model_and_inputs
@click.option(
    "--output",
    "-o",
    metavar="FILE",
    help="Write here; .csv and .jsonl get a row for each text.",
)
@click.option(
    "--format",
    "form",
    type=click.Choice(["conll", "tokens", "text"]),
    help="A word on each line; a sentence on each, split at spaces; or raw text.",
)
@click.option(
    "--append", is_flag=True, help="Add a column and keep the file's own tags, for conlleval."
)
@click.option("--label", metavar="COLUMN", help="The column of tags to replace.")
@layout_flags("text", "id")
@with_shared_flags
@with_cluster
def predict(
    shared: Shared,
    file: str,
    inputs: tuple[str, ...],
    output: str | None,
    form: str | None,
    append: bool,
    **flags: Any,
) -> None:
    """Tag CoNLL files, which come back with their tags filled in; or raw text, as word/TAG."""
    inputs, output = checked_streams(file, inputs, output)
    model, count = shared.load(file), 0
    layout = replace(take_layout(flags), remembered=model.describe()["columns"])
    invite_typing(inputs)
    read = chain.from_iterable(_read(model, path, layout, form) for path in inputs)
    runs = (
        (Batch(table, columns, answers, _flat), sentences)
        for (table, columns, sentences), answers in workers.results(tagged, model, read)
    )
    first = list(islice(runs, 1))
    tabbed = any(s.form and s.form.separator == "\t" for _, found in first for s in found)
    sheets = {".csv", ".tsv", ".jsonl", ".ndjson"} - ({".tsv"} if tabbed else set())
    as_rows = files.suffix(output) in sheets if output else shared.json
    with _writer(output, as_rows, append) as put:
        for batch, sentences in chain(first, runs):
            put(batch, sentences)
            count += len(batch.table.rows)
    report_saved(output, count, shared.json)


Sentences = list[conll.Sentence]
# Rows; for a CoNLL file, the sentences that they stand for; and the texts or words to tag.
Run = tuple[tuple[Table, Columns, Sentences], list[Any]]


def _read(model: Any, path: str, layout: Layout, form: str | None) -> Iterator[Run]:
    def of_texts(runs: Iterable[Table]) -> Iterator[Run]:
        columns = None
        for run in runs:
            columns = columns or find_columns(
                run, replace(layout, label=None, remembered={}), False
            )
            texts = texts_of(run, columns)
            yield (
                (run, columns, []),
                [text.split() for text in texts] if form == "tokens" else texts,
            )

    if Path(path).is_dir():
        yield from of_texts(tables.read_runs(path, layout.dialect))
        return
    with files.only_file(path) as file:
        text = None if file.container else file.text(layout.encoding)
        if text is None or (sentences := _sentences(model, text, layout, form)) is None:
            plain = replace(layout.dialect, separator="") if form else layout.dialect
            yield from of_texts(tables.runs_of(file, plain, or_lines=not layout.text, text=text))
            return
        while run := list(islice(sentences, _BATCH)):
            words = [sentence.words for sentence in run if sentence.words or not sentence.form]
            table = Table(text.name, "sentences", ["text"], [[" ".join(w)] for w in words], [])
            yield (table, Columns(0, [], None, {}), run), words


def _sentences(
    model: Any, text: Text, layout: Layout, form: str | None
) -> Iterator[conll.Sentence] | None:
    if not form and conll.has_words(text):
        return conll.json_sentences(text, layout)
    tags = model.describe()["tags"]
    if form == "conll" or (not form and conll.is_columns(text, tags)):
        return conll.sentences_in(text, conll.form_to_tag(text, layout, tags))
    return None


def _flat(answers: dict[str, list[Any]]) -> dict[str, list[Any]]:
    rows = zip(answers["words"], answers["tags"], strict=True)
    return {"tagged": [" ".join(map("{}/{}".format, words, tags)) for words, tags in rows]}


@contextmanager
def _writer(
    output: str | None, as_rows: bool, append: bool
) -> Iterator[Callable[[Batch, Sentences], None]]:
    def lines(batch: Batch, sentences: Sentences) -> Iterator[str]:
        if not sentences:
            yield from _flat(batch.answers)["tagged"]
        found = iter(batch.answers["tags"])
        for sentence in sentences:
            tags = next(found) if sentence.words or not sentence.form else []
            if sentence.form:
                yield from sentence.retagged(tags, append=append)
            else:
                yield json.dumps({"words": sentence.words, "tags": tags})

    if as_rows:
        with results(output, True, print) as put:
            yield lambda batch, _: put(batch) if batch.table.rows else None
    elif output:
        with (
            replacing(output) as draft,
            draft.open("w", encoding="utf-8", errors="backslashreplace") as file,
        ):
            yield lambda *found: file.writelines(f"{line}\n" for line in lines(*found))
    else:
        yield lambda *found: write("\t".join(map(safe, line.split("\t"))) for line in lines(*found))


@click.command()
@click.argument("file")
@click.argument("data", nargs=-1, required=True)
@click.option("--report", metavar="X.html", help="Also write the figures as a page.")
@_column_flags
@with_shared_flags
def evaluate(
    shared: Shared, file: str, data: tuple[str, ...], report: str | None, **flags: Any
) -> None:
    """Score a tagger: accuracy on known and unknown words, and span F1 as conlleval has it."""
    check_output(report, [file, *data])
    model = shared.load(file)
    figures = model.evaluate(Dataset(data, take_layout(flags)), report=report)
    if shared.json:
        show_json(figures)
        return
    low, high = map(percent, figures["interval"])
    lines = [
        ("words", f"{figures['tokens']:,}, of which {figures['unknown_tokens']:,} unknown"),
        ("accuracy", f"{percent(figures['accuracy'])} (95% interval {low} to {high})"),
        ("on known words", percent(figures["known_accuracy"])),
        ("on unknown words", percent(figures["unknown_accuracy"])),
        ("commonest tag", percent(figures["baseline"])),
    ]
    measures, spans = ("precision", "recall", "f1"), "entities" in figures
    lines += [(f"span {m.replace('f1', 'F1')}", f"{figures[m]:.2%}") for m in measures if spans]
    show_table(None, lines)
    show("")
    unit = "spans" if spans else "tokens"
    rows = [
        (row["label"], *(percent(row[name]) for name in measures), f"{row[unit]:,}")
        for row in figures["entities" if spans else "classes"]
    ]
    show_table(["kind" if spans else "tag", "precision", "recall", "F1", unit], rows, "<>>>>")
    if figures["confusions"]:
        show("")
        rows = [tuple(row.values()) for row in figures["confusions"]]
        show_table(["tag", "mistaken for", "tokens"], rows, "<<>")
