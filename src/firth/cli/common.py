"""The flags that all commands share, and the checks that they all make."""

import functools
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import click

from firth import catalog
from firth.cli.bars import Bars
from firth.cli.terminal import say
from firth.core import progress, workers
from firth.core.errors import FirthError, FirthWarning, a_or_an, quote, require_extra
from firth.core.output import check_writable
from firth.data import files
from firth.data.examples import Layout

Decorator = Callable[[Any], Any]

OTHER_JOBS = "Other kinds of model have flags of their own: give FILE along with --help."

_SHARED = [
    click.option(
        "--seed",
        type=click.IntRange(0, 2**63 - 1),
        metavar="N",
        help="Seed of every random choice.  [default: 0]",
    ),
    click.option(
        "--threads",
        type=click.IntRange(1, 1024),
        metavar="N",
        help="Threads to use.  [default: all cores]",
    ),
    click.option(
        "--device",
        default="auto",
        metavar="NAME",
        help="auto, cpu, cuda, cuda:N or mps. Only neural models can leave the CPU.",
    ),
    click.option("--quiet", "-q", is_flag=True, help="Show no progress; warnings still appear."),
    click.option("--json", is_flag=True, help="Write the results as JSON."),
]

_LAYOUT = {
    "text": ("COLUMN", "The column of text, by name or number from 1."),
    "label": ("COLUMN", "The column of labels."),
    "features": ("COLUMNS", "Columns of symbols to use instead of text, as in 2-5."),
    "id": ("COLUMN", "The column of ids."),
    "group": ("COLUMN", "Keep rows that share this on one side of every split."),
    "weight": ("COLUMN", "The column of sample weights."),
    "label_separator": ("TEXT", "What joins several labels in a cell; | is found by itself."),
    "encoding": ("NAME", "The file's encoding, if it is not UTF-8."),
    "separator": ("CHAR", "What separates cells: a character, tab or space; none for plain lines."),
    "sheet": ("NAME", "The sheet of a workbook, by name or number from 1."),
}


@dataclass(frozen=True)
class Shared:
    seed: int | None
    threads: int | None
    json: bool
    device: str = "auto"

    def machine(self, model: Any) -> dict[str, Any]:
        """The options of a model, or of its class, that say where it runs."""
        options = model._options() if hasattr(model, "_options") else {}
        if "device" not in options and self.device not in ("auto", "cpu"):
            raise FirthError(
                f"--device {self.device}: these models run on the CPU only. Leave it out."
            )
        given = {"threads": self.threads, "device": self.device}
        return {name: value for name, value in given.items() if name in options}

    def load(self, path: str) -> Any:
        loaded = catalog.load(path, verify=True)
        if loaded.kind != "pretrained":
            self.machine(loaded)  # refuses a device that it cannot use
        return catalog.placed(loaded, self.threads, self.device)

    def load_named(self, name: str) -> Any:
        """A file; or a pretrained encoder: its folder, owner/name, or owner/name@revision."""
        from firth.encode.hub import names_encoder

        if not names_encoder(name):
            return self.load(name)
        from firth.encode.pretrained import Pretrained

        name, _, revision = (name, "", "") if Path(name).exists() else name.partition("@")
        return Pretrained(name, revision=revision or None)._on(self.threads, self.device)


def stacked(*decorators: Decorator) -> Decorator:
    return lambda function: functools.reduce(
        lambda f, wrap: wrap(f), reversed(decorators), function
    )


def with_shared_flags(function: Callable[..., None]) -> Any:
    """Pass the shared flags as the first argument, and show progress and warnings meanwhile."""

    @functools.wraps(function)
    def run(
        seed: int | None, threads: int | None, device: str, quiet: bool, json: bool, **rest: Any
    ) -> None:
        if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", device):
            raise FirthError(f"There is no --device {quote(device)}. Try auto, cpu, cuda or mps.")
        with warnings.catch_warnings(), progress.listening(None if quiet else Bars()):
            warnings.simplefilter("always", FirthWarning)
            warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}")
            function(Shared(seed, threads, json, device), **rest)

    return stacked(*_SHARED)(run)


def with_cluster(function: Callable[..., None]) -> Any:
    """Run the command with the workers of `--cluster`, if that is given."""

    @functools.wraps(function)
    def run(shared: Shared, cluster: str | None, shards: int | None = None, **rest: Any) -> None:
        if cluster is None:
            if shards:
                raise FirthError("--shards divides the work on a cluster. Give --cluster too.")
            return function(shared, **rest)
        require_extra("cluster", "--cluster")
        from firth.cluster.ray import RayCluster

        with RayCluster(cluster, shards, shared.threads) as joined, workers.using(joined):
            return function(shared, **rest)

    text = "Share the work on a Ray cluster: its HOST:PORT, auto, or local to start one."
    return click.option("--cluster", metavar="ADDRESS", help=text)(run)


def top_flag(default: int | None, text: str) -> Decorator:
    text = f"{text}  [default: {default}]" if default else text
    names = "--top-k", "--top", "-k"
    return click.option(*names, type=click.IntRange(1), default=default, metavar="K", help=text)


def layout_flags(*names: str) -> Decorator:
    """Flags that say how to read a table. `take_layout` gathers their values."""
    flags = [
        click.option(f"--{name.replace('_', '-')}", metavar=_LAYOUT[name][0], help=_LAYOUT[name][1])
        for name in (*names, "encoding", "separator", "sheet")
    ]
    header = click.option(
        "--header/--no-header", default=None, help="Whether a table has a header."
    )
    return stacked(*flags, header)


def take_layout(flags: dict[str, Any], model: Any = None, **settled: Any) -> Layout:
    """Remove the layout flags from `flags`. A classifier remembers its own columns."""
    given = {field.name: flags.pop(field.name) for field in fields(Layout) if field.name in flags}
    if model is not None:
        facts = model.describe()
        columns = dict(facts["columns"])
        separator = columns.pop("label_separator", "|") if facts["multilabel"] else ""
        if given.get("label_separator") is None:
            given["label_separator"] = separator
        if width := facts.get("symbolic_columns"):
            columns.setdefault("features", f"1-{width}")
        given |= {"remembered": columns, "symbolic": bool(width)}
    return Layout(**given, **settled)


def check_output(path: str | None, inputs: Iterable[str]) -> None:
    """Report a path that cannot be written before the work, not after."""
    if path is None:
        return
    check_writable(path)
    if Path(path).exists() and any(_is_read_from(Path(path), given) for given in inputs):
        raise FirthError(f"{path} is also an input, and would be lost. Choose another path.")


def _is_read_from(target: Path, given: str) -> bool:
    """Whether a file is this input, the archive around it, or a file in it."""
    try:
        if given == files.STDIN:
            return os.path.samestat(os.fstat(sys.stdin.fileno()), target.stat())
        if Path(given).is_dir():
            with files.contents(given) as found:
                return any(target.samefile(file.name) for file in found)
        return target.samefile(files.archive_around(given) or given)
    except (OSError, ValueError):
        return False


def wrong_kind(path: str, loaded: Any, wanted: str) -> FirthError:
    held = "vectors" if loaded.kind == "vectors" else f"{a_or_an(loaded.kind)} model"
    return FirthError(f"{path} holds {held}, and this command needs {wanted}. See `firth models`.")
