"""A whole document from a file: plain text, Word's docx, or a PDF that holds text."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from firth.core.errors import FirthError, flag, warn
from firth.core.strings import to_bytes
from firth.data.documents import pdf, word
from firth.data.documents.reading import UNREAD
from firth.data.io import files
from firth.data.io.decoding import Text
from firth.data.io.files import File, PathLike, few
from firth.data.spellings import Label

_HEAD = 50_000  # characters, within which a header ends
_GUTENBERG_START = re.compile(
    r"(?:\*{3}\s*START OF (?:THE|THIS) PROJECT GUTENBERG[^*]*\*+|\*END\W*THE SMALL PRINT.*)\s*"
    r"(?:(?:Produced|E-?text prepared) by (?:.*\S.*\n){1,6}(?=\s*\n))?",
    re.IGNORECASE,
)
_GUTENBERG_END = re.compile(
    r"\*{3}\s*END OF (?:THE|THIS) PROJECT GUTENBERG|^End of (?:the |this )?Project Gutenberg",
    re.IGNORECASE | re.MULTILINE,
)


@dataclass(frozen=True)
class Document:
    name: str
    text: str
    sha256: str  # of its file; or of the text in UTF-8, if that is not a file by itself
    author: Label | None = None
    group: object = None
    path: str | None = None
    id: str | None = None
    guessed: str | None = None  # its encoding, if that had to be guessed

    @classmethod
    def of(cls, name: str, text: str, **facts: Any) -> Self:
        return cls(name, text, hashlib.sha256(to_bytes(text)).hexdigest(), **facts)


def is_manuscript(path: PathLike) -> bool:
    """Whether a name is that of a word processor's file."""
    return files.suffix(path) in {".docx", ".pdf", *UNREAD}


def read_document(file: File, encoding: str | None = None) -> Document:
    name, suffix, on_disk = file.name, files.suffix(file.name), bool(files.head(file.name))
    guessed = None
    if suffix in UNREAD:
        raise FirthError(f"Cannot read {name}. Save it as docx or as plain text.")
    if suffix == ".docx" and file.inside and files.archive_around(name):
        raise FirthError(f"Cannot read {name} inside an archive. Unpack the archive first.")
    if suffix == ".docx" and on_disk:
        text = "".join(f"{paragraph.text}\n" for paragraph in word.paragraphs_of(name))
    else:
        with file.open() as opened:
            if suffix == ".pdf" or opened.stream.peek(5).startswith(b"%PDF-"):
                text = "\n".join(pdf.pages_of(opened.stream.read(), name)[0])
            else:
                decoded = Text(opened, encoding, quiet=True)
                text = decoded.whole()
                guessed = decoded.encoding if decoded.guessed else None
    if not on_disk:
        return Document.of(name, text, path=name if file.inside else None, guessed=guessed)
    sha256 = hashlib.sha256(Path(name).read_bytes()).hexdigest()
    return Document(name, text, sha256, path=name, guessed=guessed)


def warn_of_guesses(documents: Iterable[Document]) -> None:
    """Warn of guessed encodings, once for each encoding and not for each of a hundred files."""
    names = defaultdict(list)
    for document in documents:
        names[document.guessed].append(document.name)
    for encoding in filter(None, names):
        warn(
            f"Not UTF-8, and read as {encoding}: {few(names[encoding])}. If that is wrong, give "
            f"{flag('encoding')}."
        )


def without_boilerplate(documents: Iterable[Document]) -> list[Document]:
    """Project Gutenberg's header and licence are nobody's style, and are the same in every book."""
    kept, names = [], []
    for document in documents:
        if (text := document.text) and re.search("(?i)project gutenberg|small print", text):
            text = _GUTENBERG_START.split(text[:_HEAD])[-1] + text[_HEAD:]
            text = _GUTENBERG_END.split(text, 1)[0]
        kept.append(replace(document, text=text))
        if len(text) < len(document.text):
            names.append(document.name)
    if names:
        warn(f"Left out Project Gutenberg's header and licence from {few(names)}.")
    return kept
