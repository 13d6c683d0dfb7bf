"""fastText's hash and character n-grams, to the bit."""

import numpy as np

from firth.kernels.jit import inline, kernel

_START = np.uint32(2166136261)


@inline
def _extend(value: np.uint32, byte: int) -> np.uint32:
    # FNV-1a, except that fastText's bytes are signed.
    return np.uint32((value ^ np.uint32(np.int8(byte))) * np.uint32(16777619))


@kernel
def hash_words(data: np.ndarray, offsets: np.ndarray, hashes: np.ndarray) -> None:
    for word in range(len(hashes)):
        value = _START
        for at in range(offsets[word], offsets[word + 1]):
            value = _extend(value, data[at])
        hashes[word] = value


@kernel
def hash_ngrams(
    data: np.ndarray,
    offsets: np.ndarray,
    shortest: int,
    longest: int,
    starts: np.ndarray,
    hashes: np.ndarray,
) -> None:
    """Hash the n-grams of words that are already wrapped in < and >. A lone < or > is skipped."""
    count = starts[0] = 0
    for word in range(len(offsets) - 1):
        begin, end = offsets[word], offsets[word + 1]
        for first in range(begin, end):
            if data[first] & 0xC0 == 0x80:
                continue
            value, length = _START, 0
            for at in range(first, end):
                value = _extend(value, data[at])
                if at + 1 < end and data[at + 1] & 0xC0 == 0x80:
                    continue  # the character goes on
                length += 1
                if length > longest:
                    break
                if length >= shortest and (length > 1 or begin < first < end - 1):
                    hashes[count] = value
                    count += 1
        starts[word + 1] = count
