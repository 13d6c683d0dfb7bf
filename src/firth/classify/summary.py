"""A classifier's figures and explanations, for people to read."""

from firth.classify.explanation import Explanation, Sentence
from firth.core.errors import counted, flag
from firth.core.model import Facts
from firth.job.blocks import (
    Block,
    Marked,
    TextTable,
    class_table,
    clipped,
    confusion_table,
    joined,
    paragraphs,
    percent,
    with_interval,
)


def held_out_line(
    held_out: Facts | None, unit: str = "row", guess: str = "majority baseline"
) -> str:
    if held_out is None:
        return f"No held-out score: too few {unit}s or groups."
    if "micro_f1" in held_out:
        score = (
            f"micro-F1 {percent(held_out['micro_f1'])}, macro-F1 {percent(held_out['macro_f1'])}"
        )
    else:
        score = f"accuracy {with_interval(held_out)}"
    rows = counted(held_out["rows"], unit)
    return f"Held-out {score} on {rows}; {guess} {percent(held_out['baseline'])}."


def search_blocks(search: Facts) -> list[Block]:
    header = ["tried", search["measure"].replace("_f1", "-F1"), "log loss", "chosen"]
    rows = [
        (
            t["name"],
            percent(t["score"]),
            f"{t['log_loss']:.4f}",
            f"{t['share']:.0%}" if t["share"] else "",
        )
        for t in search["tried"]
    ]
    blocks: list[Block] = [TextTable(header, rows, "<>>>")]
    if search["skipped"]:
        blocks.append(f"Too slow to try within {flag('budget')}: {'; '.join(search['skipped'])}.")
    if search["cut_short"]:
        blocks.append(f"The clock cut the search short, before: {'; '.join(search['cut_short'])}.")
    return [*blocks, ""]


def figure_blocks(figures: Facts) -> list[Block]:
    lines = [("rows", f"{figures['rows']:,}")]
    if "micro_f1" in figures:
        lines.append(("all labels right", with_interval(figures)))
        lines.append(("micro-F1", percent(figures["micro_f1"])))
    else:
        lines.append(("accuracy", with_interval(figures)))
    lines.append(("macro-F1", percent(figures["macro_f1"])))
    lines.append(("majority baseline", percent(figures["baseline"])))
    lines.append(("calibration error", f"{figures['calibration_error']:.3f}"))
    for name in filter(figures.get, ("no_evidence", "trained_on")):
        lines.append((name.replace("_", " "), f"{figures[name]:,}"))
    if asked := figures.get("answered"):
        shares = f"{percent(asked['coverage'])} of rows, with accuracy {percent(asked['accuracy'])}"
        lines.append((f"answered at {asked['min_probability']:g}", shares))
    steps = [
        (f"{c['min_probability']:.2f}", percent(c["coverage"]), percent(c["accuracy"]))
        for c in figures["coverage"]
    ]
    return paragraphs(
        [TextTable(None, lines)],
        [class_table(figures["classes"], "class", "rows")],
        confusion_table(figures["confusions"], "label", "rows"),
        [TextTable(["min probability", "coverage", "accuracy"], steps, ">>>")],
    )


def explanation_blocks(why: Explanation, k: int) -> list[Block]:
    note = "" if why.evidence else "; no evidence, so this is a guess"
    groups: list[list[Block]] = [[f"{why.label} (probability {why.probability:.3f}{note})"]]
    if words := [(word, f"{weight:+.2f}") for word, weight in why.strongest(k)]:
        groups += [[Marked(why.pieces())], [TextTable(["word", "log-odds"], words, "<>")]]
    if rows := [(f"{s.weight:.0%}", _most_attended(s), clipped(s.text)) for s in why.attention]:
        groups.append([TextTable(["attention", "within it", "sentence"], rows, ">")])
    if rows := [(f"{n.distance:.4f}", joined(n.label), clipped(n.text)) for n in why.neighbours]:
        groups.append([TextTable(["distance", "label", "neighbour"], rows, ">")])
    return paragraphs(*groups)


def _most_attended(sentence: Sentence) -> str:
    words = sorted(sentence.words, key=lambda word: -word.weight)[:3]
    return ", ".join(f"{word.text} {word.weight:.0%}" for word in words)
