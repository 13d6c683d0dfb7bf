"""`firth explain`."""

import sys
from typing import Any

import click

from firth.answers import plain, row_in
from firth.classify.base import Classifier
from firth.classify.explanation import Explanation, Sentence
from firth.cli.common import (
    OTHER_JOBS,
    Shared,
    check_output,
    top_flag,
    with_shared_flags,
)
from firth.cli.predict import load_classifier
from firth.cli.terminal import clipped, joined, safe, show, show_json, show_table, write
from firth.core.errors import FirthError
from firth.data import files


@click.command(epilog=OTHER_JOBS)
@click.argument("file")
@click.argument("text", nargs=-1)
@click.option("--label", help="Explain this label, not the likeliest.")
@top_flag(10, "Words to list.")
@click.option("--report", metavar="X.html", help="Also write a self-contained page.")
@with_shared_flags
def explain(
    shared: Shared,
    file: str,
    text: tuple[str, ...],
    label: str | None,
    top_k: int,
    report: str | None,
) -> None:
    """Mark the words that pushed TEXT toward its label. With no TEXT, list the top features.

    A TEXT of - is read from standard input. For a model of columns, give the symbols of one row.
    """
    check_output(report, [file, *(word for word in text if word == files.STDIN)])
    model = load_classifier(shared, file)
    if not text:
        _show_top_features(shared, model, label, top_k, report)
        return
    given: Any = (
        files.read_text(files.STDIN).removesuffix("\n") if text == ("-",) else " ".join(text)
    )
    if width := model.describe().get("symbolic_columns"):
        given = [s.strip() for s in text] if len(text) == width > 1 else row_in(given, width)
    explanation = model.explain(given, label)
    if report:
        explanation.report(report)
    if shared.json:
        show_json(plain(explanation))
    else:
        _show_explanation(explanation, top_k)


def _show_top_features(
    shared: Shared, model: Classifier, label: str | None, k: int, report: str | None
) -> None:
    top = {
        str(name): found
        for name, found in model.top_features(k).items()
        if label in (None, str(name))
    }
    if not top:
        raise FirthError(f"The model has no label {label!r}. `firth inspect` lists its labels.")
    if report:
        from firth.report.pages import write_page

        write_page(report, "features.html", top=top)
    if shared.json:
        show_json(
            {name: [{"feature": f, "weight": w} for f, w in found] for name, found in top.items()}
        )
    else:
        show_table(
            ["class", "top features"],
            [(n, ", ".join(f for f, _ in found)) for n, found in top.items()],
        )


def _show_explanation(explanation: Explanation, k: int) -> None:
    note = "" if explanation.evidence else "; no evidence, so this is a guess"
    show(f"{explanation.label} (probability {explanation.probability:.3f}{note})", "")
    if explanation.strongest():
        write([*"".join(_marked(*piece) for piece in explanation.pieces()).split("\n"), ""])
        rows: list[tuple[str, ...]] = [
            (word, f"{weight:+.2f}") for word, weight in explanation.strongest(k)
        ]
        show_table(["word", "log-odds"], rows, "<>")
    if explanation.attention:
        show("")
        rows = [
            (f"{sentence.weight:.0%}", ", ".join(_most_attended(sentence)), clipped(sentence.text))
            for sentence in explanation.attention
        ]
        show_table(["attention", "within it", "sentence"], rows, ">")
    if explanation.neighbours:
        rows = [
            (f"{n.distance:.4f}", joined(n.label), clipped(n.text)) for n in explanation.neighbours
        ]
        show(*[""] * bool(explanation.strongest()))
        show_table(["distance", "label", "neighbour"], rows, ">")


def _most_attended(sentence: Sentence) -> list[str]:
    words = sorted(sentence.words, key=lambda word: -word.weight)[:3]
    return [f"{word.text} {word.weight:.0%}" for word in words]


def _marked(text: str, strength: float) -> str:
    """Signs as well as colours, so that the marks survive a pipe."""
    text = "\n".join(map(safe, text.split("\n")))
    if abs(strength) < 0.2:
        return text
    sign, colour = ("+", "green") if strength > 0 else ("-", "red")
    text = f"[{sign}{text}]"
    return click.style(text, fg=colour, bold=abs(strength) > 0.6) if sys.stdout.isatty() else text
