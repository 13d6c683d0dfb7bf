"""The networks on PAN12 problem C's training texts, under a leaky split and an honest one.

The leaky split deals each book's 500-word segments at random, so that a model has seen the rest
of every book that it is tested on. The honest one keeps books, or for pairs authors, apart.
"""

import warnings
from itertools import combinations

import numpy as np
from authorship import pan12_training
from harness import chosen, header, row

import firth
from firth.authorship.common.segments import Words

CASES = [f"{m}:{view}" for m in ("mlp", "cnn", "siamese") for view in ("words", "char-ngrams")]


def attribution(method, view, texts, authors, books, tested):
    """The accuracy, and that of always naming the author with the most training text."""
    model = firth.Attribution(method=method, view=view, threads=1)
    model.fit(texts[~tested], authors[~tested], groups=books[~tested])
    names, counts = np.unique(authors[~tested], return_counts=True)
    baseline = np.mean(authors[tested] == names[counts.argmax()])
    return f"{model.score(texts[tested], authors[tested]):.1%}", f"{baseline:.1%}"


def siamese(view, texts, authors, books, tested):
    """On as many pairs by two authors as by one, so that any constant answer scores 50%."""
    model = firth.Siamese(view=view, min_ratio=1, threads=1)
    model.fit(texts[~tested], authors[~tested], groups=books[~tested])
    pairs = np.array(
        [p for p in combinations(np.flatnonzero(tested), 2) if len(set(books[[*p]])) > 1]
    )
    same, random = authors[pairs[:, 0]] == authors[pairs[:, 1]], np.random.default_rng(0)
    count = min(same.sum(), 150)
    picked = np.concatenate([random.permutation(np.flatnonzero(s))[:count] for s in (same, ~same)])
    found = model.evaluate(texts[pairs[picked]].tolist(), same[picked])
    return f"{found['accuracy']:.1%} (AUC {found['auc']:.2f})", f"{found['baseline']:.1%}"


def main():
    known = pan12_training("C")
    parts = [(s.text, d.author, i) for i, d in enumerate(known) for s in Words(d.text).cut(500)]
    texts, authors, books = (np.array(column, object) for column in zip(*parts, strict=True))
    at_random = np.random.default_rng(0).permutation(len(texts)) < len(texts) // 4
    header("Model", "View", "Leaky", "Its baseline", "Honest", "Its baseline")
    for method, view in (case.split(":") for case in chosen(CASES)):
        leaky = texts, authors, np.arange(len(texts)), at_random  # each segment passes for a book
        if method == "siamese":
            honest = texts, authors, books, np.isin(authors, sorted(set(authors))[-3:])
            row(f"`{method}`", view, *siamese(view, *leaky), *siamese(view, *honest))
        else:
            splits = leaky, (texts, authors, books, books % 2 == 1)
            row(
                f"`{method}`",
                view,
                *(x for split in splits for x in attribution(method, view, *split)),
            )


if __name__ == "__main__":
    warnings.simplefilter("ignore", firth.FirthWarning)
    main()
