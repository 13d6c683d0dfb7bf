"""What every model in the catalog must do."""

import pickle
from functools import cache

import numpy as np
import pytest
from jobs import JOBS, output

import firth
from firth import catalog

every_model = pytest.mark.parametrize("name", list(catalog.MODELS))


def job_of(name):
    return JOBS[catalog.MODELS[name].job]


def build(name, **options):
    cls, job = catalog.MODELS[name].load(), job_of(name)
    known = cls().get_params()
    quick = {key: value for key, value in job.options(name).items() if key in known}
    return cls(**quick | options).fit(*job.training())


trained = cache(lambda name: build(name, threads=1))


@every_model
def test_learns_a_toy_task(name):
    assert job_of(name).skill(trained(name)) >= job_of(name).enough


@every_model
def test_reloads_to_equal_output_and_equal_bytes(name, tmp_path):
    model, inputs = trained(name), job_of(name).inputs
    model.save(tmp_path / "first")
    loaded = firth.load(tmp_path / "first").set_params(threads=1)
    assert type(loaded) is type(model)
    assert loaded.describe() == model.describe()
    np.testing.assert_array_equal(output(loaded, inputs), output(model, inputs))
    loaded.save(tmp_path / "second")
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()


@every_model
def test_batched_and_single_calls_agree(name):
    inputs = job_of(name).inputs
    singly = np.vstack([output(trained(name), [one]) for one in inputs])
    np.testing.assert_allclose(output(trained(name), inputs), singly, atol=1e-5)


@every_model
def test_takes_empty_text_and_no_text(name):
    found = output(trained(name), job_of(name).empties)
    assert np.isfinite(found).all()
    assert (found == found[0]).all()
    assert output(trained(name), []).shape == (0, found.shape[1])


@every_model
def test_a_seed_gives_identical_bytes(name, tmp_path):
    """Vectors and networks need the same number of threads; the rest do not."""
    entry = catalog.MODELS[name]
    threads = 1 if entry.extra or entry.job in (catalog.WORDS, catalog.DOCUMENTS) else 5
    for path, model in (("first", trained(name)), ("second", build(name, threads=threads))):
        model.save(tmp_path / path)
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()


@every_model
def test_pickles_and_keeps_its_output_until_the_next_fit(name):
    before = output(trained(name), job_of(name).inputs)
    model = pickle.loads(pickle.dumps(trained(name)))
    changes = {"dim": 64, "window": 9, "word_ngrams": 3, "lowercase": False, "k": 7, "buckets": 4}
    changes |= {"hidden": 3, "hops": 1, "max_length": 2, "max_facts": 1, "segment": 50}
    model.set_params(**{key: value for key, value in changes.items() if key in model.get_params()})
    np.testing.assert_array_equal(output(model, job_of(name).inputs), before)


@every_model
def test_is_public_and_says_so_when_untrained(name, tmp_path):
    model = getattr(firth, catalog.MODELS[name].class_name)()
    assert model.kind == name
    for use in (lambda: output(model, job_of(name).inputs), lambda: model.save(tmp_path / "m")):
        with pytest.raises(firth.FirthError, match="call fit first"):
            use()
