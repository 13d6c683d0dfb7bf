"""The base of the verifiers: their answers, their figures and their evidence."""

import os

import numpy as np

from firth.authorship.common.case import Case
from firth.authorship.common.views import plain
from firth.authorship.verification.evidence import verification_cases
from firth.authorship.verification.pair_scorer import DIFFERENT, SAME, PairScorer, figures_of
from firth.authorship.verification.pairs import as_problems
from firth.classify.diagnostics.audit import fingerprints
from firth.core.errors import counted, warn
from firth.core.model import Facts
from firth.data.types import Source, Values
from firth.metrics.verification import MEASURES


class Verifier(PairScorer):
    @property
    def classes_(self) -> np.ndarray:
        """The answers, in the order of `predict_proba`'s columns."""
        self._require_learned("classes_")
        return np.array([DIFFERENT, SAME], object)

    def predict(self, pairs: Source) -> np.ndarray:
        """Answer "same", "different" or "cannot tell" for each pair."""
        return np.array(self._examine(as_problems(pairs))[0].labels, object)

    def predict_proba(self, pairs: Source) -> np.ndarray:
        """Give probabilities from even odds. The second over the first is the likelihood ratio."""
        probabilities = self._examine(as_problems(pairs))[0].probabilities
        return np.column_stack([1 - probabilities, probabilities])

    def score(self, pairs: Source, labels: Values | None = None) -> float:
        """c@1: accuracy, with part marks for "cannot tell"."""
        return self.evaluate(pairs, labels)["c_at_1"]

    def evaluate(
        self,
        pairs: Source,
        labels: Values | None = None,
        *,
        report: str | os.PathLike[str] | None = None,
    ) -> Facts:
        """The measures of PAN; and accuracy, for which "cannot tell" is a mistake."""
        problems = as_problems(pairs, labels, truth=True)
        verdicts, same = self._examine(problems)[0], np.array([p.same for p in problems])
        sides = [[plain(d.text) for d in (p.questioned, p.known[0])] for p in problems if p.known]
        seen = sum(
            np.isin(fingerprints(texts), self._reference.fingerprints).all() for texts in sides
        )
        if seen:
            warn(f"Also trained on: both sides of {seen:,} of these {counted(len(same), 'pair')}.")
        figures = figures_of(same, verdicts.values)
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

    def explain(self, known: object, questioned: object) -> Case:
        """The verdict on one pair, with all the evidence for it. A `Path` stands for its files."""
        problems = as_problems([(known, questioned)])
        return verification_cases(self, problems, *self._examine(problems))[0]
