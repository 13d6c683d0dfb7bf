"""The base of the verifiers. It owns calibration, verdicts and evaluation; a subclass scores."""

import os
from abc import abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from firth.authorship.documents import (
    FOREIGN,
    Doubts,
    doubts_about,
    warn_of,
    with_authors,
    words_of,
)
from firth.authorship.overlap import Overlap, doubts_of_copying
from firth.authorship.pairs import Casebook, Pair, as_problems, is_pair
from firth.authorship.reference import Reference
from firth.authorship.scale import Scale, Trials, balanced, error_rate
from firth.authorship.views import plain
from firth.classify.audit import fingerprints
from firth.core import progress
from firth.core.errors import counted, warn
from firth.core.model import Model
from firth.core.modelfile import State, checked, require
from firth.core.options import option
from firth.data.problems import Problem, holds_problems
from firth.data.texts import as_dataset, as_rows
from firth.metrics.scores import precision_recall_f1
from firth.metrics.verification import MEASURES, NO_ANSWER, pan_scores

if TYPE_CHECKING:
    from firth.authorship.case import Case

SAME, DIFFERENT, UNSURE = "same", "different", "cannot tell"

_SHORTEST = 40  # words, at the foot of the ladder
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
        """Of one author, from even odds."""
        return self.ratios / (1 + self.ratios)

    @property
    def values(self) -> np.ndarray:
        """As PAN takes them."""
        return np.where([label == UNSURE for label in self.labels], NO_ANSWER, self.probabilities)


class Verifier(Model):
    min_ratio: float = option(
        1.5, "Answer cannot tell unless the likelihood ratio is this far from 1.", least=1
    )

    def fit(self, pairs: Any, labels: Any = None, *, groups: Any = None) -> Self:
        """Train on pairs and whether each has one author; or on texts and their authors.

        A pair is the known text, or a list of them, and the questioned one. A path may hold
        PAN problems with their truth, or texts in any layout that names their authors.
        """
        self._begin_fit()
        files = as_dataset(pairs)
        rows: Any = files or as_rows(pairs, "pairs")
        if any(map(holds_problems, files.paths)) if files else any(map(is_pair, rows)):
            book = Casebook.of_problems(as_problems(rows, labels, truth=True))
        else:
            book = Casebook.of_authors(with_authors(rows, labels, groups), self.seed)
        self._reference = Reference.fit(*book.originals(), self.seed)
        tested, resolved = self._learn(book)
        self._calibrate(tested)
        for message in self._warnings:
            warn(message)
        return self._end_fit(**resolved)

    @property
    def classes_(self) -> np.ndarray:
        """The answers, in the order of `predict_proba`'s columns."""
        if not self._fitted:  # `hasattr` must be able to ask
            raise AttributeError("classes_ is not known until the model is trained; call fit.")
        return np.array([DIFFERENT, SAME], object)

    def predict(self, pairs: Any) -> np.ndarray:
        """For each pair: "same", "different" or "cannot tell"."""
        return np.array(self._examine(as_problems(pairs))[0].labels, object)

    def predict_proba(self, pairs: Any) -> np.ndarray:
        """From even odds. The second column over the first is the likelihood ratio."""
        probabilities = self._examine(as_problems(pairs))[0].probabilities
        return np.column_stack([1 - probabilities, probabilities])

    def score(self, pairs: Any, labels: Any = None) -> float:
        """c@1: accuracy, with part marks for "cannot tell"."""
        return self.evaluate(pairs, labels)["c_at_1"]

    def evaluate(
        self, pairs: Any, labels: Any = None, *, report: str | os.PathLike[str] | None = None
    ) -> dict[str, Any]:
        """The measures of PAN; and accuracy, for which "cannot tell" is a mistake."""
        problems = as_problems(pairs, labels, truth=True)
        verdicts, same = self._examine(problems)[0], np.array([p.same for p in problems])
        sides = [[plain(d.text) for d in (p.questioned, p.known[0])] for p in problems if p.known]
        seen = sum(np.isin(fingerprints(texts), self._reference.prints).all() for texts in sides)
        if seen:
            warn(f"Also trained on: both sides of {seen:,} of these {counted(len(same), 'pair')}.")
        figures = _figures(same, verdicts.values)
        figures |= {"trained_on": int(seen), "calibration": self._basis}
        if report is not None:
            from firth.report.pages import write_page

            answers = zip(problems, verdicts.labels, verdicts.ratios.tolist(), strict=True)
            wrong = [(p.id, a, r) for p, a, r in answers if a == (DIFFERENT if p.same else SAME)]
            wrong.sort(key=lambda row: min(row[2], 1 / row[2]))
            write_page(
                report,
                "verification.html",
                model=self.kind,
                f=figures,
                measures=MEASURES,
                wrong=wrong,
            )
        return figures

    def explain(self, known: Any, questioned: Any) -> "Case":
        """The verdict on one pair, with all the evidence for it. A `Path` stands for its files."""
        from firth.authorship.verification_case import verification_cases

        problems = as_problems([(known, questioned)])
        return verification_cases(self, problems, *self._examine(problems))[0]

    def describe(self) -> dict[str, Any]:
        facts, shares = super().describe(), self._scale.shares.tolist()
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
    def _learn(self, book: Casebook) -> tuple[Casebook, dict[str, Any]]:
        """Train. Return trials that can judge it fairly, and the options that were chosen."""

    @abstractmethod
    def _scores(self, pairs: Sequence[Pair]) -> np.ndarray:
        """Methods by pairs, higher for one author. Both sides of each pair have words."""

    def _calibrate(self, book: Casebook) -> None:
        pairs, same = list(map(book.pair, book.trials)), np.array([t.same for t in book.trials])
        works = book.works[[trial.questioned for trial in book.trials]]
        counts = [len(np.unique(works[same == side])) for side in (False, True)]
        documents = min(len(set(works)), 2 * min(counts))  # the rarer kind limits what is known
        usual = float(np.median([pair.words for pair in pairs]))
        lengths = [round(usual / 2**n) for n in range(12, 0, -1) if usual / 2**n >= _SHORTEST]
        weights, trusted, ladder = balanced(same.astype(int), works), np.ones(len(same), bool), []
        # Shorter trials are scored in one call with their pair's others, which share its frame.
        every = [part for pair in pairs for part in (*map(pair.cut, lengths), pair)]
        scores = self._all_scores(every).reshape(-1, len(pairs), len(lengths) + 1)
        for i, words in enumerate([*lengths, usual]):
            found = scores[:, :, i : i + 1]
            ladder.append(Trials(found, same.astype(int), weights, trusted, words, documents))
        self._scale = Scale.fit(ladder, len(ladder) - 1)
        # If none of n trials of a kind went wrong, the next still may, about one time in n + 1.
        self._bounds = np.log(
            np.minimum(counts[::-1], np.inf if book.whole else _HALVES_RATIO - 1) + 1.0
        )
        self._measured, self.held_out_ = [], None
        for trials in ladder if book.whole else ():
            verdicts = self._verdicts(trials.scores[..., 0], np.full(len(same), trials.words))
            self._measured.append(self._measure(trials, verdicts))
            self.held_out_ = _figures(same, verdicts.values)
        parts = "" if book.whole else ", with parts of one document for a pair by one author"
        self._basis = (
            f"{counted(int(same.sum()), 'same-author pair')} and "
            f"{counted(int((~same).sum()), 'different-author pair')} from {book.basis}{parts}"
        )
        self._warnings = _cautions(book, len(np.unique(self._reference.shelf.authors)))

    def _measure(self, trials: Trials, verdicts: Verdicts) -> dict[str, Any]:
        answers = np.where(verdicts.values == NO_ANSWER, trials.truth, verdicts.ratios > 1)
        votes = self._scale.votes(trials.scores, verdicts.words)[..., 0] > 0
        return error_rate(trials, answers) | {
            "unanswered": float(np.average(verdicts.values == NO_ANSWER, weights=trials.weights)),
            "methods": [error_rate(trials, vote)["error_rate"] for vote in votes],
        }

    def _measured_at(self, words: int) -> dict[str, Any] | None:
        return self._measured[self._scale.rung(words)] if self._measured and words else None

    def _all_scores(self, pairs: Sequence[Pair]) -> np.ndarray:
        scores = np.zeros((len(self._method_names), len(pairs)))
        filled = [i for i, pair in enumerate(pairs) if pair.words]
        with progress.task("comparing", len(filled), "pairs") as advance, progress.listening(None):
            for batch in (filled[at : at + _BATCH] for at in range(0, len(filled), _BATCH)):
                scores[:, batch] = self._scores([pairs[i] for i in batch])
                advance(len(batch))
        return scores

    def _verdicts(self, scores: np.ndarray, words: np.ndarray) -> Verdicts:
        odds = self._scale.logits(scores[..., None], words)[:, 0]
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
            "scale": vars(self._scale),
            "bounds": self._bounds,
            "basis": self._basis,
            "measured": self._measured,
            "held_out": self.held_out_,
            "warnings": self._warnings,
        }

    def _restore(self, state: State) -> None:
        self._reference = Reference.restore(state["reference"])
        self._scale = Scale.restore(state["scale"], len(self._method_names), 1)
        self._bounds, self._basis = checked(state["bounds"], np.float64, 2), str(state["basis"])
        self._measured, self.held_out_ = state["measured"], state["held_out"]
        self._warnings = list(state["warnings"])
        fits = len(self._measured) in (0, len(self._scale.lengths))
        require(fits and self._bounds.min() > 0, "its calibration does not add up")


