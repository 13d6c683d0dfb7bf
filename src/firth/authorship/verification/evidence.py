"""Gathering the evidence behind a verification, or what little there is with no calibration."""

from collections.abc import Sequence

import numpy as np

from firth.authorship.common import case
from firth.authorship.common.case import QUESTIONED, Case
from firth.authorship.common.centroids import floored
from firth.authorship.common.concordance import Concordance
from firth.authorship.common.documents import Doubts, words_of
from firth.authorship.common.overlap import Overlap
from firth.authorship.common.segments import Words, spread
from firth.authorship.common.views import Views, plain, pooled
from firth.authorship.verification.pair_scorer import (
    DIFFERENT,
    SAME,
    UNSURE,
    PairScorer,
    Verdicts,
    doubts_about_pair,
    pair_of,
)
from firth.authorship.verification.pairs import Pair
from firth.authorship.verification.reference import FEATURES, SEGMENT
from firth.core.errors import flag
from firth.core.model import Facts
from firth.data.readers.problems import Problem
from firth.text.sequences import rows_of_tokens

KNOWN, OTHERS = "known author", "other authors"

_STRENGTHS = {1000: "strong", 100: "moderately strong", 10: "moderate", 1: "weak"}
_LEAVES = 12  # of each side


def verification_cases(
    model: PairScorer, problems: Sequence[Problem], verdicts: Verdicts, doubts: Sequence[Doubts]
) -> list[Case]:
    return [_case(model._as_trained(), p, verdicts, i, doubts[i]) for i, p in enumerate(problems)]


def no_calibration() -> str:
    return (
        f"There is nothing to calibrate on, so there is no probability. Give {flag('impostors')}, "
        f"a folder of other authors' texts of the same kind, or {flag('model')}."
    )


def verdict(label: str, ratio: float) -> str:
    if label == UNSURE:
        return (
            f"Cannot tell: there is too little evidence either way (likelihood ratio {ratio:.2g})."
        )
    times = max(ratio, 1 / ratio)
    strength = next(words for least, words in _STRENGTHS.items() if times >= least)
    if label == SAME:
        claim, other = "the same author", "the known author wrote the text than if another did"
    else:
        claim, other = "a different author", "another wrote the text than if the known author did"
    return (
        f"There is {strength} support for {claim}: the evidence is "
        f"{times:,.{int(times < 10)}f} times likelier if {other}."
    )


def _case(
    model: PairScorer, problem: Problem, verdicts: Verdicts, index: int, doubts: Doubts
) -> Case:
    pair, words, manifest = pair_of(problem), int(verdicts.words[index]), model._reference.manifest
    same, ratio = float(verdicts.probabilities[index]), float(verdicts.ratios[index])
    stretches = case.windows(pair.questioned, SEGMENT) if words else []
    parts = [pair._replace(questioned=Words(stretch.text)) for stretch in stretches]
    rolling = model._verdicts(
        model._all_scores(parts), np.array([p.words for p in parts])
    ).probabilities
    votes = model._calibrator.votes(verdicts.scores[:, [index], None], np.array([words]))[:, 0, 0]
    measured = model._measured_at(words)
    methods = [
        {
            "name": name,
            "share": float(model._calibrator.shares[i]),
            "choice": SAME if votes[i] > 0 else DIFFERENT,
            "agrees": bool(votes[i] > 0) == (ratio > 1),
            "error_rate": measured and measured["methods"][i],
            "score": float(verdicts.scores[i, index]),
        }
        for i, name in enumerate(model._method_names)
    ]
    others = [
        case.file_record(n, OTHERS, h) for n, h in zip(manifest.names, manifest.hashes, strict=True)
    ]
    return Case(
        verdict=verdict(verdicts.labels[index], ratio),
        label=verdicts.labels[index],
        probability=same,
        probabilities={SAME: same, DIFFERENT: 1 - same},
        warnings=[*doubts.values(), *model._warnings],
        measured=measured,
        methods=methods if words else [],
        rolling=case.rolled(stretches, [SAME, DIFFERENT], np.column_stack([rolling, 1 - rolling])),
        settings={"model": model.kind, **model._trained},
        firm=verdicts.labels[index] != UNSURE,
        likelihood_ratio=ratio,
        calibration=model._basis,
        evidence=bool(words),
        contrast=[SAME, DIFFERENT] if words else [],
        **(_likeness(model, problem, pair) if words else {"features": [], "tree": None}),
        **_plain_facts(problem, pair, others),
    )


