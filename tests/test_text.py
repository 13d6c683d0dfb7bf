import random
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import regex

from firth.text.corpus import Corpus, read_corpus
from firth.text.keytable import KeyTable
from firth.text.pairs import count_pairs
from firth.text.phrases import join_phrases
from firth.text.tokenizer import Tokenizer

ALPHABET = "aB7 .,'’_-\n\0\té\u0301İςक्ि中文ก้😀🏽\u200d\u00a0$"


def random_texts(seed, count=300):
    rng = random.Random(seed)
    return ["".join(rng.choices(ALPHABET, k=rng.randrange(15))) for _ in range(count)]


def records(corpus):
    return [[corpus.words[i] for i in ids] for ids in np.split(corpus.ids, corpus.offsets[1:-1])]


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Don’t pay $3.50, Ann.", ["don't", "pay", "$", "3.50", ",", "ann", "."]),
        ("हिन्दी भाषा", ["हिन्दी", "भाषा"]),
        ("很好吃ok", ["很", "好", "吃", "ok"]),
        ("cafe\u0301 CAFÉ", ["café", "café"]),
        ("👍🏽a_b 'x'", ["👍🏽", "a_b", "'", "x", "'"]),
        ("half \ud83d pair \udcff", ["half", "pair"]),
    ],
)
def test_tokens(text, tokens):
    assert Tokenizer()(text) == tokens


def test_settings():
    assert Tokenizer(lowercase=False, punctuation=False)("A, b!") == ["A", "b"]
    assert Tokenizer(spaces_only=True)("AB-12/x  c.") == ["ab-12/x", "c."]


def test_the_kernel_agrees_with_a_regular_expression():
    mark, letter = r"[\p{M}\p{Cf}\p{Emoji_Modifier}]", r"[[\p{L}_]--[\p{Han}\p{Thai}]]"
    part = rf"(?:{letter}{mark}*(?:['’](?={letter}))?|\d{mark}*(?:[.,](?=\d))?)"
    pattern = regex.compile(rf"(?V1){part}+|[^\p{{Z}}\p{{Cc}}]{mark}*")
    for text in random_texts(0, 3000):
        spans = Tokenizer().locate(text)
        assert spans == [found.span() for found in pattern.finditer(text)], ascii(text)
        assert [Tokenizer().normalize(text[a:b]) for a, b in spans] == Tokenizer()(text)


def test_a_corpus_holds_what_the_tokenizer_gives():
    texts = random_texts(2)
    corpus, expected = read_corpus(iter(texts), Tokenizer()), [Tokenizer()(text) for text in texts]
    assert records(corpus) == expected
    counts = Counter(word for words in expected for word in words)
    assert dict(zip(corpus.words, corpus.counts, strict=True)) == counts
    common = corpus.renumbered(corpus.commonest(10))
    assert records(common) == [[word for word in words if counts[word] >= 10] for words in expected]
    assert (np.diff(common.counts) <= 0).all()


def test_token_lists_are_taken_as_they_are():
    lists = [["New York", "is", "BIG!"], [], ["is"]]
    assert records(read_corpus(lists, Tokenizer())) == lists


@pytest.mark.parametrize("chunk", [1, 7, 10_000])
def test_a_corpus_joins_phrases_as_the_tokenizer_does(chunk, monkeypatch):
    monkeypatch.setattr(Corpus.chunks, "__defaults__", (chunk,))
    rng = random.Random(3)
    texts = [" ".join(rng.choices("abc", k=rng.randrange(9))) for _ in range(100)]
    tokenizer = Tokenizer(phrases=frozenset({("a", "a"), ("a", "b"), ("b", "c"), ("x", "a")}))
    corpus = join_phrases(replace(read_corpus(texts, Tokenizer()), tokenizer=tokenizer))
    assert records(corpus) == tokenizer.tokenize(texts)
    assert corpus.counts.tolist() == np.bincount(corpus.ids, minlength=len(corpus.words)).tolist()


def test_pair_counts_are_the_same_when_they_spill():
    rng = np.random.default_rng(4)
    lists = [list(map(str, rng.integers(0, 80, rng.integers(0, 40)))) for _ in range(200)]
    corpus, expected = read_corpus(lists, Tokenizer()), Counter()
    for ids in np.split(corpus.ids, corpus.offsets[1:-1]):
        for distance in (1, 2):
            for pair in zip(ids, ids[distance:], strict=False):
                expected[pair] += 1 / distance
    for budget in (10_000, 1 << 30):
        batches = list(count_pairs(corpus, [1, 0.5], ordered=True, budget=budget))
        assert (len(batches) > 1) == (budget == 10_000)
        found = [(tuple(pair), n) for batch in batches for pair, n in zip(*batch, strict=True)]
        assert sorted(found) == sorted(expected.items())


def test_a_key_table_numbers_like_a_dict():
    keys = np.random.default_rng(5).integers(0, 5000, 20_000).astype(np.uint64)
    table, expected = KeyTable(), {}
    ids = np.concatenate([table.add(part)[0] for part in np.array_split(keys, 7)])
    assert ids.tolist() == [expected.setdefault(key, len(expected)) for key in keys.tolist()]
    assert table.find(np.arange(6000, dtype=np.uint64)).tolist() == [
        expected.get(k, -1) for k in range(6000)
    ]
