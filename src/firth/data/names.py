"""The usual names of columns."""

import re
from collections.abc import Collection, Sequence

# Best first: `text` wins over `title` when a table has both.
TEXT_ORDER = (
    "text", "sentence", "review", "content", "body", "message", "document", "comment", "tweet",
    "utterance", "description", "question", "query", "abstract", "texts",
)  # fmt: skip
LABEL_ORDER = (
    "label", "labels", "class", "category", "target", "sentiment", "intent", "topic", "polarity",
    "tags", "tag", "topics", "categories", "cats",
)  # fmt: skip
TEXT_NAMES = frozenset(TEXT_ORDER)
_NAMES = TEXT_NAMES | {*LABEL_ORDER, "word", "words", "token", "tokens", "ner tags"}
WORD_ORDER = ("words", "tokens", "word", "token", "form")
TAG_ORDER = ("tags", "ner tags", "pos tags", "upos", "labels", "tag", "label", "ner", "pos")
# Of a column that says which sentence a word is in.
SENTENCE_ID = re.compile(
    r"(sentence|sent|s|doc|document|text) ?(#|id|idx|index|no|num|number)|sent(ence)?"
)


def canonical(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", name.strip().strip('"').casefold())


def is_number(cell: object) -> bool:
    return re.fullmatch(r"\s*[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?\s*", str(cell)) is not None


def names_in(row: Sequence[str], given: Collection[str] = ()) -> list[int]:
    """Where a row holds a usual column name, or one that the user gave."""
    wanted = _NAMES | {canonical(name) for name in given if not name.isdigit()}
    return [i for i, cell in enumerate(row) if len(cell) < 200 and canonical(cell) in wanted]
