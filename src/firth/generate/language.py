"""`language-model`: predicts the next word or character."""

import math
import os
import zlib
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice, takewhile
from typing import Any, Literal, Self

import numpy as np

from firth import nn
from firth.core.checkpoint import Checkpoint
from firth.core.errors import FirthError, counted, flag, quote, warn
from firth.core.model import Facts
from firth.core.modelfile import State, require
from firth.core.options import option
from firth.core.strings import Strings, offsets_of, to_bytes
from firth.data.readers.texts import as_texts, documents_of, lines_of
from firth.data.types import Source
from firth.nn.embedded import named_vectors
from firth.nn.model import Cell, NeuralModel
from firth.text.prose import rows_of_words
from firth.text.sequences import Sequences
from firth.text.tokenizer import Tokenizer
from firth.text.units import Units
from firth.text.vocabulary import Vocabulary
from firth.vectors.vectors import Vectors

_END = 1  # the id of a line's end, which also stands before the first line
_LEAST_TO_HOLD_OUT, _HELD_OUT_SHARE, _MOST_HELD_OUT = 20_000, 0.03, 50_000  # units
_SAMPLES = 1024


class LanguageModel(NeuralModel):
    """A recurrent network that predicts the next word or character, and so continues a prompt."""

    kind = "language-model"

    units: Literal["words", "characters"] = option("words", "What is predicted.")
    tokens: Literal["spaces", "words"] = option(
        "spaces",
        "Split into words only at spaces; or also set punctuation apart.",
        only_with=("units", "words"),
    )
    lowercase: bool = option(False, "Fold upper case to lower.")
    min_count: int = option(1, "Treat units seen fewer times as unknown.", least=1)
    max_features: int = option(50_000, "Keep only this many units, the commonest.", least=1)
    cell: Cell = option("lstm", "The recurrent cell.")
    dim: int | None = option(
        None, "Length of each embedding; if not set, sized to the data.", least=1, most=4096
    )
    hidden: int | None = option(
        None, "Size of the state; if not set, sized to the data.", least=1, most=4096
    )
    layers: int = option(1, "Recurrent layers, one on another.", least=1, most=32)
    window: int | None = option(
        None,
        "Units that a gradient reaches back; if not set, 32 words or 128 characters.",
        least=1,
        most=10_000,
    )
    running: bool = option(True, "Carry the state from line to line, as for running text.")
    rate: float = option(0.005, "Learning rate at the start.", above=0)
    dropout: float | None = option(
        None,
        "Share of features dropped in training; if not set, more for words.",
        least=0,
        most=0.9,
    )
    clip: float = option(1.0, "Largest norm of a step's gradient.", above=0)

    def fit(
        self,
        corpus: Source,
        *,
        checkpoint: str | os.PathLike[str] | None = None,
        resume: bool = False,
    ) -> Self:
        """Train on a file, or on texts, in order. The last lines are held out, if there are enough.

        `checkpoint` is a file that holds the state after each epoch.
        """
        self._begin_fit()
        saved, documents = Checkpoint(checkpoint, resume), documents_of(corpus)
        lines = [line for document in documents for line in document]
        sizes = offsets_of([len(line if self._characters else line.split()) + 1 for line in lines])
        share = min(sizes[-1] * _HELD_OUT_SHARE, _MOST_HELD_OUT) * (sizes[-1] >= _LEAST_TO_HOLD_OUT)
        self._learn_units(lines, documents)
        stream = self._stream(lines)
        cut = len(stream) - int(share * len(stream) / sizes[-1])
        cut = int(_snapped(stream, np.array([cut - 1]), int(share) // 2)[0])
        training, held = stream[: cut + 1], stream[cut:]

        large = len(training) > 100_000
        resolved: Facts = {
            "dim": self.dim or (256 if large and not self._characters else 64),
            "hidden": self.hidden or (256 if large else 128),
            "window": self.window or (128 if self._characters else 32),
            "dropout": (0.05 if self._characters else 0.3)
            if self.dropout is None
            else self.dropout,
        }
        lanes = min(self.batch_size, max(len(lines), len(training) // resolved["window"]))
        objective = nn.language.Prediction(
            self._lanes(training, lanes),
            self._lanes(held, 1) if len(held) > 1 else None,
            np.bincount(training, minlength=len(self._units)),
            self.batch_size,
            resolved["window"],
            _SAMPLES,
        )
        resolved |= self._pace(objective.steps, epochs=6, least_steps=600)
        model = self._with(**resolved)
        with model._training() as network:
            self._keep(network, model._train(network, objective, saved, [stream]))
        self._size = len(stream) - 1
        return self._end_fit(**resolved)

    def predict(
        self, prompts: Source, *, length: int = 200, temperature: float = 0.7, seed: int = 0
    ) -> list[str]:
        """What follows each prompt, up to the end of the line or `length` units.

        A temperature of 0 takes the likeliest unit each time, and 1 draws from the model as it is.
        """
        if length < 1 or not 0 <= temperature < math.inf or seed < 0:
            raise FirthError(
                "length must be at least 1, and temperature and seed at least 0; got "
                f"{length}, {temperature} and {seed}."
            )
        model, prompts = self._as_trained(), as_texts(prompts, self)
        with model._scoring() as network:
            return [model._continue(network, p, length, temperature, seed) for p in prompts]

    def evaluate(self, corpus: Source, *, report: str | os.PathLike[str] | None = None) -> Facts:
        """Perplexity and bits per character of a file, or of texts. Each line's end is a unit."""
        model, lines = self._as_trained(), lines_of(corpus)
        stream = model._stream(lines)
        with model._scoring() as network:
            surprise = nn.language.total_surprise(network, model._lanes(stream, 1))
        count, unknown = len(stream) - 1, int(np.count_nonzero(stream == 0))
        characters = sum(
            len(line if model._characters else " ".join(line.split())) + 1 for line in lines
        )
        if unknown:
            warn(
                f"{unknown:,} of {count:,} {model.units} are unknown to the model. Each is scored "
                "as 'any unknown one', which flatters both figures."
            )
        figures = {
            "perplexity": math.exp(surprise / count),
            "bits_per_character": surprise / math.log(2) / characters,
            "units": model.units,
            "count": count,
            "unknown": unknown,
            "characters": characters,
        }
        if report is not None:
            from firth.report.pages import write_page

            write_page(report, "language.html", f=figures, history=self.history_)
        return figures

    @property
    def embeddings_(self) -> Vectors:
        """The vector that each word or character has in the trained network."""
        self._require_learned("embeddings_")
        vectors = named_vectors(self._units, self._weights["table.weight"][1:, :-1])
        words = Strings.of(vectors.keys[_END:])
        return Vectors._of(words, vectors.matrix[_END:], None, self._units.tokenizer)

    def describe(self) -> Facts:
        facts = super().describe() | {"count": self._size, "vocabulary": len(self._units.words) - 1}
        loss = next(epoch for epoch in self.history_ if epoch["kept"]).get("held_out_loss")
        perplexity = None if loss is None else math.exp(loss)
        return facts | {"held_out_perplexity": perplexity} | self._network_facts()

    @property
    def _characters(self) -> bool:
        return self.units == "characters"

    def _learn_units(self, lines: list[str], documents: list[list[str]]) -> None:
        tokenizer = Tokenizer(self.lowercase, spaces_only=self.tokens == "spaces")
        options: Any = {"min_count": self.min_count, "most": self.max_features}
        rows = partial(rows_of_words, documents)
        units = Units.fit(lines, tokenizer, characters=self._characters, rows=rows, **options)
        if not units.words:
            raise FirthError(f"No unit occurs {self.min_count} times. Lower {flag('min_count')}.")
        if not any(map(str.isalnum, "".join(units.words.shown))):
            warn(
                "No word is in three lines, and the model writes only such words, since a rarer "
                f"one may be private. Give more text, or {flag('units', 'characters')}."
            )
        words = Vocabulary.of(["\n", *units.words.names], np.append(False, units.words.hidden))
        self._units = replace(units, words=words)

    def _stream(self, lines: list[str]) -> np.ndarray:
        encoded = self._units.encode(lines)
        return np.insert(encoded.ids[:, 0], encoded.offsets, _END)

    def _lanes(self, stream: np.ndarray, count: int) -> Sequences:
        """The stream in pieces, each of which starts with the last unit of the one before."""
        if self.running:
            size = (len(stream) - 1) / count
            cuts = _snapped(stream, (np.arange(count) * size).round().astype(int), int(size // 2))
        else:
            cuts = np.flatnonzero(stream == _END)
        cuts = np.unique(np.concatenate([[0], cuts, [len(stream) - 1]]))
        ids = np.insert(stream, cuts[1:-1], stream[cuts[1:-1]])
        return Sequences(ids[:, None], offsets_of(np.diff(cuts) + 1))

    def _continue(
        self,
        network: "nn.language.Predictor",
        prompt: str,
        length: int,
        temperature: float,
        seed: int,
    ) -> str:
        ids = self._stream(prompt.split("\n"))[:-1]
        if unknown := int(np.count_nonzero(ids == 0)):
            warn(f"The model does not know {counted(unknown, self.units[:-1])} of {quote(prompt)}.")
        # Seeded by the prompt, so that its answer does not depend on the others.
        random = np.random.default_rng([seed, zlib.crc32(to_bytes(prompt))])
        words = self._units.words
        barred = np.append(True, words.hidden)
        drawn: Iterator[int] = nn.language.continuation(network, ids, barred, temperature, random)
        units = [words.names[i - 1] for i in islice(takewhile(_END.__ne__, drawn), length)]
        if self._characters:
            return "".join(units)
        return " " * bool(units and prompt[-1:].strip()) + " ".join(units)

    def _build(self) -> "nn.language.Predictor":
        sizes: Any = self.dim, self.hidden, self.cell, self.layers, self.dropout, self.window
        return nn.language.Predictor(len(self._units), *sizes)

    def _state(self) -> State:
        return {"units": self._units.state(), "size": self._size} | self._network_state()

    def _restore(self, state: State) -> None:
        self._units, self._size = Units.restore(state["units"]), int(state["size"])
        require(not self._units.ngrams and len(self._units.words) > 1, "its units are not single")
        self._restore_network(state)


def _snapped(stream: np.ndarray, places: np.ndarray, reach: int) -> np.ndarray:
    """Each place moved to the nearest end of a line, if there is one within reach."""
    ends = np.flatnonzero(stream == _END)
    after = np.searchsorted(ends, places).clip(1, len(ends) - 1)
    before, after = ends[after - 1], ends[after]
    nearest = np.where(places - before < after - places, before, after)
    return np.where(np.abs(nearest - places) <= reach, nearest, places)
