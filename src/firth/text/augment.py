"""Making up texts like some real ones, for a teacher to label."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from difflib import SequenceMatcher
from itertools import pairwise
from random import Random

from firth.text.tokenizer import Tokenizer

Words = list[str]  # each with the space before it

_LONGEST = 200  # words; a longer text is taken in stretches
_MOST_EDITS = 3  # between the texts of a pair; with more, one is no edit of the other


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


class PairAugmenter(Augmenter):
    """Makes up pairs whose texts are about as closely related as those of the real pairs."""

    def __init__(
        self,
        pairs: Sequence[tuple[str, str]],
        neighbours: Callable[[str], Sequence[str]],
        vocabulary: Sequence[str],
        seed: int,
    ) -> None:
        super().__init__([text for pair in pairs for text in pair], neighbours, vocabulary, seed)
        self._edits: dict[str, list[tuple[Words, Words]]] = defaultdict(list)  # by first word
        for pair in pairs:
            left, right = map(_opening, pair)
            matcher = SequenceMatcher(None, [*map(_plain, left)], [*map(_plain, right)], False)
            changes = [own for kind, *own in matcher.get_opcodes() if kind != "equal"]
            for a, b, c, d in changes if len(changes) <= _MOST_EDITS else ():
                after = not (b > a and d > c)  # what is added or lost needs a word to go by
                old, new = left[a : b + after], right[c : d + after]
                for edit in ((old, new), (new, old)) if old and new else ():
                    self._edits[_plain(edit[0][0])].append(edit)

    def pair(self, left: str, right: str) -> tuple[Words, Words]:
        """Make a new pair from a real one."""
        first, second = _opening(left), _opening(right)
        if not (first and second):
            return first, second
        if backwards := self._random.random() < 0.5:
            first, second = second, first
        recipes = {
            (self._edited,): 4,
            (self._copied, self._edited): 3,
            (self._copied, self._edited, self._edited): 2,
            (self._renamed,): 2,
            (self._renamed, self._edited): 1,
            (self._matched,): 2,
        }
        for step in self._random.choices(list(recipes), list(recipes.values()))[0]:
            first, second = step(first, second)
        # Most keep their order, which matters for a question and its answer.
        return (second, first) if backwards != (self._random.random() < 0.25) else (first, second)

    def _copied(self, first: Words, _: Words) -> tuple[Words, Words]:
        return first, first

    def _edited(self, first: Words, second: Words) -> tuple[Words, Words]:
        """Change the second text in a way that the texts of some real pair differ."""
        for _ in range(10):
            at = self._random.randrange(len(second))
            if edits := self._edits.get(_plain(second[at])):
                old, new = self._random.choice(edits)
                if [*map(_plain, second[at : at + len(old)])] == [*map(_plain, old)]:
                    return first, second[:at] + new + second[at + len(old) :]
        return first, self._reworded(second)

    def _renamed(self, first: Words, second: Words) -> tuple[Words, Words]:
        """Change some words for ones like them, in the same way in both texts."""
        new = {a: b for a, b in zip(first, self._reworded(first), strict=True) if a != b}
        return [new.get(word, word) for word in first], [new.get(word, word) for word in second]

    def _matched(self, first: Words, second: Words) -> tuple[Words, Words]:
        """Take another text for the second, among those that share a rare word with it."""
        some = self._random.sample(second, min(3, len(second)))
        uses = min((self._uses[_plain(word)] for word in some), key=len)
        return first, self._texts[self._random.choice(uses)[0]]


def _opening(text: str) -> Words:
    return next(iter(_stretches(text)), [])


def _stretches(text: str) -> list[Words]:
    ends = [0, *(end for _, end in Tokenizer().locate(text))]
    words = [text[a:b] for a, b in pairwise(ends)]
    words[:1] = [f" {word.lstrip()}" for word in words[:1]]
    return [words[at : at + _LONGEST] for at in range(0, len(words), _LONGEST)]


def _plain(word: str) -> str:
    return word.strip().lower()
