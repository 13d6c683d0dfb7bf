"""Training and scoring the encoders that read context."""

from typing import Any

import click

from firth.cli.common import Shared, layout_flags, take_layout, with_shared_flags
from firth.cli.evaluate import show_pairs
from firth.cli.summary import kept_line
from firth.cli.terminal import show, show_json, show_table
from firth.cli.training import CHECKPOINT_FLAGS, Training, fit_corpus
from firth.core.errors import counted
from firth.data.texts import Dataset
from firth.vectors.evaluate import has_scores


def _show_trained(saved: str, facts: dict[str, Any]) -> None:
    perplexity = facts["held_out_perplexity"]
    show(
        f"{saved}: {facts['dim']} dimensions, from {counted(facts['sentences'], 'sentence')}.",
        "No held-out score: too little text."
        if perplexity is None
        else f"Held-out perplexity {perplexity:.2f}, on the last sentences.",
        kept_line(facts),
    )


def training(*columns: str) -> Training:
    return Training(
        lambda _: [*CHECKPOINT_FLAGS, layout_flags(*columns)], fit_corpus, _show_trained
    )


TRAINING = training("text")


def are_rated(source: Dataset) -> bool:
    """Whether the files hold pairs of sentences with scores."""
    return not source.layout.text and any(map(has_scores, source.paths))


@click.command()
@click.argument("file")
@click.argument("data", nargs=-1, required=True)
@layout_flags("text")
@with_shared_flags
def evaluate(shared: Shared, file: str, data: tuple[str, ...], **flags: Any) -> None:
    """Score an encoder on rated pairs of sentences. On other text, elmo gives its perplexity."""
    model, source = shared.load(file), Dataset(data, take_layout(flags))
    if not hasattr(model, "perplexity") or are_rated(source):
        show_pairs(shared, model, data)
        return
    figures = model.perplexity(source)
    rows = [("words", f"{figures['count']:,}, with ends; {figures['unknown']:,} unknown")]
    rows += [
        (f"{way} perplexity", f"{figures[f'{way}_perplexity']:.2f}")
        for way in ("forward", "backward")
    ]
    show_json(figures) if shared.json else show_table(None, rows)
