"""fastText's lines: `__label__a __label__b text`."""

import re
from collections.abc import Iterator

from firth.core.errors import FirthError, flag, quote
from firth.data.formats.source import Source
from firth.data.table import Table

_LABEL = re.compile(r"(?<!\S)__label__(\S*)[ \t]*")
_QUOTED = re.compile(r'\s*"__label__[^\s"]+\s')
_BEFORE_COMMA = re.compile(r"\s*__label__[^\s,;]+([,;])")


def matches(source: Source) -> bool:
    lines = [line for line in source.sample[:50] if line.strip()] if source.signature else []
    labelled = [bool(_LABEL.search(line) or _QUOTED.match(line)) for line in lines]
    return bool(lines) and (labelled[0] or 2 * sum(labelled) > len(lines))


def parse(source: Source) -> Iterator[Table]:
    commas = [match[1] for line in source.sample if (match := _BEFORE_COMMA.match(line))]
    if len(commas) > 0.9 * sum(map(bool, source.sample)):
        raise FirthError(
            f"{source.name} has a {'comma' if commas[0] == ',' else 'semicolon'} after each "
            f"__label__, where fastText has a space. Put a space there, or give "
            f"{flag('separator', commas[0])}."
        )
    for run in source.lines():
        rows, numbers = [], []
        for number, line in run:
            if not line.strip():
                continue
            labels, text = _LABEL.findall(line), _LABEL.sub("", line).strip()
            if line.count("__label__") > len(labels):
                _check(line, labels, f"{source.name}, line {number:,}")
            rows.append([text, labels if len(labels) > 1 else labels[0] if labels else None])
            numbers.append(number)
        if rows:
            yield Table(source.name, "fastText lines", ["text", "label"], rows, numbers)


def _check(line: str, labels: list[str], place: str) -> None:
    """fastText itself would take the first as words, and the second as one label."""
    if _QUOTED.match(line):
        raise FirthError(
            f"{place} is in quotes, as a CSV writer leaves it: {quote(line)}. Write the lines "
            "without quotes."
        )
    if joined := next((label for label in labels if "__label__" in label), None):
        raise FirthError(
            f"{place}: labels are joined, in {quote('__label__' + joined)}. Put a space before "
            "each __label__."
        )
