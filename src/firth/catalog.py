"""The catalog: every model's name, job and class, imported only when wanted; and `load`."""

import os
import pkgutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar, overload

from firth.core.errors import FirthError, flag, quote
from firth.core.options import options_of

if TYPE_CHECKING:
    from firth.core.model import Component, Facts, Model
    from firth.core.modelfile import State
    from firth.job.verbs import Job, Shortcut, Study
    from firth.vectors.vectors import Vectors

PathLike = str | os.PathLike[str]
C = TypeVar("C", bound="Component")


def resolve(address: str) -> Any:
    """What "module:name" names. A module that starts with a dot is one of firth's."""
    return pkgutil.resolve_name(f"firth{address}" if address.startswith(".") else address)


class JobEntry(NamedTuple):
    name: str
    address: str

    def load(self) -> "Job":
        return resolve(self.address)


@dataclass(frozen=True)
class Entry:
    address: str
    job: JobEntry
    summary: str = ""
    extra: str | None = None  # the optional dependencies it needs
    cluster: Literal["trials", "shards"] | None = None  # how a cluster can share its training

    @property
    def class_name(self) -> str:
        return self.address.partition(":")[2]

    def load(self) -> "type[Model]":
        return resolve(self.address)


ANSWERING = JobEntry("question answering", ".qa.job:JOB")
ATTRIBUTION = JobEntry("attribution", ".authorship.attribution.job:JOB")
CLASSIFIER = JobEntry("classifier", ".classify.commands.classifier:JOB")
CONTEXT = JobEntry("context encoder", ".encode.job:CONTEXT")
DOCUMENTS = JobEntry("document vectors", ".embed.job:DOCUMENTS")
ENCODER = JobEntry("encoder", ".encode.job:BAG")
INDEX = JobEntry("document search", ".search.job:JOB")
LANGUAGE = JobEntry("language model", ".generate.job:JOB")
PRETRAINED = JobEntry("pretrained encoder", ".encode.job:PRETRAINED")
READING = JobEntry("reading", ".qa.reader_job:JOB")
REGRESSION = JobEntry("regressor", ".classify.commands.regressor:JOB")
STATIC = JobEntry("encoder", ".encode.job:STATIC")
STUDENT = JobEntry("classifier", ".classify.commands.student:JOB")
TAGGING = JobEntry("tagging", ".tag.commands.job:JOB")
TOPICS = JobEntry("classifier", ".topics.job:JOB")
TRANSLATION = JobEntry("translation", ".encode.job:TRANSLATION")
TUNED = JobEntry("encoder", ".encode.job:TUNED")
VERIFICATION = JobEntry("verification", ".authorship.verification.job:JOB")
WORDS = JobEntry("word vectors", ".embed.job:WORDS")
ZERO_SHOT = JobEntry("classifier", ".classify.commands.zeroshot:JOB")

# Commands that belong to one job: what each does, and where it is.
SHORTCUTS = {
    "attribute": (
        "Say which of the known authors wrote a text.",
        ".authorship.attribution.job:Attribute",
    ),
    "survey": ("Look at style across a corpus.", ".authorship.survey.job:Surveying"),
    "verify": ("Say whether a known author wrote a text.", ".authorship.verification.job:Verify"),
}


def _neural(address: str, summary: str, job: JobEntry = CLASSIFIER) -> Entry:
    return Entry(address, job, summary, "neural")


