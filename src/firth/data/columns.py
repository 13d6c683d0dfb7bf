"""Which column of a table is what: as the user says, by its name, or by what is in it."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate

from firth.core.errors import FirthError, flag, listing, quote, warn
from firth.data.formats import label_studio
from firth.data.layout import Layout, is_more
from firth.data.names import LABEL_ORDER, TEXT_ORDER, WORD_ORDER, canonical
from firth.data.spellings import indicator
from firth.data.table import FOLDER, Cell, Table, as_string

# Letters that white space follows; or two characters of a script without spaces.
_WORD = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff]{2}|[^\W\d_]\S*(?:\s|$)")


@dataclass(frozen=True)
class Columns:
    """The places of a table's columns, by their roles."""

    text: int | None
    features: list[int]  # if there is no text
    label: int | None
    extras: dict[str, int]  # id, path, group and weight
    indicators: list[int] = field(default_factory=list)  # of 0 and 1, one for each label
    more: dict[str, int] = field(default_factory=dict)  # inputs after the text, as `Layout.more`
    further_labels: list[int] = field(default_factory=list)  # that have the label column's name


class NoLabelsError(FirthError):
    """No column can be told to hold the labels."""


def find_columns(table: Table, layout: Layout, labels: bool | None) -> Columns:
    """Labels are required, not looked for, or with `labels=None`, found if there are some."""
    extras = {
        role: require(table, name, role)
        for role in ("id", "group", "weight", "time")
        if (name := getattr(layout, role))
    }
    indicators, more = _named_indicators(table, layout), _input_columns(table, layout)
    places = [] if indicators else _label_places(table, layout)
    label, further = next(iter(places), None), places[1:]
    if "id" not in extras and (own := _remembered(table, layout, "id")) is not None:
        extras["id"] = own
    free = _free(table, [label, *further, *indicators, *extras.values(), *more.values()])
    names = [canonical(name) for name in table.header or ()]
    for role in ("id", "path") if table.format == FOLDER else ("id",):
        if role in names or f" {role}" in names:  # BEIR's and MongoDB's is `_id`
            extras.setdefault(role, names.index(role if role in names else f" {role}"))
    if not (indicators or more) and _is_symbolic(table, layout, free):
        columns = Columns(None, *_symbolic_columns(table, layout, free, label, labels), extras)
    else:
        text = more.pop("text") if "text" in more else _text_column(table, layout, free)
        rest = [i for i in free if i != text]
        if label is not None and labels and not (layout.label or layout.remembered):
            _warn_of_indicators(table, label, rest)
        elif label is None and not indicators and labels is not False:
            rest = [i for i in rest if i != extras.get("id")] or rest
            chosen = _label_columns(table, rest, required=bool(labels))
            label, indicators = (chosen[0], []) if len(chosen) == 1 else (None, chosen)
        columns = Columns(text, [], label, extras, indicators, more, further)
        if len({text, *more.values()}) <= len(more):
            raise FirthError(f"{table.name}: a column is named twice as an input. Name each once.")
    both = {columns.label, *indicators} & {columns.text, *columns.features, *more.values()} - {None}
    if both and labels is not False:
        raise FirthError(
            f"{table.name}: column {quote(table.column_name(both.pop() or 0))} cannot be both the "
            f"input and the label. Give {flag('label')} another."
        )
    return columns


def _label_places(table: Table, layout: Layout) -> list[int]:
    """Find the label's column by its name. Jira repeats the name, for each label of a row."""
    answers = label_studio.answer_columns(table.header or [])
    usual = LABEL_ORDER if answers is None else answers
    names = [layout.label] if layout.label else [layout.remembered.get("label", "0"), *usual]
    if len(places := next(filter(None, (find_all(table, name) for name in names)), [])) > 1:
        return places
    label = _named(table, layout, "label", usual)
    return [] if label is None else [label]


