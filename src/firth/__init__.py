"""Small, fast text models, trained on your own data on an ordinary CPU.

The names in `__all__` are the public library; every submodule is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from firth.api import (
        encode_to_file,
        inspect_file,
        plot_vectors,
        predict,
        predict_to_file,
        similar,
    )
    from firth.authorship.attribution import Attribution
    from firth.authorship.attribution_job import Attributed, attribute
    from firth.authorship.case import Case
    from firth.authorship.siamese import Siamese
    from firth.authorship.verification import Verification
    from firth.authorship.verification_job import Verified, verify
    from firth.authorship.verifier import Verifier
    from firth.catalog import load, read_vectors
    from firth.classify.auto import AutoClassifier
    from firth.classify.base import Classifier
    from firth.classify.explanation import Explanation
    from firth.classify.fasttext import FastTextClassifier
    from firth.classify.job import Prediction
    from firth.classify.linear import LinearClassifier, Perceptron
    from firth.classify.memory import MemoryBasedClassifier
    from firth.classify.mlp import MLPClassifier
    from firth.classify.networks import (
        AttentionClassifier,
        CNNClassifier,
        HANClassifier,
        RNNClassifier,
    )
    from firth.classify.svm import SVM
    from firth.cluster import use_cluster
    from firth.conversion import convert
    from firth.core.errors import FirthError, FirthWarning
    from firth.core.model import Component, Encoder, Model
    from firth.data.dataset import Dataset, read_dataset
    from firth.embed.doc2vec import Doc2Vec
    from firth.embed.glove import GloVe
    from firth.embed.word2vec import CBOW, SkipGram, Subword
    from firth.encode.bag import Bag
    from firth.encode.cove import CoVe
    from firth.encode.elmo import ELMo
    from firth.encode.job import Translation
    from firth.encode.pretrained import Pretrained
    from firth.encode.thought import SkipThought
    from firth.generate.job import Continuation
    from firth.generate.language import LanguageModel
    from firth.job.search import Match
    from firth.qa.base import Answer, Answerer
    from firth.qa.job import Answered
    from firth.qa.models import MemoryNetwork, RecurrentReader
    from firth.serve import run_server
    from firth.tag.tagger import Entity, Tagged, Tagger
    from firth.vectors.vectors import Vectors

__all__ = [
    "CBOW",
    "SVM",
    "Answer",
    "Answered",
    "Answerer",
    "AttentionClassifier",
    "Attributed",
    "Attribution",
    "AutoClassifier",
    "Bag",
    "CNNClassifier",
    "Case",
    "Classifier",
    "CoVe",
    "Component",
    "Continuation",
    "Dataset",
    "Doc2Vec",
    "ELMo",
    "Encoder",
    "Entity",
    "Explanation",
    "FastTextClassifier",
    "FirthError",
    "FirthWarning",
    "GloVe",
    "HANClassifier",
    "LanguageModel",
    "LinearClassifier",
    "MLPClassifier",
    "Match",
    "MemoryBasedClassifier",
    "MemoryNetwork",
    "Model",
    "Perceptron",
    "Prediction",
    "Pretrained",
    "RNNClassifier",
    "RecurrentReader",
    "Siamese",
    "SkipGram",
    "SkipThought",
    "Subword",
    "Tagged",
    "Tagger",
    "Translation",
    "Vectors",
    "Verification",
    "Verified",
    "Verifier",
    "attribute",
    "convert",
    "encode_to_file",
    "inspect_file",
    "load",
    "plot_vectors",
    "predict",
    "predict_to_file",
    "read_dataset",
    "read_vectors",
    "run_server",
    "similar",
    "use_cluster",
    "verify",
]

# Where the names that are not models live; the catalog knows the rest.
_HOMES = {
    "api": [
        "encode_to_file",
        "inspect_file",
        "plot_vectors",
        "predict",
        "predict_to_file",
        "similar",
    ],
    "authorship.attribution_job": ["Attributed", "attribute"],
    "authorship.case": ["Case"],
    "authorship.verification_job": ["Verified", "verify"],
    "authorship.verifier": ["Verifier"],
    "catalog": ["load", "read_vectors"],
    "classify.base": ["Classifier"],
    "classify.explanation": ["Explanation"],
    "classify.job": ["Prediction"],
    "cluster": ["use_cluster"],
    "conversion": ["convert"],
    "core.errors": ["FirthError", "FirthWarning"],
    "core.model": ["Component", "Encoder", "Model"],
    "data.dataset": ["Dataset", "read_dataset"],
    "encode.job": ["Translation"],
    "encode.pretrained": ["Pretrained"],
    "job.search": ["Match"],
    "generate.job": ["Continuation"],
    "qa.base": ["Answer", "Answerer"],
    "qa.job": ["Answered"],
    "serve": ["run_server"],
    "tag.tagger": ["Entity", "Tagged"],
    "vectors.vectors": ["Vectors"],
}


def __getattr__(name: str) -> Any:
    """Import a public name on first use, so that `import firth` loads nothing heavy."""
    if name not in __all__:
        raise AttributeError(f"module 'firth' has no attribute {name!r}")
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"firth.{module}"), name)
    entries = import_module("firth.catalog").MODELS.values()
    return next(entry for entry in entries if entry.class_name == name).load()


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
