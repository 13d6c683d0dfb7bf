"""A new learner is one short file, such as the top of this one, and one line of the catalog."""

from pathlib import Path

import numpy as np
from toys import labelled, rated, write_table

import firth
from firth import catalog
from firth.classify.learner import Fit, OptionsOf
from firth.classify.learners.featured import FeatureLearner
from firth.classify.scorers.matrices import LinearScorer
from firth.core.options import option


class Centroids(FeatureLearner):
    power: float = option(1.0, "Raise each feature to this power.", above=0)

    def learn_matrix(self, data, task):
        rows, scores = data.matrix.to_dense(), np.zeros(task.target.outputs.shape)
        for split in reversed(task.splits):
            own, goals = task.trains(split), task.target.outputs
            weights = (
                (rows[own] ** self.power).T @ (goals[own] - goals[own].mean(axis=0)) / own.sum()
            )
            scores[task.folds == split] = rows[task.folds == split] @ weights
        return Fit(LinearScorer.of(np.pad(weights, [(0, 1), (0, 0)])), scores)


class CentroidClassifier(firth.Classifier, OptionsOf[Centroids]):
    """Rocchio's classifier."""

    kind = "centroid"


def test_it_has_every_verb_and_target(monkeypatch, run, ask):
    entry = catalog.Entry(f"{__name__}:CentroidClassifier", catalog.CLASSIFIER, "Centroids.")
    monkeypatch.setitem(catalog.MODELS, "centroid", entry)
    write_table(Path("labels.csv"), *labelled())
    write_table(Path("numbers.csv"), *rated())
    run("train", "centroid", "labels.csv", "--power", 0.5, "--min-familiarity", 0.01, "-o", "m")
    assert ask("evaluate", "m", "labels.csv")[0]["accuracy"] == 1
    assert ask("predict", "m", stdin="a plum and a pear")[0]["probability"] > 0.5
    assert run("explain", "m", "the cat").stdout.startswith("animals")
    [facts] = ask("train", "centroid", "numbers.csv", "--target", "number", "-o", "n")
    assert facts["held_out"]["pearson"] > 0.9


def test_an_estimator_stands_on_few_classes():
    entries = [entry for entry in catalog.MODELS.values() if entry.address.startswith(".classify")]
    for entry in entries:
        bases = entry.load().__mro__[1:]
        assert sum(cls.__module__ not in ("abc", "builtins") for cls in bases) <= 7, entry.address
