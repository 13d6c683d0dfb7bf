"""Making up texts like some real ones, for a teacher to label."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import pairwise
from random import Random

from firth.text.tokenizer import Tokenizer

Words = list[str]  # each with the space before it

_LONGEST = 200  # words; a longer text is taken in stretches


class Augmenter:
    """`neighbours` gives some words that are like one. `vocabulary` has the commonest first."""

    def __init__(
        self,
        texts: Sequence[str],
        neighbours: Callable[[str], Sequence[str]],
        vocabulary: Sequence[str],
        seed: int,
    ) -> None:
        self._random, self._neighbours, self._vocabulary = Random(seed), neighbours, vocabulary
        self._texts = [part for text in texts for part in _stretches(text)]
        self._uses: dict[str, list[tuple[int, int]]] = defaultdict(list)
        for i, words in enumerate(self._texts):
            for place, word in enumerate(words):
                self._uses[_plain(word)].append((i, place))

    def __call__(self, text: str | None = None) -> Words:
        """Make a new text from the given one, or from any of its texts."""
        if not (starts := self._texts if text is None else _stretches(text)):
            return []
        # Whole sentences that still read well teach most. The rest bring in new words.
        recipes = {
            (self._spliced,): 3,
            (self._spliced, self._refilled): 2,
            (self._spliced, self._reworded): 2,
            (self._cropped,): 1,
            (self._cropped, self._reworded): 1,
            (self._cropped, self._scrambled): 1,
        }
        words = self._random.choice(starts)
        for step in self._random.choices(list(recipes), list(recipes.values()))[0]:
            words = step(words)
        return words

    def _cropped(self, words: Words) -> Words:
        size = self._random.randint(1, len(words))
        start = self._random.randint(0, len(words) - size)
        return words[start : start + size]

    def _spliced(self, words: Words) -> Words:
        """Keep a text up to one of its words, and go on from that word in another text."""
        for _ in range(5):
            place = self._random.randrange(len(words))
            other, at = self._random.choice(self._uses[_plain(words[place])])
            if (new := words[: place + 1] + self._texts[other][at + 1 :]) != words:
                return new
        return words[: place + 1] + self._cropped(self._random.choice(self._texts))

    def _refilled(self, words: Words) -> Words:
        """Change some words for others that follow the same word somewhere."""
        new = list(words)
        for place in range(1, len(words)):
            if self._random.random() < 0.2:
                other, at = self._random.choice(self._uses[_plain(words[place - 1])])
                new[place : place + 1] = self._texts[other][at + 1 : at + 2] or [new[place]]
        return new

    def _reworded(self, words: Words) -> Words:
        """Change some words for ones like them."""
        new = list(words)
        for place, word in enumerate(words):
            if self._random.random() < 0.3 and (near := self._neighbours(_plain(word))):
                new[place] = word.replace(word.strip(), self._random.choice(near))
        return new

    def _scrambled(self, words: Words) -> Words:
        """Change some words for any at all, drawing the commoner ones more often."""
        new = list(words)
        for place in self._random.sample(range(len(words)), 1 + len(words) // 10):
            rank = int(len(self._vocabulary) * self._random.random() ** 2.5)
            new[place] = f" {self._vocabulary[rank]}"
        return new


def _stretches(text: str) -> list[Words]:
    ends = [0, *(end for _, end in Tokenizer().locate(text))]
    words = [text[a:b] for a, b in pairwise(ends)]
    words[:1] = [f" {word.lstrip()}" for word in words[:1]]
    return [words[at : at + _LONGEST] for at in range(0, len(words), _LONGEST)]


def _plain(word: str) -> str:
    return word.strip().lower()
