"""The catalog: every model's name, job and class, imported only when wanted; and `load`."""

import os
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any

from firth.core.errors import FirthError, a_or_an, quote

if TYPE_CHECKING:
    from firth.vectors.vectors import Vectors


@dataclass(frozen=True)
class Entry:
    module: str
    class_name: str
    job: str = ""
    summary: str = ""
    extra: str | None = None  # the optional dependencies it needs

    def load(self) -> Any:
        return getattr(import_module(f"firth.{self.module}"), self.class_name)


WORDS, DOCUMENTS, ENCODER, CLASSIFIER = "word vectors", "document vectors", "encoder", "classifier"
ATTRIBUTION, VERIFICATION = "attribution", "verification"
CONTEXT, TRANSLATION = "context encoder", "translation"
LANGUAGE, ANSWERING, TAGGING = "language model", "question answering", "tagging"


def _neural(module: str, class_name: str, summary: str, job: str = CLASSIFIER) -> Entry:
    return Entry(module, class_name, job, summary, "neural")


MODELS = {
    "skipgram": Entry("embed.word2vec", "SkipGram", WORDS, "Predicts a word from each neighbour."),
    "cbow": Entry("embed.word2vec", "CBOW", WORDS, "Predicts a word from its neighbours' mean."),
    "subword": Entry(
        "embed.word2vec", "Subword", WORDS, "Skip-gram on character n-grams; knows unseen words."
    ),
    "glove": Entry("embed.glove", "GloVe", WORDS, "Fits the logarithms of co-occurrence counts."),
    "doc2vec": Entry("embed.doc2vec", "Doc2Vec", DOCUMENTS, "A vector for each document."),
    "bag": Entry("encode.bag", "Bag", ENCODER, "Word and character n-grams as a sparse matrix."),
    "elmo": _neural("encode.elmo", "ELMo", "Words in context, from two language models.", CONTEXT),
    "skip-thought": _neural(
        "encode.thought", "SkipThought", "Sentences, by the sentences around them.", CONTEXT
    ),
    "cove": _neural("encode.cove", "CoVe", "Words in context, from a translator.", TRANSLATION),
    "classifier": Entry(
        "classify.auto", "AutoClassifier", CLASSIFIER, "Tries the others and blends the best."
    ),
    "linear": Entry(
        "classify.linear", "LinearClassifier", CLASSIFIER, "Linear SVM or logistic regression."
    ),
    "perceptron": Entry("classify.linear", "Perceptron", CLASSIFIER, "Plain or averaged."),
    "svm": Entry("classify.svm", "SVM", CLASSIFIER, "Linear, polynomial or RBF kernel."),
    "fasttext": Entry(
        "classify.fasttext", "FastTextClassifier", CLASSIFIER, "Averaged n-gram embeddings."
    ),
    "mlp": _neural("classify.mlp", "MLPClassifier", "Dense layers over a bag or embeddings."),
    "cnn": _neural("classify.networks", "CNNClassifier", "Convolutions with max pooling."),
    "rnn": _neural("classify.networks", "RNNClassifier", "A simple, LSTM or GRU network."),
    "attention": _neural(
        "classify.networks", "AttentionClassifier", "A recurrent network with attention pooling."
    ),
    "han": _neural(
        "classify.networks", "HANClassifier", "Attention over words, then over sentences."
    ),
    "memory-based": Entry(
        "classify.memory", "MemoryBasedClassifier", CLASSIFIER, "Nearest neighbours, as in TiMBL."
    ),
    "attribution": Entry(
        "authorship.attribution", "Attribution", ATTRIBUTION, "Which known author wrote a text."
    ),
    "verification": Entry(
        "authorship.verification", "Verification", VERIFICATION, "Whether one author wrote both."
    ),
    "siamese": Entry(
        "authorship.siamese", "Siamese", VERIFICATION, "One network encodes both texts.", "neural"
    ),
    "recurrent-reader": _neural(
        "qa.models", "RecurrentReader", "Reads a story and a question in order.", ANSWERING
    ),
    "memory-network": _neural(
        "qa.models", "MemoryNetwork", "Attends to the facts of a story, hop by hop.", ANSWERING
    ),
    "tagger": Entry("tag.tagger", "Tagger", TAGGING, "Parts of speech, entities or other tags."),
    "language-model": _neural(
        "generate.language", "LanguageModel", "Predicts the next word or character.", LANGUAGE
    ),
}

# What else a file can hold. A file names a kind, never a module.
_KINDS = MODELS | {
    "vectors": Entry("vectors.vectors", "Vectors", WORDS),
    "pretrained": Entry("encode.pretrained", "Pretrained", CONTEXT, extra="pretrained"),
    "imported-fasttext": Entry("classify.imported", "ImportedFastText", CLASSIFIER),
}


def load(path: str | os.PathLike[str], *, verify: bool = False) -> Any:
    """Open a firth model, a fastText classifier, or vectors in any format `read_vectors` knows.

    Large arrays are mapped, not read. `verify=True` reads them all to test their checksums.
    """
    from firth.core import modelfile
    from firth.data import files

    if modelfile.is_model_file(files.head(path)):
        return modelfile.read(path, _build, thorough=verify)

    from firth.vectors import fasttext, read

    found = read.read_foreign(path)
    if isinstance(found, fasttext.FastTextFile):
        return _KINDS["imported-fasttext"].load().of(found) if found.supervised else found.vectors()
    return found


def read_vectors(path: str | os.PathLike[str]) -> "Vectors":
    """The vectors in a firth, word2vec, GloVe or fastText file, which may be compressed or zipped.

    The format is told from the content.
    """
    return vectors_of(load(path), path)


def job_of(loaded: Any) -> str:
    return _KINDS[loaded.kind].job


def placed(loaded: Any, threads: int | None, device: str) -> Any:
    """Set to run on these, so far as it has a choice."""
    if loaded.kind == "pretrained":
        return loaded._on(threads, device)
    options = loaded._options() if hasattr(loaded, "_options") else {}
    given = {"threads": threads, "device": device}
    return (
        loaded.set_params(**{k: v for k, v in given.items() if k in options}) if options else loaded
    )


def vectors_of(loaded: Any, path: str | os.PathLike[str]) -> "Vectors":
    vectors = (
        loaded.embeddings_ if hasattr(loaded, "embeddings_") else getattr(loaded, "vectors", loaded)
    )
    if getattr(vectors, "kind", None) != "vectors":
        raise FirthError(
            f"{path} holds {a_or_an(loaded.kind)} model, which has no vectors. To make some, run "
            "`firth train skipgram`."
        )
    return vectors


def _build(kind: str, state: dict[str, Any]) -> Any:
    if kind == "checkpoint":
        raise FirthError("It is a checkpoint. Finish its training with `firth train ... --resume`.")
    if kind not in _KINDS:
        raise FirthError(
            f"It holds a {quote(kind)}, which this firth does not know. Upgrade firth."
        )
    return _KINDS[kind].load()._unpack(state)
