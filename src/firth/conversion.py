"""`convert`: a hub's model to a file, vectors between formats, stories, and ONNX."""

import os
from typing import Any, Literal

import numpy as np

from firth import catalog
from firth.core.errors import FirthError, a_or_an, counted, flag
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
    """Save a hub's fine-tuned model as a file; or write vectors in another format, or stories.

    For onnx, OUT is a folder for a transformer's graph, tokenizer and labels.
    """

    to: Literal["word2vec", "word2vec-binary", "glove", "firth", "babi", "onnx"] | None = option(
        None, "The format; by default from OUT: .firth, .bin, .vec or .txt."
    )
    bits: int | None = option(
        None, "8 takes a quarter of the space; if not set, 32, or 8 for a model.", metavar="32|8"
    )
    labelled: str | os.PathLike | None = option(
        None, "For a hub's model: rows to calibrate and score it on.", metavar="FILE", file="input"
    )
    precision: float | None = option(
        None,
        "With labelled rows: answer only when sure enough to be right this often.",
        above=0,
        most=1,
        metavar="P",
    )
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

    usage, reads = "IN OUT", table_with("text", "pair", "label")

    def run(self, source: Dataset, output: PathLike) -> Facts:
        if self.to != "onnx":
            to = self.to or _FORMAT_OF_SUFFIX.get(files.suffix(output), "")
            kind = {"firth": MODEL, "babi": ANY_FILE}.get(to, VECTORS)
            check_output(
                output, kind, [*source.paths, *filter(None, [self.lexicon, self.labelled])]
            )
        stories = {name: getattr(self, name) for name in _STORY_OPTIONS}
        if self.to == "babi":
            from firth.qa.converting import write_stories

            rows = write_stories(source, output, facts=stories.pop("fact"), **stories)
            return {"output": str(output), "rows": rows}
        if self.bits not in (None, 8, 32):
            raise FirthError(f"{flag('bits')} must be 32 or 8; got {self.bits}.")
        if self.precision and not self.labelled:
            raise FirthError(
                f"{flag('precision')} needs labelled rows. Give {flag('labelled')} too."
            )
        headed = catalog.headed_kind(os.fspath(source.paths[0]))
        if self.labelled and not headed:
            raise FirthError(f"{flag('labelled')} is for a hub's fine-tuned model. Leave it out.")
        reading = {name: getattr(source.layout, name) for name in self.reads}
        given = stories | ({} if self.labelled else reading)
        if unused := [name for name, value in given.items() if value not in (None, False, ())]:
            raise FirthError(
                f"{flag(unused[0])} is for {flag('to', 'babi')}. Give that too, or leave it out."
            )
        if headed:
            return self._write_model(source, headed, output)
        if self.to == "onnx":
            return self._write_onnx(source.paths[0], output)
        return self._write_vectors(source.paths[0], output)

    def summary(self, facts: Facts) -> str:
        if "model" in facts:
            line = f"{a_or_an(facts['model'])} in {facts['bits']} bits."
            held_out = facts.get("held_out") and catalog.kinds()[
                facts["model"]
            ].job.load().train.held_out(facts)
            return f"{line} {held_out}" if held_out else line
        if "files" in facts:
            return f"{', '.join(facts['files'])}."
        if "rows" in facts:
            return f"{counted(facts['rows'], 'row')}."
        line = f"{facts['count']:,} x {facts['dim']}, as {facts['format']}."
        if "neighbours_kept" in facts:
            line += f" {facts['neighbours_kept']:.1%} of sampled nearest neighbours are unchanged."
        return line

    def _write_model(self, source: Dataset, kind: str, output: PathLike) -> Facts:
        if (self.to or _FORMAT_OF_SUFFIX.get(files.suffix(output))) != "firth" or self.index:
            raise FirthError("A hub's fine-tuned model converts only to a .firth file. Name one.")
        model: Any = catalog.imported(os.fspath(source.paths[0]), kind, quantize=self.bits != 32)
        if self.labelled and not hasattr(model, "_calibrated"):
            raise FirthError(f"{a_or_an(kind)} is not calibrated. Leave out {flag('labelled')}.")
        if self.labelled:
            model = model._calibrated(Dataset([self.labelled], source.layout), self.precision)
        model.save(output)
        return model.describe() | {"output": str(output), "format": "firth", "bits": self.bits or 8}

    def _write_onnx(self, source: PathLike, output: PathLike) -> Facts:
        model = catalog.load(source, verify=True)
        if not hasattr(model, "export_onnx"):
            raise model._unsuited("a transformer or zero-shot classifier", source)
        if self.bits not in (None, 32):
            raise FirthError(f"The graph has the model's own weights. Leave out {flag('bits')}.")
        return {"output": str(output), "format": "onnx", "files": model.export_onnx(output)}

    def _write_vectors(self, source: PathLike, output: PathLike) -> Facts:
        to = self.to or _FORMAT_OF_SUFFIX.get(files.suffix(output))
        if to is None:
            example = flag("to", "word2vec")
            raise FirthError(
                f"Cannot tell a format from the name {output}. Give {flag('to')}, as in {example}."
            )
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
