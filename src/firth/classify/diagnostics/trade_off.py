"""What a student gains and gives up: it, its teacher and the n-grams, side by side."""

from collections.abc import Callable
from time import perf_counter
from typing import Any

import numpy as np

SHARES = 0.1, 0.25, 0.5  # of the texts, escalated
_SECONDS, _MOST_TEXTS = 0.2, 2000


def seconds_a_text(work: Callable[[list[str]], object], texts: list[str]) -> float:
    """Time a batch that grows until it takes long enough to time."""
    work(texts[:1])
    size, seconds = 8, 0.0
    while seconds < _SECONDS / 4 and size < _MOST_TEXTS:
        size *= 4
        batch, started = [texts[i % len(texts)] for i in range(size)], perf_counter()
        work(batch)
        seconds = perf_counter() - started
    return seconds / size


def bytes_of(state: Any) -> int:
    """Count the bytes of the arrays, which are nearly all of a file."""
    if hasattr(state, "_pack"):
        return bytes_of(state._pack())
    if isinstance(state, dict | list | tuple):
        return sum(map(bytes_of, state.values() if isinstance(state, dict) else state))
    return state.nbytes if isinstance(state, np.ndarray) else 0


def texts_a_second(seconds: float) -> int:
    """Round a speed to two figures."""
    return max(1, int(float(f"{1 / seconds:.2g}")))
