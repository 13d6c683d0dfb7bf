"""What the user has said about how to read some files."""

from dataclasses import dataclass, field

from firth.core.errors import FirthError, flag, quote
from firth.core.options import option

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "none": ""}


@dataclass(frozen=True)
class Layout:
    """Columns are named, or numbered from 1. Whatever is `None` is worked out from the file."""

    text: str | None = option(None, "The column of text, by name or number from 1.")
    label: str | None = option(None, "The column of labels.")
    features: str | None = option(None, "Columns of symbols to use instead of text, as in 2-5.")
    id: str | None = option(None, "The column of ids.")
    group: str | None = option(None, "Keep rows that share this on one side of every split.")
    weight: str | None = option(None, "The column of sample weights.")
    label_separator: str | None = option(
        None, "What joins several labels in a cell; the usual ones are found."
    )
    tag_names: str | None = option(
        None, "The names of tags that are numbered from 0, as in O,B-PER,I-PER."
    )
    problem: str | None = option(None, "Which problem to read, in a folder of PAN12 files.")
    encoding: str | None = option(None, "The file's encoding, if it is not UTF-8.")
    separator: str | None = option(
        None, "What separates cells: a character, tab or space; none for plain lines."
    )
    sheet: str | None = option(None, "The sheet of a workbook, by name or number from 1.")
    header: bool | None = option(None, "Whether a table has a header.")

    # These two come from a model, not from the user.
    symbolic: bool | None = False  # whether rows are symbols and not text; None if either will do
    remembered: dict[str, str] = field(default_factory=dict)  # its own columns, used if present

    @property
    def names(self) -> list[str]:
        """Every column that was named."""
        names = [self.text, self.label, self.id, self.group, self.weight, self.features]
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
        )
