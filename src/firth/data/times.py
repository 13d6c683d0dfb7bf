"""Dates and times as people write them. One order of day, month and year must read a column."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache, lru_cache

import numpy as np

from firth.core.errors import FirthError, quote
from firth.data.numbers import Place, number_in, numbers_in

# For dates of digits alone, a lenient parser would swap the day and the month row by row.
_FORMS = {
    "ymd": ("%Y %m %d", "%y %m %d", "%Y %m", "%Y%m%d"),
    "dmy": ("%d %m %Y", "%d %m %y", "%m %Y", "%d%m%Y"),
    "mdy": ("%m %d %Y", "%m %d %y", "%m%d%Y"),
    "six digits, ym": ("%Y%m",),
    "six digits, my": ("%m%Y",),
    "six digits, ymd": ("%y%m%d",),
    "six digits, dmy": ("%d%m%y",),
    "six digits, mdy": ("%m%d%y",),
}
_DIGITS = re.compile(r"(\d++(?:(?:[/-]|\. ?|[年月])\d++(?!:)){0,2})[.日月]?(?:[ ,T]+(\d\d?:.*))?")
_LANGUAGES = ("de", "fr", "es", "it", "pt", "nl", "sv", "da", "ru")  # whose months are known
_YEARS = range(1700, 2200)
_CLOSER = 3  # how many times as close together the dates must lie, for that to place the year


def times_in(cells: Sequence[object], place: Place) -> np.ndarray:
    """Return numbers that are in the order of the dates, times or numbers."""
    texts = [str(cell).strip() for cell in cells]
    readings = {order: _leading_times(texts, order) for order in _FORMS}
    furthest = max(map(len, readings.values()))
    if furthest == len(texts):
        whole = {order: np.array(own) for order, own in readings.items() if len(own) == furthest}
        return _agreed(whole, texts, place)
    numbers = next((i for i, x in enumerate(cells) if math.isnan(number_in(x))), len(cells))
    if numbers == len(cells):
        return numbers_in(cells, place)
    row = max(furthest, numbers)
    raise FirthError(
        f"{place(row)}: {quote(cells[row])} is not a time like the others. Write each like "
        "2024-12-31 or 2024-12-31 23:59."
    )


def _agreed(readings: dict[str, np.ndarray], texts: list[str], place: Place) -> np.ndarray:
    """Days that are taken for years spread over decades. Nothing tells a day from a month."""
    closest = min(readings, key=lambda order: np.ptp(readings[order]))
    times = readings[closest]
    for order, other in readings.items():
        same_year = order.endswith("y") == closest.endswith("y")
        if not same_year and np.ptp(other) > _CLOSER * max(np.ptp(times), 365 * 86400):
            continue
        own, theirs = np.argsort(times, kind="stable"), np.argsort(other, kind="stable")
        if (own != theirs).any():
            row = int(own[(own != theirs).argmax()])
            raise FirthError(
                f"{place(row)}: in {quote(texts[row])}, the day or the "
                f"{'month' if same_year else 'year'} may come first. Write each date like "
                "2024-12-31."
            )
    return times


def _leading_times(texts: list[str], order: str) -> list[float]:
    """Read the texts as far as they are times in this order."""
    times = []
    with suppress(ValueError, OverflowError):
        for text in texts:
            if digits := _DIGITS.fullmatch(text):
                text = f"{_iso_date(digits[1], order)} {digits[2] or ''}".strip()
            elif not math.isnan(number_in(text)):
                break
            times.append(_timestamp(text))
    return times


@lru_cache(1 << 14)
def _iso_date(digits: str, order: str) -> str:
    parts = re.findall(r"\d+", digits)
    length = 6 if order.startswith("six") else 8
    if len(parts) == 1:
        if len(digits) not in (length - 1, length):  # a spreadsheet drops a leading zero
            raise ValueError(digits)
        parts = [digits.zfill(length)]
    for form in _FORMS[order]:
        with suppress(ValueError):
            if (date := datetime.strptime(" ".join(parts), form)).year in _YEARS:
                return date.date().isoformat()
    raise ValueError(digits)


@lru_cache(1 << 16)
def _timestamp(text: str) -> float:
    from dateutil import parser

    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        # What is left starts with its year or names its month, as 12-Feb-22 does.
        time = parser.parse(
            re.sub(r"[^\W\d]{2,}", lambda word: _english().get(word[0].lower(), word[0]), text),
            default=datetime(2000, 1, 1),
            dayfirst=not text[:4].isdecimal(),
            tzinfos=lambda _, offset: offset or 0,
        )
    return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()


@cache
def _english() -> dict[str, str]:
    """Give the English for other languages' months, and nothing for the "de" between them."""
    from babel.dates import get_month_names

    english = get_month_names("abbreviated", locale="en")
    return {"de": ""} | {
        name.lower().rstrip("."): english[month]
        for language in _LANGUAGES
        for width in ("abbreviated", "wide")
        for month, name in get_month_names(width, locale=language).items()
    }
