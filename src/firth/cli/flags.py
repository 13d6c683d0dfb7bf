"""Commands made from declared options, and what every command does around its work."""

import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any, TypeVar

import click

from firth import catalog
from firth.cli.bars import Bars
from firth.cli.help import Flag, GroupedCommand
from firth.cli.terminal import say, show_blocks, show_json
from firth.cluster import use_cluster
from firth.core import progress
from firth.core.errors import FirthError, FirthWarning, listing, quote
from firth.core.model import Component, Facts
from firth.core.options import Group, Option, Options, option, options_of
from firth.core.output import locked, overwriting
from firth.data.dataset import Dataset
from firth.data.io.files import STDIN
from firth.data.layout import Layout
from firth.job.blocks import Block
from firth.job.verbs import Verb

V = TypeVar("V", bound=Verb)

_LAYOUT_METAVARS = {"features": "COLUMNS", "separator": "CHAR", "problem": "LETTER"}
_LAYOUT_METAVARS |= dict.fromkeys(("text", "texts", "fields", "label"), "COLUMN")
_LAYOUT_METAVARS |= dict.fromkeys(("id", "group", "weight", "time"), "COLUMN")


class Shared(Options):
    seed: int = option(0, "Seed of every random choice.", least=0)
    threads: int | None = option(None, "Threads to use.  [default: all cores]", least=1, most=1024)
    device: str | None = option(
        None,
        "auto, cpu, cuda, cuda:N or mps. Only neural models can leave the CPU.",
        metavar="NAME",
    )
    quiet: bool = option(False, "Show no progress; warnings still appear.", flags=("--quiet", "-q"))
    json: bool = option(False, "Write the results as JSON.", group="usual")
    overwrite: bool = option(
        False, "Let an output replace a file of another kind, or a table that has been edited."
    )
    cluster: str | None = option(
        None,
        "Share the work on a Ray cluster: its HOST:PORT, auto, or local to start one.",
        metavar="ADDRESS",
    )
    shards: int | None = option(
        None,
        "With --cluster: copies to train side by side.  [default: one for each node, at least 2]",
        least=1,
        most=256,
    )


class Call:
    """One run of a command: the flags that were given, by name."""

    def __init__(self, given: Facts, reads: Sequence[str], inputs: list[str]) -> None:
        self.inputs = inputs  # the arguments and flags that may name a file to read
        self.given, self.shared = given, Shared(**_among(given, options_of(Shared)))
        self._layout = Layout(**_among(given, reads))
        if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", device := self.shared.device or "auto"):
            raise FirthError(f"There is no --device {quote(device)}. Try auto, cpu, cuda or mps.")
        if self.shared.shards and not self.shared.cluster:
            raise FirthError("--shards divides the work on a cluster. Give --cluster too.")

    def take(self, verb: type[V], model: type | None = None) -> V:
        """Make the verb from its flags, and refuse any output that it must not write."""
        self.inputs += self._files_among(verb) + (self._files_among(model) if model else [])
        made = verb(**catalog.opened(verb, _among(self.given, options_of(verb))))
        made.check(self.inputs)
        return made

    def model_options(self, model: type) -> Facts:
        if "device" not in options_of(model) and self.shared.device not in (None, "auto", "cpu"):
            raise FirthError(
                f"--device {self.shared.device}: this runs on the CPU only. Leave it out."
            )
        given = _among(self.given, options_of(model))
        return catalog.opened(model, given, bundle="bundle" in self.given)

    def updating(self, verb: type[Verb]) -> AbstractContextManager[None]:
        """An update holds its output's lock from before it reads the old file."""
        updates = any(
            o.file == "updated" and o.name in self.given for o in options_of(verb).values()
        )
        return locked(self.given["output"]) if updates else nullcontext()

    def _files_among(self, owner: type) -> list[str]:
        given = _among(self.given, options_of(owner))
        return [value for name, value in given.items() if options_of(owner)[name].is_input]

    def dataset(self, *paths: str) -> Dataset:
        return Dataset(paths, self._layout)

    def load(self, name: str) -> Component:
        return catalog.load_named(name, self.shared.threads, self.shared.device)

    def show(self, facts: object, *blocks: Block) -> None:
        if self.shared.json:
            show_json(facts)
        else:
            show_blocks(blocks)


