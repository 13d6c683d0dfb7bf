"""`firth evaluate`."""

from collections.abc import Sequence
from typing import Any

import click

from firth.classify.base import Classifier
from firth.cli.common import (
    OTHER_JOBS,
    Shared,
    check_output,
    layout_flags,
    take_layout,
    with_shared_flags,
    wrong_kind,
)
from firth.cli.predict import min_probability_flag
from firth.cli.terminal import percent, show, show_json, show_table
from firth.core.errors import FirthError
from firth.data.examples import read_examples


@click.command(epilog=OTHER_JOBS)
@click.argument("file")
@click.argument("data", nargs=-1, required=True)
@click.option("--report", metavar="X.html", help="Also write a classifier's figures as a page.")
@min_probability_flag
@layout_flags("text", "label", "features", "label_separator")
@with_shared_flags
def evaluate(
    shared: Shared,
    file: str,
    data: tuple[str, ...],
    report: str | None,
    min_probability: float,
    **flags: Any,
) -> None:
    """Score a classifier on labelled data; or vectors on analogies, or word or sentence pairs."""
    check_output(report, [file, *data])
    model = shared.load_named(file)
    if isinstance(model, Classifier):
        table = read_examples(data, take_layout(flags, model), labels=True).labelled()
        places = [table.place(i) for i in range(len(table.texts))]
        figures = model.evaluate(
            table.texts, table.labels, min_probability=min_probability, report=report, places=places
        )
        (show_json if shared.json else show_figures)(figures)
        return
    if not hasattr(model, "evaluate"):
        raise wrong_kind(file, model, "a classifier or vectors")
    if report:
        raise FirthError("--report is for classifiers. For a page about vectors, use `firth plot`.")
    show_pairs(shared, model, data)


def show_pairs(shared: Shared, model: Any, data: Sequence[str]) -> None:
    """Score vectors or an encoder against people's judgements."""
    results = [{"file": path} | model.evaluate(path) for path in data]
    if shared.json:
        show_json(results[0] if len(results) == 1 else {"files": results})
    else:
        _show_vectors(results)


def show_figures(figures: dict[str, Any]) -> None:
    low, high = map(percent, figures["interval"])
    several = "micro_f1" in figures
    lines = [
        ("rows", f"{figures['rows']:,}"),
        (
            "all labels right" if several else "accuracy",
            f"{percent(figures['accuracy'])} (95% interval {low} to {high})",
        ),
        *[("micro-F1", percent(figures.get("micro_f1")))] * several,
        ("macro-F1", percent(figures["macro_f1"])),
        ("majority baseline", percent(figures["baseline"])),
        ("calibration error", f"{figures['calibration_error']:.3f}"),
    ]
    lines += [
        (name.replace("_", " "), f"{figures[name]:,}")
        for name in ("no_evidence", "trained_on")
        if figures[name]
    ]
    if asked := figures.get("answered"):
        answered = (
            f"{percent(asked['coverage'])} of rows, with accuracy {percent(asked['accuracy'])}"
        )
        lines.append((f"answered at {asked['min_probability']:g}", answered))
    show_table(None, lines)
    show("")
    rows = [
        (
            c["label"],
            *(percent(c[name]) for name in ("precision", "recall", "f1")),
            f"{c['rows']:,}",
        )
        for c in figures["classes"]
    ]
    show_table(["class", "precision", "recall", "F1", "rows"], rows, "<>>>>")
    if figures["confusions"]:
        show("")
        show_table(
            ["label", "mistaken for", "rows"],
            [tuple(c.values()) for c in figures["confusions"]],
            "<<>",
        )
    show("")
    steps = [
        (f"{c['min_probability']:.2f}", percent(c["coverage"]), percent(c["accuracy"]))
        for c in figures["coverage"]
    ]
    show_table(["min probability", "coverage", "accuracy"], steps, ">>>")


def _show_vectors(results: list[dict[str, Any]]) -> None:
    rows = []
    for result in results:
        measure = "accuracy" if result["task"] == "analogies" else "spearman"
        score = "-" if result[measure] is None else f"{result[measure]:.3f}"
        covered = f"{percent(result['coverage'])} ({result['covered']:,} of {result['total']:,})"
        rows.append((result["file"], result["task"], f"{measure} {score}", covered))
        sections = result.get("sections", {})
        rows += [
            (f"  {name}", "", f"{share:.3f}", "")
            for name, share in sections.items()
            if len(sections) > 1
        ]
    show_table(["file", "task", "score", "coverage"], rows, "<<>")
