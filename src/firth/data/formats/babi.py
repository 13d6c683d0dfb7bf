"""bAbI's stories: numbered facts and questions. Each question is a row, with the facts so far."""

import re
from collections.abc import Iterator
from itertools import chain

from firth.core.errors import FirthError, listing, quote
from firth.data.formats.source import Source
from firth.data.table import Table

FORMAT = "bAbI"

_HEADER = ["facts", "question", "answer", "support", "first line"]
_NUMBERED = re.compile(r"\s*(\d{1,9})\s+(\S.*)")
# After a question's mark, where the tabs have become spaces: its answer and any line numbers.
_SPACED = re.compile(r"(.*[?？])\s+(\S.*?)((?:\s+\d+)*)\s*")


def matches(source: Source) -> bool:
    return bool(re.match(r"\s*1[ \t]+\S.*(\s*\Z|\s+[12][ \t])", source.signature))


def parse(source: Source) -> Iterator[Table]:
    table = Table(source.name, FORMAT, _HEADER, [], [], unit="line")
    facts: dict[str, str] = {}  # by their numbers
    last = first_line = 0
    for row, line in chain.from_iterable(source.lines()):
        if not line.strip():
            continue
        place = f"{source.name}, line {row:,}"
        if not (numbered := _NUMBERED.fullmatch(line)):
            raise FirthError(
                f"{place} is {quote(line)}. In the bAbI format each line is a number, counting "
                "from 1 in each story, and then a fact or a question."
            )
        number = int(numbered[1])
        if number == 1:
            facts, first_line = {}, row
        elif number <= last or not last:
            raise FirthError(f"{place} has the number {number}. Count from 1 in each story.")
        last = number
        if not (parts := _question_in(numbered[2])):
            facts[str(number)] = numbered[2].strip()
            continue
        question, answer, support = parts
        if odd := [name for name in support if name not in facts]:
            raise FirthError(
                f"{place}: its support has {listing(odd)}. Give the numbers of earlier facts."
            )
        ranks = [list(facts).index(name) + 1 for name in support]
        table.rows.append([tuple(facts.values()), question, answer, ranks, first_line])
        table.numbers.append(row)
    if not table.rows:
        raise FirthError(
            f"{source.name} has no questions. In the bAbI format, a question is a numbered line "
            "with a tab and its answer."
        )
    yield table


def _question_in(line: str) -> tuple[str, str, list[str]] | None:
    """A question, its answer and its support; or None if the line is a fact."""
    if "\t" in line.strip():
        question, answer, *support = re.split(r"\t+", line.strip())
        return question.strip(), answer, " ".join(support).replace(",", " ").split()
    if (parts := _SPACED.fullmatch(line)) and (parts[3] or not parts[2].endswith((".", "!", "?"))):
        return parts[1], parts[2], parts[3].split()
    return (line.strip(), "", []) if line.rstrip().endswith(("?", "？")) else None
