"""The texts that a student is taught on: real ones, those that a generator writes, and splices."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, compress, islice
from random import Random
from time import monotonic
from typing import NamedTuple

import numpy as np

from firth import nn
from firth.classify.diagnostics.audit import fingerprints
from firth.classify.inputs import Inputs
from firth.classify.learners.distillation import WordTable
from firth.classify.task import Task
from firth.core import progress
from firth.core.checkpoint import Checkpoint
from firth.core.errors import counted, flag, warn
from firth.core.modelfile import State, checked_indices
from firth.core.strings import Strings
from firth.pretrained.finetuning import TransformerModel
from firth.pretrained.generator import Generator, Written
from firth.pretrained.transformer import Transformer
from firth.text.augment import Augmenter, PairAugmenter
from firth.text.language import is_english

_A_ROW, _MOST_TEXTS, _MOST_WORDS = 150, 100_000, 1_400_000  # that are made up
_USUAL_PRODUCTS = 22e6  # multiply-adds for each token in the usual teacher
_WRITTEN_TOKENS, _WRITTEN_SHARE = 160_000, 1 / 3  # the most, and the most of the made-up texts
_WORTH_TUNING = 2000  # texts to be written
_WORTH_WRITTEN = 3  # spliced words, for each word that a generator wrote
_TUNING_SHARE = 0.4  # of the generator's time


class Size(NamedTuple):
    """How much is to be made up: so many `texts`, or else as much as suits the data and teacher."""

    texts: int | None
    teacher: Transformer | None = None

    def count(self, real: int) -> int:
        return min(_A_ROW * real, _MOST_TEXTS) if self.texts is None else self.texts

    def words(self, pool: list[str], written: list[str]) -> float:
        """Count the words to splice. Better text takes the place of most of them."""
        if self.texts is not None:
            return math.inf
        cost = self.teacher.products / _USUAL_PRODUCTS if self.teacher else 1
        most = _MOST_WORDS / max(cost, 1)
        return max(most - _words(pool) - _WORTH_WRITTEN * _words(written), most / 3)


def suits_generator(real: list[str], inputs: Inputs, made_up: int | None) -> bool:
    """Whether the rows are English texts, and enough is to be added to them to repay tuning."""
    wanted = Size(made_up).count(len(real)) * _WRITTEN_SHARE
    plenty = _words(real) > _MOST_WORDS
    if inputs.pair or plenty or wanted < _WORTH_TUNING:
        return False
    return is_english(_longest_column(real, inputs)[1])


@dataclass(frozen=True)
class Writing:
    """A generator's part in a training. What it has written survives a kill."""

    owner: TransformerModel
    generator: Generator | None
    checkpoint: Checkpoint

    def rows(self, real: list[str], inputs: Inputs, size: Size, deadline: float) -> list[str]:
        """Make new rows. A row of columns is a real one, with its longest column written anew."""
        column, texts = _longest_column(real, inputs)
        saved: State = {}
        self.checkpoint.restore(saved.update)
        if not saved:
            written = self._written(texts, size, deadline)
            saved = Strings.of(new.text for new in written).state()
            saved["sources"] = np.array([new.source for new in written], np.int32)
            self.checkpoint.save([], lambda: saved)
        new = Strings.restore(saved)
        sources = checked_indices(saved["sources"], len(real), len(new))
        cells = (inputs.cells(real[source]) for source in sources)
        return [
            inputs.row([*own[:column], text, *own[column + 1 :]])
            for own, text in zip(cells, new, strict=True)
        ]

    def _written(self, texts: list[str], size: Size, deadline: float) -> list[Written]:
        count = round(size.count(len(texts)) * _WRITTEN_SHARE)
        owner, tokens = self.owner, 0
        written: list[Written] = []
        if not (self.generator and count):
            return []
        device = nn.runtime.device_named(owner.device)
        most = _WRITTEN_TOKENS if size.texts is None else math.inf
        with nn.runtime.training(device, owner.threads, owner.seed):
            self.generator.writer.to(device)
            if (seconds := deadline - monotonic()) > 0:
                progress.note(f"tuning {self.generator.name} on the texts")
                self.generator.tune(texts, owner.seed, _TUNING_SHARE * seconds)
            progress.note("writing texts like them")
            new = chain.from_iterable(self.generator.write(texts, owner.seed))
            with progress.task("writing", None, "texts") as advance:
                while len(written) < count and tokens < most and monotonic() < deadline:
                    written.append(next(new))
                    tokens += written[-1].tokens
                    advance(1)
        if len(written) < count and tokens < most:
            warn(
                f"The clock ended writing at {counted(len(written), 'text')}, so another run may "
                f"differ. For a better model, raise {flag('budget')}."
            )
        return written


def transfer_set(
    own: list[str],
    pool: list[str],
    held: list[str],
    table: WordTable,
    write: Callable[[list[str], Inputs, Size], list[str]],
    size: Size,
    task: Task,
) -> tuple[list[str], int]:
    """List what the teacher is to label, best first, and count the texts that were written.

    No held-out text is among them, and none has a part in making them.
    """

    def new(texts: list[str]) -> list[str]:
        hashes = fingerprints(texts := [text for text in dict.fromkeys(texts) if text.strip()])
        return list(compress(texts, ~np.isin(hashes, fingerprints(held + own))))

    real = own + (pool := new(pool))
    count = size.count(len(real))
    written = new(write(real, task.inputs, size))
    spliced, room = [], size.words(pool, written)
    for row, words in islice(_spliced_rows(real + written, table, task), count - len(written)):
        if room <= 0:
            break
        spliced.append(row)
        room -= words
    return own + new(pool + written + spliced), len(written)


def _spliced_rows(real: list[str], table: WordTable, task: Task) -> Iterator[tuple[str, int]]:
    """Yield new rows and their lengths. A row of columns is a real one, with some changed."""
    inputs, random, thesaurus = task.inputs, Random(task.seed), table.thesaurus()
    columns = inputs.split(real)
    if inputs.pair:
        pairs = PairAugmenter(list(zip(*columns[:2], strict=True)), *thesaurus, task.seed)
        while True:
            left, right, *fields = inputs.cells(random.choice(real))
            both = pairs.pair(left, right)
            texts = ["".join(words).strip() for words in both]
            yield inputs.row(texts + fields), sum(map(len, both))
    augmenters = [
        Augmenter(cells, *thesaurus, task.seed + i)
        for i, cells in enumerate(columns[: len(inputs.texts)])
    ]
    while inputs.plain:
        yield "".join(words := augmenters[0]()).strip(), len(words)
    while True:
        cells = inputs.cells(random.choice(real))
        for i, cell in enumerate(cells):
            if i < len(augmenters) and random.random() < 0.7:
                cells[i] = "".join(augmenters[i](cell)).strip()
            elif random.random() < 0.3:
                cells[i] = random.choice(columns[i])
        yield inputs.row(cells), sum(len(cell) // 5 + 1 for cell in cells)


def _longest_column(rows: list[str], inputs: Inputs) -> tuple[int, list[str]]:
    columns = inputs.split(rows)[: len(inputs.texts)]
    return max(enumerate(columns), key=lambda column: _words(column[1]))


def _words(texts: list[str]) -> int:
    """Count words roughly, in any script."""
    return sum(len(text) // 5 for text in texts)
