"""A sentence on each line, as `word/TAG`; or `word/POS/TAG`, or with `_`, `|` or `\\` between."""

from collections.abc import Collection, Iterator

from firth.core.errors import FirthError, quote
from firth.data.formats.source import Source
from firth.data.table import Table

FORMAT = "word/TAG"


def matches(source: Source, known_tags: Collection[str] = ()) -> bool:
    return _joiner(source, known_tags) is not None


def parse(source: Source) -> Iterator[Table]:
    joiner = _joiner(source) or "/"
    tokens = " ".join(source.sample[:500]).split()
    middle = min(token.count(joiner) for token in tokens) > 1
    header = ["words", "pos", "tags"] if middle else ["words", "tags"]
    for run in source.lines():
        table = Table(source.name, FORMAT, header, [], [], unit="line")
        for number, line in run:
            parts = [token.rsplit(joiner, len(header) - 1) for token in line.split()]
            if bare := next((p for p in parts if len(p) < len(header) or not all(p)), None):
                raise FirthError(
                    f"{source.name}, line {number:,}: {quote(joiner.join(bare))} has no tag. "
                    f"Write each word as word{joiner}TAG."
                )
            if parts:
                table.rows.append(list(map(list, zip(*parts, strict=True))))
                table.numbers.append(number)
        if table.rows:
            yield table


def _joiner(source: Source, known_tags: Collection[str] = ()) -> str | None:
    lines = [line.split() for line in source.sample[:500] if line.strip() and source.signature]
    tokens = [token for line in lines for token in line]
    for joiner in "/_|\\" if len(tokens) > len(lines) else "":
        tags = [tag for word, _, tag in (t.rpartition(joiner) for t in tokens) if word and tag]
        if known_tags:
            tags = [tag for tag in tags if tag in known_tags]
        if len(tags) >= 0.9 * len(tokens) and len(set(tags)) <= max(30, len(tags) / 5):
            return joiner
    return None
