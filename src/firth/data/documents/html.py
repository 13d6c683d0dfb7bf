"""Web pages, through Lexbor. Markup, scripts and menus are not text."""

import re
from collections.abc import Iterator
from typing import Any

from firth.core import limits
from firth.core.errors import FirthError, require_extra
from firth.data.documents.sections import Paragraph, Section, under_headings

_UNSEEN = (
    "script, style, template, noscript, svg, iframe, object, button, select, nav, [hidden], "
    "[aria-hidden=true], [role=navigation], [role=search], .headerlink"
)
_AROUND = "header, footer, aside, [role=banner], [role=contentinfo], [role=complementary]"
_MENU_NAME = re.compile(
    r"(?:^|[\s_-])(?:nav(?:bar|igation|header|footer)?|menu|sidebar|breadcrumbs?|toc|footer|cookies?)"
    r"(?:$|\s|[_-](?:bar|banner|links|wrapper))",
    re.IGNORECASE,
)
_HEADINGS = {f"h{level}" for level in range(1, 7)}
_BLOCKS = _HEADINGS | {
    "address", "article", "aside", "blockquote", "caption", "dd", "details", "div", "dl", "dt",
    "fieldset", "figcaption", "figure", "footer", "form", "header", "hr", "li", "main", "ol", "p",
    "pre", "section", "summary", "table", "tr", "ul",
}  # fmt: skip
_GAPS = {"br": "\u2028", "td": " ", "th": " "}
_CONTAINER_TAG = re.compile(r"<(/?)(?:div|section|table|ul|ol|blockquote|span|b|i|font)\b", re.I)


def sections_of(markup: str, name: str) -> list[Section]:
    require_extra("documents", f"Reading {name}")
    from selectolax.lexbor import LexborHTMLParser

    # The standard's rules for parsing take time with the square of the depth.
    if sum(-1 if closes else 1 for closes in _CONTAINER_TAG.findall(markup)) > limits.HTML_DEPTH:
        raise FirthError(
            f"{name} is nested deeper than the limit of {limits.HTML_DEPTH:,} elements. Save it as "
            "plain text."
        )
    page = LexborHTMLParser(markup)
    title = page.css_first("title")
    heading = " ".join(title.text().split())[:200] if title else ""
    if page.body is None:
        return []
    for node in reversed(page.body.css(_UNSEEN)):  # the inner ones first
        node.decompose()
    mains = page.body.css("main, [role=main]")
    root = mains[0] if mains and mains[0].text(strip=True) else page.body
    return under_headings(_paragraphs(root, _menus(root)), heading)


def _menus(root: Any) -> set[int]:
    """Find what surrounds the content, by its tag, by its name, or by being a row of links."""
    whole, inside = len(root.text(strip=True)), "article *, section *, main *, [role=main] *"
    own = {node.mem_id for node in root.css(inside) if node.tag in ("header", "footer", "aside")}
    found = [node for node in root.css(_AROUND) if node.mem_id not in own]
    for node in root.css("div, ul, table"):
        if _MENU_NAME.search(f"{node.attributes.get('class')} {node.attributes.get('id')}"):
            found.append(node)
    menus = set()
    for node in found:
        is_title = node.tag == "header" and node.css_first("h1") and not node.css_first("a")
        if (
            not is_title
            and (len(text := node.text(strip=True)) < whole / 2 or _is_links(node, text))
        ) or (node.tag in ("header", "footer", "aside") and not is_title and len(text) < whole):
            menus.add(node.mem_id)
    return menus | {n.mem_id for n in root.css("ul, ol") if _is_links(n, n.text(strip=True))}


def _is_links(node: Any, text: str) -> bool:
    links = node.css("a[href]")
    return len(links) > 2 and sum(len(link.text(strip=True)) for link in links) > 0.9 * len(text)


def _paragraphs(root: Any, menus: set[int]) -> Iterator[Paragraph]:
    """Walk the tree with a stack, since it may be deeper than Python can recurse."""
    pieces: list[str] = []
    stack: list[Any] = ["div", root]  # nodes to enter, and the tags of blocks to leave
    while stack:
        node = stack.pop()
        leaving = isinstance(node, str)
        tag = node if leaving else node.tag
        if tag == "-text":
            pieces.append(node.text_content)
        elif leaving or node.mem_id not in menus:
            if tag in _BLOCKS:
                lines = (" ".join(line.split()) for line in "".join(pieces).split(_GAPS["br"]))
                yield Paragraph("\n".join(lines), leaving and tag in _HEADINGS)
                pieces.clear()
            if leaving:
                continue
            if tag == "pre":
                yield Paragraph(node.text())
                continue
            pieces.append(_GAPS.get(tag, ""))
            stack += [tag] if tag in _BLOCKS else []
            stack += reversed(list(node.iter(include_text=True)))
