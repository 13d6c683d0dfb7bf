"""From a transformer to a table, a sum of whose rows points as the transformer's vector does."""

from typing import Any

import numpy as np

from firth.encode.static.lookup import Lookup
from firth.pretrained.transformer import Transformer
from firth.vectors.search import unit

_SMOOTHING = 3e-4  # of the weights that make common words count for less (Arora et al. 2017)
_RIDGE = 2.0  # the first guess at a row counts as so many of its uses
_ROUNDS, _STEPS = 2, 6


def alone(encoder: Transformer, lookup: Lookup) -> np.ndarray:
    """The encoder's vector of each row's word or piece by itself, less their mean."""
    vectors = encoder.pooled(lookup.entries())
    return vectors - vectors.mean(axis=0)


def principal_axes(vectors: np.ndarray, dim: int) -> np.ndarray:
    """Width by `dim`, the axis of most variance first. The vectors are centred."""
    axes = np.linalg.eigh(vectors.T.astype(float) @ vectors)[1][:, ::-1][:, :dim]
    return (axes * np.sign(axes[np.abs(axes).argmax(axis=0), range(axes.shape[1])])).astype("f")


def usual_shares(lookup: Lookup) -> np.ndarray:
    """How often each row may be used, by Zipf's law: vocabularies list common pieces first."""
    rows = lookup.piece_rows[lookup.piece_rows >= 0]
    # They start with an alphabet, though, most of which is rare.
    rare = [len(word) == 1 and not word.isascii() for word in lookup.words.names]
    rows = rows[~np.pad(rare, (0, len(lookup) - len(rare))).astype(bool)[rows]]
    shares = np.full(len(lookup), 1 / (len(lookup) + 30))
    shares[rows] = 1 / (np.arange(len(rows)) + 30)
    return shares / shares.sum()


def weighted(table: np.ndarray, shares: np.ndarray) -> np.ndarray:
    return table * (_SMOOTHING / (_SMOOTHING + shares))[:, None].astype(np.float32)


def random_sentences(lookup: Lookup, count: int, random: np.random.Generator) -> list[str]:
    """Even nonsense shows how much the encoder makes of each word, in company."""
    shares, words = usual_shares(lookup)[: len(lookup.words)] ** 0.8, list(lookup.words.names)
    drawn = random.choice(len(words), (count, 8), p=shares / shares.sum())
    return [" ".join(words[i] for i in row) for row in drawn.tolist()]


def matched(start: np.ndarray, counts: Any, targets: np.ndarray) -> np.ndarray:
    """A table near `start`, such that `counts @ table` has the directions of `targets`.

    With each sum's length held fixed this is ridge regression, done by conjugate gradients.
    """
    table, targets = start.copy(), unit(targets)
    for _ in range(_ROUNDS):
        lengths = np.linalg.norm(counts @ table, axis=1)
        scales = 1 / np.maximum(lengths, 0.1 * lengths.mean() + 1e-12)
        rows = counts.multiply(scales[:, None]).tocsr()
        columns, ridge = rows.T.tocsr(), np.float32(_RIDGE * np.mean(scales**2))
        diagonal = np.asarray(columns.power(2).sum(axis=1)) + ridge
        residual = columns @ (targets - rows @ table) - ridge * (table - start)
        direction = residual / diagonal
        size = np.vdot(residual, direction)
        for _ in range(_STEPS):
            change = columns @ (rows @ direction) + ridge * direction
            step = size / max(np.vdot(direction, change), 1e-30)
            table += step * direction
            residual -= step * change
            before, size = size, np.vdot(residual, scaled := residual / diagonal)
            direction = scaled + size / max(before, 1e-30) * direction
    return table
