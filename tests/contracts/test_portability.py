"""Portability: a saved model gives the same answers whichever extras are installed."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from jobs import JOBS, output
from toys import base, labelled, tagged, transformer

import firth
from firth import catalog
from firth.core.errors import _EXTRAS
from firth.pretrained.heads import HeadedModel

# Those that cannot answer at all without their extra, and so cannot answer differently.
NEEDS_ITS_EXTRA = {name for name, entry in catalog.MODELS.items() if entry.extra == "neural"}
ANSWER = """import json, sys
sys.modules.update(dict.fromkeys(json.loads(sys.argv[1])))
import firth
from jobs import output
for name, inputs in json.load(sys.stdin).items():
    try:
        found = output(firth.load(name, threads=1), inputs).tolist()
    except firth.FirthError as error:
        found = str(error)
    print(json.dumps([name, found]))
"""


def of_the_catalog(name):
    cls, job = catalog.MODELS[name].load(), JOBS[catalog.MODELS[name].job]
    known = cls().get_params()
    return cls(**{k: v for k, v in job.options(name).items() if k in known}).fit(*job.training())


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """Each model's file, with some inputs and what it makes of them here."""
    folder, encoder = tmp_path_factory.mktemp("portable"), firth.Pretrained(base(), bundle=True)
    head = transformer(folder / "ner", head="ForTokenClassification", num_labels=3)
    models = {name: of_the_catalog(name) for name in catalog.MODELS.keys() - NEEDS_ITS_EXTRA}
    models |= {
        "pretrained": encoder,
        "linear-encoder": firth.LinearClassifier(encoder=encoder).fit(*labelled()),
        "index-encoder": firth.Index(encoder=encoder).fit(labelled()[0]),
        "tagger-encoder": firth.Tagger(encoder=encoder).fit(*tagged(40)),
        "tagger-imported": firth.Tagger._imported(HeadedModel.open(str(head))),
    }
    answers = {}
    for name, model in models.items():
        model.save(path := str(folder / name))
        inputs = list(JOBS.get(catalog.kinds()[model.kind].job, JOBS[catalog.WORDS]).inputs)
        answers[path] = inputs, output(firth.load(path, threads=1), inputs)
    return answers


@pytest.mark.parametrize("kept", [["onnx"], ["pretrained", "neural"], []], ids=str)
def test_a_model_answers_the_same_or_names_the_extra_that_it_needs(saved, kept):
    hidden = [module for extra, module in _EXTRAS.items() if extra not in kept]
    hidden += [] if "pretrained" in kept else ["transformers"]
    given = json.dumps({path: inputs for path, (inputs, _) in saved.items()})
    command = [sys.executable, "-Wignore", "-c", ANSWER, json.dumps(hidden)]
    said = subprocess.check_output(command, input=given, text=True, cwd=Path(__file__).parents[1])
    answers = dict(map(json.loads, said.splitlines()))
    assert answers.keys() == saved.keys()
    for path, found in answers.items():
        if isinstance(found, str):
            assert "onnx" not in kept and 'pip install "firth[onnx]"' in found, path
        else:
            np.testing.assert_array_equal(found, saved[path][1], err_msg=path)
