"""Stories as a network reads them: each distinct sentence once, and stories as lists of those."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np

from firth.core.modelfile import State, checked_indices
from firth.core.strings import Strings, offsets_of
from firth.data.readers.stories import Story
from firth.text.sequences import Batch, Sequences
from firth.text.tokenizer import Tokenizer
from firth.text.vocabulary import Vocabulary

_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3000-\u9fff]")
_WORD_THEN_MARKS = re.compile(r"(.*\w\w|\w)([.,?!]+)")


def words_of(sentence: str) -> list[str]:
    """Split at spaces, so that symbols such as = and +k stay as they are, less the final mark."""
    words: list[str] = []
    for part in unicodedata.normalize("NFC", sentence).split():
        if _UNSPACED.search(part):
            words += Tokenizer(lowercase=False)(part)
        elif match := _WORD_THEN_MARKS.fullmatch(part):
            words += match.groups()
        else:
            words.append(part)
    return words[:-1] if len(words) > 1 and not words[-1].strip(".?!。？！") else words


@dataclass(frozen=True)
class Lexicon:
    """Ids start at 1. Case counts, unless a word is known only in another case."""

    spellings: Vocabulary  # each word as it came and in lower case, all saved as hashes
    ids: np.ndarray  # of each spelling

    @classmethod
    def of(cls, stories: Iterable[Story], answers: Iterable[str]) -> Self:
        sentences = dict.fromkeys(chain.from_iterable(stories))
        return cls._of_words(dict.fromkeys(chain(answers, *map(words_of, sentences))))

    @classmethod
    def _of_words(cls, words: Iterable[str]) -> Self:
        exact = {word: i for i, word in enumerate(words, 1)}
        ids = {word.lower(): i for word, i in reversed(exact.items())} | exact
        return cls(Vocabulary.of(ids, True), np.array(list(ids.values()), np.int32))

    def __len__(self) -> int:
        return int(self.ids.max(initial=0)) + 1

    def ids_of(self, words: Iterable[str]) -> dict[str, int]:
        """Map each distinct word to its id, which is 0 for an unknown one."""
        distinct, ids = list(dict.fromkeys(words)), np.append(self.ids, 0)
        exact, folded = (ids[self.spellings.find(x)] for x in (distinct, map(str.lower, distinct)))
        return dict(zip(distinct, np.where(exact > 0, exact, folded).tolist(), strict=True))

    def unknown(self, sentences: Iterable[str]) -> list[str]:
        ids = self.ids_of(chain.from_iterable(map(words_of, sentences)))
        return [word for word, i in ids.items() if not i]

    def state(self) -> State:
        return self.spellings.state() | {"ids": self.ids}

    @classmethod
    def restore(cls, state: State) -> Self:
        if "ids" not in state:  # formats 1 and 2 list the words
            return cls._of_words(Strings.restore(state))
        spellings = Vocabulary.restore(state)
        return cls(spellings, checked_indices(state["ids"], len(spellings) + 1, len(spellings)))


class StoryBatch(NamedTuple):
    sentences: Batch  # the distinct ones; the first is empty
    memories: Batch  # indices among those, the oldest first; values are the ranks of supports
    questions: Any  # indices too


@dataclass(frozen=True)
class Memories:
    sentences: Sequences  # the first is empty
    stories: Sequences  # of sentences; a value is 1 for the first supporting fact, and so on
    questions: np.ndarray
    facts: Sequences  # for each memory, the index of the fact that it is, or is a word of

    @classmethod
    def of(cls, stories: Sequence[Story], lexicon: Lexicon, *, by_word: bool, most: int) -> Self:
        """A memory for each of a story's last `most` facts, or for each of their words."""
        numbers: dict[tuple[int, ...], int] = {(): 0}
        parts: dict[tuple[str, bool], list[int]] = {}
        read = (s for story in stories for s in (*story.facts[-most:], story.question))
        words_in = {sentence: words_of(sentence) for sentence in dict.fromkeys(read)}
        known = lexicon.ids_of(chain.from_iterable(words_in.values()))

        def numbered(sentence: str, split: bool) -> list[int]:
            if (sentence, split) not in parts:
                ids = tuple(known[word] for word in words_in[sentence])
                runs = [(i,) for i in ids] if split else [ids]
                parts[sentence, split] = [numbers.setdefault(run, len(numbers)) for run in runs]
            return parts[sentence, split]

        rows = [
            [
                (memory, i, story.support.index(i) + 1 if i in story.support else 0)
                for i in range(max(len(story.facts) - most, 0), len(story.facts))
                for memory in numbered(story.facts[i], by_word)
            ]
            for story in stories
        ]
        questions = np.array([numbered(story.question, False)[0] for story in stories], np.int64)
        flat = np.array(list(chain.from_iterable(rows)), np.int32).reshape(-1, 3)
        offsets, words = offsets_of([len(row) for row in rows]), [i for run in numbers for i in run]
        sentences = Sequences(np.array(words, np.int32)[:, None], offsets_of([*map(len, numbers)]))
        memories = Sequences(flat[:, :1], offsets, flat[:, 2])
        return cls(sentences, memories, questions, Sequences(flat[:, 1:2], offsets))

    def __len__(self) -> int:
        return len(self.stories)

    @property
    def lengths(self) -> np.ndarray:
        return self.stories.lengths

    @cached_property
    def counts(self) -> np.ndarray:
        """How often each word occurs, by id."""
        used = np.concatenate([self.stories.ids[:, 0], self.questions])
        times = np.bincount(used, minlength=len(self.sentences))
        return np.bincount(self.sentences.ids[:, 0], np.repeat(times, self.sentences.lengths), 1)

    def padded(self, rows: np.ndarray) -> StoryBatch:
        memories, questions = self.stories.padded(rows), self.questions[rows]
        used = np.unique(np.concatenate([[0], memories.ids.ravel(), questions]))
        memories = memories._replace(ids=np.searchsorted(used, memories.ids[..., 0]))
        return StoryBatch(self.sentences.padded(used), memories, np.searchsorted(used, questions))
