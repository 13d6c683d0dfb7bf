"""`firth demo`: the main job, on the docstrings of Python's standard library."""

import ast
import sysconfig
import warnings
from collections.abc import Iterator
from pathlib import Path

from firth.classify.commands.summary import held_out_line
from firth.classify.learners.linear import LinearClassifier
from firth.core import progress
from firth.core.errors import FirthError, FirthWarning
from firth.core.model import Facts
from firth.embed.word2vec import SkipGram
from firth.job.blocks import Block, TextTable

_PACKAGES = ("asyncio", "email", "http", "importlib", "logging", "unittest", "urllib", "xml")
_NOT_PROSE = {
    "site-packages",
    "dist-packages",
    "test",
    "tests",
    "idle_test",
    "encodings",
    "lib2to3",
}
_WORDS = ("socket", "directory", "integer", "exception")
_QUESTION = "Wait until the coroutine finishes, then cancel the other tasks."
_NEXT = [
    ("firth inspect tickets.csv", "# see how a table is read"),
    ("firth train classifier tickets.csv -o tickets.firth", "# a text and a label in each row"),
    ("firth predict tickets.firth new.txt", ""),
    ("firth evaluate tickets.firth test.csv --report report.html", ""),
    ("firth train skipgram corpus.txt -o words.firth", "# plain text, of any size"),
    ("firth similar words.firth WORD", ""),
]


def demonstrate(seed: int, threads: int | None) -> tuple[Facts, list[Block]]:
    packages = dict(_docstrings(Path(sysconfig.get_path("stdlib"))))
    labelled = {
        text: name
        for text, name in packages.items()
        if name in _PACKAGES and len(text.split()) >= 8
    }
    if len(labelled) < 100:
        raise FirthError("This Python has no source files for the demo to read. Try `firth train`.")
    progress.note("A first run also compiles the kernels for this processor, once.")
    vectors = SkipGram(seed=seed, threads=threads).fit(list(packages)).vectors
    neighbours = {
        word: [key for key, _ in vectors.similar(word, 6)] for word in _WORDS if word in vectors
    }
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FirthWarning)  # the user cannot mend this data
        classifier = LinearClassifier(seed=seed, threads=threads).fit(
            list(labelled), list(labelled.values())
        )
    why = classifier.explain(_QUESTION)

    prediction = {"text": _QUESTION, "label": why.label, "probability": why.probability}
    facts = {"neighbours": neighbours, "held_out": classifier.held_out_, "prediction": prediction}
    reasons = ", ".join(word for word, weight in why.strongest(3) if weight > 0)
    return facts, [
        "",
        f"Word vectors, from {len(packages):,} docstrings of the standard library. Neighbours:",
        TextTable(None, [(f"  {word}", ", ".join(near)) for word, near in neighbours.items()]),
        "",
        f"A classifier: which of {len(classifier.classes_)} packages is a docstring from?",
        f"  {held_out_line(classifier.held_out_)}",
        f"  Prediction for {_QUESTION!r}",
        f"  {why.label} (probability {why.probability:.2f}), because of: {reasons}",
        "",
        "Next, on your own files:",
        TextTable(None, [(f"  {command}", comment) for command, comment in _NEXT]),
    ]


def _docstrings(root: Path) -> Iterator[tuple[str, str]]:
    """Yield each docstring, with the package or module that it is in."""
    paths = sorted(root.glob("*.py"))
    for package in sorted(root.iterdir()):
        if package.is_dir() and package.name not in _NOT_PROSE:
            paths += [
                p
                for p in sorted(package.rglob("*.py"))
                if not _NOT_PROSE & set(p.relative_to(root).parts)
            ]
    kinds = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)
    with progress.task("reading docstrings", len(paths), "files") as advance:
        for path in paths:
            advance(1)
            try:
                nodes: list[ast.AST] = [ast.parse(path.read_bytes())]
            except (SyntaxError, ValueError, OSError):
                continue
            for node in nodes:
                if isinstance(node, kinds):
                    nodes += node.body
                    if text := ast.get_docstring(node):
                        yield " ".join(text.split()), path.relative_to(root).parts[0]
