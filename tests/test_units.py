from collections import Counter

import numpy as np
import pytest
from toys import corpus

from firth.text.sentences import sentence_starts
from firth.text.sequences import shuffled_batches, sorted_batches
from firth.text.tokenizer import Tokenizer
from firth.text.units import Units


@pytest.mark.parametrize("characters", [False, True])
def test_each_known_ngram_has_one_id_and_none_spans_two_texts(characters):
    texts, others = corpus(30), [*corpus(20, seed=1), "", "zzz cat"]
    split = list if characters else str.split
    units = Units.fit(texts, Tokenizer(), characters=characters, longest=3)
    found, ids = units.encode(others), {}
    for n in (1, 2, 3):

        def ngrams(texts, n=n):
            rows = map(split, texts)
            return [
                tuple(r[i - n + 1 : i + 1]) if i >= n - 1 else ()
                for r in rows
                for i in range(len(r))
            ]

        counts = Counter(ngrams(texts))
        for ngram, id_ in zip(ngrams(others), found.ids[:, n - 1].tolist(), strict=True):
            assert bool(id_) == (bool(ngram) and counts[ngram] >= min(n, 2))
            assert not id_ or ids.setdefault(id_, ngram) == ngram
    assert len(set(ids.values())) == len(ids)
    assert max(ids) < len(units)


@pytest.mark.parametrize("characters", [False, True])
def test_every_unit_has_a_place_in_the_text(characters):
    text = "İstanbul’s cafe\u0301 👩‍🔬 ΟΔΟΣ\r\n中文"
    units = Units.fit([text], Tokenizer(), characters=characters)
    assert len(units.locate(text)) == len(units.encode([text]).ids)


def test_batches_hold_each_row_once_and_waste_little_on_padding():
    random = np.random.default_rng(0)
    lengths, rows = random.integers(1, 100, 3000), np.arange(0, 3000, 2)
    for batches in (shuffled_batches(lengths, rows, 32, random), sorted_batches(lengths, rows)):
        assert sorted(np.concatenate(batches)) == list(rows)
        assert sum(len(b) * lengths[b].max() for b in batches) < 1.25 * lengths[rows].sum()


def test_sentences():
    parts = ["Dr. Who met J. Firth, e.g. at 3.14. ", '"Why?" ', "No\nreason\n\n", "好。", "End."]
    assert sentence_starts("".join(parts)) == [len("".join(parts[:i])) for i in range(5)]