def pair_of(problem: Problem) -> Pair:
    return Pair.of(list(map(words_of, problem.known)), words_of(problem.questioned))


def doubts_about_pair(problem: Problem, pair: Pair, familiar: Sequence[float] = (1, 1)) -> Doubts:
    """`familiar` is of the known side, and of the questioned one."""
    names, text = [document.name for document in problem.known], pair.questioned
    known = names[0] if len(names) == 1 else f"The known text ({', '.join(names[:3])})"
    found = doubts_about(known, sum(map(len, pair.known)), familiar[0])
    doubts = {f"known {kind}": message for kind, message in found.items()}
    doubts |= doubts_about(problem.questioned.name, len(text), familiar[1])
    if len(pair.known) == 1:
        doubts["lone"] = (
            "There is only one known document, so its topic and genre may pass for its author's "
            "style. A second would help."
        )
    matches = Overlap([plain(document.text) for document in problem.known]).matches(text.text)
    return doubts | doubts_of_copying(problem.questioned.name, len(text), matches, names)


def _cautions(book: Casebook, authors: int) -> list[str]:
    cautions = []
    if not book.whole:
        cautions.append(
            "There were too few documents by one author to calibrate on, so parts of single ones "
            "had to serve. Those are more alike than an author's works: no error rate can be "
            "measured, and an answer of different is weaker than it looks."
        )
    if authors < _FEW_AUTHORS:
        cautions.append(
            f"Calibrated on only {counted(authors, 'author')}. The answer tells the known author "
            "from these others, and may take anyone else for either. Add more authors."
        )
    return cautions


def _figures(same: np.ndarray, values: np.ndarray) -> dict[str, Any]:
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
