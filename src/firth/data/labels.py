"""Labels as files spell them: one in a cell, or several in any of the usual ways."""

import re
import sys
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain

from firth.core.errors import FirthError, flag, listing, quote, warn
from firth.data.cells import parsed
from firth.data.spellings import Label, classes_of
from firth.data.table import Cell, as_string

RowLabels = Label | list[Label] | None

_SEPARATORS = (*"|\n;,#+/&、，；", "::", " ")


def symbol(cell: Cell) -> str:
    """Composed and decomposed accents look the same, so they are. Repeats share one string."""
    return sys.intern(unicodedata.normalize("NFC", as_string(cell).strip()))


def positions(rows: Sequence[Sequence[Label]]) -> list[list[int]] | None:
    """Find the places of the ones, if the rows are lists of 0 and 1 with a place for each label."""
    others = [item for row in rows for item in row if item not in (0, 1, "0", "1")]
    lengths = set(map(len, rows))
    if others and len(lengths) == 1 and max(lengths) > 1 and _are_scores(rows, others):
        raise FirthError(
            f"The labels are lists with a place for each label, and one has {quote(others[0])}. "
            "Give 0 or 1 there."
        )
    if others or not rows:
        return None
    ones = [[i for i, item in enumerate(row) if item in (1, "1")] for row in rows]
    if len(lengths) > 1 and max(lengths) > 2:
        raise FirthError(
            f"The labels are lists of 0 and 1, from {min(lengths)} to {max(lengths)} long. Give "
            "each list a place for every label; or for a tag on each word, train a tagger."
        )
    # [0, 1] in every row is more likely the labels 0 and 1.
    pairs = lengths == {2} and {*map(tuple, ones)} != {(1,)}
    return ones if pairs or max(lengths) > 2 else None


def _are_scores(rows: Sequence[Sequence[Label]], others: list[Label]) -> bool:
    """A list of labels has no fractions, and names none twice."""
    if any(isinstance(item, float) and 0 < item < 1 for item in others):
        return True
    repeats = sum(len(set(row)) < len(row) for row in rows)
    return 2 * repeats > len(rows) and 2 * len(others) < sum(map(len, rows))


def decoded(cells: list[Cell], column: str, names: list[str] | None) -> list[Cell]:
    """Replace the numbers that stand for classes by their names, and -1 by no label."""
    if names:
        known = dict(enumerate(names)) | {-1: None}
        # A list of 0 and 1 is not described by names, so this one is a list of classes.
        return [
            [known.get(x, x) for x in cell if type(x) is int] if isinstance(cell, list)
            else known.get(cell, cell) if type(cell) is int else cell
            for cell in cells
        ]  # fmt: skip
    if all(isinstance(cell, dict) and len(cell) == 1 for cell in cells):
        pairs = {(key, str(value)) for cell in cells for key, value in cell.items()}
        if 1 < len(pairs) == len(dict(pairs)) == len({value for _, value in pairs}):
            return [next(iter(cell)) for cell in cells]  # each name comes with its own number
    if column in ("label", "labels"):
        # Hugging Face numbers classes from 0. With no 2, -1 may as well be the negative class.
        values = {as_string(cell).strip() for cell in cells} - {""}
        if len(values) > 3 and values == set(map(str, range(-1, len(values) - 1))):
            return [None if as_string(cell).strip() == "-1" else cell for cell in cells]
    return cells


def label_in(cell: Cell) -> RowLabels:
    """Raises a `FirthError` without a place, which the caller knows."""
    if isinstance(cell, str):
        return symbol(cell) or None
    if isinstance(cell, dict):
        chosen = cell.get("choices")  # Label Studio's
        if chosen is None and all(isinstance(score, int | float) for score in cell.values()):
            if not all(0 <= score <= 1 for score in cell.values()):
                raise FirthError(f"the scores in {quote(cell)} are not from 0 to 1. Give 0 or 1.")
            chosen = [name for name, score in cell.items() if score >= 0.5]  # spaCy's
        if isinstance(chosen, list):
            return label_in(chosen[0] if len(chosen) == 1 else chosen)
    elif not isinstance(cell, list):
        return None if cell != cell else cell
    elif not any(isinstance(item, list | dict) for item in cell):
        return [label for label in map(label_in, cell) if not isinstance(label, list | None)]
    raise FirthError(
        f"the label {quote(cell)} is not a string, a number or a list of them. Check "
        f"{flag('label')}; or for spans of words, train a tagger."
    )


