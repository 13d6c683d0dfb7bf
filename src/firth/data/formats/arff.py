"""Weka's ARFF."""

import re
from collections.abc import Iterator

from firth.core.errors import FirthError, counted, quote
from firth.data.formats.source import Source
from firth.data.table import Table, empty

_START = re.compile(
    r"(?:\s|%.*)*+@relation\s[\s\S]*?^\s*@attribute\s", re.IGNORECASE | re.MULTILINE
)
_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)", re.IGNORECASE)
_VALUE = re.compile(rf"{_QUOTED}|%.*|[^\s,][^,\t%]*")  # or the comment that ends a line
_WEIGHT = re.compile(r"\{\s*[\d.]+\s*\}\s*")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}


def matches(source: Source) -> bool:
    return bool(_START.match(source.signature))


def parse(source: Source) -> Iterator[Table]:
    header: list[str] = []
    in_data, count = False, 0
    for run in source.lines():
        rows, numbers = [], []
        for number, line in ((number, line.strip()) for number, line in run):
            if not in_data:
                in_data = line.lower().startswith("@data")
                if attribute := _ATTRIBUTE.match(line):
                    header.append(_value(attribute[1]) or "")
            elif line and not line.startswith("%"):
                written = [x for x in _VALUE.findall(line) if not x.startswith("%")]
                if written and _WEIGHT.fullmatch(written[-1]) and len(written) > len(header):
                    written.pop()
                rows.append(list(map(_value, written)))
                numbers.append(number)
                if len(rows[-1]) != len(header) or line.startswith("{"):
                    raise FirthError(
                        f"{source.name}, line {number:,} is {quote(line)}, and the ARFF header has "
                        f"{counted(len(header), 'attribute')}. Give each a value: no sparse rows."
                    )
        if rows:
            count += len(rows)
            yield Table(source.name, "ARFF", header, rows, numbers)
    if not count:
        raise empty(source.name)


def _value(written: str) -> str | None:
    if not re.fullmatch(_QUOTED, written):
        return None if written.strip() == "?" else written.strip()
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), written[1:-1])