MODELS = {
    "skipgram": Entry(
        ".embed.word2vec:SkipGram", WORDS, "Predicts a word from each neighbour.", cluster="shards"
    ),
    "cbow": Entry(
        ".embed.word2vec:CBOW",
        WORDS,
        "Predicts a word from its neighbours' mean.",
        cluster="shards",
    ),
    "subword": Entry(
        ".embed.word2vec:Subword",
        WORDS,
        "Skip-gram on character n-grams; knows unseen words.",
        cluster="shards",
    ),
    "glove": Entry(".embed.glove:GloVe", WORDS, "Fits the logarithms of co-occurrence counts."),
    "doc2vec": Entry(".embed.doc2vec:Doc2Vec", DOCUMENTS, "A vector for each document."),
    "index": Entry(".search.index:Index", INDEX, "Documents to search, by words and by meaning."),
    "bag": Entry(".encode.bag:Bag", ENCODER, "Word and character n-grams as a sparse matrix."),
    "static": Entry(
        ".encode.static.model:StaticEncoder",
        STATIC,
        "A pretrained encoder as a fast table.",
        "onnx",
    ),
    "encoder": Entry(
        ".encode.tuned:FineTunedEncoder",
        TUNED,
        "Fine-tunes an encoder on your pairs.",
        "pretrained",
    ),
    "elmo": _neural(
        ".encode.recurrent.elmo:ELMo", "Words in context, from two language models.", CONTEXT
    ),
    "skip-thought": _neural(
        ".encode.recurrent.thought:SkipThought", "Sentences, by the sentences around them.", CONTEXT
    ),
    "cove": _neural(
        ".encode.recurrent.cove:CoVe", "Words in context, from a translator.", TRANSLATION
    ),
    "classifier": Entry(
        ".classify.learners.auto:AutoClassifier",
        CLASSIFIER,
        "Blends the best n-gram models; seconds, and no download.",
        cluster="trials",
    ),
    "transformer": Entry(
        ".classify.learners.transformer:TransformerClassifier",
        CLASSIFIER,
        "Fine-tunes a pretrained encoder; the most accurate.",
        "pretrained",
    ),
    "student": Entry(
        ".classify.learners.student:StudentClassifier",
        STUDENT,
        "Learns from a transformer; nearly as accurate, and far faster.",
        "pretrained",
        cluster="trials",
    ),
    "zero-shot": Entry(
        ".classify.learners.zeroshot:ZeroShotClassifier",
        ZERO_SHOT,
        "Needs only the labels' names.",
        "onnx",
    ),
    "topics": Entry(".topics.model:TopicModel", TOPICS, "Finds the topics of unlabelled texts."),
    "regressor": Entry(
        ".classify.regressor:Regressor",
        REGRESSION,
        "Predicts a number, with an interval.",
        cluster="trials",
    ),
    "linear": Entry(
        ".classify.learners.linear:LinearClassifier",
        CLASSIFIER,
        "Linear SVM or logistic regression.",
    ),
    "perceptron": Entry(".classify.learners.linear:Perceptron", CLASSIFIER, "Plain or averaged."),
    "svm": Entry(".classify.learners.svm:SVM", CLASSIFIER, "Linear, polynomial or RBF kernel."),
    "fasttext": Entry(
        ".classify.learners.fasttext:FastTextClassifier", CLASSIFIER, "Averaged n-gram embeddings."
    ),
    "mlp": _neural(
        ".classify.learners.mlp:MLPClassifier", "Dense layers over a bag or embeddings."
    ),
    "cnn": _neural(".classify.learners.networks:CNNClassifier", "Convolutions with max pooling."),
    "rnn": _neural(".classify.learners.networks:RNNClassifier", "A simple, LSTM or GRU network."),
    "attention": _neural(
        ".classify.learners.networks:AttentionClassifier",
        "A recurrent network with attention pooling.",
    ),
    "han": _neural(
        ".classify.learners.networks:HANClassifier", "Attention over words, then over sentences."
    ),
    "memory-based": Entry(
        ".classify.learners.memory:MemoryBasedClassifier",
        CLASSIFIER,
        "Nearest neighbours, as in TiMBL.",
    ),
    "attribution": Entry(
        ".authorship.attribution.model:Attribution", ATTRIBUTION, "Which known author wrote a text."
    ),
    "verification": Entry(
        ".authorship.verification.impostors:Verification",
        VERIFICATION,
        "Whether one author wrote both.",
    ),
    "siamese": Entry(
        ".authorship.verification.siamese:Siamese",
        VERIFICATION,
        "One network encodes both texts.",
        "neural",
    ),
    "recurrent-reader": _neural(
        ".qa.models:RecurrentReader", "Reads a story and a question in order.", ANSWERING
    ),
    "memory-network": _neural(
        ".qa.models:MemoryNetwork", "Attends to the facts of a story, hop by hop.", ANSWERING
    ),
    "query-reduction": _neural(
        ".qa.models:QueryReduction", "Lets each fact rewrite the question.", ANSWERING
    ),
    "tagger": Entry(".tag.tagger:Tagger", TAGGING, "Parts of speech, entities or other tags."),
    "language-model": _neural(
        ".generate.language:LanguageModel", "Predicts the next word or character.", LANGUAGE
    ),
}

