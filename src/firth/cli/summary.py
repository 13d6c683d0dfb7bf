"""What a model says of itself, after training and in `inspect`."""

from typing import Any

from firth.cli.terminal import percent, show, show_table
from firth.core.errors import counted


def show_search(search: dict[str, Any] | None) -> None:
    if not search:
        return
    rows = [
        (
            t["name"],
            percent(t["score"]),
            f"{t['log_loss']:.4f}",
            f"{t['share']:.0%}" if t["share"] else "",
        )
        for t in search["tried"]
    ]
    show_table(
        ["tried", search["measure"].replace("_f1", "-F1"), "log loss", "chosen"], rows, "<>>>"
    )
    if search["skipped"]:
        show(f"Too slow to try within --budget: {'; '.join(search['skipped'])}.")
    if search["cut_short"]:
        show(f"The clock cut the search short, before: {'; '.join(search['cut_short'])}.")
    show("")


def held_out_line(held_out: dict[str, Any] | None) -> str:
    if held_out is None:
        return "No held-out score: too few rows or groups."
    if "tokens" in held_out:
        spans = f"span F1 {percent(held_out['f1'])}, " if "f1" in held_out else ""
        return (
            f"Held-out {spans}accuracy {percent(held_out['accuracy'])} on "
            f"{counted(held_out['tokens'], 'word')}; {percent(held_out['unknown_accuracy'])} on "
            "unknown ones."
        )
    rows, baseline = counted(held_out["rows"], "row"), percent(held_out["baseline"])
    if "micro_f1" in held_out:
        scores = (
            f"micro-F1 {percent(held_out['micro_f1'])}, macro-F1 {percent(held_out['macro_f1'])}"
        )
        return f"Held-out {scores} on {rows}; majority baseline {baseline}."
    low, high = map(percent, held_out["interval"])
    accuracy = f"{percent(held_out['accuracy'])} (95% interval {low} to {high})"
    return f"Held-out accuracy {accuracy} on {rows}; majority baseline {baseline}."


def kept_line(facts: dict[str, Any]) -> str:
    kept = next(epoch["epoch"] for epoch in facts["history"] if epoch["kept"])
    return (
        f"Kept epoch {kept} of {len(facts['history'])}; {counted(facts['parameters'], 'weight')}."
    )
