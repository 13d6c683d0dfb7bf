"""Adding up the postings of a query's terms, and keeping the best documents."""

import numpy as np

from firth.kernels.jit import kernel


@kernel
def search(
    terms: np.ndarray,
    offsets: np.ndarray,
    starts: np.ndarray,
    passages: np.ndarray,
    weights: np.ndarray,
    owners: np.ndarray,
    totals: np.ndarray,
    best: np.ndarray,
    scores: np.ndarray,
) -> None:
    """For each query, each best document's best passage. `totals` and `scores` come as zeros."""
    last = best.shape[1] - 1
    for query in range(len(best)):
        for term in terms[offsets[query] : offsets[query + 1]]:
            for at in range(starts[term], starts[term + 1]):
                totals[np.uint32(passages[at])] += weights[at]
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
            place = last
            while place and scores[query, place - 1] < totals[top]:
                best[query, place], scores[query, place] = (
                    best[query, place - 1],
                    scores[query, place - 1],
                )
                place -= 1
            best[query, place], scores[query, place] = top, totals[top]
            least = scores[query, last]
        for passage in range(len(totals)):
            totals[passage] = 0
