"""Finding every use of a document's names, and numbering their placeholders."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import regex

from firth.tag.redaction.identifiers import identifiers_in
from firth.tag.results import Entity, Redacted

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTER = rf"[[\p{{L}}\p{{M}}\p{{Cf}}]--[{_UNSPACED}]]"
_WORD = regex.compile(rf"(?V1)(?=\w){_LETTER}+|\d+|[{_UNSPACED}]")
_PART = rf"[{_LETTER}\d_]"
# The rest of a word, and the other half of a name such as Smith-Jones, O'Neil or al-Rashid.
_WORD_START = regex.compile(rf"(?V1r)(?:\b\p{{Lu}}{_PART}*[-‐]|\b{_LETTER}{{1,2}}[-‐'’])*{_PART}*")
_WORD_END = regex.compile(rf"(?V1){_PART}*(?:[-‐]\p{{Lu}}{_PART}*|['’]\p{{Lu}}{_PART}+)*")
_STRETCH = regex.compile(r"\w(?:[^\r\n\t\"<>]*\w)?(?:(?<=\.\p{L})\.)?")  # of a line, without markup
_PLACEHOLDER = regex.compile(r"\[([\p{Lu}\p{Lo}\d_]+)_(\d{1,6})\]")
# A part of such a name, as Bank is of Bank of Ireland, does not stand for it.
_NOT_PEOPLE = regex.compile(
    r"(?i)loc|org|misc|gpe|fac|place|city|countr|addr|corp|compan|group|product|event|date|time|"
    r"money|work|creative|law|lang|norp|percent|quant|ordinal|cardinal"
)
# Words that are parts of names too. In small letters, these are taken for the words.
_ALSO_WORDS = frozenset(
    "a al an and are bill can da de del der di do du el for he i in is it la le mark may me mr mrs "  # noqa: SIM905
    "ms dr my no of on or so the to us van von we who will you".split()
)
_SURE = 0.5  # from this probability, a name is looked for in any case, and in parts
_VERY_SURE = 0.9
_LONGEST_WORD = 100  # characters
_LONGEST = 12  # words of a name that is looked for again

_Key = tuple[str, ...]


class _Name(NamedTuple):
    key: _Key  # of the whole name
    label: str
    probability: float


class Names:
    """The names that have been found, by each form in which they may come again."""

    def __init__(self, entities: Iterable[Entity], *, any_case: bool = True) -> None:
        self._any_case = any_case
        self._forms: dict[_Key, _Name] = {}
        self._spellings: set[_Key] = set()
        parts: dict[_Key, _Name] = {}
        for entity in sorted(entities, key=lambda entity: entity.probability):
            words = _WORD.findall(entity.text)
            name = _Name(_key(words), entity.label, entity.probability)
            if len("".join(words)) > 1 and len(words) <= _LONGEST:
                self._forms[name.key] = name
                self._spellings.add(tuple(words))
            if len(words) > 1 and may_be_person(entity.label):
                for word in words:
                    if (
                        len(word) > 1
                        and word.isalpha()
                        and (word.istitle() or entity.probability >= _SURE)
                    ):
                        parts[_key([word])] = name
                        self._spellings.update([] if word in _ALSO_WORDS else [(word,)])
        # A surname that the model takes for a town is still that person's.
        self._forms |= {
            key: name
            for key, name in parts.items()
            if key not in self._forms or name.probability >= _SURE
        }
        self._starts = {key[:size] for key in self._forms for size in range(1, len(key) + 1)}

    def uses_in(self, text: str) -> Iterator[Entity]:
        words = list(_WORD.finditer(text)) if self._forms else []
        keys = _key(word[0] for word in words)
        for first in range(len(words)):
            last = first + 1
            while last <= len(words) and (key := keys[first:last]) in self._starts:
                spelled = tuple(word[0] for word in words[first:last])
                if (name := self._forms.get(key)) and self._is_use(spelled, name):
                    start, end = words[first].start(), words[last - 1].end()
                    yield Entity(text[start:end], start, end, name.label, name.probability)
                last += 1

    def named(self, entity: Entity) -> tuple[str, _Key]:
        """Say who or what an entity is, by the fullest name that it is a form of."""
        key = _key(_WORD.findall(entity.text))
        name = self._forms.get(key)
        return (name.label, name.key) if name else (entity.label, key)

    def _is_use(self, spelled: _Key, name: _Name) -> bool:
        if spelled in self._spellings:
            return True
        plain = all(word in _ALSO_WORDS for word in spelled)
        return self._any_case and name.probability >= _SURE and not plain


def may_be_person(label: str) -> bool:
    return not _NOT_PEOPLE.match(label)


def people_among(entities: Iterable[Entity]) -> Names:
    """Keep the names that are safe to look for in other documents than their own."""
    sure = (entity for entity in entities if entity.probability >= _VERY_SURE)
    return Names((x for x in sure if may_be_person(x.label)), any_case=False)


def redacted(
    texts: Sequence[str], found: Sequence[list[Entity]], others: Names | None = None
) -> list[Redacted]:
    """Redact the texts of one document, given the entities that a model found in each.

    `others` are names from elsewhere that are to go too.
    """
    fixed = list(map(_by_form, texts))
    entities = []
    for text, own, by_form in zip(texts, found, fixed, strict=True):
        uses = [*own, *(others.uses_in(text) if others else ())]
        entities.append(_outside(text, [_whole(text, use) for use in uses], by_form))
    names = Names(entity for own in entities for entity in own)
    numbers = _Numbers(texts)
    results = []
    for text, own, by_form in zip(texts, entities, fixed, strict=True):
        uses = _outside(text, [*own, *(_whole(text, x) for x in names.uses_in(text))], by_form)
        whom = [(entity, names.named(entity)) for entity in uses]
        whom += [(x, (x.label, _form_key(x))) for x in by_form if x.label]
        results.append(_replaced(text, sorted(whom, key=lambda pair: pair[0].start), numbers))
    return results


class _Numbers:
    """Numbers each kind's placeholders, from after any that a document already has."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._counts: Counter[str] = Counter()
        self._given: dict[tuple[str, _Key], str] = {}
        for kind, number in _PLACEHOLDER.findall("\n".join(texts)):
            self._counts[kind] = max(self._counts[kind], int(number))

    def placeholder(self, label: str, key: _Key) -> str:
        kind = regex.sub(r"\W+", "_", label.upper()) or "ENTITY"
        if (kind, key) not in self._given:
            self._counts[kind] += 1
            self._given[kind, key] = f"[{kind}_{self._counts[kind]}]"
        return self._given[kind, key]