def _input_columns(table: Table, layout: Layout) -> dict[str, int]:
    """Find the input columns by role, if there are several."""
    wanted = [name for role, name in layout.remembered.items() if role == "text" or is_more(role)]
    if layout.remembered and len(layout.more) != sum(map(is_more, layout.remembered)):
        raise FirthError(f"The model reads only {listing(wanted, 20)}. Name no more than it does.")
    found, first = {}, layout.text or layout.remembered.get("text")
    for role, name in (({"text": first} if first and layout.more else {}) | layout.more).items():
        if layout.remembered.get(role) == name and find(table, name) is None:
            raise FirthError(
                f"The model reads the columns {listing(wanted, 20)}, and {table.name} has no "
                f"{quote(name)}. Give a table with those, or name others with "
                f"{flag(role.split()[0])}."
            )
        found[role] = require(table, name, role.split()[0])
    return found


def possible_labels(table: Table, layout: Layout, columns: Columns) -> list[int]:
    """The columns of labels; or if no name tells them, all that are left whose values repeat."""
    if layout.label:
        return columns.indicators or _label_places(table, layout)
    used = [columns.text, *columns.more.values(), *columns.extras.values()]
    rest = [i for i in range(table.width) if i not in used]
    named = [i for i in rest if canonical(table.column_name(i)) in LABEL_ORDER]
    if named or columns.label is not None or len(rest) == 1:
        return named or (rest if columns.label is None else [columns.label])
    return [i for i in rest if len(set(map(str, table.column(i)))) < len(table.rows)]


def unused_texts(table: Table, columns: Columns) -> list[str]:
    """The names of columns that hold text, and have no role."""
    used = [columns.text, columns.label, *columns.more.values(), *columns.extras.values()]
    rest = [i for i in range(table.width) if i not in used] if columns.text is not None else []
    return [table.column_name(i) for i in rest if holds_text([r[i] for r in table.rows[:1000]])]


def holds_text(cells: Sequence[Cell]) -> bool:
    """Whether they are of several words, and mostly differ. Dates and names of things are not."""
    filled = [cell for cell in cells if isinstance(cell, str) and cell.strip()]
    words = sum(len(_WORD.findall(cell[:500])) for cell in filled)
    return words > 2.2 * len(filled) and len(set(filled)) > min(len(filled) / 3, 20)


def find_text(table: Table, layout: Layout, taken: int) -> int:
    return _text_column(table, layout, _free(table, [taken]))


def check_named(table: Table, layout: Layout) -> None:
    _input_columns(table, layout)
    for role in ("text", "id", "group", "weight", "time"):
        if name := getattr(layout, role):
            require(table, name, role)
    if layout.label and not _named_indicators(table, layout):
        _label_places(table, layout)


def find_all(table: Table, name: str) -> list[int]:
    """Find the columns of a name, exact or in any case; or the column of a number."""
    header = table.header or []
    for cells, wanted in ((header, name), (list(map(canonical, header)), canonical(name))):
        if wanted in cells:
            return [i for i, cell in enumerate(cells) if cell == wanted]
    return [int(name) - 1] if name.isdecimal() and 1 <= int(name) <= table.width else []


def find(table: Table, name: str) -> int | None:
    if len(places := find_all(table, name)) > 1:
        raise FirthError(
            f"{table.name} has {len(places)} columns called {quote(name)}. Choose one by its "
            "number, counting from 1."
        )
    return places[0] if places else None


def require(table: Table, name: str, role: str) -> int:
    if (index := find(table, name)) is None:
        raise FirthError(
            f"{table.name} has no column {quote(name)}. Give {flag(role)} one of "
            f"{listing(map(table.column_name, range(table.width)), 20)}."
        )
    return index


