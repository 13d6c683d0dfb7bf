"""What the docs show exists, and what the last release's showed is kept or has an upgrade step.

At a release, list what its docs show: python tests/test_documented.py
"""

import re
import sys
from functools import cache
from pathlib import Path

import firth
from firth import catalog
from firth.cli.flags import command
from firth.cli.main import COMMANDS, cli

ROOT = Path(__file__).resolve().parent.parent
RELEASED = ROOT / "tests" / "fixtures" / "documented.txt"
OTHER_TOOLS = re.compile(r"^\W*(ray|pip|docker|curl|python|make) .*|`(ray|pip) [^`]*`", re.M)


def shown(root):
    """The commands, models, flags and Python names in the pages for users."""
    inner = {"architecture", "contributing", "benchmarks"}
    pages = [root / "README.md", *(p for p in root.glob("docs/*.md") if p.stem not in inner)]
    text = OTHER_TOOLS.sub("", "\n".join(page.read_text() for page in pages))
    names = r"(?<![\w/.-])firth\.[A-Za-z]\w+|(?<![\w-])--[a-z][a-z0-9-]*"
    code = "\n".join(re.findall(r"```sh\n.*?```|`[^`\n]+`", text, re.S))
    commands = r"(?:^|(?<=`))firth (?:train [a-z][a-z0-9-]+|[a-z]+)"
    return {*re.findall(names, text), *re.findall(commands, code, re.M)}


@cache
def existing():
    train = cli.get_command(None, "train")
    commands = [cli.get_command(None, name) for name in COMMANDS]
    commands += [train.get_command(None, name) for name in catalog.MODELS]
    for job in {entry.job.load() for entry in catalog.kinds().values()}:
        verbs = (verb for verb in vars(job).values() if isinstance(verb, type))
        commands += [command("", print, verb) for verb in verbs]
    flags = {x for one in commands for p in one.params for x in (*p.opts, *p.secondary_opts)}
    names = {f"firth.{name}" for name in firth.__all__} | {f"firth {name}" for name in COMMANDS}
    return flags | names | {f"firth train {name}" for name in catalog.MODELS} | {"--help"}


def test_what_the_docs_show_exists():
    assert sorted(shown(ROOT) - existing()) == []


def test_what_the_last_release_showed_is_kept_or_in_the_changelog():
    changes = (ROOT / "CHANGELOG.md").read_text()
    gone = set(RELEASED.read_text().splitlines()) - existing()
    assert [name for name in gone if f"`{name}`" not in changes] == []


def test_help_starts_with_a_few_usual_flags(run):
    for name in catalog.MODELS:
        first = run("train", name, "--help").stdout.partition("Options:\n")[2].partition("\n\n")[0]
        assert "--output" in first and len(re.findall(r"^  -", first, re.M)) <= 12, name


if __name__ == "__main__":
    root = Path(sys.argv[1]) if sys.argv[1:] else ROOT
    RELEASED.write_text("".join(f"{name}\n" for name in sorted(shown(root))))
