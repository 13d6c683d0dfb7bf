"""What a request may hold, and what comes back. Each option is named as its flag is."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, create_model

TopK = Annotated[int, Field(ge=1, le=1000, strict=True)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")  # a mistyped option must not pass for its default

    texts: list[Any]


class Texts(Body):
    texts: list[str]


class Classify(Texts):
    top_k: TopK | None = None
    min_probability: float = Field(0, ge=0, le=1, strict=True)


class ClassifyRows(Classify):
    texts: list[str | list[str]]  # type: ignore[assignment]


class Explain(Texts):
    label: str | int | float | bool | None = None


class ExplainRows(Explain):
    texts: list[str | list[str]]  # type: ignore[assignment]


class Tag(Body):
    texts: list[str | list[str]]


class Story(BaseModel):
    facts: list[str] | str
    question: str


class Stories(Body):
    texts: list[str | Story]


class Continue(Texts):
    length: int = Field(200, ge=1, le=2000, strict=True)
    temperature: float = Field(0.7, ge=0, le=100, strict=True)
    seed: int = Field(0, ge=0, lt=2**53, strict=True)


class Translate(Texts):
    beam: int = Field(4, ge=1, le=64, strict=True)


class Documents(Texts):
    open: bool | None = Field(None, strict=True)


class Attribute(Documents):
    top_k: TopK = 3


class Pairs(Body):
    texts: list[tuple[str | Annotated[list[str], Field(min_length=1)], str]]


class Similar(Texts):
    top_k: TopK = 10
    minus: list[str] = []
    id: bool = Field(False, strict=True)
    word: str | None = None
    among: list[str] | None = None


class Problem(BaseModel):
    detail: str


def reply(key: str) -> type[BaseModel]:
    """One result for each text under `key`, and what the command would have warned of."""
    fields: dict[str, Any] = {key: (list[Any], ...), "warnings": (list[str], [])}
    return create_model(key.capitalize(), **fields)
