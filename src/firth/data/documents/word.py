"""Word's docx, as it stands after any tracked changes."""

import re
import zipfile
from collections.abc import Iterator
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from firth.core import limits
from firth.core.errors import FirthError
from firth.data.documents.sections import Paragraph

_MARKS = {"tab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
# Text that was deleted or moved away under tracked changes, and second copies of text boxes.
_SKIPPED = {"del", "moveFrom", "Fallback", "pPr"}
_HEADING = re.compile(r"heading ?\d|title", re.IGNORECASE)


def paragraphs_of(path: str) -> list[Paragraph]:
    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
            body = (name for name in names if re.fullmatch(r"word/document\d*\.xml", name))
            root = _parsed(archive, next(body, "word/document.xml"))
            styles = (
                _parsed(archive, "word/styles.xml") if "word/styles.xml" in names else Element("")
            )
        # A style's id is in the writer's language, but its name is in English.
        named = {_value(style, "styleId"): _value(style.find("{*}name")) for style in styles}
        return list(_paragraphs(root, named))
    except Exception as error:  # zipfile, zlib and expat have a dozen between them
        raise FirthError(
            f"Cannot read {path} as a Word file ({error}). Save it again with no password, or as "
            "plain text."
        ) from None


def _parsed(archive: zipfile.ZipFile, name: str) -> Element:
    if archive.getinfo(name).file_size > limits.WORD_BYTES:  # zipfile reads no more than this
        raise ValueError(f"it unpacks to over {limits.size_of(limits.WORD_BYTES)}")
    return ElementTree.fromstring(archive.read(name))


def _value(element: Element | None, name: str = "val") -> str:
    attributes = {} if element is None else element.attrib
    return next((value for key, value in attributes.items() if key.endswith(f"}}{name}")), "")


def _paragraphs(element: Element, styles: dict[str, str]) -> Iterator[Paragraph]:
    tag = element.tag.rpartition("}")[2]
    if tag == "p":
        style = _value(element.find("{*}pPr/{*}pStyle"))
        text = "".join(_runs(element)).removesuffix("\n")
        yield Paragraph(text, bool(_HEADING.fullmatch(styles.get(style, style))))
    elif tag not in _SKIPPED:
        for child in element:
            yield from _paragraphs(child, styles)


def _runs(element: Element) -> Iterator[str]:
    tag = element.tag.rpartition("}")[2]
    if tag in _SKIPPED:
        return
    yield (element.text or "") if tag == "t" else _MARKS.get(tag, "")
    for child in element:
        yield from _runs(child)
    if tag == "p":
        yield "\n"
