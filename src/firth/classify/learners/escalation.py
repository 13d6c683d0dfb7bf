"""Passing a student's hardest texts to its teacher, and what each share of that gains and costs."""

from dataclasses import replace
from functools import partial

import numpy as np

from firth.classify.calibration import Calibration, as_scores, held_out_logits
from firth.classify.diagnostics.trade_off import SHARES, bytes_of, seconds_a_text, texts_a_second
from firth.classify.learner import Fit
from firth.classify.scorer import Placement
from firth.classify.scorers.combined import Calibrated, Escalating, doubts
from firth.classify.target import Number
from firth.classify.task import Task
from firth.core import progress
from firth.core.errors import flag, warn
from firth.core.model import Facts


def escalating(
    student: Fit,
    teacher: Calibrated,
    theirs: np.ndarray,
    texts: list[str],
    task: Task,
    share: float,
) -> Fit:
    """Let the teacher answer a share of the texts. `theirs` are its scores of the held-out rows.

    With no held-out rows, the threshold is set on `texts`.
    """

    def escalated(scores: np.ndarray, part: Task) -> tuple[Escalating, np.ndarray]:
        fast = Calibrated(student.scorer, Calibration.fit(scores, part))
        scores = as_scores(fast.calibration.logits(scores), fast.outputs)
        sample = scores[task.scored] if len(task.scored) else fast.scores(texts, Placement()).scores
        threshold = _threshold(doubts(fast.calibration, sample), share)
        passed = doubts(fast.calibration, scores) > threshold
        scorer = Escalating(fast, teacher if share else None, threshold)
        return scorer, np.where(passed[:, None], theirs, scores)

    scorer, scores = escalated(student.scores, task)
    first, second = (escalated(student.without_half(h), task.without_half(h))[1] for h in (0, 1))
    return replace(student, scorer=scorer, scores=scores, by_half=(first, second))


def _threshold(doubts: np.ndarray, share: float) -> float:
    """Find the doubt that this share of texts exceed."""
    return float(np.quantile(doubts, 1 - share)) if 0 < share < 1 else 2 - 3 * share


def trade_offs(
    student: Fit,
    teacher: Calibrated,
    theirs: np.ndarray,
    texts: list[str],
    task: Task,
    saved: float,
) -> tuple[list[Facts], list[Facts]]:
    """Tabulate the n-grams, the student, escalating and the teacher: to save, and with speeds."""
    held, ngrams = task.scored, student.scorer.parts[0]

    def score(fit: Fit) -> float | None:
        if not len(held) or student.steered is not None:
            return None
        return task.target[held].score(held_out_logits(fit.without_half, task))

    with progress.listening(None):
        fast, own, slow = (
            seconds_a_text(partial(scorer.scores, on=Placement(1)), texts)
            for scorer in (ngrams, student.scorer, teacher)
        )
    small, size, large = (bytes_of(s.state()) for s in (ngrams, student.scorer, teacher))
    tried = {line["name"]: line["score"] for line in student.facts["search"]["tried"]}
    shares = [] if isinstance(task.target, Number) else sorted({*SHARES, saved} - {0})
    lines = [
        ("classifier", tried.get("classifier"), 0, small, fast),
        ("student", score(student), 0, size, own),
        *(
            (
                f"escalating {x:.0%}",
                score(escalating(student, teacher, theirs, texts, task, x)),
                x,
                size + large,
                own + x * slow,
            )
            for x in shares
        ),
        ("teacher", score(Fit(teacher, theirs)), 1, large, slow),
    ]
    table: list[Facts] = [
        {"name": name, "score": figure, "escalated": share}
        | {
            "texts_a_second": None,
            "bytes": size,
            "saved": share == saved and name not in ("classifier", "teacher"),
        }
        for name, figure, share, size, _ in lines
    ]
    without, alone = (line["score"] for line in table[:2])
    if alone is not None and alone <= without:
        advice = (
            "Give more texts"
            if task.by_teacher
            else f"Use that, or give {flag('unlabelled')} texts"
        )
        warn(
            f"The student is no better than `classifier` here: {alone:.1%} against "
            f"{without:.1%} on the held-out rows. {advice}."
        )
    speeds = (texts_a_second(seconds) for *_, seconds in lines)
    return table, [line | {"texts_a_second": x} for line, x in zip(table, speeds, strict=True)]