def tidied(
    labels: list[RowLabels], separator: str | None, name: str
) -> tuple[list[RowLabels], str | None]:
    """Split joined labels into lists, and give each class one spelling.

    Also return what joined them.
    """
    strings = {label for label in labels if isinstance(label, str)}
    with _in_file(name):
        lists = {} if separator == "" else _lists_in(strings)
    if separator is None and not lists:
        separator = _separator(strings, name)
    if separator and not lists:
        lists = {s: [part.strip() for part in s.split(separator) if part.strip()] for s in strings}
    if lists:
        labels = [lists.get(label, label) if isinstance(label, str) else label for label in labels]
    several = bool(separator) or any(isinstance(label, list) for label in labels)
    rows = [row if isinstance(row, list) else [row] for row in labels if row is not None]
    with _in_file(name):
        given: Sequence[Sequence[Label]] = (several and positions(rows)) or rows
    same = _respellings(given, name)
    if not (several or same):
        return labels, None
    respelled = ([same.get((type(label), label), label) for label in row] for row in given)
    cells = (row if several else row[0] for row in respelled)
    return [None if label is None else next(cells) for label in labels], separator


@contextmanager
def _in_file(name: str) -> Iterator[None]:
    try:
        yield
    except FirthError as error:
        raise FirthError(f"{name}: {error}") from None


def _lists_in(strings: set[str]) -> dict[str, RowLabels]:
    values = {string: parsed(string) for string in strings}
    if all(re.fullmatch(r"[01]([ ,;]+[01]){2,}", string) for string in strings):
        values = {string: re.findall("[01]", string) for string in strings}
    elif all(s[0] + s[-1] == "<>" for s in strings) and any("><" in s for s in strings):
        values = {string: string[1:-1].split("><") for string in strings}  # Stack Exchange's
    elif all(s[0] + s[-1] in ("[]", "{}") for s in strings) and any("," in s for s in strings):
        # Spark and PostgreSQL put no quotes around the items.
        values = {s: s[1:-1].split(",") if v == s else v for s, v in values.items()}
    return {string: label_in(value) for string, value in values.items() if value != string}


def _separator(labels: set[str], name: str) -> str | None:
    """A bar joins labels if the parts recur. Any other mark, if they also stand alone."""
    for mark in _SEPARATORS:
        ended = all(label.endswith(mark) for label in labels)
        parts = {s: [p.strip() for p in s.removesuffix(mark * ended).split(mark)] for s in labels}
        singles = {split[0] for split in parts.values() if len(split) == 1}
        joined = sorted(label for label, split in parts.items() if len(split) > 1)
        if mark != "|":  # C# is one label, and 1,5 is one number
            joined = [s for s in joined if all(parts[s]) and not re.fullmatch(r"\d+,[05]", s)]
        every = [part for label in labels for part in parts[label]]
        if not joined or len(set(every)) == len(every):
            continue
        alone = [label for label in joined if singles.issuperset(parts[label])]
        if mark == "|" or len(alone) >= max(2, len(joined) / 2):
            warn(
                f"{name}: took labels such as {quote((alone or joined)[0])} as several, joined by "
                f"{mark!r}. If each is one label, give {flag('label_separator', '')}."
            )
            return mark
        firsts, others = {parts[s][0] for s in joined}, {p for s in joined for p in parts[s][1:]}
        if mark != " " and (alone or (mark in ";,#" and (firsts | singles) & others)):
            warn(
                f"{name}: took {quote((alone or joined)[0])} as one label. If it is several, give "
                f"{flag('label_separator', mark)}."
            )
    return None


def _respellings(rows: Sequence[Sequence[Label]], name: str) -> dict[tuple[type, Label], Label]:
    """Choose one spelling for labels such as 1 in JSON and "1" in CSV, or Billing and billing."""
    labels = {(type(label), label) for label in chain.from_iterable(rows)}
    if len({kind for kind, _ in labels}) == 1 and next(iter(labels))[0] is not str:
        return {}
    classes = classes_of([list(map(as_string, row)) for row in rows])
    if merged := [" = ".join(map(str, same)) for same in classes if len(same) > 1]:
        warn(f"{name}: took each of these as one class, however it is spelled: {listing(merged)}.")
    similar = defaultdict(list)
    for label in sorted(str(same[0]) for same in classes):
        similar[re.sub(r"(\.\d+?)0+$", r"\1", label.casefold().rstrip("."))].append(label)
    if alike := [" / ".join(same) for same in similar.values() if len(same) > 1]:
        warn(f"{name}: these labels look alike, and are kept apart: {listing(alike)}.")
    chosen = {spelling: same[0] for same in classes for spelling in same}
    return {key: new for key in labels if (new := chosen[as_string(key[1])]) != key[1]}
