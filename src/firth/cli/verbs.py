"""`predict`, `evaluate`, `explain` and the like: each once, for any job."""

import sys
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import click

from firth import catalog
from firth.cli.flags import Call, Shared, command, flag_of
from firth.cli.screen import Screen
from firth.cli.terminal import show_blocks, show_json, write
from firth.core import progress
from firth.core.errors import FirthError, counted, flag
from firth.core.model import Component
from firth.core.options import options_of
from firth.data.io.files import STDIN
from firth.job.blocks import paragraphs
from firth.job.results import Batch, columns_of, plain
from firth.job.verbs import Compare, Evaluate, Explain, Predict, Shortcut, Study

_OTHER_JOBS = "Each kind of model has flags of its own: give FILE along with --help."


def verb_command(name: str, arguments: Sequence[str]) -> click.Command:
    """Make a verb's command, with the flags of the job whose model is among the arguments."""
    runs: dict[str, Callable] = {"evaluate": _evaluate, "explain": _explain, "compare": _compare}
    runs["suggest"] = _suggest
    run = runs.get(name, partial(_predict, name))
    return command(name, run, getattr(catalog.job_among(arguments, name), name), epilog=_OTHER_JOBS)


def shortcut_command(name: str) -> click.Command:
    verb = catalog.shortcut(name)
    if issubclass(verb, Study):
        return command(name, partial(_study, verb), verb)
    own = {key: flag_of(declared) for key, declared in options_of(verb).items()}
    for key in verb.model_options:
        own[key] = flag_of(options_of(verb.trains)[key], "model")
    return command(name, partial(_shortcut, verb), verb, options=own.values())


def _verb_for(call: Call, model: Component, name: str, file: str) -> Any:
    """The flags were chosen before the file was opened, and may be those of another job."""
    verb = catalog.verb_of(model, name, file)
    known = {*options_of(verb), *verb.reads, *options_of(Shared)}
    for stray in sorted(call.given.keys() - known):
        stray = {"texts": "text", "fields": "field"}.get(stray, stray)
        if stray not in known:
            raise FirthError(f"{flag(stray)} does not apply to what {file} holds. Leave it out.")
    return call.take(verb)


def _predict(name: str, call: Call, file: str, inputs: tuple[str, ...]) -> None:
    model, inputs = call.load(file), inputs or (STDIN,)
    verb: Predict = _verb_for(call, model, name, file)
    if verb.invitation and STDIN in inputs and sys.stdin and sys.stdin.isatty():
        progress.note(f"{verb.invitation} Ctrl-D ends.")
    _put(call, verb, verb.batches(model, call.dataset(*inputs).read_like(model)))


def _suggest(call: Call, first: str, rest: tuple[str, ...]) -> None:
    if catalog.names_model(first):
        _predict("suggest", call, first, rest)
        return
    kind: Any = catalog.CLASSIFIER.load().suggest
    verb = call.take(kind)
    _put(call, verb, verb.batches(None, call.dataset(first, *rest)))


def _put(call: Call, verb: Predict, batches: Iterable[Batch]) -> None:
    if verb.output:
        rows = verb.write(batches, verb.output)
        saved = f"Saved {verb.output}: {counted(rows, 'row')}."
        call.show({"output": verb.output, "rows": rows}, saved)
        return
    screen = Screen() if verb.tabular and sys.stdout.isatty() else None
    for batch in batches:
        if call.shared.json:
            write(verb.json_lines(batch))
        elif screen:
            screen.write(batch, columns_of(list(map(verb.cells, batch.results))))
        else:
            write(verb.lines(batch))


def _evaluate(call: Call, file: str, data: tuple[str, ...]) -> None:
    model = call.load(file)
    verb: Evaluate = _verb_for(call, model, "evaluate", file)
    like_training = not {"text", "texts"}.isdisjoint(verb.reads)
    figures = verb.score(model, call.dataset(*data).read_like(model if like_training else None))
    call.show(figures, *verb.blocks(figures))


def _compare(call: Call, first: str, rest: tuple[str, ...], data: str) -> None:
    models = {file: call.load(file) for file in (first, *rest)}
    verb: Compare = call.take(catalog.shared_verb(models, "compare"))
    figures = verb.run(models, call.dataset(data).read_like(models[first]))
    call.show(figures, *verb.blocks(figures))


def _explain(call: Call, file: str, text: tuple[str, ...]) -> None:
    model = call.load(file)
    verb: Explain = _verb_for(call, model, "explain", file)
    results = verb.run(model, call.dataset(*text).read_like(model))
    if call.shared.json:
        show_json(*map(verb.record, results))
    else:
        show_blocks(paragraphs(*map(verb.blocks, results)))


def _shortcut(kind: type[Shortcut], call: Call, *arguments: str | tuple[str, ...]) -> None:
    paths = [path for given in arguments for path in ([given] if isinstance(given, str) else given)]
    verb = call.take(kind, kind.trains)
    batch = verb.run(call.model_options(kind.trains), call.dataset(*paths))
    if verb.output or call.shared.json:
        _put(call, verb, [batch])
    else:
        show_blocks(verb.blocks(batch))


def _study(kind: type[Study], call: Call, paths: tuple[str, ...]) -> None:
    verb = call.take(kind)
    result = verb.run(call.dataset(*paths), interactive=not call.shared.json)
    call.show(plain(result), *verb.blocks(result))
