"""The user's tags, and the states that a tagger chooses among.

Tags that mark spans become B, I, E and S states, whatever their scheme: knowing where a span ends
helps, and one rule then keeps every sequence valid.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise
from typing import Self

import numpy as np

from firth.core import progress
from firth.core.aligned import padded
from firth.core.errors import counted, listing, quote, warn
from firth.core.modelfile import State, require
from firth.metrics.spans import UNTAGGED, Tag, marks_spans, parse_tag, spans_of

# How each scheme writes the states B, I, E and S. IOB1 has a B, and IOE1 an E, only where two spans
# of a kind touch.
_SCHEMES = {
    "IOB2": "BIIB",
    "IOB1": "IIII",
    "IO": "IIII",
    "IOBES": "BIES",
    "BILOU": "BILU",
    "BMES": "BMES",
    "BMEWO": "BMEW",
    "IOE": "IIEE",
    "IOE1": "IIII",
}


@dataclass(frozen=True)
class TagSet:
    states: tuple[str, ...]  # spelled as the user's tags are: S-PER, S_PER or PER-S
    scheme: str | None  # None for tags that mark no spans

    @classmethod
    def of(cls, rows: Sequence[Sequence[str]]) -> Self:
        counts = Counter(chain.from_iterable(rows))
        if not marks_spans(counts.elements()):
            return cls(tuple(sorted(counts)), None)
        if "O" in counts and (untagged := counts.pop(UNTAGGED, 0)):
            progress.note(f"{counted(untagged, 'word')} with no tag, written {UNTAGGED!r}")
            rows = [["O" if tag == UNTAGGED else tag for tag in row] for row in rows]
        kinded = any(parse_tag(tag).kind for tag in counts)
        inside = [
            t
            for t, _ in counts.most_common()
            if parse_tag(t).mark != "O" and bool(parse_tag(t).kind) == kinded
        ]
        others = [tag for tag, _ in counts.most_common() if tag not in inside]
        outside = "O" if "O" in others or not others else others[0]
        if strays := [tag for tag in others if tag != outside]:
            warn(
                f"Took the stray {'tag' if len(strays) == 1 else 'tags'} {listing(strays)}, on "
                f"{counted(sum(map(counts.__getitem__, strays)), 'word')}, as {outside!r}."
            )
            rows = [[outside if tag in strays else tag for tag in row] for row in rows]
        scheme, pattern = (
            _scheme({parse_tag(t).mark for t in inside}, rows),
            parse_tag(inside[0]).pattern,
        )
        marked = {state for row in rows for state in _marked(row)} - {("O", "")}
        # With these, a sentence of any length has a valid sequence.
        marked |= {("S", kind) for _, kind in marked}
        states = {str(Tag(mark, kind, pattern)) for mark, kind in marked}
        tagset = cls(tuple(sorted(states | {outside} if kinded or others else states)), scheme)
        ids, offsets = tagset.encode(rows), np.cumsum([0, *map(len, rows)])
        if odd := sum(list(a) != b for a, b in zip(rows, tagset.decode(ids, offsets), strict=True)):
            warn(f"Not valid {scheme}: {counted(odd, 'sentence')}, read as conlleval would.")
        return tagset

    @classmethod
    def of_labels(cls, labels: Sequence[str]) -> Self:
        """Make every state that a model with these labels could need."""
        if not marks_spans(labels):
            return cls(tuple(dict.fromkeys(labels)), None)
        inside = [tag for tag in map(parse_tag, labels) if tag.mark != "O"]
        outside = [label for label in labels if parse_tag(label).mark == "O"]
        states = {str(tag._replace(mark=mark)) for tag in inside for mark in "BIES"}
        states |= {"O"} if "O" in outside else {*outside[:1]}
        return cls(tuple(sorted(states)), _scheme({tag.mark for tag in inside}, []))

    def encode(self, rows: Sequence[Sequence[str]]) -> np.ndarray:
        """Give each word its state, or -1 if it has no tag."""
        if not self.scheme:
            numbers = {state: i for i, state in enumerate(self.states)}
            return np.array([numbers.get(tag, -1) for tag in chain.from_iterable(rows)], np.int32)
        ids = {(tag.mark, tag.kind): i for i, tag in enumerate(self._parsed)}
        outside = ids.get(("O", ""), -1)
        states = np.array([ids.get(x, outside) for row in rows for x in _marked(row)], np.int32)
        states[self.untagged(rows)] = -1
        return states

    def untagged(self, rows: Sequence[Sequence[str]]) -> np.ndarray:
        """Mark the words that have no tag. A file with no O has its dash for the outside."""
        if not (
            self.scheme and any(UNTAGGED in row for row in rows) and any("O" in r for r in rows)
        ):
            return np.zeros(sum(map(len, rows)), bool)
        return np.array([tag == UNTAGGED for tag in chain.from_iterable(rows)])

    def marking(
        self, starts: np.ndarray, ends: np.ndarray, kinds: np.ndarray, words: int
    ) -> np.ndarray:
        """Give so many words the states that mark these spans, and no others."""
        states = np.full(words, self.outside, np.int32)
        begin, inside, end, single = self.span_states[kinds].T
        for start, stop, state in zip(starts.tolist(), ends.tolist(), inside.tolist(), strict=True):
            states[start:stop] = state
        states[ends - 1], states[starts] = end, np.where(ends - starts == 1, single, begin)
        return states

    def decode(self, ids: np.ndarray, offsets: np.ndarray) -> list[list[str]]:
        tags = np.array([*self.written, UNTAGGED], object)[ids]
        if self.scheme in ("IOB1", "IOE1"):
            kinds = np.append(self.kind_of_state, -1)[ids]
            opens = np.array([*(tag.mark in "BS" for tag in self._parsed), False])[ids]
            touching = np.setdiff1d(np.flatnonzero(opens & (kinds == np.roll(kinds, 1))), offsets)
            mark, at = ("B", touching) if self.scheme == "IOB1" else ("E", touching - 1)
            tags[at] = [str(self._parsed[state]._replace(mark=mark)) for state in ids[at]]
        flat = tags.tolist()
        return [flat[start:end] for start, end in pairwise(offsets.tolist())]

    def respelled(self, rows: Sequence[Sequence[str]]) -> list[list[str]]:
        """Tags of any spelling and scheme in this one's, so that a word's tag can be compared."""
        if not self.scheme or not marks_spans(chain.from_iterable(rows)):
            return list(map(list, rows))
        pattern = next(tag.pattern for tag in self._parsed if tag.mark != "O")
        outside = [s for s, tag in zip(self.states, self._parsed, strict=True) if tag.mark == "O"]
        marked = {state for row in rows for state in _marked(row)} - {("O", "")}
        states = (*(str(Tag(mark, kind, pattern)) for mark, kind in marked), *(outside or "O"))
        theirs = TagSet(states, self.scheme)
        return theirs.decode(theirs.encode(rows), np.cumsum([0, *map(len, rows)]))

    def matched(self, rows: Sequence[Sequence[str]]) -> list[list[str]]:
        """Give each tag this set's name for its kind, if only one is alike: B-person is B-PER."""
        renamed = {}
        for name in {*chain.from_iterable(rows)}:
            tag = parse_tag(name)
            kind = tag.kind if self.scheme else name
            if (own := self.name_for(kind)) and own != kind:
                renamed[name] = str(tag._replace(kind=own)) if self.scheme else own
        if renamed:
            pairs = ", ".join(f"{quote(a)} as {quote(b)}" for a, b in sorted(renamed.items()))
            progress.note(f"Reading {pairs}.")
        return [[renamed.get(name, name) for name in row] for row in rows]

    def name_for(self, kind: str) -> str | None:
        """Find its own name for a kind of span, or else for a tag, if just one is alike."""
        own = self.kinds if self.scheme else self.states
        alike = [name for name in own if name.casefold() == kind.casefold()]
        if self.scheme and not alike:
            alike = [name for name in own if _starts_alike(name, kind)]
        return kind if kind in own else alike[0] if len(alike) == 1 else None

    def unseen(self, tags: Iterable[str]) -> list[str]:
        """List the tags that it does not have; for spans, those whose kind it does not have."""
        if not self.scheme:
            return sorted(set(tags).difference(self.states))
        known = {*self.kinds, *self.tags, UNTAGGED}
        return sorted(tag for tag in set(tags) if (parse_tag(tag).kind or tag) not in known)

    @cached_property
    def kinds(self) -> list[str]:
        """The kinds of span, in order."""
        return sorted({tag.kind for tag in self._parsed if tag.mark != "O" and self.scheme})

    @cached_property
    def kind_of_state(self) -> np.ndarray:
        """Each state's place in `kinds`, or -1 for the outside."""
        return np.array([-1 if t.mark == "O" else self.kinds.index(t.kind) for t in self._parsed])

    @cached_property
    def span_states(self) -> np.ndarray:
        """Each kind's B, I, E and S states, with -1 for one that training never needed."""
        ids = {(tag.mark, tag.kind): i for i, tag in enumerate(self._parsed)}
        return np.array([[ids.get((mark, kind), -1) for mark in "BIES"] for kind in self.kinds])

    @cached_property
    def outside(self) -> int | None:
        """The state of a word that is in no span, if the tags mark spans and there is one."""
        return next((i for i, t in enumerate(self._parsed) if t.mark == "O" and self.scheme), None)

    @property
    def tags(self) -> list[str]:
        return sorted(set(self.written))

    @cached_property
    def _parsed(self) -> list[Tag]:
        return list(map(parse_tag, self.states))

    @cached_property
    def written(self) -> list[str]:
        """The tag that each state is written as."""
        if not self.scheme:
            return list(self.states)
        marks = dict(zip("BIES", _SCHEMES[self.scheme], strict=True))
        return [
            str(tag._replace(mark=marks[tag.mark])) if tag.mark in marks else state
            for state, tag in zip(self.states, self._parsed, strict=True)
        ]

    @cached_property
    def allowed(self) -> np.ndarray:
        """1 for each transition that may be made; the last row is the start, and column the end."""
        size = len(self.states) + 1
        allowed = padded(size, size)
        allowed[:, :size] = 1
        if self.scheme:
            tags = [*self._parsed, parse_tag("O")]
            needs = np.array([f"-{tag.kind}" if tag.mark in "BI" else "" for tag in tags])
            continues = np.array([f"-{tag.kind}" if tag.mark in "IE" else "" for tag in tags])
            allowed[:, :size] = needs[:, None] == continues
        allowed[-1, size - 1] = 0
        return allowed

    @classmethod
    def restore(cls, state: State) -> Self:
        tagset = cls(tuple(state["states"]), state["scheme"])
        named = tagset.states and all(isinstance(name, str) and name for name in tagset.states)
        require(named and tagset.scheme in (None, *_SCHEMES), "its tags are not sound")
        return tagset


