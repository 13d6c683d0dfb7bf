"""`firth predict` and `firth explain`."""

import sys
from collections.abc import Iterator
from typing import Any

import click

from firth.classify.base import Classifier
from firth.classify.evaluation import answers, confidence
from firth.classify.explanation import Explanation
from firth.cli.common import (
    Shared,
    check_output,
    layout_flags,
    take_layout,
    top_flag,
    with_shared_flags,
    wrong_kind,
)
from firth.cli.terminal import cell, clipped, joined, safe, show, show_json, show_table, write
from firth.core import progress
from firth.core.errors import FirthError, counted, warn
from firth.data import files
from firth.data.dataset import Dataset
from firth.data.texts import Files, read_inputs

min_probability_flag = click.option(
    "--min-probability",
    type=click.FloatRange(0, 1),
    default=0,
    metavar="P",
    help="Abstain when less sure than this, or when there is no evidence.",
)


def _classifier(shared: Shared, path: str) -> Classifier:
    model = shared.load(path)
    if not isinstance(model, Classifier):
        raise wrong_kind(path, model, "a classifier")
    return model


@click.command()
@click.argument("file")
@click.argument("inputs", nargs=-1)
@top_flag(None, "Give the K likeliest labels.")
@min_probability_flag
@layout_flags("text", "features", "id")
@with_shared_flags
def predict(
    shared: Shared,
    file: str,
    inputs: tuple[str, ...],
    top_k: int | None,
    min_probability: float,
    **flags: Any,
) -> None:
    """Label each line of a text file, row of a table or file of a folder; or standard input.

    Each output line holds the label and its probability, separated by a tab.
    """
    model, guesses = _classifier(shared, file), 0
    if not inputs and sys.stdin.isatty():
        progress.note("Type a text on each line; Ctrl-D ends.")
    for batch in read_inputs(Files(inputs or [files.STDIN], take_layout(flags, model))):
        records = list(_records(model, batch, top_k, min_probability))
        guesses += sum(not record["evidence"] for record in records)
        if shared.json:
            show_json(*records)
        else:
            write(map(_line, records))
    if guesses:
        warn(f"No evidence in {counted(guesses, 'text')}: empty, or with no known word.")


def _records(
    model: Classifier, batch: Dataset, k: int | None, min_probability: float
) -> Iterator[dict[str, Any]]:
    chances, chosen, evidence = model._judge(batch.texts)
    labels, confidences = model._labels, confidence(chances, chosen)
    answered, ranked = (
        answers(confidences, evidence, min_probability),
        k and model._ranked(chances, k),
    )
    for i, best in enumerate(chances.argmax(axis=1).tolist()):
        record: dict[str, Any] = {
            role: batch.extras[role][i] for role in ("id", "path") if role in batch.extras
        }
        record["label"] = labels.values[best] if answered[i] else None
        record["probability"] = round(float(chances[i, best]), 6)
        if labels.multilabel:
            record["labels"] = labels.listed(chosen[i] & answered[i])
            record["probabilities"] = chances[i, chosen[i] & answered[i]].round(6).tolist()
        record["evidence"] = bool(evidence[i])
        if ranked:
            record["top"] = [{"label": label, "probability": round(p, 6)} for label, p in ranked[i]]
        yield record


def _line(record: dict[str, Any]) -> str:
    abstained = record["label"] is None
    cells = ["" if abstained else record["label"], f"{record['probability']:.4f}"]
    if "top" in record and not abstained:
        cells = [x for top in record["top"] for x in (top["label"], f"{top['probability']:.4f}")]
    elif "labels" in record:
        cells = [joined(record["labels"]), "|".join(f"{p:.4f}" for p in record["probabilities"])]
    cells += [record["path"]] if "path" in record else []
    cells += ["no evidence"] if not record["evidence"] else ["abstained"] * abstained
    return "\t".join(map(cell, cells))


@click.command()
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
    check_output(report, [file])
    model = _classifier(shared, file)
    if not text:
        _show_top_features(shared, model, label, top_k, report)
        return
    given: Any = (
        files.read_text(files.STDIN).removesuffix("\n") if text == ("-",) else " ".join(text)
    )
    if width := model.describe().get("symbolic_columns"):
        rows = (text, given.split("\t"), given.split(","), given.split())
        given = [
            symbol.strip() for symbol in next((row for row in rows if len(row) == width), text)
        ]
    explanation = model.explain(given, label)
    if report:
        explanation.report(report)
    if shared.json:
        lists = {
            name: [item._asdict() for item in getattr(explanation, name)]
            for name in ("words", "neighbours")
        }
        show_json(vars(explanation) | lists)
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
    if explanation.neighbours:
        rows = [
            (f"{n.distance:.4f}", joined(n.label), clipped(n.text)) for n in explanation.neighbours
        ]
        show(*[""] * bool(explanation.strongest()))
        show_table(["distance", "label", "neighbour"], rows, ">")


def _marked(text: str, strength: float) -> str:
    """Signs as well as colours, so that the marks survive a pipe."""
    text = "\n".join(map(safe, text.split("\n")))
    if abs(strength) < 0.2:
        return text
    sign, colour = ("+", "green") if strength > 0 else ("-", "red")
    text = f"[{sign}{text}]"
    return click.style(text, fg=colour, bold=abs(strength) > 0.6) if sys.stdout.isatty() else text
