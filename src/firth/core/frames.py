"""Taking the named columns of a pandas or polars data frame."""

from collections.abc import Container
from typing import Any

from firth.core.errors import FirthError, flag, listing, quote

# The keywords that name a column, and the parameters of `fit` that such a column can fill.
_PARAMETERS = {"id": "ids", "group": "groups", "weight": "sample_weight", "time": "times"}
ROLES = ("text", "label", *_PARAMETERS)


def has_column(frame: object, name: object) -> bool:
    return name is not None and name in list(getattr(frame, "columns", ()))


def fit_arguments(
    frame: Any, named: dict[str, Any], parameters: Container[str]
) -> tuple[list[Any], dict[str, Any]]:
    """Turn `fit(frame, text="a", label="b")` into the arguments of `fit(texts, labels)`."""
    if not hasattr(frame, "columns"):
        raise FirthError(
            f"{listing(map(flag, named))} name the columns of a data frame. For a file, give them "
            "to firth.read_dataset."
        )
    if "text" not in named:
        raise FirthError(f"Name the column of text too, with {flag('text')}.")
    columns = {}
    for role, wanted in named.items():
        several = isinstance(wanted, list | tuple)
        for name in wanted if several else [wanted]:
            if not has_column(frame, name):
                raise FirthError(
                    f"The frame has no column {quote(name)}. Give {flag(role)} one of "
                    f"{listing(frame.columns, 20)}."
                )
        if role in _PARAMETERS and _PARAMETERS[role] not in parameters:
            raise FirthError(f"This model has no use for {flag(role)}. Leave it out.")
        columns[role] = frame[list(wanted) if several else wanted]
    if "label" in named and not any(
        x in parameters for x in ("labels", "values", "authors", "tags", "scores")
    ):
        raise FirthError(f"This model learns from no labels. Leave out {flag('label')}.")
    positional = [columns.pop(role) for role in ("text", "label") if role in columns]
    return positional, {_PARAMETERS[role]: column for role, column in columns.items()}
