"""The job of verification, and `verify`, which calibrates on the way."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from firth.authorship.common.case import Case
from firth.authorship.common.documents import as_document, as_documents, warn_of
from firth.authorship.common.job import (
    IN_PROSE,
    VIEW,
    ExplainCases,
    PredictAuthors,
    TrainOnAuthors,
    measured_line,
    without_questioned,
)
from firth.authorship.verification.evidence import (
    Uncalibrated,
    no_calibration,
    verdict,
    verification_cases,
)
from firth.authorship.verification.impostors import Verification
from firth.authorship.verification.leakage import calibration_documents
from firth.authorship.verification.pair_scorer import UNSURE
from firth.authorship.verification.pairs import as_problems
from firth.authorship.verification.verifier import Verifier
from firth.core.display import displayed
from firth.core.errors import FirthError, flag, warn
from firth.core.model import Facts
from firth.core.options import option
from firth.data.dataset import Dataset, as_dataset
from firth.data.io import files
from firth.data.io.files import PathLike
from firth.data.readers.authors import read_authored, read_documents
from firth.data.readers.manuscripts import Document
from firth.data.readers.problems import Problem, holds_problems, read_problems
from firth.data.readers.texts import as_rows
from firth.data.types import Source
from firth.job.blocks import Block, TextTable, paragraphs, percent
from firth.job.results import Batch, Cells, plain
from firth.job.verbs import (
    Evaluate,
    Job,
    Output,
    Route,
    Shortcut,
    output_option,
    report_option,
    table_with,
)
from firth.metrics.verification import MEASURES, NO_ANSWER

Texts = PathLike | Dataset | Sequence[str | Path]


@displayed
@dataclass(frozen=True)
class Verified:
    value: float  # as PAN takes it: 0.5 for no answer
    label: str  # same, different or cannot tell
    probability: float | None  # of one author, from even odds
    likelihood_ratio: float | None
    verdict: str  # in plain words
    calibration: str | None  # what it was calibrated on
    measured: Facts | None  # the error rate, on held-out pairs of about this length
    warnings: list[str]


@dataclass(frozen=True)
class _Unverified(Verified):
    distance: float | None  # Burrows' Delta


class TrainVerifier(TrainOnAuthors):
    def conclusion(self, saved: str, facts: Facts) -> list[Block]:
        blocks: list[Block] = [f"{saved}. Calibrated on {facts['calibration']}."]
        if scores := facts["held_out_scores"]:
            figures = f"AUC {scores['auc']:.3f}, c@1 {scores['c_at_1']:.3f}"
            blocks.append(f"On those pairs, held out: {figures}.")
        return blocks


class _OfPairs(Route[Verifier]):
    @classmethod
    def text_type(cls, model: Verifier) -> object:
        return tuple[str | list[str], str]

    @classmethod
    def samples(cls, model: Verifier) -> Sequence[Any]:
        return [super().samples(model)]

    def accept(self, model: Verifier, texts: Source) -> list[Problem]:
        def documents(known: object) -> Any:  # so that no string is looked up as a file's name
            if known == []:
                raise FirthError("A pair has no known text. Give at least one.")
            return [*map(as_document, known, range(len(known)))] if type(known) is list else known

        return as_problems([(documents(known), asked) for known, asked in as_rows(texts, "pairs")])

    def inputs(self, data: Dataset) -> list[Problem]:
        paths = list(data.paths)
        if paths and (paths == [files.STDIN] or all(map(holds_problems, paths))):
            return read_problems(data)
        known = read_documents(Dataset(paths[:1], data.layout)) if paths else []
        if len(paths) < 2:
            raise FirthError(
                "Give the KNOWN text or folder and then the QUESTIONED one; or a folder of PAN14 "
                "problems, or a pairs.jsonl."
            )
        return _against(known, read_documents(Dataset(paths[1:], data.layout)))


def _against(known: list[Document], questioned: list[Document]) -> list[Problem]:
    if len({Path(document.path).parent for document in known if document.path}) > 1:
        warn(
            "Took all the folders of known texts as one author's. For several authors, use "
            "`firth attribute`."
        )
    known = without_questioned(known, questioned, 1)
    return [Problem(d.id or d.name, tuple(known), d) for d in questioned]


class PredictSame(_OfPairs, PredictAuthors[Verifier, Verified]):
    """Answer PAN14 problem folders, a pairs.jsonl or standard input; or KNOWN QUESTIONED..."""

    output: Output = output_option(
        "Write a .csv or .tsv file, or PAN's answers as .jsonl; in a folder, answers.jsonl."
    )

    reads = table_with("text")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.output and Path(self.output).is_dir():
            self.output = str(Path(self.output, "answers.jsonl"))

    @property
    def _for_pan(self) -> bool:
        return Path(self.output or "").suffix.lower() in (".jsonl", ".ndjson")

    def names(self, inputs: Sequence[Problem]) -> Cells:
        names = {"id": [problem.id for problem in inputs]}
        if not self._for_pan and all(problem.questioned.path for problem in inputs):
            names["path"] = [problem.questioned.name for problem in inputs]
        return names

    def answer(self, model: Verifier, inputs: Sequence[Problem]) -> list[Verified]:
        verdicts, doubts = model._examine(inputs)
        if self.report:
            self.write_report(verification_cases(model, inputs, verdicts, doubts))
        values, probabilities = verdicts.values.tolist(), verdicts.probabilities.tolist()
        return [
            Verified(
                value=values[i],
                label=verdicts.labels[i],
                probability=probabilities[i],
                likelihood_ratio=ratio,
                verdict=verdict(verdicts.labels[i], ratio),
                calibration=model._basis,
                measured=model._measured_at(verdicts.words[i]),
                warnings=[*doubts[i].values(), *model._warnings],
            )
            for i, ratio in enumerate(verdicts.ratios.tolist())
        ]

    def record(self, result: Verified) -> Facts:
        return {"value": result.value} if self._for_pan else plain(result)

    def cells(self, result: Verified) -> Facts:
        names = "label", "probability", "likelihood_ratio", "value"
        return {name: getattr(result, name) for name in names}

    def echo(self, given: Problem) -> Facts:
        return {"id": given.id}


class Verify(PredictSame, Shortcut[Verifier, Verified]):
    """Say whether the author of KNOWN, a file or a folder, wrote each QUESTIONED text.

    The answer is same, different or cannot tell. A likelihood ratio needs --impostors or --model.
    In place of both arguments, give a folder of PAN14 problems or a pairs.jsonl.
    """

    impostors: Dataset | None = option(
        None, "Texts of the same kind by other authors.", metavar="FOLDER"
    )
    model: Verifier | None = option(None, "A trained verification or siamese model.")
    input: Dataset | None = option(
        None, "PAN problems, as PAN gives them.", flags=("--input", "-i"), metavar="PROBLEMS"
    )

    usage, reads, distributed = "[KNOWN QUESTIONED]...", table_with("text", "label"), False
    trains, model_options = Verification, ("method", "min_ratio")

    def run(self, options: Facts, data: Dataset) -> Batch[Verified]:
        if self.impostors:
            self.impostors = Dataset(self.impostors.paths, data.layout)
        paths = [*data.paths, *(self.input.paths if self.input else ())]
        return self.decide(options, self.inputs(Dataset(paths, replace(data.layout, label=None))))

    def decide(self, options: Facts, problems: list[Problem]) -> Batch[Verified]:
        if self.impostors and self.model:
            raise FirthError(
                f"Give {flag('impostors')} or {flag('model')}, not both: a model has its own."
            )
        if not self.impostors and options.keys() & self.model_options:
            raise FirthError(
                f"{flag('method')} and {flag('min_ratio')} go with {flag('impostors')}, or with "
                "training."
            )
        batch = self.batch(problems)
        if self.model:
            model = self.model._on(options.get("threads"), options.get("device"))
            batch.results = self.answer(model, problems)
        elif self.impostors:
            documents = calibration_documents(problems, read_authored(self.impostors, lenient=True))
            batch.results = self.answer(Verification(**options).fit(documents), problems)
        else:
            batch.results = self._uncalibrated(problems, options.get("seed", 0))
        return batch

    def _uncalibrated(self, problems: list[Problem], seed: int) -> list[Verified]:
        warn(caution := no_calibration())
        pairs = [Uncalibrated(problem, seed) for problem in problems]
        warn_of([pair.doubts for pair in pairs])
        if self.report:
            self.write_report([pair.case() for pair in pairs])
        return [
            _Unverified(
                value=NO_ANSWER,
                label=UNSURE,
                probability=None,
                likelihood_ratio=None,
                verdict=pair.verdict,
                calibration=None,
                measured=None,
                warnings=[caution, *pair.doubts.values()],
                distance=pair.distance,
            )
            for pair in pairs
        ]

    def blocks(self, batch: Batch[Verified]) -> list[Block]:
        ids, results = [problem.id for problem in batch.inputs], batch.results
        if len(ids) <= IN_PROSE:
            blocks = paragraphs(*map(_prose, ids, results))
        else:
            header = ["problem", "answer", "likelihood ratio", "error rate"]
            blocks = [TextTable(header, list(map(_row, ids, results)), "<<>>")]
        if results[0].calibration:
            blocks.append(f"Calibrated on {results[0].calibration}.")
        return blocks


def verify(
    known: Texts,
    questioned: Texts | None = None,
    *,
    impostors: PathLike | Dataset | None = None,
    model: Verifier | None = None,
    report: PathLike | None = None,
    **options: Any,
) -> list[Verified]:
    """Whether the known texts' author wrote each questioned one; or answers to PAN problems.

    The options are `Verification`'s. Impostors that are in question, or by the known author, are
    left out.
    """
    verb = Verify(impostors=as_dataset(impostors), model=model, report=report)
    sources = filter(None, map(as_dataset, (known, questioned, impostors)))
    verb.check([path for source in sources for path in source.paths])
    if questioned is None:
        return verb.decide(options, as_problems(known)).results
    return verb.decide(options, _against(as_documents(known), as_documents(questioned))).results


def _prose(id: str, result: Verified) -> list[Block]:
    blocks: list[Block] = [f"{id}: {result.label}", result.verdict]
    if result.likelihood_ratio is not None:
        blocks.append(
            f"Likelihood ratio {result.likelihood_ratio:.3g}; from even odds, the probability of "
            f"one author is {percent(result.probability)}."
        )
        blocks.append(measured_line(result.measured))
    return blocks


def _row(id: str, result: Verified) -> tuple[str, ...]:
    ratio = "-" if result.likelihood_ratio is None else f"{result.likelihood_ratio:.3g}"
    return id, result.label, ratio, percent((result.measured or {}).get("error_rate"))


class EvaluateVerifier(Evaluate[Verifier]):
    """Score a verifier on PAN problems, whose truth file is beside them or among DATA."""

    report: Output = report_option("Also write the figures as a page.")

    reads = ("encoding",)

    def blocks(self, figures: Facts) -> list[Block]:
        rows = [("problems", f"{figures['rows']:,}"), ("cannot tell", f"{figures['unanswered']:,}")]
        for key, name in MEASURES.items():
            rows.append((name, "-" if figures[key] is None else f"{figures[key]:.3f}"))
        return [TextTable(None, rows, "<>")]


class ExplainSame(_OfPairs, ExplainCases[Verifier]):
    """Give the evidence for whether the author of KNOWN wrote each QUESTIONED text."""

    usage = "FILE [KNOWN QUESTIONED]..."

    def cases(self, model: Verifier, inputs: Sequence[Problem]) -> list[Case]:
        return verification_cases(model, inputs, *model._examine(inputs))


JOB = Job(
    TrainVerifier,
    PredictSame,
    EvaluateVerifier,
    ExplainSame,
    view=VIEW,
    prompts=("Known text", "Questioned text"),
)
