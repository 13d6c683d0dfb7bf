"""fastText's own container, `.bin` and `.ftz`, from the versions with no magic number to 12."""

import struct
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from firth.core import limits, mapped
from firth.core.errors import FirthError, counted, listing, warn
from firth.core.modelfile import State, checked, checked_indices, require
from firth.core.strings import Strings, from_bytes
from firth.data.io.files import Bytes
from firth.vectors.subwords import LONGEST, Subwords
from firth.vectors.vectors import FOREIGN_KEYS, Vectors

_MAGIC, _NEWEST = struct.pack("<i", 793712314), 12
_SETTINGS = struct.Struct("<12id")
_LOSSES = {1: "hierarchical", 2: "negative", 3: "softmax", 4: "one-vs-all"}


@dataclass(frozen=True)
class FastTextFile:
    supervised: bool
    loss: str
    word_ngrams: int
    shortest: int
    longest: int
    buckets: int
    words: Strings
    labels: Strings
    counts: np.ndarray  # of words, then labels
    pruned: np.ndarray | None  # rows of (bucket, its row after the words), for the buckets kept
    inputs: np.ndarray  # words, then buckets
    outputs: np.ndarray

    def __post_init__(self) -> None:
        words, labels, pruned = len(self.words), len(self.labels), self.pruned
        rows = words + (self.buckets if pruned is None else len(pruned))
        dim = checked(self.inputs, np.float32, rows, None).shape[1]
        checked(self.outputs, np.float32, labels if self.supervised else None, dim)
        checked(self.counts, np.int64, words + labels)
        sizes = (self.shortest, self.longest, self.word_ngrams)
        require(all(type(n) is int for n in (*sizes, self.buckets)), "a size is no whole number")
        require(words and (labels or not self.supervised), "it has no words or no labels")
        require(0 < dim <= limits.DIMENSION and self.loss in _LOSSES.values(), "it is no model")
        sound = 0 <= min(sizes) <= max(sizes) <= LONGEST and 0 <= self.buckets < 2**31
        require(sound, "its settings are impossible")
        if pruned is not None:
            checked_indices(pruned[:, 0], self.buckets, None)
            checked_indices(pruned[:, 1], len(pruned), None)

    def state(self) -> State:
        return {**vars(self), "words": self.words.state(), "labels": self.labels.state()}

    @classmethod
    def restore(cls, state: State) -> Self:
        given = {field.name: state[field.name] for field in fields(cls)}
        given.update((name, Strings.restore(state[name])) for name in ("words", "labels"))
        return cls(**given)

    def vectors(self) -> Vectors:
        matrix, buckets = np.split(self.inputs, [len(self.words)])
        subwords = None
        if self.longest and len(buckets):
            limits.require_memory(4 * self.buckets, "Numbering the n-grams", "Use the .vec file.")
            rows = np.arange(self.buckets, dtype=np.int32)
            if self.pruned is not None:
                rows[:] = -1
                rows[self.pruned[:, 0]] = self.pruned[:, 1]
            subwords = Subwords(buckets, rows, self.shortest, self.longest, self.pruned is not None)
            matrix = subwords.compose(self.words, own=matrix)
        return Vectors._of(self.words, matrix, self.counts[: len(matrix)], FOREIGN_KEYS, subwords)


def is_fasttext(data: Bytes) -> bool:
    if data[:4] == _MAGIC:
        return True
    if len(data) < _SETTINGS.size:
        return False
    dim, _, _, _, _, _, loss, model, *_ = _SETTINGS.unpack_from(data)
    return 0 < dim < 1 << 16 and loss in _LOSSES and model in (1, 2, 3)


def warn_of_bad_keys(name: str, keys: list[bytes]) -> None:
    try:
        b" ".join(keys).decode()
    except UnicodeDecodeError:
        bad = [from_bytes(key) for key in keys if key.decode(errors="ignore").encode() != key]
        warn(
            f"{name}: not valid UTF-8 in {counted(len(bad), 'key')} ({listing(bad, 3)}); their "
            "bytes are kept as they are."
        )


