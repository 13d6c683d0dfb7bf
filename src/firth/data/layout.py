"""What the user has said about how to read some files."""

from dataclasses import dataclass, field

from firth.core.errors import FirthError, flag, quote
from firth.core.options import option

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "none": ""}


def is_more(role: str) -> bool:
    return role == "pair" or role.startswith(("text ", "field "))


@dataclass(frozen=True)
class Layout:
    """Columns are named, or numbered from 1. Whatever is `None` is worked out from the file."""

    text: str | None = option(None, "The column of text, by name or number from 1.")
    texts: tuple[str, ...] = option(
        (), "A column of text, by name or number from 1. Repeat it for several.", flags=("--text",)
    )
    fields: tuple[str, ...] = option(
        (),
        "A column of categories or numbers. Repeat it for several.",
        flags=("--field",),
        group="columns",
    )
    pair: tuple[str, ...] = option(
        (),
        "Two columns of text, whose relation is to be learned.",
        metavar="A B",
        arity=2,
        group="columns",
    )
    label: str | None = option(None, "The column of labels.")
    features: str | None = option(
        None, "Columns of symbols to use instead of text, as in 2-5.", group="columns"
    )
    id: str | None = option(None, "The column of ids.")
    group: str | None = option(
        None, "Keep rows that share this on one side of every split.", group="columns"
    )
    weight: str | None = option(None, "The column of sample weights.", group="columns")
    time: str | None = option(
        None, "A column of dates or times; the latest rows are held out.", group="columns"
    )
    label_separator: str | None = option(
        None, "What joins several labels in a cell; the usual ones are found.", group="files"
    )
    tag_names: str | None = option(
        None, "The names of tags that are numbered from 0, as in O,B-PER,I-PER.", group="files"
    )
    problem: str | None = option(
        None, "Which problem to read, in a folder of PAN12 files.", group="files"
    )
    encoding: str | None = option(None, "The file's encoding, if it is not UTF-8.", group="files")
    separator: str | None = option(
        None,
        "What separates cells: a character, tab or space; none for plain lines.",
        group="files",
    )
    sheet: str | None = option(
        None, "The sheet of a workbook, by name or number from 1.", group="files"
    )
    header: bool | None = option(None, "Whether a table has a header.", group="files")

    # These come from a model, not from the user.
    symbolic: bool | None = False  # whether rows are symbols and not text; None if either will do
    numeric: bool = False  # whether the labels are amounts, and not classes
    remembered: dict[str, str] = field(default_factory=dict)  # its own columns, used if present
    usual: dict[str, str] = field(default_factory=dict)  # its separator and so on, used if they fit

    def __post_init__(self) -> None:
        if self.pair and (self.texts or len(self.pair) != 2):
            raise FirthError(f"{flag('pair')} takes two columns, in place of {flag('text')}.")
        object.__setattr__(self, "texts", tuple(dict.fromkeys(self.texts)))
        if self.texts or self.pair:
            object.__setattr__(self, "text", (self.texts or self.pair)[0])

    @property
    def more(self) -> dict[str, str]:
        """The input columns after the first, by role: as stated, or as the model was trained."""
        stated = {f"text {i}": name for i, name in enumerate(self.texts[1:], 2)}
        stated |= dict(zip(["pair"], self.pair[1:], strict=False))
        stated |= {f"field {i}": name for i, name in enumerate(self.fields, 1)}
        return {role: name for role, name in self.remembered.items() if is_more(role)} | stated

    @property
    def names(self) -> list[str]:
        """Every column that was named."""
        names = [self.text, self.label, self.id, self.group, self.weight, self.features]
        names += [self.time, *self.more.values()]
        whole = list(filter(None, [*names, *self.remembered.values()]))
        return [*whole, *(part for name in whole if "," in name for part in name.split(","))]

    @property
    def delimiter(self) -> str | None:
        """The separator as a character; "" if each line is one cell."""
        character = self.separator and _SEPARATOR_NAMES.get(self.separator, self.separator)
        if character and (len(character) > 1 or character in '"\r\n'):
            raise FirthError(
                f"{quote(character)} cannot be a {flag('separator')}. Give a character, tab, space "
                "or none."
            )
        return character

    @property
    def may_be_symbolic(self) -> bool:
        return self.symbolic is not False or bool(self.features)

    @property
    def states_table(self) -> bool:
        """Whether what was said makes sense only of a table."""
        return bool(
            self.text or self.label or self.id or self.features or self.symbolic or self.header
        ) or bool(self.fields)
