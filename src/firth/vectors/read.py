"""Reading other tools' vectors: word2vec text and binary, GloVe text, and fastText."""

import codecs
import re
from collections import Counter

import numpy as np

from firth import kernels
from firth.core import limits, modelfile, progress
from firth.core.errors import FirthError, counted, listing, quote, warn
from firth.core.parallel import in_threads
from firth.core.strings import Strings, from_bytes
from firth.data.io import files
from firth.data.io.files import Bytes
from firth.vectors import fasttext
from firth.vectors.vectors import FOREIGN_KEYS, Vectors

_PICKLE = re.compile(
    rb"\x80[\x02-\x05]|[}\]]q[\x00\x01]|\([dl]p\d+\n|c(copy_reg|gensim|numpy)[\w.]*\n"
)
_HEADER = re.compile(rb"\s*(\d+)[ \t]+(\d+)[ \t\r]*(\n|$)")
_SEPARATOR = re.compile(rb"[ \t]+")
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_FILLED = re.compile(rb"[^ \t\r\n\x1a]")
_LINE_BYTES = 40 * limits.DIMENSION
_KEY_BYTES = 150  # as Python holds one
_LINES_PER_JOB = 1 << 13


class NotVectorsError(FirthError):
    """A file in none of the formats, as against a faulty file in one of them."""


