"""A whole document from a file: plain text, Word's docx, or a PDF that holds text."""

import hashlib
import io
import logging
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self
from xml.etree import ElementTree

from firth.core.errors import FirthError, counted, flag, listing, require_extra, warn
from firth.core.strings import to_bytes
from firth.data.io import files
from firth.data.io.decoding import Text
from firth.data.io.files import File, PathLike, few
from firth.data.labels import Label

_MOST_XML_BYTES = 200 << 20
_WORD_MARKS = {"tab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
# Text that was deleted or moved away under tracked changes, and second copies of text boxes.
_WORD_SKIPPED = {"del", "moveFrom", "Fallback", "pPr"}
_OTHER_FORMATS = {".doc", ".rtf", ".odt", ".pages", ".epub"}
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
    return files.suffix(path) in {".docx", ".pdf", *_OTHER_FORMATS}


@contextmanager
def documents_in(path: PathLike) -> Iterator[list[File]]:
    """List a path's files as `files.contents` does, but without taking a docx for a zip."""
    if is_manuscript(path) and not Path(path).is_dir():
        yield [File(files.name_of(path), "", 0, partial(files.opened, path))]
        return
    with files.contents(path) as members:
        yield members


def read_document(file: File, encoding: str | None = None) -> Document:
    name, suffix, on_disk = file.name, files.suffix(file.name), bool(files.head(file.name))
    guessed = None
    if suffix in _OTHER_FORMATS:
        raise FirthError(f"Cannot read {name}. Save it as docx or as plain text.")
    if suffix == ".docx" and file.inside and files.archive_around(name):
        raise FirthError(f"Cannot read {name} inside an archive. Unpack the archive first.")
    if suffix == ".docx" and on_disk:
        text = _docx_text(name)
    else:
        with file.open() as opened:
            if suffix == ".pdf" or opened.stream.peek(5).startswith(b"%PDF-"):
                text = _pdf_text(opened.stream.read(), name)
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


def _docx_text(name: str) -> str:
    try:
        with zipfile.ZipFile(name) as archive:
            body = (n for n in archive.namelist() if re.fullmatch(r"word/document\d*\.xml", n))
            with archive.open(next(body, "word/document.xml")) as member:
                xml = member.read(_MOST_XML_BYTES + 1)
        if len(xml) > _MOST_XML_BYTES:
            raise ValueError(f"it unpacks to over {_MOST_XML_BYTES >> 20} MB")
        return "".join(_runs(ElementTree.fromstring(xml)))
    except Exception as error:  # zipfile, zlib and expat have a dozen between them
        raise FirthError(
            f"Cannot read {name} as a Word file ({error}). Save it again with no password, or as "
            "plain text."
        ) from None


def _runs(element: ElementTree.Element) -> Iterator[str]:
    tag = element.tag.rpartition("}")[2]
    if tag in _WORD_SKIPPED:
        return
    yield (element.text or "") if tag == "t" else _WORD_MARKS.get(tag, "")
    for child in element:
        yield from _runs(child)
    if tag == "p":
        yield "\n"


def _pdf_text(content: bytes, name: str) -> str:
    require_extra("documents", f"Reading {name}")
    import pypdf

    # pypdf logs every blemish that it mends, which Python would print if no one listened.
    if not (log := logging.getLogger("pypdf")).handlers:
        log.addHandler(logging.NullHandler())
    try:
        pages = [page.extract_text() for page in pypdf.PdfReader(io.BytesIO(content)).pages]
    except Exception as error:  # a damaged file can raise nearly anything
        raise FirthError(
            f"Cannot read {name} as a PDF ({error}). Save it again with no password, or as "
            "plain text."
        ) from None
    blank = [number for number, page in enumerate(pages, 1) if not page.strip()]
    if len(blank) == len(pages):
        raise FirthError(f"{name} holds no text; it may be a scan. Run it through OCR first.")
    if blank:
        warn(f"{name}: no text on {counted(len(blank), 'page')} ({listing(blank)}).")
    return re.sub(r"(?<=[^\W\d])-\n(?=[a-zà-ÿ])", "", "\n".join(pages))  # split at a line's end
