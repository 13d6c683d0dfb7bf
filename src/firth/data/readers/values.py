"""Numbers and times, as spreadsheets write them."""

import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from email.utils import parsedate_to_datetime
from functools import cache
from numbers import Real

import numpy as np

from firth.core.errors import FirthError, quote
from firth.data.readers.texts import is_missing

Place = Callable[[int], str]  # where a row is, for a message

_TRIMMINGS = re.compile(r"[$€£¥%\s']")
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}((,\d{3})+\.\d*|(,\d{3}){2,})")
_EITHER = re.compile(r"-?[1-9]\d{0,2},\d{3}")
_DECIMAL_COMMA = re.compile(r"-?(\d*|[1-9]\d{0,2}(\.\d{3})+),\d+")
_DATE = re.compile(
    r"(\d{1,4})([./-])(\d\d?)\2(\d{1,4})\.?"
    r"(?:[ ,T]+(\d\d?):(\d\d)(?::(\d\d)(?:\.\d+)?)?\s*(?:([ap])\.?m\.?)?)?",
    re.I,
)
_ORDERS = "ymd", "dmy", "mdy"
_WITH_MONTH_NAMES = "%d %b %Y", "%b %d %Y", "%d %B %Y", "%B %d %Y", "%d %b %y"


def number_in(cell: object, *, decimal_comma: bool = False) -> float:
    """NaN if it is none. `decimal_comma` settles `1,234`."""
    if isinstance(cell, str):
        text = _TRIMMINGS.sub("", cell).replace("−", "-")
        if _THOUSANDS.fullmatch(text) or (_EITHER.fullmatch(text) and not decimal_comma):
            text = text.replace(",", "")
        elif _DECIMAL_COMMA.fullmatch(text):
            text = text.replace(".", "").replace(",", ".")
        with suppress(ValueError):
            cell = float(text)
    return float(cell) if isinstance(cell, Real) and math.isfinite(cell) else math.nan


def numbers_in(cells: Sequence[object], place: Place) -> np.ndarray:
    """NaN for each that is missing. Whatever else is not a number is an error."""
    texts = {i: _TRIMMINGS.sub("", cell) for i, cell in enumerate(cells) if isinstance(cell, str)}
    unsure = [i for i, text in texts.items() if _EITHER.fullmatch(text)]
    commas = any(_DECIMAL_COMMA.fullmatch(t) and not _EITHER.fullmatch(t) for t in texts.values())
    if (
        unsure
        and not commas
        and not any("." in t or _THOUSANDS.fullmatch(t) for t in texts.values())
    ):
        raise FirthError(
            f"{place(unsure[0])}: the comma in {quote(cells[unsure[0]])} may mark thousands or "
            "decimals. Write numbers like 1234.5."
        )
    numbers = np.array([number_in(cell, decimal_comma=commas) for cell in cells], float)
    for i in np.flatnonzero(np.isnan(numbers)).tolist():
        if not (
            is_missing(cells[i]) or texts.get(i, "?").lower() in ("", "na", "n/a", "nan", "null")
        ):
            raise FirthError(f"{place(i)}: {quote(cells[i])} is not a number. Write it like 3.5.")
    return numbers


def times_in(cells: Sequence[object], place: Place) -> np.ndarray:
    """Numbers in the order of the dates, times or numbers. One way must read the whole column."""
    readings, furthest = {}, 0
    for order in _ORDERS:
        read, times = cache(lambda cell, order=order: _time_in(cell, order)), []
        with suppress(ValueError, TypeError, OverflowError):
            for cell in cells:
                times.append(read(cell))
            readings[order] = np.array(times)
        furthest = max(furthest, len(times))
    if not readings:
        raise FirthError(
            f"{place(furthest)}: {quote(cells[furthest])} is not a time like those before it. "
            "Write each like 2024-12-31 or 2024-12-31 23:59."
        )
    first, *others = readings.values()
    for other in others:
        if (differ := np.argsort(first, kind="stable") != np.argsort(other, kind="stable")).any():
            row = int(np.argsort(first, kind="stable")[differ.argmax()])
            raise FirthError(
                f"{place(row)}: in {quote(cells[row])}, the day or the month may come first. Write "
                "each date like 2024-12-31."
            )
    return first


def _time_in(cell: object, order: str) -> float:
    if not math.isnan(number := number_in(cell)):
        return number
    if isinstance(cell, date | np.datetime64):
        cell = str(cell)
    if not isinstance(cell, str):
        raise TypeError
    time = _datetime_in(cell.strip(), order)
    return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()


def _datetime_in(text: str, order: str) -> datetime:
    with suppress(ValueError):
        return datetime.fromisoformat(text.removesuffix(" UTC"))
    if match := _DATE.fullmatch(text):
        parts = dict(zip("ymd" if len(match[1]) == 4 else order, match.group(1, 3, 4), strict=True))
        if order == "ymd" and len(match[1]) < 4:
            raise ValueError
        year, month, day = (int(parts[key]) for key in "ymd")
        hour, minute, second = (int(part or 0) for part in match.group(5, 6, 7))
        if half := match[8]:
            hour = hour % 12 + 12 * (half.lower() == "p")
        if year < 100:
            year += 2000 if year < 69 else 1900
        return datetime(year, month, day, hour, minute, second)
    plain = " ".join(re.split(r"[-/, ]+", text))
    for form in (day + time for day in _WITH_MONTH_NAMES for time in ("", " %H:%M", " %I:%M %p")):
        with suppress(ValueError):
            return datetime.strptime(plain, form)
    return parsedate_to_datetime(text)
