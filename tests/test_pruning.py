"""Pruning a fine-tuned transformer, on tiny random ones."""

import numpy as np
import pytest
from toys import base, corpus, labelled, transformer

import firth
from firth.classify.learners import pruner
from firth.pretrained.hub import Source
from firth.pretrained.pruning import SHAPES, Neurons
from firth.pretrained.transformer import Transformer


@pytest.mark.parametrize("kind", ["bert", "distilbert"])
def test_neurons_that_repeat_others_go_at_no_cost(kind, tmp_path, monkeypatch):
    monkeypatch.setattr("firth.pretrained.pruning._DAMPING", 1e-4)
    folder = transformer(tmp_path, kind, initializer_range=0.3, hidden_dim=16)
    whole = Transformer.open(Source.find(str(folder))).on(1, "cpu")
    into = [name for name in whole.weights if "intermediate" in name or "lin1" in name]
    whole = whole.updated({name: whole.weights[name][np.arange(16) % 8] for name in into})
    known, new = (whole.pieces.windows(corpus(100, seed=seed)).tokens for seed in (0, 1))
    neurons = Neurons.of(whole, known)
    half, quarter = (neurons.pruned(whole, [share] * 6) for share in (1 / 2, 1 / 4))
    assert half.config["neurons"] == [8] * 3
    np.testing.assert_allclose(half.pooled(new), whole.pooled(new), atol=0.01)
    assert np.abs(quarter.pooled(new) - whole.pooled(new)).max() > 0.1

    smallest = Transformer.restore(neurons.pruned(whole, SHAPES[-1]).state())
    by_torch = np.empty((len(new), 16))
    for rows, part in smallest._by_torch(new, None):
        by_torch[rows] = part
    assert smallest.depth == 2
    np.testing.assert_allclose(smallest.pooled(new), by_torch, atol=1e-4)


def trained(**options):
    model = firth.TransformerClassifier(base=base(), epochs=1, blend=False, threads=1, **options)
    return model.fit(*labelled(600))


def test_a_classifier_is_pruned_as_far_as_its_answers_stay(tmp_path):
    whole, small, (texts, labels) = trained(prune=False), trained(), labelled(90, seed=1)
    assert small.describe()["parameters"] < 0.75 * whole.describe()["parameters"]
    assert small.score(texts, labels) == whole.score(texts, labels) > 0.95
    small.save(tmp_path / "m")
    alone = [firth.load(tmp_path / "m").predict_proba([text])[0] for text in texts[:5]]
    np.testing.assert_allclose(alone, small.predict_proba(texts)[:5], atol=1e-12)
    assert "model.onnx" in " ".join(small.export_onnx(tmp_path / "onnx"))


def test_it_stays_whole_if_any_pruning_moves_the_answers(monkeypatch):
    monkeypatch.setattr(pruner, "_DIVERGENCE", 0)
    ours, whole = (model.predict_proba(corpus(9)) for model in (trained(), trained(prune=False)))
    np.testing.assert_array_equal(ours, whole)
