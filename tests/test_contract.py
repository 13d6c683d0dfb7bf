"""What every model in the catalog must do."""

import pickle
from functools import cache

import numpy as np
import pytest
from toys import TOPICS, corpus, labelled

import firth
from firth import catalog

NAMES = list(catalog.MODELS)
TEXTS = ["the cat and the dog", "a plum with a pear", "", "hammer, saw!", "未知 ξένος"]
every_model = pytest.mark.parametrize("name", NAMES)


def build(name, **options):
    entry = catalog.MODELS[name]
    if entry.job == catalog.CLASSIFIER:
        return entry.load()(**options).fit(*labelled())
    if entry.job != catalog.ENCODER:
        options = {"dim": 12, "epochs": 20} | ({} if name == "glove" else {"sample": 0}) | options
    return entry.load()(**options).fit(corpus())


trained = cache(lambda name: build(name, threads=1))


def output(model, texts):
    matrix = model.predict_proba(texts) if hasattr(model, "predict") else model.encode(texts)
    return matrix.toarray() if hasattr(matrix, "toarray") else matrix


@every_model
def test_learns_a_toy_task(name):
    model, (texts, labels) = trained(name), labelled(60, seed=1)
    if hasattr(model, "predict"):
        assert model.score(texts, labels) >= 0.95
        return
    # Word vectors must place texts by topic even when they have no word in common.
    left, right = ([" ".join(w[part]) for w in TOPICS.values()] for part in (slice(4), slice(4, 8)))
    if catalog.MODELS[name].job != catalog.WORDS:
        left, right = texts[:3], [" ".join(words) for words in TOPICS.values()]
    left, right = output(model, left), output(model, right)
    cosines = left @ (right / np.linalg.norm(right, axis=1, keepdims=True)).T
    assert cosines.argmax(axis=1).tolist() == [0, 1, 2]


@every_model
def test_reloads_to_equal_output_and_equal_bytes(name, tmp_path):
    model = trained(name)
    model.save(tmp_path / "first")
    loaded = firth.load(tmp_path / "first")
    assert type(loaded) is type(model)
    assert loaded.describe() == model.describe()
    np.testing.assert_array_equal(output(loaded, TEXTS), output(model, TEXTS))
    loaded.save(tmp_path / "second")
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()


@every_model
def test_batched_and_single_calls_agree(name):
    singly = np.vstack([output(trained(name), [text]) for text in TEXTS])
    np.testing.assert_allclose(output(trained(name), TEXTS), singly, atol=1e-5)


@every_model
def test_takes_empty_text_and_no_text(name):
    found = output(trained(name), ["", None, " \n"])
    assert np.isfinite(found).all()
    assert (found == found[0]).all()
    assert output(trained(name), []).shape == (0, found.shape[1])


@every_model
def test_a_seed_gives_identical_bytes(name, tmp_path):
    """On one thread for vectors, and at any thread count for classifiers."""
    threads = 5 if catalog.MODELS[name].job == catalog.CLASSIFIER else 1
    trained(name).save(tmp_path / "first")
    build(name, threads=threads).save(tmp_path / "second")
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()


@every_model
def test_pickles_and_keeps_its_output_until_the_next_fit(name):
    before = output(trained(name), TEXTS)
    model = pickle.loads(pickle.dumps(trained(name)))
    changes = {"dim": 64, "window": 9, "word_ngrams": 3, "lowercase": False, "k": 7, "buckets": 4}
    model.set_params(**{key: value for key, value in changes.items() if key in model.get_params()})
    np.testing.assert_array_equal(output(model, TEXTS), before)


@every_model
def test_is_public_and_says_so_when_untrained(name, tmp_path):
    model = getattr(firth, catalog.MODELS[name].class_name)()
    assert model.kind == name
    for use in (lambda: output(model, ["a"]), lambda: model.save(tmp_path / "m")):
        with pytest.raises(firth.FirthError, match="call fit first"):
            use()