# Those to start with, which are listed first.
FIRST = "classifier", "student", "transformer", "topics", "zero-shot", "tagger", "index", "skipgram"
MODELS = {name: MODELS[name] for name in FIRST} | MODELS

# What else a file can hold. A file names a kind, never a module.
_OTHER_KINDS = {
    "vectors": Entry(".vectors.vectors:Vectors", WORDS),
    "pretrained": Entry(".encode.pretrained:Pretrained", PRETRAINED, extra="pretrained"),
    "reader": Entry(".qa.reader:Reader", READING, extra="onnx"),
    "imported-fasttext": Entry(".classify.imported:ImportedFastText", CLASSIFIER),
    "imported-classifier": Entry(".classify.hub:ImportedClassifier", CLASSIFIER, extra="onnx"),
    "imported-regressor": Entry(".classify.hub:ImportedRegressor", REGRESSION, extra="onnx"),
}

# The kind of model that a hub's model opens as, by what its head is for.
_HEADS = {
    "classes": "imported-classifier",
    "labels": "imported-classifier",
    "number": "imported-regressor",
    "tags": "tagger",
    "answers": "reader",
}


def kinds() -> dict[str, Entry]:
    return MODELS | _OTHER_KINDS


@overload
def load(
    path: PathLike, *, verify: bool = False, threads: int | None = None, device: str | None = None
) -> "Component": ...
@overload
def load(
    path: PathLike,
    expect: type[C],
    *,
    verify: bool = False,
    threads: int | None = None,
    device: str | None = None,
) -> C: ...
def load(
    path: PathLike,
    expect: "type[Component] | None" = None,
    *,
    verify: bool = False,
    threads: int | None = None,
    device: str | None = None,
) -> "Component":
    """Open a firth model, a fine-tuned transformer, a fastText classifier, or any vectors.

    The transformer is a folder, or owner/name on the hub. model2vec's folders open too.

    With `expect`, as in `load(path, Classifier)`, anything else is an error, and a type checker
    knows the result. `verify=True` tests the checksums of the largest arrays too.
    """
    from firth.core import modelfile
    from firth.core.output import stamp_of
    from firth.data.io import files

    origin = Path(path).resolve(), stamp_of(Path(path))
    if headed := headed_kind(os.fspath(path)):
        loaded = imported(os.fspath(path), headed)
    elif Path(path).is_dir() and (static := _static(os.fspath(path))):
        loaded = static
    elif modelfile.is_model_file(files.head(path)):
        loaded = modelfile.read(path, _build, thorough=verify)
    else:
        loaded = _foreign(path)
    if expect and not isinstance(loaded, expect):
        raise loaded._unsuited(expect._wanted(), path)
    loaded._loaded_from, loaded._origin = Path(path).name, origin
    return loaded._on(threads, device) if threads or device else loaded


def load_named(name: str, threads: int | None = None, device: str | None = None) -> "Component":
    """A file; or a pretrained encoder: its folder, owner/name, or owner/name@revision."""
    if not Path(name).is_file():
        from firth.pretrained.hub import names_encoder

        if names_encoder(name) and not headed_kind(name):
            from firth.encode.pretrained import Pretrained

            return (_static(name) or Pretrained(name))._on(threads, device)
    return load(name, verify=True, threads=threads, device=device)


def names_model(name: str) -> bool:
    """Say whether a command's argument is a model, and not data."""
    from firth.core import modelfile

    suffixed = Path(name).suffix in (".firth", ".bin", ".ftz")
    return bool(suffixed or modelfile.kind_in(Path(name)) or headed_kind(name))


def headed_kind(name: str) -> str | None:
    """Name the kind that a folder or a hub's model opens as; None if it is no model with a head."""
    if Path(name).is_file():
        return None
    from firth.pretrained import heads, hub

    return (
        _HEADS[heads.kind_of_head(name)]
        if hub.names_encoder(name) and heads.has_head(name)
        else None
    )


def imported(name: str, kind: str, *, quantize: bool = True) -> "Component":
    from firth.pretrained.heads import HeadedModel

    return resolve(kinds()[kind].address)._imported(HeadedModel.open(name, quantize=quantize))


