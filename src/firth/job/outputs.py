"""The kinds of file that verbs write, and how an old file of each is recognized."""

import re
from collections.abc import Collection
from functools import partial
from itertools import chain
from pathlib import Path

from firth.core.errors import FirthError, flag, recorded
from firth.core.output import Kind
from firth.data.io import files
from firth.data.layout import Layout
from firth.data.names import names_in
from firth.data.tables import read_runs

_PAGE = re.compile(
    r"<!doctype html>.*? · firth</title>"
    r'|<svg [^>]*>\s*(<title>[^<]*</title>\s*)?<rect width="100%" height="100%" fill="#fff"/>',
    re.DOTALL,
)
_END_BYTES = 1 << 14


def results_table(answers: Collection[str], blank: Collection[str] = ()) -> Kind:
    """A table with these columns of answers, in which nobody has filled the `blank` ones."""
    own = [name for name in answers if not names_in([name])][:2]
    return Kind(RESULTS.name, partial(_has_results, own, blank))


def check_page_name(path: files.PathLike | None) -> None:
    if path is not None and Path(path).suffix.lower() not in (".html", ".htm"):
        raise FirthError(f"{flag('report')} writes a web page. End {path} in .html.")


def _has_results(answers: list[str], blank: Collection[str], path: Path) -> bool:
    try:
        with recorded(quiet=True):
            runs = read_runs(path, Layout(header=True))
            first = next(runs)
            if not answers or not {*answers} <= {*(first.header or ())}:
                return False
            return not any(
                cell not in ("", None, [])
                for run in (chain([first], runs) if blank else ())
                for index, name in enumerate(run.header or ())
                if name in blank
                for cell in run.column(index)
            )
    except (FirthError, StopIteration):
        return False


def _is_page(path: Path) -> bool:
    with path.open("rb") as file:
        return bool(_PAGE.match(file.read(_END_BYTES).decode(errors="replace")))


def _is_matrix(path: Path) -> bool:
    head = files.head(path)
    if head.startswith(b"PAR1"):
        with path.open("rb") as file:
            file.seek(max(0, path.stat().st_size - _END_BYTES))
            footer = file.read()
        return all(name in footer for name in (b"path", b"row", b"vector"))
    starts = rb'(?s)\x93NUMPY|PK\x03\x04.{26}indices\.npy|\{"id": .*"row": \d+, "vector": '
    return bool(re.match(starts, head))


PAGE = Kind("a page that firth drew", _is_page, editable=False)
MATRIX = Kind("a matrix of vectors", _is_matrix, editable=False)
# This is for the check before the work, when the columns of the answers are not yet known.
RESULTS = Kind(
    "a table of firth's results as it was written",
    lambda path: b"\0" not in files.head(path) and not _is_page(path),
)
SUSPECTS = results_table(["place", "predicted"])
