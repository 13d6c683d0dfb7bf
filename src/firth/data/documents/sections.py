"""A document as a list of sections, and the mending of typeset text."""

import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

_LIGATURES = {code: unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB00, 0xFB07)}


class Section(NamedTuple):
    """A run of text that lies on one page and under one heading."""

    text: str
    heading: str = ""
    page: int | None = None  # from 1


class Paragraph(NamedTuple):
    text: str
    is_heading: bool = False


def mended(text: str) -> str:
    """Spell out ligatures, and drop soft hyphens along with any line break after them."""
    return text if text.isascii() else re.sub("\xad\n?", "", text).translate(_LIGATURES)


def under_headings(paragraphs: Iterable[Paragraph], title: str = "") -> list[Section]:
    """Start a section at each heading, which stays as its first line."""
    sections: list[Section] = []
    lines: list[str] = []
    heading, has_body = title, False
    for text, is_heading in paragraphs:
        if not (text := mended(text).strip("\n").rstrip()):
            continue
        if is_heading:
            if has_body:
                sections.append(Section("\n\n".join(lines) + "\n\n", heading))
                lines, has_body = [], False
            heading = " ".join(text.split())[:200]
        has_body |= not is_heading
        lines.append(text)
    return [*sections, Section("\n\n".join(lines), heading)] if lines else sections
