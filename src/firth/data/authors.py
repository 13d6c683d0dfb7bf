"""Collections of documents, and the layouts that say who wrote each."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from firth.core.errors import FirthError, counted, listing, quote, warn
from firth.data import files, tables
from firth.data.dataset import Layout, read_dataset
from firth.data.files import PathLike
from firth.data.manuscripts import Document, is_manuscript, read_document
from firth.data.texts import Files, is_declared_table

_PAN12 = re.compile(r"12(?P<problem>[A-Z])(?:train(?P<author>[A-Z])|test)\d+")
_PAN12_ANSWER = re.compile(r"^file (\w+) = (\w+)", re.MULTILINE)
_PAN12_TRAINING = {"B": "A", "D": "C", "J": "I"}  # an open problem borrows a closed one's
_NOTES = re.compile(r"(readme|licen[cs]e|ground-truth)(\.\w+)?|~\$.*", re.IGNORECASE)
_LAYOUTS = (
    "Give a folder for each author, files named Author_Title.txt, or a table with columns of "
    "text and author."
)


def read_documents(source: Files, problem: str | None = None) -> list[Document]:
    """A document for each file, whether named or in a folder, and for each row of a table."""
    found = []
    for path in source.paths:
        if _is_table(path, source.layout):
            found += _rows(path, source.layout, authors=False)
        elif _is_collection(path):
            members = _members(path)
            tests = [p for p in members if problem and p.stem.startswith(f"12{problem}test")]
            found += _read(dict.fromkeys(tests or members), source.layout)
        else:
            found.append(read_document(path, source.layout.encoding))
    if not found:
        raise FirthError(f"{source} holds no documents. Give txt, docx or PDF files.")
    return found


def read_authored(
    source: Files, problem: str | None = None, *, tests: bool = False, lenient: bool = False
) -> list[Document]:
    """Documents with their authors.

    Of a PAN12 `problem`, these are the training texts, or the `tests`. If `lenient`, a file that
    names no author is taken to have one of its own.
    """
    found, named = [], []
    for path in source.paths:
        if _is_table(path, source.layout):
            found += _rows(path, source.layout, authors=None if lenient else True)
        elif _is_collection(path):
            authors = _by_folder(path) or _by_name(_members(path), problem, tests, lenient)
            found += _read(authors, source.layout)
        else:
            with files.opened(path):  # a missing file is a better complaint than its name
                named.append(Path(path))
    found += _read(_by_name(named, problem, tests, lenient), source.layout) if named else []
    if not found:
        raise FirthError(f"{source} holds no documents. {_LAYOUTS}")
    return [replace(d, author=d.name) if lenient and d.author is None else d for d in found]


def pan12_problem(paths: Sequence[PathLike]) -> str | None:
    """The PAN12 problem that some files belong to, if their names agree on one."""
    letters = {found["problem"] for p in paths if (found := _PAN12.fullmatch(Path(p).stem))}
    return letters.pop() if len(letters) == 1 else None


def _is_table(path: PathLike, layout: Layout) -> bool:
    if Path(path).is_dir() or is_manuscript(path):
        return False
    if files.suffix(path) == ".txt":  # flags about columns may be meant for another argument
        return bool(layout.label) and tables.looks_like_table(files.start_of(path), layout.dialect)
    return is_declared_table(path, layout)


def _is_collection(path: PathLike) -> bool:
    return not is_manuscript(path) and files.expand([path]) != [path]


def _rows(path: PathLike, layout: Layout, *, authors: bool | None) -> list[Document]:
    layout = replace(layout, remembered={"label": "author"} | layout.remembered)
    table = read_dataset([path], layout, labels=authors)
    table = table.labelled() if authors else table
    documents = []
    for i, (text, author) in enumerate(zip(table.texts, table.labels, strict=True)):
        if isinstance(author, list):
            raise FirthError(f"{table.place(i)} has several authors, {quote(author)}. Give one.")
        extras = {role: table.extras[role][i] for role in ("id", "group") if role in table.extras}
        documents.append(Document.of(table.place(i), text, author=author, **extras))
    return documents


def _members(folder: PathLike) -> list[Path]:
    return [path for path in map(Path, files.expand([folder])) if not _NOTES.fullmatch(path.name)]


def _by_folder(folder: PathLike) -> dict[Path, str | None]:
    """Each file's author, if they are in two or more folders; perhaps all inside another."""
    parts = {path: path.relative_to(folder).parts for path in _members(folder)}
    for depth in range(max(map(len, parts.values()), default=0)):
        names = {path: own[depth] for path, own in parts.items() if len(own) > depth + 1}
        if set(names.values()) == {"train", "test"}:
            if any(_PAN12.fullmatch(path.stem) for path in names):
                break
            raise FirthError(f"{folder} holds train and test, not authors. Give one of the two.")
        if len(set(names.values())) > 1:
            _left_out([path for path in parts if path not in names], "in no author's folder")
            return dict(names)
    return {}


def _by_name(
    paths: list[Path], problem: str | None, tests: bool, lenient: bool
) -> dict[Path, str | None]:
    if any(_PAN12.fullmatch(path.stem) for path in paths):
        return _pan12(paths, problem, tests)
    names = {path: path.stem.partition("_")[0] for path in paths if path.stem.find("_") > 0}
    if lenient and len(set(names.values())) < 2:  # essay_1, essay_2 and so on
        return dict.fromkeys(paths)
    if lenient:
        return {path: names.get(path) for path in paths}
    rest = [path for path in paths if path not in names]
    if len(rest) > len(names):
        raise FirthError(f"Cannot tell who wrote {listing(map(str, rest), 3)}. {_LAYOUTS}")
    _left_out(rest, "not named like Author_Title.txt")
    return dict(names)


def _pan12(paths: list[Path], problem: str | None, tests: bool) -> dict[Path, str | None]:
    matches = {path: found for path in paths if (found := _PAN12.fullmatch(path.stem))}
    wanted = {path: found for path, found in matches.items() if bool(found["author"]) != tests}
    matches = wanted or matches
    letters = sorted({found["problem"] for found in matches.values()})
    if problem and problem not in letters:
        problem = _PAN12_TRAINING.get(problem, problem)
    if problem not in letters and (problem or len(letters) > 1):
        raise FirthError(
            f"{paths[0].parent} holds the PAN12 problems {listing(letters, 26)}. Choose one with "
            "--problem."
        )
    chosen = {p: found for p, found in matches.items() if problem in (None, found["problem"])}
    if all(found["author"] for found in chosen.values()):
        return {path: found["author"] for path, found in chosen.items()}
    truth = next(iter(chosen)).with_name("ground-truth.txt")
    answers = dict(_PAN12_ANSWER.findall(files.read_text(truth)))
    if missing := [path.stem for path in chosen if path.stem not in answers]:
        raise FirthError(f"{truth} gives no author for {listing(missing)}. Check --problem.")
    return {path: answers[path.stem] for path in chosen}


def _read(authors: dict[Path, str | None], layout: Layout) -> list[Document]:
    documents, others = [], []
    for path, author in authors.items():
        try:
            if files.suffix(path) in tables.SUFFIXES:
                raise files.NotTextError
            documents.append(replace(read_document(path, layout.encoding), author=author))
        except files.NotTextError:
            others.append(path)
    _left_out(others, "not txt, docx or PDF")
    return documents


def _left_out(paths: list[Path], reason: str) -> None:
    if paths:
        warn(f"Left out {counted(len(paths), 'file')} {reason}: {', '.join(map(str, paths[:5]))}.")
