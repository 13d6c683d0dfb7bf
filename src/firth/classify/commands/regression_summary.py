"""A regressor's figures, for people to read."""

from firth.classify.commands.summary import comparison_blocks, drift_blocks
from firth.core.errors import counted
from firth.core.model import Facts
from firth.job.blocks import Block, TextTable, clipped, number, paragraphs, percent


def trained(saved: str, facts: Facts) -> list[Block]:
    low, high = map(number, facts["range"])
    compared = comparison_blocks(facts.get("comparison", []), "correlation")
    return [*compared, f"{saved}: numbers from {low} to {high}.", held_out_line(facts["held_out"])]


def held_out_line(f: Facts | None) -> str:
    if f is None:
        return "No held-out score: too few rows or groups."
    rows = ("the latest " if f.get("latest") else "") + counted(f["rows"], "row")
    return (
        f"Held-out Pearson {f['pearson']:.3f} and Spearman {f['spearman']:.3f} on {rows}; mean "
        f"error {number(f['mae'])}, where the mean's is {number(f['baseline_mae'])}."
    )


def figure_blocks(f: Facts) -> list[Block]:
    if "drift" in f:
        return drift_blocks(f)
    lines = [("rows", f"{f['rows']:,}"), ("Pearson", f"{f['pearson']:.3f}")]
    lines.append(("Spearman", f"{f['spearman']:.3f}"))
    if f["interval_width"] is not None:
        held, width = percent(f["interval_coverage"]), number(f["interval_width"])
        lines.append(("90% intervals hold", f"{held} of rows, and are {width} wide"))
    errors = [
        (name.upper(), number(f[name]), number(f[f"baseline_{name}"])) for name in ("mae", "rmse")
    ]
    worst = [(number(w["label"]), number(w["value"]), clipped(w["text"])) for w in f["worst"][:5]]
    return paragraphs(
        [TextTable(None, lines)],
        [TextTable(["error", "model", "always the mean"], errors, "<>>")],
        [TextTable(["true", "given", "largest errors"], worst, ">>")],
    )
