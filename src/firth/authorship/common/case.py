"""A verdict on one text with the evidence for it, and the parts of that which all models share."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from firth.authorship.common.centroids import floored
from firth.authorship.common.concordance import Concordance
from firth.authorship.common.overlap import Match
from firth.authorship.common.segments import Segment, Words
from firth.core.display import displayed
from firth.core.model import Facts
from firth.data.spellings import Label
from firth.vectors.search import unit

QUESTIONED = "questioned text"
_FEATURES, _PASSAGES, _QUOTED_WORDS = 12, 20, 80
_LEAST_WINDOW, _MOST_WINDOWS = 100, 160


@displayed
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
    passages: list[Facts] | None  # None if the known texts are not at hand
    shared_words: int | None
    files: list[Facts]
    settings: Facts
    firm: bool = False  # whether the verdict gives `label` as its answer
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
    """Write a probability as a percentage that is never rounded to a certainty."""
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


class Pulls(NamedTuple):
    """How much each feature of one view counts toward a verdict."""

    view: str
    names: list[str]  # empty for a feature that is known only by its hash
    weights: np.ndarray
    rates: dict[str, np.ndarray]  # in 1,000 words, of sources that are known by their counts


def deciding_features(pulls: Iterable[Pulls], texts: dict[str, Concordance]) -> list[Facts]:
    """List the strongest features, with each source's rate and a line from each of `texts`.

    The first of `texts` is the questioned one. A word that several views count is listed once.
    """
    totals: dict[tuple[str, str], float] = {}
    counted: dict[tuple[str, str], dict[str, float]] = {}
    for view, names, weights, rates in pulls:
        for i in np.argsort(-np.abs(weights), kind="stable")[: 50 * _FEATURES].tolist():
            masked = view == "masked" and ("_" in names[i] or "0" in names[i].split())
            kind = "masked" if masked else "characters" if view == "char-ngrams" else "words"
            totals[kind, names[i]] = totals.get((kind, names[i]), 0) + float(weights[i])
            counted.setdefault((kind, names[i]), {who: float(x[i]) for who, x in rates.items()})
    features: list[Facts] = []
    for (kind, name), weight in sorted(totals.items(), key=lambda item: -abs(item[1])):
        if name and (uses := _uses(name, kind, texts, counted[kind, name])):
            features.append({"feature": name, "kind": kind, "weight": weight} | uses)
        if len(features) == _FEATURES:
            break
    return features


def _uses(
    name: str, kind: str, texts: dict[str, Concordance], counted: dict[str, float]
) -> Facts | None:
    """Give a feature's rates and some lines with it; or None, if neither side has it."""
    found = {who: text.find(name, kind) for who, text in texts.items()}
    rates = {who: 1000 * len(places) / texts[who].words for who, places in found.items()}
    rates |= {who: rate for who, rate in counted.items() if who not in rates}
    sides = list(rates.values())[: len(texts) if len(texts) > 1 else 3]
    if not any(sides):
        return None
    lines = [
        {"source": who, **texts[who].line(places[len(places) // 2], name, kind)}
        for who, places in found.items()
        if len(places)
    ]
    return {
        "scarce": bool(sides[0] < np.mean(sides[1:])),  # the text has little or none of it
        "rates": list(map(list, rates.items())),
        "lines": lines,
    }


def tree(leaves: Sequence[tuple[str, str]], rates: np.ndarray) -> Facts | None:
    """Texts, by name and author, joined by average linkage on their Cosine Delta."""
    if len(leaves) < 3:
        return None
    from scipy.cluster.hierarchy import linkage

    z = unit((rates - rates.mean(axis=0)) / floored(rates.std(axis=0), 0.5))
    distances = np.maximum(1 - z @ z.T, 0)[np.triu_indices(len(z), 1)]
    joins = [[int(a), int(b), height] for a, b, height, _ in linkage(distances, "average").tolist()]
    return {"leaves": [{"name": name, "author": author} for name, author in leaves], "joins": joins}


def passages(text: Words, matches: Sequence[Match] | None, known: Sequence[Facts]) -> Facts:
    """The longest passages shared with known files, and how many words all of them cover."""
    if matches is None:
        return {"passages": None, "shared_words": None}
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