def named_column(
    table: Table, names: Sequence[str], taken: Iterable[int | None] = ()
) -> int | None:
    """The first of these names that a column has, alone or as in `data.text`."""
    header = table.header or ()
    nested = [own for name in names for own in header if canonical(own).endswith(f".{name}")]
    repeated = {name for name, n in Counter(map(canonical, header)).items() if n > 1}
    # Jira has a Comment for each comment, and none of them is the text.
    others = len(header) - sum(canonical(own) in repeated for own in header) > 1
    wanted = (name for name in (*names, *nested) if not (others and name in repeated))
    indices = (find(table, name) for name in wanted)
    return next((index for index in indices if index not in (None, *taken)), None)


def _named(table: Table, layout: Layout, role: str, usual: Sequence[str]) -> int | None:
    """The column for a role: as stated, as the model was trained, or by a usual name."""
    if stated := getattr(layout, role):
        return require(table, stated, role)
    other = layout.label if role == "text" else layout.text
    stated_names = (other, layout.group, layout.weight, layout.time, *layout.more.values())
    taken = {i for name in stated_names if name for i in find_all(table, name)}
    own = _remembered(table, layout, role, taken)
    return named_column(table, usual, taken) if own is None else own


def _remembered(
    table: Table, layout: Layout, role: str, taken: Iterable[int | None] = ()
) -> int | None:
    """The column that had this role in training. A number holds only in a table of that shape."""
    name, shape = layout.remembered.get(role), layout.remembered.get("cells")
    if name is None or (name.isdecimal() and (table.header or shape != str(table.width))):
        return None
    return named_column(table, [name], taken)


def _names_in(chosen: str) -> list[str]:
    """Expand a list of columns such as "verb,noun" or "2-5"."""
    names: list[str] = []
    for part in chosen.split(","):
        span = re.fullmatch(r"\s*(\d{1,6})-(\d{1,6})\s*", part)
        names += map(str, range(int(span[1]), int(span[2]) + 1)) if span else [part.strip()]
    return names


def _named_indicators(table: Table, layout: Layout) -> list[int]:
    """Find the columns of 0 and 1, if the label is named as several columns."""
    chosen = layout.label or layout.remembered.get("label", "")
    if len(names := _names_in(chosen)) < 2 or find(table, chosen) is not None:
        return []
    if not layout.label and any(find(table, name) is None for name in names):
        return []
    return [require(table, name, "label") for name in names]


def _free(table: Table, taken: Sequence[int | None]) -> list[int]:
    """The columns that are left; without the empty ones and those of objects, if any remain."""

    def is_plain(index: int) -> bool:
        cell: Cell = next(
            (row[index] for row in table.rows if row[index] not in ("", None, [])), {}
        )
        return not isinstance(cell[0] if isinstance(cell, list) else cell, dict | list)

    free = [i for i in range(table.width) if i not in taken]
    return list(filter(is_plain, free)) or free


def _words_per_cell(table: Table, index: int) -> float:
    cells = [as_string(row[index]) for row in table.rows[:1000]]
    # Long cells count as text even without spaces, as in Chinese.
    return sum(
        max(len(cell.split()), len(cell.encode(errors="replace")) / 20) for cell in cells
    ) / len(cells)


def _text_column(table: Table, layout: Layout, free: list[int]) -> int:
    named = _named(table, layout, "text", WORD_ORDER if table.verbatim else TEXT_ORDER)
    if named is not None:
        return named
    if not free:
        raise FirthError(f"{table.name} has no column of text. Name one with {flag('text')}.")

    def wordiness(index: int) -> float:
        cells = [as_string(row[index])[:2000] for row in table.rows[:1000]]
        letters = sum(len(re.sub(r"[\d\W]+", " ", cell).strip()) for cell in cells)
        return letters * math.sqrt(len(set(cells)))

    best, *others = sorted(free, key=wordiness, reverse=True)
    if (
        others
        and wordiness(others[0]) > wordiness(best) / 3
        and _words_per_cell(table, others[0]) > 2
    ):
        warn(
            f"{table.name}: took column {quote(table.column_name(best))} as the text, not "
            f"{quote(table.column_name(others[0]))}. If that is wrong, give {flag('text')}."
        )
    return best


