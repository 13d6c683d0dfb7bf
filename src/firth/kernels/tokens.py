"""Finding tokens in UTF-8."""

from typing import Any

import numpy as np

from firth.kernels.jit import inline, kernel

# Classes of character. Those up to MARK continue a word.
LETTER, DIGIT, MARK, UNSPACED, SYMBOL, PUNCTUATION, APOSTROPHE, POINT, SPACE = range(9)


@inline
def character(data: np.ndarray, at: int, classes: np.ndarray) -> tuple[int, int]:
    """The class of the character that starts at a byte, and where the next one starts."""
    if at >= len(data):
        return SPACE, at + 1
    code: Any = np.int64(data[np.uint64(at)])
    if code < 0x80:
        return classes[code], at + 1
    if code < 0xC0:  # a stray byte that was never valid text
        return SPACE, at + 1
    end = min(at + 2 + (code >= 0xE0) + (code >= 0xF0), len(data))
    code &= 0x7F >> (end - at)
    for i in range(at + 1, end):
        if data[i] & 0xC0 != 0x80:
            return SPACE, i
        code = code << 6 | data[i] & 0x3F
    return classes[min(code, len(classes) - 1)], end


@kernel
def split(
    data: np.ndarray, classes: np.ndarray, punctuation: bool, starts: np.ndarray, ends: np.ndarray
) -> int:
    """Write the byte span of each token, and return how many there are."""
    count = at = 0
    while at < len(data):
        start = at
        first, at = character(data, at, classes)
        if first == SPACE:
            continue
        last = first
        while True:
            if first < MARK:  # most text is plain letters, which need none of the rules below
                run = at
                while at < len(data) and 97 <= data[np.uint64(at)] | 32 <= 122:
                    at += 1
                last = LETTER if at > run else last
            kind, after = character(data, at, classes)
            if kind == MARK or (kind < MARK and first < MARK):
                last = last if kind == MARK else kind
            elif (kind == APOSTROPHE and last == LETTER) or (kind == POINT and last == DIGIT):
                if character(data, after, classes)[0] != last:  # don't, 3.14
                    break
            else:
                break
            at = after
        if punctuation or first < PUNCTUATION:
            starts[count], ends[count] = start, at
            count += 1
    return count


@kernel
def gather(data: np.ndarray, starts: np.ndarray, ends: np.ndarray, out: np.ndarray) -> None:
    """Copy spans end to end."""
    at = 0
    for i in range(len(starts)):
        for source in range(starts[i], ends[i]):
            out[at] = data[source]
            at += 1
