"""Stories with questions: from a table, from lines as they are typed, or from Python."""

import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from firth.core.errors import FirthError, flag, listing, quote
from firth.core.strings import to_bytes
from firth.data import tables
from firth.data.cells import is_missing, parsed
from firth.data.dataset import Dataset, as_dataset
from firth.data.formats import babi, delimited, jsons, lines
from firth.data.layout import Layout
from firth.data.names import canonical
from firth.data.readers.texts import as_rows
from firth.data.table import LINES, Cell, Table
from firth.data.types import Source

_FACT_KEYS = ("facts", "story", "context")


@dataclass(frozen=True)
class Story:
    """One question, with the facts that came before it."""

    facts: tuple[str, ...]
    question: str
    answer: str | None = None  # a list is joined by commas
    support: tuple[int, ...] = ()  # indices into `facts`, in the order given
    place: str = ""
    id: Cell = None
    source: int | None = None  # the same for questions about one story

    def __iter__(self) -> Iterator[str]:
        return chain(self.facts, [self.question])

    def narrowed(self, others: int) -> "Story":
        """Keep the supporting facts and so many others, drawn by lot, in their own order."""
        if not self.support:
            raise FirthError(
                f"{self.place} marks no supporting facts, which {flag('context')} needs. Leave it "
                "out."
            )
        random = np.random.default_rng(zlib.crc32(to_bytes("\n".join(self))))
        rest = [i for i in random.permutation(len(self.facts)).tolist() if i not in self.support]
        kept = sorted({*self.support, *rest[:others]})
        facts, support = (self.facts[i] for i in kept), map(kept.index, self.support)
        return replace(self, facts=tuple(facts), support=tuple(support))


def as_stories(source: Source) -> list[Story]:
    """Read stories from files, from dicts with `facts` and `question`, or from pairs of the two."""
    if given := as_dataset(source):
        whole = (tables.read_table(path, given.layout, tables.STORIES) for path in given.paths)
        return [story for table in whole for story in stories_in(table)]
    if isinstance(source, Mapping):
        raise FirthError("Expected a list of stories, got one. For one, write [it].")
    items: object = source
    if hasattr(source, "itertuples") and hasattr(source, "to_dict"):  # a frame of pandas
        items = source.to_dict("records")
    return [as_story(item, f"Story {i}") for i, item in enumerate(as_rows(items, "stories"))]


def runs_of_stories(source: Dataset, on_fact: Callable[[str], None]) -> Iterator[list[Story]]:
    """Yield each file's stories; or of plain lines, each question as it comes, with the facts so
    far.

    There, an empty line starts a new story, and `on_fact` is told of each fact.
    """
    for path in source.paths:
        facts: list[str] = []
        for run in tables.read_runs(path, source.layout, (*tables.SIGNED, babi, delimited, lines)):
            if run.format != LINES:
                yield stories_in(run)
                continue
            for i, (line,) in enumerate(run.rows):
                facts = facts if line.strip() else []
                for sentence in split_facts(line):
                    if sentence.endswith(("?", "？")):
                        yield [Story(tuple(facts), sentence, place=run.place(i))]
                    else:
                        facts.append(sentence)
                        on_fact(sentence)


def has_stories(table: Table) -> bool:
    names = set(map(canonical, table.header or ()))
    return "question" in names and not names.isdisjoint(_FACT_KEYS)


def split_facts(text: str) -> list[str]:
    parts = re.split(r"(?<=\S[.!?])\s+|(?<=\s[.?])\s+(?=\w\w)|(?<=[。！？])|[\r\n]", text)
    return [part.strip() for part in parts if part.strip()]


def stories_in(table: Table) -> list[Story]:
    names, stories = [canonical(table.column_name(i)) for i in range(table.width)], []
    for i, row in enumerate(table.rows):
        item = {
            name: parsed(cell) for name, cell in zip(names, row, strict=True) if cell is not None
        }
        story = as_story(item, table.place(i))
        if table.format == babi.FORMAT:
            opening = f"{table.name}, line {item['first line']:,}"
            story = replace(story, source=zlib.crc32(to_bytes(opening)))
        stories.append(story)
    return stories


def story_in(text: str) -> Story:
    """Read a story from facts and then a question, as typed; or take a file's last."""
    formats = (jsons, babi, lines)
    if (
        text.strip()
        and (table := tables.parse_table(text, "The story", Layout(), formats)).format != LINES
    ):
        return stories_in(table)[-1]
    *facts, question = split_facts(text) or [""]
    if not question.endswith(("?", "？")):
        raise FirthError("The story has no question. Give the facts, and then one that ends in ?.")
    return Story(tuple(facts), question)


def as_story(item: object, place: str) -> Story:
    if isinstance(item, Story):
        return item
    if isinstance(item, list | tuple) and len(item) == 2:
        item = dict(zip(("facts", "question"), item, strict=True))
    if not isinstance(item, Mapping):
        raise FirthError(f"{place} is {quote(item)}. Give a dict with facts and a question.")
    facts = next((item[key] for key in _FACT_KEYS if item.get(key) is not None), None)
    if facts is None or not isinstance(item.get("question"), str):
        raise FirthError(
            f"{place} has {listing(item) or 'nothing'}, and needs 'facts' and a 'question'."
        )
    if isinstance(facts, str):
        facts = split_facts(facts)
    if not isinstance(facts, Iterable) or not all(isinstance(fact, str) for fact in facts):
        raise FirthError(f"{place}: the facts are {quote(facts)}. Give a list of sentences.")
    facts, support = tuple(facts), item.get("support")
    if not isinstance(support, list | tuple):
        support = [] if is_missing(support) else str(support).replace(",", " ").split()
    numbers = {str(index + 1): index for index in range(len(facts))}
    support = [str(number).removesuffix(".0") for number in support]
    if odd := [number for number in support if number not in numbers]:
        raise FirthError(
            f"{place}: its support has {listing(odd)}. Number its {len(facts)} facts from 1."
        )
    indices = tuple(numbers[number] for number in support)
    answer = as_answer(item.get("answer"))
    return Story(facts, item["question"], answer, indices, place, item.get("id"))


def as_answer(value: object) -> str | None:
    if is_missing(value):
        return None
    parts = value if isinstance(value, list | tuple) else str(value).split(",")
    return ",".join(str(part).strip() for part in parts) or None


def babi_lines(story: Story) -> Iterator[str]:
    yield from (f"{number} {fact}" for number, fact in enumerate(story.facts, 1))
    support = " ".join(str(index + 1) for index in story.support)
    yield f"{len(story.facts) + 1} {story.question}\t{story.answer or ''}\t{support}".rstrip("\t")
