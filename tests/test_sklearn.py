"""firth's models among scikit-learn's tools."""

import numpy as np
import pytest
import sklearn
from sklearn.base import is_classifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from toys import corpus, labelled, tagged, transformer

import firth
from firth import catalog


@pytest.mark.parametrize("kind", ["vectors", "pretrained"])
def test_a_trained_encoder_is_a_step_of_a_pipeline(kind, tmp_path):
    texts, labels = labelled()
    if kind == "vectors":
        encoder = firth.SkipGram(dim=8, sample=0).fit(corpus()).vectors
    else:
        encoder = firth.Pretrained(transformer(tmp_path))
    through = cross_val_predict(make_pipeline(encoder, LogisticRegression()), texts, labels, cv=2)
    direct = cross_val_predict(LogisticRegression(), encoder.encode(texts), labels, cv=2)
    assert list(through) == list(direct)


def test_a_pipeline_scores_and_weighs_with_metadata_routing():
    (texts, labels), weights = labelled(), np.arange(90) % 3 == 0
    wrong = ["animals"] * 90  # which is right where the weight is
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(firth.LinearClassifier()).fit(texts, labels)
        assert pipeline.score(texts, wrong) == pytest.approx(1 / 3)
        assert pipeline.score(texts, wrong, sample_weight=weights) == 1
        assert make_pipeline(firth.Tagger()).fit(*tagged()).score(*tagged(20, seed=1)) > 0.9


@pytest.mark.parametrize("names", [["c", "a", "b"], [10, 2, 1]])
def test_class_weights_keep_their_classes_in_cross_val_predict(names):
    texts, topics = labelled(length=1)
    labels = np.array([names[i % 3] for i in range(len(topics))])
    model = firth.LinearClassifier(class_weight=dict(zip(names, [9, 1, 3], strict=True)))
    ((train, test), _) = folds = list(KFold(2).split(texts))
    probabilities = cross_val_predict(model, texts, labels, cv=folds, method="predict_proba")
    model.fit([texts[i] for i in train], labels[train])
    np.testing.assert_allclose(probabilities[test], model.predict_proba([texts[i] for i in test]))


def test_only_classifiers_are_tagged_as_classifiers():
    jobs = "classifier", "question answering", "attribution", "verification"
    for entry in catalog.MODELS.values():
        assert is_classifier(entry.load()()) == (entry.job.name in jobs), entry.class_name
    assert cross_val_score(firth.Tagger(), *tagged(), cv=2, error_score="raise").min() > 0.9
