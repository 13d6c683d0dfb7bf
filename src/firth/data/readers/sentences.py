"""Which columns hold words and tags, and the sentences that a table's rows make."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice

from firth.core.errors import FirthError, counted, flag, listing, quote, warn
from firth.data.cells import parsed
from firth.data.columns import find, named_column, require
from firth.data.formats import conll2012, conllu, word_rows
from firth.data.layout import Layout
from firth.data.names import SENTENCE_ID, TAG_ORDER, WORD_ORDER, canonical
from firth.data.table import Cell, Table, Verbatim, as_string
from firth.metrics.spans import marks_spans, spans_of

_SAMPLE = 2000  # sentences


@dataclass(frozen=True)
class Form:
    """Where a CoNLL file has its words and tags, counting from 0."""

    separator: str
    word: int
    tag: int | None


@dataclass
class Sentence:
    words: list[str]
    tags: list[str]  # none, if the file has none
    place: str = ""
    columns: dict[str, str] = field(default_factory=dict)  # what a model remembers of its file
    form: Form | None = None  # if it can be written back as it was
    verbatim: Verbatim | None = None

    def retagged(self, tags: Iterable[str], *, append: bool) -> Iterator[str]:
        """Return the sentence's lines, with these tags in place of its own, or else after the last
        column.
        """
        if not (self.form and self.verbatim):
            return
        tags, form = iter(tags), self.form
        for line in self.verbatim.lines:
            if isinstance(line, str):
                yield line
                continue
            at = len(line) if form.tag is None or append else form.tag
            cells = [*line[:at], next(tags) if line[form.word].strip() else "O", *line[at + 1 :]]
            if form.separator in " \t":
                yield form.separator.join(cells)
            else:
                csv.writer(text := io.StringIO(), delimiter=form.separator).writerow(cells)
                yield text.getvalue().removesuffix("\r\n")


def has_words(table: Table, layout: Layout) -> bool:
    """Whether its rows are words, or sentences that are already split into words."""
    if table.verbatim or _is_word_rows(table, layout):
        return True
    own = [name for name in [layout.remembered.get("text", "0")] if not name.isdecimal()]
    word = find(table, layout.text) if layout.text else named_column(table, [*own, *WORD_ORDER[:2]])
    return word is not None and _holds_lists(table, word)


def has_tags(table: Table, layout: Layout) -> bool:
    """Whether it is surely tagged words, and not texts with their labels."""
    if table.verbatim:
        return table.width > 1
    if _is_word_rows(table, layout):
        spans = any(marks_spans(map(as_string, table.column(i))) for i in range(table.width))
        return spans or (word_rows.is_header(table.header) if table.header else True)
    tag = named_column(table, TAG_ORDER)
    listed = has_words(table, layout) and tag is not None and _holds_lists(table, tag)
    return listed and find(table, "text") is None


def sentences_in(
    runs: Iterable[Table], layout: Layout, known_tags: Collection[str] | None = None
) -> Iterator[list[Sentence]]:
    """Yield runs of sentences.

    Given a tagger's `known_tags`, they are to be tagged, and need no tags.
    """
    runs = iter(runs)
    if (first := next(runs, None)) is None:
        return
    by_word = _is_word_rows(first, layout)
    tables = _by_sentence(first, runs, layout) if by_word else map(_lists, chain([first], runs))
    roles, blanks = None, []
    for table in tables:
        roles = word, tag = roles or _roles(table, layout, known_tags)
        format = "CoNLL" if table.verbatim and table.format != conllu.FORMAT else table.format
        columns = {"format": format, "width": str(table.width), "text": str(word + 1)}
        columns["label"] = str((tag or 0) + 1)
        if not table.verbatim and table.header and tag is not None:
            columns |= {"text": table.column_name(word), "label": table.column_name(tag)}
        if tag is not None and (names := table.class_names.get(table.column_name(tag))):
            columns["tag_names"] = ",".join(names)
        # Brackets were read as tags, and are not written over.
        written = None if table.format == conll2012.FORMAT else tag
        form = Form(table.verbatim[0].separator, word, written) if table.verbatim else None
        sentences = []
        for i, row in enumerate(table.rows):
            words, tags = _checked(row[word], None if tag is None else row[tag], table.place(i))
            if not all(map(str.strip, words)):
                blanks.append(table.place(i))
                tags = [t for w, t in zip(words, tags, strict=False) if w.strip()]
                words = [w for w in words if w.strip()]
            verbatim = table.verbatim[i] if form else None
            sentences.append(Sentence(words, tags, table.place(i), columns, form, verbatim))
        yield sentences
    if blanks:
        warn(f"Left out blank words from {counted(len(blanks), 'sentence')} (first: {blanks[0]}).")


def _checked(words: Cell, tags: Cell, place: str) -> tuple[list[str], list[str]]:
    if not isinstance(words, list) or not {*map(type, words)} <= {str}:
        raise FirthError(f"{place} has {quote(words)} for its words. Give a list of words.")
    if not isinstance(tags := tags or [], list) or len(tags) not in (0, len(words)):
        raise FirthError(
            f"{place} has {counted(len(words), 'word')}, and the tags {quote(tags)}. Give a tag "
            "for each word."
        )
    return words, ["" if tag is None else str(tag) for tag in tags]


def _holds_lists(table: Table, index: int) -> bool:
    items = next(filter(None, map(parsed, table.column(index))), None)
    return isinstance(items, list) and not isinstance(items[0], list | dict)


def _lists(table: Table) -> Table:
    """Lists may be spelled out in cells; or words and tags be two texts of as many words."""
    if table.verbatim:
        return table
    table.rows = [list(map(parsed, row)) for row in table.rows]
    lists = [i for i in range(table.width) if _holds_lists(table, i)]
    if len(lists) < 2 and named_column(table, WORD_ORDER) not in lists:
        table.rows = [[_split(c) if isinstance(c, str) else c for c in row] for row in table.rows]
    return table


def _split(cell: str) -> list[str]:
    tags = re.fullmatch(r"(O|[A-Z]-[^\s,]+)(, ?(O|[A-Z]-[^\s,]+))+", cell)
    return cell.replace(",", " ").split() if tags else cell.split()


def _is_word_rows(table: Table, layout: Layout) -> bool:
    if table.verbatim:
        return False
    word = find(table, layout.text) if layout.text else named_column(table, WORD_ORDER)
    if word is not None:
        return table.width > 1 and _holds_words(table, word, 100)
    # A column called `sentence` may be the sentences themselves.
    ids = [i for i in _sentence_ids(table) if word_rows.are_sentence_ids(table.column(i))]
    others = [i for i in range(table.width) if i not in ids]
    return bool(ids) and len(others) > 1 and all(_holds_words(table, i, 15) for i in others)


def _holds_words(table: Table, index: int, longest: int) -> bool:
    cells = [as_string(row[index]).strip() for row in table.rows[:_SAMPLE]]
    single = 10 * sum(" " in cell or len(cell) > longest for cell in cells) < len(cells)
    return single and not _holds_lists(table, index)


def _sentence_ids(table: Table) -> list[int]:
    """The columns that are named so; or else the first that looks it."""
    names = map(canonical, table.header or ())
    named = [i for i, name in enumerate(names) if SENTENCE_ID.fullmatch(name)]
    places = range(table.width if table.header else 1)
    alike = (i for i in places if word_rows.are_sentence_ids(table.column(i)))
    return named if named or table.width < 3 else list(islice(alike, 1))


def _by_sentence(first: Table, later: Iterable[Table], layout: Layout) -> Iterator[Table]:
    """A sentence ends where its id changes, and an id may be given once; or at an empty row."""
    ids = [require(first, layout.group, "group")] if layout.group else _sentence_ids(first)
    rows: list[list[Cell]] = []
    numbers: list[int] = []
    current, last = dict.fromkeys(ids, ""), -1
    for run in chain([first], later):
        for number, row in zip(run.numbers, run.rows, strict=True):
            cells = list(map(as_string, row[: first.width]))
            own = {i: cells[i] or current[i] for i in ids}
            if not rows or own != current or (not ids and number != last + 1):
                rows.append([[] for _ in cells])
                numbers.append(number)
            for column, cell in zip(rows[-1], cells, strict=True):
                column.append(cell.strip(" "))
            current, last = own, number
        if len(rows) > _SAMPLE:  # the last may go on in the next run
            yield Table(run.name, run.format, first.header, rows[:-1], numbers[:-1], unit=run.unit)
            rows, numbers = rows[-1:], numbers[-1:]
    yield Table(run.name, run.format, first.header, rows, numbers, unit=run.unit)


def _roles(table: Table, layout: Layout, known: Collection[str] | None) -> tuple[int, int | None]:
    """Find the columns of words and tags: as stated, as in training, or by names and contents."""
    rows = table.rows[:_SAMPLE]
    columns = {
        i: [str(item) for row in rows if isinstance(row[i], list) for item in row[i]]
        for i in range(table.width)
        if table.verbatim or _holds_lists(table, i)
    }
    spans = [i for i, cells in columns.items() if marks_spans(cells)]
    word, tag = _remembered(table, layout.remembered)
    if word in spans or word not in columns:  # so this file is laid out in another way
        word = tag = None
    word = require(table, layout.text, "text") if layout.text else word
    tag = require(table, layout.label, "label") if layout.label else tag
    if word is None:
        rest = {i: cells for i, cells in columns.items() if i not in (*spans, tag)}
        word = _word_column(table, rest or columns)
    if word == tag and layout.label:
        raise FirthError(f"{flag('label')} names the column of words. Name that of the tags.")
    size = len(columns.get(word, ()))
    if tag in (None, word):
        aligned = {i: cells for i, cells in columns.items() if i != word and len(cells) == size}
        tag = _tag_column(table, aligned, spans)
        tag = None if tag == word else tag
    if known is None or tag is None or layout.label or table.format == conllu.FORMAT:
        return word, tag
    # A column is written over only if it is named, or holds the model's tags or none.
    fits = sum(cell in known or cell in ("_", "-", "?") for cell in columns.get(tag, ()))
    return word, tag if table.verbatim and 2 * fits > size else None


def _remembered(table: Table, remembered: dict[str, str]) -> tuple[int | None, int | None]:
    """A number counts only in a file like the one that was trained on, or that less its tags."""
    word, tag = (find(table, remembered.get(role, "0")) for role in ("text", "label"))
    if not remembered.get("text", "").isdecimal():
        return word, tag
    alike = (remembered.get("format") == conllu.FORMAT) == (table.format == conllu.FORMAT)
    trained = int(remembered.get("width", 0)) if alike and table.verbatim else 0
    if not trained or table.width < trained - 1:
        return None, None
    return word, tag if table.width == trained else None


def _word_column(table: Table, columns: dict[int, list[str]]) -> int:
    """The first that does not number tokens or sentences; of two, one that varies far more."""
    named = named_column(table, WORD_ORDER)
    if named is not None and named in columns:
        return named
    wordy = [
        i
        for i, cells in columns.items()
        if 2 * sum(map(str.isdecimal, cells)) <= len(cells)
        and any(len({*map(str, row[i] or ())} - {""}) > 1 for row in table.rows[:_SAMPLE])
    ]
    if not (wordy := wordy or list(columns)):
        raise FirthError(f"{table.name} has no column of words. Name one with {flag('text')}.")
    first, last = (len(set(columns[i])) for i in (wordy[0], wordy[-1]))
    return wordy[-1] if len(wordy) == 2 and last > 3 * first else wordy[0]


def _tag_column(table: Table, columns: dict[int, list[str]], spans: Sequence[int]) -> int | None:
    """Choose the column that marks spans, or else has a usual name, or else is the last that
    varies.
    """
    kinds = {i: [span.kind for span in spans_of(columns[i])] for i in spans if i in columns}
    named = named_column(table, TAG_ORDER)
    by_position = table.format == "CoNLL" and named not in kinds
    if table.format == conllu.FORMAT or (
        named is not None and not by_position and (named in kinds or not kinds)
    ):
        return named
    if not kinds:
        varied = [i for i, cells in columns.items() if len(set(cells)) > 1]
        return max(varied or columns, default=None)

    def is_inner(i: int) -> bool:
        """Whether a column's spans are nested in another's, as GermEval's are and CoNLL-2003's are
        not.
        """
        earlier = (kinds[j] for j in kinds if j < i)
        return any(len(own) > 2 * len(kinds[i]) and set(own) & set(kinds[i]) for own in earlier)

    inner = list(filter(is_inner, kinds))
    chosen = max(i for i in kinds if i not in inner)
    if inner:
        warn(
            f"{table.name}: took the tags of column {quote(table.column_name(chosen))}, not the "
            f"sparser spans of {listing(map(table.column_name, inner))}. {flag('label')} chooses."
        )
    return chosen