def command(
    name: str,
    run: Callable[..., None],
    verb: type[Verb] = Verb,
    *,
    options: Iterable[click.Option] | None = None,
    reads: Sequence[str] | None = None,
    sharing: Sequence[str] = (),
    **settings: Any,
) -> click.Command:
    """Make a command that calls `run` with a `Call` and the arguments.

    Flags and help default to the verb's.
    """
    reads = verb.reads if reads is None else reads
    layout = (options_of(Layout)[key] for key in reads)
    shared = ["seed", "threads", "device", "quiet", "json", *sharing]
    shared += ["cluster"] if verb.distributed else []
    shared += ["overwrite"] if verb.has_outputs() else []
    own = map(flag_of, options_of(verb).values()) if options is None else options
    flags = [
        *(flag for flag in own if flag.name not in shared),
        *(flag_of(replace(o, metavar=_LAYOUT_METAVARS.get(o.name, o.metavar))) for o in layout),
        *(flag_of(options_of(Shared)[key], "running") for key in shared),
    ]
    arguments = [
        click.Argument(
            [f"_{i}"], metavar=word, nargs=-1 if "..." in word else 1, required="[" not in word
        )
        for i, word in enumerate(re.findall(r"\[.*?\]\S*|\S+", verb.usage))
    ]

    def callback(**values: Any) -> None:
        positional = [values.pop(f"_{i}") for i in range(len(arguments))]
        read = (x for x, a in zip(positional, arguments, strict=True) if a.metavar != "OUT")
        inputs = [path for x in read for path in ((x,) if isinstance(x, str) else x or (STDIN,))]
        call = Call(
            {key: value for key, value in values.items() if value is not None}, reads, inputs
        )
        how = call.shared
        with warnings.catch_warnings(), progress.listening(None if how.quiet else Bars()):
            warnings.simplefilter("always", FirthWarning)
            warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}")
            with (
                use_cluster(how.cluster, how.shards, how.threads) if how.cluster else nullcontext(),
                overwriting(how.overwrite),
            ):
                run(call, *positional)

    settings.setdefault("help", verb.__doc__)
    return GroupedCommand(name, callback=callback, params=[*arguments, *flags], **settings)


def flag_of(declared: Option, group: Group = "usual") -> click.Option:
    """Make an option's flag, whose value is None unless it is given.

    The library checks the value.
    """
    kind, default, text = declared.kinds[0], declared.default, declared.help
    names = [*(declared.flags or [f"--{declared.name.replace('_', '-')}"]), declared.name]
    # A model's switch may be on in the file that is trained further, so it can always be negated.
    negatable, group = group == "model", declared.group or group
    if kind is bool and default is False and not negatable:
        return Flag(names, group, is_flag=True, default=None, help=text)
    if kind is bool:
        names[0], default = (
            f"{names[0]}/--no-{names[0][2:]}",
            {True: "yes", False: "no"}.get(default),
        )
    if default not in (None, ()):
        text = f"{text}  [default: {default}]"
    if kind is bool:
        return Flag(names, group, default=None, help=text)
    repeats = kind is tuple and not declared.arity
    noun = "FILE" if _names_file(declared) else {int: "N", float: "X"}.get(kind, "TEXT")
    return Flag(
        names,
        group,
        type=kind if kind in (int, float) else str,
        metavar=declared.metavar or "|".join(declared.choices) or noun,
        help=text,
        required=default is None and type(None) not in declared.kinds,
        multiple=True,
        nargs=declared.arity or 1,
        callback=(lambda _, __, values: values or None) if repeats else _only_value,
    )


def _only_value(_: click.Context, flag: click.Parameter, values: tuple[object, ...]) -> object:
    """click would keep the last, and drop the others without a word."""
    if len(distinct := list(dict.fromkeys(values))) > 1:
        raise FirthError(
            f"{flag.opts[0]} takes one value, and was given {listing(distinct)}. Give one."
        )
    return distinct[0] if distinct else None


def _names_file(declared: Option) -> bool:
    return declared.is_input or declared.file is not None


def _among(given: Facts, names: Iterable[str]) -> Facts:
    return {name: given[name] for name in names if name in given}
