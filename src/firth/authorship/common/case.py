"""A verdict on one text with the evidence for it, and the parts of that which all models share."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from firth.authorship.common.centroids import floored
from firth.authorship.common.concordance import Concordance
from firth.authorship.common.overlap import Match
from firth.authorship.common.segments import Segment, Words
from firth.core.model import Facts
from firth.data.labels import Label
from firth.vectors.search import unit

QUESTIONED = "questioned text"
_FEATURES, _PASSAGES, _QUOTED_WORDS = 12, 20, 80
_LEAST_WINDOW, _MOST_WINDOWS = 100, 160


@dataclass(frozen=True)
class Case:
    """Every field holds plain values, as `--json` shows them."""

    name: str
    words: int
    verdict: str  # in plain words
    label: Label | None
    probability: float | None
    probabilities: dict[str, float]
    warnings: list[str]
    measured: Facts | None  # the error rate, on the held-out texts nearest to this one's length
    methods: list[Facts]
    features: list[Facts]
    rolling: list[Facts]
    tree: Facts | None
    passages: list[Facts]
    shared_words: int
    files: list[Facts]
    settings: Facts
    likelihood_ratio: float | None = None
    calibration: str | None = None
    evidence: bool = True  # False if nothing in the text is known, so that there is no verdict
    none_of_these: bool = False  # then `methods` and `features` are the evidence for that
    contrast: list[str] = field(default_factory=list)  # whom weights above and below 0 favour

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write it as one self-contained page."""
        from firth.report.case import write_cases

        write_cases(path, [self])


def chance(probability: float) -> str:
    """Never rounded to a certainty."""
    return f"{probability:.0%}" if probability < 0.995 else "over 99%"


def windows(text: Words, segment: int) -> list[Segment]:
    """Stretches that overlap by half, to roll along a text; none if it is too short for that."""
    size = max(min(segment, max(len(text) // 4, _LEAST_WINDOW)), 2 * len(text) // _MOST_WINDOWS)
    steps = round(2 * len(text) / size)
    bounds = [len(text) * i // max(steps, 1) for i in range(steps + 1)]
    return [text.between(a, b) for a, b in zip(bounds, bounds[2:], strict=False) if steps > 2]


def rolled(
    stretches: Sequence[Segment], names: Sequence[str], probabilities: np.ndarray
) -> list[Facts]:
    return [
        {
            "first": stretch.first + 1,
            "last": stretch.first + stretch.words,
            "opening": " ".join(stretch.text[:200].split()[:10]),
            "probabilities": dict(zip(names, row.round(4).tolist(), strict=True)),
        }
        for stretch, row in zip(stretches, probabilities, strict=True)
    ]


def deciding_features(
    pulls: Iterable[tuple[str, list[str], np.ndarray]], sources: Sequence[tuple[str, Concordance]]
) -> list[Facts]:
    """The strongest of some views' features, with each source's rate and a line from the first 3.

    A word that several views count is listed once, with their pulls summed.
    """
    totals: dict[tuple[str, str], float] = {}
    for view, names, weights in pulls:
        for i in np.argsort(-np.abs(weights), kind="stable")[: 50 * _FEATURES].tolist():
            masked = view == "masked" and ("_" in names[i] or "0" in names[i].split())
            kind = "masked" if masked else "characters" if view == "char-ngrams" else "words"
            totals[kind, names[i]] = totals.get((kind, names[i]), 0) + float(weights[i])
    features: list[Facts] = []
    for (kind, name), weight in sorted(totals.items(), key=lambda item: -abs(item[1])):
        hits = [(label, source, source.find(name, kind)) for label, source in sources]
        if any(len(places) for _, _, places in hits):
            rates: list[Any] = [
                [label, 1000 * len(places) / source.words] for label, source, places in hits
            ]
            lines = [
                {"source": label, **source.line(places[len(places) // 2], name, kind)}
                for label, source, places in hits[:3]
                if len(places)
            ]
            feature = {"feature": name, "kind": kind, "weight": weight}
            # Whether what counts is that the text has little or none of it.
            scarce = rates[0][1] < np.mean([rate for _, rate in rates[1:3]])
            features.append(feature | {"scarce": bool(scarce), "rates": rates, "lines": lines})
        if len(features) == _FEATURES:
            break
    return features


def tree(leaves: Sequence[tuple[str, str]], rates: np.ndarray) -> Facts | None:
    """Texts, by name and author, joined by average linkage on their Cosine Delta."""
    if len(leaves) < 3:
        return None
    from scipy.cluster.hierarchy import linkage

    z = unit((rates - rates.mean(axis=0)) / floored(rates.std(axis=0), 0.5))
    distances = np.maximum(1 - z @ z.T, 0)[np.triu_indices(len(z), 1)]
    joins = [[int(a), int(b), height] for a, b, height, _ in linkage(distances, "average").tolist()]
    return {"leaves": [{"name": name, "author": author} for name, author in leaves], "joins": joins}


def passages(text: Words, matches: Sequence[Match], known: Sequence[Facts]) -> Facts:
    """The longest passages shared with known files, and how many words all of them cover."""
    covered, listed = np.zeros(len(text), bool), []
    for match in matches:
        covered[match.first : match.first + match.words] = True
    for document, first, words in matches[:_PASSAGES]:
        last = first + min(words, _QUOTED_WORDS) - 1
        quoted = " ".join(text.text[text.starts[first] : text.ends[last]].split())
        source = {key: known[document][key] for key in ("name", "author")}
        if words > _QUOTED_WORDS:
            quoted += " …"
        listed.append(source | {"first": first + 1, "words": words, "text": quoted})
    return {"passages": listed, "shared_words": int(covered.sum())}


def file_record(name: str, author: object, sha256: str) -> Facts:
    return {"name": name, "author": str(author), "sha256": sha256}
