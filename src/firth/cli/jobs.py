"""Jobs whose data and answers are unlike a classifier's bring their own commands.

Such a job has a module here with a `TRAINING`, and any of `predict`, `evaluate` and `explain`.
"""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from types import ModuleType

from firth import catalog
from firth.core import modelfile

_MODULES = {
    catalog.ANSWERING: "answering",
    catalog.ATTRIBUTION: "attribution",
    catalog.CONTEXT: "encoders",
    catalog.TRANSLATION: "translating",
    catalog.LANGUAGE: "generate",
    catalog.TAGGING: "tagging",
    catalog.VERIFICATION: "verification",
}


def module_of(job: str) -> ModuleType | None:
    return import_module(f"firth.cli.{_MODULES[job]}") if job in _MODULES else None


def module_for(arguments: Sequence[str]) -> ModuleType | None:
    """That of the first model among a command's arguments, so that its flags can be parsed."""
    for argument in arguments:
        if kind := modelfile.kind_in(Path(argument)):
            return module_of(catalog.MODELS[kind].job) if kind in catalog.MODELS else None
    return None
