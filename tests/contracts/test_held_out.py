"""The score that training shows is that of a model that never saw the rows or their labels."""

import numpy as np
import pytest
from jobs import JOBS
from toys import TOPICS, labelled, rated

import firth
from firth import catalog

ESTIMATORS = [
    name
    for name, entry in catalog.MODELS.items()
    if entry.job in (catalog.CLASSIFIER, catalog.STUDENT, catalog.REGRESSION)
]


def made(name):
    cls = catalog.MODELS[name].load()
    options = JOBS[catalog.MODELS[name].job].options(name) | {"made_up": 200, "epochs": 2}
    return cls(**{key: value for key, value in options.items() if key in cls().get_params()})


@pytest.mark.parametrize("name", ESTIMATORS)
def test_with_times_it_is_what_a_model_of_the_earlier_rows_scores(name):
    texts, labels = rated(100) if name == "regressor" else labelled(100)
    if name != "regressor":  # a class that only the latest rows have
        texts[86:] = [f"storm rain w{i} {TOPICS['fruit'][i % 8]}" for i in range(14)]
        labels[86:] = ["weather"] * 14
    model = made(name).fit(texts, labels, times=range(100))
    expected = made(name).fit(texts[:80], labels[:80]).evaluate(texts[80:], labels[80:])
    key = "mae" if name == "regressor" else "accuracy"
    assert (model.held_out_["rows"], model.held_out_["latest"]) == (20, True)
    assert model.held_out_[key] == pytest.approx(expected[key])
    assert name == "regressor" or (expected[key] <= 0.3 and "weather" in model.classes_)


def noise(rows, seed):
    """Texts that say nothing of their labels, so that any skill is a leak."""
    rng = np.random.default_rng(seed)
    texts = [" ".join(f"w{i}" for i in rng.integers(0, 300, 8)) for _ in range(rows)]
    return texts, rng.permutation(np.arange(rows) % 2)


def test_choosing_among_candidates_does_not_flatter_the_choice():
    scores = [
        firth.AutoClassifier().fit(*noise(60, seed)).held_out_["accuracy"] for seed in range(25)
    ]
    assert np.mean(scores) < 0.53


def test_rows_that_chose_an_epoch_do_not_score_it():
    model = firth.MLPClassifier(epochs=3, device="cpu").fit(*noise(400, 0))
    assert "held_out_loss" in model.history_[0]
    assert model.held_out_["rows"] == 40
