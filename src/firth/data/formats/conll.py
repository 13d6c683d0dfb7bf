"""CoNLL's columns: a token on each line, and an empty line after each sentence.

A row of the table is a sentence, and each of its cells is a list.
"""

import csv
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from itertools import chain, islice, pairwise

from firth.core.errors import FirthError, counted, quote
from firth.data.formats.source import Source
from firth.data.io import files
from firth.data.names import TAG_ORDER, WORD_ORDER, canonical
from firth.data.table import Table, Verbatim
from firth.metrics.spans import marks_spans

SUFFIXES = (".conll", ".conllu", ".iob", ".iob2", ".bio", ".bmes")
_BOUNDARY = "-DOCSTART-"
# A # can be a word, so a comment must look like one.
_COMMENT = re.compile(r"# ?[\w.: -]+ =( |$)|# ?(newdoc|newpar|id )")
_BATCH = 4096  # sentences


def matches(source: Source, known_tags: Collection[str] = ()) -> bool:
    """Whether the lines have even columns, and also tags or empty lines between runs of them."""
    if files.suffix(source.name) in SUFFIXES or _BOUNDARY in source.start[:20]:
        return True
    lines = _token_lines(source)
    separator, width = _shape(lines, source)
    rows = [row for line in lines if len(row := _cells(line, separator, width)) == width]
    if not rows or len(rows) < 0.9 * len(lines):
        return False
    columns = list(zip(*rows, strict=True))
    if any(sum(tag in known_tags for tag in tags) >= 0.8 * len(rows) for tags in columns[1:]):
        return True
    blank = [not line.strip(" \t,;") for line in source.sample]
    runs = sum(before and not after for before, after in pairwise([True, *blank]))
    if not (runs > 1 or (blank[-1] and len(rows) < 50)):
        return False
    words = columns[1 if width > 2 and _is_numbered(lines) else 0]
    if sum(len(word) > 12 or " " in word for word in words) > 0.2 * len(words):
        return any(map(marks_spans, columns))
    repeated = width == 1 or len(set(columns[-1])) <= 0.7 * len(rows)
    return any(map(marks_spans, columns)) or (repeated and 1.5 <= len(rows) / runs <= 200)


def parse(source: Source) -> Iterator[Table]:
    lines = _token_lines(source)
    separator, width = _shape(lines, source)
    numbered = width > 2 and _is_numbered(lines)
    cells = partial(_cells, separator=separator, width=width)
    names = {canonical(cell) for line in lines[:1] for cell in cells(line)}
    titled = not names.isdisjoint(WORD_ORDER) and not names.isdisjoint(TAG_ORDER)
    titled = titled if source.layout.header is None else source.layout.header
    title = lines[0] if lines and titled else None

    def token(line: str) -> list[str] | None:
        if line == title or (line[0] == "#" and (numbered or _COMMENT.match(line))):
            return None
        return cells(line)

    header = cells(title) if title and len(cells(title)) == width else None
    return tables(source, "CoNLL", header, separator, width, token)


def tables(
    source: Source,
    format: str,
    header: list[str] | None,
    separator: str,
    width: int,
    token: Callable[[str], list[str] | None],
    *,
    ragged: bool = False,
) -> Iterator[Table]:
    """Parse sentences into tables.

    `token` gives the cells of a line, or None for a comment. If `ragged`, there can be more.
    """
    sentences = _sentences(chain.from_iterable(source.lines()), separator, token)
    while batch := list(islice(sentences, _BATCH)):
        table = Table(source.name, format, header, [], [], unit="line")
        for first, lines in batch:
            tokens = [(n, cells) for n, cells in enumerate(lines, first) if type(cells) is list]
            for number, cells in tokens:
                if len(cells) < width or (len(cells) > width and not ragged):
                    raise FirthError(
                        f"{source.name}, line {number:,} is {quote(separator.join(cells))}, but "
                        f"the other lines have {counted(width, 'column')}. Give each word a line "
                        "with every column; a word with a space in it needs tabs between them."
                    )
            columns = zip(*(cells for _, cells in tokens), strict=False)
            table.rows.append(list(map(list, islice(columns, width))))
            table.numbers.append(tokens[0][0])
            table.verbatim.append(Verbatim(separator, lines))
        yield table


def _sentences(
    lines: Iterable[tuple[int, str]], separator: str, token: Callable[[str], list[str] | None]
) -> Iterator[tuple[int, list[list[str] | str]]]:
    """Yield each sentence's first line number and its lines, with all that lies before the next
    token.
    """
    kept: list[list[str] | str] = []
    first, has_words, ended, space = 1, False, False, " \t\r" + separator
    for number, line in lines:
        if not line.strip(space) or (_BOUNDARY in line and line.lstrip().startswith(_BOUNDARY)):
            ended, cells = has_words, None
        elif (cells := token(line)) is not None:
            if ended:
                yield first, kept
                first, kept, ended = number, [], False
            has_words = True
        kept.append(line if cells is None else cells)
    if has_words:
        yield first, kept


def _token_lines(source: Source) -> list[str]:
    lines = [line for line in source.sample if line.strip(" \t,;") and _BOUNDARY not in line]
    comment = re.compile("#") if _is_numbered(lines) else _COMMENT
    return [line for line in lines if not comment.match(line)]


def _is_numbered(lines: list[str]) -> bool:
    lines = [line for line in lines if not line.startswith("#")]
    return sum(bool(re.match(r"\s*\d+[\s,;]", line)) for line in lines) > 0.9 * len(lines)


def _shape(lines: list[str], source: Source) -> tuple[str, int]:
    """The separator, and the number of columns."""
    lines = [line.strip(" \t") for line in lines] or [""]
    separator = next((s for s in "\t " if 2 * sum(s in line for line in lines) > len(lines)), "\t")
    if separator not in lines[0]:  # a spreadsheet's export
        separator = next((s for s in ",;|" if all(s in line for line in lines)), separator)
    separator = source.layout.delimiter or separator
    rows = [_cells(line, separator, 0) for line in lines]
    rows = [row for row in rows if row[-1:] == ["O"]] or rows  # other tags may hold spaces
    return separator, Counter(map(len, rows)).most_common(1)[0][0]


def _cells(line: str, separator: str, width: int) -> list[str]:
    if separator == "\t":
        return [cell.strip(" ") for cell in line.rstrip(" \t").split("\t")]
    if separator != " ":
        return next(csv.reader([line.replace("\r", " ")], delimiter=separator), [])
    cells = re.findall(r"[^ \t]+", line)  # not str.split, which would cut at a no-break space
    if len(cells) == width - 1 and line[:1] in " \t":  # the word is itself a space
        return ["", *cells]
    if len(cells) > width > 1 and re.match(r"[BIES]-", cells[width - 1]):  # as in "B-Full name"
        return [*cells[: width - 1], " ".join(cells[width - 1 :])]
    return cells
