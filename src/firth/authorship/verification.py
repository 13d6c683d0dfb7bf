"""Verification by calibrated distances and General Impostors."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from firth.authorship.pairs import Casebook, Pair
from firth.authorship.reference import FEATURES
from firth.authorship.verifier import Verifier
from firth.core.modelfile import State, checked
from firth.core.options import option

_ROUNDS = 100
_NEAREST, _DRAWN = 40, 10  # each round's impostors are drawn from those nearest to the text


class Verification(Verifier):
    """Says whether one author wrote two texts, beside how alike other authors' texts are."""

    kind = "verification"

    method: Literal["auto", "distance", "impostors"] = option(
        "auto", "Cosine Delta in two views, General Impostors, or a blend of the three."
    )

    @property
    def _method_names(self) -> list[str]:
        distances = [f"distance on {view}" for view in FEATURES] * (self.method != "impostors")
        return distances + ["impostors"] * (self.method != "distance")

    def _learn(self, book: Casebook) -> tuple[Casebook, dict[str, Any]]:
        # Drawn once and saved, so that a pair always gets the same answer.
        random, width = np.random.default_rng(self.seed), sum(self._reference.widths)
        self._halves = random.random((width, _ROUNDS)) < 0.5
        self._lots = random.random((_NEAREST, _ROUNDS), np.float32)
        return book, {}  # the reference leaves out each trial's own documents

    def _scores(self, pairs: Sequence[Pair]) -> np.ndarray:
        reference, scores, last = self._reference, [], None
        halves, profiles = self._halves.astype(np.float32), reference.profiles_of(pairs)
        for pair, (known, questioned) in zip(pairs, profiles, strict=True):
            kept = reference.apart_from(pair.prints)
            if last is None or (kept != last).any():
                frame, last = reference.frame(kept), kept
                others = frame.place(reference.profiles[frame.members])
            points = np.array(
                [frame.unit(frame.place(known).mean(axis=0)), frame.place(questioned)]
            )
            found = []
            if self.method != "impostors":
                views = zip(
                    np.split(points, frame.cuts, 1), np.split(others, frame.cuts, 1), strict=True
                )
                found += [_standing(*view) for view in views]
            if self.method != "distance":
                wins = [self._wins(a, b, others, halves) for a, b in (points, points[::-1])]
                found.append(float(np.mean(wins)))
            scores.append(found)
        return np.array(scores).T

    def _wins(
        self, text: np.ndarray, candidate: np.ndarray, others: np.ndarray, halves: np.ndarray
    ) -> float:
        """General Impostors: how often, on half the features, the candidate beats all those drawn."""
        nearest = np.argsort(-np.einsum("of,f->o", others, text), kind="stable")[:_NEAREST]
        rivals = np.vstack([candidate, others[nearest]])
        likeness = (rivals * text) @ halves / np.sqrt(rivals**2 @ halves + 1e-12)
        drawn = np.argsort(self._lots[: len(nearest)], axis=0)[:_DRAWN]
        return float((likeness[0] > np.take_along_axis(likeness[1:], drawn, 0).max(axis=0)).mean())

    def _state(self) -> State:
        return super()._state() | {"halves": np.packbits(self._halves, 1), "lots": self._lots}

    def _restore(self, state: State) -> None:
        super()._restore(state)
        halves = checked(state["halves"], np.uint8, sum(self._reference.widths), -(-_ROUNDS // 8))
        self._halves = np.unpackbits(halves, 1, _ROUNDS).astype(bool)
        self._lots = checked(state["lots"], np.float32, _NEAREST, _ROUNDS)


def _standing(points: np.ndarray, others: np.ndarray) -> float:
    """The cosine of two points, in standard deviations of each one's cosines with the others."""
    usual = np.einsum("pf,of->po", points, others)
    # A few others, all alike, would make any cosine look extraordinary.
    deviations = np.sqrt(usual.var(axis=1) + 0.01 / len(others))
    return float(((np.einsum("f,f->", *points) - usual.mean(axis=1)) / deviations).mean())
