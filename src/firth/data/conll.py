"""Tagged sentences: CoNLL columns, CoNLL-U, and JSON Lines with `words` and `tags`."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

from firth.core.errors import FirthError, counted, listing, quote, warn
from firth.data import files, records
from firth.data.columns import Layout
from firth.data.decoding import Text
from firth.data.numbered import lines_of, objects_of
from firth.data.texts import Dataset

SUFFIXES = (".conll", ".conllu", ".iob", ".iob2", ".bio")

_CONLLU_LINE = re.compile(r"\d+([-.]\d+)?(\t[^\t]*){9}")
_CONLLU_COLUMNS = ["id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc"]
_BOUNDARY = "-DOCSTART-"
# A # can be a word, so a comment must look like one: "# id = 1", or a sentence of some length.
_COMMENT = re.compile(r"# ?[\w.: -]+ = |# ?(newdoc|newpar|id )")
_WORD_KEYS, _TAG_KEYS = ("words", "tokens"), ("tags", "ner_tags", "pos_tags", "upos", "labels")


@dataclass(frozen=True)
class Form:
    name: str  # CoNLL or CoNLL-U
    separator: str
    width: int
    word: int  # columns, from 0
    tag: int | None

    @property
    def columns(self) -> dict[str, str]:
        """What a model remembers of it."""
        numbers = {"width": self.width, "text": self.word + 1, "label": (self.tag or 0) + 1}
        return {"format": self.name} | {name: str(number) for name, number in numbers.items()}


@dataclass
class Sentence:
    form: Form | None  # None for one from JSON
    words: list[str] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)  # none, if the file has none
    place: str = ""
    # As in the file: each token's cells, and as strings, the lines that are not tokens.
    lines: list[list[str] | str] = field(default_factory=list)

    def retagged(self, tags: Iterable[str], *, append: bool) -> Iterator[str]:
        """Its lines, with these tags in place of its own, or else after the last column."""
        tags, form = iter(tags), self.form
        for line in self.lines if form else ():
            if isinstance(line, str) or not form:
                yield str(line)
                continue
            at = len(line) if form.tag is None or append else form.tag
            cells = [*line[:at], next(tags), *line[at + 1 :]]
            if form.separator in ",;":
                cells = [
                    '"' + c.replace('"', '""') + '"' if set(c) & set(',;"') else c for c in cells
                ]
            yield form.separator.join(cells)


def read_tagged(source: Dataset) -> list[Sentence]:
    sentences = []
    for path in source.paths:
        with files.contents(path) as found:
            for item in files.without_notes(found):
                with item.open() as file:
                    sentences += tagged_in(file.text(source.layout.encoding), source.layout)
    return sentences


def tagged_in(text: Text, layout: Layout) -> list[Sentence]:
    if records.is_json(text.start, named=False):
        sentences = list(json_sentences(text, layout))
    else:
        sentences = [s for s in sentences_in(text, form_of(text, layout)) if s.words]
    if not sentences:
        raise FirthError(f"{text.name} is empty. Give a word and its tag on each line.")
    if bare := next((sentence for sentence in sentences if not sentence.tags), None):
        raise FirthError(f"{bare.place} has words but no tags. Give each word's tag after it.")
    if all(tag == "_" for sentence in sentences for tag in sentence.tags):
        raise FirthError(f"Every tag in {text.name} is _. Name the column of tags with --label.")
    first = [word for sentence in sentences[:100] for word in sentence.words]
    if 2 * sum(" " in word for word in first) > len(first):
        raise FirthError(
            f"{text.name} has texts such as {quote(first[-1])} where single words belong. Give a "
            "word and its tag on each line; or to label whole texts, train a classifier."
        )
    if len(sentences) == 1 and len(sentences[0].words) > 200:
        warn(f"{text.name} is one long sentence. Put an empty line after each.")
    return sentences


def sample_of(start: str) -> list[str]:
    """The first lines that hold tokens."""
    lines = files.split_lines(start[: 1 << 16])[: -1 if len(start) >= 1 << 16 else None]
    return [line for line in lines if line.strip() and not _is_aside(line)]


def is_conllu(start: str) -> bool:
    lines = [line for line in sample_of(start) if not line.startswith("#")]
    return 2 * sum(bool(_CONLLU_LINE.fullmatch(line)) for line in lines) > len(lines)


def is_columns(text: Text, known_tags: Collection[str] = ()) -> bool:
    """Whether it has a token on each line, and not a sentence.

    Even columns are not enough: they need empty lines between runs of them, or known tags.
    """
    if files.suffix(text.name) in SUFFIXES or is_conllu(text.start) or _BOUNDARY in text.start[:20]:
        return True
    form = form_of(text, Layout())
    rows = [_cells(line, form.separator) for line in sample_of(text.start)]
    if not rows or sum(len(row) == form.width for row in rows) < 0.9 * len(rows):
        return False
    for column in range(1, form.width):
        tags = [row[column] for row in rows if len(row) == form.width]
        if sum(tag in known_tags for tag in tags) >= 0.8 * len(tags):
            return True
    lines = files.split_lines(text.start[: 1 << 16])
    blank = [not line.strip(" \t,;") for line in lines]
    runs = sum(before and not after for before, after in pairwise([True, *blank]))
    ended = runs > 1 or (blank[-1] and len(rows) < 50)
    words = [row[form.word] for row in rows if len(row) == form.width]
    wordlike = sum(len(word) > 12 or " " in word for word in words) <= 0.2 * len(words)
    repeated = form.width == 1 or len({row[-1] for row in rows if row}) <= 0.7 * len(rows)
    return ended and 1.5 <= len(rows) / runs <= 200 and wordlike and repeated


def form_to_tag(text: Text, layout: Layout, known_tags: Collection[str]) -> Form:
    """A column is replaced only if it is named, or holds the model's tags or none."""
    form = form_of(text, layout)
    if form.tag is None or layout.label or form.name == "CoNLL-U":
        return form
    rows = [_cells(line, form.separator) for line in sample_of(text.start)]
    cells = [row[form.tag] for row in rows if len(row) == form.width]
    fits = sum(cell in known_tags or cell in ("_", "-", "?") for cell in cells)
    return form if 2 * fits > len(cells) else replace(form, tag=None)


