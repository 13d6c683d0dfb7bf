"""GloVe: vectors whose dot products fit the logarithms of co-occurrence counts."""

from typing import ClassVar

import numpy as np

from firth import kernels
from firth.core import progress
from firth.core.aligned import padded, padded_width
from firth.core.options import option
from firth.core.parallel import in_threads
from firth.core.spool import Spool
from firth.embed.base import Embedding, Shapes, Training
from firth.text.corpus import Corpus
from firth.text.pairs import count_pairs
from firth.vectors.vectors import Vectors

_JOB_CELLS = 1 << 16
_MANY_WORDS, _MANY_DIMENSIONS = 1000, 20  # with fewer, every direction is needed
_SIDES = ("words", "contexts")


class GloVe(Embedding):
    """Word vectors fitted to distance-weighted co-occurrence counts."""

    kind = "glove"

    window: int = option(10, "Furthest neighbour on each side.", least=1, most=1000)
    rate: float = option(0.05, "AdaGrad's learning rate.", above=0)
    x_max: float = option(10.0, "The count at which a pair gets its full weight.", above=0)
    alpha: float = option(0.75, "The power of a pair's count in its weight.", least=0, most=10)
    memory: int = option(1024, "Megabytes for counting; the rest goes to disk.", least=1)

    _usual_epochs: ClassVar = 15

    def _shapes(self) -> Shapes:
        # The layout that `kernels.glove` describes.
        return dict.fromkeys(_SIDES, (len(self._words), 2 * padded_width(self.dim) + 8))

    def _saved_shapes(self) -> Shapes:
        return self._shapes() | {"sums": (len(self._words), self.dim)}

    def _start(self, name: str, matrix: np.ndarray, random: np.random.Generator) -> None:
        width = padded_width(self.dim)
        super()._start(name, matrix[:, : self.dim], random)
        matrix[:, : self.dim] /= 2
        matrix[:, width : 2 * width] = matrix[:, 2 * width + 1] = 1

    def _cells(self, corpus: Corpus) -> tuple[np.ndarray, np.ndarray]:
        """The upper triangle's pairs of words, shuffled; and each one's log count and weight."""
        pairs, values = Spool(np.int32), Spool(np.float32)
        nearness = [1 / distance for distance in range(1, self.window + 1)]
        for cells, counts in count_pairs(corpus, nearness, ordered=False, budget=self.memory << 20):
            counts[cells[:, 0] == cells[:, 1]] *= 2  # a word beside itself is on both sides
            weights = np.minimum(counts / self.x_max, 1) ** self.alpha
            pairs.append(cells.ravel())
            values.append(np.column_stack([np.log(counts), weights]).ravel())
        return pairs.finish().reshape(-1, 2), values.finish().reshape(-1, 2)

    def _training(self, corpus: Corpus) -> Training:
        pairs, values = self._cells(corpus)
        words, contexts = (self._weights[side] for side in _SIDES)
        size = min(_JOB_CELLS, len(pairs) // 16 + 1)
        jobs = [
            (slice(at, at + size), flip) for at in range(0, len(pairs), size) for flip in (0, 1)
        ]

        def fit(job: tuple[slice, int]) -> np.ndarray:
            part, flip = job
            rate = np.float32(self.rate)
            loss = kernels.glove.fit_cells(words, contexts, pairs[part], values[part], flip, rate)
            return np.array([loss, len(pairs[part])])

        def epoch(number: int, random: np.random.Generator, advance: progress.Advance) -> float:
            sums = np.zeros(2)
            shuffled = [jobs[i] for i in random.permutation(len(jobs))]
            for result in in_threads(fit, shuffled, self.threads if len(pairs) > 10_000 else 1):
                sums += result
                advance(result[1], sums[0] / sums[1])
            return float(sums[0] / sums[1])

        logs, weights = values[:_JOB_CELLS].T
        # New text can have far smaller counts than the biases have learned.
        known = np.log1p(self._counts.max()) ** 2 if self.losses_ else 0
        return Training(epoch, 2 * len(pairs), "cells", float(np.mean(weights * logs**2) + known))

    def _finish(self) -> None:
        sums = self._weights["sums"] = padded(len(self._words), self.dim)
        for side in _SIDES:
            sums += self._weights[side][:, : sums.shape[1]]
        if len(sums) >= _MANY_WORDS and self.dim >= _MANY_DIMENSIONS:
            # The strongest direction says more of how common a word is than of what it means.
            common = sums[:30_000].astype(float)
            strongest = np.linalg.eigh(common.T @ common)[1][:, -1].astype(np.float32)
            sums[:, : self.dim] -= np.outer(sums @ strongest / 2, strongest[: self.dim])

    def _vectors(self) -> Vectors:
        return self._word_vectors(self._weights["sums"])
