"""CoNLL-2012, or OntoNotes. Its entities, in brackets as in `(PERSON*` and `*)`, become IOB2."""

from collections.abc import Iterator

from firth.data.formats import conll
from firth.data.formats.source import Source
from firth.data.table import Table

FORMAT = "CoNLL-2012"

# A column for each predicate follows these, and then coreference.
_COLUMNS = [
    "document", "part", "id", "word", "pos", "parse", "lemma", "frame", "sense", "speaker", "ner",
]  # fmt: skip


def matches(source: Source) -> bool:
    rows = [line.split() for line in source.sample[:50] if line.strip() and line[0] != "#"]
    return bool(rows and source.signature) and all(
        len(r) > 11 and r[2].isdecimal() and _is_bracketed(r[10]) for r in rows
    )


def parse(source: Source) -> Iterator[Table]:
    def token(line: str) -> list[str] | None:
        return None if line.startswith("#") else line.split()

    for table in conll.tables(source, FORMAT, _COLUMNS, " ", len(_COLUMNS), token, ragged=True):
        for row in table.rows:
            row[-1] = list(_tags(row[-1]))
        yield table


def _is_bracketed(cell: str) -> bool:
    return cell in ("*", "*)", "-") or cell.startswith("(")


def _tags(brackets: list[str]) -> Iterator[str]:
    inside = "O"
    for cell in brackets:
        if cell.startswith("("):
            kind = cell.strip("(*)")
            inside = f"I-{kind}"
            yield f"B-{kind}"
        else:
            yield inside
        if cell.endswith(")"):
            inside = "O"
