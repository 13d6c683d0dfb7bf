"""Numbers as spreadsheets write them. One convention must read the whole of a column."""

import math
import re
import unicodedata
from collections.abc import Callable, Sequence
from contextlib import suppress
from numbers import Real

import numpy as np

from firth.core.errors import FirthError, quote
from firth.data.cells import is_missing

Place = Callable[[int], str]  # where a row is, for a message

# They write 1,234.5 and 1.234,5 and 12,34,567.5.
LOCALES = ("en_US", "de_DE", "en_IN")
_CURRENCY = (
    r"[A-Z]{,2}[$¢-¥\u0e3f\u20a0-\u20c0]"
    r"|(?<![A-Za-z])(?:USD|EUR|GBP|CHF|JPY|INR|BRL|SEK|NOK|DKK|PLN|kr\b\.?|zł)"
)
_TRIMMINGS = re.compile(rf"{_CURRENCY}|[%\s'’]|[.,]-(?!\d)")
_ONE_GROUP = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_NOT_GIVEN = ("", "na", "n/a", "nan", "null")


def number_in(cell: object, locale: str | None = None) -> float:
    """Read one cell, in its column's locale if that is known. Return NaN if it is no number."""
    if not isinstance(cell, str):
        return float(cell) if isinstance(cell, Real) and math.isfinite(cell) else math.nan
    text = _bare(cell)
    readings = (_parsed(text, own) for own in (locale or locale_of([cell]), *LOCALES))
    return next((number for number in readings if math.isfinite(number)), math.nan)


def locale_of(cells: Sequence[object]) -> str:
    """Choose the locale that reads the most cells. Where that leaves a choice, it is the first."""
    marked = [cell for cell in cells if isinstance(cell, str) and ("." in cell or "," in cell)]
    texts = set(map(_bare, marked))
    euros = all("€" in cell and "," not in cell for cell in marked)
    if texts and euros and all(map(_ONE_GROUP.fullmatch, texts)):
        return "de_DE"  # a price has no third decimal
    if not any("," in text or text.count(".") > 1 for text in texts):
        return LOCALES[0]
    return max(LOCALES, key=lambda own: sum(math.isfinite(_parsed(x, own)) for x in texts))


def numbers_in(cells: Sequence[object], place: Place) -> np.ndarray:
    """Read a column, with NaN for each cell that is missing. Any other fault is an error."""
    locale, numbers = locale_of(cells), np.empty(len(cells))
    texts = {i: _bare(cell) for i, cell in enumerate(cells) if isinstance(cell, str)}
    _refuse_ambiguous(cells, texts, place)
    for i, cell in enumerate(cells):
        numbers[i] = _parsed(texts[i], locale) if i in texts else number_in(cell)
        if math.isfinite(numbers[i]) or is_missing(cell) or texts.get(i, "?").lower() in _NOT_GIVEN:
            continue
        if math.isnan(number_in(cell)):
            raise FirthError(f"{place(i)}: {quote(cell)} is not a number. Write it like 3.5.")
        raise FirthError(
            f"{place(i)}: {quote(cell)} has another decimal mark than the rest of its column. "
            "Write every number like 1234.5."
        )
    return numbers


def _refuse_ambiguous(cells: Sequence[object], texts: dict[int, str], place: Place) -> None:
    """Refuse a column in which every mark may stand before thousands or before decimals."""
    marked = [i for i, text in texts.items() if "." in text or "," in text]
    if not marked or not all(_ONE_GROUP.fullmatch(texts[i]) for i in marked):
        return
    commas = any("," in texts[i] for i in marked)
    currencies = [re.search(_CURRENCY, str(cells[i])) for i in marked]
    prices = all(found and (commas or found[0] == "€") for found in currencies)
    if prices and len({texts[i][-4] for i in marked}) == 1:
        return
    # A program that writes three decimals gives them to every number, and adds no currency.
    whole = any(text.lstrip("+-").isdecimal() for text in texts.values())
    if commas or whole or any(currencies):
        raise FirthError(
            f"{place(marked[0])}: the {'comma' if ',' in texts[marked[0]] else 'point'} in "
            f"{quote(cells[marked[0]])} may mark thousands or decimals. Write numbers like 1234.5."
        )


def _bare(cell: str) -> str:
    text: str = _TRIMMINGS.sub("", unicodedata.normalize("NFKC", cell)).replace("−", "-")
    return f"-{text[1:-1]}" if text[:1] + text[-1:] == "()" else text  # as accountants write


def _parsed(text: str, locale: str) -> float:
    with suppress(ValueError, ArithmeticError):
        if "," not in text and (locale != "de_DE" or "." not in text):
            return float(text)
        from babel.numbers import parse_decimal

        return float(parse_decimal(text, locale, strict=True))
    return math.nan