def _replaced(
    text: str, entities: list[tuple[Entity, tuple[str, _Key]]], numbers: _Numbers
) -> Redacted:
    parts: list[str] = []
    marks, at, length = [], 0, 0
    for entity, (label, key) in entities:
        placeholder, start = numbers.placeholder(label, key), length + entity.start - at
        parts += text[at : entity.start], placeholder
        at, length = entity.end, start + len(placeholder)
        marks.append(Entity(placeholder, start, length, label, entity.probability))
    replaced = [(entity.start, entity.end) for entity, _ in entities]
    return Redacted("".join([*parts, text[at:]]), marks, replaced)


def _by_form(text: str) -> list[Entity]:
    """Find the identifiers; and the placeholders of an earlier run, which get no label."""
    found = [Entity(text[a:b], a, b, kind, 1.0) for a, b, kind in identifiers_in(text)]
    return found + [Entity(x[0], *x.span(), "", 1.0) for x in _PLACEHOLDER.finditer(text)]


def _form_key(identifier: Entity) -> _Key:
    plain = regex.sub(r"[\s()./+-]", "", identifier.text.casefold())
    by_kind = {"PHONE": plain[-9:], "IP": identifier.text, "EMAIL": identifier.text.casefold()}
    return (by_kind.get(identifier.label, plain),)  # a country's code may be left off


def _whole(text: str, entity: Entity) -> Entity:
    before = _WORD_START.match(text, max(0, entity.start - _LONGEST_WORD), entity.start)
    after = _WORD_END.match(text, entity.end, entity.end + _LONGEST_WORD)
    start, end = before.start() if before else entity.start, after.end() if after else entity.end
    return entity._replace(text=text[start:end], start=start, end=end)


def _outside(text: str, entities: list[Entity], fixed: list[Entity]) -> list[Entity]:
    """Join entities that overlap, and cut them at line breaks and at the `fixed` ones."""
    joined: list[Entity] = []
    for entity in sorted(entities, key=lambda x: (x.start, -x.end, -x.probability)):
        if joined and entity.start < joined[-1].end:
            joined[-1] = joined[-1]._replace(end=max(joined[-1].end, entity.end))
        else:
            joined.append(entity)
    letters = list(text) if fixed and joined else []
    for entity in fixed if joined else ():
        letters[entity.start : entity.end] = "\n" * (entity.end - entity.start)
    free = "".join(letters) or text
    return [
        entity._replace(text=part[0], start=part.start(), end=part.end())
        for entity in joined
        for part in _STRETCH.finditer(free, entity.start, entity.end)
    ]


def _key(words: Iterable[str]) -> _Key:
    return tuple(map(_folded, words))


@lru_cache(maxsize=1 << 16)
def _folded(word: str) -> str:
    """Spell a word with no capitals and no accents."""
    letters = unicodedata.normalize("NFKD", word.casefold())
    return "".join(x for x in letters if unicodedata.category(x) not in ("Mn", "Cf"))
