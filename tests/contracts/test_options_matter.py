"""Options: every option changes what is learned or answered, or is refused."""

from functools import cache

import numpy as np
import pytest
from jobs import JOBS, output
from sklearn.base import clone
from toys import corpus

import firth
from firth import catalog
from firth.core.options import options_of

# Where the usual other value, half the default or else 2, would not do.
VALUES = {
    "vectors": lambda: words(),
    "encoder": lambda: words(),
    "stem": "french",
    "min_count": 400,
    "max_features": 5,
    "min_n": 2,
    "prompt": "cat ",
    "class_weight": "animals=3",
    "filters": "4,4",
    "rate": 0.02,
    "dropout": 0.3,
    "passage": 3,
    "clip": 0.001,
    "x_max": 1e6,
    "sample": 0.001,
    "max_length": 3,
    "max_facts": 1,
    "max_words": 10,
    "max_segments": 2,
    "widths": "2",
    "segment": 100,
    "negatives": 2,
    "view": "words",
    ("attribution", "method"): "delta",
    ("language-model", "dropout"): 0.1,
    ("tagger", "method"): "bilstm",
    ("cnn", "filters"): 8,
    ("regressor", "learner"): lambda: firth.SVM(),
    ("language-model", "batch_size"): 1,
    ("siamese", "rate"): 0.001,
}
# The options of a model, or of any model, that this test cannot show at work.
EXEMPT = {
    "threads": "It is about the machine.",
    "device": "It is about the machine.",
    "base": "Each model's own tests try other bases.",
    "budget": "A toy takes less time than any budget.",
    "patience": "It ends only a long training.",
    "preset": "The other presets are too large for a test.",
    "teacher": "It takes a trained model, as the student's own tests give it.",
    "generator": "It takes a language model, as the student's own tests give it.",
    "prune": "The toy holds out too few rows; `test_pruning.py` shows it.",
    "phrases": "The toy corpus has none.",
    "lowercase": "The toy texts have no capitals.",
    "max_segments": "The toy documents are one segment long.",
    ("index", "seed"): "It draws a large index's codes, and the vectors of `plot`; see below.",
    ("index", "feedback"): "The toy documents share no words; `test_matching.py` shows it.",
    ("index", "b"): "The toy documents are of one length.",
    ("glove", "alpha"): "It weighs rare pairs, and the toy corpus has none.",
    ("language-model", "running"): "The toy documents are one line long.",
    ("bag", "edges"): "It needs word pairs, as `test_bag.py` gives it.",
    ("bag", "seed"): "It breaks ties under `max_features`.",
    ("zero-shot", "seed"): "It draws the folds of labelled rows, and the toy has none.",
    ("verification", "min_ratio"): "It changes verdicts, and not their probabilities.",
    ("siamese", "min_ratio"): "It changes verdicts, and not their probabilities.",
    ("glove", "memory"): "It bounds memory, and leaves the result as it is.",
}


@cache
def words():
    return firth.SkipGram(dim=16, sample=0, threads=1).fit(corpus()).vectors


def declarations():
    """Each option once for each job, with the first model that has it."""
    seen = {}
    for name, entry in catalog.MODELS.items():
        for key, declared in options_of(entry.load()).items():
            if key not in EXEMPT and (name, key) not in EXEMPT:
                seen.setdefault((entry.job, declared), (name, key))
    return list(seen.values())


def usual_options(name):
    entry = catalog.MODELS[name]
    known = options_of(entry.load())
    quick = {key: value for key, value in JOBS[entry.job].options(name).items() if key in known}
    return quick | ({"epochs": 2} if "epochs" in quick else {}) | {"threads": 1}


def other_value(name, declared, usual):
    if value := VALUES.get((name, declared.name), VALUES.get(declared.name)):
        return value() if callable(value) else value
    if declared.choices:
        return next(
            choice for choice in reversed(declared.choices) if choice not in (usual, "auto")
        )
    if declared.kinds[0] is bool:
        return not usual
    if declared.kinds[0] is float:
        return usual / 2 if usual else 0.5
    return usual // 2 if usual and usual > 1 else 2 + (usual or 0)


@cache
def usual_model(name):
    return trained(name)


def trained(name, **options):
    entry = catalog.MODELS[name]
    return entry.load()(**usual_options(name) | options).fit(*JOBS[entry.job].training())


def contents(value, without):
    """All that a model saves, less its records of one option."""
    if hasattr(value, "_pack"):
        return contents(value._pack(), without)
    if isinstance(value, dict):
        return [contents(x, without) for key, x in value.items() if key not in ("options", without)]
    if isinstance(value, list | tuple):
        return [contents(item, without) for item in value]
    return value.tobytes() if isinstance(value, np.ndarray) else repr(value)


@pytest.mark.parametrize(("name", "key"), declarations())
def test_an_option_changes_the_result_or_is_refused(name, key):
    usual, inputs = usual_model(name), JOBS[catalog.MODELS[name].job].inputs
    inputs = [*inputs, inputs[0] * 9] if isinstance(inputs[0], str) else inputs
    declared = options_of(type(usual))[key]
    value = other_value(name, declared, usual.describe()["options"].get(key))
    declared.check(value)
    try:
        other = trained(name, **{key: value})
    except firth.FirthError:
        return
    same = contents(usual, key) == contents(other, key)
    same = same and np.array_equal(output(usual, inputs), output(other, inputs))
    assert not same


@pytest.mark.parametrize(
    ("model", "idle"),
    [
        (firth.Index(encoder_weight=0.9), "encoder_weight"),
        (firth.SkipGram(loss="hierarchical", negatives=9), "negatives"),
        (firth.Subword(loss="hierarchical", noise_power=1), "noise_power"),
        (firth.Doc2Vec(window=2), "window"),
    ],
    ids=repr,
)
def test_an_option_is_refused_where_others_leave_it_idle(model, idle):
    with pytest.raises(firth.FirthError, match=f"{idle}="):
        model.fit(corpus())


def test_the_seed_of_an_index_draws_its_vectors():
    texts = [" ".join(f"w{(i * j) % 401}" for j in range(9)) for i in range(300)]
    first, other = (firth.Index(seed=seed).fit(texts).vectors.matrix for seed in (0, 1))
    assert not np.allclose(first, other)


def test_the_options_of_an_inner_model_can_be_searched():
    model = firth.Regressor(learner=firth.LinearClassifier(c=8))
    assert model.get_params()["learner__c"] == 8
    assert "learner__c" not in model.get_params(deep=False)
    assert clone(model).set_params(learner__c=4).learner.c == 4 != model.learner.c
