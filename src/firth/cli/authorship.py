"""What the commands of attribution and verification share."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from firth.answers import Cells
from firth.authorship.case import Case
from firth.cli.common import Decorator, Shared, check_output, stacked
from firth.cli.predicting import (
    put_all,
)
from firth.cli.results import Batch
from firth.cli.terminal import cell, percent, show, show_json, show_table, write
from firth.cli.train import flag_of
from firth.core import progress, workers
from firth.core.errors import FirthError, counted, listing, warn
from firth.data import files
from firth.data.columns import Columns
from firth.data.grid import Table
from firth.data.manuscripts import Document

_MOST_CASES = 50  # on one page

report_flag = click.option(
    "--report", metavar="X.html", help="Also write the case report, one self-contained page."
)
problem_flag = click.option(
    "--problem",
    metavar="LETTER",
    callback=lambda _, __, letter: letter and letter.upper(),
    help="Which problem to read, in a folder of PAN12 files.",
)


def option_flags(cls: Any, *names: str) -> Decorator:
    """Some of a model's options, for a command that trains it on the way."""
    return stacked(*(flag_of(cls._options()[name]) for name in names))


def untrained(cls: Any, shared: Shared, flags: dict[str, Any]) -> Any:
    """The model, with those of its options that are among the flags."""
    given = {name: flags.pop(name, None) for name in cls._options()} | {"seed": shared.seed}
    return cls(**{k: v for k, v in given.items() if v is not None} | shared.machine(cls))


def check_outputs(output: str | None, report: str | None, inputs: Sequence[str | None]) -> None:
    if report and workers.current():
        raise FirthError("--report is written on one machine. Leave out --cluster.")
    for path in (output, report):
        check_output(path, filter(None, inputs))
    if output and Path(output).suffix.lower() not in (".csv", ".tsv", ".jsonl", ".ndjson"):
        raise FirthError(f"Cannot tell the format of {output}. End it in .csv, .tsv or .jsonl.")
    if output and report and Path(output).resolve() == Path(report).resolve():
        raise FirthError(f"-o and --report are both {output}. Give each its own path.")


def check_cases(report: str | None, count: int) -> None:
    if report and count > _MOST_CASES:
        raise FirthError(
            f"A report covers up to {_MOST_CASES} texts, and there are {count:,}. Give fewer, or "
            "leave out --report."
        )


def apart(known: list[Document], questioned: Sequence[Document], least: int) -> list[Document]:
    """Without the very files that are in question, if `least` authors would still be left."""
    asked = {Path(document.path).resolve() for document in questioned if document.path}
    inside = [bool(d.path and Path(d.path).resolve() in asked) for d in known]
    rest = [document for document, out in zip(known, inside, strict=True) if not out]
    authors = {document.author for document in rest}
    if not any(inside) or len(authors) < least:
        return known
    gone = sorted({str(d.author) for d in known if d.author not in authors})
    more = f" and {sum(inside) - 1:,} more" * (sum(inside) > 1)
    warn(
        f"A questioned text is also among the known: {known[inside.index(True)].name}{more}. "
        "Left out of the known texts"
        + (f", which leaves none by {', '.join(gone)}." if gone else ".")
    )
    return rest


def note_read(documents: Sequence[Document], noun: str) -> None:
    """With the authors' names, since those may have been worked out from the files'."""
    authors = list(dict.fromkeys(document.author for document in documents))
    progress.note(
        f"{counted(len(documents), noun)} by {counted(len(authors), 'author')}: {listing(authors)}"
    )


def given_texts(arguments: Sequence[str]) -> str | None:
    """The arguments of `explain` as a text, unless they name files."""
    if not arguments:
        raise FirthError("Give the text to explain: a file, the text itself, or - to pipe it in.")
    named = arguments == (files.STDIN,) or any(files.head(a) or _is_folder(a) for a in arguments)
    return None if named or len(" ".join(arguments).split()) < 2 else " ".join(arguments)


def _is_folder(path: str) -> bool:
    return len(path) < 256 and bool(path) and Path(path).is_dir()


def put_rows(
    shared: Shared, output: str | None, names: Cells, answers: Cells, flat: Callable[[Cells], Cells]
) -> None:
    """A result for each input. `names` holds the columns that say which input that is."""
    rows = [list(row) for row in zip(*names.values(), strict=True)]
    table = Table("", "documents", list(names), rows, list(range(1, len(rows) + 1)))
    roles = {name: i for i, name in enumerate(names) if name in ("id", "path")}

    def piped(batch: Batch) -> None:
        label, probability = (flat(answers)[name] for name in ("label", "probability"))
        chances = ["" if p is None else f"{p:.4f}" for p in probability]
        lines = zip(label, chances, next(iter(names.values())), strict=True)
        write("\t".join(cell("" if value is None else value) for value in line) for line in lines)

    put_all(shared, output, [Batch(table, Columns(None, [], None, roles), answers, flat)], piped)


def measured_line(measured: dict[str, Any] | None, open: bool = False) -> str:
    if measured is None:
        return "No error rate could be measured."
    low, high = map(percent, measured["interval"])
    line = (
        f"On known texts of about {measured['words']:,} words, {percent(measured['error_rate'])} "
        f"of answers were wrong (95% interval {low} to {high}, from "
        f"{counted(measured['documents'], 'document')})"
    )
    if "unanswered" in measured:
        line += f", and {percent(measured['unanswered'])} got none"
    if open:
        line += f"; so were {percent(measured['open_error_rate'])} on whether the author was known"
    return f"{line}."


def show_shares(facts: dict[str, Any]) -> None:
    show_table(["method", "weight"], [(m, f"{s:.0%}") for m, s in facts["methods"].items()], "<>")
    if rates := facts["error_rates"]:
        show("")
        rows = [(f"{r['words']:,}", percent(r["error_rate"])) for r in rates]
        show_table(["words", "held-out errors"], rows, ">>")
    show("")


def write_report(path: str | None, cases: Callable[[], list[Case]]) -> None:
    if path:
        from firth.report.case import write_cases

        write_cases(path, cases())


def show_cases(shared: Shared, cases: list[Case], report: str | None, k: int | None) -> None:
    write_report(report, lambda: cases)
    if shared.json:
        show_json(*map(vars, cases))
        return
    for case in cases:
        show(
            f"{case.name} ({counted(case.words, 'word')})",
            case.verdict,
            measured_line(case.measured, case.settings.get("open", False)),
        )
        if case.methods:
            show("")
            rows = [(m["name"], f"{m['share']:.0%}", m["choice"]) for m in case.methods]
            show_table(["method", "weight", "choice"], rows, "<>")
        if case.features:
            show("", "Uses in 1,000 words:")
            sources = [source for source, _ in case.features[0]["rates"][:3]]
            uses = [
                (
                    repr(f["feature"]),
                    f"{f['weight']:+.3f}",
                    *(f"{r:.2f}" for _, r in f["rates"][:3]),
                )
                for f in case.features[:k]
            ]
            show_table(["feature", "pull", *sources], uses, "<>>>>")
        if case.passages:
            show("", f"{counted(case.shared_words, 'word')} also in known texts, word for word.")
        show(*[""] * (case is not cases[-1]))