def _starts_alike(first: str, second: str) -> bool:
    shorter, longer = sorted((first.casefold(), second.casefold()), key=len)
    return len(shorter) >= 3 and longer.startswith(shorter)


def _scheme(marks: set[str], rows: Sequence[Sequence[str]]) -> str:
    if marks & {"M", "W"}:
        return "BMEWO" if "W" in marks else "BMES"
    if marks & {"L", "U"}:
        return "BILOU"
    if "S" in marks or marks >= {"B", "E"}:
        return "IOBES"
    if marks == {"I"}:
        return "IO"
    edges = Counter(
        parse_tag(row[span.start if "B" in marks else span.end - 1]).mark
        for row in rows
        for span in spans_of(row)
    )
    if "B" in marks:
        return "IOB1" if edges["I"] > edges["B"] else "IOB2"
    return "IOE1" if edges["I"] > edges["E"] else "IOE"


def _marked(tags: Sequence[str]) -> list[tuple[str, str]]:
    """Each word's B, I, E, S or O, and its kind of span."""
    states = [("O", "")] * len(tags)
    for kind, start, end in spans_of(tags):
        marks = "S" if end - start == 1 else "B" + "I" * (end - start - 2) + "E"
        states[start:end] = [(mark, kind) for mark in marks]
    return states