def read_vectors(path: PathLike) -> "Vectors":
    """The vectors in a firth, word2vec, GloVe or fastText file, which may be compressed or zipped.

    The format is told from the content.
    """
    return vectors_of(load(path), path)


def vectors_of(loaded: "Component", path: PathLike) -> "Vectors":
    from firth.job.search import Space

    return Space(loaded, str(path)).vectors


def job_of(loaded: "Component") -> "Job":
    return kinds()[loaded.kind].job.load()


def job_among(arguments: Sequence[str], verb: str) -> "Job":
    """Find the job of the first model file among a command's arguments, unopened; or else the usual
    job.
    """
    from firth.core import modelfile

    kind = next(filter(None, map(modelfile.kind_in, map(Path, arguments))), "")
    if not kind and arguments and not arguments[0].startswith("-"):
        kind = headed_kind(arguments[0]) or ""
    entry = kinds().get(kind)
    return job if entry and getattr(job := entry.job.load(), verb) else CLASSIFIER.load()


def verb_of(loaded: "Component", name: str, path: PathLike | None = None) -> Any:
    """The class of one of a model's verbs."""
    if verb := getattr(job_of(loaded), name):
        return verb
    usual = "vectors or an encoder" if name in ("encode", "similar") else "a classifier"
    usual = "an index" if name == "ask" else usual
    raise loaded._unsuited(f"{usual}, or another model with `{name}`", path)


def shared_verb(models: "Mapping[str, Component]", name: str) -> Any:
    """The class of a verb that takes several models, by their names."""
    verbs = {path: verb_of(model, name, path) for path, model in models.items()}
    if len(verbs) < 2:
        raise FirthError(f"There is only one model to {name}. Give two or more.")
    (first, verb), *rest = verbs.items()
    for path in (path for path, other in rest if other is not verb):
        raise models[path]._unsuited(f"a model of the same job as {first}", path)
    return verb


def shortcut(name: str) -> "type[Shortcut | Study]":
    return resolve(SHORTCUTS[name][1])


def opened(owner: type, options: "Facts", *, bundle: bool = False) -> "Facts":
    """The options of a model or a verb, with what a file holds in place of each name of one."""
    from firth.core.model import Component, Encoder
    from firth.data.dataset import Dataset

    if bundle and not options.get("encoder"):
        raise FirthError(
            f"{flag('bundle', True)} holds a pretrained encoder in the file. Give "
            f"{flag('encoder')} too."
        )

    def value_of(name: str, given: Any) -> object:
        kind = options_of(owner)[name].kinds[0]
        if kind is Dataset:
            return Dataset([given])
        if not issubclass(kind, Component):
            return given
        if getattr(kind, "kind", None) == "vectors":
            return read_vectors(given)
        if not issubclass(kind, Encoder):
            if not isinstance(model := load_named(os.fspath(given)), kind):
                raise model._unsuited(kind._wanted(), given)
            return model
        if headed_kind(os.fspath(given)):
            return resolve(_OTHER_KINDS["pretrained"].address)(given)  # which says why it is none
        if not isinstance(encoder := load_named(given, options.get("threads")), Encoder):
            raise encoder._unsuited(f"vectors or an encoder after {flag(name)}", given)
        return encoder._bundled() if bundle else encoder

    return {name: value_of(name, given) for name, given in options.items()}


def _static(name: str) -> "Component | None":
    from firth.encode.static.model2vec import read_static

    return read_static(name)


def _foreign(path: PathLike) -> "Component":
    from firth.vectors import fasttext, read

    content = read.read_foreign(path)
    if not isinstance(content, fasttext.FastTextFile):
        return content
    if content.supervised:
        return resolve(_OTHER_KINDS["imported-fasttext"].address).of(content)
    return content.vectors()


def _build(kind: str, state: "State") -> "Component":
    if kind == "checkpoint":
        raise FirthError("It is a checkpoint. Finish its training with `firth train ... --resume`.")
    if (entry := kinds().get(kind)) is None:
        raise FirthError(
            f"It holds a {quote(kind)}, which this firth does not know. Upgrade firth."
        )
    return entry.load()._unpack(state)
