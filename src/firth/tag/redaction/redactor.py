"""Which words to redact, and how much that takes and leaves."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain, compress, islice

import numpy as np

from firth.core.errors import FirthError, flag
from firth.core.model import Facts
from firth.core.strings import offsets_of
from firth.metrics.spans import parse_tag
from firth.tag.confidence import Found
from firth.tag.evaluation import Outcome
from firth.tag.redaction.escapes import Unescaped
from firth.tag.results import Entity, Redacted, Texts
from firth.tag.tagset import TagSet
from firth.text.vocabulary import Vocabulary
from firth.text.words import Words

_LEAST_CHANCE = 0.05  # a name that is left does far more harm than a word that is lost
_LEAST_IF_PLAIN = 0.3  # for a word in small letters that training had, and that is in no entity
_LEAST_IF_RESPELLED = 0.5
_HINT = 0.01  # that a word in small letters is a name


@dataclass(frozen=True)
class Redactor:
    find: Callable[[list[list[str]]], Found]  # a tagger's answers on some sentences
    tagset: TagSet
    known: Vocabulary
    least_chance: float | None  # if stated, it holds even for the words of an entity
    needs_capitals: bool  # whether the tagger misses a name that has none

    def __post_init__(self) -> None:
        if not 0 <= (self.least_chance or 0) <= 1:
            raise FirthError(f"{flag('min_probability')} must be from 0 to 1.")

    def documents(
        self, documents: Sequence[Sequence[object]], related: bool = False
    ) -> list[list[Redacted]]:
        """Redact each document's texts. If they are `related`, people's names go from them all."""
        from firth.tag.redaction.names import people_among, redacted  # which is slow to load

        given = [*chain(*documents)]
        views = {i: Unescaped.of(text) for i, text in enumerate(given) if isinstance(text, str)}
        cut = Texts([views[i].text if i in views else x for i, x in enumerate(given)], self.known)
        entities = self._entities(cut, self.find(cut.sentences))
        others = people_among(chain(*entities)) if related else None
        texts, found = iter(cut.texts), iter(entities)
        results = chain.from_iterable(
            redacted([*islice(texts, len(own))], [*islice(found, len(own))], others)
            for own in documents
        )
        whole = (views[i].restored(x) if i in views else x for i, x in enumerate(results))
        return [[*islice(whole, len(own))] for own in documents]

    def figures(self, outcome: Outcome) -> Facts:
        """Count the words of entities that are left, and the others that are lost.

        Each sentence is taken as a document, and punctuation does not count.
        """
        from firth.tag.redaction.names import redacted

        sentences, tags = outcome.examples.words, outcome.truth
        cut = Texts(sentences, self.known)
        found = zip(cut.texts, self._entities(cut, outcome.found), strict=True)
        results = (redacted([text], [entities])[0] for text, entities in found)
        words: Counter[str | None] = Counter()
        gone: Counter[str | None] = Counter()
        skipped = iter(outcome.untagged.tolist())
        for sentence, own, result in zip(sentences, tags, results, strict=True):
            starts = offsets_of([len(word) + 1 for word in sentence]).tolist()
            covered = {at for start, end in result._replaced for at in range(start, end)}
            for word, tag, start in zip(sentence, map(parse_tag, own), starts, strict=False):
                letters = [start + i for i, letter in enumerate(word) if letter.isalnum()]
                if not next(skipped) and letters:
                    kind = None if tag.mark == "O" else tag.kind
                    words[kind] += 1
                    gone[kind] += (any if kind is None else all)(at in covered for at in letters)
        others, lost = words.pop(None, 0), gone.pop(None, 0)
        return {
            "entity_words_left": 1 - gone.total() / words.total() if words else None,
            "other_words_lost": lost / others if others else None,
            "kinds": [
                {"label": kind, "words": words[kind], "left": 1 - gone[kind] / words[kind]}
                for kind in sorted(filter(lambda kind: kind is not None, words), key=str)
            ],
        }

    def _entities(self, texts: Texts, found: Found) -> list[list[Entity]]:
        entities = self._widened(texts, found)
        if self.needs_capitals:
            for own, more in zip(entities, self._in_small_letters(texts, found), strict=True):
                own += more
        return entities

    def _in_small_letters(self, texts: Texts, found: Found) -> list[list[Entity]]:
        """Find people whose names have no capitals, by reading again with a capital on each word.

        That is done where a sentence has no capitals, or a word without one might be a name.
        """
        from firth.tag.redaction.names import may_be_person

        words = [*chain(*texts.sentences)]
        small = np.array(list(map(str.islower, words)), bool)
        hints = offsets_of(small & (found.chances >= _HINT))[found.offsets]
        again = [
            hinted or " ".join(word for word in own[1:] if word[0] != "I").islower()
            for own, hinted in zip(texts.sentences, np.diff(hints).tolist(), strict=True)
        ]
        second = self.find([[*map(_capitalized, own)] for own in compress(texts.sentences, again)])
        places = np.flatnonzero(np.repeat(again, np.diff(found.offsets)))
        spans, smalls = second.spans, offsets_of(small[places])
        people = np.array(list(map(may_be_person, self.tagset.kinds)))[spans.kinds]
        chances = second.chances[spans.starts]
        kept = spans.best & people & (smalls[spans.ends] > smalls[spans.starts])
        kept &= chances >= max(_LEAST_IF_RESPELLED, self.least_chance or 0)
        starts, ends, kinds = spans.take(kept)[:3]
        labels = [self.tagset.kinds[kind] for kind in kinds]
        return texts.entities(places[starts], places[ends - 1] + 1, labels, chances[kept])

    def _widened(self, texts: Texts, found: Found) -> list[list[Entity]]:
        """List each text's entities, widened by every word that may well be in one."""
        spans, words = found.spans.take(found.spans.best | found.chosen), len(found.states)
        owners, kinds = np.full(words, -1), found.kinds.copy()
        for i, (start, end, kind) in enumerate(spans.keys()):
            owners[start:end], kinds[start:end] = i, kind
        distinct, ids = (numbered := Words.of(texts.sentences)).distinct, numbered.ids
        spelled = np.array([any(map(str.isalnum, word)) for word in distinct], bool)[ids]
        plain = np.array(list(map(str.islower, distinct)), bool) & (self.known.find(distinct) >= 0)
        least = self.least_chance or np.where(plain, _LEAST_IF_PLAIN, _LEAST_CHANCE)[ids]
        taken = (found.chances >= least) & (spelled | (owners >= 0))
        if not self.least_chance:
            taken |= owners >= 0
        # A word goes on the span before it if it is of that kind, and they are not two entities.
        same = (owners[1:] == owners[:-1]) | (owners[1:] < 0) | (owners[:-1] < 0)
        joins = np.concatenate(
            [[False], taken[1:] & taken[:-1] & (kinds[1:] == kinds[:-1]) & same, [0]]
        )
        joins[np.minimum(found.offsets, len(joins) - 1)] = False
        starts = np.flatnonzero(taken & (joins[:words] == 0))
        ends = np.flatnonzero(taken & (joins[1 : words + 1] == 0)) + 1
        chances = np.maximum.reduceat(found.chances * taken, starts) if len(starts) else np.zeros(0)
        return texts.entities(
            starts, ends, [self.tagset.kinds[kind] for kind in kinds[starts]], chances
        )


def _capitalized(word: str) -> str:
    return word[0].upper() + word[1:]
