"""What must change in an index for it to hold some documents as they now are."""

import os
from collections import defaultdict
from collections.abc import Container
from itertools import count
from pathlib import PurePath

import numpy as np

from firth.core.model import Roles
from firth.data.io import files
from firth.search.documents import Documents, columns_in
from firth.search.sources import Incoming


def number(found: Incoming, first: int, known: Container[str]) -> int:
    """Number the documents that have no id, from `first`. Returns the last number that was used."""
    found.ids = found.ids or [""] * len(found.texts)
    numbers = (n for n in count(first) if str(n) not in known)
    last = first - 1
    for at in (at for at, id in enumerate(found.ids) if not id):
        found.ids[at] = str(last := next(numbers))
    return last


def recognize(found: Incoming, old: Documents) -> None:
    """Give each document that has no id the id of an old one with its text, if there is one."""
    if not found.ids:
        ids = defaultdict(list)
        for id, text in reversed(list(zip(old.ids, old.texts, strict=True))):
            ids[text].append(id)
        found.ids = [ids[text].pop() if ids.get(text) else "" for text in found.texts]


def changed(new: Documents, old: Documents) -> np.ndarray:
    """Mark the new documents that the old ones lack, or have with other contents."""
    rows = old.ids.positions
    before, after = (list(zip(x.texts, x.columns, x.digests, strict=True)) for x in (old, new))
    return np.array(
        [id not in rows or before[rows[id]] != now for id, now in zip(new.ids, after, strict=True)],
        bool,
    )


def gone(found: Incoming, old: Documents) -> list[str]:
    """List the old documents that the sources should hold, and no longer do.

    A folder answers only for the files that were read from it, and a table only for rows.
    """
    present = {*found.ids, *found.untouched}
    paths = dict(zip(old.ids, map(file_of, old.ids, old.columns), strict=True))
    folders = {_folder_of(id, path) for id, path in paths.items() if path}
    missing = {id: path for id, path in paths.items() if id not in present}
    lost = {id for id, path in missing.items() if not path and found.has_rows}
    for source in found.file_paths:
        parts = PurePath(os.path.abspath(source)).parts  # noqa: PTH100
        for id, path in missing.items():
            if not path:
                continue
            own = PurePath(id).parts
            if path == id:  # so the index has several folders
                below = PurePath(os.path.abspath(id)).parts[: len(parts)] == parts  # noqa: PTH100
            else:
                whole = (_folder_of(id, path), *own)
                below = any(parts[-n:] == whole[:n] for n in range(1, len(whole)))
                # The index's one folder has been renamed, if files of the same names are there.
                renamed = (
                    len(folders) == 1 and folders.isdisjoint(parts) and files.is_folder(source)
                )
                below |= renamed and not present.isdisjoint(paths)
            lost |= {id} if below else set()
    return [id for id in missing if id in lost]


def file_of(id: str, columns: str) -> str | None:
    """The path that a document was read from, if it is a file and not a row."""
    own = columns_in(columns) if '"path"' in columns else {}
    path = PurePath(str(own.get("path"))).as_posix()
    return path if own.keys() == {"label", "path"} and path.endswith(id) else None


def _folder_of(id: str, path: str) -> str:
    return PurePath(os.path.abspath(path.removesuffix(id) or ".")).name  # noqa: PTH100


def folder_roles(documents: Documents) -> Roles:
    """Work out the roles of an index of files from its first document."""
    path = file_of(id := documents.ids[0], documents.columns[0])
    return {"folder": "" if path == id else _folder_of(id, path)} if path else {}
