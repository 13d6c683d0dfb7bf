"""CoNLL-U; and CoNLL-U Plus, whose first line names its columns."""

import re
from collections.abc import Iterator

from firth.data.formats import conll
from firth.data.formats.source import Source
from firth.data.table import Table

FORMAT = "CoNLL-U"

_COLUMNS = ["id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc"]
_DECLARED = re.compile(r"\s*# ?global\.columns ?= ?(\S.*)", re.IGNORECASE)
_TOKEN = re.compile(r"\d+([-.]\d+)?(\t[^\t]*){9}")


def matches(source: Source) -> bool:
    if source.layout.delimiter == "":
        return False
    lines = [line for line in source.sample[:500] if line.strip() and not line.startswith("#")]
    tokens = sum(bool(_TOKEN.fullmatch(line)) for line in lines)
    return 2 * tokens > len(lines) or bool(_DECLARED.match(source.start))


def parse(source: Source) -> Iterator[Table]:
    declared = _DECLARED.match(source.start)
    header = declared[1].lower().split() if declared else _COLUMNS
    tabbed = any("\t" in line for line in source.sample if not line.startswith("#"))
    # Ranges and empty nodes are not words. Without a column of ids, a # can be one.
    aside = re.compile(r"#|\d+[-.]" if header[0] == "id" else r"# ?[\w.: -]+ =|# ?new(doc|par)")

    def token(line: str) -> list[str] | None:
        return None if aside.match(line) else line.split("\t" if tabbed else None)

    format = FORMAT if header == _COLUMNS else "CoNLL-U Plus"
    return conll.tables(source, format, header, "\t" if tabbed else " ", len(header), token)
