"""Finding the rows of a table that repeat others, and writing it without them."""

import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from itertools import chain

import numpy as np
import regex

from firth.classify.inputs import shown
from firth.core import progress
from firth.core.display import displayed
from firth.core.errors import FirthError, counted, flag, listing
from firth.core.model import Facts
from firth.core.options import option
from firth.core.output import Kind
from firth.data.columns import possible_labels
from firth.data.dataset import Dataset
from firth.data.examples import texts_of
from firth.data.readers.texts import read_rows
from firth.data.spellings import classes_of
from firth.data.table import as_string
from firth.data.tables import joined
from firth.job.blocks import Block, TextTable, clipped
from firth.job.copying import ROWS, check_copy, copy_rows
from firth.job.verbs import Output, Verb, output_option, table_with
from firth.text.duplicates import Shingled

Labels = tuple[str, ...]  # a row's cells in the columns of labels; empty if it has no label

_MOST_SHOWN = 30
_MOST_COMPARED = 100  # kept rows of its group, for each row
# Punctuation means something in -1.5, 5% and C#, and in a smiley.
_MEANINGFUL = regex.compile(
    r"(?:(?<!\w)[-.])?\d+(?:[.,:/-]\d+)*|[\p{L}\p{M}\p{N}]+#?|[:;]-?[()]|[\p{S}%]"
)


@displayed
@dataclass
class Duplicates:
    rows: list[int]  # counted from 1, after any header, and on through all the files
    text: str  # that of the first
    labels: list[str]  # the distinct ones that they have


@dataclass
class Repeats:
    groups: list[Duplicates]
    rows: int
    kept: int


class Deduplicate(Verb):
    """List the groups of rows whose texts are the same, or nearly. Rows are counted from 1.

    With an output, write the table without the rows that repeat another but for case, spacing and
    punctuation. Rows whose labels differ are all kept, and listed.
    """

    output: Output = output_option("Write the table without its repeated rows.")
    near: bool = option(
        False, "Also drop a row that is only near a kept one, as when a number or a word differs."
    )
    ignore_labels: bool = option(False, "Drop a repeated text even if its label differs.")

    usage, reads = "DATA...", table_with("texts", "fields", "pair", "label")

    @property
    def writes(self) -> Kind:
        return ROWS

    def run(self, data: Dataset) -> Repeats:
        if self.near and not self.output:
            raise FirthError(
                f"{flag('near', True)} chooses the rows to drop. Give {flag('output')} too."
            )
        tables, texts, labels = [], [], []
        for path in data.paths:
            runs = list(read_rows(Dataset([path], data.layout), held=True))
            tables.append(table := joined((run for run, _ in runs), str(path)))
            texts += texts_of(table, columns := runs[0][1])
            places = [] if self.ignore_labels else possible_labels(table, data.layout, columns)
            if places and self.output and not data.layout.label:
                names, way_out = (
                    listing(map(table.column_name, places)),
                    flag("ignore_labels", True),
                )
                progress.note(f"Taken as labels: {names}. If they are not, give {way_out}.")
            cells = (tuple(as_string(row[i]).strip() for i in places) for row in table.rows)
            labels += [row if any(row) else () for row in cells]
        chosen = {x: str(same[0]) for same in classes_of(zip(chain(*labels))) for x in same}
        labels = [tuple(map(chosen.__getitem__, row)) for row in labels]
        if not self.output:
            return Repeats(duplicates_among(texts, labels), len(texts), len(texts))
        check_copy(data, tables, self.output)
        groups = _same(texts)
        kept = np.ones(len(texts), bool)
        for rows in groups:
            kept[rows] = False
            kept[_one_of_each_label(rows, labels)] = True
        if self.near:
            groups = _alike(texts, shingled := Shingled(texts))
            for rows in groups:
                _drop_near([row for row in rows if kept[row]], labels, shingled, kept)
        copy_rows(data, tables, kept, self.output)
        return Repeats(_described(groups, texts, labels), len(texts), int(kept.sum()))

    def summary(self, repeats: Repeats) -> Facts:
        conflicts = [vars(group) for group in repeats.groups if len(group.labels) > 1]
        return {
            "output": self.output,
            "kept": repeats.kept,
            "groups": len(repeats.groups),
            "conflicts": len(conflicts),
            "conflicting": conflicts,
        }

    def blocks(self, repeats: Repeats) -> list[Block]:
        groups, rows = repeats.groups, counted(repeats.rows, "row")
        conflicts = [group for group in groups if len(group.labels) > 1]
        if self.output:
            line = f"Saved {self.output}: {repeats.kept:,} of {rows}."
            if groups := conflicts:
                line += f" Kept each label of {counted(len(groups), 'group')} whose labels differ."
        else:
            count = sum(len(group.rows) - 1 for group in groups)
            line = f"Of {rows}, {count:,} repeat another, or nearly, in "
            line += f"{counted(len(groups), 'group')}."
            if conflicts:
                line += f" The labels differ within {len(conflicts):,} of those."
        cells = [
            (
                clipped(" ".join(map(str, group.rows[:20])), 30),
                clipped("|".join(group.labels), 30),
                clipped(group.text),
            )
            for group in sorted(groups, key=lambda group: -len(group.rows))[:_MOST_SHOWN]
        ]
        if len(cells) < len(groups):
            line += f" These are the largest; {flag('json', True)} lists all."
        return [TextTable(["rows", "labels", "first text"], cells), "", line] if cells else [line]


def duplicates_among(texts: list[str], labels: list[Labels]) -> list[Duplicates]:
    """The groups of near-duplicates. Empty texts are not alike, only empty."""
    return _described(_alike(texts, Shingled(texts)), texts, labels) if texts else []


def _same(texts: list[str]) -> list[list[int]]:
    """The groups of rows that differ only in case, spacing and punctuation."""
    groups = defaultdict(list)
    for row, text in enumerate(texts):
        groups["\n".join(map(_plain, getattr(text, "cells", [text])))].append(row)
    return [rows for key, rows in groups.items() if len(rows) > 1 and key.strip()]


def _plain(text: str) -> str:
    folded = unicodedata.normalize("NFC", text).casefold().replace("'", "").replace("’", "")
    return " ".join(_MEANINGFUL.findall(folded)) or text.strip()


def _alike(texts: list[str], shingled: Shingled) -> list[list[int]]:
    roots = shingled.groups()
    groups = defaultdict(list)
    for row in np.flatnonzero(np.bincount(roots)[roots] > 1).tolist():
        groups[roots[row]].append(row)
    return [rows for rows in groups.values() if texts[rows[0]].strip()]


def _one_of_each_label(rows: list[int], labels: list[Labels]) -> list[int]:
    """A row with no label is kept only if none of the others has one."""
    firsts = {labels[row]: row for row in reversed(rows) if labels[row]}
    return list(firsts.values()) or rows[:1]


def _drop_near(rows: list[int], labels: list[Labels], shingled: Shingled, kept: np.ndarray) -> None:
    """A group may be a chain, so each row is compared with those that stay."""
    staying: list[int] = []
    for row in sorted(rows, key=lambda row: not labels[row]):
        others = [i for i in staying[-_MOST_COMPARED:] if labels[row] in ((), labels[i])]
        if shingled.is_near(row, others):
            kept[row] = False
        else:
            staying.append(row)


def _described(groups: list[list[int]], texts: list[str], labels: list[Labels]) -> list[Duplicates]:
    return [
        Duplicates(
            [row + 1 for row in rows],
            shown(texts[rows[0]]),
            sorted({", ".join(labels[row]) for row in rows if labels} - {""}),
        )
        for rows in groups
    ]
