"""Sentences of words: with their tags, to train on; or to be tagged."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple

from firth.data import conll, files, tables
from firth.data.columns import Columns, find_columns
from firth.data.conll import Sentence, read_tagged
from firth.data.dataset import Dataset
from firth.data.examples import texts_of
from firth.data.files import PathLike
from firth.data.grid import Table
from firth.data.layout import Layout

__all__ = ["Sentence", "TaggingRun", "read_tagged", "runs_to_tag"]

InputFormat = Literal["conll", "tokens", "text"]

_BATCH = 4096  # sentences


class TaggingRun(NamedTuple):
    table: Table  # a row for each input
    columns: Columns
    sentences: list[Sentence]  # if the file is to be written back with its tags; else none
    inputs: list[str] | list[list[str]]  # texts, or lists of words


def runs_to_tag(
    source: Dataset, known_tags: Collection[str], format: InputFormat | None = None
) -> Iterator[TaggingRun]:
    for path in source.paths:
        yield from _runs(path, source.layout, known_tags, format)


def _runs(
    path: PathLike, layout: Layout, tags: Collection[str], format: InputFormat | None
) -> Iterator[TaggingRun]:
    def of_texts(runs: Iterable[Table]) -> Iterator[TaggingRun]:
        columns = None
        for run in runs:
            columns = columns or find_columns(
                run, replace(layout, label=None, remembered={}), False
            )
            texts = texts_of(run, columns)
            inputs = [text.split() for text in texts] if format == "tokens" else texts
            yield TaggingRun(run, columns, [], inputs)

    if Path(path).is_dir():
        yield from of_texts(tables.read_runs(path, layout.dialect))
        return
    with files.only_file(path) as file:
        text = None if file.container else file.text(layout.encoding)
        if text and not format and conll.has_words(text):
            sentences = conll.json_sentences(text, layout)
        elif text and (format == "conll" or (not format and conll.is_columns(text, tags))):
            sentences = conll.sentences_in(text, conll.form_to_tag(text, layout, tags))
        else:
            plain = replace(layout.dialect, separator="") if format else layout.dialect
            yield from of_texts(tables.runs_of(file, plain, or_lines=not layout.text, text=text))
            return
        while run := list(islice(sentences, _BATCH)):
            words = [sentence.words for sentence in run if sentence.words or not sentence.form]
            table = Table(file.name, "sentences", ["text"], [[" ".join(w)] for w in words], [])
            yield TaggingRun(table, Columns(0, [], None, {}), run, words)
