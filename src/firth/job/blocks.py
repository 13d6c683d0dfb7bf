"""Results for people to read, as blocks that a terminal lays out."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from firth.core.errors import counted
from firth.core.options import Facts


class TextTable(NamedTuple):
    header: Sequence[str] | None
    rows: Iterable[Sequence[object]]
    align: str = ""  # a > for each column that is right-aligned


class Marked(NamedTuple):
    pieces: list[tuple[str, float]]  # of a text, each with a strength from -1 to 1


Block = str | TextTable | Marked


def paragraphs(*groups: Sequence[Block]) -> list[Block]:
    """Join groups of blocks, with a blank line between those that are not empty."""
    return [block for group in groups if group for block in ("", *group)][1:]


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def number(value: float) -> str:
    """Write a number to four figures, or with all that are before the point."""
    return f"{value:.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def signed(weight: float, largest: float) -> str:
    """Write one of several weights, with enough decimals for three figures of the largest."""
    decimals = 2 - math.floor(math.log10(abs(largest) or 1))
    return f"{weight:+.{min(max(decimals, 0), 12)}f}"


def with_interval(figures: Facts) -> str:
    low, high = map(percent, figures["interval"])
    return f"{percent(figures['accuracy'])} (95% interval {low} to {high})"


def joined(label: object) -> str:
    return "|".join(map(str, label)) if isinstance(label, list) else str(label)


def clipped(text: str, limit: int = 100) -> str:
    text = " ".join(text.split())
    return text if len(text) <= limit else text[: limit - 1] + "…"


def kept_epoch(facts: Facts) -> list[Block]:
    """Say which epoch was kept, if the model has a network."""
    history = facts.get("history", ())
    return [
        f"Kept epoch {epoch['epoch']} of {len(history)}; {counted(facts['parameters'], 'weight')}."
        for epoch in history
        if epoch["kept"]
    ]


def held_out_perplexity(facts: Facts, unit: str) -> str:
    if (perplexity := facts["held_out_perplexity"]) is None:
        return "No held-out score: too little text."
    return f"Held-out perplexity {perplexity:.2f}, on the last {unit}."


def class_table(classes: list[Facts], name: str, unit: str) -> TextTable:
    rows = [
        (c["label"], *(percent(c[key]) for key in ("precision", "recall", "f1")), f"{c[unit]:,}")
        for c in classes
    ]
    return TextTable([name, "precision", "recall", "F1", unit], rows, "<>>>>")


def confusion_table(confusions: list[Facts], name: str, unit: str) -> list[Block]:
    rows = [tuple(confusion.values()) for confusion in confusions]
    return [TextTable([name, "mistaken for", unit], rows, "<<>")] if rows else []
