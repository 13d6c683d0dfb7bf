"""Stories with questions: the bAbI format, JSON Lines, and Python values."""

import io
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from firth.core.errors import FirthError, listing, quote
from firth.core.strings import to_bytes
from firth.data import files, records
from firth.data.decoding import Text
from firth.data.numbered import lines_of, objects_of
from firth.data.texts import Dataset, as_dataset, as_rows

_NUMBERED = re.compile(r"\s*(\d{1,9})\s+(\S.*)")
# After a question's mark, where the tabs have become spaces: its answer and any line numbers.
_SPACED = re.compile(r"(.*[?？])\s+(\S.*?)((?:\s+\d+)*)\s*")
_FACT_KEYS = ("facts", "story", "context")


@dataclass(frozen=True)
class Story:
    """One question, with the facts that came before it."""

    facts: tuple[str, ...]
    question: str
    answer: str | None = None  # a list is joined by commas
    support: tuple[int, ...] = ()  # indices into `facts`, in the order given
    place: str = ""
    id: Any = None
    source: int | None = None  # the same for questions about one story

    def __iter__(self) -> Iterator[str]:
        return chain(self.facts, [self.question])

    def narrowed(self, others: int) -> "Story":
        """With the supporting facts and so many others, drawn by lot, all in their own order."""
        if not self.support:
            raise FirthError(
                f"{self.place} marks no supporting facts, which --context needs. Leave it out."
            )
        random = np.random.default_rng(zlib.crc32(to_bytes("\n".join(self))))
        rest = [i for i in random.permutation(len(self.facts)).tolist() if i not in self.support]
        kept = sorted({*self.support, *rest[:others]})
        facts, support = (self.facts[i] for i in kept), map(kept.index, self.support)
        return replace(self, facts=tuple(facts), support=tuple(support))


def as_stories(source: Any) -> list[Story]:
    """From files, or from dicts with `facts` and `question`, or from pairs of the two."""
    if given := as_dataset(source):
        stories = []
        for path in given.paths:
            with files.only_file(path) as file:
                stories += stories_in(file.text(given.layout.encoding))
        return stories
    if isinstance(source, Mapping):
        raise FirthError("Expected a list of stories, got one. For one, write [it].")
    items = source.to_dict("records") if hasattr(source, "itertuples") else source
    return [as_story(item, f"Story {i}") for i, item in enumerate(as_rows(items, "stories"))]


def runs_of_stories(source: Dataset, on_fact: Callable[[str], None]) -> Iterator[list[Story]]:
    """Each file's stories; or of plain lines, each question as it comes, with the facts so far.

    There, an empty line starts a new story, and `on_fact` is told of each fact.
    """
    for path in source.paths:
        with files.only_file(path) as file:
            text = file.text(source.layout.encoding)
            if is_numbered(text.start) or records.is_json(text.start, named=False):
                yield stories_in(text)
            else:
                yield from _chat(text, on_fact)


def _chat(text: Text, on_fact: Callable[[str], None]) -> Iterator[list[Story]]:
    facts: list[str] = []
    for number, line in lines_of(text):
        facts = facts if line.strip() else []
        for sentence in split_facts(line):
            if sentence.endswith(("?", "？")):
                yield [Story(tuple(facts), sentence, place=f"{text.name}, line {number:,}")]
            else:
                facts.append(sentence)
                on_fact(sentence)


def is_numbered(start: str) -> bool:
    return bool(re.match(r"\s*1[ \t]+\S.*(\s*\Z|\s+[12][ \t])", start))


def is_stories(start: str) -> bool:
    """Whether a file that might be anything is in the bAbI format, or is JSON with stories."""
    start = start[: 1 << 16]
    if records.is_json(start, named=False):
        return '"question"' in start and any(f'"{key}"' in start for key in _FACT_KEYS)
    lines = [line for line in files.split_lines(start) if line.strip()]
    numbered = [found[2] for line in lines if (found := _NUMBERED.fullmatch(line))]
    asks = any(re.search(r"[?？]\s+\S", line) for line in numbered)
    return bool(re.match(r"\s*1 ", start)) and asks and len(numbered) >= len(lines) - 1