def form_of(text: Text, layout: Layout) -> Form:
    """A remembered column counts only in a file as wide as the one that was trained on."""
    if is_conllu(text.start):
        remembered = layout.remembered if layout.remembered.get("format") == "CoNLL-U" else {}
        word = _column(layout.text or remembered.get("text", "form"), _CONLLU_COLUMNS, "--text")
        tag = _column(layout.label or remembered.get("label", "upos"), _CONLLU_COLUMNS, "--label")
        return Form("CoNLL-U", "\t", 10, word, tag)
    lines = [line.strip(" \t") for line in sample_of(text.start)] or [""]
    separator = next((s for s in "\t " if 2 * sum(s in line for line in lines) > len(lines)), "\t")
    if separator not in lines[0]:  # a spreadsheet's export
        separator = next((s for s in ",;" if all(s in line for line in lines)), separator)
    width = Counter(len(_cells(line, separator)) for line in lines).most_common(1)[0][0]
    numbers, remembered = [str(n + 1) for n in range(width)], layout.remembered
    trained = int(remembered.get("width", 0)) if remembered.get("format") == "CoNLL" else 0
    counts = width > 2 and [_cells(line, separator)[0] for line in lines[:2]] in (
        ["1", "2"],
        ["0", "1"],
    )
    usual = remembered["text"] if trained and width >= trained - 1 > 0 else "2" if counts else "1"
    word = _column(layout.text or usual, numbers, "--text")
    label = layout.label or (remembered["label"] if width == trained else numbers[-1])
    tag = _column(label, numbers, "--label")
    return Form("CoNLL", separator, width, word, None if tag == word else tag)