def _label_columns(table: Table, free: list[int], *, required: bool) -> list[int]:
    """The only one whose values repeat; or if those are all of 0 and 1, one for each label."""
    values = {i: Counter(map(str, table.column(i))) for i in free}
    repeating = [i for i in free if 2 <= len(values[i]) <= max(2, 0.6 * len(table.rows))]
    # A few other values are then named as faults, with their rows.
    binary = [i for i in free if _is_binary(values[i], strays=len(table.rows) // 20 * required)]
    candidates = free if len(free) == 1 and required else repeating
    if len(candidates) > 1 and set(candidates) <= set(binary):
        names = listing(map(table.column_name, binary))
        warn(
            f"{table.name}: took the columns {names} as labels. For just one, give {flag('label')}."
        )
        return binary
    if len(candidates) == 1 or not required:
        return candidates if len(candidates) == 1 else []
    if not free:
        raise NoLabelsError(
            f"{table.name} has one column, such as {quote(table.rows[0][0])}, and so no labels. "
            f"Give a table with a text and a label in each row, or name its {flag('separator')}."
        )
    several = ""
    if len(binary) > 1:
        example = flag("label", ",".join(map(table.column_name, binary)))
        several = f"; or for a column of 0 and 1 for each label, {example}"
    raise NoLabelsError(
        f"Cannot tell which column of {table.name} holds the labels. Give {flag('label')} one of "
        f"{listing(map(table.column_name, candidates or free), 20)}{several}."
    )


def _is_binary(values: Counter[str], strays: int = 0) -> bool:
    others = (n for v, n in values.items() if v not in ("", "None") and indicator(v) is None)
    return all(total <= strays for total in accumulate(others))


def _warn_of_indicators(table: Table, label: int, rest: list[int]) -> None:
    """Warn if the label is one of several columns of 0 and 1, which just happens to have a usual
    name.
    """
    if canonical(table.column_name(label)) in ("label", "labels", "class", "target"):
        return
    values = {i: Counter(str(row[i]) for row in table.rows[:1000]) for i in sorted([label, *rest])}
    binary = [i for i, counts in values.items() if len(counts) > 1 and _is_binary(counts)]
    if label in binary and len(binary) > 1:
        every = flag("label", ",".join(map(table.column_name, binary)))
        warn(
            f"{table.name}: took only column {quote(table.column_name(label))} as the label. For "
            f"every column of 0 and 1, give {every}."
        )


def _is_symbolic(table: Table, layout: Layout, free: list[int]) -> bool:
    if layout.features or layout.symbolic is not None:
        return bool(layout.features or layout.symbolic)
    has_text = _named(table, layout, "text", TEXT_ORDER) is not None
    several = len(free) >= 2 and table.width >= 3
    return several and not has_text and all(_words_per_cell(table, i) < 2 for i in free)


def _symbolic_columns(
    table: Table, layout: Layout, free: list[int], label: int | None, labels: bool | None
) -> tuple[list[int], int | None]:
    """The feature columns and the label column, which as in TiMBL is the last by default."""
    chosen = layout.features or layout.remembered.get("features")
    if chosen is None:
        return (free[:-1], free[-1]) if label is None else (free, label)
    names = _names_in(chosen)
    by_number = not table.header or all(name.isdecimal() for name in names)
    if not layout.features and by_number and table.width == len(names) + bool(labels):
        inputs = list(range(len(names)))  # the file has just the columns that the model needs
    else:
        inputs = [require(table, name, "features") for name in names]
    rest = [i for i in free if i not in inputs]
    if label is None and labels and not rest:
        raise FirthError(f"{table.name} has no column left for labels. Check {flag('features')}.")
    return inputs, rest[-1] if label is None and rest else label
