"""Files and how to read them: what `read_dataset` returns, and every model takes."""

import dataclasses
import os
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote, urlsplit

from firth.core.errors import FirthError, quote, warn
from firth.core.model import Roles
from firth.core.modelfile import kind_in
from firth.core.output import Kind, check_replaceable
from firth.data import roles, tables
from firth.data.columns import check_named
from firth.data.examples import Examples, from_tables
from firth.data.io import files
from firth.data.io.files import PathLike
from firth.data.labels import RowLabels
from firth.data.layout import Layout

Column = str | int  # a name, or a number from 1


@dataclass(frozen=True)
class Dataset:
    """Files, and how to read them. A model reads them itself, as its job needs."""

    paths: Sequence[PathLike]
    layout: Layout = dataclasses.field(default_factory=Layout)

    @property
    def texts(self) -> list[str]:
        """The text of each row. The first use reads the files, as a table."""
        return self._examples.texts

    @property
    def labels(self) -> list[RowLabels]:
        """The label of each row: a list if rows can have several, and None if it has none."""
        return self._examples.labels

    def __len__(self) -> int:
        return len(self.texts)

    def __bool__(self) -> bool:
        return True  # without reading it

    def __str__(self) -> str:
        return ", ".join(map(files.name_of, self.paths))

    @cached_property
    def _roles(self) -> Roles:
        """What a model that is trained on this remembers of it."""
        return roles.stated_roles(self.paths, self.layout)

    def read_like(self, model: object) -> "Dataset":
        """The same files, to be read as the model's training files were."""
        remembered = getattr(model, "_roles", None)
        return Dataset(self.paths, roles.recalling(self.layout, remembered)) if remembered else self

    @cached_property
    def _examples(self) -> Examples:
        formats = tables.formats_of_texts(self.layout)
        whole = (tables.read_table(path, self.layout, formats) for path in self.paths)
        return from_tables(whole, self.layout, labels=None)


def read_dataset(
    paths: PathLike | Iterable[PathLike],
    *,
    text: Column | Sequence[Column] | None = None,
    field: Column | Sequence[Column] | None = None,
    pair: Sequence[Column] | None = None,
    label: Column | None = None,
    features: str | Sequence[Column] | None = None,
    id: Column | None = None,
    group: Column | None = None,
    weight: Column | None = None,
    time: Column | None = None,
    label_separator: str | None = None,
    tag_names: str | Sequence[str] | None = None,
    problem: str | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    sheet: str | int | None = None,
    header: bool | None = None,
) -> Dataset:
    """Name one or more files or folders, for any model's `fit`, `predict` or `evaluate`.

    Columns are named, or numbered from 1. The options are those of the command. Nothing is read
    yet, except to check that the files and the named columns exist.
    """
    given = [paths] if isinstance(paths, str | os.PathLike) else paths
    given = list(given) if isinstance(given, Iterable) else []
    if not given or not all(isinstance(path, str | os.PathLike) for path in given):
        raise FirthError(f"Expected a path or a list of paths, got {quote(paths)}.")
    layout = Layout(
        texts=_columns(text),
        fields=_columns(field),
        pair=_columns(pair),
        time=_column(time),
        label=_column(label),
        features=_joined(features),
        id=_column(id),
        group=_column(group),
        weight=_column(weight),
        label_separator=label_separator,
        tag_names=_joined(tag_names),
        problem=problem,
        encoding=encoding,
        separator=separator,
        sheet=_column(sheet),
        header=header,
    )
    for path in given:
        _check(path, layout)
    return Dataset(given, layout)


def as_dataset(source: object) -> Dataset | None:
    """A string is a path. In a list, strings are texts and only `Path` objects are paths."""
    if isinstance(source, str | os.PathLike):
        return Dataset([source])
    if isinstance(source, list | tuple) and source:
        if all(isinstance(item, os.PathLike) for item in source):
            return Dataset(source)
        if all(isinstance(item, str) and "." in item[-8:] and _is_file(item) for item in source):
            warn("These strings name files, but are taken as texts. For files, give Path objects.")
    return source if isinstance(source, Dataset) else None


def check_output(path: PathLike, kind: Kind, inputs: Iterable[PathLike]) -> None:
    """Refuse an output that is an input, or that `replacing` would refuse after the work."""
    if Path(path).is_file() and any(_is_read_from(Path(path), given) for given in inputs):
        raise FirthError(f"{path} is also an input, and would be lost. Choose another path.")
    check_replaceable(path, kind)


def _column(name: object) -> str | None:
    if isinstance(name, list | tuple | set):
        raise FirthError(f"Expected one column, got {quote(name)}. Give a name or a number.")
    return None if name is None else str(name)


def _columns(names: Column | Sequence[Column] | None) -> tuple[str, ...]:
    if isinstance(names, str | int):
        return (str(names),)
    return () if names is None else tuple(map(str, names))


def _joined(names: str | Sequence[Column] | None) -> str | None:
    return names if names is None or isinstance(names, str) else ",".join(map(str, names))


def _check(path: PathLike, layout: Layout) -> None:
    if files.is_pipe(path) or files.is_folder(path):
        return
    files.check_exists(path)
    if not (layout.states_table and files.is_named_table(path)):
        return
    try:
        check_named(
            tables.first_run(path, layout, tables.TAGGED) or tables.read_table(path, layout), layout
        )
    except FirthError:  # JSON can gain a column after its first rows
        if files.suffix(path) not in files.JSON_SUFFIXES:
            raise
        check_named(tables.read_table(path, layout), layout)


def _is_file(name: str) -> bool:
    return len(name) < 256 and Path(name).is_file()


def _is_read_from(target: Path, given: PathLike) -> bool:
    """Whether a file is this input, the archive around it, or a file in it."""
    try:
        if given == files.STDIN:
            return os.path.samestat(os.fstat(sys.stdin.fileno()), target.stat())
        if str(given).startswith("file://"):
            given = unquote(urlsplit(str(given)).path)
        if Path(given).is_dir():
            if kind_in(target):  # an index may be kept in its own folder, and is not read from it
                return False
            with files.contents(given) as members:
                return any(target.samefile(file.name) for file in members)
        return target.samefile(files.archive_around(given) or given)
    except (OSError, ValueError):
        return False
