"""The verbs. Each is a dataclass of its options, with the work behind them as its methods.

A job subclasses those that it has. The docstring of the subclass is the command's help.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from firth.core import modelfile, progress, workers
from firth.core.errors import FirthError, flag
from firth.core.model import Component, Facts, Model
from firth.core.options import Option, Options, option, options_of
from firth.core.output import Kind
from firth.data.dataset import Dataset, check_output
from firth.data.examples import texts_of
from firth.data.io.files import PathLike
from firth.data.readers.texts import as_texts, read_rows
from firth.data.shares import shared_tables
from firth.data.types import Source
from firth.job.blocks import Block, TextTable
from firth.job.escaping import cell
from firth.job.outputs import PAGE, RESULTS, SUSPECTS, check_page_name, results_table
from firth.job.results import (
    Batch,
    Result,
    Spreadsheet,
    cell_text,
    columns_of,
    plain,
    separator_of,
    text_file,
)

M = TypeVar("M", bound=Component)
Output = str | os.PathLike | None

_OUTPUTS = frozenset({"output", "report", "suspects", "table"})
_VIEW = Path(__file__).with_name("view.js")


def table_with(*roles: str) -> tuple[str, ...]:
    """The options of `Layout` that any table takes, after these."""
    return (*roles, "encoding", "separator", "sheet", "header")


def output_option(help: str, metavar: str = "FILE") -> Any:
    return option(None, help, flags=("--output", "-o"), metavar=metavar, served=False)


def report_option(help: str) -> Any:
    return option(None, help, metavar="X.html", served=False)


def top_option(default: int | None, help: str, *, served: bool = True) -> Any:
    limits = {"least": 1, "most_served": 1000, "served": served}
    return option(default, help, flags=("--top-k", "-k"), metavar="K", **limits)


class Measure(NamedTuple):
    name: str
    help: str
    label: str | None = None  # if there is one of it for each label


class Verb(Options, ABC):
    usage: ClassVar[str] = ""  # the command's arguments, as in "FILE DATA..."
    reads: ClassVar[tuple[str, ...]] = ()  # the options of `Layout` that it takes
    distributed: ClassVar[bool] = False  # whether a cluster can share its work

    @property
    def writes(self) -> Kind:
        """The kind of file that its `output` is."""
        return RESULTS

    @classmethod
    def has_outputs(cls) -> bool:
        return "OUT" in cls.usage.split() or not _OUTPUTS.isdisjoint(options_of(cls))

    def check(self, inputs: Sequence[PathLike]) -> None:
        """Refuse an output that must not be written, before the work and not after."""
        taken: dict[Path, str] = {}
        kinds = {"output": self.writes, "report": PAGE, "suspects": SUSPECTS, "table": RESULTS}
        for name, kind in kinds.items():
            if path := getattr(self, name, None):
                check_output(path, kind, inputs)
                if (other := taken.setdefault(Path(path).resolve(), name)) != name:
                    raise FirthError(
                        f"{flag(other)} and {flag(name)} are both {path}. Give each its own."
                    )
        check_page_name(getattr(self, "report", None))


class Train(Verb):
    """The model's own options are its class's. These say where it is read from and saved."""

    output: str | os.PathLike = output_option("Where to save the model.")
    resume: bool = option(
        False, "Take up an interrupted run of this same command.", group="training"
    )
    checkpoint: bool = option(
        True, "Keep the state in FILE.checkpoint after each epoch, until the end.", group="training"
    )

    usage = "DATA..."
    reads = table_with("text")

    @property
    def writes(self) -> Kind:
        return modelfile.MODEL

    @classmethod
    def options_for(cls, model: type[Model]) -> list[Option]:
        unused = () if model._resumes() else ("resume", "checkpoint")
        return [declared for name, declared in options_of(cls).items() if name not in unused]

    @classmethod
    def reads_for(cls, model: type[Model]) -> tuple[str, ...]:
        return cls.reads

    def run(self, model: type[Model], options: Facts, data: Dataset) -> Model:
        """Train and save. The checkpoint goes only once the model is safe."""
        kept = model._resumes() and (self.checkpoint or self.resume)
        path = Path(f"{self.output}.checkpoint") if kept else None
        resuming = {"checkpoint": path, "resume": self.resume} if path else {}
        try:
            trained = self.fit(model, options, data, **resuming)
            trained.save(self.output)
        except KeyboardInterrupt:
            if path and path.exists():
                resume = flag("resume", True)
                progress.note(f"To go on from its checkpoint, repeat the command with {resume}.")
            raise
        if path:
            path.unlink(missing_ok=True)
        return trained

    def fit(self, model: type[Model], options: Facts, data: Dataset, **resuming: Any) -> Model:
        return model(**options).fit(data, **resuming)

    def facts(self, trained: Model) -> Facts:
        """Describe a model that has just been trained, with what its file does not keep."""
        return trained.describe() | getattr(trained, "_unsaved", {})

    def summary(self, saved: str, facts: Facts) -> list[Block]:
        """What to say at the end, given "Saved ..." and the model's description."""
        return [f"{saved}."]

    @staticmethod
    def compared(facts: Facts) -> list[Block]:
        """The candidates that training chose among, if it did."""
        return []

    @staticmethod
    def held_out(facts: Facts) -> str:
        """The held-out score, in a line."""
        return str(facts["held_out"])


