"""A tagger's data from any file: tagged sentences, and input to tag."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Literal, NamedTuple

from firth.core.errors import FirthError, flag, quote, recorded, warn
from firth.data import tables
from firth.data.columns import Columns, find_columns
from firth.data.dataset import Dataset
from firth.data.examples import texts_of
from firth.data.formats import brat, conll, delimited, headerless, lines, slashed, word_rows
from firth.data.formats.source import Source
from firth.data.io import files
from firth.data.io.files import PathLike
from firth.data.layout import Layout
from firth.data.readers import offsets
from firth.data.readers.sentences import Sentence, has_tags, has_words, sentences_in
from firth.data.readers.texts import read_rows
from firth.data.table import Table
from firth.tag.aligning import aligned

InputFormat = Literal["conll", "tokens", "text"]


class TaggingRun(NamedTuple):
    table: Table  # a row for each input
    columns: Columns
    sentences: list[Sentence]  # if they are to be written back with their tags; else none
    inputs: list[str] | list[list[str]]  # texts, or lists of words


def read_tagged(source: Dataset) -> list[Sentence]:
    layout, standoff = source.layout, list(filter(brat.matches, source.paths))
    read = [x for path in source.paths if path not in standoff for x in _tables(path, layout)]
    read += [brat.parse(standoff, layout.encoding)] if standoff else []
    columns = [None if table.verbatim else offsets.span_column(table, layout) for table in read]
    spanned = [(table, i) for table, i in zip(read, columns, strict=True) if i is not None]
    sentences = []
    for table, column in zip(read, columns, strict=True):
        # An annotator who has marked nothing yet still gets a file.
        alike = (i for other, i in spanned if other.header == table.header)
        if column is None and ((own := next(alike, None)) is None or any(table.column(own))):
            sentences += tagged_in(table, layout)
    if spanned:
        texts = offsets.merged([offsets.annotated(*pair, layout) for pair in spanned])
        sentences += aligned(texts, spanned[0][0].format)
    return sentences


def is_tagged(source: Dataset) -> bool:
    """Whether the first of some files has tags or spans, and is not just text."""
    path, layout = source.paths[0], source.layout
    if layout.label or brat.matches(path):
        return True
    if files.is_pipe(path):
        return False
    formats = (*tables.SIGNED, word_rows, slashed, conll, delimited, lines)
    with (
        recorded(quiet=True),
        files.contents(path) as members,
        files.without_notes(members)[0].open() as file,
    ):
        first = next(tables.runs_of(Source(file, layout), formats), None)
    return bool(
        first and (has_tags(first, layout) or offsets.span_column(first, layout) is not None)
    )


def tagged_in(table: Table, layout: Layout) -> list[Sentence]:
    if not table.verbatim and (column := offsets.span_column(table, layout)) is not None:
        return aligned(offsets.annotated(table, column, layout), table.format)
    name, listed = table.name, has_words(table, layout)
    try:
        sentences = [s for s in chain.from_iterable(sentences_in([table], layout)) if s.words]
    except FirthError:
        if listed or layout.label:
            raise
        sentences = []
    first = [word for sentence in sentences[:100] for word in sentence.words]
    tagged = any(len(sentence.tags) > 1 for sentence in sentences)
    if not (listed or tagged) or 2 * sum(" " in word for word in first) > len(first):
        raise FirthError(
            f"{name} is a table of texts, with no tag for each word and no offsets of spans. Give "
            'a word and its tag on each line, or spans such as [0, 4, "PERSON"]; or to label whole '
            "texts, train a classifier."
        )
    if not sentences:
        raise FirthError(f"{name} is empty. Give a word and its tag on each line.")
    if bare := next((s for s in sentences if not (s.tags and all(s.tags))), None):
        raise FirthError(f"{bare.place} has words but no tags. Give each word's tag after it.")
    tags = {tag for sentence in sentences for tag in sentence.tags}
    if tags == {"_"}:
        raise FirthError(f"Every tag in {name} is _. Name the column of tags with {flag('label')}.")
    if len(sentences) == 1 and len(first) > 200:
        warn(f"{name} is one long sentence. Put an empty line after each.")
    if all(tag.removeprefix("-").isdecimal() for tag in tags):
        _name_tags(sentences, layout, name)
    return sentences


def runs_to_tag(
    source: Dataset, known_tags: Collection[str], format: InputFormat | None = None
) -> Iterator[TaggingRun]:
    layout = source.layout
    if format in ("tokens", "text"):
        layout = replace(layout, separator="none")
    for path in source.paths:
        if Path(path).is_dir():
            yield from _to_tag(tables.read_runs(path, layout), layout, known_tags, format)
            continue
        with files.only_file(path) as file:
            opened = Source(file, layout)
            runs = tables.runs_of(opened, [_input_format(opened, known_tags, format)])
            yield from _to_tag(runs, layout, known_tags, format)


def runs_to_redact(
    source: Dataset, known_tags: Collection[str], format: InputFormat | None
) -> Iterator[tuple[Table, Columns]]:
    """Read any table as rows of texts, even if they are single words; and CoNLL as sentences."""
    layout = replace(source.layout, separator="none") if format else source.layout
    own = {role: name for role, name in layout.remembered.items() if role == "text"}
    own = {} if layout.more or own.get("text", "").isdecimal() else own
    for path in source.paths:
        if format == "conll" or (not format and files.suffix(path) in conll.SUFFIXES):
            runs = runs_to_tag(Dataset([path], source.layout), known_tags, format)
            yield from ((run.table, run.columns) for run in runs)
        else:
            yield from read_rows(Dataset([path], replace(layout, label=None, remembered=own)))


def _tables(path: PathLike, layout: Layout) -> Iterator[Table]:
    """Each file of a folder or an archive has its own sentences."""
    with files.contents(path) as members:
        if tables.parts_of(members, files.name_of(path)):
            yield tables.read_table(path, layout)
            return
        for member in files.without_notes(members):
            with member.open() as file:
                yield tables.joined(tables.runs_of(Source(file, layout), tables.TAGGED), file.name)


def _name_tags(sentences: list[Sentence], layout: Layout, name: str) -> None:
    given = layout.tag_names or sentences[0].columns.get("tag_names")
    if not (given := given or layout.remembered.get("tag_names")):
        warn(
            f"The tags in {name} are numbers, so they mark no spans. Give their names in order, as "
            f"in {flag('tag_names', 'O,B-PER,I-PER')}."
        )
        return
    names = {str(number): tag.strip() for number, tag in enumerate(given.split(","))}
    for sentence in sentences:
        if odd := next((tag for tag in sentence.tags if tag not in names), None):
            raise FirthError(
                f"{sentence.place} has the tag {quote(odd)}, and only 0 to {len(names) - 1} have "
                f"names. Check {flag('tag_names')}."
            )
        sentence.tags = [names[tag] for tag in sentence.tags]
        sentence.columns["tag_names"] = given


def _input_format(
    source: Source, tags: Collection[str], stated: InputFormat | None
) -> tables.Format:
    if (format := tables.choose(source, (*tables.SIGNED, lines))) is not lines:
        return format
    if stated:
        return conll if stated == "conll" else lines
    if source.layout.delimiter != "":
        if word_rows.matches(source):
            return word_rows
        if slashed.matches(source, tags):
            return slashed
        if conll.matches(source, tags):
            return conll
    return tables.choose(
        source, (delimited, headerless, delimited if source.layout.text else lines)
    )


def _to_tag(
    runs: Iterable[Table], layout: Layout, tags: Collection[str], format: InputFormat | None
) -> Iterator[TaggingRun]:
    runs = iter(runs)
    if (first := next(runs, None)) is None:
        return
    if has_words(first, layout):
        for sentences in sentences_in(chain([first], runs), layout, tags):
            words = [
                sentence.words for sentence in sentences if sentence.words or not sentence.form
            ]
            table = Table(first.name, "sentences", ["text"], [[" ".join(w)] for w in words], [])
            kept = [] if first.format == slashed.FORMAT else sentences
            yield TaggingRun(table, Columns(0, [], None, {}), kept, words)
        return
    own = {role: name for role, name in layout.remembered.items() if role == "text"}
    columns = find_columns(first, replace(layout, label=None, remembered=own), labels=False)
    for run in chain([first], runs):
        texts = texts_of(run, columns)
        yield TaggingRun(
            run, columns, [], [t.split() for t in texts] if format == "tokens" else texts
        )
