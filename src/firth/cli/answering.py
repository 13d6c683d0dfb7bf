"""Training a question answerer, asking it, and scoring it."""

from collections.abc import Iterable, Iterator
from itertools import chain, starmap
from typing import Any

import click

from firth.answers import Cells, answered, plain
from firth.cli.common import Shared, check_output, stacked, with_cluster, with_shared_flags
from firth.cli.evaluate import show_figures
from firth.cli.predict import min_probability_flag
from firth.cli.predicting import (
    checked_streams,
    invite_typing,
    model_and_inputs,
    output_flag,
    put_all,
)
from firth.cli.results import Batch
from firth.cli.summary import held_out_line, kept_line
from firth.cli.terminal import cell, show, show_json, show_table, write
from firth.cli.training import CHECKPOINT_FLAGS, Request, Training, checkpointing
from firth.core import progress, workers
from firth.core.errors import FirthError, counted
from firth.data import files, records
from firth.data.columns import Columns, Layout
from firth.data.grid import Table
from firth.data.numbered import lines_of
from firth.data.stories import Story, as_stories, is_numbered, split_facts, stories_in, story_in
from firth.data.texts import Dataset
from firth.qa.base import Answer, narrowed

_story_flags = stacked(
    click.option(
        "--context",
        type=click.IntRange(0),
        metavar="N",
        help="Keep each question's supporting facts and only N others, in story order.",
    ),
    click.option("--encoding", metavar="NAME", help="The file's encoding, if it is not UTF-8."),
)
_CHAT_HELP = "Tell facts, a line each. End a question with ?. An empty line starts a new story."


def _fit(request: Request) -> Any:
    model, flags = request.cls(**request.options), request.flags
    stories = as_stories(Dataset(request.data, Layout(encoding=flags["encoding"])))
    progress.note(f"{counted(len(stories), 'question')} read")
    with checkpointing(request) as checkpoint:
        model.fit(stories, context=flags["context"], **checkpoint).save(request.output)
    return model


def _show_trained(saved: str, facts: dict[str, Any]) -> None:
    answers = counted(len(facts["classes"]), "answer")
    show(f"{saved}: {answers}.", held_out_line(facts["held_out"]), kept_line(facts))
    if len(scores := facts.get("restart_accuracies", ())) > 1:
        show(
            f"The best of {len(scores)} restarts, which scored {min(scores):.1%} to "
            f"{max(scores):.1%}. Having chosen it, that score is a little high."
        )


TRAINING = Training(lambda _: [*CHECKPOINT_FLAGS, _story_flags], _fit, _show_trained)


@click.command()
@model_and_inputs
@output_flag
@_story_flags
@with_shared_flags
@with_cluster
def predict(
    shared: Shared,
    file: str,
    inputs: tuple[str, ...],
    output: str | None,
    context: int | None,
    encoding: str | None,
) -> None:
    """Answer the questions of a bAbI or JSON Lines file; or of plain lines, as in a chat.

    In a chat, each line is a fact, or a question if it ends in a question mark. An empty line
    starts a new story.
    """
    inputs, output = checked_streams(file, inputs, output)
    model = shared.load(file)
    invite_typing(inputs, _CHAT_HELP)
    runs = (narrowed(run, context) for path in inputs for run in _read(model, path, encoding))
    if (first := next(runs, None)) is None:
        raise FirthError(f"There was no question. {_CHAT_HELP}")
    found = workers.results(answered, model, ((run, run) for run in chain([first], runs)))
    put_all(shared, output, starmap(_batch, found), _write_lines)


def _read(model: Any, path: str, encoding: str | None) -> Iterator[list[Story]]:
    with files.only_file(path) as file:
        text = file.text(encoding)
        if is_numbered(text.start) or records.is_json(text.start, named=False):
            yield stories_in(text)
            return
        facts: list[str] = []
        for number, line in lines_of(text):
            facts = facts if line.strip() else []
            for sentence in split_facts(line):
                if sentence.endswith(("?", "？")):
                    yield [Story(tuple(facts), sentence, place=f"{text.name}, line {number:,}")]
                else:
                    facts.append(sentence)
                    model._point_out(model._lexicon.unknown([sentence]))


def _batch(stories: list[Story], answers: Cells) -> Batch:
    named = any(story.id is not None for story in stories)
    rows = [[story.question, *[story.id] * named] for story in stories]
    table = Table("", "stories", ["question", *["id"] * named], rows, [])

    def flat(found: dict[str, Any]) -> dict[str, Any]:
        return {name: found[name] for name in ("answer", "probability")}

    return Batch(table, Columns(0, [], None, {"id": 1} if named else {}), answers, flat)


def _write_lines(batch: Batch) -> None:
    found = zip(
        batch.answers["answer"], batch.answers["probability"], batch.table.rows, strict=True
    )
    write("\t".join(map(cell, [answer, f"{p:.4f}", *row[1:]])) for answer, p, row in found)


@click.command()
@click.argument("file")
@click.argument("data", nargs=-1, required=True)
@click.option("--report", metavar="X.html", help="Also write the figures as a page.")
@min_probability_flag
@_story_flags
@with_shared_flags
def evaluate(
    shared: Shared, file: str, data: tuple[str, ...], encoding: str | None, **options: Any
) -> None:
    """Score a question answerer on a bAbI or JSON Lines file."""
    check_output(options["report"], [file, *data])
    figures = shared.load(file).evaluate(Dataset(data, Layout(encoding=encoding)), **options)
    (show_json if shared.json else show_figures)(figures)


@click.command()
@click.argument("file")
@click.argument("text", nargs=-1, required=True)
@click.option("--report", metavar="X.html", help="Also write a self-contained page.")
@with_shared_flags
def explain(shared: Shared, file: str, text: tuple[str, ...], report: str | None) -> None:
    """Show the facts that an answer came from. TEXT is the facts and then the question.

    A TEXT of - is read from standard input. In the bAbI format, the last question is explained.
    """
    check_output(report, [file, *(word for word in text if word == files.STDIN)])
    whole = any(" " in part for part in text)  # or else each argument is a word
    given = files.read_text(files.STDIN) if text == ("-",) else ("\n" if whole else " ").join(text)
    answer = shared.load(file).explain(story_in(given))
    if report:
        answer.report(report)
    show_json(plain(answer)) if shared.json else _show_answer(answer)


def _show_answer(answer: Answer) -> None:
    show(f"{answer.question} {answer.answer} (probability {answer.probability:.3f})")
    if answer.unknown:
        show(f"Unknown words: {', '.join(answer.unknown)}")
    hops = [f"hop {number}" for number in range(1, len(answer.attention) + 1)]
    columns: Iterable[Any] = zip(*answer.attention, answer.influence, answer.facts, strict=True)
    rows = [
        [*(f"{share:.2f}" for share in shares), f"{fall:+.2f}", fact]
        for *shares, fall, fact in columns
    ]
    if rows:
        show("")
        show_table([*hops, "influence", "fact"], rows, ">" * (len(hops) + 1))
