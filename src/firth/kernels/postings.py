"""BM25 over postings: finding the best documents, scoring chosen passages, and feedback.

A sparse matrix is three arrays: where each row starts, and its entries' columns and values.
"""

import numpy as np

from firth.kernels.jit import inline, kernel


@inline
def _sift(
    keys: np.ndarray, values: np.ndarray, row: int, size: int, key: int, value: float
) -> None:
    """Replace the root of a row's heap, which is its least value; or of equals, the last key."""
    place = 0
    while 2 * place + 1 < size:
        child = 2 * place + 1
        if child + 1 < size:
            left, right = values[row, child], values[row, child + 1]
            child += (right < left) | ((right == left) & (keys[row, child + 1] > keys[row, child]))
        if values[row, child] > value or (values[row, child] == value and keys[row, child] < key):
            break
        keys[row, place], values[row, place], place = keys[row, child], values[row, child], child
    keys[row, place], values[row, place] = key, value


@kernel
def search(
    offsets: np.ndarray,
    terms: np.ndarray,
    shares: np.ndarray,
    starts: np.ndarray,
    passages: np.ndarray,
    weights: np.ndarray,
    owners: np.ndarray,
    blank: np.ndarray,
    totals: np.ndarray,
    best: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Find each query's best documents, by the best passage of each. `scores` come as zeros.

    Each passage's total starts from `blank`: zero, or far below it for one that is left out.
    """
    size = best.shape[1]
    for query in range(len(best)):
        for passage in range(len(totals)):
            totals[passage] = blank[passage]
        for entry in range(offsets[query], offsets[query + 1]):
            term, share = terms[entry], shares[entry]
            for at in range(starts[term], starts[term + 1]):
                totals[np.uint32(passages[at])] += share * weights[at]
        least, passage = np.float32(0), 0
        while passage < len(totals):
            if totals[passage] <= least:
                passage += 1
                continue
            # A document's passages are neighbours, and only its best is kept.
            top = passage
            while passage < len(totals) and owners[passage] == owners[top]:
                top = passage if totals[passage] > totals[top] else top
                passage += 1
            _sift(best, scores, query, size, top, totals[top])
            least = scores[query, 0]
        for end in range(size - 1, 0, -1):  # a heap sort
            key, value = best[query, end], scores[query, end]
            best[query, end], scores[query, end] = best[query, 0], scores[query, 0]
            _sift(best, scores, query, end, key, value)


@kernel
def transpose(
    starts: np.ndarray,
    passages: np.ndarray,
    weights: np.ndarray,
    places: np.ndarray,
    terms: np.ndarray,
    values: np.ndarray,
) -> None:
    """List each passage's terms. `places` come as where its list starts, and are used up."""
    for term in range(len(starts) - 1):
        for at in range(starts[term], starts[term + 1]):
            place = places[passages[at]]
            terms[place], values[place], places[passages[at]] = term, weights[at], place + 1


@kernel
def score(
    offsets: np.ndarray,
    terms: np.ndarray,
    shares: np.ndarray,
    starts: np.ndarray,
    held: np.ndarray,
    weights: np.ndarray,
    chosen: np.ndarray,
    asked: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Score each query's chosen passages, other than -1. `asked` is a zero for each term."""
    for query in range(len(chosen)):
        for entry in range(offsets[query], offsets[query + 1]):
            asked[terms[entry]] += shares[entry]
        for place in range(chosen.shape[1]):
            total, passage = np.float32(0), chosen[query, place]
            if passage >= 0:
                for at in range(starts[passage], starts[passage + 1]):
                    total += asked[np.uint32(held[at])] * weights[at]
            scores[query, place] = total
        for entry in range(offsets[query], offsets[query + 1]):
            asked[terms[entry]] = 0


@kernel
def expand(
    starts: np.ndarray,
    held: np.ndarray,
    weights: np.ndarray,
    seeds: np.ndarray,
    trust: np.ndarray,
    sums: np.ndarray,
    terms: np.ndarray,
    shares: np.ndarray,
) -> None:
    """Find the heaviest terms of each query's seed passages. `sums` and `shares` come as zeros."""
    for query in range(len(seeds)):
        for keeping in (False, True):
            for place in range(seeds.shape[1]):
                if trust[query, place] <= 0:
                    continue
                for at in range(starts[seeds[query, place]], starts[seeds[query, place] + 1]):
                    term = held[at]
                    if not keeping:
                        sums[term] += trust[query, place] * weights[at]
                        continue
                    if sums[term] > shares[query, 0]:
                        _sift(terms, shares, query, shares.shape[1], term, sums[term])
                    sums[term] = 0
