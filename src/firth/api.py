"""What the command does with any model, for Python."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

from firth import catalog
from firth.core.display import Results
from firth.core.errors import FirthError, quote
from firth.core.model import Component, Encoder, Facts
from firth.core.options import options_of
from firth.core.output import overwriting
from firth.data.dataset import Dataset, as_dataset, check_output
from firth.data.io.files import PathLike
from firth.data.readers.texts import as_texts, named_files
from firth.deduplication import Deduplicate, Duplicates, duplicates_among
from firth.job.blocks import clipped
from firth.job.outputs import MATRIX
from firth.job.search import Space
from firth.job.verbs import Predict
from firth.vectors.match import Match

if TYPE_CHECKING:
    from firth.authorship.attribution.job import Attributed
    from firth.authorship.attribution.model import Attribution
    from firth.authorship.verification.job import Verified
    from firth.authorship.verification.verifier import Verifier
    from firth.classify.classifier import Classifier
    from firth.classify.commands.classifier import Prediction
    from firth.classify.commands.regressor import Estimate
    from firth.classify.regressor import Regressor
    from firth.qa.base import Answerer
    from firth.qa.job import Answered
    from firth.search.asking import Finding
    from firth.search.index import Index
    from firth.tag.results import Redacted, Tagged
    from firth.tag.tagger import Tagger

Files = PathLike | Dataset | Sequence[Path]
_SEARCHED = 100_000  # characters of each document on a map


@overload
def predict(model: "Answerer", inputs: object, **options: Any) -> "list[Answered]": ...
@overload
def predict(model: "Classifier", inputs: object, **options: Any) -> "list[Prediction]": ...
@overload
def predict(model: "Regressor", inputs: object, **options: Any) -> "list[Estimate]": ...
@overload
def predict(
    model: "Tagger", inputs: object, *, redact: Literal[True], **options: Any
) -> "list[Redacted]": ...
@overload
def predict(model: "Tagger", inputs: object, **options: Any) -> "list[Tagged]": ...
@overload
def predict(model: "Attribution", inputs: object, **options: Any) -> "list[Attributed]": ...
@overload
def predict(model: "Verifier", inputs: object, **options: Any) -> "list[Verified]": ...
@overload
def predict(model: Component, inputs: object, **options: Any) -> list[Any]: ...
def predict(model: Component, inputs: object, **options: Any) -> list[Any]:
    """Return all that `firth predict --json` says of each input, as its job's result type.

    The inputs are files, or a list. The options are the command's, such as `top_k`.
    """
    if "output" in options:
        raise FirthError("To write the results to a file, call predict_to_file.")
    return _results(catalog.verb_of(model, "predict")(**options), model, inputs)


def suggest(
    model: "Classifier | Tagger | None",
    texts: object,
    k: int = 20,
    *,
    base: str | None = None,
    seed: int = 0,
    output: PathLike | None = None,
    overwrite: bool = False,
) -> list[Any]:
    """Pick the k texts to label next. For the first round, the model is None.

    With `output`, their files' rows are written, to be filled in.
    """
    kind: Any = catalog.verb_of(model, "suggest") if model else catalog.CLASSIFIER.load().suggest
    if base is not None and "base" not in options_of(kind):
        raise FirthError("A tagger's sentences are compared by their words. Leave out base=.")
    verb = kind(top_k=k, output=output, seed=seed, **({"base": base} if base else {}))
    with overwriting(overwrite):
        return Results(_results(verb, model, texts if output is None else _files(texts)))


def compare(
    models: Mapping[str, Component] | Sequence[Component],
    data: Files,
    *,
    output: PathLike | None = None,
    overwrite: bool = False,
) -> Facts:
    """Give each model's score on labelled files, and a paired test of each difference.

    `output` is for a table of all the rows on which they disagree.
    """
    named = dict(
        models
        if isinstance(models, Mapping)
        else ((f"model {i}", m) for i, m in enumerate(models, 1))
    )
    verb = catalog.shared_verb(named, "compare")(output=output)
    with overwriting(overwrite):
        verb.check((data := _files(data)).paths)
        return verb.run(named, data.read_like(next(iter(named.values()))))


def duplicates(
    texts: Files | Sequence[str],
    *,
    output: PathLike | None = None,
    near: bool = False,
    ignore_labels: bool = False,
    overwrite: bool = False,
) -> list[Duplicates]:
    """The groups of near-duplicates.

    With `output`, the files are written there without their repeated rows, and the groups are those
    of the repeats. `near` drops near-duplicates too.
    """
    if output is None and not near and named_files(texts) is None:
        return Results(duplicates_among(as_texts(texts), []))
    with overwriting(overwrite):
        verb = Deduplicate(output=output, near=near, ignore_labels=ignore_labels)
        verb.check((data := _files(texts)).paths)
        return Results(verb.run(data).groups)


def predict_to_file(
    model: Component, inputs: Files, output: PathLike, *, overwrite: bool = False, **options: Any
) -> int:
    """Write the results beside their rows, a run at a time. Returns how many there are."""
    verb, data = catalog.verb_of(model, "predict")(output=output, **options), _files(inputs)
    with overwriting(overwrite):
        verb.check(data.paths)
        return verb.write(verb.batches(model, data.read_like(model)), verb.output)


def encode_to_file(
    model: Encoder, inputs: Files, output: PathLike, *, overwrite: bool = False, **options: Any
) -> list[int]:
    """Write a vector for each row, as .npy, .npz, .jsonl or .parquet. Returns their shape."""
    with overwriting(overwrite):
        check_output(output, MATRIX, (data := _files(inputs)).paths)
        return catalog.verb_of(model, "encode")(**options).write(model, data, output)


def similar(
    model: Component,
    query: str,
    k: int = 10,
    *,
    minus: str | Sequence[str] = (),
    id: bool = False,
    word: str | None = None,
    among: Files | Sequence[str] | None = None,
    where: Mapping[str, object] | None = None,
    rerank: bool = False,
) -> list[Match]:
    """The words, documents or texts nearest to a query, as `firth similar` finds them."""
    minus = (minus,) if isinstance(minus, str) else tuple(minus)
    listed = {name: x if isinstance(x, list) else [x] for name, x in (where or {}).items()}
    pairs = tuple(f"{name}={value}" for name, values in listed.items() for value in values)
    verb, space = (
        catalog.verb_of(model, "similar")(
            top_k=k, minus=minus, id=id, word=word, where=pairs, rerank=rerank
        ),
        Space(model),
    )
    if data := named_files(among):
        verb.search_among(data.read_like(model))
    elif among is not None:
        verb.among = tuple(as_texts(among))
    asked = [query] if verb.among else verb.query_in(space, query)
    return Results(verb.search(space, [asked])[0])


def ask(index: "Index", question: str, **options: Any) -> "Finding":
    """Answer one question from an index's documents, with the options of `Index.ask`."""
    catalog.verb_of(index, "ask")  # which refuses any other model
    return index.ask([question], **options)[0]


