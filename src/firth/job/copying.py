"""Writing some of the rows of the user's own table, exactly as they were."""

import csv
import json
import re
from collections.abc import Iterator
from itertools import compress, pairwise
from pathlib import Path

import numpy as np

from firth.core.errors import FirthError, flag
from firth.core.output import Kind, replacing
from firth.data.dataset import Dataset
from firth.data.io import files
from firth.data.io.files import PathLike
from firth.data.table import LINES, Cell, Table
from firth.job.results import cell_text, separator_of, text_file

ROWS = Kind("a copy of a table that firth made")

# In these formats a row is a run of lines, and is numbered by the first of them.
_BY_LINES = re.compile(rf"CSV.*|TSV|JSON Lines|fastText.*|one column|{LINES}")


def check_copy(data: Dataset, tables: list[Table], path: PathLike) -> None:
    if _copies_lines(data, tables, path):
        return
    if files.suffix(path) != ".txt":
        separator_of(path)
    elif any(table.format != LINES for table in tables):
        raise FirthError(f"{data} is a table. End {flag('output')} in .csv, .tsv or .jsonl.")


def copy_rows(data: Dataset, tables: list[Table], kept: np.ndarray, path: PathLike) -> None:
    """A file that keeps its format keeps its bytes. Otherwise the rows keep their cells."""
    if _copies_lines(data, tables, path):
        with replacing(path, ROWS) as draft:
            draft.write_bytes(_kept_lines(data.paths[0], tables[0], kept))
        return
    every = (record for table in tables for record in _records(table))
    records = compress(every, kept.tolist())
    with text_file(path, ROWS) as file:
        if files.suffix(path) == ".txt":
            file.writelines(f"{record['text', 0]}\n" for record in records)
        elif separator := separator_of(path):
            keys = list(dict.fromkeys(key for table in tables for key in _keys(table)))
            writer = csv.writer(file, delimiter=separator)
            if any(table.header for table in tables):
                writer.writerow(name for name, _ in keys)
            writer.writerows([cell_text(record.get(key)) for key in keys] for record in records)
        else:
            for record in records:
                named = {f"{name}_{n + 1}" if n else name: x for (name, n), x in record.items()}
                file.write(json.dumps(named, ensure_ascii=False) + "\n")


def _copies_lines(data: Dataset, tables: list[Table], path: PathLike) -> bool:
    source, table = data.paths[0], tables[0]
    return (
        len(tables) == 1
        and not (files.is_pipe(source) or files.is_folder(source))
        and files.suffix(source) == Path(path).suffix.lower()
        and bool(_BY_LINES.fullmatch(table.format))
        and all(a < b for a, b in pairwise(table.numbers))
    )


def _kept_lines(source: PathLike, table: Table, kept: np.ndarray) -> bytes:
    with files.only_file(source) as file:
        content = file.stream.read()
    wide = (table.encoding or "").lower().replace("_", "-").startswith(("utf-16", "utf-32"))
    codec = table.encoding if table.encoding and wide else "latin-1"  # which alters no byte
    text = content.decode(codec)
    ends = re.finditer("\n" if text.count("\n") + 1 >= table.numbers[-1] else "\r\n?|\n", text)
    lines = [0, *(end.end() for end in ends)]
    starts = [*(lines[number - 1] for number in table.numbers), len(text)]
    rows = (text[start:end] for start, end in compress(pairwise(starts), kept.tolist()))
    return "".join([text[: starts[0]], *rows]).encode(codec)


def _keys(table: Table) -> list[tuple[str, int]]:
    """List each column's name, and how many before it have the same."""
    names = table.header or [f"column_{i + 1}" for i in range(table.width)]
    return [(name, names[:i].count(name)) for i, name in enumerate(names)]


def _records(table: Table) -> Iterator[dict[tuple[str, int], Cell]]:
    keys = _keys(table)
    return (dict(zip(keys, row, strict=True)) for row in table.rows)
