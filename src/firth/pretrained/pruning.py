"""Making a fine-tuned transformer smaller, with no more training.

On one task's texts, most of the feed-forward neurons in its upper layers repeat the others. Those
that stay take over their work by least squares.
"""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from itertools import islice, tee
from typing import Self

import numpy as np

from firth.pretrained.bert import LAYOUTS
from firth.pretrained.transformer import Transformer
from firth.text.sequences import Sequences

# Ever smaller shapes: the share of its neurons that each sixth of the layers keeps, from the
# bottom. With none, a layer goes altogether.
SHAPES = (
    (1, 1, 1, 1, 1 / 2, 1 / 4),
    (1, 1, 1, 1 / 2, 1 / 4, 1 / 8),
    (1, 1, 1 / 2, 1 / 4, 1 / 8, 1 / 8),
    (1, 1, 1 / 2, 1 / 4, 1 / 8, 0),
    (1, 3 / 4, 3 / 8, 1 / 8, 1 / 8, 0),
    (3 / 4, 5 / 8, 1 / 4, 1 / 8, 1 / 16, 0),
    (3 / 4, 1 / 2, 1 / 4, 1 / 8, 0, 0),
)
_DAMPING = 0.05  # of the neurons' mean variance; it keeps the fit from leaning on rare accidents
_TOKENS_AT_ONCE = 2048


@dataclass(frozen=True)
class Neurons:
    """How each layer's neurons behave on some texts. That outlasts a little more training."""

    means: np.ndarray  # layers by neurons
    covariances: np.ndarray  # layers by neurons by neurons
    _rankings: dict[int, Iterator[int]] = field(default_factory=dict)

    @classmethod
    def of(cls, transformer: Transformer, tokens: Sequences) -> Self:
        depth, size = transformer.depth, transformer.inner
        means, squares = np.zeros((depth, size), np.float32), np.zeros((depth, size, size), "f")
        by_length = np.argsort(tokens.lengths, kind="stable")
        for rows in np.array_split(by_length, -(-len(tokens.ids) // _TOKENS_AT_ONCE)):
            for layer, values in enumerate(transformer.neurons(tokens.take(rows))):
                means[layer] += values.sum(axis=0) / len(tokens.ids)
                squares[layer] += values.T @ values
        for mean, square in zip(means, squares, strict=True):
            square /= len(tokens.ids)
            square -= np.outer(mean, mean)
            square[np.diag_indices(size)] += _DAMPING * square.diagonal().mean() + 1e-9
        return cls(means, squares)

    def pruned(self, transformer: Transformer, shape: Sequence[float]) -> Transformer:
        """Return the transformer in one of the `SHAPES`."""
        layout, depth = LAYOUTS[transformer.config["model_type"]], transformer.depth
        shares = (shape[(2 * layer + 1) * len(shape) // (2 * depth)] for layer in range(depth))
        sizes = [max(round(share * transformer.inner), 1) for share in shares if share]
        floats = transformer.floats()
        new: dict[str, np.ndarray] = {}
        for layer, size in enumerate(sizes):
            if size == transformer.inner:
                continue
            into, out = (f"{layout.layers}.{layer}.{x}" for x in (layout.expand, layout.contract))
            weights, covariance = floats[f"{out}.weight"], self.covariances[layer]
            if layer not in self._rankings:
                [self._rankings[layer]] = tee(_ranking(weights, covariance), 1)
            kept, mean = sorted(islice(copy(self._rankings[layer]), size)), self.means[layer]
            fitted = np.linalg.solve(covariance[np.ix_(kept, kept)], covariance[kept] @ weights.T).T
            new |= {f"{into}.{part}": floats[f"{into}.{part}"][kept] for part in ("weight", "bias")}
            new[f"{out}.weight"] = np.ascontiguousarray(fitted)
            new[f"{out}.bias"] = floats[f"{out}.bias"] + weights @ mean - fitted @ mean[kept]
        gone = tuple(f"{layout.layers}.{layer}." for layer in range(len(sizes), depth))
        smaller = transformer.updated(new)
        own, scales = (
            {name: array for name, array in named.items() if not name.startswith(gone)}
            for named in (smaller.weights, smaller.scales)
        )
        depths = dict.fromkeys({"num_hidden_layers", "n_layers"} & {*smaller.config}, len(sizes))
        config = smaller.config | depths | {"neurons": sizes}
        return replace(smaller, config=config, weights=own, scales=scales)


def _ranking(weights: np.ndarray, covariance: np.ndarray) -> Iterator[int]:
    """Yield each time the neuron that explains most of what the layer's output still lacks.

    This is a pivoted Cholesky factorization, which is worked out only as far as it is asked for.
    """
    lacking, unexplained = covariance @ weights.T, covariance.diagonal().copy()
    factors = np.empty_like(covariance)
    for count in range(len(covariance)):
        gains = np.einsum("ij,ij->i", lacking, lacking) / unexplained
        yield (best := int(np.where(np.isinf(unexplained), -1, gains).argmax()))
        size = unexplained[best] ** 0.5
        factors[count] = (covariance[best] - factors[:count, best] @ factors[:count]) / size
        lacking -= np.outer(factors[count], lacking[best] / size)
        unexplained -= factors[count] ** 2
        unexplained[best] = np.inf
