import numpy as np
import pytest
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.preprocessing import normalize
from toys import corpus

import firth

TRAIN, NEW = corpus(50), ["Cat cat cat dog unknown plum", "", "saw"]


def assert_equal_features(bag, peer, texts, spelling="{}"):
    names = [spelling.format(name) for name in peer.get_feature_names_out()]
    assert sorted(bag.features) == sorted(names)
    found = bag.encode(texts).toarray()[:, list(map(bag.features.index, names))]
    np.testing.assert_allclose(found, peer.transform(texts).toarray(), atol=1e-5)


@pytest.mark.parametrize("norm", ["l2", "l1", "none"])
@pytest.mark.parametrize("weighting", ["tfidf", "count", "binary"])
def test_word_features_equal_scikit_learns(weighting, norm):
    tfidf = weighting == "tfidf"
    peer = TfidfVectorizer(token_pattern=r"\w+", ngram_range=(1, 3), min_df=2, use_idf=tfidf)
    peer.set_params(
        sublinear_tf=tfidf, binary=weighting == "binary", norm=None if norm == "none" else norm
    )
    bag = firth.Bag(weighting=weighting, norm=norm, word_ngrams=3, min_count=2)
    assert_equal_features(bag.fit(TRAIN), peer.fit(TRAIN), TRAIN + NEW)


def test_character_features_equal_scikit_learns():
    texts = ["naïve café owners", "señor ñandú café", "très naïve"]
    peer = CountVectorizer(analyzer="char_wb", ngram_range=(2, 4)).fit(texts)
    bag = firth.Bag(word_ngrams=0, char_ngrams=4, weighting="count", norm="none").fit(texts)
    assert_equal_features(bag, peer, texts, "[{}]")


def test_edges_and_unspaced_scripts():
    bag = firth.Bag(word_ngrams=2, edges=True).fit(["好吃 ok"])
    assert set(bag.features) == {"<s> 好", "好", "好吃", "吃", "吃 ok", "ok", "ok </s>"}


def test_words_and_characters_share_the_norm_equally():
    bag = firth.Bag(char_ngrams=4).fit(TRAIN)
    squares, words = bag.encode(TRAIN).toarray() ** 2, [name[0] != "[" for name in bag.features]
    np.testing.assert_allclose(
        [squares.sum(axis=1), 2 * squares[:, words].sum(axis=1)], 1, atol=1e-5
    )


def test_signed_hashing_keeps_dot_products(tmp_path):
    options = {"word_ngrams": 2, "char_ngrams": 3, "weighting": "count", "norm": "none"}
    exact = normalize(firth.Bag(**options).fit(TRAIN).encode(TRAIN))
    firth.Bag(buckets=4096, **options).fit(TRAIN).save(tmp_path / "m")
    hashed = normalize(firth.load(tmp_path / "m").encode(TRAIN))
    assert hashed.shape == (50, 4096)
    assert 0.4 < (hashed.data < 0).mean() < 0.6
    assert np.abs((hashed @ hashed.T - exact @ exact.T).toarray()).mean() < 0.02


def test_max_features_keeps_the_commonest():
    assert firth.Bag(max_features=2).fit(["a b c", "a b", "a d"]).features == ["a", "b"]


def test_one_hot_sequences():
    full, empty = firth.Bag().fit(["a b", "a b c", "a"]).one_hot(["c zebra a", ""])
    assert full.toarray().tolist() == [[0, 0, 1], [0, 0, 0], [1, 0, 0]]
    assert empty.shape == (0, 3)
