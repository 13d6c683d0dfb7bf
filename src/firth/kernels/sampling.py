"""Every random choice of row SGD, made ahead so that the training loops can prefetch."""

from typing import NamedTuple

import numpy as np

from firth.kernels.jit import inline, kernel

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)


class Windows(NamedTuple):
    """The tokens that survive subsampling in a stretch of corpus, and each one's window."""

    words: np.ndarray
    records: np.ndarray
    lows: np.ndarray  # the window of token i is lows[i] to highs[i], which includes i
    highs: np.ndarray
    targets: np.ndarray  # the words again, unless outputs are numbered apart from inputs


@inline
def random_bits(seed: np.uint64, counter: int) -> np.uint64:
    """SplitMix64. A draw depends on its counter alone, so neighbouring jobs agree on it."""
    bits = seed + np.uint64(counter) * _GOLDEN
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inline
def below(bits: np.uint64, limit: int) -> np.int64:
    return np.int64((bits >> _HALF) * np.uint64(limit) >> _HALF)


@inline
def _survives(ids: np.ndarray, at: int, keep: np.ndarray, seed: np.uint64) -> bool:
    return np.uint32(random_bits(seed, at)) <= keep[np.uint32(ids[np.uint64(at)])]


@kernel
def sample_windows(
    ids: np.ndarray,
    offsets: np.ndarray,
    record: int,
    start: int,
    end: int,
    keep: np.ndarray,
    window: int,
    shrink: bool,
    seed: np.uint64,
    windows: Windows,
) -> tuple[int, int]:
    """Sample the tokens from `start`, which is in `record`, to `end`; return their new range.

    A window's worth of tokens on either side is sampled as context only, so cutting a long
    record into jobs loses no pair.
    """
    at, first = start, 0
    while at > offsets[record] and first < window:
        at -= 1
        first += _survives(ids, at, keep, seed)
    count, last = 0, -1
    while at < end:
        record_start, stop = count, min(end, offsets[record + 1])
        while at < stop:
            windows.words[count] = ids[np.uint64(at)]
            count += _survives(ids, at, keep, seed)  # no branch to mispredict
            at += 1
        last = count
        while at < offsets[record + 1] and count < last + window:
            windows.words[count] = ids[at]
            count += _survives(ids, at, keep, seed)
            at += 1
        for i in range(record_start, count):
            reach = 1 + below(random_bits(~seed, start + i), window) if shrink else window
            windows.lows[i], windows.highs[i] = (
                max(i - reach, record_start),
                min(i + reach + 1, count),
            )
            windows.records[i] = record
        record += 1
    return first, last


@kernel
def build_aliases(shares: np.ndarray, stack: np.ndarray, table: np.ndarray) -> None:
    """Walker's alias table, from shares whose mean is 1. A row holds a threshold and an alias."""
    small, large = 0, len(shares)
    for i in range(len(shares)):
        table[i, 0], table[i, 1] = 0xFFFFFFFF, i
        if shares[i] < 1:
            stack[small] = i
            small += 1
        else:
            large -= 1
            stack[large] = i
    while small and large < len(shares):
        small -= 1
        poor, rich = stack[small], stack[large]
        table[poor, 0], table[poor, 1] = shares[poor] * 0xFFFFFFFF, rich
        shares[rich] -= 1 - shares[poor]
        if shares[rich] < 1:
            stack[small] = rich
            small, large = small + 1, large + 1


@kernel
def draw(table: np.ndarray, seed: np.uint64, out: np.ndarray) -> None:
    for i in range(len(out)):
        bits = random_bits(seed, i)
        row = np.uint64(below(bits, len(table)))
        own = np.uint64(np.uint32(bits) < table[row, 0])
        out[i] = own * row + (np.uint64(1) - own) * table[row, 1]  # no branch to mispredict
