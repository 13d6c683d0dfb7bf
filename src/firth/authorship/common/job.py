"""What the jobs of attribution and verification share."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from firth.authorship.common.case import Case
from firth.core import workers
from firth.core.errors import FirthError, counted, flag, warn
from firth.core.model import Facts
from firth.data.dataset import Dataset
from firth.data.io.files import PathLike
from firth.data.readers.manuscripts import Document
from firth.data.types import Source
from firth.job.blocks import Block, TextTable, paragraphs, percent
from firth.job.escaping import cell
from firth.job.results import Batch, Cells, Result, plain
from firth.job.verbs import (
    Explain,
    M,
    Output,
    Predict,
    Route,
    Train,
    Verb,
    report_option,
    table_with,
    top_option,
)

VIEW = Path(__file__).with_name("view.js")
IN_PROSE = 3  # more answers than this get a table

_MOST_CASES = 50  # on one page
_INPUTS_IN_A_JOB = 16  # on a cluster


class TrainOnAuthors(Train):
    reads = table_with("problem", "text", "label", "group")

    def summary(self, saved: str, facts: Facts) -> list[Block]:
        shares = [(method, f"{share:.0%}") for method, share in facts["methods"].items()]
        rates = [(f"{r['words']:,}", percent(r["error_rate"])) for r in facts["error_rates"]]
        errors = [TextTable(["words", "held-out errors"], rates, ">>")] if rates else []
        methods = TextTable(["method", "weight"], shares, "<>")
        return paragraphs([methods], errors, self.conclusion(saved, facts))

    @abstractmethod
    def conclusion(self, saved: str, facts: Facts) -> list[Block]: ...


class _Reporting(Route[M]):
    report: Output = report_option("Also write the case report, one self-contained page.")

    def check(self, inputs: Sequence[PathLike]) -> None:
        if self.report and workers.current():
            raise FirthError(f"{flag('report')} is written on one machine. Leave out the cluster.")
        Verb.check(self, inputs)

    def check_count(self, inputs: Sequence[object]) -> None:
        if self.report and len(inputs) > _MOST_CASES:
            raise FirthError(
                f"A report covers up to {_MOST_CASES} texts, and there are {len(inputs):,}. Give "
                f"fewer, or leave out {flag('report')}."
            )

    def write_report(self, cases: Sequence[Case]) -> None:
        if self.report:
            from firth.report.case import write_cases

            write_cases(self.report, cases)


class PredictAuthors(_Reporting[M], Predict[M, Result]):
    @property
    def invitation(self) -> None:
        return None

    @abstractmethod
    def inputs(self, data: Dataset) -> Sequence[Any]:
        """Read the documents or problems to judge."""

    @abstractmethod
    def names(self, inputs: Sequence[Any]) -> Cells:
        """The columns that say which input a row is for."""

    def batch(self, inputs: Sequence[Any]) -> Batch[Result]:
        self.check_count(inputs)
        return Batch.of(self.names(inputs), inputs)

    def read(self, model: M, data: Dataset) -> Iterator[Batch[Result]]:
        inputs = self.inputs(data)
        names, size = self.names(inputs), _INPUTS_IN_A_JOB if workers.current() else len(inputs)
        self.check_count(inputs)
        for part in (slice(at, at + size) for at in range(0, len(inputs), size)):
            yield Batch.of({role: column[part] for role, column in names.items()}, inputs[part])

    def lines(self, batch: Batch[Result]) -> Iterable[str]:
        for cells, (name, *_) in zip(map(self.cells, batch.results), batch.table.rows, strict=True):
            label, probability = cells["label"], cells["probability"]
            shown = "" if probability is None else f"{probability:.4f}"
            yield "\t".join(map(cell, ["" if label is None else label, shown, name]))


class ExplainCases(_Reporting[M], Explain[M, Case]):
    top_k: int = top_option(12, "Features to list.", served=False)

    reads = table_with("text")

    @abstractmethod
    def inputs(self, arguments: Dataset) -> Sequence[Any]: ...

    @abstractmethod
    def accept(self, model: M, texts: Source) -> Sequence[Any]: ...

    @abstractmethod
    def cases(self, model: M, inputs: Sequence[Any]) -> list[Case]: ...

    def respond(self, model: M, texts: list[Any]) -> list[Facts]:
        return plain(self.cases(model, self.accept(model, texts)))

    def run(self, model: M, arguments: Dataset) -> list[Case]:
        self.check_count(inputs := self.inputs(arguments))
        self.write_report(cases := self.cases(model, inputs))
        return cases

    def blocks(self, result: Case) -> list[Block]:
        measured = measured_line(
            result.measured, result.settings.get("open", False), result.none_of_these
        )
        opening = f"{result.name} ({counted(result.words, 'word')})"
        groups: list[list[Block]] = [[opening, result.verdict, measured]]
        if methods := [(m["name"], f"{m['share']:.0%}", m["choice"]) for m in result.methods]:
            groups.append([TextTable(["method", "weight", "choice"], methods, "<>")])
        if features := result.features[: self.top_k]:
            header = ["feature", "pull", *(source for source, _ in features[0]["rates"][:3])]
            uses = [
                (
                    repr(f["feature"]),
                    f"{f['weight']:+.3f}",
                    *(f"{r:.2f}" for _, r in f["rates"][:3]),
                )
                for f in features
            ]
            title = "Uses in 1,000 words"
            if result.contrast:
                title += "; + favours {}, and - {}".format(*result.contrast)
            groups.append([f"{title}:", TextTable(header, uses, "<>>>>")])
        if result.shared_words:
            shared = counted(result.shared_words, "word")
            groups.append([f"{shared} also in known texts, word for word."])
        return paragraphs(*groups)


def measured_line(measured: Facts | None, open: bool = False, none: bool = False) -> str:
    if measured is None:
        return "No error rate could be measured."
    if none:
        return (
            f"On known texts of about {measured['words']:,} words, whether the author was a known "
            f"one was judged wrongly {percent(measured['open_error_rate'])} of the time (from "
            f"{counted(measured['documents'], 'document')})."
        )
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


def without_questioned(
    known: list[Document], questioned: Sequence[Document], least: int
) -> list[Document]:
    """Leave out the very files that are in question, if `least` authors would still be left."""
    asked = {Path(document.path).resolve() for document in questioned if document.path}
    leaked = {d.path: d for d in known if d.path and Path(d.path).resolve() in asked}
    rest = [document for document in known if document.path not in leaked]
    authors = {document.author for document in rest}
    if not leaked or len(authors) < least:
        return known
    first, *others = leaked.values()
    more = f" and {len(others):,} more" if others else ""
    gone = sorted({str(d.author) for d in known if d.author not in authors})
    cost = f", which leaves none by {', '.join(gone)}" if gone else ""
    warn(
        f"A questioned text is also among the known: {first.name}{more}. Left out of the known "
        f"texts{cost}."
    )
    return rest
