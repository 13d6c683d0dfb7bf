"""Long texts are explained in linear time, and a strange text is not answered with confidence."""

import random

import numpy as np
import pytest
from toys import base, labelled

import firth
from firth.classify.estimator import Estimator


def long_text(words):
    rng = random.Random(0)
    text = [f"w{rng.randrange(words)}" for _ in range(words)]
    text[10:40:10] = "plum", "hammer", "pear"
    return " ".join(text)


def characters_read(model, text, monkeypatch):
    read, judge = [], Estimator._judge
    monkeypatch.setattr(
        Estimator, "_judge", lambda self, rows, **how: read.extend(rows) or judge(self, rows, **how)
    )
    model.explain(text)
    return sum(map(len, read))


def test_the_work_is_linear_in_the_length(classifier, monkeypatch):
    for words in (50, 500, 5000):
        assert characters_read(classifier, text := long_text(words), monkeypatch) < 110 * len(text)


@pytest.mark.parametrize(
    "make",
    [
        lambda: firth.CNNClassifier(epochs=1, max_length=200),
        lambda: firth.TransformerClassifier(base=base(), max_length=200),
    ],
)
def test_a_networks_work_is_bounded(make, monkeypatch):
    text = long_text(20_000)
    assert characters_read(make().fit(*labelled()), text, monkeypatch) < len(text) + 100_000


def test_the_strongest_words_of_a_long_text_have_their_exact_weights():
    texts, labels = labelled()
    model = firth.LinearClassifier().fit([*texts, long_text(300)], [*labels, "tools"])
    why = model.explain(text := long_text(1000), "fruit")
    assert len(why.words) == 1000

    def log_odds(text):
        logits = model._judge([text]).logits[0]
        return logits[1] - np.logaddexp(logits[0], logits[2])

    exact = {
        word: log_odds(text) - log_odds(" ".join(w for w in text.split() if w != word))
        for word in set(text.split())
    }
    strongest = dict(why.strongest(10))
    assert strongest == pytest.approx({word: exact[word] for word in strongest}, abs=1e-4)
    assert list(strongest)[:3] == sorted(exact, key=lambda word: -abs(exact[word]))[:3]


def test_a_text_unlike_any_in_training_is_drawn_toward_the_priors(request):
    examples = request.config.rootpath / "examples"
    model = firth.AutoClassifier().fit(examples / "tickets.csv")
    strange = ["The parliament voted against the bill", "Our choir sings at the harvest fair"]
    assert model.predict_proba(strange).max() < 0.5
    assert model.predict(strange).tolist() == [top[0][0] for top in model.predict_top(strange)]
    usual = firth.read_dataset(examples / "test.csv").texts
    unshrunk = model._probabilities(model._judge(usual).logits)
    assert np.abs(model.predict_proba(usual) - unshrunk).max(axis=1).mean() < 0.01
