"""A whole document from a file: plain text, Word's docx, or a PDF that holds text."""

import hashlib
import io
import logging
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from xml.etree import ElementTree

from firth.core.errors import FirthError, counted, listing, require_extra, warn
from firth.core.strings import to_bytes
from firth.data import files
from firth.data.files import PathLike

_MOST_XML_BYTES = 200 << 20
_WORD_MARKS = {"tab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
# Text that was deleted or moved away under tracked changes, and second copies of text boxes.
_WORD_SKIPPED = {"del", "moveFrom", "Fallback", "pPr"}
_OTHER_FORMATS = {".doc", ".rtf", ".odt", ".pages", ".epub"}


@dataclass(frozen=True)
class Document:
    name: str
    text: str
    sha256: str  # of its file; or of the text in UTF-8, if that is not a file by itself
    author: Any = None
    group: Any = None
    path: str | None = None
    id: str | None = None

    @classmethod
    def of(cls, name: str, text: str, **facts: Any) -> Self:
        return cls(name, text, hashlib.sha256(to_bytes(text)).hexdigest(), **facts)


def is_manuscript(path: PathLike) -> bool:
    """Whether a file is in a word processor's format. Some are zips, but not of documents."""
    return files.suffix(path) in {".docx", ".pdf", *_OTHER_FORMATS}


def read_document(path: PathLike, encoding: str | None = None) -> Document:
    name = files.name_of(path)
    if path == files.STDIN:
        return Document.of(name, files.read_text(path, encoding))
    if files.suffix(path) in _OTHER_FORMATS:
        raise FirthError(f"Cannot read {name}. Save it as docx or as plain text.")
    with files.opened(path) as file:
        content = file.stream.read()
    if content.startswith(b"%PDF-"):
        text = _pdf_text(content, name)
    elif content.startswith(b"PK") and files.suffix(path) == ".docx":
        text = _docx_text(content, name)
    elif is_manuscript(path):
        raise FirthError(
            f"{name} is not what its name says, or is damaged or has a password. Save it again "
            "as docx or as plain text."
        )
    else:
        text = "".join(files.decoded(io.BufferedReader(io.BytesIO(content)), name, encoding))
    on_disk = Path(path).read_bytes() if Path(path).is_file() else content
    return Document(name, text, hashlib.sha256(on_disk).hexdigest(), path=name)


def _docx_text(content: bytes, name: str) -> str:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            body = (n for n in archive.namelist() if re.fullmatch(r"word/document\d*\.xml", n))
            with archive.open(next(body, "word/document.xml")) as member:
                xml = member.read(_MOST_XML_BYTES + 1)
        if len(xml) > _MOST_XML_BYTES:
            raise ValueError(f"it unpacks to over {_MOST_XML_BYTES >> 20} MB")
        return "".join(_runs(ElementTree.fromstring(xml)))
    except Exception as error:  # zipfile, zlib and expat have a dozen between them
        raise FirthError(
            f"Cannot read {name} as a Word file ({error}). Save it again, or as plain text."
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
    logging.getLogger("pypdf").addHandler(logging.NullHandler())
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
