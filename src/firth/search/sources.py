"""Reading documents for an index: files and folders, the rows of tables, or Python values."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from firth.core import progress
from firth.core.errors import FirthError, MissingExtraError, counted, flag, listing, quote, warn
from firth.core.model import Roles
from firth.core.modelfile import kind_in
from firth.data import tables
from firth.data.cells import is_missing
from firth.data.columns import Columns, find_columns, unused_texts
from firth.data.dataset import Dataset, as_dataset
from firth.data.documents import reading
from firth.data.documents.sections import Section
from firth.data.examples import examples
from firth.data.io import files
from firth.data.io.files import File, PathLike
from firth.data.layout import Layout
from firth.data.readers.texts import as_rows, as_texts
from firth.data.roles import document_runs, folder_name, found_roles, id_of
from firth.data.table import Table
from firth.job.results import Batch, rows_of

# Beside web pages, these are parts of the site and not documents.
_SITE_SUFFIXES = {".css", ".js", ".mjs", ".map", ".svg", ".json", ".xml", ".inv"}
_SITE_FOLDERS = {"_sources", "_static", "node_modules"}
_MOST_NAMED = 20


@dataclass
class Incoming:
    """Documents as they were read. Each list has an item for each, but `ids` may be empty."""

    texts: list[str] = field(default_factory=list)
    ids: list[str] = field(default_factory=list)
    columns: list[str] = field(default_factory=list)  # as JSON objects
    places: list[str] = field(default_factory=list)  # where each id was found, if in a file
    sections: dict[int, list[Section]] = field(default_factory=dict)  # of those that have them
    digests: dict[int, int] = field(default_factory=dict)  # of those that are files
    roles: Roles = field(default_factory=dict)
    # The ids of files that are still there, but are unchanged or cannot be read now.
    untouched: set[str] = field(default_factory=set)
    file_paths: list[PathLike] = field(default_factory=list)  # the sources of files
    has_rows: bool = False  # whether any source was a table or a list


def read(source: Any, ids: Any, roles: Roles, known: Mapping[str, int]) -> Incoming:
    """Read documents for an index that has these `roles`.

    `known` has its ids, each with the digest of a file that need not be read again, or 0.
    """
    if data := as_dataset(source):
        found = _of_files(data, roles, known)
    elif len(header := list(map(str, getattr(source, "columns", ())))) > 1 and len(source):
        rows = [[None if is_missing(x) else x for x in row] for row in as_rows(source, "rows")]
        rows = json.loads(json.dumps(rows, default=str))
        table = Table("The frame", "", header, rows, list(range(1, len(rows) + 1)))
        _add_rows(found := Incoming(), table, find_columns(table, Layout(), labels=False))
    else:
        named = isinstance(source, Mapping)
        texts = as_texts(list(source.values()) if named else source)
        found = Incoming(texts, list(map(as_id, source)) if named else [], [""] * len(texts))
        found.has_rows = True
    if ids is not None:
        found.ids, found.places = list(map(as_id, as_rows(ids, "ids"))), []
        if len(found.ids) != len(found.texts):
            sizes = counted(len(found.texts), "text"), counted(len(found.ids), "id")
            raise FirthError("There are {} and {}.".format(*sizes))
    if 0 < len(found.ids) < len(found.texts):
        raise FirthError(f"Only some of {data} have ids. Give each a column for {flag('id')}.")
    if len(set(found.ids)) < len(found.ids) or "" in found.ids:
        _refuse_ids(found.ids, found.places)
    return found


def as_id(value: object) -> str:
    """Spell a value as an id. A column with a gap has 7.0 for 7."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if is_missing(value) else str(value).strip()


def beir_part(path: PathLike, name: str) -> PathLike:
    """Find a file of a folder that is laid out as BEIR's are. Any other path stays as it is."""
    laid_out = all(os.path.isfile(Path(path, f"{x}.jsonl")) for x in ("corpus", "queries"))  # noqa: PTH113
    return Path(path, name) if laid_out else path


def _of_files(data: Dataset, roles: Roles, known: Mapping[str, int]) -> Incoming:
    found, layout = Incoming(), data.layout
    paths = [beir_part(path, "corpus.jsonl") for path in data.paths]
    stated = layout.states_table or layout.separator is not None
    marked = [x for x in paths if (not stated or files.is_folder(x)) and _holds_documents(x)]
    if marked and (layout.texts not in ((), ("text",)) or layout.id not in (None, "id", "path")):
        raise FirthError(
            f"Each file of {marked[0]} is one text, with no columns. Leave out {flag('text')} and "
            f"{flag('id')}, or give a table."
        )
    if (marked or "folder" in roles) and not stated:  # then a plain file is one document too
        marked += [x for x in paths if not (files.is_named_table(x) or files.is_pipe(x))]
    # Ids are relative to one folder; or with several, or none, they are the paths as given.
    root = "" if layout.id == "path" else roles.get("folder", folder_name(paths))
    faults: list[str] = []
    for path in paths:
        if path in marked:
            found.roles = found.roles or {"folder": root}
            faults += _add_files(found, path, root, known, layout.encoding)
            continue
        for table, columns in document_runs([path], layout, roles, known):
            found.roles = found.roles or found_roles([path], table, columns)
            _add_rows(found, table, columns)
    if faults and not (found.texts or any(id in known for id in found.untouched)):
        raise FirthError(faults[0])
    for fault in faults[:_MOST_NAMED]:
        warn(f"Left out a file. {fault}")
    if len(faults) > _MOST_NAMED:
        warn(f"Left out {counted(len(faults), 'file')} in all.")
    return found


