"""A classifier's figures and explanations, for people to read."""

from firth.classify.diagnostics.explanation import Explanation, Sentence, WeighedText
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
    signed,
    with_interval,
)
from firth.job.doubts import DOUBTS

_MOST_CLASSES = 15


def held_out_line(
    held_out: Facts | None, unit: str = "row", guess: str = "majority baseline"
) -> str:
    if held_out is None:
        return f"No held-out score: too few {unit}s or groups."
    if "agreement" in held_out:
        agreed = with_interval(held_out | {"accuracy": held_out["agreement"]})
        return (
            f"Agreement with the teacher {agreed} on {counted(held_out['rows'], 'held-out text')}. "
            "To learn its accuracy, evaluate it on labelled rows."
        )
    if "micro_f1" in held_out:
        score = (
            f"micro-F1 {percent(held_out['micro_f1'])}, macro-F1 {percent(held_out['macro_f1'])}"
        )
    else:
        score = f"accuracy {with_interval(held_out)}"
    rows = ("the latest " if held_out.get("latest") else "") + counted(held_out["rows"], unit)
    rows += " that came at random" if held_out.get("random") else ""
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


def comparison_blocks(comparison: list[Facts], measure: str) -> list[Block]:
    rows = [
        (
            line["name"],
            percent(line["score"]),
            f"{line['texts_a_second']:,}" if line["texts_a_second"] else "",
            f"{line['bytes'] / 1e6:.1f}",
            "saved" if line["saved"] else "",
        )
        for line in comparison
    ]
    timed = any(line["texts_a_second"] for line in comparison)  # a file holds no timings
    header = ["model", f"held-out {measure}", "texts a second, one core" if timed else "", "MB", ""]
    return [TextTable(header, rows, "<>>>"), ""] if rows else []


def precision_blocks(held_out: Facts | None) -> list[Block]:
    if not (stored := held_out and held_out.get("answered")):
        return []
    line = (
        f"To be right {100 * stored['precision']:.4g}% of the time, it abstains below a "
        f"probability of {stored['min_probability']:.3f}. It answers {percent(stored['coverage'])} "
        f"of held-out rows, with accuracy {percent(stored['accuracy'])}."
    )
    return ["", line, "", *_coverage_blocks(stored["classes"], _MOST_CLASSES)]


def _coverage_blocks(classes: list[Facts], most: int | None = None) -> list[Block]:
    rows = [
        (c["label"], percent(c["coverage"]), percent(c["accuracy"]), f"{c['rows']:,}")
        for c in sorted(classes, key=lambda c: c["coverage"])
    ]
    table = TextTable(["class", "answered", "right of those", "rows"], rows[:most], "<>>>")
    if len(rows[:most]) == len(rows):
        return [table]
    return [table, f"Those are the least answered of {len(rows):,}; {flag('json', True)} has all."]


def drift_blocks(figures: Facts) -> list[Block]:
    familiarity, new = figures["familiarity"], figures["new_words"]
    lines = [("mean familiarity", f"{familiarity['mean']:.2f}", f"{familiarity['expected']:.2f}")]
    for name, line in (("unfamiliar texts", figures["unfamiliar"]), ("new words", new)):
        lines.append((name, percent(line["share"]), percent(line["expected"])))
    if asked := figures.get("answered"):
        lines.append(("answered", percent(asked["coverage"]), ""))
    labels = [
        (
            x["label"],
            percent(x["share"]),
            percent(x["expected"]),
            "vanished" if x["vanished"] else "changed" if x["changed"] else "",
        )
        for x in figures["labels"][:_MOST_CLASSES]
    ]
    topics = [
        (f"{t['size']:,}", clipped(t["name"], 40), clipped(t["examples"][0], 60))
        for t in figures["new_topics"]
    ]
    strange = [
        (clipped(text),) for text in figures["unfamiliar"]["examples"][:5] if figures["drift"]
    ]
    verdict = "They differ from" if figures["drift"] else "Nothing sets them apart from"
    words = ", ".join(f"{word['word']} ({word['count']:,})" for word in new["commonest"])
    return paragraphs(
        [f"{counted(figures['rows'], 'text')} with no labels. {verdict} the training rows."],
        [TextTable(["", "these", "held out"], lines, "<>>")],
        [TextTable(["answer", "these", "held out", ""], labels, "<>>")],
        [f"Commonest new words: {words}"] if words else [],
        [TextTable(["texts", "new topic", "a typical text"], topics, ">")] if topics else [],
        [TextTable(["least familiar texts"], strange)] if strange and not topics else [],
    )


def figure_blocks(figures: Facts) -> list[Block]:
    if "drift" in figures:
        return drift_blocks(figures)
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
        lines.append((f"answered at {asked['min_probability']:.3g}", shares))
    steps = [
        (f"{c['min_probability']:.2f}", percent(c["coverage"]), percent(c["accuracy"]))
        for c in figures["coverage"]
    ]
    return paragraphs(
        [TextTable(None, lines)],
        [class_table(figures["classes"], "class", "rows")],
        _coverage_blocks(asked["classes"]) if asked else [],
        confusion_table(figures["confusions"], "label", "rows"),
        [TextTable(["min probability", "coverage", "accuracy"], steps, ">>>")],
    )


def explanation_blocks(why: Explanation, k: int) -> list[Block]:
    groups: list[list[Block]] = [[f"{why.label} (probability {why.probability:.3f})"]]
    groups[0] += [DOUBTS[why.doubt]] if why.doubt else []
    if why.label not in why.chosen:
        groups[0].append(f"The model's answer is {joined(why.chosen) or 'no label'}.")
    groups += word_groups(why, k, "log-odds")
    for other in why.others:
        role = "Chosen" if other.label in why.chosen else "Runner-up"
        favouring = [word for word, weight in other.strongest(k) if weight > 0][:5]
        reasons = f", for {', '.join(favouring)}" if favouring else ""
        groups.append([f"{role}: {other.label} (probability {other.probability:.3f}){reasons}"])
    if rows := [(f"{s.weight:.0%}", _most_attended(s), clipped(s.text)) for s in why.attention]:
        groups.append([TextTable(["attention", "within it", "sentence"], rows, ">")])
    if rows := [(f"{n.distance:.4f}", joined(n.label), clipped(n.text)) for n in why.neighbours]:
        groups.append([TextTable(["distance", "label", "neighbour"], rows, ">")])
    return paragraphs(*groups)


def word_groups(why: WeighedText, k: int, unit: str) -> list[list[Block]]:
    strongest = why.strongest(k)
    words = [(word, signed(weight, strongest[0][1])) for word, weight in strongest]
    return [[Marked(why.pieces())], [TextTable(["word", unit], words, "<>")]] if words else []


def _most_attended(sentence: Sentence) -> str:
    words = sorted(sentence.words, key=lambda word: -word.weight)[:3]
    return ", ".join(f"{word.text} {word.weight:.0%}" for word in words)
