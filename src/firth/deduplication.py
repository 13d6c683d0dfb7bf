"""Finding the rows of a table that are near-duplicates, and writing it without them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from firth.core.errors import FirthError, counted, flag
from firth.core.model import Facts
from firth.data.dataset import Dataset
from firth.data.examples import texts_of
from firth.data.io import files
from firth.data.layout import BETWEEN_COLUMNS
from firth.data.readers.texts import read_rows
from firth.data.table import LINES, as_string
from firth.job.blocks import Block, TextTable, clipped
from firth.job.results import Batch, Spreadsheet, separator_of, text_file
from firth.job.verbs import Output, Verb, output_option, table_with
from firth.text.duplicates import Shingled

_MOST_SHOWN = 30


@dataclass
class Duplicates:
    rows: list[int]  # counted from 1, after any header, and on through all the files
    text: str  # that of the first
    labels: list[str]  # the distinct ones that they have


class Deduplicate(Verb):
    """List the groups of rows whose texts are the same, or nearly. Rows are counted from 1.

    Case, punctuation and the values of numbers do not count.
    """

    output: Output = output_option("Write the table with only the first row of each group.")

    usage, reads = "DATA...", table_with("texts", "fields", "pair", "label")

    def run(self, data: Dataset) -> tuple[list[Duplicates], int]:
        """The groups, and how many rows there are."""
        as_lines = bool(self.output) and files.suffix(self.output or "") == ".txt"
        if self.output and not as_lines:
            separator_of(self.output)
        runs: list[Batch] = [Batch(*run, texts_of(*run)) for run in read_rows(data, held=True)]
        if as_lines and any(run.table.format != LINES for run in runs):
            raise FirthError(f"{data} is a table. End {flag('output')} in .csv, .tsv or .jsonl.")
        texts = [text for run in runs for text in run.inputs]
        groups = duplicates_among(texts, [label for run in runs for label in _labels(run)])
        if self.output:
            kept = np.ones(len(texts), bool)
            kept[[row - 1 for group in groups for row in group.rows[1:]]] = False
            _write(self.output, _only(runs, kept), as_lines)
        return groups, len(texts)

    def summary(self, groups: list[Duplicates], rows: int) -> Facts:
        repeats = sum(len(group.rows) - 1 for group in groups)
        conflicts = sum(len(group.labels) > 1 for group in groups)
        return {
            "output": self.output,
            "kept": rows - repeats,
            "groups": len(groups),
            "conflicts": conflicts,
        }

    def blocks(self, groups: list[Duplicates], rows: int) -> list[Block]:
        figures, shown = self.summary(groups, rows), sorted(groups, key=lambda g: -len(g.rows))
        line = f"Of {counted(rows, 'row')}, {rows - figures['kept']:,} repeat another, in "
        line += f"{counted(len(groups), 'group')}."
        if figures["conflicts"]:
            line += f" The labels differ within {figures['conflicts']:,} of those."
        if self.output:
            return [line, f"Saved {self.output}: {counted(figures['kept'], 'row')}."]
        cells = [
            (
                clipped(" ".join(map(str, g.rows[:20])), 30),
                clipped("|".join(g.labels), 30),
                clipped(g.text),
            )
            for g in shown[:_MOST_SHOWN]
        ]
        if len(cells) < len(groups):
            line += f" These are the largest; {flag('json', True)} lists all."
        return [TextTable(["rows", "labels", "first text"], cells), "", line] if cells else [line]


def duplicates_among(texts: list[str], labels: list[str]) -> list[Duplicates]:
    """Empty texts are not alike, only empty."""
    roots = Shingled(texts).groups() if texts else np.zeros(0, int)
    rows = np.flatnonzero(np.bincount(roots)[roots] > 1)
    rows = rows[np.argsort(roots[rows], kind="stable")]
    parts = (part.tolist() for part in np.split(rows, np.flatnonzero(np.diff(roots[rows])) + 1))
    return [
        Duplicates(
            [i + 1 for i in part],
            texts[part[0]].replace(BETWEEN_COLUMNS, " | "),
            sorted({labels[i] for i in part if labels} - {""}),
        )
        for part in parts
        if part and texts[part[0]].strip()
    ]


def _labels(run: Batch) -> list[str]:
    if run.columns.label is None:
        return [""] * len(run.inputs)
    return [as_string(cell).strip() for cell in run.table.column(run.columns.label)]


def _only(runs: list[Batch], kept: np.ndarray) -> Iterator[Batch]:
    ends = np.cumsum([len(run.inputs) for run in runs])
    for run, marks in zip(runs, np.split(kept, ends[:-1]), strict=True):
        if marks.any():
            table = replace(run.table, rows=list(compress(run.table.rows, marks)))
            yield Batch(table, run.columns, list(compress(run.inputs, marks)))


def _write(path: files.PathLike, runs: Iterator[Batch], as_lines: bool) -> None:
    with text_file(path) as file:
        sheet = (
            Spreadsheet(file, separator)
            if not as_lines and (separator := separator_of(path))
            else None
        )
        for run in runs:
            if sheet:
                sheet.write(run, {})
            else:
                lines = run.inputs if as_lines else run.json_lines([{}] * len(run.inputs))
                file.writelines(f"{line}\n" for line in lines)
        if sheet:
            sheet.finish()
