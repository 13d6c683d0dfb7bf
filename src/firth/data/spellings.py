"""Which spellings of a label are one class."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from decimal import Decimal
from functools import lru_cache
from itertools import chain
from statistics import median

from firth.data.names import is_number

Label = str | int | float | bool

_NUMBER = re.compile(r"[-+]?(0|[1-9]\d{0,25})(([.,]\d{0,2}|\.\d{3,30})([eE][-+]\d\d)?)?", re.ASCII)
_INDICATORS: dict[Decimal | str | int, bool] = dict.fromkeys([1, "true", "yes", "y", "x"], True)
_INDICATORS |= dict.fromkeys([0, "false", "no", "n"], False)
_TAG_LENGTH = 2


def class_key(label: Label) -> Decimal | str:
    """Return what spellings of one class share: `1.0` is `1`, but `007` and `1.10` are names."""
    name = " ".join(unicodedata.normalize("NFKC", str(label)).casefold().split())
    number = _number(name)
    return number if number is not None and _is_on_scale(number) else name


def indicator(cell: object) -> bool | None:
    """Return what a 0 or a 1 says, however it is spelled; None for anything else."""
    return _indicator(str(cell))


def classes_of(rows: Iterable[Sequence[Label]]) -> list[list[Label]]:
    """List the spellings of each class, with the one that stands for it first."""
    rows = list(rows)
    counts = Counter(chain.from_iterable(rows))
    numeric = all(map(is_number, counts))
    groups = defaultdict(list)
    for label in sorted(counts, key=lambda x: (len(str(x)) if numeric else -counts[x], repr(x))):
        # Among names, 1 and 1.0 are names too.
        groups[class_key(label) if numeric or not is_number(label) else label].append(label)
    classes = list(groups.values())
    if len(classes) < len(counts) and (
        _are_codes(counts) if numeric else _case_matters(rows, counts, classes)
    ):
        return [[label] for same in classes for label in same]
    return classes


@lru_cache(maxsize=64)
def _indicator(cell: str) -> bool | None:
    return _INDICATORS.get(class_key(cell))


def _number(name: str) -> Decimal | None:
    return Decimal(name.replace(",", ".")) if _NUMBER.fullmatch(name) else None


def _is_on_scale(number: Decimal) -> bool:
    """Say whether it is a whole number, a half or a quarter, as counts and ratings are."""
    return number.as_integer_ratio()[1] in (1, 2, 4)


def _are_codes(labels: Collection[Label]) -> bool:
    """Numbers are codes, like a book's sections, if 1.1 and 1.10 or the like are both there."""
    numbers = Counter(filter(None, (_number(str(label)) for label in labels)))
    twice = any(count > 1 and number != int(number) for number, count in numbers.items())
    return twice and not all(map(_is_on_scale, numbers))


def _case_matters(
    rows: list[Sequence[Label]], counts: Counter[Label], classes: list[list[Label]]
) -> bool:
    """It does if a row has two spellings, or if the labels are tags with two in steady use."""
    if any(len(set(row)) > len(set(map(class_key, row))) for row in rows if len(row) > 1):
        return True
    tags = median(len(str(same[0])) for same in classes) <= _TAG_LENGTH
    steady = any(
        indicator(same[0]) is None and counts[same[1]] >= max(2, counts[same[0]] / 5)
        for same in classes
        if len(same) > 1
    )
    return tags and steady
