"""Options, declared once.

An option is a typed dataclass field made by `option`. Validation, command-line flags,
`get_params`, the reference page and the saved file all derive from that one declaration.
"""

import dataclasses
import math
import numbers
import types
import typing
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

from firth.core.errors import FirthError, listing, quote


def option(
    default: Any,
    help: str,
    *,
    least: float | None = None,
    above: float | None = None,
    most: float | None = None,
    saved: bool = True,
) -> Any:
    """Declare an option. `saved=False` is for one that describes the machine, not the model."""
    details = {"help": help, "least": least, "above": above, "most": most, "saved": saved}
    return dataclasses.field(default=default, metadata=details)


@dataclass(frozen=True)
class Option:
    name: str
    default: Any
    kinds: tuple[type, ...]
    choices: tuple[str, ...]
    help: str
    least: float | None
    above: float | None
    most: float | None
    saved: bool

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    @property
    def allowed(self) -> str:
        """What the option takes, in words."""
        if self.choices:
            return f"one of {listing(self.choices, 10)}"
        nouns = {bool: "True or False", int: "a whole number", float: "a number"}
        bounds = {"at least": self.least, "above": self.above, "at most": self.most}
        limits = [f"{word} {bound:,}" for word, bound in bounds.items() if bound is not None]
        kinds = [kind for kind in self.kinds if kind is not types.NoneType]
        names = (
            nouns.get(kind) or getattr(kind, "_described", f"a {kind.__name__}") for kind in kinds
        )
        return ", ".join([" or ".join(map(str, names)), *limits])

    def check(self, value: Any, owner: str) -> Any:
        """The value as a plain Python one, or an error that says what is allowed."""
        if hasattr(value, "item") and getattr(value, "ndim", None) == 0:
            value = value.item()  # a NumPy scalar, as grid searches give
        if value is None and types.NoneType in self.kinds:
            return None
        if not self._accepts(value):
            raise FirthError(
                f"{owner}: {self.name} ({self.flag}) must be {self.allowed}; got {quote(value)}."
            )
        return float(value) if float in self.kinds else value

    def _accepts(self, value: Any) -> bool:
        if self.choices:
            return isinstance(value, str) and value in self.choices
        if self.kinds[0] not in (int, float):
            return isinstance(value, self.kinds)
        family, limit = (numbers.Integral, 2**63) if int in self.kinds else (numbers.Real, math.inf)
        number: Any = value
        if isinstance(value, bool) or not isinstance(value, family):
            return False
        return (
            abs(number) < limit
            and (self.least is None or number >= self.least)
            and (self.above is None or number > self.above)
            and (self.most is None or number <= self.most)
        )


@cache
def options_of(cls: type) -> dict[str, Option]:
    """The options of a model class, by name."""
    found = {}
    for field in dataclasses.fields(cls):
        hint: Any = field.type
        choices = typing.get_args(hint) if typing.get_origin(hint) is Literal else ()
        kinds = (str,) if choices else typing.get_args(hint) or (hint,)
        found[field.name] = Option(field.name, field.default, kinds, choices, **field.metadata)
    return found
