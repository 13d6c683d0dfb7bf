"""`firth ask`."""

from firth import catalog
from firth.cli.flags import Call, command
from firth.core.errors import FirthError
from firth.core.options import option
from firth.data.readers.questions import questions_to_ask
from firth.job.search import Ask
from firth.job.verbs import table_with


class _Ask(Ask):
    """Answer a QUESTION from the documents of an index, or say that they do not tell.

    The answer is a span of a document. The first use downloads two models.
    """

    queries: str | None = option(None, "Answer each line or row of this file.", metavar="FILE")

    usage, reads = "INDEX [QUESTION]...", table_with("text", "id")


def _ask(call: Call, file: str, words: tuple[str, ...]) -> None:
    if bool(words) == bool(listed := call.given.get("queries")):
        raise FirthError("Give a QUESTION, or --queries and a file of them, but not both.")
    model = call.load(file)
    verb = call.take(catalog.verb_of(model, "ask", file))
    asked = questions_to_ask(call.dataset(listed)) if listed else [(None, " ".join(words))]
    for id, question in asked:
        [finding] = verb.answer(model, [question])
        blocks = [question, *verb.blocks(finding), ""] if listed else verb.blocks(finding)
        call.show(verb.record(finding) | ({"question_id": id} if listed else {}), *blocks)


ask = command("ask", _ask, _Ask)