def read_foreign(path: files.PathLike) -> Vectors | fasttext.FastTextFile:
    """Read a file in whichever format its content shows."""
    with files.only_file(path) as file:
        name = file.name
        if file.container:
            raise NotVectorsError(f"{name} is a {file.container} file, not a model or vectors.")
        if file.stream.peek(6).startswith(b"\x93NUMPY"):
            raise FirthError(
                f"{name} is a NumPy array, not a model or vectors. In Python, give it keys with "
                "firth.Vectors(keys, matrix), and save that."
            )
        data = files.mapped(file)
    if _PICKLE.match(data[:100]):
        raise FirthError(
            f"{name} is a Python pickle. Opening one can run any code, so firth never does. If "
            "you trust it, load it in the tool that made it and export the vectors; in gensim, "
            "with model.wv.save_word2vec_format(path)."
        )
    if modelfile.is_model_file(data[:100]):
        raise FirthError(f"{name} is a firth model, but packed or piped. Give the plain file.")
    if fasttext.is_fasttext(data):
        return fasttext.read(data, name)
    if data[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
        data = data[:].decode("utf-16", "replace").encode()
    start = 3 if data[:3] == codecs.BOM_UTF8 else 0
    if (
        b"\n" not in data[: 1 << 16]
        and b"\r" in data[: 1 << 16]
        and not _CONTROL.search(data[:999])
    ):
        data = data[:].replace(b"\r", b"\n")
    header = _HEADER.match(data[: start + 100], start)
    if not header:
        return _finished(name, *_read_text(data, name, start, None))
    count, dim = int(header[1]), int(header[2])
    if not count or not dim:
        raise FirthError(f"{name} holds no vectors: its header says {count} of {dim} values.")
    limits.check_dimension(dim, name)
    if _is_binary(data, header.end(), dim):
        keys, matrix = _read_binary(data, name, header.end(), count, dim)
    else:
        keys, matrix = _read_text(data, name, header.end(), dim)
    if len(keys) < count:
        raise FirthError(
            f"{name}: the header promises {count:,} vectors, and the file has {len(keys):,}. It "
            "may be cut short: copy it again, or correct the first line."
        )
    if len(keys) > count + (keys[-1] == b"<unk>"):  # GloVe's header leaves that row out
        warn(f"{name}: the header promises {count:,} vectors; read all {len(keys):,}.")
    return _finished(name, keys, matrix)


def _trailing_numbers(line: bytes) -> int:
    """How many of a line's fields, the first aside, are numbers at its end."""
    count = 0
    for field in reversed(_SEPARATOR.split(line.strip(b" \t\r"))[1:]):
        try:
            float(field)
        except ValueError:
            break
        count += 1
    return count


def _is_binary(data: Bytes, start: int, dim: int) -> bool:
    sample = data[start : start + 4096 + 40 * dim]
    if _trailing_numbers(sample.lstrip(b"\r\n").partition(b"\n")[0]) >= dim:
        return False
    # A faulty text file has no control characters, and is mostly digits.
    digits = len(re.findall(rb"[-\d.,\s]", sample))
    return bool(_CONTROL.search(sample)) or digits < 0.6 * len(sample)


def _read_binary(
    data: Bytes, name: str, at: int, count: int, dim: int
) -> tuple[list[bytes], np.ndarray]:
    size = 4 * dim
    keys: list[bytes] = []
    # A row takes more than `size` bytes, so this is room enough whatever the header claims.
    _check_memory(rows := (len(data) - at) // (size + 1), dim, name)
    values = bytearray(rows * size)
    while (space := data.find(b" ", at)) >= 0:
        key, at = data[at:space].lstrip(b"\r\n"), space + 1 + size
        if at > len(data):
            raise FirthError(
                f"{name} is cut short in vector {len(keys) + 1:,} of {count:,}, "
                f"{quote(from_bytes(key))}. Copy it again."
            )
        values[len(keys) * size : (len(keys) + 1) * size] = data[space + 1 : at]
        keys.append(key)
    return keys, np.frombuffer(values, "<f4", len(keys) * dim).reshape(-1, dim)


def _read_text(
    data: Bytes, name: str, start: int, dim: int | None
) -> tuple[list[bytes], np.ndarray]:
    if dim is None:
        top = data[start : start + _LINE_BYTES]
        top = top[: top.find(b"\n", 1 << 18) + 1 or None]
        sample = [line for line in top.split(b"\n") if line.strip()]
        widths = Counter(map(_trailing_numbers, sample[:200]))
        dim, agree = max(widths.items(), key=lambda item: item[::-1], default=(0, 0))
        # Text with a number at the end of each line is a labelled table.
        wordy = sum(len(line.split()) > dim + 1 for line in sample[:200]) > widths.total() / 2
        if dim < 2 or wordy or agree < widths.total() / 2:
            shown = f"starts with {quote(from_bytes(sample[0]), 30)}" if sample else "is empty"
            raise NotVectorsError(
                f"{name} is not a model or a file of vectors: it {shown}. Give a file from "
                "`firth train`, or word2vec, GloVe or fastText vectors."
            )
        limits.check_dimension(dim, name)
    raw = np.frombuffer(data, np.uint8)
    starts, ends = _lines(data, name, start, dim)
    _check_memory(len(starts), dim, name)
    matrix, key_ends = np.empty((len(starts), dim), np.float32), np.empty(len(starts), np.int64)
    jobs = [slice(at, at + _LINES_PER_JOB) for at in range(0, len(starts), _LINES_PER_JOB)]

    def parse(job: slice) -> int:
        kernels.floats.parse_lines(raw, starts[job], ends[job], key_ends[job], matrix[job])
        return len(starts[job])

    with progress.task("reading", len(starts), "vectors") as advance:
        for done in in_threads(parse, jobs, None):
            advance(done)
    keys = [
        data[a:b] if b >= 0 else b""
        for a, b in zip(starts.tolist(), key_ends.tolist(), strict=True)
    ]
    for line in np.flatnonzero(key_ends < 0):
        with np.errstate(over="ignore"):
            keys[line], matrix[line] = _parse_odd_line(data, name, starts[line], ends[line], dim)
    return keys, matrix


def _lines(data: Bytes, name: str, start: int, dim: int) -> np.ndarray:
    """Where the lines that are not blank start and end. Each is long enough to be a vector."""
    raw, parts = np.frombuffer(data, np.uint8), [np.zeros((2, 0), np.int64)]
    while (first := _FILLED.search(data, start)) is not None:
        start = max(start, data.rfind(b"\n", start, first.start()) + 1)
        ends = start + np.flatnonzero(raw[start : start + _LINE_BYTES] == 10)
        if start + _LINE_BYTES >= len(raw):
            ends = np.append(ends, len(raw))
        if not len(ends):
            raise FirthError(
                f"{name}, line {_line_number(data, start):,} is over "
                f"{limits.size_of(_LINE_BYTES)} long, which no vector is. Mend or remove that line."
            )
        spans = np.array([np.append(start, ends[:-1] + 1), ends])
        short = spans[1] - spans[0] <= 2 * dim
        for begin, end in spans.T[short & (spans[1] > spans[0])].tolist():
            if _FILLED.search(data, begin, end):
                _parse_odd_line(data, name, begin, end, dim)  # which is an error
        parts.append(spans[:, ~short])
        start = int(ends[-1]) + 1
    return np.concatenate(parts, axis=1)


def _line_number(data: Bytes, at: int) -> int:
    steps = range(0, at, _LINE_BYTES)
    return 1 + sum(data[step : min(step + _LINE_BYTES, at)].count(b"\n") for step in steps)


def _check_memory(rows: int, dim: int, name: str) -> None:
    purpose = f"Reading {counted(rows, 'vector')} from {name}"
    limits.require_memory(rows * (4 * dim + _KEY_BYTES), purpose, "Give only its first rows.")


def _parse_odd_line(
    data: Bytes, name: str, start: int, end: int, dim: int
) -> tuple[bytes, list[float]]:
    """The last `dim` fields are the values, so a key may hold spaces."""
    line = data[start:end].rstrip(b" \t\r")
    fields = _SEPARATOR.split(line.lstrip(b" \t"))
    count = _trailing_numbers(line if line[:1] not in b" \t" or len(fields) > dim else b"_" + line)
    extra_value = count > dim and re.fullmatch(rb"-?\d*\.\d{3,}(e.*)?", fields[-dim - 1])
    if count >= dim and not extra_value:
        key = line.rsplit(None, dim)[0] if len(fields) > dim else b""
        blank = b"\t" if line[:2] in (b"\t ", b"\t\t") else b" "
        return key.lstrip(b" \t") or blank, [float(field) for field in fields[-dim:]]
    number = _line_number(data, start)
    if len(fields) > dim and not extra_value:
        fault = f"{quote(from_bytes(fields[-count - 1]))} is not a number"
    else:
        fault = f"it has {counted(len(fields) - 1, 'value')} where {dim} are expected"
    raise FirthError(
        f"{name}, line {number:,} ({quote(from_bytes(fields[0]))}): {fault}. Mend or remove that "
        "line."
    )


def _finished(name: str, keys: list[bytes], matrix: np.ndarray) -> Vectors:
    if not np.isfinite(sums := matrix.sum(axis=1, dtype=float)).all():
        row = int(np.isfinite(sums).argmin())
        raise FirthError(
            f"{name}: vector {row + 1:,}, {quote(from_bytes(keys[row]))}, holds NaN or infinity. "
            "Remove it, or train the vectors again."
        )
    if len(set(keys)) < len(keys):
        firsts: dict[bytes, int] = {}
        repeats = [from_bytes(k) for i, k in enumerate(keys) if firsts.setdefault(k, i) != i]
        warn(
            f"{name}: left out {counted(len(repeats), 'row')} repeating an earlier key "
            f"({listing(repeats)}); the first of each is kept."
        )
        keys, matrix = list(firsts), matrix[list(firsts.values())]
    fasttext.warn_of_bad_keys(name, keys)
    return Vectors._of(Strings.of_bytes(keys), matrix, None, FOREIGN_KEYS)
