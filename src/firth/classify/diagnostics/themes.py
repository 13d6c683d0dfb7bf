"""What a cluster of texts is about: its telling words, a name, and its typical texts."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from firth.core.display import displayed
from firth.encode.bag import Bag
from firth.text.function_words import FUNCTION_WORDS
from firth.vectors.communities import centroids

_WORDS, _EXAMPLES, _NAME_WORDS, _MOST_CHARACTERS = 10, 5, 3, 2000
_UNSPACED = re.compile(r"(?<=[\u3040-\u9fff]) (?=[\u3040-\u9fff])")
_PHRASE = re.compile(r"[^\W\d_]\w+(?: [^\W\d_]\w+)?")


@displayed
@dataclass(frozen=True)
class Topic:
    name: str
    words: list[str]  # the most telling first
    size: int
    group: str | None = None  # the broader topic that it is part of
    examples: list[str] = field(default_factory=list)  # typical texts, which a file does not keep


def topics_of(texts: Sequence[str], vectors: np.ndarray, labels: np.ndarray) -> list[Topic]:
    """Describe the cluster of each label, in the order of the labels. No two have one name."""
    means, topics, taken = centroids(vectors, labels), [], set()
    for label, words in enumerate(_telling_words(texts, labels)):
        names = (", ".join(words[:count]) for count in range(_NAME_WORDS, _WORDS + 1))
        name = next((name for name in names if name and name not in taken), f"topic {label + 1}")
        taken.add(name)
        rows = np.flatnonzero(labels == label)
        typical = rows[_typical(vectors[rows], means[label])]
        topics.append(Topic(name, words, len(rows), None, [texts[i] for i in typical]))
    return topics


def region_names(texts: Sequence[str], regions: np.ndarray) -> list[str]:
    """Name each region of a map after the two most telling words of its texts."""
    return [", ".join(words[:2]) for words in _telling_words(texts, regions)]


def _typical(vectors: np.ndarray, mean: np.ndarray) -> list[int]:
    """Pick rows whose own mean stays near that of all, by herding. So they are also varied."""
    chosen: list[int] = []
    for count in range(1, min(_EXAMPLES, len(vectors)) + 1):
        gains = vectors @ (count * mean - vectors[chosen].sum(axis=0) / 2)
        gains[chosen] = -np.inf
        chosen.append(int(gains.argmax()))
    return chosen


def _telling_words(texts: Sequence[str], labels: np.ndarray) -> list[list[str]]:
    """List the words and pairs that are common in each cluster and rare outside it.

    None is from fewer than three texts, so that a name gives nothing private away.
    """
    bag = Bag(word_ngrams=2, weighting="binary", norm="none", max_features=200_000)
    rows = bag._fit_rows([text[:_MOST_CHARACTERS] for text in texts])
    names = [_UNSPACED.sub("", name) for name in bag._names_in([])]
    fit = [bool(_PHRASE.fullmatch(x)) and FUNCTION_WORDS.isdisjoint(x.split()) for x in names]
    # A word of most texts says little, in a language whose function words are not listed.
    usual = rows.frequencies() / len(texts)
    worth = np.array(fit) * np.sqrt(1 - usual) * np.array([1.2 if " " in x else 1 for x in names])
    lists = []
    for label in range(labels.max() + 1):
        shares = rows.take(labels == label).frequencies() / max(np.sum(labels == label), 1)
        scores = worth * shares * np.log(np.maximum(shares, 1e-9) / usual)
        best = np.argsort(-scores, kind="stable")[: 5 * _WORDS]
        lists.append(_without_repeats([names[i] for i in best if scores[i] > 0])[:_WORDS])
    return lists


def _without_repeats(phrases: list[str]) -> list[str]:
    """Drop a phrase that shares a word, or the first letters of one, with an earlier phrase."""
    kept, seen = [], set[str]()
    for phrase in phrases:
        stems = {word.rstrip("s")[:5] for word in phrase.split()}
        if seen.isdisjoint(stems):
            kept.append(phrase)
            seen |= stems
    return kept
