"""Options, declared once.

An option is a typed dataclass field made by `option`. Validation, command-line flags, HTTP bodies,
`get_params`, the reference page and the saved file all derive from that one declaration.
"""

import dataclasses
import math
import numbers
import types
import typing
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Literal, dataclass_transform

from firth.core.errors import FirthError, flag, listing, quote

Facts = dict[str, Any]  # JSON values, by name
Group = Literal["usual", "columns", "model", "training", "files", "running"]  # of flags in help


def option(default: Any, help: str, **details: Any) -> Any:
    """Declare an option. The details are the fields of `Option` that have defaults."""
    return dataclasses.field(default=default, metadata={"help": help, **details})


@dataclass(frozen=True)
class Option:
    name: str
    default: Any
    hint: Any
    help: str
    least: float | None = None
    above: float | None = None
    most: float | None = None
    saved: bool = True  # False for one that describes the machine, not the model
    served: bool = True  # False for one that an HTTP request must not set, such as a path
    most_served: float | None = None  # in place of `most`, so that one request cannot take hours
    file: Literal["input", "updated"] | None = None  # for a path that is read, or read and replaced
    group: Group | None = None  # by default "model" for a model's option, and otherwise "usual"
    only_with: tuple[Any, ...] = ()  # another option's name, and any values that it must have
    flags: tuple[str, ...] = ()  # in the command, if not just its name
    metavar: str | None = None
    arity: int | None = None  # how many values follow its flag, if not one; with 0, it has no flag

    @cached_property
    def kinds(self) -> tuple[type, ...]:
        origins = (typing.get_origin(member) or member for member in self._members)
        return tuple(str if origin is Literal else origin for origin in origins)

    @cached_property
    def choices(self) -> tuple[str, ...]:
        first = self._members[0]
        return typing.get_args(first) if typing.get_origin(first) is Literal else ()

    @property
    def is_input(self) -> bool:
        """Whether its value in the command names a file that no output may replace."""
        loaded = hasattr(self.kinds[0], "_roles")  # a model or a `Dataset`
        return self.file == "input" or (loaded and self.file is None)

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

    def check(self, value: Any, owner: str = "") -> Any:
        """The value as a plain Python one, or an error that says what is allowed."""
        if hasattr(value, "item") and getattr(value, "ndim", None) == 0:
            value = value.item()  # a NumPy scalar, as grid searches give
        if value is None and types.NoneType in self.kinds:
            return None
        if not self._accepts(value):
            fault = f"{flag(self.name)} must be {self.allowed}; got {quote(value)}."
            raise FirthError(f"{owner}: {fault}" if owner else fault)
        return float(value) if self.kinds[0] is float else value

    @property
    def _members(self) -> tuple[Any, ...]:
        union = typing.get_origin(self.hint) in (types.UnionType, typing.Union)
        return typing.get_args(self.hint) if union else (self.hint,)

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


@dataclass_transform(kw_only_default=True, eq_default=False)
class Options:
    """Makes every subclass a keyword-only dataclass, whose values are checked."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        dataclasses.dataclass(kw_only=True, eq=False, repr=False)(cls)

    def __post_init__(self) -> None:
        for name, declared in options_of(type(self)).items():
            if (value := getattr(self, name)) is not declared.default:
                if type(value) is list and tuple in declared.kinds:
                    value = tuple(value)
                setattr(self, name, declared.check(value))


def refuse_idle(owner: Any) -> None:
    """Refuse an option that is set where, by its `only_with`, it would change nothing."""
    for name, declared in options_of(type(owner)).items():
        if declared.only_with and getattr(owner, name) != declared.default:
            other, *values = declared.only_with
            if not (getattr(owner, other) in values if values else getattr(owner, other)):
                wanted = " or ".join(flag(other, value) for value in values) or flag(other)
                raise FirthError(f"{flag(name)} has no effect without {wanted}. Leave it out.")


def options_of(cls: type) -> dict[str, Option]:
    """The options of a dataclass, by name."""
    return _options_of(cls)


@cache
def _options_of(cls: Any) -> dict[str, Option]:
    fields = (field for field in dataclasses.fields(cls) if field.metadata)
    return {f.name: Option(f.name, f.default, f.type, **f.metadata) for f in fields}
