"""The commands of vectors: `encode`, `similar`, `plot`, `align` and `convert`."""

from pathlib import Path
from statistics import fmean

from firth import api, catalog
from firth.cli.flags import Call, command
from firth.conversion import Convert
from firth.core.errors import FirthError, counted, quote
from firth.core.model import Facts
from firth.core.modelfile import MODEL
from firth.core.options import option
from firth.core.output import Kind
from firth.data.dataset import Dataset
from firth.data.readers.texts import read_queries
from firth.job.blocks import TextTable, clipped
from firth.job.encoding import Encode
from firth.job.outputs import PAGE
from firth.job.search import Query, Similar, Space, source_of
from firth.job.verbs import Output, Verb, output_option, top_option


class _Encode(Encode):
    """Write a vector for each line of a text file, row of a table or file of a folder."""

    output: str = output_option(
        "A NumPy array; X.npz, a SciPy sparse matrix; or X.jsonl or X.parquet, with ids.", "X.npy"
    )

    usage = "FILE INPUTS..."


def _encode(call: Call, file: str, inputs: tuple[str, ...]) -> None:
    flags = call.take(_Encode)
    model = call.load(file)
    verb: Encode = call.take(catalog.verb_of(model, "encode", file))
    shape = verb.write(model, call.dataset(*inputs), flags.output)
    saved = f"Saved {flags.output}: {' x '.join(f'{size:,}' for size in shape)}."
    call.show({"output": flags.output, "shape": shape}, saved)


class _Similar(Similar):
    """List the words nearest to QUERY by cosine; or with an index or doc2vec, the best documents.

    An encoder that reads context gives words for a word that it knows, and for any other text,
    the nearest of the training sentences that it has kept.
    """

    among: str | None = option(None, "Search the lines or rows of this file.", metavar="FILE")  # type: ignore[assignment]
    each: bool = option(False, "Answer each QUERY by itself, instead of their sum.")

    queries: str | None = option(None, "Answer each line or row of this file.", metavar="FILE")

    usage = "FILE [QUERY]..."


def _similar(call: Call, file: str, query: tuple[str, ...]) -> None:
    among, listed = call.given.pop("among", None), call.given.get("queries")
    if bool(query) == bool(listed):
        raise FirthError("Give a QUERY, or --queries and a file of them, but not both.")
    if (each := "each" in call.given or bool(listed)) and "minus" in call.given:
        raise FirthError(
            "--minus subtracts a word or id from a sum, so not with --each or --queries."
        )
    if "reranker" in call.given:
        call.given["rerank"] = True
    space = Space(call.load(file), file)
    verb: Similar = call.take(catalog.verb_of(space.model, "similar", file))
    if among:
        verb.search_among(call.dataset(among).read_like(space.model))
    queries: list[Query] = [(word,) for word in query] if each else [query]
    named: list[Facts] = [{"query": " ".join(words)} for words in queries]
    if listed:
        named = [
            {"id": id, "query": text}
            for id, text in read_queries(Dataset([listed]) if among else call.dataset(listed))
        ]
        verb.query_ids = [line["id"] for line in named]
        queries = [
            [line["query"]] if among else verb.query_in(space, line["query"]) for line in named
        ]
    for line, matches in zip(named, verb.search(space, queries), strict=True):
        rows = [[source_of(m), f"{m.similarity:.3f}", clipped(m.text or "", 200)] for m in matches]
        if any(len(key) > 40 and " " in key for key, *_ in rows):
            rows = [[score, clipped(key, 300), text] for key, score, text in rows]  # sentences last
        table = TextTable(
            None, [[line.get("id", line["query"]), *row] for row in rows] if each else rows
        )
        records = list(map(verb.record, matches))
        call.show(
            line | {"minus": verb.minus, "neighbours": records},
            table if rows else f"Nothing matches {quote(line['query'])}.",
        )


class _Plot(Verb):
    """Draw a t-SNE map of words or documents."""

    output: str = output_option("A page to zoom and search; or X.svg, a picture.", "X.html")
    top_k: int = top_option(1000, "How many to draw, from the commonest.")

    usage = "FILE"

    @property
    def writes(self) -> Kind:
        return PAGE


def _plot(call: Call, file: str) -> None:
    flags = call.take(_Plot)
    model, title, seed = call.load(file), Path(file).name, call.shared.seed
    facts = api.plot_vectors(model, flags.output, flags.top_k, title=title, seed=seed)
    drawn = f"the first {facts['drawn']:,} of {counted(facts['count'], 'vector')}"
    call.show(facts, f"Saved {flags.output}: {drawn}.")


class _Align(Verb):
    """Rotate SOURCE onto TARGET, and list the words that moved most, with their neighbours."""

    output: Output = output_option("Save the rotated SOURCE, as a firth file.")
    anchors: int = option(5000, "Commonest shared words to fit and rank.", least=2)
    top_k: int = top_option(20, "Words to list.")

    usage = "SOURCE TARGET"

    @property
    def writes(self) -> Kind:
        return MODEL


def _align(call: Call, source: str, target: str) -> None:
    flags = call.take(_Align)
    before, after = (catalog.vectors_of(call.load(path), path) for path in (source, target))
    aligned, moved = before.align(after, anchors=flags.anchors)
    if flags.output:
        aligned.save(flags.output)
    words, distances = zip(*moved[: flags.top_k], strict=True)
    near = [[list(dict(best)) for best in space.neighbours(words, 3)] for space in (before, after)]
    rows, mean = list(zip(words, distances, *near, strict=True)), fmean(d for _, d in moved)
    names = "key", "distance", "source_neighbours", "target_neighbours"
    records = [dict(zip(names, row, strict=True)) for row in rows]
    lines = [(word, f"{distance:.3f}", ", ".join(a), ", ".join(b)) for word, distance, a, b in rows]
    call.show(
        {"anchors": len(moved), "mean_distance": mean, "moved": records},
        f"Aligned on {counted(len(moved), 'shared word')}; mean cosine distance {mean:.3f}.",
        "",
        TextTable(["word", "distance", "near, in source", "near, in target"], lines),
    )


def _convert(call: Call, source: str, output: str) -> None:
    verb = call.take(Convert)
    facts = verb.run(call.dataset(source), output)
    call.show(facts, f"Saved {output}: {verb.summary(facts)}")


encode = command("encode", _encode, _Encode)
similar = command("similar", _similar, _Similar)
plot = command("plot", _plot, _Plot)
align = command("align", _align, _Align)
convert = command("convert", _convert, Convert)
