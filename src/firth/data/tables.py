"""Reading a table of any format as a grid of cells. Cells stay as they were typed."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from firth.core.errors import FirthError, counted, quote, warn
from firth.data import files, headers
from firth.data.files import PathLike

Rows = list[tuple[int, list[Any]]]  # each with its row number in the file

SUFFIXES = {".csv", ".tsv", ".tab", ".jsonl", ".ndjson", ".json", ".xlsx", ".xls", ".ods"}
_DELIMITERS = {"\t": "TSV", ";": "CSV (semicolons)", ",": "CSV", "|": "CSV (bars)"}
_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S*)[ \t]*")
_SAMPLE_ROWS = 500


@dataclass
class Table:
    name: str
    format: str
    header: list[str] | None
    rows: list[list[Any]]
    numbers: list[int]  # the place of each row in its file, counting from 1

    @property
    def width(self) -> int:
        return len(self.header or self.rows[0])

    def column(self, index: int) -> list[Any]:
        return [row[index] for row in self.rows]

    def column_name(self, index: int) -> str:
        return (self.header and self.header[index]) or str(index + 1)


@dataclass(frozen=True)
class Dialect:
    """What the user has said about a file; whatever is not said is worked out."""

    encoding: str | None = None
    header: bool | None = None
    names: Collection[str] = ()  # names that mark a row as the header
    spaces: bool = False  # whether spaces may be what separates cells


def read_table(path: PathLike, dialect: Dialect) -> Table:
    if Path(path).is_dir():
        return _folder(Path(path), dialect.encoding)
    path = files.only_file(path)
    name = files.name_of(path)
    if files.is_workbook(path):
        return _arranged(name, "workbook", _workbook_rows(path), dialect)
    return parse_table(files.read_text(path, dialect.encoding), name, dialect)


def parse_table(text: str, name: str, dialect: Dialect) -> Table:
    if not text.strip():
        raise FirthError(f"{name} is empty. Give a file with one example in each row.")
    if _is_json(text):
        return _json(text, name)
    if _is_fasttext(text):
        return _fasttext(text, name)
    delimiter = _delimiter(text, dialect)
    if delimiter is None and dialect.spaces:
        split = [(n, line.split()) for n, line in enumerate(files.split_lines(text), 1)]
        if _regularity([cells for _, cells in split]) == 1:
            return _arranged(name, "space-separated", split, dialect)
    if delimiter is None:
        return _arranged(name, "one column", _one_column(text, name), dialect)
    return _arranged(name, _DELIMITERS[delimiter], _delimited(text, delimiter, name), dialect)


def looks_like_table(start: str, dialect: Dialect) -> bool:
    """Whether text with no telling file name is a table, and not one text a line."""
    lines = [line for line in files.split_lines(start[: 1 << 16])[:_SAMPLE_ROWS] if line.strip()]
    if not lines:
        return False
    known = headers.TEXT_NAMES | {headers.canonical(name) for name in dialect.names}
    first = [headers.canonical(cell) for cell in re.split(r"[\t;,|]", lines[0])]
    named = len(first) > 1 and known & set(first) and all(len(c.split()) <= 3 for c in first)
    if _is_json(start):
        with_keys = re.search(r'"([^"]+)"\s*:', start[:1000])
        return with_keys is not None
    if dialect.spaces and len(lines) >= 10:  # columns of symbols, as TiMBL has them
        for rows in ([line.split(",") for line in lines], [line.split() for line in lines]):
            if _regularity(rows) == 1 and len({row[-1] for row in rows}) <= len(rows) / 4:
                return True
    labelled = _is_fasttext(start)
    tabbed = len(lines) > 1 and _regularity([line.strip().split("\t") for line in lines]) > 0.9
    # "Question, how do I pay?" is a text: a header is short names and nothing else.
    return labelled or tabbed or bool(named and not re.search(r"[.?!]|, [a-z]+ ", lines[0]))


def _is_json(text: str) -> bool:
    return re.match(r'\s*(\[\s*)?\{\s*"', text) is not None


def _is_fasttext(text: str) -> bool:
    return _FASTTEXT_LABEL.search(text.lstrip().partition("\n")[0]) is not None


def _json(text: str, name: str) -> Table:
    def parsed(source: str, line: int) -> Any:
        try:
            return json.loads(source, strict=False)
        except json.JSONDecodeError as error:
            raise FirthError(
                f"{name}, line {line + error.lineno - 1:,}: not valid JSON ({error.msg}, at "
                f"{quote(source[max(0, error.pos - 20) :], 40)}). Mend that line."
            ) from None

    if text.lstrip().startswith("["):
        kind, records = "JSON", list(enumerate(parsed(text, 1), 1))
    else:
        lines = enumerate(files.split_lines(text), 1)
        kind, records = "JSON Lines", [(n, parsed(line, n)) for n, line in lines if line.strip()]
    for number, record in records:
        if not isinstance(record, dict):
            raise FirthError(
                f"{name}, row {number:,}: {quote(record)} is not an object. "
                'Write each row as {"text": ..., "label": ...}.'
            )
    header = list(dict.fromkeys(key for _, record in records for key in record))
    rows = [[record.get(key) for key in header] for _, record in records]
    return Table(name, kind, header, rows, [number for number, _ in records])


def _fasttext(text: str, name: str) -> Table:
    lines = [(n, line) for n, line in enumerate(files.split_lines(text), 1) if line.strip()]
    labels = [_FASTTEXT_LABEL.findall(line) for _, line in lines]
    several = any(len(found) > 1 for found in labels)
    rows = [
        [_FASTTEXT_LABEL.sub("", line).strip(), (found if several else found[0]) if found else None]
        for (_, line), found in zip(lines, labels, strict=True)
    ]
    return Table(name, "fastText lines", ["text", "label"], rows, [n for n, _ in lines])


def _folder(folder: Path, encoding: str | None) -> Table:
    """A document in each file, labelled by the subfolder it is in."""
    rows = []
    for path in map(Path, files.expand([folder])):
        parts = path.relative_to(folder).parts
        try:
            text = files.read_text(path, encoding)
        except files.NotTextError:
            warn(f"Left out {path}, which is not text.")
            continue
        rows.append([text, parts[0] if len(parts) > 1 else None, str(path), "/".join(parts)])
    if not rows:
        raise FirthError(f"{folder} holds no text files. Give a folder with a document per file.")
    header = ["text", "label", "path", "id"]
    return Table(str(folder), "folder", header, rows, list(range(1, len(rows) + 1)))


def _workbook_rows(path: PathLike) -> Rows:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with Path(path).open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
            sheets = {
                name: book.get_sheet_by_name(name).to_python(skip_empty_area=False)
                for name in book.sheet_names
            }
    except CalamineError as error:
        raise FirthError(f"Cannot read {path} as a workbook ({error}). Save it as CSV.") from None
    largest = max(sheets, key=lambda name: len(sheets[name]))
    if sum(map(bool, sheets.values())) > 1:
        warn(f"{path} has several sheets; read the longest, {quote(largest)}.")

    def typed(cell: Any) -> str:
        # A workbook stores every number as a float, though the user typed 7.
        return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)

    return [(n, [typed(cell) for cell in row]) for n, row in enumerate(sheets[largest], 1)]


def _records(text: str, delimiter: str, *, strict: bool) -> Iterator[tuple[int, list[str]]]:
    """CSV records with the lines they start on. A fault is raised with that line's number."""
    csv.field_size_limit(max(csv.field_size_limit(), min(len(text), 2**31 - 1)))
    # `a, "b"` is quoted too, though the space makes it improper.
    loose = delimiter != "\t" and f'{delimiter}"' not in text and f'{delimiter} "' in text
    stream = io.StringIO(text, newline="")
    reader = csv.reader(stream, delimiter=delimiter, strict=strict, skipinitialspace=loose)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error:
        raise csv.Error(line) from None


