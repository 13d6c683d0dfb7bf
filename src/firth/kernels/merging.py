"""Copying and merging the rows of shards. Arrays of addresses say where each row is."""

import math

import numpy as np

from firth.kernels.jit import kernel
from firth.kernels.simd import (
    WIDTH,
    clear,
    copy,
    fma,
    load,
    prefetch_row,
    row_of,
    splat,
    store,
    total,
)

_AHEAD = 10  # rows between a prefetch and its use


@kernel
def copy_rows(targets: np.ndarray, sources: np.ndarray, width: int) -> None:
    for i in range(len(targets)):
        if i + _AHEAD < len(targets):
            prefetch_row(sources[i + _AHEAD], width)
            prefetch_row(targets[i + _AHEAD], width)
        copy(targets[i], sources[i], width)


@kernel
def catch_up(rows: np.ndarray, sent: np.ndarray, merged: np.ndarray, width: int) -> None:
    """Move each row by as much as merging moved the version that was `sent`, and renew that."""
    for i in range(len(rows)):
        if i + _AHEAD < len(rows):
            prefetch_row(rows[i + _AHEAD], width)
            prefetch_row(sent[i + _AHEAD], width)
        for column in range(0, width, WIDTH):
            value = load(rows[i], column) - load(sent[i], column) + load(merged[i], column)
            store(rows[i], column, value)
            store(sent[i], column, value)


@kernel
def merge(rows: np.ndarray, versions: np.ndarray, settling: float, work: np.ndarray) -> None:
    """Replace each row by the merge of its versions. Equal `rows` lie together.

    A rare word's changes are small steps on one path, and add up. A common word's row gets all the
    way to its goal in each shard, so their sum would overshoot; they are averaged, so far as they
    agree in direction (as in Adasum, Maleki et al. 2020). The size of the changes tells which it
    is: `settling` is the sum of their squares at which a row is taken to have arrived.
    """
    width, summed, squares = work.shape[1], row_of(work, 0), splat(0.0)
    first = 0
    for i in range(len(rows)):
        if i + _AHEAD < len(rows):
            prefetch_row(rows[i + _AHEAD], width)
            prefetch_row(versions[i + _AHEAD], width)
        row, last = rows[i], i + 1 == len(rows) or rows[i + 1] != rows[i]
        if last and i == first:
            copy(row, versions[i], width)
            first = i + 1
            continue
        length = splat(0.0)
        for column in range(0, width, WIDTH):
            change = load(versions[i], column) - load(row, column)
            both = load(summed, column) + change
            store(summed, column, both)
            squares, length = fma(change, change, squares), fma(both, both, length)
        if last:
            size = total(squares)
            excess = max(total(length) / (size + 1e-30) - 1, 0.0)
            share = 1 / (1 - excess * math.expm1(-size / settling))
            for column in range(0, width, WIDTH):
                store(row, column, fma(load(summed, column), share, load(row, column)))
            clear(summed, width)
            first, squares = i + 1, splat(0.0)
