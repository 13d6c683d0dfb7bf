"""`firth similar`."""

from typing import Any

import click

from firth.answers import Search
from firth.cli.common import Shared, layout_flags, take_layout, top_flag, with_shared_flags
from firth.cli.terminal import clipped, show_json, show_table
from firth.core.errors import FirthError
from firth.data.texts import Dataset, read_inputs


@click.command()
@click.argument("file")
@click.argument("query", nargs=-1, required=True)
@click.option(
    "--minus", metavar="WORD", multiple=True, help="Subtract a word, as in: king woman --minus man."
)
@click.option("--each", is_flag=True, help="Answer each QUERY by itself, instead of their sum.")
@click.option("--id", is_flag=True, help="For doc2vec: QUERY is a document's id, not a text.")
@click.option("--among", metavar="FILE", help="Search the lines or rows of this file.")
@click.option("--word", metavar="WORD", help="Compare this word of QUERY, as each text uses it.")
@top_flag(10, "Neighbours to list.")
@layout_flags("text")
@with_shared_flags
def similar(
    shared: Shared,
    file: str,
    query: tuple[str, ...],
    each: bool,
    id: bool,
    among: str | None,
    **flags: Any,
) -> None:
    """List the words nearest to QUERY by cosine; or with doc2vec, the nearest documents.

    An encoder that reads context gives words for a word that it knows, and for any other text,
    the nearest of the training sentences that it has kept.
    """
    if flags["minus"] and each:
        raise FirthError("--minus subtracts a word or id from a sum, so not with --each.")
    model, layout = shared.load_named(file), take_layout(flags)
    texts = among and [text for run in read_inputs(Dataset([among], layout)) for text in run.texts]
    queries = [(word,) for word in query] if each else [query]
    found = Search(model, file).neighbours(queries, id=id, among=texts, **flags)
    for name, rows in zip(map(" ".join, queries), found, strict=True):
        if shared.json:
            show_json({"query": name, "minus": flags["minus"], "neighbours": rows})
            continue
        lines = [
            [row["key"], f"{row['similarity']:.3f}", clipped(row.get("text", ""), 200)]
            for row in rows
        ]
        if any(len(key) > 40 and " " in key for key, *_ in lines):  # sentences read best last
            lines = [[score, clipped(key, 300), text] for key, score, text in lines]
        show_table(None, [[name] * each + line for line in lines])