def _regularity(rows: list[list[str]]) -> float:
    """The share of rows that have the commonest width, if that is 2 or more."""
    widths = Counter(len(row) for row in rows if any(row))
    width, count = max(widths.items(), key=lambda item: item[::-1], default=(0, 0))
    return count / widths.total() if width > 1 else 0


def _delimiter(text: str, dialect: Dialect) -> str | None:
    sample = text[: 1 << 20]
    lines = files.split_lines(sample)[:_SAMPLE_ROWS]
    scores = {}
    for delimiter in _DELIMITERS:
        quoted = [row for _, row in islice(_records(sample, delimiter, strict=False), _SAMPLE_ROWS)]
        plain = [line.split(delimiter) for line in lines] if delimiter == "\t" else []
        named = any(len(row) > 1 and headers.names_in(row, dialect.names) for row in quoted[:10])
        scores[delimiter] = max(_regularity(quoted), _regularity(plain)) + 0.6 * named
    best = max(scores, key=scores.__getitem__)
    lone_name = headers.names_in(lines[:1], dialect.names) and scores[best] < 1
    return best if scores[best] >= 0.6 and not lone_name else None


def _delimited(text: str, delimiter: str, name: str) -> Rows:
    """Quoted as a spreadsheet does it; or, for tabs, perhaps with quotes as ordinary text."""
    plain: Rows = []
    if delimiter == "\t":
        plain = [(n, line.split("\t")) for n, line in enumerate(files.split_lines(text), 1)]
        if '"' not in text:
            return plain
    try:
        quoted = list(_records(text, delimiter, strict=True))
    except csv.Error as error:
        if plain:
            return plain
        line = error.args[0]
        raise FirthError(
            f"{name}, line {line:,}: a quoted cell does not end properly, in "
            f"{quote(files.split_lines(text)[line - 1])}. Put the whole cell in quotes, and "
            "double each quote inside it."
        ) from None
    # Two stray quotes can swallow the rows between them, which shows as a tab inside a cell.
    swallowed = len(quoted) < len(plain) and _regularity([row for _, row in plain]) == 1
    return plain if swallowed else quoted


