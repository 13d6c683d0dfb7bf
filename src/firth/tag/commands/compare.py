"""Several taggers on the same sentences."""

import numpy as np

from firth.core.errors import FirthError
from firth.core.model import Facts
from firth.data.dataset import Dataset
from firth.job.comparing import Answers, Paired
from firth.job.verbs import table_with
from firth.metrics.paired import paired_t, ratio_parts
from firth.metrics.spans import Span, spans_of
from firth.tag.examples import fingerprints
from firth.tag.tagger import Tagger


class CompareTaggers(Paired[Tagger]):
    """Score several taggers by span F1, or else by accuracy, and test each difference."""

    reads, measure_name = table_with("text", "label", "tag_names"), "span F1"

    def run(self, models: dict[str, Tagger], data: Dataset) -> Facts:
        spans = {name: bool(model._tagset.scheme) for name, model in models.items()}
        if len({*spans.values()}) > 1:
            raise FirthError(
                f"{max(spans, key=spans.__getitem__)} marks spans, and "
                f"{min(spans, key=spans.__getitem__)} does not. Compare taggers of the same tags."
            )
        return super().run(models, data) | {
            "measure": "span F1" if any(spans.values()) else "accuracy"
        }

    def _answers(self, model: Tagger, data: Dataset) -> Answers:
        outcome, has_spans = model._outcome(data, None), bool(model._tagset.scheme)
        words = outcome.examples.words
        truth, given = (
            [spans_of(row) if has_spans else _singly(row) for row in tags]
            for tags in (outcome.truth, outcome.predicted)
        )
        counts = [
            (2 * len({*a} & {*b}), len(a) + len(b)) for a, b in zip(truth, given, strict=True)
        ]
        true, said = (list(map(_spelled, words, side)) for side in (truth, given))
        trained_on = np.isin(fingerprints(words), model._fingerprints)
        scores = ratio_parts(*np.transpose(counts))
        places = outcome.examples.places
        return Answers(list(map(" ".join, words)), places, true, said, scores, trained_on)

    def _test(self, differences: np.ndarray) -> tuple[float, float, float]:
        return paired_t(differences)


def _singly(tags: list[str]) -> list[Span]:
    return [Span(tag, at, at + 1) for at, tag in enumerate(tags)]


def _spelled(words: list[str], spans: list[Span]) -> str:
    return ", ".join(f"{' '.join(words[start:end])}/{kind}" for kind, start, end in spans)
