"""Which texts to label next: those that stand for many others, above all for doubtful ones."""

import numpy as np

_RANDOM_SHARE = 0.1  # of a round, drawn at random so that a model of the labels can be scored
_AT_ONCE = 1000  # rows
MOST_CANDIDATES = 6000


def at_random(rows: int, k: int, random: np.random.Generator) -> np.ndarray:
    """Draw the random share of a round of k."""
    return random.permutation(rows)[: int(_RANDOM_SHARE * min(k, rows))]


def candidates(doubts: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Draw so many rows, each with a chance that follows its doubt."""
    keys = random.exponential(size=len(doubts)) / np.maximum(doubts, 1e-6)
    return np.sort(np.argsort(keys, kind="stable")[:count])


def covering(vectors: np.ndarray, doubts: np.ndarray, known: np.ndarray, k: int) -> list[int]:
    """Choose the k vectors that best cover all of them, by greedy facility location.

    A vector is covered by its likeness to the nearest chosen or `known` one, times its doubt.
    """
    likeness = _likeness(vectors, vectors) * doubts[:, None].astype(np.float32)
    covered = (_likeness(vectors, known).max(axis=1, initial=0) * doubts).astype(np.float32)
    gains = np.sum([_gains(likeness[r], covered[r]) for r in _runs(len(vectors))], axis=0)
    chosen = []
    for _ in range(min(k, len(vectors))):
        chosen.append(best := int(gains.argmax()))
        nearer = np.flatnonzero(likeness[:, best] > covered)
        before = _gains(likeness[nearer], covered[nearer])
        covered[nearer] = likeness[nearer, best]
        gains -= before - _gains(likeness[nearer], covered[nearer])
        gains[best] = -np.inf
    return chosen


def _likeness(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Square the cosines, so that a faint likeness to many counts for less than a close one."""
    cosines = np.maximum(left @ right.T, 0)
    return np.square(cosines, out=cosines)


def _gains(likeness: np.ndarray, covered: np.ndarray) -> np.ndarray:
    return np.maximum(likeness - covered[:, None], 0).sum(axis=0, dtype=float)


def _runs(rows: int) -> list[np.ndarray]:
    return np.array_split(np.arange(rows), rows // _AT_ONCE + 1)
