"""Other tasks as stories. A template says which fields make the facts and the question."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from firth.core.errors import FirthError, flag, listing, quote
from firth.core.output import replacing
from firth.data import tables
from firth.data.dataset import Dataset
from firth.data.formats import conll, delimited
from firth.data.io.files import PathLike
from firth.data.readers.sentences import Sentence
from firth.data.readers.stories import Story, babi_lines
from firth.data.table import Table, as_string
from firth.tag.reading import read_tagged

Fields = Callable[[str], list[tuple[str, str]]]  # the symbols that a field stands for, each named

_EDGE, _NOTHING = "<edge>", "<none>"


def write_stories(
    source: Dataset,
    output: PathLike,
    *,
    facts: Sequence[str] = (),
    question: str | None = None,
    answer: str | None = None,
    named: bool = False,
    lexicon: PathLike | None = None,
    window: int | None = None,
) -> int:
    """Write a table's rows, or tagged words, in the bAbI format. Returns how many there are.

    For tagged words, `lexicon` is the training file, which says what tags a word can have.
    """
    layout = replace(source.layout, symbolic=None)
    if lexicon:
        rows = ambiguous_words(read_tagged(source), read_tagged(Dataset([lexicon], layout)))
        usual = window_template(2 if window is None else window)
    else:
        (path,) = source.paths
        table = tables.read_table(path, layout, (*tables.SIGNED, conll, delimited))
        if window is not None or table.verbatim:
            raise FirthError(
                f"Stories from tagged words need {flag('lexicon')}: the training file, which may "
                f"be {source} itself. A test file's own tags would give its answers away."
            )
        if table.width < 2:
            raise FirthError(
                f"{table.name} has one column. Say what parts them with {flag('separator')}."
            )
        rows, usual = table_rows(table), table_template(table)
    template = Template(
        tuple(facts) or usual.facts, question or usual.question, answer or usual.answer, named
    )
    count = 0
    with (
        replacing(output) as draft,
        draft.open("w", encoding="utf-8", errors="backslashreplace") as file,
    ):
        for fields in rows:
            file.writelines(f"{line}\n" for line in babi_lines(template.story(fields)))
            count += 1
        if not count:
            raise FirthError(
                f"No word of {source} has two tags in {lexicon}. Check {flag('label')}."
            )
    return count


@dataclass(frozen=True)
class Template:
    facts: tuple[str, ...]
    question: str
    answer: str
    named: bool  # whether a symbol carries its field's name, as in 3:board

    def story(self, fields: Fields) -> Story:
        def filled(text: str, named: bool) -> str:
            def symbols(match: re.Match[str]) -> str:
                pairs = [(k, "_".join(v.split()) or _NOTHING) for k, v in fields(match[1].strip())]
                return " ".join(f"{'_'.join(k.split())}:{v}" if named else v for k, v in pairs)

            return " ".join(re.sub(r"\{([^{}]*)\}", symbols, text).split())

        # The marks stand apart, so that a last symbol that is one is not taken for them.
        facts = tuple(f"{filled(fact, self.named)} ." for fact in self.facts)
        question = f"{filled(self.question, self.named)} ?".lstrip()
        return Story(facts, question, filled(self.answer, False))


def table_template(table: Table) -> Template:
    """Every column but the last as one fact."""
    return Template((f"{{1-{table.width - 1}}}",), "which", f"{{{table.width}}}", False)


def table_rows(table: Table) -> Iterator[Fields]:
    """A field is a column's name or number, or a range of numbers."""
    names = {table.column_name(i): i for i in range(table.width)}
    names = {str(i + 1): i for i in range(table.width)} | names

    def columns(field: str) -> range:
        first, dash, last = field.partition("-")
        ends = (first, last) if dash and field not in names else (field, field)
        if not all(end in names for end in ends) or names[ends[0]] > names[ends[1]]:
            raise FirthError(
                f"{table.name} has no column {quote(field)}. Its columns are "
                f"{listing(map(table.column_name, range(table.width)), 20)}."
            )
        return range(names[ends[0]], names[ends[1]] + 1)

    def fields_of(row: list[object]) -> Fields:
        return lambda field: [(table.column_name(i), as_string(row[i])) for i in columns(field)]

    return map(fields_of, table.rows)


def window_template(reach: int) -> Template:
    """The tags that each word around may have, in order; and the word, with its own."""
    places = [place for place in range(-reach, reach + 1) if place]
    return Template(tuple(f"{{tags{p:+}}}" for p in places), "{word} {tags}", "{tag}", False)


def ambiguous_words(
    sentences: Iterable[Sentence], training: Iterable[Sentence]
) -> Iterator[Fields]:
    """Each word that has several tags in the training sentences.

    Its fields are `tag`; `word`; and `tags`, those that the word has in training, commonest first.
    The last two take a distance, as in `word-1`. No neighbour's true tag can be asked for.
    """
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for sentence in training:
        for word, tag in zip(sentence.words, sentence.tags, strict=True):
            counts[word][tag] += 1
    possible = {word: "|".join(t for t, _ in tags.most_common()) for word, tags in counts.items()}

    def fields_of(sentence: Sentence, at: int) -> Fields:
        def look_up(field: str) -> list[tuple[str, str]]:
            if field == "tag":
                return [(field, sentence.tags[at])]
            if not (match := re.fullmatch(r"(word|tags)([-+]\d{1,3})?", field)):
                raise FirthError(
                    f"Tagged words have no field {quote(field)}. Use tag, word or tags, or a "
                    "neighbour's, as in word-1 or tags+2."
                )
            place = at + int(match[2] or 0)
            if not 0 <= place < len(sentence.words):
                return [(field, _EDGE)]
            word = sentence.words[place]
            return [(field, word if match[1] == "word" else possible.get(word, _NOTHING))]

        return look_up

    for sentence in sentences:
        ambiguous = (i for i, word in enumerate(sentence.words) if len(counts.get(word, ())) > 1)
        yield from (fields_of(sentence, at) for at in ambiguous)