def split_facts(text: str) -> list[str]:
    parts = re.split(r"(?<=\S[.!?])\s+|(?<=\s[.?])\s+(?=\w\w)|(?<=[。！？])|[\r\n]", text)
    return [part.strip() for part in parts if part.strip()]


def stories_in(text: Text) -> list[Story]:
    is_json = records.is_json(text.start, named=False)
    stories = list(_from_json(text) if is_json else _from_babi(text))
    if not stories:
        raise FirthError(
            f"{text.name} has no questions. In the bAbI format, a question is a numbered line with "
            "a tab and its answer."
        )
    return stories


def story_in(text: str) -> Story:
    """From facts and then a question, as typed; or the last of a file's content."""
    if is_numbered(text) or records.is_json(text, named=False):
        stream = io.BytesIO(text.encode(errors="replace"))
        return stories_in(Text(stream, "The story", "utf-8", eager=False, quiet=True))[-1]
    *facts, question = split_facts(text) or [""]
    if not question.endswith(("?", "？")):
        raise FirthError("The story has no question. Give the facts, and then one that ends in ?.")
    return Story(tuple(facts), question)


def as_story(item: Any, place: str) -> Story:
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
    support = support if isinstance(support, list | tuple) else [support] * (support is not None)
    numbers = {str(index + 1): index for index in range(len(facts))}
    support = [str(number).removesuffix(".0") for number in support]
    if odd := [number for number in support if number not in numbers]:
        raise FirthError(
            f"{place}: its support has {listing(odd)}. Number its {len(facts)} facts from 1."
        )
    indices = tuple(numbers[number] for number in support)
    answer = as_answer(item.get("answer"))
    return Story(facts, item["question"], answer, indices, place, item.get("id"))


def as_answer(value: Any) -> str | None:
    if value is None or (isinstance(value, float) and value != value):
        return None
    parts = value if isinstance(value, list | tuple) else str(value).split(",")
    return ",".join(str(part).strip() for part in parts) or None


def babi_lines(story: Story) -> Iterator[str]:
    yield from (f"{number} {fact}" for number, fact in enumerate(story.facts, 1))
    support = " ".join(str(index + 1) for index in story.support)
    yield f"{len(story.facts) + 1} {story.question}\t{story.answer or ''}\t{support}".rstrip("\t")


def _from_json(text: Text) -> Iterator[Story]:
    return (as_story(item, place) for place, item in objects_of(text))


def _from_babi(text: Text) -> Iterator[Story]:
    facts: dict[int, str] = {}  # by line number
    last = source = 0
    for row, line in lines_of(text):
        if not line.strip():
            continue
        place = f"{text.name}, line {row:,}"
        if not (found := _NUMBERED.fullmatch(line)):
            raise FirthError(
                f"{place} is {quote(line)}. In the bAbI format each line is a number, counting "
                "from 1 in each story, and then a fact or a question."
            )
        number = int(found[1])
        if number == 1:
            facts, source = {}, zlib.crc32(to_bytes(place))
        elif number <= last or not last:
            raise FirthError(f"{place} has the number {number}. Count from 1 in each story.")
        last = number
        if not (parts := _question_in(found[2])):
            facts[number] = found[2].strip()
            continue
        question, answer, support = parts
        indices = {str(number): index for index, number in enumerate(facts)}
        if odd := [name for name in support if name not in indices]:
            raise FirthError(
                f"{place}: its support has {listing(odd)}. Give the numbers of earlier facts."
            )
        marked = tuple(indices[name] for name in support)
        yield Story(tuple(facts.values()), question, as_answer(answer), marked, place, None, source)


def _question_in(line: str) -> tuple[str, str, list[str]] | None:
    """A question, its answer and its support; or None if the line is a fact."""
    if "\t" in line.strip():
        question, answer, *support = re.split(r"\t+", line.strip())
        return question.strip(), answer, " ".join(support).replace(",", " ").split()
    if (found := _SPACED.fullmatch(line)) and (found[3] or not found[2].endswith((".", "!", "?"))):
        return found[1], found[2], found[3].split()
    return (line.strip(), "", []) if line.rstrip().endswith(("?", "？")) else None
