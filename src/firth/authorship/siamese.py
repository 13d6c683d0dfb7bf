"""A Siamese network, in which one encoder reads both texts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from firth import nn
from firth.authorship.folds import Runs
from firth.authorship.networks import UNITS
from firth.authorship.pairs import Pair, TrialSet
from firth.authorship.segments import Words
from firth.authorship.verifier import Verifier
from firth.authorship.views import CASED, chosen
from firth.core.checkpoint import Checkpoint
from firth.core.errors import FirthError
from firth.core.model import Facts
from firth.core.modelfile import State, require
from firth.core.options import option
from firth.core.strings import offsets_of
from firth.nn.model import NeuralModel
from firth.text.sequences import Sequences
from firth.text.units import Units

_HELD_OUT = 0.3
_SEGMENTS_A_DOCUMENT = 100
_MOST_UNITS = 5000  # rarer ones are mostly topic


class Siamese(Verifier, NeuralModel):
    """A shared CNN or LSTM over one view or several, compared by exp(-Manhattan distance)."""

    kind = "siamese"

    network: Literal["cnn", "lstm"] = option("cnn", "The encoder.")
    view: str = option(
        "masked", "Any of frequent, words, word-ngrams, char-ngrams and masked, with commas."
    )
    segment: int = option(200, "Words in a segment.", least=10)
    dim: int = option(32, "Length of each embedding.", least=1, most=4096)
    hidden: int = option(64, "Size of the encoder's output, for each view.", least=1, most=4096)
    rate: float = option(0.005, "Learning rate at the start.", above=0)
    batch_size: int = option(32, "Segments on each side in a training step.", least=2)
    dropout: float = option(0.1, "Share of features dropped in training.", least=0, most=0.9)

    def describe(self) -> Facts:
        return super().describe() | self._network_facts()

    @property
    def _method_names(self) -> list[str]:
        return [f"siamese {self.network}"]

    @property
    def _view_names(self) -> list[str]:
        return chosen(self.view, UNITS, "view")

    def _check_options(self) -> None:
        super()._check_options()
        chosen(self.view, UNITS, "view")

    def _build(self) -> Any:
        from firth.authorship import pairing

        readers = []
        for units in self._units:
            embed = nn.blocks.Embed(len(units), self.dim, self.dropout)
            context: Any = (
                nn.blocks.Convolutions(self.dim, self.hidden, [1, 3], 1)
                if self.network == "cnn"
                else nn.blocks.Recurrent(self.dim, self.hidden, "lstm", 1, False)
            )
            readers.append(
                nn.networks.Reader(embed, context, nn.blocks.Pool(context.width, "mean"))
            )
        return pairing.Twin(readers, self.hidden)

    def _learn(self, corpus: TrialSet) -> tuple[TrialSet, Facts]:
        from firth.authorship import pairing

        training, tested = _split(corpus, self.seed)
        segments, owners = self._segments(training.texts, _SEGMENTS_A_DOCUMENT)
        self._units = [self._fit_units(view, segments) for view in self._view_names]
        held, held_owners = self._segments(tested.texts, _SEGMENTS_A_DOCUMENT)
        objective = pairing.Pairing(
            pairing.Segments(
                self._read(segments), training.authors[owners], training.works[owners]
            ),
            pairing.Segments(
                self._read(held), tested.authors[held_owners], tested.works[held_owners]
            ),
            self.batch_size,
        )
        resolved = self._pace(objective.steps, epochs=20, least_steps=400)
        resolved["patience"] = self.patience or max(resolved["patience"], 5)  # few authors judge
        model = self._with(**resolved)
        with model._training() as network:
            self._keep(network, model._train(network, objective, Checkpoint(), ()))
        return tested, resolved

    def _scores(self, pairs: Sequence[Pair]) -> np.ndarray:
        """The logarithm of the likeness of the two sides' mean vectors."""
        from firth.authorship import pairing

        texts = {id(text): text for pair in pairs for text in (*pair.known, pair.questioned)}
        segments, owners = self._segments(list(texts.values()))
        with self._scoring() as network:
            vectors = pairing.encoded(network, self._read(segments))
        bounds = offsets_of(np.bincount(owners))
        means = dict(zip(texts, Runs(bounds[:-1], bounds[1:]).means(vectors), strict=True))
        known = np.array([np.mean([means[id(text)] for text in pair.known], 0) for pair in pairs])
        return -np.abs(known - [means[id(pair.questioned)] for pair in pairs]).sum(axis=1)[None]

    def _segments(
        self, texts: Sequence[Words], most: int | None = None
    ) -> tuple[list[str], np.ndarray]:
        """And the text that each is from."""
        cuts = [text.cut(self.segment, most) for text in texts]
        owners = np.repeat(np.arange(len(cuts)), list(map(len, cuts)))
        return [segment.text for cut in cuts for segment in cut], owners

    def _seen(self, view: str, texts: list[str]) -> list[str]:
        return self._reference.views.mask(texts) if view == "masked" else texts

    def _fit_units(self, view: str, texts: list[str]) -> Units:
        characters = UNITS[view].get("char_ngrams", 0)
        return Units.fit(
            self._seen(view, texts),
            CASED,
            characters=bool(characters),
            longest=characters or UNITS[view]["word_ngrams"],
            most=UNITS[view].get("max_features", _MOST_UNITS),
        )

    def _read(self, texts: list[str]) -> list[Sequences]:
        views = zip(self._view_names, self._units, strict=True)
        return [units.encode(self._seen(view, texts)) for view, units in views]

    def _state(self) -> State:
        units = [units.state() for units in self._units]
        return super()._state() | {"units": units} | self._network_state()

    def _restore(self, state: State) -> None:
        super()._restore(state)
        self._units = list(map(Units.restore, state["units"]))
        require(len(self._units) == len(self._view_names), "its units are not those of its views")
        self._restore_network(state)


def _split(corpus: TrialSet, seed: int) -> tuple[TrialSet, TrialSet]:
    """What to train on, and what to calibrate on: other authors, or else other works, or parts."""
    if not corpus.whole:
        raise FirthError(
            "siamese learns from pairs of different documents by one author, and no author has "
            "two. Add some, or train verification instead."
        )
    random, works = np.random.default_rng(seed), corpus.works_by_author()
    if len(able := np.flatnonzero(works >= 2)) >= 6:
        count = max(3, round(_HELD_OUT * len(able)))
        held = np.isin(corpus.authors, random.permutation(able)[:count])
    elif len(able := np.flatnonzero(works >= 4)) >= 2:
        own = [random.permutation(np.unique(corpus.works[corpus.authors == a])) for a in able]
        held = np.isin(
            corpus.works, np.concatenate([w[: max(2, round(_HELD_OUT * len(w)))] for w in own])
        )
    else:
        return corpus.part(0, 1 - _HELD_OUT), replace(corpus.part(1 - _HELD_OUT, 1), whole=False)
    tested = corpus.only(held).with_trials(seed)
    return corpus.only(~held), replace(
        tested, basis=f"{len(tested.texts):,} held out of {corpus.basis}"
    )
