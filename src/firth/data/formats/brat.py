"""brat's standoff files: each text, and beside it a .ann file with the offsets of its spans."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from firth.core.errors import FirthError, counted, quote, warn
from firth.data.io import files
from firth.data.io.decoding import Text, split_lines
from firth.data.io.files import File, PathLike
from firth.data.table import Record, Table

FORMAT = "brat"

_SPAN = re.compile(r"T[^\t ]*[\t ](\S+) (\d+ \d+(?:;\d+ \d+)*)(?:[\t ](.*))?")


def matches(path: PathLike) -> bool:
    """Whether it is one of a pair of such files, or a folder or an archive that holds some."""
    if files.is_pipe(path):
        return False
    if Path(path).suffix in (".ann", ".txt"):
        return Path(path).suffix == ".ann" or Path(path).with_suffix(".ann").is_file()
    with files.contents(path) as members:
        return any(file.inside.endswith(".ann") for file in members)


def parse(paths: Sequence[PathLike], encoding: str | None) -> Table:
    """Make a row of each document. One with no span is taken to be not annotated yet."""
    with ExitStack() as stack:
        every = (
            file
            for path in _with_partners(paths)
            for file in stack.enter_context(files.contents(path))
        )
        members = {file.name: file for file in every}
        for name in members:
            if name.endswith(".ann") and f"{name[:-4]}.txt" not in members:
                raise FirthError(f"{name} has no {Path(name).stem}.txt beside it. Put that there.")
        rows, bare = [], []
        for name in (name for name in members if name.endswith(".txt")):
            annotations = members.get(f"{name[:-4]}.ann")
            text = _read(members[name], encoding)
            if spans := annotations and list(_spans(annotations, text, encoding)):
                rows.append([text, spans, name])
            else:
                bare.append(name)
    whole = files.few(list(map(files.name_of, paths)))
    if not rows:
        raise FirthError(f"The .ann files of {whole} have no spans. Annotate some first.")
    if bare:
        warn(f"Left out {counted(len(bare), 'text')} with no spans: {files.few(bare)}.")
    numbers = list(range(1, len(rows) + 1))
    return Table(whole, FORMAT, ["text", "spans", "path"], rows, numbers, unit="document")


def _with_partners(paths: Sequence[PathLike]) -> Iterator[PathLike]:
    for path in paths:
        yield path
        if (own := Path(path)).suffix in (".ann", ".txt"):
            partner = str(path)[:-4] + (".txt" if own.suffix == ".ann" else ".ann")
            yield from [partner] * Path(partner).is_file()


def _read(file: File, encoding: str | None) -> str:
    with file.open() as opened:
        return Text(opened, encoding).whole()


def _spans(file: File, text: str, encoding: str | None) -> Iterator[Record]:
    """Pass over relations, events and notes. The parts of a span join if only space parts them."""
    for number, line in enumerate(split_lines(_read(file, encoding)), 1):
        if not re.match(r"T\d", line):
            continue
        if not (span := _SPAN.fullmatch(line)):
            raise FirthError(
                f"{file.name}, line {number:,} is {quote(line)}. Write a span as brat does: T1, a "
                "tab, PER 0 4, a tab and its text."
            )
        parts: list[list[int]] = []
        for start, end in sorted(tuple(map(int, part.split())) for part in span[2].split(";")):
            if parts and not text[parts[-1][1] : start].strip():
                parts[-1][1] = end
            else:
                parts.append([start, end])
        covered = span[3] if len(parts) == 1 else None
        yield from ({"start": a, "end": b, "label": span[1], "text": covered} for a, b in parts)
