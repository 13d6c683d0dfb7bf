"""Parallel text: sentences and their translations."""

from firth.core.errors import FirthError, counted, flag, quote
from firth.data import tables
from firth.data.columns import find, find_columns
from firth.data.dataset import Dataset, as_dataset
from firth.data.io.decoding import read_text, split_lines
from firth.data.readers.texts import as_texts
from firth.data.table import FOLDER, LINES, as_string
from firth.data.types import Source

_SOURCES, _TARGETS = ("source", "src"), ("target", "tgt", "translation")


def parallel_text(sources: Source, targets: Source | None = None) -> tuple[list[str], list[str]]:
    """Read sentence pairs from two lists, two files of lines, or one table with two columns."""
    if targets is None:
        given = as_dataset(sources)
        if given is None or len(given.paths) > 2:
            raise FirthError(
                "Parallel text is a file of sentences and a file of their translations, or one "
                "table with both. Give one of those."
            )
        if len(given.paths) == 1:
            return _columns(given)
        sources, targets = (Dataset([path], given.layout) for path in given.paths)
    (left, first), (right, second) = _side(sources, "the sources"), _side(targets, "the targets")
    shorter = min(len(left), len(right))
    if shorter and not "".join(left[shorter:] + right[shorter:]).strip():  # blank lines at the end
        left, right = left[:shorter], right[:shorter]
    if len(left) != len(right):
        raise FirthError(
            f"There are {counted(len(left), 'line')} in {first} and {len(right):,} in {second}. "
            "Each line must translate the same line of the other."
        )
    if not any(map(str.strip, left)):
        raise FirthError(f"There is no text in {first}. Check that it is the right file.")
    return left, right


def _side(source: Source, role: str) -> tuple[list[str], str]:
    if (given := as_dataset(source)) is None:
        return as_texts(source), role
    texts = (read_text(path, given.layout.encoding) for path in given.paths)
    return [line for text in texts for line in split_lines(text)], str(given)


def _columns(given: Dataset) -> tuple[list[str], list[str]]:
    layout = given.layout
    text, label = flag("text"), flag("label")
    remedy = f"Give the file of translations too, or name the columns with {text} and {label}."
    table = tables.read_table(given.paths[0], layout, tables.formats_of_texts(layout))
    if table.format in (LINES, FOLDER):
        raise FirthError(f"{given} is not a table of sentences and translations. {remedy}")
    names = [name.casefold() for name in table.header or ()]
    chosen = [
        next((names.index(n) for n in side if n in names), None) for side in (_SOURCES, _TARGETS)
    ]
    trained = [find(table, layout.remembered.get(role, "0")) for role in ("text", "label")]
    if None not in trained and not (layout.text or layout.label):
        chosen = trained
    elif layout.text and layout.label:
        columns = find_columns(table, layout, labels=True)
        chosen = [columns.text, columns.label]
    elif layout.text or layout.label:
        raise FirthError(f"Give both {text}, the sentences, and {label}, their translations.")
    elif None in chosen and table.width == 2:
        chosen = [0, 1]
    if None in chosen:
        raise FirthError(
            f"{given} starts with {quote(table.header or table.rows[0], 80)}. {remedy}"
        )
    left, right = ([as_string(cell) for cell in table.column(i or 0)] for i in chosen)
    return left, right