def read(data: Bytes, name: str) -> FastTextFile:
    version = int.from_bytes(data[4:8], "little") if data[:4] == _MAGIC else 0
    if version > _NEWEST:
        raise FirthError(
            f"{name} has fastText format {version}, and firth reads up to {_NEWEST}. Use the .vec "
            "file made with it."
        )
    try:
        with np.errstate(all="ignore"):
            return _Reader(data, name, 8 if version else 0).file(version)
    except (ValueError, LookupError, OverflowError, struct.error):
        raise FirthError(
            f"{name} is a fastText model, but damaged or cut short. Copy it again."
        ) from None


class _Reader:
    def __init__(self, data: Bytes, name: str, at: int) -> None:
        self.data, self.name, self.at = data, name, at

    def file(self, version: int) -> FastTextFile:
        modern = version > 0
        settings = self.values(_SETTINGS.format)
        word_ngrams, loss, model, buckets, shortest, longest = settings[5:11]
        supervised = model == 3
        longest = 0 if supervised and version <= 11 else longest
        entries, word_count, _, _ = self.values("<iiiq")
        kept = self.values("<q")[0] if modern else -1
        names, counts = [], []
        for _ in range(entries):
            end = self.data.find(b"\0", self.at)
            require(end >= 0, "a word has no end")
            names.append(self.data[self.at : end])
            self.at = end + 1
            counts.append(self.values("<qb")[0])
        warn_of_bad_keys(self.name, names)
        pruned = self.array("<i4", kept, 2).copy() if kept >= 0 else None

        quantized = modern and self.values("?")[0]
        inputs = self.matrix(quantized)
        outputs = self.matrix(modern and self.values("?")[0] and quantized)
        if supervised or len(self.data) < mapped.LEAST_BYTES:  # only `Vectors` watches its file
            inputs, outputs = (np.require(matrix, requirements="O") for matrix in (inputs, outputs))
        finite = all(np.isfinite(matrix.sum()) for matrix in (inputs, outputs))
        require(finite and 0 <= min(counts) <= max(counts) < 2**48, "a number is impossible")
        words, labels = Strings.of_bytes(names[:word_count]), Strings.of_bytes(names[word_count:])
        return FastTextFile(
            supervised, _LOSSES[loss], word_ngrams, shortest, longest, buckets, words, labels,
            np.array(counts, np.int64), pruned, inputs, outputs,
        )  # fmt: skip

    def values(self, layout: str) -> tuple[Any, ...]:
        values = struct.unpack_from(layout, self.data, self.at)
        self.at += struct.calcsize(layout)
        return values

    def array(self, dtype: str, rows: int, columns: int) -> np.ndarray:
        require(rows >= 0 and columns >= 0, "a size is negative")
        flat = np.frombuffer(self.data, dtype, rows * columns, self.at)
        self.at += flat.nbytes
        return flat.reshape(rows, columns)

    def matrix(self, quantized: bool) -> np.ndarray:
        if not quantized:
            return self.array("<f4", *self.values("<qq"))
        scaled, rows, _, size = self.values("<?qqi")
        matrix = self.decoded(self.array("u1", rows, size // max(rows, 1)))
        return matrix * self.decoded(self.array("u1", rows, 1)) if scaled else matrix

    def decoded(self, codes: np.ndarray) -> np.ndarray:
        """Undo product quantization: each code picks one of 256 centroids for some columns."""
        _, blocks, width, last_width = self.values("<4i")
        dim = (blocks - 1) * width + last_width
        sound = blocks == codes.shape[1] and min(width, last_width) > 0 and dim <= limits.DIMENSION
        require(sound, "the codes do not match their centroids")
        if 8 * len(codes) * dim > limits.free_memory():
            raise MemoryError
        widths = [width] * (blocks - 1) + [last_width]
        return np.hstack([self.array("<f4", 256, w)[codes[:, i]] for i, w in enumerate(widths)])
