"""A tagger's figures, and where it disagrees with the annotation."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, compress, pairwise
from pathlib import PurePath
from typing import Literal, NamedTuple, get_args

import numpy as np

from firth.core import progress
from firth.core.errors import counted
from firth.core.model import Facts
from firth.data.io.files import PathLike
from firth.job.results import write_records
from firth.metrics.scores import calibration_error, reliability, wilson_interval
from firth.metrics.spans import Span, span_scores, spans_of
from firth.tag.confidence import Found
from firth.tag.examples import Examples
from firth.tag.tagset import TagSet

Fault = Literal["missed", "spurious", "wrong kind", "wrong bounds"]

_LEAST_SUSPECT = 0.5  # how sure the model must be of its own answer
_CONTEXT = 12  # words on each side of a mistake, on a page
_SUSPECT_KEYS = "place", "text", "fault", "words", "label", "predicted", "probability"


class Mistake(NamedTuple):
    sentence: int
    fault: Fault
    true: Span | None  # its words are numbered within the sentence
    said: Span | None
    probability: float  # that the model gives its own answer


class Outcome:
    """A model's answers beside the truth. Words that have no tag count for nothing."""

    def __init__(self, examples: Examples, found: Found, tagset: TagSet) -> None:
        self.examples, self.found, self._tagset = examples, found, tagset
        self.untagged = tagset.untagged(examples.tags)
        self.truth, self.predicted = examples.tags, tagset.decode(found.states, found.offsets)
        if self.untagged.any():
            self.truth, self.predicted = map(self._blanked, (self.truth, self.predicted))

    def figures(self, known: np.ndarray | None) -> Facts:
        """`known` marks the words that training had, if that can be told."""
        every = zip(chain(*self.truth), chain(*self.predicted), strict=True)
        pairs = list(compress(every, (~self.untagged).tolist()))
        right, counts = np.array([a == b for a, b in pairs]), Counter(pairs)
        true, claimed = (Counter(side) for side in zip(*pairs, strict=True))
        classes: list[Facts] = [
            {
                "label": tag,
                "precision": counts[tag, tag] / max(claimed[tag], 1),
                "recall": counts[tag, tag] / max(true[tag], 1),
                "f1": 2 * counts[tag, tag] / (true[tag] + claimed[tag]),
                "tokens": true[tag],
            }
            for tag in sorted(true | claimed)
        ]
        seen = np.zeros(len(right), bool) if known is None else known[~self.untagged]
        figures = {
            "sentences": len(self.truth),
            "tokens": len(pairs),
            "accuracy": float(right.mean()),
            "interval": wilson_interval(int(right.sum()), len(right)),
            "known_accuracy": float(right[seen].mean()) if seen.any() else None,
            "unknown_accuracy": None if known is None or seen.all() else float(right[~seen].mean()),
            "unknown_tokens": None if known is None else int((~seen).sum()),
            "macro_f1": float(np.mean([row["f1"] for row in classes])),
            "baseline": max(true.values()) / len(pairs),
            "classes": classes,
            "confusions": [
                {"label": a, "predicted": b, "tokens": n}
                for (a, b), n in counts.most_common()
                if a != b
            ][:10],
        }
        if self._tagset.scheme:
            scores = span_scores(self.truth, self.predicted)
            figures |= {name: scores[name] for name in ("precision", "recall", "f1", "spans")}
            figures["entities"] = scores["kinds"]
        return figures

    def span_figures(self) -> Facts:
        """Say how well the probabilities hold, and count each kind of mistake."""
        found, truth = self.found, set(self.true_spans())
        given = found.chosen & self.judged()
        right = np.array([key in truth for key in found.spans.take(given).keys()], bool)  # noqa: SIM118
        bins = reliability(found.probabilities[given], right)
        faults = Counter(mistake.fault for mistake in self.mistakes())
        return {
            "calibration_error": calibration_error(bins),
            "reliability": bins,
            "mistakes": {fault: faults[fault] for fault in get_args(Fault)},
        }

    def true_spans(self) -> list[tuple[int, int, int]]:
        """List the spans as the model's are listed. A kind that it lacks is -1."""
        kinds = {kind: i for i, kind in enumerate(self._tagset.kinds)}
        return [
            (first + start, first + end, kinds.get(kind, -1))
            for first, tags in zip(self.found.offsets.tolist(), self.truth, strict=False)
            for kind, start, end in (spans_of(tags) if kinds else ())
        ]

    def judged(self) -> np.ndarray:
        """Mark the model's spans that lie on tagged words, and are of a kind that is annotated."""
        spans, before = self.found.spans, np.append(0, np.cumsum(self.untagged))
        annotated = np.isin(spans.kinds, [kind for _, _, kind in self.true_spans()])
        return annotated & (before[spans.ends] == before[spans.starts])

    def mistakes(self) -> list[Mistake]:
        """List where the two disagree, with those that the model is surest of first."""
        found = self.found
        sure = dict(zip(found.spans.keys(), found.probabilities.tolist(), strict=True))
        mistakes = []
        for i, first in enumerate(found.offsets[:-1].tolist()):
            for fault, true, said in self._differences(i):
                if said and self._tagset.scheme:
                    key = first + said.start, first + said.end, self._tagset.kinds.index(said.kind)
                    probability = sure.get(key, 0.0)
                elif said:
                    probability = found.chances[first + said.start]
                elif true:
                    probability = 1 - found.chances[first + true.start : first + true.end].max()
                mistakes.append(Mistake(i, fault, true, said, round(float(probability), 6)))
        return sorted(mistakes, key=lambda mistake: -mistake.probability)

    def save_suspects(self, path: PathLike) -> None:
        records = []
        for mistake in self.mistakes():
            words, (true, said) = self.examples.words[mistake.sentence], mistake[2:4]
            spelled = [span and " ".join(words[span.start : span.end]) for span in (true, said)]
            labels = [span.kind if span else "" for span in (true, said)]
            if mistake.fault == "wrong bounds":
                labels[1] = f"{labels[1]}: {spelled[1]}"
            values = self.examples.places[mistake.sentence], " ".join(words), mistake.fault
            values += spelled[0] or spelled[1], *labels, mistake.probability  # type: ignore[assignment]
            if mistake.probability >= _LEAST_SUSPECT:
                records.append(dict(zip(_SUSPECT_KEYS, values, strict=True)))
        write_records(path, _SUSPECT_KEYS, records)
        progress.note(f"Saved {path}: {counted(len(records), 'suspect')}, the likeliest first.")

    def shown(self, most: int) -> dict[Fault, list[Facts]]:
        """Give some mistakes of each kind in their sentences, as runs of words for a page."""
        shown: dict[Fault, list[Facts]] = {fault: [] for fault in get_args(Fault)}
        for mistake in self.mistakes():
            if len(own := shown[mistake.fault]) < most:
                runs = _runs(self.examples.words[mistake.sentence], mistake.true, mistake.said)
                place = PurePath(self.examples.places[mistake.sentence]).name
                own.append(mistake._asdict() | {"runs": runs, "place": place})
        return shown

    def _differences(self, sentence: int) -> Iterator[tuple[Fault, Span | None, Span | None]]:
        truth, predicted = self.truth[sentence], self.predicted[sentence]
        if truth == predicted:
            return
        if not self._tagset.scheme:
            for at, (a, b) in enumerate(zip(truth, predicted, strict=True)):
                if a != b:
                    yield "wrong kind", Span(a, at, at + 1), Span(b, at, at + 1)
            return
        true, said = spans_of(truth), spans_of(predicted)
        owners = {at: span for span in said for at in range(span.start, span.end)}
        touched = set()
        for span in true:
            others = [owners[at] for at in range(span.start, span.end) if at in owners]
            touched.update(others)
            if not others:
                yield "missed", span, None
            elif others[0] != span:
                yield "wrong kind" if others[0][1:] == span[1:] else "wrong bounds", span, others[0]
        yield from (("spurious", None, span) for span in said if span not in touched)

    def _blanked(self, rows: Sequence[Sequence[str]]) -> list[list[str]]:
        flat = np.where(self.untagged, "O", [*chain(*rows)]).tolist()
        return [flat[start:end] for start, end in pairwise(self.found.offsets.tolist())]


def _runs(words: list[str], true: Span | None, said: Span | None) -> list[tuple[str, bool, bool]]:
    """Cut a sentence into runs of words, each marked if it is in the true span, or the model's."""
    edges = sorted({edge for span in (true, said) if span for edge in span[1:]})
    first, last = max(0, edges[0] - _CONTEXT), min(len(words), edges[-1] + _CONTEXT)

    def within(span: Span | None, at: int) -> bool:
        return bool(span and span.start <= at < span.end)

    runs = [
        (" ".join(words[a:b]), within(true, a), within(said, a))
        for a, b in pairwise([first, *edges, last])
        if a < b
    ]
    more = [("…", False, False)]
    return more * (first > 0) + runs + more * (last < len(words))
