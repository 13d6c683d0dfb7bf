"""Finding pairs of words that act as one, such as new_york, and joining them in a corpus."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from firth.core.strings import Strings
from firth.text.corpus import Corpus
from firth.text.keytable import KeyTable
from firth.text.pairs import count_pairs

_BUDGET = 256 << 20


def find_phrases(corpus: Corpus, min_count: int, threshold: float) -> frozenset[tuple[str, str]]:
    """Adjacent words whose normalized pointwise mutual information reaches the threshold.

    That is 0 for words that meet by chance, and 1 for words that are never apart.
    """
    phrases = set()
    log_chances = np.log(corpus.counts / len(corpus.ids))
    for pairs, counts in count_pairs(corpus, [1], ordered=True, budget=_BUDGET):
        together = np.log(counts / len(corpus.ids))
        scores = (together - log_chances[pairs].sum(axis=1)) / -together
        chosen = pairs[(counts >= min_count) & (scores >= threshold)]
        phrases |= {(corpus.words[left], corpus.words[right]) for left, right in chosen.tolist()}
    return frozenset(phrases)


def join_phrases(corpus: Corpus) -> Corpus:
    """The corpus with its tokenizer's phrases joined, from the left, as the tokenizer does."""
    ids = dict(corpus.words.positions) if corpus.tokenizer.phrases else {}
    phrases = [pair for pair in sorted(corpus.tokenizer.phrases) if ids.keys() >= set(pair)]
    if not phrases:
        return corpus
    table = KeyTable()
    table.add(np.array([ids[left] << 32 | ids[right] for left, right in phrases], np.uint64))
    joined_ids = np.array([ids.setdefault("_".join(pair), len(ids)) for pair in phrases], np.int32)
    counts = np.zeros(len(ids), np.int64)

    def chunks() -> Iterator[np.ndarray]:
        swallowed = False  # whether the last chunk's last token took this chunk's first
        for start, end in corpus.chunks():
            tokens = np.append(corpus.ids[start : end + 1], 0).astype(np.uint64)[: end - start + 1]
            pairs = table.find(tokens[:-1] << np.uint64(32) | tokens[1:])
            first, last = np.searchsorted(corpus.offsets, [start, end], "right")
            pairs[corpus.offsets[first:last] - 1 - start] = -1  # not across the end of a record
            pairs[: int(swallowed)] = -1
            # In a run of overlapping pairs, every other one is joined.
            places = np.arange(len(pairs))
            joins = (places - np.maximum.accumulate(np.where(pairs < 0, places, -1))) % 2 == 1
            chunk = np.where(joins, joined_ids[pairs], corpus.ids[start:end])
            chunk[np.append(swallowed, joins[:-1])] = -1
            swallowed = bool(joins[-1])
            np.add.at(counts, chunk[chunk >= 0], 1)
            yield chunk

    return replace(corpus.rewritten(chunks()), words=Strings.of(ids), counts=counts)