def plot_vectors(
    model: Component,
    output: PathLike,
    k: int = 1000,
    *,
    title: str = "Vectors",
    seed: int = 0,
    overwrite: bool = False,
) -> Facts:
    """Draw a t-SNE map of the first k words or documents, as .html or .svg."""
    from firth.classify.diagnostics.themes import region_names
    from firth.report.map import write_map

    vectors = catalog.vectors_of(model, title)
    keys, text_of = vectors.keys[:k], getattr(model, "text", None)
    notes = [clipped(text_of(key), _SEARCHED) for key in keys] if text_of else None
    with overwriting(overwrite):
        write_map(
            output, vectors, len(keys), title=title, notes=notes, seed=seed, namer=region_names
        )
    return {"output": str(output), "drawn": len(keys), "count": len(vectors)}


def inspect_file(source: PathLike | Dataset) -> Facts:
    """What a model, vector file, table or corpus holds, as firth reads it."""
    from firth.inspection import inspect

    return inspect(_files(source))


def _results(verb: Predict, model: Component | None, inputs: Any) -> list[Any]:
    if (data := named_files(inputs)) is None:
        results = Results(verb.answer(model, verb.accept(model, inputs)))
        if hasattr(inputs, "iloc") and len(results) == len(inputs):
            results._index = inputs.index  # so that a frame of them lines up with the user's
        return results
    verb.check(data.paths)
    batches = list(verb.batches(model, data.read_like(model)))
    if verb.output:
        verb.write(batches, verb.output)
    return Results(result for batch in batches for result in batch.results)


def _files(source: object) -> Dataset:
    if (data := as_dataset(source)) is None:
        raise FirthError(f"Expected a path or a Dataset, got {quote(source)}.")
    return data
