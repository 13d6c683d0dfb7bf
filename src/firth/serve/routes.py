"""A model's routes, and what a request to each may hold: its job's verbs and their options."""

from collections.abc import Sequence
from dataclasses import dataclass
from types import GenericAlias
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, create_model

from firth import catalog
from firth.core import progress
from firth.core.model import Component, Facts
from firth.core.options import Option, options_of
from firth.job import verbs

_NO_EXTRAS = ConfigDict(extra="forbid")  # a mistyped option must not pass for its default


class Problem(BaseModel):
    detail: str


@dataclass(frozen=True)
class Route:
    verb: type[verbs.Route]
    subject: object  # the model, as the verb has prepared it
    body: type[BaseModel]
    fixed: Facts  # the options that the server sets, and a request cannot

    @property
    def reply(self) -> type[BaseModel]:
        """The reply's type: a result for each text, and what the command would have warned of."""
        fields: Facts = {self.verb.key: (list[Any], ...), "warnings": (list[str], [])}
        return create_model(self.verb.key.capitalize(), **fields)

    @property
    def samples(self) -> Sequence[object]:
        # A model that was named for this route is tried now, so that a mistake is found now.
        return self.verb.samples(self.subject) or ["Where is it?"] * bool(self.fixed)

    def work(self, texts: list[object], options: Facts) -> list[object]:
        verb, results = self.verb(**options | self.fixed), []
        for at in range(0, len(texts), verb.at_once):
            progress.stop_if_cancelled()
            results += verb.respond(self.subject, texts[at : at + verb.at_once])
        return results


def routes_of(model: Component, fixed: Facts | None = None) -> dict[str, Route]:
    return {
        name: Route(verb, subject, _body(name, verb, model), _known(verb, fixed or {}))
        for name, verb in catalog.job_of(model).routes.items()
        if (subject := verb.prepared(model)) is not None
    }


def _known(verb: type[verbs.Route], options: Facts) -> Facts:
    return {name: value for name, value in options.items() if name in options_of(verb)}


def _body(name: str, verb: type[verbs.Route], model: Component) -> type[BaseModel]:
    texts: Any = GenericAlias(list, verb.text_type(model))
    fields: Facts = {o.name: (o.hint, _field(o)) for o in options_of(verb).values() if o.served}
    return create_model(name.capitalize(), __config__=_NO_EXTRAS, texts=(texts, ...), **fields)


def _field(option: Option) -> Any:
    rules: Facts = {"ge": option.least, "gt": option.above, "le": option.most_served or option.most}
    if option.kinds[0] in (bool, int, float):
        rules["strict"] = True
    return Field(option.default, description=option.help, **rules)