class Evaluate(Verb, Generic[M]):
    usage = "FILE DATA..."
    reads = table_with("text")

    def score(self, model: M, data: Dataset) -> Facts:
        """Score the model, by default with its own `evaluate`, which takes these options."""
        return model.evaluate(data, **vars(self))  # type: ignore[attr-defined]

    def blocks(self, figures: Facts) -> list[Block]:
        return [TextTable(None, figures.items())]


class Compare(Verb, Generic[M]):
    output: Output = output_option("Write the rows on which the models disagree.")

    @abstractmethod
    def run(self, models: dict[str, M], data: Dataset) -> Facts: ...

    @abstractmethod
    def blocks(self, figures: Facts) -> list[Block]: ...


class Route(Verb, Generic[M]):
    """A verb that a server answers too, with a JSON value for each of a request's `texts`."""

    key: ClassVar[str]  # of the reply
    merges: ClassVar[bool] = False  # whether several requests can go through as one batch
    most_characters: ClassVar[int | None] = None
    at_once: ClassVar[int] = 256  # texts between two looks at whether the caller still waits

    @classmethod
    def prepared(cls, model: M) -> Any:
        """What `respond` is given for the model, made once; None if it lacks this route."""
        return model

    @classmethod
    def text_type(cls, model: M) -> object:
        """The type of each of `texts`."""
        return str

    @classmethod
    def samples(cls, model: M) -> Sequence[Any]:
        """The texts to warm the route on, given what is `prepared`.

        Other scripts take other kernels.
        """
        return "The cat sat. Where is it?", "Naïve café, 東京?"

    @classmethod
    def prompts(cls, model: M) -> Sequence[str]:
        """The labels of the served page's boxes, if they are the model's and not the job's."""
        return ()

    @classmethod
    def takes_blanks(cls, model: M) -> bool:
        """Whether some of those boxes may be left empty."""
        return False

    @classmethod
    def expected(cls, model: M) -> dict[Measure, float]:
        """The figures that training saw, for a monitor to set beside what `measure` counts."""
        return {}

    @classmethod
    def measure(cls, model: M, texts: list[Any], replies: list[Any]) -> dict[Measure, float]:
        """The amounts that a request adds to a monitor's counts."""
        return {}

    @abstractmethod
    def respond(self, model: M, texts: list[Any]) -> list[Any]: ...

    def record(self, result: Any) -> Facts:
        """A result as JSON has it."""
        return plain(result)


