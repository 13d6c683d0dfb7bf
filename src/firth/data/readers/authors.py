"""Collections of documents, and the layouts that say who wrote each."""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path, PurePosixPath

from firth.core.errors import FirthError, counted, flag, listing, quote, warn
from firth.data import tables
from firth.data.dataset import Dataset
from firth.data.documents.reading import files_in
from firth.data.examples import read_examples
from firth.data.io import files
from firth.data.io.decoding import read_text
from firth.data.io.files import File, NotTextError, PathLike
from firth.data.layout import Layout
from firth.data.readers.manuscripts import (
    Document,
    read_document,
    warn_of_guesses,
    without_boilerplate,
)

Authors = dict[File, str | None]

_PAN12 = re.compile(r"12(?P<problem>[A-Z])(?:train(?P<author>[A-Z])|test)\d+")
_PAN12_ANSWER = re.compile(r"^file (\w+) = (\w+)", re.MULTILINE)
_PAN12_TRAINING = {"B": "A", "D": "C", "J": "I"}  # an open problem borrows a closed one's
_NOTES = re.compile(r"readme|licen[cs]e|ground-truth|~\$.*", re.IGNORECASE)  # and Word's locks
_LAYOUTS = (
    "Give a folder for each author, files named Author_Title.txt, or a table with columns of "
    "text and author."
)


def read_documents(source: Dataset, problem: str | None = None) -> list[Document]:
    """A document for each file, whether named or in a folder, and for each row of a table."""
    documents, problem = [], (problem or source.layout.problem or "").upper() or None
    for path in source.paths:
        if _is_table(path):
            documents += _rows(path, source.layout, authors=False)
            continue
        with files_in(path) as members:
            tests = [f for f in members if problem and _stem(f).startswith(f"12{problem}test")]
            documents += _read(dict.fromkeys(_without_notes(tests or members)), source.layout)
    if not documents:
        raise FirthError(f"{source} holds no documents. Give txt, docx or PDF files.")
    warn_of_guesses(documents)
    return without_boilerplate(documents)


def read_authored(
    source: Dataset,
    problem: str | None = None,
    *,
    tested: Sequence[str] = (),
    lenient: bool = False,
) -> list[Document]:
    """Documents with their authors.

    To test a model, give its authors as `tested`: of a PAN12 `problem`, the test texts are then
    read, and not the training texts. If `lenient`, a file that names no author has its own.
    """
    documents, named, layout = [], [], source.layout
    problem = (problem or layout.problem or "").upper() or None
    with ExitStack() as stack:
        for path in source.paths:
            if _is_table(path) or (layout.states_table and Path(path).is_file()):
                documents += _rows(path, layout, authors=None if lenient else True)
                continue
            members = _without_notes(stack.enter_context(files_in(path)))
            if authors := _by_folder(members, path):
                documents += _read(authors, layout)
            elif (
                members
                and (only := Path(members[0].name).parent.name) in tested
                and members[0].inside
            ):
                documents += _read(dict.fromkeys(members, only), layout)
            elif len(source.paths) > 1 and Path(path).is_dir():  # each author's folder in turn
                documents += _read(dict.fromkeys(members, Path(path).resolve().name), layout)
            else:
                named += members
        documents += _read(_by_name(named, problem, bool(tested), lenient), layout)
    if not documents:
        raise FirthError(f"{source} holds no documents. {_LAYOUTS}")
    warn_of_guesses(documents)
    documents = without_boilerplate(documents)
    return [replace(d, author=d.name) if d.author is None else d for d in documents]


def pan12_problem(names: Sequence[PathLike]) -> str | None:
    """The PAN12 problem that some files belong to, if their names agree on one."""
    letters = {match["problem"] for n in names if (match := _PAN12.fullmatch(Path(n).stem))}
    return letters.pop() if len(letters) == 1 else None


def _is_table(path: PathLike) -> bool:
    if not Path(path).is_dir():
        return files.is_named_table(path) or files.suffix(path) == ".arff"
    with files.contents(path) as members:
        return bool(tables.parts_of(members, files.name_of(path)))


def _stem(file: File) -> str:
    return Path(file.name).name.partition(".")[0]


def _without_notes(members: list[File]) -> list[File]:
    return [file for file in members if not (file.inside and _NOTES.fullmatch(_stem(file)))]


