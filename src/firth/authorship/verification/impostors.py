"""Verification by calibrated distances and General Impostors."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

import numpy as np

from firth.authorship.verification.pairs import Pair, TrialSet
from firth.authorship.verification.reference import FEATURES, LEAST_OTHERS, Frame
from firth.authorship.verification.verifier import Verifier
from firth.core.model import Facts
from firth.core.modelfile import State, checked
from firth.core.options import option
from firth.core.parallel import one_blas_thread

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

    def _learn(self, corpus: TrialSet) -> tuple[TrialSet, Facts]:
        # Drawn once and saved, so that a pair always gets the same answer.
        random, width = np.random.default_rng(self.seed), sum(self._reference.widths)
        self._subsets = (random.random((width, _ROUNDS)) < 0.5).astype(np.float32)
        self._draws = random.random((_NEAREST, _ROUNDS), np.float32)
        return corpus, {}  # the reference leaves out each trial's own documents

    def _scores(self, pairs: Sequence[Pair]) -> np.ndarray:
        reference, scores = self._reference, []
        frame_of = lru_cache(4)(lambda kept: reference.frame(np.frombuffer(kept, bool)))
        for pair, (known, questioned) in zip(pairs, reference.profiles_of(pairs), strict=True):
            kept = reference.apart_from(pair.fingerprints)
            if not reference.holds(pair.fingerprints[:-1]).any():
                # The known author may be here under other documents, and must not be an impostor.
                own = reference.nearest_author(frame_of(kept.tobytes()), known)
                if (rest := kept & ~own).sum() >= LEAST_OTHERS:
                    compared = self._compare(
                        frame_of(rest.tobytes()), reference.profiles[own], known
                    )
                    alike = self._calibrator.blend(
                        np.reshape(compared, (-1, 1, 1)), self._calibrator.lengths[-1:]
                    )
                    kept = rest if alike > 0 else kept
            scores.append(self._compare(frame_of(kept.tobytes()), known, questioned[None]))
        return np.array(scores).T

    def _compare(self, frame: Frame, left: np.ndarray, right: np.ndarray) -> list[float]:
        """Each method's score for two sides, given as the profiles of their documents."""
        points = np.array([frame.centre(left), frame.centre(right)])
        scores: list[float] = []
        if self.method != "impostors":
            scores += frame.distances(points)
        if self.method != "distance":
            scores.append(
                sum(self._wins(a, b, frame.cohort) for a, b in (points, points[::-1])) / 2
            )
        return scores

    def _wins(self, text: np.ndarray, candidate: np.ndarray, others: np.ndarray) -> float:
        """General Impostors: how often, on half the features, the candidate beats those drawn."""
        nearest = np.argsort(-np.einsum("of,f->o", others, text), kind="stable")[:_NEAREST]
        impostors, subsets = np.vstack([candidate, others[nearest]]), self._subsets
        with one_blas_thread():
            likeness = (impostors * text) @ subsets / np.sqrt(impostors**2 @ subsets + 1e-12)
        drawn = np.argsort(self._draws[: len(nearest)], axis=0)[:_DRAWN]
        return float((likeness[0] > np.take_along_axis(likeness[1:], drawn, 0).max(axis=0)).mean())

    def _state(self) -> State:
        return super()._state() | {"halves": np.packbits(self._subsets > 0, 1), "lots": self._draws}

    def _restore(self, state: State) -> None:
        super()._restore(state)
        subsets = checked(state["halves"], np.uint8, sum(self._reference.widths), -(-_ROUNDS // 8))
        self._subsets = np.unpackbits(subsets, 1, _ROUNDS).astype(np.float32)
        self._draws = checked(state["lots"], np.float32, _NEAREST, _ROUNDS)
