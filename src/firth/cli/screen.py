"""Results as a table that fits the terminal."""

import shutil

from firth.cli import terminal
from firth.data.table import FOLDER
from firth.job.escaping import safe
from firth.job.results import Batch, Cells, cell_text

_NARROWEST = 8  # that a column of the input is cut to


class Screen:
    """A table that is written as its rows come.

    Its columns widen when they must, and never narrow.
    """

    def __init__(self) -> None:
        self._widths: dict[str, int] = {}

    def write(self, batch: Batch, answers: Cells) -> None:
        from rich.cells import cell_len, set_cell_size

        carried = batch.carried(answers)
        if batch.table.format == FOLDER:
            carried = batch.named("path")
        room = shutil.get_terminal_size().columns
        cells = {name: [_shown(cell) for cell in column] for name, column in answers.items()}
        cells |= {name: [_shown(cell, room) for cell in column] for name, column in carried.items()}
        widths = {
            name: max(self._widths.get(name, 0), *map(cell_len, [_shown(name), *column]))
            for name, column in cells.items()
        }
        # Answers are never cut. The input's widest column gives way first.
        while sum(widths.values()) + 2 * len(widths) - 2 > room:
            widest = max(carried, key=widths.__getitem__)
            if widths[widest] <= _NARROWEST:
                break
            widths[widest] -= 1

        def fitted(text: str, width: int) -> str:
            if cell_len(text) > width:
                return set_cell_size(text, width - 1) + "…"
            return set_cell_size(text, width)

        rows = list(zip(*cells.values(), strict=True))
        if widths.keys() != self._widths.keys():
            rows.insert(0, tuple(map(_shown, cells)))
        self._widths = widths
        terminal.write("  ".join(map(fitted, row, widths.values())).rstrip() for row in rows)


def _shown(cell: object, room: int | None = None) -> str:
    if isinstance(cell, float) and room is None:
        return f"{cell:.4f}"
    text = cell_text(cell)
    return safe(text if room is None else " ".join(text[: 4 * room].split()))
