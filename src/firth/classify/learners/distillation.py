"""What a student starts from, and how it learns from its teacher's logits."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np

from firth import nn
from firth.classify.calibration import per_class
from firth.classify.learner import Fit
from firth.classify.learners.network import loss_of
from firth.classify.scorers.alignment import Alignment, paired
from firth.classify.scorers.convolution import Convolution, marked
from firth.classify.target import Number
from firth.classify.task import Task
from firth.core import progress
from firth.core.errors import counted
from firth.encode.static import distilling
from firth.encode.static.lookup import Lookup
from firth.pretrained.finetuning import TransformerModel
from firth.pretrained.transformer import Transformer
from firth.vectors.quantized import Quantized
from firth.vectors.search import unit

_MOST_PIECES, _DIM, _SPREAD = 35_000, 128, 0.15  # of the table
_FILTERS, _HIDDEN = 128, 128
_TEMPERATURE = 2.0
_GOLD_SHARE = 0.5  # of a real row's target; the rest is the teacher's
_EPOCHS, _RATE, _BATCH_SIZE, _LEAST_STEPS = 4, 3e-3, 128, 300


@dataclass(frozen=True)
class WordTable:
    lookup: Lookup
    matrix: np.ndarray

    @classmethod
    def of(cls, encoder: Transformer, texts: list[str]) -> Self:
        """A fine-tuned encoder's vector of a word says much of what it means to the task."""
        lookup = Lookup.of(encoder.pieces, texts, _MOST_PIECES)
        progress.note(f"making a table of {counted(len(lookup), 'word')}")
        vectors = distilling.alone(encoder, lookup)
        matrix = vectors @ distilling.principal_axes(vectors, _DIM)
        matrix *= _SPREAD / max(matrix.std(), 1e-12)
        return cls(lookup, np.pad(matrix, [(0, 0), (0, -matrix.shape[1] % 8)]))

    def thesaurus(self) -> tuple[Callable[[str], list[str]], list[str]]:
        """Return what finds words that are like one, and all the words, commonest first."""
        words = list(self.lookup.words.names)
        rows, vectors = {word: i for i, word in enumerate(words)}, self.matrix[: len(words)]
        # Half whitened, so that neighbours are alike in more than their class.
        vectors = unit(vectors / np.maximum(vectors.std(axis=0), 1e-9) ** 0.5)

        @cache
        def neighbours(word: str) -> list[str]:
            if word not in rows or not word.isalpha():
                return []
            most = min(20, len(words) - 1)
            nearest = np.argpartition(-(vectors @ vectors[rows[word]]), most)[: most + 1]
            return [words[i] for i in sorted(nearest) if words[i] != word]

        order = np.argsort(-distilling.usual_shares(self.lookup)[: len(words)], kind="stable")
        return neighbours, [words[i] for i in order] or ["."]


def distil(
    owner: TransformerModel,
    table: WordTable,
    taught: list[str],
    teachers: np.ndarray,
    texts: list[str],
    task: Task,
    seconds: float,
) -> Fit:
    """Train the network. The `teachers` scores are of `taught`, as far as they go."""
    target, own = task.target, task.rows_beside_first_fold
    logits = per_class(teachers, target.classes) / (
        1 if isinstance(target, Number) else _TEMPERATURE
    )
    soft = target.expected(logits)[:, -teachers.shape[1] :]
    gold, both = target.outputs.astype(np.float32), min(len(own), len(soft))
    gold[own[:both]] = _GOLD_SHARE * gold[own[:both]] + (1 - _GOLD_SHARE) * soft[:both]
    rows, pair = texts + taught[len(own) : len(soft)], task.inputs.pair
    inputs = paired(table.lookup, task.inputs.pairs(rows)) if pair else marked(table.lookup, rows)
    others = np.arange(len(texts), len(inputs))
    held = task.scored
    objective = nn.labelling.Labelling(
        inputs,
        np.vstack([gold, soft[len(own) :]]),
        loss_of(task, gold),
        np.append(task.weights / task.weights[own].mean(), np.ones(len(others))),
        np.concatenate([own, own, others]),
        held[:0],
        _BATCH_SIZE,
        lambda _: {},
    )
    epochs = max(_EPOCHS, _LEAST_STEPS // objective.steps)
    schedule = nn.loop.Schedule(epochs, _RATE, None, 5.0, owner.seed, 0.03, seconds=seconds)
    device, scores = nn.runtime.device_named(owner.device), np.zeros(gold.shape)
    progress.note(f"training the student on {counted(len(own) + len(others), 'text')}")
    with nn.runtime.training(device, owner.threads, owner.seed):
        start = np.pad(table.matrix, [(0, 2), (0, 0)])
        kind = nn.convolution.AligningStudent if pair else nn.convolution.ConvolutionalStudent
        network = kind(start, _FILTERS, _HIDDEN, gold.shape[1])
        nn.loop.train(network.to(device), objective, schedule)
        if len(held):
            scores[held] = nn.labelling.outputs(network, inputs, held)
    weights = nn.runtime.weights_of(network)
    matrix = weights.pop("table.weight")
    stored = Quantized.of(matrix) if owner.quantize else matrix
    if pair:
        return Fit(Alignment(task.inputs, table.lookup, stored, weights), scores)
    return Fit(Convolution(table.lookup, stored, weights), scores)
