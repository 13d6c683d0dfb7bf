"""Writing vectors for other tools."""

import bz2
import gzip
import lzma
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from firth.core import progress
from firth.core.errors import FirthError, counted, listing, quote, warn
from firth.core.output import Kind, replacing
from firth.core.strings import to_bytes
from firth.data.io.files import PathLike, opened
from firth.vectors.quantized import Matrix

FORMATS = ("word2vec", "word2vec-binary", "glove")
_PACKERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_CHUNK = 2048
_FIRST_LINE = re.compile(rb"\d+ \d+\s*|\S+(?: -?\d[\d.e+-]*+){2,}\s*")


def _has_vectors(path: Path) -> bool:
    """Whether its first line is word2vec's two counts, or a word and then only numbers."""
    try:
        with opened(path) as file:
            return bool(_FIRST_LINE.fullmatch(file.stream.readline(1 << 20)))
    except FirthError:
        return False


VECTORS = Kind("a file of vectors", _has_vectors, editable=False)


def write_vectors(names: Sequence[str], matrix: Matrix, path: PathLike, format: str) -> None:
    if format not in FORMATS:
        raise FirthError(f"There is no format {quote(format)}. Choose from {listing(FORMATS)}.")
    keys = _safe_keys(names, format)
    dim = matrix.shape[1]
    numbers = b" %.9g" * dim + b"\n"  # nine digits give back the same float32
    with (
        replacing(path, VECTORS) as draft,
        _PACKERS.get(Path(path).suffix.lower(), open)(draft, "wb") as file,
        progress.task("writing", len(keys), "vectors") as advance,
    ):
        if format != "glove":
            file.write(b"%d %d\n" % (len(keys), dim))
        for start in range(0, len(keys), _CHUNK):
            rows = matrix[start : start + _CHUNK]
            if format == "word2vec-binary":
                values = [b" " + row.astype("<f4").tobytes() + b"\n" for row in rows]
            else:
                values = [numbers % tuple(row) for row in rows.tolist()]
            file.write(b"".join(map(bytes.__add__, keys[start : start + _CHUNK], values)))
            advance(len(rows))


def _safe_keys(keys: Sequence[str], format: str) -> list[bytes]:
    """Other readers split at white space and insist on UTF-8. gensim takes a tab alone."""
    valid = (to_bytes(key).decode("utf-8", "backslashreplace") for key in keys)
    safe = [key if key == "\t" else re.sub(r"[ \t\r\n]", "_", key) or "_" for key in valid]
    if changed := [new for old, new in zip(keys, safe, strict=True) if old != new]:
        if clashes := [key for key, count in Counter(safe).items() if count > 1]:
            raise FirthError(
                f"Keys in the {format} format cannot hold spaces, and with underscores some would "
                f"be the same: {listing(clashes)}. Use the firth format."
            )
        warn(
            f"Keys in the {format} format must be UTF-8 without spaces, so respelled "
            f"{counted(len(changed), 'key')}: {listing(changed)}."
        )
    return [key.encode() for key in safe]