def sentences_in(text: Text, form: Form) -> Iterator[Sentence]:
    """Every line is in some sentence's `lines`, so one may have no words."""
    sentence, conllu = Sentence(form), form.name == "CoNLL-U"
    aside: Any = re.compile(r"#|\d+[-.]").match if conllu else _is_aside
    for number, line in lines_of(text):
        cells = line.split("\t") if conllu else _cells(line, form.separator)
        if not line.strip(" \t" + form.separator) or line.lstrip().startswith(_BOUNDARY):
            sentence.lines.append(line)
            yield sentence
            sentence = Sentence(form)
        elif aside(line) or (number == 1 and _is_header(cells)):
            sentence.lines.append(line)
        elif (
            len(cells) != form.width
            or not cells[form.word].strip()
            or (form.tag is not None and not cells[form.tag])
        ):
            raise FirthError(
                f"{text.name}, line {number:,} is {quote(line)}, but the other lines have "
                f"{counted(form.width, 'column')}. Give each word a line with every column; a word "
                "with a space in it needs tabs between the columns."
            )
        else:
            sentence.place = sentence.place or f"{text.name}, line {number:,}"
            sentence.words.append(cells[form.word])
            sentence.tags += [] if form.tag is None else [cells[form.tag]]
            sentence.lines.append(cells)
    if sentence.lines:
        yield sentence


def has_words(text: Text, *, tagged: bool = False) -> bool:
    """Whether it is JSON whose records are sentences already split into words."""
    lists = set(re.findall(r'"(\w+)"\s*:\s*\[', text.start[: 1 << 16]))
    has_tags = not tagged or (lists & set(_TAG_KEYS) and '"text"' not in text.start)
    return records.is_json(text.start, named=False) and bool(lists & set(_WORD_KEYS) and has_tags)


def json_sentences(text: Text, layout: Layout) -> Iterator[Sentence]:
    for place, record in objects_of(text):
        words = _first(record, [layout.text] if layout.text else _WORD_KEYS)
        tags = _first(record, [layout.label] if layout.label else _TAG_KEYS) or []
        if not isinstance(words, list) or not all(isinstance(w, str) and w for w in words):
            raise FirthError(f"{place} has {listing(record)}, and needs 'words', a list of words.")
        if not isinstance(tags, list) or len(tags) not in (0, len(words)):
            raise FirthError(
                f"{place} has {counted(len(words), 'word')}, and the tags {quote(tags)}. Give a "
                "tag for each word."
            )
        yield Sentence(None, words, list(map(str, tags)), place)


def _first(record: dict[str, Any], keys: Any) -> Any:
    return next((record[key] for key in keys if key in record), None)


def _is_aside(line: str) -> bool:
    return line.lstrip().startswith(_BOUNDARY) or bool(_COMMENT.match(line))


def _is_header(cells: list[str]) -> bool:
    names = {cell.lower() for cell in cells}
    words, tags = {*_WORD_KEYS, "word", "token", "form"}, {*_TAG_KEYS, "tag", "label", "ner", "pos"}
    return bool(names & words and names & tags)


def _cells(line: str, separator: str) -> list[str]:
    if separator == " ":  # not str.split, which would cut a word at a no-break space
        return re.findall(r"[^ \t]+", line)
    if separator == "\t":
        return [cell.strip(" ") for cell in line.rstrip(" \t").split("\t")]
    return next(csv.reader([line], delimiter=separator), [])


def _column(name: str, names: list[str], flag: str) -> int:
    if name.lower() in names:
        return names.index(name.lower())
    if name.isdecimal() and 1 <= int(name) <= len(names):
        return int(name) - 1
    raise FirthError(f"{flag} {name}: there is no such column. Choose from {listing(names, 10)}.")