def _one_column(text: str, name: str) -> Rows:
    if files.suffix(name) == ".csv":
        try:
            return [(n, [",".join(cells)]) for n, cells in _records(text, ",", strict=True)]
        except csv.Error:
            pass  # not quoted after all
    return [(n, [line]) for n, line in enumerate(files.split_lines(text), 1)]


def _arranged(name: str, kind: str, rows: Rows, dialect: Dialect) -> Table:
    """Find the header, set aside titles and empty rows, and make every row the same width."""
    if kind != "one column":  # there, an empty row is an empty text and keeps its place
        rows = [(number, row) for number, row in rows if any(cell.strip() for cell in row)]
    if not rows:
        raise FirthError(f"{name} is empty. Give a file with one example in each row.")
    at = headers.find([row for _, row in rows[:2000]], dialect.header, dialect.names)
    header = None
    if at is not None:
        number, cells = rows[at]
        header = [cell.strip() for cell in cells]
        if at:
            warn(f"{name}: the header is row {number}; left out {counted(at, 'row')} above it.")
        elif dialect.header is None and not headers.names_in(header, dialect.names):
            warn(f"{name}: took {quote(', '.join(header))} as a header. If not, give --no-header.")
        body = [item for item in rows[at + 1 :] if item[1] != cells]
        if repeats := len(rows) - at - 1 - len(body):
            warn(f"{name}: left out {counted(repeats, 'repeat')} of the header.")
        rows = body
    if not rows:
        raise FirthError(f"{name} has a header and no rows. Add one example in each row.")

    width = len(header) if header else Counter(len(row) for _, row in rows).most_common(1)[0][0]
    short = []
    for number, row in rows:
        if len(row) > width and any(cell.strip() for cell in row[width:]):
            raise FirthError(
                f"{name}, row {number:,} has {len(row)} cells where {width} are expected; the "
                f"first extra is {quote(row[width])}. Put quotes around text that holds the "
                "separator."
            )
        if len(row) < width and (not header or any(header[len(row) :])):
            short.append(number)
        row[width:] = []
        row += [""] * (width - len(row))
    if short:
        warn(
            f"{name}: cells are missing from {counted(len(short), 'row')} (first: row "
            f"{short[0]:,}); read them as empty."
        )
    return Table(name, kind, header, [row for _, row in rows], [number for number, _ in rows])
