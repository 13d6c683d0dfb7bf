"""PDF, through PDFium. Headings come from the document's outline."""

import re
import threading
from collections import Counter, defaultdict
from itertools import islice
from typing import Any

from firth.core import limits
from firth.core.errors import FirthError, counted, listing, require_extra, warn
from firth.data.documents.sections import Section, mended

_ONE_AT_A_TIME = threading.Lock()  # PDFium is not safe in threads
# PDFium marks a hyphen at the end of a line with one of the first two, and joins the lines.
_SPLIT_WORD = re.compile(r"(\w*+)(?:[\x02\ufffe]|(?<=[^\W\d])-\n)(\w+)")
_COMPOUND = re.compile(r"\b\w++-\w++")
_MOST_HEADINGS = 100_000


def pages_of(content: bytes, name: str) -> tuple[list[str], dict[int, list[str]]]:
    """Return each page's text, and the outline's titles by the index of their page."""
    require_extra("documents", f"Reading {name}")
    import pypdfium2

    with _ONE_AT_A_TIME:
        try:
            pdf = pypdfium2.PdfDocument(content)
            try:
                limits.check_pages(len(pdf), name)
                pages, titles = _texts(pdf, name), _titles(pdf)
            finally:
                pdf.close()
        except pypdfium2.PdfiumError as error:
            raise FirthError(
                f"Cannot read {name} as a PDF ({str(error).rstrip('.')}). Save it again with no "
                "password, or as plain text."
            ) from None
    blank = [number for number, page in enumerate(pages, 1) if not page.strip()]
    if len(blank) == len(pages):
        raise FirthError(f"{name} holds no text; it may be a scan. Run it through OCR first.")
    if blank:
        warn(f"{name}: no text on {counted(len(blank), 'page')} ({listing(blank)}).")
    return _rejoined(pages), titles


def sections_of(content: bytes, name: str) -> list[Section]:
    pages, titles = pages_of(content, name)
    sections, heading = [], ""
    for index, text in enumerate(_without_running_heads(pages)):
        start = after = 0
        for title in titles.get(index, ()):
            words = r"\s+".join(map(re.escape, title.split()))
            line = re.compile(rf"^.{{0,16}}?{words} *$", re.MULTILINE | re.IGNORECASE)
            if found := line.search(text, after):
                sections.append(Section(text[start : found.start()], heading, index + 1))
                start, after = found.span()
            heading = title if found or not after else heading
        sections.append(Section(text[start:] + "\n\n", heading, index + 1))
    return [section for section in sections if section.text.strip()]


def _texts(pdf: Any, name: str) -> list[str]:
    texts, length = [], 0
    for page in pdf:
        texts.append(mended(page.get_textpage().get_text_range().replace("\r\n", "\n")))
        page.close()
        limits.check_record(length := length + len(texts[-1]), name)
    return texts


def _titles(pdf: Any) -> dict[int, list[str]]:
    titles = defaultdict(list)
    for bookmark in islice(pdf.get_toc(), _MOST_HEADINGS):
        title = " ".join(mended(bookmark.get_title()).split())[:200]
        if title and (place := bookmark.get_dest()) and (index := place.get_index()) is not None:
            titles[index].append(title)
    return titles


def _rejoined(pages: list[str]) -> list[str]:
    """Join words split across lines. A compound that is found elsewhere keeps its hyphen."""
    compounds = {word.lower() for page in pages for word in _COMPOUND.findall(page)}

    def joined(split: re.Match[str]) -> str:
        whole = f"{split[1]}-{split[2]}"
        keeps = whole.lower() in compounds or (
            split[1][-1:].islower() and not split[2][0].islower()
        )
        return whole if keeps else split[1] + split[2]

    return [re.sub(rf"\b{_SPLIT_WORD.pattern}", joined, page) for page in pages]


def _without_running_heads(pages: list[str]) -> list[str]:
    """Drop a page's first or last line if most pages have it, or if it holds the page's number."""
    split = [page.strip().split("\n") for page in pages]
    for end in (0, -1):
        own = [lines[end] if len(lines) > 2 and len(lines[end]) < 100 else "" for lines in split]
        marks = [_mark(line, index) for index, line in enumerate(own)]
        counts = Counter(marks)
        for lines, mark in zip(split, marks, strict=True):
            if mark != "" and counts[mark] >= max(4, len(pages) / 2):
                del lines[end]
    return ["\n".join(lines) for lines in split]


def _mark(line: str, index: int) -> str | int:
    """A page's number less its index is the same on every page. A line with none stands whole."""
    number = re.search(r"(?:^|\s)(\d{1,5})(?: ?(?:of|/) ?\d+)?$", line) or re.match(
        r"(\d{1,5})\s", line
    )
    return int(number[1]) - index if number else line
