"""`firth convert --to babi`."""

from dataclasses import replace
from typing import Any

import click

from firth.cli.common import layout_flags, stacked, take_layout
from firth.core.errors import FirthError
from firth.core.output import replacing
from firth.data import conll, files, tables
from firth.data.stories import babi_lines
from firth.data.texts import Dataset

story_flags = stacked(
    click.option(
        "--fact",
        metavar="TEMPLATE",
        multiple=True,
        help="For babi: a fact, with columns in braces, as in '{verb}' or '{1-12}'. Repeatable.",
    ),
    click.option("--question", metavar="TEMPLATE", help="For babi: the question."),
    click.option("--answer", metavar="TEMPLATE", help="For babi: by default the last column."),
    click.option("--named", is_flag=True, help="For babi: put its column's name on each symbol."),
    click.option(
        "--lexicon",
        metavar="TRAINING",
        help="For babi from CoNLL: the file that says which tags a word can have.",
    ),
    click.option(
        "--window",
        type=click.IntRange(0, 100),
        metavar="N",
        help="For babi from CoNLL: words on each side, if there is no --fact.  [default: 2]",
    ),
    layout_flags("text", "label"),
)


def write_stories(source: str, output: str, flags: dict[str, Any]) -> int:
    """Returns how many there are."""
    from firth.qa import converting

    layout = take_layout(flags, symbolic=None)
    if flags["lexicon"]:
        sentences, training = (
            conll.read_tagged(Dataset([p], layout)) for p in (source, flags["lexicon"])
        )
        rows = converting.ambiguous_words(sentences, training)
        usual = converting.window_template(2 if flags["window"] is None else flags["window"])
    else:
        if flags["window"] is not None or _is_conll(source, layout.encoding):
            raise FirthError(
                f"Stories from tagged words need --lexicon: the training file, which may be "
                f"{source} itself. A test file's own tags would give its answers away."
            )
        table = tables.read_table(source, layout.dialect)
        if table.width < 2:
            raise FirthError(f"{table.name} has one column. Say what parts them with --separator.")
        rows, usual = converting.table_rows(table), converting.table_template(table)
    given = {"facts": flags["fact"]} | {k: flags[k] for k in ("question", "answer", "named")}
    template, count = replace(usual, **{k: v for k, v in given.items() if v}), 0
    with (
        replacing(output) as draft,
        draft.open("w", encoding="utf-8", errors="backslashreplace") as file,
    ):
        for fields in rows:
            file.writelines(f"{line}\n" for line in babi_lines(template.story(fields)))
            count += 1
        if not count:
            raise FirthError(
                f"No word of {source} has two tags in {flags['lexicon']}. Check --label."
            )
    return count


def _is_conll(path: str, encoding: str | None) -> bool:
    if not files.head(path):  # a pipe can be read only once
        return False
    with files.only_file(path) as file:
        return not file.container and conll.is_columns(file.text(encoding, quiet=True))
