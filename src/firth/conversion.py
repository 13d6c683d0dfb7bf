"""`convert`: vectors between formats, examples to stories, or a transformer to ONNX."""

import os
from typing import Any, Literal

import numpy as np

from firth import catalog
from firth.core.errors import FirthError, counted, flag
from firth.core.model import Facts
from firth.core.modelfile import MODEL
from firth.core.options import option
from firth.core.output import ANY_FILE, overwriting
from firth.data.dataset import Dataset, check_output
from firth.data.io import files
from firth.data.io.files import PathLike
from firth.job.verbs import Verb, table_with
from firth.vectors.vectors import Vectors
from firth.vectors.write import VECTORS

_FORMAT_OF_SUFFIX = {
    ".firth": "firth",
    ".bin": "word2vec-binary",
    ".vec": "word2vec",
    ".txt": "word2vec",
}
_STORY_OPTIONS = "fact", "question", "answer", "named", "lexicon", "window"


class Convert(Verb):
    """Write the vectors of any model or vector file in another format; or examples as stories.

    For onnx, OUT is a folder for a transformer's graph, tokenizer and labels.
    """

    to: Literal["word2vec", "word2vec-binary", "glove", "firth", "babi", "onnx"] | None = option(
        None, "The format; by default from OUT: .firth, .bin, .vec or .txt."
    )
    bits: int = option(32, "8 takes a quarter of the space; firth format only.", metavar="32|8")
    index: bool = option(False, "Add codes for fast, approximate search; firth format only.")
    fact: tuple[str, ...] = option(
        (),
        "For babi: a fact, with columns in braces, as in '{verb}' or '{1-12}'. Repeatable.",
        metavar="TEMPLATE",
    )
    question: str | None = option(None, "For babi: the question.", metavar="TEMPLATE")
    answer: str | None = option(None, "For babi: by default the last column.", metavar="TEMPLATE")
    named: bool = option(False, "For babi: put its column's name on each symbol.")
    lexicon: str | os.PathLike | None = option(
        None,
        "For babi from CoNLL: the file that says which tags a word can have.",
        metavar="TRAINING",
    )
    window: int | None = option(
        None,
        "For babi from CoNLL: words on each side, if there is no --fact.  [default: 2]",
        least=0,
        most=100,
    )

    usage, reads = "IN OUT", table_with("text", "label")

    def run(self, source: Dataset, output: PathLike) -> Facts:
        if self.to != "onnx":
            to = self.to or _FORMAT_OF_SUFFIX.get(files.suffix(output), "")
            kind = {"firth": MODEL, "babi": ANY_FILE}.get(to, VECTORS)
            check_output(output, kind, [*source.paths, *filter(None, [self.lexicon])])
        stories = {name: getattr(self, name) for name in _STORY_OPTIONS}
        if self.to == "babi":
            from firth.qa.converting import write_stories

            rows = write_stories(source, output, facts=stories.pop("fact"), **stories)
            return {"output": str(output), "rows": rows}
        given = stories | {name: getattr(source.layout, name) for name in self.reads}
        if unused := [name for name, value in given.items() if value not in (None, False, ())]:
            raise FirthError(
                f"{flag(unused[0])} is for {flag('to', 'babi')}. Give that too, or leave it out."
            )
        if self.to == "onnx":
            return self._write_onnx(source.paths[0], output)
        return self._write_vectors(source.paths[0], output)

    def summary(self, facts: Facts) -> str:
        if "files" in facts:
            return f"{', '.join(facts['files'])}."
        if "rows" in facts:
            return f"{counted(facts['rows'], 'row')}."
        line = f"{facts['count']:,} x {facts['dim']}, as {facts['format']}."
        if "neighbours_kept" in facts:
            line += f" {facts['neighbours_kept']:.1%} of sampled nearest neighbours are unchanged."
        return line

    def _write_onnx(self, source: PathLike, output: PathLike) -> Facts:
        model = catalog.load(source, verify=True)
        if not hasattr(model, "export_onnx"):
            raise model._unsuited("a transformer or zero-shot classifier", source)
        if self.bits != 32:
            raise FirthError(f"The graph has the model's own weights. Leave out {flag('bits')}.")
        return {"output": str(output), "format": "onnx", "files": model.export_onnx(output)}

    def _write_vectors(self, source: PathLike, output: PathLike) -> Facts:
        to = self.to or _FORMAT_OF_SUFFIX.get(files.suffix(output))
        if to is None:
            example = flag("to", "word2vec")
            raise FirthError(
                f"Cannot tell a format from the name {output}. Give {flag('to')}, as in {example}."
            )
        if self.bits not in (8, 32):
            raise FirthError(f"{flag('bits')} must be 32 or 8; got {self.bits}.")
        if self.bits == 8 and to != "firth":
            raise FirthError(f"The {to} format has no 8-bit form. Give {flag('to', 'firth')}.")
        if self.index and to != "firth":
            raise FirthError(f"The {to} format holds no codes. Give {flag('to', 'firth')}.")
        vectors = catalog.vectors_of(catalog.load(source, verify=True), source)
        facts: Facts = {
            "output": str(output),
            "format": to,
            "count": len(vectors),
            "dim": vectors.dim,
        }
        exact, vectors = vectors, vectors.quantized() if self.bits == 8 else vectors
        vectors = vectors.indexed() if self.index else vectors
        if vectors is not exact:
            facts["neighbours_kept"] = _neighbours_kept(exact, vectors)
        if to == "firth":
            vectors.save(output)
        else:
            vectors.write(output, to)
        return facts


def convert(
    source: PathLike | Dataset, output: PathLike, *, overwrite: bool = False, **options: Any
) -> Facts:
    """Convert as `firth convert` does, with its flags as options. Return what `--json` gives."""
    data = source if isinstance(source, Dataset) else Dataset([source])
    with overwriting(overwrite):
        return Convert(**options).run(data, output)


def _neighbours_kept(exact: Vectors, rounded: Vectors) -> float:
    sample = [key for key in exact.keys[:: len(exact) // 200 + 1] if exact[key].any()]
    pairs = zip(exact.neighbours(sample), rounded.neighbours(sample), strict=True)
    return float(
        np.mean([key in dict(after) for before, after in pairs for key, _ in before] or [True])
    )
