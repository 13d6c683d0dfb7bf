"""A Siamese network, in which one encoder reads both texts."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, Literal, cast

import numpy as np

from firth import nn
from firth.authorship.common.folds import Runs
from firth.authorship.common.networks import UNITS
from firth.authorship.common.segments import Words
from firth.authorship.common.views import CASED, chosen
from firth.authorship.verification.pairs import Pair, TrialSet
from firth.authorship.verification.reference import FEATURES, z_score
from firth.authorship.verification.verifier import Verifier
from firth.core.checkpoint import Checkpoint
from firth.core.errors import FirthError
from firth.core.model import Facts
from firth.core.modelfile import State, checked, require
from firth.core.options import option
from firth.core.strings import offsets_of
from firth.nn.model import NeuralModel
from firth.text.sequences import Sequences
from firth.text.units import Units
from firth.text.vocabulary import hiding_all_words
from firth.vectors.search import unit

_HELD_OUT = 0.3
_SEGMENTS_A_DOCUMENT = 100
_MOST_UNITS = 5000  # rarer ones are mostly topic


class Siamese(Verifier, NeuralModel):
    """A shared CNN or LSTM, whose likeness of two texts is weighed beside Cosine Delta's."""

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

    _cohort = cast(np.ndarray | None, None)  # the vector of each document in the reference

    def describe(self) -> Facts:
        return super().describe() | self._network_facts()

    @property
    def _method_names(self) -> list[str]:
        distances = [] if self._cohort is None else [f"distance on {view}" for view in FEATURES]
        return [f"siamese {self.network}", *distances]

    @property
    def _view_names(self) -> list[str]:
        return chosen(self.view, UNITS, "view")

    def _check_options(self) -> None:
        super()._check_options()
        chosen(self.view, UNITS, "view")

    def _build(self) -> Any:
        from firth.authorship.verification import pairing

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
        from firth.authorship.verification import pairing

        training, tested = _split(corpus, self.seed)
        segments, owners = self._segments(training.texts, _SEGMENTS_A_DOCUMENT)
        with hiding_all_words():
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
        self._cohort = self._vectors(corpus.originals()[1], _SEGMENTS_A_DOCUMENT)
        return tested, resolved

    def _scores(self, pairs: Sequence[Pair]) -> np.ndarray:
        """The network's likeness of the two sides, and Cosine Delta's, beside other authors'."""
        texts = {id(text): text for pair in pairs for text in (*pair.known, pair.questioned)}
        means = dict(zip(texts, self._vectors(list(texts.values())), strict=True))
        sides = np.array(
            [[np.mean([means[id(t)] for t in p.known], 0), means[id(p.questioned)]] for p in pairs]
        )
        if self._cohort is None:  # a model of the first release
            return -np.abs(sides[:, 0] - sides[:, 1]).sum(axis=1)[None]
        reference, scores = self._reference, []
        frame_of = lru_cache(8)(lambda kept: reference.frame(np.frombuffer(kept, bool)))
        for pair, vectors, (known, questioned) in zip(
            pairs, sides, reference.profiles_of(pairs), strict=True
        ):
            frame = frame_of(reference.apart_from(pair.fingerprints).tobytes())
            others = self._cohort[frame.members]
            own = z_score(*(unit(x - others.mean(axis=0)) for x in (vectors, others)))
            points = np.array([frame.centre(known), frame.centre(questioned[None])])
            scores.append([own, *frame.distances(points)])
        return np.array(scores).T

    def _vectors(self, texts: Sequence[Words], most: int | None = None) -> np.ndarray:
        """The mean of each one's segments."""
        from firth.authorship.verification import pairing

        segments, owners = self._segments(texts, most)
        with self._scoring() as network:
            vectors = pairing.encoded(network, self._read(segments))
        bounds = offsets_of(np.bincount(owners))
        return Runs(bounds[:-1], bounds[1:]).means(vectors)

    def _segments(
        self, texts: Sequence[Words], most: int | None = None
    ) -> tuple[list[str], np.ndarray]:
        """Cut texts into segments, and number the text that each is from."""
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
        return super()._state() | {"units": units, "cohort": self._cohort} | self._network_state()

    def _restore(self, state: State) -> None:
        self._cohort = state.get("cohort")
        super()._restore(state)
        if self._cohort is not None:
            width = self.hidden * len(self._view_names)
            checked(self._cohort, np.float64, len(self._reference.fingerprints), width)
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
    if len(able := np.flatnonzero(works >= 2)) >= 4:
        count = max(min(3, len(able) // 2), round(_HELD_OUT * len(able)))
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
