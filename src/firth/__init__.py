"""Small, fast text models, trained on your own data on an ordinary CPU.

The names in `__all__` are the public library; every submodule is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from firth.authorship.attribution import Attribution
    from firth.authorship.siamese import Siamese
    from firth.authorship.verification import Verification
    from firth.catalog import load, read_vectors
    from firth.classify.auto import AutoClassifier
    from firth.classify.fasttext import FastTextClassifier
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
    from firth.core.errors import FirthError, FirthWarning
    from firth.embed.doc2vec import Doc2Vec
    from firth.embed.glove import GloVe
    from firth.embed.word2vec import CBOW, SkipGram, Subword
    from firth.encode.bag import Bag
    from firth.encode.cove import CoVe
    from firth.encode.elmo import ELMo
    from firth.encode.pretrained import Pretrained
    from firth.encode.thought import SkipThought
    from firth.generate.language import LanguageModel
    from firth.qa.models import MemoryNetwork, RecurrentReader
    from firth.tag.tagger import Tagger
    from firth.vectors.vectors import Vectors

__all__ = [
    "CBOW",
    "SVM",
    "AttentionClassifier",
    "Attribution",
    "AutoClassifier",
    "Bag",
    "CNNClassifier",
    "CoVe",
    "Doc2Vec",
    "ELMo",
    "FastTextClassifier",
    "FirthError",
    "FirthWarning",
    "GloVe",
    "HANClassifier",
    "LanguageModel",
    "LinearClassifier",
    "MLPClassifier",
    "MemoryBasedClassifier",
    "MemoryNetwork",
    "Perceptron",
    "Pretrained",
    "RNNClassifier",
    "RecurrentReader",
    "Siamese",
    "SkipGram",
    "SkipThought",
    "Subword",
    "Tagger",
    "Vectors",
    "Verification",
    "load",
    "read_vectors",
]

# Where the names that are not models live; the catalog knows the rest.
_HOMES = {
    "FirthError": "core.errors",
    "FirthWarning": "core.errors",
    "Pretrained": "encode.pretrained",
    "Vectors": "vectors.vectors",
    "load": "catalog",
    "read_vectors": "catalog",
}


def __getattr__(name: str) -> Any:
    """Import a public name on first use, so that `import firth` loads nothing heavy."""
    if name not in __all__:
        raise AttributeError(f"module 'firth' has no attribute {name!r}")
    if name in _HOMES:
        return getattr(import_module(f"firth.{_HOMES[name]}"), name)
    entries = import_module("firth.catalog").MODELS.values()
    return next(entry for entry in entries if entry.class_name == name).load()


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
