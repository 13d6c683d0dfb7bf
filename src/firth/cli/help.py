"""Help that starts with the flags that most people need, and groups the rest."""

from typing import Any

import click

from firth.core.options import Group

TITLES: dict[Group, str] = {
    "usual": "Options",
    "columns": "More columns",
    "model": "Tuning the model",
    "training": "Training",
    "files": "Reading files",
    "running": "Running",
}


class Flag(click.Option):
    def __init__(self, names: list[str], group: Group, **settings: Any) -> None:
        super().__init__(names, **settings)
        self.group = group


class GroupedCommand(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for group, title in TITLES.items():
            flags = [f for f in self.get_params(ctx) if getattr(f, "group", "running") == group]
            if records := [record for f in flags if (record := f.get_help_record(ctx))]:
                with formatter.section(title):
                    formatter.write_dl(records)
