"""`firth attribute`; and `train`, `predict`, `evaluate` and `explain` for an attribution model."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import click

from firth.answers import Cells, attributed
from firth.authorship.attribution import Attribution
from firth.authorship.attribution_case import attribution_cases
from firth.authorship.documents import NONE
from firth.cli import authorship
from firth.cli.authorship import measured_line, problem_flag, report_flag
from firth.cli.common import (
    Shared,
    layout_flags,
    take_layout,
    top_flag,
    with_cluster,
    with_shared_flags,
)
from firth.cli.evaluate import show_figures
from firth.cli.predicting import (
    answered_documents,
    model_and_inputs,
    output_flag,
)
from firth.cli.summary import held_out_line
from firth.cli.terminal import percent, show, show_json, show_table
from firth.cli.training import Request, Training
from firth.core.errors import counted
from firth.data import files
from firth.data.authors import pan12_problem, read_authored, read_documents
from firth.data.manuscripts import Document
from firth.data.texts import Dataset

_IN_PROSE = 3  # more texts than this get a table
_OPTIONS = "method", "view", "segment", "max_segments", "open", "epochs"

_open_flag = click.option(
    "--open/--no-open", default=None, help="Allow none of these authors.  [default: as trained]"
)


def _train(model: Attribution, known: list[Document]) -> Attribution:
    authorship.note_read(known, "known document")
    return model.fit(known)


def _fit(request: Request) -> Attribution:
    model, source = (
        request.cls(**request.options),
        Dataset(request.data, take_layout(request.flags)),
    )
    _train(model, read_authored(source, request.flags["problem"])).save(request.output)
    return model


def _show_training(saved: str, facts: dict[str, Any]) -> None:
    authorship.show_shares(facts)
    line = held_out_line(facts["held_out"]).replace(" rows", " documents")
    show(
        f"{saved}: {counted(len(facts['classes']), 'author')}.",
        line.replace("majority baseline", "guessing"),
    )


TRAINING = Training(
    lambda _: [problem_flag, layout_flags("text", "label", "group")], _fit, _show_training
)


@click.command()
@click.argument("known")
@click.argument("questioned", nargs=-1, required=True)
@report_flag
@output_flag
@top_flag(3, "Authors to list for each text.")
@authorship.option_flags(Attribution, *_OPTIONS)
@problem_flag
@layout_flags("text", "label", "group")
@with_shared_flags
def attribute(
    shared: Shared,
    known: str,
    questioned: tuple[str, ...],
    report: str | None,
    output: str | None,
    top_k: int,
    problem: str | None,
    **flags: Any,
) -> None:
    """Say which of the KNOWN authors wrote each QUESTIONED text, and how sure that is.

    KNOWN is a folder for each author, a folder of Author_Title.txt or PAN12 files, or a table of
    text and author. A document is a txt, docx or PDF file, or a row of a table.
    """
    authorship.check_outputs(output, report, [known, *questioned])
    layout, model = take_layout(flags), authorship.untrained(Attribution, shared, flags)
    documents = read_documents(
        Dataset(questioned, replace(layout, label=None, group=None)), problem
    )
    authorship.check_cases(report, len(documents))
    problem = problem or pan12_problem([document.name for document in documents])
    _train(model, authorship.apart(read_authored(Dataset([known], layout), problem), documents, 2))
    answers = _answers(model, documents, top_k, None, report)
    if output or shared.json:
        authorship.put_rows(shared, output, _names(documents), answers, _flat)
    elif len(documents) > _IN_PROSE:
        _show_table(documents, answers)
    else:
        _show_prose(model, documents, answers)


@click.command()
@model_and_inputs
@report_flag
@output_flag
@top_flag(3, "Authors to list for each text, in JSON.")
@_open_flag
@problem_flag
@layout_flags("text", "id")
@with_shared_flags
@with_cluster
def predict(
    shared: Shared,
    file: str,
    inputs: tuple[str, ...],
    report: str | None,
    output: str | None,
    top_k: int,
    open: bool | None,
    problem: str | None,
    **flags: Any,
) -> None:
    """Attribute each file, file of a folder or row of a table; or standard input, as one text."""
    authorship.check_outputs(output, report, [file, *inputs])
    model = shared.load(file)
    documents = read_documents(Dataset(inputs or [files.STDIN], take_layout(flags)), problem)
    authorship.check_cases(report, len(documents))
    ask = partial(_answers, k=top_k, open=open, report=report)
    answers = answered_documents(model, ask, documents)
    authorship.put_rows(shared, output, _names(documents), answers, _flat)


@click.command()
@click.argument("file")
@click.argument("data", nargs=-1, required=True)
@click.option("--report", metavar="X.html", help="Also write the figures as a page.")
@_open_flag
@problem_flag
@layout_flags("text", "label")
@with_shared_flags
def evaluate(
    shared: Shared,
    file: str,
    data: tuple[str, ...],
    report: str | None,
    open: bool | None,
    problem: str | None,
    **flags: Any,
) -> None:
    """Score an attribution model on texts with known authors, in any layout that it trains on."""
    authorship.check_outputs(None, report, [file, *data])
    model = shared.load(file)
    documents = read_authored(Dataset(data, take_layout(flags)), problem, tested=model._names)
    (show_json if shared.json else show_figures)(
        model.evaluate(documents, open=open, report=report)
    )


@click.command()
@click.argument("file")
@click.argument("inputs", nargs=-1, metavar="TEXT...")
@report_flag
@top_flag(12, "Features to list.")
@_open_flag
@layout_flags("text")
@with_shared_flags
def explain(
    shared: Shared,
    file: str,
    inputs: tuple[str, ...],
    report: str | None,
    top_k: int,
    open: bool | None,
    **flags: Any,
) -> None:
    """Give the evidence for who wrote TEXT: a file, the text itself, or - for standard input."""
    authorship.check_outputs(None, report, [file, *inputs])
    model, given = shared.load(file), authorship.given_texts(inputs)
    documents = (
        [Document.of("The text", given)]
        if given
        else read_documents(Dataset(inputs, take_layout(flags)))
    )
    authorship.check_cases(report, len(documents))
    cases = attribution_cases(model, documents, *model._examine(documents, open))
    authorship.show_cases(shared, cases, report, top_k)


def _names(documents: Sequence[Document]) -> Cells:
    if all(document.id is not None for document in documents):
        return {"id": [document.id for document in documents]}
    role = "path" if any(document.path for document in documents) else "name"
    return {role: [document.name for document in documents]}


def _answers(
    model: Attribution, documents: list[Document], k: int, open: bool | None, report: str | None
) -> Cells:
    judged, doubts = model._examine(documents, open)
    authorship.write_report(report, lambda: attribution_cases(model, documents, judged, doubts))
    return attributed(model, judged, doubts, k)


def _flat(answers: Cells) -> Cells:
    pairs = zip(answers["label"], answers["evidence"], strict=True)
    return {
        "label": [NONE if label is None and known else label for label, known in pairs],
        "probability": [round(p, 6) for p in answers["probability"]],
        "words": answers["words"],
        "error_rate": [rate and round(rate, 4) for rate in answers["error_rate"]],
        "note": [" ".join(found) for found in answers["warnings"]],
    }


def _ranking(top: list[dict[str, Any]]) -> list[tuple[Any, str]]:
    return [(NONE if t["label"] is None else t["label"], percent(t["probability"])) for t in top]


def _show_prose(model: Attribution, documents: Sequence[Document], answers: Cells) -> None:
    for i, document in enumerate(documents):
        words = answers["words"][i]
        show(*[""] * bool(i), f"{document.name} ({counted(words, 'word')})", answers["verdict"][i])
        if answers["evidence"][i]:
            show_table(None, [("", *row) for row in _ranking(answers["top"][i])], "<<>")
            show(measured_line(model._measured_at(words), model.open))


def _show_table(documents: Sequence[Document], answers: Cells) -> None:
    rows = []
    for i, document in enumerate(documents):
        first, *rest = _ranking(answers["top"][i]) if answers["evidence"][i] else [("-", "-")]
        figures = f"{answers['words'][i]:,}", percent(answers["error_rate"][i])
        rows.append((document.name, *first, *figures, ", ".join(f"{a} {p}" for a, p in rest)))
    show_table(["text", "likeliest", "probability", "words", "error rate", "then"], rows, "<<>>>")
