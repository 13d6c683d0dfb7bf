"""The features of a column of categories or numbers."""

from collections import Counter
from dataclasses import dataclass
from typing import Self

import numpy as np

from firth.core.modelfile import State, checked, require
from firth.core.strings import offsets_of
from firth.data.numbers import LOCALES, locale_of, number_in
from firth.encode.rows import Rows
from firth.text.vocabulary import LEAST_ROWS, Vocabulary

_LENGTH = 0.5  # of a field's part of a row, where the text's has length 1
_STEPS, _MOST_CATEGORIES = 16, 50_000


@dataclass(frozen=True)
class Field:
    """A value that recurs has a column. A number also climbs a ramp between each two quantiles."""

    categories: Vocabulary
    quantiles: np.ndarray
    locale: str  # in which the column writes its numbers

    @classmethod
    def fit(cls, cells: list[str]) -> Self:
        counts = Counter(filter(None, map(category, cells)))
        locale = locale_of(cells)
        numbers = np.array([number_in(cell, locale) for cell in cells])
        numbers, quantiles = numbers[~np.isnan(numbers)], np.zeros(0)
        if len(numbers) > counts.total() / 2:
            # Rounded, since the least and the greatest are some row's own number.
            quantiles = np.quantile(numbers, np.linspace(0, 1, _STEPS + 1))
            step = 10 ** np.floor(np.log10(np.maximum(np.gradient(quantiles), 1e-9)) - 1)
            quantiles = np.unique(np.round(quantiles / step) * step)
        least = max(2, len(cells) // 100) if len(quantiles) > _STEPS else 2
        common = {name: n for name, n in counts.most_common(_MOST_CATEGORIES) if n >= least}
        rare = np.array([n < LEAST_ROWS for n in common.values()], bool)
        return cls(Vocabulary.of(common, rare), quantiles, locale)

    def rows(self, cells: list[str]) -> Rows:
        ids = self.categories.find(map(category, cells)).astype(np.int32)
        values = np.full(np.count_nonzero(ids >= 0), _LENGTH, np.float32)
        rows = Rows(offsets_of(ids >= 0), ids[ids >= 0], values, len(self.categories))
        if len(self.quantiles) < 2:
            return rows
        numbers = np.array([number_in(cell, self.locale) for cell in cells])
        return rows.beside(ramps(numbers, self.quantiles, 2 * _LENGTH))

    def state(self) -> State:
        own = {"quantiles": self.quantiles, "locale": self.locale}
        return own | {"categories": self.categories.state()}

    @classmethod
    def restore(cls, state: State) -> Self:
        quantiles = checked(state["quantiles"], np.float64, None)
        locale = state.get("locale", LOCALES[0])
        require(locale in LOCALES, "a field has an unknown locale")
        return cls(Vocabulary.restore(state["categories"]), quantiles, locale)


def category(cell: str) -> str:
    return cell.strip().casefold().removesuffix(".0")


def ramps(numbers: np.ndarray, knots: np.ndarray, length: float) -> Rows:
    """Make columns whose weighted sum can be any line that bends at the knots. NaN has none."""
    shares = np.clip((numbers[:, None] - knots[:-1]) / np.diff(knots), 0, 1)
    return Rows.of(np.nan_to_num(2 * shares - 1) * length / len(knots) ** 0.5)
