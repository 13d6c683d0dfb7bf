"""Scoring vectors against people's judgements: analogies, word pairs and sentence pairs."""

import re
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from firth.core.errors import FirthError, quote
from firth.core.options import Facts
from firth.data.io import files
from firth.data.io.decoding import Text, split_lines
from firth.data.layout import Layout
from firth.data.names import is_number
from firth.data.table import Table
from firth.data.tables import parse_table, read_table
from firth.metrics.scores import pearson, spearman, wilson_interval
from firth.vectors.quantized import Matrix
from firth.vectors.search import nearest, unit

ANALOGY_WORDS = 30_000  # the customary limit: questions and answers come from the commonest words
_EXPECTED = "Give four words a line for analogies, or two words or sentences and then a score."


class WordTable(NamedTuple):
    keys: Sequence[str]
    matrix: Matrix
    look_up: Callable[[list[str]], np.ndarray]  # zeros for a word with no vector


def evaluate(
    path: files.PathLike, encode: Callable[[list[str]], np.ndarray], vectors: WordTable | None
) -> Facts:
    """Score a file of any of the three kinds. Without word vectors, all pairs are encoded."""
    name, lines = files.name_of(path), _lines(path)
    if vectors is not None and lines is not None and _are_analogies(lines):
        return _analogies(vectors, lines, name)
    table = _table(path, lines)
    left, right, gold = _pairs(table)
    if vectors is not None and sum(" " in text for text in left + right) < len(left):
        task = "word pairs"
        embedded = [vectors.look_up(left), vectors.look_up(right)]
    else:
        task, embedded = "sentence pairs", [encode(left), encode(right)]
    covered = embedded[0].any(axis=1) & embedded[1].any(axis=1)
    cosines = np.einsum("ij,ij->i", *map(unit, embedded))[covered]
    return {
        "task": task,
        "spearman": spearman(cosines, gold[covered]),
        "pearson": pearson(cosines, gold[covered]),
        **_coverage(int(covered.sum()), len(gold)),
    }


def has_scores(path: files.PathLike) -> bool:
    """Whether a file is of rated pairs, and not plain or parallel text."""
    if not Path(path).is_file():
        return False
    try:
        with warnings.catch_warnings(action="ignore"):
            lines = _lines(path)
            table = _table(path, lines and lines[:200])
            return bool(_pair_columns(table))
    except FirthError:
        return False


def _lines(path: files.PathLike) -> list[str] | None:
    """Read a file's lines, or None for a workbook.

    Comments become blank, so that row numbers stay true.
    """
    with files.only_file(path) as file:
        lines = None if file.container else split_lines(Text(file).whole())
    return lines and ["" if re.match(r"#(\s|$)", line) else line for line in lines]


def _table(path: files.PathLike, lines: list[str] | None) -> Table:
    layout = Layout(header=False, symbolic=None)
    if lines is None:
        return read_table(path, layout)
    return parse_table("\n".join(lines), files.name_of(path), layout)


def _coverage(covered: int, total: int) -> Facts:
    return {"coverage": covered / total, "covered": covered, "total": total}


def _pair_columns(table: Table) -> tuple[list[int], int]:
    """The first two columns of words, and the first column of numbers after them."""
    numeric = [
        2 * sum(map(is_number, table.column(i))) >= len(table.rows) for i in range(table.width)
    ]
    texts = [i for i in range(table.width) if not numeric[i]][:2]
    scores = [i for i in range(table.width) if numeric[i]]
    if len(texts) < 2 or not scores:
        raise FirthError(f"{table.name} starts with {quote(table.rows[0], 80)}. {_EXPECTED}")
    return texts, next((i for i in scores if i > texts[1]), scores[-1])


def _pairs(table: Table) -> tuple[list[str], list[str], np.ndarray]:
    texts, score = _pair_columns(table)
    rows = list(zip(table.numbers, table.rows, strict=True))
    if not is_number(rows[0][1][score]):
        del rows[0]  # the header
    for number, row in rows:
        if not is_number(row[score]):
            raise FirthError(
                f"{table.name}, row {number:,}: the score {quote(row[score])} is not a number. "
                "Mend or remove that row."
            )
    left, right = ([str(row[i]).strip() for _, row in rows] for i in texts)
    return left, right, np.array([float(str(row[score]).replace(",", ".")) for _, row in rows])


def _are_analogies(lines: list[str]) -> bool:
    rows = [line.split() for line in lines[:200] if line.strip()]
    fours = sum(len(row) == 4 and not re.search(r"\d$", row[3]) for row in rows)
    return bool(rows) and (rows[0][0].startswith(":") or fours > 0.9 * len(rows))


def _analogies(vectors: WordTable, lines: list[str], name: str) -> Facts:
    """3CosAdd, ignoring case, with the question's own words barred as answers."""
    words = [key.lower() for key in vectors.keys[:ANALOGY_WORDS]]
    rows = {word: row for row, word in reversed(list(enumerate(words)))}
    section, sections, questions, total = "all", [], [], 0
    for number, line in enumerate(lines, 1):
        if line.lstrip().startswith(":"):
            section = line.strip(": \t")
        elif question := line.lower().split():
            if len(question) != 4:
                raise FirthError(f"{name}, line {number:,} is {quote(line)}. Give four words.")
            total += 1
            if all(word in rows for word in question):
                sections.append(section)
                questions.append([rows[word] for word in question])
    if not total:
        raise FirthError(f"{name} has no questions. {_EXPECTED}")
    right = np.zeros(len(questions), bool)
    if questions:
        asked = np.array(questions)
        a, b, c = (unit(vectors.matrix[asked[:, i]]) for i in range(3))
        answers = nearest(vectors.matrix, b - a + c, 8, ANALOGY_WORDS)[0]
        answers = np.array([rows[word] for word in words])[answers]
        allowed = (answers[:, :, None] != asked[:, None, :3]).all(axis=2)
        right = answers[np.arange(len(answers)), allowed.argmax(axis=1)] == asked[:, 3]
    return {
        "task": "analogies",
        "accuracy": float(right.mean()) if questions else None,
        "interval": wilson_interval(int(right.sum()), len(right)),
        **_coverage(len(questions), total),
        "sections": {
            s: float(right[np.array(sections) == s].mean()) for s in dict.fromkeys(sections)
        },
    }
