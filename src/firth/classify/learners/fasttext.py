"""fastText's classifier, on the row-SGD engine: embed the features, average them, and score."""

from typing import ClassVar

import numpy as np

from firth import kernels
from firth.classify.classifier import Classifier
from firth.classify.learner import Fit, OptionsOf
from firth.classify.learners.featured import Featured, FeatureLearner
from firth.classify.scorers.matrices import LinearScorer
from firth.classify.task import NEVER, Task
from firth.core import progress
from firth.core.aligned import padded
from firth.core.errors import FirthError, flag
from firth.core.options import option
from firth.core.parallel import in_threads
from firth.embed.engine import OutputLayer
from firth.encode.bag import Weighting
from firth.encode.rows import Rows


class FastText(FeatureLearner):
    char_ngrams: int = option(0, "Longest character n-gram; 0 for none.", least=0, most=12)
    weighting: Weighting = option("count", "Share of a feature in the mean.")
    dim: int = option(32, "Length of each embedding.", least=1, most=10_000)
    epochs: int = option(25, "Passes over the data.", least=1)
    rate: float = option(0.5, "Learning rate at the start.", above=0)

    norm: ClassVar = "l1"
    takes_numbers: ClassVar = False

    def learn_matrix(self, data: Featured, task: Task) -> Fit:
        """Each training runs in one thread, so the result is the same at any thread count."""
        rows, held_out = data.matrix, np.zeros(task.target.outputs.shape)
        each = 4 * rows.width * self.dim + 40 * len(rows)
        shared = 12 * rows.width * task.target.outputs.shape[1] + 2 * held_out.nbytes
        threads = task.threads_for(each, shared, f"Lower {flag('dim')} or {flag('max_features')}.")

        def train(split: int) -> np.ndarray:
            inputs, outputs = self._embed(rows, task, split, advance)
            if task.target.outputs.shape[1] < len(outputs):
                outputs = outputs[1:] - outputs[:1]
            if split == NEVER:
                # Nothing stands between the two layers, so their product is all that is kept.
                return np.pad(inputs @ outputs.T, [(0, 1), (0, 0)])
            return rows.take(task.folds == split).times(inputs) @ outputs.T

        with progress.task("training", self.epochs * len(task.splits), "epochs") as advance:
            weights, *scores = in_threads(train, task.splits, threads)
        for split, of_fold in zip(task.splits[1:], scores, strict=True):
            held_out[task.folds == split] = of_fold
        return Fit(LinearScorer.of(weights), held_out)

    def _embed(
        self, rows: Rows, task: Task, split: int, advance: progress.Advance
    ) -> tuple[np.ndarray, np.ndarray]:
        classes, dim = task.target.classes, self.dim
        random = np.random.default_rng([task.seed, split + 1])
        inputs, outputs, work = padded(rows.width, dim), padded(classes, dim), padded(2, dim)
        # Random outputs break the symmetry, so inputs can start at zero and add no noise.
        outputs[:, :dim] = random.normal(0, 1 / np.sqrt(dim), (classes, dim))
        layer = OutputLayer(outputs, "softmax", np.ones(classes, np.int64))
        # A larger step would overshoot, so a heavy row comes round more often instead.
        repeats = np.ceil(task.weights / 2).astype(int)
        pace = self.rate * task.weights / np.maximum(repeats, 1)
        chosen = np.repeat(np.arange(len(rows)), repeats * task.trains(split))
        with layer.scratch() as scratch:
            for epoch in range(self.epochs):
                order = random.permutation(chosen)
                left = 1 - (epoch + np.linspace(0, 1, len(order), endpoint=False)) / self.epochs
                rates = (left * pace[order]).astype(np.float32)
                kernels.rowsgd.labelled(
                    inputs, work, rows.arrays, task.target.matrix, task.target.exclusive, order,
                    rates, layer.outputs, scratch,
                )  # fmt: skip
                advance(1)
        if not np.abs(outputs).max() < 1e4:
            raise FirthError(
                f"Training diverged, so nothing was saved. Lower {flag('rate')} from {self.rate:g}."
            )
        return inputs, outputs


class FastTextClassifier(Classifier, OptionsOf[FastText]):
    """Averaged n-gram embeddings under a softmax, or a sigmoid for each of several labels."""

    kind = "fasttext"
