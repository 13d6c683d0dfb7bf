"""Dense vectors of texts with no pretrained model, by latent semantic analysis."""

from collections.abc import Sequence

import numpy as np

from firth.encode.bag import Bag
from firth.vectors.search import unit

_DIM, _MOST_CHARACTERS, _MOST_FEATURES = 128, 2000, 100_000
_SHORT_TEXT = 300  # characters; longer texts have words enough without character n-grams


def latent_vectors(texts: Sequence[str], seed: int) -> np.ndarray:
    """Return a `centred` vector for each text. They compare only with each other."""
    from sklearn.utils.extmath import randomized_svd

    starts = [text[:_MOST_CHARACTERS] for text in texts]
    short = sum(map(len, starts)) < _SHORT_TEXT * len(starts)
    bag = Bag(word_ngrams=1 + short, char_ngrams=4 * short, max_features=_MOST_FEATURES, seed=seed)
    rows = bag._fit_rows(starts)
    shared = rows.filtered((rows.frequencies() > 1)[rows.columns])  # the rest link no two texts
    dim = min(_DIM, len(texts), rows.width)
    left, sizes, _ = randomized_svd(shared.to_scipy(), dim, n_iter=2, random_state=seed % 2**32)
    return centred(unit(left * sizes))


def centred(vectors: np.ndarray) -> np.ndarray:
    """Turn vectors into directions from their mean, so that what all share counts for nothing."""
    return unit(vectors - vectors.mean(axis=0)).astype(np.float32)