class Predict(Route[M], Generic[M, Result]):
    output: Output = output_option("Write a .csv, .tsv or .jsonl file.")

    usage = "FILE [INPUTS]..."
    reads = table_with("text", "id")
    distributed, key = True, "predictions"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.output == "-":
            self.output = None

    @property
    def invitation(self) -> str | None:
        """The prompt for someone who is about to type the inputs."""
        return "Type a text on each line;"

    @property
    def tabular(self) -> bool:
        """Whether a terminal gets a table of `cells`, and not `lines`."""
        return True

    def accept(self, model: M, texts: Source) -> Sequence[Any]:
        """The inputs, from Python values or JSON."""
        return as_texts(texts)

    def read(self, model: M, data: Dataset) -> Iterator[Batch[Result]]:
        """The inputs, from files, a run at a time."""
        return (Batch(*run, texts_of(*run)) for run in read_rows(data))

    @abstractmethod
    def answer(self, model: M, inputs: Sequence[Any]) -> list[Result]:
        """Give a result for each input. This may run on another machine."""

    def cells(self, result: Result) -> Facts:
        """A result as a table has it, with one value in each cell."""
        return self.record(result)

    def lines(self, batch: Batch[Result]) -> Iterable[str]:
        """The results as a pipe gets them, escaped."""
        rows = (self.cells(result).values() for result in batch.results)
        return ("\t".join(cell(cell_text(value)) for value in row) for row in rows)

    def batches(self, model: M, data: Dataset) -> Iterator[Batch[Result]]:
        if shares := shared_tables(data):
            for _, batches in workers.results(self._of_share, model, enumerate(shares)):
                yield from batches
            return
        jobs = ((batch, batch.inputs) for batch in self.read(model, data))
        for batch, results in workers.results(self.answer, model, jobs):
            batch.results = results
            yield batch

    def _of_share(self, model: M, share: Dataset) -> list[Batch[Result]]:
        return list(Predict.batches(self, model, share))

    def json_lines(self, batch: Batch[Result]) -> Iterator[str]:
        return batch.json_lines(list(map(self.record, batch.results)))

    def write(self, batches: Iterable[Batch[Result]], path: PathLike) -> int:
        """Write the results beside their rows, and return how many there were."""
        count, separator = 0, separator_of(path)
        rest = (batch for batch in batches if batch.results)
        first = list(islice(rest, 1))
        kind = self._kind_of(first[0], bool(separator)) if first else results_table(())
        with text_file(path, kind) as file, progress.task("predicting", None, "rows") as advance:
            sheet = Spreadsheet(file, separator) if separator else None
            for batch in chain(first, rest):
                if sheet:
                    sheet.write(batch, columns_of(list(map(self.cells, batch.results))))
                else:
                    file.writelines(f"{line}\n" for line in self.json_lines(batch))
                count += len(batch.results)
                advance(len(batch.results))
            if sheet:
                sheet.finish()
        return count

    def _kind_of(self, batch: Batch[Result], tabular: bool) -> Kind:
        """An old table must have the same answers, and be empty where this one is left to fill."""
        answers = (self.cells if tabular else self.record)(batch.results[0])
        cells = batch.carried(answers)
        return results_table(
            answers, [name for name in cells if not any(map(cell_text, cells[name]))]
        )

    def respond(self, model: M, texts: list[Any]) -> list[Facts]:
        inputs = self.accept(model, texts)
        pairs = zip(self.answer(model, inputs), inputs, strict=True)
        return [self.record(result) | self.echo(given) for result, given in pairs]

    def echo(self, given: Any) -> Facts:
        """What a reply repeats of an input."""
        return {"text": given}


class Explain(Route[M], Generic[M, Result]):
    report: Output = report_option("Also write a self-contained page.")

    usage = "FILE TEXT..."
    key, at_once = "explanations", 1

    def check(self, inputs: Sequence[PathLike]) -> None:
        """A word such as "." is not meant as a folder."""
        super().check([path for path in inputs if not os.path.isdir(path)])  # noqa: PTH112 (it may be too long)

    @abstractmethod
    def run(self, model: M, arguments: Dataset) -> list[Result]:
        """Explain the command's arguments, which may be words or paths, and write any report."""

    @abstractmethod
    def blocks(self, result: Result) -> list[Block]: ...


class Shortcut(Predict[M, Result]):
    """A command that trains a model on the way to its answers, and saves none."""

    trains: ClassVar[type[Model]]
    model_options: ClassVar[tuple[str, ...]]  # those of the model that it offers

    @abstractmethod
    def run(self, options: Facts, data: Dataset) -> Batch[Result]: ...

    @abstractmethod
    def blocks(self, batch: Batch[Result]) -> list[Block]: ...


class Study(Verb):
    """A command that looks at data, and has no model."""

    @abstractmethod
    def run(self, data: Dataset, *, interactive: bool) -> Any:
        """Do the study and write its outputs.

        `interactive` says that someone will read `blocks`.
        """

    @abstractmethod
    def blocks(self, result: Any) -> list[Block]: ...


@dataclass(frozen=True)
class Job:
    """A kind of work. The catalog gives each model its job, and the front ends ask that."""

    train: type[Train] = Train
    predict: type[Predict] | None = None
    evaluate: type[Evaluate] | None = None
    explain: type[Explain] | None = None
    encode: type[Route] | None = None
    similar: type[Route] | None = None
    ask: type[Route] | None = None
    suggest: type[Predict] | None = None
    compare: type[Compare] | None = None
    # The served page: a script that defines `view`, and the label of each box of text.
    view: Path = _VIEW
    prompts: tuple[str, ...] = ("Text",)

    @property
    def routes(self) -> dict[str, type[Route]]:
        names = "predict", "explain", "encode", "similar", "ask"
        verbs = {name: getattr(self, name) for name in names}
        return {name: verb for name, verb in verbs.items() if verb}
