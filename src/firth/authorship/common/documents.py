"""Documents as the models take them, from Python or from files, and what is wrong with them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from firth.authorship.common.segments import Words
from firth.authorship.common.views import plain
from firth.classify.diagnostics.audit import fingerprints
from firth.classify.labels import label_rows
from firth.core import progress
from firth.core.errors import FirthError, counted, flag, listing, warn
from firth.core.modelfile import State, checked_indices, require
from firth.core.strings import Strings
from firth.data.cells import is_missing
from firth.data.readers.authors import read_authored, read_documents
from firth.data.readers.manuscripts import Document
from firth.data.readers.texts import as_dataset, as_rows, as_text
from firth.data.types import Source, Values

NONE = "none of these"
SHORT = 250  # words, below which a text's style is mostly luck
FOREIGN = 0.5  # of the usual share of frequent words

Doubts = dict[str, str]  # warnings about one text, by their kind


def as_documents(source: Source) -> list[Document]:
    """Read documents from a path, from `Path` objects or from a column of texts."""
    if files := as_dataset(source):
        return read_documents(files)
    return [as_document(row, i) for i, row in enumerate(as_rows(source, "texts"))]


def as_document(value: object, index: int, name: str = "") -> Document:
    if isinstance(value, Document):
        return value
    if not isinstance(value, str) and (files := as_dataset(value)):
        documents = read_documents(files)
        if len(documents) > 1:
            raise FirthError(f"{files} holds {len(documents):,} documents, where one was expected.")
        return documents[0]
    return Document.of(name or f"text {index}", as_text(value, index))


def with_authors(
    source: Source, labels: Values | None, groups: Values | None = None, **how: Any
) -> list[Document]:
    """Read documents with their authors, which the files' layout gives if `labels` does not."""
    if labels is None and (files := as_dataset(source)):
        return read_authored(files, **how)
    documents = as_documents(source)
    if labels is not None:
        rows, form = label_rows(labels, len(documents))
        if form != "single":
            raise FirthError("Each text must have one author, not a list of them.")
        names = [None] * len(rows) if groups is None else as_rows(groups, "groups")
        if len(names) != len(rows):
            raise FirthError(
                f"There are {counted(len(rows), 'text')} and {counted(len(names), 'group')}."
            )
        labelled = zip(documents, rows, names, strict=True)
        documents = [replace(d, author=row[0], group=group) for d, row, group in labelled if row]
    if not documents or any(document.author is None for document in documents):
        raise FirthError("Give some texts and the author of each, or a folder for each author.")
    return documents


def note_read(documents: Sequence[Document], noun: str) -> None:
    """Say what was read, naming the authors, since those may have come from the files' names."""
    authors = list(dict.fromkeys(document.author for document in documents))
    progress.note(
        f"{counted(len(documents), noun)} by {counted(len(authors), 'author')}: {listing(authors)}"
    )


def words_of(document: Document) -> Words:
    return Words(plain(document.text))


def usable(documents: Sequence[Document]) -> tuple[list[Document], list[Words], np.ndarray]:
    """Keep the documents that have words, sorted by author, and number each one's work.

    An author's copies of one text, and their texts of one group, are one work.
    """
    texts = list(map(words_of, documents))
    if empty := [d.name for d, text in zip(documents, texts, strict=True) if not len(text)]:
        warn(f"Left out {counted(len(empty), 'document')} with no words (first: {empty[0]}).")
    numbers: dict[tuple[object, object], int] = {}
    firsts: dict[int, int] = {}
    works, copies, conflicts = {}, [], []
    for i, mark in enumerate(fingerprints([text.text for text in texts]).tolist()):
        if not len(texts[i]):
            continue
        own, first = documents[i], firsts.setdefault(mark, i)
        key = mark if is_missing(own.group) or own.group == "" else str(own.group)
        works[i] = numbers.setdefault((own.author, key), len(numbers))
        if first != i and documents[first].author == own.author:
            works[i] = works[first]
            copies.append(f"{own.name} and {documents[first].name}")
        elif first != i:
            conflicts.append(f"{own.name} and {documents[first].name}")
    if copies:
        warn(
            f"{counted(len(copies), 'known text')} repeated, such as {copies[0]}; they count once."
        )
    if conflicts:
        warn(f"The same text is given to two authors, as in {conflicts[0]}. Check who wrote it.")
    order = sorted(works, key=lambda i: (str(documents[i].author), works[i]))
    numbered = np.array([works[i] for i in order], np.int64)
    return [documents[i] for i in order], [texts[i] for i in order], numbered


def doubts_about(name: str, words: int, familiar: float) -> Doubts:
    """`familiar` is its share of frequent words, over the usual share."""
    if not words:
        return {"empty": f"{name} has no words, so nothing can be said of it."}
    doubts = {}
    if words < SHORT:
        doubts["short"] = (
            f"{name} is too short for a reliable answer: {counted(words, 'word')}, where at least "
            f"{SHORT} are needed and a few thousand are better."
        )
    if familiar < FOREIGN:
        doubts["foreign"] = (
            f"{name} has {'few' if familiar else 'none'} of the usual words. If it is in another "
            f"language, or was read in the wrong {flag('encoding')}, no answer means anything."
        )
    return doubts


def warn_of(doubts: Sequence[Doubts]) -> None:
    """A few of each kind, and how many more there are."""
    kinds = defaultdict(list)
    for own in doubts:
        for kind, message in own.items():
            kinds[kind].append(message)
    for messages in (list(dict.fromkeys(own)) for own in kinds.values()):
        for message in messages[:2]:
            warn(message)
        if rest := messages[2:]:
            more = f" So for {counted(len(rest) - 1, 'more text')}." if rest[1:] else ""
            warn(rest[0] + more)


class Manifest:
    """The names, hashes and authors of documents, as a model file keeps them."""

    def __init__(self, names: Strings, hashes: Strings, authors: np.ndarray) -> None:
        self.names, self.hashes, self.authors = names, hashes, authors

    @classmethod
    def of(cls, documents: Sequence[Document], authors: np.ndarray) -> Self:
        names, hashes = [d.name for d in documents], [d.sha256 for d in documents]
        return cls(Strings.of(names), Strings.of(hashes), authors.astype(np.int32))

    def __len__(self) -> int:
        return len(self.authors)

    def state(self) -> State:
        return {"names": self.names.state(), "hashes": self.hashes.state(), "authors": self.authors}

    @classmethod
    def restore(cls, state: State, authors: int | None = None) -> Self:
        names, hashes = Strings.restore(state["names"]), Strings.restore(state["hashes"])
        require(len(names) == len(hashes) > 0, "its documents do not match their hashes")
        return cls(
            names, hashes, checked_indices(state["authors"], authors or len(names), len(names))
        )
