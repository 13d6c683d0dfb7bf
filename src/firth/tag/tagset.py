"""The user's tags, and the states that a tagger chooses among.

Tags that mark spans become B, I, E and S states, whatever their scheme: knowing where a span ends
helps, and one rule then keeps every sequence valid.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise
from typing import Self

import numpy as np

from firth.core.aligned import padded
from firth.core.errors import counted, warn
from firth.core.modelfile import State, require
from firth.metrics.spans import spans_of

# How each scheme writes the states B, I, E and S. IOB1 has a B only where two spans touch.
_SCHEMES = {
    "IOB2": "BIIB",
    "IOB1": "IIII",
    "IO": "IIII",
    "IOBES": "BIES",
    "BILOU": "BILU",
    "IOE": "IIEE",
}


@dataclass(frozen=True)
class TagSet:
    states: tuple[str, ...]
    scheme: str | None  # None for tags that mark no spans

    @classmethod
    def of(cls, rows: Sequence[Sequence[str]]) -> Self:
        tags = set(chain.from_iterable(rows))
        if not (scheme := _scheme(tags, rows)):
            return cls(tuple(sorted(tags)), None)
        states = {state for row in rows for state in _as_states(row)}
        # With these, a sentence of any length has a valid sequence.
        states |= {f"S{state[1:]}" for state in states - {"O"}} | {"O"}
        tagset = cls(tuple(sorted(states)), scheme)
        ids, offsets = tagset.encode(rows), np.cumsum([0, *map(len, rows)])
        if odd := sum(list(a) != b for a, b in zip(rows, tagset.decode(ids, offsets), strict=True)):
            warn(f"Not valid {scheme}: {counted(odd, 'sentence')}, read as conlleval would.")
        return tagset

    def encode(self, rows: Sequence[Sequence[str]]) -> np.ndarray:
        ids = {state: i for i, state in enumerate(self.states)}
        states = chain.from_iterable(map(_as_states, rows) if self.scheme else rows)
        return np.array([ids[state] for state in states], np.int32)

    def decode(self, ids: np.ndarray, offsets: np.ndarray) -> list[list[str]]:
        tags = np.array(self._written, object)[ids]
        if self.scheme == "IOB1":
            kinds = np.array([state[1:] if state != "O" else None for state in self.states])[ids]
            opens = np.array([state[0] in "BS" for state in self.states])[ids]
            touching = np.setdiff1d(np.flatnonzero(opens & (kinds == np.roll(kinds, 1))), offsets)
            tags[touching] = [f"B{kind}" for kind in kinds[touching]]
        flat = tags.tolist()
        return [flat[start:end] for start, end in pairwise(offsets.tolist())]

    @property
    def tags(self) -> list[str]:
        return sorted(set(self._written))

    @cached_property
    def _written(self) -> list[str]:
        marks = dict(zip("BIES", _SCHEMES[self.scheme], strict=True)) if self.scheme else {}
        return [marks.get(state[:1], state[:1]) + state[1:] for state in self.states]

    @cached_property
    def allowed(self) -> np.ndarray:
        """1 for each transition that may be made; the last row is the start, and column the end."""
        size = len(self.states) + 1
        allowed = padded(size, size)
        allowed[:, :size] = 1
        if self.scheme:
            names = [*self.states, "O"]
            needs = np.array([name[1:] if name[0] in "BI" else "." for name in names])
            continues = np.array([name[1:] if name[0] in "IE" else "." for name in names])
            allowed[:, :size] = needs[:, None] == continues
        allowed[-1, size - 1] = 0
        return allowed

    @classmethod
    def restore(cls, state: State) -> Self:
        tagset = cls(tuple(state["states"]), state["scheme"])
        named = tagset.states and all(isinstance(name, str) and name for name in tagset.states)
        require(named and tagset.scheme in (None, *_SCHEMES), "its tags are not sound")
        return tagset


def _scheme(tags: set[str], rows: Sequence[Sequence[str]]) -> str | None:
    inside = tags - {"O"}
    prefixed = all(re.fullmatch(r"[BIESLU]-.+", tag) for tag in inside)
    if not inside or not (prefixed or tags == {"B", "I", "O"}):
        return None
    marks = {tag[0] for tag in inside}
    if marks & {"L", "U"}:
        return "BILOU"
    if marks & {"E", "S"}:
        return "IOBES" if marks & {"B", "S"} else "IOE"
    if "B" not in marks:
        return "IO"
    firsts = [row[span.start][0] for row in rows for span in spans_of(row)]
    return "IOB1" if firsts.count("I") > firsts.count("B") else "IOB2"


def _as_states(tags: Sequence[str]) -> list[str]:
    states = ["O"] * len(tags)
    for _, start, end in spans_of(tags):
        marks = "S" if end - start == 1 else "B" + "I" * (end - start - 2) + "E"
        states[start:end] = [mark + tags[start][1:] for mark in marks]
    return states