def _likeness(model: PairScorer, problem: Problem, pair: Pair) -> Facts:
    """Each feature's part in the cosines of the two sides, and a tree with the nearest others."""
    reference = model._reference
    frame = reference.frame(reference.apart_from(pair.fingerprints))
    ((known, questioned),) = reference.profiles_of([pair])
    point = frame.place(questioned)
    terms = np.split(frame.centre(known) * point, frame.cuts)
    means = np.split(reference.rates[frame.members].mean(axis=0, dtype=float), frame.cuts)
    pulls = [
        case.Pulls(view, reference.views.names(view, _texts(pair)), weights, {OTHERS: rates})
        for view, weights, rates in zip(FEATURES, terms, means, strict=True)
    ]
    features = case.deciding_features(pulls, _sources(pair, reference.views))
    cosines = frame.cohort @ point
    nearest, drawn = frame.members[np.argsort(-cosines)[:_LEAVES]], spread(len(known), _LEAVES)
    names = _known_names(problem)
    leaves = [(problem.questioned.name, QUESTIONED), *((names[i], KNOWN) for i in drawn)]
    leaves += [(reference.manifest.names[i], OTHERS) for i in nearest]
    profiles = np.vstack([questioned, known[drawn], reference.profiles[nearest]])
    return {"features": features, "tree": case.tree(leaves, profiles)}


class Uncalibrated:
    """Burrows' Delta between two sides, with only their own segments to say what is usual."""

    def __init__(self, problem: Problem, seed: int) -> None:
        self._problem, self._pair = problem, pair_of(problem)
        self.doubts = doubts_about_pair(problem, self._pair)
        self.verdict, self.distance = "Cannot tell, with nothing to calibrate on.", None
        if not self._pair.words:
            return
        size = min(SEGMENT, max(self._pair.words // 2, 10))
        cuts = [text.cut(size) for text in (*self._pair.known, self._pair.questioned)]
        segments, bounds = [s for cut in cuts for s in cut], np.cumsum([0, *map(len, cuts)])
        self._views, sample = Views.fit(["frequent"], segments, rows_of_tokens(bounds), seed)
        rates = sample.rates("frequent", FEATURES["frequent"])
        points = pooled(rates, bounds[:-1], bounds[1:]) / floored(rates.to_dense().std(axis=0), 0.5)
        self._points, known = np.roll(points, 1, axis=0), points[:-1]
        self._gaps = np.abs(known.mean(axis=0) - points[-1])
        self.distance = float(self._gaps.mean())
        self.verdict += f" Burrows' Delta from the known text is {self.distance:.2f}."
        if len(known) > 1:
            within = np.abs(known - (known.sum(axis=0) - known) / (len(known) - 1)).mean(axis=1)
            self.verdict += (
                f" From each known document to the rest, it is {within.min():.2f} to "
                f"{within.max():.2f}; shorter texts lie further off."
            )

    def case(self) -> Case:
        problem, features, tree = self._problem, [], None
        if self.distance is not None:
            names = self._views.names("frequent", _texts(self._pair))
            pulls = [case.Pulls("frequent", names, -self._gaps, {})]
            features = case.deciding_features(pulls, _sources(self._pair, self._views))
            drawn, names = spread(len(self._pair.known), 3 * _LEAVES), _known_names(problem)
            leaves = [(problem.questioned.name, QUESTIONED), *((names[i], KNOWN) for i in drawn)]
            tree = case.tree(leaves, self._points[[0, *drawn + 1]])
        return Case(
            verdict=self.verdict,
            label=UNSURE,
            probability=None,
            probabilities={},
            warnings=[no_calibration(), *self.doubts.values()],
            measured=None,
            methods=[],
            features=features,
            rolling=[],
            tree=tree,
            settings={"model": "none"},
            calibration="nothing",
            **_plain_facts(problem, self._pair, []),
        )


def _known_names(problem: Problem) -> list[str]:
    return [document.name for document in problem.known if len(words_of(document))]


def _texts(pair: Pair) -> list[str]:
    return [text.text for text in (pair.questioned, *pair.known)]


def _sources(pair: Pair, views: Views) -> dict[str, Concordance]:
    questioned, *known = _texts(pair)
    return {
        QUESTIONED: Concordance([questioned], views.mask),
        KNOWN: Concordance(known, views.mask),
    }


def _plain_facts(problem: Problem, pair: Pair, others: list[Facts]) -> Facts:
    """Gather the parts of a case that need no model."""
    text, questioned = pair.questioned, problem.questioned
    known = [case.file_record(d.name, KNOWN, d.sha256) for d in problem.known]
    matches = Overlap([plain(document.text) for document in problem.known]).matches(text.text)
    own = {document.sha256 for document in problem.known}
    files = [*known, *(record for record in others if record["sha256"] not in own)]
    return {
        "name": questioned.name,
        "words": len(text),
        "files": [case.file_record(questioned.name, QUESTIONED, questioned.sha256), *files],
        **case.passages(text, matches, known),
    }
