"""`firth plot`, `align` and `convert`."""

from pathlib import Path
from typing import Any

import click
import numpy as np

from firth import catalog
from firth.cli.common import Shared, check_output, top_flag, with_shared_flags
from firth.cli.results import report_saved
from firth.cli.stories import story_flags, write_stories
from firth.cli.terminal import clipped, show, show_json, show_table
from firth.core.errors import FirthError, counted
from firth.data import files
from firth.vectors.write import FORMATS

_FORMAT_OF_SUFFIX = {
    ".firth": "firth",
    ".bin": "word2vec-binary",
    ".vec": "word2vec",
    ".txt": "word2vec",
}


@click.command()
@click.argument("file")
@click.option(
    "--output",
    "-o",
    metavar="X.html",
    required=True,
    help="A page to zoom and search; or X.svg, a picture.",
)
@top_flag(1000, "How many to draw, from the commonest.")
@with_shared_flags
def plot(shared: Shared, file: str, output: str, top_k: int) -> None:
    """Draw a t-SNE map of words or documents."""
    from firth.report.map import write_map

    check_output(output, [file])
    model = shared.load(file)
    vectors = catalog.vectors_of(model, file)
    keys = vectors.keys[:top_k]
    notes = [clipped(model.text(key), 300) for key in keys] if model.kind == "doc2vec" else None
    write_map(output, vectors, len(keys), title=Path(file).name, notes=notes, seed=shared.seed or 0)
    if shared.json:
        show_json({"output": output, "drawn": len(keys), "count": len(vectors)})
    else:
        show(f"Saved {output}: the first {len(keys):,} of {counted(len(vectors), 'vector')}.")


@click.command()
@click.argument("source")
@click.argument("target")
@click.option("--output", "-o", metavar="FILE", help="Save the rotated SOURCE, as a firth file.")
@click.option(
    "--anchors",
    type=click.IntRange(2),
    default=5000,
    metavar="N",
    help="Commonest shared words to fit and rank.  [default: 5000]",
)
@top_flag(20, "Words to list.")
@with_shared_flags
def align(
    shared: Shared, source: str, target: str, output: str | None, anchors: int, top_k: int
) -> None:
    """Rotate SOURCE onto TARGET, and list the words that moved most, with their neighbours."""
    check_output(output, [source, target])
    before, after = (catalog.vectors_of(shared.load(path), path) for path in (source, target))
    aligned, moved = before.align(after, anchors=anchors)
    if output:
        aligned.save(output)
    words = [word for word, _ in moved[:top_k]]
    near = [
        [[key for key, _ in found] for found in space.neighbours(words, 3)]
        for space in (before, after)
    ]
    rows = list(zip(words, [distance for _, distance in moved], *near, strict=False))
    mean = float(np.mean([distance for _, distance in moved]))
    if shared.json:
        names = ("key", "distance", "source_neighbours", "target_neighbours")
        show_json(
            {
                "anchors": len(moved),
                "mean_distance": mean,
                "moved": [dict(zip(names, row, strict=True)) for row in rows],
            }
        )
    else:
        show(
            f"Aligned on {counted(len(moved), 'shared word')}; mean cosine distance {mean:.3f}.", ""
        )
        lines = [
            (word, f"{distance:.3f}", ", ".join(a), ", ".join(b)) for word, distance, a, b in rows
        ]
        show_table(["word", "distance", "near, in source", "near, in target"], lines)


@click.command()
@click.argument("source", metavar="IN")
@click.argument("output", metavar="OUT")
@click.option(
    "--to",
    type=click.Choice([*FORMATS, "firth", "babi"]),
    help="The format; by default from OUT: .firth, .bin, .vec or .txt.",
)
@click.option(
    "--bits",
    type=click.Choice(["32", "8"]),
    default="32",
    help="8 takes a quarter of the space; firth format only.",
)
@story_flags
@with_shared_flags
def convert(
    shared: Shared, source: str, output: str, to: str | None, bits: str, **flags: Any
) -> None:
    """Write the vectors of any model or vector file in another format; or examples as stories."""
    if to == "babi":
        check_output(output, filter(None, [source, flags["lexicon"]]))
        report_saved(output, write_stories(source, output, flags), shared.json)
        return
    if given := [name for name, value in flags.items() if value not in (None, False, ())]:
        raise FirthError(f"--{given[0]} is for --to babi. Give that too, or leave it out.")
    to = to or _FORMAT_OF_SUFFIX.get(files.suffix(output))
    if to is None:
        raise FirthError(
            f"Cannot tell a format from the name {output}. Give --to, as in --to word2vec."
        )
    if bits == "8" and to != "firth":
        raise FirthError(f"The {to} format has no 8-bit form. Give --to firth.")
    check_output(output, [source])
    vectors = catalog.vectors_of(catalog.load(source, verify=True), source)
    facts: dict[str, Any] = {
        "output": output,
        "format": to,
        "count": len(vectors),
        "dim": vectors.dim,
    }
    cost = ""
    if bits == "8":
        exact, vectors = vectors, vectors.quantized()
        sample = [key for key in exact.keys[:: len(exact) // 200 + 1] if exact[key].any()]
        pairs = zip(exact.neighbours(sample), vectors.neighbours(sample), strict=True)
        kept = [key in dict(after) for before, after in pairs for key, _ in before]
        facts["neighbours_kept"] = float(np.mean(kept or [True]))
        cost = f" {facts['neighbours_kept']:.1%} of sampled nearest neighbours are unchanged."
    if to == "firth":
        vectors.save(output)
    else:
        vectors.write(output, to)
    if shared.json:
        show_json(facts)
    else:
        show(f"Saved {output}: {len(vectors):,} x {vectors.dim}, as {to}.{cost}")
