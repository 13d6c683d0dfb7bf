"""The measures of the PAN verification tasks. A value of exactly 0.5 is no answer."""

import numpy as np

from firth.metrics.scores import ranks

NO_ANSWER = 0.5
MEASURES = {
    "auc": "AUC", "c_at_1": "c@1", "f05u": "F0.5u", "f1": "F1", "brier": "Brier",
    "overall": "mean of the five", "auc_c_at_1": "AUC x c@1",
}  # fmt: skip


def pan_scores(same: np.ndarray, values: np.ndarray) -> dict[str, float | None]:
    """AUC, c@1, F0.5u, F1, one minus the Brier loss, and their mean; and PAN14's AUC x c@1.

    There is no AUC unless the truth has both answers.
    """
    total, positives = len(same), int(same.sum())
    yes, no = values > NO_ANSWER, values < NO_ANSWER
    hits, false_alarms, misses = (int(x.sum()) for x in (yes & same, yes & ~same, no & same))
    right, unanswered = hits + int((no & ~same).sum()), int((~yes & ~no).sum())
    auc = None
    if 0 < positives < total:
        auc = float(ranks(values)[same].mean() - (positives + 1) / 2) / (total - positives)
    c_at_1 = right * (1 + unanswered / total) / total
    others = {
        "c_at_1": c_at_1,
        "f05u": 5 * hits / max(5 * hits + misses + unanswered + 4 * false_alarms, 1),
        "f1": 2 * hits / max(2 * hits + misses + false_alarms, 1),
        "brier": 1 - float(np.mean((values - same) ** 2)),
    }
    return {
        "auc": auc,
        **others,
        "overall": None if auc is None else (auc + sum(others.values())) / 5,
        "auc_c_at_1": None if auc is None else auc * c_at_1,
    }
