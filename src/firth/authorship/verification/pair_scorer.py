"""Training and calibrating a verifier. A subclass only scores pairs."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from firth.authorship.common.calibrator import Calibrator, Trials, balanced, error_rate
from firth.authorship.common.documents import (
    FOREIGN,
    Doubts,
    doubts_about,
    note_read,
    warn_of,
    with_authors,
    words_of,
)
from firth.authorship.common.overlap import Overlap, doubts_of_copying
from firth.authorship.common.views import plain
from firth.authorship.verification.pairs import Pair, TrialSet, as_problems, is_pair
from firth.authorship.verification.reference import Reference
from firth.core import progress
from firth.core.errors import counted, warn
from firth.core.model import Facts, Model
from firth.core.modelfile import State, checked, require
from firth.core.options import option
from firth.data.readers.problems import Problem, holds_problems
from firth.data.readers.texts import as_dataset, as_rows
from firth.data.types import Source, Values
from firth.metrics.scores import precision_recall_f1
from firth.metrics.verification import NO_ANSWER, pan_scores

SAME, DIFFERENT, UNSURE = "same", "different", "cannot tell"

_SHORTEST = 40  # words, in the shortest bin
_HALVES_RATIO = 10  # the most that trials on parts of one document can show
_FEW_AUTHORS = 6
_BATCH = 256


class Verdicts(NamedTuple):
    ratios: np.ndarray  # how many times likelier the evidence is with one author than with two
    labels: list[str]
    scores: np.ndarray  # methods by pairs
    words: np.ndarray

    @property
    def probabilities(self) -> np.ndarray:
        """The probability that each pair has one author, from even odds."""
        return self.ratios / (1 + self.ratios)

    @property
    def values(self) -> np.ndarray:
        """The answers as PAN takes them, with 0.5 for "cannot tell"."""
        return np.where([label == UNSURE for label in self.labels], NO_ANSWER, self.probabilities)


class PairScorer(Model):
    min_ratio: float = option(
        1.5, "Answer cannot tell unless the likelihood ratio is this far from 1.", least=1
    )

    def fit(
        self, pairs: Source, labels: Values | None = None, *, groups: Values | None = None
    ) -> Self:
        """Train on pairs and whether each has one author; or on texts and their authors.

        A pair is the known text, or a list of them, and the questioned one. A path may hold
        PAN problems with their truth, or texts in any layout that names their authors.
        """
        self._begin_fit()
        files = as_dataset(pairs)
        rows: Any = files or as_rows(pairs, "pairs")
        if any(map(holds_problems, files.paths)) if files else any(map(is_pair, rows)):
            corpus = TrialSet.of_problems(as_problems(rows, labels, truth=True))
        else:
            note_read(documents := with_authors(rows, labels, groups), "document")
            corpus = TrialSet.of_authors(documents, self.seed)
        self._reference = Reference.fit(*corpus.originals(), self.seed)
        tested, resolved = self._learn(corpus)
        self._calibrate(tested)
        for message in self._warnings:
            warn(message)
        return self._end_fit(**resolved)

    def describe(self) -> Facts:
        facts, shares = super().describe(), self._calibrator.shares.tolist()
        return facts | {
            "calibration": self._basis,
            "methods": dict(zip(self._as_trained()._method_names, shares, strict=True)),
            "held_out_scores": self.held_out_,
            "error_rates": [{k: m[k] for k in ("words", "error_rate")} for m in self._measured],
        }

    @property
    @abstractmethod
    def _method_names(self) -> list[str]: ...

    @abstractmethod
    def _learn(self, corpus: TrialSet) -> tuple[TrialSet, Facts]:
        """Train. Return trials that can judge it fairly, and the options that were chosen."""

    @abstractmethod
    def _scores(self, pairs: Sequence[Pair]) -> np.ndarray:
        """Methods by pairs, higher for one author. Both sides of each pair have words."""

    def _calibrate(self, corpus: TrialSet) -> None:
        pairs, same = (
            list(map(corpus.pair, corpus.trials)),
            np.array([t.same for t in corpus.trials]),
        )
        works = corpus.works[[trial.questioned for trial in corpus.trials]]
        counts = [len(np.unique(works[same == side])) for side in (False, True)]
        documents = min(len(set(works)), 2 * min(counts))  # the rarer kind limits what is known
        usual = float(np.median([pair.words for pair in pairs]))
        lengths = [round(usual / 2**n) for n in range(12, 0, -1) if usual / 2**n >= _SHORTEST]
        weights, trusted, bins = balanced(same.astype(int), works), np.ones(len(same), bool), []
        # Shorter trials are scored in one call with their pair's others, which share its frame.
        every = [part for pair in pairs for part in (*map(pair.cut, lengths), pair)]
        scores = self._all_scores(every).reshape(-1, len(pairs), len(lengths) + 1)
        for i, words in enumerate([*lengths, usual]):
            at_length = scores[:, :, i : i + 1]
            bins.append(Trials(at_length, same.astype(int), weights, trusted, words, documents))
        self._calibrator = Calibrator.fit(bins, len(bins) - 1)
        # If none of n trials of a kind went wrong, the next still may, about one time in n + 1.
        self._bounds = np.log(
            np.minimum(counts[::-1], np.inf if corpus.whole else _HALVES_RATIO - 1) + 1.0
        )
        self._measured, self.held_out_ = [], None
        for trials in bins if corpus.whole else ():
            verdicts = self._verdicts(trials.scores[..., 0], np.full(len(same), trials.words))
            self._measured.append(self._measure(trials, verdicts))
            self.held_out_ = figures_of(same, verdicts.values)
        parts = "" if corpus.whole else ", with parts of one document for a pair by one author"
        self._basis = (
            f"{counted(int(same.sum()), 'same-author pair')} and "
            f"{counted(int((~same).sum()), 'different-author pair')} from {corpus.basis}{parts}"
        )
        self._warnings = _weaknesses(corpus, len(np.unique(self._reference.manifest.authors)))

    def _measure(self, trials: Trials, verdicts: Verdicts) -> Facts:
        answers = np.where(verdicts.values == NO_ANSWER, trials.truth, verdicts.ratios > 1)
        votes = self._calibrator.votes(trials.scores, verdicts.words)[..., 0] > 0
        return error_rate(trials, answers) | {
            "unanswered": float(np.average(verdicts.values == NO_ANSWER, weights=trials.weights)),
            "methods": [error_rate(trials, vote)["error_rate"] for vote in votes],
        }

    def _measured_at(self, words: int) -> Facts | None:
        return self._measured[self._calibrator.bin_of(words)] if self._measured and words else None

    def _all_scores(self, pairs: Sequence[Pair]) -> np.ndarray:
        scores = np.zeros((len(self._method_names), len(pairs)))
        filled = [i for i, pair in enumerate(pairs) if pair.words]
        with progress.task("comparing", len(filled), "pairs") as advance, progress.listening(None):
            for batch in (filled[at : at + _BATCH] for at in range(0, len(filled), _BATCH)):
                scores[:, batch] = self._scores([pairs[i] for i in batch])
                advance(len(batch))
        return scores

    def _verdicts(self, scores: np.ndarray, words: np.ndarray) -> Verdicts:
        odds = self._calibrator.logits(scores[..., None], words)[:, 0]
        bounds = self._bounds[(odds > 0).astype(int)]
        odds, least = bounds * np.tanh(odds / bounds), np.log(self.min_ratio)
        labels = [
            UNSURE if abs(x) <= least else SAME if x > 0 else DIFFERENT for x in odds.tolist()
        ]
        return Verdicts(np.exp(odds), labels, scores, words)

    def _examine(self, problems: Sequence[Problem]) -> tuple[Verdicts, list[Doubts]]:
        """Judge problems, and warn of what makes an answer doubtful."""
        model, pairs = self._as_trained(), list(map(pair_of, problems))
        familiar = [self._reference.familiar(pair) for pair in pairs]
        doubts = list(map(doubts_about_pair, problems, pairs, familiar))
        warn_of(doubts)
        # Two texts in another language would differ from the reference alike, and seem one hand's.
        words = np.array(
            [p.words * (min(f) >= FOREIGN) for p, f in zip(pairs, familiar, strict=True)], int
        )
        return model._verdicts(model._all_scores(pairs), words), doubts

    def _state(self) -> State:
        return {
            "reference": self._reference.state(),
            "scale": vars(self._calibrator),
            "bounds": self._bounds,
            "basis": self._basis,
            "measured": self._measured,
            "held_out": self.held_out_,
            "warnings": self._warnings,
        }

    def _restore(self, state: State) -> None:
        self._reference = Reference.restore(state["reference"])
        self._calibrator = Calibrator.restore(state["scale"], len(self._method_names), 1)
        self._bounds, self._basis = checked(state["bounds"], np.float64, 2), str(state["basis"])
        self._measured, self.held_out_ = state["measured"], state["held_out"]
        self._warnings = list(state["warnings"])
        fits = len(self._measured) in (0, len(self._calibrator.lengths))
        require(fits and self._bounds.min() > 0, "its calibration does not add up")


def pair_of(problem: Problem) -> Pair:
    return Pair.of(list(map(words_of, problem.known)), words_of(problem.questioned))


def doubts_about_pair(problem: Problem, pair: Pair, familiar: Sequence[float] = (1, 1)) -> Doubts:
    """`familiar` is of the known side, and of the questioned one."""
    names, text = [document.name for document in problem.known], pair.questioned
    known = names[0] if len(names) == 1 else f"The known text ({', '.join(names[:3])})"
    of_known = doubts_about(known, sum(map(len, pair.known)), familiar[0])
    doubts = {f"known {kind}": message for kind, message in of_known.items()}
    doubts |= doubts_about(problem.questioned.name, len(text), familiar[1])
    if len(pair.known) == 1:
        doubts["lone"] = (
            "There is only one known document, so its topic and genre may pass for its author's "
            "style. A second would help."
        )
    shares = Overlap([plain(document.text) for document in problem.known]).shares(text.text)
    return doubts | doubts_of_copying(problem.questioned.name, shares, names)


def _weaknesses(corpus: TrialSet, authors: int) -> list[str]:
    warnings = []
    if not corpus.whole:
        warnings.append(
            "There were too few documents by one author to calibrate on, so parts of single ones "
            "had to serve. Those are more alike than an author's works: no error rate can be "
            "measured, and an answer of different is weaker than it looks."
        )
    if authors < _FEW_AUTHORS:
        warnings.append(
            f"Calibrated on only {counted(authors, 'author')}. The answer tells the known author "
            "from these others, and may take anyone else for either. Add more authors."
        )
    return warnings


def figures_of(same: np.ndarray, values: np.ndarray) -> Facts:
    truth, said = (
        np.column_stack([~same, same]),
        np.column_stack([values < NO_ANSWER, values > NO_ANSWER]),
    )
    return {
        "rows": len(same),
        **pan_scores(same, values),
        "unanswered": int((values == NO_ANSWER).sum()),
        "accuracy": float((truth & said).any(axis=1).mean()),
        "macro_f1": float(precision_recall_f1(truth, said)[2][(truth | said).any(axis=0)].mean()),
        "baseline": float(truth.mean(axis=0).max()),
    }
