"""A folder or an archive as a table: a document in each file, labelled by its subfolder."""

import os
from collections.abc import Iterator
from pathlib import PurePosixPath

from firth.core.errors import FirthError, counted, flag, warn
from firth.data.io.decoding import BLOCK_BYTES, Text
from firth.data.io.files import File, NotTextError, few, is_named_table, without_notes
from firth.data.table import FOLDER, Table


def parse(members: list[File], name: str, encoding: str | None, *, packed: bool) -> Iterator[Table]:
    if tables := [file.name for file in without_notes(members) if is_named_table(file.name)]:
        warn(
            f"Each file in {name} is read as one text, even a table such as {tables[0]}. "
            "To read the rows of tables, give those files themselves."
        )
    # An archive usually holds the folder itself, and that is no class.
    parents = [PurePosixPath(file.inside).parent for file in members]
    nested = [parent for parent in parents if parent.parts]  # notes may lie beside that folder
    top = PurePosixPath(os.path.commonpath(nested) if packed and nested else "")
    rows: list[list[str | None]] = []
    encodings: set[str] = set()
    count, length, binary, guessed = 0, 0, [], []

    def table() -> Table:
        numbers = list(range(count - len(rows) + 1, count + 1))
        header = ["text", "label", "path", "id"]
        return Table(name, FOLDER, header, rows, numbers, ", ".join(sorted(encodings)))

    for file in members:
        try:
            with file.open() as opened:
                text = Text(opened, encoding, quiet=True)
                document = text.whole()
        except NotTextError:
            binary.append(file.name)
            continue
        encodings.add(text.encoding or "utf-8")
        if text.guessed:
            guessed.append(f"{file.name} as {text.encoding}")
        path = PurePosixPath(file.inside)
        parts = path.relative_to(top).parts if path.is_relative_to(top) else (file.inside,)
        rows.append([document, parts[0] if len(parts) > 1 else None, file.name, "/".join(parts)])
        count, length = count + 1, length + len(document)
        if length > BLOCK_BYTES:
            yield table()
            rows, length = [], 0
    if binary:
        warn(f"Left out {counted(len(binary), 'file')}, not text: {few(binary)}.")
    if guessed:
        warn(
            f"{counted(len(guessed), 'file')} not in UTF-8; read {few(guessed)}. If "
            f"that is wrong, give {flag('encoding')}."
        )
    if not count:
        raise FirthError(f"{name} holds no text files. Give a folder with a document per file.")
    if rows:
        yield table()
