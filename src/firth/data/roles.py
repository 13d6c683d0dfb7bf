"""What a model remembers of how its training files were read, so that later ones are read alike."""

import os
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePath

from firth.core.errors import FirthError, flag, quote
from firth.core.model import Roles
from firth.data import tables
from firth.data.columns import Columns, find_columns
from firth.data.formats import folder
from firth.data.io import files
from firth.data.layout import Layout, is_more
from firth.data.table import FOLDER, LINES, Table

_HOW = "separator", "header", "sheet", "encoding"


def stated_roles(paths: Sequence[files.PathLike], layout: Layout) -> Roles:
    """What the user said. A column that was given by its number is remembered by its name too."""
    columns = {role: getattr(layout, role) for role in ("text", "label", "id")}
    roles = {role: name for role, name in columns.items() if name}
    if any(map(str.isdecimal, roles.values())) and paths and not files.is_pipe(paths[0]):
        with suppress(FirthError, IndexError):  # it may be no table, as a CoNLL file is not
            if table := tables.first_run(paths[0], layout, tables.TABLES):
                numbered = {role: int(name) - 1 for role, name in roles.items() if name.isdecimal()}
                roles |= {role: table.column_name(i) for role, i in numbered.items()}
                roles |= {} if table.header else {"cells": str(table.width)}
    how = {name: getattr(layout, name) for name in _HOW}
    return roles | {name: str(value) for name, value in how.items() if value is not None}


def recalling(layout: Layout, roles: Roles) -> Layout:
    """The layout with a model's roles, which hold where the user says nothing and they fit."""
    columns: Roles = {
        role: roles[role] for role in ("text", "label", "id", "cells") if role in roles
    }
    usual = {name: roles[name] for name in _HOW if name in roles}
    return replace(layout, remembered=layout.remembered or columns, usual=usual)


def found_roles(paths: Sequence[files.PathLike], table: Table, columns: Columns) -> Roles:
    """The columns of a collection's texts and ids as they were found, or its folder's name."""
    if table.format == FOLDER:
        return {"folder": folder_name(paths)}
    if table.format == LINES:
        return {}
    places = {"text": columns.text, "id": columns.extras.get("id")} | columns.more
    roles = {role: table.column_name(i) for role, i in places.items() if i is not None}
    return roles | ({} if table.header else {"cells": str(table.width)})


def document_runs(
    paths: Sequence[files.PathLike], layout: Layout, roles: Roles, known: Container[str]
) -> Iterator[tuple[Table, Columns]]:
    """Read documents for a collection, which has these `roles` and `known` ids unless it is new.

    If it was made of a folder, a file is one document, and has the id that it has in that folder.
    """
    layout, root = recalling(layout, roles), roles.get("folder")
    if not layout.text:  # or else the user names the texts afresh
        more = {role: name for role, name in roles.items() if is_more(role)}
        layout = replace(layout, remembered=layout.remembered | more)
    for path in paths:
        columns = None
        for table in _runs(path, layout, whole=root is not None):
            columns = columns or _columns(table, layout, roles)
            if table.format == FOLDER and (root is not None or len(paths) > 1):
                for row in table.rows:
                    name, inside = row[columns.extras["path"]], row[columns.extras["id"]]
                    row[columns.extras["id"]] = id_of(name, inside, root or "", known)
            yield table, columns


def folder_name(paths: Sequence[files.PathLike]) -> str:
    """The name of the one folder that ids are relative to; or "" if there are several sources."""
    if len(paths) != 1:
        return ""
    whole = _absolute(paths[0])
    return (whole if files.is_folder(paths[0]) else whole.parent).name or "/"


def id_of(name: str, inside: str, root: str, known: Container[str]) -> str:
    """A file's path below the folder called `root`; or with no one root, its path as given."""
    if not root:
        return PurePath(name).as_posix()
    parts = _absolute(name).parts
    below = ["/".join(parts[at + 1 :]) for at, part in enumerate(parts[:-1]) if part == root]
    if files.archive_around(name):
        return inside
    choices = [*(id for id in below if id in known), *(id for id in below if id == inside)]
    return choices[0] if choices else below[-1] if below else inside


def _absolute(path: files.PathLike) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 (`resolve` would follow links)


def _runs(path: files.PathLike, layout: Layout, *, whole: bool) -> Iterator[Table]:
    stated = layout.states_table or layout.separator is not None or files.is_named_table(path)
    if whole and not (stated or files.is_pipe(path) or files.is_folder(path)):
        with files.contents(path) as members:
            named = [replace(file, inside=file.inside or Path(file.name).name) for file in members]
            yield from folder.parse(named, files.name_of(path), layout.encoding, packed=True)
    else:
        yield from tables.read_runs(path, layout, tables.formats_of_texts(layout), held=True)


def _columns(table: Table, layout: Layout, roles: Roles) -> Columns:
    """A collection's own columns must be there, or the wrong documents might be replaced."""
    if table.format == FOLDER:
        return find_columns(table, replace(layout, remembered={}), labels=False)
    columns = find_columns(table, layout, labels=False)
    for role, index in (("id", columns.extras.get("id")), ("text", columns.text)):
        if role not in roles or getattr(layout, role) or (role == "text" and table.width == 1):
            continue
        if index is None or table.column_name(index).casefold() != roles[role].casefold():
            raise FirthError(
                f"The documents so far have their {role}s in the column {quote(roles[role])}, and "
                f"{table.name} has none. Add it, or name another with {flag(role)}."
            )
    return columns
