"""How models and results show themselves at a prompt and in a notebook."""

import dataclasses
import reprlib
from collections.abc import Iterable, Sequence
from html import escape
from typing import TYPE_CHECKING, Any, TypeVar

from firth.core.errors import FirthError, counted

if TYPE_CHECKING:
    import pandas

T = TypeVar("T")

_MOST_ROWS, _MOST_CHARACTERS = 20, 200
_SHORT = reprlib.Repr()
_SHORT.maxlist, _SHORT.maxdict, _SHORT.maxstring, _SHORT.maxother = 3, 3, 60, 100


class Results(list[T]):
    """A list that shows only its start, and in a notebook shows it as a table."""

    _index: object = None  # of the pandas rows that they are for

    def __repr__(self) -> str:
        if len(self) <= 5:
            return super().__repr__()
        return f"[{', '.join(map(repr, self[:3]))}, and {len(self) - 3:,} more]"

    def _repr_html_(self) -> str:
        rows = list(map(fields_of, self[:_MOST_ROWS]))
        names = list(dict.fromkeys(name for row in rows for name in row if _is_given(row[name])))
        cells = ([row.get(name) for name in names] for row in rows)
        return table(counted(len(self), "result"), cells, names)


def to_frame(results: Iterable[object]) -> "pandas.DataFrame":
    """Return a pandas data frame with a row for each result, such as those of `predict`."""
    try:
        import pandas
    except ImportError:
        raise FirthError("A data frame needs pandas. Run: pip install pandas") from None
    rows = list(map(fields_of, results))
    names = dict.fromkeys(name for row in rows for name in row)
    used = [
        name for i, name in enumerate(names) if not i or any(r.get(name) is not None for r in rows)
    ]
    return pandas.DataFrame(rows, columns=used, index=getattr(results, "_index", None))


def displayed(cls: type[T]) -> type[T]:
    """Give a class of results a short `repr`, and a table for notebooks."""
    cls.__repr__ = _short  # type: ignore[method-assign]
    cls._repr_html_ = _as_table  # type: ignore[attr-defined]
    return cls


def fields_of(result: Any) -> dict[str, Any]:
    if dataclasses.is_dataclass(result):
        fields = {field.name: getattr(result, field.name) for field in dataclasses.fields(result)}
    elif hasattr(result, "_asdict") or isinstance(result, dict):
        fields = result if isinstance(result, dict) else result._asdict()
    else:
        return {"value": result}
    verdicts = {name: getattr(result, name) for name in ("firm", "doubt") if hasattr(result, name)}
    return {name: x for name, x in fields.items() if not str(name).startswith("_")} | verdicts


def table(caption: str, rows: Iterable[Iterable[object]], header: Sequence[str] = ()) -> str:
    """Write an HTML table, in which every value is text."""
    lines = ["".join(f"<th>{_text(name)}</th>" for name in header)] if header else []
    lines += ["".join(f'<td style="text-align: left">{_text(x)}</td>' for x in row) for row in rows]
    body = "".join(f"<tr>{line}</tr>" for line in lines)
    style = "tex2jax_ignore mathjax_ignore"  # or Jupyter typesets text between two dollar signs
    return f'<table class="{style}"><caption>{_text(caption)}</caption>{body}</table>'


def _short(result: object) -> str:
    first, *rest = fields_of(result).items()
    given = [first, *((name, value) for name, value in rest if _is_given(value))]
    shown = ", ".join(f"{name}={_brief(value)}" for name, value in given)
    return f"{type(result).__name__}({shown})"


def _as_table(result: object) -> str:
    caption = type(result).__name__ + ("" if getattr(result, "firm", True) else ": no firm answer")
    return table(caption, (item for item in fields_of(result).items() if _is_given(item[1])))


def _is_given(value: object) -> bool:
    return value is not None and not (isinstance(value, str | list | dict) and not value)


def _brief(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1000 else f"{value:.0f}"
    short = _SHORT.repr(value)
    return (
        short
        if len(short) < 130 or not isinstance(value, list | dict)
        else f"<{len(value):,} items>"
    )


def _text(value: object) -> str:
    plain = isinstance(value, list) and all(isinstance(item, str) for item in value)
    text = "" if value is None else " · ".join(value) if plain else value  # type: ignore[arg-type]
    text = text if isinstance(text, str) else _brief(text)
    return escape(text if len(text) <= _MOST_CHARACTERS else f"{text[:_MOST_CHARACTERS]}…")
