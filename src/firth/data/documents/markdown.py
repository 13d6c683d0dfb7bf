"""Markdown, through markdown-it. Code and the words of links are text, and their marks are not."""

import html
import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from firth.data.documents.sections import Paragraph, Section, under_headings

_FRONT_MATTER = re.compile(r"(---|\+\+\+)\r?\n(?=[\w-]+ *[:=])(.{0,10000}?)\n\1\r?\n", re.DOTALL)
_TITLE = re.compile(r"^title *[:=] *['\"]?(.*?)['\"]?\r?$", re.MULTILINE)
_TAGS = re.compile(r"<(script|style)\b.*?(?:</\1>|\Z)|<!--.*?(?:-->|\Z)|<[^<>]*>", re.DOTALL | re.I)


def sections_of(source: str) -> list[Section]:
    front = _FRONT_MATTER.match(source)
    title = _TITLE.search(front[2]) if front else None
    tokens = _parser().parse(source[front.end() :] if front else source)
    return under_headings(_paragraphs(tokens), title[1] if title else "")


@cache
def _parser() -> Any:
    from markdown_it import MarkdownIt

    return MarkdownIt("commonmark").enable(["table", "strikethrough"])


def _paragraphs(tokens: list[Any]) -> Iterator[Paragraph]:
    pieces: list[str] = []
    for token in tokens:
        if token.type == "inline":
            pieces.append("".join(map(_inline, token.children)))
        elif token.type in ("fence", "code_block"):
            yield Paragraph(token.content)
        elif token.type == "html_block":
            yield Paragraph(" ".join(html.unescape(_TAGS.sub(" ", token.content)).split()))
        elif token.type in ("paragraph_close", "heading_close", "tr_close"):
            yield Paragraph(" ".join(pieces), token.type == "heading_close")
            pieces = []


def _inline(token: Any) -> str:
    if token.type in ("text", "code_inline"):
        return token.content
    return {"softbreak": " ", "hardbreak": "\n"}.get(token.type, "")