def _rows(path: PathLike, layout: Layout, *, authors: bool | None) -> list[Document]:
    layout = replace(layout, remembered={"label": "author"} | layout.remembered, label_separator="")
    table = read_examples([path], layout, labels=authors)
    table = table.labelled() if authors else table
    documents = []
    for i, (text, author) in enumerate(zip(table.texts, table.labels, strict=True)):
        if isinstance(author, list):
            raise FirthError(f"{table.place(i)} has several authors, {quote(author)}. Give one.")
        extras = {role: table.extras[role][i] for role in ("id", "group") if role in table.extras}
        documents.append(Document.of(table.place(i), text, author=author, **extras))
    return documents


def _by_folder(members: list[File], top: PathLike) -> Authors:
    """Name each file's author, if the files are in two or more folders, perhaps in another."""
    homes = {file: PurePosixPath(file.inside).parts[:-1] for file in members}
    for depth in range(max(map(len, homes.values()), default=0)):
        names: Authors = {file: own[depth] for file, own in homes.items() if len(own) > depth}
        if len(distinct := set(names.values())) < 2:
            continue
        if sorted(re.sub(r".*(train|test)$", r"\1", str(n)) for n in distinct) == ["test", "train"]:
            if any(_PAN12.fullmatch(_stem(file)) for file in names):
                break
            raise FirthError(f"{top} holds train and test, not authors. Give one of the two.")
        _left_out([file for file in members if file not in names], "in no author's folder")
        return names
    return {}


def _by_name(members: list[File], problem: str | None, tests: bool, lenient: bool) -> Authors:
    if any(_PAN12.fullmatch(_stem(file)) for file in members):
        return _pan12(members, problem, tests)
    parts = {file: Path(file.name).name.partition("_") for file in members}
    names: Authors = {
        file: author for file, (author, _, title) in parts.items() if author and title
    }
    if lenient:  # essay_1 and essay_2 say nothing of their authors
        return {file: names.get(file) if len(set(names.values())) > 1 else None for file in members}
    rest = [file for file in members if file not in names]
    if len(rest) > len(names):
        raise FirthError(f"Cannot tell who wrote {_few(rest)}. {_LAYOUTS}")
    _left_out(rest, "not named like Author_Title.txt")
    return names


def _pan12(members: list[File], problem: str | None, tests: bool) -> Authors:
    matches = {file: match for file in members if (match := _PAN12.fullmatch(_stem(file)))}
    matches = {
        f: match for f, match in matches.items() if bool(match["author"]) != tests
    } or matches
    letters = sorted({match["problem"] for match in matches.values()})
    if problem and problem not in letters:
        problem = _PAN12_TRAINING.get(problem, problem)
    if problem not in letters and (problem or len(letters) > 1):
        raise FirthError(
            f"{Path(next(iter(matches)).name).parent} holds the PAN12 problems "
            f"{listing(letters, 26)}. Choose one with {flag('problem')}."
        )
    matches = {f: match for f, match in matches.items() if problem in (None, match["problem"])}
    if all(match["author"] for match in matches.values()):
        return {file: match["author"] for file, match in matches.items()}
    truth = Path(next(iter(matches)).name).with_name("ground-truth.txt")
    answers = dict(_PAN12_ANSWER.findall(read_text(truth)))
    if missing := [file for file in matches if _stem(file) not in answers]:
        raise FirthError(f"{truth} gives no author for {_few(missing)}. Check {flag('problem')}.")
    return {file: answers[_stem(file)] for file in matches}


def _read(authors: Authors, layout: Layout) -> list[Document]:
    documents, others = [], []
    for file, author in authors.items():
        try:
            if files.is_named_table(file.name):
                raise NotTextError(f"{file.name} is a table. Give it by itself.")
            documents.append(replace(read_document(file, layout.encoding), author=author))
        except NotTextError:
            if not file.inside:
                raise
            others.append(file)
    _left_out(others, "not txt, docx or PDF")
    return documents


def _left_out(members: list[File], reason: str) -> None:
    if members:
        warn(f"Left out {counted(len(members), 'file')} {reason}: {_few(members)}.")


def _few(members: list[File]) -> str:
    return files.few([file.name for file in members])
