"""From tokens to sparse rows of n-gram features.

A text is first respelled as its tokens with single spaces between them. Every feature is then a
substring of that, known by its hash. A row has two *segments*: word n-grams, then character ones.
"""

import math

import numpy as np

from firth.kernels.jit import inline, kernel
from firth.kernels.keys import extend
from firth.kernels.tokens import UNSPACED, character

# Control characters are never part of a token, so these cannot clash with one.
BEGIN, END, _SPACE = b"\x02\x03 "
BINARY, COUNT, LOG_COUNT = range(3)
_DAMPED = np.append(0, 1 + np.log(np.arange(1, 256))).astype(np.float32)


@kernel
def respell(
    data: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    offsets: np.ndarray,
    classes: np.ndarray,
    out: np.ndarray,
    out_starts: np.ndarray,
    out_ends: np.ndarray,
) -> None:
    """Write each text between two extra tokens, BEGIN and END. Unspaced scripts stay unspaced."""
    at = token = 0
    for text in range(len(offsets) - 1):
        out[at], out_starts[token], out_ends[token] = BEGIN, at, at + 1
        at, token, joinable = at + 1, token + 1, False
        for i in range(offsets[text], offsets[text + 1]):
            unspaced = character(data, starts[i], classes)[0] == UNSPACED
            out[at] = _SPACE
            at += not (joinable and unspaced)
            out_starts[token] = at
            for source in range(starts[i], ends[i]):
                out[np.uint64(at)] = data[np.uint64(source)]
                at += 1
            out_ends[token], token, joinable = at, token + 1, unspaced
        out[at], out[at + 1], out_starts[token], out_ends[token] = _SPACE, END, at + 1, at + 2
        at, token = at + 2, token + 1


@inline
def _emit(
    key: np.uint64, start: int, end: int, at: int, keys: np.ndarray, spans: np.ndarray
) -> int:
    keys[np.uint64(at)] = key
    if len(spans):
        spans[np.uint64(at), 0], spans[np.uint64(at), 1] = start, end
    return at + 1


@kernel
def list_ngrams(
    data: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    offsets: np.ndarray,
    seeds: np.ndarray,
    words: int,
    shortest: int,
    longest: int,
    edges: bool,
    keys: np.ndarray,
    spans: np.ndarray,
    segments: np.ndarray,
) -> None:
    """Hash the n-grams of respelled texts, and if `spans` has room, say where each one is.

    With `edges`, BEGIN and END take part in word n-grams. A character n-gram may start or end
    with a space, but does not cross one.
    """
    count = segments[0] = 0
    for text in range(len(offsets) - 1):
        begin, end = offsets[text], offsets[text + 1] - 1  # the tokens BEGIN and END
        reach = edges and end > begin + 1
        for first in range(begin + 1 - reach, end):
            key, at = seeds[0], starts[first]
            for last in range(first, min(first + words, end + reach)):
                while at < ends[last]:
                    key = extend(key, data[np.uint64(at)])
                    at += 1
                if last > begin:
                    count = _emit(key, starts[first], at, count, keys, spans)
        segments[2 * text + 1] = count
        stop = starts[end] if longest else 0
        for first in range(ends[begin], stop - 1):
            if data[np.uint64(first)] & 0xC0 == 0x80:
                continue
            key, length = seeds[1], 0
            for at in range(first, stop):
                byte = data[np.uint64(at)]
                key = extend(key, byte)
                if data[np.uint64(at + 1)] & 0xC0 != 0x80:
                    length += 1
                    if length >= shortest:
                        count = _emit(key, first, at + 1, count, keys, spans)
                    if length == longest or (byte == _SPACE and at > first):
                        break
        segments[2 * text + 2] = count


@kernel
def tally(
    ids: np.ndarray,
    signs: np.ndarray,
    segments: np.ndarray,
    places: np.ndarray,
    columns: np.ndarray,
    counts: np.ndarray,
    out_segments: np.ndarray,
) -> None:
    """Merge the repeats in each segment, leaving out ids of -1. `places` must start as -1."""
    size = out_segments[0] = 0
    for segment in range(len(segments) - 1):
        first = size
        for i in range(segments[segment], segments[segment + 1]):
            if ids[np.uint64(i)] < 0:
                continue
            column = np.uint32(ids[np.uint64(i)])
            # No branch on whether it is new: that is too hard to predict.
            new = places[column] < first
            at = np.uint64(size if new else places[column])
            counts[np.uint64(size)] = 0
            counts[at] += signs[i] if len(signs) else np.float32(1)
            places[column], columns[at] = at, column
            size += new
        out_segments[segment + 1] = size


@kernel
def weigh(
    columns: np.ndarray,
    values: np.ndarray,
    segments: np.ndarray,
    scheme: int,
    idf: np.ndarray,
    norm: int,
) -> None:
    """Turn counts into weights in place. A row's two segments get equal shares of its norm."""
    for segment in range(len(segments) - 1):
        size = np.float32(0)
        for i in range(np.uint64(segments[segment]), np.uint64(segments[segment + 1])):
            value = values[i]
            if scheme != COUNT:
                times = np.uint32(abs(value))
                damped = _DAMPED[times] if times < len(_DAMPED) else 1 + math.log(abs(value))
                damped = 1.0 * (times > 0) if scheme == BINARY else damped
                value = np.float32(math.copysign(damped, value))
            values[i] = value = value * idf[np.uint32(columns[i])]
            size += abs(value) if norm == 1 else value * value
        if norm and size:
            other = segment ^ 1
            size *= 1 + (segments[other + 1] > segments[other])
            scale = np.float32(1 / (size if norm == 1 else math.sqrt(size)))
            for i in range(np.uint64(segments[segment]), np.uint64(segments[segment + 1])):
                values[i] *= scale
