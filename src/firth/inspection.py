"""What a file holds, as firth reads it."""

import os
from collections import Counter
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from firth import catalog
from firth.classify.audit import plain_form, shown
from firth.core import modelfile
from firth.core.errors import FirthError, warn
from firth.data import conll, files, stories, tables
from firth.data.decoding import Text
from firth.data.examples import Layout, from_tables
from firth.data.sniffing import is_named_table
from firth.data.texts import Dataset
from firth.text.corpus import read_corpus
from firth.text.tokenizer import Tokenizer
from firth.vectors.read import NotVectorsError


def inspect(source: Dataset) -> dict[str, Any]:
    """The facts of one model, vector file, table or corpus. A model's checksums are all tested."""
    if len(source.paths) != 1:
        raise FirthError(f"Cannot inspect {source} together. Give one at a time.")
    path, layout = os.fspath(source.paths[0]), source.layout
    piped = files.is_pipe(path)
    if not piped and (facts := _sequences(path, layout)):
        return facts
    if not Path(path).is_dir() and (piped or layout.states_table or is_named_table(path)):
        return _table(path, layout)  # a pipe can be read only once, so it is not tried as vectors
    if not tables.holds_documents(path):
        with suppress(NotVectorsError):
            loaded = catalog.load(path, verify=True)
            return {"kind": "vectors" if loaded.kind == "vectors" else "model"} | loaded.describe()
    is_table = tables.holds_table(path, replace(layout, symbolic=None).dialect)
    return _table(path, layout) if is_table else _corpus(path, layout)


def _sequences(path: str, layout: Layout) -> dict[str, Any] | None:
    """Of stories or of tagged sentences; None for any other file."""
    if not files.head(path) or modelfile.is_model_file(files.head(path)) or layout.separator:
        return None
    with suppress(files.NotTextError), files.opened(path) as file:
        text = file.text(layout.encoding, quiet=True)
        if stories.is_stories(text.start):
            return _stories(stories.stories_in(text))
        columns = not is_named_table(path) and conll.is_columns(text)
        if conll.has_words(text, tagged=True) or (
            columns and conll.form_of(text, layout).width > 1
        ):
            return _sentences(conll.tagged_in(text, layout))
    return None


def _stories(found: list[stories.Story]) -> dict[str, Any]:
    return {
        "kind": "stories",
        "stories": len({story.facts if story.source is None else story.source for story in found}),
        "questions": len(found),
        "with_support": sum(bool(story.support) for story in found),
        "most_facts": max(len(story.facts) for story in found),
        "labels": dict(Counter(story.answer for story in found if story.answer).most_common()),
    }


def _sentences(found: list[conll.Sentence]) -> dict[str, Any]:
    tags = Counter(tag for sentence in found for tag in sentence.tags)
    columns = found[0].form.columns if found[0].form else {"format": "JSON Lines"}
    return {
        "kind": "sentences",
        "format": columns.pop("format"),
        "columns": columns,
        "sentences": len(found),
        "tokens": tags.total(),
        "first": " ".join(map("{}/{}".format, found[0].words[:20], found[0].tags)),
        "labels": dict(tags.most_common()),
    }


def _table(path: str, layout: Layout) -> dict[str, Any]:
    layout = replace(layout, symbolic=None)
    table = tables.read_table(path, layout.dialect)
    data = from_tables([table], layout, labels=None)
    if "label" not in data.columns and table.width > 1:
        warn(f"Found no column of labels in {table.name}. If there is one, name it with --label.")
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


def _lengths(texts: list[Any]) -> dict[str, int]:
    """In characters."""
    lengths = sorted(len(shown(text)) for text in texts)
    return {"shortest": lengths[0], "median": lengths[len(lengths) // 2], "longest": lengths[-1]}


def _corpus(path: str, layout: Layout) -> dict[str, Any]:
    corpus = read_corpus(Dataset([path], layout), Tokenizer(punctuation=False))
    if not len(corpus.ids):
        raise FirthError(f"{path} has no words. Check that it is the right file.")
    with files.contents(path) as found:
        alone = len(found) == 1 and not Path(path).is_dir()
        with found[0].open() if alone else nullcontext() as file:
            encoding = file and _encoding_of(file.text(layout.encoding, quiet=True))
    return {
        "kind": "corpus",
        "files": len(found),
        **({"encoding": encoding} if encoding else {}),
        "lines": int((corpus.offsets[1:] > corpus.offsets[:-1]).sum()),
        "words": len(corpus.ids),
        "distinct_words": len(corpus.words),
        "commonest": corpus.commonest(1)[:10],
    }


def _encoding_of(text: Text) -> str:
    all(part.isascii() for part in text)  # the first part that is not settles it
    return text.encoding or "utf-8"
