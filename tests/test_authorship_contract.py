"""What every model must do, for the models of authorship."""

import json
import pickle
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from invented import library, problems, written

import firth
from firth import catalog
from firth.core import modelfile

FIXTURES = Path(__file__).parent / "fixtures" / "format-1"
TEXTS = [written("author-a", 50), "upon the mill", "", "hammer, saw!", "未知 ξένος"]
OPTIONS = {
    "attribution": {"open": True},
    "verification": {},
    "siamese": {"segment": 50, "dim": 8, "hidden": 16, "epochs": 12, "rate": 0.02},
}
every_model = pytest.mark.parametrize("name", OPTIONS)


def build(name, **options):
    return catalog.MODELS[name].load()(**OPTIONS[name], **options).fit(*library("abcdefghijkl", 2))


trained = cache(lambda name: build(name, threads=1))


def output(model, texts):
    alone = model.kind == "attribution"
    return model.predict_proba(texts if alone else [(TEXTS[0], text) for text in texts])


def arrays_in(state):
    for key in state if isinstance(state, dict) else range(len(state)):
        if isinstance(state[key], np.ndarray) and state[key].size:
            yield state, key
        elif isinstance(state[key], dict | list):
            yield from arrays_in(state[key])


@every_model
def test_learns_a_toy_task(name):
    data = library("abcdefg", first=50) if name == "attribution" else problems("abcdefg", 50)
    assert trained(name).score(*data) >= 0.85


@every_model
def test_reloads_to_equal_output_and_equal_bytes(name, tmp_path):
    model = trained(name)
    model.save(tmp_path / "first")
    loaded = firth.load(tmp_path / "first").set_params(threads=1)
    assert type(loaded) is type(model)
    assert loaded.describe() == model.describe()
    np.testing.assert_array_equal(output(loaded, TEXTS), output(model, TEXTS))
    loaded.save(tmp_path / "second")
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()


@every_model
def test_batched_and_single_calls_agree(name):
    singly = np.vstack([output(trained(name), [text]) for text in TEXTS])
    np.testing.assert_allclose(output(trained(name), TEXTS), singly, atol=1e-5)
    np.testing.assert_allclose(singly.sum(axis=1), 1)


@every_model
def test_takes_empty_text_and_no_text(name):
    found = output(trained(name), ["", None, " \n"])
    assert np.isfinite(found).all()
    assert (found == found[0]).all()
    assert output(trained(name), []).shape == (0, len(trained(name).classes_))


@every_model
def test_a_seed_gives_identical_bytes(name, tmp_path):
    trained(name).save(tmp_path / "first")
    build(name, threads=1 if name == "siamese" else 5).save(tmp_path / "second")
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()


@every_model
def test_pickles_and_keeps_its_output_until_the_next_fit(name):
    before = output(trained(name), TEXTS)
    model = pickle.loads(pickle.dumps(trained(name)))
    changes = {"segment": 20, "view": "words", "open": False, "dim": 3, "min_ratio": 9}
    changes["method"] = "delta" if name == "attribution" else "impostors"
    model.set_params(**{key: value for key, value in changes.items() if key in model.get_params()})
    np.testing.assert_array_equal(output(model, TEXTS), before)


@every_model
def test_is_public_and_says_so_when_untrained(name, tmp_path):
    model = getattr(firth, catalog.MODELS[name].class_name)()
    assert model.kind == name
    for use in (lambda: output(model, ["a"]), lambda: model.save(tmp_path / "m")):
        with pytest.raises(firth.FirthError, match="call fit first"):
            use()


@every_model
def test_a_file_with_any_array_cut_short_is_refused(name, tmp_path):
    state = firth.load(FIXTURES / f"{name}.firth")._pack()
    for holder, key in arrays_in(state):
        whole = holder[key]
        holder[key] = whole[:-1]
        modelfile.write(
            tmp_path / "m", SimpleNamespace(kind=name, _pack=lambda: state), durable=False
        )
        holder[key] = whole
        with pytest.raises(firth.FirthError, match="damaged"):
            firth.load(tmp_path / "m")


@every_model
def test_the_first_files_give_what_they_gave(name):
    """Never write these fixtures again."""
    expected = json.loads((FIXTURES / "expected-authorship.json").read_text())[name]
    model = firth.load(FIXTURES / f"{name}.firth", verify=True)
    assert list(model.predict(expected["inputs"])) == expected["labels"]
    np.testing.assert_allclose(
        model.predict_proba(expected["inputs"]), expected["outputs"], atol=1e-3
    )
