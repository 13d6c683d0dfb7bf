"""Every model that takes a device learns on a GPU, and its file gives the same answers anywhere."""

import numpy as np
import pytest
from jobs import output
from test_contract import build, job_of
from test_neural import GPUS
from toys import base

import firth
from firth import catalog

# These two use a device only for some of their methods.
NETWORKS = {"attribution": [{"method": "cnn"}], "tagger": [{"method": "transformer"}]}
CASES = [
    (name, options)
    for name, entry in catalog.MODELS.items()
    if "device" in entry.load()().get_params()
    for options in NETWORKS.get(name, [{}])
]


@pytest.mark.parametrize("device", GPUS)
@pytest.mark.parametrize(("name", "options"), CASES)
def test_learns_on_a_gpu_and_answers_alike_on_the_cpu(name, options, device, tmp_path):
    if options.get("method") == "transformer":
        options = options | {"base": base()}
    model, job = build(name, device=device, **options), job_of(name)
    assert job.skill(model) >= min(job.enough, 0.8)
    model.save(tmp_path / "m")
    moved = firth.load(tmp_path / "m", device="cpu")
    np.testing.assert_allclose(output(moved, job.inputs), output(model, job.inputs), atol=2e-3)
