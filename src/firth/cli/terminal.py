"""Writing to the terminal, where users' text must stay text. Results go to stdout."""

import json
import sys
from collections.abc import Iterable

import click

from firth.core.errors import FirthError
from firth.job.blocks import Block, Marked, TextTable
from firth.job.escaping import safe


def write(lines: Iterable[str]) -> None:
    """Lines that are already safe."""
    text, encoding = "".join(f"{line}\n" for line in lines), sys.stdout.encoding or "utf-8"
    try:
        sys.stdout.write(text.encode(encoding, "backslashreplace").decode(encoding))
        sys.stdout.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise FirthError(f"Cannot write to standard output: {error.strerror}.") from None


def show_blocks(blocks: Iterable[Block]) -> None:
    for block in blocks:
        if isinstance(block, TextTable):
            write(_laid_out(block))
        elif isinstance(block, Marked):
            write("".join(_marked(*piece) for piece in block.pieces).split("\n"))
        else:
            write([safe(block)])


def show_json(*values: object) -> None:
    write(map(json.dumps, values))


def say(message: str) -> None:
    """Progress, a warning or an error."""
    print(safe(message), file=sys.stderr, flush=True)


def _laid_out(table: TextTable) -> Iterable[str]:
    """Align a table's columns. No cell is cut or wrapped."""
    from rich.cells import cell_len

    rows = [table.header, *table.rows] if table.header else table.rows
    lines = [list(map(safe, row)) for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]

    def fitted(text: str, at: int) -> str:
        gap = " " * (widths[at] - cell_len(text))
        return gap + text if table.align[at : at + 1] == ">" else text + gap

    return ("  ".join(fitted(text, at) for at, text in enumerate(line)).rstrip() for line in lines)


def _marked(text: str, strength: float) -> str:
    """Signs as well as colours, so that the marks survive a pipe."""
    text = "\n".join(map(safe, text.split("\n")))
    if abs(strength) < 0.2:
        return text
    sign, colour = ("+", "green") if strength > 0 else ("-", "red")
    text = f"[{sign}{text}]"
    return click.style(text, fg=colour, bold=abs(strength) > 0.6) if sys.stdout.isatty() else text
