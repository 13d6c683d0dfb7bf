"""`firth inspect` and `firth duplicates`."""

from firth import catalog, inspection
from firth.cli.flags import Call, command
from firth.cli.terminal import show_blocks, show_json
from firth.core.model import Facts
from firth.deduplication import Deduplicate
from firth.job.blocks import Block, TextTable, clipped, joined, paragraphs
from firth.job.verbs import Verb, table_with


class _Inspect(Verb):
    """Show what a model, vector file, table or corpus holds, as firth reads it.

    A firth file is read whole, to test all its checksums.
    """

    usage = "PATH"
    reads = table_with("text", "label", "features", "label_separator", "tag_names")


def _inspect(call: Call, path: str) -> None:
    facts = inspection.inspect(call.dataset(path))
    call.show(facts, *_blocks(dict(facts)))


def _blocks(facts: Facts) -> list[Block]:
    compared: list[Block] = []
    if "held_out" in facts:
        training = catalog.kinds()[facts["model"]].job.load().train
        compared, facts["held_out"] = training.compared(facts), training.held_out(facts)
    if "lengths" in facts:
        lengths = "{shortest:,} to {longest:,} characters, median {median:,}"
        facts["lengths"] = lengths.format(**facts["lengths"])
    tables = [
        _layers(facts.pop("layers", [])),
        _labels(facts.pop("labels", {})),
        _examples(facts.pop("examples", [])),
    ]
    shown = (name for name in facts if name not in ("search", "history", "comparison"))
    rows = [(name.replace("_", " "), _plain(facts[name])) for name in shown]
    return [*compared, *paragraphs([TextTable(None, rows)], *([t] for t in tables if t.rows))]


def _layers(layers: list[Facts]) -> TextTable:
    rows = [
        (x["name"], x["kind"], _plain(x["shape"], " x "), f"{x['parameters']:,}") for x in layers
    ]
    total = "total", "", "", f"{sum(layer['parameters'] for layer in layers):,}"
    return TextTable(["layer", "kind", "shape", "parameters"], rows and [*rows, total], "<<<>")


def _labels(labels: dict[str, int]) -> TextTable:
    return TextTable(["label", "rows"], [(name, f"{n:,}") for name, n in labels.items()], "<>")


def _examples(examples: list[Facts]) -> TextTable:
    rows = [
        (
            e["row"],
            "" if e["label"] is None else joined(e["label"]),
            clipped(_plain(e["text"])[:1000]),
        )
        for e in examples
    ]
    return TextTable(["row", "label", "text"], rows, ">")


def _plain(value: object, gap: str = ", ") -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name}={_plain(item)}" for name, item in value.items()) or "none"
    if isinstance(value, list | tuple):
        return gap.join(map(_plain, value)) or "none"
    if isinstance(value, float):
        return f"{value:.4g}"
    return f"{value:,}" if type(value) is int else "none" if value is None else str(value)


inspect = command("inspect", _inspect, _Inspect)


def _duplicates(call: Call, data: tuple[str, ...]) -> None:
    verb = call.take(Deduplicate)
    repeats = verb.run(call.dataset(*data))
    if not call.shared.json:
        show_blocks(verb.blocks(repeats))
    else:
        show_json(*([verb.summary(repeats)] if verb.output else map(vars, repeats.groups)))


duplicates = command("duplicates", _duplicates, Deduplicate)
