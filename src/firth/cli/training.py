"""How each job is trained from the command line: its flags, its data and its closing lines."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from inspect import signature
from pathlib import Path
from typing import Any

import click

from firth import catalog
from firth.cli.common import Decorator, layout_flags, take_layout, wrong_kind
from firth.cli.summary import held_out_line, kept_line, show_search
from firth.cli.terminal import show
from firth.core import progress
from firth.core.errors import counted
from firth.data.examples import read_examples
from firth.data.texts import Dataset


@dataclass(frozen=True)
class Request:
    """One `firth train` command."""

    cls: Any
    options: dict[str, Any]  # those that were given
    data: Sequence[str]
    output: str
    flags: dict[str, Any]  # the job's own


@dataclass(frozen=True)
class Training:
    flags: Callable[[Any], list[Decorator]]  # for a model class, besides its options
    fit: Callable[[Request], Any]  # trains, saves, and returns the model
    show: Callable[[str, dict[str, Any]], None]  # given "Saved ..." and the model's description


CHECKPOINT_FLAGS: list[Decorator] = [
    click.option("--resume", is_flag=True, help="Take up an interrupted run of this same command."),
    click.option(
        "--checkpoint/--no-checkpoint",
        default=True,
        help="Keep the state in FILE.checkpoint after each epoch, until the end.  [default: yes]",
    ),
]
_FROM_FLAG = click.option(
    "--from", "start", metavar="MODEL", help="Go on training this model, on new text."
)


@contextmanager
def checkpointing(request: Request) -> Iterator[dict[str, Any]]:
    """The checkpoint arguments of `fit`. The file goes once the block has saved the model."""
    if "resume" not in request.flags:
        yield {}
        return
    resume = request.flags["resume"]
    path = Path(f"{request.output}.checkpoint") if request.flags["checkpoint"] or resume else None
    try:
        yield {"checkpoint": path, "resume": resume}
    except KeyboardInterrupt:
        if path and path.exists():
            progress.note("To go on from the last whole epoch, repeat the command with --resume.")
        raise
    if path:
        path.unlink(missing_ok=True)


def _fit_embedding(request: Request) -> Any:
    model, start = request.cls(**request.options), request.flags["start"]
    if start:
        model = catalog.load(start, verify=True)
        if not isinstance(model, request.cls):
            raise wrong_kind(start, model, f"a {request.cls.kind} model after --from")
        model.set_params(**request.options)
    learn = model.update if start else model.fit
    with checkpointing(request) as checkpoint:
        learn(Dataset(request.data, take_layout(request.flags)), **checkpoint).save(request.output)
    return model


def _show_embedding(saved: str, facts: dict[str, Any]) -> None:
    show(f"{saved}: {counted(facts['count'], 'vector')} of {facts['dim']} dimensions.")


def fit_corpus(request: Request) -> Any:
    model, corpus = (
        request.cls(**request.options),
        Dataset(request.data, take_layout(request.flags)),
    )
    with checkpointing(request) as checkpoint:
        model.fit(corpus, **checkpoint).save(request.output)
    return model


def _show_encoder(saved: str, facts: dict[str, Any]) -> None:
    show(f"{saved}: {counted(facts['dim'], 'feature')}.")


def _classifier_flags(cls: Any) -> list[Decorator]:
    columns = ["features"] * cls._takes_symbols
    layout = layout_flags("text", "label", *columns, "group", "weight", "label_separator")
    resumes = "resume" in signature(cls.fit).parameters
    return [*CHECKPOINT_FLAGS, layout] if resumes else [layout]


def _fit_classifier(request: Request) -> Any:
    model = request.cls(**request.options)
    layout = take_layout(request.flags, symbolic=None if model._prefers_symbols else False)
    table = read_examples(request.data, layout, labels=True).labelled()
    found = ", ".join(f"{role}: {name}" for role, name in table.columns.items())
    progress.note(f"{counted(len(table.texts), 'row')} read ({found})")
    weights, groups = table.extras.get("weight"), table.extras.get("group")
    with checkpointing(request) as checkpoint:
        model.fit(table.texts, table.labels, sample_weight=weights, groups=groups, **checkpoint)
        model._facts["columns"] = table.columns
        model.save(request.output)
    return model


def _show_classifier(saved: str, facts: dict[str, Any]) -> None:
    show_search(facts.get("search"))
    show(f"{saved}: {counted(len(facts['classes']), 'class')}.", held_out_line(facts["held_out"]))
    if "history" in facts:
        show(kept_line(facts))


TRAININGS = {
    catalog.WORDS: Training(
        lambda _: [_FROM_FLAG, *CHECKPOINT_FLAGS, layout_flags("text")],
        _fit_embedding,
        _show_embedding,
    ),
    catalog.DOCUMENTS: Training(
        lambda _: [_FROM_FLAG, *CHECKPOINT_FLAGS, layout_flags("text", "id")],
        _fit_embedding,
        _show_embedding,
    ),
    catalog.ENCODER: Training(lambda _: [layout_flags("text")], fit_corpus, _show_encoder),
    catalog.CLASSIFIER: Training(_classifier_flags, _fit_classifier, _show_classifier),
}
