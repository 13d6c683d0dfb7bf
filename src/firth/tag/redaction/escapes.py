"""Reading through the escapes of JSON, HTML, URLs and mail, behind which a name would hide."""

import html
import quopri
import re
from typing import NamedTuple, Self
from urllib.parse import unquote

from firth.tag.results import Redacted

_ESCAPE = re.compile(
    r"\\u[0-9a-fA-F]{4}|\\[nrt\\]|&#?\w{2,8};|(?:%[0-9A-F]{2})+"
    r"|=[C-F][0-9A-F](?:=[89AB][0-9A-F])+|(?<=\w)=\r?\n(?=\w)"
)
_IN_PATH = re.compile(r"\\[nrt][a-z]")  # as in C:\Users\nancy


class Unescaped(NamedTuple):
    original: str
    text: str
    places: list[int]  # in the original, of each character and of the end; empty if they are alike

    @classmethod
    def of(cls, original: str) -> Self:
        parts: list[str] = []
        places: list[int] = []
        at, is_json = 0, original.lstrip().startswith(("{", "["))
        for found in _ESCAPE.finditer(original):
            in_path = not is_json and _IN_PATH.match(original, found.start())
            if not in_path and (meaning := _meaning(found[0])) != found[0]:
                parts += original[at : found.start()], meaning
                places += [*range(at, found.start()), *[found.start()] * len(meaning)]
                at = found.end()
        if not at:
            return cls(original, original, [])
        places += range(at, len(original) + 1)
        return cls(original, "".join([*parts, original[at:]]), places)

    def restored(self, result: Redacted) -> Redacted:
        """Put the placeholders of a redacted `text` in the original, whose other escapes stay."""
        if not self.places:
            return result
        text, at, entities, replaced = "", 0, [], []
        for entity, (start, end) in zip(result.entities, result._replaced, strict=True):
            text += self.original[at : self.places[start]]
            entities.append(entity._replace(start=len(text), end=len(text) + len(entity.text)))
            replaced.append((self.places[start], at := self.places[end]))
            text += entity.text
        return Redacted(text + self.original[at:], entities, replaced)


def _meaning(escape: str) -> str:
    match escape[0]:
        case "\\":
            return escape.encode().decode("unicode_escape").encode(errors="replace").decode()
        case "&":
            return html.unescape(escape)
        case "%":
            return unquote(escape)
    return quopri.decodestring(escape.encode()).decode(errors="replace")
