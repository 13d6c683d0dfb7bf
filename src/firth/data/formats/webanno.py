"""WebAnno TSV 3, as INCEpTION exports it too. A row is a sentence, and its cells are lists."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain

from firth.core.errors import FirthError, quote
from firth.data.formats.source import Source
from firth.data.table import Table, empty

FORMAT = "WebAnno TSV"

_TOKEN = re.compile(r"(\d+)-(\d+)(\.\d+)?\t\d+-\d+\t")
_VALUE = re.compile(r"((?:\\.|[^|\[\\])+)(?:\[(\d+)\])?")
_OF_WORDS = ("POS", "Lemma", "MorphologicalFeatures", "Stem")  # layers that mark no spans

_Token = list[str]  # its word, and then its cell of each feature


def matches(source: Source) -> bool:
    return source.signature.lstrip().startswith("#FORMAT=WebAnno")


def parse(source: Source) -> Iterator[Table]:
    """Give a column to each feature of each layer of spans. The likeliest is called `tags`."""
    features: list[str] = []
    sentences: list[list[_Token]] = []
    numbers = []
    for number, line in chain.from_iterable(source.lines()):
        if line.startswith("#T_SP=") and not sentences:
            layer, *names = line.removeprefix("#T_SP=").strip().split("|")
            features += [f"{layer.rpartition('.')[2]}.{name}" for name in names or [""]]
        elif token := _TOKEN.match(line):
            cells = (line.split("\t")[2:] + ["_"] * len(features))[: len(features) + 1]
            if token[2] == "1" and not token[3]:
                sentences.append([])
                numbers.append(number)
            if not sentences:
                raise FirthError(
                    f"{source.name}, line {number:,} is in no sentence. Export it again."
                )
            if token[3]:  # a part of the word before
                whole = sentences[-1][-1]
                whole[1:] = [
                    b if a == "_" else a for a, b in zip(whole[1:], cells[1:], strict=True)
                ]
            else:
                sentences[-1].append(cells)
        elif line.strip() and not line.startswith("#"):
            raise FirthError(
                f"{source.name}, line {number:,} is {quote(line)}, which is no token. Export the "
                "project as WebAnno TSV 3."
            )
    if not sentences:
        raise empty(source.name)
    columns = {"tokens": [[_unescaped(token[0]) for token in own] for own in sentences]}
    for i, feature in enumerate(features, 1):
        columns[feature] = [_tags([token[i] for token in own], feature) for own in sentences]
    used = [name for name in features if any({*tags} - {"O", "_"} for tags in columns[name])]
    columns["tags"] = (
        columns[min(used, key=_rank)] if used else [["O"] * len(own) for own in sentences]
    )
    rows = list(map(list, zip(*columns.values(), strict=True)))
    yield Table(source.name, FORMAT, list(columns), rows, numbers, unit="line")


def _rank(feature: str) -> tuple[bool, ...]:
    layer, _, name = feature.partition(".")
    return name == "identifier", layer in _OF_WORDS, layer not in ("NamedEntity", "POS")


def _tags(cells: list[str], feature: str) -> list[str]:
    """The words of one span share a number. Of several spans on a word, the longest is kept."""
    layer, _, name = feature.partition(".")
    if layer in _OF_WORDS:
        return ["_" if cell == "*" else _unescaped(cell) for cell in cells]
    stacks = [
        [(kind if name else layer, number or f"word {at}") for kind, number in _VALUE.findall(cell)]
        if cell != "_"
        else []
        for at, cell in enumerate(cells)
    ]
    lengths = Counter(span for stack in stacks for span in stack if span[0] != "*")
    tags, before = [], None
    for stack in stacks:
        span = max(filter(lengths.__contains__, stack), key=lengths.__getitem__, default=None)
        tags.append(f"{'I' if span == before else 'B'}-{_unescaped(span[0])}" if span else "O")
        before = span
    return tags


def _unescaped(cell: str) -> str:
    return re.sub(r"\\(.)", r"\1", cell)
