"""Gathering the evidence behind an attribution."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from firth.authorship.attribution.attributor import Attributor, Scores
from firth.authorship.attribution.known import AUTHORS_DRAWN
from firth.authorship.attribution.open_set import MEASURES
from firth.authorship.common import case
from firth.authorship.common.case import QUESTIONED, Case, chance
from firth.authorship.common.concordance import Concordance
from firth.authorship.common.documents import NONE, Doubts, words_of
from firth.authorship.common.segments import Words
from firth.authorship.common.views import Sample
from firth.core import progress
from firth.core.errors import FirthError, flag, listing
from firth.core.model import Facts
from firth.data.readers.manuscripts import Document

_Weights = list[tuple[str, np.ndarray]]  # each view that counted, with the weights of its features

_COMMON = 300  # words; the rates of rarer ones say more of topic
_AUTHORS_RATED = 6
# An author is named only if an unknown one is at most this probable. If that probability is
# calibrated, no more than 13% of outsiders' texts pass, however alike the authors are.
_MOST_OUTSIDE = 0.35
_WORDS_OF_CONFIDENCE = {0.95: "very probably", 0.8: "probably"}


def attribution_cases(
    model: Attributor,
    documents: Sequence[Document],
    scored: Scores,
    doubts: Sequence[Doubts],
    contrast: Sequence[object] = (),
) -> list[Case]:
    evidence, cases = _Evidence(model._as_trained(), scored, _authors(model, contrast)), []
    with progress.task("evidence", len(documents), "texts") as advance, progress.listening(None):
        for index, document in enumerate(documents):
            cases.append(evidence.case(index, document, doubts[index]))
            advance(1)
    return cases


def _authors(model: Attributor, contrast: Sequence[object]) -> list[int]:
    """Names are matched in any case, if they must be."""
    names = [contrast] if isinstance(contrast, str) else list(map(str, contrast))
    numbers = {name.casefold(): i for i, name in enumerate(model._names)}
    numbers |= {name: i for i, name in enumerate(model._names)}
    authors = [numbers.get(name, numbers.get(name.casefold(), -1)) for name in names]
    if names and (-1 in authors or len(authors) != 2 or authors[0] == authors[1]):
        raise FirthError(
            f"{flag('contrast')} takes two of {listing(model._names, 20)}; got {listing(names)}."
        )
    return authors


def is_none(model: Attributor, scored: Scores, index: int) -> bool:
    return bool(
        scored.evidence[index] and scored.probabilities[index].argmax() == len(model._names)
    )


def own_error_rate(model: Attributor, scored: Scores, index: int) -> float | None:
    """Return the error rate of the choice among known authors; or for none of these, of that."""
    if (measured := model._measured_at(scored.words[index])) is None:
        return None
    return measured["open_error_rate" if is_none(model, scored, index) else "error_rate"]


class Verdict(NamedTuple):
    text: str
    firm: bool  # whether it gives the likeliest as its answer


def verdict(model: Attributor, scored: Scores, index: int, doubts: Doubts) -> Verdict:
    """Put a result in words, no surer than the held-out trials of this length allow."""
    if not scored.evidence[index]:
        said = "Nothing can be said: the text has no word that the known texts often use."
        return Verdict(said, False)
    names, probabilities = [*model._names, NONE], scored.probabilities[index]
    first, second = np.argsort(-probabilities, kind="stable")[:2]
    best, next_best = (f"{names[i]} ({chance(probabilities[i])})" for i in (first, second))
    rate = own_error_rate(model, scored, index)
    sure = min(probabilities[first], 0 if doubts or rate is None else 1 - rate / 2)
    adverb = next((words for least, words in _WORDS_OF_CONFIDENCE.items() if sure >= least), None)
    if adverb is None:
        return Verdict(f"No firm answer. The likeliest is {best}, and then {next_best}.", False)
    if first == len(names) - 1:
        odds = chance(probabilities[first])
        return Verdict(f"The text is {adverb} by none of the known authors ({odds}).", True)
    if len(probabilities) == len(names):
        return Verdict(f"The text is {adverb} by {best}.", True)
    if scored.outside[index] > _MOST_OUTSIDE:
        said = "No firm answer: the text may be by someone else."
        return Verdict(f"{said} Of the known authors, the likeliest is {best}.", False)
    if sure * (1 - scored.outside[index]) < max(_WORDS_OF_CONFIDENCE):
        adverb = "probably"
    odds = chance(probabilities[first])
    return Verdict(f"The text is {adverb} by {names[first]} ({odds} among the known).", True)


class _Evidence:
    """What several cases share is worked out once."""

    def __init__(self, model: Attributor, scored: Scores, contrast: list[int]) -> None:
        self.contrast = contrast
        self.model, self.scored, self.count = model, scored, len(model._labels.values)
        self.open = scored.probabilities.shape[1] > self.count
        self.names = [*model._names, NONE] if self.open else model._names
        manifest = model._manifest
        self.files = [
            case.file_record(name, self.names[author], sha256)
            for name, author, sha256 in zip(
                manifest.names, manifest.authors, manifest.hashes, strict=True
            )
        ]
        self._concordances: dict[int, Concordance] = {}

    def case(self, index: int, document: Document, doubts: Doubts) -> Case:
        model, text, probabilities = (
            self.model,
            words_of(document),
            self.scored.probabilities[index],
        )
        ranked = np.argsort(-probabilities[: self.count], kind="stable").tolist()
        known, measured = self.scored.evidence[index], model._measured_at(len(text))
        sample = model._sample([text.cut(model.segment)])[0]
        stretches = case.windows(text, model.segment) if known else []
        rolling = model._score(
            [Words(stretch.text) for stretch in stretches], self.open
        ).probabilities
        none = is_none(model, self.scored, index)
        methods = self._measures(index) if none else self._methods(index, ranked[0], measured)
        ranked = list(dict.fromkeys(self.contrast + ranked))
        contrast = [self.names[author] for author in ranked[:2]]
        if none and not self.contrast:
            pulls, contrast = self._departures(sample), [NONE, "the known authors"]
        else:
            pulls = self._pulls(text, sample, ranked) if known else []
        said, overlap = verdict(model, self.scored, index, doubts), model._overlap
        return Case(
            name=document.name,
            words=len(text),
            verdict=said.text,
            firm=said.firm,
            label=[*model._labels.values, None][probabilities.argmax()] if known else None,
            probability=float(probabilities.max()),
            probabilities=dict(zip(self.names, probabilities.tolist(), strict=True)),
            warnings=[*doubts.values(), *model._warnings],
            measured=measured,
            methods=list(methods) if known else [],
            features=self._features(text, pulls, ranked) if known else [],
            rolling=case.rolled(stretches, self.names, rolling),
            tree=self._tree(document, sample, ranked[:AUTHORS_DRAWN]) if known else None,
            **case.passages(text, overlap.matches(text.text) if overlap else None, self.files),
            files=[case.file_record(document.name, QUESTIONED, document.sha256), *self.files],
            settings={"model": model.kind, **model._trained, "open": self.open},
            evidence=bool(known),
            none_of_these=none,
            contrast=contrast if known else [],
        )

    def _methods(self, index: int, best: int, measured: Facts | None) -> Iterator[Facts]:
        for i, method in enumerate(self.model._methods):
            choice = int(self.scored.votes[i, index].argmax())
            yield {
                "name": str(method),
                "share": float(self.model._calibrator.shares[i]),
                "choice": self.names[choice],
                "agrees": choice == best,
                "error_rate": measured and measured["methods"][i],
            }

    def _measures(self, index: int) -> Iterator[Facts]:
        """What the open set goes by, in the form of methods."""
        shares = self.model._open_set.calibrator.shares.tolist()
        for name, share, vote in zip(MEASURES, shares, self.scored.novelty[:, index], strict=True):
            choice = NONE if vote > 0 else "a known author"
            yield {
                "name": name,
                "share": share,
                "choice": choice,
                "agrees": bool(vote > 0),
                "error_rate": None,
            }

    def _departures(self, sample: Sample) -> _Weights:
        """How far each frequent word's rate is from that of the author who is nearest in it."""
        known = self.model._open_set.centroids["frequent"]
        z = known.z_scores(sample.rates("frequent", len(known.mean)).to_dense().mean(axis=0))
        gaps = np.abs(z - known.points).min(axis=0)[:_COMMON]
        return [("frequent", gaps)]

    def _pulls(self, text: Words, sample: Sample, ranked: list[int]) -> _Weights:
        """Pulls toward the first author from the second, beside a text halfway between them."""
        model, calibrator, pulls = self.model, self.model._calibrator, []
        for method, share, spreads in zip(
            model._methods, calibrator.shares, calibrator.spreads, strict=True
        ):
            toward = np.zeros(self.count)
            toward[ranked[:2]] = np.array([1, -1]) / spreads[ranked[:2]]
            counts = model._known.authors.get(method.view)
            usual = np.array([counts.rates(author) for author in ranked[:2]] if counts else [])
            if share and (own := method.pulls(sample, toward, usual)) is not None:
                slope = calibrator.slopes[calibrator.bin_of(len(text))]
                pulls.append((method.view, own * share * slope))
        if not pulls:  # only networks, which cannot say
            known = model._open_set.centroids["frequent"]
            rates = sample.rates("frequent", len(known.mean)).to_dense().mean(axis=0)
            first, second = known.points[ranked[:2]]
            weights = (known.z_scores(rates) - (first + second) / 2) * (first - second)
            pulls.append(("frequent", weights))
        return pulls

    def _features(self, text: Words, weights: _Weights, ranked: list[int]) -> list[Facts]:
        model, quoted = self.model, ranked[:2] if self.model._texts else []
        at_hand = [text.text, *(own for author in quoted for own in self._texts_by(author))]
        names = {view: model._views.names(view, at_hand) for view in dict(weights)}
        pulls = [
            case.Pulls(view, names[view], own, self._rates(view, ranked[:_AUTHORS_RATED]))
            for view, own in weights
        ]
        texts = {QUESTIONED: Concordance([text.text], model._views.mask)}
        return case.deciding_features(
            pulls, texts | {self.names[author]: self._concordance(author) for author in quoted}
        )

    def _rates(self, view: str, authors: list[int]) -> dict[str, np.ndarray]:
        counts = self.model._known.authors[view]
        return {self.names[author]: 1000 * counts.rates(author) for author in authors}

    def _tree(self, document: Document, sample: Sample, authors: list[int]) -> Facts | None:
        known, width = self.model._known, self.model._views.width("frequent")
        by = self.model._manifest.authors[known.drawn]
        rows = [i for author in authors for i in np.flatnonzero(by == author).tolist()]
        own = sample.rates("frequent", width).to_dense().mean(axis=0)
        leaves = [(self.files[i]["name"], self.files[i]["author"]) for i in known.drawn[rows]]
        rates = np.array([own, *map(known.documents.rates, rows)])
        return case.tree([(document.name, QUESTIONED), *leaves], rates)

    def _texts_by(self, author: int) -> list[str]:
        own = np.flatnonzero(self.model._manifest.authors == author)
        return self.model._texts.take(own) if self.model._texts else []

    def _concordance(self, author: int) -> Concordance:
        if author not in self._concordances:
            self._concordances[author] = Concordance(self._texts_by(author), self.model._views.mask)
        return self._concordances[author]
