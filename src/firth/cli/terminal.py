"""Writing to the terminal, where users' text must stay text. Results go to stdout."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from firth.core.errors import FirthError

# Controls, line separators, direction overrides, and bytes that were never valid text.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# A sign before a plain number, or by itself, starts no formula.
_FORMULA = re.compile(r"[\t\r]|\s*(?:[=@＝＠＋－]|[-+](?![\d.,]*(?:[eE][-+]?\d+)?\Z|[-+]+\Z))")


def safe(value: object) -> str:
    """On one line, with anything that a terminal would obey spelled out."""
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), str(value))


def inert(text: str) -> str:
    """For a file that may be opened in a spreadsheet: never a formula."""
    return "'" + text if _FORMULA.match(text) else text


def cell(value: object) -> str:
    """For tab-separated lines with no quoting, where a quote could hide a formula."""
    text = safe(value)
    return "'" + text if text.startswith('"') else inert(text)


def clipped(text: str, limit: int = 100) -> str:
    text = " ".join(text.split())
    return text if len(text) <= limit else text[: limit - 1] + "…"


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


def show(*lines: str) -> None:
    write(map(safe, lines))


def show_json(*values: Any) -> None:
    write(map(json.dumps, values))


def say(message: str) -> None:
    """Progress, a warning or an error."""
    print(safe(message), file=sys.stderr, flush=True)


def show_table(
    header: Sequence[str] | None, rows: Iterable[Sequence[object]], align: str = ""
) -> None:
    """Columns, left-aligned unless `align` has a > in their place. No cell is cut or wrapped."""
    from rich.cells import cell_len

    lines = [[safe(value) for value in row] for row in ([header] if header else []) + list(rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]

    def fitted(text: str, at: int) -> str:
        gap = " " * (widths[at] - cell_len(text))
        return gap + text if align[at : at + 1] == ">" else text + gap

    write("  ".join(fitted(text, at) for at, text in enumerate(line)).rstrip() for line in lines)


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def joined(label: Any) -> str:
    return "|".join(map(str, label)) if isinstance(label, list) else str(label)
