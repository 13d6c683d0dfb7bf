"""What a file holds, as firth reads it."""

import os
from collections import Counter
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path

from firth import catalog
from firth.classify.diagnostics.audit import plain_form
from firth.classify.inputs import shown
from firth.core import modelfile
from firth.core.errors import FirthError, flag, warn
from firth.core.options import Facts
from firth.data import tables
from firth.data.dataset import Dataset
from firth.data.examples import from_tables
from firth.data.formats import babi, brat, conll, delimited, headerless, lines, slashed, word_rows
from firth.data.io import files
from firth.data.io.decoding import Text
from firth.data.layout import Layout
from firth.data.readers import offsets
from firth.data.readers.sentences import Sentence, has_tags
from firth.data.readers.stories import Story, has_stories, stories_in
from firth.data.table import FOLDER, LINES, Table
from firth.tag.reading import read_tagged, tagged_in
from firth.text.corpus import read_corpus
from firth.text.tokenizer import Tokenizer
from firth.vectors.read import NotVectorsError

_ANY_FORMAT = (*tables.SIGNED, babi, word_rows, slashed, conll, delimited, headerless, lines)
_FEW_FILES = 4  # an archive of so many may hold vectors of several sizes


def inspect(source: Dataset) -> Facts:
    """The facts of one model, vector file, table or corpus. A model's checksums are all tested."""
    if len(source.paths) != 1:
        raise FirthError(f"Cannot inspect {source} together. Give one at a time.")
    path, layout = os.fspath(source.paths[0]), source.layout
    # A pipe can be read only once, so it is not tried as anything else.
    if files.is_pipe(path):
        return _table(tables.read_table(path, replace(layout, symbolic=None)), layout)
    if modelfile.is_model_file(files.head(path)):
        return _loaded(path)
    if brat.matches(path):
        return _sentences(read_tagged(source))
    first = None
    with suppress(FirthError):  # which comes again below, unless it is a file of vectors
        first = tables.first_run(path, layout, _ANY_FORMAT)
    if first and has_stories(first):
        return _stories(stories_in(tables.read_table(path, layout, _ANY_FORMAT)))
    if (
        first
        and not layout.features
        and (has_tags(first, layout) or offsets.has_spans(first, layout))
    ):
        return _sentences(tagged_in(tables.read_table(path, layout, _ANY_FORMAT), layout))
    with files.contents(path) as members:
        spread = len({Path(file.inside).parent for file in members}) > 1
        many = tables.are_documents(members) and (spread or len(members) > _FEW_FILES)
    stated = not Path(path).is_dir() and (layout.states_table or files.is_named_table(path))
    if not (stated or many or Path(path).is_dir()):
        with suppress(NotVectorsError):
            return _loaded(path)
    either = replace(layout, symbolic=None)
    first = None if stated else tables.first_run(path, either, tables.TEXTS)
    if not stated and (
        not first or first.format == LINES or (first.format == FOLDER and not spread)
    ):
        return _corpus(path, layout)
    return _table(tables.read_table(path, either), layout)


def _loaded(path: str) -> Facts:
    loaded = catalog.load(path, verify=True)
    return {"kind": "vectors" if loaded.kind == "vectors" else "model"} | loaded.describe()


def _stories(stories: list[Story]) -> Facts:
    return {
        "kind": "stories",
        "stories": len(
            {story.facts if story.source is None else story.source for story in stories}
        ),
        "questions": len(stories),
        "with_support": sum(bool(story.support) for story in stories),
        "most_facts": max(len(story.facts) for story in stories),
        "labels": dict(Counter(story.answer for story in stories if story.answer).most_common()),
    }


def _sentences(sentences: list[Sentence]) -> Facts:
    tags = Counter(tag for sentence in sentences for tag in sentence.tags)
    columns = dict(sentences[0].columns)
    return {
        "kind": "sentences",
        "format": columns.pop("format"),
        "columns": columns,
        "sentences": len(sentences),
        "tokens": tags.total(),
        "first": " ".join(map("{}/{}".format, sentences[0].words[:20], sentences[0].tags)),
        "labels": dict(tags.most_common()),
    }


def _table(table: Table, layout: Layout) -> Facts:
    data = from_tables([table], replace(layout, symbolic=None), labels=None)
    if "label" not in data.columns and table.width > 1:
        warn(f"Found no column of labels in {table.name}. If there is one, give {flag('label')}.")
    filled = [text for text in map(plain_form, data.texts) if text.strip()]
    listed = (row if isinstance(row, list) else [row] for row in data.labels if row is not None)
    return {
        "kind": "table",
        "format": table.format,
        "encoding": table.encoding,
        "header": table.header,
        "columns": data.columns,
        "rows": len(data.texts),
        "unlabelled": data.labels.count(None),
        "empty_texts": len(data.texts) - len(filled),
        "duplicates": len(filled) - len(set(filled)),
        "lengths": _lengths(data.texts),
        "labels": dict(Counter(str(label) for row in listed for label in row).most_common()),
        "examples": [
            {"row": row, "text": text, "label": label}
            for (_, row), text, label in zip(data.places[:5], data.texts, data.labels, strict=False)
        ],
    }


def _lengths(texts: list[str] | list[tuple[str, ...]]) -> dict[str, int]:
    """Measure the texts' lengths, in characters."""
    lengths = sorted(len(shown(text)) for text in texts)
    return {"shortest": lengths[0], "median": lengths[len(lengths) // 2], "longest": lengths[-1]}


def _corpus(path: str, layout: Layout) -> Facts:
    corpus = read_corpus(Dataset([path], layout), Tokenizer(punctuation=False))
    if not len(corpus.ids):
        raise FirthError(f"{path} has no words. Check that it is the right file.")
    with files.contents(path) as members:
        alone = len(members) == 1 and not Path(path).is_dir()
        with members[0].open() if alone else nullcontext() as file:
            encoding = file and _encoding_of(Text(file, layout.encoding, quiet=True))
    return {
        "kind": "corpus",
        "files": len(members),
        **({"encoding": encoding} if encoding else {}),
        "lines": int((corpus.offsets[1:] > corpus.offsets[:-1]).sum()),
        "words": len(corpus.ids),
        "distinct_words": len(corpus.words),
        "commonest": corpus.commonest(1)[:10],
    }


def _encoding_of(text: Text) -> str:
    all(part.isascii() for part in text)  # the first part that is not settles it
    return text.encoding or "utf-8"
