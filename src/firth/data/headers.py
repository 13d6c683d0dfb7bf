"""Telling a header from data, and knowing columns by their usual names."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

# Best first: `text` wins over `title` when a table has both.
TEXT_ORDER = (
    "text", "sentence", "review", "content", "body", "message", "document", "comment", "tweet",
    "utterance", "description", "question", "query", "abstract", "texts",
)  # fmt: skip
LABEL_ORDER = (
    "label", "labels", "class", "category", "target", "sentiment", "intent", "topic", "polarity",
    "tags", "tag", "topics", "categories",
)  # fmt: skip
TEXT_NAMES = frozenset(TEXT_ORDER)
_NAMES = TEXT_NAMES | frozenset(LABEL_ORDER)
MOST_TITLE_ROWS = 30
SAMPLE_ROWS = 50  # the fewest to judge by, if a table has so many


def canonical(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", name.strip().strip('"').casefold())


def is_number(cell: object) -> bool:
    return re.fullmatch(r"\s*[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?\s*", str(cell)) is not None


def names_in(row: Sequence[str], given: Collection[str]) -> list[int]:
    """Where a row holds a usual column name, or one that the user gave."""
    wanted = _NAMES | {canonical(name) for name in given if not name.isdigit()}
    return [i for i, cell in enumerate(row) if len(cell) < 200 and canonical(cell) in wanted]


def is_header(row: Sequence[str], given: Collection[str]) -> bool:
    """Whether a row is all names, and one of them is known."""
    return bool(names_in(row, given)) and _are_names(row, 8)


def find(rows: list[list[str]], stated: bool | None, given: Collection[str]) -> int | None:
    """The index of the header among a table's first rows, if it has one."""
    if stated is False:
        return None
    # Titles are narrower than the table; the header is the first row that is not.
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    usual = Counter(filled).most_common(1)[0][0]
    first = next((i for i, n in enumerate(filled) if 2 * n > usual or n == usual), 0)
    for at in range(min(len(rows), MOST_TITLE_ROWS) if usual > 1 else 1):
        row = rows[at]
        named = names_in(row, given)
        below = [other for other in rows[at + 1 :] if other != row]
        # A row labelled "question" is data, and the label turns up again further down.
        unique = any(all(other[i : i + 1] != [row[i]] for other in below) for i in named)
        if at >= first and unique and (at == first or len(named) > 1) and _are_names(row, 8):
            return at
    if stated or _stands_out(rows[first], rows[first + 1 :]):
        return first
    return None


def _are_names(row: Sequence[str], most_words: int) -> bool:
    return all(
        len(cell.split(None, most_words)) <= most_words
        and not (cell.endswith((".", "!")) and len(cell) > 8)  # but "Ref No." is a name
        for cell in row
    )


def _stands_out(row: list[str], below: list[list[str]]) -> bool:
    """Whether a row is unlike the rest: no number or class of theirs, and no sentence."""
    below = [other for other in below if len(other) == len(row)]
    if len(below) < 2 or not _are_names(row, 4) or any(map(is_number, row)):
        return False
    unlike = False
    for i, cell in enumerate(row):
        counts = Counter(other[i].strip() for other in below)
        if cell.strip() and cell.strip() in counts:
            return False
        singles = sum(count == 1 for count in counts.values())
        unlike |= singles <= len(below) / 10 or all(map(is_number, counts))
    return unlike
