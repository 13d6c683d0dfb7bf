"""`firth verify`; and `train`, `predict`, `evaluate` and `explain` for a verification model."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from firth.answers import Cells, verified
from firth.authorship.documents import warn_of
from firth.authorship.reference import LEAST_OTHERS
from firth.authorship.verification import Verification
from firth.authorship.verification_case import KNOWN, UNCALIBRATED, Uncalibrated, verification_cases
from firth.authorship.verifier import UNSURE, Verifier
from firth.authorship.views import plain
from firth.classify.audit import fingerprints
from firth.cli import authorship
from firth.cli.authorship import measured_line, problem_flag, report_flag
from firth.cli.common import (
    Shared,
    layout_flags,
    take_layout,
    top_flag,
    with_cluster,
    with_shared_flags,
    wrong_kind,
)
from firth.cli.predicting import (
    answered_documents,
    model_and_inputs,
)
from firth.cli.terminal import percent, show, show_json, show_table
from firth.cli.training import Request, Training
from firth.core.errors import FirthError, counted, warn
from firth.data import files
from firth.data.authors import read_authored, read_documents
from firth.data.columns import Layout
from firth.data.manuscripts import Document
from firth.data.problems import Problem, holds_problems, read_problems
from firth.data.texts import Dataset
from firth.metrics.verification import MEASURES, NO_ANSWER

_IN_PROSE = 3  # more problems than this get a table

_output_flag = click.option(
    "--output",
    "-o",
    metavar="FILE",
    help="Write a .csv or .tsv file, or PAN's answers as .jsonl; in a folder, answers.jsonl.",
)


def _fit(request: Request) -> Verifier:
    model, source = (
        request.cls(**request.options),
        Dataset(request.data, take_layout(request.flags)),
    )
    if any(map(holds_problems, source.paths)):
        model.fit(read_problems(source, truth=True))
    else:
        documents = read_authored(source, request.flags["problem"])
        authorship.note_read(documents, "document")
        model.fit(documents)
    model.save(request.output)
    return model


def _show_training(saved: str, facts: dict[str, Any]) -> None:
    authorship.show_shares(facts)
    show(f"{saved}. Calibrated on {facts['calibration']}.")
    if scores := facts["held_out_scores"]:
        show(f"On those pairs, held out: AUC {scores['auc']:.3f}, c@1 {scores['c_at_1']:.3f}.")


TRAINING = Training(
    lambda _: [problem_flag, layout_flags("text", "label", "group")], _fit, _show_training
)


@click.command()
@click.argument("texts", nargs=-1, metavar="KNOWN QUESTIONED...")
@click.option("--impostors", metavar="FOLDER", help="Texts of the same kind by other authors.")
@click.option("--model", "file", metavar="FILE", help="A trained verification or siamese model.")
@click.option(
    "--input", "-i", "folder", metavar="PROBLEMS", help="PAN problems, as PAN gives them."
)
@report_flag
@_output_flag
@authorship.option_flags(Verification, "method", "min_ratio")
@layout_flags("text", "label")
@with_shared_flags
def verify(
    shared: Shared,
    texts: tuple[str, ...],
    impostors: str | None,
    file: str | None,
    folder: str | None,
    report: str | None,
    output: str | None,
    **flags: Any,
) -> None:
    """Say whether the author of KNOWN, a file or a folder, wrote each QUESTIONED text.

    The answer is same, different or cannot tell. A likelihood ratio needs --impostors or --model.
    In place of both arguments, give a folder of PAN14 problems or a pairs.jsonl.
    """
    texts, output = (*texts, folder) if folder else texts, _answers_path(output)
    authorship.check_outputs(output, report, [*texts, impostors, file])
    if impostors and file:
        raise FirthError("Give --impostors or --model, not both: a model has its own impostors.")
    if not impostors and (flags["method"] or flags["min_ratio"]):
        raise FirthError("--method and --min-ratio go with --impostors, or with `firth train`.")
    layout, model = take_layout(flags), authorship.untrained(Verification, shared, flags)
    problems = _problems(texts, replace(layout, label=None))
    authorship.check_cases(report, len(problems))
    if impostors:
        model.fit(
            _with_impostors(problems, read_authored(Dataset([impostors], layout), lenient=True))
        )
        answers = _answers(model, problems, report)
    elif file:
        answers = _answers(_load(shared, file), problems, report)
    else:
        answers = _uncalibrated(problems, report, model.seed)
    if output or shared.json:
        _put(shared, output, problems, answers)
    else:
        (_show_table if len(problems) > _IN_PROSE else _show_prose)(problems, answers)


@click.command()
@model_and_inputs
@report_flag
@_output_flag
@layout_flags("text")
@with_shared_flags
@with_cluster
def predict(
    shared: Shared,
    file: str,
    inputs: tuple[str, ...],
    report: str | None,
    output: str | None,
    **flags: Any,
) -> None:
    """Answer PAN14 problem folders, a pairs.jsonl or standard input; or KNOWN QUESTIONED..."""
    output = _answers_path(output)
    authorship.check_outputs(output, report, [file, *inputs])
    model, problems = _load(shared, file), _problems(inputs or [files.STDIN], take_layout(flags))
    authorship.check_cases(report, len(problems))
    ask = partial(_answers, report=report)
    _put(shared, output, problems, answered_documents(model, ask, problems))


@click.command()
@click.argument("file")
@click.argument("data", nargs=-1, required=True)
@click.option("--report", metavar="X.html", help="Also write the figures as a page.")
@click.option("--encoding", metavar="NAME", help="The files' encoding, if it is not UTF-8.")
@with_shared_flags
def evaluate(
    shared: Shared, file: str, data: tuple[str, ...], report: str | None, **flags: Any
) -> None:
    """Score a verifier on PAN problems, whose truth file is beside them or among DATA."""
    authorship.check_outputs(None, report, [file, *data])
    model, problems = (
        _load(shared, file),
        read_problems(Dataset(data, take_layout(flags)), truth=True),
    )
    figures = model.evaluate(problems, report=report)
    if shared.json:
        show_json(figures)
        return
    rows = [("problems", f"{figures['rows']:,}"), ("cannot tell", f"{figures['unanswered']:,}")]
    rows += [
        (name, "-" if figures[k] is None else f"{figures[k]:.3f}") for k, name in MEASURES.items()
    ]
    show_table(None, rows, "<>")


@click.command()
@click.argument("file")
@click.argument("texts", nargs=-1, metavar="KNOWN QUESTIONED...")
@report_flag
@top_flag(12, "Features to list.")
@layout_flags("text")
@with_shared_flags
def explain(
    shared: Shared, file: str, texts: tuple[str, ...], report: str | None, top_k: int, **flags: Any
) -> None:
    """Give the evidence for whether the author of KNOWN wrote each QUESTIONED text."""
    authorship.check_outputs(None, report, [file, *texts])
    model, problems = _load(shared, file), _problems(texts, take_layout(flags))
    authorship.check_cases(report, len(problems))
    cases = verification_cases(model, problems, *model._examine(problems))
    authorship.show_cases(shared, cases, report, top_k)


def _load(shared: Shared, path: str) -> Verifier:
    model = shared.load(path)
    if not isinstance(model, Verifier):
        raise wrong_kind(path, model, "a verification or siamese model")
    return model


def _answers_path(output: str | None) -> str | None:
    return str(Path(output, "answers.jsonl")) if output and Path(output).is_dir() else output


def _problems(paths: Sequence[str], layout: Layout) -> list[Problem]:
    if paths and (list(paths) == [files.STDIN] or all(map(holds_problems, paths))):
        return read_problems(Dataset(paths, layout))
    if len(paths) < 2:
        for path in paths:  # a better complaint may be that it is not there
            read_documents(Dataset([path], layout))
        raise FirthError(
            "Give the KNOWN text or folder and then the QUESTIONED one; or a folder of PAN14 "
            "problems, or a pairs.jsonl."
        )
    known, questioned = (read_documents(Dataset(part, layout)) for part in (paths[:1], paths[1:]))
    if len({Path(document.path).parent for document in known if document.path}) > 1:
        warn(
            f"Took all the folders in {paths[0]} as one author's. For several authors, use "
            "`firth attribute`."
        )
    known = authorship.apart(known, questioned, 1)
    return [Problem(d.id or d.name, tuple(known), d) for d in questioned]


def _with_impostors(problems: Sequence[Problem], others: list[Document]) -> list[Document]:
    """What to calibrate on: the impostors, and the known texts too if all problems share them."""
    known = list({document.sha256: document for p in problems for document in p.known}.values())
    sides = known, [problem.questioned for problem in problems], others
    own, asked, marks = (fingerprints([plain(d.text) for d in side]).tolist() for side in sides)
    suspects = {d.author for d, mark in zip(others, marks, strict=True) if mark in own}
    kept = [
        d
        for d, mark in zip(others, marks, strict=True)
        if d.author not in suspects and mark not in asked
    ]
    if len(kept) < len(others):
        warn(
            f"Left out {counted(len(others) - len(kept), 'impostor')}: in question, or by the "
            "known author."
        )
    if len(kept) < LEAST_OTHERS:
        raise FirthError(
            f"There {'is' if len(kept) == 1 else 'are'} {counted(len(kept), 'impostor')}. Give at "
            f"least {LEAST_OTHERS} documents by other authors; 20 or more are better."
        )
    authorship.note_read(kept, "impostor")
    one_author = all(problem.known == problems[0].known for problem in problems)
    return kept + [replace(document, author=KNOWN) for document in known] * one_author


def _answers(model: Verifier, problems: Sequence[Problem], report: str | None) -> Cells:
    verdicts, doubts = model._examine(problems)
    authorship.write_report(report, lambda: verification_cases(model, problems, verdicts, doubts))
    return verified(model, verdicts, doubts)


def _uncalibrated(problems: Sequence[Problem], report: str | None, seed: int) -> Cells:
    warn(UNCALIBRATED)
    found, nothing = [Uncalibrated(problem, seed) for problem in problems], [None] * len(problems)
    warn_of([pair.doubts for pair in found])
    authorship.write_report(report, lambda: [pair.case() for pair in found])
    return {
        "value": [NO_ANSWER] * len(found),
        "label": [UNSURE] * len(found),
        "probability": nothing,
        "likelihood_ratio": nothing,
        "verdict": [pair.verdict for pair in found],
        "calibration": nothing,
        "measured": nothing,
        "warnings": [[UNCALIBRATED, *pair.doubts.values()] for pair in found],
        "distance": [pair.distance for pair in found],
    }


def _put(shared: Shared, output: str | None, problems: Sequence[Problem], answers: Cells) -> None:
    names = {"id": [problem.id for problem in problems]}
    if output and Path(output).suffix.lower() in (".jsonl", ".ndjson"):
        answers = {"value": answers["value"]}
    elif all(problem.questioned.path for problem in problems):
        names["path"] = [problem.questioned.name for problem in problems]
    columns = "label", "probability", "likelihood_ratio", "value"
    authorship.put_rows(
        shared, output, names, answers, lambda cells: {c: cells[c] for c in columns}
    )


def _show_prose(problems: Sequence[Problem], answers: Cells) -> None:
    for i, problem in enumerate(problems):
        show(*[""] * bool(i), f"{problem.id}: {answers['label'][i]}", answers["verdict"][i])
        if (ratio := answers["likelihood_ratio"][i]) is not None:
            show(
                f"Likelihood ratio {ratio:.3g}; from even odds, the probability of one author is "
                f"{percent(answers['probability'][i])}.",
                measured_line(answers["measured"][i]),
            )
    _show_calibration(answers)


def _show_table(problems: Sequence[Problem], answers: Cells) -> None:
    ratios = ["-" if ratio is None else f"{ratio:.3g}" for ratio in answers["likelihood_ratio"]]
    errors = [percent(found and found["error_rate"]) for found in answers["measured"]]
    rows = zip((p.id for p in problems), answers["label"], ratios, errors, strict=True)
    show_table(["problem", "answer", "likelihood ratio", "error rate"], rows, "<<>>")
    _show_calibration(answers)


def _show_calibration(answers: Cells) -> None:
    if basis := answers["calibration"][0]:
        show(f"Calibrated on {basis}.")
