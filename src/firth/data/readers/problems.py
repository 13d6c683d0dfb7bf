"""Verification problems, as PAN lays them out: a folder for each, or lines of `pairs.jsonl`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path

from firth.core.errors import FirthError, counted, listing, quote, warn
from firth.data import tables
from firth.data.cells import parsed
from firth.data.dataset import Dataset
from firth.data.io import files
from firth.data.io.decoding import read_text, split_lines
from firth.data.io.files import File, PathLike
from firth.data.layout import Layout
from firth.data.readers.manuscripts import (
    Document,
    read_document,
    warn_of_guesses,
    without_boilerplate,
)
from firth.data.table import Cell

ANSWERS = dict.fromkeys(["y", "true", "1", "1.0", "same"], True)
ANSWERS |= dict.fromkeys(["n", "false", "0", "0.0", "different"], False)


@dataclass(frozen=True)
class Problem:
    id: str
    known: tuple[Document, ...]
    questioned: Document
    same: bool | None = None


def holds_problems(path: PathLike) -> bool:
    if Path(path).is_dir():
        return any(
            any(Path(path).glob(p))
            for p in ("pairs.jsonl", "unknown.*", "*/unknown.*", "*/*/unknown.*")
        )
    run = tables.first_run(path, Layout(), tables.TABLES) if files.is_named_table(path) else None
    return bool(run and "pair" in (run.header or ()))


def read_problems(source: Dataset, *, truth: bool = False) -> list[Problem]:
    """Read verification problems.

    With `truth`, read the answers too, from among the paths or beside them.
    """
    encoding = source.layout.encoding
    keys = [p for p in source.paths if Path(p).is_file() and "truth" in Path(p).name.lower()]
    problems: list[Problem] = []
    for path in (p for p in source.paths if p not in keys):
        if Path(path).is_dir() and (Path(path) / "pairs.jsonl").is_file():
            path = Path(path) / "pairs.jsonl"
        read = list((_folders if Path(path).is_dir() else _pairs)(path, encoding))
        problems += _answered(read, keys or [_truth_beside(path)], encoding) if truth else read
    if not problems:
        raise FirthError(f"{source} holds no problems. Give PAN14 folders or a pairs.jsonl.")
    documents = [d for problem in problems for d in (*problem.known, problem.questioned)]
    warn_of_guesses(documents)
    bare = iter(without_boilerplate(documents))
    return [
        replace(p, known=tuple(islice(bare, len(p.known))), questioned=next(bare)) for p in problems
    ]


def _folders(top: PathLike, encoding: str | None) -> Iterator[Problem]:
    folders: dict[Path, dict[str, list[File]]] = defaultdict(lambda: {"known": [], "unknown": []})
    with files.contents(top) as members:
        for file in members:
            for role in ("known", "unknown"):
                if Path(file.name).name.lower().startswith(role):
                    folders[Path(file.name).parent][role].append(file)
        if len({folder.parent for folder in folders}) > 1:
            raise FirthError(
                f"{top} holds several sets of problems. Give one, such as {min(folders).parent}."
            )
        for folder, roles in folders.items():
            if not roles["known"] or len(roles["unknown"]) != 1:
                raise FirthError(
                    f"{folder} is not a whole problem. It needs one unknown.txt, and at least "
                    "known01.txt."
                )
            *known, unknown = (read_document(f, encoding) for f in chain(*roles.values()))
            yield Problem(folder.resolve().name, tuple(known), unknown)


def _records(path: PathLike, field: str, encoding: str | None) -> Iterator[tuple[str, str, Cell]]:
    """The place, the id and one field of each line of a JSON Lines file."""
    table, seen = tables.read_table(path, Layout(encoding=encoding)), set()
    if not {"id", field} <= set(table.header or ()):
        raise FirthError(
            f'{table.name} is not in the PAN format, where each line has "id" and "{field}". '
            "To compare two documents, run `firth verify KNOWN QUESTIONED`."
        )
    for number, row in zip(table.numbers, table.rows, strict=True):
        record = dict(zip(table.header or (), row, strict=True))
        place, name = f"{table.name}, line {number:,}", str(record["id"])
        if record["id"] is None or name in seen:
            raise FirthError(
                f"{place}: the id {quote(record['id'])} is missing or repeated. Mend it."
            )
        seen.add(name)
        yield place, name, parsed(record[field])


def _pairs(path: PathLike, encoding: str | None) -> Iterator[Problem]:
    for place, name, pair in _records(path, "pair", encoding):
        if not isinstance(pair, list) or [type(text) for text in pair] != [str, str]:
            raise FirthError(f'{place}: "pair" is {quote(pair)}. Give a list of two texts.')
        known, questioned = (Document.of(f"{name}, text {i + 1}", pair[i]) for i in range(2))
        yield Problem(name, (known,), questioned)


def _truth_beside(path: PathLike) -> Path:
    path = Path(path)
    places = [path / "truth.txt", path.parent / "truth.txt"]
    if not path.is_dir():
        places = [path.with_name("truth.jsonl"), path.with_name(f"{path.stem}-truth.jsonl")]
    for place in places:
        if place.is_file():
            return place
    raise FirthError(f"There is no {places[0]}, so the answers are not known. Add it.")


def _truth(path: PathLike, encoding: str | None) -> Iterator[tuple[str, bool]]:
    rows: Iterable[tuple[str, str, Cell]] = _records(path, "same", encoding)
    if files.suffix(path) == ".txt":
        lines = enumerate(map(str.split, split_lines(read_text(path, encoding))), 1)
        rows = ((f"{path}, line {n:,}", " ".join(row[:-1]), row[-1]) for n, row in lines if row)
    for place, name, answer in rows:
        if str(answer).lower() not in ANSWERS:
            raise FirthError(f"{place}: the answer is {quote(answer)}. Write Y, N, true or false.")
        yield name, ANSWERS[str(answer).lower()]


def _answered(problems: list[Problem], keys: list[PathLike], encoding: str | None) -> list[Problem]:
    answers = dict(item for key in keys for item in _truth(key, encoding))
    if missing := [problem.id for problem in problems if problem.id not in answers]:
        raise FirthError(f"{keys[0]} has no answer for {listing(missing)}. Add one for each.")
    if len(problems) > 1 and (unused := len(answers) - len(problems)) > 0:
        warn(f"{keys[0]} also answers {counted(unused, 'problem')} that the data does not hold.")
    return [replace(problem, same=answers[problem.id]) for problem in problems]