def _holds_documents(path: PathLike) -> bool:
    if files.is_pipe(path) or (files.is_named_table(path) and not files.is_folder(path)):
        return False
    if files.suffix(path) in reading.SUFFIXES or files.head(path).startswith(b"%PDF-"):
        return True
    with files.contents(path) as members:
        if tables.parts_of(members, files.name_of(path)):
            return False
        typed = files.suffix(members[0].name) in reading.SUFFIXES
        return files.is_folder(path) or typed or tables.are_documents(members)


def _add_files(
    found: Incoming, path: PathLike, root: str, known: Mapping[str, int], encoding: str | None
) -> list[str]:
    """Add each file as a document, and return what is wrong with those that cannot be read."""
    faults, binary = [], []
    found.file_paths.append(path)
    with reading.files_in(path) as members:
        chosen = _documents_among(members, path)
        with progress.task("reading", len(chosen), "files") as advance:
            for file, inside in chosen:
                advance(1)
                found.untouched.add(id := id_of(file.name, inside, root, known))
                try:
                    content = reading.content_of(file)
                    if (digest := reading.digest_of(content)) == known.get(id):
                        continue
                    sections = reading.sections_of(content, file.name, encoding)
                except files.NotTextError:
                    binary += [] if kind_in(Path(file.name)) else [file.name]  # as the index is
                    continue
                except MissingExtraError:
                    raise
                except FirthError as error:
                    faults.append(str(error))
                    continue
                found.untouched.remove(id)
                found.sections[at := len(found.texts)], found.digests[at] = sections, digest
                folder = PurePosixPath(id if root else inside).parts[:-1]
                columns = {"label": folder[0] if folder else None, "path": file.name}
                found.texts.append("".join(section.text for section in sections))
                found.columns.append(json.dumps(columns, ensure_ascii=False))
                found.ids.append(id)
                found.places.append(file.name)
    if binary:
        warn(f"Left out {counted(len(binary), 'file')}, not text: {files.few(binary)}.")
    return faults


def _documents_among(members: list[File], path: PathLike) -> list[tuple[File, str]]:
    """Pair each file that is a document with its path inside the folder or archive."""
    if any(files.suffix(file.name) in reading.HTML for file in members):
        parts = {
            file.name
            for file in members
            if files.suffix(file.name) in _SITE_SUFFIXES
            or not _SITE_FOLDERS.isdisjoint(file.inside.split("/"))
        }
        members = [file for file in members if file.name not in parts]
        if parts:
            progress.note(
                f"Left out the site's styles, scripts and data: {files.few(sorted(parts))}."
            )
    if named := [file.name for file in members if files.is_named_table(file.name)]:
        warn(f"A table in a folder is one document, as {named[0]} is. For its rows, give it alone.")
    # An archive usually holds the folder itself, which is no part of an id.
    nested = [os.path.dirname(file.inside) for file in members if "/" in file.inside]  # noqa: PTH120
    top = "" if files.is_folder(path) or not nested else f"{os.path.commonpath(nested)}/"
    visible = (
        file for file in members if not Path(file.name).name.startswith("~$")
    )  # Word's locks
    return [(file, file.inside.removeprefix(top) or Path(file.name).name) for file in visible]


def _add_rows(found: Incoming, table: Table, columns: Columns) -> None:
    header = table.header or []
    # BEIR's titles are part of its documents, and SQuAD's questions are not.
    titled = header[:3] == ["_id", "title", "text"] and columns.text == 2 and not columns.more
    if not (found.has_rows or titled) and (unused := unused_texts(table, columns)):
        progress.note(
            f"Kept, but not searched: {listing(unused)}. To search several columns, name each "
            f"with {flag('text')}."
        )
    part = examples(table, columns, labels=False)
    texts = part.texts
    if titled:
        rows = enumerate(zip(texts, table.column(1), strict=True), len(found.texts))
        found.sections |= {at: [Section(text, as_id(title))] for at, (text, title) in rows}
    found.texts += texts
    found.has_rows = True
    if ids := part.extras.get("id"):
        found.ids += ids
        found.places += [f"{name}, row {row:,}" for name, row in part.places]
    used = (i for i in (columns.text, columns.extras.get("id")) if i is not None)
    shown = {"text", "qas", *map(table.column_name, used)}
    cells = Batch(table, columns, texts).carried(())
    others = rows_of({name: cell for name, cell in cells.items() if name not in shown}, len(texts))
    found.columns += [json.dumps(row, ensure_ascii=False) if row else "" for row in others]


def _refuse_ids(ids: list[str], places: list[str]) -> None:
    seen: dict[str, str] = {}
    for i, id in enumerate(ids):
        place = places[i] if places else f"document {i + 1:,}"
        if not id:
            raise FirthError(f"{place} has no id. Give every document one.")
        if id in seen:
            raise FirthError(
                f"{place}: the id {quote(id)} is also that of {seen[id]}. Give each its own."
            )
        seen[id] = place
