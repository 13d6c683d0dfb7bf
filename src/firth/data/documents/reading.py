"""From a file of any kind to its sections."""

import hashlib
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from firth.core import limits
from firth.core.errors import FirthError
from firth.data.documents import html, markdown, pdf, word
from firth.data.documents.sections import Section, mended, under_headings
from firth.data.io import files
from firth.data.io.decoding import Text
from firth.data.io.files import File, Opened, PathLike

HTML = {".html", ".htm", ".xhtml"}
MARKDOWN = {".md", ".markdown", ".mdx"}
UNREAD = {".doc", ".rtf", ".odt", ".pages", ".epub"}
SUFFIXES = {".pdf", ".docx", *HTML, *MARKDOWN, *UNREAD}

_HTML_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:<\?xml[^>]*>\s*)?<(?:!doctype html|html)", re.I)
_CHARSET = re.compile(rb"""<meta[^>]{0,200}charset=["']?([\w-]+)""", re.IGNORECASE)


@contextmanager
def files_in(path: PathLike) -> Iterator[list[File]]:
    """List a path's files as `files.contents` does, but without taking a docx for a zip."""
    if files.suffix(path) in {".docx", *UNREAD} and not files.is_folder(path):
        with files.reading(name := files.name_of(path)):
            size = Path(path).stat().st_size
        yield [File(name, "", size, partial(files.opened, path))]
        return
    with files.contents(path) as members:
        yield members


def content_of(file: File) -> bytes:
    """Read a file's unpacked bytes, unless it is past the limit for its kind."""
    suffix = files.suffix(file.name)
    most = limits.MARKUP_BYTES if suffix in HTML | MARKDOWN else limits.DOCUMENT_BYTES
    limits.check_document(file.size, most, file.name)
    if suffix in UNREAD:
        raise FirthError(f"Cannot read {file.name}. Save it as docx or as plain text.")
    if suffix == ".docx":  # which `open` would take for an archive
        if files.archive_around(file.name):
            raise FirthError(
                f"Cannot read {file.name} inside an archive. Unpack the archive first."
            )
        with files.reading(file.name):
            return Path(file.name).read_bytes()
    with file.open() as opened:
        if opened.container:
            raise files.NotTextError(f"{file.name} is a {opened.container} file, not a document.")
        return b"".join(iter(lambda: _block(opened, most), b""))


def _block(opened: Opened, most: int) -> bytes:
    block = opened.stream.read(1 << 20)
    if opened.stream is not opened.raw:  # so its size on disk said nothing
        limits.check_document(opened.stream.tell(), most, opened.name)
    return block


def digest_of(content: bytes) -> int:
    """A 64-bit number, never 0, that changes with the content."""
    return int.from_bytes(hashlib.sha256(content).digest()[:8], "little") or 1


def sections_of(content: bytes, name: str, encoding: str | None = None) -> list[Section]:
    suffix = files.suffix(name)
    if suffix == ".pdf" or content.startswith(b"%PDF-"):
        return pdf.sections_of(content, name)
    if suffix == ".docx":
        return under_headings(word.paragraphs_of(name))
    if suffix in HTML or _HTML_START.match(content):
        limits.check_document(len(content), limits.MARKUP_BYTES, name)
        return html.sections_of(_decoded(content, name, encoding, _declared(content)), name)
    text = _decoded(content, name, encoding, None)
    return markdown.sections_of(text) if suffix in MARKDOWN else [Section(mended(text))]


def _declared(content: bytes) -> str | None:
    """A page's own encoding. As in browsers, Latin-1 stands for Windows' superset of it."""
    name = found[1].decode().lower() if (found := _CHARSET.search(content[:4096])) else None
    return "cp1252" if name in ("iso-8859-1", "latin1", "us-ascii") else name


def _decoded(content: bytes, name: str, encoding: str | None, usual: str | None) -> str:
    if encoding is None and content.isascii() and not re.search(rb"[\x00-\x08\r\x1b]", content):
        return content.decode()
    stream = io.BufferedReader(io.BytesIO(content))
    return Text(
        Opened(name, stream, stream, len(content), len(content)), encoding, usual=usual
    ).whole()
